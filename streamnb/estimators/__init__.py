"""River classifiers on the daemon's own model."""

from streamnb.estimators.compiling import announce_compiling
from streamnb.estimators.fused import FusedClassifier
from streamnb.estimators.on_fields import CategoricalNB, GaussianNB
from streamnb.estimators.on_tokens import BernoulliNB, MultinomialNB

__all__ = ["BernoulliNB", "CategoricalNB", "FusedClassifier", "GaussianNB", "MultinomialNB"]

announce_compiling()
