"""The check that fetched records come from the topics that the offsets belong to."""

import math
from collections.abc import Collection, Mapping

from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import Admin, Partition
from streamnb.transport.kafka.io.topic_watch import TopicWatch, is_replaced
from streamnb.transport.kafka.outage import OutageDeadline
from streamnb.transport.kafka.runtime import Runtime

QUIET_SECONDS = 0.2  # less than it takes to delete a topic, make it, and fill it up to an old offset
HOLD_SECONDS = 3.0  # so that one silent broker does not stop the others' records. The answer still counts.
_WAIT_SECONDS = 1.0  # of one check, so that the loop turns
_ABSENT_RETRY_SECONDS = 0.25


class SourceIdentity:
    """The ids of a feed's topics.

    A client that finds records at its offset in a new topic just reads on. So records that come after a
    topic has been quiet are held until its id has been seen again. A steady flow waits for nothing.
    """

    def __init__(
        self, runtime: Runtime, admin: Admin, ids: Mapping[str, int], outage: OutageDeadline
    ) -> None:
        self._runtime, self._ids, self._outage = runtime, ids, outage
        self._watch = TopicWatch(runtime, admin, ids)
        self._fetched_at = dict.fromkeys(ids, -math.inf)
        self._doubted_at = -math.inf

    @property
    def is_in_doubt(self) -> bool:
        return self._watch.known_at < self._doubted_at and self._watch.unanswered_seconds < HOLD_SECONDS

    def fetched(self, partitions: Collection[Partition]) -> None:
        now = self._runtime.monotonic()
        for topic in {partition.topic for partition in partitions}:
            if now - self._fetched_at[topic] > QUIET_SECONDS:
                self._doubted_at = now
            self._fetched_at[topic] = now

    def check(self) -> None:
        """Raise if a topic is a new one. A restore then finds out how to go on."""
        answer = self._watch.poll(self._doubted_at, _WAIT_SECONDS if self.is_in_doubt else 0)
        for topic, found in answer.items():
            if found is None:  # or the broker that was asked has yet to learn of it
                self._outage.record_failure(f"the topic {topic} no longer exists")
                self._doubted_at = self._runtime.monotonic()
                self._runtime.sleep(_ABSENT_RETRY_SECONDS)
            elif is_replaced(self._ids[topic], found.topic_id):
                raise ClientError(f"the topic {topic} was deleted and made again")
