"""Imputation of the evidence of missing fields."""

import numpy as np

ABSENT = -2  # the evidence scale of a sensor whose field is missing
LEAST_PRESENT_SHARE = 0.25
SHARPENING_POWER = 0.3
JITTER = 1e-9


def shares_to_impute(evidence_scales, present_share):
    return (evidence_scales == ABSENT) * min(present_share / LEAST_PRESENT_SHARE, 1) ** 2


def imputed(covariance, inputs, rows):
    """Those rows of the regression's inputs, from the others."""
    own = covariance[np.ix_(rows, rows)]
    return -np.linalg.solve(own + JITTER * np.diag(own.diagonal()), covariance[rows] @ inputs)
