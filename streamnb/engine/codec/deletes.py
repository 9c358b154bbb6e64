"""Deleted rows, as Debezium reports them, and tombstones: each withdraws a label."""

from contextlib import suppress
from typing import Any

from msgspec import UNSET

from streamnb.config.keys import KEY, is_record_path
from streamnb.config.settings import InputSettings
from streamnb.engine.codec.parsing import Parsed
from streamnb.engine.codec.paths import record_value
from streamnb.errors import BadMessageError

_CONNECT_PAYLOAD = "payload."
_AFTER = "after."


class Deletes:
    """Finds the messages that delete a row, and turns them into withdrawals.

    A change event is known by a path through `after`. One that Debezium's transform has unwrapped is an
    ordinary row with a mark, and is a delete only among labels.
    """

    def __init__(self, keys: InputSettings, reads_labels: bool) -> None:
        self._keys = keys
        self._reads_labels = reads_labels
        named = (keys.id, keys.label)
        payload = _CONNECT_PAYLOAD * any(path.startswith(_CONNECT_PAYLOAD) for path in named)
        self._is_change_event = any(path.startswith(payload + _AFTER) for path in named)
        self._marks: dict[str, tuple[object, ...]] = {}
        self._old_id: str | None = None
        self._old_label: str | None = None
        self.key_paths: list[str] = []  # where the record's key may have a deleted row's id
        if self._is_change_event:
            self._marks = {f"{payload}op": ("d",)}
        elif reads_labels:
            self._marks = {f"{payload}__deleted": ("true", True), f"{payload}__op": ("d",)}
        if keys.id.startswith(payload + _AFTER):
            column = keys.id.removeprefix(payload + _AFTER)
            self._old_id = f"{payload}before.{column}"
            self.key_paths = [f"{KEY}.{column}", f"{KEY}.{_CONNECT_PAYLOAD}{column}"]
        if keys.label.startswith(payload + _AFTER):
            self._old_label = f"{payload}before.{keys.label.removeprefix(payload + _AFTER)}"
        self.paths = [*self._marks, *filter(None, [self._old_id, self._old_label])]

    def withdraw(self, parsed: Parsed, ids: list[Any], labels: list[Any]) -> None:
        """Give each delete its row's id and a null label."""
        if not self._marks:
            return
        rows = self._marked_rows(parsed)
        if self._reads_labels and not self._is_change_event:  # or the tombstone only repeats its delete
            self._take_tombstones(parsed, ids, labels)
        if not rows:
            return
        old_ids, old_labels = (
            column if path is None else parsed.column(path, [True] * len(ids))
            for path, column in ((self._old_id, ids), (self._old_label, labels))
        )
        for row in rows:
            # Without the whole old row, Debezium gives null, "" or 0 for what is not the primary key.
            is_blank = old_ids[row] in (UNSET, None, "") or (old_ids[row] == 0 and not old_labels[row])
            if not is_record_path(self._keys.id):
                ids[row] = self._id_in_key(parsed, row) if is_blank else old_ids[row]
            labels[row] = None

    def _marked_rows(self, parsed: Parsed) -> list[int]:
        rows, origins = set[int](), parsed.batch.origins
        for path, marks in self._marks.items():
            column = parsed.column(path, [True] * len(parsed.batch.values))
            if column.count(UNSET) < len(column):
                rows.update(row for row, value in enumerate(column) if value in marks)
        return [row for row in rows if self._is_change_event or origins[row].is_labels]

    def _id_in_key(self, parsed: Parsed, row: int) -> Any:
        for path in self.key_paths:
            with suppress(BadMessageError):
                if (found := record_value(path, *parsed.batch.key_and_headers(row))) is not UNSET:
                    return found
        return UNSET

    def _take_tombstones(self, parsed: Parsed, ids: list[Any], labels: list[Any]) -> None:
        """A record with no value is a label if its key or a header names an event."""
        if not is_record_path(self._keys.id):
            return
        for row in list(parsed.errors):
            is_label = parsed.batch.origins[row].is_labels and ids[row] not in (UNSET, None, "")
            value = parsed.batch.values[row]
            if is_label and (value is None or (value == b"" and labels[row] is not UNSET)):
                del parsed.errors[row]
                labels[row] = None if labels[row] is UNSET else labels[row]
