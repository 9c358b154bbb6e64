"""A chaos run in simulation: `python -m tests.kafka.memory.chaos [--first SEED] [--count N]`.

Replicas work through events and late labels while they are added, stopped, killed and frozen, calls fail,
and the broker goes down. The seed fixes the messages, the faults, every latency and the order of all tasks.
"""

import argparse
import hashlib
import logging
from contextlib import closing

from tests.kafka.clients import MEMORY
from tests.kafka.cluster import Record
from tests.kafka.memory.cluster import MemoryCluster
from tests.kafka.memory.simulation import LOST_REQUEST, LOST_RESPONSE, Simulation
from tests.kafka.rig import Rig
from tests.kafka.workload import check, make_messages

PARTITIONS = 3
EVENTS = 150
FAULTS = 12
NAMES = "abcd"  # of the replicas: one more than there are partitions
TIMEOUT_SECONDS = 3  # of sessions and transactions
FAILURE_RATE = 0.003  # of all calls, besides the aimed faults
COMMIT_PATH = ["write", "send offsets", "commit"]


class SimulatedChaos:
    """The run of one seed."""

    def __init__(self, seed):
        self._simulation = Simulation(seed)
        self._chance, self._cluster = self._simulation.chance, MemoryCluster(self._simulation)
        self._sleep = self._cluster.runtime.sleep
        kafka = {
            "session_timeout_seconds": TIMEOUT_SECONDS,
            "transaction_timeout_seconds": TIMEOUT_SECONDS,
            "batch_records": self._chance.choice([3, 1000]),
        }
        snapshots = {"every_seconds": self._chance.choice([2, 10])}
        self._rig = Rig(self._cluster, MEMORY, PARTITIONS, PARTITIONS, kafka=kafka, snapshots=snapshots)
        self._is_named = self._chance.random() < 0.5
        self._messages = make_messages(self._chance, EVENTS)
        self._replicas = {}  # by name
        self._aimed = {}  # by a replica's name and a call's: the fault that strikes before the next such call
        self._failure_rate = FAILURE_RATE

    def run(self):
        """Raise AssertionError if a promise was broken. Return the calls made, and a digest of the output."""
        with closing(self._simulation):
            self._start("a")
            self._start("b")
            self._disturb()
            self._verify()
            written = [
                self._cluster.read(topic, isolation="read_uncommitted")
                for topic in (self._rig.output, self._rig.dead, *self._rig.internal)
            ]
            return self._simulation.history, digest_of(written)

    def _disturb(self):
        faults = [self._add, self._stop, self._take_broker_down, *[self._kill, self._freeze, self._fail] * 2]
        size = len(self._messages) // FAULTS + 1
        for start in range(0, len(self._messages), size):
            self._chance.choice(faults)(self._chance.choice(sorted(self._replicas)))
            for is_label, body, key in self._messages[start : start + size]:
                self._cluster.produce(self._rig.labels if is_label else self._rig.input, [Record(body, key)])
                self._sleep(self._chance.choice([0, 0, 0, 0.4]))
            self._sleep(self._chance.uniform(0, TIMEOUT_SECONDS))
            self._restart_the_dead()
        self._aimed.clear()
        self._failure_rate = 0

    def _start(self, name):
        """Faults begin once it has started, since a failure before that is an exit by design."""
        process = self._cluster.new_process()
        replica = self._rig.start(runtime=process, instance=name if self._is_named else None)
        process.on_call = lambda call: self._fault(name, call)
        self._replicas[name] = replica.run_in_background()

    def _fault(self, name, call):
        if strike := self._aimed.pop((name, call), None):
            return strike()
        if self._chance.random() < self._failure_rate:
            return self._chance.choice([LOST_REQUEST, LOST_RESPONSE])
        return None

    def _aim(self, name, strike):
        self._aimed[name, self._chance.choice([*COMMIT_PATH, "fetch", "list offsets"])] = strike

    def _add(self, _):
        if free := sorted(set(NAMES) - self._replicas.keys()):
            self._start(free[0])

    def _stop(self, name):
        if len(self._replicas) > 1:
            replica = self._replicas.pop(name)
            replica.runtime.on_call = lambda _: None
            replica.stop()

    def _kill(self, name):
        self._aim(name, lambda: self._replicas[name].kill())

    def _freeze(self, name):
        seconds = self._chance.uniform(0.5, 3) * TIMEOUT_SECONDS
        self._aim(name, lambda: self._replicas[name].runtime.freeze(seconds))

    def _fail(self, name):
        fault = self._chance.choice([LOST_REQUEST, LOST_RESPONSE])
        self._aimed[name, self._chance.choice([*COMMIT_PATH, "commit"])] = lambda: fault

    def _take_broker_down(self, _):
        self._cluster.kill()
        self._sleep(self._chance.uniform(0, 2) * TIMEOUT_SECONDS)
        self._cluster.start()

    def _restart_the_dead(self):
        for name, replica in list(self._replicas.items()):
            assert not replica.loop.done(), f"a replica gave up: {replica.loop.exception()!r}"
            if replica.is_closed:
                self._start(name)

    def _is_finished(self):
        self._restart_the_dead()
        return all(
            replica.pipeline.engine and replica.runtime.is_running() and replica.pipeline.caught_up()
            for replica in self._replicas.values()
        )

    def _verify(self):
        self._sleep(4 * TIMEOUT_SECONDS)  # longer than any freeze, session or transaction
        self._restart_the_dead()
        self._cluster.wait_for(self._is_finished, "the group to finish")
        self._sleep(2)  # for each to read the journal's end
        check(self._rig, self._messages, [replica.digest for replica in self._replicas.values()])


def digest_of(run):
    return hashlib.sha256(repr(run).encode()).hexdigest()[:16]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--verbose", action="store_true", help="show the replicas' log")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO if args.verbose else logging.ERROR)
    for seed in range(args.first, args.first + args.count):
        print(f"seed {seed}:", end=" ", flush=True)
        history, output = SimulatedChaos(seed).run()
        failures = sum(error is not None for *_, error in history)
        digest = digest_of((history, output))
        print(f"{history[-1][0]:.0f} s, {len(history)} calls, {failures} failed, digest {digest}")


if __name__ == "__main__":
    main()
