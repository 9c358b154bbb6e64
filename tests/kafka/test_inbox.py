"""A shard's inbox, where the chunks of several writers' transfers alternate."""

import random

import pytest

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.engine.join.formats import StreamProgress
from streamnb.engine.table import ID
from streamnb.errors import StateError
from streamnb.transport.kafka.clients.protocol import Partition
from streamnb.transport.kafka.state import formats
from streamnb.transport.kafka.state.formats import InboxPosition
from streamnb.transport.kafka.state.inbox import ShardInbox
from streamnb.transport.kafka.state.pending import transfer_write
from streamnb.transport.kafka.state.reading import Record
from tests.kafka.rig import event
from tests.support import batch_of

WRITERS, TRANSFERS, ROWS = "abc", 4, 5


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(formats, "CHUNK_BYTES", 120)


def chunks_of(writer):
    """The records of one replica's transfers, each of a few events."""
    engine, chunks = Engine(Config()), []
    engine.store.resume(1, StreamProgress())
    for transfer in range(TRANSFERS):
        engine.process(batch_of([event(row) | {"id": f"{writer}{transfer}-{row}"} for row in range(ROWS)]))
        write = transfer_write("pending", *engine.store.take_transfers(), writer, 1)
        assert len(write.values) > 2
        chunks += zip(write.keys, write.values, strict=True)
    return chunks


def interleaved(chance):
    """Three writers' chunks in a random order, with the owner's own entries and markers between them."""
    left, records = {writer: chunks_of(writer) for writer in WRITERS} | {"owner": [(None, b"entry")] * 9}, []
    while writers := [writer for writer in left if left[writer]]:
        offset = (records[-1].offset if records else -1) + chance.choice([1, 1, 2])
        records.append(Record(Partition("pending", 0), offset, 0, *left[chance.choice(writers)].pop(0)))
    return records


def join_some(records, start, chance):
    """As a new owner: fetch, queue and join part of the inbox. Return the ids and the position."""
    store = Engine(Config()).store
    inbox = ShardInbox(store, 0, start)
    fetched = [record for record in records if record.offset >= inbox.read_to]
    del fetched[chance.choice([len(fetched), chance.randrange(40)]) :]
    inbox.add(fetched, fetched[-1].offset + 1 if fetched else inbox.read_to)
    while inbox.fetched_bytes and chance.random() < 0.8:
        inbox.queue_next()
    rows = chance.choice([len(store.inbox), chance.randint(0, len(store.inbox))])
    joined = list(store.inbox.arrivals().table.columns[ID][:rows]) if rows else []
    store.take_received(rows)
    return joined, inbox.joined_to()


@pytest.mark.parametrize("seed", range(10))
def test_each_row_is_joined_once_and_in_its_writers_order_wherever_an_owner_stops(seed):
    chance = random.Random(seed)
    records, position, joined = interleaved(chance), InboxPosition(), []
    for _ in range(200):
        more, position = join_some(records, position, chance)
        joined += more
        if position.offset > records[-1].offset:
            break
    for writer in WRITERS:
        sent = [f"{writer}{transfer}-{row}" for transfer in range(TRANSFERS) for row in range(ROWS)]
        assert [each for each in joined if each[0] == writer] == sent


def test_a_missing_chunk_is_named():
    records = [
        Record(Partition("pending", 0), offset, 0, *each) for offset, each in enumerate(chunks_of("a"))
    ]
    with pytest.raises(StateError, match="pending:0:2: a piece of this entry is missing"):
        ShardInbox(Engine(Config()).store, 0, InboxPosition()).add([records[0], *records[2:]], len(records))
