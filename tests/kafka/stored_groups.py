"""Groups of three partitions as each format left them in mid-stream, which every later release must open.

`python -m tests.kafka.stored_groups FILE [--python PYTHON]` writes one, with this checkout's daemons or with
those of another installation. A released format's file stays as it is. The messages are generated.
"""

import argparse
import json
import random
import tempfile
import time
from base64 import b64decode, b64encode
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path

from tests.kafka.broker import running_cluster
from tests.kafka.cluster import Record
from tests.kafka.daemons import Daemon, write_config
from tests.kafka.rig import Rig
from tests.kafka.workload import Message, keyed_by_reporter, make_messages, produce
from tests.support import wait_for

FORMAT_1 = Path(__file__).with_name("format_1_replicas.json")
FORMAT_2 = Path(__file__).with_name("format_2_replicas.json")
PARTITIONS = 3


class StoredGroup:
    """A group's records and offsets, the messages that it was sent, and those that were to follow."""

    def __init__(self, path):
        self._stored = stored = json.loads(path.read_text())
        self.partitions, self.stopped_at = PARTITIONS, stored["stopped_at"]
        self.sent, self.unsent = ([Message(*row) for row in stored[part]] for part in ("sent", "unsent"))

    def put_back(self, rig):
        rig.create_internal_topics(self.partitions)
        for role, topic in rig.internal._asdict().items():
            put_back(rig.cluster, topic, self._stored["topics"][role], self._stored["ends"][role])
        produce(rig, self.sent)
        rig.cluster.produce(rig.output, [{"id": each} for each in self._stored["predicted"]])
        for role, number, offset, metadata in self._stored["offsets"]:
            rig.cluster.set_offset(rig.group, getattr(rig, role), offset, metadata, number)


def rows_of(cluster, topic):
    records = sorted(cluster.read(topic), key=lambda record: (record.partition, record.offset))
    return [
        [
            each.partition,
            each.offset,
            each.key and each.key.decode(),
            each.value and b64encode(each.value).decode(),
        ]
        for each in records
    ]


def put_back(cluster, topic, rows, ends):
    """Write rows at their offsets. A gap of one is a commit's marker, and a wider one is an abort."""
    for number, end in enumerate(ends):
        own = [row for row in rows if row[0] == number]
        runs = [[row for _, row in run] for _, run in groupby(enumerate(own), lambda it: it[1][1] - it[0])]
        starts = [run[0][1] for run in runs]
        for run, next_offset in zip([[], *runs], [*starts, end], strict=True):
            records = [Record(value and b64decode(value), key, partition=number) for *_, key, value in run]
            gap = next_offset - (run[-1][1] + 1 if run else 0)
            if gap == 1:
                cluster.open_transaction(topic, *records).commit_transaction()
            elif records:
                cluster.produce(topic, records)
            if gap > 1:
                cluster.open_transaction(
                    topic, *[Record(b"", "", partition=number)] * (gap - 1)
                ).abort_transaction()
            cluster.wait_for(
                lambda n=number, at=next_offset: (cluster.ends(topic) or {}).get(n) == at, "the marker"
            )
    assert rows_of(cluster, topic) == rows


@contextmanager
def start_two(rig, folder, python=None):
    """Two daemons that share the rig's partitions."""
    flags = ["--config", write_config(folder, rig.tables)]
    with Daemon(rig, folder / "first.log", *flags, python=python) as first:
        first.await_log(" restored ")
        with Daemon(rig, folder / "second.log", *flags, python=python) as second:
            second.await_log(" restored ")
            wait_for(lambda: first.count("assigned") > 1 and first.is_serving and second.is_serving, "both")
            yield first, second


def capture(rig, folder, python):
    """A clean stop leaves a snapshot of the first messages. The next are in the journal alone, or unread."""
    messages = [each for each in make_messages(random.Random(0), 180) if each.id]
    sent, unsent = keyed_by_reporter(messages[:150]), messages[150:]
    for part, is_clean in ((sent[:70], True), (sent[70:135], False)):
        with start_two(rig, folder, python) as daemons:
            produce(rig, part)
            wait_for(rig.has_read_all, "the messages to be read")
            time.sleep(1)  # for the last transactions' markers, and the journal
            if is_clean:
                assert [daemon.stop() for daemon in daemons] == [0, 0]
    internal, roles = rig.internal._asdict(), {rig.input: "input", rig.labels: "labels"}
    return {
        "stopped_at": time.time(),
        "sent": sent,
        "unsent": unsent,
        "predicted": rig.ids(),
        "offsets": [[roles[key.topic], key.number, *each] for key, each in sorted(rig.offsets().items())],
        "topics": {role: rows_of(rig.cluster, topic) for role, topic in internal.items()},
        "ends": {
            role: [end for _, end in sorted(rig.cluster.ends(topic).items())]
            for role, topic in internal.items()
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--python")
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        running_cluster() as cluster,
        closing(
            Rig(cluster, "confluent", PARTITIONS, PARTITIONS, kafka={"session_timeout_seconds": 6})
        ) as rig,
    ):
        stored = capture(rig, Path(folder), args.python)
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in stored.items())
    args.file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
