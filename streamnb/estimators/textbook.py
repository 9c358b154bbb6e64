"""What the four textbook classifiers share: one kind of sensor, fused plainly."""

import math
from collections.abc import Hashable
from numbers import Real
from typing import Any

from streamnb.config import parse_config
from streamnb.errors import UsageError
from streamnb.estimators.base import checked
from streamnb.estimators.learner import Learner
from streamnb.estimators.values import plain
from streamnb.fields.number import NumberField

_NUMBER = NumberField()

MAX_CLASSES = 10_000


def smoothing_options(alpha: float, smoothing: str, m: float | None, p: float | None) -> dict[str, Any]:
    if not (isinstance(alpha, Real) and float(alpha) > 0):
        raise ValueError(f"`alpha` must be a number above 0, not {alpha!r}")
    is_meant = smoothing == "lidstone" or alpha != 1
    return {"smoothing": smoothing, "alpha": float(alpha) if is_meant else None, "m": plain(m), "p": plain(p)}


def plain_learner(field: dict[str, Any], half_life_examples: int | None) -> Learner:
    """Make a learner with plain fusion and one field, named "0"."""
    model = {"fusion": "plain", "half_life_examples": plain(half_life_examples)}
    try:
        return Learner(
            parse_config({"fields": {"0": field}, "model": model, "limits": {"classes": MAX_CLASSES}})
        )
    except UsageError as error:
        problem = str(error).removeprefix("config: ").removeprefix("`fields.0`: ")
        raise ValueError(problem.replace("`fields.0.", "`").replace("`model.", "`")) from None


def as_number(name: Hashable, value: Any) -> float | None:
    if type(value) is int and abs(value) < 2**53:
        return float(value)
    if type(value) is float and math.isfinite(value):
        return value
    value = plain(value)
    number: float | None = checked(name, _NUMBER, float(value) if isinstance(value, bool) else value)
    return number
