"""The family of sensors that count tokens, and the upkeep of their table: growth, eviction and decay."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from streamnb.config.settings import Limits
from streamnb.errors import StateError
from streamnb.fields.spec import NO_COLUMN, SensorSpec
from streamnb.model.features.bags import HASH_BITS, Hashes
from streamnb.model.features.extractor import FeatureExtractor
from streamnb.model.records import extended
from streamnb.model.sensors import pruning
from streamnb.model.sensors.base import LogLikelihoods, SensorFamily
from streamnb.model.sensors.counts import absent, state
from streamnb.model.sensors.counts.absent import HistogramEntry, HistogramHeader
from streamnb.model.sensors.counts.kernel import count_buffers, run_counts
from streamnb.model.sensors.counts.state import Capacity, ClassTotals, Counts, CountSensor
from streamnb.model.sensors.counts.trace import NO_TRACE, new_trace
from streamnb.model.sensors.table import (
    COPY_BYTES,
    COUNTS,
    DOCUMENTS,
    KEY,
    MAX_LOAD,
    MAX_SLOTS,
    MIN_SLOTS,
    empty_table,
    first_key,
    put_rows,
    resized,
    rows_of,
    used_keys,
)
from streamnb.model.steps import Columns, Floats, Integers, SliceSteps
from streamnb.model.stored import Arrays, match_names, records_to_floats, rounded_bytes, stored_array

_MODEL_CODES = {
    "multinomial": state.MULTINOMIAL,
    "bernoulli": state.BERNOULLI,
    "nested_bins": state.NESTED_BINS,
}
_SMOOTHING_CODES = {
    "lidstone": state.LIDSTONE,
    "m-estimate": state.M_ESTIMATE,
    "half-instance": state.HALF_INSTANCE,
    "balanced": state.BALANCED,
}
_META_FEATURE_CODES = {None: state.NO_META_FEATURE, "peak": state.PEAK, "length": state.LENGTH}

# What one example may add to a bounded sensor: its first distinct tokens, and their amounts in all.
MOST_TOKENS = 1000
MOST_AMOUNT = 2000.0

_HEADROOM = 7 / 8  # of the rows that fit; the rest takes the step that passes the limit
_MIN_HISTOGRAM_ENTRIES = 16
_RESIDUAL_TOTALS = ["residuals", "residual_examples"]
_MOST_RESIDUALS = 2.0**53
_HASH_MASK = np.uint64(2**HASH_BITS - 1)


class CountSensors(SensorFamily):
    """Multinomial, Bernoulli, nested-bin and residual sensors. All their counts share one hash table.

    A residual sensor has no rows of its own, and so is not among `names`: it has more columns in the rows of
    its field's Multinomial sensors.
    """

    NAME = "counters"
    MODELS = (*_MODEL_CODES, "residuals")

    def __init__(self, sensors: list[SensorSpec], limits: Limits) -> None:
        residuals = {sensor.feature.field: sensor for sensor in sensors if sensor.model == "residuals"}
        sensors = [sensor for sensor in sensors if sensor.model != "residuals"]
        super().__init__(sensors, limits)
        # By the number of each sensor whose rows it shares.
        self._residuals = {
            number: residuals[sensor.feature.field]
            for number, sensor in enumerate(sensors)
            if sensor.model == "multinomial" and sensor.feature.field in residuals
        }
        self.features = FeatureExtractor([sensor.feature for sensor in sensors])
        self.evicted = np.zeros(len(sensors), np.int64)
        self.is_traced, self.trace = False, NO_TRACE  # if so, `run` leaves its trace here
        self._limits = limits
        self._spare_bytes = 0
        self._sweeps = 0  # seeds the draws of each sweep over the table
        records = CountSensor.array(*map(self._members, sensors))
        self._bernoullis = np.flatnonzero(records["model"] == state.BERNOULLI)
        records["histogram"][self._bernoullis] = range(len(self._bernoullis))
        histograms = max(len(self._bernoullis), 1)  # the kernel looks the first up for other sensors too
        self.state = Counts(
            empty_table(MIN_SLOTS, self._columns(0)),
            records,
            ClassTotals.zeros(len(sensors), 0),
            HistogramHeader.zeros(histograms, 0),
            HistogramEntry.zeros(histograms, 0, _MIN_HISTOGRAM_ENTRIES),
            Capacity.zeros(1),
            np.array([sensor.column for sensor in residuals.values()], np.int64),
            np.zeros(0),
        )
        records["residual_column"][list(self._residuals)] = [each.column for each in self._residuals.values()]
        self._buffers = count_buffers(0)
        self._set_limits(0)

    def _members(self, sensor: SensorSpec) -> dict[str, object]:
        return {
            "column": sensor.column,
            "feature": self.features.numbers[sensor.feature],
            "model": _MODEL_CODES[sensor.model],
            "smoothing": _SMOOTHING_CODES[sensor.smoothing.method],
            "alpha": sensor.smoothing.alpha,
            "p": sensor.smoothing.p,
            "tfidf": sensor.tfidf,
            "most_tokens": MOST_TOKENS if sensor.is_bounded else 2**62,
            "most_amount": MOST_AMOUNT if sensor.is_bounded else np.inf,
            "meta_feature": _META_FEATURE_CODES[sensor.meta_feature],
            "meta_column": sensor.meta_column,
            "residual_column": NO_COLUMN,
        }

    def run(self, columns: Columns, steps: SliceSteps, likelihoods: LogLikelihoods) -> None:
        """Kernels cannot allocate, so this one stops where it needs memory, and is called again."""
        end, step, capacity = len(steps.actions), 0, self.state.capacity
        bags = self.features.extract(columns, steps.actions)
        self.trace = new_trace(self.state, bags) if self.is_traced else NO_TRACE
        while True:
            step = run_counts(self.state, bags, steps, likelihoods, step, self._buffers, self.trace)
            if capacity["needs_eviction"][0]:
                self._evict()
            elif capacity["needs_lower_cut"][0]:
                self._build_histograms()
            elif step < end:
                self._grow(int(capacity["needed_tokens"][0]))
            if step == end:
                return

    def add_class(self, key: str) -> None:
        classes = self._classes
        self._set_limits(classes + 1)
        self._evict()
        self.state = self.state._replace(
            totals=extended(self.state.totals, 1),
            histogram_headers=extended(self.state.histogram_headers, 1),
            histogram_entries=extended(self.state.histogram_entries, 1),
            class_sums=np.zeros(classes + 1),
        )
        self._resize(self._rows, [COUNTS + classes, *[self._columns(classes)] * bool(self._residuals)])

    def set_spare_bytes(self, spare_bytes: int) -> None:
        """Use so much memory beyond the limit, and give back what was used beyond that."""
        if spare_bytes != self._spare_bytes:
            self._spare_bytes = spare_bytes
            self._set_limits(self._classes)
            self._evict()
            self._resize(self._rows)

    def decay(self, factor: float) -> None:
        self._sweeps += 1
        totals = self.state.totals
        for name in ("documents", *_RESIDUAL_TOTALS):
            totals[name] *= factor
        totals["tokens"] = 0
        for sensor, keys in enumerate(self._keys_by_sensor()):
            for rows in self._row_blocks(keys):
                if sensor in self._bernoullis:
                    own = rows[:, : self._counted.stop]
                    pruning.decay_whole_counts(own, factor, totals["documents"][sensor], self._sweeps)
                else:
                    pruning.decay_counts(rows, factor)
                totals["tokens"][sensor] += rows[:, self._counted].sum(axis=0)
                self._put(sensor, rows)
        self._build_histograms()

    def dump(self) -> Arrays:
        keys = used_keys(self.state.table)
        # Two arrays, since a snapshot would copy views of one again to compress them.
        counts = np.empty((len(keys), 1 + self._classes))
        residual_rows = np.empty((len(keys), self._columns(self._classes) - self._counted.stop))
        for block in self._block_slices(len(keys)):
            rows = rows_of(self.state.table, keys[block])[:, DOCUMENTS:]
            counts[block], residual_rows[block] = np.hsplit(rows, [counts.shape[1]])
        powers = records_to_floats(self.state.histogram_headers[["cut", "power_sums"]])
        residuals = {
            "residual_rows": residual_rows,
            "residual_totals": records_to_floats(self.state.totals[_RESIDUAL_TOTALS]),
        }
        return (residuals if self._residuals else {}) | {
            "keys": keys,
            "rows": counts,
            "totals": records_to_floats(self.state.totals[["documents", "tokens"]]),
            "powers": powers[self.state.sensors["histogram"]],
            "sweeps": np.array([self._sweeps]),
        }

    def load(self, arrays: Arrays, stored_names: list[str], since: Mapping[str, int]) -> None:
        keys = stored_array(arrays, "keys", (None,), np.uint64)
        rows = stored_array(arrays, "rows", (len(keys), 1 + self._classes))
        totals = stored_array(arrays, "totals", (len(stored_names), self._classes, 2))
        powers = stored_array(arrays, "powers", (len(stored_names), self._classes, 1 + absent.TERMS))
        bounds = _sensor_bounds(keys, len(stored_names))
        is_ordered = bounds[0] == 0 and bounds[-1] == len(keys) and (keys[1:] > keys[:-1]).all()
        if not is_ordered or min(rows.min(initial=0), totals.min(initial=0)) < 0:
            raise StateError("the stored model's counts are out of order or negative")
        self._sweeps = int(stored_array(arrays, "sweeps", (1,), np.int64)[0])
        self.state.sensors["since"] = [since[name] for name in self.names]
        for number, sensor in self._residuals.items():
            self.state.sensors["residual_since"][number] = max(since[sensor.name], since[self.names[number]])
        residual_rows, residual_totals = self._stored_residuals(arrays, len(keys), len(stored_names))
        self._resize(len(keys))
        matches = list(zip(*match_names(self.names, stored_names), strict=True))
        for now, then in matches:
            self.state.totals["documents"][now], self.state.totals["tokens"][now] = totals[then].T
            own = slice(bounds[then], bounds[then + 1])
            self._load_sensor(now, keys[own], rows[own], residual_rows[own])
            for name, column in zip(_RESIDUAL_TOTALS, residual_totals[then].T, strict=True):
                self.state.totals[name][now] = column * (now in self._residuals)
        self._build_histograms({now: powers[then] for now, then in matches})
        if self._evict():
            self._resize(self._rows)

    def _stored_residuals(self, arrays: Arrays, keys: int, sensors: int) -> tuple[Floats, Floats]:
        """The residual columns and totals, which are 0 in a model that was stored without them."""
        shapes = {"residual_rows": (keys, 1 + self._classes), "residual_totals": (sensors, self._classes, 2)}
        rows, totals = (
            stored_array(arrays, name, shape) if shapes.keys() & arrays else np.broadcast_to(0.0, shape)
            for name, shape in shapes.items()
        )
        if any(each.size and not 0 <= each.min() <= each.max() <= _MOST_RESIDUALS for each in (rows, totals)):
            raise StateError("the stored model's residual counts are out of range")
        return rows, totals

    def counts(self, class_order: Integers) -> Iterator[tuple[str, bytes]]:
        for sensor, keys in enumerate(self._keys_by_sensor()):
            name = self.names[sensor]
            yield name, rounded_bytes(self.state.totals["documents"][sensor, class_order])
            yield name, (keys & _HASH_MASK).tobytes()
            for rows in self._row_blocks(keys):
                yield name, rounded_bytes(rows[:, [DOCUMENTS, *(COUNTS + class_order)]])

    @property
    def most_bytes(self) -> int:
        return self._limits.model_bytes

    @property
    def used_bytes(self) -> int:
        """The table's size, scaled so that it reaches `limits.model_bytes` when eviction starts."""
        return int(self._rows * self._row_bytes(self._classes) / (MAX_LOAD * _HEADROOM))

    @property
    def _classes(self) -> int:
        return self.state.totals.shape[1]

    @property
    def _counted(self) -> slice:
        """The columns of the classes' counts."""
        return slice(COUNTS, COUNTS + self._classes)

    def _columns(self, classes: int) -> int:
        return COUNTS + classes + (1 + classes if self._residuals else 0)

    def _row_bytes(self, classes: int) -> int:
        return 8 * self._columns(classes)

    @property
    def _rows(self) -> int:
        return int(self.state.capacity["rows"][0])

    @property
    def _admitted_rows(self) -> int:
        return int(self.state.capacity["admitted_rows"][0])

    def _set_limits(self, classes: int) -> None:
        capacity = self.state.capacity
        slots = min((self._limits.model_bytes + self._spare_bytes) // self._row_bytes(classes), MAX_SLOTS)
        capacity["admitted_rows"] = int(MAX_LOAD * slots)
        capacity["most_rows"] = int(_HEADROOM * self._admitted_rows)
        capacity["most_vocabulary"] = self._limits.vocabulary

    def _resize(self, rows: int, new_columns: Sequence[int] = ()) -> None:
        """Make a table for twice the rows, or for all that the limits allow if that is not much more."""
        reachable = len(self.names) * self._limits.vocabulary / _HEADROOM
        most = max(min(self._admitted_rows, reachable if rows < reachable else 2 * rows), rows)
        slots = int((most if 3 * rows > most else 2 * rows) / MAX_LOAD) + 1
        self.state = self.state._replace(table=resized(self.state.table, slots, new_columns))

    def _grow(self, tokens: int) -> None:
        """Enlarge the buffers, the table or the histograms: the first that a step of this size outgrows."""
        rows, entries = min(self._rows + tokens, self._admitted_rows), self.state.histogram_entries
        if tokens > len(self._buffers.slots):
            self._buffers = count_buffers(2 * tokens)
        elif rows > MAX_LOAD * len(self.state.table.keys):
            self._resize(rows)
        else:
            self.state = self.state._replace(histogram_entries=extended(entries, 2, entries.shape[2]))

    def _keys_by_sensor(self) -> list[Hashes]:
        keys = used_keys(self.state.table)
        return np.split(keys, _sensor_bounds(keys, len(self.names))[1:-1])

    def _block_slices(self, rows: int) -> Iterator[slice]:
        length = COPY_BYTES // self._row_bytes(self._classes)
        return (slice(start, start + length) for start in range(0, rows, length))

    def _row_blocks(self, keys: Hashes) -> Iterator[Floats]:
        return (rows_of(self.state.table, keys[block]) for block in self._block_slices(len(keys)))

    def _put(self, sensor: int, rows: Floats, are_new: bool = False) -> None:
        put_rows(self.state.table, rows.view(np.uint64))
        change = np.count_nonzero(rows[:, DOCUMENTS]) - (0 if are_new else len(rows))
        self.state.sensors["vocabulary"][sensor] += change
        self.state.capacity["rows"] += change

    def _load_sensor(self, sensor: int, keys: Hashes, counts: Floats, residuals: Floats) -> None:
        for block in self._block_slices(len(keys)):
            rows = np.zeros((len(keys[block]), self._columns(self._classes)))
            rows.view(np.uint64)[:, KEY] = (keys[block] & _HASH_MASK) + first_key(sensor)
            rows[:, DOCUMENTS : self._counted.stop] = counts[block]
            if sensor in self._residuals:
                rows[:, self._counted.stop :] = residuals[block]
            if sensor in self._bernoullis and (counts[block] % 1).any():
                raise StateError("the stored model's Bernoulli counts are not whole numbers")
            self._put(sensor, rows, are_new=True)

    def _evict(self) -> bool:
        """Drop the rarest tokens of the sensors that are over their share, and say whether any was."""
        capacity, sizes = self.state.capacity, self.state.sensors["vocabulary"]
        capacity["needs_eviction"] = False
        excess = pruning.excess(sizes, self._limits.vocabulary, int(capacity["most_rows"][0]))
        if not excess.any():
            return False
        self._sweeps += 1
        self.evicted += excess
        tokens, keys = self.state.totals["tokens"], self._keys_by_sensor()
        for sensor in np.flatnonzero(excess).tolist():
            documents = rows_of(self.state.table, keys[sensor], COUNTS)[:, DOCUMENTS]
            for rows in self._row_blocks(
                pruning.rarest(keys[sensor], documents, excess[sensor], self._sweeps)
            ):
                tokens[sensor] = np.maximum(tokens[sensor] - rows[:, self._counted].sum(axis=0), 0)
                rows[:, DOCUMENTS] = 0
                self._put(sensor, rows)
        if excess[self._bernoullis].any():
            self._build_histograms()
        return True

    def _build_histograms(self, stored_powers: Mapping[int, Floats] | None = None) -> None:
        """Work Bernoulli's count-of-counts histograms out afresh from the table."""
        self.state.totals["absent_sum_added"] = state.STALE
        self.state.capacity["needs_lower_cut"] = False
        if not len(self._bernoullis):
            return
        keys = self._keys_by_sensor()
        built = {}
        for number, sensor in enumerate(self._bernoullis.tolist()):
            powers = (stored_powers or {}).get(sensor)
            rows = rows_of(self.state.table, keys[sensor], self._counted.stop)
            for label, having in enumerate(rows[:, COUNTS:].T):
                documents = self.state.totals["documents"][sensor, label]
                built[number, label] = absent.build_histogram(
                    having, documents, None if powers is None else powers[label]
                )
        headers, longest = (
            self.state.histogram_headers,
            max((len(h.words) for h in built.values()), default=0),
        )
        entries = HistogramEntry.zeros(*headers.shape, max(2 * longest + 2, _MIN_HISTOGRAM_ENTRIES))
        for index, (cut, power_sums, documents, words) in built.items():
            headers[["size", "cut", "power_sums"]][index] = (len(words), cut, power_sums)
            used = entries[index][: len(words)]
            used["documents"], used["words"] = documents, words
        self.state = self.state._replace(histogram_entries=entries)


def _sensor_bounds(keys: Hashes, sensors: int) -> Integers:
    """Where each sensor's keys begin among the sorted keys, and where the last one's end."""
    firsts = np.arange(1, sensors + 2, dtype=np.uint64) << np.uint64(HASH_BITS)
    return np.searchsorted(keys, firsts)
