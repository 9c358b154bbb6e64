"""The trials that a heuristic is judged on: clean streams, regimes of feedback, and single mishaps."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy import scoring
from benchmarks.accuracy.streams import NINE, Row, Stream, read_stream, shuffled, sorted_by_class
from benchmarks.feedback.playing import results
from streamnb.model.model import Model
from streamnb.model.steps import CHANGED, LEARN, PROMPT, SCORE, UNLEARN, Floats, Steps

Losses = Iterator[tuple[str, float]]
History = Sequence[tuple[int, list[Row]]]  # an action, and the rows that it is done with


def all_losses(folder: Path) -> Losses:
    """The name and the log-loss of each trial."""
    streams = {name: read_stream(folder, name) for name in NINE}
    for name, stream in streams.items():
        yield name, scoring.figures(scoring.streamnb(stream), stream.labels).log_loss
    for regime, result in results(streams["sms_spam"]):
        yield " ".join(filter(None, [regime.name, regime.setting])), result.log_loss
    yield from _wrong_labels(streams["sms_spam"], shuffled(streams["mushroom"]))
    yield from _odd_orders(streams["sms_spam"], streams["elec2"])
    yield from _odd_fields(streams["sms_spam"], streams["noaa_weather"])
    yield from _upstream_classifiers()


def loss_after(stream: Stream, history: History, later: list[Row]) -> float:
    """The log-loss on rows that get no labels, after that history."""
    model = scoring.model_for(stream._replace(rows=[]))
    for action, rows in history:
        _run(model, stream, action, rows)
    labels = [model.classes.index(row["label"]) for row in later]
    return scoring.figures(np.nan_to_num(_run(model, stream, SCORE, later)), labels).log_loss


def _run(model: Model, stream: Stream, action: int, rows: list[Row]) -> Floats:
    for name in dict.fromkeys(row["label"] for row in rows):
        if name not in model.classes:
            model.add_class(name)
    labels = [model.classes.index(row["label"]) for row in rows]
    steps = np.array([range(len(rows)), [action] * len(rows), labels, [0] * len(rows)])
    return model.run(scoring.columns_of(stream._replace(rows=rows)), Steps(*steps)).probabilities


def _flipped(stream: Stream, rows: list[Row]) -> list[Row]:
    first, second = stream.classes
    return [row | {"label": second if row["label"] == first else first} for row in rows]


def _wrong_labels(sms: Stream, mushroom: Stream) -> Losses:
    trained, later = (LEARN, sms.rows[:2000]), sms.rows[4000:]
    for count in (5, 500):
        right = sms.rows[2000 : 2000 + count]
        wrong = _flipped(sms, right)
        yield (
            f"{count} wrong labels, withdrawn",
            loss_after(sms, [trained, (LEARN, wrong), (UNLEARN, wrong)], later),
        )
        changes = [
            step
            for old, new in zip(wrong, right, strict=True)
            for step in ((UNLEARN | CHANGED, [old]), (LEARN | CHANGED, [new]))
        ]
        yield f"{count} wrong labels, corrected", loss_after(sms, [trained, (LEARN, wrong), *changes], later)
    innocent = [row for row in sms.rows[2000:2100] if row["label"] == "ham"][:30]
    yield "30 false reports in a row", loss_after(sms, [trained, (LEARN, _flipped(sms, innocent))], later)
    typo = [sms.rows[2000] | {"label": "hma"}]
    yield "one mistyped class", loss_after(sms, [trained, (LEARN, typo)], later)
    rows = mushroom.rows
    histories = [[(LEARN, rows[:3000] + _flipped(mushroom, [row]))] for row in rows[3000:3004]]
    yield (
        "one wrong label on mushroom",
        float(np.mean([loss_after(mushroom, history, rows[4000:5000]) for history in histories])),
    )


def _odd_orders(sms: Stream, prices: Stream) -> Losses:
    blocks = [sorted_by_class(sms._replace(rows=sms.rows[at:3900:3])).rows for at in range(3)]
    whole = sorted_by_class(sms._replace(rows=sms.rows[:3900])).rows
    yield "a sorted history", loss_after(sms, [(LEARN | PROMPT, whole)], sms.rows[4000:])
    yield (
        "three sorted histories",
        loss_after(sms, [(LEARN | PROMPT, block) for block in blocks], sms.rows[4000:]),
    )
    yield (
        "labels stop on elec2",
        loss_after(prices, [(LEARN | PROMPT, prices.rows[:10_000])], prices.rows[10_000:11_000]),
    )
    yield "late labels on elec2", scoring.figures(scoring.streamnb(prices, 1000), prices.labels).log_loss


def _odd_fields(sms: Stream, weather: Stream) -> Losses:
    trained, later = [(LEARN, weather.rows[:5000])], weather.rows[5000:6000]
    for name, change in (("missing", None), ("wild", 1e9)):
        changed = [row | {"min_temperature": change} for row in later[::20]]
        yield f"a {name} number", loss_after(weather, trained, changed)
    draw = np.random.default_rng(0)
    rows = [row | {"n": draw.normal(row["label"] == "spam")} for row in sms.rows]
    both = Stream("", {"text": "text", "n": "number"}, rows)
    no_text = [row | {"text": None} for row in rows[4000:]]
    yield "the main field missing", loss_after(both, [(LEARN, rows[:4000])], no_text)
    sparse = [
        {key: None if key != "label" and draw.random() < 0.5 else value for key, value in row.items()}
        for row in weather.rows[:6000]
    ]
    yield "half of all fields missing", loss_after(weather, [(LEARN, sparse[:5000])], sparse[5000:])


def upstream_rows(count: int, seed: int, sharpness: float = 1.0) -> list[Row]:
    """Rows whose `x` is another classifier's answer, which is calibrated at a sharpness of 1."""
    draw = np.random.default_rng(seed)
    is_b = draw.random(count) < 0.3
    log_odds = np.log(0.3 / 0.7) + draw.normal(np.where(is_b, 0.75, -0.75), 1.5**0.5)
    shares: Any = 1 / (1 + np.exp(-sharpness * log_odds))
    return [
        {"x": {"a": 1 - p, "b": p}, "label": "b" if b else "a"} for p, b in zip(shares, is_b, strict=True)
    ]


def _upstream_classifiers() -> Losses:
    stream, later = Stream("", {"x": "posterior"}, []), upstream_rows(1000, 99)
    losses = [loss_after(stream, [(LEARN, upstream_rows(12, seed))], later) for seed in range(10)]
    yield "a good posterior, 12 labels", float(np.mean(losses))
    past = (LEARN, upstream_rows(20_000, 0))
    for name, sharpness, repeats, labels in (
        ("turns round", -1.0, 30, 500),
        ("grows overconfident", 1.5, 150, 5000),
    ):
        rows = upstream_rows(15_000, 1, sharpness)
        history = [*[past] * repeats, (LEARN, rows[:labels])]
        yield f"an old sensor {name}", loss_after(stream, history, rows[10_000:])
