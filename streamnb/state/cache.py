"""The cache folder, `--cache DIR`: a replica's shards on disk. Any doubt discards them: Kafka has it all."""

import math
import os
import shutil
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from streamnb.config import Config
from streamnb.errors import CacheError, StateError, StreamnbError, UsageError
from streamnb.state.atomic import write_atomically
from streamnb.state.framing import seal, unseal
from streamnb.state.locking import holds_lock, lock_folder
from streamnb.state.segments import Failures, SegmentStorage, free_bytes, usable_bytes

_HEAD = b"cache"
_UNUSED_SECONDS = 900.0  # a shard that has moved away is kept this long, since a restart may bring it back
# After this many failed writes in this time, a restore does without the cache.
_MOST_FAILED_WRITES, _FAILED_WRITES_SECONDS = 2, 3600.0


class Cache:
    """A locked folder, with a folder in it for each shard. `failed` is told of each fault."""

    def __init__(self, path: Path, config: Config, failed: Callable[[str], None]) -> None:
        self._path = path
        self._config = config
        self._failed = failed
        self._lock = lock_folder(path, "cache folder")
        self._writes_failed_at = deque([-math.inf] * _MOST_FAILED_WRITES, _MOST_FAILED_WRITES)

    def check_usable(self) -> bool:
        """Whether it holds more than memory would. If not, it is emptied. No shard may be in use."""
        try:
            if not holds_lock(self._lock):  # the folder was deleted
                self._lock.close()
                self._lock = lock_folder(self._path, "cache folder")
            room_bytes = usable_bytes(self._path, self._config, self.unused_bytes(()))
        except (UsageError, OSError) as error:  # not emptied, since it may be another process's now
            self._failed(f"the cache {self._path} is not used: {error}")
            return False
        if time.monotonic() - self._writes_failed_at[0] < _FAILED_WRITES_SECONDS:
            cause = "it cannot be written"
        elif room_bytes <= self._config.limits.remembered_bytes:
            cause = f"its disk and limits.remembered_disk_bytes leave {max(room_bytes, 0):,} bytes"
            cause += ", no more than limits.remembered_bytes"
        else:
            return True
        self._failed(f"the cache {self._path} is not used: {cause}")
        self.delete_unused((), must_free=True)
        return False

    def capacity_bytes(self, used_bytes: int) -> int:
        """What shards may take, given what they do."""
        with suppress(OSError):  # the next write will say why
            return max(
                usable_bytes(self._path, self._config, used_bytes), self._config.limits.remembered_bytes
            )
        return used_bytes + self._config.limits.remembered_bytes

    def room_bytes(self, used_bytes: int) -> float:
        """What shards that are being loaded may take before the disk is full, whatever the limit."""
        with suppress(OSError):
            return used_bytes + free_bytes(self._path)
        return math.inf

    def storage(self, shard: int, shard_count: int) -> SegmentStorage:
        failures = Failures(partial(self.damaged, shard), partial(self._unwritable, shard))
        return SegmentStorage(self._folder(shard), self._config, shard_count, failures)

    def read_head(self, shard: int) -> bytes | None:
        """What `write_head` was last given, or None. Raises `CacheError`."""
        path = self._folder(shard) / "head"
        try:
            return unseal(_HEAD, path.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, StateError) as error:
            raise self.damaged(shard, f"{path}: {getattr(error, 'strerror', error)}") from None

    def write_head(self, shard: int, head: bytes) -> None:
        folder = self._folder(shard)
        try:
            write_atomically(folder / "head", [seal(_HEAD, head)], sync=False)
        except StreamnbError as error:
            if not os.path.lexists(folder):
                raise self.damaged(shard, f"{folder} was deleted") from None
            raise self._unwritable(shard, str(error).removeprefix("cannot write ")) from None

    def delete(self, shard: int) -> None:
        shutil.rmtree(self._folder(shard), ignore_errors=True)

    def delete_unused(self, used: Collection[int], must_free: bool) -> None:
        """Delete the other shards' folders, if they have been unused for a while or their space is needed."""
        for shard, folder in self._folders().items():
            with suppress(OSError):
                if shard not in used and (
                    must_free or time.time() - folder.stat().st_mtime > _UNUSED_SECONDS
                ):
                    shutil.rmtree(folder)

    def unused_bytes(self, used: Collection[int]) -> int:
        return sum(_size_bytes(folder) for shard, folder in self._folders().items() if shard not in used)

    def close(self) -> None:
        self._lock.close()

    def _folder(self, shard: int) -> Path:
        return self._path / f"shard-{shard}"

    def _folders(self) -> dict[int, Path]:
        names = {path.name.removeprefix("shard-"): path for path in self._path.glob("shard-*")}
        return {int(name): path for name, path in names.items() if name.isdecimal()}

    def damaged(self, shard: int, detail: str) -> CacheError:
        return self._discard(shard, f"the cache is damaged ({detail})")

    def _unwritable(self, shard: int, detail: str) -> CacheError:
        self._writes_failed_at.append(time.monotonic())
        return self._discard(shard, f"cannot write to the cache ({detail})")

    def _discard(self, shard: int, cause: str) -> CacheError:
        self.delete(shard)
        self._failed(f"{cause}, so shard {shard} is read from Kafka again")
        return CacheError(f"the cache of shard {shard} was discarded")


def _size_bytes(folder: Path) -> int:
    with suppress(OSError):
        return sum(path.stat().st_size for path in folder.iterdir())
    return 0
