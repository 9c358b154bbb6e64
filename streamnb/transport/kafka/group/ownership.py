"""A replica's partitions and shards, as they come and go. docs/guarantees.md has the rules."""

import logging
import math
from collections.abc import Collection, Generator, Iterable, Mapping

from msgspec.structs import replace

from streamnb.engine import Engine
from streamnb.engine.join.formats import StreamProgress
from streamnb.engine.join.record import source_number
from streamnb.engine.records import Batch
from streamnb.transport.kafka.clients.protocol import Partition
from streamnb.transport.kafka.clients.settings import SHORT_WAIT_SECONDS
from streamnb.transport.kafka.group.context import ReplicaContext
from streamnb.transport.kafka.group.owned_shards import OwnedShards
from streamnb.transport.kafka.group.takeover import Claim, Takeover
from streamnb.transport.kafka.group.transactions import OffsetCommitter, Transactions
from streamnb.transport.kafka.io.feed import Feed
from streamnb.transport.kafka.outage import OutageDeadline, ReadCallbacks
from streamnb.transport.kafka.state.formats import ShardCheckpoint, SourceCheckpoint, Watermark
from streamnb.transport.kafka.state.journal import Journal
from streamnb.transport.kafka.state.overflow import OverflowPart
from streamnb.transport.kafka.state.shard_loading import LoadedShard, ShardLoader

log = logging.getLogger(__name__)


