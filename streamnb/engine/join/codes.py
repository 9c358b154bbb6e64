"""Label codes: the small numbers by which join records name their classes."""

import threading
from collections.abc import Sequence

import numpy as np

from streamnb.config import class_key
from streamnb.engine.join.record import JoinRecord
from streamnb.errors import StreamnbError
from streamnb.model.records import RecordArray

# From here on, a code stands for a label that is not a class yet, and holds only within one sub-batch.
PROVISIONAL = 30_000
MAX_PROVISIONAL = 2000
UNKNOWN = 2**15 - 1  # of an arrival whose label has no code yet


class LabelCodes:
    """A code for each class that any record has had, even one that a rollback has taken from the model."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._by_key: dict[str, int] = {}
        self._lock = threading.Lock()  # shards are loaded in the background

    def code(self, name: str) -> int:
        key = class_key(name)
        with self._lock:
            if key not in self._by_key:
                if len(self.names) == PROVISIONAL:
                    raise StreamnbError(f"the join cannot tell more than {PROVISIONAL:,} classes apart")
                self._by_key[key] = len(self.names)
                self.names.append(name)
            return self._by_key[key]

    def has_key(self, key: str) -> bool:
        return key in self._by_key

    def decode(self, data: bytes, names: Sequence[str]) -> RecordArray[JoinRecord]:
        """Stored records, whose labels are places in `names`, with the codes that these have here."""
        records: RecordArray[JoinRecord] = np.frombuffer(data, JoinRecord.dtype)  # type: ignore[assignment]
        codes = list(map(self.code, names))
        return records if codes == list(range(len(codes))) else recoded(records, codes)


def recoded(records: RecordArray[JoinRecord], codes: Sequence[int]) -> RecordArray[JoinRecord]:
    """A copy in which each label is replaced by the code at that place. Those below 0 stay as they are."""
    copy = copied(records)
    copy["label"] = np.array([*codes, -3, -2, -1], np.int16)[records["label"]]
    return copy


def copied(records: RecordArray[JoinRecord]) -> RecordArray[JoinRecord]:
    """A copy made as plain bytes, since numpy copies a structured array one member at a time."""
    return np.asarray(records).view(np.uint8).copy().view(JoinRecord.dtype)  # type: ignore[return-value]
