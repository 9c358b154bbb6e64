"""Events a second of processor time with one `vector` field, from JSON to JSON, beside river."""

import json
import time
from collections.abc import Callable

import msgspec
import numpy as np
from river import linear_model

from streamnb.config import parse_config
from streamnb.engine import Engine, warm_up
from streamnb.engine.records import Batch, Origin

LENGTHS = (384, 1536)
EVENTS = 10_000
PEER_EVENTS = 2500
ROUNDS = 5
BATCH_BYTES = 256 * 2**10  # as a file is read


def print_table() -> None:
    print("| Length | Scored | Scored and learned | river, scored | Times river |\n|---|---|---|---|---|")
    for length in LENGTHS:
        config = parse_config({"fields": {"vec": "vector"}})
        warm_up(config)
        engine, labelled, unlabelled = Engine(config), *_messages(length)
        learned, scored = _rate(_run, engine, labelled), _best_rate(_run, engine, unlabelled)
        assert engine.model.learned == EVENTS
        peer = linear_model.LogisticRegression()
        peer.learn_one(dict(enumerate(json.loads(labelled[0])["vec"])), True)
        river = _best_rate(_run_peer, peer, unlabelled[:PEER_EVENTS])
        print(
            f"| {length:,} | {scored:,.0f} | {learned:,.0f} | {river:,.0f} | {scored / river:.1f} |",
            flush=True,
        )


def _messages(length: int) -> tuple[list[bytes], list[bytes]]:
    """Vectors as an embedding service sends them, 32-bit numbers in full, with labels and without."""
    random = np.random.default_rng(0)
    labels = random.integers(2, size=EVENTS)
    vectors = (random.normal(size=(EVENTS, length)) + 0.1 * labels[:, None]) / length**0.5
    encoded = [msgspec.json.encode(vector.tolist()) for vector in vectors.astype(np.float32)]
    return (
        [b'{"id":"a%d","vec":%s,"label":%d}' % (row, each, labels[row]) for row, each in enumerate(encoded)],
        [b'{"id":"b%d","vec":%s}' % pair for pair in enumerate(encoded)],
    )


def _best_rate(run: Callable[..., None], model: object, messages: list[bytes]) -> float:
    return max(_rate(run, model, messages[start::ROUNDS]) for start in range(ROUNDS))


def _rate(run: Callable[..., None], model: object, messages: list[bytes]) -> float:
    started = time.process_time()
    run(model, messages)
    return len(messages) / (time.process_time() - started)


def _run(engine: Engine, messages: list[bytes]) -> None:
    size = BATCH_BYTES // len(messages[0])
    for start in range(0, len(messages), size):
        values = messages[start : start + size]
        rows = len(values)
        outcome = engine.process(Batch(values, [Origin("")] * rows, range(rows), [1.0] * rows, 1.0))
        assert len(outcome.predictions) == rows


def _run_peer(model: linear_model.LogisticRegression, messages: list[bytes]) -> None:
    for event in map(json.loads, messages):
        json.dumps(model.predict_proba_one(dict(enumerate(event["vec"]))))
