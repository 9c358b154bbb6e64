"""Preparing text for the tokeniser: Unicode normalisation, HTML, stop words and stemming."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import regex

from streamnb.fields.spec import Preprocessing
from streamnb.model.features.bags import (
    Codes,
    Strings,
    code_points,
    pack_strings,
    replace_strings,
    string_ends,
)
from streamnb.model.features.folding import fold_spellings
from streamnb.model.features.former_html import former_strip_html
from streamnb.model.features.tokenise import LETTER, MARK, SINGLE, SPACE, UNCLASSIFIED, find_words
from streamnb.model.steps import Integers
from streamnb.unicode import nfkc, turkish_lower

# A stemmer moves the rest of a word for each letter that it drops or widens, which is quadratic.
# A longer word than this is counted as it is written.
MAX_STEMMED_CHARACTERS = 10_000
HIDDEN_TEXT_WORD = "htmlhiddentext"

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
# What normalisation may merge with the character before it, or move past that.
_COMBINING = regex.compile(r"[\P{Canonical_Combining_Class=0}\p{NFC_Quick_Check=Maybe}]")
_NO_SUBSTITUTE = 0
_ASCII = 128

# Whether a quote is curly depends on the keyboard, so it is no evidence.
_CURLY_QUOTES = (("’", "'"), ("‘", "'"), ("ʼ", "'"), ("“", '"'), ("”", '"'))

# Scripts written without spaces give a token for each character; pairs and n-grams find their words.
_CHARACTER_KINDS = regex.compile(
    r"([\s\p{Z}\p{Cc}])|(\p{M})"
    r"|([\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]|[^\p{L}\p{N}])|(.)",
    regex.DOTALL,
)
_KIND_OF_GROUP = (UNCLASSIFIED, SPACE, MARK, SINGLE, LETTER)

# Negations are left in: they turn a sentence's meaning round.
_ENGLISH_STOP_WORDS = """
    a about after again all also am an and any are as at be because been before being between both but by
    can could d did do does doing during each for from had has have having he her here hers him his how i
    if in into is it its just ll m me my of on once or other our ours re s she should so some such than
    that the their theirs them then there these they this those through to until us ve was we were what
    when where which while who whom why will with would you your yours
