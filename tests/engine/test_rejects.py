import base64
import json

import pytest

from streamnb.engine import REJECT_REASONS, encode_dead_letter
from streamnb.engine.records import DeadLetter, Unreadable
from streamnb.errors import BadMessageError
from tests.engine.harness import LABELS, Harness, event, label

CONFIG = {
    "input": {"time": "at"},
    "fields": {"text": "text", "n": "number", "words": "tokens", "p": "posterior", "user.kind": "category"},
    "limits": {"message_bytes": 20_000, "classes": 2},
}

BAD = [
    (b'{"text": "a"', "invalid_json", "not valid JSON"),
    (b"", "invalid_json", "not valid JSON"),
    (b'{"text": "a"} {"text": "b"}', "invalid_json", "trailing"),
    (b'{"text": "a", "n": nan}', "invalid_json", "not valid JSON"),
    (b"\0\0\0\0\7\4e1\xff", "invalid_json", "[registry]"),
    (b'{"text": "caf\xe9"}', "not_utf8", "UTF-8"),
    (b'{"text": "a", "ignored": "caf\xe9"}', "not_utf8", "UTF-8"),
    (b'["text"]', "not_an_object", "not an object"),
    (b"null", "not_an_object", "not an object"),
    (b'{"text": "a", "x": ' + b"[" * 5000 + b"]" * 5000 + b"}", "too_deep", "200"),
    (b"[" * 5000, "too_deep", "200"),
    (b'{"text": "' + b"a" * 20_000 + b'"}', "too_large", "limits.message_bytes"),
    (b'{"text": 5}', "wrong_type", "`text` must be a string"),
    (b'{"n": "five"}', "wrong_type", "`n` must be a number"),
    (b'{"n": true}', "wrong_type", "`n` must be a number"),
    (b'{"n": "nan"}', "bad_value", "finite"),
    (b'{"n": 1e999}', "bad_value", "range"),
    (b'{"words": {"a": -1}}', "bad_value", "negative"),
    (b'{"words": ["a", 1]}', "wrong_type", "list of strings"),
    (b'{"p": {"ham": 1.5}}', "bad_value", "outside 0 to 1"),
    (b'{"user": "me"}', "wrong_type", "user.kind"),
    (b'{"text": "a", "id": 1.5}', "wrong_type", "`id`"),
    (b'{"text": "a", "label": ["spam"]}', "wrong_type", "`label`"),
    (b'{"text": "a", "label": " "}', "bad_value", "empty"),
    (b'{"text": "a", "label": "' + b"x" * 201 + b'"}', "bad_value", "200 characters"),
    (b'{"text": "a", "label": "third"}', "too_many_classes", "limits.classes"),
    (b'{"text": "a", "at": "yesterday"}', "bad_value", "ISO 8601"),
    (b'{"text": "a", "at": 1700000000000}', "bad_value", "milliseconds"),
    (b'{"id": "a", "Text": "a"}', "no_fields", "'Text'"),
    (b'{"label": "spam"}', "no_id", "`id`"),
]
GOOD = [event("a", label="spam"), event("b", "see you", label="ham"), event("c", label="spam"), event("d")]


@pytest.mark.parametrize(("message", "reason", "cause"), BAD, ids=lambda value: str(value)[:30])
def test_a_bad_message_is_a_dead_letter_and_changes_nothing(message, reason, cause):
    clean, disturbed = Harness(CONFIG), Harness(CONFIG)
    clean.send(*GOOD)
    disturbed.send(*GOOD[:2], message, *GOOD[2:])
    (letter,) = disturbed.dead_letters
    assert (letter.reason, letter.original, letter.position) == (reason, message, "test:3")
    assert cause in letter.detail
    assert reason in REJECT_REASONS
    assert disturbed.rejected == {reason: 1}
    assert (disturbed.predictions, disturbed.digest) == (clean.predictions, clean.digest)


def test_brackets_inside_text_are_not_nesting():
    harness = Harness()
    harness.send(event("a", '\\" ' + "[{" * 500))
    assert len(harness.predictions) == 1


def test_a_tombstone_is_counted_but_is_no_dead_letter():
    harness = Harness()
    harness.send(None, event("a"))
    assert (harness.rejected, harness.dead_letters, len(harness.predictions)) == ({"tombstone": 1}, [], 1)


def test_what_a_source_could_not_read_is_a_dead_letter():
    harness = Harness()
    harness.send(Unreadable(b"a,b,c", "bad_row", "too many cells"))
    assert harness.dead_letters == [DeadLetter("bad_row", "too many cells", "test:1", b"a,b,c", 0)]


def test_declared_classes_are_the_only_ones():
    harness = Harness({"model": {"classes": ["ham", "spam"]}})
    harness.send(event("a", label="spma"))
    assert (harness.reasons, harness.predictions) == (["unknown_class"], [])


def test_an_early_label_that_finds_the_classes_full_is_rejected_and_its_event_is_scored():
    harness = Harness({"limits": {"classes": 1}})
    harness.send(label("a", "spam"), event("b", label="ham"), event("a"))
    assert (harness.reasons, len(harness.predictions)) == (["too_many_classes"], 2)


def test_the_labels_source_takes_only_labels():
    harness = Harness()
    harness.send(event("a"), origin=LABELS)
    assert (harness.reasons, harness.predictions) == (["no_label"], [])


@pytest.mark.parametrize("message", [b"{", b'{"id": "a", "label": "spam"}'])
def test_predict_refuses_what_is_no_event(message):
    with pytest.raises(BadMessageError):
        Harness().engine.predict(message)


def test_a_dead_letter_gives_back_its_bytes():
    text = json.loads(encode_dead_letter(DeadLetter("r", "d", "p", "é\n".encode(), 0)))
    binary = json.loads(encode_dead_letter(DeadLetter("r", "d", "p", b"\xff\x00", 0)))
    assert text == {"reason": "r", "detail": "d", "position": "p", "original": "é\n"}
    assert base64.b64decode(binary["original_base64"]) == b"\xff\x00"


def test_a_dead_letter_is_cut_to_fit_and_says_so():
    encoded = encode_dead_letter(DeadLetter("r", "d", "p", b"\x01" * 100_000, 0), max_bytes=1000)
    assert 500 < len(encoded) <= 1000
    assert json.loads(encoded)["truncated"] is True


@pytest.mark.parametrize(
    ("value", "detail"),
    [
        (
            {"LABEL_0": 0.9, "LABEL_1": 0.1},
            "names ['LABEL_0', 'LABEL_1'], and none of model.classes ['Ham', 'spam']; see labels.aliases",
        ),
        ({"ham": 0, "spam": 0}, "has only probabilities of 0"),
    ],
)
def test_a_posterior_must_say_something_of_the_declared_classes(value, detail):
    harness = Harness({"fields": {"p": "posterior"}, "model": {"classes": ["Ham", "spam"]}})
    harness.send({"p": value}, {"p": {"SPAM": 0}})
    assert [(each.reason, each.detail) for each in harness.dead_letters] == [("bad_value", f"`p` {detail}")]
    assert [each["prediction"] for each in harness.predictions] == ["Ham"]
