"""Candidates: the entries that an event's lists are chosen from."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from streamnb.fields import FieldType
from streamnb.model.explain.writing import (
    ENTRY_COLUMNS,
    NO_ENTRY,
    PHRASE,
    VALUE_END,
    VALUE_START,
    Values,
    heaviest,
)
from streamnb.model.steps import Floats, Integers


class Candidates(NamedTuple):
    """As many for each event. One with no margin is never chosen."""

    entries: Integers  # events × candidates × ENTRY_COLUMNS
    margins: Floats  # events × candidates × rivals

    @classmethod
    def of(cls, phrases: ArrayLike, margins: Floats, values: Integers | None = None) -> Self:
        """`phrases` and `values`, which are spans, are spread over the events and candidates of `margins`."""
        entries = np.zeros((*margins.shape[:2], ENTRY_COLUMNS), np.int64)
        entries[:, :, PHRASE] = phrases
        if values is not None:
            entries[:, :, VALUE_START : VALUE_END + 1] = values
        return cls(entries, margins)

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        if len(blocks) == 1:
            return blocks[0]
        return cls(*(np.concatenate(arrays, axis=1) for arrays in zip(*blocks, strict=True)))

    @property
    def weights(self) -> Floats:
        return summed(self.margins.transpose(2, 0, 1))


def summed(parts: Floats) -> Floats:
    """The sum along the first axis. numpy's own is slow on a short one, and its order can vary."""
    total: Floats = parts[0].copy()
    for place in range(1, len(parts)):
        total += parts[place]
    return total


class Chooser:
    """Chooses the heaviest candidates, and lets a field that is made of parts have its say."""

    def __init__(self, fields: Mapping[str, FieldType], fields_by_phrase: Mapping[int, str]) -> None:
        self._choosy = {name: field for name, field in fields.items() if name not in field.parts(name)}
        self._fields_by_phrase = fields_by_phrase

    def choose(self, entries: Integers, ranks: Floats, most: int, values: Values) -> Integers:
        """For each event, places among all the entries laid end to end, and then `NO_ENTRY`."""
        events, width = ranks.shape
        if not self._choosy:
            return heaviest(ranks.ravel(), np.arange(events + 1) * width, most)
        chosen, text = np.full((events, most), NO_ENTRY), values.text
        orders = np.argsort(-ranks, axis=1, kind="stable")
        for event, count in enumerate(np.count_nonzero(ranks > 0, axis=1).tolist()):
            order = orders[event, :count]
            columns = entries[event, order, PHRASE : VALUE_END + 1].T.tolist()
            found = [
                {"field": self._fields_by_phrase.get(phrase, ""), "token": text[start:end], "place": place}
                for place, phrase, start, end in zip(order.tolist(), *columns, strict=True)
            ]
            for name, field in self._choosy.items():
                found = field.worth_showing(name, found, most)
            chosen[event, : min(len(found), most)] = [event * width + each["place"] for each in found[:most]]
        return chosen
