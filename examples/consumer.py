"""Print each prediction of a topic once, from its start, until interrupted.

python examples/consumer.py 127.0.0.1:9092 predictions
"""

import argparse
import json
from contextlib import suppress
from itertools import islice

from kafka import KafkaConsumer

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("servers", help="HOST:PORT[,HOST:PORT]")
parser.add_argument("topic")
parser.add_argument("--count", type=int, help="end after so many")
args = parser.parse_args()

consumer = KafkaConsumer(
    args.topic,
    bootstrap_servers=args.servers.split(","),
    auto_offset_reset="earliest",
    isolation_level="read_committed",  # the default would also show the work that a crash aborted
)
with consumer, suppress(KeyboardInterrupt):
    for record in islice(consumer, args.count):
        answer = json.loads(record.value)
        print(
            repr(answer["id"]),
            repr(answer["prediction"]),
            answer["probability"],
            answer["status"],
            flush=True,
        )
