import csv
import gzip
import io
import json
import os
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb.config import parse_config
from streamnb.errors import UsageError
from streamnb.transport.files import FileOptions, iter_rows
from streamnb.transport.files.lines import split_lines
from streamnb.transport.files.tables import rows
from tests.files.reading import messages, open_source, read, records
from tests.support import shared_path, shared_rows

CONFIG = parse_config({"fields": {"text": "text", "unit_price": "number"}})
HEADER = ["id", "text", "unit_price", "label"]
ROWS = [
    ["1", "Win £100, now; really", "1234.5", "spam"],
    ["2", 'she said "café"\nand left', "0.25", "ham"],
    ["3", "see you", "", ""],
    ["4", "", "-7", "ham"],
]
EXPECTED = [
    {"id": id, "text": text or None, "unit_price": float(price) if price else None, "label": label or None}
    for id, text, price, label in ROWS
]


def table(header=HEADER, rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


def priced(*prices):
    return [[id, text, price, label] for (id, text, _, label), price in zip(ROWS, prices, strict=True)]


FORMS = {
    "clean": table(),
    "semicolons": table(delimiter=";"),
    "tabs": table(delimiter="\t"),
    "bars": table(delimiter="|"),
    "decimal commas": table(rows=priced("1.234,5", "0,25", "", "-7"), delimiter=";"),
    "quoted decimal commas": table(rows=priced("1234,5", "0,25", "", "-7")),
    "thousands": table(rows=priced("$1,234.50", "2.5E-01", "N/A", "(7)")),
    "spaced thousands": table(rows=priced("1\u00a0234,5", ",25", "-", "\u22127"), delimiter=";"),
    "bom": table().encode("utf-8-sig"),
    "cp1252": table().encode("cp1252"),
    "excel's unicode text": table(delimiter="\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": table().encode("utf-16-le"),
    "utf-16 big-endian": f"\ufeff{table()}".encode("utf-16-be"),
    "utf-32": table().encode("utf-32"),
    "gzip": gzip.compress(table().encode()),
    "crlf": table().replace("\n", "\r\n"),
    "cr": table().replace("\n", "\r"),
    "no final end": table().rstrip(),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "empty rows": "\n" + table(rows=[[""] * 4, *ROWS[:2], [], *ROWS[2:]]) + " \n,,,\n",
    "empty columns": table(["", *HEADER, ""], [["", *row, ""] for row in ROWS]),
    "index column": table(["", *HEADER], [[number, *row] for number, row in enumerate(ROWS)]),
    "title": "Messages, by day\n\n" + table(),
    "padded title": "Messages;;;\nExported;2026-01-31;;\n" + table(delimiter=";"),
    "sep line": "sep=;\n" + table(delimiter=";"),
    "other case": table([" ID", "Text ", "Unit Price", "LABEL"]),
    "joined files": table(rows=ROWS[:2]) + "\ufeff" + table(rows=ROWS[2:]),
    "other order": table(HEADER[::-1], [row[::-1] for row in ROWS]),
    "missing as NA": table(rows=[[cell or "NA" for cell in row] for row in ROWS]),
}


@pytest.mark.parametrize("name", ["a.CSV", "export.txt"])
@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_clean_result(tmp_path, form, name):
    assert messages(tmp_path / name, FORMS[form], CONFIG) == EXPECTED


@pytest.mark.parametrize("form", ["semicolons", "title", "padded title", "sep line", "index column", "bom"])
def test_a_sample_finds_the_header_with_no_names_to_go_by(tmp_path, form):
    content = FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode()
    (tmp_path / "a.csv").write_bytes(
        content.replace(b"id", b"No", 1).replace(b"text", b"Body").replace(b"label", b"Kind")
    )
    first, *_ = iter_rows(tmp_path / "a.csv", FileOptions())
    assert first == dict(zip(["No", "Body", "unit_price", "Kind"], ROWS[0], strict=True))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("€5", "utf-8"),
        ("é", "utf-8"),
        ("€5", "cp1252"),
        ("20°C", "cp1252"),
        ("mañana ¿qué?", "cp1252"),
        ("café crème £100", "cp1252"),
        ("Привет как дела у тебя сегодня", "cp1251"),
        ("谢谢骑士，辛苦了，味道很好，下次还会再来", "gb18030"),
        ("今日はとても良い天気ですね。ありがとうございます", "cp932"),
        ("안녕하세요 오늘 날씨가 정말 좋네요", "cp949"),
    ],
)
def test_a_small_file_is_decoded_rightly(tmp_path, text, encoding):
    content = f"text,label\n{text},ham\n".encode(encoding)
    assert messages(tmp_path / "a.csv", content) == [{"text": text, "label": "ham"}]


