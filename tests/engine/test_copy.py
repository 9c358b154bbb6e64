"""`output.copy`."""

import json

import pytest

from streamnb.engine.codec.copying import with_shorter_event
from streamnb.engine.records import Origin
from tests.engine.harness import Harness, event, label
from tests.support import batch_of

EVENT = event("e1", user={"id": 7, "name": "Ann"}, doc='{"to": "Bob", "n": 1}', note=None, cc=[{"id": 8}, 0])


@pytest.mark.parametrize(
    ("copy", "copied"),
    [
        (["user.id", "text"], {"user": {"id": 7}, "text": "win cash"}),
        (["user.id", "user"], {"user": EVENT["user"]}),
        (["cc.0.id", "cc.-1", "cc.2", "cc.id"], {"cc": {"0": {"id": 8}, "-1": 0}}),
        (["doc.to"], {"doc": {"to": "Bob"}}),
        (["note", "absent", "user.absent", "text.inside", "note.inside", "$header.absent"], {"note": None}),
        (["$key", "$header.trace"], {"$key": "ann", "$header.trace": "t1"}),
        (["*"], EVENT),
        (["*", "user.id", "$key"], EVENT | {"$key": "ann"}),
    ],
)
def test_a_prediction_repeats_the_copied_keys(copy, copied):
    plain, harness = Harness(), Harness({"output": {"copy": copy}})
    batch = batch_of([label("e0", "ham"), EVENT], origin=Origin("events", 0))
    batch.keys, batch.headers = [None, b"ann"], [(), [("trace", b"t1")]]
    plain.process(batch), harness.process(batch)
    assert harness.predictions == [plain.predictions[0] | {"event": copied}]


@pytest.mark.parametrize("odd", [rb"\ud83d", rb"\ude00"])
def test_a_copy_is_strict_json_on_one_line_with_every_digit(odd):
    engine = Harness({"output": {"copy": ["*"]}}).engine
    message = b'{"text": "a", "x": {\r\n"n": [1.10, 1e999],\n"s": "%b"}}' % odd
    assert engine.predict(message).endswith(rb'"x":{"n": [1.10, 1e999],"s": "\ufffd"}}}')
    assert engine.predict(b'{"text": "NaN", "n": NaN}').endswith(b'{"text":"NaN","n":null}}')


@pytest.mark.parametrize("text", ["a" * 5000, "é" * 5000, "a" * 2500 + "\U0001f600" * 500, '"\n' * 3000])
def test_a_copy_is_cut_to_fit_and_keeps_its_short_values(text):
    engine = Harness({"output": {"copy": ["*"]}}).engine
    cut = with_shorter_event(engine.predict(json.dumps(event("e1", text, again=[text])).encode()), 2000)
    body = json.loads(cut)
    assert len(cut) <= 2000 and body["truncated"] and body["event"]["id"] == "e1"
    assert len(body["event"]["text"]) > 50 and text.startswith(body["event"]["text"])


def test_a_copy_that_no_cutting_makes_fit_is_left_out():
    prediction = Harness({"output": {"copy": ["*"]}}).engine.predict(b'{"text": "a", "v": %a}' % ([1] * 999))
    assert json.loads(with_shorter_event(prediction, 500))["event"] == {}
