"""A chaos run in simulation: `python -m tests.kafka.memory.chaos [--first SEED] [--count N]`.

Replicas work through events and late labels while they are added, stopped, killed and frozen, calls fail,
caches are deleted and damaged, and the broker goes down. The seed fixes the messages, the faults, every
latency and the order of all tasks. Of every three seeds, one begins with the upgrade of a group that the
first release left, and one has so short a window that labels are assumed and `pending` is trimmed meanwhile.
"""

import argparse
import hashlib
import logging
import tempfile
from contextlib import closing
from pathlib import Path

from tests.kafka.caches import CACHE_DAMAGE, SMALL_LIMITS, Caches
from tests.kafka.clients import MEMORY
from tests.kafka.memory.cluster import MemoryCluster
from tests.kafka.memory.simulation import LOST_REQUEST, LOST_RESPONSE, Simulation
from tests.kafka.rig import Rig
from tests.kafka.stored_groups import FORMAT_1, StoredGroup
from tests.kafka.tenants import with_tenants
from tests.kafka.workload import Message, Timestamps, check, make_messages

PARTITIONS = 3
EVENTS = 150
FAULTS = 12
NAMES = "abcd"  # of the replicas: one more than there are partitions
TIMEOUT_SECONDS = 3  # of sessions and transactions
FAILURE_RATE = 0.003  # of all calls, besides the aimed faults
COMMIT_PATH = ["write", "send offsets", "commit"]
SHORT_WINDOW = {"window_seconds": 20, "assume": "ham", "assume_after_seconds": 16}
LATEST_LABEL_SECONDS = 12  # under the short window, a label that would be later is not sent


class SimulatedChaos:
    """The run of one seed."""

    def __init__(self, seed, tenants=0):
        self._stored = StoredGroup(FORMAT_1) if seed % 3 == 1 else None
        self._has_short_window = seed % 3 == 2 and not tenants  # their check needs the remembered events
        self._simulation = (
            Simulation(seed, self._stored.stopped_at + 60) if self._stored else Simulation(seed)
        )
        self._chance, self._cluster = self._simulation.chance, MemoryCluster(self._simulation)
        self._sleep = self._cluster.runtime.sleep
        kafka = {
            "session_timeout_seconds": TIMEOUT_SECONDS,
            "transaction_timeout_seconds": TIMEOUT_SECONDS,
            "batch_records": self._chance.choice([3, 1000]),
        }
        snapshots = {"every_seconds": self._chance.choice([2, 10])}
        labels = SHORT_WINDOW if self._has_short_window else {}
        tables = {"kafka": kafka, "snapshots": snapshots, "labels": labels, "limits": SMALL_LIMITS}
        tables["input"] = {"tenant": "tenant"} if tenants else {}
        label_partitions = (
            PARTITIONS if self._stored else self._chance.choice([1, PARTITIONS, PARTITIONS + 2])
        )
        self._rig = Rig(self._cluster, MEMORY, PARTITIONS, label_partitions, **tables)
        self._is_named = self._chance.random() < 0.5
        self._with_caches = [name for name in NAMES if self._chance.random() < 0.75]
        self._sent = list(self._stored.sent) if self._stored else []
        self._unsent = self._stored.unsent if self._stored else make_messages(self._chance, EVENTS)
        if tenants:
            self._unsent = with_tenants(
                self._unsent + make_messages(self._chance, EVENTS, 10**6), tenants, self._sent
            )
        self._timestamps, self._first_sent_at = Timestamps(self._cluster.runtime), {}
        self._replicas = {}  # by name
        self._aimed = {}  # by a replica's name and a call's: the fault that strikes before the next such call
        self._failure_rate = FAILURE_RATE

    def run(self):
        """Raise AssertionError if a promise was broken. Return the calls made, and a digest of the output."""
        with tempfile.TemporaryDirectory() as folder, closing(self._simulation):
            self._caches = Caches(Path(folder), self._chance)
            if self._stored:
                self._stored.put_back(self._rig)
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
        faults = [self._add, self._stop, self._take_broker_down, self._damage_cache]
        faults += [self._kill, self._freeze, self._fail] * 2
        size = len(self._unsent) // FAULTS + 1
        for start in range(0, len(self._unsent), size):
            self._chance.choice(faults)(self._chance.choice(sorted(self._replicas)))
            for message in self._unsent[start : start + size]:
                self._send(message)
                self._sleep(self._chance.choice([0, 0, 0, 0.4]))
            self._sleep(self._chance.uniform(0, TIMEOUT_SECONDS))
            self._restart_the_dead()
        self._aimed.clear()
        self._failure_rate = 0

    def _send(self, message):
        now = self._cluster.runtime.time()
        delay_seconds = now - self._first_sent_at.setdefault(message.id, now)
        if not (self._has_short_window and message.is_label and delay_seconds > LATEST_LABEL_SECONDS):
            topic = self._rig.labels if message.is_label else self._rig.input
            self._cluster.produce(topic, [self._timestamps.record_of(message)])
            self._sent.append(message)

    def _start(self, name):
        """Faults begin once it has started, since a failure before that is an exit by design."""
        process = self._cluster.new_process()
        cache = str(self._caches.of(name)) if name in self._with_caches else None
        replica = self._rig.start(runtime=process, instance=name if self._is_named else None, cache=cache)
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

    def _damage_cache(self, name):
        self._caches.damage(name, self._chance.choice(sorted(CACHE_DAMAGE)))

    def _take_broker_down(self, _):
        self._cluster.kill()
        self._sleep(self._chance.uniform(0, 2) * TIMEOUT_SECONDS)
        self._cluster.start()

    def _restart_the_dead(self):
        for name, replica in list(self._replicas.items()):
            assert not replica.loop.done(), f"a replica gave up: {replica.loop.exception()!r}"
            if replica.is_closed:
                if self._chance.random() < 0.5:
                    self._damage_cache(name)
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
        if self._has_short_window:
            self._cluster.wait_for(self._has_forgotten_all, "the window to pass")
            self._sent += assumed_labels(self._sent)
        self._cluster.wait_for(
            lambda: self._is_finished() and self._rig.has_joined_transfers(), "the transfers"
        )
        self._sleep(2)  # for each to read the journal's end
        check(self._rig, self._sent, [replica.digest for replica in self._replicas.values()])

    def _has_forgotten_all(self):
        self._sleep(1)
        engines = (replica.pipeline.engine for replica in self._replicas.values())
        return self._is_finished() and not any(each.sizes().remembered_events for each in engines)


def assumed_labels(messages):
    """The labels that amount to `assume`, for the events that are left without one."""
    said = {each.id: each.body["label"] for each in messages if each.is_label}
    unlabelled = [each.id for each in messages if each.id and not each.is_label and not said.get(each.id)]
    return [Message(True, {"id": each, "label": SHORT_WINDOW["assume"]}, None, each) for each in unlabelled]


def digest_of(run):
    return hashlib.sha256(repr(run).encode()).hexdigest()[:16]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--verbose", action="store_true", help="show the replicas' log")
    parser.add_argument(
        "--tenants", type=int, default=0, metavar="N", help="spread the events over N tenants"
    )
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO if args.verbose else logging.ERROR)
    for seed in range(args.first, args.first + args.count):
        print(f"seed {seed}:", end=" ", flush=True)
        history, output = SimulatedChaos(seed, args.tenants).run()
        failures = sum(error is not None for *_, error in history)
        digest = digest_of((history, output))
        print(f"{history[-1][0]:.0f} s, {len(history)} calls, {failures} failed, digest {digest}")


if __name__ == "__main__":
    main()
