"""The join of a file run in its state folder."""

from pathlib import Path

import numpy as np

from streamnb.engine import Engine
from streamnb.engine.join.erasing import TenantEraser
from streamnb.engine.join.format_1 import upgrade
from streamnb.engine.join.formats import ShardChanges, ShardProgress
from streamnb.engine.table import TENANT
from streamnb.state.checkpoint import Format1Join, JoinHead
from streamnb.state.segments import Failures, SegmentStorage, usable_bytes


class FolderJoin:
    """Puts a new engine's remembered events in a folder, and loads those that a checkpoint has."""

    def __init__(
        self, folder: Path, engine: Engine, stored: JoinHead | Format1Join, failures: Failures
    ) -> None:
        self._store = store = engine.store
        config, head = engine.config, stored if isinstance(stored, JoinHead) else JoinHead()
        self.storage = SegmentStorage(folder, config, 1, failures)
        self._shard = shard = store.new_shard(0, self.storage)
        shard.finish_loading(self.storage.load(shard, head.shard), has_changelog=False)
        store.resume(
            1,
            head.stream,
            lambda: max(usable_bytes(folder, config, shard.size_bytes), config.limits.remembered_bytes),
        )
        store.add_shard(shard)
        if isinstance(stored, Format1Join):
            for _ in upgrade(store, lambda: stored.parts, stored.progress, engine.decode_stored):
                pass

    def head(self) -> JoinHead:
        """The head to save, once all that it lists is safe on the disk."""
        self.storage.sync()
        return JoinHead(self._store.progress(), self.storage.head(self._shard))

    def count_events(self, tenant: str) -> int:
        return sum(table.column(TENANT).count(tenant) for _, table in self._shard.rows())

    def erase(self, tenant: str) -> None:
        """Copy the shard to new segments without a tenant's events. The next head replaces the old ones."""
        old, eraser, progress = self._shard, TenantEraser(tenant), self._shard.progress()
        self.storage = self.storage.successor()
        self._shard = shard = self._store.new_shard(0, self.storage)
        shard.skip_to(progress.floor)
        size_bytes = 0
        for records, table in old.rows():
            end = shard.records.end + table.rows
            size_bytes += int(records["size_bytes"].sum())
            changes = ShardChanges(
                ShardProgress(floor=progress.floor, end=end),
                np.asarray(records).tobytes(),
                self._store.codes.names,
                table,
            )
            changes.ends_period = end <= old.pages.tail_first and (
                end == old.pages.tail_first or size_bytes >= self._store.full_period_bytes
            )
            size_bytes *= not changes.ends_period
            shard.records.cursors.time = records["time"].max(
                initial=shard.records.cursors.time
            )  # dates segments
            shard.load_entry(eraser.erase(changes))
        shard.finish_loading(progress, has_changelog=False)
        self._store.add_shard(shard)

    def verify(self) -> None:
        """Read every page."""
        for _ in self._shard.rows():
            pass
