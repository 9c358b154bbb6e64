"""Feedback and events in the shapes that other systems give them."""

import base64
import json

import pytest

from streamnb.config import parse_config
from streamnb.engine.records import Origin, Transcoded
from streamnb.errors import UsageError
from tests.engine.harness import Harness, digest_of, event
from tests.support import batch_of

EVENTS, FEEDBACK = Origin("events", 0), Origin("feedback", 0, is_labels=True)
ROW = {"message_id": "e1", "verdict": "spam"}
OLD_ROW = {"message_id": "e1", "verdict": "ham"}
ALIASES = {"aliases": {"true": "spam", "1": "spam", "junk": "spam", "not_spam": "ham"}}


def keys(id="message_id", label="verdict", under=""):
    return {"id": under + id, "label": under + label}


def record(value, key=None, **headers):
    key = json.dumps(key).encode() if isinstance(key, dict) else key
    return value, key, [(name, text.encode()) for name, text in headers.items()]


def send(harness, origin, *records):
    values, record_keys, headers = zip(
        *(r if isinstance(r, tuple) else record(r) for r in records), strict=True
    )
    batch = batch_of(values, origin=origin)
    batch.keys, batch.headers = record_keys, headers
    return harness.process(batch)


def change(op, before, after):
    return {
        "before": before,
        "after": after,
        "source": {"table": "reports"},
        "op": op,
        "ts_ms": 1735689610000,
    }


def connect(payload):
    return {"schema": {"type": "struct", "fields": [{"field": "id", "type": "string"}]}, "payload": payload}


def cloud_event(data):
    return {"specversion": "1.0", "id": "c1", "source": "/mail", "type": "reported", "data": data}


