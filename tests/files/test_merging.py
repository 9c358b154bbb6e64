import re

import pytest

from streamnb.engine.codec.decoding import Decoded
from streamnb.engine.records import Batch, Origin
from streamnb.transport.holding import HeldLabels
from streamnb.transport.merging import MergedFiles, MergedStreams
from tests.support import batch_of

QUIET = Batch(idle_seconds=0.1)
BEHIND = Batch()


class Script:
    """A source that gives these batches and then ends."""

    def __init__(self, *batches):
        self.batches = [b if isinstance(b, Batch) else batch_of(b, origin=Origin("script")) for b in batches]
        self.timeouts = []

    def read(self, timeout_seconds):
        self.timeouts.append(timeout_seconds)
        return self.batches.pop(0) if self.batches else None


def in_batches(words, size):
    words = words.split()
    return Script(BEHIND, *(words[start : start + size] for start in range(0, len(words), size)))


def drain(source):
    return " ".join(value for batch in iter(lambda: source.read(1.0), None) for value in batch.values)


def decode(batch):
    """`e5a` is an event at time 5 with the id a; `l` is a label, and `f` a label with fields."""
    kinds, times, ids = (
        [re.fullmatch(r"(.)(\d*)(.*)", word)[part] for word in batch.values] for part in (1, 2, 3)
    )
    ids = [each or None for each in ids]
    times = [float(each) if each else None for each in times]
    return Decoded(ids, ids, [], times, [kind != "l" for kind in kinds], {}, {})


@pytest.mark.parametrize("event_size", [1, 2, 9])
@pytest.mark.parametrize("label_size", [1, 3, 9])
@pytest.mark.parametrize(
    ("events", "labels", "merged"),
    [
        ("ea eb ec ed", "fx fy", "ea fx eb fy ec ed"),
        ("ea", "fx fy fz", "ea fx fy fz"),
        ("e1 e2 e5 e9", "l0 l2 l3 l4 l10", "l0 e1 e2 l2 l3 l4 e5 e9 l10"),
        ("", "l1 la", "l1 la"),
        ("e1a e2b e3c e4d", "lc ld", "e1a e2b e3c lc e4d ld"),
        ("ea eb ec", "lc lb la", "ea la eb lb ec lc"),
        ("ea eb ec", "lx lb lold", "lold ea eb lb ec lx"),
        ("ea eb ec", "lc fc lc", "ea lc fc lc eb ec"),
        # There is room for three labels.
        ("ea eb ec ed ee", "la lb lc ld le", "ea la eb lb ec lc ed ld ee le"),
        ("ea eb ec ed", "lx ly la lz lb lw lc ld", "ea la lx ly eb lb ec lc ed ld lz lw"),
        ("ea eb ec ed ee", "la lc ld lb le", "ea la eb lb ec lc ed ld ee le"),
        ("ea eb", "lx ly lz la", "ea eb lx ly lz la"),
    ],
)
def test_files_merge_alike_in_any_batches(events, labels, merged, event_size, label_size):
    held = HeldLabels(lambda ids: [each == "old" for each in ids], max_bytes=1500)
    files = MergedFiles(in_batches(events, event_size), in_batches(labels, label_size), decode, held)
    assert drain(files) == merged


def test_a_quiet_stream_does_not_hold_up_the_other():
    events, labels = (
        Script(QUIET, QUIET, ["e1"], ["e2"]),
        Script(["l1"], ["l2"], QUIET, ["l3"], QUIET, ["l4"]),
    )
    assert drain(MergedStreams(events, labels, labels_end=True)) == "l1 l2 e1 l3 e2 l4"
    assert events.timeouts[:3] == [0, 0, 0]  # while labels have a backlog
    assert labels.timeouts[:4] == [0, 0, 0, 0]  # while events may come


def test_streams_are_idle_only_when_both_are():
    merged = MergedStreams(Script(QUIET, QUIET, QUIET), Script(BEHIND, QUIET), labels_end=True)
    assert [merged.read(1.0).idle_seconds for _ in range(3)] == [0, 0.1, 0.1]


def test_labels_with_no_end_are_read_until_they_have_caught_up():
    labels = Script(QUIET, BEHIND, BEHIND, ["l1"], QUIET, ["too late"])
    assert drain(MergedStreams(Script(["e1"]), labels, labels_end=False)) == "e1 l1"
