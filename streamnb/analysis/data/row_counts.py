"""Counts of a file's rows by outcome, and a bounded store for events that await their label."""

from collections import OrderedDict

from msgspec import Struct, field

from streamnb.analysis.data.example_file import MAX_BATCH_ROWS
from streamnb.analysis.wording import count, shorten
from streamnb.config import Config
from streamnb.engine.records import Outcome
from streamnb.errors import UsageError
from streamnb.transport.files import FORMATS_READ

MAX_AWAITING_BYTES = 256 * 2**20
_ENTRY_OVERHEAD_BYTES = 170


class RowCounts(Struct):
    """The numbers of events, labelled examples, repeated ids and rejected rows in a file."""

    events: int = 0
    examples: int = 0  # events that met a label
    assumed: int = 0  # of the examples
    real_labels: int = 0  # counted only where labels are assumed
    real_hits: int = 0
    repeated_ids: int = 0
    rejected: dict[str, int] = field(default_factory=dict)
    first_rejected: dict[str, str] = field(default_factory=dict)  # by reason
    counts: str = "line"  # what the number in a row's position counts

    def add(self, outcome: Outcome) -> None:
        assert outcome.links is not None
        self.events += len(outcome.predictions)
        self.examples += len(outcome.labelled_predictions.labels)
        self.assumed += int(outcome.labelled_predictions.is_assumed.sum())
        self.real_labels += len(outcome.real_hits)
        self.real_hits += sum(outcome.real_hits)
        self.repeated_ids += int((outcome.links.scored < 0).sum())
        for reason, number in outcome.tally.rejected.items():
            self.rejected[reason] = self.rejected.get(reason, 0) + number
        for letter in outcome.dead_letters:
            where = f"{self.counts} {letter.position.rpartition(':')[2]}"
            self.first_rejected.setdefault(letter.reason, f" ({where}: {shorten(letter.detail, 200)})")

    def warnings(self) -> list[str]:
        found = [
            f"{count(number, 'row')} rejected as {reason}{self.first_rejected.get(reason, '')}."
            for reason, number in self.rejected.items()
        ]
        if self.repeated_ids:
            found.append(
                f"{count(self.repeated_ids, 'row')} repeated an earlier id and did not count. If that key "
                "is not meant to be unique, set [input] id to another name."
            )
        if (unlabelled := self.events - self.repeated_ids - self.examples) > 0:
            found.append(f"{count(unlabelled, 'event')} had no label and did not count.")
        return found

    def real_accuracy(self) -> float | None:
        return self.real_hits / self.real_labels if self.real_labels else None

    def require_examples(self, config: Config) -> None:
        if not self.examples:
            causes = " ".join(self.warnings()) or "The file has no rows."
            hint = f" Is the label under {config.input.label!r}? --label-field names another key."
            formats = f" {FORMATS_READ}." * ("invalid_json" in self.rejected)
            raise UsageError(f"no labelled events to measure. {causes}{hint if self.events else formats}")


class AwaitingLabels:
    """A store of bytes for each event, by the engine's event number, until its label comes.

    Over `MAX_AWAITING_BYTES`, the oldest entries are dropped.
    """

    def __init__(self, least_events: int = 0) -> None:
        self._kept: OrderedDict[int, bytes] = OrderedDict()
        self._size_bytes = 0
        self._least_events = least_events + MAX_BATCH_ROWS

    def put(self, number: int, data: bytes) -> None:
        self._kept[number] = data
        self._size_bytes += len(data) + _ENTRY_OVERHEAD_BYTES
        while self._size_bytes > MAX_AWAITING_BYTES and len(self._kept) > self._least_events:
            self.take(next(iter(self._kept)))

    def take(self, number: int) -> bytes | None:
        data = self._kept.pop(number, None)
        if data is not None:
            self._size_bytes -= len(data) + _ENTRY_OVERHEAD_BYTES
        return data
