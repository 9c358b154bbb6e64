"""Rates and restarts from Kafka to Kafka, on a real broker that shares the machine."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from typing import Any

from confluent_kafka import TopicPartition

from benchmarks.speed import streams
from benchmarks.speed.bench import Bench, Row, running, versus
from benchmarks.speed.kafka_programs import TIMEOUT_SECONDS, Program, daemon, fill, open_reader, peer_loop
from benchmarks.speed.kafka_traffic import Traffic
from tests.kafka.broker import running_cluster

LATE_LABEL_EVENTS = {"kafka-python": 500_000, "confluent": 1_000_000}
LATE_LABEL_PARTITIONS = (1, 4)


def late_labels(bench: Bench) -> Iterator[Row]:
    """The main case: a backlog of events, and labels for one in ten on their own topic, under random keys."""
    with running_cluster() as cluster:
        for client, events in LATE_LABEL_EVENTS.items():
            for partitions in LATE_LABEL_PARTITIONS:
                length = bench.events(events)
                traffic = Traffic(cluster, cycle(bench.messages), partitions)
                traffic.send_backlog(length)
                source, labels = traffic.source, traffic.labels
                programs = {
                    "ours": daemon(bench, cluster, client, labels=labels),
                    "bare loop": peer_loop(cluster, client),
                }
                if bench.baseline:
                    programs["baseline"] = daemon(
                        bench, cluster, client, labels=labels, python=bench.baseline
                    )
                measurements = {
                    name: partial(commit_rate, cluster, program, source, length)
                    for name, program in programs.items()
                }
                commit_rate(
                    cluster, peer_loop(cluster, "confluent"), source, length
                )  # warms the broker's compiler
                rates = bench.interleaved_medians(measurements)
                work = f"Kafka with {client}, late labels, {partitions} partition{'s' * (partitions > 1)}"
                ours = rates.pop("ours")
                yield from (versus(work, ours, name, rate) for name, rate in rates.items())


def inline_labels(bench: Bench) -> Iterator[Row]:
    """Every event with its own label."""
    with running_cluster() as cluster:

        def rate_of(program: Program, events: int) -> Callable[[], float]:
            length = bench.events(events)
            topic = fill(cluster, cluster.topic(), islice(streams.sms(bench.messages), length))
            return partial(commit_rate, cluster, program, topic, length)

        measurements = {
            "all": rate_of(daemon(bench, cluster, "kafka-python"), 300_000),
            "textbook": rate_of(peer_loop(cluster, "textbook"), 25_000),
            "confluent": rate_of(daemon(bench, cluster, "confluent"), 1_000_000),
            "bare confluent": rate_of(peer_loop(cluster, "confluent"), 1_000_000),
        }
        measurements["bare confluent"]()  # so that the broker's own compiler has warmed up
        rates = bench.interleaved_medians(measurements)
    yield versus("Kafka, every event labelled", rates["all"], "textbook loop", rates["textbook"])
    work = "Kafka with confluent-kafka, every event labelled"
    yield versus(work, rates["confluent"], "textbook loop", rates["textbook"])
    yield versus(work, rates["confluent"], "its bare loop", rates["bare confluent"])


def restart(bench: Bench) -> Iterator[Row]:
    """After a kill -9, with each event's new word in the model and each event remembered."""
    length = bench.events(1_000_000)
    limits = "[limits]\nremembered_bytes = 1073741824\nvocabulary = 2000000\n"
    with running_cluster() as cluster:
        events = islice(streams.with_new_words(streams.sms(bench.messages), 1), length)
        source, sink = fill(cluster, cluster.topic(), events), cluster.topic()
        command = daemon(bench, cluster, "kafka-python", limits)(source, sink)
        with running(command):
            cluster.read(sink, at_least=length, seconds=TIMEOUT_SECONDS)

        def seconds_to_score() -> float:
            reader = open_reader(cluster, sink, from_start=False)
            fill(cluster, source, [{"id": "next", "text": "hello"}])
            started = time.perf_counter()
            with running(command):
                if reader.poll(TIMEOUT_SECONDS) is None:
                    raise RuntimeError("the daemon did not score again")
                reader.close()
                return time.perf_counter() - started

        seconds = bench.interleaved_medians({"restart": seconds_to_score})["restart"]
    work = f"Restart on Kafka with {length:,} remembered events and as many words"
    yield Row(work, f"{seconds:.1f} s")


def commit_rate(cluster: Any, program: Program, source: str, length: int) -> float:
    """From the first commit to the last, by the output's stable offset: reading it would take a core."""
    partitions = cluster.partitions(source)
    sink = cluster.topic(partitions=partitions)
    cluster.wait_for(lambda: cluster.ends(sink), "the output's leaders")
    places = [TopicPartition(sink, number) for number in range(partitions)]
    reader = open_reader(cluster, sink, from_start=True)
    reader.unassign()
    progress: list[tuple[float, int]] = []
    deadline = time.perf_counter() + TIMEOUT_SECONDS
    with running(program(source, sink)) as process:
        while not progress or progress[-1][1] < length:
            if process.poll() is not None or time.perf_counter() > deadline:
                raise RuntimeError(f"{process.args!r} did not finish")
            if written := sum(reader.get_watermark_offsets(place)[1] for place in places):
                progress.append((time.perf_counter(), written))
            time.sleep(0.05)
    reader.close()
    (began, first), (ended, last) = progress[0], progress[-1]
    return (last - first) / (ended - began)
