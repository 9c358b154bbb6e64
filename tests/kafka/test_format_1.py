"""A group's records as format 1 wrote them, put back into a broker."""

import json
import tomllib
from base64 import b64decode
from itertools import groupby

from tests.kafka.clients import (
    on_every_client,
)
from tests.kafka.cluster import Record
from tests.kafka.make_format_1 import FILE, IN_THE_SNAPSHOT
from tests.state.make_format_1 import MESSAGES, event, label


def put_back(cluster, topic, rows):
    """At the same offsets: each gap is where a transaction ended."""
    count = 0
    for _, run in groupby(enumerate(rows), lambda pair: (pair[1][0], pair[1][1] - pair[0])):
        records = [Record(b64decode(value), key, partition=number) for _, (number, _, key, value) in run]
        cluster.open_transaction(topic, *records).commit_transaction()
        count += len(records)
        came = cluster.read(topic, at_least=count)  # which also waits for the marker
    assert sorted([record.partition, record.offset] for record in came) == [row[:2] for row in rows]


@on_every_client
def test_a_group_goes_on_from_its_snapshot_journal_and_remembered_events(make_rig):
    stored = json.loads(FILE.read_text())
    rig = make_rig(**tomllib.loads(stored["config"]))
    rig.create_internal_topics()
    for role, rows in stored["topics"].items():
        put_back(rig.cluster, getattr(rig.internal, role), rows)
    rig.produce(MESSAGES)
    rig.set_offset(stored["offset"], stored["note"])
    with rig.store() as store:
        assert [info.learned for info in store.snapshots()] == [0, IN_THE_SNAPSHOT]

    replica = rig.start().drain()
    assert replica.digest == stored["counts_digest"] == rig.undisturbed(MESSAGES)[0]
    late, corrected, awaited = label("e30", "spam"), label("e0", "spam"), event(31, "ham")
    rig.produce([late, corrected, awaited])
    assert replica.drain().model.class_counts() == {"ham": 20, "spam": 12}
    assert rig.ids() == ["e31"]
