"""Tenants for the chaos runs, and the counts that must come of them."""

import random

import numpy as np

from streamnb.engine import Engine
from streamnb.engine.join.formats import StreamProgress
from streamnb.engine.join.record import MARK_FLAGS_SHIFT
from streamnb.engine.packing import pack
from streamnb.engine.table import ID, TENANT
from streamnb.engine.updates import ModelUpdates
from streamnb.model.steps import LEARN, MARK_SHIFT
from streamnb.transport.kafka.group.start_position import read_checkpoints
from streamnb.transport.kafka.state.shard_loading import ShardLoader
from tests.kafka.rig import digests_of

OPINIONS = {"t1": {"ham": "spam", "spam": "news", "news": "ham"}, "t2": {"news": "spam"}}


def with_tenants(messages, count, earlier=()):
    """Sizes follow Zipf's law, and a few events have no tenant. Two tenants disagree with the others."""
    names, old = [f"t{number}" for number in range(count)], {each.id for each in earlier}
    weights, made = np.cumsum([0.3, *(1 / np.arange(1, count + 1))]).tolist(), []
    for message in messages:
        if message.id and message.id not in old:
            (tenant,) = random.Random(message.id).choices([None, *names], cum_weights=weights)
            said = message.body.get("label")
            change = (
                {"label": OPINIONS.get(tenant, {}).get(said, said)}
                if message.is_label
                else {"tenant": tenant}
            )
            message = message._replace(body=message.body | change)
        made.append(message)
    return made


def remembered(rig):
    """The codes of the group's classes, and all its join records with their rows."""
    store = Engine(rig.config()).store
    shards = {key.number: each.shard for key, each in read_checkpoints(rig.offsets()).items() if each.shard}
    store.resume(len(shards), StreamProgress())
    with rig.connect() as client:
        loader = ShardLoader(rig.runtime, client, rig.internal.pending, rig.config(), store, None, print)
        loaded = loader.load(shards, rig.callbacks())
    return store.codes.names, [part for each in loaded for part in each.shard.rows()]


def expected_digests(rig, messages):
    """Those of one model that learns each event's last label, once, as its join record says it was counted.

    What is withheld, and an example's weight in its layer, depend on the order. The rest is as was sent.
    """
    said = {each.id: each.body["label"] for each in messages if each.is_label}
    owners = {each.id: each.body.get("tenant") for each in messages if each.id and not each.is_label}
    (names, parts), updates, found = remembered(rig), ModelUpdates(), {}
    for records, table in parts:
        rows = np.flatnonzero(records["label"] >= 0).tolist()
        records, table = records[rows], table.take(rows)
        labels = [names[code] for code in records["label"]]
        marks = records["flags"].astype(int) >> MARK_FLAGS_SHIFT << MARK_SHIFT
        found |= dict(zip(table.column(ID), zip(table.column(TENANT), labels, strict=True), strict=True))
        updates.table.extend(table.examples())
        updates.labels += labels
        updates.residuals += (records["residual"] | marks).tolist()
    assert found == {id: (owners[id], name) for id, name in said.items() if name}, "the join's labels differ"
    updates.actions, updates.epochs = [LEARN] * len(found), [0] * len(found)
    engine = Engine(rig.config())
    engine.replay_updates(pack(updates))
    return digests_of(engine.model)
