"""The `number` field type."""

from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta

from streamnb.fields.counted import CountedField
from streamnb.fields.spec import Bins, Feature, SensorSpec, Smoothing, WeightPrior
from streamnb.fields.values import finite_number, finite_numbers
from streamnb.section import Positive, Section

_DEFAULT_BINS_PER_OCTAVE = {"categorical": (8,), "multinomial": (2, 8, 64), "bernoulli": (2, 8, 64)}
_DEFAULT_STANDARD_WIDTH = 0.25  # in deviations
# It takes this many events for a bin to count as much as its parent.
_NESTED_SMOOTHING = Smoothing("balanced", 20.0)
_LINEAR_WEIGHT = WeightPrior(0.3, 1.0)  # correlated numbers need large weights of opposite signs


class Standard(Section, frozen=True):
    """A number's mean and deviation. They are fixed, so that a withdrawn label finds the same bin."""

    mean: Annotated[float, Meta(ge=-1e300, le=1e300)]
    deviation: Positive


class NumberField(CountedField, frozen=True, tag="number"):
    """A finite number, or a string that spells one.

    >>> NumberField().read_column("age", [1, " 2.5", None])
    ([1.0, 2.5, None], {})
    """

    EXAMPLE = 1.0
    HINT = "a number"
    WRITTEN_AS = "number"
    MODELS = ("gaussian", "categorical", "multinomial", "bernoulli")

    bins_per_octave: Annotated[int, Meta(ge=1, le=2**20)] | None = None
    bin_width: Positive | None = None
    standardise: Standard | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bins_per_octave and self.bin_width:
            raise ValueError("give `bins_per_octave` or `bin_width`, not both")

    def sensors(self, name: str) -> Iterator[SensorSpec]:
        for kind in self.models or ():
            if kind == "gaussian":
                yield SensorSpec(kind, "gaussian", Feature(name))
            else:
                yield self.counting_sensor(kind, self._bins(name, kind))
        if self.models:
            return
        yield SensorSpec("gaussian", "shrunk_gaussian", Feature(name), holds_outliers=True)
        yield SensorSpec(
            "linear", "linear_discriminant", Feature(name), weight_prior=_LINEAR_WEIGHT, holds_outliers=True
        )
        if self._has_own_bins:
            yield self.counting_sensor("categorical", self._bins(name, "categorical"))
        else:
            yield SensorSpec("bins", "nested_bins", Bins(name), smoothing=_NESTED_SMOOTHING)

    def counted_options(self) -> dict[str, Any]:
        return self.options_as_json("bins_per_octave", "bin_width", "standardise")

    def read(self, value: object) -> float | None:
        return None if isinstance(value, str) and not value.strip() else finite_number(value)

    def read_all(self, values: list[Any]) -> list[Any] | None:
        return finite_numbers(values)

    @property
    def _has_own_bins(self) -> bool:
        return bool(self.bins_per_octave or self.bin_width or self.standardise)

    def _bins(self, name: str, kind: str) -> Bins:
        per_octave = (self.bins_per_octave or 0,) if self._has_own_bins else _DEFAULT_BINS_PER_OCTAVE[kind]
        standard = self.standardise or Standard(0.0, 1.0)
        return Bins(
            name, per_octave, self.bin_width or _DEFAULT_STANDARD_WIDTH, standard.mean, standard.deviation
        )
