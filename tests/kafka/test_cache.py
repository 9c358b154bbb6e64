"""`--cache`: whatever befalls the folder costs time, and never a label."""

import errno
import logging
import random
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from streamnb.errors import UsageError
from streamnb.state.cache import Cache
from streamnb.state.locking import lock_folder
from streamnb.transport.kafka.state import pending, shard_loading
from tests.kafka.caches import CACHE_DAMAGE, SMALL_LIMITS, Caches
from tests.kafka.clients import in_memory
from tests.kafka.cluster import Record
from tests.kafka.rig import event, ids, label, truth

EVENTS = [event(number) for number in range(300)]
LABELS = [label(number, truth(number)) for number in range(300)]


@pytest.fixture
def rig(make_rig):
    return make_rig(limits=SMALL_LIMITS, kafka={"batch_records": 50})


@pytest.fixture
def caches(tmp_path):
    return Caches(tmp_path, random.Random(0))


@pytest.fixture
def cache(caches):
    return caches.of("a")


@pytest.fixture
def entries_read(monkeypatch):
    """The offsets of `pending` that loads have read."""
    offsets, add = [], shard_loading._Load.add
    monkeypatch.setattr(
        shard_loading._Load, "add", lambda load, record: offsets.append(record.offset) or add(load, record)
    )
    return offsets


def assert_every_label_joins(rig, replica):
    rig.produce(LABELS)
    assert replica.drain().digest == rig.undisturbed(EVENTS + LABELS)[0]
    assert (rig.ids(), rig.dead_letters()) == (ids(range(len(EVENTS))), [])


def is_on_disk(replica):
    return replica.pipeline.engine.sizes().remembered_disk_bytes > 0


def set_free_bytes(monkeypatch, free_bytes):
    """A disk with this much room, however much is written to it."""
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=0, free=free_bytes))


def test_a_restart_on_its_own_cache_reads_nothing_from_pending(rig, cache, entries_read):
    rig.produce(EVENTS)
    rig.run(cache=cache)
    again = rig.start(cache=cache).ready()
    assert_every_label_joins(rig, again)
    assert (entries_read, again.listener.cache_failures, is_on_disk(again)) == ([], [], True)


def test_a_cache_that_is_behind_is_brought_up_to_date(rig, cache, entries_read):
    rig.produce(EVENTS[:200])
    rig.run(cache=cache)
    end = rig.cluster.read(rig.internal.pending)[-1].offset
    rig.produce([*EVENTS[200:], label(0, "ham"), label(1, "ham")])
    rig.run()
    entries_read.clear()
    assert_every_label_joins(rig, rig.start(cache=cache))
    assert min(entries_read) > end


def test_the_cache_of_an_earlier_group_of_that_name_is_not_believed(make_rig, rig, cache, caplog):
    caplog.set_level(logging.INFO)
    earlier = make_rig(limits=SMALL_LIMITS)
    earlier.produce([each | {"text": "something else"} for each in EVENTS[:100]])
    earlier.run(cache=cache)
    (cache / earlier.group).rename(cache / rig.group)
    rig.produce(EVENTS)
    rig.run()
    assert_every_label_joins(rig, rig.start(cache=cache))
    assert "the cache of shard 0 is out of date" in caplog.text


@in_memory
def test_a_cache_from_before_another_replica_trimmed_pending_leaves_a_sound_checkpoint(
    make_rig, cache, monkeypatch
):
    """Replicas group entries into runs by their own clocks, so one may trim inside a run of another."""
    rig = make_rig(limits=SMALL_LIMITS, kafka={"batch_records": 20}, labels={"window_seconds": 1000})
    start = rig.runtime.time() - 5000
    rig.produce([Record(each, timestamp=start + number) for number, each in enumerate(EVENTS)])
    rig.run(cache=cache)
    monkeypatch.setattr(pending, "RUN_RECORDS", 1)
    rig.produce([Record(event(number), timestamp=start + 1150) for number in range(300, 320)])
    trimming = rig.start(rig.config(snapshots={"every_seconds": 1}))
    trimming.until(lambda: rig.cluster.earliest(rig.internal.pending) > 0).stop()
    rig.run(cache=cache)
    rig.produce([Record(label(299, "ham"), timestamp=start + 1150)])
    assert rig.run().learned == 1


