"""Bernoulli's sum over the words that an event lacks, without visiting the vocabulary.

For each class the sum is Σ log(1 − k/n), where k of its n documents have the word. Most words are rare,
with k at or below a cut. The logarithm's series needs only the sums of their k, k², k³ and so on.
The few others are in a count-of-counts histogram: the distinct k in order, and how many words have each.
So the cost depends on the length of a document, and not on how much has been learned.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.jit import inlined, subroutine
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.steps import Floats

TERMS = 12  # of the series: they leave an error under 1e-12 for each word of a document

# The cut follows n upwards. It can come down only by a rebuild, so there is slack for withdrawals.
_CUT_SHARE = 1 / 16
_MOST_CUT_SHARE = 1 / 8
_LEAST_CUT = 16.0  # or a few withdrawals from a small class would cost a rebuild

_HINTS = 256  # several times the common words of a class of short texts


class HistogramHeader(KernelRecord):
    """The part of a histogram whose size is fixed."""

    size: int  # the entries in use
    cut: float
    power_sums: Annotated[Floats, (np.float64, TERMS)]  # Σk, Σk², … over the rare words
    hints: Annotated[NDArray[np.uint16], (np.uint16, _HINTS)]  # where a word's entry was last, by its slot


class HistogramEntry(KernelRecord):
    """How many words are in exactly this many of a class's documents."""

    documents: float
    words: float


class CountOfCounts(NamedTuple):
    """The histogram of one sensor and one class: its rare words as sums, and an entry for each other k."""

    header: RecordArray[HistogramHeader]  # one: numba cannot return a bare record in a tuple
    entries: RecordArray[HistogramEntry]


class BuiltHistogram(NamedTuple):
    """A histogram's contents, as `build_histogram` works them out."""

    cut: float
    power_sums: Floats
    documents: Floats
    words: Floats


def build_histogram(having: Floats, documents: float, stored_sums: Floats | None = None) -> BuiltHistogram:
    """From each word's k. A stored cut and power sums are kept: their last digits depend on their history."""
    distinct, words = np.unique(having[having > 0], return_counts=True)
    if stored_sums is None:
        cut = _cut_for(documents)
        power_sums = words[distinct <= cut] @ distinct[distinct <= cut, None] ** np.arange(1, TERMS + 1)
    else:
        cut, power_sums = stored_sums[0], stored_sums[1:]
    return BuiltHistogram(cut, power_sums, distinct[distinct > cut], words[distinct > cut].astype(np.float64))


@inlined
def _cut_for(documents: float) -> float:
    cut = float(np.floor(documents * _CUT_SHARE))
    return cut if cut >= _LEAST_CUT else 0.0


@inlined
def cut_holds(cut: float, documents: float) -> bool:
    """Whether the series is still accurate for a class of this many documents."""
    return cut == 0 or 0 < cut <= documents * _MOST_CUT_SHARE


@inlined
def _move_power_sums(power_sums: Floats, before: float, after: float, words: float) -> None:
    old, new = words, words
    for term in range(TERMS):
        old, new = old * before, new * after
        power_sums[term] += new - old


@inlined
def _entry_at_or_below(histogram: CountOfCounts, having: float) -> int:
    """The last entry whose k is at most `having`, or -1."""
    low, length = -1, histogram.header[0].size + 1
    while length > 1:
        half = length >> 1
        low += half if histogram.entries[np.uint64(low + half)].documents <= having else 0
        length -= half
    return low


@inlined
def _entry_of_word(histogram: CountOfCounts, slot: np.uint64, having: float) -> int:
    """`_entry_at_or_below`, mostly without its search: common words seldom overtake one another."""
    header, hint = histogram.header[0], slot % np.uint64(_HINTS)
    position = int(np.int64(header.hints[hint]))
    if position >= header.size or histogram.entries[position].documents != having:
        position = header.hints[hint] = _entry_at_or_below(histogram, having)
    return position


@inlined
def _copy_entry(target: HistogramEntry, source: HistogramEntry) -> None:
    target.documents, target.words = source.documents, source.words


@subroutine
def _insert(histogram: CountOfCounts, position: int, having: float) -> None:
    header, entries = histogram.header[0], histogram.entries
    for entry in range(header.size, position, -1):
        _copy_entry(entries[entry], entries[entry - 1])
    entries[position].documents, entries[position].words = having, 1.0
    header.size += 1


@subroutine
def _delete(histogram: CountOfCounts, position: int) -> None:
    header, entries = histogram.header[0], histogram.entries
    header.size -= 1
    for entry in range(position, header.size):
        _copy_entry(entries[entry], entries[entry + 1])


@inlined
def _move_between_entries(histogram: CountOfCounts, position: int, having: float, change: int) -> None:
    entries, target = histogram.entries, having + change
    beside = position + change
    has_target = 0 <= beside < histogram.header[0].size and entries[beside].documents == target
    was_alone = position >= 0 and entries[position].words == 1
    if was_alone and not has_target:
        entries[position].documents = target
        return
    if position >= 0:
        entries[position].words -= 1
    if has_target:
        entries[beside].words += 1
    else:
        _insert(histogram, max(position, beside), target)
    if was_alone:
        _delete(histogram, position)


@inlined
def move_word(histogram: CountOfCounts, slot: np.uint64, having: float, change: int) -> None:
    """Put a word that `having` documents had in one more or one fewer. Call `raise_cut` after a document."""
    cut, target = histogram.header[0].cut, having + change
    if having <= cut:
        _move_power_sums(histogram.header[0].power_sums, having, target if target <= cut else 0.0, 1.0)
    if max(having, target) > cut:
        _move_between_entries(histogram, _entry_of_word(histogram, slot, having), having, change)


@subroutine
def raise_cut(histogram: CountOfCounts, documents: float) -> None:
    """Let the cut follow the class's size, and move the words that are now rare into the power sums."""
    header, entries = histogram.header[0], histogram.entries
    header.cut = max(header.cut, _cut_for(documents))
    while header.size > 0 and entries[0].documents <= header.cut:
        _move_power_sums(header.power_sums, 0.0, entries[0].documents, entries[0].words)
        _delete(histogram, np.int64(0))  # type: ignore[arg-type]


@subroutine
def absent_sum(histogram: CountOfCounts, documents: float, added: float, if_none: float) -> float:
    """Σ log((documents − k + added) / (documents + added)) over words; `if_none` where k is all of them."""
    if documents <= 0:
        return 0.0
    scale, total, product = 1 / (documents + added), 0.0, 1.0
    for term in range(TERMS, 0, -1):
        total = (total - histogram.header[0].power_sums[term - 1] / term) * scale
    for position in range(histogram.header[0].size):
        entry = histogram.entries[position]
        lacking = documents - entry.documents
        factor = (lacking + added if lacking > 0 else if_none) * scale
        if entry.words > 1:
            total += entry.words * math.log(factor)
        else:
            product *= factor
            if product < 1e-100:
                total, product = total + math.log(product), 1.0
    return total + math.log(product)
