"""The tokeniser's kernels: words, word n-grams and character n-grams of folded text."""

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
    merge_repeats,
)
from streamnb.model.jit import inlined, kernel, subroutine
from streamnb.model.steps import Integers

Kinds = NDArray[np.uint8]

# A LETTER joins letters, a MARK joins whatever came before, and a SINGLE is a token by itself.
UNCLASSIFIED, SPACE, SINGLE, LETTER, MARK, _NO_KIND = range(6)

MAX_NGRAM_CHARACTERS = 2000  # character n-grams are taken from this much of a text


class TextScratch(NamedTuple):
    words: Hashes  # as long as the longest text, and MAX_NGRAM_CHARACTERS + 2
    seen: NDArray[np.int32]


@inlined
def _lower(code: np.uint32) -> np.uint64:
    return np.uint64(code + 32 if 65 <= code <= 90 else code + 0)


@inlined
def _advance(joins: np.uint64, kind: np.uint64) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Whether a character goes on with a word, whether it starts one, and the least kind that joins it.

    Without branches, since a processor cannot foresee where a word ends.
    """
    goes_on = np.uint64(kind >= joins)
    fresh = np.uint64(LETTER + (kind == SINGLE) * (MARK - LETTER) + (kind == SPACE) * (_NO_KIND - LETTER))
    return goes_on, np.uint64((kind < joins) & (kind != SPACE)), fresh + goes_on * (joins - fresh)


@kernel
def find_words(codes: Codes, kinds: Kinds, bounds: Integers) -> int:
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
def _hash_words(codes: Codes, kinds: Kinds, hashes: Hashes) -> int:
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
def _spaced_characters(codes: Codes, kinds: Kinds, characters: Hashes) -> int:
    """The start of a text, with one space before it, after it, and for each run of white space."""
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
def _hash_ngrams(items: Hashes, length: int, hashes: Hashes) -> int:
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
    texts: Strings, kinds: Kinds, plan: Integers, bags: Bags, end: int, scratch: TextScratch
) -> int:
    """Bag each text from `end` on, and return the new end.

    A row of `plan` is a feature and its n-gram's length, negative for characters, which come last.
    Words are counted; n-grams form a set.
    """
    position = 0
    for step in range(len(texts.lengths)):
        codes = texts.codes[position : position + max(texts.lengths[step], 0)]
        position += len(codes)
        count = _hash_words(codes, kinds, scratch.words)
        for row in range(len(plan)):
            feature, length, start = plan[row, 0], plan[row, 1], end
            if length < 0:
                count = _spaced_characters(codes, kinds, scratch.words)
            if length == 1:
                for word in range(count):
                    bags.hashes[start + word] = scratch.words[word]
                end += count
            else:
                end += _hash_ngrams(scratch.words[:count], abs(length), bags.hashes[start:])
            end = merge_repeats(bags, start, end, 1.0 if length == 1 else 0.0, scratch.seen)
            bags.spans[step, feature, 0] = MISSING if texts.lengths[step] == MISSING else start
            bags.spans[step, feature, 1] = end
    return end