@pytest.mark.parametrize(("rows", "encoding"), [(500, "cp1252"), (500, "utf-8"), (1100, "utf-8")])
def test_the_first_accent_may_come_late(tmp_path, rows, encoding):
    """Past the sample, only UTF-8 is read without being named."""
    content = "text,label\n" + f"{'see you ' * 125},ham\n" * rows + "café,ham\n"
    assert messages(tmp_path / "a.csv", content.encode(encoding))[-1]["text"] == "café"


def test_plain_ascii_is_not_taken_for_a_code_page(tmp_path, caplog):
    assert len(messages(tmp_path / "a.csv", "text,label\nwin cash,spam\nhello,ham\nwin now,spam\n")) == 3
    assert not caplog.records


def test_a_byte_beyond_the_sample_names_its_line_and_the_flag(tmp_path):
    content = b"text,label\n" + (b"x" * 1000 + b",ham\n") * 1100 + b"caf\xe9,ham\n"
    with pytest.raises(UsageError, match=r"a\.csv:1102: .* --encoding"):
        read(tmp_path / "a.csv", content)
    assert messages(tmp_path / "a.csv", content, encoding="cp1252")[-1]["text"] == "café"


def test_the_published_tsv_is_read_with_its_quotes_as_they_are():
    path = shared_path("as-published/sms.tsv")
    with pytest.raises(UsageError, match=r"no header.*--columns"):
        open_source(path)
    found = [json.loads(value) for _, value in records(open_source(path, columns=("label", "text")))]
    assert len(found) == 5574
    assert found == [{"label": row["label"], "text": row["text"].strip()} for row in shared_rows("sms_spam")]


def test_the_published_csv_is_read_whole():
    config = parse_config({"input": {"label": "v1"}, "fields": {"v2": "text"}})
    found = [
        json.loads(value) for _, value in records(open_source(shared_path("as-published/spam.csv"), config))
    ]
    assert len(found) == 5572
    assert {row["v1"] for row in found} == {"ham", "spam"}
    assert "£1.50" in found[5]["v2"]


def test_columns_stand_in_for_a_header_but_do_not_double_one(tmp_path):
    columns = ("label", "text")
    for content in ("ham,hi\n", "Label,Text\nham,hi\n"):
        assert messages(tmp_path / "a.csv", content, columns=columns) == [{"label": "ham", "text": "hi"}]
    with pytest.raises(UsageError, match="3 cells, and --columns names only 2"):
        read(tmp_path / "a.csv", "1,ham,hi\n2,ham,ho\n", columns=columns)


@pytest.mark.parametrize("later", ["plain", '"quoted, later"'])
def test_an_unclosed_quote_costs_only_its_own_row(tmp_path, later):
    found = read(tmp_path / "a.csv", f'text,label\n"open,ham\nnext,spam\n{later},ham\n')
    (number, bad), *rest = found
    assert (number, bad.reason, bad.original) == (2, "bad_row", b'"open,ham')
    assert [json.loads(value)["text"] for _, value in rest] == ["next", later.strip('"')]


def test_stray_quotes_that_pair_up_are_warned_of(tmp_path, caplog):
    assert len(read(tmp_path / "a.csv", 'text,label\n"open,ham\nnext,spam\nlast",ham\n')) == 1
    assert "a.csv:2 has quotes that join lines" in caplog.text


def test_a_quote_open_past_the_limit_stops_the_run():
    lines = split_lines("a.csv", iter([b'a,b\n"open\n', *[b"x,y\n"] * 50]), None, 100)
    with pytest.raises(UsageError, match=r"a\.csv:2: this row runs on"):
        list(rows.read_rows("a.csv", lines, rows.Dialect(","), 100))


@given(
    st.lists(st.lists(st.text('a,"\n', min_size=1, max_size=4), min_size=1, max_size=3)), st.integers(1, 9)
)
def test_rows_do_not_depend_on_where_blocks_end(cells, size):
    data = table(["head"], cells).encode()
    blocks = (data[start : start + size] for start in range(0, len(data), size))
    chunks = rows.read_rows("f", split_lines("f", blocks, None, 999), rows.Dialect(","), 999)
    stripped = [[cell.strip() for cell in row] for row in cells]
    assert [row.cells for chunk in chunks for row in chunk] == [["head"], *filter(any, stripped)]


@pytest.mark.parametrize("footer", ["Total,,1227.75,", "4 rows exported"])
def test_a_footer_is_no_event(tmp_path, footer):
    *found, (_, last) = read(tmp_path / "a.csv", table() + footer, CONFIG)
    assert [json.loads(value) for _, value in found] == EXPECTED
    assert (last.reason, last.original) == ("bad_row", footer.encode())


