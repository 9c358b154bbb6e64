"""Test, then train: a file through the engine, beside the baselines and the other ways of running it."""

from collections.abc import Iterator
from itertools import chain
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from streamnb.analysis.data.delay import config_for_delay, delay_labels
from streamnb.analysis.data.intake import Intake
from streamnb.analysis.data.reading import Reading
from streamnb.analysis.evaluate.scores import Quality, ThresholdRow
from streamnb.analysis.evaluate.trial import Rival, Trial
from streamnb.analysis.reservoir import Reservoir
from streamnb.config import Config
from streamnb.config.fields import MODELS_BY_TYPE, ModelKind
from streamnb.engine.codec.decoding import Decoder
from streamnb.engine.records import Batch
from streamnb.model.model import Model
from streamnb.model.steps import Floats, Integers

# The most telling words are looked for in a sample of the messages.
MAX_WORD_SAMPLE_MESSAGES = 5_000
MAX_WORD_SAMPLE_BYTES = 8 * 2**20
WORDS_PER_CLASS = 12

Words = dict[str, dict[str, list[tuple[str, float]]]]  # by field, then class


class Comparison(Struct):
    fields: list[str]
    scores: Quality | None  # None where no field suits the model


class Evaluation(Struct):
    config: Config
    label_delay: int
    intake: Intake
    scores: Quality
    baselines: dict[str, Rival]
    sensors: dict[str, Rival]
    recalled: int  # the examples that the baselines, the sensors and ROC AUC cover
    label_changes: int
    fusion: dict[str, Quality]
    compare: dict[str, Comparison]
    thresholds: dict[str, list[ThresholdRow]]
    curve: tuple[Integers, Floats]
    words: Words


def evaluate(
    reading: Reading, label_delay: int = 0, *, compare: bool = False, words: bool = False
) -> Evaluation:
    """In one pass, since the file may be a pipe. Every variant has an engine of its own."""
    config, batches = _delayed(reading, label_delay)
    main = Trial(config, label_delay, with_sensors=True)
    other_fusion = "plain" if config.model.fusion == "tempered" else "tempered"
    other = Trial(replace(config, model=replace(config.model, fusion=other_fusion)), label_delay)
    kinds: tuple[ModelKind, ...] = get_args(ModelKind) if compare else ()
    singles = {kind: Trial(single, label_delay) for kind in kinds if (single := _single_model(config, kind))}
    intake = Intake()
    messages: Reservoir[bytes] = Reservoir(MAX_WORD_SAMPLE_MESSAGES, MAX_WORD_SAMPLE_BYTES)
    for batch in chain(batches, [None]):
        outcome = main.process(batch)
        intake.add(outcome)
        for trial in (other, *singles.values()):
            trial.process(batch)
        if words and batch is not None:
            for message in map(batch.values.__getitem__, outcome.rows):
                assert isinstance(message, bytes)
                messages.offer(message, len(message))
    intake.require_examples(config)
    scores = main.scores()
    compared = {
        kind: Comparison(list(trial.engine.config.fields), trial.scores()) for kind, trial in singles.items()
    }
    return Evaluation(
        config=reading.config,
        label_delay=label_delay,
        intake=intake,
        scores=scores,
        baselines=main.baselines(),
        sensors=main.sensors_alone(),
        recalled=main.recalled,
        label_changes=main.label_changes,
        fusion={config.model.fusion: scores, other_fusion: other.scores()},
        compare={kind: compared.get(kind, Comparison([], None)) for kind in sorted(kinds)},
        thresholds={name: main.board.thresholds(index) for index, name in enumerate(main.classes)},
        curve=main.curve.points(),
        words=_telling_words(config, main.engine.model, messages.in_order()) if words else {},
    )


def _delayed(reading: Reading, delay_rows: int) -> tuple[Config, Iterator[Batch]]:
    config = replace(reading.config, output=replace(reading.config.output, explain="none"))
    if not delay_rows:
        return config, reading.batches
    first = next(reading.batches, Batch())
    config = config_for_delay(config, delay_rows, first)
    return config, delay_labels(chain([first], reading.batches), config, delay_rows)


def _single_model(config: Config, kind: ModelKind) -> Config | None:
    """The textbook model of one kind, on the fields that it can read."""
    fields = {
        name: replace(field, models=(kind,), tfidf=field.tfidf if kind == "multinomial" else None)
        for name, field in config.fields.items()
        if kind in MODELS_BY_TYPE.get(field.type, ())
    }
    return replace(config, fields=fields, model=replace(config.model, fusion="plain")) if fields else None


def _telling_words(config: Config, model: Model, messages: list[bytes]) -> Words:
    columns = Decoder(config, config.limits.message_bytes).decode(messages).columns
    found = {
        name: model.telling_words(name, [value for value in columns[name] if value], WORDS_PER_CLASS)
        for name, field in config.fields.items()
        if field.type in ("text", "tokens")
    }
    return {name: words for name, words in found.items() if any(words.values())}
