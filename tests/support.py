"""What tests of every area share."""

import gzip
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from streamnb.embedding import SHARED_LIBRARY
from streamnb.engine.records import Batch, Origin
from streamnb.errors import StreamnbError

ROOT = Path(__file__).resolve().parents[1]
STREAMNB = [sys.executable, "-m", "streamnb"]


def missing(reason):
    """Skip for want of something outside the project. CI has it all, so there this is a failure."""
    if os.environ.get("CI"):
        pytest.fail(f"missing in CI: {reason}")
    pytest.skip(reason)


def shared_path(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        missing(f"the data set ../shared/data/{name} is not there")
    return path


def real_sentence_model():
    """The name of the model that the docs recommend, once it has been fetched."""
    name = "Xenova/all-MiniLM-L6-v2"
    try:
        SHARED_LIBRARY.find(name)
    except StreamnbError as error:
        missing(str(error))
    return name


def shared_rows(stream):
    with gzip.open(shared_path(f"{stream}.jsonl.gz"), "rb") as lines:
        return [json.loads(line) for line in lines]


def run_cli(*args, input=None, env=None, **options):
    """Run the command to its end. Its streams are text, unless `input` is bytes."""
    return subprocess.run(
        [*STREAMNB, *map(str, args)],
        input="" if input is None else input,
        env=os.environ | (env or {}),
        capture_output=True,
        encoding=None if isinstance(input, bytes) else "utf-8",
        timeout=300,
        **options,
    )


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=120, clock=time):
    """The first true value of `condition()`."""
    deadline = clock.monotonic() + seconds
    while not (value := condition()):
        assert clock.monotonic() < deadline, f"gave up waiting for {what}"
        clock.sleep(0.05)
    return value


def batch_of(messages, times=None, origin=Origin("test"), first_offset=1):  # noqa: B008
    """Dictionaries are encoded as JSON; bytes and None pass as they are."""
    values = [json.dumps(message).encode() if isinstance(message, dict) else message for message in messages]
    times = [0.0] * len(values) if times is None else list(map(float, times))
    offsets = range(first_offset, first_offset + len(values))
    return Batch(values, [origin] * len(values), offsets, times, now=max(times, default=0.0))
