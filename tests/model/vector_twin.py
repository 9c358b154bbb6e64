"""The vector sensor as plain code: it keeps every example, and imports nothing from the product."""

import math

import numpy as np

UNIT = 32767


class VectorTwin:
    def __init__(self, classes):
        self.classes, self.examples = classes, []
        self.means = self.precision = None
        self.sizes, self.changes = dict.fromkeys(classes, 0), dict.fromkeys(classes, 0)

    def learn(self, vector, label):
        self.examples.append((direction(vector), label))
        self._note_change(label)

    def unlearn(self, vector, label):
        self.examples.remove((direction(vector), label))
        self._note_change(label)

    def log_likelihoods(self, vector):
        if self.means is None:
            return np.zeros(len(self.classes))
        gaps = np.array(direction(vector)) - self.means
        return np.array([-gap @ self.precision @ gap / 2 for gap in gaps])

    def _note_change(self, label):
        self.changes[label] += 1
        allowed = min(sum(self.sizes.values()) // 64, 200)
        if self.changes[label] >= self.sizes[label] or sum(self.changes.values()) >= allowed:
            self._solve()

    def _solve(self):
        groups = [np.array([x for x, label in self.examples if label == name]) for name in self.classes]
        self.sizes = dict(zip(self.classes, map(len, groups), strict=True))
        self.changes, self.means = dict.fromkeys(self.classes, 0), None
        if sum(map(bool, self.sizes.values())) < 2:
            return
        everything = np.array([x for x, _ in self.examples])
        count, length = everything.shape
        overall, doubt, sphere = everything.mean(axis=0), 1 + length / 8, 3 * length
        self.means = np.array(
            [(group.sum(axis=0) + doubt * overall) / (len(group) + doubt) for group in groups]
        )
        deviations = np.concatenate([group - group.mean(axis=0) for group in groups if len(group)])
        scatter = deviations.T @ deviations + sphere * everything.var(axis=0).mean() * np.eye(length)
        self.precision = np.linalg.inv(scatter / (count + sphere))


def direction(vector):
    return [float(round(UNIT * number / math.hypot(*vector))) for number in vector]
