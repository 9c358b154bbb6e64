"""The lock that keeps a folder to one process."""

import fcntl
import os
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from streamnb.errors import UsageError


def lock_folder(path: Path, role: str) -> IO[bytes]:
    """Create the folder if need be, and hold it until the returned file is closed or the process ends."""
    try:
        with ExitStack() as on_failure:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = on_failure.enter_context((path / "lock").open("ab"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            on_failure.pop_all()
    except BlockingIOError:
        raise UsageError(f"the {role} {path} is in use by another process: stop that first") from None
    except OSError as error:
        cause = "it is a file" if path.is_file() else error.strerror
        raise UsageError(f"cannot use {path} as a {role}: {cause}") from None
    return lock


def holds_lock(lock: IO[bytes]) -> bool:
    """Whether a lock still keeps others out, which it does not once its file has been deleted."""
    try:
        return not lock.closed and os.path.samestat(os.fstat(lock.fileno()), Path(lock.name).stat())
    except OSError:
        return False
