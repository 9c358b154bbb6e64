"""Seeded streams of events."""

import random
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import count, cycle, repeat
from pathlib import Path
from typing import Any

import msgspec

Event = dict[str, Any]
Dated = tuple[float, Event]  # with its time in seconds
Messages = list[dict[str, str]]

EVENTS_A_SECOND = 1000  # of `late_labels`, by its times
_UNREPEATED_WORDS = 3_000_000  # for each class: about 16 MB
_HALF_A_WORD = 2  # the characters that cutting at the next space adds


def sms(messages: Messages, labelled_one_in: int = 1) -> Iterator[Event]:
    """The messages over and over, each time under new ids."""
    for number, message in enumerate(cycle(messages)):
        event = {"id": f"sms-{number}", "text": message["text"]}
        yield event | {"label": message["label"]} if number % labelled_one_in == 0 else event


def late_labels(messages: Iterable[dict[str, str]]) -> Iterator[Dated]:
    """Events under UUIDs, and labels for one in ten, 5 seconds to 2 minutes later. Times begin at 0."""
    draw = random.Random(0)
    labels: list[tuple[float, str, str]] = []
    for number, message in enumerate(messages):
        event_id, seconds = random_uuid(draw), number / EVENTS_A_SECOND
        while labels and labels[0][0] <= seconds:
            due, labelled_id, label = heappop(labels)
            yield due, {"id": labelled_id, "label": label}
        yield seconds, {"id": event_id, "text": message["text"]}
        if draw.random() < 0.1:
            heappush(labels, (seconds + draw.uniform(5, 120), event_id, message["label"]))


def first_events(stream: Iterator[Dated], events: int) -> Iterator[Dated]:
    """So many events, with the labels between them. The rest stays in the stream."""
    while events:
        yield (dated := next(stream))
        events -= "text" in dated[1]


def oldest_ids(events: int) -> list[str]:
    """The ids of the first events of `late_labels` that it never labels."""
    stream = late_labels(repeat({"text": "", "label": ""}))
    messages = [message for _, message in first_events(stream, 2 * events + 121 * EVENTS_A_SECOND)]
    labelled = {message["id"] for message in messages if "label" in message}
    return [message["id"] for message in messages if message["id"] not in labelled][:events]


def random_uuid(draw: random.Random) -> str:
    """A version 4 UUID, at a third of the cost of the `uuid` module's."""
    digits = f"{draw.getrandbits(128):032x}"
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def unrepeated(messages: Messages, characters: int | None = None) -> Iterator[dict[str, str]]:
    """Messages of words drawn from their class, as long as the real ones or of this length.

    They are cut from a text far longer than anything that is compressed at once, so nothing repeats there.
    """
    draw, texts, starts = random.Random(0), {}, {}
    for label in ("ham", "spam"):
        words = [word for each in messages if each["label"] == label for word in each["text"].split()]
        texts[label], starts[label] = " ".join(draw.choices(words, k=_UNREPEATED_WORDS)), 0
    for message in cycle(messages):
        label = message["label"]
        text, start, length = texts[label], starts[label], characters or len(message["text"])
        if (end := text.find(" ", start + max(length - _HALF_A_WORD, 1))) < 0:
            start, end = 0, text.find(" ", length)
        starts[label] = end + 1
        yield {"text": text[start:end], "label": label}


def with_new_words(events: Iterable[Event], words: int) -> Iterator[Event]:
    draw = random.Random(0)
    for event in events:
        novel = " ".join("".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=9)) for _ in range(words))
        yield event | {"text": f"{event['text']} {novel}"}


def long_texts(messages: Messages, characters: int) -> Iterator[Event]:
    """Messages of one class, joined up to the length."""
    draw = random.Random(0)
    texts = {label: [m["text"] for m in messages if m["label"] == label] for label in ("ham", "spam")}
    for event in sms(messages):
        text = " ".join(draw.choices(texts[event["label"]], k=characters // 40))
        yield event | {"text": text[:characters]}


def many_classes(messages: Messages, classes: int) -> Iterator[Event]:
    for number, event in enumerate(sms(messages)):
        yield event | {"label": f"class-{number % len(messages) % classes}"}


def readings(fields: int) -> Iterator[Event]:
    draw = random.Random(0)
    for number in count():
        is_high = draw.random() < 0.3
        values = {f"x{field}": round(draw.gauss(20 + is_high, 5), 3) for field in range(fields)}
        yield {"id": f"reading-{number}", "label": "high" if is_high else "low", **values}


def write_lines(path: Path, events: Iterable[Event]) -> Path:
    with path.open("wb") as file:
        file.writelines(msgspec.json.encode(event) + b"\n" for event in events)
    return path
