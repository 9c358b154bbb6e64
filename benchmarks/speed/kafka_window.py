"""A long window on Kafka: its size, a restart on its own cache, and a rebuild without one."""

import shutil
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.speed import streams
from benchmarks.speed.bench import Bench, Row
from benchmarks.speed.kafka_programs import daemon
from benchmarks.speed.kafka_traffic import Traffic, topic_bytes
from benchmarks.speed.watched import OLDEST_EVENTS, Watched, wait_until, watching
from benchmarks.speed.window import size_rows
from tests.kafka.broker import running_cluster

PARTITIONS = 4

_SESSION_SECONDS = 11  # for the killed member to leave the group, which another client would wait for


def long_window(bench: Bench) -> Iterator[Row]:
    events, cache = bench.events(20_000_000), bench.folder / "cache"
    work = f"{events:,} SMS-sized events with `--cache`"
    with running_cluster() as cluster:
        traffic = Traffic(cluster, streams.unrepeated(bench.messages), PARTITIONS)
        sink = cluster.topic(partitions=PARTITIONS)

        def command(client: str) -> list[str]:
            program = daemon(bench, cluster, client, labels=traffic.labels)
            return [*map(str, program(traffic.source, sink)), "--cache", str(cache)]

        with watching(command("confluent")) as first:
            traffic.send_backlog(events)
            wait_until(lambda: first.metric("predictions_total") >= events)
            yield from size_rows(work, first, cache)
        pending_bytes = topic_bytes(cluster, f"{sink}.streamnb.pending")
        yield Row(f"{work}: `pending` for each", f"{pending_bytes / events:,.0f} bytes")

        def restart(client: str) -> float:
            traffic.send_now([{"id": f"next-{traffic.events}", "text": "hello"}])
            with watching(command(client)) as again:
                return _seconds_to_score(again)

        seconds = bench.interleaved_medians({"restart": lambda: restart("confluent")})["restart"]
        yield Row(f"{work}: restart after `kill -9`", f"{seconds:.1f} s")
        oldest = streams.oldest_ids(2 * OLDEST_EVENTS)
        for client, ids in (("confluent", oldest[::2]), ("kafka-python", oldest[1::2])):
            shutil.rmtree(cache)
            time.sleep(_SESSION_SECONDS)
            traffic.send_now([{"id": f"next-{traffic.events}", "text": "hello"}])
            with watching(command(client)) as rebuilt:
                seconds, rebuild = _seconds_to_score(rebuilt), f"{work}, rebuilt with {client}"
                yield Row(rebuild, f"{seconds:.1f} s", result=f"{events / seconds:,.0f}/s")
                labels = [{"id": each, "label": "ham"} for each in ids]
                yield rebuilt.oldest_labels_row(rebuild, partial(traffic.send_now, labels))
                yield Row(f"{rebuild}: peak", f"{rebuilt.peak_bytes / 1e6:.0f} MB resident")


def _seconds_to_score(started: Watched) -> float:
    """From a start just made to the first committed prediction."""
    began = time.perf_counter()
    wait_until(lambda: started.metric("predictions_total"), every_seconds=0.2)
    return time.perf_counter() - began
