"""Drift detection: ADWIN on the log-loss of the published predictions."""

from typing import NamedTuple

import numpy as np

# The compiled core of `river.drift.ADWIN`, which takes a second and 100 MB to import because of its
# neighbours. river is pinned to one minor release, and a test holds the two equal.
from river._river_rust.drift import AdaptiveWindowing

from streamnb.model.steps import Floats

# ADWIN is fed the mean of each block, which makes it cheap. Longer blocks would blur a short burst of loss.
BLOCK_LABELS = 5
MAX_LOSS = 4.0  # a probability of 0.02: one confident mistake must not look like drift
# ADWIN's threshold has a term that does not shrink with the variance, and that is far too wide for means of
# blocks. Unscaled, it misses even flipped labels, which the fusion makes up for within a hundred events.
LOSS_SCALE = 4.0
ADWIN_SETTINGS = {"delta": 0.002, "clock": 4, "max_buckets": 5, "min_window_length": 2, "grace_period": 10}
# Over millions of labels ADWIN detects changes too small to matter.
LEAST_RISE_RATIO = 1.2
LEAST_RISE = 0.02
QUIET_BLOCKS = 100  # ADWIN cuts its window several times for one change


class Drift(NamedTuple):
    """A detected rise in the mean capped log-loss."""

    loss_before: float
    loss_after: float


class DriftDetector:
    """A detector of rises in the loss: ADWIN on the means of small blocks, with falls ignored."""

    def __init__(self) -> None:
        self._adwin = AdaptiveWindowing(**ADWIN_SETTINGS)  # type: ignore[arg-type]
        self._unfilled_block: Floats = np.empty(0)
        self._blocks = 0
        self._quiet_until_block = 0
        self._window_total, self._window_blocks = 0.0, 0.0

    def add(self, losses: Floats) -> list[Drift]:
        losses = np.concatenate((self._unfilled_block, np.minimum(losses, MAX_LOSS)))
        whole = len(losses) - len(losses) % BLOCK_LABELS
        self._unfilled_block = losses[whole:]
        drifts = []
        for mean in (LOSS_SCALE * losses[:whole].reshape(-1, BLOCK_LABELS).mean(axis=1)).tolist():
            self._blocks += 1
            self._window_total += mean
            self._window_blocks += 1
            if self._adwin.update(mean) and (drift := self._drift_at_cut()):
                drifts.append(drift)
        return drifts

    def _drift_at_cut(self) -> Drift | None:
        """The drift, if the loss that ADWIN kept in its window is clearly above the loss that it dropped."""
        kept_total, kept_blocks = self._adwin.get_total(), self._adwin.get_width()
        before = (self._window_total - kept_total) / (self._window_blocks - kept_blocks) / LOSS_SCALE
        after = kept_total / kept_blocks / LOSS_SCALE
        self._window_total, self._window_blocks = kept_total, kept_blocks
        if (
            after < max(before * LEAST_RISE_RATIO, before + LEAST_RISE)
            or self._blocks < self._quiet_until_block
        ):
            return None
        self._quiet_until_block = self._blocks + QUIET_BLOCKS
        return Drift(before, after)
