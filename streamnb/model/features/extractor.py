"""From columns of clean values to bags of tokens."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

import numpy as np

from streamnb.fields.spec import Bins, Category, Feature, Ngrams, Tokens
from streamnb.model.features.bags import (
    MISSING,
    Bags,
    Hashes,
    Strings,
    TokenSpan,
    bag_strings,
    merge_buffer,
    pack_strings,
)
from streamnb.model.features.bins import MAX_BINS, bag_numbers, bin_rules
from streamnb.model.features.normalise import KINDS, Preprocessor, pack_texts, with_former_texts
from streamnb.model.features.tokenise import NgramRule, bag_texts, text_buffers
from streamnb.model.records import RecordArray
from streamnb.model.steps import FORMER_TOKENS, Columns, Integers

_NO_MERGING = np.empty(0, np.int32)


def hash_tokens(tokens: Sequence[str]) -> Hashes:
    """The hashes under which words, tokens or categories are counted."""
    bags = Bags(TokenSpan.zeros(1, 1), np.empty(len(tokens), np.uint64), np.empty(len(tokens)))
    sizes, features = np.array([[len(tokens)]]), np.zeros(1, np.int64)
    bag_strings(pack_strings(list(tokens)), sizes, features, bags, 0, _NO_MERGING)
    return bags.hashes


class FeatureExtractor:
    """Turns events into a bag for each of these features, once however many sensors read it."""

    def __init__(self, features: list[Feature]) -> None:
        self.numbers = {feature: number for number, feature in enumerate(dict.fromkeys(features))}
        self.preprocessors: dict[str, Preprocessor] = {}
        self.texts: dict[str, Strings] = {}  # by field, as `extract` last tokenised them
        ngrams, categories, bins = defaultdict(list), {}, {}
        self._token_features: dict[str, Integers] = {}
        for feature, number in self.numbers.items():
            match feature:
                case Ngrams(field, preprocessing, length, of_characters):
                    if field not in self.preprocessors:
                        self.preprocessors[field] = Preprocessor(preprocessing)
                    ngrams[field].append(
                        {"feature": number, "length": length, "of_characters": of_characters}
                    )
                case Tokens(field):
                    self._token_features[field] = np.array([number])
                case Category(field):
                    categories[field] = number
                case Bins():
                    bins[number] = feature
                case _:
                    raise TypeError(f"{feature} cannot be counted")
        self._ngram_rules = {field: NgramRule.array(*rules) for field, rules in ngrams.items()}
        self._category_fields, self._category_features = list(categories), np.array(list(categories.values()))
        self._binned_fields, self._bin_rules = [feature.field for feature in bins.values()], bin_rules(bins)
        # Kept between batches: fresh memory would cost a page fault every few events.
        self._bags = Bags(TokenSpan.zeros(0, 0), np.empty(0, np.uint64), np.empty(0))
        self._buffers = text_buffers(0)

    def prepare(self, columns: Columns) -> None:
        for field, preprocessor in self.preprocessors.items():
            if preprocessor.rewrites:
                preprocessor.prepare(columns[field])

    @property
    def latest_bags(self) -> Bags:
        return self._bags

    def extract(self, columns: Columns, actions: Integers) -> Bags:
        """The bags of each step's event, valid until the next call."""
        steps, former = len(actions), (actions & FORMER_TOKENS).nonzero()[0].tolist()
        self._bags = Bags(TokenSpan.zeros(steps, len(self.numbers)), *self._bags[1:])
        end = 0
        for field, rules in self._ngram_rules.items():
            texts = self.texts[field] = self._pack(field, columns[field], former)
            end = self._bag_texts(texts, rules, end)
        for field, features in self._token_features.items():
            end = self._bag_tokens(columns[field], features, end)
        if self._category_fields:
            end = self._bag_categories(columns, steps, end)
        if self._binned_fields:
            numbers = np.array([columns[field] for field in self._binned_fields], np.float64)
            bag_numbers(numbers, self._bin_rules, self._reserve(end, numbers.size * MAX_BINS), end)
        return self._bags

    def _reserve(self, end: int, more: int) -> Bags:
        """The bags, with space for this many more tokens after `end`."""
        spans, hashes, amounts = self._bags
        if end + more > len(hashes):
            size = (end + more) * 5 // 4
            self._bags = Bags(spans, np.empty(size, np.uint64), np.empty(size))
            self._bags.hashes[:end], self._bags.amounts[:end] = hashes[:end], amounts[:end]
        return self._bags

    def _pack(self, field: str, texts: Sequence[str | None], former_steps: list[int]) -> Strings:
        preprocessor = self.preprocessors[field]
        former = {step: text for step in former_steps if (text := texts[step])}
        if preprocessor.rewrites:
            texts = [
                text and ("" if step in former else preprocessor.rewrite(text))
                for step, text in enumerate(texts)
            ]
            if former:
                rewrite = Preprocessor(preprocessor.options, is_former=True).rewrite
                former = {step: rewrite(text) for step, text in former.items()}
        return with_former_texts(pack_texts(texts), former) if former else pack_texts(texts)

    def _bag_texts(self, texts: Strings, rules: RecordArray[NgramRule], end: int) -> int:
        characters = len(texts.codes) + 2 * len(texts.lengths)
        if characters > len(self._buffers.words):  # or no text of the slice can be too long
            longest = int(texts.lengths.max())
            if longest >= len(self._buffers.words):
                self._buffers = text_buffers(longest)
        return bag_texts(texts, KINDS, rules, self._reserve(end, characters * len(rules)), end, self._buffers)

    def _bag_tokens(self, values: Sequence[Any], features: Integers, end: int) -> int:
        sizes = [MISSING if value is None else len(value) for value in values]
        tokens = pack_strings(list(chain.from_iterable(filter(None, values))))
        bags = self._reserve(end, len(tokens.lengths))
        end = bag_strings(tokens, np.array([sizes]), features, bags, end, merge_buffer(max(0, *sizes)))
        starts, ends = bags.spans["start"][:, features[0]], bags.spans["end"][:, features[0]]
        for step, value in enumerate(values):
            if isinstance(value, dict):
                _set_amounts(bags, starts[step], ends[step], value.values())
        return end

    def _bag_categories(self, columns: Columns, steps: int, end: int) -> int:
        values = pack_strings(list(chain.from_iterable(columns[field] for field in self._category_fields)))
        sizes = np.where(values.lengths == MISSING, MISSING, 1).reshape(-1, steps)
        present = Strings(values.codes, values.lengths[values.lengths != MISSING])
        return bag_strings(
            present, sizes, self._category_features, self._reserve(end, sizes.size), end, _NO_MERGING
        )


def _set_amounts(bags: Bags, start: int, end: int, amounts: Collection[float]) -> None:
    bags.amounts[start:end] = list(amounts)[: end - start]  # shorter only if two tokens share a hash
