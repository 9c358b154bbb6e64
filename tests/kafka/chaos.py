"""The chaos run: `python -m tests.kafka.chaos [--client confluent] [--seed N]`, from the checkout's root.

Real daemons work through events and late labels while they are killed, frozen, added and taken away, their
caches are deleted and damaged, and the broker is restarted. The seed fixes the messages and the order and
timing of the faults. The group begins in format 1: as it is stored beside this file or, with `--release`, as
the first release's own daemons leave it in mid-stream.
"""

import argparse
import random
import signal
import tempfile
import time
from contextlib import closing
from itertools import cycle
from pathlib import Path

from tests.kafka.broker import SHORT_LIVED, Broker
from tests.kafka.caches import CACHE_DAMAGE, Caches
from tests.kafka.clients import (
    REAL,
)
from tests.kafka.daemons import Daemon, write_config
from tests.kafka.rig import Rig
from tests.kafka.stored_groups import FORMAT_1, StoredGroup, start_two
from tests.kafka.tenants import with_tenants
from tests.kafka.workload import BURST_SECONDS, WAIT_SECONDS, Feeder, check, keyed_by_reporter, make_messages
from tests.support import wait_for

PARTITIONS = 6  # unless the group is a stored one
TIMEOUT_SECONDS = 3  # of sessions and transactions


