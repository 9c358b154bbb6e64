"""The forest as a sensor family, and its upkeep.

What it learns and stores is a sample: each distinct event, with a count for each class. The trees' counts are
made from that, afresh whenever the scale, the classes or the fields change.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from streamnb.config.settings import Limits
from streamnb.errors import StateError
from streamnb.fields.spec import Category, Combination, SensorSpec
from streamnb.model.features.bags import HASH_BITS, MISSING, Hashes
from streamnb.model.features.extractor import FeatureExtractor, hash_tokens
from streamnb.model.sensors import pruning
from streamnb.model.sensors.base import LogLikelihoods, SensorFamily
from streamnb.model.sensors.forest import sharing, trees
from streamnb.model.sensors.forest.kernel import (
    ForestCursors,
    ForestState,
    LastExample,
    Paths,
    count_sample,
    hash_events,
    run_forest,
)
from streamnb.model.sensors.forest.scale import blank_scale, measure
from streamnb.model.sensors.table import (
    COUNTS,
    DOCUMENTS,
    KEY,
    MAX_LOAD,
    MIN_SLOTS,
    empty_table,
    put_rows,
    resized,
    rows_of,
    used_keys,
)
from streamnb.model.steps import SCORE, Columns, Floats, Integers, SliceSteps
from streamnb.model.stored import Arrays, match_names, stored_array

MOST_EVENTS = 2**16  # distinct ones, in the sample
_MOST_EXAMPLES = 2**31  # a node's count has 32 bits
_MEMORY_SHARE = 0.2  # of `limits.model_bytes`: half for the sample, and half for the trees
_THINNED_SHARE = 0.9  # of the sample's limit, which thinning goes on until it is under
_SPARE_LEVELS = 3  # beyond those that would give each example a leaf


def forest_bytes(sensors: list[SensorSpec], limits: Limits) -> int:
    """The memory that is set aside for the forest, if these sensors have one."""
    return int(_MEMORY_SHARE * limits.model_bytes) if sensors else 0


class Forest(SensorFamily):
    """One sensor, on all the numbers and categories that have their default sensors."""

    NAME = "forest"
    MODELS = ("forest",)
    IS_ORDER_FREE = False  # its scale, and what thinning keeps, depend on what had come by then

    def __init__(self, sensors: list[SensorSpec], limits: Limits) -> None:
        super().__init__(sensors, limits)
        (sensor,) = sensors
        assert isinstance(sensor.feature, Combination)
        self._numbers, categories = sorted(sensor.feature.numbers), sorted(sensor.feature.categories)
        self._categories = FeatureExtractor([Category(name) for name in categories])
        self._field_keys = hash_tokens([*self._numbers, *categories])
        self._is_category = np.arange(len(self._field_keys)) >= len(self._numbers)
        self._field_since = np.zeros(len(self._field_keys), np.int64)
        self._half_bytes = forest_bytes(sensors, limits) // 2
        self._cursors = ForestCursors.array({"column": sensor.column, "meta_column": sensor.meta_column})
        self._sample = empty_table(MIN_SLOTS, COUNTS + len(self._field_keys))
        self._scale, self._schedule = blank_scale(len(self._field_keys)), sharing.Schedule()
        self._is_shared = True  # the other replicas have had the scale, or will
        self._sweeps = 0  # that have thinned the sample; it seeds their draws
        self._last_values = np.full(len(self._field_keys), np.nan)
        self._trees: trees.Trees | None = None
        self._grown_for = 0  # the depth that memory allowed them
        self._nodes = np.zeros((0, trees.TREES, 0), np.uint32)
        self._state: ForestState | None = None  # until it is next needed

    def run(self, columns: Columns, steps: SliceSteps, likelihoods: LogLikelihoods) -> None:
        values, step = self._values(columns, steps), 0
        keys = self._keys(values)
        while step < len(values):
            step = run_forest(self._state or self._build(), values, keys, steps, likelihoods, step)
            *_, learned, rows, stop_at_learned, stop_at_rows = self._cursors.item()  # type: ignore[attr-defined]
            if rows >= stop_at_rows:
                self._make_room()
            if learned >= stop_at_learned:
                self._measure()

    def add_class(self, key: str) -> None:
        self._resize([COUNTS + self._classes])
        self._make_room()

    def decay(self, factor: float) -> None:
        self._thin(factor)

    def take_scale(self, epoch: int) -> bytes:
        if self._is_shared:
            return b""
        self._is_shared = True
        return sharing.encode_scale(epoch, self._field_keys, self._scale, self._schedule)

    def offer_scale(self, data: bytes, first_epoch: int) -> None:
        epoch, scale, schedule = sharing.decode_scale(data, self._field_keys)
        own = sharing.precedence(self._scale, self._schedule, self._is_shared)
        if epoch >= first_epoch and (offered := sharing.precedence(scale, schedule, True)) > own:
            self._scale, self._schedule, self._is_shared = scale, schedule, True
            if offered[2:] != own[2:]:
                self._trees = self._state = None

    def dump(self) -> Arrays:
        rows = self._rows()
        values = np.vstack([rows[:, COUNTS + self._classes :], self._last_values])
        return sharing.scale_arrays(self._field_keys, self._scale, self._schedule) | {
            "since": self._field_since.copy(),
            "values": np.nan_to_num(values),
            "present": ~np.isnan(values),
            "counts": rows[:, COUNTS : COUNTS + self._classes],
            "progress": np.array([self._cursors["learned"][0], self._sweeps, self._is_shared], np.int64),
        }

    def load(self, arrays: Arrays, stored_names: list[str], since: Mapping[str, int]) -> None:
        self._scale, self._schedule = sharing.read_scale(arrays, self._field_keys)
        fields = len(arrays["fields"])
        counts = stored_array(arrays, "counts", (None, self._classes))
        stored = stored_array(arrays, "values", (len(counts) + 1, fields))  # and then the last example's
        present = stored_array(arrays, "present", stored.shape, np.bool_)
        progress = stored_array(arrays, "progress", (3,), np.int64)
        now, then = match_names(self._field_keys.tolist(), arrays["fields"].tolist())
        values = np.full((len(stored), len(self._field_keys)), np.nan)
        values[:, now] = np.where(present, stored, np.nan)[:, then]
        hashes = values[:, self._is_category]
        if (
            ((counts < 0) | (counts % 1 > 0) | (counts >= 2**32)).any()
            or counts.sum() >= 2**32
            or ((hashes < 0) | (hashes >= 2**HASH_BITS)).any()
            or progress.min() < 0
        ):
            raise StateError("the stored model's forest is out of range")
        self._cursors["since"] = since[self.names[0]]
        self._field_since[:] = max(since.values())  # an added field's other sensors begin a new epoch
        self._field_since[now] = stored_array(arrays, "since", (fields,), np.int64)[then]
        self._cursors["learned"], self._sweeps, self._is_shared = (
            progress[0],
            int(progress[1]),
            bool(progress[2]),
        )
        self._trees, self._state, self._last_values = None, None, values[-1].copy()
        self._load_sample(values[:-1], counts)

    def counts(self, class_order: Integers) -> Iterator[tuple[str, bytes]]:
        return iter(())

    @property
    def used_bytes(self) -> int:
        return int(self._held * self._row_bytes / MAX_LOAD) + self._tree_bytes(self._depth)

    @property
    def _classes(self) -> int:
        return int(self._sample.cells.shape[1]) - COUNTS - len(self._field_keys)

    @property
    def _held(self) -> int:
        return int(self._cursors["rows"][0])

    @property
    def _row_bytes(self) -> int:
        return int(self._sample.cells[0].nbytes)

    @property
    def _most_rows(self) -> int:
        return max(min(int(MAX_LOAD * self._half_bytes / self._row_bytes), MOST_EVENTS), 1)

    def _tree_bytes(self, depth: int) -> int:
        split_fields = min(len(self._field_keys), trees.TREES * depth)
        return trees.TREES * (4 * self._classes * (2 << depth) + 2 * split_fields * trees.BINS)

    @property
    def _depth(self) -> int:
        depth = min(self._schedule.examples.bit_length() + _SPARE_LEVELS, trees.MOST_DEPTH)
        while depth and self._tree_bytes(depth) > self._half_bytes:
            depth -= 1
        return depth

    def _values(self, columns: Columns, steps: SliceSteps) -> Floats:
        """Steps × fields, with a category as its hash, and NaN for what is missing or was never counted."""
        values = np.empty((len(steps.actions), len(self._field_keys)))
        if self._numbers:
            values.T[: len(self._numbers)] = np.array([columns[name] for name in self._numbers], np.float64)
        if self._categories.numbers:
            bags = self._categories.extract(columns, steps.actions)
            starts = bags.spans["start"]
            values[:, len(self._numbers) :] = np.where(starts == MISSING, np.nan, bags.hashes[starts])
        if np.count_nonzero(self._field_since):
            is_scored = steps.actions & SCORE != 0
            values[(steps.epochs[:, np.newaxis] < self._field_since) & ~is_scored[:, np.newaxis]] = np.nan
        return values

    def _keys(self, values: Floats) -> Hashes:
        keys = np.empty(len(values), np.uint64)
        hash_events(values, self._field_keys, keys)
        return keys

    def _rows(self) -> Floats:
        """A copy of the sample, in the order of its keys."""
        return rows_of(self._sample, used_keys(self._sample))

    def _load_sample(self, values: Floats, counts: Floats) -> None:
        """Events that differed only in fields that have been removed become one."""
        keys, firsts, places = np.unique(self._keys(values), return_index=True, return_inverse=True)
        rows = np.zeros((len(keys), self._sample.cells.shape[1]))
        np.add.at(rows[:, COUNTS : COUNTS + self._classes], places, counts)
        rows[:, DOCUMENTS] = rows[:, COUNTS:].sum(axis=1)
        rows.view(np.uint64)[:, KEY], rows[:, COUNTS + self._classes :] = keys, values[firsts]
        self._cursors["rows"] = np.count_nonzero(rows[keys != 0, DOCUMENTS])
        self._resize()
        put_rows(self._sample, rows.view(np.uint64))
        self._make_room()

    def _build(self) -> ForestState:
        if self._trees is None or self._grown_for != self._depth:
            self._trees, self._grown_for = (
                trees.grow(self._scale, self._is_category, self._depth),
                self._depth,
            )
        if self._nodes.shape == (shape := (2 << self._trees.depth, trees.TREES, self._classes)):
            self._nodes[len(self._nodes) // 2 :] = 0  # the leaves; fresh memory would cost page faults
        else:
            self._nodes = np.zeros(shape, np.uint32)
        nodes = self._nodes
        last_leaves, leaves, missing = np.zeros((3, trees.TREES), np.uint16)
        counts, shares = np.empty((2, self._classes, trees.TREES))
        self._state = ForestState(
            self._cursors,
            self._sample,
            self._trees,
            nodes,
            LastExample(self._last_values, last_leaves),
            Paths(leaves, missing),
            counts,
            shares,
            np.empty(trees.TREES),
        )
        count_sample(self._state, self._keys(self._last_values[np.newaxis]))
        for first in reversed([1 << level for level in range(self._trees.depth)]):
            children = nodes[2 * first : 4 * first]
            np.add(children[::2], children[1::2], out=nodes[first : 2 * first])
        # Another replica's scale may be overdue, and scoring must not be what renews it.
        self._cursors["stop_at_learned"] = max(self._schedule.next_at, self._cursors["learned"][0] + 1)
        self._set_stop_at_rows()
        return self._state

    def _set_stop_at_rows(self) -> None:
        self._cursors["stop_at_rows"] = min(int(MAX_LOAD * len(self._sample.keys)), self._most_rows)

    def _measure(self) -> None:
        if self._sample.cells[:, DOCUMENTS].sum() > _MOST_EXAMPLES:
            self._thin(0.5)
        rows = self._rows()
        counts, values = np.split(rows[:, COUNTS:], [self._classes], axis=1)
        self._scale, self._is_shared = measure(values, counts, self._is_category), False
        self._schedule = sharing.schedule_at(int(self._cursors["learned"][0]), int(counts.sum()))
        self._trees = self._state = None

    def _make_room(self) -> None:
        """Thin a full sample, from its largest classes so that rare ones stay, and size its table."""
        if self._held >= self._most_rows:
            while self._held > (most := int(_THINNED_SHARE * self._most_rows)):
                sizes = np.count_nonzero(self._sample.cells[:, COUNTS : COUNTS + self._classes], axis=0)
                self._thin(1 - pruning.excess(sizes, int(sizes.max()), most) / np.maximum(sizes, 1))
        self._resize()

    def _resize(self, new_columns: Sequence[int] = ()) -> None:
        """Make a table for four times the rows, as far as the limit goes."""
        rows = max(min(4 * self._held, self._most_rows), self._held + 1)
        self._sample = resized(self._sample, int(rows / MAX_LOAD) + 2, new_columns)
        self._state = self._state._replace(sample=self._sample) if self._state and not new_columns else None
        self._set_stop_at_rows()

    def _thin(self, kept_shares: float | Floats) -> None:
        """Keep a share of each class's examples, drawn by their hashes."""
        self._sweeps += 1
        rows = self._rows()
        pruning.decay_whole_counts(rows[:, : COUNTS + self._classes], kept_shares, np.inf, self._sweeps)
        put_rows(self._sample, rows.view(np.uint64))
        self._cursors["rows"], self._state = np.count_nonzero(rows[:, DOCUMENTS]), None
