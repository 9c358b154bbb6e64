"""CSV as Spark writes it, with a backslash before a quote, beside standard CSV with backslashes."""

import pytest

from streamnb.transport.files.blocks import SAMPLE_BYTES
from tests.files.reading import messages, read

SPARK = {
    r'"she said \"win\", then left"': 'she said "win", then left',
    r'"\"win\""': '"win"',
    r'"a 5\""': 'a 5"',
    r'"a \",b"': 'a ",b',
    '"one \\"\ntwo\\" three"': 'one "\ntwo" three',
    r'"\"C:\\dir\\\" or \\"': '"C:\\dir\\" or \\',
}
STANDARD = {
    '"C:\\dir\\"': "C:\\dir\\",
    '"see, C:\\dir\\"': "see, C:\\dir\\",
    r'"\\server\share\"': "\\\\server\\share\\",
    r'"open ""C:\dir\"" now"': 'open "C:\\dir\\" now',
    r'"{""a"": ""x\""y""}"': r'{"a": "x\"y"}',
}


def texts(path, cells, delimiter=",", **options):
    rows = [["id", "text", "label"], *([f"t{number}", cell, "spam"] for number, cell in enumerate(cells))]
    content = "".join(f"{delimiter.join(row)}\n" for row in rows)
    return [message["text"] for message in messages(path, content, **options)]


@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
@pytest.mark.parametrize("cell", SPARK)
def test_a_backslash_escapes_only_inside_quotes(tmp_path, cell, delimiter):
    cell, expected = cell.replace(",", delimiter), SPARK[cell].replace(",", delimiter)
    cells = ["C:\\\\dir\\", cell, '""', '"plain"']
    assert texts(tmp_path / "a.csv", cells, delimiter) == ["C:\\\\dir\\", expected, None, "plain"]


@pytest.mark.parametrize("cell", STANDARD)
def test_standard_csv_keeps_its_backslashes(tmp_path, cell):
    assert texts(tmp_path / "a.csv", [cell, '"b"', cell]) == [STANDARD[cell], "b", STANDARD[cell]]


def test_with_no_header(tmp_path):
    line = r't1,"she said \"win\", then left",spam'
    (message,) = messages(tmp_path / "a.csv", line, columns=["id", "text", "label"])
    assert message == {"id": "t1", "text": 'she said "win", then left', "label": "spam"}


@pytest.mark.parametrize("cell", SPARK)
def test_an_escape_that_was_not_detected_names_the_flag(tmp_path, cell):
    *_, (_, last) = read(tmp_path / "a.csv", f"label,text\nspam,{cell}\n", escape="quote")
    assert (last.reason, "--escape backslash" in last.detail) == ("bad_row", True)


def test_the_flag_reads_an_escape_that_comes_after_the_sample(tmp_path):
    content = "label,text\n" + f"ham,{'x' * 10_000}\n" * (SAMPLE_BYTES // 5000) + r'spam,"a \"b\" c"'
    assert "--escape backslash" in read(tmp_path / "a.csv", content)[-1][1].detail
    assert messages(tmp_path / "a.csv", content, escape="backslash")[-1]["text"] == 'a "b" c'


def test_a_line_that_ends_in_an_escaped_quote_in_the_last_column(tmp_path):
    content = 'id,label,text\nt1,spam,"size 5\\"\nand more"\nt2,ham,hi\n'
    assert [each["text"] for each in messages(tmp_path / "a.csv", content)] == ['size 5"\nand more', "hi"]
    assert "--escape backslash" in read(tmp_path / "a.csv", content, escape="quote")[1][1].detail


def test_such_a_line_in_another_column_names_the_flag_if_it_was_not_detected(tmp_path, caplog):
    read(tmp_path / "a.csv", 'id,text,label\nt1,"size 5\\"\nand more",spam\n', escape="quote")
    assert "--escape backslash" in caplog.text
