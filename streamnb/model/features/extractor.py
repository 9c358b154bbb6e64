"""From columns of values to bags of tokens."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

import numpy as np

from streamnb.model.features.bags import (
    MISSING,
    Bags,
    Hashes,
    Strings,
    bag_strings,
    pack_strings,
    scratch_for,
)
from streamnb.model.features.bins import BINNING, MAX_BINS, bag_numbers, binning
from streamnb.model.features.normalise import KINDS, TextOptions, pack_texts
from streamnb.model.features.tokenise import MAX_NGRAM_CHARACTERS, TextScratch, bag_texts
from streamnb.model.plan import Feature, SensorSpec
from streamnb.model.steps import Columns, Integers

_NO_MERGING = np.empty(0, np.int32)


def hash_tokens(tokens: Sequence[str]) -> Hashes:
    """The hashes under which words, tokens or categories are counted."""
    bags = Bags(np.empty((1, 1, 2), np.int64), np.empty(len(tokens), np.uint64), np.empty(len(tokens)))
    sizes, features = np.array([[len(tokens)]]), np.zeros(1, np.int64)
    bag_strings(pack_strings(list(tokens)), sizes, features, bags, 0, _NO_MERGING)
    return bags.hashes


class Features:
    """Fills bags for a set of sensors, once for those that read the same feature."""

    def __init__(self, sensors: list[SensorSpec]) -> None:
        readers = {sensor.feature: sensor for sensor in sensors}
        self.numbers = {feature: number for number, feature in enumerate(readers)}
        fields = {feature.field: readers[feature].settings for feature in self._of("words")}
        self.text_options = {name: TextOptions(settings) for name, settings in fields.items()}
        self._text_plans = {name: self._text_plan(name) for name in fields}
        self._tokens = [(feature.field, np.array([self.numbers[feature]])) for feature in self._of("tokens")]
        self._category_fields = [feature.field for feature in self._of("category")]
        self._category_features = np.array([self.numbers[feature] for feature in self._of("category")])
        binned = self._of("bins", "nested_bins")
        self._binned_fields = [feature.field for feature in binned]
        self._binnings = np.array([binning(self.numbers[each], readers[each]) for each in binned], BINNING)
        # Kept between batches: fresh memory would cost a page fault every few events.
        self._bags = Bags(np.empty((0, 0, 2), np.int64), np.empty(0, np.uint64), np.empty(0))
        self._scratch = TextScratch(np.empty(0, np.uint64), scratch_for(0))

    def _of(self, *forms: str) -> list[Feature]:
        return [feature for feature in self.numbers if feature.form in forms]

    def _text_plan(self, field: str) -> Integers:
        return np.array(
            [
                (self.numbers[feature], feature.sizes[0] * (1 if feature.form == "words" else -1))
                for feature in self._of("words", "characters")
                if feature.field == field
            ]
        )

    def bag(self, columns: Columns, steps: int) -> Bags:
        """Valid until the next call."""
        self._bags = Bags(np.empty((steps, len(self.numbers), 2), np.int64), *self._bags[1:])
        end = 0
        for field, plan in self._text_plans.items():
            end = self._bag_texts(self._prepare(field, columns[field]), plan, end)
        for field, features in self._tokens:
            end = self._bag_tokens(columns[field], features, end)
        if self._category_fields:
            end = self._bag_categories(columns, steps, end)
        if self._binned_fields:
            numbers = np.array([columns[field] for field in self._binned_fields], np.float64)
            bag_numbers(numbers, self._binnings, self._room(end, numbers.size * MAX_BINS), end)
        return self._bags

    def _room(self, end: int, more: int) -> Bags:
        spans, hashes, amounts = self._bags
        if end + more > len(hashes):
            size = (end + more) * 5 // 4
            self._bags = Bags(spans, np.empty(size, np.uint64), np.empty(size))
            self._bags.hashes[:end], self._bags.amounts[:end] = hashes[:end], amounts[:end]
        return self._bags

    def _prepare(self, field: str, texts: Sequence[str | None]) -> Strings:
        options = self.text_options[field]
        return pack_texts([text and options.rewrite(text) for text in texts] if options.rewrites else texts)

    def _bag_texts(self, texts: Strings, plan: Integers, end: int) -> int:
        characters = len(texts.codes) + 2 * len(texts.lengths)
        if characters > len(self._scratch.words):
            longest = max(int(texts.lengths.max()), MAX_NGRAM_CHARACTERS) + 2
            if longest > len(self._scratch.words):
                self._scratch = TextScratch(np.empty(longest, np.uint64), scratch_for(longest))
        return bag_texts(texts, KINDS, plan, self._room(end, characters * len(plan)), end, self._scratch)

    def _bag_tokens(self, values: Sequence[Any], features: Integers, end: int) -> int:
        sizes = [MISSING if value is None else len(value) for value in values]
        tokens = pack_strings(list(chain.from_iterable(filter(None, values))))
        bags = self._room(end, len(tokens.lengths))
        end = bag_strings(tokens, np.array([sizes]), features, bags, end, scratch_for(max(0, *sizes)))
        for step, value in enumerate(values):
            if isinstance(value, dict):
                _set_amounts(bags, bags.spans[step, features[0]], value.values())
        return end

    def _bag_categories(self, columns: Columns, steps: int, end: int) -> int:
        values = pack_strings(list(chain.from_iterable(columns[field] for field in self._category_fields)))
        sizes = np.where(values.lengths == MISSING, MISSING, 1).reshape(-1, steps)
        present = Strings(values.codes, values.lengths[values.lengths != MISSING])
        return bag_strings(
            present, sizes, self._category_features, self._room(end, sizes.size), end, _NO_MERGING
        )


def _set_amounts(bags: Bags, span: Integers, amounts: Collection[float]) -> None:
    start, end = span.tolist()
    bags.amounts[start:end] = list(amounts)[: end - start]  # shorter only if two tokens share a hash
