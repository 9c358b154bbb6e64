"""The model: the sensor families and their fusion."""

from collections.abc import Iterable
from functools import cache, cached_property, partial
from typing import Any

import msgspec
import numpy as np

from streamnb.class_names import class_key
from streamnb.config import Config
from streamnb.fields.tenant import TENANT_COLUMN
from streamnb.model.description import (
    Description,
    DroppedClass,
    ModelState,
    SentenceModelPin,
    StoredSensor,
    check_fit,
    kept_pins,
    read_description,
    warn_of_removed,
    warn_of_removed_tenants,
    warn_of_untrained,
)
from streamnb.model.explain import explainer, telling
from streamnb.model.families import build_families, counts_digest
from streamnb.model.fusion.baseline import FusionWithBaseline, needs_baseline
from streamnb.model.fusion.kernel import Answers
from streamnb.model.fusion.state import Fusion, as_scores
from streamnb.model.sensors.base import SensorFamily
from streamnb.model.sensors.counts.family import CountSensors
from streamnb.model.sensors.forest.family import Forest
from streamnb.model.sensors.vectors.family import VectorSensors
from streamnb.model.slicing import Slicer, checked_steps, most_steps
from streamnb.model.spec import column_names, counted_options, sensor_specs
from streamnb.model.steps import (
    LEARN,
    RESIDUAL_PARTS,
    SCORE,
    Columns,
    Explanations,
    Integers,
    JsonLists,
    ModelSizes,
    Scores,
    SliceSteps,
    Steps,
)
from streamnb.model.stored import Arrays
from streamnb.model.tenants.layer import TenantLayers
from streamnb.model.tenants.marks import for_sensors, strip_marks

__all__ = ["Model", "ModelState", "warm_up", "warm_up_explanations"]

DECAYS_PER_HALF_LIFE = 8