@pytest.mark.parametrize("first", ["v1,v2\n", ""])
def test_a_header_under_columns_is_warned_of(tmp_path, caplog, first):
    read(
        tmp_path / "a.csv",
        first + "".join(f"{n % 2},text {n}\n" for n in range(50)),
        columns=("label", "text"),
    )
    assert ("looks like a header" in caplog.text) == bool(first)


def test_a_row_of_the_wrong_width_is_not_passed_over_in_silence(tmp_path, caplog):
    (_, long), (_, short) = read(tmp_path / "a.csv", "text,label\nyes, please,ham\nhello\n")
    assert "this row has 3" in long.detail
    assert json.loads(short) == {"text": "hello", "label": None}
    assert "a.csv:3 has fewer cells" in caplog.text


@pytest.mark.parametrize(
    ("cells", "delimiter", "decimal", "value"),
    [
        (["1.234"], ",", None, 1.234),
        (["1.234", "0,5"], ";", None, 1234),
        (["1,234", "0,5"], ";", None, 1.234),
        (["1,234", "0.5"], ",", None, 1234),
        (["1,234", "1,000,000"], ",", None, 1234),
        (["1,234"], ",", ",", 1.234),
        (["1.234"], ";", ".", 1.234),
        (["1,234"], ",", None, None),
        (["1.234"], ";", None, None),
        (["1,234", "0.5", "0,5"], ";", None, None),
    ],
)
def test_an_ambiguous_number_is_settled_by_its_column_or_refused(tmp_path, cells, delimiter, decimal, value):
    content = table(["unit_price", "label"], [[cell, "x"] for cell in cells], delimiter=delimiter)
    if value is None:
        with pytest.raises(UsageError, match=r"a\.csv:2: '1.234' in the column 'unit_price'.*--decimal"):
            read(tmp_path / "a.csv", content, CONFIG)
    else:
        assert messages(tmp_path / "a.csv", content, CONFIG, decimal=decimal)[0]["unit_price"] == value


def test_cells_are_read_as_their_fields_types(tmp_path):
    fields = {"words": "tokens", "bert": "posterior", "user.age": "number", "zip": "category"}
    config = parse_config({"fields": fields, "model": {"classes": [1, "NA"]}})
    cells = [['["a",\n"b"]', '{"1": 1}', "12 kg", "01234", "1.0"], ["a b", "", "1e999", "None", "NA"]]
    assert messages(tmp_path / "a.csv", table([*fields, "label"], cells), config) == [
        {"words": ["a", "b"], "bert": {"1": 1}, "user.age": "12 kg", "zip": "01234", "label": "1"},
        {"words": "a b", "bert": None, "user.age": "1e999", "zip": "None", "label": "NA"},
    ]


def test_a_table_of_labels_holds_labels_and_never_withdrawals(tmp_path):
    assert messages(tmp_path / "a.csv", "id,label\n1,ham\n2,\n") == [{"id": "1", "label": "ham"}]
    assert messages(tmp_path / "a.csv", "id,text,label\n1,,ham\n2,hi,ham\n3,ho,\n", is_labels=True) == [
        {"id": "1", "label": "ham"},
        {"id": "2", "text": "hi", "label": "ham"},
    ]


@pytest.mark.parametrize(
    ("content", "is_labels", "cause"),
    [
        ("id,message,label\n1,hi,ham\n", False, "no column 'text'.*'id', 'message', 'label'"),
        ("Text,TEXT,label\na,b,c\n", False, "columns 1 and 2 are each named 'text'"),
        ("1.5,2,a\n2.5,3,b\n", False, "no header"),
        ("id,verdict\n1,ham\n", True, "no column 'label'.*--label-field"),
    ],
)
def test_a_header_that_does_not_fit_is_refused(tmp_path, content, is_labels, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path / "a.csv", content, is_labels=is_labels)


def test_absent_columns_are_warned_of(tmp_path, caplog):
    assert messages(tmp_path / "a.csv", 'text\nhi\n"yes, no"\n', CONFIG) == [
        {"text": "hi"},
        {"text": "yes, no"},
    ]
    assert "no column for 'unit_price'" in caplog.text
    assert "unlabelled" in caplog.text


@pytest.mark.parametrize("content", ["", "\n\n", "text,label", "text,label\n"])
def test_a_table_may_be_empty(tmp_path, content):
    assert read(tmp_path / "a.csv", content) == []


def test_a_table_on_a_pipe_is_known_by_its_header_and_trickles(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with closing(open_source(tmp_path / "fifo")) as source, (tmp_path / "fifo").open("wb", 0) as writer:
        writer.write(b'text,label\n"one\n')
        assert not source.read(0.05).values
        writer.write(b'two",ham\n')
        assert json.loads(source.read(60).values[0]) == {"text": "one\ntwo", "label": "ham"}
