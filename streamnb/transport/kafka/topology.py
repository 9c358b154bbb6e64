"""The topics that a group reads and writes, and the checks on them before any record is touched."""

import logging
from collections.abc import Collection, Hashable, Iterable
from contextlib import closing
from itertools import combinations
from typing import NamedTuple

from streamnb.config import Config
from streamnb.config.kafka import KafkaSettings
from streamnb.errors import UsageError
from streamnb.transport.addresses import Address, KafkaAddress
from streamnb.transport.kafka.clients.protocol import Admin, Partition
from streamnb.transport.kafka.runtime import Runtime
from streamnb.transport.kafka.topics import InternalTopics, partitions_of, require_topic
from streamnb.transport.protocol import Start
from streamnb.transport.routing import route_roles

log = logging.getLogger(__name__)


class GroupOptions(NamedTuple):
    """What the command line says about a group: its addresses, its name and where it starts."""

    input: KafkaAddress
    output: Address
    labels: KafkaAddress | None
    dead_letter: Address | None
    group: str
    instance: str | None = None
    start: Start = "earliest"
    cache: str | None = None

    @property
    def sources(self) -> list[KafkaAddress]:
        return [self.input] if self.labels is None else [self.input, self.labels]


class SourceTopics(NamedTuple):
    """The input and labels topics as they are now."""

    partitions: frozenset[Partition]
    input_partitions: int
    replicas: int


def describe_sources(admin: Admin, options: GroupOptions) -> SourceTopics:
    descriptions = {address.topic: require_topic(admin, address) for address in options.sources}
    partitions = (
        partition for topic, each in descriptions.items() for partition in partitions_of(topic, each)
    )
    found = descriptions[options.input.topic]
    return SourceTopics(frozenset(partitions), found.partitions, found.replicas)


def prepare_topics(
    runtime: Runtime, admin: Admin, options: GroupOptions, settings: KafkaSettings
) -> str | None:
    """Create or check the internal topics. Returns a warning if any has fewer replicas than it should."""
    sources = describe_sources(admin, options)
    wanted = settings.replication_factor or max(sources.replicas, 1)  # a service may list no replicas
    found = InternalTopics.of(options.group).ensure(runtime, admin, sources.input_partitions, wanted)
    if not (fewer := [f"{topic} has {count}" for topic, count in found.items() if 0 < count < wanted]):
        return None
    standard = "`kafka.replication_factor` is" if settings.replication_factor else "the input has"
    return (
        f"the model's only copy is on too few brokers: {standard} {wanted} replicas, and {', '.join(fewer)}. "
        "Add replicas with kafka-reassign-partitions.sh, and restart"
    )


def start_offsets(admin: Admin, partitions: Collection[Partition], start: Start) -> dict[Partition, int]:
    """The offsets that `--start` stands for."""
    ends = admin.offsets(partitions, "stable")
    found = ends if start == "latest" else admin.offsets(partitions, start)
    offsets = {partition: ends[partition] if offset < 0 else offset for partition, offset in found.items()}
    history = sum(max(ends[partition] - offset, 0) for partition, offset in offsets.items())
    topics = " and ".join(sorted({partition.topic for partition in partitions}))
    log.info("beginning %s with about %s records of history", topics, f"{history:,}")
    return offsets


def local_topics(runtime: Runtime, options: GroupOptions, config: Config) -> set[Address]:
    """The addresses that are on the input's cluster, however they spell it, and so share its transactions."""
    settings = config.kafka
    roles = {
        "--input": options.input,
        "--labels": options.labels,
        "--output": options.output,
        "--dead-letter": options.dead_letter,
        **route_roles(config),
    }
    own_state = [KafkaAddress(options.input.servers, name) for name in InternalTopics.of(options.group)]
    refuse_shared_topics(
        [*(("the group's own state", each) for each in own_state), *roles.items()], settings, runtime
    )
    local: set[Address] = {
        address
        for address in roles.values()
        if isinstance(address, KafkaAddress) and _share_a_cluster(runtime, options.input, address, settings)
    }
    if options.labels is not None and options.labels not in local:
        raise UsageError(
            "--labels is on another cluster than --input; their offsets must be committed together"
        )
    return local


def refuse_shared_topics(
    roles: Iterable[tuple[str, Address | None]], settings: KafkaSettings, runtime: Runtime
) -> None:
    """Raise if one topic has two roles, even under two names of its cluster."""
    topics = [(role, address) for role, address in roles if isinstance(address, KafkaAddress)]
    for (role, address), (other_role, other) in combinations(topics, 2):
        if address.topic == other.topic and _share_a_cluster(runtime, address, other, settings):
            raise UsageError(f"{role} and {other_role} are the same topic ({address.topic})")


def _share_a_cluster(
    runtime: Runtime, one: KafkaAddress, other: KafkaAddress, settings: KafkaSettings
) -> bool:
    if set(one.servers) & set(other.servers):
        return True
    return _identity(runtime, one, settings) == _identity(runtime, other, settings)


def _identity(runtime: Runtime, address: KafkaAddress, settings: KafkaSettings) -> Hashable:
    with closing(runtime.connect(address.servers, settings)) as client:
        return client.admin.identity()
