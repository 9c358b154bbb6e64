"""Random streams of events, labels, withdrawals and rubbish, against what the engine promises."""

import json
from collections import Counter
from itertools import accumulate, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.config import parse_config
from streamnb.engine.join.formats import ShardProgress, StreamProgress
from streamnb.engine.records import Batch, Origin
from streamnb.errors import StateError, StreamnbError
from streamnb.model.model import Model
from streamnb.state.checkpoint import JoinHead
from streamnb.state.folder_join import FolderJoin
from streamnb.state.segments import Failures
from tests.engine.harness import Harness, digest_of, event, label
from tests.engine.join_twin import TwinJoin
from tests.support import batch_of

ids = st.integers(0, 12)
names = st.sampled_from(["ham", "spam", "SPAM", "other"])
texts = st.lists(st.sampled_from(["win", "cash", "see", "you", "好", "now!"]), max_size=4).map(" ".join)
events = st.fixed_dictionaries({"id": ids, "text": texts}, optional={"label": names})
labels = st.fixed_dictionaries({"id": ids, "label": st.none() | names})
anonymous = st.fixed_dictionaries({"text": texts}, optional={"label": names})
records = st.tuples(
    events | labels | anonymous | st.sampled_from([b"{", None]), st.integers(-2, 8), st.integers(0, 1)
)
streams = st.lists(records, min_size=8, max_size=50)
cuts = st.sets(st.integers(1, 49))
configs = st.fixed_dictionaries(
    {
        "labels": st.sampled_from(
            [
                {},
                {"window_seconds": 30},
                {"assume": "ham", "assume_after_seconds": 10},
                {"assume": "ham", "assume_predicted": True, "assume_after_seconds": 10},
            ]
        ),
        "limits": st.sampled_from(
            [{}, {"remembered_bytes": 3000}, {"remembered_bytes": 20_000}, {"classes": 2}]
        ),
    }
)


def batches(stream, cut_points):
    messages, steps, shards = zip(*stream, strict=True)
    whole = batch_of(messages, accumulate(steps, initial=1000))
    origins = [Origin("events", shard) for shard in shards]
    for start, end in pairwise(sorted({0, len(stream), *(cut for cut in cut_points if cut < len(stream))})):
        part = slice(start, end)
        yield Batch(whole.values[part], origins[part], whole.offsets[part], whole.times[1:][part], whole.now)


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


@settings(max_examples=60)
@given(configs, streams, st.integers(1, 600))
def test_results_do_not_depend_on_the_budget_of_a_batch(config, stream, work_bytes):
    harness, (batch,) = Harness(config), batches(stream, ())
    batch.work_bytes = work_bytes
    while rows_left := harness.process(batch).rows_left:
        batch = batch.part(slice(-rows_left, None))
    whole = in_one_batch(config, stream)
    for each in (harness, whole):
        each.process(Batch())
    assert results(harness) == results(whole)


@settings(max_examples=100)
@given(configs, streams, cuts)
def test_results_do_not_depend_on_restarts_from_the_changelogs(config, stream, cut_points):
    harness = Harness(config, track_changes=True)
    journal, entries = [], []
    for batch in batches(stream, cut_points):
        harness.process(batch)
        old = harness.engine
        progress = old.store.shards[0].progress()
        journal += filter(None, [old.take_updates()])
        entries = [entry for entry in entries + old.store.take_entries() if entry.end > progress.restore_from]
        harness.engine = Harness(config, track_changes=True).engine
        for updates in journal:
            harness.engine.replay_updates(updates)
        store = harness.engine.store
        store.resume(1, old.store.progress())
        shard = store.new_shard(0)
        shard.skip_to(progress.restore_from)
        for entry in entries:
            shard.load_entry(entry.data)
        shard.finish_loading(progress, has_changelog=True)
        store.add_shard(shard)
    assert results(harness) == results(in_one_batch(config, stream))


@settings(max_examples=60)
@given(configs, streams, cuts)
def test_results_do_not_depend_on_restarts_from_a_folder(tmp_path_factory, config, stream, cut_points):
    config = config | {"limits": config["limits"] | {"remembered_disk_bytes": 1}}  # so the other limit holds

    def run(cut_points):
        harness, head, folder = Harness(config), JoinHead(), tmp_path_factory.mktemp("join") / "remembered"
        for batch in batches(stream, cut_points):
            harness.engine = Harness(
                config, model=Model.load(parse_config(config), harness.engine.model.dump())
            ).engine
            join = FolderJoin(folder, harness.engine, head, Failures(StateError, StreamnbError))
            harness.process(batch)
            head = join.head()
            join.storage.delete_forgotten()
        return results(harness)

    assert run(cut_points) == run(())


