"""No single label, huge message or missing field spoils a trained model."""

import random
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.fusion.trials import upstream_rows
from streamnb.model.dropping import drop_class
from streamnb.model.steps import LEARN, UNBOUNDED, UNLEARN
from tests.model.rig import Rig, assert_close
from tests.support import shared_rows

MOST_HARM = 1.25  # a ratio of log-losses
TEXT = {"text": "text"}
ADDED = {"tenant": "category", "size": "number", "tags": "tokens", "subject": "text", "guess": "posterior"}


@cache
def pairs(stream):
    return [(row, row["label"]) for row in shared_rows(stream)]


def tempered(fields, state=None):
    return Rig(fields, state, fusion="tempered")


@cache
def trained_on_sms(examples):
    return tempered(TEXT).learn(pairs("sms_spam")[:examples]).model.dump()


def log_loss(rig, later):
    answers = rig.answers([event for event, _ in later])
    return -np.mean(
        np.log([max(each[label], 1e-15) for each, (_, label) in zip(answers, later, strict=True)])
    )


def with_added_fields(event, number):
    draw = random.Random(number)
    return event | {
        "tenant": draw.choice("abc"),
        "size": len(event["text"]),
        "tags": draw.sample("uvwxyz", 2),
        "subject": event["text"][:20],
        "guess": {"spam": (share := draw.random()), "ham": 1 - share},
    }


@cache
def wide_sms():
    return [(with_added_fields(event, at), label) for at, (event, label) in enumerate(pairs("sms_spam"))]


def confident_spam(rig, later):
    return sum(
        each["spam"] >= 0.95 for each in rig.answers([event for event, label in later if label == "spam"])
    )


def test_a_wrong_label_just_after_a_field_is_added():
    rig, later = tempered(TEXT | {"tenant": "category"}, trained_on_sms(4000)), wide_sms()[4000:]
    loss, caught = log_loss(rig, later), confident_spam(rig, later)
    wrong = [(next(event for event, label in wide_sms() if label == "spam"), "ham")]
    assert log_loss(rig.learn(wrong), later) < MOST_HARM * loss
    assert confident_spam(rig, later) > 0.95 * caught > 180
    assert log_loss(rig.unlearn(wrong), later) < MOST_HARM * loss


@settings(max_examples=40)
@given(
    examples=st.sampled_from([1000, 3500]),
    added=st.lists(st.sampled_from(list(ADDED)), unique=True),
    labels_since=st.sampled_from([0, 3, 30]),
    row=st.integers(0, 3999),
    size=st.sampled_from([None, 0, -1e12, 1e300]),
    label=st.sampled_from(["ham", "spam", "hma"]),
)
@example(examples=1000, added=list(ADDED), labels_since=3, row=2, size=1e300, label="ham")
def test_no_single_label_does_much_harm(examples, added, labels_since, row, size, label):
    rig = tempered(TEXT | {name: ADDED[name] for name in added}, trained_on_sms(examples))
    if labels_since:
        rig.learn(wide_sms()[examples : examples + labels_since])
    event, later = wide_sms()[row][0], wide_sms()[4000:]
    before = log_loss(rig, later)
    rig.learn([(event if size is None else event | {"size": size}, label)])
    assert log_loss(rig, later) < MOST_HARM * before


@pytest.mark.parametrize("examples", [1000, 4000])
def test_a_wrong_label_just_after_a_confident_posterior_is_added(examples):
    def sure(event, label):
        return event | {"guess": {name: 0.999 if name == label else 0.001 for name in ("ham", "spam")}}

    rig = tempered(TEXT | {"guess": "posterior"}, trained_on_sms(examples))
    later = [(sure(event, label), label) for event, label in pairs("sms_spam")[4000:]]
    before, ham = log_loss(rig, later), next(event for event, label in later if label == "ham")
    assert log_loss(rig.learn([(ham, "spam")]), later) < MOST_HARM * before


@pytest.mark.parametrize("misspelt_from", [300, 4500, 5985])
def test_merging_two_spellings_of_a_class_gives_a_sound_model(misspelt_from):
    history, later = pairs("airline_tweets")[:6000], pairs("airline_tweets")[6000:7500]
    misspelt = [(event, label.replace("negative", "x")) for event, label in history[misspelt_from:]]
    state = tempered(TEXT).learn(history[:misspelt_from] + misspelt).model.dump()
    merged = tempered(TEXT, drop_class(state, "x", "negative", epoch=1))
    assert log_loss(merged, later) < MOST_HARM * log_loss(tempered(TEXT).learn(history), later)


