"""Topics, offsets and groups, through confluent-kafka."""

from collections.abc import Collection, Hashable, Mapping
from concurrent.futures import Future, wait
from typing import Any

from confluent_kafka import (
    ConsumerGroupState,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from streamnb.transport.kafka.clients.confluent.calls import GRACE_SECONDS, attempt
from streamnb.transport.kafka.clients.failures import NO_ANSWER, ClientError, failure
from streamnb.transport.kafka.clients.offsets import check_listed
from streamnb.transport.kafka.clients.protocol import TOPIC_ID_BITS, OffsetQuery, Partition, TopicDescription
from streamnb.transport.kafka.clients.settings import milliseconds

_LONGEST_SECONDS = 3600


class ConfluentAdmin:
    """The `Admin` on confluent-kafka."""

    def __init__(self, admin: AdminClient, timeout_seconds: float) -> None:
        self._admin = admin
        self._timeout: dict[str, Any] = {"request_timeout": timeout_seconds}

    def identity(self) -> Hashable:
        cluster = self._answer("describe the cluster", self._admin.describe_cluster(**self._timeout))
        return cluster.cluster_id, frozenset((node.host, node.port) for node in cluster.nodes)

    def describe(self, topic: str) -> TopicDescription | None:
        [asked] = self._admin.describe_topics(TopicCollection([topic]), **self._timeout).values()
        found = self._answer(f"describe the topic {topic}", asked, KafkaError.UNKNOWN_TOPIC_OR_PART)
        if not found:
            return None
        topic_id = found.topic_id.get_least_significant_bits() % 2**TOPIC_ID_BITS if found.topic_id else 0
        return TopicDescription(len(found.partitions), len(found.partitions[0].replicas), topic_id)

    def settings(self, topic: str) -> dict[str, str]:
        [asked] = self._admin.describe_configs(
            [ConfigResource(ResourceType.TOPIC, topic)], **self._timeout
        ).values()
        found = self._answer(f"read the settings of {topic}", asked, KafkaError.TOPIC_AUTHORIZATION_FAILED)
        return {name: entry.value for name, entry in (found or {}).items()}

    def create(self, topic: str, partitions: int, settings: Mapping[str, str], replicas: int = -1) -> None:
        request = [NewTopic(topic, partitions, replicas, config=dict(settings))]
        [asked] = self._admin.create_topics(request, **self._timeout).values()
        self._answer(f"create the topic {topic}", asked, KafkaError.TOPIC_ALREADY_EXISTS)

    def offsets(self, partitions: Collection[Partition], query: OffsetQuery) -> dict[Partition, int]:
        if not partitions:
            return {}
        try:
            return self._offsets(partitions, query)
        except ClientError:
            # After a leader has changed, the library would go by what it has cached for over a minute.
            with attempt("list offsets"):
                for topic in {partition.topic for partition in partitions}:
                    self._admin.list_topics(topic, self._timeout["request_timeout"])
            return self._offsets(partitions, query)

    def delete_before(self, offsets: Mapping[Partition, int]) -> None:
        request = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        for asked in self._admin.delete_records(request, **self._timeout).values():
            self._answer("delete old records", asked)

    def members(self, group: str) -> int:
        found = self._describe_group(group)
        return len(found.members) if found else 0

    def committed_partitions(self, group: str) -> frozenset[Partition]:
        request = [ConsumerGroupTopicPartitions(group)]  # its timeout is as in `_describe_group`
        [asked] = self._admin.list_consumer_group_offsets(request, request_timeout=_LONGEST_SECONDS).values()
        found = self._answer(f"list the offsets of {group}", asked)
        return frozenset(Partition(each.topic, each.partition) for each in found.topic_partitions)

    def assigned(self, group: str) -> frozenset[Partition] | None:
        found = self._describe_group(group)
        if not found or found.state != ConsumerGroupState.STABLE:
            return None
        entries = (entry for member in found.members for entry in member.assignment.topic_partitions)
        return frozenset(Partition(entry.topic, entry.partition) for entry in entries)

    def member_id(self, group: str, instance: str) -> str | None:
        found = self._describe_group(group)
        members = found.members if found else ()
        return next((each.member_id for each in members if each.group_instance_id == instance), None)

    def _describe_group(self, group: str) -> Any:
        # librdkafka aborts the process if the coordinator turns up after this request's timeout (its issue
        # 4605). So the request is given the longest that it allows, and `_answer` stops waiting for it.
        [asked] = self._admin.describe_consumer_groups([group], request_timeout=_LONGEST_SECONDS).values()
        return self._answer(f"describe the group {group}", asked, KafkaError.GROUP_ID_NOT_FOUND)

    def _offsets(self, partitions: Collection[Partition], query: OffsetQuery) -> dict[Partition, int]:
        request = {TopicPartition(*partition): _spec(query) for partition in partitions}
        isolation = IsolationLevel.READ_COMMITTED if query == "stable" else IsolationLevel.READ_UNCOMMITTED
        answers = self._admin.list_offsets(request, isolation_level=isolation, **self._timeout)
        found = {
            Partition(key.topic, key.partition): self._answer("list offsets", asked).offset
            for key, asked in answers.items()
        }
        check_listed(found, partitions, query)  # here too, since it calls for fresh metadata
        return found

    def _answer(self, doing: str, asked: Future[Any], tolerated: int | None = None) -> Any:
        """The result, or None for the error that is tolerated."""
        with attempt(doing):
            # The library does not always keep to its own timeout.
            if not wait([asked], self._timeout["request_timeout"] + GRACE_SECONDS).done:
                raise failure(doing, NO_ANSWER)
            error = asked.exception()
            self._admin.poll(0)  # or its log lines and errors would pile up
            if isinstance(error, KafkaException) and error.args[0].code() == tolerated:
                return None
            return asked.result()


def _spec(query: OffsetQuery) -> Any:
    specs: Any = OffsetSpec  # its methods are untyped
    if isinstance(query, str):
        return specs.earliest() if query == "earliest" else specs.latest()
    return specs.for_timestamp(milliseconds(query))
