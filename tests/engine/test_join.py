import pytest

from streamnb.engine.records import Origin
from tests.engine.harness import LABELS, Harness, digest_of, event, label


def test_a_labelled_event_is_scored_before_it_is_learned():
    harness = Harness()
    harness.send(event("a", label="spam"), event("b", label="ham"), event("c"))
    assert [p["learned"] for p in harness.predictions] == [0, 1, 2]
    assert [list(p["probabilities"]) for p in harness.predictions] == [[], ["spam"], ["spam", "ham"]]
    assert harness.predictions[0]["prediction"] is None


@pytest.mark.parametrize(
    "messages",
    [
        pytest.param([event("a"), label("a", "spam")], id="late"),
        pytest.param([label("a", "spam"), event("a")], id="early"),
        pytest.param([event("a", label="spam"), label("a", " SPAM ")], id="repeated"),
        pytest.param([event("a", label="ham"), label("a", "spam")], id="changed"),
        pytest.param([label("a", "ham"), label("a", "spam"), event("a")], id="changed while waiting"),
        pytest.param([label("a", "ham"), event("a", label="spam")], id="overruled by its event"),
        pytest.param([event("a", label="spam"), label("a", None), label("a", "spam")], id="given again"),
        pytest.param([event(7), label("7", "spam")], id="ids compare as text"),
        pytest.param([event("a", label=None), label("a", "spam")], id="null is unlabelled"),
    ],
)
def test_a_label_is_an_upsert(messages):
    harness = Harness()
    harness.send(*messages)
    assert harness.digest == digest_of(("win cash", "spam"))
    assert len(harness.predictions) == len(harness.evaluated) == 1
    assert not harness.dead_letters


@pytest.mark.parametrize(
    "messages",
    [
        [event("a", label="spam"), label("a", None)],
        [event("a", label="spam"), label("a", None), label("a", None)],
        [label("a", "spam"), label("a", None), event("a")],
    ],
)
def test_a_withdrawal_leaves_no_trace(messages):
    harness = Harness()
    harness.send(event("z", "see you", label="ham"), *messages, event("b"))
    assert harness.digest == digest_of(("see you", "ham"))
    assert harness.predictions[-1]["probabilities"] == {"ham": 1.0}


def test_a_repeated_id_is_published_again_but_learned_once_with_its_first_content():
    harness = Harness()
    harness.send(event("a", "first"), event("a", "second", label="spam"), event("a", "third", label="spam"))
    assert [p["id"] for p in harness.predictions] == ["a"] * 3
    assert harness.digest == digest_of(("first", "spam"))


def test_a_line_number_is_published_but_never_joined():
    harness = Harness()
    harness.send({"text": "win"}, label(1, "spam"))
    harness.take(harness.engine.finish())
    assert harness.predictions[0]["id"] == 1
    assert harness.counts == {}
    assert [(letter.reason, letter.position) for letter in harness.dead_letters] == [
        ("unmatched_label", "test:2")
    ]


def test_a_kafka_position_is_an_id_that_a_label_can_name():
    harness = Harness()
    harness.send({"text": "win"}, label("events:3:1", "spam"), origin=Origin("events", 3))
    assert harness.predictions[0]["id"] == "events:3:1"
    assert harness.counts == {"spam": 1}


def test_labels_are_published_as_declared_or_as_first_seen():
    declared, discovered = Harness({"model": {"classes": ["Ham", "Spam"]}}), Harness()
    for harness in (declared, discovered):
        harness.send(event("a", label=" SPAM"), event("b", label="spam "))
    assert declared.counts == {"Spam": 2}
    assert discovered.counts == {"SPAM": 2}


def test_integers_and_booleans_are_labels_by_their_text():
    harness = Harness()
    harness.send(*(event(n, label=name) for n, name in enumerate([1, "1", True, "True", False, 0])))
    assert harness.counts == {"1": 2, "true": 2, "false": 1, "0": 1}


def test_the_labels_source_publishes_nothing_and_may_carry_the_fields():
    harness = Harness(separate_labels=True)
    harness.send(
        event("a", label="ham"), event("a", label="spam"), {"text": "hi", "label": "ham"}, origin=LABELS
    )
    assert harness.predictions == harness.evaluated == []
    assert harness.digest == digest_of(("win cash", "spam"), ("hi", "ham"))


def test_whoever_writes_events_cannot_train_the_model():
    harness = Harness(separate_labels=True)
    harness.send(event("a", label="spam"), label("a", "spam"))
    assert (len(harness.predictions), harness.counts, harness.label_outcomes["ignored"]) == (1, {}, 2)
    harness.send(label("a", "ham"), origin=LABELS)
    harness.send(label("a", None))
    assert harness.counts == {"ham": 1}
    assert not harness.dead_letters


def test_inline_labels_can_be_allowed_beside_a_labels_source():
    harness = Harness({"labels": {"inline": True}}, separate_labels=True)
    harness.send(event("a", label="spam"))
    assert harness.counts == {"spam": 1}


def test_a_label_on_another_partition_joins_and_is_counted():
    harness = Harness()
    harness.send(event("a"), origin=Origin("events", 0))
    harness.send(label("a", "spam"), origin=Origin("labels", 1, is_labels=True))
    assert harness.counts == {"spam": 1}
    assert harness.label_outcomes["other_partition"] == 1


def test_quality_is_measured_on_the_prediction_that_was_published():
    harness = Harness({"model": {"classes": ["ham", "spam"]}})
    harness.send(*(event(n, label="ham") for n in range(5)), event("a"))
    published = harness.predictions[-1]
    harness.send(*(event(n, label="spam") for n in range(5, 60)), event("a"))
    harness.send(label("a", "spam"))
    assert harness.predictions[-1]["prediction"] == "spam"
    assert harness.evaluated[-1] == ("spam", "ham", published["probabilities"]["spam"])


def test_a_frozen_model_is_evaluated_but_does_not_change():
    trained = Harness()
    trained.send(event("a", label="spam"), event("b", "see you", label="ham"))
    frozen = Harness(model=trained.engine.model, learn=False)
    before = frozen.digest
    frozen.send(event("c", label="ham"), event("d"), label("d", "other"), label("c", None))
    assert frozen.digest == before
    assert [evaluated[0] for evaluated in frozen.evaluated] == ["ham", "other"]
    assert frozen.label_outcomes == {"frozen": 3}


def test_whole_floats_and_unicode_forms_name_the_same_id_and_class():
    harness = Harness()
    harness.send(event(7.0), label("7", 1.0), event("b", label=1), event("c", label="café"))
    harness.send(event("d", label="CAFE\u0301"), event(2.0**53))
    assert harness.counts == {"1": 2, "café": 2}
    assert harness.reasons == ["wrong_type"]