@pytest.mark.parametrize("kind", CACHE_DAMAGE)
def test_damage_between_two_runs_is_reported_and_mended(rig, caches, cache, kind, caplog):
    caplog.set_level(logging.INFO)
    rig.produce(EVENTS)
    rig.run(cache=cache)
    assert caches.damage("a", kind)
    replica = rig.start(cache=cache)
    assert_every_label_joins(rig, replica)
    if kind in ("all deleted", "a shard deleted"):  # no fault: a new replica's cache looks the same
        assert "shard 0 is not in the cache" in caplog.text
    else:
        [failure] = replica.listener.cache_failures
        assert "is damaged" in failure and "shard 0 is read from Kafka again" in failure
    assert is_on_disk(replica)


def test_a_cache_that_is_deleted_again_and_again_while_in_use_is_made_and_locked_anew(rig, cache):
    replica = rig.start(cache=cache).ready()
    for start in range(0, 300, 100):
        shutil.rmtree(cache)
        rig.produce(EVENTS[start : start + 100])
        replica.drain()
    assert_every_label_joins(rig, replica)
    assert (len(replica.listener.cache_failures), is_on_disk(replica)) == (3, True)
    with pytest.raises(UsageError, match="in use by another process"):
        rig.start(cache=cache)


def test_a_cache_that_another_process_has_taken_meanwhile_is_left_to_it(rig, cache):
    replica = rig.start(cache=cache).ready()
    shutil.rmtree(cache)
    with closing(lock_folder(cache / rig.group, "cache folder")):
        (theirs := cache / rig.group / "shard-1").mkdir()
        rig.produce(EVENTS)
        assert_every_label_joins(rig, replica)
    assert "is not used: the cache folder" in replica.listener.cache_failures[-1]
    assert theirs.exists() and not is_on_disk(replica)


def test_a_cache_that_cannot_be_had_at_the_start_keeps_the_replica_out_of_the_group(rig, cache, tmp_path):
    """Without it, the replica would forget for good whatever does not fit in memory."""
    rig.produce(EVENTS)
    running = rig.start(cache=cache).drain()
    (tmp_path / "file").touch()
    for path, cause in ((cache, "in use by another process"), (tmp_path / "file", "Not a directory")):
        with pytest.raises(UsageError, match=cause):
            rig.start(cache=path)
    assert_every_label_joins(rig, running)
    assert running.listener.rebalances == 1


def test_a_cache_that_cannot_be_written_gives_way_to_memory(rig, cache, monkeypatch):
    def open_unless_a_segment(path, *args, open_path=Path.open):
        if path.suffix == ".segment" and args != ("rb",):
            raise OSError(errno.EDQUOT, "Disk quota exceeded", str(path))
        return open_path(path, *args)

    rig.produce(EVENTS[:100])
    replica = rig.start(cache=cache).drain()
    monkeypatch.setattr(Path, "open", lambda path, *args, **_: open_unless_a_segment(path, *args))
    rig.produce(EVENTS[100:])
    assert_every_label_joins(rig, replica)
    *failed_writes, given_up = replica.listener.cache_failures
    assert len(failed_writes) == 2 and "Disk quota exceeded" in failed_writes[0]
    assert "is not used: it cannot be written" in given_up and not is_on_disk(replica)


def test_a_disk_with_less_room_than_memory_is_not_used(rig, cache, monkeypatch):
    set_free_bytes(monkeypatch, 1000)
    rig.produce(EVENTS)
    replica = rig.start(cache=cache)
    assert_every_label_joins(rig, replica)
    [failure] = replica.listener.cache_failures
    assert "leave 800 bytes" in failure and not is_on_disk(replica)


def test_a_full_cache_shortens_the_window_and_stays_within_its_limit(rig, cache):
    start = rig.runtime.time() - 4000
    rig.produce([Record(event(number), timestamp=start + number) for number in range(3000)])
    replica = rig.start(cache=cache).drain()
    sizes = replica.pipeline.engine.sizes()
    assert 500 < sizes.remembered_events < 1000 and abs(sizes.window_seconds - sizes.remembered_events) < 20
    assert sum(path.stat().st_size for path in cache.rglob("*")) < SMALL_LIMITS["remembered_disk_bytes"]
    replica.crash()
    rig.produce([Record(label(number, "ham"), timestamp=start + 3000) for number in (0, 2999)])
    assert rig.start(cache=cache).drain().label_outcomes == {"early": 1, "applied": 1}


