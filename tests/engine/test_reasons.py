"""Reasons as a user reads them."""

import json
import math
import re

import pytest

from streamnb.demo.datasets import bundled_messages
from tests.engine.harness import Harness
from tests.mail.made_up import mail

MESSAGES = bundled_messages()


def trained(fields=None, events=MESSAGES, **config):
    harness = Harness(config | ({"fields": fields} if fields else {}))
    harness.send(*events)
    return harness


def ask(harness, **event):
    return json.loads(harness.engine.predict(json.dumps(event).encode(), "tokens"))


def said(harness, **event):
    return {reason["text"]: reason["favours"] for reason in ask(harness, **event)["reasons"]}


def odds(answer, name):
    return math.log(
        answer["probabilities"][name] / sum(answer["probabilities"][c] for c in {"ham", "spam"} - {name})
    )


@pytest.fixture(scope="module")
def demo():
    return trained()


@pytest.mark.parametrize("text", ["free prize", "win cash", "claim prize", "click here"])
def test_short_spam_is_spam_in_the_demo(demo, text):
    assert ask(demo, text=text)["probabilities"]["spam"] > 0.8


def test_what_speaks_against_the_words_is_shown(demo):
    found = said(demo, text="Free PRIZE")
    del found["everything else, together"]
    assert found == {
        "the word “PRIZE”": "spam",
        "the word “Free”": "spam",
        "the words that the message lacks": "ham",
        "ham is more common": "ham",
        "the message is short": "ham",
    }
    assert said(demo, text="see you " * 30)["the message is long"] == "spam"


def test_a_start_that_favours_the_rarer_class_is_called_a_head_start():
    labels = ["ham"] * 120 + ["ham", "spam", "spam", "spam", "spam"] * 20
    found = said(trained(events=[{"text": "hello", "label": label} for label in labels]), text="hello")
    assert found["past labels give spam a head start in every answer"] == "spam"
    assert not any("more common" in text for text in found)


def test_words_that_cancel_get_no_wild_share(demo):
    answer = ask(demo, text="> " * 40 + "mum lunch " * 25)
    assert max(abs(word["weight"]) for word in answer["tokens"]) > 25
    assert {">", "lunch"} < {reason["value"] for reason in answer["reasons"]}
    assert max(abs(reason["weight"]) for reason in answer["reasons"]) < 6


def test_without_its_heaviest_word_an_answer_moves_as_the_reason_said():
    harness, moves = trained(events=MESSAGES[:250]), []
    for text in (message["text"] for message in MESSAGES[250:]):
        answer = ask(harness, text=text)
        if top := next((each for each in answer["reasons"] if (each["value"] or "").isalpha()), None):
            without = ask(harness, text=re.sub(rf"\b{top['value']}\b", "", text, flags=re.IGNORECASE))
            moves.append(odds(answer, top["favours"]) - odds(without, top["favours"]))
    assert len(moves) > 60 and sum(move > 0 for move in moves) > 0.9 * len(moves)


def test_an_unsure_answer_is_explained_as_its_prediction():
    answer = ask(trained(output={"thresholds": {"spam": 1.0}}), text="free prize")
    assert (answer["prediction"], answer["status"]) == ("spam", "unsure")
    assert sum(reason["weight"] for reason in answer["reasons"]) == pytest.approx(
        odds(answer, "spam"), abs=1e-4
    )


@pytest.mark.parametrize(
    ("options", "text", "word"),
    [
        ({}, "ＰＲＩＺＥ", "ＰＲＩＺＥ"),
        ({}, "well… so… Pri\u200bze", "Pri\u200bze"),
        ({}, "prizeeee", "prizeeee"),  # never learned, but its 4-grams were
        ({"stemming": "english"}, "The Prizes", "Prizes"),
        ({"stop_words": "english", "strip_html": True}, "<p>the Pri<b>ze</b></p>", "Prize"),
        ({"strip_html": True}, "<p>the Pri<b>ze</b></p>", "Prize"),
    ],
)
def test_a_word_is_quoted_as_it_was_written(options, text, word):
    assert said(trained({"text": {"type": "text", **options}}), text=text)[f"the word “{word}”"] == "spam"


def test_hidden_text_is_named():
    hidden = "<p>hello</p><p hidden>x</p>"
    events = [{"text": hidden, "label": "spam"}, {"text": "hello", "label": "ham"}] * 10
    harness = trained({"text": {"type": "text", "strip_html": True}}, events)
    assert said(harness, text=hidden)["the message has hidden text"] == "spam"


def test_any_name_or_value_stays_text():
    odd, field = ['"', "\\", "\n\x00", "é€😀", "x" * 500], 'a "b"\\'
    events = [{field: odd, "label": 'sp"am\\ é'}, {field: ["z"], "label": "ham"}] * 10
    answer = ask(trained({field: "tokens"}, events), **{field: odd})
    tokens = [reason for reason in answer["reasons"] if reason["kind"] == "token"]
    assert [reason["value"] for reason in tokens] == [each[:100] for each in odd]
    assert {(each["field"], each["favours"]) for each in tokens + answer["tokens"]} == {(field, 'sp"am\\ é')}


def test_numbers_and_categories_are_given_with_their_values():
    events = [
        {
            "age": 0.5 + n % 3 if n % 2 else 700 + n,
            "country": "XX" if n % 2 else "DE",
            "label": ["ham", "spam"][n % 2],
        }
        for n in range(60)
    ]
    harness = trained({"age": "number", "country": "category"}, events)
    found = said(harness, age=1.5, country="XX")
    assert {
        found[text] for text in ("“age” is 1.5", "“country” is “XX”", "“age” and “country” in combination")
    } == {"spam"}
    assert said(harness, age=720)["“age” is 720"] == "ham"
    (unknown,) = (
        each for each in ask(harness, age=1.5, country="xx")["reasons"] if each["kind"] == "unknown"
    )
    assert (unknown["field"], unknown["value"], unknown["weight"]) == ("country", "xx", 0)


def test_a_mail_is_explained_by_what_an_operator_can_act_on():
    events = [{"raw": mail(kind, n).decode(), "label": kind} for n in range(8) for kind in ("ham", "spam")]
    answer = ask(trained({"raw": "email"}, events), raw=mail("spam", 99).decode())
    found = {reason["text"]: reason["favours"] for reason in answer["reasons"]}
    assert found["the sender's domain prizes.example"] == found["a link to www.prizes.example"] == "spam"
    assert "a link to prizes.example" not in found
    assert any(re.fullmatch("the word “.*” in the (body|subject)", text) for text in found)
    assert sum(reason["weight"] for reason in answer["reasons"]) == pytest.approx(
        odds(answer, "spam"), abs=1e-4
    )


def test_a_value_that_was_never_learned_keeps_its_place_among_many_fields():
    fields = dict.fromkeys((f"f{number}" for number in range(20)), "category")
    events = [dict.fromkeys([*fields, "label"], kind) for kind in ("ham", "spam") * 10]
    *shown, _ = ask(trained(fields, events), **dict.fromkeys(fields, "spam") | {"f7": "new"})["reasons"]
    assert len(shown) == 12 and shown[-1]["text"] == "“f7” is “new”, which has never been learned"
