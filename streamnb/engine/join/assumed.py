"""Under `assume_predicted`: the label that each event is given when none has come in time."""

from itertools import product

import numpy as np

from streamnb.engine.join.label_coding import LabelCoder
from streamnb.engine.join.record import NO_LABEL, OPEN
from streamnb.engine.join.shard import Shard
from streamnb.engine.table import PUBLISHED, PUBLISHED_FLOAT, STATUS, RowTable, published_classes
from streamnb.model.steps import NO_EVIDENCE, OK, WARMING_UP, Integers


def assumed_codes(shard: Shard, end: int, arriving: Integers, coder: LabelCoder, fallback: int) -> Integers:
    """A code or NO_LABEL for each of the shard's records from `assumed_to` up to `end`.

    `arriving` has the records whose label may be withdrawn before they fall due.
    """
    numbers = np.arange(shard.records.cursors.assumed_to, end)
    codes = np.full(len(numbers), NO_LABEL)
    if len(numbers):
        records = shard.records.get(numbers)
        is_needed = (records["state"] == OPEN) | np.isin(numbers, arriving)
        table = shard.pages.take(numbers[is_needed].tolist())
        codes[is_needed] = _codes(table, records["epoch"][is_needed], coder, fallback)
    return codes


def _codes(table: RowTable, epochs: Integers, coder: LabelCoder, fallback: int) -> Integers:
    statuses = np.array(table.column(STATUS), np.float64)  # NaN where none was stored
    codes = np.where((statuses == WARMING_UP) | (statuses == NO_EVIDENCE), fallback, NO_LABEL)
    published = [name for name in table.columns if name.startswith(PUBLISHED)]
    for name, epoch in product(published, set(epochs.tolist())):
        column, is_chosen = table.columns[name], (statuses == OK) & (epochs == epoch)
        rows = [row for row in np.flatnonzero(is_chosen).tolist() if column[row]]
        by_place = coder.codes_of_classes(published_classes(name), epoch)
        stored = np.frombuffer(b"".join(map(column.__getitem__, rows)), PUBLISHED_FLOAT)
        codes[rows] = by_place[stored.reshape(len(rows), len(by_place)).argmax(axis=1)]
    return codes
