"""The label join, record by record: it updates the join store and plans the model steps."""

from collections.abc import Sequence

from msgspec import UNSET, UnsetType

from streamnb.config import Config
from streamnb.engine.classes import ClassIndex
from streamnb.engine.codec.decoding import Decoded, no_fields_error
from streamnb.engine.join.new_events import NewEventsPlanner
from streamnb.engine.join.plan import Plan
from streamnb.engine.join.store import WAITING, JoinRecord, JoinStore, fixed_record_bytes
from streamnb.engine.join.upsert import LabelUpserter
from streamnb.engine.join.window import MAX_CLOCK_SKEW_SECONDS, Window
from streamnb.engine.records import Batch, DeadLetter, Origin, Unreadable
from streamnb.errors import BadMessageError
from streamnb.model.steps import SCORE

_SKIPPED = ("tombstone", "ignored_label")


class JoinPlanner:
    """Turns a decoded batch into a `Plan`. A late label finds its event in `_take_label`."""

    def __init__(
        self,
        config: Config,
        store: JoinStore,
        classes: ClassIndex,
        upserter: LabelUpserter,
        separate_labels: bool,
    ) -> None:
        self.window = Window(config, store, upserter)
        self._config = config
        self._store = store
        self._classes = classes
        self._upserter = upserter
        self._ignores_inline = separate_labels and not config.labels.inline
        learns_inline = upserter.learns and not self._ignores_inline
        self._new_events = NewEventsPlanner(store, self.window, classes, upserter.epoch, learns_inline)

    def plan(self, batch: Batch, decoded: Decoded) -> Plan:
        """Plan a batch. The join store changes now, and the model only when the plan is run."""
        return self._new_events.plan(batch, decoded) or self._plan_by_record(batch, decoded)

    def _plan_by_record(self, batch: Batch, decoded: Decoded) -> Plan:
        plan = Plan(batch.values)
        store, window = self._store, self.window
        if batch.idle_seconds and not batch.values and decoded.times is None:
            self._pass_idle_time(plan, batch)
        latest_plausible = batch.now + MAX_CLOCK_SKEW_SECONDS
        times: Sequence[float | None] = batch.times if decoded.times is None else decoded.times
        for row, (origin, time) in enumerate(zip(batch.origins, times, strict=True)):
            try:
                label = self._check(plan, decoded, row, origin)
            except BadMessageError as error:
                _reject(plan, batch, row, error)
                continue
            if time is not None and store.stream_time < time <= latest_plausible:
                window.advance(plan, time)
            if decoded.has_fields[row] and not origin.is_labels:
                self._take_event(plan, batch, decoded, row, label)
            elif label is not UNSET:
                self._take_label(plan, batch, decoded, row, label)
            window.enforce_cap(plan)
        return plan

    def _pass_idle_time(self, plan: Plan, batch: Batch) -> None:
        """Advance stream time by the time waited. Jumping to the present would expire replayed records."""
        time = min(self._store.stream_time + batch.idle_seconds, batch.now)
        if time > self._store.stream_time:
            self.window.advance(plan, time)

    def _check(self, plan: Plan, decoded: Decoded, row: int, origin: Origin) -> str | UnsetType | None:
        """Return the record's label, or raise `BadMessageError`. Nothing is stored before this has passed."""
        if row in decoded.errors:
            raise decoded.errors[row]
        label, has_fields = decoded.labels[row], decoded.has_fields[row]
        if label is UNSET:
            if origin.is_labels:
                raise BadMessageError("no_label", f"a label needs the key `{self._config.input.label}`")
            if not has_fields:
                raise no_fields_error(plan.messages[row], list(self._config.fields))
            return UNSET
        if self._ignores_inline and not origin.is_labels:
            if label is not None or not has_fields:
                plan.tally.labels["ignored"] += 1
            if not has_fields:
                raise BadMessageError("ignored_label", "labels are taken from --labels alone")
            return UNSET
        if decoded.ids[row] is None and (not has_fields or (label is None and origin.is_labels)):
            detail = f"a label needs the key `{self._config.input.id}`, or the fields of its event"
            raise BadMessageError("no_id", detail)
        if label is not None:
            self._classes.check(label)
        return label

    def _take_event(
        self, plan: Plan, batch: Batch, decoded: Decoded, row: int, label: str | UnsetType | None
    ) -> None:
        """Score and remember an event, and apply its own label or one that waited for it."""
        event_id = decoded.ids[row]
        if event_id is None:
            event_id = _default_id(batch, row)
            decoded.given_ids[row] = event_id or batch.offsets[row]
        plan.steps += (row, SCORE, -1, 0)
        known = self._store.by_id.get(event_id)
        if known is not None and known.state != WAITING:
            plan.scored.append(None)  # its first prediction is the one that is evaluated
            if isinstance(label, str):
                self._upserter.label(plan, known, label)
            return
        record = self._new_record(plan, batch, row, event_id)
        plan.scored.append(record)
        if known is not None:
            label = self._resolve_early_label(plan, known, record, label)
        # An event that no label can name is worth keeping only until a class is assumed for it.
        if event_id is not None or (self.window.assumes and not isinstance(label, str)):
            self.window.remember(record)
        if isinstance(label, str):
            self._upserter.label(plan, record, label, row)

    def _resolve_early_label(
        self, plan: Plan, waiting: JoinRecord, event: JoinRecord, label: str | UnsetType | None
    ) -> str | None:
        """Cancel a waiting label whose event has come, and return the label to apply.

        The event's own label wins, since it came later.
        """
        _count_if_other_partition(plan, waiting.shard, event.shard)
        if not isinstance(label, str):
            label = waiting.label
            try:
                if label is not None:
                    self._classes.check(label)  # classes may have filled up while it waited
            except BadMessageError as error:
                plan.reject(DeadLetter(error.reason, error.detail, waiting.position, waiting.message, None))
                label = None
        self._store.cancel(waiting)
        return label

    def _take_label(self, plan: Plan, batch: Batch, decoded: Decoded, row: int, label: str | None) -> None:
        """Apply a label to its remembered event, learn it from its own fields, or store it to wait."""
        event_id = decoded.ids[row]
        known = self._store.by_id.get(event_id)
        if known is not None and known.state != WAITING:
            _count_if_other_partition(plan, known.shard, batch.origins[row].partition or 0)
            if label is None:
                self._upserter.withdraw(plan, known, may_be_assumed=not self.window.is_due(known))
            else:
                self._upserter.label(plan, known, label)
            return
        if known is not None:
            self._store.cancel(known)
        record = self._new_record(plan, batch, row, event_id)
        if label is not None and decoded.has_fields[row]:
            record.evaluated = True  # there is no prediction to evaluate
            self._upserter.label(plan, record, label, row)
        else:
            plan.tally.labels["early"] += 1
            record.state, record.label, record.position = WAITING, label, _position(batch, row)
        if event_id is not None:
            self.window.remember(record)

    def _new_record(self, plan: Plan, batch: Batch, row: int, event_id: str | None) -> JoinRecord:
        message = plan.messages[row]
        size_bytes = fixed_record_bytes(len(self._classes.names)) + len(message) + len(event_id or "")
        shard = batch.origins[row].partition or 0
        self._store.next_number += 1
        return JoinRecord(
            event_id, shard, self._store.next_number - 1, self._store.stream_time, message, size_bytes
        )


def _position(batch: Batch, row: int) -> str:
    origin, offset = batch.origins[row], batch.offsets[row]
    return (
        f"{origin.name}:{offset}"
        if origin.partition is None
        else f"{origin.name}:{origin.partition}:{offset}"
    )


def _default_id(batch: Batch, row: int) -> str | None:
    """The id of an event that has none: its Kafka position. None in a file, as line numbers recur."""
    return None if batch.origins[row].partition is None else _position(batch, row)


def _count_if_other_partition(plan: Plan, one: int, other: int) -> None:
    if one != other:
        plan.tally.labels["other_partition"] += 1


def _reject(plan: Plan, batch: Batch, row: int, error: BadMessageError) -> None:
    value = batch.values[row]
    if value is None or error.reason in _SKIPPED:
        plan.tally.rejected[error.reason] += 1
    else:
        original = value.original if isinstance(value, Unreadable) else value
        plan.reject(DeadLetter(error.reason, error.detail, _position(batch, row), original, row))
