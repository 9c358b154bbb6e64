"""The bank of sensors that count tokens, and the upkeep of their table."""

from collections.abc import Iterator, Mapping

import numpy as np

from streamnb.config.settings import Limits
from streamnb.errors import StateError
from streamnb.model.features.bags import HASH_BITS, Hashes
from streamnb.model.features.extractor import Features
from streamnb.model.plan import SensorSpec
from streamnb.model.sensors.base import Arrays, Lessons, Readings, matching, rounded, stored, widened
from streamnb.model.sensors.counts import absent, estimates, meta_features, pruning
from streamnb.model.sensors.counts.kernel import ROOM, Counts, CountScratch, run_counters
from streamnb.model.sensors.counts.table import (
    COUNTS,
    DOCUMENTS,
    KEY,
    MAX_LOAD,
    MAX_SLOTS,
    MIN_SLOTS,
    empty_table,
    first_key,
    put_rows,
    row_bytes,
    rows_of,
    used_keys,
)
from streamnb.model.steps import Columns, Floats, Integers

_MODELS = {"multinomial": estimates.MULTINOMIAL, "bernoulli": estimates.BERNOULLI, "tree": estimates.TREE}
_SMOOTHINGS = {"m-estimate": estimates.M_ESTIMATE, "half-instance": estimates.HALF_INSTANCE}
_CUES = {"": meta_features.NONE, "peak": meta_features.PEAK, "length": meta_features.LENGTH}

# The two models on words are smoothed unlike each other, so tempering can choose how far to trust rare words.
_USUAL_SMOOTHING = (estimates.LIDSTONE, 0.2)
_SMOOTHINGS_BY_KIND = {"bernoulli": (estimates.BALANCED, 1.5), "categorical": (estimates.BALANCED, 0.2)}
_TREE_ALPHA = 20.0  # the events it takes for a bin to count as much as its parent

_HEADROOM = 7 / 8  # of the rows that fit; the rest takes the step that passes the limit
_MIN_RUNGS = 16
_PIECE_BYTES = 8 * 2**20  # sweeps copy this much of the table at a time
_HASH_MASK = np.uint64(2**HASH_BITS - 1)


def _smoothing(sensor: SensorSpec) -> tuple[int, float, float]:
    field = sensor.settings
    if sensor.model == "tree":
        return estimates.BALANCED, _TREE_ALPHA, 0.0
    if not sensor.is_textbook:
        return *_SMOOTHINGS_BY_KIND.get(sensor.kind, _USUAL_SMOOTHING), 0.0
    if field.smoothing in _SMOOTHINGS:
        return _SMOOTHINGS[field.smoothing], field.m or 0.0, field.p or 0.0
    return estimates.LIDSTONE, max(field.alpha or 1.0, estimates.SMALLEST_PSEUDO_COUNT), 0.0


