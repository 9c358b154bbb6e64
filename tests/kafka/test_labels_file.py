"""A labels file beside Kafka input is learned once, however often the daemon starts."""

import json

import pytest

from streamnb.transport.addresses import FileAddress
from streamnb.transport.files import FileOptions, open_file_source
from streamnb.transport.kafka.io import labels_file
from tests.kafka.clients import on_every_client
from tests.kafka.rig import event, labelled


def examples(numbers):
    return [{"text": each["text"], "label": each["label"]} for each in labelled(numbers)]


@pytest.fixture
def start(rig, tmp_path):
    def start(messages, **options):
        path = tmp_path / "labels.jsonl"
        path.write_text("\n".join(map(json.dumps, messages)))
        source = open_file_source(FileAddress(str(path)), rig.config(), FileOptions(), True)
        return rig.start(labels_source=source, instance="one", **options)

    return start


def digest_at_end(replica):
    digest = replica.drain().digest
    replica.crash()
    return digest


@on_every_client
def test_a_file_that_grows_is_read_on_from_where_it_was(rig, start):
    assert digest_at_end(start(examples(range(5)))) == rig.undisturbed(examples(range(5)))[0]
    rig.produce([event(1)])
    rig.run(instance="one")
    assert digest_at_end(start(examples(range(9)))) == rig.undisturbed(examples(range(9)))[0]


@pytest.mark.parametrize("later", [range(20, 22), range(20, 25), range(20, 29)])
def test_another_file_is_all_new(rig, start, caplog, later):
    digest_at_end(start(examples(range(5))))
    for _ in range(2):
        assert digest_at_end(start(examples(later))) == rig.undisturbed(examples([*range(5), *later]))[0]
    assert caplog.text.count("does not begin with the 5 records") == 1


def test_a_long_file_is_skipped_in_steps(rig, start, monkeypatch):
    monkeypatch.setattr(labels_file, "_MOST_SKIPPED_AT_ONCE", 1)
    messages = [each | {"padding": "x" * 50_000} for each in examples(range(60))]
    digest_at_end(start(messages[:50]))
    assert digest_at_end(start(messages)) == rig.undisturbed(messages)[0]


def test_a_commit_that_was_reported_as_failed_is_not_done_twice(rig, start, monkeypatch):
    replica = start(examples(range(5)))
    batch, outcome = replica.hold_batch()
    with monkeypatch.context() as patch:
        patch.setattr(labels_file.LabelsFile, "committed", lambda *_: None)
        assert replica.commit(batch, outcome)
    assert digest_at_end(replica) == rig.undisturbed(examples(range(5)))[0]
