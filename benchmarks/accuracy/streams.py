"""The streams: nine and `Bananas` that the defaults were chosen on, and others that were held out."""

import gzip
import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

Row = dict[str, Any]

# The text fields of each stream, or the type of all its fields.
NINE: dict[str, tuple[str, ...] | str] = {
    "sms_spam": ("text",),
    "youtube_spam": ("text",),
    "sentiment_sentences": ("text",),
    "airline_tweets": ("text",),
    "zh_waimai": ("text",),
    "ag_news": ("title", "text"),
    "elec2": "number",
    "noaa_weather": "number",
    "mushroom": "category",
}


class Stream(NamedTuple):
    """A named stream of labelled rows, with its field types."""

    name: str
    fields: dict[str, str]  # each field's type
    rows: list[Row]  # each with its `label`

    @property
    def classes(self) -> list[str]:
        return sorted({row["label"] for row in self.rows})

    @property
    def labels(self) -> list[int]:
        numbers = {name: number for number, name in enumerate(self.classes)}
        return [numbers[row["label"]] for row in self.rows]


def stream_of(name: str, rows: list[Row]) -> Stream:
    """One of the nine."""
    use = NINE[name]
    if isinstance(use, tuple):
        return Stream(name, dict.fromkeys(use, "text"), rows)
    return Stream(name, {field: use for field in rows[0] if field not in ("id", "label")}, rows)


def read_stream(folder: Path, name: str) -> Stream:
    with gzip.open(folder / f"{name}.jsonl.gz", "rb") as lines:
        return stream_of(name, [json.loads(line) for line in lines])


def shuffled(stream: Stream) -> Stream:
    rows = random.Random(0).sample(stream.rows, len(stream.rows))
    return Stream(f"{stream.name}, shuffled", stream.fields, rows)


def sorted_by_class(stream: Stream) -> Stream:
    return Stream(f"{stream.name}, sorted", stream.fields, sorted(stream.rows, key=lambda row: row["label"]))


def with_rare_class(stream: Stream, label: str, kept_share: float) -> Stream:
    draw = random.Random(0)
    rows = [row for row in stream.rows if row["label"] != label or draw.random() < kept_share]
    return Stream(f"{stream.name}, rare {label}", stream.fields, rows)


def lengthened(stream: Stream, most_parts: int) -> Stream:
    """Texts joined into long ones, each used once. Two parts in five are drawn from any class."""
    draw, classes = random.Random(0), stream.classes
    unused = {
        name: [row["text"] for row in shuffled(stream).rows if row["label"] == name] for name in classes
    }
    rows: list[Row] = []
    while min(map(len, unused.values())) >= most_parts:
        label = draw.choices(classes, [len(unused[name]) for name in classes])[0]
        parts = range(draw.randint(1, most_parts))
        texts = [unused[draw.choice(classes) if draw.random() < 0.4 else label].pop() for _ in parts]
        rows.append({"text": "\n".join(texts), "label": label})
    return Stream(f"{stream.name}, long", {"text": "text"}, rows)


def numeric(name: str, examples: Iterable[tuple[dict[Any, Any], Any]]) -> Stream:
    rows: list[Row] = [
        {f"x{place}": float(value) for place, value in enumerate(values.values())} | {"label": str(label)}
        for values, label in examples
    ]
    return Stream(name, {field: "number" for field in rows[0] if field != "label"}, rows)


def readings(count: int, mean_run: float, memory: float = 0.99, seed: int = 0) -> list[tuple[Row, str]]:
    """Four numbers that wander, each keeping `memory` of its last value, and say a little of the class."""
    draw, label, values, made = random.Random(seed), "a", [0.0] * 4, []
    for _ in range(count):
        if draw.random() < 1 / mean_run:
            label = "ab"[label == "a"]
        values = [memory * value + draw.gauss(0, (1 - memory**2) ** 0.5) for value in values]
        shift = 0.5 * (label == "b")
        made.append(({f"x{place}": value + shift for place, value in enumerate(values)}, label))
    return made


def long_runs() -> Iterator[Stream]:
    for memory in (0.99, 0.9, 0):
        yield numeric(f"readings, memory {memory}", readings(10_000, mean_run=300, memory=memory, seed=2))


def tuned_on(folder: Path) -> Iterator[Stream]:
    from river import datasets

    bundled: Any = datasets
    yield from (read_stream(folder, name) for name in NINE)
    yield numeric("Bananas", bundled.Bananas())


def _solar_flares(examples: Iterable[tuple[Row, Row]]) -> Stream:
    """Whether a region of the sun had a moderate flare, which 3% did."""
    rows = [region | {"label": str(flares["m-class-flares"] > 0)} for region, flares in examples]
    kinds = {name: "category" if isinstance(value, str) else "number" for name, value in rows[0].items()}
    return Stream("SolarFlare", {name: kind for name, kind in kinds.items() if name != "label"}, rows)


def held_out(folder: Path) -> Iterator[Stream]:
    """Data that ships with river and scikit-learn, and hard rearrangements of the nine."""
    import sklearn.datasets
    from river import datasets, stream

    bundled: Any = datasets
    for name in ("Phishing", "ImageSegments"):
        yield numeric(name, getattr(bundled, name)())
    yield numeric("Shuttle", bundled.Shuttle().take(20_000))
    yield _solar_flares(bundled.SolarFlare())
    yield numeric("Yeast", ((gene, functions["Class1"]) for gene, functions in bundled.Yeast()))
    for name in ("digits", "wine", "breast_cancer", "iris"):
        yield shuffled(
            numeric(name, stream.iter_sklearn_dataset(getattr(sklearn.datasets, f"load_{name}")()))
        )
    yield lengthened(read_stream(folder, "ag_news"), most_parts=20)
    yield with_rare_class(read_stream(folder, "sms_spam"), "spam", kept_share=0.07)
    yield sorted_by_class(read_stream(folder, "airline_tweets"))
    prices = shuffled(read_stream(folder, "elec2"))
    yield prices._replace(rows=prices.rows[:10_000])
    yield shuffled(read_stream(folder, "mushroom"))
