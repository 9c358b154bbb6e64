"""The daemon's model as a scikit-learn estimator."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        'streamnb.sklearn needs scikit-learn: in streamnb\'s folder, run pip install ".[sklearn]"',
        name="sklearn",
    )

from streamnb.sklearn.classifier import StreamNBClassifier

__all__ = ["StreamNBClassifier"]
