"""Accuracy with and without `embed`: over whole streams beside a peer, and after a few labels."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy.special import softmax

from benchmarks.accuracy.scoring import columns_of, figures, steps_of
from benchmarks.accuracy.streams import Stream, read_stream
from streamnb.config import Config, parse_config
from streamnb.embedding import ModelLibrary
from streamnb.engine.embeddings import Embeddings
from streamnb.fields.spec import Embedding
from streamnb.fields.vector import COMPONENT, UNIT
from streamnb.model.model import Model
from streamnb.model.spec import without_embeddings
from streamnb.model.steps import LEARN, SCORE, Columns, Floats, Steps

STREAMS = ("sentiment_sentences", "airline_tweets", "ag_news")
LABELS = (30, 100, 300, 2000)
HELD_OUT = 1000
SHUFFLES = 5
PEER_RATES = (0.03, 0.1, 0.3, 1.0, 3.0)


def print_tables(data: Path, options: dict[str, Any], vectors: Path | None) -> None:
    library, curves = ModelLibrary(kept_texts=10**6), []
    print(
        "| Stream | Without `embed` | With | ECE | Logistic regression on the vectors |\n" + "|---" * 5 + "|"
    )
    for stream in (read_stream(data, name) for name in STREAMS):
        fields = {name: {"type": "text", **options} for name in stream.fields}
        config = parse_config({"fields": fields, "model": {"classes": stream.classes}})
        columns, configs = _embedded(stream, config, library, vectors), (without_embeddings(config), config)
        own = [
            figures(Model(each).run(columns, steps_of(stream)).probabilities, stream.labels)
            for each in configs
        ]
        peers = [figures(_logistic_regression(stream, columns, rate), stream.labels) for rate in PEER_RATES]
        cells = [f"{each.accuracy:.4f} / {each.log_loss:.3f}" for each in own]
        best = f"{max(each.accuracy for each in peers):.4f} / {min(each.log_loss for each in peers):.3f}"
        print(
            f"| `{stream.name}` | {' | '.join(cells)} | {own[1].calibration_error:.3f} | {best} |", flush=True
        )
        without, with_embed = (_after_labels(stream, each, columns) for each in configs)
        pairs = " | ".join(f"{one:.1%} → {other:.1%}" for one, other in zip(without, with_embed, strict=True))
        curves.append(f"| `{stream.name}` | {pairs} |")
    print(f"\n| Labels | {' | '.join(f'{count:,}' for count in LABELS)} |\n|---{'|---' * len(LABELS)}|")
    print("\n".join(curves))


def _embedded(stream: Stream, config: Config, library: ModelLibrary, folder: Path | None) -> Columns:
    """The stream's columns with their vectors, which are read from the folder if it has them."""
    embeddings = Embeddings(config, Model(config), library)
    embeddings.load()
    (model,) = set(embeddings.sentence_models.values())
    path = folder and folder / f"{model.files.revision}-{Path(model.files.network).stem}.msgpack"
    if path and path.exists():
        model.kept.update(msgspec.msgpack.decode(path.read_bytes(), type=dict[bytes, bytes]))
    columns = embeddings.embed(columns_of(stream))
    if path and model.texts:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.msgpack.encode(dict(model.kept)))
    return columns


def _after_labels(stream: Stream, config: Config, columns: Columns) -> Floats:
    """Accuracy on held-out rows after each number of labels, as the mean of some shuffles."""
    labels, accuracies = np.array(stream.labels), np.zeros((SHUFFLES, len(LABELS)))
    for seed in range(SHUFFLES):
        order, model = np.random.default_rng(seed).permutation(len(labels)), Model(config)
        for place, (start, end) in enumerate(zip((0, *LABELS), LABELS, strict=False)):
            rows = np.append(order[start:end], order[-HELD_OUT:])
            actions = np.repeat([LEARN, SCORE], [end - start, HELD_OUT])
            answers = model.run(columns, Steps(rows, actions, labels[rows], np.zeros_like(rows)))
            accuracies[seed, place] = figures(
                answers.probabilities, labels[order[-HELD_OUT:]].tolist()
            ).accuracy
    return np.asarray(accuracies.mean(axis=0))


def _logistic_regression(stream: Stream, columns: Columns, rate: float) -> Floats:
    """Test, then train, by stochastic gradient descent on the same vectors."""
    packed = (b"".join(columns[Embedding(name).column]) for name in stream.fields)
    parts = [np.frombuffer(each, COMPONENT).reshape(len(stream.rows), -1) / UNIT for each in packed]
    inputs = np.column_stack([*parts, np.full(len(stream.rows), 0.3)])  # a bias that learns more slowly
    targets = np.eye(len(stream.classes))[stream.labels]
    weights, answers = np.zeros((inputs.shape[1], targets.shape[1])), np.empty_like(targets)
    for row, vector in enumerate(inputs):
        answers[row] = softmax(vector @ weights)
        weights += rate * np.outer(vector, targets[row] - answers[row])
    return answers
