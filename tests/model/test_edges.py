"""Finite, normalised answers at the edges, and a refusal of what has no meaning."""

import math
import random
import sys

import numpy as np
import pytest

from streamnb.config import Field
from streamnb.errors import UsageError
from streamnb.model.steps import LEARN, Steps
from tests.model.rig import Rig, assert_normalised, of
from tests.model.streams import CLASSES, EVERY_FIELD, FIELD_SETS, examples

HUGE = sys.float_info.max
EMAIL = "<html><style>p {color: red}</style>" + "".join(
    f"<p class='c{n}'>Dear w{n % 50}, claim&nbsp;prize {n} <a href='/{n}'>now</a></p>" for n in range(1400)
)  # over 100 KB
TEXTBOOK = {
    **FIELD_SETS["text with options"],
    **FIELD_SETS["half-instance tokens"],
    **FIELD_SETS["one-hot category"],
    **FIELD_SETS["coded number"],
    **FIELD_SETS["posterior with a prior"],
}
EDGES = {
    "empty texts": [{"text": "", "tokens": []}, {"text": " \u200b", "tokens": {}, "category": ""}],
    "unknown words": [{"text": "zzz qqq", "tokens": ["zzz"]}],
    "an unseen category": [{"category": "never"}],
    "wild outliers": [{"number": value} for value in (HUGE, -HUGE, 1e150, 5e-324, -0.0)],
    "a long e-mail": [{"text": EMAIL}],
    "one long word": [{"text": "a" * 100_000}, {"text": "w2 " * 30_000}],
    "huge and tiny counts": [{"tokens": {"w1": 1e9, "w2": 1e-300}}, {"tokens": {"w3": 5e-324}}],
    "certain outsiders": [{"posterior": {"a": 0, "b": 1, "c": 0}}, {"posterior": {"c": 1}}],
}

every_fusion = pytest.mark.parametrize("fusion", ["tempered", "plain"])
both_kinds = pytest.mark.parametrize("fields", [EVERY_FIELD, TEXTBOOK], ids=["default", "textbook"])


@every_fusion
@both_kinds
@pytest.mark.parametrize("events", EDGES.values(), ids=EDGES)
def test_an_edge_is_scored_and_learned_first_or_later(events, fields, fusion):
    odd = [(event, label) for label in CLASSES[:2] for event in events]
    for stream in (odd + examples(20), examples(60) + odd + examples(20, seed=1)):
        scores = Rig(fields, fusion=fusion, classes=CLASSES).stream(stream, opinions=True)
        assert_normalised(scores.probabilities)
        assert_normalised(scores.fused.prior)
        assert np.isfinite(scores.sensor_loss_sums).all()


@every_fusion
@both_kinds
def test_with_one_class_seen_it_has_all_the_probability(fields, fusion):
    rig = Rig(fields, fusion=fusion).learn((event, "a") for event, _ in examples(30))
    assert rig.answers([event for event, _ in examples(10, seed=1)]) == [{"a": 1.0}] * 10
    assert rig.status(text="w1") == "warming_up"


@every_fusion
@both_kinds
def test_a_hundred_classes(fields, fusion):
    stream = [
        (event | {"category": f"c{n % 100}"}, f"k{n % 100}") for n, (event, _) in enumerate(examples(600))
    ]
    fields = {name: field for name, field in fields.items() if name != "posterior"}
    rig = Rig(fields, fusion=fusion, classes=[f"k{n}" for n in range(100)])
    assert_normalised(rig.stream(stream).probabilities)
    said = [each for name, each in rig.opinions(category="c42").items() if name.startswith("category.")]
    assert max(said[0], key=said[0].get) == "k42"


@every_fusion
def test_what_was_never_learned_is_no_evidence(fusion):
    fields = {"text": {"type": "text", "models": ["multinomial"]}, "category": "category"}
    rig = Rig(fields, fusion=fusion).learn(examples(100))
    for event in ({"text": ""}, {"text": "zzz"}, {"category": "never"}):
        assert (rig.status(**event), rig.answer(**event)) == ("no_evidence", rig.answer())
    assert rig.status(text="w1 zzz") == "ok"


