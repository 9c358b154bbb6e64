"""Bernoulli's sum over the words that an event lacks, without visiting the vocabulary.

For each class the sum is Σ log(1 − k/n), where k of its n documents have the word. Most words are rare,
with k at or below a cut. The logarithm's series needs only the sums of their k, k², k³ and so on.
The few others stand on a ladder, which lists the distinct k in order, and how many words have each.
So the cost depends on the length of a document, and not on how much has been learned.
"""

import math

import numpy as np

from streamnb.model.jit import inlined, subroutine
from streamnb.model.steps import Floats

# A ladder's three rows. Before the rungs stands their number, and before the sums of powers the cut.
RUNGS, WORDS, POWERS = range(3)
ROWS = 3
TERMS = 12  # leave an error under 1e-12 for each word of a document

# The cut follows n upwards. It can come down only by a new build, so there is slack for withdrawals.
_CUT_SHARE = 1 / 16
_MOST_CUT_SHARE = 1 / 8
_LEAST_CUT = 16.0  # or a few withdrawals from a small class would cost a build


def build_ladder(having: Floats, documents: float, powers: Floats | None = None) -> Floats:
    """From each word's k. Given `powers` are kept, since their last digits depend on their history."""
    rungs, words = np.unique(having[having > 0], return_counts=True)
    if powers is None:
        cut = _cut_for(documents)
        sums = words[rungs <= cut] @ rungs[rungs <= cut, None] ** np.arange(1, TERMS + 1)
        powers = np.concatenate([[cut], sums])
    common = rungs > powers[0]
    count = int(np.count_nonzero(common))
    ladder = np.zeros((ROWS, 1 + max(count, TERMS)))
    ladder[RUNGS, 0] = count
    ladder[:POWERS, 1 : 1 + count] = rungs[common], words[common]
    ladder[POWERS, : 1 + TERMS] = powers
    return ladder


@inlined
def _cut_for(documents: float) -> float:
    cut = float(np.floor(documents * _CUT_SHARE))
    return cut if cut >= _LEAST_CUT else 0.0


@inlined
def cut_holds(cut: float, documents: float) -> bool:
    return cut == 0 or 0 < cut <= documents * _MOST_CUT_SHARE


@inlined
def _move_powers(powers: Floats, before: float, after: float, words: float) -> None:
    old, new = words, words
    for term in range(1, TERMS + 1):
        old, new = old * before, new * after
        powers[term] += new - old


@inlined
def _rung_below(rungs: Floats, having: float) -> int:
    """The highest rung at or below `having`, or 0."""
    low, length = 0, int(rungs[0]) + 1
    while length > 1:
        half = length >> 1
        low += half if rungs[np.uint64(low + half)] <= having else 0
        length -= half
    return low


@subroutine
def _insert(rungs: Floats, words: Floats, place: int, having: float) -> None:
    rungs[0] += 1
    for rung in range(int(rungs[0]), place, -1):
        rungs[rung], words[rung] = rungs[rung - 1], words[rung - 1]
    rungs[place], words[place] = having, 1.0


@subroutine
def _delete(rungs: Floats, words: Floats, place: int) -> None:
    for rung in range(place, int(rungs[0])):
        rungs[rung], words[rung] = rungs[rung + 1], words[rung + 1]
    rungs[0] -= 1


@inlined
def _move_rung(rungs: Floats, words: Floats, having: float, change: int) -> None:
    place, target = _rung_below(rungs, having), having + change
    beside = place + change
    has_rung = 0 < beside <= rungs[0] and rungs[beside] == target
    was_alone = place > 0 and words[place] == 1
    if was_alone and not has_rung:
        rungs[place] = target
        return
    if place > 0:
        words[place] -= 1
    if has_rung:
        words[beside] += 1
    else:
        _insert(rungs, words, max(place, beside), target)
    if was_alone:
        _delete(rungs, words, place)


@inlined
def move_word(ladder: Floats, having: float, change: int) -> None:
    """A word that `having` documents had is in one more or one fewer. `settle` after a document's words."""
    cut, target = ladder[POWERS, 0], having + change
    if having <= cut:
        _move_powers(ladder[POWERS], having, target if target <= cut else 0.0, 1.0)
    if max(having, target) > cut:
        _move_rung(ladder[RUNGS], ladder[WORDS], having, change)


@subroutine
def settle(ladder: Floats, documents: float) -> None:
    """Raise the cut, and take the words that are now rare off the ladder."""
    rungs, words, powers = ladder[RUNGS], ladder[WORDS], ladder[POWERS]
    powers[0] = max(powers[0], _cut_for(documents))
    while rungs[0] > 0 and rungs[1] <= powers[0]:
        _move_powers(powers, 0.0, rungs[1], words[1])
        _delete(rungs, words, np.int64(1))  # type: ignore[arg-type]


@subroutine
def ladder_sum(ladder: Floats, documents: float, added: float, if_none: float) -> float:
    """Σ log((documents − k + added) / (documents + added)) over words; `if_none` where k is all of them."""
    if documents <= 0:
        return 0.0
    scale, total, product = 1 / (documents + added), 0.0, 1.0
    for term in range(TERMS, 0, -1):
        total = (total - ladder[POWERS, term] / term) * scale
    for rung in range(1, int(ladder[RUNGS, 0]) + 1):
        lacking = documents - ladder[RUNGS, rung]
        factor = (lacking + added if lacking > 0 else if_none) * scale
        if ladder[WORDS, rung] > 1:
            total += ladder[WORDS, rung] * math.log(factor)
        else:
            product *= factor
            if product < 1e-100:
                total, product = total + math.log(product), 1.0
    return total + math.log(product)
