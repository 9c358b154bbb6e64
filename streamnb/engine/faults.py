"""The search for the records of a batch that, on their own, make decoding or scoring fail."""

import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from streamnb.config import Config
from streamnb.engine.records import Batch, Origin, Unreadable
from streamnb.errors import BadMessageError, StreamnbError

Result = TypeVar("Result")
Faults = dict[int, BadMessageError]  # by row

MAX_CAUSE_CHARACTERS = 200

# A broker, a registry, a disk, the memory or the installation: another try, or an operator, may mend these.
_NEVER_A_RECORDS = (StreamnbError, OSError, MemoryError, ImportError)


class FaultFinder:
    """Finds failing records by halving a batch. An `attempt` must change nothing that lasts."""

    def __init__(self, config: Config) -> None:
        example = {name: field.sample_value() for name, field in config.fields.items()}
        labels = [*config.model.class_names[:2]] or ["a", "b"]
        values = [msgspec.json.encode({**example, config.input.label: label}) for label in labels]
        rows = len(values)
        # Plain labelled events. What fails for these too would fail for every record.
        self.examples = Batch(values, [Origin("")] * rows, range(rows), [0.0] * rows)

    def despite_faults(self, batch: Batch, attempt: Callable[[Batch], Result]) -> Result:
        """The result of `attempt`, with the records that make it fail marked as unreadable."""
        try:
            return attempt(batch)
        except Exception as error:
            if not may_be_a_records(error):
                raise
        return attempt(marked(batch, self.find(batch, attempt)))

    def find(self, batch: Batch, attempt: Callable[[Batch], object]) -> Faults:
        """The rows that fail when tried alone. Raises a failure that is not theirs."""
        if not batch.values or _fault(batch, attempt) is None:
            return {}
        attempt(self.examples)
        return dict(_search(batch, 0, len(batch.values), attempt))


def _search(
    batch: Batch, start: int, end: int, attempt: Callable[[Batch], object]
) -> Iterator[tuple[int, BadMessageError]]:
    if (fault := _fault(batch.part(slice(start, end)), attempt)) is None:
        return
    if end - start == 1:
        yield start, fault
    else:
        yield from _search(batch, start, (start + end) // 2, attempt)
        yield from _search(batch, (start + end) // 2, end, attempt)


def _fault(batch: Batch, attempt: Callable[[Batch], object]) -> BadMessageError | None:
    try:
        attempt(batch)
    except Exception as error:
        if not may_be_a_records(error):
            raise
        return _as_fault(error)
    return None


def may_be_a_records(error: BaseException | None) -> bool:
    """Whether a record could be to blame for the error, and for each that caused it."""
    return error is None or (not isinstance(error, _NEVER_A_RECORDS) and may_be_a_records(error.__cause__))


def _as_fault(error: Exception) -> BadMessageError:
    if isinstance(error, BadMessageError):
        return BadMessageError(error.reason, error.detail)  # without the frames, which hold the batch
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    cause = f"{type(error).__name__} at {Path(frame.f_code.co_filename).name}:{line}"
    said = ascii(str(error)[:MAX_CAUSE_CHARACTERS])
    return BadMessageError("internal_error", f"reading or scoring it fails with {cause}: {said}")


def marked(batch: Batch, faults: Faults) -> Batch:
    """The batch for the decoder, with nothing left of these rows but their faults."""
    if not faults:
        return batch

    def replaced(column: Any, blank: Callable[[BadMessageError], object]) -> Any:
        return column and [blank(faults[row]) if row in faults else each for row, each in enumerate(column)]

    return replace(
        batch,
        values=replaced(batch.values, lambda fault: Unreadable(b"", fault.reason, fault.detail)),
        keys=replaced(batch.keys, lambda _: None),
        headers=replaced(batch.headers, lambda _: ()),
    )
