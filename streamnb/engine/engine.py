"""The engine: the one path from records to predictions, for files, Kafka, HTTP and evaluation alike."""

import math
import sys
import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from streamnb.config import Config
from streamnb.config.keys import VALUE
from streamnb.config.settings import Limits
from streamnb.embedding import SHARED_LIBRARY, ModelLibrary, require_extra
from streamnb.engine.classes import ClassIndex
from streamnb.engine.codec.copying import EventCopier
from streamnb.engine.codec.decoding import Decoded, Decoder, Unread
from streamnb.engine.codec.mismatches import no_fields_error
from streamnb.engine.codec.rendering import Renderer, split_segments
from streamnb.engine.embeddings import Embeddings
from streamnb.engine.faults import FaultFinder, Faults, marked, may_be_a_records
from streamnb.engine.join.plan import Evaluations, Plan, split_at_new_classes
from streamnb.engine.join.planner import JoinPlanner
from streamnb.engine.join.store import JoinStore
from streamnb.engine.packing import pack
from streamnb.engine.prequential import evaluate_predictions, keep_published, prediction_links
from streamnb.engine.records import Answer, Batch, EngineSizes, LabelledPredictions, Links, Origin, Outcome
from streamnb.engine.replaying import pack_decoded
from streamnb.engine.table import ID, LEARNED, TENANT, FieldColumns, RowTable
from streamnb.engine.updates import ModelUpdates, count_updates, read_updates
from streamnb.engine.vector_lengths import VectorLengths
from streamnb.errors import BadMessageError, RecordError
from streamnb.model.model import Model, warm_up_explanations
from streamnb.model.model import warm_up as warm_up_model
from streamnb.model.spec import embedded_fields, without_embeddings
from streamnb.model.steps import SCORE, Columns, Integers, Scores, Steps

_Arrays = TypeVar("_Arrays", LabelledPredictions, Links)