class Counters:
    def __init__(self, sensors: dict[int, SensorSpec], limits: Limits) -> None:
        self.names = [sensor.name for sensor in sensors.values()]
        self.features = Features(list(sensors.values()))
        self.evicted = np.zeros(len(sensors), np.int64)
        self._limits = limits
        self._sweeps = 0  # varies the draws of each sweep
        counters = np.zeros(len(sensors), estimates.COUNTER)
        for number, (column, sensor) in enumerate(sensors.items()):
            feature, tfidf = self.features.numbers[sensor.feature], bool(sensor.settings.tfidf)
            model, cue = _MODELS[sensor.model], (_CUES[sensor.cue], sensor.cue_column)
            counters[number] = (column, feature, model, *_smoothing(sensor), tfidf, *cue, 0, 0, 0)
        self._bernoullis = np.flatnonzero(counters["model"] == estimates.BERNOULLI)
        counters["ladder"][self._bernoullis] = range(len(self._bernoullis))
        totals = np.zeros((len(sensors), 0), estimates.TOTAL)
        ladders = np.zeros((max(len(self._bernoullis), 1), 0, absent.ROWS, _MIN_RUNGS))
        self.state = Counts(empty_table(MIN_SLOTS, 0), counters, totals, ladders, np.zeros(1, ROOM))
        self._scratch = CountScratch(np.empty(0, np.uint64), np.empty(0, np.uint64), np.empty(0))
        self._set_limits(0)

    def run(self, columns: Columns, lessons: Lessons, readings: Readings) -> None:
        steps, step = len(lessons.actions), 0
        bags = self.features.bag(columns, steps)
        while True:
            step = run_counters(self.state, bags, lessons, readings, step, self._scratch)
            if self.state.room["crowded"][0]:
                self._evict()
            elif self.state.room["cut_too_high"][0]:
                self._build_ladders()
            elif step < steps:
                self._make_room(int(self.state.room["tokens"][0]))
            if step == steps:
                return

    def add_class(self, key: str) -> None:
        classes = self._classes + 1
        self._set_limits(classes)
        self._evict()
        totals, ladders = widened(self.state.totals, 1), widened(self.state.ladders, 1)
        self.state = self.state._replace(totals=totals, ladders=ladders)
        self._resize(self._rows)

    def decay(self, factor: float) -> None:
        self._sweeps += 1
        totals = self.state.totals
        totals["documents"] *= factor
        totals["tokens"] = 0
        for sensor, keys in enumerate(self._keys_by_sensor()):
            for rows in self._pieces(keys):
                if sensor in self._bernoullis:
                    pruning.thin(rows, factor, totals["documents"][sensor], self._sweeps)
                else:
                    pruning.shrink(rows, factor)
                totals["tokens"][sensor] += rows[:, COUNTS:].sum(axis=0)
                self._put(sensor, rows)
        self._build_ladders()

    def dump(self) -> Arrays:
        keys = used_keys(self.state.table)
        rows = np.empty((len(keys), 1 + self._classes))
        for piece in self._piece_slices(len(keys)):
            rows[piece] = rows_of(self.state.table, keys[piece])[:, DOCUMENTS:]
        totals = np.stack([self.state.totals["documents"], self.state.totals["tokens"]], axis=-1)
        return {
            "keys": keys,
            "rows": rows,
            "totals": totals,
            "powers": self.state.ladders[self.state.counters["ladder"], :, absent.POWERS, : 1 + absent.TERMS],
            "sweeps": np.array([self._sweeps]),
        }

    def load(self, arrays: Arrays, kept: list[str], since: Mapping[str, int]) -> None:
        keys = stored(arrays, "keys", (None,), np.uint64)
        rows = stored(arrays, "rows", (len(keys), 1 + self._classes))
        totals = stored(arrays, "totals", (len(kept), self._classes, 2))
        powers = stored(arrays, "powers", (len(kept), self._classes, 1 + absent.TERMS))
        bounds = _sensor_bounds(keys, len(kept))
        is_ordered = bounds[0] == 0 and bounds[-1] == len(keys) and (keys[1:] > keys[:-1]).all()
        if not is_ordered or min(rows.min(initial=0), totals.min(initial=0)) < 0:
            raise StateError("the stored model's counts are out of order or negative")
        self._sweeps = int(stored(arrays, "sweeps", (1,), np.int64)[0])
        self.state.counters["since"] = [since[name] for name in self.names]
        self._resize(len(keys))
        for now, then in zip(*matching(self.names, kept), strict=True):
            self.state.totals["documents"][now], self.state.totals["tokens"][now] = totals[then].T
            self._load_sensor(
                now, keys[bounds[then] : bounds[then + 1]], rows[bounds[then] : bounds[then + 1]]
            )
        self._build_ladders(
            {now: powers[then] for now, then in zip(*matching(self.names, kept), strict=True)}
        )
        if self._evict():
            self._resize(self._rows)

    def counts(self, class_order: Integers) -> Iterator[tuple[str, bytes]]:
        for sensor, keys in enumerate(self._keys_by_sensor()):
            name = self.names[sensor]
            yield name, rounded(self.state.totals["documents"][sensor, class_order])
            yield name, (keys & _HASH_MASK).tobytes()
            for rows in self._pieces(keys):
                yield name, rounded(rows[:, [DOCUMENTS, *(COUNTS + class_order)]])

    @property
    def used_bytes(self) -> int:
        """Reaches `limits.model_bytes` when eviction starts."""
        return int(self._rows * row_bytes(self._classes) / (MAX_LOAD * _HEADROOM))

    @property
    def _classes(self) -> int:
        return int(self.state.totals.shape[1])

    @property
    def _rows(self) -> int:
        return int(self.state.room["rows"][0])

    def _set_limits(self, classes: int) -> None:
        room = self.state.room
        room["admitted_rows"] = int(MAX_LOAD * min(self._limits.model_bytes // row_bytes(classes), MAX_SLOTS))
        room["most_rows"] = int(_HEADROOM * room["admitted_rows"][0])
        room["most_vocabulary"] = self._limits.vocabulary

    def _resize(self, rows: int) -> None:
        """Leave room for as many rows again, or for all that the limits allow if that is not much more."""
        reachable = len(self.names) * self._limits.vocabulary / _HEADROOM
        most = max(
            min(int(self.state.room["admitted_rows"][0]), reachable if rows < reachable else 2 * rows), rows
        )
        slots = int((most if 3 * rows > most else 2 * rows) / MAX_LOAD) + 1
        table = empty_table(max(slots, MIN_SLOTS), self._classes)
        put_rows(table, self.state.table.keys)
        self.state = self.state._replace(table=table)

    def _make_room(self, tokens: int) -> None:
        if tokens > len(self._scratch.slots):
            size = 2 * tokens
            self._scratch = CountScratch(np.empty(size, np.uint64), np.empty(size, np.uint64), np.empty(size))
            return
        ladders = self.state.ladders
        rows = min(self._rows + tokens, int(self.state.room["admitted_rows"][0]))
        if rows > MAX_LOAD * len(self.state.table.keys):
            self._resize(rows)
        else:
            self.state = self.state._replace(
                ladders=np.concatenate([ladders, np.zeros_like(ladders)], axis=3)
            )

    def _keys_by_sensor(self) -> list[Hashes]:
        keys = used_keys(self.state.table)
        return np.split(keys, _sensor_bounds(keys, len(self.names))[1:-1])

    def _piece_slices(self, rows: int) -> Iterator[slice]:
        length = _PIECE_BYTES // row_bytes(self._classes)
        return (slice(start, start + length) for start in range(0, rows, length))

    def _pieces(self, keys: Hashes) -> Iterator[Floats]:
        return (rows_of(self.state.table, keys[piece]) for piece in self._piece_slices(len(keys)))

    def _put(self, sensor: int, rows: Floats, are_new: bool = False) -> None:
        put_rows(self.state.table, rows.view(np.uint64))
        change = np.count_nonzero(rows[:, DOCUMENTS]) - (0 if are_new else len(rows))
        self.state.counters["vocabulary"][sensor] += change
        self.state.room["rows"] += change

    def _load_sensor(self, sensor: int, keys: Hashes, counts: Floats) -> None:
        for piece in self._piece_slices(len(keys)):
            rows = np.empty((len(keys[piece]), COUNTS + self._classes))
            rows.view(np.uint64)[:, KEY] = (keys[piece] & _HASH_MASK) + first_key(sensor)
            rows[:, DOCUMENTS:] = counts[piece]
            if sensor in self._bernoullis and (counts[piece] % 1).any():
                raise StateError("the stored model's Bernoulli counts are not whole numbers")
            self._put(sensor, rows, are_new=True)

    def _evict(self) -> bool:
        """Drop the rarest tokens of the sensors that are over their share, if any is."""
        room, sizes = self.state.room, self.state.counters["vocabulary"]
        room["crowded"] = 0
        excess = pruning.excess(sizes, self._limits.vocabulary, int(room["most_rows"][0]))
        if not excess.any():
            return False
        self._sweeps += 1
        self.evicted += excess
        tokens, keys = self.state.totals["tokens"], self._keys_by_sensor()
        for sensor in np.flatnonzero(excess).tolist():
            documents = rows_of(self.state.table, keys[sensor], COUNTS)[:, DOCUMENTS]
            for rows in self._pieces(pruning.rarest(keys[sensor], documents, excess[sensor], self._sweeps)):
                tokens[sensor] = np.maximum(tokens[sensor] - rows[:, COUNTS:].sum(axis=0), 0)
                rows[:, DOCUMENTS] = 0
                self._put(sensor, rows)
        if excess[self._bernoullis].any():
            self._build_ladders()
        return True

    def _build_ladders(self, stored_powers: Mapping[int, Floats] | None = None) -> None:
        self.state.totals["ladder_added"] = estimates.STALE
        self.state.room["cut_too_high"] = 0
        if not len(self._bernoullis):
            return
        keys = self._keys_by_sensor()
        built = {}
        for number, sensor in enumerate(self._bernoullis.tolist()):
            powers = (stored_powers or {}).get(sensor)
            for label, having in enumerate(rows_of(self.state.table, keys[sensor])[:, COUNTS:].T):
                documents = self.state.totals["documents"][sensor, label]
                kept = None if powers is None else powers[label]
                built[number, label] = absent.build_ladder(having, documents, kept)
        longest = max((ladder.shape[1] for ladder in built.values()), default=0)
        ladders = np.zeros((*self.state.ladders.shape[:3], max(2 * longest + 2, _MIN_RUNGS)))
        for place, ladder in built.items():
            ladders[place][:, : ladder.shape[1]] = ladder
        self.state = self.state._replace(ladders=ladders)


def _sensor_bounds(keys: Hashes, sensors: int) -> Integers:
    firsts = np.arange(1, sensors + 2, dtype=np.uint64) << np.uint64(HASH_BITS)
    return np.searchsorted(keys, firsts)
