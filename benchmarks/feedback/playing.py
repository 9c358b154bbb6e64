"""The closed loop: a trained engine scores a stream, and gets the feedback that its verdicts provoke."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np
from msgspec.json import decode, encode

from benchmarks.accuracy.scoring import figures
from benchmarks.accuracy.streams import Row, Stream
from benchmarks.feedback.regimes import ASSUME_AFTER_EVENTS, REGIMES, Regime, Seen, padded
from streamnb.config import Config, parse_config
from streamnb.engine import Engine
from streamnb.engine.records import Batch, Origin, Outcome
from streamnb.model.model import Model, ModelState

TRAINED = 3500
QUARANTINE_AT = 0.9
EVENTS_IN_BATCH = 10  # feedback on them comes after the last, at the earliest

_ORIGIN = Origin("feedback")


class Result(NamedTuple):
    """How the filter did on all the events after its training."""

    spam_caught: float
    ham_blocked: float
    log_loss: float


def results(
    stream: Stream, regimes: Sequence[Regime] = REGIMES, trained: int = TRAINED, seed: int = 0
) -> Iterator[tuple[Regime, Result]]:
    """Train on the first rows of a stream of ham and spam, and play each regime on the rest."""
    engine = Engine(_config(stream, REGIMES[0]))
    _send(engine, stream.rows[:trained], 0)
    state = engine.model.dump()
    for regime in regimes:
        yield regime, _play(stream, regime, state, trained, Random(seed))


def _config(stream: Stream, regime: Regime) -> Config:
    labels = {**regime.labels, "assume_after_seconds": ASSUME_AFTER_EVENTS} if regime.labels else {}
    return parse_config(
        {
            "fields": stream.fields,
            "model": {"classes": ["ham", "spam"]},
            "labels": labels,
            "output": {"thresholds": {"spam": QUARANTINE_AT}},
        }
    )


def _play(stream: Stream, regime: Regime, state: ModelState, trained: int, draw: Random) -> Result:
    config = _config(stream, regime)
    engine = Engine(config, Model.load(config, state))
    rows = (padded(stream.rows, trained, draw) if regime.pads_spam else stream.rows)[trained:]
    labels: deque[Row] = deque()  # not yet sent
    earlier: Counter[str] = Counter()
    scores = []
    for start in range(0, len(rows), EVENTS_IN_BATCH):
        messages = []
        while labels and labels[0]["id"] + regime.delay_events < start:
            messages.append(labels.popleft())
        numbers = range(start, min(start + EVENTS_IN_BATCH, len(rows)))
        messages += [{"id": n} | {name: rows[n][name] for name in stream.fields} for n in numbers]
        for answer in map(decode, _send(engine, messages, start).predictions):
            truth, score = rows[answer["id"]]["label"], answer["probabilities"]["spam"]
            seen = Seen(truth, answer["prediction"], score >= QUARANTINE_AT, earlier[truth])
            if label := regime.feedback(seen, draw):
                labels.append({"id": answer["id"], "label": label})
            earlier[truth] += 1
            scores.append(score)
    return _result(scores, [row["label"] == "spam" for row in rows])


def _send(engine: Engine, messages: list[dict[str, Any]], seconds: int) -> Outcome:
    count, time = len(messages), 1e9 + seconds
    return engine.process(
        Batch(list(map(encode, messages)), [_ORIGIN] * count, range(count), [time] * count, time)
    )


def _result(scores: list[float], truths: list[bool]) -> Result:
    spam, is_spam = np.array(scores), np.array(truths)
    is_quarantined = spam >= QUARANTINE_AT
    loss = figures(np.column_stack([1 - spam, spam]), list(map(int, truths))).log_loss
    return Result(float(is_quarantined[is_spam].mean()), float(is_quarantined[~is_spam].mean()), loss)
