"""An audit as a table, plain advice and JSON."""

import math
from collections.abc import Iterator
from typing import Any

from streamnb.analysis.audit.audit import Audit
from streamnb.analysis.audit.pairs import LEAST_EVENTS, MAX_PAIRS, MAX_SENSORS, Pair
from streamnb.analysis.audit.trial_findings import recommendation, trial_table, trials_json
from streamnb.analysis.data.example_file import ExampleFile
from streamnb.analysis.findings import Findings
from streamnb.analysis.wording import (
    TextTable,
    count,
    field_of,
    figure,
    percent,
    shorten_sensor,
    some,
)

MAX_TERMINAL_PAIRS = 8
MAX_PAIRS_DESCRIBED = 3
# A share of changed decisions under this is called harmless.
HARMLESS_SHARE = 0.01

_PAIR_LEGEND = (
    "dependence: equal if the classes share one pattern, unequal if not, redundant if one sensor would do.",
    "corr.: the correlation of their answers' ranks inside a class, from 0 (unrelated) to 1 or -1 (in step).",
    "distance: the mean squared error of the pair's probability that comes of ignoring the dependence.",
    "theory: the most that distance can be on average, over all problems with these class shares.",
    "changed: the share of the pair's decisions that allowing for the dependence would reverse.",
)


def audit_json(result: Audit) -> dict[str, Any]:
    return {
        "examples": result.row_counts.examples,
        "learned": result.learned,
        "heard": result.held_out,
        "rejected": result.row_counts.rejected,
        "sensors": result.sensors,
        "pairs": [_pair_json(pair) for pair in result.pairs],
        **trials_json(result.trials),
    }


def _pair_json(pair: Pair) -> dict[str, Any]:
    return {
        "sensors": pair.sensors,
        "redundant": pair.redundant,
        "dependence": pair.dependence,
        "correlation": pair.correlation,
        "decisions_changed": pair.worst.decisions_changed,
        "accuracy_lost": pair.worst.accuracy_lost,
        "distance": pair.worst.distance,
        "distance_bound": pair.worst.distance_bound,
        "class": pair.worst_class,
        "classes": pair.classes,
    }


def audit_findings(result: Audit, example_file: ExampleFile) -> Findings:
    return Findings(
        headline=recommendation(result.trials),
        notes=[*example_file.notes, *_notes(result)],
        warnings=[*example_file.warnings, *result.row_counts.warnings()],
        tables=[trial_table(result.trials)] * (not result.trials.obstacle)
        + [pair_table(result, MAX_TERMINAL_PAIRS)] * bool(result.pairs),
        advice=list(_advice(result)),
    )


def verdict(pair: Pair) -> str:
    return "redundant" if pair.redundant else pair.dependence


def pair_table(result: Audit, most: int) -> TextTable:
    shown = headline_pairs(result)[:most]
    rows = [
        [
            " × ".join(shorten_sensor(name) for name in pair.sensors),
            verdict(pair),
            figure(pair.correlation, 2),
            figure(pair.worst.distance),
            figure(pair.worst.distance_bound),
            percent(pair.worst.decisions_changed, 1),
        ]
        for pair in shown
    ]
    headers = ["sensors", "dependence", "corr.", "distance", "theory", "changed"]
    part = (
        f" ({len(shown)} of {len(result.pairs):,}; --json has all)" if len(shown) < len(result.pairs) else ""
    )
    heard = f"Each pair is fused alone, on {result.held_out:,} events after learning {result.learned:,}."
    title = f"The most dependent pairs of sensors{part}"
    return TextTable(headers, rows, title, text_columns=2, legend=(heard, *_PAIR_LEGEND))


def headline_pairs(result: Audit) -> list[Pair]:
    """The pairs in the order shown: first the worst one for each two dependent fields.

    The other pairs of the same two fields mostly repeat its finding.
    """
    leaders = {id(pair) for pair in _by_fields(result) if verdict(pair) != "none"}
    return sorted(
        result.pairs,
        key=lambda pair: (id(pair) not in leaders, verdict(pair) == "none", len(_fields(pair)) == 1),
    )


