"""`init` on a topic."""

import tomllib

import pytest

from streamnb.analysis.init.config_text import config_text
from streamnb.analysis.init.proposal import propose
from streamnb.analysis.init.sample import sample_records
from streamnb.config import parse_config
from streamnb.errors import StreamnbError, UsageError
from streamnb.transport.addresses import parse_address
from streamnb.transport.kafka.io import sampling
from tests.analysis.support import messages, without
from tests.kafka.clients import in_memory, kafka_table, on_every_client
from tests.kafka.cluster import Record

TEXTS = without(messages(60), "id", "label")


def sample(cluster, client, topic):
    config = parse_config({"kafka": kafka_table(client)})
    batches = sampling.sample_topic(parse_address(cluster.url(topic)), config, cluster.new_process())
    return sample_records(topic, batches)


def filled(cluster, records, partitions=1):
    topic = cluster.topic(partitions=partitions)
    cluster.produce(topic, records)
    return topic


@on_every_client
def test_the_sample_is_the_latest_committed_records_of_every_partition(cluster, client, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLED_RECORDS", 40)
    topic = filled(cluster, [Record({"n": n}, partition=n % 3) for n in range(60)], partitions=4)
    undecided = cluster.open_transaction(topic, Record({"n": -1}, partition=0))
    assert sorted(row["n"] for row in sample(cluster, client, topic).rows) == list(range(30, 60))
    undecided.abort_transaction()


@in_memory
def test_aborted_records_at_the_end_hide_nothing(cluster, client, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLED_RECORDS", 3)
    topic = filled(cluster, [{"n": 1}])
    cluster.open_transaction(topic, *[{"n": -1}] * 5).abort_transaction()
    assert sample(cluster, client, topic).rows == [{"n": 1}]


def test_a_topic_that_gives_no_sample_says_why(cluster, client, monkeypatch):
    with pytest.raises(UsageError, match="the topic absent does not exist"):
        sample(cluster, client, "absent")
    with pytest.raises(UsageError, match="is empty"):
        sample(cluster, client, cluster.topic())
    with pytest.raises(UsageError, match=r":0:1: .*schema registry.*\[registry\]"):
        sample(cluster, client, filled(cluster, [Record(None, "k"), b"\0\0\0\0\1\2a"]))
    monkeypatch.setattr(sampling, "WAIT_SECONDS", -1)
    with pytest.raises(StreamnbError, match="gave no records in"):
        sample(cluster, client, filled(cluster, TEXTS))


@pytest.mark.parametrize(
    ("record_of", "expected"),
    [
        (lambda n, row: Record(row | {"user_id": f"u{n}"}, f"m{n}"), "$key"),
        (lambda n, row: Record(row, f'{{"id": {n}}}'), "$key.id"),
        (lambda n, row: Record(row | {"message_id": n}, f"u{n}"), "message_id"),
        (lambda n, row: Record(row, f"u{n % 5}", [("ce_id", b"m%d" % n)]), "$header.ce_id"),
        (lambda n, row: Record(row, n.to_bytes(8)), None),
        (lambda n, row: Record(row, f"u{n % 5}"), None),
    ],
)
def test_events_with_no_label_and_perhaps_an_id_in_the_key(cluster, client, record_of, expected):
    records = [record_of(n, row | {"channel": "ab"[n % 2]}) for n, row in enumerate(TEXTS)]
    proposal = propose(sample(cluster, client, filled(cluster, records)))
    assert (proposal.id, proposal.label, proposal.warnings()) == (expected, None, [])
    assert list(parse_config(tomllib.loads(config_text(proposal))).fields) == ["text", "channel"]


def test_feedback_that_is_keyed_by_its_event(cluster, client):
    events = filled(cluster, [Record(row, f"m{n}") for n, row in enumerate(TEXTS)])
    labels = filled(cluster, [Record({"id": f"f{n}", "verdict": "junk"}, f"m{n}") for n in range(9)])
    proposal = propose(sample(cluster, client, events), labels=sample(cluster, client, labels))
    config = parse_config(tomllib.loads(config_text(proposal)))
    assert (config.input.id, config.labels.id, config.labels.label) == ("$key", "$key", "verdict")


def test_the_connection_is_copied_without_its_secrets():
    kafka = {"security_protocol": "SASL_SSL", "sasl_mechanism": "PLAIN", "sasl_username": "u"}
    secrets = {"sasl_password": "hush", "common": {"sasl.oauthbearer.client.secret": "hush"}}
    registry = {"url": "https://localhost:8081", "user": "u", "password_file": "secret.txt"}
    text = config_text(propose(TEXTS), parse_config({"kafka": kafka | secrets, "registry": registry}))
    assert (tomllib.loads(text)["kafka"], tomllib.loads(text)["registry"]) == (kafka, registry)
    assert "hush" not in text
    assert "set it again: sasl_password" in text
