"""Faithfulness: take the heaviest word out of a text, and see whether the answer moves as its reason said."""

import re
from typing import Any, NamedTuple

import numpy as np

from benchmarks.accuracy.streams import Stream, shuffled
from streamnb import FusedClassifier

HELD_OUT = 400


class Removals(NamedTuple):
    """How the log-odds of the verdict fell when a word was taken out, against that word's weight."""

    agreed: float  # the share with the same sign
    correlation: float
    median_ratio: float


def removals(stream: Stream) -> Removals:
    rows = shuffled(stream).rows
    model = FusedClassifier(stream.fields, recent_labels=False)
    for row in rows[HELD_OUT:]:
        model.learn_one(row, row["label"])
    weights, falls = np.array([found for row in rows[:HELD_OUT] if (found := _removal(model, row))]).T
    ratios = falls / weights
    return Removals(float((ratios > 0).mean()), np.corrcoef(weights, falls)[0, 1], float(np.median(ratios)))


def _removal(model: FusedClassifier, event: dict[str, Any]) -> tuple[float, float] | None:
    why = model.explain_one(event)
    top = next((reason for reason in why["reasons"] if reason["kind"] == "word"), None)
    if top is None:
        return None
    word = re.escape(top["value"])
    pattern = rf"(?<![^\W_]){word}(?![^\W_])" if top["value"].isalnum() else word
    without = model.predict_proba_one(
        event | {top["field"]: re.sub(pattern, " ", event[top["field"]], flags=re.I)}
    )
    verdict = max(why["probabilities"], key=why["probabilities"].get)
    return top["weight"], _log_odds(why["probabilities"], verdict) - _log_odds(without, verdict)


def _log_odds(probabilities: dict[Any, float], verdict: Any) -> float:
    rest = sum(share for name, share in probabilities.items() if name != verdict)
    return float(np.log(probabilities[verdict] / rest))
