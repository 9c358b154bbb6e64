"""One vector sensor: its sums, its discriminant, and the schedule by which one follows the other."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from streamnb.errors import StateError
from streamnb.fields.vector import COMPONENT, length_of
from streamnb.model.sensors.base import ABSENT, SILENT
from streamnb.model.sensors.vectors.discriminant import Discriminant, solve
from streamnb.model.sensors.vectors.sums import EXAMPLE, VectorSums
from streamnb.model.steps import LEARN, UNLEARN, Floats, SliceSteps
from streamnb.model.stored import Arrays, stored_array

# The discriminant is solved again once this part of the examples has changed, or so many of them.
STALE_PART = 64
MOST_STALE_EXAMPLES = 200
USUAL_LENGTH = 384  # longer vectors wait longer in proportion, as solving takes time with length³
_MOST_ROWS = 256  # that are unpacked at once

Vectors = Sequence[bytes | None]


class VectorSensor:
    """Learns and scores the vectors of one column.

    The discriminant is solved at fixed counts, and stored, so batches and restarts change nothing.
    """

    def __init__(self) -> None:
        self.since = 0  # the epoch in which it began to count
        self.sums = VectorSums()
        self._discriminant = solve(self.sums)
        self._changes: list[int] = []  # of each class, since the discriminant was solved
        self._solved_at: list[int] = []  # each class's examples then
        self._unsummed: defaultdict[tuple[int, int], list[tuple[bytes, int]]] = defaultdict(list)

    def run(self, vectors: Vectors, steps: SliceSteps, values: Floats, scales: Floats) -> None:
        """For each step: unlearn, write the log-likelihoods and the evidence scale, then learn."""
        vectors = [vector if vector and vector.strip(b"\0") else None for vector in vectors]
        scored = 0
        for step in np.flatnonzero((steps.actions & (LEARN | UNLEARN) > 0) & (steps.epochs >= self.since)):
            vector, sign = vectors[step], 1 if steps.actions[step] & LEARN else -1
            if vector and self._count(vector, int(steps.labels[step]), sign):
                end = int(step) + (sign > 0)
                self._score(vectors[scored:end], values[scored:end], scales[scored:end])
                self.solve()
                scored = end
        self._score(vectors[scored:], values[scored:], scales[scored:])
        self._sum()

    def solve(self) -> None:
        self._sum()
        self._discriminant = solve(self.sums)
        self._solved_at = [int(count // EXAMPLE) for count in self.sums.counts]
        self._changes = [0] * len(self._solved_at)

    def add_class(self) -> None:
        self.sums.add_class()
        weights, biases = self._discriminant
        self._discriminant = Discriminant(np.pad(weights, ((0, 1), (0, 0))), np.pad(biases, (0, 1)))
        self._changes.append(0)
        self._solved_at.append(0)

    def clear_class(self, label: int) -> None:
        self.sums.counts[label] = self.sums.totals[label] = 0
        self.solve()

    def dump(self) -> Arrays:
        weights, biases = self._discriminant
        schedule = np.array([self._changes, self._solved_at], np.int64).T
        return self.sums.dump() | {"weights": weights.copy(), "biases": biases.copy(), "schedule": schedule}

    def load(self, arrays: Arrays, classes: int) -> None:
        self.sums = VectorSums.load(arrays, classes)
        self._discriminant = Discriminant(
            stored_array(arrays, "weights", (classes, None)), stored_array(arrays, "biases", (classes,))
        )
        schedule = stored_array(arrays, "schedule", (classes, 2), np.int64)
        if (schedule < 0).any():
            raise StateError("the stored model's schedule of a vector sensor is out of range")
        self._changes, self._solved_at = schedule.T.tolist()

    def _count(self, vector: bytes, label: int, sign: int) -> bool:
        """Count an example in or out, and say whether it is time to solve."""
        sums, length = self.sums, length_of(vector)
        if sign < 0 and (sums.counts[label] < EXAMPLE or not sums.lengths[length]):
            return False  # it was forgotten, or never learned
        sums.counts[label] += sign * EXAMPLE
        sums.lengths[length] += sign
        self._unsummed[length, sign].append((vector, label))
        self._changes[label] += 1
        if self._changes[label] >= self._solved_at[label]:  # a rare class would wait too long otherwise
            return True
        slowness = math.ceil(self._discriminant.weights.shape[1] / USUAL_LENGTH)
        allowed = min(slowness * sum(self._solved_at) // STALE_PART, slowness * MOST_STALE_EXAMPLES)
        return bool(sum(self._changes) >= allowed)

    def _sum(self) -> None:
        """Add the counted examples to the sums: BLAS takes many for little more than the cost of one."""
        for (_, sign), examples in self._unsummed.items():
            vectors, labels = zip(*examples, strict=True)
            self.sums.add(_unpacked(vectors), np.array(labels), sign)
        self._unsummed.clear()

    def _score(self, vectors: Vectors, values: Floats, scales: Floats) -> None:
        weights = self._discriminant.weights
        size_bytes = weights.shape[1] * COMPONENT.itemsize
        usable = [(row, each) for row, each in enumerate(vectors) if each and len(each) == size_bytes]
        scales[:] = [SILENT if vector else ABSENT for vector in vectors]
        for start in range(0, len(usable), _MOST_ROWS):
            rows, some = map(list, zip(*usable[start : start + _MOST_ROWS], strict=True))
            values[rows] = self._discriminant.log_likelihoods(_unpacked(some))
            scales[rows] = 1.0 if weights.any() else 0.0


def _unpacked(vectors: Sequence[bytes]) -> Floats:
    return np.frombuffer(b"".join(vectors), COMPONENT).reshape(len(vectors), -1).astype(np.float64)
