"""The rate on Avro and Protobuf records beside that on the same events as JSON, from Kafka to Kafka."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice

from benchmarks.speed import streams
from benchmarks.speed.bench import Bench, Row, versus
from benchmarks.speed.kafka import commit_rate
from benchmarks.speed.kafka_programs import daemon, fill, peer_loop
from tests.kafka.broker import running_cluster
from tests.registry.server import StandInRegistry
from tests.registry.writers import sms_writers

EVENTS = 500_000
CLIENTS = ("kafka-python", "confluent")


def registry_formats(bench: Bench) -> Iterator[Row]:
    """Every event has its label, and the schema changes half-way."""
    length = bench.events(EVENTS)
    with running_cluster() as cluster, closing(StandInRegistry()) as registry:
        events = list(islice(streams.sms(bench.messages), length))
        topics = {"JSON": fill(cluster, cluster.topic(), events)}
        for name in ("Avro", "Protobuf"):
            topics[name], writers = cluster.topic(), sms_writers(registry, name.lower())
            records = (writers[2 * n // length](event, key=event["id"]) for n, event in enumerate(events))
            cluster.produce(topics[name], records)
        commit_rate(cluster, peer_loop(cluster, "confluent"), topics["JSON"], length)  # warms the broker
        for client in CLIENTS:
            measurements = {}
            for name, topic in topics.items():
                settings = "" if name == "JSON" else f'[registry]\nurl = "{registry.url}"\n'
                program = daemon(bench, cluster, client, settings)
                measurements[name] = partial(commit_rate, cluster, program, topic, length)
            rates = bench.interleaved_medians(measurements)
            as_json = rates.pop("JSON")
            yield from (
                versus(f"{name} with {client}", rate, "JSON", as_json) for name, rate in rates.items()
            )
