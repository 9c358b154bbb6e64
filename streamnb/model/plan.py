"""Which sensors a config asks for."""

from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import msgspec

from streamnb.config import Config, Field
from streamnb.errors import UsageError
from streamnb.model.sensors.base import NO_CUE

MAX_SENSORS = 2**16 - 2  # a sensor's number shares a 64-bit key with a token's hash

_WORD_NGRAMS = {2: "pairs", 3: "triples", 4: "quadruples", 5: "quintuples"}
_DEFAULT_WORD_NGRAMS = 2
_DEFAULT_CHARACTER_NGRAMS = 4
_DEFAULT_BINS_PER_OCTAVE = {"categorical": (8,), "multinomial": (2, 8, 64), "bernoulli": (2, 8, 64)}

# The options that decide what is counted. The others act only when scoring.
_COUNTED_OPTIONS = ("stop_words", "stemming", "strip_html", "bins_per_octave", "bin_width", "standardise")


class Feature(NamedTuple):
    """What a sensor reads of a field."""

    field: str
    form: str  # words, characters, tokens, category, bins, nested_bins, number or posterior
    sizes: tuple[int, ...] = ()  # of an n-gram, or the bins in an octave at each resolution


class SensorSpec(NamedTuple):
    kind: str
    model: str  # multinomial, bernoulli, tree, gaussian, linear or posterior
    feature: Feature
    settings: Field
    cue: str = ""  # a second reading of its counts: peak or length
    cue_column: int = NO_CUE  # among the readings

    @property
    def name(self) -> str:
        return f"{self.feature.field}.{self.kind}"

    @property
    def is_textbook(self) -> bool:
        """Whoever names a model or its smoothing gets the textbook's estimates rather than the defaults."""
        return bool(self.settings.models or self.settings.smoothing or self.settings.alpha)

    @property
    def meaning(self) -> dict[str, Any]:
        """All that must stay the same for stored counts to be of use."""
        options = {option: getattr(self.settings, option) or None for option in _COUNTED_OPTIONS}
        if self.feature.form == "number":
            options = {}
        if self.feature.form == "characters":
            options["character_ngrams"] = self.feature.sizes[0]
        given = {option: value for option, value in options.items() if value is not None}
        meaning: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(given))
        return meaning


def plan_sensors(config: Config) -> list[SensorSpec]:
    """
    >>> [sensor.name for sensor in plan_sensors(Config())]
    ['text.multinomial', 'text.bernoulli', 'text.pairs', 'text.characters']
    """
    sensors = [sensor for name, field in config.fields.items() for sensor in _PLANS[field.type](name, field)]
    if len(sensors) > MAX_SENSORS:
        raise UsageError(f"config: `fields` asks for {len(sensors)} sensors, over the limit of {MAX_SENSORS}")
    return _with_cues(sensors) if config.model.fusion == "tempered" else sensors


def _with_cues(sensors: list[SensorSpec]) -> list[SensorSpec]:
    """A peak needs counts of events, and a length counts of tokens. Named models are left as they are."""
    columns = count(len(sensors))
    return [
        sensor._replace(cue="length" if sensor.kind == "multinomial" else "peak", cue_column=next(columns))
        if sensor.settings.type in ("text", "tokens") and not sensor.settings.models
        else sensor
        for sensor in sensors
    ]


def _named(kind: str, feature: Feature, field: Field) -> SensorSpec:
    """Categorical is Multinomial with one token in each event."""
    return SensorSpec(kind, "multinomial" if kind == "categorical" else kind, feature, field)


def _text(name: str, field: Field) -> Iterator[SensorSpec]:
    for kind in field.models or ("multinomial", "bernoulli"):
        yield _named(kind, Feature(name, "words", (1,)), field)
    longest = field.word_ngrams or (1 if field.models else _DEFAULT_WORD_NGRAMS)
    for length in range(2, longest + 1):
        yield SensorSpec(_WORD_NGRAMS[length], "multinomial", Feature(name, "words", (length,)), field)
    characters = field.character_ngrams
    if characters is None and not field.models:
        characters = _DEFAULT_CHARACTER_NGRAMS
    if characters:
        yield SensorSpec("characters", "multinomial", Feature(name, "characters", (characters,)), field)


def _tokens(name: str, field: Field) -> Iterator[SensorSpec]:
    for kind in field.models or ("multinomial", "bernoulli"):
        yield _named(kind, Feature(name, "tokens"), field)


def _category(name: str, field: Field) -> Iterator[SensorSpec]:
    for kind in field.models or ("categorical",):
        yield _named(kind, Feature(name, "category"), field)


def _number(name: str, field: Field) -> Iterator[SensorSpec]:
    has_own_bins = bool(field.bins_per_octave or field.bin_width or field.standardise)
    for kind in field.models or ("gaussian", "linear", "categorical" if has_own_bins else "bins"):
        if kind in ("gaussian", "linear"):
            yield _named(kind, Feature(name, "number"), field)
        elif kind == "bins":
            yield SensorSpec(kind, "tree", Feature(name, "nested_bins"), field)
        else:
            sizes = (field.bins_per_octave or 0,) if has_own_bins else _DEFAULT_BINS_PER_OCTAVE[kind]
            yield _named(kind, Feature(name, "bins", sizes), field)


def _posterior(name: str, field: Field) -> Iterator[SensorSpec]:
    yield _named("posterior", Feature(name, "posterior"), field)


_PLANS = {"text": _text, "tokens": _tokens, "category": _category, "number": _number, "posterior": _posterior}
