"""Trying changes to a config on the user's file, as `evaluate` would, and telling a gain from noise."""

import math
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from streamnb.analysis.audit.changes import Change
from streamnb.config import Config
from streamnb.embedding import ModelLibrary
from streamnb.engine import Engine
from streamnb.engine.records import Batch, LabelledPredictions
from streamnb.model.steps import Floats, Integers
from streamnb.monitor.metrics.quality import LEAST_PROBABILITY

MAX_ROWS = 100_000
MAX_BYTES = 64 * 2**20
MAX_ROUNDS = 3  # each on top of the last one's best
# A gain must be this many standard errors, and this share of the log-loss or of the mistakes.
CLEAR_ERRORS = 3.0
CLEAR_SHARE = 0.02
# Neighbouring events are alike, so over blocks of them it must also be this unlikely to be chance.
CLEAR_CHANCE = 0.005
_BLOCKS = 20

Verdict = Literal["better", "worse", "mixed", "same", "loses_events"]


class ConfigRun(NamedTuple):
    """How one config did on each labelled event."""

    labels: Integers
    mistakes: Floats
    losses: Floats  # NaN where the label's class was not yet known

    @property
    def accuracy(self) -> float:
        return 1 - float(self.mistakes.mean()) if len(self.labels) else math.nan

    @property
    def log_loss(self) -> float:
        known = self.losses[~np.isnan(self.losses)]
        return float(known.mean()) if len(known) else math.nan


class Tried(NamedTuple):
    """Some changes together, and how they did against the best config of the round before."""

    changes: list[Change]
    run: ConfigRun
    verdict: Verdict


class Trials(Struct):
    """The config's own run, the changes that were tried, and those that are offered."""

    current: ConfigRun
    tried: list[Tried]
    offered: Tried | None
    obstacle: Literal["sorted", "few_labels"] | None  # why nothing was tried


class FileStart:
    """The first rows of a file, kept so that they can be run again."""

    def __init__(self) -> None:
        self.batches: list[Batch] = []
        self.rows = self._size_bytes = 0
        self.is_whole = True

    def keep(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.is_whole = self.rows < MAX_ROWS and self._size_bytes < MAX_BYTES
            if self.is_whole:
                self.batches.append(batch)
                self.rows += len(batch.values)
                self._size_bytes += sum(len(value) for value in batch.values if isinstance(value, bytes))
            yield batch


def try_changes(config: Config, changes: list[Change], batches: list[Batch], library: ModelLibrary) -> Trials:
    """Try each change. Then take the best, and try the others on top of it for as long as one helps."""
    current = best = _run(config, batches, library)
    classes = len(np.unique(current.labels))
    if len(current.labels) < 3 * _BLOCKS:
        return Trials(current, [], None, "few_labels")
    if np.count_nonzero(np.diff(current.labels)) <= classes:
        return Trials(current, [], None, "sorted")
    trials = Trials(current, [], None, None)
    for _ in range(MAX_ROUNDS):
        taken, found = trials.offered.changes if trials.offered else [], []
        for candidate in _candidates(changes):
            if len(config.fields) > sum(len(change.removed_fields) for change in candidate):
                run = _run(_changed(config, candidate), batches, library)
                found.append(Tried([*taken, *candidate], run, _verdict(best, run)))
        trials.tried += found
        if not (better := [each for each in found if each.verdict == "better"]):
            break
        trials.offered = min(better, key=lambda each: each.run.log_loss)
        chosen, best = trials.offered.changes[len(taken) :], trials.offered.run
        config = _changed(config, chosen)
        helped = [each.changes[-1] for each in better]
        changes = [
            each for each in changes if each not in chosen and (each in helped or not each.removed_fields)
        ]
    return trials


def _candidates(changes: list[Change]) -> list[list[Change]]:
    """Each change alone, and all that restore a default: more sensors help only if they are weighed."""
    defaults = [change for change in changes if change.is_default]
    return [[change] for change in changes] + [defaults] * (len(defaults) > 1)


def _changed(config: Config, changes: list[Change]) -> Config:
    for change in changes:
        config = change.apply(config)
    return config


def _run(config: Config, batches: list[Batch], library: ModelLibrary) -> ConfigRun:
    engine = Engine(replace(config, output=replace(config.output, explain="none")), library=library)
    parts = [engine.process(batch).labelled_predictions for batch in batches]
    parts.append(engine.finish().labelled_predictions)
    whole = LabelledPredictions(*map(np.concatenate, zip(*parts, strict=True)))
    losses = -np.log(np.maximum(whole.label_probabilities, LEAST_PROBABILITY))
    return ConfigRun(whole.labels, (whole.labels != whole.predictions).astype(float), losses)


def _verdict(before: ConfigRun, after: ConfigRun) -> Verdict:
    """A change is better if it clearly gains in log-loss or in accuracy, and loses nothing in the other."""
    if len(before.labels) != len(after.labels):  # some had no other field, or a bad value in this one
        return "loses_events"
    measures = [(before.losses, after.losses), (before.mistakes, after.mistakes)]
    if any(_is_clear_gain(old, new) for old, new in measures):
        return (
            "better" if after.log_loss <= before.log_loss and after.accuracy >= before.accuracy else "mixed"
        )
    return "worse" if any(_is_clear_gain(new, old) for old, new in measures) else "same"


def _is_clear_gain(before: Floats, after: Floats) -> bool:
    gains = np.nan_to_num(before - after)
    error = gains.std(ddof=1) / math.sqrt(len(gains))
    if gains.mean() <= max(CLEAR_ERRORS * error, CLEAR_SHARE * np.nan_to_num(before).mean()):
        return False
    return _sign_flip_chance([block.sum() for block in np.array_split(gains, _BLOCKS)]) <= CLEAR_CHANCE


def _sign_flip_chance(gains: list[float]) -> float:
    """The share of all ways of reversing some of these gains that leave their sum no smaller.

    Unlike a standard error, it does not hold it against a change that some gains are far larger than others.

    >>> _sign_flip_chance([1.0, 2.0, 900.0]), _sign_flip_chance([1.0, -2.0, 900.0])
    (0.125, 0.375)
    """
    reversed_sums = np.zeros(1)
    for gain in gains:
        reversed_sums = np.concatenate([reversed_sums, reversed_sums + gain])
    return float(np.mean(reversed_sums <= 0))
