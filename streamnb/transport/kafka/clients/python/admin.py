"""Topics, offsets and groups, through kafka-python."""

from collections.abc import Collection, Hashable, Mapping
from functools import partial
from typing import Any
from uuid import UUID

from kafka import TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.protocol.consumer import OffsetSpec

from streamnb.transport.kafka.clients.failures import failure
from streamnb.transport.kafka.clients.protocol import TOPIC_ID_BITS, OffsetQuery, Partition, TopicDescription
from streamnb.transport.kafka.clients.python.calls import within
from streamnb.transport.kafka.clients.settings import milliseconds

_OFFSET_SPECS = {"earliest": OffsetSpec.EARLIEST, "latest": OffsetSpec.LATEST, "stable": OffsetSpec.LATEST}


class PythonAdmin:
    """The `Admin` on kafka-python."""

    def __init__(self, admin: Any, timeout_seconds: float) -> None:
        self._admin = admin
        self._seconds = timeout_seconds

    def identity(self) -> Hashable:
        # From the metadata, since the library's `describe_cluster` fails on Kafka 2.8 to 3.6.
        ask = partial(self._admin._manager.run, self._admin._get_cluster_metadata, [])
        cluster = within(self._seconds, "describe the cluster", ask)
        return cluster["cluster_id"], frozenset((node["host"], node["port"]) for node in cluster["brokers"])

    def describe(self, topic: str) -> TopicDescription | None:
        doing = f"describe the topic {topic}"
        [found] = within(self._seconds, doing, lambda: self._admin.describe_topics([topic]))
        if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
            return None
        _check(doing, found["error_code"])
        topic_id = UUID(found["topic_id"]).int % 2**TOPIC_ID_BITS if found.get("topic_id") else 0
        return TopicDescription(
            len(found["partitions"]), len(found["partitions"][0]["replica_nodes"]), topic_id
        )

    def settings(self, topic: str) -> dict[str, str]:
        resources = [ConfigResource(ConfigResourceType.TOPIC, topic)]
        doing = f"read the settings of {topic}"
        found = within(self._seconds, doing, lambda: self._admin.describe_configs(resources, False, "all"))
        return {name: entry["value"] for name, entry in found["topic"][topic].items()}

    def create(self, topic: str, partitions: int, settings: Mapping[str, str], replicas: int = -1) -> None:
        request = {topic: {"num_partitions": partitions, "replication_factor": replicas, "configs": settings}}
        doing = f"create the topic {topic}"
        answer = within(self._seconds, doing, lambda: self._admin.create_topics(request, raise_errors=False))
        [result] = answer["topics"]
        if result["error_code"] != errors.TopicAlreadyExistsError.errno:
            _check(doing, result["error_code"], result["error_message"])

    def offsets(self, partitions: Collection[Partition], query: OffsetQuery) -> dict[Partition, int]:
        spec = _OFFSET_SPECS[query] if isinstance(query, str) else milliseconds(query)
        request = {TopicPartition(*partition): spec for partition in partitions}
        isolation = "read_committed" if query == "stable" else "read_uncommitted"
        if not request:
            return {}
        found = within(
            self._seconds, "list offsets", lambda: self._admin.list_partition_offsets(request, isolation)
        )
        return {Partition(*partition): answer.offset for partition, answer in found.items()}

    def delete_before(self, offsets: Mapping[Partition, int]) -> None:
        request = {TopicPartition(*partition): offset for partition, offset in offsets.items()}
        within(self._seconds, "delete old records", lambda: self._admin.delete_records(request))

    def members(self, group: str) -> int:
        return len(self._describe_group(group)["members"])

    def committed_partitions(self, group: str) -> frozenset[Partition]:
        found = within(
            self._seconds, f"list the offsets of {group}", lambda: self._admin.list_group_offsets(group)
        )
        return frozenset(Partition(*key) for key in found[group])

    def assigned(self, group: str) -> frozenset[Partition] | None:
        found = self._describe_group(group)
        if found["group_state"] != "Stable":
            return None
        assignments = filter(None, (member["member_assignment"] for member in found["members"]))
        entries = (entry for each in assignments for entry in each["assigned_partitions"])
        return frozenset(
            Partition(each["topic"], number) for each in entries for number in each["partitions"]
        )

    def close(self) -> None:
        self._admin.close()

    def _describe_group(self, group: str) -> Any:
        doing = f"describe the group {group}"
        self._admin._manager.cluster._coordinators.clear()  # or it would ask a former coordinator for ever
        found = within(self._seconds, doing, lambda: self._admin.describe_groups([group]))[group]
        if found["error"] and errors.GroupIdNotFoundError.__name__ not in found["error"]:
            raise failure(doing, found["error"])
        return found


def _check(doing: str, error_code: int, message: str | None = None) -> None:
    if error_code:
        raise failure(doing, f"{errors.for_code(error_code).__name__} {message or ''}".strip())
