"""Streams whose rows are shared out among made-up tenants, some of which label them in their own way."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.accuracy.streams import Row, Stream, read_stream, shuffled

TEXT = {"text": "text"}


def _draw_tenants(draw: random.Random, count: int, rows: int, is_even: bool = False) -> list[int]:
    """Sizes follow Zipf's law, unless they are even."""
    return draw.choices(range(count), [1 if is_even else 1 / (rank + 1) for rank in range(count)], k=rows)


def _relabelled(name: str, stream: Stream, tenants: list[int], label: Callable[[Row, int], str]) -> Stream:
    rows = [
        row | {"tenant": f"t{tenant}", "label": label(row, tenant)}
        for row, tenant in zip(stream.rows, tenants, strict=True)
    ]
    return Stream(name, stream.fields, rows)


def _news(folder: Path) -> Stream:
    rows = read_stream(folder, "ag_news").rows
    return Stream("ag_news", TEXT, [row | {"text": f"{row['title']} {row['text']}"} for row in rows])


def turned_topics(folder: Path, count: int, seed: int = 1, disagree: bool = True) -> Stream:
    """One topic of the news is spam, and every third tenant turns one topic round."""
    draw, news = random.Random(seed), _news(folder)
    topics = news.classes
    turned = [draw.choice(topics) if disagree and tenant % 3 == 1 else None for tenant in range(count)]

    def label(row: Row, tenant: int) -> str:
        return "spam" if (row["label"] == topics[2]) != (row["label"] == turned[tenant]) else "ham"

    name = f"`ag_news`, {count} tenants" + (", a third turn a topic round" if disagree else "")
    return _relabelled(name, news, _draw_tenants(draw, count, len(news.rows)), label)


def own_topics(folder: Path, seed: int) -> Stream:
    news = _news(folder)
    tenants, topics = _draw_tenants(random.Random(seed), 2, len(news.rows), is_even=True), news.classes[2:]
    name = "`ag_news`, 2 equal tenants, each with its own topic as spam"
    return _relabelled(name, news, tenants, lambda row, at: "spam" if row["label"] == topics[at] else "ham")


def newsletters(folder: Path, seed: int) -> Stream:
    """SMS, and among them YouTube's spam as the newsletters, which half of the tenants want."""
    draw, comments = random.Random(seed), read_stream(folder, "youtube_spam")
    disputed = [row | {"label": ""} for row in comments.rows if row["label"] == comments.classes[1]]
    rows = [*read_stream(folder, "sms_spam").rows, *disputed]
    draw.shuffle(rows)
    tenants, name = (
        _draw_tenants(draw, 4, len(rows), is_even=True),
        "`sms_spam` and newsletters, 4 equal tenants",
    )
    return _relabelled(
        name, Stream("", TEXT, rows), tenants, lambda row, at: row["label"] or ("ham", "spam")[at % 2]
    )


def merged_topics(folder: Path, seed: int) -> Stream:
    draw, news = random.Random(seed), _news(folder)
    merged = [dict([draw.sample(news.classes, 2)] if tenant % 3 == 1 else []) for tenant in range(12)]
    name, tenants = (
        "`ag_news`, 4 classes, a third of 12 tenants merge two",
        _draw_tenants(draw, 12, len(news.rows)),
    )
    return _relabelled(
        name, news, tenants, lambda row, tenant: merged[tenant].get(row["label"]) or row["label"]
    )


def own_rule(folder: Path, name: str, seed: int) -> Stream:
    """A third of the tenants give one class to the rows whose first field is in its top quarter."""
    stream = shuffled(read_stream(folder, name))
    stream, field, last = (
        stream._replace(rows=stream.rows[:8000]),
        next(iter(stream.fields)),
        stream.classes[-1],
    )
    least = sorted(row[field] for row in stream.rows)[len(stream.rows) * 3 // 4]
    tenants = _draw_tenants(random.Random(seed), 12, len(stream.rows))

    def label(row: Row, tenant: int) -> str:
        return last if tenant % 3 == 1 and row[field] >= least else str(row["label"])

    return _relabelled(f"`{name}`, a third of 12 tenants have a rule", stream, tenants, label)


def agreeing(folder: Path, name: str, count: int, seed: int) -> Stream:
    stream = read_stream(folder, name)
    tenants = _draw_tenants(random.Random(seed), count, len(stream.rows))
    return _relabelled(f"`{name}`, {count} tenants", stream, tenants, lambda row, _: row["label"])


def disputes(folder: Path, seed: int) -> Iterator[Stream]:
    yield from (turned_topics(folder, count, seed) for count in (12, 200))
    yield from (simulation(folder, seed) for simulation in (newsletters, own_topics, merged_topics))
    yield from (own_rule(folder, name, seed) for name in ("mushroom", "noaa_weather"))


def agreements(folder: Path, seed: int) -> Iterator[Stream]:
    for count in (12, 200):
        yield turned_topics(folder, count, seed, disagree=False)
        yield agreeing(folder, "sms_spam", count, seed)
    yield agreeing(folder, "airline_tweets", 50, seed)


def with_inverted_tenant(stream: Stream, share: float, seed: int) -> Stream:
    """So many of the rows go to the tenant `inverted`, which gives each the next class."""
    draw, classes = random.Random(-seed - 1000), stream.classes
    following = dict(zip(classes, [*classes[1:], classes[0]], strict=True))
    rows = [
        row | {"tenant": "inverted", "label": following[row["label"]]} if draw.random() < share else row
        for row in stream.rows
    ]
    return stream._replace(rows=rows)
