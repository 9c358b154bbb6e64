"""The whole model: banks of sensors and their fusion. It is for one thread at a time."""

import hashlib
from collections.abc import Iterable
from functools import partial
from typing import Any

import msgspec
import numpy as np

from streamnb.config import Config, class_key
from streamnb.model import explain
from streamnb.model.description import Description, ModelState, StoredSensor, check_fit, read_description
from streamnb.model.fusion.kernel import Answers
from streamnb.model.fusion.state import Fusion, as_scores
from streamnb.model.plan import SensorSpec, plan_sensors
from streamnb.model.sensors.base import Arrays, Bank, Lessons, rounded, stored
from streamnb.model.sensors.counts.family import Counters
from streamnb.model.sensors.external import Posteriors
from streamnb.model.sensors.gaussian.family import Gaussians
from streamnb.model.slicing import Slicer, most_steps
from streamnb.model.steps import LEARN, SCORE, Columns, Integers, ModelSizes, Scores, Steps

__all__ = ["Model", "ModelState", "warm_up"]

DECAYS_PER_HALF_LIFE = 8


class Model:
    def __init__(self, config: Config) -> None:
        self._build(config)
        for name in config.model.class_names:
            self.add_class(name)

    def _build(self, config: Config) -> None:
        self.classes: list[str] = []
        self.epoch = 0
        self._config = config
        self._declared = {class_key(name): name for name in config.model.class_names}
        self._sensors = plan_sensors(config)
        self.sensor_names = [sensor.name for sensor in self._sensors]
        self._slicer = Slicer(config)
        self._since = dict.fromkeys(self.sensor_names, 0)
        self._first_epoch = self._since_decay = 0
        half_life = config.model.half_life_examples
        self._decay_period = max(half_life // DECAYS_PER_HALF_LIFE, 1) if half_life else 0
        self._fusion = Fusion(self._sensors, config.model)
        self._counters = Counters(self._of("multinomial", "bernoulli", "tree"), config.limits)
        banks: dict[str, Bank] = {
            "counters": self._counters,
            "gaussians": Gaussians(self._of("gaussian", "linear")),
            "posteriors": Posteriors(self._of("posterior")),
        }
        self._banks = {name: bank for name, bank in banks.items() if bank.names}

    def _of(self, *models: str) -> dict[int, SensorSpec]:
        return {column: sensor for column, sensor in enumerate(self._sensors) if sensor.model in models}

    @property
    def learned(self) -> int:
        return int(self._fusion.classes["examples"].sum())

    def class_counts(self) -> dict[str, float]:
        """The examples of each class, less what has been forgotten."""
        return dict(zip(self.classes, self._fusion.classes["mass"].tolist(), strict=True))

    def add_class(self, name: str) -> int:
        key = class_key(name)
        for bank in self._banks.values():
            bank.add_class(key)
        self._fusion.add_class(key in self._declared)
        self.classes.append(self._declared.get(key, name))
        return len(self.classes) - 1

    def start_epoch(self, after: int) -> None:
        """From now on, steps of earlier epochs change nothing."""
        self.epoch = self._first_epoch = max(self.epoch, after) + 1

    def run(
        self,
        columns: Columns,
        steps: Steps,
        *,
        opinions: bool = False,
        tokens: bool = False,
        frozen: bool = False,
    ) -> Scores:
        """Carry out the steps. `frozen` says that labels have stopped, so the latest ones are no guide."""
        lessons = self._checked(steps)
        answers = self._fusion.blank_answers(int(np.count_nonzero(lessons.actions & SCORE)), opinions)
        words: list[list[dict[str, Any]]] = []
        scored = 0
        most = 1 if tokens else most_steps(len(self._sensors), len(self.classes))
        shorten = partial(self._end_at_decay, lessons.actions)
        for part, values in self._slicer.slices(columns, steps.rows, most, shorten):
            if tokens and lessons.actions[part.start] & SCORE:
                words.append(self._explain(values, frozen))
            scored = self._run_slice(
                values, Lessons(*(each[part] for each in lessons)), answers, scored, frozen
            )
        scores = as_scores(answers, opinions)
        return scores._replace(tokens=words) if tokens else scores

    def _checked(self, steps: Steps) -> Lessons:
        """Kernels do not check bounds."""
        actions, labels, epochs = (np.array(each, np.int64) for each in steps[1:])
        if not len(steps.rows) == len(actions) == len(labels) == len(epochs):
            raise ValueError("the arrays of `steps` differ in length")
        if np.count_nonzero((labels.view(np.uint64) >= len(self.classes)) & (actions > SCORE)):
            raise ValueError("a step has a label that is not one of the model's classes")
        if self._first_epoch:
            actions[epochs < self._first_epoch] &= SCORE
        return Lessons(actions, labels, epochs)

    def _end_at_decay(self, actions: Integers, start: int, end: int) -> int:
        """A slice ends where forgetting is due."""
        if not self._decay_period:
            return end
        learned = np.flatnonzero(actions[start:end] & LEARN)
        due = max(self._decay_period - self._since_decay, 1)
        return start + int(learned[due - 1]) + 1 if len(learned) >= due else end

    def _run_slice(
        self, values: Columns, lessons: Lessons, answers: Answers, scored: int, frozen: bool
    ) -> int:
        readings = self._fusion.blank_readings(len(lessons.actions))
        for bank in self._banks.values():
            bank.run(values, lessons, readings)
        scored = self._fusion.run(lessons, readings, answers, scored, frozen)
        if self._decay_period and (learned := int(np.count_nonzero(lessons.actions & LEARN))):
            self._since_decay += learned
            if self._since_decay >= self._decay_period:
                self._decay()
        return scored

    def _decay(self) -> None:
        factor = 0.5 ** (self._since_decay / (self._config.model.half_life_examples or 1))
        self._since_decay = 0
        self._fusion.classes["mass"] *= factor
        for bank in self._banks.values():
            bank.decay(factor)

    def _explain(self, values: Columns, frozen: bool) -> list[dict[str, Any]]:
        """The words of one event, as the model weighs them before it learns that event."""
        answers = self._fusion.blank_answers(1, False)
        self._run_slice(values, Lessons(*np.array([[SCORE], [0], [0]])), answers, 0, frozen)
        if np.isnan(answers.probabilities).all():
            return []
        event = {name: values[name][0] for name in self._slicer.worded}
        return explain.heaviest_words(
            self._counters, event, self.classes, int(np.nanargmax(answers.probabilities))
        )

    def telling_words(
        self, field: str, texts: Iterable[Any], most: int = 20
    ) -> dict[str, list[tuple[str, float]]]:
        """For each class, the words of these texts that speak most for it, with log-likelihood ratios."""
        if field not in self._slicer.worded:
            raise ValueError(f"`{field}` is not a text or tokens field")
        words, _, ratios = explain.word_weights(self._counters, field, texts)
        return {
            name: explain.most_telling(words, ratios[:, label], most)
            for label, name in enumerate(self.classes)
        }

    def sizes(self) -> ModelSizes:
        counters = self._counters
        return ModelSizes(
            classes=len(self.classes),
            learned=self.learned,
            table_bytes=counters.used_bytes,
            vocabulary=dict(zip(counters.names, counters.state.counters["vocabulary"].tolist(), strict=True)),
            evicted_tokens=dict(zip(counters.names, counters.evicted.tolist(), strict=True)),
            weights=dict(zip(self.sensor_names, self._fusion.weights.tolist(), strict=True)),
        )

    def counts_digest(self) -> str:
        """Equal for equal counts, whatever the order of learning, of classes or of fields."""
        masses = self._fusion.classes["mass"]
        keys = sorted((class_key(name), label) for label, name in enumerate(self.classes) if masses[label])
        order = np.array([label for _, label in keys], np.int64)
        digests = {name: hashlib.sha256(name.encode()) for name in sorted(self.sensor_names)}
        for bank in self._banks.values():
            for name, counts in bank.counts(order):
                digests[name].update(counts)
        classes = repr([key for key, _ in keys]).encode() + rounded(masses[order])
        return hashlib.sha256(classes + b"".join(digest.digest() for digest in digests.values())).hexdigest()

    def dump(self) -> ModelState:
        """A copy, which `load` takes up exactly where this model is."""
        description = Description(
            classes=self.classes,
            fields={name: field.type for name, field in self._config.fields.items()},
            sensors={each.name: StoredSensor(self._since[each.name], each.meaning) for each in self._sensors},
            banks={name: bank.names for name, bank in self._banks.items()},
            weights=self._fusion.names,
            epoch=self.epoch,
            first_epoch=self._first_epoch,
            since_decay=self._since_decay,
        )
        parts = {"fusion": self._fusion.dump()} | {name: bank.dump() for name, bank in self._banks.items()}
        arrays = {f"{part}.{name}": array for part, dumped in parts.items() for name, array in dumped.items()}
        return ModelState(msgspec.to_builtins(description), arrays)

    @classmethod
    def load(cls, config: Config, state: ModelState) -> "Model":
        """Sensors that the config adds start empty, in a new epoch; those that it drops lose their counts."""
        description = read_description(state.meta)
        model = cls.__new__(cls)
        model._build(config)
        examples = stored(state.arrays, "fusion.classes", (len(description.classes), 3))[:, 0].tolist()
        check_fit(description, config, model._sensors, examples)
        for name in description.classes:
            model.add_class(name)
        model._restore(description, state.arrays)
        known = set(map(class_key, model.classes))
        for key, name in model._declared.items():
            if key not in known:
                model.add_class(name)
        return model

    def _restore(self, description: Description, arrays: Arrays) -> None:
        kept = description.sensors
        self.epoch = description.epoch + any(name not in kept for name in self.sensor_names)
        self._since = {name: kept[name].since if name in kept else self.epoch for name in self.sensor_names}
        self._first_epoch, self._since_decay = description.first_epoch, description.since_decay
        self._fusion.load(_part(arrays, "fusion"), description.weights)
        for name, bank in self._banks.items():
            if name in description.banks:
                bank.load(_part(arrays, name), description.banks[name], self._since)
            else:
                bank.load(bank.dump(), bank.names, self._since)


def _part(arrays: Arrays, part: str) -> Arrays:
    return {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(f"{part}.")}


def warm_up(config: Config) -> None:
    """Compile, or load from the cache, every kernel that this config needs."""
    samples = {"text": "a", "tokens": ["a"], "category": "a", "number": 1.0, "posterior": {"a": 1.0}}
    model = Model(config)
    steps = Steps(*np.array([[0], [SCORE | LEARN], [model.add_class("a")], [0]]))
    columns = {name: [samples[field.type]] for name, field in config.fields.items()}
    model.run(columns, steps)
    model.run(columns, steps, tokens=config.output.explain == "tokens")
    model.dump()
