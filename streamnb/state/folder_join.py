"""The join of a file run in its state folder."""

from pathlib import Path

from streamnb.engine import Engine
from streamnb.engine.join.format_1 import upgrade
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

    def verify(self) -> None:
        """Read every page."""
        for _ in self._shard.rows():
            pass
