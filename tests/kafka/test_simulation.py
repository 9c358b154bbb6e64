"""The simulated chaos run: that it passes, that a seed replays it, and that it finds a broken commit path."""

import os
import subprocess
import sys
import time

import pytest

from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.group.transactions import OffsetCommitter
from streamnb.transport.kafka.state.journal import Journal
from tests.kafka.memory.chaos import SimulatedChaos, digest_of
from tests.kafka.memory.group import Group
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("compiled_kernels")

SEEDS = range(20)


@pytest.mark.parametrize("seed", SEEDS)
def test_output_is_exactly_once_and_the_counts_are_those_of_an_undisturbed_run(seed):
    SimulatedChaos(seed).run()


def test_a_seed_replays_its_history_without_sleeping_and_in_another_process_too(monkeypatch):
    command = [sys.executable, "-m", "tests.kafka.memory.chaos", "--first", "3", "--count", "1"]
    env = os.environ | {"PYTHONHASHSEED": "1"}  # so that its sets are in another order than ours
    elsewhere = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=True)
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("the simulation slept"))
    first, other, again = (SimulatedChaos(seed).run() for seed in (3, 4, 3))
    assert first == again != other
    assert digest_of(first) in elsewhere.stdout


def ignore_a_failed_commit(monkeypatch):
    commit = OffsetCommitter.commit

    def commit_regardless(self, offsets, checkpoints):
        try:
            commit(self, offsets, checkpoints)
        except ClientError:
            self.producer.close()
            self.producer._inner._has_failed = False

    monkeypatch.setattr(OffsetCommitter, "commit", commit_regardless)


def commit_the_offsets_in_a_transaction_of_their_own(monkeypatch):
    commit = OffsetCommitter.commit

    def commit_twice(self, offsets, checkpoints):
        commit(self, {}, checkpoints)
        self.producer.begin()
        commit(self, offsets, checkpoints)

    monkeypatch.setattr(OffsetCommitter, "commit", commit_twice)


def commit_under_no_generation(monkeypatch):
    monkeypatch.setattr(Group, "check_commit", lambda *_: None)


def restore_without_the_journal(monkeypatch):
    monkeypatch.setattr(Journal, "catch_up", lambda *_: None)


@pytest.mark.parametrize(
    "breakage",
    [
        ignore_a_failed_commit,
        commit_the_offsets_in_a_transaction_of_their_own,
        commit_under_no_generation,
        restore_without_the_journal,
    ],
)
def test_some_seed_finds_each_breakage(monkeypatch, breakage):
    breakage(monkeypatch)
    signs = r"predictions lost|counts differ|dead letters differ|are missing|waiting for the group to finish"
    with pytest.raises(AssertionError, match=signs):
        for seed in SEEDS:
            SimulatedChaos(seed).run()
