"""What a field asks of the model: the features to extract from it, and the sensors that read them."""

from itertools import count
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

# The meta-features: how well a text's length fits each class, its strongest token for each class, and the
# mean of the probabilities that the forest's trees give.
MetaFeature = Literal["length", "peak", "vote"]
NO_COLUMN = -1


class Feature(Struct, frozen=True):
    """What a sensor reads of a field. This base class is the field's value as it stands."""

    field: str


class Preprocessing(NamedTuple):
    """The options that rewrite a text before it is tokenised."""

    strip_html: bool = False
    stop_words: Literal["english"] | tuple[str, ...] = ()
    stemming: str | None = None


class Ngrams(Feature, frozen=True):
    """A text's words, with their counts, or the set of its word or character n-grams."""

    preprocessing: Preprocessing
    length: int = 1
    of_characters: bool = False


class Tokens(Feature, frozen=True):
    """Tokens exactly as given: a list of strings, or a dictionary of counts."""


class Category(Feature, frozen=True):
    """A string as a single token."""


class Bins(Feature, frozen=True):
    """The bins that a number falls in, as tokens. With no `per_octave` they are nested, coarsest first."""

    per_octave: tuple[int, ...] = ()  # up to three resolutions; 0 stands for bins of equal `width`
    width: float = 1.0
    mean: float = 0.0  # the number is standardised with these two first
    deviation: float = 1.0


class Vector(Feature, frozen=True):
    """A vector, as `fields.vector.packed_direction` gives it."""

    length: int | None = None  # if the config declares it

    @property
    def column(self) -> str:
        """Its key in the columns that the model is given."""
        return self.field


class Embedding(Vector, frozen=True):
    """The vector that a sentence model makes of a text. It is a column of its own, beside the text's."""

    @property
    def column(self) -> str:
        return f"{self.field}\0embedding"


class Combination(Feature, frozen=True):
    """Numbers and categories together. It belongs to no one field, so its `field` is empty."""

    numbers: tuple[str, ...]
    categories: tuple[str, ...]


class Smoothing(NamedTuple):
    """How a counting sensor's estimates are smoothed. "balanced" is Lidstone's, scaled by a class's size."""

    method: Literal["lidstone", "m-estimate", "half-instance", "balanced"] = "lidstone"
    alpha: float = 1.0  # or the m-estimate's m, where 0 stands for the number of values
    p: float = 0.0  # of the m-estimate; 0 stands for uniform


class WeightPrior(NamedTuple):
    """The prior of a stacking weight, and the scale at which its evidence starts to be soft-clipped.

    Sensors on one field share its evidence, so by default each starts well under Γ_opt's weight of 1.
    """

    mean: float = 0.3
    variance: float = 0.1
    soft_clip_scale: float = 2.0


class SensorSpec(Struct, frozen=True):
    """One sensor that a config asks for."""

    kind: str  # the end of its name
    model: str  # one of a sensor family's `MODELS`
    feature: Feature
    counted_options: dict[str, Any] = {}  # as JSON; stored counts are of use only while these stay the same
    smoothing: Smoothing = Smoothing()
    tfidf: bool = False
    is_bounded: bool = False  # one example adds only so many tokens
    holds_outliers: bool = False  # out of its means and variances
    meta_feature: MetaFeature | None = None
    weight_prior: WeightPrior = WeightPrior()
    includes_prior: bool = False  # it gives posteriors, which fusion divides by the observed class shares
    training_prior: dict[str, float] | None = None  # of an outside classifier
    # Where it writes its log-likelihoods and its meta-feature. The model assigns these.
    column: int = NO_COLUMN
    meta_column: int = NO_COLUMN
    # Later additions come last, since a field type of a user's own may give the others by position.
    meta_weight_prior: WeightPrior | None = None  # if not the usual. It has the sensor's soft-clip scale

    @property
    def name(self) -> str:
        return f"{self.feature.field}.{self.kind}" if self.feature.field else self.kind


def is_rereading(name: str) -> bool:
    """Whether a sensor, or a weight of fusion, is one of those that read what others read too."""
    return name.endswith(".residuals") or name in ("forest", "forest:vote")


def with_columns(sensors: list[SensorSpec]) -> list[SensorSpec]:
    """The sensors with a column each, in order, and then one for each meta-feature."""
    meta_columns = count(len(sensors))
    return [
        replace(sensor, column=column, meta_column=next(meta_columns))
        if sensor.meta_feature
        else replace(sensor, column=column)
        for column, sensor in enumerate(sensors)
    ]
