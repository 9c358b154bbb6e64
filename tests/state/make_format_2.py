"""Writes the folder `format_2`, which every later release must open.

Run `python -m tests.state.make_format_2` only while format 2 is unreleased. It holds format 1's messages, and
then so many events that the oldest are in segments.
"""

import shutil
from pathlib import Path

from tests.state import make_format_1
from tests.state.make_format_1 import START_SECONDS, event
from tests.state.running import lines_of
from tests.support import run_cli

FOLDER = Path(__file__).with_name("format_2")
CONFIG = make_format_1.CONFIG + "\n[limits]\nremembered_bytes = 60_000\n"
UNLABELLED = [event(number, "spam") | {"at": START_SECONDS + 100} for number in range(100, 400)]
MESSAGES = [*make_format_1.MESSAGES, *UNLABELLED]


def main():
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    (FOLDER / "config.toml").write_text(CONFIG)
    flags = ["--config", FOLDER / "config.toml", "--state", FOLDER / "state"]
    run_cli("run", "--input", "-", "--output", "-", *flags, input=lines_of(MESSAGES), check=True)
    (FOLDER / "state" / "lock").unlink()


if __name__ == "__main__":
    main()
