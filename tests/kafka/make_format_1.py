"""Writes `format_1.json`: what a small group left in Kafka, which every later release must open.

Run `python -m tests.kafka.make_format_1` only while format 1 is unreleased. A later format gets a file of its
own, and this one stays as it is. The messages are those of the state folder's fixture.
"""

import json
import tomllib
from base64 import b64encode
from contextlib import closing
from pathlib import Path

from tests.kafka.broker import running_cluster
from tests.kafka.clients import (
    REAL,
)
from tests.kafka.rig import Rig
from tests.state.make_format_1 import CONFIG, MESSAGES

FILE = Path(__file__).with_name("format_1.json")
IN_THE_SNAPSHOT = 20  # messages; what the rest taught is in the journal alone


def capture(rig):
    def rows(topic):
        records = sorted(rig.cluster.read(topic), key=lambda record: (record.partition, record.offset))
        return [
            [each.partition, each.offset, each.key and each.key.decode(), b64encode(each.value).decode()]
            for each in records
        ]

    rig.produce(MESSAGES[:IN_THE_SNAPSHOT])
    rig.run()
    rig.produce(MESSAGES[IN_THE_SNAPSHOT:])
    replica = rig.start().drain()
    digest = replica.digest
    replica.crash()
    position = rig.position()
    return {
        "config": CONFIG,
        "counts_digest": digest,
        "offset": position.offset,
        "note": position.metadata,
        "topics": {role: rows(topic) for role, topic in rig.internal._asdict().items()},
    }


def main():
    with running_cluster() as cluster, closing(Rig(cluster, REAL[0], **tomllib.loads(CONFIG))) as rig:
        FILE.write_text(json.dumps(capture(rig), indent=1) + "\n")


if __name__ == "__main__":
    main()
