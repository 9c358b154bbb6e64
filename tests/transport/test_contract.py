"""What holds whatever the source and the sink are."""

import base64
from contextlib import closing
from functools import partial

import pytest

from streamnb.errors import UsageError
from streamnb.transport.kafka.runtime import SYSTEM
from tests.engine.harness import Harness
from tests.kafka.clients import (
    EVERY,
    IS_EXHAUSTIVE,
    PORTABLE,
    REAL,
    cluster_for,
    kafka_table,
)
from tests.kafka.rig import event, ids, label, labelled, truth
from tests.support import wait_for
from tests.transport.routes import File, Pipe, Route, Topic

STREAMS = ["pipe to pipe", *(f"{client} to {client}" for client in PORTABLE)]
ALIKE = ["file to file", *STREAMS]
MIXED = [f"file to {client}" for client in PORTABLE] + ["memory to file", "memory to pipe"]
REAL_MIXED = ["kafka-python to file", "confluent to pipe"]
if IS_EXHAUSTIVE:
    MIXED += REAL_MIXED
# One test of each real client as a source and as a sink, where the others run in memory alone.
ON_THE_BROKER = [] if IS_EXHAUSTIVE else [*REAL_MIXED, *(f"file to {client}" for client in REAL)]

LATE = [message for n in range(60) for message in (event(n), label(max(n - 9, 0), truth(max(n - 9, 0))))]
CORRECTED = [
    *LATE,
    label(70, "ham"),
    label(1, "spam"),
    label(2, None),
    event(70),
    event(3),
    event(71, "news"),
]


@pytest.fixture
def route(request, tmp_path):
    kinds = request.param.split(" to ")
    client = next((kind for kind in kinds if kind in EVERY), None)
    cluster = client and cluster_for(client, request)

    def make(kind, name):
        if kind in EVERY:
            return Topic(cluster)
        return Pipe() if kind == "pipe" else File(tmp_path / f"{name}.jsonl")

    kafka, runtime = (kafka_table(client), cluster.runtime) if client else ({}, SYSTEM)
    source, sink_of = make(kinds[0], "in"), partial(make, kinds[1])
    with closing(Route(source, sink_of, tmp_path, kafka, runtime)) as made:
        yield made


def on(routes):
    return pytest.mark.parametrize("route", routes, indirect=True)


def given_directly(messages):
    harness = Harness()
    harness.send(*messages)
    return harness


@on(ALIKE + MIXED)
def test_two_runs_give_what_an_engine_gives_for_all_the_messages(route):
    came = []
    for part in (CORRECTED[:50], CORRECTED[50:]):
        last = route.run(part)
        came += route.output.take()
    expected = given_directly(CORRECTED)
    assert (came, last.model.counts_digest()) == (expected.predictions, expected.digest)
    assert route.dead.take() == []


@on(ALIKE + MIXED)
def test_bad_messages_are_dead_letters_and_change_nothing(route):
    bad = {
        "invalid_json": b'{"text": "cut',
        "not_utf8": b'{"text": "\xff"}',
        "not_an_object": b"[1]",
        "wrong_type": b'{"text": 5, "label": "ham"}',
        "too_large": b'{"text": "%s"}' % (b"x" * 2000),
        "no_fields": b"{}",
    }
    good = labelled(range(len(bad) + 1))
    mixed = [good[0], *(message for pair in zip(bad.values(), good[1:], strict=True) for message in pair)]
    run = route.run(mixed, tables={"limits": {"message_bytes": 1000}})
    expected, letters = given_directly(good), route.dead.take()
    assert (route.output.take(), run.model.counts_digest()) == (expected.predictions, expected.digest)
    assert [letter["reason"] for letter in letters] == list(bad)
    for letter in letters:
        original = letter.get("original", "").encode() or base64.b64decode(letter["original_base64"])
        assert original == bad[letter["reason"]] or letter["reason"] == "too_large"
        assert run.metrics("rejected_total", reason=letter["reason"]) == 1
    assert run.metrics("predictions_total") == run.metrics("learned_total") == len(good)


@on(ALIKE + MIXED + ON_THE_BROKER)
def test_labels_of_their_own_are_joined_and_those_on_the_input_are_not(route):
    labels = [*(label(number, truth(number)) for number in range(20)), event(99, "ham")]
    run = route.run([event(number, "poison") for number in range(20)], labels)
    assert [prediction["id"] for prediction in route.output.take()] == ids(range(20))
    assert run.model.counts_digest() == given_directly([*labelled(range(20)), event(99, "ham")]).digest


@on(ALIKE)
def test_a_frozen_model_is_evaluated_and_stays_as_it_was(route):
    before = route.run(labelled(range(30))).model.counts_digest()
    frozen = route.run([label(1, None), *(event(n, "spam") for n in range(30, 40))], no_learn=True)
    assert frozen.metrics("judged_total") == 10
    assert route.run([]).model.counts_digest() == before


@on(ALIKE)
def test_silence_is_assumed_once_and_a_later_report_corrects_it(route):
    tables = {"input": {"time": "at"}, "labels": {"assume": "ham", "assume_after_seconds": 10}}
    repeats = [event(2, at=1e9 + 60)] * 12  # it takes most of the latest records to move stream time
    first = route.run([event(0, at=1e9), event(1, at=1e9), *repeats], tables=tables)
    assert first.model.class_counts() == {"ham": 2}
    second = route.run([label(0, "spam"), *[event(3, at=1e9 + 120)] * 12], tables=tables)
    assert second.model.counts_digest() == given_directly(labelled(range(3))).digest


@on(ALIKE)
def test_a_config_that_would_change_the_counts_meaning_is_refused(route):
    route.run(labelled(range(5)))
    with pytest.raises(UsageError, match="text"):
        route.run([], tables={"fields": {"text": "category"}})


@on(STREAMS)
def test_a_trickle_is_answered_message_by_message_until_it_is_stopped(route):
    with route.running():
        for number in range(3):
            route.input.send(labelled([number]))
            [prediction] = wait_for(route.output.take, "a prediction", clock=route.runtime)
            assert (prediction["id"], prediction["learned"]) == (f"e{number}", number)