class Chaos:
    def __init__(self, broker, client, folder, seed, events, kills, named=False, release=None, tenants=0):
        timeouts = {
            "session_timeout_seconds": TIMEOUT_SECONDS,
            "transaction_timeout_seconds": TIMEOUT_SECONDS,
        }
        settings = {"kafka": timeouts | {"batch_records": 2000}, "snapshots": {"every_seconds": 2}}
        settings["labels"] = {"window_seconds": 100 * 365 * 86400}  # however old the stored group is
        settings["limits"] = {"remembered_bytes": 2**20 + 400 * events}  # enough, if a cache is given up
        settings["input"] = {"tenant": "tenant"} if tenants else {}
        self._release, self._stored = release, None if release else StoredGroup(FORMAT_1)
        partitions = PARTITIONS if release else self._stored.partitions
        self.rig = Rig(broker, client, partitions, partitions, **settings)
        self._broker, self._folder, self._kills, self._named = broker, folder, kills, named
        self._config = write_config(folder, self.rig.tables)
        self._chance = random.Random(seed)
        self._caches, self._damage = Caches(folder, random.Random(seed)), cycle(CACHE_DAMAGE)
        if release:
            messages = make_messages(self._chance, events)
            self._sent, unsent = keyed_by_reporter(messages[: events // 2]), messages[events // 2 :]
        else:
            self._sent = self._stored.sent
            unsent = self._stored.unsent + make_messages(self._chance, events, first=len(self._sent) * 10)
        unsent = with_tenants(unsent, tenants, self._sent) if tenants else unsent
        self.messages = self._sent + unsent
        self._feeder = Feeder(self.rig, unsent, bursts=kills + 6)
        self.replicas, self.started = {}, []

    def run(self):
        """Raises AssertionError if a promise was broken, and otherwise returns what happened."""
        try:
            self._run_release() if self._release else self._stored.put_back(self.rig)
            self._disturb()
            return self._verify()
        finally:
            for daemon in self.started:
                daemon.kill()

    def _run_release(self):
        """Two of its replicas get the first messages. While those come, one is killed and one is stopped."""
        with start_two(self.rig, self._folder, self._release) as (killed, stopped):
            feeder = Feeder(self.rig, self._sent, bursts=4)
            for _ in range(4):
                feeder.burst()
            killed.kill()
            assert stopped.stop() == 0
            feeder.finish()

    def _disturb(self):
        alone, in_pairs = max(self._kills // 4, 1), self._kills // 4
        self._start("a")
        self._kill_one(settled=True, damages=True)  # it gets every shard back, and so must find the damage
        for _ in range(alone - 1):
            self._kill_one()
        self._strike()
        self._start("b")
        self._start("c")
        faults = [self._kill_one] * (self._kills - alone - in_pairs - 1)
        faults += [self._freeze_one, self._restart_broker]
        self._chance.shuffle(faults)
        for fault in faults:
            fault()
        self._scale_in_during_a_restore()
        for _ in range(in_pairs):
            self._kill_one()
        self._feeder.finish()

    def _start(self, name):
        flags = ["--config", self._config, "--cache", self._caches.of(name)]
        flags += ["--instance", name] if self._named else []
        log = self._folder / f"{len(self.started):02}-{name}.log"
        self.replicas[name] = Daemon(self.rig, log, *flags)
        self.started.append(self.replicas[name])

    def _strike(self, settled=True):
        """Wait for a random moment of a burst, and choose the victim."""
        if settled:
            self._await_serving()
        else:
            self._await(lambda: all(each.count("assigned") for each in self.replicas.values()), "every join")
        self._feeder.burst()
        time.sleep(self._chance.uniform(0.05, BURST_SECONDS))
        return self._chance.choice(sorted(self.replicas))

    def _kill_one(self, settled=None, damages=False):
        """One time in four it does not wait for the last fault's recovery, and so may hit a restore."""
        name = self._strike(self._chance.random() < 0.75 if settled is None else settled)
        assert self.replicas[name].is_running, self.replicas[name].log
        self.replicas[name].kill()
        if damages or self._chance.random() < 0.75:
            self._caches.damage(name, next(self._damage))
        self._start(name)
        return name

    def _freeze_one(self):
        frozen = self.replicas[self._strike()]
        others = {each: each.count("took over") for each in self.replicas.values() if each is not frozen}
        frozen.signal(signal.SIGSTOP)
        time.sleep(TIMEOUT_SECONDS)
        self._await(lambda: all(each.count("took over") > had for each, had in others.items()), "a takeover")
        self._feeder.burst()
        time.sleep(BURST_SECONDS / 2)
        frozen.signal(signal.SIGCONT)

    def _restart_broker(self):
        self._caches.damage(self._strike(), next(self._damage))  # under a replica that goes on running
        self._broker.kill()
        self._broker.start()

    def _scale_in_during_a_restore(self):
        """An open transaction in the journal holds every restore for as long as this needs."""
        self._strike()
        holder = self._broker.open_transaction(self.rig.internal.journal, b"never committed")
        restoring = self.replicas[self._kill_one(settled=False)]
        self._await(lambda: restoring.count("assigned"), "a restore to begin")
        before = restoring.count("assigned")
        leaver = next(name for name, each in self.replicas.items() if each is not restoring)
        assert self.replicas.pop(leaver).stop() == 0
        self._await(lambda: restoring.count("assigned") > before, "a rebalance")
        assert not restoring.count("restored"), restoring.log
        holder.abort_transaction()

    def _await_serving(self):
        self._await(lambda: all(each.is_serving for each in self.replicas.values()), "every replica to serve")

    def _await(self, condition, what):
        def holds():
            for daemon in self.replicas.values():
                assert daemon.is_running, f"a replica gave up:\n{daemon.log}"
            return condition()

        wait_for(holds, what, WAIT_SECONDS)

    def _verify(self):
        self._await(self.rig.has_read_all, "the group to finish")
        self._await(self.rig.has_joined_transfers, "the last transfers to be joined")
        self._await_serving()
        for daemon in self.replicas.values():
            daemon.signal(signal.SIGTERM)
        assert [daemon.wait() for daemon in self.replicas.values()] == [0, 0]
        figures = check(self.rig, self.messages, [each.final_digest for each in self.replicas.values()])
        written = len(self._broker.read(self.rig.output, isolation="read_uncommitted"))
        return figures | {
            "labels": sum(message.is_label for message in self.messages),
            "predictions written and aborted": written - figures["predictions, each once"],
            "processes": len(self.started),
            **{word: sum(each.count(word) for each in self.started) for word in ("assigned", "restored")},
            "upgrades begun": sum(each.count("upgrading") for each in self.started),
            "cache faults found": sum(each.log.count("WARNING the cache") for each in self.started),
            "failures recovered from": sum(each.log.count("trying again") for each in self.started),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", choices=REAL, default=REAL[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--named", action="store_true", help="give each replica an --instance")
    parser.add_argument("--release", metavar="PYTHON", help="the interpreter that has the first release")
    parser.add_argument(
        "--tenants", type=int, default=0, metavar="N", help="spread the events over N tenants"
    )
    args = parser.parse_args()
    if args.tenants and args.release:
        parser.error("the first release has no tenants")
    folder = Path(tempfile.mkdtemp(prefix="streamnb-chaos-"))
    print(f"logs: {folder}", flush=True)
    with Broker(java_options=SHORT_LIVED) as broker:
        chaos = Chaos(
            broker,
            args.client,
            folder,
            args.seed,
            args.events,
            args.kills,
            args.named,
            args.release,
            args.tenants,
        )
        with closing(chaos.rig):
            for name, value in chaos.run().items():
                print(f"{name}: {value}")


if __name__ == "__main__":
    main()
