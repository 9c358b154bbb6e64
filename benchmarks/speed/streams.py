"""Seeded streams of events."""

import random
import uuid
from collections.abc import Iterable, Iterator
from itertools import count, cycle, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

Event = dict[str, Any]
Dated = tuple[float, Event]  # with its time in seconds
Messages = list[dict[str, str]]


def sms(messages: Messages, labelled_one_in: int = 1) -> Iterator[Event]:
    """The messages over and over, each time under new ids."""
    for number, message in enumerate(cycle(messages)):
        event = {"id": f"sms-{number}", "text": message["text"]}
        yield event | {"label": message["label"]} if number % labelled_one_in == 0 else event


def late_labels(messages: Messages, events: int, seconds_apart: float) -> tuple[list[Dated], list[Dated]]:
    """Events under UUIDs, and labels for one in ten, 5 seconds to 2 minutes later. Times begin at 0."""
    draw = random.Random(0)
    dated, labels = [], []
    for number, message in enumerate(islice(cycle(messages), events)):
        event_id, seconds = random_uuid(draw), number * seconds_apart
        dated.append((seconds, {"id": event_id, "text": message["text"]}))
        if draw.random() < 0.1:
            labels.append((seconds + draw.uniform(5, 120), {"id": event_id, "label": message["label"]}))
    # Later labels would come after the last prediction, where a rate is no longer measured.
    return dated, sorted((label for label in labels if label[0] <= dated[-1][0]), key=itemgetter(0))


def random_uuid(draw: random.Random) -> str:
    return str(uuid.UUID(int=draw.getrandbits(128), version=4))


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
