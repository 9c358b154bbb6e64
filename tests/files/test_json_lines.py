import codecs
import gzip
import os
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb.config import parse_config
from streamnb.errors import StreamnbError, UsageError
from streamnb.transport.files import FileOptions, iter_rows
from streamnb.transport.files.lines import split_lines
from tests.files.reading import open_source, read, records

LINES = ['{"text": "café\u2028😀"}', '{"text": "two", "label": "ham"}']
CLEAN = "\n".join(LINES) + "\n"
EXPECTED = [(1, LINES[0].encode()), (2, LINES[1].encode())]
FORMS = {
    "clean": CLEAN.encode(),
    "no final end": CLEAN.rstrip().encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "joined files with boms": b"".join(f"{line}\n".encode("utf-8-sig") for line in LINES),
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip members, padded": b"".join(gzip.compress(f"{line}\n".encode()) for line in LINES) + bytes(9),
}


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "no-suffix"])
@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_lines(tmp_path, form, name):
    assert read(tmp_path / name, FORMS[form]) == EXPECTED


@given(st.lists(st.lists(st.sampled_from([b"a", b"\r", b"\n"]), max_size=5).map(b"".join), max_size=8))
def test_lines_do_not_depend_on_where_blocks_end(blocks):
    chunks = list(split_lines("f", iter(blocks), None, 100))
    numbered = [pair for lines in chunks for pair in zip(lines.numbers, lines.values, strict=True)]
    assert numbered == list(enumerate(b"".join(blocks).splitlines(), 1))


def test_blank_lines_are_dropped_but_numbered(tmp_path):
    assert read(tmp_path / "a.jsonl", b"\n{}\n \t\n\n {}\n\n") == [(2, b"{}"), (5, b" {}")]


@pytest.mark.parametrize(
    "bad", [b'{"text": "caf\xe9"}', b"\xff\xfe junk", b"\0\0junk", b"[1, 2]", b'[{"a": 1}]', b"{"]
)
def test_a_bad_first_line_passes_as_it_is_and_spoils_no_other(tmp_path, bad):
    values = [value for _, value in read(tmp_path / "a.jsonl", bad + b"\n" + CLEAN.encode())]
    assert values == [bad, *CLEAN.encode().splitlines()]


def test_the_encoding_can_be_named(tmp_path):
    assert read(tmp_path / "a.jsonl", b'{"a": "\xa3"}', encoding="cp1252") == [(1, '{"a": "£"}'.encode())]
    with pytest.raises(UsageError, match="--encoding 'klingon'"):
        FileOptions(encoding="klingon")


def test_a_huge_line_is_never_held_whole(tmp_path):
    path = tmp_path / "a.jsonl.gz"
    path.write_bytes(gzip.compress(b'{}\n{"text": "' + b"x" * 60_000_000 + b'"}\n{}\n', 1))
    tracemalloc.start()
    first, (number, huge), last = records(open_source(path))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (first, number, huge.reason, last) == ((1, b"{}"), 2, "too_large", (3, b"{}"))
    assert huge.original.startswith(b'{"text": "xxx')
    assert peak_bytes < 20_000_000


@pytest.mark.parametrize("count", [2_000, 200_000])
def test_truncated_gzip_delivers_its_whole_lines_and_then_fails(tmp_path, count):
    lines = [b'{"id": %d}' % number for number in range(count)]
    packed = gzip.compress(b"\n".join(lines), 1)
    path = tmp_path / "a.jsonl.gz"
    path.write_bytes(packed[: len(packed) * 3 // 4])
    values = []
    with pytest.raises(StreamnbError, match=r"a\.jsonl\.gz is truncated"):
        for _, value in records(open_source(path)):
            values.append(value)
    assert len(values) > count / 2
    assert values == lines[: len(values)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\r\n  "text": "a"\r\n}', "pretty-printed"),
        ('{"text": "a", "Label": "x"}', "'Label' where the config reads 'label'"),
        ('{"text ": "a"}', "'text ' where the config reads 'text'"),
        (b"PK\x03\x04....", "Excel"),
        (b"\x1f\x8b\x08" + b"\xff" * 40, "gzip"),
    ],
)
def test_what_is_not_json_lines_is_refused_on_opening(tmp_path, content, cause):
    with pytest.raises(StreamnbError, match=cause):
        read(tmp_path / "a.json", content)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("% Title\n\n@RELATION spam\n@attribute text string\n@data\n'a',ham\n", "ARFF"),
        ("__label__spam win, win\n__label__ham hello\n", "fastText"),
        ("+1 1:0.5 7:-1e-3\n-1 2:1\n", "LibSVM"),
        ("1 |words win now\n-1 |words hello\n", "no header"),
        ("win now\nhello\n", "no column 'text'"),
        (b"Obj\x01\x04\x16avro.schema", "Avro"),
    ],
)
def test_another_format_is_told_which_are_read(tmp_path, content, name):
    with pytest.raises(UsageError, match=f"{name}.*reads JSON Lines, a JSON array of objects, CSV"):
        read(tmp_path / "train.txt", content)


def test_keys_that_only_some_lines_misspell_are_warned_of(tmp_path, caplog):
    assert len(read(tmp_path / "a.jsonl", '{"label": "a", "_id": 1}\n{"LABEL": "b"}')) == 2
    assert "'LABEL'" in caplog.text
    assert "_id" not in caplog.text


def test_a_key_that_the_config_spells_so_is_not_misspelt(tmp_path):
    config = parse_config({"input": {"label": "Label"}, "fields": {"user.Bio": "text"}})
    assert len(read(tmp_path / "a.jsonl", '{"Label": "a", "user": {"Bio": "b"}}', config)) == 1


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(UsageError, match=r"absent\.jsonl: No such file"):
        open_source(tmp_path / "absent.jsonl")
    with pytest.raises(UsageError, match="folder"):
        open_source(tmp_path)


def test_a_fifo_gives_each_line_as_it_comes_and_never_blocks(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with closing(open_source(tmp_path / "fifo")) as source:
        assert source.read(0.01).idle_seconds > 0  # it has no writer yet
        with (tmp_path / "fifo").open("wb", buffering=0) as writer:
            writer.write(b"not json\n{")
            assert source.read(60).values == [b"not json"]
            assert not source.read(0.01).values
            writer.write(b"}\r")
            assert source.read(60).values == [b"{}"]
            writer.write(b"\n" + b"{}\n" * 3000)
            assert source.read(60).offsets == range(3, 3003)
        assert source.read(60) is None


def test_a_sample_skips_what_is_not_an_object(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b'{"a": 1}\n\xff\n[]\n{"a": 2}\n{"a": 3}\n')
    assert list(iter_rows(tmp_path / "a.jsonl", FileOptions()))[:2] == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize("on_terminal", [True, False])
def test_progress_is_drawn_only_on_a_terminal(tmp_path, monkeypatch, capsys, on_terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setattr(os, "isatty", lambda descriptor: on_terminal)
    monkeypatch.chdir(tmp_path)
    assert read(Path("[red]\x07.jsonl"), CLEAN, progress=True) == EXPECTED
    drawn = capsys.readouterr().err
    assert ("[red]?.jsonl" in drawn and "100%" in drawn) if on_terminal else not drawn