@every_fusion
@pytest.mark.parametrize("constant", [0.0, 0.1, 1e12 / 3])
def test_a_constant_field_says_nothing_until_it_varies(constant, fusion):
    rig = Rig({"x": {"type": "number", "models": ["gaussian"]}}, fusion=fusion, classes=CLASSES)
    assert_normalised(rig.stream(of("x", [(constant, label) for _, label in examples(99)])).probabilities)
    assert rig.opinions(x=constant) == rig.opinions(x=constant + 1) == {}
    varied = of("x", [(constant * (2 + n) + n, "b") for n in range(5)])
    assert_normalised(rig.stream(varied).probabilities)
    assert rig.opinions(x=constant * 4 + 2)["x.gaussian"]["b"] > 0.99


@every_fusion
@pytest.mark.parametrize("scale", [1, 1e12, 1e-12])
def test_the_default_sensors_read_a_number_at_any_scale_past_an_outlier(scale, fusion):
    draw = random.Random(0)
    pairs = [(draw.gauss(10 + 4 * side, 1) * scale, "ab"[side]) for side in draw.choices([0, 1], k=400)]
    rig = Rig({"x": "number"}, fusion=fusion, classes=["a", "b"])
    assert_normalised(rig.stream(of("x", pairs)).probabilities)
    assert rig.answer(x=10 * scale)["a"] > 0.8 and rig.answer(x=14 * scale)["b"] > 0.8
    assert_normalised(rig.stream(of("x", [(HUGE, "a"), *pairs])).probabilities)
    if fusion == "tempered":  # which can turn away from the sensors that the outlier has spoilt
        assert rig.answer(x=10 * scale)["a"] > 0.8 and rig.answer(x=14 * scale)["b"] > 0.8


@every_fusion
def test_two_thousand_numeric_fields(fusion):
    draw = np.random.default_rng(0)
    sides = draw.integers(0, 2, 80)
    table = draw.normal(size=(80, 2000)) + 0.5 * sides[:, np.newaxis]
    names = [f"n{number}" for number in range(2000)]
    stream = [
        (dict(zip(names, row, strict=True)), "ab"[side])
        for row, side in zip(table.tolist(), sides, strict=True)
    ]
    rig = Rig(dict.fromkeys(names, "number"), fusion=fusion, classes=["a", "b"])
    probabilities = rig.stream(stream).probabilities
    assert_normalised(probabilities)
    assert (probabilities.argmax(axis=1) == sides)[-20:].mean() >= 0.9


@pytest.mark.parametrize("alpha", [1e-300, 1e100])
def test_the_smallest_and_the_largest_alpha(alpha):
    rig = Rig({"tokens": {"type": "tokens", "alpha": alpha}}, classes=CLASSES)
    assert_normalised(rig.stream(examples(100)).probabilities)


@pytest.mark.parametrize("alpha", [0, -1, math.nan, math.inf])
def test_an_alpha_that_is_not_a_positive_number_is_refused(alpha):
    with pytest.raises(UsageError, match=r"fields\.x\.alpha"):
        Rig({"x": {"type": "tokens", "alpha": alpha}})


@pytest.mark.parametrize(
    ("kind", "value", "detail"),
    [
        ("tokens", {"a": -1}, "has a negative count"),
        ("tokens", {"a": 1e10}, "has a count over 1e+09"),
        ("number", "nan", "must be a finite number"),
        ("number", 10**400, "must be a finite number"),
        ("number", True, "must be a number, not a boolean"),
        ("posterior", {"a": 1.5}, "has a probability outside 0 to 1"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_value_with_no_meaning_is_refused(kind, value, detail):
    clean, errors = Field(kind).read_column("x", [None, value])
    assert (clean, {row: str(error) for row, error in errors.items()}) == ([None, None], {1: f"`x` {detail}"})


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_that_is_no_class_never_reaches_a_kernel(label):
    with pytest.raises(ValueError, match="not one of the model's classes"):
        Rig({"x": "text"}, classes=CLASSES).model.run(
            {"x": ["a"]}, Steps(*np.array([[0], [LEARN], [label], [0]]))
        )
