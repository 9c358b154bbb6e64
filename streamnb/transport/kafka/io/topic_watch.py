"""Noticing a topic that was deleted and made again. Only its id tells it from the old one."""

import math
from collections.abc import Collection, Mapping
from concurrent.futures import Future

from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Admin, TopicDescription
from streamnb.transport.kafka.runtime import Runtime

CHECK_EVERY_SECONDS = 5.0

Descriptions = Mapping[str, TopicDescription | None]


def describe_all(admin: Admin, topics: Collection[str]) -> Descriptions:
    return {topic: admin.describe(topic) for topic in topics}


def is_replaced(known_id: int, found_id: int) -> bool:
    """Brokers before 2.8 have no ids, which is given as 0."""
    return bool(known_id and found_id and known_id != found_id)


class TopicWatch:
    """Some topics' descriptions, fetched again in the background every few seconds."""

    def __init__(self, runtime: Runtime, admin: Admin, topics: Collection[str]) -> None:
        self._runtime, self._admin, self._topics = runtime, admin, topics
        self._asking: Future[Descriptions] | None = None
        self._asked_at = runtime.monotonic()
        self.known_at = -math.inf  # when the last answer was asked for

    @property
    def unanswered_seconds(self) -> float:
        return 0 if self._asking is None else self._runtime.monotonic() - self._asked_at

    def poll(self, wanted_since: float = -math.inf, wait_seconds: float = 0) -> Descriptions:
        """Return an answer that has come, or nothing. One older than `wanted_since` is followed at once."""
        now, is_wanted = self._runtime.monotonic(), self.known_at < wanted_since
        if self._asking is None and (is_wanted or now - self._asked_at >= CHECK_EVERY_SECONDS):
            self._asked_at = now
            self._asking = self._runtime.spawn(lambda: describe_all(self._admin, self._topics))
        if self._asking is not None and is_wanted and wait_seconds:
            self._runtime.wait(self._asking, wait_seconds)
        if self._asking is None or not self._asking.done():
            return {}
        asked, self._asking = self._asking, None
        try:
            found = asked.result()
        except ClientError:  # an outage, which the reads and the commits report
            return {}
        if all(found.values()):
            self.known_at = self._asked_at
        return found
