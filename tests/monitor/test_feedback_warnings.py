"""The warnings of feedback that would spoil a model in silence, and accuracy on real labels alone."""

import random

import pytest

from streamnb.engine import Engine
from tests.monitor.support import SPAM_AND_HAM, Rig, labelled_events
from tests.monitor.test_notices import active, spam_reports, without_label
from tests.support import shared_rows

BLOCKING = SPAM_AND_HAM | {"output": {"thresholds": {"spam": 0.95}}}
OPPOSITE = {"ham": "spam", "spam": "ham"}


def play(rig, messages):
    """Feed a hundred a second, and return every warning that stood at any time."""
    seen = set()
    for start in range(0, len(messages), 100):
        rig.feed(messages[start : start + 100])
        rig.wait(1)
        seen |= {
            sample.labels[0]
            for sample in rig.monitor.samples()
            if sample.metric.name == "WARNING" and sample.value
        }
    return seen


def with_wrong_labels(rows):
    draw = random.Random(0)
    return [row | {"label": OPPOSITE[row["label"]]} if draw.random() < 0.1 else row for row in rows]


def test_a_healthy_stream_reaches_its_threshold():
    rig = Rig(BLOCKING)
    assert not play(rig, shared_rows("sms_spam"))
    assert rig.scrape()("threshold_reached_ratio", prediction="spam") > 0.9


@pytest.mark.parametrize("clean_rows", [0, 1500])
def test_wrong_labels_leave_the_threshold_unreached(caplog, clean_rows):
    rig, rows = Rig(BLOCKING), shared_rows("sms_spam")
    play(rig, rows[:clean_rows] + with_wrong_labels(rows[clean_rows:]))
    assert active(rig) == {"threshold"}
    assert rig.scrape()("threshold_reached_ratio", prediction="spam") < 0.2
    assert "predictions of 'spam' reached its threshold of 0.95" in caplog.text


@pytest.mark.parametrize("restarts", [False, True])
def test_a_class_that_stops_arriving_is_no_fault(restarts):
    rig = Rig(BLOCKING)
    play(rig, labelled_events(2000, noise=0.01))
    if restarts:
        engine, rig = rig.engine, Rig(BLOCKING)
        rig.engine = engine
        rig.monitor.engine_changed(engine)
    texts = ["win cash later" if number % 30 == 0 else "lunch home later" for number in range(9000)]
    assert not play(rig, [{"text": text} for text in texts])
    assert rig.scrape()("threshold_reached_ratio", prediction="spam") == 0


@pytest.mark.parametrize("assume_predicted", [False, True])
def test_quarantined_spam_that_is_assumed_to_be_ham(caplog, assume_predicted):
    labels = {"assume": "HAM", "assume_after_seconds": 2, "assume_predicted": assume_predicted}
    rig, events = Rig(SPAM_AND_HAM | {"labels": labels}), labelled_events(2000)
    warnings = play(rig, events[:1000] + list(map(without_label, events[1000:])))
    assert ("overturned" in warnings) == (rig.scrape()("overturned_total") > 20) == (not assume_predicted)
    assert ("assume_predicted = true" in caplog.text) == (not assume_predicted)


@pytest.mark.parametrize("fallback", [{}, {"assume": "ham"}])
def test_a_model_that_has_no_predictions_to_assume(caplog, fallback):
    rig = Rig(SPAM_AND_HAM | {"labels": {"assume_predicted": True, "assume_after_seconds": 2} | fallback})
    events = labelled_events(1500)
    play(rig, [event if event["label"] == "spam" else without_label(event) for event in events])
    assert ("untrained" in active(rig)) == ("still warming up" in caplog.text) == (not fallback)
    play(rig, labelled_events(200))
    assert "untrained" not in active(rig)


@pytest.mark.parametrize("setting", [{"assume": "ham"}, {"assume_predicted": True}])
def test_a_frozen_model_is_not_overturned_and_its_accuracy_says_what_was_assumed(setting):
    rig, events = Rig(SPAM_AND_HAM | {"labels": setting | {"assume_after_seconds": 2}}), labelled_events(2000)
    rig.feed(events[:1000])
    rig.engine = Engine(rig.config, rig.engine.model, learn=False)
    rig.monitor.engine_changed(rig.engine)
    assert "overturned" not in play(rig, list(map(without_label, events[1000:])))
    assert "assumed ones included" in rig.monitor.summary().describe()


