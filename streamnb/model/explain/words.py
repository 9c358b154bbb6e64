"""The kernels that find a field's words again, and give each the credit of the tokens that lie in it.

A trace has a bag's known tokens in the order in which they first occur. So one pass over the text meets them
in turn, with no search.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.model.features.bags import Codes, Hashes, Strings
from streamnb.model.features.tokenise import (
    Kinds,
    NgramRule,
    TextBuffers,
    hash_ngrams,
    hash_words,
    spaced_characters,
    text_buffers,
    word_bounds,
)
from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.records import RecordArray
from streamnb.model.sensors.counts.state import ClassTotals
from streamnb.model.sensors.counts.trace import CountTrace
from streamnb.model.sensors.table import COUNTS, KEY, first_key
from streamnb.model.steps import Floats, Integers

NOWHERE = -1


class Words(NamedTuple):
    """Every occurrence of a word or token in one field of a slice's scored events, laid end to end."""

    codes: Codes
    kinds: Kinds
    offsets: Integers  # where each event's words begin, and where the last one's end
    bounds: Integers  # words × 2: the start and end in `codes`
    hashes: Hashes


class WordCredits(NamedTuple):
    """For each word. All that a repeated word has goes to its first occurrence."""

    margins: Floats  # rivals × words
    ratios: Floats  # its weight under `tokens`: by the word counts alone
    favoured: Integers  # and the class that those favour


class WordMemory(NamedTuple):
    """Working memory for one text. Its items are its words, or its characters."""

    buffers: TextBuffers
    firsts: Integers  # where each word first occurs
    owners: Integers  # the word that each character lies in
    counts: Integers
    changes: Floats
    found: Hashes  # the item at which each of a bag's rows first occurs


def word_memory(most_words: int) -> WordMemory:
    buffers = text_buffers(most_words)
    size = len(buffers.words) + 1
    firsts, owners, counts = (np.empty(size, np.int64) for _ in range(3))
    return WordMemory(buffers, firsts, owners, counts, np.empty(size), np.empty(size, np.uint64))


@kernel
def split_texts(texts: Strings, steps: Integers, starts: Integers, words: Words) -> None:
    """Fill in the words of the texts of these steps. `starts` has where each of them starts in the codes."""
    end = words.offsets[0] = 0
    for event in range(len(steps)):
        codes = texts.codes[starts[event] : starts[event] + max(texts.lengths[steps[event]], 0)]
        bounds = words.bounds[end:]
        count = word_bounds(codes, words.kinds, bounds)
        hash_words(codes, words.kinds, words.hashes[end:])
        for word in range(count):
            bounds[word, 0] += starts[event]
            bounds[word, 1] += starts[event]
        end = words.offsets[event + 1] = end + count


@subroutine
def _find_firsts(hashes: Hashes, buffers: TextBuffers, firsts: Integers) -> None:
    """Write where each hash first occurs. The set is seeded as that of `merge_repeats` is."""
    seen, size = buffers.seen, 16
    while size < 4 * len(hashes):
        size *= 2
    for slot in range(size):
        seen[slot] = NOWHERE
    scrambler = np.uint64(2) * np.uint64(seen[len(seen) - 1]) + np.uint64(1)
    for word in range(len(hashes)):
        place = int(np.int64(hashes[word] * scrambler >> np.uint64(24))) & (size - 1)
        while seen[place] != NOWHERE and hashes[seen[place]] != hashes[word]:
            place = (place + 1) & (size - 1)
        if seen[place] == NOWHERE:
            seen[place] = word
        firsts[word] = seen[place]


@subroutine
def _own_characters(bounds: Integers, firsts: Integers, owners: Integers) -> None:
    """Write the word of each of a text's `spaced_characters`."""
    place = 0
    for word in range(len(bounds)):
        if place < len(owners) and (word == 0 or bounds[word, 0] > bounds[word - 1, 1]):
            owners[place] = NOWHERE
            place += 1
        for _ in range(min(bounds[word, 1] - bounds[word, 0], len(owners) - place)):
            owners[place] = firsts[word]
            place += 1
    if place < len(owners):
        owners[place] = NOWHERE


@subroutine
def _find_rows(items: Hashes, keys: Hashes, base: np.uint64, found: Hashes) -> int:
    """Write the item at which each of a bag's rows first occurs, and return how many were found."""
    row = np.uint64(0)
    for item in range(len(items)):
        if row < np.uint64(len(keys)) and keys[row, KEY] == base + items[item]:
            found[row] = item
            row += np.uint64(1)
    return int(np.int64(row))


