"""How a text's words are quoted: folded under `tokens`, and among the reasons as they were written."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from streamnb.model.explain.writing import Values, as_text
from streamnb.model.features.bags import Strings, pack_strings, string_ends
from streamnb.model.features.normalise import Preprocessor, normalise, reshaped_rows, strip_html
from streamnb.model.steps import Integers

_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}\p{Cf}]*")
_FIRST_CAPITAL, _LETTERS, _TO_SMALL = np.uint32(ord("A")), np.uint32(26), np.uint32(32)  # in ASCII


class Texts(NamedTuple):
    """One field's texts in a slice."""

    given: Sequence[str | None]  # of the scored steps
    counted: Strings  # of all steps, as they were tokenised
    steps: Integers  # the scored ones
    preprocessor: Preprocessor


def respell(texts: Texts, folded: Integers, written: Integers, values: Values) -> None:
    """Turn spans of the counted texts, events × words × 2, into spans of `values`.

    Most texts are counted character for character, so a word is written where it is counted.
    """
    options, codes = texts.preprocessor.options, texts.counted.codes
    drops_words = bool(options.stop_words or options.stemming)
    sources = texts.given
    if options.strip_html and not drops_words:
        sources = [text and texts.preprocessor.rewrite(text) for text in sources]
    source = pack_strings(sources)
    is_reshaped = (source.lengths != texts.counted.lengths[texts.steps]) | drops_words
    is_reshaped[reshaped_rows(source)] = True

    lowered = codes + (codes - _FIRST_CAPITAL < _LETTERS) * _TO_SMALL
    moves = values.add(source)[:, 1] - string_ends(texts.counted)[texts.steps]
    rows = np.flatnonzero(is_reshaped)
    looked_up = written[rows].tolist(), folded[rows].tolist()
    written += moves[:, None, None]
    folded += values.add_codes(lowered)
    if not len(rows):
        return
    text, as_written, unstemmed = as_text(lowered), [], []
    for row, own, telling in zip(rows.tolist(), *looked_up, strict=True):
        given = sources[row] or ""
        words = (
            {stem: word for word, stem in reversed(texts.preprocessor.words(given))}
            if options.stemming
            else {}
        )
        forms = _written_forms(strip_html(given) if options.strip_html and drops_words else given)
        for start, end in own:
            word = words.get(text[start:end], text[start:end])
            as_written.append(forms.get(word, word))
        unstemmed += [words.get(text[start:end], text[start:end]) for start, end in telling]
    written[rows] = values.add(as_written).reshape(len(rows), -1, 2)
    folded[rows] = values.add(unstemmed).reshape(len(rows), -1, 2)


def _written_forms(text: str) -> dict[str, str]:
    """Each word as it is counted, and as it was first written."""
    words = reversed(dict.fromkeys(_WORD.findall(text)))
    return {word.lower() if word.isascii() else normalise(word): word for word in words}
