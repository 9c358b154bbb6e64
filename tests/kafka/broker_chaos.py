"""The chaos run on three brokers: `python -m tests.kafka.broker_chaos`, from the checkout's root.

A group on each client works through a steady stream of events and labels, while brokers are killed, frozen
and restarted. A broker stays away until every group is publishing again without it.
"""

import argparse
import os
import random
import signal
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from itertools import cycle, islice
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.kafka.broker import ThreeBrokers
from tests.kafka.clients import REAL
from tests.kafka.cluster import QUICK_FAILOVER
from tests.kafka.daemons import Daemon, write_config
from tests.kafka.rig import Rig
from tests.kafka.workload import SteadyFeeder, check
from tests.support import free_port, wait_for

PARTITIONS = 3
PAUSE_LIMIT_SECONDS = 45
WAIT_SECONDS = 300
STOCK_TIMEOUTS = {
    "broker.heartbeat.interval.ms": 2000,
    "broker.session.timeout.ms": 9000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 10_000,
}

# What is done, and to the broker with which role. In a `+` fault a further replica starts meanwhile.
KILL, FREEZE, RESTART = "kill", "freeze", "restart"
ROLLING_RESTART = [(RESTART, 1), (RESTART, 2), (RESTART, 3)]
FAULTS = [
    (KILL, "input's leader"),
    (KILL, "group coordinator"),
    (KILL, "transaction coordinator"),
    (FREEZE, "journal's leader +"),
    *ROLLING_RESTART,
    (KILL, "journal's leader +"),
    (KILL, "output's leader"),
    (FREEZE, "group coordinator"),
    (KILL, "pending's leader"),
    (KILL, "snapshots' leader +"),
    (FREEZE, "transaction coordinator"),
]


class PauseMeter:
    """A `read_committed` reader of a group's output, which times the gaps in each partition."""

    def __init__(self, rig):
        reading = {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 100}
        reading["isolation.level"] = "read_committed"
        self._consumer = Consumer(rig.cluster.settings | QUICK_FAILOVER | reading)
        self._consumer.assign([TopicPartition(rig.output, n, OFFSET_BEGINNING) for n in range(PARTITIONS)])
        self._came_at, self._made_at = {}, dict.fromkeys(range(PARTITIONS), 0.0)
        self._longest_seconds, self._is_closed = 0.0, False
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def has_predictions_since(self, moment):
        return min(self._made_at.values()) > moment

    def take_longest(self):
        """The longest gap since the last call, one that is still open included."""
        longest, self._longest_seconds = self._longest_seconds, 0.0
        return max(longest, time.monotonic() - min(self._came_at.values()))

    def close(self):
        self._is_closed = True
        self._thread.join()
        self._consumer.close()

    def _read(self):
        while not self._is_closed:
            for message in self._consumer.consume(10_000, 0.1):
                if message.error() is None:
                    number, now = message.partition(), time.monotonic()
                    self._longest_seconds = max(self._longest_seconds, now - self._came_at.get(number, now))
                    self._came_at[number], self._made_at[number] = now, message.timestamp()[1] / 1000


class Group:
    """One client's daemons, their traffic, and their pauses."""

    def __init__(self, cluster, client, folder, seed, kafka_settings):
        tables = {"kafka": kafka_settings, "snapshots": {"every_seconds": 15}}
        self.rig = Rig(cluster, client, PARTITIONS, PARTITIONS, **tables)
        self._folder = folder / client
        self._folder.mkdir()
        self._config = write_config(self._folder, self.rig.tables)
        self.replicas, self._started, self.longest_pause_seconds = [], [], 0.0
        self.feeder, self.meter = SteadyFeeder(self.rig, random.Random(seed)), PauseMeter(self.rig)

    def add_replica(self):
        flags = ["--config", self._config, "--http", f"127.0.0.1:{free_port()}"]
        daemon = Daemon(self.rig, self._folder / f"{len(self._started):02}.log", *flags)
        self.replicas.append(daemon)
        self._started.append(daemon)

    def remove_replica(self):
        daemon = self.replicas.pop(0)
        assert daemon.stop() == 0, daemon.log

    def check_running(self):
        for daemon in self.replicas:
            assert daemon.is_running, f"a replica on {self.rig.client} gave up:\n{daemon.log}"

    def is_serving(self):
        return all(each.is_serving for each in self.replicas)

    def take_pause(self):
        seconds = self.meter.take_longest()
        self.longest_pause_seconds = max(self.longest_pause_seconds, seconds)
        return seconds

    def has_finished(self):
        return self.rig.has_read_all() and self.rig.has_joined_transfers() and self.is_serving()

    def verify(self):
        for daemon in self.replicas:
            daemon.signal(signal.SIGTERM)
        assert {daemon.wait() for daemon in self.replicas} == {0}
        figures = check(self.rig, self.feeder.sent, [each.final_digest for each in self.replicas])
        return figures | {
            "restores": sum(each.count("restored") for each in self._started),
            "longest pause in seconds": round(self.longest_pause_seconds, 1),
        }

    def close(self):
        for daemon in self._started:
            daemon.kill()
        self.feeder.stop()
        self.meter.close()


