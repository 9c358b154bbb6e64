"""The keys of a sample, with their types, and which of them may be the label, the id and the time."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from statistics import median
from typing import Any

from streamnb.analysis.init.envelopes import find_envelope
from streamnb.analysis.init.inference import (
    ID,
    TIMESTAMP,
    USUAL_SHARE,
    Column,
    TypeGuess,
    as_number,
    columns_of,
    guess_type,
    words_of,
)
from streamnb.analysis.init.sample import MessageSample
from streamnb.analysis.wording import some
from streamnb.class_names import turkish_key
from streamnb.config import class_key, label_text
from streamnb.config.keys import HEADER, KEY
from streamnb.config.settings import Limits
from streamnb.engine.codec.paths import record_value
from streamnb.errors import BadMessageError, UsageError
from streamnb.times import TimeUnit, evident_unit

_LABEL_NAMES = {"label", "labels", "class", "target", "y"}
_LIKELY_LABEL_NAMES = {"category", "sentiment", "outcome", "spam", "fraud", "label", "class", "target"}
_FEEDBACK_NAMES = _LIKELY_LABEL_NAMES | {"verdict", "decision", "feedback", "junk"}
# Their ids may all differ in a small sample, and still name no event.
_NOT_EVENTS = {"user", "account", "customer", "author", "sender", "reviewer", "tenant", "session", "trace"}

_TENANT_NAMES = {"tenant", "account", "customer", "org", "organisation", "organization", "workspace"}


class Survey:
    """A sample by column. `guesses` has the messages' own keys, and not an envelope's or a record's."""

    def __init__(self, sample: MessageSample, label_field: str | None) -> None:
        self.sample = sample
        self._asked = label_field
        self.columns = columns_of(enumerate(sample.rows), opened=label_field or "")
        self.envelope = find_envelope(self.columns)
        self.outer_keys = [name for name in self.columns if not self.envelope.holds(name)]
        self.guesses = {
            name: guess_type(name, column)
            for name, column in self.columns.items()
            if self.envelope.holds(name)
        }
        self._record_keys: list[str] = []
        if sample.is_topic:
            of_records = columns_of(enumerate(_keys_and_headers(sample)))
            self._record_keys = list(of_records)
            self.columns |= of_records
        self.label_candidates = [
            name
            for name, guess in self.guesses.items()
            if name and _could_be_label(self.columns[name], guess)
        ]

    def named_label(self) -> str | None:
        """The key that was asked for, or else the one named `label`."""
        wanted = self._asked or "label"
        named = _find_key(self.columns, wanted) or _find_key(self.columns, self.envelope.body + wanted)
        if self._asked and named is None:
            source = "topic" if self.sample.is_topic else "file"
            raise UsageError(
                f"--label-field {wanted!r} is not in the {source}, whose keys are {some(list(self.guesses))}"
            )
        return named

    def likely_label(self, is_expected: bool) -> str | None:
        """A key with few values that is clearly the label. If none is expected, only a name shows that."""
        candidates = self.label_candidates
        usable = [name for name, guess in self.guesses.items() if guess.type]
        ends = usable[:1] + usable[-1:]
        names = _LIKELY_LABEL_NAMES if is_expected else {"label"}
        is_alone = is_expected and len(candidates) == 1
        return _only_one(
            [name for name in candidates if name.removeprefix(self.envelope.body).casefold() in _LABEL_NAMES],
            [name for name in candidates if words_of(name)[-1] in names],
            [name for name in candidates if is_alone and (name in ends or len(self.guesses) <= 3)],
        )

    def feedback_label(self) -> str | None:
        """The label among feedback, which may all be of one class."""
        short = [name for name, guess in self.guesses.items() if guess.type in ("category", "number")]
        return _only_one(
            [name for name in short if words_of(name)[-1] in _FEEDBACK_NAMES], self.label_candidates, short
        )

    def id_candidates(self, rows: Collection[int], least_share: float | None = None) -> list[str]:
        """The keys that may name these rows, best first: `id`, and then those that differ in enough rows."""
        if least_share is None:  # on a topic, a producer's retries repeat a few
            least_share = 0.0 if self.envelope.repeats_ids else USUAL_SHARE if self.sample.is_topic else 1.0
        own = [name for name, guess in self.guesses.items() if guess is ID]
        outer = [name for name in self.envelope.ids if name in self.columns]
        outer += [name for name in self._record_keys if name.startswith(KEY) or words_of(name)[-1] == "id"]
        distinct = {name: len(self.ids(name, rows)) for name in own + outer}
        varied = [name for name, count in distinct.items() if count and count >= least_share * len(rows)]
        varied.sort(key=lambda name: (not self.may_name_events(name), name in outer, -distinct[name]))
        named = _find_key(own, f"{self.envelope.body}id")
        return list(dict.fromkeys([named, *varied] if named else varied))

    @staticmethod
    def may_name_events(name: str) -> bool:
        return _NOT_EVENTS.isdisjoint(words_of(name))

    def ids(self, name: str, rows: Collection[int]) -> set[str]:
        return {
            str(value)
            for row, value in self.columns[name].items()
            if row in rows and type(value) in (str, int)
        }

    def tenant_candidates(self) -> Iterator[str]:
        """The keys that are named like a tenant, or like its id or name, and have several values."""
        for name, column in self.columns.items():
            words = [word for word in words_of(name) if word not in ("id", "name")]
            if words and words[-1] in _TENANT_NAMES and len(self.ids(name, column)) > 1:
                yield name

    def time_candidates(self) -> Iterator[tuple[str, TimeUnit]]:
        """Each timestamp with its unit, the message's own first. Numbers in no known unit are left out."""
        outer = [name for name in self.outer_keys if "before" not in words_of(name)]
        for name in [*self.guesses, *outer]:
            if (self.guesses.get(name) or guess_type(name, self.columns[name])) is TIMESTAMP:
                numbers = [number for number in map(as_number, self.columns[name].values()) if number]
                is_numeric = 2 * len(numbers) > len(self.columns[name])
                if unit := evident_unit(median(numbers)) if is_numeric else "seconds":
                    yield name, unit


