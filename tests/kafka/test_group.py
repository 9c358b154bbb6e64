"""One replica, from Kafka to Kafka."""

import logging
import time
from contextlib import closing

import pytest

from streamnb.config import parse_config
from streamnb.errors import UsageError
from streamnb.transport.addresses import FileAddress, KafkaAddress, parse_address
from streamnb.transport.files import FileOptions, open_file_source
from streamnb.transport.kafka.io import feed
from streamnb.transport.kafka.io.standalone import KafkaSink
from streamnb.transport.kafka.state import pending
from streamnb.transport.protocol import Messages
from tests.kafka.clients import (
    kafka_table,
    on_every_client,
)
from tests.kafka.cluster import Record
from tests.kafka.rig import event, ids, keyed, label, labelled, truth

HOUR = 3600


def test_restarts_and_batching_change_no_prediction(make_rig):
    rig = make_rig(kafka={"batch_records": 17})
    late = [
        each for number in range(90) for each in (event(number), label(max(number - 9, 0), truth(number - 9)))
    ]
    for part, is_clean in ((late[:60], True), (late[60:120], False), (late[120:], True)):
        rig.produce(part)
        replica = rig.start().drain()
        digest = replica.digest
        replica.stop(is_clean)
        assert max(len(batch.values) for batch in replica.batches) == 17
    assert (digest, rig.predictions()) == rig.undisturbed(late)


@on_every_client
def test_keys_headers_and_order_pass_through(make_rig):
    rig = make_rig(partitions=3)
    headers = [("trace", b"\xff\x00"), ("trace", b"again"), ("null", None)]
    sent = [Record(event(n), b"\xfe" + bytes([n]), headers if n % 2 else None, n % 3) for n in range(30)]
    rig.produce([*sent, Record(b"broken", b"\xfd", headers), Record(None, b"tombstone")])
    rig.run()
    came = rig.cluster.read(rig.output)
    for partition in range(3):
        here = [(record.json["id"], record.key) for record in came if record.partition == partition]
        assert here == [(record.value["id"], record.key) for record in sent[partition::3]]
    [letter] = rig.cluster.read(rig.dead)
    for record in [letter, *(each for each in came if each.key[1] % 2)]:
        assert [(name, value or None) for name, value in record.headers] == headers
    assert letter.key == b"\xfd" and letter.json["position"].startswith(f"{rig.input}:")


@on_every_client
def test_every_compression_is_read_and_aborted_input_is_not(rig):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for index, codec in enumerate(codecs):
        rig.produce(
            labelled(range(50 * index, 50 * index + 50)), **{"compression.type": codec, "linger.ms": 1000}
        )
    rig.cluster.open_transaction(rig.input, event(1000)).abort_transaction()
    rig.cluster.open_transaction(rig.input, event(200)).commit_transaction()
    undecided = rig.cluster.open_transaction(rig.input, event(2000))
    replica = rig.start()
    replica.until(lambda: replica.records == 201).drain()
    undecided.abort_transaction()
    assert rig.ids() == ids(range(201))


def test_batches_are_bounded_in_bytes_and_large_state_is_stored_in_chunks(make_rig):
    rig = make_rig(kafka={"batch_bytes": 2_000_000})
    messages = [event(number, "spam", padding="x" * 600_000) for number in range(7)]
    rig.produce(messages)
    first = rig.start().drain()
    first.crash()
    assert max(len(batch.values) for batch in first.batches) <= 3
    rig.produce([label(2, "ham")])
    assert rig.run().counts_digest() == rig.undisturbed([*messages, label(2, "ham")])[0]


@on_every_client
def test_a_backlog_is_merged_by_time_so_that_no_label_is_missed(make_rig, monkeypatch):
    """Many hours of events, each followed by its label a minute later, and a window of ten minutes."""
    monkeypatch.setattr(feed, "PARTITION_FETCH_BYTES", 4096)
    monkeypatch.setattr(feed, "BUFFERED_BYTES", 40_000)
    rig = make_rig(partitions=2, label_partitions=2, labels={"window_seconds": 600})
    start, numbers, small = time.time() - 100 * HOUR, range(1500), {"batch.num.messages": 20}
    rig.produce(
        [Record(event(n, padding="x" * 200), f"e{n}", timestamp=start + 30 * n) for n in numbers], **small
    )
    late = [Record(label(n, truth(n)), f"e{n}", timestamp=start + 30 * n + 60) for n in numbers]
    rig.cluster.produce(rig.labels, late, **small)
    replica = rig.start().drain()
    times = [moment for batch in replica.batches for moment in batch.times]
    assert len(times) == 3000 and times == sorted(times)
    assert replica.label_outcomes == {"applied": 1500}


def test_messages_own_times_decide_the_merge_where_they_are_configured(make_rig):
    rig = make_rig(label_partitions=1, input={"time": "at"}, labels={"window_seconds": 600})
    rig.produce([event(number, at=1e9 + HOUR * number) for number in range(10)])
    rig.produce_labels([label(number, "ham") | {"at": 1e9 + HOUR * number + 60} for number in range(10)])
    assert rig.start().drain().label_outcomes == {"applied": 10}


def test_an_idle_group_assumes_and_expires_and_otherwise_commits_nothing(make_rig):
    rig = make_rig(
        label_partitions=1, labels={"assume": "ham", "assume_after_seconds": 1, "window_seconds": 1}
    )
    rig.produce([event(1)])
    rig.produce_labels([label(2, "spam")])
    replica = rig.start()
    replica.until(lambda: replica.label_outcomes["assumed"] and replica.label_outcomes["unmatched"])
    replica.until(lambda: replica.pipeline.engine.sizes().remembered_events == 0)
    checkpoint = rig.position().metadata  # it holds the stream time, which has moved since
    for _ in range(5):
        replica.step()
    assert rig.position().metadata == checkpoint
    replica.crash()
    again = rig.start().drain()
    assert (again.model.learned, again.label_outcomes) == (1, {})
    assert [letter["reason"] for letter in rig.dead_letters()] == ["unmatched_label"]


