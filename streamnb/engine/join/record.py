"""The join record: what the join knows of an event or a label, apart from its content."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from streamnb.model.jit import kernel
from streamnb.model.records import KernelRecord, RecordArray
from streamnb.model.steps import Integers

# A record's states. The numbers are stored.
OPEN = 0  # an event with no label
LABELLED = 1  # on arrival: a label with its event's fields
ASSUMED = 2
CLOSED = 3  # an event with no label, past the time to assume one
WAITING = 4  # a label whose event has not come; on arrival, any label without fields
CANCELLED = 5  # a waiting label that was matched, replaced or rejected

# What a record has in place of a label's code.
NO_LABEL = -1
WITHDRAWAL = -2
REFUSED = -3  # a waiting label whose class the model can no longer take

# The bits of a record's flags.
EVALUATED = 1  # a label has come, so later ones do not count towards quality
STANDS_IN = 2  # a label made the record, and its event will replace it
MARK_FLAGS_SHIFT = 2  # the other bits have the mark that its tenant learned it with

# Of the code that turns an example into counts. A withdrawal must subtract what that version added.
COUNTING_VERSION = 3
LAST_FORMER_TOKENS_VERSION = 2  # up to it, hidden text counted and no spellings were folded
UNBOUNDED_VERSION = 1  # that of format 1, which counted all the tokens of an example

MAX_EPOCH = 2**16 - 1

LEAST_ROW_BYTES = 32  # stands for an event's prediction, or a waiting label's position


class JoinRecord(KernelRecord):
    """A remembered event or a waiting label, or either as it arrives. The layout is the stored format."""

    check: Annotated[int, "<u8"]  # with `tag`, 94 bits of the id's hash; 0 without an id
    time: Annotated[float, "<f8"]  # when its window began, or minus infinity for the shard's first time
    sent_at: Annotated[float, "<f8"]  # the Kafka timestamp of its latest label, or minus infinity
    tag: Annotated[int, "<u4"]
    epoch: Annotated[int, "<u2"]  # of the model that learned it or, until then, that scored it
    residual: Annotated[int, "<u2"]  # that it was learned with; 0 if it was learned without one
    size_bytes: Annotated[int, "<u4"]  # of its row of the table, roughly
    offset: Annotated[int, "<u4"]  # the low bits of its latest label's offset
    label: Annotated[int, "<i2"]  # the code of the class learned
    source: Annotated[int, "<u2"]  # its latest label's partition, as `source_number` gives it
    state: Annotated[int, "u1"]
    flags: Annotated[int, "u1"]
    version: Annotated[int, "u1"]  # the COUNTING_VERSION that learned it
    reader: Annotated[int, "u1"]  # tells apart the replicas that gave records their times


class ShardCursors(KernelRecord):
    """How far a shard has come. Its records are numbered in the order of arrival, and leave in that order."""

    floor: int  # records below this have been forgotten
    assumed_to: int  # records below this are past the time to assume a label
    evict_to: int  # the cap wants the records below this gone
    end: int  # the next record's number
    time: float  # the stream time that the window is measured against
    first_time: float
    waiting: int
    cancelled: int
    first_chunk: int


class ShardArrays(NamedTuple):
    """A shard as kernels take it."""

    cursors: RecordArray[ShardCursors]
    records: RecordArray[JoinRecord]  # in chunks, in any order
    chunks: Integers  # where each chunk begins in `records`, from `first_chunk` on
    entries: NDArray[np.uint64]  # of the index


def source_number(partition: int | None, is_labels: bool) -> int:
    """A number for a partition of the input or of the labels, and 0 for a file."""
    return 0 if partition is None else 1 + 2 * partition + is_labels


def new_records(ids: Sequence[str | None], shards: int) -> tuple[RecordArray[JoinRecord], Integers]:
    """A blank record for each id, and the shard that the id belongs to."""
    has_all = all(ids)
    texts: Any = ids if has_all else [each or "" for each in ids]
    words = np.frombuffer(b"".join(map(xxh3_128_digest, map(str.encode, texts))), _DIGEST)
    records: RecordArray[JoinRecord] = JoinRecord.zeros(len(ids))
    numbers = np.empty(len(ids), np.int64)
    _set_hashes(words, shards, records, numbers)
    if not has_all:
        records["check"][~np.fromiter(map(bool, ids), bool, len(ids))] = 0
    return records, numbers


@kernel
def _set_hashes(
    words: NDArray[Any], shards: int, records: RecordArray[JoinRecord], numbers: Integers
) -> None:
    for row, word in enumerate(words):
        records[row].check, records[row].tag = word.check | np.uint64(1), word.tag | 1
        numbers[row] = word.shard % shards


_DIGEST = np.dtype([("check", "<u8"), ("tag", "<u4"), ("shard", "<u4")])
