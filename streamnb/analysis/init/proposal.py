"""The config that fits a sample: which key is the label, which the id, and which are fields."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from streamnb.analysis.init.inference import (
    ID,
    Column,
    TypeGuess,
    as_number,
    columns_of,
    guess_type,
    words_of,
)
from streamnb.analysis.init.leaks import find_leak
from streamnb.analysis.reservoir import Reservoir
from streamnb.analysis.wording import some
from streamnb.config import class_key, label_text
from streamnb.config.settings import Limits
from streamnb.errors import UsageError

# A file may be sorted by label, so the sample is drawn from far more rows than it keeps.
MAX_SCANNED_ROWS = 200_000
MAX_SAMPLE_ROWS = 5_000
MAX_SAMPLE_BYTES = 16 * 2**20

_LABEL_NAMES = {"label", "labels", "class", "target", "y"}
_LIKELY_LABEL_NAMES = {"category", "sentiment", "outcome", "spam", "fraud", "label", "class", "target"}


class Proposal(Struct):
    """A proposed config: the label, the id and the fields of a sample, and any label leaks."""

    rows_scanned: int
    rows_sampled: int
    label: str | None  # None where no key is clearly it
    label_candidates: list[str]
    classes: list[str]
    id: str | None
    guesses: dict[str, TypeGuess]  # every key but the label and the id
    leaks: dict[str, str]

    @property
    def fields(self) -> dict[str, TypeGuess]:
        return {name: guess for name, guess in self.guesses.items() if guess.type}

    def warnings(self) -> list[str]:
        found = [
            f"{name!r} gives the label away: {how}. "
            + ("Remove it unless it is known before the label is." if name in self.fields else "Keep it out.")
            for name, how in self.leaks.items()
        ]
        found += [
            f"{name!r} is not of type {guess.type} in {guess.misfits:,} sampled rows, which will be rejected."
            for name, guess in self.fields.items()
            if guess.misfits
        ]
        if len(self.classes) > Limits().classes:
            found.append(
                f"The label {self.label!r} has {len(self.classes):,} values, over limits.classes. If it is a "
                "quantity, group it into ranges; if it is the wrong key, name another with --label-field."
            )
        return found

    def no_label_message(self) -> str:
        if self.label_candidates:
            return (
                f"no key is clearly the label: choose from {some(self.label_candidates)} with --label-field"
            )
        return f"found no label among {some(list(self.guesses))}: name it with --label-field"


def propose(rows: Iterable[Mapping[str, Any]], label_field: str | None = None) -> Proposal:
    reservoir: Reservoir[Mapping[str, Any]] = Reservoir(MAX_SAMPLE_ROWS, MAX_SAMPLE_BYTES)
    for row in islice(rows, MAX_SCANNED_ROWS):
        reservoir.offer(row, len(msgspec.json.encode(row)))
    sample = reservoir.in_order()
    if not sample:
        raise UsageError("the file has no rows that can be read")
    columns = columns_of(enumerate(sample))
    guesses = {name: guess_type(name, column) for name, column in columns.items()}
    candidates = [name for name, column in columns.items() if name and _could_be_label(column, guesses[name])]
    label = _find_label(guesses, candidates, label_field)
    labels = _spell_labels(columns[label]) if label else {}
    others = {name: guess for name, guess in guesses.items() if name != label}
    # The other rows are label messages, in which every field is absent.
    events = {row for name, guess in others.items() if guess.type for row in columns[name]}
    if not events:
        left_out = some([f"{name}: {guess.reason}" for name, guess in others.items()])
        raise UsageError(f"found no key to learn from; left out: {left_out}. Name the fields in a config")
    id_key = _find_id({name: columns[name] for name, guess in others.items() if guess is ID}, events)
    others = {name: guess for name, guess in others.items() if name != id_key}
    event_labels = {row: text for row, text in labels.items() if row in events}
    leaks = {name: find_leak(columns[name], guess, event_labels) for name, guess in others.items()}
    return Proposal(
        rows_scanned=reservoir.offered,
        rows_sampled=len(sample),
        label=label,
        label_candidates=candidates,
        classes=sorted(set(labels.values())),
        id=id_key,
        guesses=others,
        leaks={name: how for name, how in leaks.items() if how},
    )


def _spell_labels(column: Column) -> dict[int, str]:
    """By row, each class as it was first spelt."""
    spellings: dict[str, str] = {}
    return {
        row: spellings.setdefault(class_key(value), label_text(value))
        for row, value in column.items()
        if isinstance(value, str | int) and label_text(value)
    }


def _could_be_label(column: Column, guess: TypeGuess) -> bool:
    if guess.type not in ("category", "number"):
        return False
    if guess.type == "number" and not all(
        (as_number(value) or 0.0).is_integer() for value in column.values()
    ):
        return False
    return 2 <= len(set(_spell_labels(column).values())) <= min(Limits().classes, max(2, len(column) / 2))


def _find_label(guesses: dict[str, TypeGuess], candidates: list[str], asked: str | None) -> str | None:
    named = _find_key(guesses, asked or "label")
    if asked and named is None:
        raise UsageError(f"--label-field {asked!r} is not in the file, whose keys are {some(list(guesses))}")
    if named is not None:
        return named
    usable = [name for name, guess in guesses.items() if guess.type]
    ends = usable[:1] + usable[-1:]
    for likely in (
        [name for name in candidates if name.casefold() in _LABEL_NAMES],
        [name for name in candidates if words_of(name)[-1] in _LIKELY_LABEL_NAMES],
        [name for name in candidates if name in ends or len(guesses) <= 3] if len(candidates) == 1 else [],
    ):
        if likely:
            return likely[0] if len(likely) == 1 else None
    return None


def _find_key(keys: Iterable[str], wanted: str) -> str | None:
    matches = [key for key in keys if key.casefold() == wanted.casefold()]
    return wanted if wanted in matches else next(iter(matches), None)


def _find_id(columns: dict[str, Column], events: set[int]) -> str | None:
    """The key named `id`, or else the first id that no two events share."""
    if named := _find_key(columns, "id"):
        return named
    for name, column in columns.items():
        ids = {value for row, value in column.items() if row in events and type(value) in (str, int)}
        if len(ids) == len(events):
            return name
    return None
