"""The cache folder, `--cache DIR`: a replica's shards on disk. Any doubt discards them: Kafka has it all."""

import math
import shutil
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from streamnb.config import Config
from streamnb.errors import CacheError, StateError, StreamnbError
from streamnb.state.atomic import write_atomically
from streamnb.state.framing import seal, unseal
from streamnb.state.locking import lock_folder
from streamnb.state.segments import Failures, SegmentStorage, free_bytes, usable_bytes

_HEAD = b"cache"
_UNUSED_SECONDS = 900.0  # a shard that has moved away is kept this long, since a restart may bring it back
_MOST_FAILED_WRITES = 2


class Cache:
    """A locked folder, with a folder in it for each shard. `failed` is told of each fault."""

    def __init__(self, path: Path, config: Config, failed: Callable[[str], None]) -> None:
        self._path = path
        self._config = config
        self._failed = failed
        self._lock = lock_folder(path, "cache folder")
        self._failed_writes = 0

    def check_usable(self) -> bool:
        """Whether it holds more than memory would. If not, it is emptied. No shard may be in use."""
        try:
            room_bytes = usable_bytes(
                self._path, self._config, sum(map(_size_bytes, self._folders().values()))
            )
        except OSError:  # it was deleted, and comes back with its first shard
            room_bytes = self._config.limits.remembered_disk_bytes
        if self._failed_writes >= _MOST_FAILED_WRITES:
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
        try:
            write_atomically(self._folder(shard) / "head", [seal(_HEAD, head)], sync=False)
        except StreamnbError as error:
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
        self._failed_writes += 1
        return self._discard(shard, f"cannot write to the cache ({detail})")

    def _discard(self, shard: int, cause: str) -> CacheError:
        self.delete(shard)
        self._failed(f"{cause}, so shard {shard} is read from Kafka again")
        return CacheError(f"the cache of shard {shard} was discarded")


def _size_bytes(folder: Path) -> int:
    with suppress(OSError):
        return sum(path.stat().st_size for path in folder.iterdir())
    return 0
