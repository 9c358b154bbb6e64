"""The ids of a group's topics, which each checkpoint keeps: its offsets mean nothing in others."""

import zlib
from collections.abc import Collection

from streamnb.errors import StateError
from streamnb.transport.addresses import KafkaAddress
from streamnb.transport.kafka.clients.protocol import Admin
from streamnb.transport.kafka.io.topic_watch import is_replaced
from streamnb.transport.kafka.state.formats import SourceCheckpoint
from streamnb.transport.kafka.topics import InternalTopics, require_topic
from streamnb.transport.kafka.topology import GroupOptions


class TopicIds:
    """The ids that the sources and the internal topics have now."""

    def __init__(self, admin: Admin, options: GroupOptions) -> None:
        self._options, self._internal = options, InternalTopics.of(options.group)
        addresses = [
            *options.sources,
            *(KafkaAddress(options.input.servers, name) for name in self._internal),
        ]
        self.by_name = {each.topic: require_topic(admin, each).topic_id for each in addresses}
        self.stored = {_checksum(name): found for name, found in self.by_name.items() if found}

    def has_replaced(self, topic: str, checkpoint: object) -> bool:
        """Whether the topic is another than when this checkpoint, if it is one, was written."""
        known = checkpoint.topic_ids if isinstance(checkpoint, SourceCheckpoint) else {}
        return is_replaced(known.get(_checksum(topic), 0), self.by_name[topic])

    def check_internal(self, checkpoints: Collection[object]) -> None:
        lost = [name for name in self._internal if any(self.has_replaced(name, each) for each in checkpoints)]
        if lost:
            raise StateError(
                f"the group's state in {' and '.join(lost)} is lost: the topic was deleted and made again. "
                "To go on with what is left: kafka-consumer-groups.sh --reset-offsets --all-topics "
                f"--to-current --group {self._options.group} --execute. "
                "`streamnb model import` puts back a model that was exported"
            )

    def input_error(self) -> StateError:
        topic = self._options.input.topic
        return StateError(
            f"the topic {topic} was deleted and made again, so the group's offsets do not apply to it. "
            "To read it from its start, with the model kept: kafka-consumer-groups.sh --reset-offsets "
            f"--topic {topic} --to-earliest --group {self._options.group} --execute"
        )


def _checksum(name: str) -> int:
    """What stands for a name, since an offset's metadata has little room."""
    return zlib.crc32(name.encode())
