"""An example's mark: how it was counted for its tenant. It is stored above the bits of its residual.

A mark depends on the order of learning, so replicas take it from the journal, and a withdrawal from the join.
"""

import numpy as np

from streamnb.model.steps import (
    COUNTS_ONLY,
    FORMER_TOKENS,
    LEARN,
    MARK_SHIFT,
    REPLAYED,
    RESIDUAL_PARTS,
    SCORE,
    UNLEARN,
    WITHHELD,
    Integers,
    SliceSteps,
)

# A mark is a sum of these. The numbers are stored.
LEVELS = 15  # its low bits are a level. The example weighs the square of that, and at 0 is not in the layer
WITH_NGRAMS = 16  # the layer has its word pairs and character n-grams too
IS_WITHHELD = 32  # the shared model has not counted it

# Of an example that has no record, until it is learned again.
UNKNOWN_LEVEL, UNKNOWN_WITHHELD = 64, 128


def split_marks(marked: Integers) -> tuple[Integers, Integers]:
    """The residuals and the marks."""
    is_unknown = marked < 0
    return (
        np.where(is_unknown, marked, marked & RESIDUAL_PARTS),
        np.where(is_unknown, UNKNOWN_LEVEL | UNKNOWN_WITHHELD, marked >> MARK_SHIFT),
    )


def join_marks(residuals: Integers, marks: Integers) -> Integers:
    return np.where(marks >= UNKNOWN_LEVEL, residuals, np.maximum(residuals, 0) | marks << MARK_SHIFT)


def for_sensors(steps: SliceSteps) -> SliceSteps:
    """The steps as the shared sensors take them: one that is withheld only scores."""
    return steps._replace(
        actions=np.where(steps.actions & WITHHELD, steps.actions & (SCORE | FORMER_TOKENS), steps.actions)
    )


def strip_marks(steps: SliceSteps) -> None:
    """For a model that no longer has tenants: take the marks off, and keep out what was withheld."""
    steps.row_residuals[:], marks = split_marks(steps.row_residuals)
    for step in np.flatnonzero(marks[steps.rows] & IS_WITHHELD).tolist():
        action, row = steps.actions[step], steps.rows[step]
        if action & (UNLEARN | REPLAYED) and marks[row]:
            steps.actions[step] |= WITHHELD | COUNTS_ONLY
        elif action & LEARN:
            marks[row] = 0