class Ownership:
    """The partitions that a replica reads, and the shards that it joins in.

    A gained partition is read once its offset is known. Its shard counts as another replica's until it has
    been loaded, so its events and labels wait in its inbox, and scoring never waits for a load.
    """

    def __init__(
        self,
        context: ReplicaContext,
        engine: Engine,
        journal: Journal,
        committer: OffsetCommitter,
        writer: str,
        outage: OutageDeadline,
    ) -> None:
        self._context = context
        self._engine = engine
        self._store = store = engine.store
        self._journal = journal
        self._outage = outage
        self._cache = cache = context.cache if context.cache and context.cache.check_usable() else None
        self.shards = OwnedShards(context, store, cache, writer)
        self.transactions = Transactions(context, engine, journal, self.shards, committer, writer)
        topic, evicted = context.topics.pending, context.listener.evicted_at_load
        self._loader = ShardLoader(
            context.runtime, context.client, topic, context.config, store, cache, evicted
        )
        self._takeover = Takeover(context, self._loader)
        self._overflowing: dict[int, tuple[LoadedShard, Generator[OverflowPart, None, None]]] = {}
        self._feed: Feed | None = None
        self._sources: frozenset[Partition] = frozenset()
        self._own_sources: list[int] = []
        self._foreign_sources: list[int] = []
        self._journal_end = 0
        self._hold_time = -math.inf  # of the sources, as of the last batch
        self._reassigned_at: float | None = None  # until the takeover is complete

    @property
    def feed(self) -> Feed:
        assert self._feed is not None
        return self._feed

    @property
    def partitions(self) -> frozenset[Partition]:
        return frozenset(self.transactions.checkpoints)

    @property
    def is_taking_over(self) -> bool:
        return self._reassigned_at is not None

    def begin(self, group: SourceCheckpoint, claim: Claim, callbacks: ReadCallbacks) -> None:
        """Take the first partitions. A lone replica loads its shards now, so a restart changes no result."""
        self._group, store, cache = group, self._store, self._cache
        self._topic_ids = claim.start.topic_ids
        streams = (checkpoint.stream for checkpoint in claim.start.checkpoints.values())
        stream = max(
            streams,
            key=lambda each: (len(each.votes), each.period_bytes, each.time),
            default=StreamProgress(),
        )
        store.resume(
            group.shards, stream, (lambda: cache.capacity_bytes(store.size_bytes)) if cache else None
        )
        self._take_partitions(claim)
        if self.partitions == self._sources:
            self._add_loaded(self._loader.load(self._unloaded(), callbacks))
            self.shards.await_owed(callbacks)
        if self._unloaded() or self._overflowing:
            self._reassigned_at = self._context.runtime.monotonic()
        self.advance()

    def reassign(self, assigned: frozenset[Partition]) -> None:
        """Let go of the partitions that are lost, and begin to take over those that are gained."""
        kept = assigned & self.partitions
        numbers = {each.number for each in kept if each.topic == self._context.options.input.topic}
        self._journal.resume()
        self.shards.keep_only(numbers)
        self._keep_overflowing(numbers)
        self.shards.follow_from_now()
        if not numbers.issuperset(self._takeover.loading):
            self._takeover.abandon_load()
        self._takeover.claim(assigned, assigned - kept, self._group)
        self._reassigned_at = self._context.runtime.monotonic()
        if kept != self.partitions:
            self.transactions.checkpoints = {key: self.transactions.checkpoints[key] for key in kept}
            self._read_from({key: offset for key, offset in self.feed.positions().items() if key in kept})

    def advance(self) -> None:
        """Take up what the background has made ready. Call it between transactions."""
        takeover, context = self._takeover, self._context
        self.shards.save_heads_if_due(self._loading())
        if self._reassigned_at is not None:
            if (claim := takeover.claimed()) is not None:
                self._take_partitions(claim)
            # A correction may undo what a shard's last owner learned, so the model must have that first.
            has_learned = self._journal.has_read(self._journal_end)
            if has_learned and (loaded := takeover.loaded()) is not None:
                self._add_loaded(loaded)
            if not takeover.loading and (unloaded := self._unloaded()):
                takeover.load(unloaded)
            context.listener.loading(len(self._loading()))
            if has_learned and not self._loading() and not takeover.is_claiming:
                seconds, self._reassigned_at = context.runtime.monotonic() - self._reassigned_at, None
                log.info(
                    "took over in %.1f s, and has %d of %d shards",
                    seconds,
                    len(self.shards.numbers),
                    self._group.shards,
                )
        if not (self._foreign_sources or self.is_taking_over or self.shards.is_owed_transfers):
            self._journal.close()  # no one else can write
            self.shards.stop_following()

    def wait_seconds(self, timeout_seconds: float) -> float:
        """How long a read of the sources may wait, given what else is under way."""
        is_busy = self.is_taking_over or self.shards.is_owed_transfers
        return min(timeout_seconds, SHORT_WAIT_SECONDS) if is_busy else timeout_seconds

    def prepare(self, batch: Batch) -> None:
        """Queue transfers, and tell a batch how far the other replicas have come."""
        self._queue_overflow()
        self.shards.receive()
        self._hold_time = batch.hold_time
        batch.hold_time = min(batch.hold_time, self.shards.hold_time(self._foreign_sources))
        if not batch.values and self.feed.caught_up() and not self.feed.hides_records:
            batch.group_time = self.shards.group_time() if self._foreign_sources else -math.inf

    def watermark(self) -> Watermark:
        time = self._store.stream_time.seconds
        is_behind = self.feed.hides_records or not self.feed.caught_up()
        hold_time = min(time, self._hold_time) if is_behind else self._context.runtime.time()
        return Watermark(self._own_sources, time, hold_time, is_behind)

    def trim_offsets(self) -> dict[Partition, int]:
        """The offsets in `pending` below which the committed checkpoints need nothing."""
        topic, checkpoints = self._context.topics.pending, self.transactions.checkpoints
        return {
            Partition(topic, key.number): each.shard.trim_offset
            for key, each in checkpoints.items()
            if each.shard
        }

    def close(self) -> None:
        self._context.listener.loading(0)
        self._takeover.close()
        self._keep_overflowing(())
        self.shards.close()
        if self._feed is not None:
            self._feed.close()

    def _loading(self) -> set[int]:
        return {*self._takeover.loading, *self._overflowing}

    def _add_loaded(self, shards: list[LoadedShard]) -> None:
        client, part_bytes = self._context.client, self._context.batch_limit.size_bytes // 2
        for loaded in shards:
            if loaded.overflow is not None:
                parts = loaded.overflow.parts(client, self._store, part_bytes, self._outage.callbacks)
                self._overflowing[loaded.shard.number] = loaded._replace(overflow=None), parts
        self.shards.add(loaded for loaded in shards if loaded.overflow is None)

    def _queue_overflow(self) -> None:
        """Have the next transaction evict a part of what a load dropped. After the last, use the shard."""
        for number, (loaded, parts) in list(self._overflowing.items())[:1]:
            if (part := next(parts, None)) is None:
                del self._overflowing[number]
                self.shards.add([loaded])
            else:
                key = Partition(self._context.options.input.topic, number)
                checkpoints, self._store.overflow = self.transactions.checkpoints, part.records
                checkpoints[key] = replace(checkpoints[key], shard=part.checkpoint)

    def _keep_overflowing(self, numbers: Collection[int]) -> None:
        for number in self._overflowing.keys() - numbers:
            self._overflowing.pop(number)[1].close()

    def _take_partitions(self, claim: Claim) -> None:
        gained = claim.start
        self._sources, self._journal_end = claim.sources.partitions, claim.journal_end
        self.transactions.checkpoints = self.transactions.checkpoints | gained.checkpoints
        for checkpoint in gained.checkpoints.values():  # the earliest time expires nothing too soon
            self._store.stream_time.rewind(checkpoint.stream.time)
        if self._feed is None:
            self._read_from(gained.offsets)
        elif gained.offsets:
            self._read_from(self._feed.positions() | gained.offsets)
            self.shards.follow_from_now()
        self._number_sources()

    def _read_from(self, offsets: Mapping[Partition, int]) -> None:
        context, config, labels = self._context, self._context.config, self._context.options.labels
        if self._feed is not None:
            context.runtime.spawn(self._feed.close)
            self._feed = None
        own_times = self._engine.times_of if config.input.time else None
        labels_topic = None if labels is None else labels.topic
        self._feed = Feed(
            context.runtime,
            context.client,
            offsets,
            labels_topic,
            config.kafka,
            self._outage,
            self._topic_ids,
            own_times,
            context.schemas,
        )
        self._number_sources()

    def _number_sources(self) -> None:
        self._own_sources = self._source_numbers(self.partitions)
        self._foreign_sources = self._source_numbers(self._sources - self.partitions)
        self._store.reader = min(self._own_sources, default=0) % 256
        if self._foreign_sources:
            self.transactions.commit_soon()

    def _source_numbers(self, partitions: Iterable[Partition]) -> list[int]:
        topic = self._context.options.input.topic
        return sorted(source_number(each.number, each.topic != topic) for each in partitions)

    def _unloaded(self) -> dict[int, ShardCheckpoint | None]:
        topic = self._context.options.input.topic
        return {
            key.number: checkpoint.shard
            for key, checkpoint in sorted(self.transactions.checkpoints.items())
            if key.topic == topic
            and key.number < self._group.shards
            and key.number not in {*self.shards.numbers, *self._overflowing}
        }