def test_a_replica_without_room_for_a_shard_forgets_its_oldest_and_says_so(make_rig, cache, monkeypatch):
    monkeypatch.setattr(shard_loading, "_LEAST_LOAD_BYTES", 0)
    rig = make_rig(limits={"remembered_bytes": 20_000})
    rig.produce([event(number) for number in range(2000)])
    rig.run(cache=cache)
    replica = rig.start().drain()
    assert 1000 < replica.listener.evicted < 2000
    replica.stop()
    rig.produce([label(0, "ham"), label(1999, "ham")])
    assert rig.start(cache=cache).drain().label_outcomes == {"early": 1, "applied": 1}


def overflowing_group(make_rig, cache, monkeypatch, **assuming):
    """A shard that is too large for memory, with labels that came long after the oldest events."""
    monkeypatch.setattr(shard_loading, "_LEAST_LOAD_BYTES", 0)
    kafka = {"batch_records": 100, "batch_bytes": 20_000}
    rig = make_rig(limits={"remembered_bytes": 20_000}, labels=assuming, kafka=kafka)
    early = [label(number, "spam") for number in ("never", 1999)]
    late = [label(0, "spam"), label(3, "spam"), label(6, "spam"), label(6, None)]
    rig.produce([*early, *map(event, range(2000)), *late])
    assert rig.run(cache=cache).learned == 3
    return rig


def assert_only_the_unmatched_label_is_rejected(rig):
    [letter] = rig.dead_letters()
    assert "unmatched_label" in str(letter) and "enever" in str(letter)


@pytest.mark.parametrize("is_reset", [False, True], ids=["checkpoint", "offsets reset"])
def test_records_that_a_load_has_no_room_for_get_their_assumed_labels_and_dead_letters(
    make_rig, cache, monkeypatch, is_reset
):
    rig = overflowing_group(make_rig, cache, monkeypatch, assume="ham")
    if is_reset:
        rig.reset_offsets()
    replica = rig.start().drain()
    forgotten = 2000 - replica.pipeline.engine.sizes().remembered_events
    assert forgotten >= replica.listener.evicted > 1000
    assert replica.label_outcomes == {"assumed": forgotten - 2, "unmatched": 1}
    learned = [event(n, "spam" if n in (0, 3, 1999) else "ham") for n in (*range(forgotten), 1999)]
    assert replica.digest == rig.undisturbed(learned)[0]
    assert_only_the_unmatched_label_is_rejected(rig)


@in_memory
@pytest.mark.parametrize("commits", [0, 1, 3])
@pytest.mark.parametrize("disk", ["full", "none"])
def test_a_crash_while_they_are_evicted_loses_and_doubles_nothing(
    make_rig, caches, cache, monkeypatch, commits, disk
):
    rig = overflowing_group(make_rig, cache, monkeypatch, assume="ham", window_seconds=60)
    folder = caches.of("b") if disk == "full" else None
    with monkeypatch.context() as full:
        full.setattr(Cache, "room_bytes", lambda *_: 40_000)
        crashing = rig.start(cache=folder).ready()
        while len(crashing.batches) < commits:
            crashing.step()
        assert crashing.label_outcomes["assumed"] < crashing.listener.evicted - 100
        crashing.crash()
    replica = rig.start(cache=folder).drain()
    replica.until(lambda: replica.pipeline.engine.sizes().remembered_events == 0)
    assert replica.model.class_counts() == {"spam": 3, "ham": 1997}
    assert_only_the_unmatched_label_is_rejected(rig)


def test_a_cache_that_is_found_missing_at_a_clean_stop_does_not_cost_the_last_snapshot(rig, cache):
    replica = rig.start(cache=cache).ready()
    rig.produce([event(0, "spam")])
    replica.until(lambda: replica.model.learned)
    shutil.rmtree(cache)
    replica.stop()
    with rig.store() as store:
        assert (store.snapshots()[-1].learned, len(replica.listener.cache_failures)) == (1, 1)