def _by_fields(result: Audit) -> list[Pair]:
    """For each two fields, or field with itself, a redundant pair or else the worst."""
    leaders: dict[frozenset[str], Pair] = {}
    for pair in sorted(result.pairs, key=lambda pair: not pair.redundant):
        leaders.setdefault(_fields(pair), pair)
    return sorted(leaders.values(), key=lambda pair: -pair.worst.decisions_changed)


def _fields(pair: Pair) -> frozenset[str]:
    return frozenset(map(field_of, pair.sensors))


def _notes(result: Audit) -> Iterator[str]:
    if result.learned + result.held_out < result.row_counts.examples:
        yield f"The pairs are from a sample of the file's {result.row_counts.examples:,} labelled events."
    if result.tried_rows:
        yield f"Changes were tried on the file's first {result.tried_rows:,} rows."
    if result.joint_sensors:
        yield f"Sensors that read what others read are in no pair: {some(result.joint_sensors, 3)}."
    if len(result.classes) > 2:
        which = (
            "Each class"
            if len(result.audited_classes) == len(result.classes)
            else "Each of the commonest classes"
        )
        yield f"{which} is set against the rest ({some(result.audited_classes)}); a pair's worst is shown."
    sensors = len(result.sensors) - len(result.joint_sensors)
    if sensors > MAX_SENSORS:
        yield f"Only the first {MAX_SENSORS} of {sensors:,} sensors were audited."
    possible = math.comb(min(sensors, MAX_SENSORS), 2)
    if possible > MAX_PAIRS:
        yield f"Of {possible:,} pairs, the {MAX_PAIRS} most correlated were audited."
    if skipped := min(possible, MAX_PAIRS) - len(result.pairs):
        yield f"Left out: {count(skipped, 'pair')} heard together on under {LEAST_EVENTS} events of a class."


def _advice(result: Audit) -> Iterator[str]:
    """What the pairs show. It proposes nothing: only a change that was tried is offered."""
    if not result.pairs:
        yield "No two sensors of single fields speak of the same events, so there is no pair to measure."
        return
    dependent = [pair for pair in _by_fields(result) if verdict(pair) != "none"]
    if not dependent:
        yield "No dependence was found: on this file, Γ_opt's assumption holds for these pairs."
        return
    across = [pair for pair in dependent if len(_fields(pair)) > 1]
    notable = [pair for pair in across if pair.redundant or pair.worst.decisions_changed >= HARMLESS_SHARE]
    described = notable[:MAX_PAIRS_DESCRIBED] or across[:1]
    yield from map(describe, described)
    if others := len(across) - len(described):
        yield f"The sensors of {count(others, 'more pair')} of fields depend on each other too."
    if within := [pair for pair in result.pairs if len(_fields(pair)) == 1 and verdict(pair) != "none"]:
        yield f"Sensors on one field, such as {_names(within[0])}, repeat each other by design."
    yield "A pair's figures are for those two sensors alone, untempered. They are not your model's mistakes."


def describe(pair: Pair) -> str:
    if verdict(pair) == "none":
        return f"{_names(pair)} show no dependence."
    how = {
        "redundant": "repeat each other",
        "equal": "depend on each other equally in the classes",
        "unequal": "depend on each other differently from class to class",
    }
    return f"{_names(pair)} {how[verdict(pair)]}, and {_changes(pair.worst.decisions_changed)}."


def _changes(share: float) -> str:
    """
    >>> _changes(0.004)
    'it changes 0.4% of the decisions that those two would make alone'
    """
    if not share:
        return "no decision is seen to change"
    amount = "under 0.1%" if share < 0.001 else f"{share:.1%}"
    return f"it changes {amount} of the decisions that those two would make alone"


def _names(pair: Pair) -> str:
    return " and ".join(shorten_sensor(name) for name in pair.sensors)
