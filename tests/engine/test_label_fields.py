"""What a label's other keys are taken for, and what an event's ignored label may be."""

import json

import pytest
from msgspec.structs import replace

from streamnb.engine.records import Origin
from tests.engine.harness import LABELS, Harness, digest_of, event, label
from tests.support import batch_of

MAIL = {"fields": {"text": "text", "from": "category", "size": "number", "tags": "tokens"}}


def mail_digest(**fields):
    harness = Harness(MAIL)
    harness.send(fields | {"label": "spam"})
    return harness.digest


@pytest.mark.parametrize("fields", [{"text": None}, {"text": ""}, {"tags": [], "size": None, "from": None}])
def test_a_label_whose_fields_are_empty_waits_for_its_event(fields):
    harness = Harness(MAIL, separate_labels=True)
    harness.send(label("a", "spam") | fields, {"label": "spam"} | fields, origin=LABELS)
    assert (harness.counts, harness.reasons) == ({}, ["no_id"])
    harness.send(event("a"))
    assert harness.digest == mail_digest(text="win cash")
    assert harness.label_outcomes == {"early": 1, "applied": 1}


def test_a_field_of_zero_is_not_empty():
    harness = Harness(MAIL, separate_labels=True)
    harness.send({"label": "spam", "size": 0}, {"label": "spam", "size": None}, origin=LABELS)
    assert harness.digest == mail_digest(size=0)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("fields", [{"from": "reporter"}, {"text": "win cash"}])
def test_an_event_takes_the_place_of_its_labels_fields(fields, together):
    harness = Harness(MAIL, separate_labels=True)
    report = label("a", "spam") | fields
    if together:
        harness.process(replace(batch_of([report, event("a")]), origins=[LABELS, Origin("events")]))
    else:
        harness.send(report, origin=LABELS)
        assert harness.digest == mail_digest(**fields)
        harness.send(event("a"))
    assert harness.digest == mail_digest(text="win cash")
    assert harness.label_outcomes == {"applied": 1, "with_fields": 1}
    assert harness.evaluated == []  # the model had seen the label before it answered
    assert harness.engine.sizes()[1:3] == (1, 0)
    harness.send(label("a", None), origin=LABELS)
    assert harness.counts == {}


def test_on_the_input_an_empty_labelled_row_does_not_hide_its_event():
    harness = Harness()
    harness.send(event("a", None, label="spam"), event("a", "win cash"), event("a", "other"))
    assert harness.digest == digest_of(("win cash", "spam"))


def test_without_fields_a_labels_other_keys_may_be_anything():
    config = {"fields": {"text": "text", "from.name": "category"}, "labels": {"with_fields": False}}
    harness = Harness(config, separate_labels=True)
    report = {"label": "spam", "text": ["a", {}], "from": "reporter"}
    harness.send(report | {"id": "a"}, report | {"id": "b"}, report, origin=LABELS)
    assert harness.counts == {}
    harness.send(event("a"))
    harness.take(harness.engine.finish())
    assert harness.digest == digest_of(("win cash", "spam"), config=config)
    assert harness.reasons == ["no_id", "unmatched_label"]
    assert json.loads(harness.dead_letters[1].original) == report | {"id": "b"}


@pytest.mark.parametrize("value", [["INBOX"], {"a": 1}, 0.5, "", "x" * 500])
def test_an_ignored_label_may_be_anything(value):
    harness = Harness(separate_labels=True)
    harness.send(event("a", label=value), event("b", label=None))
    assert (len(harness.predictions), harness.reasons, harness.counts) == (2, [], {})
    assert harness.label_outcomes == {"ignored": 1}
    harness.send(label("a", value), origin=LABELS)
    assert harness.reasons == ["bad_value" if isinstance(value, str) else "wrong_type"]
    assert json.loads(Harness().engine.predict(json.dumps(event("a", label=value)).encode()))["id"] == "a"


def test_so_may_what_would_hold_it():
    harness = Harness({"input": {"label": "meta.label"}}, separate_labels=True)
    harness.send(event("a", meta="none"))
    harness.send({"id": "a", "meta": "none"}, origin=LABELS)
    assert (len(harness.predictions), harness.reasons) == (1, ["wrong_type"])
