"""The search for partitions that no replica of the group has been assigned.

A client notices added partitions only if it made the group's assignment itself. A static member that restarts
inherits the assignment without a rebalance, so from then on nobody would.
"""

import logging
from concurrent.futures import Future

from streamnb.errors import StreamnbError
from streamnb.transport.kafka.clients.protocol import Admin, Partition
from streamnb.transport.kafka.clients.settings import CLOSE_SECONDS
from streamnb.transport.kafka.runtime import Runtime
from streamnb.transport.kafka.topology import GroupOptions, describe_sources

log = logging.getLogger(__name__)

SEARCH_SECONDS = 15.0


class UnassignedPartitions:
    """Compares the sources with the group's assignment from time to time, in the background."""

    def __init__(self, runtime: Runtime, admin: Admin, options: GroupOptions) -> None:
        self._runtime, self._admin, self._options = runtime, admin, options
        self._search: Future[frozenset[Partition]] | None = None
        self._searched_at = runtime.monotonic()
        self._covered: frozenset[Partition] = frozenset()  # the sources, when all were last seen assigned

    def were_found(self) -> bool:
        """Start a search if one is due. True once for each search that has found any."""
        if self._search is None:
            if self._runtime.monotonic() - self._searched_at >= SEARCH_SECONDS:
                self._search = self._runtime.spawn(self._find)
            return False
        if not self._search.done():
            return False
        found, self._search, self._searched_at = self._search.result(), None, self._runtime.monotonic()
        if found:
            log.info("no replica has %s: asking for a rebalance", ", ".join(map(str, sorted(found))))
        return bool(found)

    def close(self) -> None:
        """Wait for a search, which uses the admin client."""
        if self._search is not None:
            self._runtime.wait(self._search, CLOSE_SECONDS)

    def _find(self) -> frozenset[Partition]:
        try:
            partitions = describe_sources(self._admin, self._options).partitions
            if partitions == self._covered:  # librdkafka can crash on this question while a broker fails
                return frozenset()
            assigned = self._admin.assigned(self._options.group)
        except StreamnbError as error:
            log.warning("looking for added partitions is put off: %s", error)
            return frozenset()
        if assigned is not None and partitions <= assigned:
            self._covered = partitions
        return frozenset() if assigned is None else partitions - assigned