class Engine:
    """Decodes records, joins labels to their events, runs the model, and renders the predictions.

    The results do not depend on how the records are cut into batches.

    `learn=False` freezes the model. `separate_labels` says that labels have a source of their own. `detail`
    adds every sensor's posterior to `Outcome.scores`. `track_changes` keeps the changelogs' entries, for
    `take_updates` and `store.take_entries`. `library` opens the sentence models of `embed` fields.
    `packs_batches` fills in `Outcome.packed_batch`.
    """

    def __init__(
        self,
        config: Config,
        model: Model | None = None,
        *,
        learn: bool = True,
        separate_labels: bool = False,
        detail: bool = False,
        track_changes: bool = False,
        library: ModelLibrary = SHARED_LIBRARY,
        packs_batches: bool = False,
    ) -> None:
        self.config = config
        self.model = Model(config) if model is None else model
        self.store = JoinStore(config, track_changes)
        self._learn = learn
        self._detail = detail
        self._packs_batches = packs_batches
        self._separate_labels = separate_labels
        self._finder = FaultFinder(config)
        self._decoder = Decoder(config, config.limits.message_bytes, separate_labels)
        self._fields = FieldColumns(config)
        self._classes = ClassIndex(config, self.model)
        self.embeddings = Embeddings(config, self.model, library)
        self._lengths = VectorLengths(config, self.model)
        self._planner = JoinPlanner(
            config,
            self.store,
            self._classes,
            epoch=self.model.epoch,
            learns=learn,
            separate_labels=separate_labels,
            keeps_all=detail,
            limits=[each for each in (self.embeddings, self._lengths) if each.fields],
        )
        self._renderer = Renderer(config, self.model.sensor_names)
        self._copier = EventCopier(config.output.copy, VALUE in config.fields) if config.output.copy else None
        self._posteriors = [name for name, field in config.fields.items() if field.type == "posterior"]
        self._updates = ModelUpdates() if track_changes else None
        self._lock = threading.Lock()  # other threads predict, and read the sizes and the store

    @property
    def lock(self) -> threading.Lock:
        """What another thread holds while it reads `store`."""
        return self._lock

    @property
    def learns(self) -> bool:
        return self._learn

    def process(self, batch: Batch, screen: bool = False) -> Outcome:
        """Score the events of a batch and apply its labels, in order.

        A record that fails while it is decoded or prepared becomes a dead letter, and changes nothing. One
        that fails later raises `RecordError`, unless the batch is screened: tried first on a scratch engine.
        """
        screened = marked(batch, self._screen(batch)) if screen or self.config.input.screen else batch
        decoded = self._finder.despite_faults(screened, self._prepare)
        reads_mail = self._planner.admission.reads_mail
        packed = pack_decoded(batch, decoded, reads_mail) if self._packs_batches else b""
        try:
            outcome = self._join(batch, decoded)
        except Exception as error:
            if not (may_be_a_records(error) and (faults := self._screen(screened))):
                raise
            row, fault = next(iter(faults.items()))
            raise RecordError(
                f"{batch.position(row)} cannot be used, and its batch was dropped: {fault.detail}. "
                "With `input.screen = true` such a record is a dead letter at once"
            ) from error
        outcome.packed_batch = packed
        return outcome

    def replay(self, batch: Batch, decoded: Decoded) -> None:
        """Process a batch again, from what `unpack_decoded` made of its `Outcome.packed_batch`."""
        self._join(batch, decoded)

    def finish(self) -> Outcome:
        """End a run that keeps no state: the labels that still wait become dead letters."""
        outcome = self._new_outcome()
        with self._lock:
            self._planner.reject_waiting_labels(outcome)
            outcome.classes = list(self._classes.names)
        return outcome

    def predict(self, message: bytes, explain: str | None = None) -> bytes:
        """Score one event and change nothing. Raises `BadMessageError`."""
        (answer,) = self.predict_many([message], explain)
        if isinstance(answer, BadMessageError):
            raise answer
        return answer

    def predict_many(self, messages: Sequence[bytes], explain: str | None = None) -> list[Answer]:
        """Score events and change nothing. One that cannot be used has its error in its place."""
        batch = Batch(messages)
        decoded = self._finder.despite_faults(batch, self._prepare_unlabelled)
        answers: dict[int, Answer] = dict(decoded.errors)
        for row, has_fields in enumerate(decoded.has_fields):
            if not has_fields and row not in answers:
                answers[row] = no_fields_error(self.config, batch, row)
        columns = self.embeddings.embed(decoded.columns)
        if explain == "tokens":  # outside the lock, so that the stream does not wait for the compiler
            warm_up_explanations()
        with self._lock:
            answers = self._lengths.errors(columns) | answers
            rows = [row for row in range(len(messages)) if row not in answers]
            predictions = self._predict(columns, rows, [decoded.given_ids[row] for row in rows], explain)
        if self._copier is not None:
            predictions = self._copier.add_events(predictions, batch, rows, Counter())
        answers.update(zip(rows, predictions, strict=True))
        return [answers[row] for row in range(len(messages))]

    def predict_stored(self, table: RowTable, explain: str) -> list[bytes]:
        """Score remembered events as the model is now, and change nothing."""
        with self._lock:
            return self._predict(self._columns(table), range(table.rows), table.column(ID), explain)

    def decode(self, values: Batch | Sequence[Any]) -> Decoded:
        """Decode messages as `process` would, and change nothing."""
        batch = values if isinstance(values, Batch) else Batch(values)
        return self._finder.despite_faults(batch, self._decoder.decode)

    def decode_stored(self, messages: Sequence[Any]) -> RowTable:
        """Decode messages that format 1 stored, whatever the size limit is now.

        Errors are ignored: a field added since may not fit an old message, and is then missing.
        """
        return self._fields.to_table(
            len(messages), Decoder(self.config, sys.maxsize).decode(messages).columns
        )

    def times_of(self, values: Batch | Sequence[Any]) -> list[float | None] | None:
        """Each message's own time, if it has one. None unless a time key is configured."""
        return self.decode(values).times

    def take_updates(self) -> bytes:
        """The model updates since the last call, encoded for the journal; empty if there were none."""
        if self._updates is None or not self._updates.actions:
            return b""
        updates, self._updates = self._updates, ModelUpdates()
        with self._lock:
            updates.forest_scale = self.model.take_forest_scale()
        return pack(updates)

    def replay_updates(self, data: bytes) -> None:
        """Apply the model updates that `take_updates` gave, on this replica or on another."""
        updates = read_updates(data, self.decode_stored)
        residuals = updates.row_residuals()
        with self._lock:
            for part in updates.steps(self._classes):
                for steps in split_at_new_classes(part, self._classes, self.model):
                    self.model.run(self._columns(updates.table), steps, residuals=residuals)
            self.model.offer_forest_scale(updates.forest_scale)

    def sizes(self) -> EngineSizes:
        """The present sizes of the model and the join store. Any thread may call it."""
        with self._lock:
            return EngineSizes(self.model.sizes(), *self.store.sizes())

    def _predict(
        self, columns: Columns, rows: Sequence[int], ids: list[Any], explain: str | None
    ) -> list[bytes]:
        explain, count = explain or self.config.output.explain, len(rows)
        if not count:
            return []
        steps = Steps(*np.array([rows, [SCORE] * count, [-1] * count, [0] * count]))
        scores = self._run(columns, steps, explain)
        (segment,) = split_segments(scores, self.model.classes)
        return self._renderer.render(ids, scores, segment, explain, Counter()).predictions

    def _prepare(self, batch: Batch, unread: Unread | None = None) -> Decoded:
        """The work on a batch that comes before any change."""
        decoded = self._decoder.decode(batch, unread or self._planner.admission.unread(batch.origins))
        with self._lock:
            self.model.prepare(decoded.columns)
        return decoded

    def _prepare_unlabelled(self, batch: Batch) -> Decoded:
        return self._prepare(batch, Unread(labels=[True] * len(batch.values)))

    def _join(self, batch: Batch, decoded: Decoded) -> Outcome:
        if self.embeddings.fields:
            decoded.embedding_bytes = self.embeddings.row_bytes(decoded.columns)
            self.embeddings.allow(batch.embedding_seconds)
        outcome = self._new_outcome()
        with self._lock:
            self._planner.join(batch, decoded, outcome, lambda plan: self._execute(plan, decoded, outcome))
            outcome.classes = list(self._classes.names)
        for name in self._posteriors:
            if shares := next(filter(None, decoded.columns[name]), None):
                outcome.posterior_classes[name] = list(shares)
        if self._copier is not None:
            outcome.predictions = self._copier.add_events(
                outcome.predictions, batch, outcome.rows, outcome.tally.not_copied
            )
        return outcome

    def _screen(self, batch: Batch) -> Faults:
        """The records that make a new engine fail."""

        def attempt(part: Batch) -> None:
            config = without_embeddings(self.config)  # a sentence model's fault is never a record's
            scratch = Engine(config, separate_labels=self._separate_labels, track_changes=True)
            scratch._decoder = self._decoder
            for each in (self._finder.examples, replace(part, work_bytes=math.inf)):
                scratch._join(each, scratch._finder.despite_faults(each, scratch._prepare))

        return self._finder.find(batch, attempt)

    def _new_outcome(self) -> Outcome:
        return Outcome(links=Links(*np.empty((3, 0), np.int64)) if self._detail else None)

    def _columns(self, table: RowTable) -> Columns:
        columns = self._fields.of(table)
        return {**columns, **self.embeddings.of(table)} if self.embeddings.fields else columns

    def _execute(self, plan: Plan, decoded: Decoded, outcome: Outcome) -> None:
        """Run a plan's steps on the model, and add the results to the outcome."""
        if outcome.links is not None:
            outcome.links = _joined(outcome.links, prediction_links(plan, len(outcome.rows)))
        if self.embeddings.fields:  # not the earlier rows: they are unlearned just as they were learned
            used = np.unique(plan.steps.rows[plan.steps.rows < plan.arrivals])
            self.embeddings.fill(plan.table, used.tolist(), outcome.tally.embedded)
        columns, rows = self._columns(plan.table), plan.event_rows.tolist()
        batch_rows = (plan.event_rows + plan.first_row).tolist() if plan.first_row else rows
        ids = decoded.given_ids
        ids = ids if len(rows) == len(ids) else list(map(ids.__getitem__, batch_rows))
        start = 0
        for steps in split_at_new_classes(plan.steps, self._classes, self.model):
            scores = self._run(columns, steps, self.config.output.explain, plan.residuals)
            if self._updates is not None and scores.residuals is not None:
                self._updates.add_residuals(steps, scores.residuals)
            scored = slice(start, start := start + len(scores.statuses))
            self._publish(plan.table, scores, rows[scored], ids[scored], outcome)
        outcome.rows += batch_rows
        if plan.has_updates:
            self._note_updates(plan, outcome)
        if plan.evaluations is not None:
            self._evaluate(plan.table, plan.evaluations, outcome)

    def _evaluate(self, table: RowTable, evaluations: Evaluations, outcome: Outcome) -> None:
        labelled = evaluate_predictions(table, evaluations, self._classes)
        if self.config.labels.assumes:
            outcome.real_hits += (labelled.labels == labelled.predictions)[~labelled.is_assumed].tolist()
            labelled = labelled.where(~evaluations.confirms)
        if self._detail and self.config.input.tenant:
            rows = evaluations.rows[~evaluations.confirms].tolist()
            outcome.labelled_tenants += map(table.column(TENANT).__getitem__, rows)
        outcome.labelled_predictions = _joined(outcome.labelled_predictions, labelled)

    def _run(self, columns: Columns, steps: Steps, explain: str, residuals: Integers | None = None) -> Scores:
        opinions = self._detail or explain != "none"
        return self.model.run(
            columns,
            steps,
            opinions=opinions,
            tokens=explain == "tokens",
            frozen=not self._learn,
            residuals=residuals,
        )

    def _publish(
        self, table: RowTable, scores: Scores, rows: list[int], ids: list[Any], outcome: Outcome
    ) -> None:
        """Render the predictions, and store each in its event's row for when the label comes."""
        explain, counts = self.config.output.explain, outcome.tally.predictions
        for segment in split_segments(scores, self.model.classes):
            rendered = self._renderer.render(ids, scores, segment, explain, counts)
            outcome.predictions += rendered.predictions
            keep_published(table, rows[segment.rows], segment.names, segment.probabilities, rendered.statuses)
        if self.config.http.review:  # only a lookup reads it
            table.put(LEARNED, rows, scores.learned.tolist())
        outcome.scores.append(scores)

    def _note_updates(self, plan: Plan, outcome: Outcome) -> None:
        """Count the examples learned and unlearned, by class, and keep them for the journal."""
        count_updates(plan.steps, self._classes, outcome.tally)
        if self._updates is not None:
            self._updates.add(plan.table, plan.steps, plan.versions, self._classes)


def _joined(first: _Arrays, second: _Arrays) -> _Arrays:
    if not any(map(len, first)):
        return second
    joined: list[Any] = list(map(np.concatenate, zip(first, second, strict=True)))
    return type(first)(*joined)


def warm_up(config: Config) -> None:
    """Compile, or load from the cache, every kernel that this config needs."""
    warm_up_model(config)
    if embedded_fields(config):
        require_extra()  # which revision to load is known only once the stored model is
    engine = Engine(replace(without_embeddings(config), limits=Limits()))
    label = next(iter(config.model.class_names), "a")
    for number in (1, 2):  # the second has a prediction to evaluate
        event = {**dict.fromkeys(config.fields), config.input.id: number, config.input.label: label}
        engine.process(Batch([msgspec.json.encode(event)], [Origin("")], [1], [1.0], 1.0))
    engine.process(Batch(now=1.0))
    engine.store.remembers(["1"])
    records = engine.store.shards[0].records
    records.index_loaded()
    records.reserve(2**12)  # enough to make the index grow
    engine.finish()
