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
        self._wordlist = tempfile.mkdtemp(dir=self._scratch)
        self._run("-n", b"")  # it cannot score without a word list
        scores = []
        for mail in mails:
            scores.append(float(self._run("-TT", mail.raw) or 0.5))
            self._run("-s" if mail.is_spam else "-n", mail.raw)
        return np.column_stack([1 - np.array(scores), scores])

    def scoring_seconds(self, mails: list[Mail]) -> float:
        """Processor time of its bulk mode, with the latest word list."""
        began = _childrens_seconds()
        output = self._run("-TTb", b"".join(bytes(mail.path) + b"\n" for mail in mails))
        assert len(output.splitlines()) >= len(mails)
        return _childrens_seconds() - began

    def _run(self, flags: str, given: bytes) -> bytes:
        command = [self._program, "-C", "--db-transaction=no", "-d", self._wordlist, "-e", flags]
        return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


def _childrens_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
