"""The options that all field types with counting sensors share: the textbook models and their smoothing."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from streamnb.fields.base import FieldType
from streamnb.fields.spec import Feature, SensorSpec, Smoothing, WeightPrior

ModelKind = Literal["multinomial", "bernoulli", "categorical", "gaussian"]

# Sums of pseudo-counts must stay finite.
PseudoCount = Annotated[float, Meta(gt=0, le=1e100)]

# The two models on words are smoothed unlike each other, so stacking can choose how far to trust rare words.
_DEFAULT_SMOOTHING = Smoothing("lidstone", 0.2)
_DEFAULT_SMOOTHING_BY_KIND = {
    "bernoulli": Smoothing("balanced", 1.5),
    "categorical": Smoothing("balanced", 0.2),
}

_CATEGORICAL_WEIGHT = WeightPrior(0.8, 4.0)  # it is alone on its field
_RESIDUALS_WEIGHT = WeightPrior(0.15, 0.15, 4.0)  # low at first: a history sorted by class misleads it


class CountedField(FieldType, frozen=True):
    """A field whose sensors count tokens. Naming `models` or a smoothing gives the textbook's estimates."""

    MODELS: ClassVar[tuple[ModelKind, ...]]  # those that `models` may name

    models: tuple[ModelKind, ...] | None = None
    alpha: PseudoCount | None = None
    smoothing: Literal["laplace", "lidstone", "m-estimate", "half-instance"] | None = None
    m: PseudoCount | None = None
    p: Annotated[float, Meta(gt=0, lt=1)] | None = None

    def __post_init__(self) -> None:
        if self.models is not None:
            self._check_models(self.models)
        self._check_smoothing()

    def counting_sensor(self, kind: str, feature: Feature) -> SensorSpec:
        """A sensor that counts the feature. Categorical is Multinomial with one token in each event."""
        return SensorSpec(
            kind,
            "bernoulli" if kind == "bernoulli" else "multinomial",
            feature,
            self.counted_options(),
            self._smoothing_of(kind),
            weight_prior=_CATEGORICAL_WEIGHT if kind == "categorical" else WeightPrior(),
        )

    def with_only_model(self, kind: ModelKind) -> Self:
        """The same field, read by that one textbook model."""
        return replace(self, models=(kind,))

    def counted_options(self) -> dict[str, Any]:
        """The options that decide what is counted. The others act only when scoring."""
        return {}

    def options_as_json(self, *names: str) -> dict[str, Any]:
        """Those of these options that are set."""
        given = {name: getattr(self, name) for name in names if getattr(self, name)}
        options: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(given))
        return options

    def _smoothing_of(self, kind: str) -> Smoothing:
        if not (self.models or self.smoothing or self.alpha):
            return _DEFAULT_SMOOTHING_BY_KIND.get(kind, _DEFAULT_SMOOTHING)
        if self.smoothing == "m-estimate" or self.smoothing == "half-instance":
            return Smoothing(self.smoothing, self.m or 0.0, self.p or 0.0)
        return Smoothing("lidstone", self.alpha or 1.0)

    def _check_models(self, models: tuple[str, ...]) -> None:
        if not models or not set(models) <= set(self.MODELS):
            raise ValueError(f"`models` of a {self.type} field takes one or more of {', '.join(self.MODELS)}")
        if len(set(models)) < len(models):
            raise ValueError("`models` names a model twice")

    def _check_smoothing(self) -> None:
        if self.alpha is not None and self.smoothing not in (None, "lidstone"):
            if (self.smoothing, self.alpha) != ("laplace", 1):
                raise ValueError(f'`alpha` goes with smoothing = "lidstone", not "{self.smoothing}"')
        elif self.alpha is None and self.smoothing == "lidstone":
            raise ValueError('smoothing = "lidstone" needs `alpha`')
        if (self.m or self.p) and self.smoothing != "m-estimate":
            raise ValueError('`m` and `p` go with smoothing = "m-estimate"')


class BagOfWordsField(CountedField, frozen=True):
    """A counted field with many tokens in each value."""

    HAS_WORDS = True
    MODELS = ("multinomial", "bernoulli")

    tfidf: bool | None = None

    def counting_sensor(self, kind: str, feature: Feature) -> SensorSpec:
        """The sensor with its meta-feature, unless `models` asks for the textbook's.

        The length needs Multinomial's counts of tokens, and the peak needs the others' counts of events.
        """
        meta_feature = None if self.models else "length" if kind == "multinomial" else "peak"
        return replace(
            super().counting_sensor(kind, feature),
            tfidf=bool(self.tfidf),
            is_bounded=not self.models,
            meta_feature=meta_feature,
        )

    def residual_sensors(self, name: str) -> Iterator[SensorSpec]:
        """The sensor of residual counts, unless `models` asks for the textbook's."""
        if not self.models:
            yield SensorSpec("residuals", "residuals", Feature(name), weight_prior=_RESIDUALS_WEIGHT)

    def with_only_model(self, kind: ModelKind) -> Self:
        return replace(self, models=(kind,), tfidf=self.tfidf if kind == "multinomial" else None)

    def _check_models(self, models: tuple[str, ...]) -> None:
        super()._check_models(models)
        if self.tfidf and "multinomial" not in models:
            raise ValueError("`tfidf` needs the multinomial model")
