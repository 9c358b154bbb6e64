"""Send JSON Lines from standard input to a topic: events, or labels for events sent before.

echo '{"id": "a1", "text": "win cash"}' | python examples/producer.py 127.0.0.1:9092 events
echo '{"id": "a1", "label": "spam"}' | python examples/producer.py 127.0.0.1:9092 labels
"""

import argparse
import json
import sys

from kafka import KafkaProducer

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("servers", help="HOST:PORT[,HOST:PORT]")
parser.add_argument("topic")
args = parser.parse_args()


def key_of(line: bytes) -> bytes | None:
    """Any key will do. The id keeps a label and its corrections in order, whatever their timestamps."""
    message = json.loads(line)
    return str(message["id"]).encode() if "id" in message else None


with KafkaProducer(bootstrap_servers=args.servers.split(",")) as producer:
    deliveries = [
        producer.send(args.topic, key=key_of(line), value=line.strip())
        for line in sys.stdin.buffer
        if line.strip()
    ]
    for delivery in deliveries:
        delivery.get()  # raises if the record was lost, which `flush` does not
