"""A model that takes its examples one call at a time, under labels of any type."""

import threading
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from streamnb.config import Config, label_text
from streamnb.engine.classes import ClassIndex
from streamnb.engine.embeddings import Embeddings
from streamnb.engine.vector_lengths import VectorLengths
from streamnb.estimators.values import json_label, require_label
from streamnb.model.model import Model
from streamnb.model.spec import column_names
from streamnb.model.steps import FORMER_TOKENS, LEARN, PROMPT, SCORE, UNLEARN, Scores, Steps

# An event's checked values, in the order of the config's fields, then any tenant and any embeddings.
Row = Sequence[Any]

MAX_QUEUED_UPDATES = 256


class Learner:
    """A model behind a queue of updates, with a mapping from Python labels to its classes.

    A call into the model costs more than an example does, so updates wait for the next prediction. With
    `by_name`, labels match as the daemon's do, whatever their case; otherwise as Python's keys do.
    """

    # A pickle that lacks this has no record of what it learned when, so it keeps its tokeniser for good.
    _tokens = FORMER_TOKENS

    def __init__(
        self,
        config: Config,
        declared: Iterable[Hashable] = (),
        by_name: bool = False,
        model: Model | None = None,
    ) -> None:
        """`declared` has a label for each class that the config, or a given model, begins with."""
        self.config = config
        self.labels = list(declared)  # as first given, in the model's order
        self.lock = threading.RLock()  # for callers to hold: even scoring writes to the kernels' scratch
        self._indexes = {label: index for index, label in enumerate(self.labels)}
        self._by_name = by_name
        self._use(Model(config) if model is None else model)
        self._rows: list[Row] = []
        self._updates: list[tuple[int, int]] = []  # action and class
        self._tokens = 0

    @property
    def model(self) -> Model:
        """The model, with every queued update applied."""
        if self._rows:
            self.score([])
        return self._model

    def reconfigure(self, config: Config) -> None:
        model = Model.load(config, self.model.dump())
        self.config = config
        self._use(model)

    def with_vectors(self, rows: list[Row]) -> list[Row]:
        """The rows of the fields, with the lengths of their vectors checked and their texts embedded."""
        if not rows or not (self._lengths.fields or self._embeddings.fields):
            return rows
        columns = dict(zip(self._columns, zip(*rows, strict=True), strict=False))
        if self._lengths.fields and self._rows:
            self.score([])  # the queued examples have a say in the length
        self._lengths.check(columns)
        return list(zip(*self._embeddings.embed(columns).values(), strict=True))

    def learn(self, rows: Sequence[Row], labels: Sequence[Hashable]) -> None:
        new = self._admit(labels)
        for row, label in zip(rows, labels, strict=True):
            if label not in self._indexes:
                index, name = new[label]
                if index == len(self.labels):
                    self.model.add_class(name)
                    self.labels.append(label)
                self._indexes[label] = index
            self._queue(row, LEARN | PROMPT, self._indexes[label])

    def unlearn(self, row: Row, label: Hashable) -> None:
        index = self._indexes[label] if label in self._indexes else self._admit([label])[label][0]
        if index == len(self.labels):
            raise ValueError(f"cannot unlearn {label!r}, a label that was never learned")
        self._queue(row, UNLEARN, index)

    def score(self, rows: Sequence[Row], explain: bool = False) -> Scores:
        actions = [*self._updates, *[(SCORE, -1)] * len(rows)]
        columns = dict(zip(self._columns, zip(*self._rows, *rows, strict=True), strict=False))
        self._rows, self._updates = [], []
        epoch = self._model.epoch
        steps = np.array(
            [(row, action | self._tokens, label, epoch) for row, (action, label) in enumerate(actions)],
            np.int64,
        )
        return self._model.run(columns, Steps(*steps.reshape(-1, 4).T), opinions=explain, tokens=explain)

    def _use(self, model: Model) -> None:
        self._model, self._columns = model, column_names(self.config)
        self._embeddings, self._lengths = Embeddings(self.config, model), VectorLengths(self.config, model)

    def _queue(self, row: Row, action: int, index: int) -> None:
        self._rows.append(row)
        self._updates.append((action, index))
        if len(self._rows) >= MAX_QUEUED_UPDATES:
            self.score([])

    def _admit(self, labels: Iterable[Any]) -> dict[Hashable, tuple[int, str]]:
        """The class and the name that each unfamiliar label would get. Raises if any is refused."""
        unfamiliar = [label for label in dict.fromkeys(labels) if label not in self._indexes]
        if not unfamiliar:
            return {}
        classes, admitted = ClassIndex(self.config, self._model), {}
        for label in unfamiliar:
            require_label(label)
            name = label_text(json_label(label)) if self._by_name else str(len(classes.names))
            name = self.config.class_named(name)
            classes.check(name)
            admitted[label] = classes.index(name), name
        return admitted

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model as its dump: its arrays are views of one another, which copies would not be."""
        with self.lock:
            dump = self.model.dump()
            return vars(self) | {"_model": dump} | dict.fromkeys(("lock", "_embeddings", "_lengths"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_lessons" in state:  # its name in the pickles of version 0.1.0
            state["_updates"] = state.pop("_lessons")
        vars(self).update(state, lock=threading.RLock())
        self._use(Model.load(state["config"], state["_model"]))
