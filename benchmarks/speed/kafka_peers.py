"""Loops to set beside the daemon: `python -m benchmarks.speed.kafka_peers NAME SERVERS INPUT OUTPUT`."""

import gc
import sys
from typing import Any

from benchmarks.speed.file_peers import river_scorer
from streamnb.transport.kafka.clients import settings as tuning

ANSWER = (
    b'{"id":"sms-123456","prediction":"ham","probability":0.9987654321098765,'
    b'"probabilities":{"ham":0.9987654321098765,"spam":0.0012345678901235},"status":"ok","learned":123456}'
)
BATCH_RECORDS = 10_000


def textbook(servers: str, source: str, sink: str) -> None:
    """kafka-python and river, a record at a time, without transactions."""
    from kafka import KafkaConsumer, KafkaProducer

    score = river_scorer()
    consumer = KafkaConsumer(source, bootstrap_servers=servers, group_id=sink, auto_offset_reset="earliest")
    producer = KafkaProducer(bootstrap_servers=servers)
    for record in consumer:
        producer.send(sink, score(record.value), key=record.key)


def bare_kafka_python(servers: str, source: str, sink: str) -> None:
    """Read, write a fixed answer, commit."""
    from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

    shared: dict[str, Any] = {"bootstrap_servers": servers, "metrics_enabled": False}
    shared["retry_backoff_ms"] = tuning.RETRY_BACKOFF_MS
    consumer = KafkaConsumer(
        source,
        group_id=sink,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
        max_poll_records=BATCH_RECORDS,
        fetch_max_wait_ms=tuning.FETCH_WAIT_MS,
        **shared,
    )
    producer = KafkaProducer(
        transactional_id=sink, linger_ms=tuning.LINGER_MS, batch_size=tuning.PRODUCER_BATCH_BYTES, **shared
    )
    producer.init_transactions()
    while True:
        if fetched := consumer.poll(1000):
            group = consumer.group_metadata()
            producer.begin_transaction()
            for place, records in fetched.items():
                for record in records:
                    producer.send(sink, ANSWER, key=record.key, partition=place.partition)
            producer.flush()
            offsets = {place: OffsetAndMetadata(records[-1].offset + 1) for place, records in fetched.items()}
            producer.send_offsets_to_transaction(offsets, group)
            producer.commit_transaction()


def bare_confluent(servers: str, source: str, sink: str) -> None:
    from confluent_kafka import Consumer, Producer

    shared: dict[str, Any] = {"bootstrap.servers": servers, "retry.backoff.ms": 10, "log_level": 0}
    reading = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"group.id": sink, **reading, **shared})
    consumer.subscribe([source])
    writing = {"linger.ms": tuning.LINGER_MS, "batch.size": tuning.PRODUCER_BATCH_BYTES}
    producer = Producer({"transactional.id": sink, "delivery.report.only.error": True, **writing, **shared})
    producer.init_transactions()
    producer.list_topics(sink)
    while True:
        if first := consumer.poll(1):
            producer.begin_transaction()
            for record in [first, *consumer.consume(BATCH_RECORDS, 0)]:
                producer.produce(sink, ANSWER, record.key(), record.partition() or 0)
            producer.flush()
            offsets = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            producer.commit_transaction()


if __name__ == "__main__":
    name, *places = sys.argv[1:]
    if name != "textbook":
        gc.set_threshold(100_000)  # as the daemon does
    {"textbook": textbook, "kafka-python": bare_kafka_python, "confluent": bare_confluent}[name](*places)
