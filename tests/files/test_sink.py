import gzip
import os
from contextlib import closing

import pytest

from streamnb.errors import StreamnbError, UsageError
from streamnb.transport.addresses import FileAddress
from streamnb.transport.files import open_file_sink
from streamnb.transport.protocol import Messages


def sink_to(path, append=False):
    return closing(open_file_sink(FileAddress(str(path)), append))


def test_old_output_stays_until_the_first_write(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_bytes(b"old\n")
    with sink_to(path) as sink:
        assert path.read_bytes() == b"old\n"
        sink.write(Messages([b"1", b"2"]))
        sink.write(Messages([b"3"]))
        assert path.read_bytes() == b"1\n2\n3\n"


def test_gzip_can_be_read_after_every_write(tmp_path):
    with sink_to(tmp_path / "out.gz") as sink:
        sink.write(Messages([b"1"]))
        sink.write(Messages([b"2"]))
        assert gzip.decompress((tmp_path / "out.gz").read_bytes()) == b"1\n2\n"


@pytest.mark.parametrize(
    ("before", "kept"),
    [
        (b"", b""),
        (b"{}\n", b"{}\n"),
        (b'{}\n{"id": "to', b"{}\n"),
        (b'{"id', b""),
        (b'{}\n{"id": 1}', b'{}\n{"id": 1}\n'),
        (b"notes", b"notes\n"),
    ],
)
def test_appending_repairs_a_torn_line(tmp_path, before, kept):
    path = tmp_path / "out.jsonl"
    path.write_bytes(before)
    with sink_to(path, append=True) as sink:
        sink.write(Messages([b"new"]))
    assert path.read_bytes() == kept + b"new\n"


@pytest.mark.parametrize("torn_bytes", [0, 1, 12, 21])
def test_appending_repairs_a_torn_gzip_member(tmp_path, torn_bytes):
    path, old = tmp_path / "out.gz", os.urandom(20_000) + b"\n"
    path.write_bytes(
        gzip.compress(b"1\n") + gzip.compress(old) + gzip.compress(b"torn\n", mtime=0)[:torn_bytes]
    )
    with sink_to(path, append=True) as sink:
        sink.write(Messages([b"new"]))
    assert gzip.decompress(path.read_bytes()) == b"1\n" + old + b"new\n"


@pytest.mark.parametrize("content", [b"plain text\n", gzip.compress(b"theirs\n", mtime=1)[:-1]])
def test_a_broken_gz_file_that_is_not_ours_is_left_alone(tmp_path, content):
    (tmp_path / "out.gz").write_bytes(content)
    with pytest.raises(UsageError, match="cannot append"):
        sink_to(tmp_path / "out.gz", append=True)
    assert (tmp_path / "out.gz").read_bytes() == content


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"absent/out: No such file"):
        sink_to(tmp_path / "absent" / "out")


def test_a_full_disk_is_named():
    with sink_to("/dev/full") as sink, pytest.raises(StreamnbError, match="No space left"):
        sink.write(Messages([b"1"]))


def test_a_closed_pipe_is_named(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    reader = os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    with sink_to(tmp_path / "fifo") as sink:
        os.close(reader)
        with pytest.raises(StreamnbError, match="its reader has gone"):
            sink.write(Messages([b"1"]))
