"""Choosing the snapshot that a model is rebuilt from."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from streamnb.config import Config, class_key
from streamnb.errors import StateError, UsageError
from streamnb.model.description import check_fit, read_description
from streamnb.model.spec import sensor_specs
from streamnb.state.framing import LaterFormatError
from streamnb.state.snapshot import Snapshot, restore_model, take_snapshot
from streamnb.transport.kafka.clients.protocol import Client
from streamnb.transport.kafka.outage import ReadCallbacks
from streamnb.transport.kafka.state.replica_settings import SensorIds, config_sensor_ids, snapshot_sensor_ids
from streamnb.transport.kafka.state.snapshot_topic import SnapshotTopic, StoredSnapshot
from streamnb.transport.kafka.topics import InternalTopics

log = logging.getLogger(__name__)

_RESTORE_ADVICE = "Choose a model to go on with: `streamnb model rollback` or `streamnb model import`"


class BaseSnapshot(NamedTuple):
    """The snapshot that a restore loads, and then applies the journal to."""

    stored: StoredSnapshot
    snapshot: Snapshot
    is_fallback: bool  # a newer one was damaged, or lacks sensors
    last_epoch: int  # the highest that an example in it may have been learned in


def find_base_snapshot(
    client: Client,
    topics: InternalTopics,
    callbacks: ReadCallbacks,
    wanted: SensorIds = frozenset(),
    is_usable: Callable[[Snapshot], bool] = lambda _: True,
) -> BaseSnapshot | None:
    """The newest sound snapshot whose journal is whole; None for a group that has never stored anything.

    An older one is preferred if it has more of the `wanted` sensors, and `is_usable`.
    """
    snapshot_topic, journal = SnapshotTopic(client, topics), topics.journal_partition
    # Asked first: another replica may be starting the group just now, and its snapshot precedes its entries.
    has_entries = client.admin.offsets([journal], "latest")[journal] > 0
    listing = snapshot_topic.listing(callbacks)
    if listing.era is None and not has_entries:
        return None
    earliest, end = (client.admin.offsets([journal], query)[journal] for query in ("earliest", "latest"))
    candidates, damaged, gap = [], [], []
    for stored in listing.current:
        offset = stored.manifest.journal_offset
        if not earliest <= offset <= end:
            gap = [
                f"{stored.name} needs {journal.topic} from offset {offset}, and it holds {earliest} to {end}"
            ]
            break
        candidates.append(stored)
    while candidates:
        stored = _fullest(candidates, wanted)
        try:
            snapshot = snapshot_topic.read(stored, callbacks)
        except LaterFormatError:
            raise
        except StateError as error:
            damaged.append(f"{stored.name}: {error}")
            log.warning("passing over the snapshot %s", damaged[-1])
        else:
            if stored is candidates[0] or is_usable(snapshot):
                offset = stored.manifest.journal_offset
                epochs = [
                    each.manifest.epoch for each in listing.current if each.manifest.journal_offset < offset
                ]
                return BaseSnapshot(
                    stored, snapshot, stored != listing.current[0], max([snapshot.epoch, *epochs])
                )
        candidates.remove(stored)
    found = "; ".join(damaged + gap) or "there is none"
    raise StateError(f"no snapshot in {topics.snapshots} can be restored ({found}). {_RESTORE_ADVICE}")


def prepare_base_snapshot(
    client: Client, topics: InternalTopics, callbacks: ReadCallbacks, config: Config, now: float
) -> BaseSnapshot | None:
    """A replica's base snapshot. Sensors that its config adds are stored first, empty, in a new snapshot.

    So from their first example on, there is a snapshot from which the journal leads to all their counts.
    """
    wanted = config_sensor_ids(config)
    base = find_base_snapshot(client, topics, callbacks, wanted, lambda snapshot: _fits(config, snapshot))
    if base is None or wanted <= snapshot_sensor_ids(base.snapshot):
        return base
    # A replica with more sensors may have learned in a later epoch than the snapshot's writer knew of.
    state = base.snapshot.model._replace(meta=base.snapshot.model.meta | {"epoch": base.last_epoch})
    widened = take_snapshot(config, restore_model(config, replace(base.snapshot, model=state)), now)
    stored = SnapshotTopic(client, topics).write(
        widened, base.stored.era, base.stored.manifest.journal_offset
    )
    return base._replace(stored=stored, snapshot=widened)


def check_stored_model(
    client: Client, topics: InternalTopics, config: Config, callbacks: ReadCallbacks
) -> None:
    """Raise a `UsageError` if the config cannot go on from the newest snapshot."""
    current = SnapshotTopic(client, topics).listing(callbacks).current
    if not current:
        return
    declared = set(map(class_key, config.model.classes))
    has_classes = not declared or declared >= set(map(class_key, current[0].manifest.classes))
    if has_classes and current[0].manifest.sensors == config_sensor_ids(config):
        # The manifest settles it, so the usual start reads the snapshot only once.
        return
    if base := find_base_snapshot(client, topics, callbacks):
        _check_fit(config, base.snapshot)


def _fullest(candidates: list[StoredSnapshot], wanted: SensorIds) -> StoredSnapshot:
    """The first, unless a later one has all the wanted sensors that it has, and more."""
    best = candidates[0]
    for stored in candidates[1:]:
        has, other_has = best.manifest.sensors, stored.manifest.sensors
        if has is not None and other_has is not None and has & wanted < other_has & wanted:
            best = stored
    return best


def _check_fit(config: Config, snapshot: Snapshot) -> None:
    check_fit(read_description(snapshot.model.meta), config, sensor_specs(config), snapshot.model.arrays)


def _fits(config: Config, snapshot: Snapshot) -> bool:
    try:
        _check_fit(config, snapshot)
    except UsageError:
        return False
    return True
