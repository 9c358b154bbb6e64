"""Looking up remembered events, by id or the latest first. Any thread may, and nothing is changed."""

import heapq
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET, Raw, Struct, UnsetType

from streamnb.class_names import class_key, key_among
from streamnb.engine.engine import Engine
from streamnb.engine.join.codes import LabelCodes
from streamnb.engine.join.index import NOT_FOUND, find_event
from streamnb.engine.join.record import ASSUMED, WAITING, new_records
from streamnb.engine.join.shard import Shard
from streamnb.engine.table import (
    ID,
    LEARNED,
    PUBLISHED,
    PUBLISHED_FLOAT,
    STATUS,
    TENANT,
    RowTable,
    field_column,
    published_classes,
)
from streamnb.model.steps import STATUSES, Integers

# A search holds the engine's lock for one step at a time.
STEP_RECORDS = 4096
STEP_BYTES = 2**18
MAX_SEARCH_STEPS = 32
MAX_FOUND_BYTES = 2**22

Cursor = Mapping[int, int]  # for each shard, the number below which a search goes on


class Published(Struct):
    """What is remembered of a published prediction."""

    id: str
    prediction: str | None
    probability: float | None
    probabilities: dict[str, float]
    status: str
    learned: int | UnsetType = UNSET  # not kept while lookups are off


class RememberedEvent(Struct):
    """An event as a lookup shows it."""

    id: str
    time: float | None
    event: dict[str, Any]
    prediction: Published | None  # None if only a label with its fields has come
    label: str | None
    assumed: bool
    tenant: str | UnsetType | None = UNSET  # only with `input.tenant`
    explanation: Raw | UnsetType = UNSET


class Search(NamedTuple):
    """What the events must have; None is anything."""

    status: str | None = None
    prediction: str | None = None
    tenant: str | None = None
    labelled: bool | None = None


class Found(NamedTuple):
    """The result of a search, newest first."""

    events: list[RememberedEvent]
    next: Cursor | None  # None if it reached the oldest event


class OtherShardError(Exception):
    """The id belongs to a shard that this replica does not have."""

    def __init__(self, shard: int) -> None:
        self.shard = shard


class _Stop(NamedTuple):
    """A place that the search of a shard has reached: at a match, or at the end of a step."""

    time: float
    shard: int
    number: int
    match: tuple[Any, RowTable, int] | None  # its record, and its row of a table


def look_up(engine: Engine, event_id: str) -> RememberedEvent | None:
    """The event with this id, explained by the model as it is now. None if it is not remembered."""
    with engine.lock:
        wanted, (owner,) = new_records([event_id], engine.store.shard_count)
        if (shard := engine.store.shards.get(owner)) is None:
            raise OtherShardError(int(owner))
        if (number := find_event(shard.records.arrays, wanted)) == NOT_FOUND:
            return None
        record, table = shard.records.get(np.array([number]))[0], shard.pages.take([number])
    event = _shown(engine, record, table, 0)
    event.explanation = Raw(engine.predict_stored(table, "tokens")[0])
    return event


def latest_events(engine: Engine, search: Search, limit: int, before: Cursor) -> Found:
    """The latest events that match. It may stop short of the limit, when it has done its share of work."""
    shards = engine.store.shards
    with engine.lock:
        cursor = {n: min(before.get(n, each.records.end), each.records.end) for n, each in shards.items()}
    walks = [_walk(engine, shards[number], end, search) for number, end in cursor.items()]
    events: list[RememberedEvent] = []
    steps = size_bytes = 0
    for stop in heapq.merge(*walks, key=lambda stop: -stop.time):
        is_full = stop.match and (len(events) == limit or size_bytes >= MAX_FOUND_BYTES)
        if is_full or steps == MAX_SEARCH_STEPS:
            return Found(events, cursor)
        cursor[stop.shard] = stop.number
        if stop.match is None:
            # With the limit reached, only the step under way is looked through for more.
            steps = MAX_SEARCH_STEPS if len(events) == limit else steps + 1
        else:
            events.append(_shown(engine, *stop.match))
            size_bytes += int(stop.match[0]["size_bytes"])
    return Found(events, None)


