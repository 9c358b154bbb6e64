"""From Kafka to Kafka, on a real broker that shares the machine."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.speed import streams
from benchmarks.speed.bench import QUIET, STREAMNB, Bench, Command, Row, peer, percentile, running, versus
from benchmarks.speed.pipes import idle_row
from tests.kafka.broker import running_cluster
from tests.kafka.cluster import Record

Program = Callable[[str, str], Command]  # from the input topic and the output topic

TIMEOUT_SECONDS = 600
LATENCY_EVENTS_A_SECOND = 1000
LATENCY_WARM_UP_EVENTS = 3000
SNAPSHOT_EVERY_SECONDS = 5


def throughput(bench: Bench) -> Iterator[Row]:
    with running_cluster() as cluster:

        def rate_of(program: Program, labelled_one_in: int, events: int) -> Callable[[], float]:
            length = bench.events(events)
            topic = _fill(
                cluster, cluster.topic(), islice(streams.sms(bench.messages, labelled_one_in), length)
            )
            return partial(_rate, cluster, program, topic, length)

        measurements = {
            "one in ten": rate_of(_daemon(bench, cluster, "kafka-python"), 10, 300_000),
            "bare": rate_of(_loop(cluster, "kafka-python"), 10, 300_000),
            "all": rate_of(_daemon(bench, cluster, "kafka-python"), 1, 300_000),
            "textbook": rate_of(_loop(cluster, "textbook"), 1, 25_000),
            "confluent": rate_of(_daemon(bench, cluster, "confluent"), 1, 1_000_000),
            "bare confluent": rate_of(_loop(cluster, "confluent"), 1, 1_000_000),
        }
        measurements["bare confluent"]()  # so that the broker's own compiler has warmed up
        rates = bench.interleaved_medians(measurements)
    yield versus("Kafka, one event in ten labelled", rates["one in ten"], "bare loop", rates["bare"])
    yield versus("Kafka, every event labelled", rates["all"], "textbook loop", rates["textbook"])
    work = "Kafka with confluent-kafka, every event labelled"
    yield versus(work, rates["confluent"], "textbook loop", rates["textbook"])
    yield versus(work, rates["confluent"], "its bare loop", rates["bare confluent"])


def latency(bench: Bench) -> Iterator[Row]:
    snapshots = f"[snapshots]\nevery_seconds = {SNAPSHOT_EVERY_SECONDS}\n"
    with running_cluster() as cluster:
        daemon = _daemon(bench, cluster, "kafka-python", snapshots)
        bare = _loop(cluster, "kafka-python")
        _p99_seconds(bench, cluster, bare)  # so that the broker's own compiler has warmed up
        p99 = bench.interleaved_medians(
            {
                "ours": partial(_p99_seconds, bench, cluster, daemon),
                "bare": partial(_p99_seconds, bench, cluster, bare),
            }
        )
        ratio = p99["ours"] / p99["bare"]
        figures = f"p99 {p99['ours'] * 1e3:.0f} ms", f"bare loop {p99['bare'] * 1e3:.0f} ms"
        yield Row("Kafka at 1,000 events a second, with snapshots", *figures, f"{ratio:.2f} ×")
        source, sink = _fill(cluster, cluster.topic(), [{"id": "one", "text": "hello"}]), cluster.topic()
        with running(_daemon(bench, cluster, "kafka-python")(source, sink)) as process:
            cluster.read(sink, at_least=1)
            yield idle_row("Idle, on Kafka", process.pid)


def restart(bench: Bench) -> Iterator[Row]:
    """After a kill -9, with each event's new word in the model and each event remembered."""
    length = bench.events(1_000_000)
    limits = "[limits]\nremembered_bytes = 1073741824\nvocabulary = 2000000\n"
    with running_cluster() as cluster:
        events = islice(streams.with_new_words(streams.sms(bench.messages), 1), length)
        source, sink = _fill(cluster, cluster.topic(), events), cluster.topic()
        command = _daemon(bench, cluster, "kafka-python", limits)(source, sink)
        with running(command):
            cluster.read(sink, at_least=length, seconds=TIMEOUT_SECONDS)

        def seconds_to_score() -> float:
            reader = _reader(cluster, sink, from_start=False)
            _fill(cluster, source, [{"id": "next", "text": "hello"}])
            started = time.perf_counter()
            with running(command):
                if reader.poll(TIMEOUT_SECONDS) is None:
                    raise RuntimeError("the daemon did not score again")
                reader.close()
                return time.perf_counter() - started

        seconds = bench.interleaved_medians({"restart": seconds_to_score})["restart"]
    work = f"Restart on Kafka with {length:,} remembered events and as many words"
    yield Row(work, f"{seconds:.1f} s")


def _daemon(bench: Bench, cluster: Any, client: str, settings: str = "") -> Program:
    def command(source: str, sink: str) -> Command:
        config = bench.write(f"{sink}.toml", f'{settings}[kafka]\nclient = "{client}"\n')
        places = ["--input", cluster.url(source), "--output", cluster.url(sink), "--http", "127.0.0.1:0"]
        return [*STREAMNB, "run", *places, "--group", sink, "--instance", "only", "--config", config, *QUIET]

    return command


def _loop(cluster: Any, name: str) -> Program:
    return partial(peer, "kafka_peers", name, cluster.servers)


def _fill(cluster: Any, topic: str, events: Iterable[streams.Event]) -> str:
    cluster.produce(topic, (Record(msgspec.json.encode(event), event["id"]) for event in events))
    return topic


def _reader(cluster: Any, topic: str, from_start: bool) -> Consumer:
    settings = {"group.id": "unused", "enable.auto.commit": False, "isolation.level": "read_committed"}
    reader = Consumer(cluster.settings | settings)
    start = OFFSET_BEGINNING if from_start else reader.get_watermark_offsets(TopicPartition(topic, 0))[1]
    reader.assign([TopicPartition(topic, 0, start)])
    return reader


def _rate(cluster: Any, program: Program, source: str, length: int) -> float:
    """From the first commit to the last, by the output's stable offset: reading it would take a core."""
    sink = cluster.topic()
    reader = _reader(cluster, sink, from_start=True)
    reader.unassign()
    progress: list[tuple[float, int]] = []
    deadline = time.perf_counter() + TIMEOUT_SECONDS
    with running(program(source, sink)) as process:
        while not progress or progress[-1][1] < length:
            if process.poll() is not None or time.perf_counter() > deadline:
                raise RuntimeError(f"{process.args!r} did not finish")
            if written := reader.get_watermark_offsets(TopicPartition(sink, 0))[1]:
                progress.append((time.perf_counter(), written))
            time.sleep(0.05)
    reader.close()
    (began, first), (ended, last) = progress[0], progress[-1]
    return (last - first) / (ended - began)


def _p99_seconds(bench: Bench, cluster: Any, program: Program) -> float:
    """From produce to a read_committed reader. The key carries the time of sending."""
    source, sink = _fill(cluster, cluster.topic(), [{"id": "first", "text": "hello"}]), cluster.topic()
    length = LATENCY_WARM_UP_EVENTS + bench.events(20_000)
    values = map(msgspec.json.encode, islice(streams.sms(bench.messages), length))
    producer, reader = cluster.producer(**{"linger.ms": 0}), _reader(cluster, sink, from_start=True)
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
