"""The engine: the one path from records to predictions, for files, Kafka, HTTP and evaluation alike."""

import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from streamnb.config import Config
from streamnb.engine.classes import ClassIndex
from streamnb.engine.codec.decoding import Decoded, Decoder, no_fields_error
from streamnb.engine.codec.rendering import Renderer, split_segments
from streamnb.engine.join.plan import ModelUpdate, Plan, scored_rows, split_at_new_classes
from streamnb.engine.join.planner import JoinPlanner
from streamnb.engine.join.store import WAITING, JoinStore
from streamnb.engine.join.upsert import LabelUpserter
from streamnb.engine.prequential import evaluate_predictions, keep_published, prediction_links
from streamnb.engine.records import Batch, Changes, EngineSizes, Outcome, PartitionProgress, Remembered
from streamnb.model.model import Model
from streamnb.model.steps import SCORE, Columns, Scores, Steps


class Engine:
    """Decodes records, joins labels to their events, runs the model, and renders the predictions.

    The results do not depend on how the records are cut into batches.

    `learn=False` freezes the model. `separate_labels` says that labels have a source of their own. `detail`
    adds every sensor's posterior to `Outcome.scores`. `track_changes` is needed by `take_changes`.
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
    ) -> None:
        self.config = config
        self.model = Model(config) if model is None else model
        self._learn = learn
        self._detail = detail
        self._decoder = Decoder(config, config.limits.message_bytes)
        # A stored message must stay readable even if the size limit has since been lowered.
        self._stored_decoder = Decoder(config, sys.maxsize)
        self._classes = ClassIndex(config, self.model.classes)
        self._store = JoinStore(track_changes)
        upserter = LabelUpserter(self._store, self._classes, self.model.epoch, learn)
        self._planner = JoinPlanner(config, self._store, self._classes, upserter, separate_labels)
        self._renderer = Renderer(config, self.model.sensor_names)
        self._updates: list[ModelUpdate] | None = [] if track_changes else None
        self._lock = threading.Lock()  # `predict` and `sizes` are called from other threads

    def process(self, batch: Batch) -> Outcome:
        """Score the events of a batch and apply its labels, in order."""
        decoded = self._decoder.decode(batch.values)
        with self._lock:
            return self._execute(self._planner.plan(batch, decoded), decoded.columns, decoded.given_ids)

    def finish(self) -> Outcome:
        """End a run that keeps no state: the labels that still wait become dead letters."""
        plan = Plan()
        with self._lock:
            self._planner.window.reject_waiting_labels(plan)
            return self._execute(plan, {}, [])

    def predict(self, message: bytes, explain: str | None = None) -> bytes:
        """Score one event and change nothing. Raises `BadMessageError`."""
        decoded = self._decoder.decode([message])
        if decoded.errors:
            raise decoded.errors[0]
        if not decoded.has_fields[0]:
            raise no_fields_error(message, list(self.config.fields))
        explain = explain or self.config.output.explain
        plan = Plan([message])
        plan.steps += (0, SCORE, -1, 0)
        with self._lock:
            scores = self._run(decoded.columns, plan.as_steps(), explain)
            (segment,) = split_segments(scores, self.model.classes)
        return self._renderer.render(decoded.given_ids, scores, segment, explain, Counter())[0]

    def decode(self, values: Sequence[Any]) -> Decoded:
        """Decode messages as `process` would, and change nothing."""
        return self._decoder.decode(values)

    def remembered_ids(self) -> list[str]:
        """The ids of the events that a label can still find, oldest first."""
        return [key for key, record in self._store.by_id.items() if key and record.state != WAITING]

    def times_of(self, values: Sequence[Any]) -> list[float | None] | None:
        """Each message's own time, if it has one. None unless a time key is configured."""
        return self._decoder.decode(values).times

    def take_changes(self) -> Changes:
        """The model updates and the changed join records since the last call, encoded for storage."""
        updates = b""
        if self._updates:
            updates = msgspec.msgpack.encode(self._updates)
            self._updates.clear()
        return Changes(updates, self._store.take_changes())

    def replay_updates(self, updates: bytes) -> None:
        """Apply the model updates that `take_changes` gave, on this replica or on another."""
        with self._lock:
            plan = Plan.from_updates(updates, self._classes)
            columns = self._with_earlier_messages({}, plan)
            for steps in split_at_new_classes(plan.as_steps(), self._classes, self.model):
                self.model.run(columns, steps)

    def partition_progress(self, shards: Iterable[int]) -> dict[int, PartitionProgress]:
        """The stream time and the floor of each of these shards, to be stored with the join records."""
        return self._store.partition_progress(shards)

    def dump_remembered(self) -> Iterator[Remembered]:
        """Encode all remembered events and waiting labels."""
        return self._store.dump()

    def load_remembered(
        self, parts: Iterable[bytes], partition_progress: Mapping[int, PartitionProgress]
    ) -> None:
        """Restore the join. Call it once, on a new engine, with each shard's parts in the order written."""
        self._store.load(parts, partition_progress)
        self._planner.window.resume()

    def sizes(self) -> EngineSizes:
        """The present sizes of the model and the join store. Any thread may call it."""
        with self._lock:
            store, window_seconds = self._store, self._planner.window.effective_seconds
            return EngineSizes(
                self.model.sizes(), store.events, store.waiting_labels, store.size_bytes, window_seconds
            )

    def _execute(self, plan: Plan, columns: Columns, ids: list[Any]) -> Outcome:
        """Run a plan's steps on the model, and gather the outcome."""
        outcome = Outcome(dead_letters=plan.dead_letters, tally=plan.tally)
        if plan.steps or plan.array_steps:
            steps = plan.as_steps()
            columns = self._with_earlier_messages(columns, plan)
            for run in split_at_new_classes(steps, self._classes, self.model):
                scores = self._run(columns, run, self.config.output.explain)
                self._publish(plan, scores, scored_rows(run).tolist(), ids, outcome)
            plan.count_updates(steps, self._classes)
            if self._updates is not None:
                self._updates += plan.updates(steps, self._classes)
        outcome.labelled_predictions = evaluate_predictions(plan, self._classes)
        outcome.classes = list(self._classes.names)
        outcome.links = prediction_links(plan) if self._detail else None
        return outcome

    def _with_earlier_messages(self, columns: Columns, plan: Plan) -> Columns:
        """The batch's columns, followed by rows for the remembered messages that the plan uses."""
        if not plan.earlier_messages:
            return columns
        # Errors are ignored: a field added since may not fit an old message, and is then missing.
        earlier = self._stored_decoder.decode(plan.earlier_messages).columns
        return {name: [*columns.get(name, ()), *column] for name, column in earlier.items()}

    def _run(self, columns: Columns, steps: Steps, explain: str) -> Scores:
        opinions = self._detail or explain != "none"
        return self.model.run(
            columns, steps, opinions=opinions, tokens=explain == "tokens", frozen=not self._learn
        )

    def _publish(self, plan: Plan, scores: Scores, rows: list[int], ids: list[Any], outcome: Outcome) -> None:
        """Render the predictions, and store each with its event for when the label comes."""
        records = plan.scored[len(outcome.rows) : len(outcome.rows) + len(rows)]
        scored_ids = ids if len(rows) == len(ids) else list(map(ids.__getitem__, rows))
        explain, counts = self.config.output.explain, plan.tally.predictions
        for segment in split_segments(scores, self.model.classes):
            outcome.predictions += self._renderer.render(scored_ids, scores, segment, explain, counts)
            keep_published(records[segment.rows], segment.names, segment.probabilities)
        outcome.rows += rows
        outcome.scores.append(scores)
