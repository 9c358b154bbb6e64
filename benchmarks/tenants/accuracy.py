"""Accuracy with tenants, beside one shared model and a model for each."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.accuracy import scoring
from benchmarks.accuracy.streams import Stream
from benchmarks.tenants import simulations
from streamnb.fields.tenant import TENANT_COLUMN
from streamnb.model.model import Model
from streamnb.model.steps import Floats, Steps

INVERTED_SHARE = 0.2


def with_layers(stream: Stream, label_delay: int = 0) -> Floats:
    config = scoring.config_for(stream)
    model = Model(replace(config, input=replace(config.input, tenant="tenant")))
    columns = {**scoring.columns_of(stream), TENANT_COLUMN: [row["tenant"] for row in stream.rows]}
    return model.run(columns, scoring.steps_of(stream, label_delay)).probabilities


def with_a_model_each(stream: Stream, label_delay: int = 0) -> Floats:
    columns, steps, places = (
        scoring.columns_of(stream),
        scoring.steps_of(stream, label_delay),
        defaultdict(list),
    )
    for place, row in enumerate(steps.rows.tolist()):
        places[stream.rows[row]["tenant"]].append(place)
    config, probabilities = scoring.config_for(stream), np.empty((len(stream.rows), len(stream.classes)))
    for own in places.values():
        part = Steps(*(column[own] for column in steps))
        probabilities[np.unique(part.rows)] = Model(config).run(columns, part).probabilities
    return probabilities


def _cell(probabilities: Floats, labels: list[int]) -> str:
    accuracy, log_loss, _ = scoring.figures(probabilities, labels)
    return f"{accuracy:.3f} / {log_loss:.3f}"


def disputes(folder: Path, seed: int, label_delay: int) -> Iterator[list[str]]:
    yield ["Tenants disagree", "One shared model", "A model each", "With `input.tenant`"]
    for stream in simulations.disputes(folder, seed):
        learners = (scoring.streamnb, with_a_model_each, with_layers)
        yield [stream.name, *(_cell(learner(stream, label_delay), stream.labels) for learner in learners)]


def agreements(folder: Path, seed: int, label_delay: int) -> Iterator[list[str]]:
    """The last column is against the same rows without that tenant's, in points of accuracy."""
    yield [
        "Tenants agree",
        "Log-loss without `input.tenant`",
        "With it",
        "An inverted tenant: without",
        "With it",
    ]
    for stream in simulations.agreements(folder, seed):
        shared, layered = (
            scoring.figures(learner(stream, label_delay), stream.labels).log_loss
            for learner in (scoring.streamnb, with_layers)
        )
        spoiled = simulations.with_inverted_tenant(stream, INVERTED_SHARE, seed)
        is_other = np.array([row["tenant"] != "inverted" for row in spoiled.rows])
        others = spoiled._replace(rows=[row for row in spoiled.rows if row["tenant"] != "inverted"])
        changes = [
            scoring.figures(learner(spoiled, label_delay)[is_other], others.labels).accuracy
            - scoring.figures(learner(others, label_delay), others.labels).accuracy
            for learner in (scoring.streamnb, with_layers)
        ]
        yield [
            stream.name,
            f"{shared:.4f}",
            f"{layered / shared - 1:+.1%}",
            *(f"{100 * each:+.2f}" for each in changes),
        ]
