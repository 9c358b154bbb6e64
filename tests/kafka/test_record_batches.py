"""Record batches that are read whole, against kafka-python's own reading, on bytes that no broker writes."""

import pytest
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record.memory_records import MemoryRecords, MemoryRecordsBuilder
from kafka.record.util import decode_varint

from streamnb.transport.kafka.clients.python.batches import _FetchedPartition, unpack


def batch(offsets, magic=2):
    builder = MemoryRecordsBuilder(magic, 0, 2**20)
    for offset in offsets:
        builder.skip(offset - builder.next_offset())
        headers = [("name", b"value"), ("null", None)][: offset % 3] if magic == 2 else []
        builder.append(1000 - offset, None if offset % 2 else b"key", b"v" * 20 * offset, headers)
    builder.close()
    return bytearray(builder.buffer())


def read(kind, data, offset=0, check_crcs=True):
    """The records, and then the next offset or the error."""
    fetched = kind(offset, TopicPartition("topic", 0), MemoryRecords(bytes(data)), check_crcs=check_crcs)
    records = []
    try:
        while fetched:
            records += [(*record[:4], list(record[4])) for record in unpack(fetched.take())]
    except CorruptRecordError as error:
        return records, str(error)
    return records, fetched.next_fetch_offset


@pytest.mark.parametrize("magic", [0, 1, 2])
@pytest.mark.parametrize("first", [0, 2, 8])
def test_old_formats_and_gaps_left_by_compaction_are_read(magic, first):
    data, offsets = batch([0, 1, 5, 8], magic), [offset for offset in (0, 1, 5, 8) if offset >= first]
    records, end = read(_FetchedPartition, data, first)
    assert ([record[0] for record in records], end) == (offsets, 9)
    assert (records, end) == read(Fetcher.PartitionRecords, data, first)


def test_a_batch_that_compaction_has_emptied_is_passed():
    assert read(_FetchedPartition, batch([])) == ([], 1)


def test_a_wrong_checksum_is_an_error():
    data = batch(range(3))
    data[-3] ^= 1
    records, error = read(_FetchedPartition, data)
    assert not records and "failed crc check" in error


@pytest.mark.parametrize("byte", [0, 1, 2, 3, 0x7E, 0x80, 0xFF])
def test_damaged_records_are_read_or_refused_as_the_library_does(byte):
    whole, starts = batch(range(5)), [len(batch(range(count))) for count in range(5)]
    # A record's unused byte is one byte whatever it holds, as in Java. The library takes it for a varint.
    unused = {decode_varint(whole, start)[1] for start in starts}
    for position in set(range(starts[0], len(whole))) - unused:
        data = whole.copy()
        data[position] = byte  # which may make an offset negative
        ours = read(_FetchedPartition, data, -(2**63), check_crcs=False)
        assert ours == read(Fetcher.PartitionRecords, data, -(2**63), check_crcs=False), position
