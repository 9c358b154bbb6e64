"""Latency from Kafka to Kafka, and the cost of idling."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from benchmarks.speed import streams
from benchmarks.speed.bench import Bench, Row, percentile, running
from benchmarks.speed.kafka_programs import TIMEOUT_SECONDS, Program, daemon, fill, open_reader, peer_loop
from benchmarks.speed.pipes import idle_row
from tests.kafka.broker import running_cluster

LATENCY_EVENTS_A_SECOND = 1000
LATENCY_WARM_UP_EVENTS = 3000
SNAPSHOT_EVERY_SECONDS = 5


def latency(bench: Bench) -> Iterator[Row]:
    snapshots = f"[snapshots]\nevery_seconds = {SNAPSHOT_EVERY_SECONDS}\n"
    with running_cluster() as cluster:
        programs = {
            "ours": daemon(bench, cluster, "kafka-python", snapshots),
            "bare loop": peer_loop(cluster, "kafka-python"),
        }
        if bench.baseline:
            programs["baseline"] = daemon(bench, cluster, "kafka-python", snapshots, python=bench.baseline)
        _p99_seconds(bench, cluster, programs["bare loop"])  # so that the broker's own compiler has warmed up
        p99 = bench.interleaved_medians(
            {name: partial(_p99_seconds, bench, cluster, program) for name, program in programs.items()}
        )
        ours = p99.pop("ours")
        for name, theirs in p99.items():
            figures = f"p99 {ours * 1e3:.0f} ms", f"{name} {theirs * 1e3:.0f} ms", f"{ours / theirs:.2f} ×"
            yield Row("Kafka at 1,000 events a second, with snapshots", *figures)
        source, sink = fill(cluster, cluster.topic(), [{"id": "one", "text": "hello"}]), cluster.topic()
        with running(daemon(bench, cluster, "kafka-python")(source, sink)) as process:
            cluster.read(sink, at_least=1)
            yield idle_row("Idle, on Kafka", process.pid)


def _p99_seconds(bench: Bench, cluster: Any, program: Program) -> float:
    """From produce to a read_committed reader. The key carries the time of sending."""
    source, sink = fill(cluster, cluster.topic(), [{"id": "first", "text": "hello"}]), cluster.topic()
    length = LATENCY_WARM_UP_EVENTS + bench.events(20_000)
    values = map(msgspec.json.encode, islice(streams.sms(bench.messages), length))
    producer, reader = cluster.producer(**{"linger.ms": 0}), open_reader(cluster, sink, from_start=True)
    producer.list_topics(source)
    latencies: list[float] = []
    with running(program(source, sink)) as process:
        reader.poll(TIMEOUT_SECONDS)
        started, sent = time.perf_counter(), 0
        while len(latencies) < length and process.poll() is None:
            due = min(length, int((time.perf_counter() - started) * LATENCY_EVENTS_A_SECOND))
            for value in islice(values, due - sent):
                producer.produce(source, value, repr(time.perf_counter()))
            sent = due
            latencies += [
                time.perf_counter() - float(record.key() or 0) for record in reader.consume(1000, 0.001)
            ]
    reader.close()
    return percentile(latencies[LATENCY_WARM_UP_EVENTS:], 99)
