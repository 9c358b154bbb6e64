"""The programs that the Kafka measurements run, and the topics that they read and write."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.speed import streams
from benchmarks.speed.bench import QUIET, Bench, Command, peer, streamnb_of
from tests.kafka.cluster import Record

Program = Callable[[str, str], Command]  # from the input topic and the output topic

TIMEOUT_SECONDS = 600


def daemon(
    bench: Bench,
    cluster: Any,
    client: str,
    settings: str = "",
    labels: str | None = None,
    python: Path | None = None,
) -> Program:
    """The daemon, from this environment or from that of `python`."""
    streamnb = streamnb_of(python)

    def command(source: str, sink: str) -> Command:
        config = bench.write(f"{sink}.toml", f'{settings}[kafka]\nclient = "{client}"\n')
        places = ["--input", cluster.url(source), "--output", cluster.url(sink), "--http", "127.0.0.1:0"]
        if labels is not None:
            places += ["--labels", cluster.url(labels)]
        return [*streamnb, "run", *places, "--group", sink, "--instance", "only", "--config", config, *QUIET]

    return command


def peer_loop(cluster: Any, name: str) -> Program:
    return partial(peer, "kafka_peers", name, cluster.servers)


def fill(cluster: Any, topic: str, events: Iterable[streams.Event]) -> str:
    cluster.produce(topic, (Record(msgspec.json.encode(event), event["id"]) for event in events))
    return topic


def open_reader(cluster: Any, topic: str, from_start: bool) -> Consumer:
    settings = {"group.id": "unused", "enable.auto.commit": False, "isolation.level": "read_committed"}
    reader = Consumer(cluster.settings | settings)
    start = OFFSET_BEGINNING if from_start else reader.get_watermark_offsets(TopicPartition(topic, 0))[1]
    reader.assign([TopicPartition(topic, 0, start)])
    return reader
