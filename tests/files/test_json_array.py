"""A file that is one JSON array, and the other JSON that pandas saves."""

import gzip
import json
import os
import tracemalloc
from contextlib import closing

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.config import parse_config
from streamnb.errors import StreamnbError, UsageError
from streamnb.transport.files.json_array import array_records
from tests.files.reading import messages, open_source, read, records

ROWS = [
    {"id": 1, "text": 'café "}], [{" \\', "user": {"tags": ["a", "]"]}, "label": "ham"},
    {"id": 2, "text": "two\nlines 😀", "user": None, "label": None},
]
FRAME = pd.DataFrame(ROWS)
FORMS = {
    "compact": FRAME.to_json(orient="records").encode(),
    "indented": FRAME.to_json(orient="records", indent=2).encode(),
    "an item a line": ("[" + ",\n".join(map(json.dumps, ROWS)) + "]\n").encode(),
    "bom and crlf": json.dumps(ROWS, indent=1).replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": json.dumps(ROWS, indent=4, ensure_ascii=False).encode("utf-16"),
    "gzip": gzip.compress(json.dumps(ROWS).encode()),
}
VALUES = st.recursive(
    st.none() | st.integers() | st.text('"\\[]{}, \né', max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text('"\\}', max_size=2), inner, max_size=2)
    ),
    max_leaves=5,
)


@pytest.mark.parametrize("name", ["a.json", "no-suffix"])
@pytest.mark.parametrize("form", FORMS)
def test_each_item_is_a_message_on_one_line(tmp_path, form, name):
    found = read(tmp_path / name, FORMS[form])
    assert [(number, json.loads(value)) for number, value in found] == list(enumerate(ROWS, 1))
    assert all(len(value.splitlines()) == 1 for _, value in found)


@settings(derandomize=True, deadline=None)
@given(st.lists(VALUES, max_size=4), st.integers(1, 9), st.sampled_from([None, 1]))
def test_items_do_not_depend_on_where_blocks_end(items, size, indent):
    data = json.dumps(items, indent=indent).encode()
    blocks = (part for start in range(0, len(data), size) for part in (data[start : start + size], b""))
    chunks = array_records("f", blocks, None, 9999)
    assert [json.loads(value) for chunk in chunks for value in chunk.values] == items


def test_a_bad_item_spoils_no_other(tmp_path):
    content = b'[{"a": 1}, {"a": oops}, 7, {"a": "\xff"} {"a": NaN},]'
    values = [value for _, value in read(tmp_path / "a.json", content)]
    assert values == [b'{"a": 1}', b'{"a": oops}', b"7", b'{"a": "\xff"}', b'{"a": NaN}']


def test_an_empty_array_has_no_rows(tmp_path):
    assert read(tmp_path / "a.json", "[]") == []


def test_neither_the_array_nor_a_huge_item_is_held_whole(tmp_path):
    path = tmp_path / "a.json.gz"
    many = b'{"text": "%s"},' % (b"x" * 10_000) * 2000
    path.write_bytes(gzip.compress(b'[%s{"text": "%s"},{}]' % (many, b"y" * 20_000_000), 1))
    tracemalloc.start()
    huge, last = [record for record in records(open_source(path)) if record[0] > 2000]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (huge[1].reason, last) == ("too_large", (2002, b"{}"))
    assert peak_bytes < 15_000_000


def test_a_truncated_array_delivers_its_whole_items_and_then_fails(tmp_path):
    (tmp_path / "a.json").write_text('[{"text": "a"}, {"text": "b')
    found = records(open_source(tmp_path / "a.json"))
    assert next(found) == (1, b'{"text": "a"}')
    with pytest.raises(StreamnbError, match=r"truncated.*after row 1"):
        next(found)


def test_a_pipe_gives_each_item_as_it_comes_and_goes_on_after_the_array(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with closing(open_source(tmp_path / "fifo")) as source, (tmp_path / "fifo").open("wb", 0) as writer:
        writer.write(b"[\n")
        assert not source.read(0.01).values
        writer.write(b'{"a": 1},\n')
        assert source.read(60).values == [b'{"a": 1}']
        writer.write(b']\n{"a": 2}\n')
        assert source.read(60).values == [b'{"a": 2}']


def test_a_misspelt_key_is_refused(tmp_path):
    with pytest.raises(UsageError, match="'Label' where the config reads 'label'"):
        read(tmp_path / "a.json", '[{"text": "a", "Label": "x"}]')


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("index", [[0, 1], ["a", "b"]])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "values"])
def test_the_other_orients_are_named(tmp_path, orient, index, indent):
    with pytest.raises(UsageError, match=f'"{orient}".*orient="records"'):
        read(tmp_path / "a.json", FRAME.set_axis(index).to_json(orient=orient, indent=indent))


def test_an_orient_is_named_from_the_start_of_a_large_file(tmp_path):
    with pytest.raises(UsageError, match='orient="columns"'):
        read(tmp_path / "a.json", pd.DataFrame({"text": ["x" * 1000] * 2000}).to_json())


@pytest.mark.parametrize(
    "event", [{"scores": {"0": 0.2, "1": 0.8}, "text": "a"}, {"old": {"text": "a"}, "new": {"text": "b"}}]
)
def test_one_event_is_not_taken_for_a_table(tmp_path, event):
    config = parse_config({"fields": {"text": "text", "new.text": "text"}})
    assert messages(tmp_path / "a.json", json.dumps(event), config) == [event]
