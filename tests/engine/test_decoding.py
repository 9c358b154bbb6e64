"""A column that is read at once gives what its values give one by one."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb.engine.codec.decoding import Decoder
from streamnb.engine.codec.parsing import MAX_NESTING
from tests.engine.harness import Harness

CONFIG = Harness(
    {"input": {"time": "t"}, "fields": {"n": "number", "c": "category", "x": "text"}}
).engine.config
KEYS = ("id", "label", "t", "n", "c", "x")
ODD = json.dumps({key: [] for key in KEYS}).encode()  # beside it, no column can be read at once
VALUES = [
    None,
    True,
    False,
    0,
    1,
    -7,
    2**70,
    10**400,
    1.0,
    0.5,
    1e308,
    "",
    "1",
    "a",
    "ｂ",
    "2024-01-02T03:04",
]


def rows(messages):
    decoded = Decoder(CONFIG, 10_000).decode(messages)
    columns = (decoded.given_ids, decoded.ids, decoded.labels, decoded.times, *decoded.columns.values())
    return [
        decoded.errors[row].detail if row in decoded.errors else repr([column[row] for column in columns])
        for row in range(len(messages))
    ]


@given(st.sampled_from(KEYS), st.lists(st.sampled_from([*VALUES, ...]), max_size=3))
def test_a_column_is_read_as_its_values_are(key, values):
    messages = [json.dumps({} if value is ... else {key: value}).encode() for value in values]
    assert rows(messages) == rows([*messages, ODD])[:-1]


@pytest.mark.parametrize("bad", [b"[]", b"{", b'{"y":"\xff"}', None, b'{"y":' + b"[" * (MAX_NESTING + 1)])
def test_bad_messages_in_a_long_batch_leave_the_others_as_they_are(bad):
    messages = [bad if row in (0, 31, 32, 149) else b'{"id":%d,"x":"a"}' % row for row in range(150)]
    assert rows(messages) == [rows([message])[0] for message in messages]


def test_the_shortest_message_that_is_too_deep_is_refused():
    def nested(arrays):
        return b'{"":' + b"[" * arrays + b"]" * arrays + b"}"

    assert "nested" in rows([nested(MAX_NESTING)])[0]
    assert rows([nested(MAX_NESTING - 1)]) == rows([b"{}"])
