"""The tokeniser's kernels: words, word n-grams and character n-grams of normalised text."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.model.features.bags import (
    HASH_START,
    MISSING,
    Bags,
    Codes,
    Hashes,
    Strings,
    extend_hash,
    finish_hash,
    merge_buffer,
    merge_repeats,
)
from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.steps import Integers

Kinds = NDArray[np.uint8]

# A LETTER joins letters, a MARK joins whatever came before, and a SINGLE is a token by itself.
UNCLASSIFIED, SPACE, SINGLE, LETTER, MARK, _NO_KIND = range(6)
# By the kind of a token's first character, the least kind that joins it.
_LEAST_JOINING = np.array([LETTER, _NO_KIND, MARK, LETTER, LETTER], np.uint8)

MAX_NGRAM_CHARACTERS = 2000  # character n-grams are taken from this much of a text


class NgramRule(KernelRecord):
    """An `Ngrams` feature, as the kernel takes it."""

    feature: int
    length: int
    of_characters: bool


class TextBuffers(NamedTuple):
    """Memory for one text at a time."""

    words: Hashes
    characters: Hashes
    seen: NDArray[np.int32]  # for `merge_repeats`


def text_buffers(longest: int) -> TextBuffers:
    """Enough for a text of this many characters."""
    characters = MAX_NGRAM_CHARACTERS + 2
    words = max(longest + 2, characters)
    return TextBuffers(np.empty(words, np.uint64), np.empty(characters, np.uint64), merge_buffer(words))


@inlined
def _lower(code: np.uint32) -> np.uint64:
    return np.uint64(code + 32 if 65 <= code <= 90 else code + 0)


@inlined
def _advance(joins: np.uint64, kind: np.uint64) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Whether a character goes on with a word, whether it starts one, and the least kind that joins it.

    Without branches, since a processor cannot foresee where a word ends.
    """
    goes_on = np.uint64(kind >= joins)
    fresh = np.uint64(_LEAST_JOINING[kind])
    return goes_on, np.uint64((kind < joins) & (kind != SPACE)), fresh + goes_on * (joins - fresh)


@kernel
def find_words(codes: Codes, kinds: Kinds, bounds: Integers) -> int:
    """`word_bounds`, for Python."""
    return word_bounds(codes, kinds, bounds)


@subroutine
def word_bounds(codes: Codes, kinds: Kinds, bounds: Integers) -> int:
    """Write each word's start and end, and return how many there are."""
    count, joins = 0, np.uint64(_NO_KIND)
    for position in range(len(codes)):
        goes_on, starts, joins = _advance(joins, np.uint64(kinds[codes[position]]))
        if starts:
            bounds[count, 0] = position
            count += 1
        if starts or goes_on:
            bounds[count - 1, 1] = position + 1
    return count


@subroutine
def hash_words(codes: Codes, kinds: Kinds, hashes: Hashes) -> int:
    count, joins, state = np.uint64(0), np.uint64(_NO_KIND), HASH_START
    for code in codes:
        goes_on, starts, joins = _advance(joins, np.uint64(kinds[code]))
        state = extend_hash(HASH_START ^ ((state ^ HASH_START) & (np.uint64(0) - goes_on)), _lower(code))
        hashes[count - goes_on] = state  # a space writes where the next word will
        count += starts
    words = int(np.int64(count))
    for word in range(words):
        hashes[word] = finish_hash(hashes[word])
    return words


@subroutine
def spaced_characters(codes: Codes, kinds: Kinds, characters: Hashes) -> int:
    """Copy the start of a text, with one space at each end and for each run of them. Returns the length."""
    space = np.uint64(32)
    characters[0], count, after_space = space, 1, True
    for code in codes:
        is_space = kinds[code] == SPACE
        characters[np.uint64(count)] = space if is_space else _lower(code)
        count += not (is_space & after_space)
        after_space = is_space
        if count > MAX_NGRAM_CHARACTERS:
            return count
    characters[count] = space
    return count + (not after_space) if count > 1 else 0


@subroutine
def hash_ngrams(items: Hashes, length: int, hashes: Hashes) -> int:
    count = max(len(items) - length + 1, 0)
    for first in range(count):
        hashes[first] = HASH_START
    for offset in range(length):
        shifted = items[offset:]
        for first in range(count):
            hashes[first] = extend_hash(hashes[first], shifted[first])
    for first in range(count):
        hashes[first] = finish_hash(hashes[first])
    return count


@kernel
def bag_texts(
    texts: Strings, kinds: Kinds, rules: RecordArray[NgramRule], bags: Bags, end: int, buffers: TextBuffers
) -> int:
    """Bag each text from `end` on, and return the new end. Words are counted; n-grams form a set."""
    position = 0
    for step in range(len(texts.lengths)):
        codes = texts.codes[position : position + max(texts.lengths[step], 0)]
        position += len(codes)
        words = buffers.words[: hash_words(codes, kinds, buffers.words)]
        for rule in rules:
            start, is_words = end, rule.length == 1 and not rule.of_characters
            items = words
            if rule.of_characters:
                items = buffers.characters[: spaced_characters(codes, kinds, buffers.characters)]
            if is_words:
                for word in range(len(words)):
                    bags.hashes[start + word] = words[word]
                end += len(words)
            else:
                end += hash_ngrams(items, rule.length, bags.hashes[start:])
            end = merge_repeats(bags, start, end, 1.0 if is_words else 0.0, buffers.seen)
            span = bags.spans[step][rule.feature]
            span.start, span.end = MISSING if texts.lengths[step] == MISSING else start, end
    return end