class BrokerChaos:
    def __init__(self, cluster, clients, folder, seed, **kafka_settings):
        self._cluster, self._chance = cluster, random.Random(seed)
        with ExitStack() as self._resources:
            self._groups = [
                self._resources.enter_context(closing(Group(cluster, client, folder, seed, kafka_settings)))
                for client in clients
            ]
            self._resources = self._resources.pop_all()
        self._rigs = cycle(group.rig for group in self._groups)

    def run(self, faults, replicas=2):
        """Return each client's figures. An exit, or anything lost or doubled, is an AssertionError."""
        with self._resources:
            for group in self._groups * replicas:
                group.add_replica()
            self._await(Group.is_serving, "the replicas to start")
            for group in self._groups:
                group.feeder.start()
            self._await_predictions()
            for group in self._groups:
                group.meter.take_longest()  # start-up is no fault
            for number, (action, role) in enumerate(faults, 1):
                struck_at, node = time.strftime("%X"), self._strike(action, role, number == len(faults))
                pauses = ", ".join(f"{each.rig.client} {each.take_pause():.1f} s" for each in self._groups)
                # A load far above the number of cores tells starvation from a stall.
                told = f"{number:2} {struck_at} {action} broker {node} ({role}): {pauses}"
                print(f"{told}; load {os.getloadavg()[0]:.0f}", flush=True)
            for group in self._groups:
                group.feeder.finish()
            self._await(Group.has_finished, "the groups to finish")
            return {group.rig.client: group.verify() for group in self._groups}

    def _strike(self, action, role, is_last):
        """Take a broker away, and bring it back unless the run is over. Return its number."""
        number = role if isinstance(role, int) else self._cluster.leader(self._topic_of(role))
        node, has_newcomer = self._cluster.nodes[number], str(role).endswith("+")
        time.sleep(self._chance.random())
        {KILL: node.kill, FREEZE: lambda: node.signal(signal.SIGSTOP), RESTART: node.stop}[action]()
        for group in self._groups if has_newcomer else ():
            group.add_replica()
        self._await_predictions()
        if is_last and action != FREEZE:
            return number
        node.signal(signal.SIGCONT) if action == FREEZE else node.start()
        for group in self._groups if has_newcomer else ():
            group.remove_replica()
        self._await(lambda _: self._cluster.is_in_sync(), "the broker to catch up")
        self._await_predictions()
        return number

    def _topic_of(self, role):
        rig = next(self._rigs)
        return {
            "group coordinator": "__consumer_offsets",  # each has one partition here
            "transaction coordinator": "__transaction_state",
            "input's leader": rig.input,
            "output's leader": rig.output,
            "journal's leader": rig.internal.journal,
            "pending's leader": rig.internal.pending,
            "snapshots' leader": rig.internal.snapshots,
        }[role.removesuffix(" +")]

    def _await_predictions(self):
        now = time.time()
        self._await(lambda each: each.is_serving() and each.meter.has_predictions_since(now), "predictions")

    def _await(self, condition, what):
        def holds():
            time.sleep(0.2)  # the cores are the brokers' and the daemons'
            for group in self._groups:
                group.check_running()
            return all(map(condition, self._groups))

        wait_for(holds, what, WAIT_SECONDS)


def check_pauses(figures):
    for client, each in figures.items():
        seconds = each["longest pause in seconds"]
        assert seconds <= PAUSE_LIMIT_SECONDS, f"the group on {client} paused for {seconds} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", choices=REAL, help="only this one")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=20)
    parser.add_argument("--replicas", type=int, default=2, help="of each group")
    parser.add_argument("--only", choices=[KILL, FREEZE, RESTART], help="only this kind of fault")
    args = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="streamnb-chaos-"))
    print(f"logs: {folder}", flush=True)
    faults = list(islice(cycle(each for each in FAULTS if args.only in (None, each[0])), args.faults))
    with ThreeBrokers(STOCK_TIMEOUTS) as cluster:
        chaos = BrokerChaos(cluster, [args.client] if args.client else REAL, folder, args.seed)
        figures = chaos.run(faults, args.replicas)
    for client, each in figures.items():
        for name, value in each.items():
            print(f"{client}: {name}: {value}")
    check_pauses(figures)


if __name__ == "__main__":
    main()