def test_start_counts_for_a_new_group_only(make_rig, caplog):
    caplog.set_level(logging.INFO)
    rig, now = make_rig(), time.time()
    rig.produce([Record(event(number), timestamp=now - HOUR * (5 - number)) for number in range(5)])
    rig.run(start=now - 2.5 * HOUR)
    assert "about 2 records of history" in caplog.text
    rig.produce([event(5)])
    rig.run(start="latest")
    assert rig.ids() == ids([3, 4, 5])


def test_a_group_that_starts_at_the_latest_misses_nothing_after_that(rig):
    rig.produce([event(0)])
    rig.start(start="latest").ready().crash()
    rig.produce([event(1)])
    rig.run(start="latest")
    assert rig.ids() == ids([1])


def test_lag_is_reported_until_it_is_gone(make_rig):
    rig = make_rig(kafka={"batch_records": 10})
    rig.produce(labelled(range(50)))
    replica = rig.start().ready()
    assert replica.listener.lags == {(rig.input, 0): 50}
    replica.until(lambda: replica.listener.lags == {(rig.input, 0): 0})
    assert (replica.records, replica.listener.rebalances, replica.listener.restores) == (50, 1, 1)


@on_every_client
def test_internal_topics_are_made_and_trimmed(make_rig, monkeypatch):
    monkeypatch.setattr(pending, "RUN_RECORDS", 1)
    rig = make_rig(
        labels={"window_seconds": HOUR}, snapshots={"every_seconds": 0.2}, kafka={"batch_records": 1}
    )
    start = time.time() - 10 * HOUR
    rig.produce([Record(event(number), timestamp=start + 0.6 * HOUR * number) for number in range(6)])
    replica = rig.start().drain()
    replica.until(lambda: rig.cluster.earliest(rig.internal.pending) >= 6).crash()
    rig.produce([Record(label(number, "ham"), timestamp=start + 3 * HOUR) for number in (3, 4, 5)])
    assert rig.start().drain().label_outcomes == {"early": 1, "applied": 2}
    pending_settings, journal, snapshots = map(rig.cluster.topic_settings, rig.internal)
    assert pending_settings["retention.ms"] == journal["retention.ms"] == "-1"
    assert snapshots["cleanup.policy"] == "compact"


def test_labels_from_a_file_survive_a_failed_transaction(rig, tmp_path):
    path = tmp_path / "labels.jsonl"
    path.write_text('{"id": "e1", "label": "spam"}\n')
    rig.produce([event(1)])
    source = open_file_source(FileAddress(str(path)), rig.config(), FileOptions(), True)
    replica = rig.start(labels_source=source, instance="one")
    replica.until(lambda: replica.records == 1)
    held = replica.hold_batch()
    rig.fence("one")
    assert not replica.commit(*held)
    assert replica.drain().model.class_counts() == {"spam": 1}


@on_every_client
def test_a_sink_partitions_keys_as_java_does(cluster, client):
    ours, javas = cluster.topic(partitions=7), cluster.topic(partitions=7)
    keys = [f"key-{number}".encode() for number in range(50)]
    cluster.produce(javas, [Record(b"", key) for key in keys])
    config = parse_config({"kafka": kafka_table(client)})
    with closing(KafkaSink(parse_address(cluster.url(ours)), config, cluster.runtime)) as sink:
        sink.write(Messages([b""] * len(keys), keys))
    placed = [{record.key: record.partition for record in cluster.read(topic)} for topic in (ours, javas)]
    assert placed[0] == placed[1] and len(placed[0]) == len(keys)


def test_a_file_and_another_cluster_can_be_the_sinks(rig, other_cluster, tmp_path):
    elsewhere = other_cluster.topic(name=rig.input, partitions=2)  # its name is no clash
    rig.produce([*keyed(labelled(range(10))), b"broken"])
    rig.run(
        output=KafkaAddress((other_cluster.servers,), elsewhere),
        dead_letter=FileAddress(str(tmp_path / "dead")),
    )
    came = other_cluster.read(elsewhere)
    assert sorted(record.key.decode() for record in came) == ids(range(10))
    assert {record.partition for record in came} == {0, 1}
    assert "invalid_json" in (tmp_path / "dead").read_text()


def test_what_cannot_work_is_refused_at_the_start(rig, other_cluster):
    alias = (other_cluster.servers.replace("127.0.0.1", "localhost"),)
    there = KafkaAddress((other_cluster.servers,), other_cluster.topic())
    for changes, cause in (
        ({"input": rig.address("absent")}, "the topic absent does not exist on"),
        ({"output": rig.address("absent")}, "the topic absent does not exist on"),
        (
            {"output": rig.address(rig.internal.journal)},
            "the group's own state and --output are the same topic",
        ),
        (
            {"input": there, "output": KafkaAddress(alias, there.topic)},
            "--input and --output are the same topic",
        ),
        ({"labels": there}, "--labels is on another cluster"),
        ({"group": "two words"}, "--group 'two words' must have"),
        ({"instance": "a/b"}, "--instance 'a/b' must have"),
    ):
        with pytest.raises(UsageError, match=cause):
            rig.start(**changes)
    assert rig.cluster.partitions(rig.internal.journal) == 0
    rig.cluster.topic(name=rig.internal.snapshots, partitions=2)
    with pytest.raises(UsageError, match=r"--add-config cleanup\.policy=compact"):
        rig.start()
