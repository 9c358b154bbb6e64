"""Random streams of events, labels, withdrawals and rubbish, against what the engine promises."""

from itertools import accumulate, pairwise
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.config import parse_config
from streamnb.engine.join.new_events import MIN_RECORDS
from streamnb.engine.join.store import JoinStore
from streamnb.engine.records import Batch, Origin
from streamnb.model.model import Model
from tests.engine.harness import Harness, digest_of
from tests.support import batch_of

ids = st.integers(0, 12)
names = st.sampled_from(["ham", "spam", "SPAM", "other"])
texts = st.lists(st.sampled_from(["win", "cash", "see", "you", "好", "now!"]), max_size=4).map(" ".join)
events = st.fixed_dictionaries({"id": ids, "text": texts}, optional={"label": names})
labels = st.fixed_dictionaries({"id": ids, "label": st.none() | names})
anonymous = st.fixed_dictionaries({"text": texts}, optional={"label": names})
anonymous_in_one_spelling = anonymous.filter(lambda message: message.get("label") != "SPAM")
records = st.tuples(
    events | labels | anonymous | st.sampled_from([b"{", None]), st.integers(-2, 8), st.integers(0, 1)
)
streams = st.lists(records, min_size=8, max_size=50)
cuts = st.sets(st.integers(1, 49))
configs = st.fixed_dictionaries(
    {
        "labels": st.sampled_from(
            [{}, {"window_seconds": 30}, {"assume": "ham", "assume_after_seconds": 10}]
        ),
        "limits": st.sampled_from([{}, {"remembered_bytes": 3000}, {"classes": 2}]),
    }
)


def batches(stream, cut_points):
    messages, steps, shards = zip(*stream, strict=True)
    whole = batch_of(messages, accumulate(steps))
    origins = [Origin("events", shard) for shard in shards]
    for start, end in pairwise(sorted({0, len(stream), *(cut for cut in cut_points if cut < len(stream))})):
        part = slice(start, end)
        yield Batch(whole.values[part], origins[part], whole.offsets[part], whole.times[part], whole.now)


def results(harness):
    letters = [(letter.reason, letter.position) for letter in harness.dead_letters]
    return harness.predictions, letters, harness.evaluated, harness.label_outcomes, harness.digest


def in_one_batch(config, stream):
    harness = Harness(config)
    for batch in batches(stream, ()):
        harness.process(batch)
    return harness


@settings(max_examples=150)
@given(configs, streams, cuts)
def test_results_do_not_depend_on_batching(config, stream, cut_points):
    harness = Harness(config)
    for batch in batches(stream, cut_points):
        harness.process(batch)
    assert results(harness) == results(in_one_batch(config, stream))


@settings(max_examples=100)
@given(configs, streams, cuts)
def test_results_do_not_depend_on_restarts_from_the_journal(config, stream, cut_points):
    harness = Harness(config, track_changes=True)
    journal, parts = [], []
    for batch in batches(stream, cut_points):
        harness.process(batch)
        changes, progress = harness.engine.take_changes(), harness.engine.partition_progress([0, 1])
        journal += [changes.updates] if changes.updates else []
        parts = [part for part in parts + changes.remembered if part.last >= progress[part.shard].floor]
        harness.engine = Harness(config, track_changes=True).engine
        for updates in journal:
            harness.engine.replay_updates(updates)
        harness.engine.load_remembered([part.data for part in parts], progress)
    assert results(harness) == results(in_one_batch(config, stream))


@settings(max_examples=60)
@given(configs, streams, cuts)
def test_results_do_not_depend_on_restarts_from_a_dump(config, stream, cut_points):
    harness = Harness(config)
    for batch in batches(stream, cut_points):
        harness.process(batch)
        old = harness.engine
        harness.engine = Harness(config, model=Model.load(parse_config(config), old.model.dump())).engine
        harness.engine.load_remembered(
            [part.data for part in old.dump_remembered()], old.partition_progress([0, 1])
        )
    assert results(harness) == results(in_one_batch(config, stream))


@settings(max_examples=150)
@given(st.lists(events | labels, max_size=40))
def test_the_counts_are_those_of_each_event_s_first_text_and_last_label(messages):
    first_texts, last_labels = {}, {}
    for message in messages:
        if "text" in message:
            first_texts.setdefault(message["id"], message["text"])
        if "label" in message:
            last_labels[message["id"]] = message["label"]
    config = {"model": {"classes": ["ham", "spam", "other"]}}
    harness = Harness(config)
    harness.send(*messages)
    standing = [(text, last_labels[id]) for id, text in first_texts.items() if last_labels.get(id)]
    assert harness.digest == digest_of(*standing, config=config)


@settings(max_examples=60)
@given(
    st.sampled_from([{}, {"labels": {"window_seconds": 60}}, {"limits": {"remembered_bytes": 20_000}}]),
    st.lists(
        st.tuples(anonymous_in_one_spelling, st.integers(-2, 8), st.integers(0, 1)), min_size=MIN_RECORDS + 1
    ),
    st.lists(st.tuples(labels, st.integers(0, 2), st.just(0))),
)
def test_a_batch_of_new_events_is_joined_as_its_records_would_be(config, new_events, late_labels):
    config = {**config, "model": {"classes": ["ham", "spam", "other"]}}
    stream = [({"id": number, **message}, *rest) for number, (message, *rest) in enumerate(new_events)]
    together, singly = Harness(config, detail=True), Harness(config, detail=True)
    add = JoinStore.add_if_all_new
    with mock.patch.object(JoinStore, "add_if_all_new", autospec=True, side_effect=add) as in_columns:
        for batch in batches(stream + late_labels, {1, len(stream)}):
            together.process(batch)
        for batch in batches(stream + late_labels, range(len(stream) + len(late_labels))):
            singly.process(batch)
    assert in_columns.call_count == 1
    assert results(together) == results(singly)
    assert list(together.engine.dump_remembered()) == list(singly.engine.dump_remembered())
    assert together.engine.partition_progress([0, 1]) == singly.engine.partition_progress([0, 1])


def test_a_file_without_ids_is_joined_as_its_records_would_be():
    messages = [
        {"text": f"word{n % 7}", "label": ["ham", "spam", None][n % 3]} for n in range(2 * MIN_RECORDS)
    ]
    whole, parts = Harness(), Harness()
    whole.send(*messages)
    parts.process(batch_of(messages[:3]))
    parts.process(batch_of(messages[3:], first_offset=4))
    assert results(parts) == results(whole)
    assert parts.engine.sizes().remembered_events == 0


@pytest.mark.parametrize("repeated", ["earlier", 3])
def test_one_repeated_id_among_new_events_is_joined_as_its_records_would_be(repeated):
    ids = [*range(MIN_RECORDS), repeated, "last"]
    messages = [{"id": each, "text": f"word{n}", "label": "ham"} for n, each in enumerate(ids)]
    together, singly = Harness(), Harness()
    for harness, cuts in ((together, [messages]), (singly, [[message] for message in messages])):
        harness.send({"id": "earlier", "text": "first", "label": "ham"})
        for cut in cuts:
            harness.send(*cut)
    assert together.label_outcomes["repeated"] == 1
    assert results(together) == results(singly)
    assert list(together.engine.dump_remembered()) == list(singly.engine.dump_remembered())
