"""The independence audit of a file, from each sensor's outputs on held-out events.

A model that is still learning moves all its sensors at once, which would pass for dependence. So the sensors
learn from a random half of the events, and are then frozen and scored on the other half.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from streamnb.analysis.audit.binning import ClassPermutations
from streamnb.analysis.audit.changes import possible_changes
from streamnb.analysis.audit.pairs import LEAST_EVENTS, MAX_SENSORS, OneVsRest, Pair, measure_pairs
from streamnb.analysis.audit.trials import MAX_ROWS, FileStart, Trials, try_changes
from streamnb.analysis.data.example_file import MAX_BATCH_ROWS, ExampleFile
from streamnb.analysis.data.row_counts import AwaitingLabels, RowCounts
from streamnb.analysis.reservoir import Reservoir
from streamnb.analysis.wording import count
from streamnb.config import Config
from streamnb.embedding import ModelLibrary
from streamnb.engine import Engine
from streamnb.engine.codec.decoding import Decoder
from streamnb.engine.embeddings import Embeddings
from streamnb.errors import UsageError
from streamnb.model.model import Model
from streamnb.model.spec import embedded_fields, sensor_specs, without_embeddings, without_tenants
from streamnb.model.steps import LEARN, SCORE, Floats, Integers, Scores, Steps

MAX_EVENTS = 60_000
MAX_EVENT_BYTES = 64 * 2**20
MAX_CLASSES = 6  # each is audited against the rest


class Audit(Struct):
    """The result of an audit: the pairs of sensors, the events that they were measured on, and the trials."""

    config: Config
    row_counts: RowCounts
    learned: int
    held_out: int
    classes: list[str]
    audited_classes: list[str]
    sensors: list[str]  # all of them, audited or not
    joint_sensors: list[str]  # residual counts and the forest: they read what others read, and are in no pair
    pairs: list[Pair]  # those that matter most first
    trials: Trials
    tried_rows: int | None  # if the trials did not take the whole file


class _Example(NamedTuple):
    """An event's message, and the index of its label's class."""

    message: bytes
    label: int


def audit(example_file: ExampleFile) -> Audit:
    """Learn from half of a sample, measure each pair of sensors on the other half, and try changes."""
    # The events are shuffled, so whatever follows their order has no part in this.
    unordered = replace(example_file.config.model, half_life_examples=None, recent_labels=False)
    config = replace(without_tenants(example_file.config), model=unordered)  # they share the sensors
    start, library = FileStart(), ModelLibrary((MAX_ROWS + MAX_EVENTS) * len(embedded_fields(config)))
    row_counts, names, examples = _sample_examples(
        example_file._replace(
            config=without_embeddings(example_file.config), batches=start.keep(example_file.batches)
        )
    )
    learned, held_out = _halve(examples)
    labels = ClassPermutations(np.array([example.label for example in held_out], np.int64))
    positives = _classes_to_audit(labels.classes, row_counts.examples)
    model = Model(config)
    for name in names[len(model.classes) :]:
        model.add_class(name)
    embeddings = Embeddings(config, model, library)
    for _ in _run(model, config, embeddings, learned, LEARN):
        pass
    # Residual counts and the forest are not Naive Bayes: they read what the others read, by design.
    audited = [each.column for each in sensor_specs(config) if each.model not in ("residuals", "forest")]
    log_odds = np.concatenate(
        [_log_odds(scores, audited, positives) for scores in _run(model, config, embeddings, held_out, SCORE)]
    )
    views = {
        names[positive]: OneVsRest(positive, log_odds[:, :, at], labels)
        for at, positive in enumerate(positives)
    }
    pairs = measure_pairs([model.sensor_names[at] for at in audited], views, labels)
    changes = list(possible_changes(example_file.config, pairs))
    return Audit(
        example_file.config,
        row_counts,
        len(learned),
        len(held_out),
        names,
        list(views),
        model.sensor_names,
        [name for at, name in enumerate(model.sensor_names) if at not in audited],
        pairs,
        try_changes(example_file.config, changes, start.batches, library),
        None if start.is_whole else start.rows,
    )


def _sample_examples(example_file: ExampleFile) -> tuple[RowCounts, list[str], list[_Example]]:
    """A shuffled sample of the events with their first labels, as the engine's own join pairs them."""
    engine, row_counts, awaiting = (
        Engine(example_file.config, learn=False, detail=True),
        RowCounts(counts=example_file.counts),
        AwaitingLabels(),
    )
    sample: Reservoir[_Example] = Reservoir(MAX_EVENTS, MAX_EVENT_BYTES)
    for batch in example_file.batches:
        outcome = engine.process(batch)
        assert outcome.links is not None
        row_counts.add(outcome)
        for number, row in zip(outcome.links.scored.tolist(), outcome.rows, strict=True):
            if number >= 0 and isinstance(value := batch.values[row], bytes):
                awaiting.put(number, value)
        for number, label in zip(
            outcome.links.labelled.tolist(), outcome.labelled_predictions.labels.tolist(), strict=True
        ):
            if message := awaiting.take(number):
                sample.offer(_Example(message, label), len(message))
    row_counts.add(last := engine.finish())
    row_counts.require_examples(example_file.config)
    return row_counts, last.classes, sample.shuffled()


def _halve(examples: list[_Example]) -> tuple[list[_Example], list[_Example]]:
    """Split each class evenly, so that the model has learned every class of the held-out half."""
    halves: tuple[list[_Example], list[_Example]] = ([], [])
    seen: Counter[int] = Counter()
    for example in examples:
        halves[seen[example.label] % 2].append(example)
        seen[example.label] += 1
    return halves


def _classes_to_audit(labels: Integers, examples: int) -> list[int]:
    sizes = np.bincount(labels)
    by_size = np.argsort(-sizes, kind="stable").tolist()
    enough = [label for label in by_size if LEAST_EVENTS <= sizes[label] <= len(labels) - LEAST_EVENTS]
    if not enough:
        raise UsageError(
            f"the audit needs two classes with {2 * LEAST_EVENTS} labelled events each, and the file has "
            f"{count(examples, 'labelled event')} in all, too few of them outside the commonest class"
        )
    return enough[-1:] if np.count_nonzero(sizes) == 2 else enough[:MAX_CLASSES]


def _run(
    model: Model, config: Config, embeddings: Embeddings, examples: list[_Example], action: int
) -> Iterator[Scores]:
    decoder = Decoder(config, config.limits.message_bytes)
    for start in range(0, len(examples), MAX_BATCH_ROWS):
        messages, labels = zip(*examples[start : start + MAX_BATCH_ROWS], strict=True)
        rows = np.arange(len(labels))
        steps = Steps(rows, np.full_like(rows, action), np.array(labels), np.full_like(rows, model.epoch))
        yield model.run(embeddings.embed(decoder.decode(messages).columns), steps, opinions=action == SCORE)


def _log_odds(scores: Scores, audited: list[int], positives: list[int]) -> Floats:
    """Log-odds as events × sensors × audited classes. Unlike probabilities near 1, they keep their order."""
    assert scores.raw is not None
    sensors = scores.raw.sensors[:, audited[:MAX_SENSORS]]
    inside = sensors[:, :, positives]
    outside = np.stack([np.nansum(np.delete(sensors, at, axis=2), axis=2) for at in positives], axis=2)
    with np.errstate(divide="ignore"):
        log_odds: Floats = np.log(inside) - np.log(outside)
    return log_odds
