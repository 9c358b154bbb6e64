"""Online Naive Bayes for streams."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamnb.estimators import (
        BernoulliNB,
        CategoricalNB,
        FusedClassifier,
        GaussianNB,
        MultinomialNB,
    )
    from streamnb.model.fusion.gamma import gamma_opt

    __version__: str

__all__ = ["BernoulliNB", "CategoricalNB", "FusedClassifier", "GaussianNB", "MultinomialNB", "gamma_opt"]


def __getattr__(name: str) -> Any:
    """Imported on first use, since the command line must not wait for river and numba."""
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name == "sklearn":
        return import_module("streamnb.sklearn")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(
        import_module("streamnb.model.fusion.gamma" if name == "gamma_opt" else "streamnb.estimators"),
        name,
    )


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