"""

# By code point, and filled in as they are met, since all of Unicode would slow every start.
KINDS = np.full(0x110000, UNCLASSIFIED, np.uint8)
_SUBSTITUTES = np.zeros(len(KINDS), np.uint32)


def normalise(text: str) -> str:
    """Text as it is counted."""
    return fold_spellings(fold_case(text))


def fold_case(text: str) -> str:
    """Text in NFKC form and case-folded, without invisible characters or curly quotes.

    Counting versions 1 and 2 did only this, and what they counted is subtracted with it.

    >>> fold_case("Ｓtra\u200bße")
    'strasse'
    >>> fold_case("Don’t") == "don't"
    True
    """
    visible = nfkc(_INVISIBLE.sub("", text))
    if (folded := visible.casefold()) != visible:
        folded = nfkc(folded)
    for curly, straight in _CURLY_QUOTES:
        folded = folded.replace(curly, straight)
    return folded


def strip_html(text: str) -> str:
    """The text that a person would see of some HTML, and a word that says so if more was hidden.

    >>> strip_html("<p>fr<b>e</b>e &amp; easy</p><script>x</script><p hidden>lunch</p>").split()
    ['free', '&', 'easy', 'htmlhiddentext']
    """
    if "<" not in text and "&" not in text:
        return text
    from streamnb.markup import read_page

    page = read_page(text)
    return f"{page.text} {HIDDEN_TEXT_WORD}" if page.has_hidden_text else page.text


def _substitute(character: str) -> int:
    """The one character that `normalise` makes of this one wherever it stands, or `_NO_SUBSTITUTE`."""
    folded = normalise(character)
    if len(folded) != 1:
        return _NO_SUBSTITUTE
    starts = unicodedata.normalize("NFKD", character)[0] + unicodedata.normalize("NFKD", folded)[0]
    return _NO_SUBSTITUTE if _COMBINING.search(starts) else ord(folded)


def _classify(codes: Codes) -> None:
    """Fill in `KINDS` and `_SUBSTITUTES` for these code points."""
    new = codes[KINDS.take(codes) == UNCLASSIFIED]
    if len(new):
        new = np.unique(new)
        characters = "".join(map(chr, new.tolist()))
        _SUBSTITUTES[new] = list(map(_substitute, characters))
        KINDS[new] = [_KIND_OF_GROUP[match.lastindex or 0] for match in _CHARACTER_KINDS.finditer(characters)]


_classify(np.arange(_ASCII, dtype=np.uint32))


def pack_texts(texts: Sequence[str | None]) -> Strings:
    """Texts ready for the kernels: normalised but for ASCII capitals, with their characters in `KINDS`.

    Most need only a substitute for each character, which is far quicker than `normalise`.
    """
    strings = pack_strings(texts)
    positions = (strings.codes >= _ASCII).nonzero()[0]
    if not len(positions):
        return strings
    codes = strings.codes.take(positions)
    _classify(codes)
    strings.codes[positions] = substitutes = _SUBSTITUTES.take(codes)
    _classify(substitutes)
    left = positions[substitutes == _NO_SUBSTITUTE]
    if not len(left):
        return strings
    rows = np.bincount(string_ends(strings).searchsorted(left, "right")).nonzero()[0]
    normalised = pack_strings([normalise(texts[row] or "") for row in rows.tolist()])
    _classify(normalised.codes)
    return replace_strings(strings, rows, normalised)


def reshaped_rows(written: Strings) -> Integers:
    """The texts whose characters `pack_texts` does not just replace one for one, some of them many times."""
    positions = (written.codes >= _ASCII).nonzero()[0]
    left = positions[_SUBSTITUTES.take(written.codes.take(positions)) == _NO_SUBSTITUTE]
    rows: Integers = string_ends(written).searchsorted(left, "right")
    return rows


def with_former_texts(strings: Strings, texts: dict[int, str]) -> Strings:
    """Packed texts, with these rows as counting versions 1 and 2 had them."""
    former = pack_strings(list(map(fold_case, texts.values())))
    _classify(former.codes)
    return replace_strings(strings, np.array(list(texts)), former)


def split_words(text: str, fold: Callable[[str], str] = normalise) -> list[str]:
    """The tokens that the word sensors count.

    >>> split_words("Win £5, 好吃!")
    ['win', '£', '5', ',', '好', '吃', '!']
    """
    folded = text.lower() if text.isascii() else fold(text)
    codes = code_points(folded)
    _classify(codes)
    bounds = np.empty((len(codes), 2), np.int64)
    count = find_words(codes, KINDS, bounds)
    return [folded[start:end] for start, end in bounds[:count].tolist()]


class Preprocessor:
    """Rewrites a text before it is tokenised, as a field's options ask.

    With `is_former`, it does so as counting versions 1 and 2 did.
    """

    def __init__(self, options: Preprocessing, is_former: bool = False) -> None:
        self.options = options
        self._is_former = is_former
        self._fold = fold_case if is_former else normalise
        # Its stemmer goes by vowel harmony, so it needs the dotless i, which is folded only afterwards.
        self._is_turkish = options.stemming == "turkish" and not is_former
        listed = _ENGLISH_STOP_WORDS if options.stop_words == "english" else " ".join(options.stop_words)
        self._stop_words = frozenset(split_words(listed, self._fold)) if listed else frozenset()
        self._stemmer = None
        if options.stemming:
            import Stemmer

            self._stemmer = Stemmer.Stemmer(options.stemming)
        self.rewrites = bool(options.strip_html or options.stop_words or options.stemming)
        self._prepared: dict[str, str] = {}

    def prepare(self, texts: Iterable[str | None]) -> None:
        """Rewrite new texts ahead of their steps, so that one which fails does so before any change."""
        self._prepared = {text: self._rewrite(text) for text in texts if text}

    def words(self, text: str) -> list[tuple[str, str]]:
        """Each word that is kept, as written and as counted."""
        words = self._kept_words(text)
        return list(zip(words, self._stems(words), strict=True))

    def rewrite(self, text: str) -> str:
        return self._prepared[text] if text in self._prepared else self._rewrite(text)

    def _rewrite(self, text: str) -> str:
        if self._stop_words or self._stemmer:
            return " ".join(self._stems(self._kept_words(text)))
        return self._visible(text)

    def _kept_words(self, text: str) -> list[str]:
        text = self._visible(text) if self.options.strip_html else text
        if self._is_turkish:
            words = split_words(turkish_lower(text), fold_case)
            return [word for word in words if fold_spellings(word) not in self._stop_words]
        return [word for word in split_words(text, self._fold) if word not in self._stop_words]

    def _visible(self, text: str) -> str:
        return former_strip_html(text) if self._is_former else strip_html(text)

    def _stems(self, words: list[str]) -> list[str]:
        if self._stemmer is None:
            return words
        stem, most = self._stemmer.stemWord, MAX_STEMMED_CHARACTERS
        if self._is_former:  # the first release stemmed a word of any length
            return [stem(word) if word[0].isalpha() else word for word in words]
        return [
            fold_spellings(stem(word) if word[0].isalpha() and len(word) <= most else word) for word in words
        ]
