import json

import pytest

from streamnb import gamma_opt
from tests.engine.harness import Harness, event

CLASSES = {"classes": ["ham", "spam"]}


def trained(config):
    harness = Harness(config)
    for n in range(40):
        harness.send(event(f"s{n}", "win cash now", label="spam"), event(f"h{n}", "see you now", label="ham"))
    return harness


def test_a_prediction_has_the_documented_keys():
    harness = trained({})
    harness.send(event(7, "win cash"))
    prediction = harness.predictions[-1]
    assert list(prediction) == ["id", "prediction", "probability", "probabilities", "status", "learned"]
    assert (prediction["id"], prediction["prediction"], prediction["status"]) == (7, "spam", "ok")
    assert prediction["probability"] == prediction["probabilities"]["spam"]
    assert sum(prediction["probabilities"].values()) == pytest.approx(1)
    assert prediction["learned"] == 80


def test_declared_classes_have_a_probability_from_the_first_event():
    harness = Harness({"model": CLASSES})
    harness.send(event("a"))
    assert harness.predictions[0]["probabilities"] == pytest.approx({"ham": 0.5, "spam": 0.5})
    assert harness.predictions[0]["status"] == "warming_up"


def test_a_null_field_is_an_event_with_no_evidence():
    harness = trained({})
    harness.send({"id": "a", "text": None})
    assert harness.predictions[-1]["status"] == "no_evidence"


def test_under_its_own_class_s_threshold_a_prediction_is_unsure():
    harness = trained({"output": {"thresholds": {"SPAM": 1.0}}})
    outcome = harness.send(event("a", "win"), event("b", "see"))
    assert [(p["prediction"], p["status"]) for p in harness.predictions[-2:]] == [
        ("spam", "unsure"),
        ("ham", "ok"),
    ]
    assert outcome.tally.predictions == {("spam", "unsure"): 1, ("ham", "ok"): 1}


@pytest.mark.parametrize("fusion", ["tempered", "plain"])
def test_a_reader_can_recompute_the_result_from_the_explanation(fusion):
    fields = {
        "text": "text",
        "bert": {"type": "posterior", "prior": {"ham": 0.9, "spam": 0.1}},
        "n": "number",
    }
    harness = trained(
        {"fields": fields, "model": {**CLASSES, "fusion": fusion}, "output": {"explain": "sensors"}}
    )
    harness.send(event("a", "win you", bert={"spam": 0.3, "ham": 0.7}))
    prediction = harness.predictions[-1]
    assert "bert.posterior" in prediction["sensors"]
    assert not any(name.startswith("n.") for name in prediction["sensors"])
    sensors = [list(sensor.values()) for sensor in prediction["sensors"].values()]
    fused = gamma_opt(sensors, list(prediction["prior"].values()))
    assert list(fused) == pytest.approx(list(prediction["probabilities"].values()), abs=1e-9)


def test_tokens_are_explained_as_words():
    harness = trained({"output": {"explain": "tokens"}})
    harness.send(event("a", "WIN today"))
    assert "win" in json.dumps(harness.predictions[-1]["tokens"]).lower()
    assert "sensors" in harness.predictions[-1]


def test_any_text_can_name_a_class_or_a_key():
    key, name = 'say "hi"\\', 'a "b"\n\\c'
    harness = Harness({"fields": {key: "text"}})
    harness.send({key: "one", "label": name}, {key: "one"})
    assert harness.predictions[-1]["probabilities"] == {name: 1.0}


def test_a_dotted_path_reaches_into_objects_or_is_a_key_itself():
    config = {"input": {"id": "meta.id", "label": "meta.label"}, "fields": {"user": {"bio": "text"}}}
    nested, flat = Harness(config), Harness(config)
    nested.send({"meta": {"id": "a", "label": "spam"}, "user": {"bio": "win"}})
    flat.send({"meta.id": "a", "meta.label": "spam", "user.bio": "win"})
    assert nested.predictions[0]["id"] == "a"
    assert nested.counts == {"spam": 1}
    assert (flat.predictions, flat.digest) == (nested.predictions, nested.digest)


def test_predict_answers_as_the_stream_would_and_changes_nothing():
    harness = trained({})
    before = harness.digest, harness.engine.sizes().remembered_events
    answer = json.loads(harness.engine.predict(b'{"id": "a", "text": "win", "label": "ham"}'))
    assert (harness.digest, harness.engine.sizes().remembered_events) == before
    harness.send(event("a", "win"))
    assert answer == harness.predictions[-1]


def test_long_and_escaped_ids_and_class_names_are_written_whole():
    names = ['a "b"\n\\c', "é" * 40]
    harness = Harness({"model": {"classes": names}})
    ids = ["x" * 70_000, "line\nfeed", "é\0", 2**70, *("y" * length for length in range(1, 70))]
    harness.send(*map(event, ids))
    assert [prediction["id"] for prediction in harness.predictions] == ids
    assert all(list(prediction["probabilities"]) == names for prediction in harness.predictions)
