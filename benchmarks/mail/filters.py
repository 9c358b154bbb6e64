"""The filters. Each scores every mail and then learns it, and is also timed on scoring alone."""

import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.mail.corpus import Mail
from streamnb.config import parse_config
from streamnb.engine import Engine, warm_up
from streamnb.engine.records import Batch, Origin
from streamnb.fields.email import EmailField
from streamnb.model.model import Model
from streamnb.model.steps import LEARN, PROMPT, SCORE, Floats, Steps

_BATCH_MAILS = 50  # about what a block of a file holds
_CONFIG = parse_config({"fields": {"$": "email"}, "model": {"classes": ["ham", "spam"]}})


class Streamnb:
    """The defaults of the `email` field. A mail is parsed once for all the orders."""

    def __init__(self, mails: list[Mail]) -> None:
        warm_up(_CONFIG)
        self._parsed = {mail.path: EmailField().read(mail.raw) for mail in mails}
        self._model = Model(_CONFIG)

    def play(self, mails: list[Mail]) -> Floats:
        """Each mail's probabilities of ham and spam, before it is learned."""
        self._model, rows = Model(_CONFIG), np.arange(len(mails))
        labels = np.array([mail.is_spam for mail in mails], np.int64)
        steps = Steps(rows, np.full(len(rows), SCORE | LEARN | PROMPT), labels, np.zeros_like(rows))
        return self._model.run({"$": [self._parsed[mail.path] for mail in mails]}, steps).probabilities

    def train(self, mails: list[Mail]) -> None:
        self.play(mails)

    def scoring_seconds(self, mails: list[Mail]) -> float:
        """Processor time from raw bytes to JSON predictions, with the latest model."""
        engine, origin = Engine(_CONFIG, self._model, learn=False), Origin("mail")
        began, scored = time.process_time(), 0
        for start in range(0, len(mails), _BATCH_MAILS):
            raws = [mail.path.read_bytes() for mail in mails[start : start + _BATCH_MAILS]]
            batch = Batch(raws, [origin] * len(raws), range(len(raws)), [0.0] * len(raws))
            scored += len(engine.process(batch).predictions)
        assert scored == len(mails)
        return time.process_time() - began


class Bogofilter:
    """bogofilter with its defaults, and no config file."""

    def __init__(self, program: str, scratch: Path) -> None:
        self._program = program
        self._scratch = scratch
        self._wordlist = ""

    def play(self, mails: list[Mail]) -> Floats:
        """It cannot be told a label in bulk mode, so this takes a process for each ham and two for a spam."""
        self._start()
        scores = []
        for mail in mails:
            # Under a cutoff that nothing reaches, its own updating learns the mail as ham.
            scores.append(
                float(self._run(mail.raw, "-TT", *(() if mail.is_spam else ("-u", "-o2,2"))) or 0.5)
            )
            if mail.is_spam:
                self._run(mail.raw, "-s")
        return np.column_stack([1 - np.array(scores), scores])

    def train(self, mails: list[Mail]) -> None:
        self._start()
        for flag, is_spam in (("-s", True), ("-n", False)):
            self._run(_paths([mail for mail in mails if mail.is_spam == is_spam]), flag, "-b")

    def scoring_seconds(self, mails: list[Mail]) -> float:
        """Processor time of its bulk mode, with the latest word list."""
        began = _childrens_seconds()
        output = self._run(_paths(mails), "-TT", "-b")
        assert len(output.splitlines()) >= len(mails)
        return _childrens_seconds() - began

    def _start(self) -> None:
        self._wordlist = tempfile.mkdtemp(dir=self._scratch)
        self._run(b"", "-n")  # it cannot score without a word list

    def _run(self, given: bytes, *flags: str) -> bytes:
        command = [self._program, "-C", "--db-transaction=no", "-d", self._wordlist, "-e", *flags]
        return subprocess.run(command, input=given, capture_output=True, check=True).stdout


def _paths(mails: list[Mail]) -> bytes:
    return b"".join(bytes(mail.path) + b"\n" for mail in mails)


def _childrens_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
