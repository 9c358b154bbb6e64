"""Parquet files, and folders of them."""

import gzip
import json
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamnb.config import parse_config
from streamnb.errors import StreamnbError, UsageError
from streamnb.times import read_time
from streamnb.transport.files import FileOptions, iter_rows
from streamnb.transport.kafka.io.labels_file import LabelsFile
from tests.files.reading import open_source, read, records

MOMENT = datetime(2018, 10, 10, 20, 19, 24, tzinfo=UTC)


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def messages(path, config=None, is_labels=False):
    return [(number, json.loads(value)) for number, value in records(open_source(path, config, is_labels))]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([Decimal("12.50")]), 12.5),
        (pa.array([Decimal(10**20 + 1)]), 10**20 + 1),
        (pa.array([float("nan")]), None),
        (pa.array(["spam"]).dictionary_encode(), "spam"),
        (pa.array([date(2018, 10, 10)]), "2018-10-10"),
        (pa.array([1500], pa.duration("ms")), 1500),
        (pa.array(["café".encode()]), "café"),
        (pa.array([b"\xff"]), "/w=="),
        (pa.array([[0.5, 0.25]], pa.list_(pa.float32(), 2)), [0.5, 0.25]),
        (pa.array([[("a", 2)]], pa.map_(pa.string(), pa.int8())), {"a": 2}),
        (pa.array([{"seen": [MOMENT], "raw": b"x"}]), {"seen": ["2018-10-10 20:19:24.000000"], "raw": "x"}),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_types_and_their_nulls(tmp_path, column, expected):
    path = write(tmp_path / "a.parquet", {"a": pa.concat_arrays([column, pa.nulls(1, column.type)])})
    assert list(iter_rows(path, FileOptions())) == [{"a": expected}, {"a": None}]


@pytest.mark.parametrize("as_spark", [False, True])
@pytest.mark.parametrize(
    "kind", [pa.timestamp("ns", "Asia/Tokyo"), pa.timestamp("ms"), pa.timestamp("us", "UTC")]
)
def test_a_timestamp_is_the_same_moment_in_any_unit_and_zone(tmp_path, kind, as_spark):
    path = write(
        tmp_path / "a.parquet", {"at": pa.array([MOMENT], kind)}, use_deprecated_int96_timestamps=as_spark
    )
    (row,) = iter_rows(path, FileOptions())
    assert read_time(row["at"], "milliseconds") == MOMENT.timestamp()


def test_only_the_columns_of_the_config_are_read_whatever_their_case(tmp_path):
    columns = {"Label": ["ham"], "user": [{"bio": "b"}], "a.b": ["c"], "image": [bytes(2**21)]}
    config = parse_config({"fields": {"user.bio": "text", "a.b": "text"}})
    expected = {"label": "ham", "user": {"bio": "b"}, "a.b": "c"}
    assert messages(write(tmp_path / "a.pq", columns), config) == [(1, expected)]
    with pytest.raises(UsageError, match=r"no column 'text'.*'Label', 'user'"):
        messages(tmp_path / "a.pq")


def test_the_index_of_a_shuffled_frame_is_no_column(tmp_path):
    pd.DataFrame({"text": list("abc")}, index=[5, 1, 2]).to_parquet(tmp_path / "a.parquet")
    assert next(iter_rows(tmp_path / "a.parquet", FileOptions())) == {"text": "a"}


def test_a_null_label_is_no_withdrawal(tmp_path):
    path = write(tmp_path / "a.parquet", {"id": [1, 2], "text": [None, None], "label": [None, "ham"]})
    assert messages(path, is_labels=True) == [(2, {"id": 2, "label": "ham"})]


def test_a_row_group_is_not_held_whole(tmp_path):
    texts = [f"{number:01000}" for number in range(40_000)]
    path = write(tmp_path / "a.parquet", {"text": texts}, compression="none")
    before = pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() - before for _ in records(open_source(path))]
    assert len(held) == len(texts)
    assert max(held) < path.stat().st_size / 4


def test_a_long_value_that_a_dictionary_holds_once_is_not_expanded_for_every_row(tmp_path):
    column = pa.DictionaryArray.from_arrays([0] * 2000, ["x" * 20_000])
    with closing(open_source(write(tmp_path / "a.parquet", {"text": column}))) as source:
        assert 0 < sum(map(len, source.read(1).values)) < 5_000_000


def test_a_part_with_another_name_is_not_left_out_in_silence(tmp_path, caplog):
    write(tmp_path / "a.parquet", {"text": ["a"]}), write(tmp_path / "000000_0", {"text": ["b"]})
    assert len(messages(tmp_path)) == 1 and "000000_0" in caplog.text


def test_a_folder_as_spark_writes_it(tmp_path):
    write(tmp_path / "label=not%20spam/part-1.snappy.parquet", {"text": ["b"]})
    write(tmp_path / "label=not%20spam/part-0.snappy.parquet", {"text": ["a"], "id": [1]})
    write(tmp_path / "label=__HIVE_DEFAULT_PARTITION__/part-0.parquet", {"text": ["c"]})
    write(tmp_path / "label=spam/part-0.parquet", {"text": pa.array([], pa.string())})
    write(tmp_path / "_temporary/part-0.parquet", {"text": ["unfinished"]})
    (tmp_path / "_SUCCESS").touch()
    assert messages(tmp_path) == [
        (1, {"text": "c", "label": None}),
        (2, {"id": 1, "text": "a", "label": "not spam"}),
        (3, {"text": "b", "label": "not spam"}),
    ]
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(UsageError, match="Delta"):
        messages(tmp_path)


@pytest.mark.parametrize("as_folder", [False, True])
def test_a_group_goes_on_in_a_file_of_labels_unless_any_of_it_has_changed(tmp_path, as_folder):
    def first_row_and_position(last_label, stored):
        columns = {"id": list(range(15_000)), "label": ["ham"] * 14_999 + [last_label]}
        path = write(tmp_path / "a.parquet", columns)
        with closing(LabelsFile(open_source(tmp_path if as_folder else path, is_labels=True))) as labels:
            batch = labels.read(stored)
            return batch.offsets[0], labels.position_after(batch, 0)

    _, position = first_row_and_position("ham", None)
    assert first_row_and_position("ham", position)[0] == position.records + 1
    assert first_row_and_position("jam", position)[0] == 1


def test_what_cannot_be_read_is_named(tmp_path, monkeypatch):
    whole = write(tmp_path / "a.parquet", {"text": ["a"]}).read_bytes()
    with pytest.raises(StreamnbError, match="truncated or damaged"):
        read(tmp_path / "cut.parquet", whole[:-20])
    with pytest.raises(UsageError, match="not piped or gzipped"):
        read(tmp_path / "a.parquet.gz", gzip.compress(whole))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UsageError, match=r'pip install "\.\[parquet\]"'):
        read(tmp_path / "a.parquet", whole)