def warm_up() -> None:
    """Compile the kernel of a lookup, which would otherwise hold the engine's lock meanwhile."""
    find_event(Shard(0, LabelCodes()).records.arrays, new_records(["1"], 1)[0])


def _walk(engine: Engine, shard: Shard, end: int, search: Search) -> Iterator[_Stop]:
    """Go through a shard's records below `end`, from the newest."""
    while True:
        with engine.lock:
            if engine.store.shards.get(shard.number) is not shard or end <= shard.records.floor:
                return
            numbers: Integers = np.arange(end - 1, max(end - STEP_RECORDS, shard.records.floor) - 1, -1)
            records = np.asarray(shard.records.get(numbers))
            is_wanted = (records["state"] < WAITING) & (records["check"] != 0)
            if search.labelled is not None:
                is_wanted &= (records["label"] >= 0) == search.labelled
            last = min(
                int((records["size_bytes"] * is_wanted).cumsum().searchsorted(STEP_BYTES)), len(numbers) - 1
            )
            places = np.flatnonzero(is_wanted[: last + 1])[::-1]
            table = shard.pages.take(numbers[places].tolist())
        for row in reversed(_matching_rows(table, search)):
            record = records[places[row]]
            yield _Stop(record["time"], shard.number, int(numbers[places[row]]), (record, table, row))
        end = int(numbers[last])
        yield _Stop(records["time"][last], shard.number, end, None)


def _matching_rows(table: RowTable, search: Search) -> list[int]:
    matches = np.ones(table.rows, np.bool_)
    if search.status is not None:
        matches &= np.array(table.column(STATUS), np.float64) == STATUSES.index(search.status)
    if search.tenant is not None:
        matches &= np.array([each == search.tenant for each in table.column(TENANT)], np.bool_)
    if search.prediction is not None:
        matches &= _is_predicted(table, search.prediction)
    rows: list[int] = np.flatnonzero(matches).tolist()
    return rows


def _is_predicted(table: RowTable, label: str) -> Any:
    is_predicted = np.zeros(table.rows, np.bool_)
    for name, column in table.columns.items():
        if name.startswith(PUBLISHED):
            classes = published_classes(name)
            key = key_among(label, classes)
            is_class = np.array([class_key(each) == key for each in classes])
            stored = np.frombuffer(b"".join(filter(None, column)), PUBLISHED_FLOAT)
            best = stored.reshape(-1, len(is_class)).argmax(axis=1)
            is_predicted[np.fromiter(map(bool, column), np.bool_, table.rows)] = is_class[best]
    return is_predicted


def _shown(engine: Engine, record: Any, table: RowTable, row: int) -> RememberedEvent:
    cells = {name: column[row] for name, column in table.columns.items() if column[row] is not None}
    fields = {
        name: field.shown(cells[column])
        for name, field in engine.config.fields.items()
        if (column := field_column(name, field)) in cells
    }
    label = None
    if record["label"] >= 0:
        label = engine.model.present_class(engine.store.codes.names[record["label"]], int(record["epoch"]))
    time = float(record["time"]) if math.isfinite(record["time"]) else None
    is_assumed = bool(record["state"] == ASSUMED)
    tenant = cells.get(TENANT) if engine.config.input.tenant else UNSET
    return RememberedEvent(cells[ID], time, fields, _published(cells), label, is_assumed, tenant)


def _published(cells: dict[str, Any]) -> Published | None:
    if STATUS not in cells:
        return None
    shares: dict[str, float] = {}
    for name, stored in cells.items():
        if name.startswith(PUBLISHED):
            numbers = np.frombuffer(stored, PUBLISHED_FLOAT).tolist()
            shares = dict(zip(published_classes(name), numbers, strict=True))
    best = max(shares, key=shares.__getitem__, default=None)
    status, learned = STATUSES[cells[STATUS]], cells.get(LEARNED, UNSET)
    return Published(cells[ID], best, max(shares.values(), default=None), shares, status, learned)
