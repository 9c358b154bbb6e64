"""The codes of arriving labels, including those that would be new classes."""

import sys
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from msgspec import UNSET

from streamnb.class_names import turkish_key
from streamnb.config import class_key
from streamnb.engine.classes import ClassIndex
from streamnb.engine.join.codes import MAX_PROVISIONAL, PROVISIONAL, UNKNOWN, LabelCodes
from streamnb.engine.join.effects import Effect
from streamnb.engine.join.record import NO_LABEL, WITHDRAWAL
from streamnb.model.records import RecordArray
from streamnb.model.steps import UNLEARN, Integers

# Codes are never reused, so a stream that makes and empties classes without end must be stopped somewhere.
MAX_FORMER_CLASSES = 1000


class LabelCoder:
    """Gives labels their codes, and turns codes into the model's class indexes.

    A label becomes a class only when it is applied, which only the kernel knows. Until then it has a
    provisional code. `end` is where the sub-batch must end so that no check depends on what the kernel does.
    """

    def __init__(self, classes: ClassIndex, codes: LabelCodes) -> None:
        self._classes = classes
        self._codes = codes
        self._usable: dict[Any, int] = {UNSET: NO_LABEL, None: WITHDRAWAL}
        self._indexes: dict[int, int] = {}
        self._provisional: list[str] = []
        self._provisional_by_key: dict[str, int] = {}
        self._provisional_by_turkish_key: dict[str, str] = {}
        self.end = sys.maxsize
        self.freed: int | None = None  # the code of the class that has lost its place in this sub-batch

    @property
    def has_provisional(self) -> bool:
        return bool(self._provisional)

    def quick_codes(self, labels: Sequence[Any]) -> Integers:
        """The codes of labels that are spelt exactly as a class is, and UNKNOWN for the others."""
        if len(self._usable) - 2 != len(self._classes.usable):
            self._usable |= {name: self._codes.code(name) for name in self._classes.usable}
        return np.fromiter(map(self._usable.get, labels, repeat(UNKNOWN)), np.int64, len(labels))

    def begin_sub_batch(self) -> None:
        self._provisional, self._provisional_by_key, self.end = [], {}, sys.maxsize
        self._provisional_by_turkish_key = {}
        self.freed = None

    def make_room(self, label: str, position: int, first_change: Callable[[], int]) -> None:
        """If the label would be one class too many, give it the place of a class that has no examples.

        The model is up to date only at position 0. So further on, the sub-batch ends if a class may be empty.
        `first_change` gives the first position that may unlearn an earlier example.
        """
        classes = self._classes
        if not classes.lacks_room(label) or len(self._codes.names) >= len(classes.names) + MAX_FORMER_CLASSES:
            return
        vacant = classes.vacant()
        if position and (vacant is not None or first_change() < position):
            self.end = min(self.end, position)
        elif vacant is not None:
            self.freed, self.end = self._codes.code(classes.names[vacant]), 1
            classes.reuse(vacant, label)
            self._usable, self._indexes = {UNSET: NO_LABEL, None: WITHDRAWAL}, {}

    def check(self, label: str) -> None:
        """Raise `BadMessageError` for a label that cannot be a class."""
        self._classes.check(label)

    def code(self, label: str, position: int = sys.maxsize) -> int:
        """The code of a label that may be applied at this position of the sub-batch."""
        if label in self._usable:
            return self._usable[label]
        key = self._classes.key(label)
        if self._classes.has_key(key):
            return self._codes.code(self._classes.names[self._classes.index(label)])
        count = len(self._provisional)
        place = self._provisional_by_key.setdefault(key, count)
        if place == count:
            self._provisional.append(label)
        is_too_many = place >= min(self._classes.room, MAX_PROVISIONAL)
        is_respelt = self._provisional_by_turkish_key.setdefault(turkish_key(label), label) != label
        if (
            is_too_many or is_respelt or self._provisional[place] != label
        ):  # the first applied names the class
            self.end = min(self.end, max(position, 1))
        if position == 0:
            self._provisional[place] = label
        # Records may have a class that a rollback took from the model, and a repeated label must equal it.
        return self._codes.code(label) if self._codes.has_key(key) else PROVISIONAL + place

    def codes_of_classes(self, names: tuple[str, ...], epoch: int) -> Integers:
        """The code of the class that each of an epoch's has become, or NO_LABEL if there is none."""
        return np.array([self._present_code(name, epoch) for name in names])

    def _present_code(self, name: str, epoch: int) -> int:
        present = self._classes.model.present_class(name, epoch)
        is_class = present is not None and self._classes.has_key(class_key(present))
        return self._codes.code(present or name) if is_class else NO_LABEL

    def lasting_code(self, code: int) -> int:
        """The code that takes the place of a provisional one."""
        return code if code < PROVISIONAL else self._codes.code(self._provisional[code - PROVISIONAL])

    def follow_dropped_classes(self, effects: RecordArray[Effect]) -> None:
        """Make each unlearning name the class that has the example now, or cancel it if none has."""
        model = self._classes.model
        if not model.epoch:
            return
        is_old = (effects["action"] & UNLEARN != 0) & (effects["epoch"] < model.epoch)
        for place in np.flatnonzero(is_old & (effects["label"] < PROVISIONAL)).tolist():
            code = self._present_code(self._codes.names[effects["label"][place]], effects["epoch"][place])
            if code != NO_LABEL:
                effects["label"][place] = code
            else:
                effects["action"][place] = 0

    def class_indexes(self, codes: list[int]) -> list[int]:
        """The class index of each code. New classes are added in the order given."""
        indexes = self._indexes.copy() if self._provisional else self._indexes
        for code in dict.fromkeys(codes):
            if code not in indexes:
                name = (
                    self._codes.names[code] if code < PROVISIONAL else self._provisional[code - PROVISIONAL]
                )
                indexes[code] = self._classes.index(name)
        return list(map(indexes.__getitem__, codes))