def test_real_labels_are_measured_apart_and_once():
    rig = Rig(SPAM_AND_HAM | {"labels": {"assume_predicted": True, "assume_after_seconds": 2}})
    rig.feed(labelled_events(300, noise=0))
    before = rig.scrape()
    play(rig, [{"id": f"e{number}", "text": "win cash prize"} for number in range(500)])
    rig.feed([{"id": f"e{number}", "label": "ham" if number < 10 else "spam"} for number in range(40)] * 2)
    after = rig.scrape()
    added = {name: after(name) - before(name) for name in ("real_judged_total", "real_correct_total")}
    assert added == {"real_judged_total": 40, "real_correct_total": 30}
    assert after("judged_total") == 300 + after("labels_total", fate="assumed") + 10
    accuracy = after("real_correct_total") / 340
    assert after("real_accuracy_ratio") == accuracy
    assert (
        rig.monitor.summary().describe().endswith(f"included; {accuracy:.1%} on the latest 340 real labels")
    )


def test_without_assuming_every_label_is_real():
    rig = Rig()
    rig.feed(list(spam_reports(labelled_events(500))))
    scrape = rig.scrape()
    assert (scrape("real_judged_total"), scrape("real_accuracy_ratio")) == (
        scrape("judged_total"),
        scrape("accuracy_ratio"),
    )
    assert "real" not in rig.monitor.summary().describe()


def test_only_mistakes_are_reported():
    rig, events = Rig(), labelled_events(4000, spam_share=0.5, noise=0.1)
    rig.feed(events[:500])
    play(rig, list(map(without_label, events[500:])))
    pairs = zip(events[500:], rig.predictions[500:], strict=True)
    mistakes = [
        {"id": row["id"], "label": row["label"]}
        for row, answer in pairs
        if answer["prediction"] != row["label"]
    ]
    assert "only_mistakes" in play(rig, mistakes)
    play(rig, labelled_events(300, first_id=4000))
    assert "only_mistakes" not in active(rig)


@pytest.mark.parametrize("classes", [[], [0, 1, "1.0", True]])
def test_discovered_classes_that_look_like_one(caplog, classes):
    rig = Rig({"model": {"classes": classes}})
    play(rig, [{"text": "hello", "label": name} for name in (0, 1, 1, "1.0", True)])
    assert active(rig) == (set() if classes else {"misspelt_class"})
    assert ("'1.0' and '1', 'true' and '1'" in caplog.text) == (not classes)


def test_labels_that_never_meet_an_event(caplog):
    rig = Rig({"labels": {"label": "verdict"}})
    play(
        rig,
        [each for n in range(100) for each in ({"id": n, "text": "a"}, {"id": f"c{n}", "verdict": "ham"})],
    )
    assert active(rig) == {"no_join"} and "labels.id" in caplog.text
    play(rig, [{"id": 1, "verdict": "ham"}])
    assert not active(rig)


@pytest.mark.parametrize(
    ("output", "named"),
    [
        ({"copy": ["text", "txet"]}, "['txet']"),
        ({"routes": {"class": {"spma": "a.jsonl"}}}, "['spma']"),
        ({"copy": ["text"], "routes": {"class": {"Spam": "a.jsonl"}}}, None),
    ],
)
def test_an_output_that_names_what_the_stream_lacks(caplog, output, named):
    seen = play(Rig({"output": output}), labelled_events(100))
    assert ("idle_config" in seen) == bool(named) and (named or "") in caplog.text


@pytest.mark.parametrize("aliases", [{}, {"LABEL_1": "spam"}])
def test_a_posterior_that_scores_none_of_the_discovered_classes(aliases):
    rig = Rig({"fields": {"p": "posterior"}, "labels": {"aliases": aliases}})
    seen = play(rig, [each | {"p": [{"label": "LABEL_1", "score": 0.5}]} for each in labelled_events(100)])
    assert ("idle_config" in seen) == (not aliases)
