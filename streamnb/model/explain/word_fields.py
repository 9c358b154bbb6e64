"""The candidates of a field that has words or tokens."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streamnb.fields.spec import Ngrams, SensorSpec
from streamnb.model.explain import spelling
from streamnb.model.explain.candidates import Candidates, summed
from streamnb.model.explain.sharing import Credits, Scored, share_out
from streamnb.model.explain.wording import WordPhrases
from streamnb.model.explain.words import Sources, WordCredits, Words, credit_words, split_texts, word_memory
from streamnb.model.explain.writing import FAVOURS, NO_ENTRY, Values, heaviest
from streamnb.model.features.bags import pack_strings, string_ends
from streamnb.model.features.extractor import FeatureExtractor, hash_tokens
from streamnb.model.features.normalise import HIDDEN_TEXT_WORD, KINDS
from streamnb.model.features.tokenise import LETTER, NgramRule
from streamnb.model.steps import Floats, Integers

MAX_TOKENS = 10  # under `tokens`
MAX_WORDS = 8  # among the reasons
_MOST_TOKENS_OF_A_PART, _MOST_WORDS_OF_A_PART = 200, 30  # from which its field chooses
_PARTS_WITH_HOSTS = ("sender", "route", "links")


class FieldCandidates(NamedTuple):
    """What one field offers."""

    tokens: Candidates  # for `tokens`; the others are reasons
    words: Candidates
    others: Candidates  # one: all its words together, from which those that are chosen must be taken
    besides: list[Candidates]


class WordField:
    """A text or tokens field, or such a part of a mail."""

    def __init__(
        self, sensors: list[SensorSpec], counting: list[str], phrases: WordPhrases, mail_part: str | None
    ) -> None:
        """`counting` has the names of the model's counting sensors, in order."""
        self.name, self.phrases, self.mail_part = sensors[0].feature.field, phrases, mail_part
        self.columns = [sensor.column for sensor in sensors]
        self.is_text = isinstance(sensors[0].feature, Ngrams)
        own = sorted(
            (each for each in sensors if each.name in counting), key=lambda s: s.kind != "multinomial"
        )
        self._numbers = np.array([counting.index(sensor.name) for sensor in own])
        self._rules = NgramRule.array(*({"feature": number, "length": 1} for number in self._numbers))
        for rule, sensor in enumerate(own):
            if isinstance(sensor.feature, Ngrams):
                self._rules["length"][rule] = sensor.feature.length
                self._rules["of_characters"][rule] = sensor.feature.of_characters

    def candidates(
        self,
        scored: Scored,
        column: Sequence[Any],
        features: FeatureExtractor,
        credits: Credits,
        values: Values,
    ) -> FieldCandidates:
        """`credits` is this field's own, but for `tokens` and `scratch`, which all fields share."""
        given = (
            column if len(column) == len(scored.steps) else [column[step] for step in scored.steps.tolist()]
        )
        share_out(scored, self._numbers, credits)
        words = self._split_texts(scored.steps, features) if self.is_text else _split_tokens(given)
        longest = max(int((words.offsets[1:] - words.offsets[:-1]).max()), 1)
        credited = self._credit(scored, words, credits, longest)
        if self.mail_part in _PARTS_WITH_HOSTS:
            _credit_hosts(given, credited.margins)
        most = (_MOST_TOKENS_OF_A_PART, _MOST_WORDS_OF_A_PART) if self.mail_part else (MAX_TOKENS, MAX_WORDS)
        telling = heaviest(np.abs(credited.ratios), words.offsets, min(most[0], longest))
        weighty = heaviest(np.abs(summed(credited.margins)), words.offsets, min(most[1], longest))

        # The place after the last word has no credit, and `NO_ENTRY` leads to it.
        counted, written = words.bounds.take(telling, axis=0), words.bounds.take(weighty, axis=0)
        phrases = np.full(weighty.shape, self.phrases.word)
        if self.is_text:
            self._name_words(words, weighty, phrases, features)
            texts = spelling.Texts(
                given, features.texts[self.name], scored.steps, features.preprocessors[self.name]
            )
            spelling.respell(texts, counted, written, values)
        else:
            first = values.add_codes(words.codes)
            counted, written = counted + first, written + first
        tokens = Candidates.of(self.phrases.token, credited.ratios.take(telling)[:, :, None], counted)
        tokens.entries[:, :, FAVOURS] = credited.favoured.take(telling)
        chosen = Candidates.of(phrases, credited.margins.take(weighty, axis=1).transpose(1, 2, 0), written)
        return FieldCandidates(tokens, chosen, *self._besides(scored, credits))

    def _split_texts(self, steps: Integers, features: FeatureExtractor) -> Words:
        texts = features.texts[self.name]
        most = len(texts.codes) + 1
        offsets, bounds = np.empty(len(steps) + 1, np.int64), np.empty((most, 2), np.int64)
        words = Words(texts.codes, KINDS, offsets, bounds, np.empty(most, np.uint64))
        split_texts(texts, steps, (string_ends(texts) - np.maximum(texts.lengths, 0))[steps], words)
        bounds[offsets[-1]] = words.hashes[offsets[-1]] = 0
        return words._replace(bounds=bounds[: offsets[-1] + 1], hashes=words.hashes[: offsets[-1] + 1])

    def _credit(self, scored: Scored, words: Words, credits: Credits, longest: int) -> WordCredits:
        size = len(words.hashes)
        credited = WordCredits(
            np.zeros((len(credits.tokens), size)), np.zeros(size), np.zeros(size, np.int64)
        )
        keys = scored.trace.rows.view(np.uint64)
        sources = Sources(
            scored.steps, scored.contest.classes, scored.trace, keys, credits.tokens, self._rules
        )
        credit_words(words, sources, credited, word_memory(longest))
        return credited

    def _name_words(
        self, words: Words, chosen: Integers, phrases: Integers, features: FeatureExtractor
    ) -> None:
        if len(words.codes):
            kinds = KINDS.take(words.codes.take(words.bounds[:, 0].take(chosen)))
            phrases[(kinds != LETTER) & (chosen != NO_ENTRY)] = self.phrases.character
        if features.preprocessors[self.name].options.strip_html:
            phrases[words.hashes.take(chosen) == _hidden_text_hash()] = self.phrases.hidden_text

    def _besides(self, scored: Scored, credits: Credits) -> tuple[Candidates, list[Candidates]]:
        whole = summed(scored.contest.sensors.swapaxes(0, 1)[self.columns])[:, None]
        if self.mail_part and not self.is_text:  # how many headers a mail has or lacks is nothing to act on
            return Candidates.of(self.phrases.others, whole), []
        absent, length = credits.absent[:, None], credits.length[:, None]
        sizes = np.where(credits.shortness > 0, self.phrases.short, self.phrases.long)[:, None]
        besides = [Candidates.of(self.phrases.absent, absent), Candidates.of(sizes, length)]
        return Candidates.of(self.phrases.others, whole - absent - length), besides


@cache
def _hidden_text_hash() -> np.uint64:
    return np.uint64(hash_tokens([HIDDEN_TEXT_WORD])[0])


def _split_tokens(values: Sequence[Any]) -> Words:
    tokens = [*chain.from_iterable(filter(None, values)), ""]
    packed, offsets = pack_strings(tokens), np.cumsum([0, *(len(value or ()) for value in values)])
    ends = string_ends(packed)
    return Words(
        packed.codes, KINDS, offsets, np.stack([ends - packed.lengths, ends], 1), hash_tokens(tokens)
    )


def _credit_hosts(values: Sequence[Any], margins: Floats) -> None:
    """Give each host of a mail the credit of the domains or networks that follow it, which it lies in."""
    domains, hosts, place = [], [], 0
    for tokens in filter(None, values):
        host, host_place = "", 0
        for token in tokens:
            kind, _, domain = token.partition(":")
            if host.startswith(f"{kind}:") and (
                host.endswith(f".{domain}") or domain.endswith(("/24", "/16"))
            ):
                domains.append(place)
                hosts.append(host_place)
            else:
                host, host_place = token, place
            place += 1
    np.add.at(margins.T, hosts, margins.T[domains])
    margins[:, domains] = 0
