"""The tenants' layers as the model sees them: one more sensor, which runs after the shared ones' fusion."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from streamnb.config.settings import Limits
from streamnb.fields.spec import Feature, Ngrams, SensorSpec
from streamnb.fields.tenant import TENANT_COLUMN
from streamnb.model.explain.explainer import Slice
from streamnb.model.features.bags import Bags, TokenSpan
from streamnb.model.fusion.kernel import Answers
from streamnb.model.fusion.state import Fusion
from streamnb.model.sensors.counts.family import CountSensors
from streamnb.model.spec import TENANT_SENSOR
from streamnb.model.steps import LEARN, SCORE, Columns, Integers, SliceSteps, TenantSizes
from streamnb.model.stored import Arrays, match_names, stored_array
from streamnb.model.tenants import reporting
from streamnb.model.tenants.correction import new_buffers
from streamnb.model.tenants.evidence import MOST_TOKENS
from streamnb.model.tenants.kernel import run_layers
from streamnb.model.tenants.marks import join_marks, split_marks
from streamnb.model.tenants.pull import plan_steps
from streamnb.model.tenants.reporting import TenantFacts
from streamnb.model.tenants.state import NO_TENANT, LayerFeature, PlannedStep, TenantSteps
from streamnb.model.tenants.store import TenantStore
from streamnb.model.tenants.storing import dump_tenants, load_tenants

_MEMORY_SHARE = 1 / 2  # the most that tenants take of what the counts could have
_RESERVED_PARTS = 16  # the counts give that up in so many parts
_LEAST_LOOKAHEAD = 64  # steps


# Runs the shared model on steps, and writes their answers from the first row on.
RunShared = Callable[[Columns, SliceSteps, Answers], Slice]


class TenantLayers:
    """Runs steps on the shared model, as far as their tenants may teach it, and then on their layers."""

    NAME = "tenants"  # under which its arrays are stored

    def __init__(self, sensors: list[SensorSpec], counts: CountSensors, limits: Limits) -> None:
        self._counts = counts
        readers: dict[Feature, str] = {}
        for sensor in sensors:
            if sensor.name in counts.names:
                readers.setdefault(sensor.feature, sensor.name)
        # Each feature goes by the name of the first sensor that reads it.
        self.names = [readers[feature] for feature in counts.features.numbers]
        features = LayerFeature.array(*({"is_ngram": _is_ngram(each)} for each in counts.features.numbers))
        self._store = TenantStore(features, int(_MEMORY_SHARE * counts.most_bytes), limits.tenants)
        self._reserved_parts = 0
        self._buffers = new_buffers(0)

    def run(
        self,
        values: Columns,
        steps: SliceSteps,
        answers: Answers,
        row: int,
        fusion: Fusion,
        run_shared: RunShared,
    ) -> Iterator[Slice]:
        """Carry out the steps, answering from `row` on. Yields each run of them, as soon as it is done."""
        store, start, lookahead = self._store, 0, len(steps.actions)
        residuals, row_marks = split_marks(steps.row_residuals)
        marks = np.zeros(len(steps.actions), np.int64)
        period = store.check_period
        by_step = steps.actions, steps.labels, steps.epochs, steps.rows
        while start < len(steps.actions):
            learning = start + (steps.actions[start : start + lookahead] & LEARN).nonzero()[0]
            due = int(period - store.totals["labels"] % period)  # the labels up to a check of the memory
            ahead = slice(start, int(learning[due - 1]) + 1 if len(learning) >= due else start + lookahead)
            teaches = steps.actions[ahead] & LEARN * (steps.epochs[ahead] >= store.totals["since"])
            numbers = store.look_up(values[TENANT_COLUMN][ahead], teaches)
            plans, actions = PlannedStep.zeros(len(numbers)), np.empty(len(numbers), np.int64)
            plans["tenant"] = numbers
            own = TenantSteps._make((*(each[ahead] for each in (*by_step, marks)), row_marks, plans))
            size = plan_steps(store.state, own, fusion.classes["examples"].copy(), actions)
            part, start = slice(start, start + size), start + size
            # What is looked up beyond a step that must wait is looked up again.
            lookahead = max(2 * size, _LEAST_LOOKAHEAD, lookahead * (size == len(numbers)))
            if not size:
                store.release_empty(numbers)
                store.make_room_for_one()
                continue
            shared = fusion.blank_answers(size, len(answers.raw_opinion_logits) > 0)
            done = run_shared(
                {name: column[part] for name, column in values.items()},
                SliceSteps._make((actions[:size], *(each[part] for each in steps[1:-1]), residuals)),
                fusion.traced(shared) if len(answers.trace.weights) else shared,
            )
            own = TenantSteps._make((*(each[part] for each in (*by_step, marks)), row_marks, plans[:size]))
            first, row = row, self._run_layers(own, done.answers, answers, row)
            # A run ends where a tenant's last label is withdrawn, so the steps before that have none to free.
            store.release_empty(numbers[size - 1 :])
            if len(learning) >= due and size == len(numbers):
                self._check_memory()
            yield done._replace(actions=own.actions, answers=answers, rows=slice(first, row))
        steps.residuals[:] = join_marks(steps.residuals, marks)
        steps.row_residuals[:] = join_marks(residuals, row_marks)

    def _run_layers(self, steps: TenantSteps, shared: Answers, answers: Answers, row: int) -> int:
        bags = self._counts.features.latest_bags
        if not self.names:
            bags = Bags(TokenSpan.zeros(len(steps.actions), 0), bags.hashes, bags.amounts)
        if np.count_nonzero(steps.plans["teaches"]):
            tokens = int(bags.spans["end"].max(initial=0))
            self._store.reserve(
                min(tokens, len(steps.actions) * len(self.names) * MOST_TOKENS) + len(steps.actions)
            )
        if len(self._buffers.active) != (classes := shared.probabilities.shape[1]):
            self._buffers = new_buffers(classes)
        end = run_layers(self._store.state, bags, steps, shared, answers, row, self._buffers)
        if len(answers.trace.weights):
            for own, of_shared in zip(answers.trace, shared.trace, strict=True):
                own[row:end] = of_shared[steps.actions & SCORE != 0]
        return end

    def _check_memory(self) -> None:
        """Evict tenants if need be, and reserve the memory that they may need before the next check."""
        store = self._store
        store.enforce_limits()
        parts = store.used_bytes * _RESERVED_PARTS // max(store.most_bytes, 1)
        if store.used_bytes:
            self._reserved_parts = min(max(parts + 3, self._reserved_parts), _RESERVED_PARTS)

    @property
    def reserved_bytes(self) -> int:
        """What the counts must leave to the tenants."""
        return self._store.most_bytes * self._reserved_parts // _RESERVED_PARTS

    @property
    def withheld_labels(self) -> int:
        """Those kept from the shared model since it was built or loaded."""
        return int(self._store.totals["newly_withheld"])

    def reuse_class(self, label: int) -> None:
        entries = self._store.state.entries
        entries["tenant"][entries["label"] == label] = NO_TENANT
        self._store.rebuild(entries)

    def decay(self, factor: float) -> None:
        self._store.decay(factor)

    def forget(self, name: str) -> None:
        """Remove a tenant's layer, if it has one."""
        if number := self._store.numbers.get(name):
            self._store.remove(np.array([number]))

    def sizes(self) -> TenantSizes:
        return reporting.sizes(self._store)

    def facts(self, name: str) -> TenantFacts | None:
        return reporting.facts(self._store, name)

    def largest(self, most: int) -> list[TenantFacts]:
        return reporting.largest(self._store, most)

    def digest(self, class_names: list[str]) -> str:
        return reporting.digest(self._store, self.names, class_names)

    def dump(self) -> Arrays:
        return dump_tenants(self._store) | {"reserved": np.array([self._reserved_parts])}

    def load(
        self, arrays: Arrays, stored_features: list[str], since: Mapping[str, int], classes: int
    ) -> None:
        """Take over the stored tenants, if there are any, with their counts of the features that remain."""
        store = self._store
        store.totals["since"] = since[TENANT_SENSOR]
        store.state.features["since"] = [since[name] for name in self.names]
        if arrays:
            features: Integers = np.full(len(stored_features), -1)
            now, then = match_names(self.names, stored_features)
            features[then] = now
            load_tenants(store, arrays, features, classes)
            (parts,) = stored_array(arrays, "reserved", (1,), np.int64).clip(0, _RESERVED_PARTS)
            self._reserved_parts = int(parts)
            if store.used_bytes > store.most_bytes or store.totals["tenants"] > store.totals["most_tenants"]:
                self._check_memory()  # the limits have been lowered
                store.rebuild(store.state.entries)


def _is_ngram(feature: Feature) -> bool:
    return isinstance(feature, Ngrams) and (feature.length > 1 or feature.of_characters)
