"""The one path from records to predictions, for files, Kafka, HTTP and evaluation alike."""

import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from streamnb.config import Config
from streamnb.engine.classes import ClassIndex
from streamnb.engine.codec.decoding import Decoded, Decoder, no_fields_error
from streamnb.engine.codec.rendering import Renderer, stretches
from streamnb.engine.join.plan import ModelUpdate, Plan, scored_rows, split_at_new_classes
from streamnb.engine.join.planner import Join
from streamnb.engine.join.store import WAITING, JoinStore
from streamnb.engine.join.upsert import Labeller
from streamnb.engine.prequential import judge, keep_published, link
from streamnb.engine.records import Batch, Changes, EngineSizes, Outcome, PartitionProgress, Remembered
from streamnb.model.model import Model
from streamnb.model.steps import SCORE, Columns, Scores, Steps


class Engine:
    """However the records are cut into batches, the results are the same.

    `learn=False` freezes the model. `separate_labels` says that labels have a source of their own.
    `detail` adds every sensor's opinion to `Outcome.scores`. `track_changes` is needed by `take_changes`.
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
        # What was once taken in must stay readable, whatever the limit has become.
        self._recall_decoder = Decoder(config, sys.maxsize)
        self._classes = ClassIndex(config, self.model.classes)
        self._memory = JoinStore(track_changes)
        labeller = Labeller(self._memory, self._classes, self.model.epoch, learn)
        self._join = Join(config, self._memory, self._classes, labeller, separate_labels)
        self._renderer = Renderer(config, self.model.sensor_names)
        self._lessons: list[ModelUpdate] | None = [] if track_changes else None
        self._lock = threading.Lock()  # `predict` and `sizes` are called from other threads

    def process(self, batch: Batch) -> Outcome:
        decoded = self._decoder.decode(batch.values)
        with self._lock:
            return self._carry_out(self._join.plan(batch, decoded), decoded.columns, decoded.given_ids)

    def finish(self) -> Outcome:
        """End a run that keeps no state: the labels that still wait become dead letters."""
        plan = Plan()
        with self._lock:
            self._join.window.give_up_waiting(plan)
            return self._carry_out(plan, {}, [])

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
            (stretch,) = stretches(scores, self.model.classes)
        return self._renderer.render(decoded.given_ids, scores, stretch, explain, Counter())[0]

    def decode(self, values: Sequence[Any]) -> Decoded:
        """The messages as `process` would read them. Nothing changes."""
        return self._decoder.decode(values)

    def remembered_ids(self) -> list[str]:
        """Of the events that a label can still find, oldest first."""
        return [key for key, entry in self._memory.by_id.items() if key and entry.state != WAITING]

    def times_of(self, values: Sequence[Any]) -> list[float | None] | None:
        """Each message's own time, if it has one. None unless a time key is configured."""
        return self._decoder.decode(values).times

    def take_changes(self) -> Changes:
        updates = b""
        if self._lessons:
            updates = msgspec.msgpack.encode(self._lessons)
            self._lessons.clear()
        return Changes(updates, self._memory.take_changes())

    def replay_updates(self, updates: bytes) -> None:
        """Learn what `take_changes` gave, on this replica or on another."""
        with self._lock:
            plan = Plan.from_lessons(updates, self._classes)
            columns = self._with_recalled({}, plan)
            for steps in split_at_new_classes(plan.as_steps(), self._classes, self.model):
                self.model.run(columns, steps)

    def partition_progress(self, shards: Iterable[int]) -> dict[int, PartitionProgress]:
        return self._memory.partition_progress(shards)

    def dump_remembered(self) -> Iterator[Remembered]:
        return self._memory.dump()

    def load_remembered(
        self, parts: Iterable[bytes], partition_progress: Mapping[int, PartitionProgress]
    ) -> None:
        """Once, on a fresh engine, with each shard's parts in the order in which they were written."""
        self._memory.load(parts, partition_progress)
        self._join.window.resume()

    def sizes(self) -> EngineSizes:
        with self._lock:
            memory, window_seconds = self._memory, self._join.window.effective_seconds
            return EngineSizes(
                self.model.sizes(), memory.events, memory.waiting_labels, memory.size_bytes, window_seconds
            )

    def _carry_out(self, plan: Plan, columns: Columns, ids: list[Any]) -> Outcome:
        outcome = Outcome(dead_letters=plan.dead_letters, tally=plan.tally)
        if plan.steps or plan.ready_steps:
            steps = plan.as_steps()
            columns = self._with_recalled(columns, plan)
            for run in split_at_new_classes(steps, self._classes, self.model):
                scores = self._run(columns, run, self.config.output.explain)
                self._publish(plan, scores, scored_rows(run).tolist(), ids, outcome)
            plan.count_lessons(steps, self._classes)
            if self._lessons is not None:
                self._lessons += plan.updates(steps, self._classes)
        outcome.labelled_predictions = judge(plan, self._classes)
        outcome.classes = list(self._classes.names)
        outcome.links = link(plan) if self._detail else None
        return outcome

    def _with_recalled(self, columns: Columns, plan: Plan) -> Columns:
        if not plan.recalled:
            return columns
        # Errors are passed over: a field added since may not fit an old message, and is then missing.
        recalled = self._recall_decoder.decode(plan.recalled).columns
        return {name: [*columns.get(name, ()), *column] for name, column in recalled.items()}

    def _run(self, columns: Columns, steps: Steps, explain: str) -> Scores:
        opinions = self._detail or explain != "none"
        return self.model.run(
            columns, steps, opinions=opinions, tokens=explain == "tokens", frozen=not self._learn
        )

    def _publish(self, plan: Plan, scores: Scores, rows: list[int], ids: list[Any], outcome: Outcome) -> None:
        entries = plan.scored[len(outcome.rows) : len(outcome.rows) + len(rows)]
        scored_ids = ids if len(rows) == len(ids) else list(map(ids.__getitem__, rows))
        explain, counts = self.config.output.explain, plan.tally.predictions
        for stretch in stretches(scores, self.model.classes):
            outcome.predictions += self._renderer.render(scored_ids, scores, stretch, explain, counts)
            keep_published(entries[stretch.rows], stretch.names, stretch.probabilities)
        outcome.rows += rows
        outcome.scores.append(scores)