SHAPES = {
    "as under input": ({}, {"id": "e1", "label": "spam"}),
    "other names": (keys(), ROW),
    "nested": (keys("message.id", "review.verdict"), {"message": {"id": "e1"}, "review": ROW}),
    "CloudEvents": (keys(under="data."), cloud_event(ROW)),
    "CloudEvents, binary": (keys("$header.ce_subject"), record(ROW, b"ann", ce_id="c1", ce_subject="e1")),
    "CloudEvents, Base64": (
        keys(under="data_base64."),
        {
            "specversion": "1.0",
            "id": "c1",
            "data_base64": base64.b64encode(json.dumps(ROW).encode()).decode(),
        },
    ),
    "in a list": (keys("refs.0", "votes.-1.verdict"), {"refs": ["e1", "c1"], "votes": [OLD_ROW, ROW]}),
    "Debezium insert": (keys(under="after."), change("c", None, ROW)),
    "Debezium snapshot": (keys(under="after."), change("r", None, ROW)),
    "Debezium update": (keys(under="after."), change("u", OLD_ROW, ROW)),
    "Debezium in Connect": (keys(under="payload.after."), connect(change("c", None, ROW))),
    "Debezium unwrapped": (keys(), {**ROW, "__deleted": "false", "__op": "c"}),
    "Connect": (keys(under="payload."), connect(ROW)),
    "JSON in a string": (keys(under="Message."), {"Message": json.dumps(ROW)}),
    "strings in strings": (keys(under="body.data."), {"body": json.dumps(cloud_event(json.dumps(ROW)))}),
    "serialised twice": (keys(), json.dumps(json.dumps(ROW)).encode()),
    "true": (ALIASES, {"id": "e1", "label": True}),
    "1": (ALIASES, {"id": "e1", "label": 1}),
    "1.0": (ALIASES, {"id": "e1", "label": 1.0}),
    "junk": (ALIASES, {"id": "e1", "label": " Junk"}),
    "key": ({"id": "$key"}, record({"label": "spam", "$key": "other"}, b"e1")),
    "quoted key": ({"id": "$key"}, record({"label": "spam"}, b'"e1"')),
    "JSON key": ({"id": "$key.payload.id"}, record({"label": "spam"}, connect({"id": "e1"}))),
    "no value": (keys("$key", "$header.verdict"), record(None, b"e1", verdict="spam")),
    "empty value": (keys("$key", "$header.verdict"), record(b"", b"e1", verdict="spam")),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_feedback_of_each_shape_is_learned(shape):
    labels, message = SHAPES[shape]
    harness = Harness({"labels": labels}, separate_labels=True)
    send(harness, EVENTS, event("e1"), event("c1", "lunch"))
    send(harness, FEEDBACK, message)
    assert (harness.digest, harness.rejected) == (digest_of(("win cash", "spam")), {})


@pytest.mark.parametrize("shape", [name for name in SHAPES if not name.endswith("value")])
def test_feedback_of_each_shape_may_share_the_input(shape):
    labels, message = SHAPES[shape]
    harness = Harness({"labels": labels})
    send(harness, EVENTS, event("e1"), event("e2", "lunch"), message, {"id": "e2", "label": "ham"})
    assert (harness.digest, harness.rejected) == (digest_of(("win cash", "spam"), ("lunch", "ham")), {})
    assert [prediction["id"] for prediction in harness.predictions] == ["e1", "e2"]


KEY, NO_OLD_ROW = {"message_id": "e1"}, {"message_id": "", "verdict": None}
DELETES = {
    "id in before": (keys(under="after."), change("c", None, ROW), change("d", ROW, None)),
    "id in the key": (keys(under="after."), change("c", None, ROW), record(change("d", None, None), KEY)),
    "blank before": (
        keys(under="after."),
        change("c", None, ROW),
        record(change("d", NO_OLD_ROW, None), KEY),
    ),
    "in Connect": (
        keys(under="payload.after."),
        connect(change("c", None, ROW)),
        record(connect(change("d", None, None)), connect(KEY)),
    ),
    "keyed": (
        keys("$key.message_id", "after.verdict"),
        record(change("c", None, ROW), KEY),
        record(change("d", None, None), KEY),
    ),
    "unwrapped": (keys(), ROW, {**ROW, "__deleted": "true"}),
    "unwrapped, usual names": ({}, {"id": "e1", "label": "spam"}, event("e1", label="spam", __op="d")),
    "unwrapped in Connect": (keys(under="payload."), connect(ROW), connect({**ROW, "__deleted": "true"})),
    "tombstone": (keys("$key.message_id"), record(ROW, KEY), record(None, KEY)),
}


@pytest.mark.parametrize("shape", DELETES)
def test_a_delete_withdraws_and_its_tombstone_is_no_error(shape):
    labels, insert, delete = DELETES[shape]
    harness = Harness({"labels": labels}, separate_labels=True)
    send(harness, EVENTS, event("e1"))
    send(harness, FEEDBACK, insert)
    assert harness.counts == {"spam": 1}
    send(harness, FEEDBACK, delete, record(None, KEY))
    harness.take(harness.engine.finish())
    assert (harness.counts, harness.label_outcomes["withdrawn"], harness.dead_letters) == ({}, 1, [])


@pytest.mark.parametrize("is_unwrapped", [False, True])
@pytest.mark.parametrize(("verdict", "counts", "reasons"), [("", {"spam": 1}, ["no_id"]), ("spam", {}, [])])
def test_the_zero_that_stands_for_a_column_not_sent_withdraws_nothing(is_unwrapped, verdict, counts, reasons):
    harness = Harness({"labels": keys(under="" if is_unwrapped else "after.")}, separate_labels=True)
    row, old = {"pk": 1, "message_id": 0, "verdict": "spam"}, {"pk": 2, "message_id": 0, "verdict": verdict}
    changes = (
        [row, old | {"__deleted": "true"}]
        if is_unwrapped
        else [change("c", None, row), change("d", old, None)]
    )
    send(harness, EVENTS, event(0))
    send(harness, FEEDBACK, *changes)
    assert (harness.counts, harness.reasons) == (counts, reasons)


@pytest.mark.parametrize(
    ("under", "message"), [("data.", cloud_event(ROW)), ("after.", change("c", None, ROW))]
)
def test_an_envelopes_own_keys_are_not_its_events_fields(under, message):
    config = {"fields": {"source": "category", "type": "category"}, "labels": keys(under=under)}
    harness = Harness(config, separate_labels=True)
    send(harness, FEEDBACK, message)
    assert (harness.counts, harness.reasons, harness.label_outcomes["early"]) == ({}, [], 1)


def test_a_path_into_a_list():
    engine = Harness({"fields": {"parts.1.text": "text"}}).engine
    lists = [[{"text": "a"}, {"text": "b"}], [{"text": "a"}], [], None, "eyes"]
    decoded = engine.decode(batch_of([{"parts": each} for each in lists]))
    assert (decoded.columns["parts.1.text"], list(decoded.errors)) == (["b", None, None, None, None], [4])


def test_an_unmatched_label_names_the_id_that_was_read():
    harness = Harness({"labels": {"label": "data.verdict"}}, separate_labels=True)
    send(harness, FEEDBACK, cloud_event(ROW))
    harness.take(harness.engine.finish())
    assert "the id is 'c1', and labels.id" in harness.dead_letters[0].detail


def test_a_table_of_events_is_read_from_its_changes():
    harness = Harness({"input": keys(under="after."), "fields": {"after.text": "text"}})
    row = {**ROW, "text": "win cash"}
    send(harness, EVENTS, change("c", None, row))
    assert harness.counts == {"spam": 1}
    send(harness, EVENTS, change("d", row, None), None)
    assert (harness.counts, len(harness.predictions), harness.dead_letters) == ({}, 1, [])


def test_fields_come_from_strings_keys_and_headers():
    fields = {"payload.doc.text": "text", "$key.user": "category", "$header.size": "number"}
    harness = Harness({"input": {"id": "$header.ce_id"}, "fields": fields})
    message = connect({"doc": json.dumps({"text": "win"})})
    batch = batch_of([message, {"label": "spam"}], origin=EVENTS)
    batch.keys, batch.headers = [b'{"user": "ann"}'] * 2, [[("ce_id", b"e1"), ("size", b"12")]] * 2
    assert harness.engine.decode(batch).columns == {
        "payload.doc.text": ["win", None],
        "$key.user": ["ann", None],
        "$header.size": [12.0, None],
    }
    harness.process(batch)
    assert ([prediction["id"] for prediction in harness.predictions], harness.counts) == (["e1"], {"spam": 1})


def test_a_key_that_is_no_text_is_named():
    harness = Harness({"input": {"id": "$key"}})
    send(harness, EVENTS, record({"text": "a"}, b"\xff"))
    assert [letter.detail for letter in harness.dead_letters] == ["`$key` is not UTF-8 text"]
    send(harness, EVENTS, record({"text": "a"}, (7).to_bytes(8)), record({"text": "a"}, b"\0\0\0\0\1\4e1"))
    assert ["[registry]" in letter.detail for letter in harness.dead_letters[1:]] == [True, True]


def test_a_labels_id_is_not_read_as_the_field_of_that_name():
    harness = Harness({"fields": {"subject": "text"}, "labels": keys("subject")}, separate_labels=True)
    send(harness, FEEDBACK, {"subject": "e1", "verdict": "spam"})
    assert harness.counts == {}
    send(harness, EVENTS, {"id": "e1", "subject": "win"})
    assert harness.counts == {"spam": 1}


@pytest.mark.parametrize(
    ("labels", "message", "time", "is_rejected"),
    [
        ({}, {"at": 60}, 60, False),
        ({}, {"at": "the help desk"}, None, False),
        ({"time": "sent"}, {"at": 1, "sent": "1970-01-01T00:01:00Z"}, 60, False),
        ({"time": "sent"}, {"sent": "the help desk"}, None, True),
    ],
)
def test_a_labels_time(labels, message, time, is_rejected):
    engine = Harness({"input": {"time": "at"}, "labels": keys() | labels}, separate_labels=True).engine
    decoded = engine.decode(batch_of([ROW | message], origin=FEEDBACK))
    assert (decoded.times, bool(decoded.errors)) == ([time], is_rejected)


def test_feedback_that_matches_nothing_says_which_keys_it_had():
    harness = Harness({"labels": {"id": "data.mid"}}, separate_labels=True)
    send(harness, FEEDBACK, record(connect(ROW), KEY, ce_id="c1"), {"label": "spam", "data": json.dumps(ROW)})
    no_label, no_id = (letter.detail for letter in harness.dead_letters)
    assert "['payload.message_id', 'payload.verdict']" in no_label
    assert "['$key.message_id', '$header.ce_id']" in no_label
    assert "`data.mid`" in no_id and "'data.message_id'" in no_id


def test_dead_letters_keep_the_bytes_of_a_transcoded_record():
    harness = Harness()
    harness.send(Transcoded(b'{"text": 5}', b"\0a"), Transcoded(b'{"id": 1, "label": "spam"}', b"\0b"))
    harness.take(harness.engine.finish())
    assert [letter.original for letter in harness.dead_letters] == [b"\0a", b"\0b"]


def scored(*pairs):
    return [{"label": label, "score": score} for label, score in pairs]


@pytest.mark.parametrize(
    ("value", "shares"),
    [
        (scored(("junk", 0.75), ("NOT_SPAM", 0.25)), {"spam": 0.75, "ham": 0.25}),
        ([scored(("spam", 0.75), ("ham", 0.25))], {"spam": 0.75, "ham": 0.25}),
        (scored(("junk", 0.75)), {"spam": 0.75}),
        (scored(("junk", 0.75))[0], {"spam": 0.75}),
        (scored(("junk", 0.5), ("spam", 0.25), ("ham", 0.25)), {"spam": 0.75, "ham": 0.25}),
        ({"junk": 0.75, "ham": float("nan")}, {"spam": 0.75}),
        ([], None),
    ],
)
def test_a_posterior_takes_a_pipelines_list_through_the_aliases(value, shares):
    config = {"fields": {"p": "posterior"}, "model": {"classes": ["ham", "spam"]}, "labels": ALIASES}
    decoded = Harness(config).engine.decode(batch_of([{"p": value}]))
    assert (decoded.columns["p"], decoded.errors) == ([shares], {})


@pytest.mark.parametrize("value", [[0.2, 0.8], [scored(("a", 1)), scored(("a", 1))], [{"label": "a"}]])
def test_another_list_is_no_posterior(value):
    harness = Harness({"fields": {"p": "posterior"}, "labels": ALIASES})
    harness.send({"p": value})
    assert harness.reasons == ["wrong_type"]


@pytest.mark.parametrize(
    ("message", "text", "number"),
    [
        (rb'{"text": "claim", "n": 1, "preview": "claim \ud83d"}', "claim", 1),
        (rb'{"text": "a\ud83d \ude00b\uD83D\ud83d\ude00"}', "a\ufffd \ufffdb\ufffd\U0001f600", None),
        (rb'{"text": "\\ud83d", "n": NaN}', r"\ud83d", None),
        (rb'{"text": "say \": NaN, -Infinity\\", "n":-Infinity}', 'say ": NaN, -Infinity\\', None),
        (rb'{"text": NaN, "n": 2, "other": [Infinity, {"NaN": NaN}]}', None, 2),
    ],
)
def test_half_an_emoji_and_nan_do_not_lose_the_event(message, text, number):
    harness = Harness({"fields": {"text": "text", "n": "number"}})
    assert harness.engine.decode([message]).columns == {"text": [text], "n": [number]}
    harness.send(message)
    assert (len(harness.predictions), harness.dead_letters) == (1, [])


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ({"aliases": {"junk": "spma"}}, "not one of the classes"),
        ({"aliases": {"junk": "spam", "spam": "ham"}}, "itself an alias"),
        ({"aliases": {"junk": "spam", "JUNK": "ham"}}, "twice"),
        ({"aliases": {"junk": " "}}, "empty"),
        ({"id": "label"}, "the same key"),
        ({"time": "sent"}, "needs `input.time`"),
    ],
)
def test_a_shape_that_cannot_work_is_refused(labels, cause):
    with pytest.raises(UsageError, match=cause):
        parse_config({"model": {"classes": ["ham", "spam"]}, "labels": labels})


@pytest.mark.parametrize(
    "tables",
    [
        {"labels": ALIASES | {"assume": "not_spam"}},
        {"labels": ALIASES, "output": {"thresholds": {"junk": 0.9}}},
        {"labels": ALIASES, "output": {"routes": {"class": {"junk": "junk.jsonl"}}}},
    ],
)
def test_an_alias_in_the_place_of_its_class_is_refused(tables):
    with pytest.raises(UsageError, match="names the alias"):
        parse_config(tables)
