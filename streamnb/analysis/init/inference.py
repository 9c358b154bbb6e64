"""Inference of the field type of each key in a sample."""

import re
from base64 import urlsafe_b64decode
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from streamnb.analysis.init.vectors import guess_vector
from streamnb.engine.codec.paths import embedded_object
from streamnb.transport.files import MISSING_NUMBER, is_mail, read_number

MAX_DEPTH = 8
# A type is chosen when this share of a key's values has it; rows with the others will be rejected.
USUAL_SHARE = 0.95
# With fewer values than this, their being all different or in order may be chance.
ENOUGH_VALUES = 20

Column = dict[int, Any]  # by row; a row where the key is null or absent is left out

_TEXT_WORDS = {"text", "body", "message", "comment", "title", "subject", "description", "review", "content"}
_ID_WORDS = {"id", "uuid", "guid"}
_DATE_WORDS = {"timestamp", "date", "datetime", "created", "updated"}
_TIME_WORDS = _DATE_WORDS | {"time", "ts", "at", "epoch"}
_MAIL_START_CHARACTERS = 8192
_SPREADSHEET_DAYS = (25_569, 73_051)  # 1970 and 2100, in a cell that has lost its date format
_ID = re.compile(r"(?=.*\d)[\w:#=+-]+", re.ASCII)
_DIGEST = re.compile(r"[0-9a-f-]{10,}", re.IGNORECASE)
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|ut|[a-z]{2,3}t|utc|[+-]\d\d:?(\d\d)?))?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NUMERIC_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}"
_SPELT_DATE = rf"(\w{{3}},? +)?(\d\d?[ -]{_MONTH}|{_MONTH} +\d\d?)(,?[ -](\d\d){{1,2}})?"
_TIMESTAMP = re.compile(
    rf"({_NUMERIC_DATE}|{_SPELT_DATE})(,?[ t]{_CLOCK}( \d{{4}}| \(.+\))?)?|{_CLOCK}", re.IGNORECASE
)


class TypeGuess(NamedTuple):
    """The field type inferred for a key, with the reason that the proposed config gives for it."""

    type: str | None  # None: not a field
    reason: str
    misfits: int = 0  # sampled rows that it rejects
    is_base64: bool = False


ID = TypeGuess(None, "an id")
TIMESTAMP = TypeGuess(None, "a timestamp")
POSTERIOR = TypeGuess("posterior", "another classifier's probabilities")


def columns_of(
    rows: Iterable[tuple[int, Mapping[str, Any]]], depth: int = 0, opened: str = ""
) -> dict[str, Column]:
    """Group rows by key. Objects, also as JSON in strings, become dotted paths.

    Token counts and posteriors stay whole, unless the path `opened` goes into them.
    """
    level: dict[str, Column] = defaultdict(dict)
    for number, row in rows:
        for key, value in row.items():
            column = level[key]
            if value is not None and value != "":
                column[number] = value
    columns: dict[str, Column] = {}
    for key, column in level.items():
        if depth and "." in key:
            continue  # no dotted path can reach it
        if column and _usually(embedded_object, list(column.values())):
            column = {number: embedded_object(value) or value for number, value in column.items()}
        elif column and _usually(_is_lone_record, list(column.values())):
            column = {number: {"0": value[0]} for number, value in column.items() if _is_lone_record(value)}
        objects = {number: value for number, value in column.items() if isinstance(value, dict)}
        is_record = 2 * len(objects) > len(column) and (
            opened.startswith(f"{key}.") or _guess_objects(list(objects.values())).type is None
        )
        if is_record and key and "." not in key and depth < MAX_DEPTH:
            for path, inner in columns_of(objects.items(), depth + 1, opened.removeprefix(f"{key}.")).items():
                columns.setdefault(f"{key}.{path}", inner)
        else:
            columns[key] = column
    return columns


def guess_type(name: str, column: Column) -> TypeGuess:
    values = list(column.values())
    if not name:
        return TypeGuess(None, "has no name")
    if not values:
        return TypeGuess(None, "always empty")
    if words_of(name)[-1] in _ID_WORDS:
        return ID
    if vector := guess_vector(values, USUAL_SHARE):
        return TypeGuess(*vector)
    lists = [value for value in values if isinstance(value, list)]
    objects = [value for value in values if isinstance(value, dict)]
    scalars = [value for value in values if not isinstance(value, list | dict)]
    usual = max(scalars, lists, objects, key=len)
    if usual is scalars:
        guess = _guess_scalars(name, scalars)
    else:
        guess = _guess_lists(lists) if usual is lists else _guess_objects(objects)
    if len(usual) < USUAL_SHARE * len(values):
        return TypeGuess(None, "its values are of several kinds")
    return guess


