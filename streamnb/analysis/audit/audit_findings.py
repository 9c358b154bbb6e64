"""An audit as a table, plain advice and JSON."""

import math
from collections.abc import Iterator
from typing import Any

from streamnb.analysis.audit.audit import Audit
from streamnb.analysis.audit.pairs import LEAST_EVENTS, MAX_PAIRS, MAX_SENSORS, Pair
from streamnb.analysis.data.example_file import ExampleFile
from streamnb.analysis.findings import Findings
from streamnb.analysis.wording import TextTable, count, field_of, figure, percent, shorten, some

MAX_TERMINAL_PAIRS = 8
MAX_PAIRS_ADVISED = 3
# A share of changed decisions under this is called harmless.
HARMLESS_SHARE = 0.01

_PAIR_LEGEND = (
    "dependence: equal if the classes share one pattern, unequal if not, redundant if one sensor would do.",
    "corr.: of ranks, inside the classes. changed: the share of the pair's decisions that are reversed.",
    "distance: Γ_opt's squared gap from the corrected posterior. theory: the most it is on average.",
)


def audit_json(result: Audit) -> dict[str, Any]:
    return {
        "examples": result.row_counts.examples,
        "learned": result.learned,
        "heard": result.held_out,
        "rejected": result.row_counts.rejected,
        "sensors": result.sensors,
        "pairs": [_pair_json(pair) for pair in result.pairs],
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
        headline=f"{count(len(result.pairs), 'pair')} of sensors, heard on {result.held_out:,} events "
        f"after learning {result.learned:,} others.",
        notes=[*example_file.notes, *_notes(result)],
        warnings=[*example_file.warnings, *result.row_counts.warnings()],
        tables=[pair_table(result, MAX_TERMINAL_PAIRS)] if result.pairs else [],
        advice=list(_advice(result)),
    )


def verdict(pair: Pair) -> str:
    return "redundant" if pair.redundant else pair.dependence


def pair_table(result: Audit, most: int) -> TextTable:
    shown = headline_pairs(result)[:most]
    rows = [
        [
            " × ".join(shorten(name, 48) for name in pair.sensors),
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
    return TextTable(headers, rows, f"The pairs that matter most{part}", text_columns=2, legend=_PAIR_LEGEND)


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
        yield f"These are a random sample of the file's {result.row_counts.examples:,} labelled events."
    if len(result.classes) > 2:
        which = (
            "Each class"
            if len(result.audited_classes) == len(result.classes)
            else "Each of the commonest classes"
        )
        yield f"{which} is set against the rest ({some(result.audited_classes)}); a pair's worst is shown."
    if len(result.sensors) > MAX_SENSORS:
        yield f"Only the first {MAX_SENSORS} of {len(result.sensors):,} sensors were audited."
    possible = math.comb(min(len(result.sensors), MAX_SENSORS), 2)
    if possible > MAX_PAIRS:
        yield f"Of {possible:,} pairs, the {MAX_PAIRS} most correlated were audited."
    if skipped := min(possible, MAX_PAIRS) - len(result.pairs):
        yield f"Left out: {count(skipped, 'pair')} heard together on under {LEAST_EVENTS} events of a class."


def _advice(result: Audit) -> Iterator[str]:
    if not result.pairs:
        yield "No two sensors speak of the same events, so nothing is assumed to be independent."
        return
    dependent = [pair for pair in _by_fields(result) if verdict(pair) != "none"]
    if not dependent:
        yield "No dependence was found: on this file, Γ_opt's assumption holds. Keep the sensors."
        return
    across = [pair for pair in dependent if len(_fields(pair)) > 1]
    notable = [pair for pair in across if pair.redundant or pair.worst.decisions_changed >= HARMLESS_SHARE]
    advised = notable[:MAX_PAIRS_ADVISED] or across[:1]
    yield from map(advise, advised)
    if others := set(map(_fields, across)) - set(map(_fields, advised)):
        most = max(pair.worst.decisions_changed for pair in result.pairs if _fields(pair) in others)
        yield f"In {count(len(others), 'more pair')} of fields {_changes(most, 'at most ')}."
    if within := [pair for pair in result.pairs if len(_fields(pair)) == 1 and verdict(pair) != "none"]:
        yield (
            f"Sensors on one field, such as {_names(within[0])}, repeat each other by design, "
            f"and {_changes(within[0].worst.decisions_changed, 'at most ')}."
        )
    if result.config.model.fusion == "plain":
        yield 'Plain fusion counts repeated evidence twice, and so is too sure. Set fusion = "tempered".'
    else:
        yield "These figures are for each pair alone, untempered. Your fusion discounts repeated evidence."


def advise(pair: Pair) -> str:
    worst = pair.worst
    effect = _changes(worst.decisions_changed)
    harmless = worst.decisions_changed < HARMLESS_SHARE
    if not harmless:
        effect += f" and costs {100 * worst.accuracy_lost:.1f} points of accuracy"
    if pair.redundant:
        remedy = " Try it with only one of the two fields." if len(_fields(pair)) > 1 else ""
        return f"{_names(pair)} repeat each other, and {effect}.{remedy}"
    if pair.dependence == "none":
        return f"{_names(pair)} show no dependence."
    if pair.dependence == "equal":
        remedy = "Keep both." if harmless else "Weights can mend that, and tempered fusion learns them."
        return f"{_names(pair)} depend on each other equally in the classes, and {effect}. {remedy}"
    remedy = "Keep both." if harmless else "No weighting mends that: add a field that combines the two."
    return f"{_names(pair)} depend on each other differently from class to class, and {effect}. {remedy}"


def _changes(share: float, bound: str = "") -> str:
    """
    >>> _changes(0), _changes(0.004, "at most ")
    ('no decision is seen to change', 'it changes at most 0.4% of decisions')
    """
    if 0 < share < 0.001:
        return "it changes under 0.1% of decisions"
    return f"it changes {bound}{share:.1%} of decisions" if share else "no decision is seen to change"


def _names(pair: Pair) -> str:
    return " and ".join(shorten(name, 48) for name in pair.sensors)
