"""Runs the `console` blocks of a page in one shell, and compares what each command prints with the page."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.support import ROOT

SEPARATOR = "\x1e"  # after each command's output, and again after its exit code
SECONDS = 500


class Step(NamedTuple):
    command: str
    shown: str


def code_blocks(page, language):
    tokens = MarkdownIt().parse((ROOT / page).read_text(encoding="utf-8"))
    return [token.content for token in tokens if token.type == "fence" and token.info == language]


def steps_of(*pages):
    """A command follows `$ ` and goes on in lines that begin with `> `. Its output comes next."""
    text = "".join(block for page in pages for block in code_blocks(page, "console"))
    found = re.findall(r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
    return [Step(command.replace("\n> ", "\n"), shown) for command, shown in found]


def matches(shown, printed):
    """`…` stands for any part of a line or, on a line of its own, for any lines."""
    lines = (
        r"(?:.*\n)*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + "\n"
        for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), printed.removesuffix("\n") + "\n" if printed else "") is not None


def follow(steps, folder, renamed=(), env=()):
    """Run the steps in a stand-in for the clone. `renamed` maps patterns to our own ports and topics."""
    assert steps
    for name in ("streamnb", "examples"):
        (folder / name).symlink_to(ROOT / name)
    ending = f"code=$?; printf '{SEPARATOR}%s{SEPARATOR}' $code; [ $code = 0 ] || exit\n"
    script = "set -o pipefail\n" + "".join(step.command + ending for step in steps)
    for pattern, replacement in dict(renamed).items():
        script = re.sub(pattern, replacement, script)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    output, log = folder / "stdout", folder / "stderr"
    with output.open("wb") as stdout, log.open("wb") as stderr:
        shell = subprocess.Popen(
            ["bash", "-c", script],
            cwd=folder,
            env=os.environ | {"PATH": path, "no_proxy": "*"} | dict(env),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        shell.wait(SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # a server that a failed step has left
        shell.wait()
    parts = output.read_text(encoding="utf-8").split(SEPARATOR)
    for step, printed, code in zip(steps, parts[:-1:2], parts[1::2], strict=True):
        assert code == "0", f"{step.command}exited with {code}:\n{log.read_text(encoding='utf-8')}"
        assert matches(step.shown, printed), f"{step.command}printed\n{printed}\nand not\n{step.shown}"
