"""Checks that an offset is a real one.

While a leader changes, a library may answer with an invalid offset (librdkafka's is -1001), or leave a
partition out, and raise nothing. Taken for the end of a changelog, that would restore a part of the state.
"""

from collections.abc import Collection, Mapping

from streamnb.transport.kafka.clients.failures import ClientError
from streamnb.transport.kafka.clients.protocol import AFTER_LAST_RECORD, OffsetQuery, Partition


def check_offset(doing: str, where: object, offset: int | None) -> None:
    """Raise a retriable error unless the offset is a real one."""
    if offset is None or offset < 0:
        raise ClientError(f"cannot {doing}: no valid offset for {where}, as when its leader is changing")


def check_listed(found: Mapping[Partition, int], asked: Collection[Partition], query: OffsetQuery) -> None:
    """Raise a retriable error unless each partition that was asked about has a valid answer."""
    for partition in asked:
        if isinstance(query, str) or found.get(partition) != AFTER_LAST_RECORD:
            check_offset("list offsets", partition, found.get(partition))