class Model:
    """Scores, learns and unlearns batches of clean values. It is for one thread at a time."""

    def __init__(self, config: Config) -> None:
        self._build(config)
        for name in config.model.class_names:
            self.add_class(name)

    def _build(self, config: Config) -> None:
        self.classes: list[str] = []
        self.epoch = 0
        self._dropped: list[DroppedClass] = []
        self.sentence_models: dict[str, SentenceModelPin] = {}  # by field; set by whoever embeds
        self._config = config
        self._declared = {class_key(name): name for name in config.model.class_names}
        self._sensors = sensor_specs(config)
        self._options = counted_options(config, self._sensors)
        self.sensor_names = list(self._options)
        self._slicer = Slicer(config)
        self._since = dict.fromkeys(self.sensor_names, 0)
        self._first_epoch = self._since_decay = 0
        self._has_marks = config.input.tenant is not None  # or it has met those of former tenants
        half_life = config.model.half_life_examples
        self._decay_period = max(half_life // DECAYS_PER_HALF_LIFE, 1) if half_life else 0
        self._fusion = Fusion(self._sensors, config.model)
        self._families = build_families(self._sensors, config.limits)
        forest = self._families.get(Forest.NAME)
        self._forest = forest if isinstance(forest, Forest) else None
        counts = self._families.get(CountSensors.NAME)
        self._counts = counts if isinstance(counts, CountSensors) else CountSensors([], config.limits)
        vectors = self._families.get(VectorSensors.NAME)
        self.vectors = vectors if isinstance(vectors, VectorSensors) else VectorSensors([], config.limits)
        self.tenants = (
            TenantLayers(self._sensors, self._counts, config.limits) if config.input.tenant else None
        )
        self._share_memory()

    def _share_memory(self) -> None:
        """Let the counts use the vectors' memory, until longer ones need it, but not the tenants'."""
        if (self.vectors.names or self.tenants) and self._counts.names:
            of_tenants = self.tenants.reserved_bytes if self.tenants else 0
            self._counts.set_spare_bytes(self.vectors.reserved_bytes - self.vectors.used_bytes - of_tenants)

    @property
    def learned(self) -> int:
        return int(self._fusion.classes["examples"].sum())

    def class_counts(self) -> dict[str, float]:
        """The examples of each class, less what has been forgotten."""
        return dict(zip(self.classes, self._fusion.classes["mass"].tolist(), strict=True))

    def add_class(self, name: str) -> int:
        key = class_key(name)
        for family in self._families.values():
            family.add_class(key)
        self._fusion.add_class(key, key in self._declared)
        self.classes.append(self._declared.get(key, name))
        return len(self.classes) - 1

    def empty_classes(self) -> list[int]:
        """The classes that are not declared and have no examples."""
        classes = self._fusion.classes
        return np.flatnonzero((classes["examples"] == 0) & ~classes["is_declared"]).tolist()

    def reuse_class(self, label: int, name: str) -> None:
        """Give the place of an empty class to a new one."""
        for family in self._families.values():
            family.reuse_class(label, class_key(name))
        self._fusion.reuse_class(label, class_key(name))
        if self.tenants:
            self.tenants.reuse_class(label)
        self.classes[label] = name

    def present_class(self, name: str, epoch: int) -> str | None:
        """The class that now has what was learned as `name` in an epoch; None if it was dropped since."""
        for dropped in self._dropped:
            if dropped.epoch > epoch and class_key(dropped.name) == class_key(name):
                if dropped.into is None:
                    return None
                name = dropped.into
        return name

    def start_epoch(self, after: int) -> None:
        """Begin an epoch later than `after`. Steps of earlier epochs then change nothing."""
        self.epoch = self._first_epoch = max(self.epoch, after) + 1

    def prepare(self, columns: Columns) -> None:
        """Do ahead of `run` the work on new values that may fail for one of them. It changes no count."""
        self._counts.features.prepare(columns)

    def run(
        self,
        columns: Columns,
        steps: Steps,
        *,
        opinions: bool = False,
        tokens: bool = False,
        frozen: bool = False,
        residuals: Integers | None = None,
    ) -> Scores:
        """Carry out the steps. `frozen` says that labels have stopped, so the latest ones are no guide.

        `tokens` asks for the words that weighed most and the reasons, and so for the `opinions` too.

        `residuals` has the residual that each row was learned with, and is kept up to date. Without it, a row
        that was learned in an earlier call is unlearned with an estimate.
        """
        checked = self._checked(steps, len(next(iter(columns.values()), ())), residuals)
        opinions, self._counts.is_traced = opinions or tokens, tokens
        scoring = int(np.count_nonzero(checked.actions & SCORE))
        answers = self._fusion.blank_answers(scoring, opinions, later_sensors=self.tenants is not None)
        scored, cost, found = 0, 1, None
        most = most_steps(len(self._sensors), len(self.classes))
        if tokens:  # a trace holds a row of counts for each token
            answers, found = self._fusion.traced(answers), Explanations(JsonLists(), JsonLists())
            most, cost = min(most, explainer.MAX_STEPS), len(self.classes) + 1
        shorten = partial(self._end_of_slice, columns, checked)
        for part, values in self._slicer.slices(columns, steps.rows, most, shorten, cost):
            own = checked
            if part.stop - part.start < len(checked.actions):
                own = SliceSteps._make((*(each[part] for each in checked[:-1]), checked.row_residuals))
            scored = self._run_slice(values, own, answers, scored, frozen, found)
        return as_scores(answers, opinions, found, checked.residuals)

    def _checked(self, steps: Steps, row_count: int, residuals: Integers | None) -> SliceSteps:
        checked = checked_steps(steps, row_count, residuals, len(self.classes), self._first_epoch)
        residuals = checked.row_residuals
        if not self.tenants and len(residuals) and residuals[residuals.argmax()] > RESIDUAL_PARTS:
            self._has_marks = True
            strip_marks(checked)
        return checked

    def _end_of_slice(self, columns: Columns, steps: SliceSteps, start: int, end: int) -> int:
        """Decay and the sharing of memory come between slices, at the same step in any batch."""
        if self.vectors.names:
            rows, actions = steps.rows[start:end], steps.actions[start:end]
            end = start + self.vectors.steps_until_growth(columns, rows, actions)
        return self._end_at_decay(steps.actions, start, end)

    def _end_at_decay(self, actions: Integers, start: int, end: int) -> int:
        """Where a slice must end: at `end`, or earlier if a decay falls due."""
        if not self._decay_period:
            return end
        learned = np.flatnonzero(actions[start:end] & LEARN)
        due = max(self._decay_period - self._since_decay, 1)
        return start + int(learned[due - 1]) + 1 if len(learned) >= due else end

    def _run_slice(
        self,
        values: Columns,
        steps: SliceSteps,
        answers: Answers,
        scored: int,
        frozen: bool,
        found: Explanations | None,
    ) -> int:
        if self.tenants:
            withheld = self.tenants.withheld_labels
            run_shared = partial(self._run_shared, row=0, frozen=frozen)
            parts = self.tenants.run(values, steps, answers, scored, self._fusion, run_shared)
        else:
            parts = iter([self._run_shared(values, steps, answers, scored, frozen)])
        for part in parts:
            if found is not None:
                self._explainer.explain(part, self.classes, found)
            self._share_memory()
            scored = part.rows.stop
        if self._decay_period and (learned := int(np.count_nonzero(steps.actions & LEARN))):
            # A withheld label does not age the model, or one tenant's flood would make it forget all.
            self._since_decay += learned - (self.tenants.withheld_labels - withheld if self.tenants else 0)
            if self._since_decay >= self._decay_period:
                self._decay()
        return scored

    def _run_shared(
        self, values: Columns, steps: SliceSteps, answers: Answers, row: int, frozen: bool
    ) -> explainer.Slice:
        likelihoods = self._fusion.blank_likelihoods(len(steps.actions))
        counted = for_sensors(steps) if self._has_marks else steps
        converted = self._slicer.with_number_arrays(values, len(steps.actions))
        for family in self._families.values():
            family.run(converted, counted, likelihoods)
        end = self._fusion.run(steps, likelihoods, answers, row, frozen)
        return explainer.Slice(values, steps.actions, likelihoods, answers, slice(row, end))

    @cached_property
    def _explainer(self) -> explainer.Explainer:
        return explainer.Explainer(self._config, self._sensors, self.sensor_names, self._counts)

    def _decay(self) -> None:
        factor = 0.5 ** (self._since_decay / (self._config.model.half_life_examples or 1))
        self._since_decay = 0
        self._fusion.decay(factor)
        for family in self._families.values():
            family.decay(factor)
        if self.tenants:
            self.tenants.decay(factor)

    def telling_words(
        self, field: str, texts: Iterable[Any], most: int = 20
    ) -> dict[str, list[tuple[str, float]]]:
        """For each class, the words of these texts that speak most for it, with log-likelihood ratios."""
        if field not in self._slicer.fields_with_words:
            raise ValueError(f"`{field}` is not a text or tokens field")
        words, _, ratios = telling.word_weights(self._counts, field, texts)
        return {
            name: telling.most_telling(words, ratios[:, label], most)
            for label, name in enumerate(self.classes)
        }

    def sizes(self) -> ModelSizes:
        counts, tenants = self._counts, self.tenants.sizes() if self.tenants else None
        return ModelSizes(
            classes=len(self.classes),
            learned=self.learned,
            table_bytes=counts.used_bytes
            + self.vectors.used_bytes
            + (self._forest.used_bytes if self._forest else 0)
            + (tenants.size_bytes if tenants else 0),
            vocabulary=dict(zip(counts.names, counts.state.sensors["vocabulary"].tolist(), strict=True)),
            evicted_tokens=dict(zip(counts.names, counts.evicted.tolist(), strict=True)),
            weights=dict(zip(self.sensor_names, self._fusion.sensor_weights.tolist(), strict=False)),
            tenants=tenants,
        )

    def take_forest_scale(self) -> bytes:
        """The forest's scale, for the other replicas; empty if they have had it."""
        return self._forest.take_scale(self.epoch) if self._forest else b""

    def offer_forest_scale(self, data: bytes) -> None:
        """Take up what `take_forest_scale` gave, unless this model's own scale goes before it."""
        if data and self._forest:
            self._forest.offer_scale(data, self._first_epoch)

    def counts_digest(self) -> str:
        """A digest of the counts, equal whatever the order of learning, of classes or of fields.

        It leaves out the sensors whose counts depend on that order.
        """
        return counts_digest(self._families, self.classes, self._fusion.classes["mass"])

    def dump(self) -> ModelState:
        """A copy, which `load` takes up exactly where this model is."""
        stored: dict[str, SensorFamily | TenantLayers] = {**self._families}
        if self.tenants:
            stored[self.tenants.NAME] = self.tenants
        description = Description(
            classes=self.classes,
            fields={name: field.type for name, field in self._config.fields.items()},
            sensors={name: StoredSensor(self._since[name], each) for name, each in self._options.items()},
            families={name: part.names for name, part in stored.items()},
            weights=self._fusion.weight_names,
            epoch=self.epoch,
            first_epoch=self._first_epoch,
            since_decay=self._since_decay,
            dropped=self._dropped,
            sentence_models=self.sentence_models or msgspec.UNSET,
        )
        parts = {"fusion": self._fusion.dump()} | {name: part.dump() for name, part in stored.items()}
        arrays = {f"{part}.{name}": array for part, dumped in parts.items() for name, array in dumped.items()}
        return ModelState(msgspec.to_builtins(description), arrays)

    @classmethod
    def load(cls, config: Config, state: ModelState) -> "Model":
        """The stored model under this config.

        Sensors that the config adds start empty, in a new epoch; those that it drops lose their counts.
        """
        description = read_description(state.meta)
        model = cls.__new__(cls)
        model._build(config)
        warn_of_removed(check_fit(description, config, model._sensors, state.arrays))
        warn_of_removed_tenants(description, config)
        if needs_baseline(model._sensors, _part(state.arrays, "fusion"), description.weights):
            model._fusion = FusionWithBaseline(model._sensors, config.model)
        for name in description.classes:
            model.add_class(name)
        model._restore(description, state.arrays)
        if model.learned:
            warn_of_untrained(
                [each.name for each in model._sensors if each.name not in description.sensors], config
            )
        known = set(map(class_key, model.classes))
        for key, name in model._declared.items():
            if key not in known:
                model.add_class(name)
        return model

    def _restore(self, description: Description, arrays: Arrays) -> None:
        stored = description.sensors
        self.epoch = description.epoch + any(name not in stored for name in self.sensor_names)
        self._since = {
            name: stored[name].since if name in stored else self.epoch for name in self.sensor_names
        }
        self._first_epoch, self._since_decay = description.first_epoch, description.since_decay
        self._dropped = description.dropped
        self.sentence_models = kept_pins(description, self._config)
        self._fusion.load(_part(arrays, "fusion"), description.weights)
        for name, family in self._families.items():
            if name in description.families:
                family.load(_part(arrays, name), description.families[name], self._since)
            else:
                family.load(family.dump(), family.names, self._since)
        if self.tenants:
            features = description.families.get(self.tenants.NAME, [])
            self.tenants.load(_part(arrays, self.tenants.NAME), features, self._since, len(self.classes))
        self._share_memory()


def _part(arrays: Arrays, part: str) -> Arrays:
    return {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(f"{part}.")}


def warm_up(config: Config) -> None:
    """Compile, or load from the cache, every kernel that this config needs."""
    model = Model(config)
    label = 0 if model.classes else model.add_class("a")  # or it would not load under the declared classes
    steps = Steps(*np.array([[0], [SCORE | LEARN], [label], [0]]))
    examples = {name: field.EXAMPLE for name, field in config.fields.items()} | {TENANT_COLUMN: "a"}
    columns = {name: [examples.get(name)] for name in column_names(config)}
    model.run(columns, steps)
    model.dump()
    if config.input.tenant:
        Model.load(config, Model(config).dump())
    if config.output.explain == "tokens" or config.http.review:
        warm_up_explanations()


@cache
def warm_up_explanations() -> None:
    """Compile, or load from the cache, the kernels that explain. They are the same for every config."""
    model = Model(Config())
    labels = [model.add_class("a"), model.add_class("b")]
    steps = Steps(*np.array([[0, 0], [SCORE | LEARN] * 2, labels, [0, 0]]))
    model.run({"text": ["a"]}, steps, tokens=True)
