"""The mapping from labels to classes."""

import numpy as np

from streamnb.class_names import turkish_key
from streamnb.config import Config, class_key, label_text
from streamnb.errors import BadMessageError
from streamnb.model.model import Model
from streamnb.model.steps import Integers

MAX_LABEL_CHARACTERS = 200
_MOST_CACHED = 256


class ClassIndex:
    """The class names in the model's order, looked up by any spelling of a label.

    It can be ahead of the model, which adds a class only when it learns the first example.
    """

    def __init__(self, config: Config, model: Model) -> None:
        self.model = model
        self._assumed = None if config.labels.assume is None else label_text(config.labels.assume)
        self._declared = config.model.class_names
        self._declared_keys = set(map(class_key, self._declared))
        self._limit = config.limits.classes
        self._by_key: dict[str, int] = {}
        self._by_turkish_key: dict[str, str] = {}  # to the `class_key`
        self._found: dict[tuple[str, ...], Integers] = {}
        self.names: list[str] = []
        # Labels that are spelt exactly as a class is, and may be used: the lookup of the hot path.
        self.usable: dict[str, int] = {}
        for name in model.classes:
            self.index(name, is_distinct=True)

    def key(self, label: str) -> str:
        """The `class_key` of the class that a label spells, or else its own."""
        key = class_key(label)
        return key if key in self._by_key else self._by_turkish_key.get(turkish_key(label), key)

    def check(self, label: str) -> None:
        """Raise `BadMessageError` if the label is empty, too long, undeclared, or one class too many."""
        if label in self.usable:
            return
        key = self.key(label)
        if not key:
            raise BadMessageError("bad_value", "the label is empty; send null for no label")
        if key in self._declared_keys:
            return
        if len(key) > MAX_LABEL_CHARACTERS:
            raise BadMessageError("bad_value", f"the label has over {MAX_LABEL_CHARACTERS} characters")
        if self._declared:
            raise BadMessageError("unknown_class", f"the label {label_text(label)!r} is not in model.classes")
        if key not in self._by_key and len(self.names) >= self._limit:
            detail = f"the label {label_text(label)!r} would be one class over limits.classes ({self._limit})"
            raise BadMessageError("too_many_classes", detail)

    @property
    def room(self) -> int:
        """How many more classes `limits.classes` allows."""
        return self._limit - len(self.names)

    def lacks_room(self, label: str) -> bool:
        """Whether only `limits.classes` keeps the label from being a new class."""
        if self.room > 0 or self._declared:
            return False
        key = self.key(label)
        return 0 < len(key) <= MAX_LABEL_CHARACTERS and key not in self._by_key

    def vacant(self) -> int | None:
        """The first class that has no examples, and so need not keep its place."""
        empty = self.model.empty_classes()
        assumed = self._assumed and self.key(self._assumed)
        return next((index for index in empty if class_key(self.names[index]) != assumed), None)

    def reuse(self, index: int, label: str) -> None:
        """Give a vacant class's place to a new one, here and in the model."""
        del self._by_key[class_key(self.names[index])], self.usable[self.names[index]]
        self.names[index] = name = label_text(label)
        self._by_key[class_key(name)] = self.usable[name] = index
        self._by_turkish_key = {turkish_key(each): class_key(each) for each in reversed(self.names)}
        self._found.clear()
        self.model.reuse_class(index, name)

    def has_key(self, key: str) -> bool:
        return key in self._by_key

    def find(self, names: tuple[str, ...]) -> Integers:
        """Each name's class index, or -1 for a class that the model no longer has."""
        if names not in self._found:
            if len(self._found) == _MOST_CACHED:
                self._found.clear()
            self._found[names] = np.array([self._by_key.get(self.key(name), -1) for name in names], np.int64)
        return self._found[names]

    def index(self, label: str, is_distinct: bool = False) -> int:
        """The label's class index, added if new. It never refuses: another replica may have accepted it.

        `is_distinct` is for a class that was stored or declared, which Turkish case joins to no other.
        """
        if label in self.usable:
            return self.usable[label]
        key = class_key(label) if is_distinct else self.key(label)
        if key not in self._by_key:
            self._by_turkish_key.setdefault(turkish_key(label), key)
            self._by_key[key] = len(self.names)
            self.names.append(label_text(label))
            self._found.clear()
            if not self._declared or key in self._declared_keys:
                self.usable[self.names[-1]] = self._by_key[key]
        return self._by_key[key]