def words_of(name: str) -> list[str]:
    """
    >>> words_of("user.createdAt"), words_of("Tweet ID")
    (['user', 'created', 'at'], ['tweet', 'id'])
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()) or [""]


def as_number(value: object) -> float | None:
    if isinstance(value, bool):
        return None
    return read_number(value if isinstance(value, str) else repr(value))


def _usually(test: Callable[[Any], object], values: Sequence[Any]) -> bool:
    return sum(1 for value in values if test(value)) >= USUAL_SHARE * len(values)


def _guess_scalars(name: str, values: list[Any]) -> TypeGuess:
    texts = [value.strip() for value in values if isinstance(value, str)]
    mostly_texts = len(texts) >= USUAL_SHARE * len(values)
    if mostly_texts and (mail := _guess_mail(texts)):
        return mail
    if mostly_texts and _usually(_TIMESTAMP.fullmatch, texts):
        return TIMESTAMP
    numbers = [number for number in map(as_number, values) if number is not None]
    has_padding = any(re.fullmatch(r"0\d+", text) for text in texts)  # a postcode, say
    stated = len(values) - sum(text.casefold() in MISSING_NUMBER for text in texts)
    if numbers and len(numbers) >= USUAL_SHARE * stated and not has_padding:
        return _guess_numbers(name, numbers)
    distinct = len(set(values))
    if mostly_texts and _is_text(name, texts):
        return TypeGuess("text", f"about {fmean(map(len, texts)):,.0f} characters")
    if texts and _are_ids(texts):
        return ID
    return TypeGuess("category", "always the same" if distinct == 1 else f"{distinct:,} values")


def _guess_mail(texts: list[str]) -> TypeGuess | None:
    """Whether most begin with a mail's headers. The field reads the others too, since spam is malformed."""
    starts = [
        text[:_MAIL_START_CHARACTERS].encode(errors="replace") for text in texts[:: len(texts) // 50 + 1]
    ]
    if 2 * sum(is_mail(start, "") for start in starts) > len(starts):
        return TypeGuess("email", "whole mails")
    letters = [b"".join(start.split()) for start in starts]
    with suppress(ValueError):
        decoded = [urlsafe_b64decode(each[: len(each) // 4 * 4]) for each in letters]
        if 2 * sum(is_mail(start, "") for start in decoded) > len(starts):
            return TypeGuess("email", "whole mails, encoded", is_base64=True)
    return None


def _guess_numbers(name: str, numbers: list[float]) -> TypeGuess:
    low, high = min(numbers), max(numbers)
    rising = len(numbers) >= ENOUGH_VALUES and all(one <= other for one, other in pairwise(numbers))
    is_epoch = any(9e8 * unit <= low <= high <= 4e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    if is_epoch and ((rising and low < high) or _TIME_WORDS & set(words_of(name))):
        return TIMESTAMP
    if low >= _SPREADSHEET_DAYS[0] and high <= _SPREADSHEET_DAYS[1] and _DATE_WORDS & set(words_of(name)):
        return TIMESTAMP
    all_differ = len(set(numbers)) == len(numbers) >= ENOUGH_VALUES
    if all_differ and all(number.is_integer() for number in numbers) and (rising or low >= 1e14):
        return ID
    if set(numbers) == {0, 1}:
        return TypeGuess("category", "0 or 1")
    return TypeGuess("number", "always the same" if low == high else f"from {low:g} to {high:g}")


def _is_text(name: str, texts: list[str]) -> bool:
    words = fmean(len(text.split()) for text in texts)
    if words >= 6 or words_of(name)[-1] in _TEXT_WORDS:
        return True
    # A script without spaces, or a link, is one long word.
    varied = len(set(texts)) > len(texts) / 2 and (words >= 2.5 or len(texts) >= ENOUGH_VALUES)
    return varied and (words >= 2.5 or fmean(map(len, texts)) >= 8) and not _are_ids(texts)


def _are_ids(texts: list[str]) -> bool:
    distinct = len(set(texts))
    if distinct < ENOUGH_VALUES:
        return False
    return _usually(_DIGEST.fullmatch, texts) or (
        distinct > 0.9 * len(texts) and _usually(_ID.fullmatch, texts)
    )


def _guess_lists(lists: list[list[Any]]) -> TypeGuess:
    if _usually(lambda items: all(isinstance(item, str) for item in items), lists):
        return TypeGuess("tokens", "lists of strings")
    batches = [items[0] if len(items) == 1 and isinstance(items[0], list) else items for items in lists]
    if _usually(lambda items: all(map(_is_scored_label, items)), batches):
        return POSTERIOR
    return TypeGuess(None, "a list of something other than strings")


def _is_lone_record(value: object) -> bool:
    """Whether it is a list of just one object, which a path reaches as item 0."""
    is_one_object = isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict)
    return is_one_object and not _is_scored_label(value[0])  # type: ignore[index]


def _is_scored_label(item: object) -> bool:
    """Whether it is what a Hugging Face pipeline gives for a class."""
    return isinstance(item, dict) and item.keys() == {"label", "score"}


def _guess_objects(objects: list[dict[str, Any]]) -> TypeGuess:
    filled = [item for item in objects if item]
    if filled and _usually(_is_scored_label, filled):
        return POSTERIOR
    counts = [
        item for item in filled if all(type(value) in (int, float) and value >= 0 for value in item.values())
    ]
    if counts and len(counts) >= USUAL_SHARE * len(filled):
        has_fractions = any(isinstance(value, float) for item in counts for value in item.values())
        if has_fractions and _usually(
            lambda item: max(item.values()) <= 1 and abs(sum(item.values()) - 1) < 0.02, counts
        ):
            return POSTERIOR
        # A record has much the same keys in every row; counts of tokens do not.
        if len({key for item in counts for key in item}) > 1.5 * fmean(map(len, counts)):
            return TypeGuess("tokens", "counts of tokens")
    return TypeGuess(None, "an object that no field type reads")
