"""Several replicas: the processor time that an event costs, and the pause when one joins or leaves."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, ConsumerGroupState, TopicPartition

from benchmarks.speed import streams
from benchmarks.speed.bench import Bench, Row
from benchmarks.speed.kafka_programs import daemon
from benchmarks.speed.kafka_traffic import Traffic, topic_bytes
from benchmarks.speed.watched import Watched, wait_until, watching
from tests.kafka.broker import running_cluster

PARTITIONS = 4
LIVE_SECONDS = 15
SETTLING_SECONDS = 5  # a rebalance is watched for this long after the shards are loaded


class _Group:
    """A new consumer group on new topics, whose replicas each have a cache unless they are a baseline's."""

    def __init__(self, bench: Bench, cluster: Any, client: str, python: Path | None = None) -> None:
        self.traffic = Traffic(cluster, streams.unrepeated(bench.messages), PARTITIONS)
        self.name: str = cluster.topic(partitions=PARTITIONS)  # and its output
        self._cluster = cluster
        self._caches = None if python else bench.folder
        program = daemon(bench, cluster, client, labels=self.traffic.labels, python=python)
        self._command = program(self.traffic.source, self.name)

    def replica(self, instance: str) -> AbstractContextManager[Watched]:
        cache = ["--cache", str(self._caches / instance)] if self._caches else []
        return watching([*self._command, "--instance", instance, *cache])

    def partitions(self) -> dict[str, set[int]]:
        """Each replica's partitions of the input; nothing during a rebalance."""
        group = self._cluster.admin.describe_consumer_groups([self.name])[self.name].result()
        return {
            member.group_instance_id: {
                each.partition
                for each in member.assignment.topic_partitions
                if each.topic == self.traffic.source
            }
            for member in group.members
            if group.state == ConsumerGroupState.STABLE
        }

    def has_settled(self, replicas: list[Watched]) -> bool:
        # In this order, since a new broker cannot describe a group until a member has joined it.
        are_ready = all(each.metric("ready") and not each.metric("shards_loading") for each in replicas)
        return are_ready and len(self.partitions()) == len(replicas)

    def catch_up(self, replicas: list[Watched]) -> None:
        wait_until(lambda: sum(each.metric("predictions_total") for each in replicas) >= self.traffic.events)
        wait_until(lambda: sum(each.metric("remembered_events") for each in replicas) >= self._remembered())

    def _remembered(self) -> int:
        return self.traffic.events if self._caches else 0  # a baseline may not hold them all


def processor_time(bench: Bench) -> Iterator[Row]:
    with running_cluster() as cluster:
        for count in (1, 2, 4):
            group = _Group(bench, cluster, "kafka-python")
            with ExitStack() as stack:
                replicas = [stack.enter_context(group.replica(f"replica-{n}")) for n in range(count)]
                yield from _costs(bench, cluster, group, replicas)


def rebalance(bench: Bench) -> Iterator[Row]:
    with running_cluster() as cluster:
        for client in ("kafka-python", "confluent"):
            for name, python in bench.pythons().items():
                group = _Group(bench, cluster, client, python)
                for change, (kept, moved) in _pauses(bench, cluster, group).items():
                    work = f"A second replica {change}, {client}, {name}: longest pause"
                    yield Row(
                        work,
                        f"{kept:.2f} s in a partition that stays",
                        result=f"{moved:.2f} s in one that moves",
                    )


def _costs(bench: Bench, cluster: Any, group: _Group, replicas: list[Watched]) -> Iterator[Row]:
    def used() -> tuple[float, int, int]:
        pending_bytes = topic_bytes(cluster, f"{group.name}.streamnb.pending")
        return sum(each.processor_seconds for each in replicas), pending_bytes, group.traffic.events

    def row(load: str, before: tuple[float, int, int]) -> Row:
        seconds, size_bytes, events = (now - then for now, then in zip(used(), before, strict=True))
        work = f"{len(replicas)} replica{'s' * (len(replicas) > 1)}, {load}: for each event"
        return Row(
            work, f"{seconds / events * 1e6:.0f} µs", result=f"{size_bytes / events:.0f} bytes of `pending`"
        )

    wait_until(lambda: group.has_settled(replicas))
    before = used()
    group.traffic.send_backlog(bench.events(600_000))
    group.catch_up(replicas)
    yield row("a backlog", before)
    before = used()
    with group.traffic.in_background():
        time.sleep(LIVE_SECONDS)
    yield row("1,000 events a second", before)


def _pauses(bench: Bench, cluster: Any, group: _Group) -> dict[str, tuple[float, float]]:
    """Under live traffic, the longest pauses in the first replica's lasting partitions and in the others."""
    group.traffic.send_backlog(bench.events(500_000))
    settings = {"group.id": "unused", "enable.auto.commit": False, "isolation.level": "read_committed"}
    with group.replica("first") as first, closing(Consumer(cluster.settings | settings)) as reader:
        group.catch_up([first])
        reader.assign([TopicPartition(group.name, number, OFFSET_END) for number in range(PARTITIONS)])
        with group.traffic.in_background():
            _longest_silences(reader, lambda: True)  # until the traffic is steady
            with group.replica("second") as second:
                joined = _longest_silences(reader, lambda: group.has_settled([first, second]))
                (kept,) = (numbers for name, numbers in group.partitions().items() if "first" in name)
                second.process.terminate()
                left = _longest_silences(reader, lambda: group.has_settled([first]))
    return {
        change: (max(waits[n] for n in kept), max(waits[n] for n in waits.keys() - kept))
        for change, waits in (("joins", joined), ("leaves", left))
    }


def _longest_silences(reader: Consumer, is_over: Callable[[], bool]) -> dict[int, float]:
    """Each output partition's longest time without a prediction. It has the same keys as the input's."""
    latest, longest = (
        dict.fromkeys(range(PARTITIONS), time.monotonic()),
        dict.fromkeys(range(PARTITIONS), 0.0),
    )

    def wait() -> None:
        wait_until(is_over)
        time.sleep(SETTLING_SECONDS)

    with ThreadPoolExecutor(1) as thread:
        watch = thread.submit(wait)
        while not watch.done() or max(time.monotonic() - each for each in latest.values()) > 1:
            for number in {record.partition() or 0 for record in reader.consume(10_000, 0.01)}:
                longest[number] = max(longest[number], time.monotonic() - latest[number])
                latest[number] = time.monotonic()
        watch.result()
    return longest