@pytest.mark.parametrize("text", [None, ""])
def test_a_text_that_is_missing_or_empty(text):
    history, later = pairs("ag_news")[:5000], pairs("ag_news")[5000:]
    never_had = log_loss(tempered({"title": "text"}).learn(history), later)
    rig = tempered(TEXT | {"title": "text"}).learn(history)
    assert log_loss(rig, [(event | {"text": text}, label) for event, label in later]) < 1.1 * never_had


@cache
def huge_message():
    return {"text": " ".join(event["text"] for event, _ in pairs("ag_news"))[:900_000]}


@pytest.mark.parametrize("examples", [1000, 3500])
@pytest.mark.parametrize("label", ["ham", "spam", "spma"])
def test_one_huge_message(examples, label):
    rig, later = tempered(TEXT, trained_on_sms(examples)), pairs("sms_spam")[4000:]
    digest, before = rig.digest, log_loss(rig, later)
    assert log_loss(rig.learn([(huge_message(), label)]), later) < MOST_HARM * before
    assert rig.unlearn([(huge_message(), label)]).digest == digest


def test_named_models_count_a_huge_message_whole():
    words = [f"w{number}" for number in range(5000)]
    named, default = ({"x": {"type": "tokens", "models": models}} for models in (["multinomial"], None))
    assert Rig(named).learn([({"x": words}, "a")]).vocabulary["x.multinomial"] == 5000
    assert Rig(default).learn([({"x": words}, "a")]).vocabulary["x.multinomial"] == 1000


def test_an_example_that_was_counted_whole_is_withdrawn_whole():
    rig = tempered(TEXT, trained_on_sms(1000))
    digest, words = rig.digest, rig.vocabulary["text.multinomial"]
    rig.run([(LEARN | UNBOUNDED, huge_message(), "ham")])
    assert rig.vocabulary["text.multinomial"] > words + 5000
    rig.run([(UNLEARN | UNBOUNDED, huge_message(), "ham")])
    assert rig.digest == digest


def weather(without=None):
    fields = {name: "number" for name in pairs("noaa_weather")[0][0] if name not in ("id", "label", without)}
    return fields, pairs("noaa_weather")[:-400], pairs("noaa_weather")[-400:]


@cache
def trained_on_weather():
    fields, history, _ = weather()
    return tempered(fields).learn(history).model.dump()


@pytest.mark.parametrize("number", range(8))
def test_a_field_that_goes_missing_or_is_removed_after_training(number):
    fields, history, later = weather()
    name = list(fields)[number]
    fewer = weather(without=name)[0]
    never_had = log_loss(tempered(fewer).learn(history), later)
    lacking = [(event | {name: None}, label) for event, label in later]
    assert log_loss(tempered(fields, trained_on_weather()), lacking) < 1.1 * never_had
    assert log_loss(tempered(fewer, trained_on_weather()), later) < 1.1 * never_had


@pytest.mark.parametrize("value", [-1e4, 1e9, 1e300])
def test_one_wild_number(value):
    fields, history, later = weather()
    rig = tempered(fields).learn(history[:1000])
    digest, before, wild = rig.digest, log_loss(rig, later), [(dict.fromkeys(fields, value), history[0][1])]
    assert log_loss(rig.learn(wild), later) < 1.05 * before
    restored = tempered(fields, rig.model.dump())
    assert (log_loss(restored, later), restored.digest) == (log_loss(rig, later), rig.digest)
    assert rig.digest != restored.unlearn(wild).digest == digest


def test_plain_fusion_holds_no_wild_number_out_even_of_a_model_that_did():
    fields, history, later = weather()
    history, questions = [*history[:200], (dict.fromkeys(fields, 1e4), history[0][1])], [later[0][0]]
    switched = Rig(fields, tempered(fields).learn(history).model.dump())
    assert_close(*(rig.answers(questions)[0] for rig in (switched, Rig(fields).learn(history[::-1]))))


def test_many_wild_numbers_are_a_heavy_tail_and_count():
    draw = random.Random(0)
    usual = [({"x": draw.gauss(0, 1)}, draw.choice("ab")) for _ in range(500)]
    rig = tempered({"x": "number"}).learn(usual + [({"x": draw.gauss(1000, 10)}, "b") for _ in range(40)])
    assert rig.opinions(x=1000)["x.linear"]["b"] > 0.7


@pytest.mark.parametrize("labels", [10, 30])
def test_the_first_labels_do_not_spoil_a_good_posterior(labels):
    later = [(row, row["label"]) for row in upstream_rows(2000, seed=99)]
    alone = -np.mean([np.log(event["x"][label]) for event, label in later])
    histories = ([(row, row["label"]) for row in upstream_rows(labels, seed)] for seed in range(20))
    rigs = (Rig({"x": "posterior"}, fusion="tempered", classes=["a", "b"]).learn(each) for each in histories)
    assert np.mean([log_loss(rig, later) for rig in rigs]) < 1.03 * alone
