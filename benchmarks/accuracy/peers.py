"""river and Vowpal Wabbit, each in several settings. Both are given streamnb's tokens."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks.accuracy.streams import Row, Stream
from streamnb.model.features.normalise import split_words
from streamnb.model.steps import Floats

Features = dict[str, float]

VW_LEARNING_RATES = (0.5, 2.0)  # its default, and a faster one


def _features(stream: Stream, row: Row, pairs: bool = False, characters: bool = False) -> Features:
    features: dict[str, Any] = {}
    for name, kind in stream.fields.items():
        value = row.get(name)
        if value is None:
            continue
        if kind == "text":
            words = split_words(value)
            spaced = " ".join(words) if characters else ""
            tokens = words + [f"{first} {second}" for first, second in pairwise(words) if pairs]
            tokens += {f"#{spaced[start : start + 4]}" for start in range(len(spaced) - 3)}
            features |= Counter(f"{name}={token}" for token in tokens)
        else:
            features |= {name: value} if kind == "number" else {f"{name}={value}": 1}
    return features


def _river_models(stream: Stream) -> Iterator[tuple[Any, bool]]:
    """Each model, Naive Bayes first and any forest last, and whether it reads word pairs."""
    from river import forest, linear_model, naive_bayes, optim, preprocessing, tree

    regression = (
        linear_model.LogisticRegression if len(stream.classes) == 2 else linear_model.SoftmaxRegression
    )
    if "number" in stream.fields.values():
        yield naive_bayes.GaussianNB(), False
        yield preprocessing.StandardScaler() | regression(optim.AdaGrad(0.3)), False
        yield tree.HoeffdingTreeClassifier(), False
        yield forest.ARFClassifier(seed=0), False
    else:
        yield naive_bayes.MultinomialNB(), False
        yield regression(optim.AdaGrad(0.1)), True
        yield regression(optim.AdaGrad(0.5)), True


def river(stream: Stream) -> Iterator[Floats]:
    classes = len(stream.classes)
    for model, pairs in _river_models(stream):
        answers = np.empty((len(stream.rows), classes))
        for answer, row, label in zip(answers, stream.rows, stream.labels, strict=True):
            features = _features(stream, row, pairs)
            said = model.predict_proba_one(features)
            answer[:] = [said.get(number, 0.0) for number in range(classes)]
            model.learn_one(features, label)
        answers[~(answers.sum(axis=1) > 0)] = 1  # no opinion yet
        yield answers / answers.sum(axis=1, keepdims=True)


def _vw_lines(stream: Stream, pairs: bool, characters: bool) -> list[str]:
    """Names become numbers, which need no escaping. Numbers are standardised as they come."""
    from river import preprocessing

    scaler: Any = preprocessing.StandardScaler() if "number" in stream.fields.values() else None
    numbers: dict[str, int] = {}
    lines = []
    for row in stream.rows:
        features = _features(stream, row, pairs, characters)
        if scaler:
            scaler.learn_one(features)
            features = scaler.transform_one(features)
        named = (f"f{numbers.setdefault(name, len(numbers))}:{value:.6g}" for name, value in features.items())
        lines.append(f"|x {' '.join(named)}")
    return lines


def _vw_run(stream: Stream, lines: list[str], options: str) -> Floats:
    from vowpalwabbit import Workspace

    classes = len(stream.classes)
    task = "--link logistic" if classes == 2 else f"--oaa {classes} --probabilities"
    workspace = Workspace(f"--quiet -b 22 --loss_function logistic {task} {options}")
    answers = []
    for line, label in zip(lines, stream.labels, strict=True):
        said = workspace.predict(line)
        answers.append([1 - said, said] if classes == 2 else said)
        workspace.learn(f"{2 * label - 1 if classes == 2 else label + 1} {line}")
    workspace.finish()
    return np.array(answers)


def vowpal_wabbit(stream: Stream) -> Iterator[Floats]:
    if "text" in stream.fields.values():
        settings = [(False, False, ""), (True, False, ""), (True, True, "")]
    else:
        settings = [(False, False, ""), (False, False, "-q xx")]
    for pairs, characters, options in settings:
        lines = _vw_lines(stream, pairs, characters)
        for rate in VW_LEARNING_RATES:
            yield _vw_run(stream, lines, f"-l {rate} {options}")