@subroutine
def _count_owned(owners: Integers, counts: Integers) -> None:
    """Write how many of the items before each place lie in a word."""
    count = counts[0] = 0
    for place in range(len(owners)):
        count += owners[place] != NOWHERE
        counts[place + 1] = count


@subroutine
def _credit(
    found: Hashes, length: int, owners: Integers, tokens: Floats, margins: Floats, memory: WordMemory
) -> None:
    """Split each token's credit equally among the words, or the characters, that it is made of.

    An item's part is a running sum, which changes only where a token begins or ends.
    """
    changes, part = memory.changes, 0.0
    for place in range(len(owners) + 1):
        changes[place] = 0.0
    for row in range(len(found)):
        start, end = found[row], found[row] + np.uint64(length)
        each = tokens[row] / max(memory.counts[end] - memory.counts[start], 1)
        changes[start] += each
        changes[end] -= each
    for place in range(len(owners)):
        part += changes[place]
        margins[np.uint64(max(owners[place], 0))] += part * (owners[place] != NOWHERE)


@inlined
def _ratio(totals: RecordArray[ClassTotals], row: Floats, verdict: int) -> tuple[float, int]:
    """A word's log-likelihood ratio for the verdict against all others, and the class with the largest."""
    size = count = 0.0
    for label in range(len(totals)):
        size, count = size + totals[label].tokens, count + row[COUNTS + label]
    rate, own, best, favoured = 1 / max(size, 1.0), 1.0, 0.0, 0
    for label in range(len(totals)):
        inside, tokens, ratio = row[COUNTS + label], totals[label].tokens, 1.0
        if 0 < tokens < size:
            ratio = (inside / max(tokens, 1.0) + rate) / ((count - inside) / max(size - tokens, 1.0) + rate)
        own = ratio if label == verdict else own
        if ratio > best:
            best, favoured = ratio, label
    return math.log(own), favoured


class Sources(NamedTuple):
    """Where the words' credits come from."""

    steps: Integers
    classes: Integers  # as in `Contest`
    trace: CountTrace
    keys: Hashes  # the trace's rows, as integers
    tokens: Floats  # as in `Credits`
    rules: RecordArray[NgramRule]  # a `feature` is a sensor's number here. The first one gives the ratios


@kernel
def credit_words(words: Words, sources: Sources, credits: WordCredits, memory: WordMemory) -> None:
    """Fill in the credits, which start at 0."""
    trace, buffers = sources.trace, memory.buffers
    for event in range(len(sources.steps)):
        step, start, end = sources.steps[event], words.offsets[event], words.offsets[event + 1]
        hashes, bounds, firsts = (
            words.hashes[start:end],
            words.bounds[start:end],
            memory.firsts[: end - start],
        )
        _find_firsts(hashes, buffers, firsts)
        for number in range(len(sources.rules) if end > start else 0):
            rule, items, owners = sources.rules[number], hashes, firsts
            if rule.of_characters:
                codes = words.codes[bounds[0, 0] : bounds[end - start - 1, 1]]
                items = buffers.characters[: spaced_characters(codes, words.kinds, buffers.characters)]
                owners = memory.owners[: len(items)]
                _own_characters(bounds, firsts, owners)
            if rule.of_characters or rule.length > 1:
                items = buffers.words[: hash_ngrams(items, rule.length, buffers.words)]
            bag, totals = trace.bags[step][rule.feature], trace.totals[step][rule.feature]
            keys = sources.keys[bag.start : bag.end]
            found = memory.found[: _find_rows(items, keys, first_key(rule.feature), memory.found)]
            _count_owned(owners, memory.counts)
            for rival in range(len(sources.tokens)):
                tokens, margins = (
                    sources.tokens[rival][bag.start : bag.end],
                    credits.margins[rival][start:end],
                )
                _credit(found, rule.length, owners, tokens, margins, memory)
            for row in range(len(found) if number == 0 else 0):
                ratio, favoured = _ratio(totals, trace.rows[bag.start + row], sources.classes[event, 0])
                word = np.uint64(start) + found[row]
                credits.ratios[word], credits.favoured[word] = (
                    ratio * trace.amounts[bag.start + row],
                    favoured,
                )
