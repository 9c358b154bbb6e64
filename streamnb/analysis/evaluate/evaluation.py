"""Prequential (test, then train) evaluation of a file, beside the baselines and variants of the config."""

from collections.abc import Iterator
from itertools import chain
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from streamnb.analysis.data.delay import config_for_delay, delay_labels
from streamnb.analysis.data.example_file import ExampleFile
from streamnb.analysis.data.row_counts import RowCounts
from streamnb.analysis.evaluate.embedding_cost import EmbeddingReport, embedding_report
from streamnb.analysis.evaluate.rate_findings import RateFindings
from streamnb.analysis.evaluate.scores import QualityScores, ThresholdRow
from streamnb.analysis.evaluate.tenants import ScoresByTenant, TenantGroup, tenant_groups
from streamnb.analysis.evaluate.trial import ReferenceScores, Trial
from streamnb.analysis.reservoir import Reservoir
from streamnb.config import Config
from streamnb.engine.codec.decoding import Decoder
from streamnb.engine.records import Batch
from streamnb.fields import FieldType
from streamnb.fields.counted import CountedField, ModelKind
from streamnb.model.model import Model
from streamnb.model.spec import embedded_fields, without_embeddings, without_tenants
from streamnb.model.steps import Floats, Integers

# The most telling words are looked for in a sample of the messages.
MAX_WORD_SAMPLE_MESSAGES = 5_000
MAX_WORD_SAMPLE_BYTES = 8 * 2**20
WORDS_PER_CLASS = 12

Words = dict[str, dict[str, list[tuple[str, float]]]]  # by field, then class


class Comparison(Struct):
    """The scores of one textbook model alone, and the fields that it could read."""

    fields: list[str]
    scores: QualityScores | None  # None where no field suits the model


class Evaluation(Struct):
    """The result of `evaluate`: all that the terminal, the JSON and the report show."""

    config: Config
    label_delay: int
    row_counts: RowCounts
    scores: QualityScores
    baselines: dict[str, ReferenceScores]
    sensors: dict[str, ReferenceScores]
    reference_examples: int  # the examples that the baselines, the sensors and ROC AUC cover
    label_changes: int
    fusion: dict[str, QualityScores]
    compare: dict[str, Comparison]
    thresholds: dict[str, list[ThresholdRow]]  # whatever the status
    curve: tuple[Integers, Floats]
    words: Words
    embedding: EmbeddingReport | None = None
    at_rate: RateFindings | None = None
    tenants: list[TenantGroup] = []  # with `input.tenant`
    ok_thresholds: dict[str, list[ThresholdRow]] = {}  # by the status `ok`, as `at_rate` counts


def evaluate(
    example_file: ExampleFile,
    label_delay: int = 0,
    *,
    compare: bool = False,
    words: bool = False,
    false_positive_rate: float | None = None,
) -> Evaluation:
    """Evaluate the config and its variants, each on its own engine, in one pass: the file may be a pipe."""
    config, batches = _delayed(example_file, label_delay)
    main = Trial(config, label_delay, with_sensors=True, with_verdicts=True)
    assert main.verdicts is not None
    other_fusion = "plain" if config.model.fusion == "tempered" else "tempered"
    other = Trial(replace(config, model=replace(config.model, fusion=other_fusion)), label_delay)
    kinds: tuple[ModelKind, ...] = get_args(ModelKind) if compare else ()
    singles = {kind: Trial(single, label_delay) for kind in kinds if (single := _single_model(config, kind))}
    unembedded = [Trial(without_embeddings(config), label_delay)] if embedded_fields(config) else []
    # Its engine still reads each event's tenant, but its model has none.
    shared = Trial(config, label_delay, model=Model(without_tenants(config))) if config.input.tenant else None
    by_tenant = ScoresByTenant(), ScoresByTenant()
    row_counts, texts = RowCounts(counts=example_file.counts), 0
    messages: Reservoir[bytes] = Reservoir(MAX_WORD_SAMPLE_MESSAGES, MAX_WORD_SAMPLE_BYTES)
    for batch in chain(batches, [None]):
        outcome = main.process(batch)
        row_counts.add(outcome)
        texts += outcome.tally.embedded.total()
        for trial in (other, *singles.values(), *unembedded):
            trial.process(batch)
        if shared:
            by_tenant[0].add(outcome)
            by_tenant[1].add(shared.process(batch))
        if words and batch is not None:
            for message in map(batch.values.__getitem__, outcome.rows):
                assert isinstance(message, bytes)
                messages.offer(message, len(message))
    row_counts.require_examples(config)
    scores = main.scores()
    compared = {
        kind: Comparison(list(trial.engine.config.fields), trial.scores()) for kind, trial in singles.items()
    }
    at_rate = None
    if false_positive_rate:
        rates = main.verdicts.holding(false_positive_rate, main.classes)
        at_rate = RateFindings(false_positive_rate, rates, example_file.config)
    return Evaluation(
        config=example_file.config,
        label_delay=label_delay,
        row_counts=row_counts,
        scores=scores,
        baselines=main.baselines(),
        sensors=main.sensors_alone(),
        reference_examples=main.reference_examples,
        label_changes=main.label_changes,
        fusion={config.model.fusion: scores, other_fusion: other.scores()},
        compare={kind: compared.get(kind, Comparison([], None)) for kind in sorted(kinds)},
        thresholds={name: main.accumulator.thresholds(index) for index, name in enumerate(main.classes)},
        curve=main.curve.points(),
        words=_telling_words(config, main.engine.model, messages.in_order()) if words else {},
        embedding=embedding_report(
            main.engine.embeddings, unembedded[0].scores(), texts / max(row_counts.events, 1)
        )
        if unembedded
        else None,
        at_rate=at_rate,
        tenants=tenant_groups(*by_tenant) if shared else [],
        ok_thresholds=main.verdicts.thresholds(main.classes),
    )


def _delayed(example_file: ExampleFile, delay_rows: int) -> tuple[Config, Iterator[Batch]]:
    config = replace(example_file.config, output=replace(example_file.config.output, explain="none", copy=()))
    if not delay_rows:
        return config, example_file.batches
    first = next(example_file.batches, Batch())
    config = config_for_delay(config, delay_rows, first)
    return config, delay_labels(chain([first], example_file.batches), config, delay_rows)


def _single_model(config: Config, kind: ModelKind) -> Config | None:
    """The textbook model of one kind, on the fields that it can read."""
    fields: dict[str, FieldType] = {
        name: field.with_only_model(kind)
        for name, field in config.fields.items()
        if isinstance(field, CountedField) and kind in field.MODELS
    }
    plain = replace(config.model, fusion="plain")
    return replace(without_tenants(config), fields=fields, model=plain) if fields else None


def _telling_words(config: Config, model: Model, messages: list[bytes]) -> Words:
    columns = Decoder(config, config.limits.message_bytes).decode(messages).columns
    found = {
        part: model.telling_words(part, [value for value in column if value], WORDS_PER_CLASS)
        for name, field in config.fields.items()
        for part, column in field.split(name, columns[name]).items()
        if field.parts(name)[part].HAS_WORDS
    }
    return {name: words for name, words in found.items() if any(words.values())}
