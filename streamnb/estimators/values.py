"""The values and labels of NumPy and pandas, as the daemon would get them in JSON."""

import math
from collections.abc import Hashable
from decimal import Decimal
from typing import Any

import numpy as np

from streamnb.class_names import Label, label_text

_PANDAS_MISSING_TYPES = ("NAType", "NaTType")  # by name, since pandas need not be installed


def plain(value: Any) -> Any:
    """Convert a value to Python's own types. What a table has for a missing one becomes None."""
    if isinstance(value, (np.generic, np.ndarray)):
        value = value.tolist()
    elif type(value) is Decimal:
        value = float(value)
    if isinstance(value, float):
        return None if math.isnan(value) else value
    return None if type(value).__name__ in _PANDAS_MISSING_TYPES else value


def require_label(label: object) -> None:
    if plain(label) is None:
        raise ValueError(f"{label} is not a label: leave an unlabelled example out")


def json_label(label: Hashable) -> Label:
    """A label as a message would have it. A column of integers that once had a gap holds floats.

    >>> json_label(np.True_), json_label(1.0), json_label(" Spam"), json_label(0.5)
    (True, 1, 'Spam', '0.5')
    """
    require_label(label)
    value = plain(label)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if type(value) in (int, bool) else label_text(value)
