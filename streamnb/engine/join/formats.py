"""What the join stores, in format 2. Attributes are stored by name, so a later release may add some."""

import math
from typing import NamedTuple

from msgspec import Struct, field

from streamnb.engine.table import RowTable


class ShardProgress(Struct, frozen=True):
    """A shard's cursors."""

    floor: int = 0
    assumed_to: int = 0
    evict_to: int = 0
    end: int = 0
    time: float = -math.inf
    first_time: float = -math.inf
    restore_from: int = 0  # the first record of the oldest page


class StreamProgress(Struct, frozen=True, omit_defaults=True):
    """How far one reader has come through its sources."""

    time: float = -math.inf
    votes: list[float] = field(default_factory=list)
    period_bytes: int = 0  # of arrivals, since the shards' tails were last cut into pages
    latest_event: int = 0  # the `check` of its id


class ShardChanges(Struct, omit_defaults=True):
    """An entry of a shard's changelog: new records with their rows, and earlier records as they are now."""

    progress: ShardProgress  # after these changes
    records: bytes  # those that end at `progress.end`
    labels: list[str]  # the names of the records' label codes
    table: RowTable = field(default_factory=RowTable)
    changed_numbers: bytes = b""
    changed_records: bytes = b""
    ends_period: bool = False  # the tail was then cut into pages
    # In the header of a block on disk, whose pages hold the rows:
    page_bounds: list[int] = field(default_factory=list)
    page_bytes: list[int] = field(default_factory=list)


class Transfer(Struct):
    """Events and labels that one replica read, for a shard that is with another."""

    records: bytearray = field(default_factory=bytearray)
    labels: list[str | None] = field(default_factory=list)  # for each record, as it was sent
    table: RowTable = field(default_factory=RowTable)

    def extend(self, other: "Transfer") -> None:
        self.records += other.records
        self.labels += other.labels
        self.table.extend(other.table)


class ShardEntry(NamedTuple):
    """An encoded `ShardChanges` or `Transfer`, for one shard's partition of `pending`."""

    shard: int
    data: bytes
    end: int = 0  # of changes: a restore from this number or a later one does not need them
