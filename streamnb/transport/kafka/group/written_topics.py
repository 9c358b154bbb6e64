"""The watch on the topics that a replica writes, in case one is deleted and made again."""

import logging
from collections.abc import Collection

from streamnb.errors import StreamnbError
from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Admin
from streamnb.transport.kafka.io.topic_watch import TopicWatch, describe_all, is_replaced
from streamnb.transport.kafka.runtime import Runtime
from streamnb.transport.kafka.topics import InternalTopics

log = logging.getLogger(__name__)


class WrittenTopics:
    """The internal and the output topics, as they were last seen."""

    def __init__(
        self, runtime: Runtime, admin: Admin, internal: InternalTopics, outputs: Collection[str]
    ) -> None:
        self._internal = internal
        self._known = dict(describe_all(admin, [*internal, *outputs]))
        self._watch = TopicWatch(runtime, admin, list(self._known))

    def check(self) -> None:
        """A new output is only logged. For a new internal topic, a restore finds out how to go on."""
        for topic, found in self._watch.poll().items():
            known = self._known[topic]
            if found is None and topic in self._internal:
                raise ClientError(f"the topic {topic}, which holds the group's state, no longer exists")
            if found is None or known is None or not is_replaced(known.topic_id, found.topic_id):
                continue
            self._known[topic], change = found, f"the topic {topic} was deleted and made again"
            if topic in self._internal:
                raise ClientError(change)
            if found.partitions < known.partitions:
                raise StreamnbError(f"{change}, with fewer partitions. A restart goes on with those")
            log.warning("%s; what had been published to it is not published again", change)