@settings(max_examples=150)
@given(
    st.sampled_from([{}, {"assume": "ham", "assume_after_seconds": 10}]),
    st.lists(st.tuples(events | labels, st.integers(0, 6)), max_size=60),
    st.integers(1, 3),
)
def test_replicas_that_pass_records_on_join_as_the_twin_does(assume, stream, replicas):
    config = {"labels": {"window_seconds": 20, **assume}, "model": {"classes": ["ham", "spam", "other"]}}
    twin, group, time = TwinJoin(20, **assume), Group(config, replicas), 1000
    for offset, (message, step) in enumerate(stream):
        time += step
        twin.take(message, time)
        group.move_to(time)
        group.send(offset % replicas, message, time, offset)
    assert {each.digest for each in group.replicas} == {digest_of(*twin.examples.elements(), config=config)}
    letters = [letter for each in group.replicas for letter in each.dead_letters]
    assert Counter(json.loads(letter.original)["id"] for letter in letters) == Counter(twin.unmatched)


class Group:
    """Engines with a shard each, whose transfers and model updates are delivered at once."""

    def __init__(self, config, count):
        self.replicas = [Harness(config, track_changes=True) for _ in range(count)]
        for number, replica in enumerate(self.replicas):
            store = replica.engine.store
            store.resume(count, StreamProgress())
            store.add_shard(shard := store.new_shard(number))
            shard.finish_loading(ShardProgress(), has_changelog=False)

    def move_to(self, time):
        for replica in self.replicas:
            replica.move_to(time)
            self._deliver(replica)

    def send(self, number, message, time, offset=0):
        self.replicas[number].process(batch_of([message], [time], Origin("in", number), offset))
        self._deliver(self.replicas[number])

    def _deliver(self, sender):
        updates = sender.engine.take_updates()
        for replica in self.replicas:
            if updates and replica is not sender:
                replica.engine.replay_updates(updates)
        for shard, data, _ in sender.engine.store.take_transfers():
            self.replicas[shard].engine.store.receive(shard, data)
            self.replicas[shard].process(Batch())
            self._deliver(self.replicas[shard])


@pytest.mark.parametrize("is_event_first", [True, False])
@pytest.mark.parametrize("order", [1, -1], ids=["in order", "overtaken"])
def test_the_label_that_was_sent_last_stands_whichever_replica_reads_it(order, is_event_first):
    group = Group({}, 2)
    sent = [(0, label("a", "ham"), 1001), (1, label("a", "spam"), 1002)][::order]
    for arguments in [(0, event("a"), 1000), *sent] if is_event_first else [*sent, (0, event("a"), 1003)]:
        group.send(*arguments)
    assert [each.counts for each in group.replicas] == [{"spam": 1}] * 2
    assert sum(each.label_outcomes["superseded"] for each in group.replicas) == (order < 0)


def test_a_replica_passes_on_the_columns_that_it_does_not_know():
    wide = {"fields": {"text": "text", "source": "category"}}
    group, narrow = Group(wide, 2), Group({}, 2)
    group.replicas[1] = narrow.replicas[1]
    for number in range(20):
        group.send(0, event(number, source="sms"), 1000)
    assert group.replicas[1].engine.sizes().remembered_events > 0
    for each in group.replicas:
        each.engine.store.end_period()
    for number in range(20):
        group.send(1, label(number, "spam"), 1001)
    alone = Harness(wide)
    alone.send(*(event(number, source="sms", label="spam") for number in range(20)))
    assert group.replicas[0].digest == alone.digest


@settings(max_examples=150)
@given(st.lists(events | labels, max_size=40))
def test_the_counts_are_those_of_each_event_s_first_text_and_last_label(messages):
    first_texts, last_labels, stand_ins = {}, {}, {}
    for message in messages:
        if message.get("text") == "" and "label" in message:
            stand_ins[message["id"]] = ""
        elif "text" in message:
            first_texts.setdefault(message["id"], message["text"])
        if "label" in message:
            last_labels[message["id"]] = message["label"]
    config = {"model": {"classes": ["ham", "spam", "other"]}}
    harness = Harness(config)
    harness.send(*messages)
    standing = [
        (text, last_labels[id]) for id, text in (stand_ins | first_texts).items() if last_labels.get(id)
    ]
    assert harness.digest == digest_of(*standing, config=config)


def test_a_file_without_ids_leaves_nothing_remembered():
    harness = Harness()
    harness.send(*({"text": f"word{n % 7}", "label": ["ham", "spam", None][n % 3]} for n in range(30)))
    assert (harness.engine.model.learned, harness.engine.sizes().remembered_events) == (20, 0)