def spell_labels(column: Column) -> dict[int, str]:
    """By row, each class as it was first spelt."""
    spellings: dict[str, str] = {}
    whole = {
        row: int(value) if isinstance(value, float) and value.is_integer() else value
        for row, value in column.items()
    }
    names = {
        row: label_text(value)
        for row, value in whole.items()
        if isinstance(value, str | int) and label_text(value)
    }
    by_turkish_key: dict[str, str] = {}
    for name in dict.fromkeys(names.values()):
        if class_key(name) not in spellings:
            spellings[class_key(name)] = by_turkish_key.setdefault(turkish_key(name), name)
    return {row: spellings[class_key(name)] for row, name in names.items()}


def _keys_and_headers(sample: MessageSample) -> Iterator[dict[str, Any]]:
    """Each record's key and headers by their paths, where they are text. A serialised integer is not."""
    for row in range(len(sample.rows)):
        key, headers = sample.batch.key_and_headers(row)
        found = {}
        for path in [KEY, *(f"{HEADER}.{name}" for name, _ in headers)]:
            with suppress(BadMessageError):
                if isinstance(text := record_value(path, key, headers), str):
                    found[path] = text
        yield found


def _could_be_label(column: Column, guess: TypeGuess) -> bool:
    if guess.type not in ("category", "number"):
        return False
    if guess.type == "number" and not all(
        (as_number(value) or 0.0).is_integer() for value in column.values()
    ):
        return False
    return 2 <= len(set(spell_labels(column).values())) <= min(Limits().classes, max(2, len(column) / 2))


def _only_one(*choices: list[str]) -> str | None:
    """The item of the first list that is not empty, unless that has several."""
    first = next(filter(None, choices), [])
    return first[0] if len(first) == 1 else None


def _find_key(keys: Iterable[str], wanted: str) -> str | None:
    matches = [key for key in keys if key.casefold() == wanted.casefold()]
    return wanted if wanted in matches else next(iter(matches), None)
