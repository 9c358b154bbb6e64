"""Choosing the snapshot that a model is rebuilt from."""

import logging
from typing import NamedTuple

from streamnb.errors import StateError
from streamnb.state.framing import LaterFormatError
from streamnb.state.snapshot import Snapshot
from streamnb.transport.kafka.clients.protocol import Client
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.state.snapshot_topic import SnapshotTopic, StoredSnapshot
from streamnb.transport.kafka.topics import InternalTopics

log = logging.getLogger(__name__)

_RESTORE_ADVICE = "Choose a model to go on with: `streamnb model rollback` or `streamnb model import`"


class BaseSnapshot(NamedTuple):
    """The snapshot that a restore loads, and then applies the journal to."""

    stored: StoredSnapshot
    snapshot: Snapshot
    is_fallback: bool  # a newer one was damaged


def find_base_snapshot(
    client: Client, topics: InternalTopics, callbacks: ReadCallbacks
) -> BaseSnapshot | None:
    """The newest sound snapshot whose journal is whole; None for a group that has never stored anything."""
    snapshot_topic, journal = SnapshotTopic(client, topics), topics.journal_partition
    # Asked first: another replica may be starting the group just now, and its snapshot precedes its entries.
    has_entries = client.admin.offsets([journal], "latest")[journal] > 0
    listing = snapshot_topic.listing(callbacks)
    if listing.era is None and not has_entries:
        return None
    earliest, end = (client.admin.offsets([journal], query)[journal] for query in ("earliest", "latest"))
    problems: list[str] = []
    for stored in listing.current:
        offset = stored.manifest.journal_offset
        if not earliest <= offset <= end:
            problems.append(
                f"{stored.name} needs {journal.topic} from offset {offset}, and it holds {earliest} to {end}"
            )
            break
        try:
            return BaseSnapshot(stored, snapshot_topic.read(stored, callbacks), is_fallback=bool(problems))
        except LaterFormatError:
            raise
        except StateError as error:
            problems.append(f"{stored.name}: {error}")
            log.warning("passing over the snapshot %s", problems[-1])
    found = "; ".join(problems) or "there is none"
    raise StateError(f"no snapshot in {topics.snapshots} can be restored ({found}). {_RESTORE_ADVICE}")
