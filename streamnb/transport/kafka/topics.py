"""A group's internal topics: their names, their settings, and making sure that they are there."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streamnb.errors import StreamnbError, UsageError
from streamnb.transport.addresses import KafkaAddress
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Admin, Partition, TopicDescription
from streamnb.transport.kafka.outage import retry_until_ready
from streamnb.transport.kafka.runtime import Runtime

log = logging.getLogger(__name__)

RECORD_BYTES = 1_000_000  # the most that an internal record takes, just under a broker's default limit
DEFAULT_MESSAGE_BYTES = 1_048_588  # a broker's default, assumed where a topic's settings may not be read
RECORD_OVERHEAD_BYTES = 128  # a batch's header and a record's, rounded up

_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,200}")

# We trim these two ourselves. Only whole segments leave the disk, so a write closes one after six hours.
_TRIMMED = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "segment.ms": "21600000",
    "max.message.bytes": str(DEFAULT_MESSAGE_BYTES),
}
_COMPACTED = {
    "cleanup.policy": "compact",
    "max.compaction.lag.ms": "21600000",
    "max.message.bytes": str(DEFAULT_MESSAGE_BYTES),
}
# These only bound how long deleted records stay on a broker's disk, and some managed clusters refuse them.
_OPTIONAL_SETTINGS = ("segment.ms", "max.compaction.lag.ms")
_REFUSED_SETTING = re.compile(r"invalid.?(config|request)|policy.?violation", re.I)
_REFUSED_REPLICAS = re.compile(r"replication.?factor", re.I)  # by its own error code, or in a policy's words
USUAL_REPLICAS = (3, 2, 1)  # tried in turn where there is no input to go by


def check_name(flag: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UsageError(f"{flag} {name!r} must have from 1 to 200 of A-Z a-z 0-9 . _ -")


class InternalTopics(NamedTuple):
    """The names of a group's three internal topics."""

    pending: str
    journal: str
    snapshots: str

    @classmethod
    def of(cls, group: str) -> "InternalTopics":
        """The topics of the group with this name.

        >>> InternalTopics.of("spam").journal
        'spam.streamnb.journal'
        """
        check_name("--group", group)
        return cls(*(f"{group}.streamnb.{name}" for name in cls._fields))

    @property
    def journal_partition(self) -> Partition:
        return Partition(self.journal, 0)

    @property
    def manifests(self) -> Partition:
        return Partition(self.snapshots, 0)

    @property
    def chunks(self) -> Partition:
        return Partition(self.snapshots, 1)

    def ensure(
        self, runtime: Runtime, admin: Admin, shards: int | None, replicas: int | None = None
    ) -> dict[str, int]:
        """Create or check them, and return the replication factor of each.

        With no `shards`, pending is left out. With no `replicas`, they get three, or one on each broker.
        """
        choices = USUAL_REPLICAS if replicas is None else (replicas,)
        wanted = [_Topic(self.journal, 1, _TRIMMED), _Topic(self.snapshots, 2, _COMPACTED)]
        if shards is not None:
            wanted.append(_Topic(self.pending, shards, _TRIMMED, may_have_fewer=True))
        absent = [topic for topic in wanted if admin.describe(topic.name) is None]
        try:
            for topic in absent:
                topic.create(admin, choices)
        except StreamnbError as error:
            commands = "".join(f"\n  {topic.command(choices[0])}" for topic in absent)
            remedy = "Have these created"
            if _REFUSED_REPLICAS.search(str(error)):
                remedy = "Set `kafka.replication_factor` to what the cluster allows, or have these created"
            raise StreamnbError(f"{error}. {remedy}, and start again:{commands}") from None
        return {topic.name: topic.check(runtime, admin).replicas for topic in wanted}


class _Topic(NamedTuple):
    """An internal topic as it should be."""

    name: str
    partitions: int
    settings: Mapping[str, str]
    may_have_fewer: bool = False  # partitions, if it exists

    def create(self, admin: Admin, choices: Sequence[int]) -> None:
        """Create it with the first of these replication factors that the cluster allows."""
        try:
            admin.create(self.name, self.partitions, self.settings, choices[0])
        except StreamnbError as error:
            needed = {key: value for key, value in self.settings.items() if key not in _OPTIONAL_SETTINGS}
            if _REFUSED_REPLICAS.search(str(error)):
                if not choices[1:]:
                    raise
                self.create(admin, choices[1:])
            elif _REFUSED_SETTING.search(str(error)) and needed != self.settings:
                self._replace(settings=needed).create(admin, choices)
                log.warning(
                    "%s goes without %s, which the cluster refuses, so deleted records may stay longer on "
                    "the brokers' disks (%s)",
                    self.name,
                    ", ".join(sorted(self.settings.keys() - needed)),
                    error,
                )
            else:
                raise
        else:
            log.info("created the topic %s with a replication factor of %d", self.name, choices[0])

    def command(self, replicas: int) -> str:
        settings = " ".join(f"--config {key}={value}" for key, value in self.settings.items())
        return (
            f"kafka-topics.sh --create --topic {self.name} --partitions {self.partitions} "
            f"--replication-factor {replicas} {settings}"
        )

    def check(self, runtime: Runtime, admin: Admin) -> TopicDescription:
        description = retry_until_ready(runtime, lambda: _with_leaders(admin, self.name))
        if description.partitions < self.partitions and not self.may_have_fewer:
            raise UsageError(
                f"the topic {self.name} has {description.partitions} partitions and needs {self.partitions}. "
                f"To go on: kafka-topics.sh --alter --topic {self.name} --partitions {self.partitions}"
            )
        for key, value in admin.settings(self.name).items():
            self._check_setting(key, value)
        return description

    def _check_setting(self, key: str, value: str) -> None:
        wanted = self.settings.get(key, value)
        if key.startswith("retention.") and value != wanted:
            log.warning(
                "%s has %s=%s and not %s, so Kafka may delete state in use", self.name, key, value, wanted
            )
        too_small = key == "max.message.bytes" and int(value) < RECORD_BYTES
        if too_small or (key == "cleanup.policy" and value != wanted):
            raise UsageError(
                f"the topic {self.name} has {key}={value}. To mend it: "
                f"kafka-configs.sh --alter --topic {self.name} --add-config {key}={wanted}"
            )


def _with_leaders(admin: Admin, topic: str) -> TopicDescription:
    if (description := admin.describe(topic)) is None:
        raise ClientError(f"the topic {topic} was created, but has not appeared")
    admin.offsets(partitions_of(topic, description), "latest")
    return description


def require_topic(admin: Admin, address: KafkaAddress) -> TopicDescription:
    if (description := admin.describe(address.topic)) is None:
        raise UsageError(f"the topic {address.topic} does not exist on {','.join(address.servers)}")
    return description


def partitions_of(topic: str, description: TopicDescription) -> list[Partition]:
    return [Partition(topic, number) for number in range(description.partitions)]


def message_limit_bytes(admin: Admin, topic: str) -> int:
    return int(admin.settings(topic).get("max.message.bytes", DEFAULT_MESSAGE_BYTES))
