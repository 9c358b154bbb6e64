"""Imputation of the evidence of missing fields."""

import numpy as np

MISSING = [-2, -0.5]  # the evidence scales of a sensor whose field is missing or empty
LEAST_PRESENT_SHARE = 0.25
SHARPENING_POWER = 0.3
JITTER = 1e-9


def shares_to_impute(evidence_scales, present_share):
    return np.isin(evidence_scales, MISSING) * min(present_share / LEAST_PRESENT_SHARE, 1) ** 2


def imputed(covariance, inputs, rows):
    """Those rows of the regression's inputs, from the others."""
    own = covariance[np.ix_(rows, rows)]
    return -np.linalg.solve(own + JITTER * np.diag(own.diagonal()), covariance[rows] @ inputs)
