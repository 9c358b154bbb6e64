"""One engine restores the shards that two replicas wrote, as it does after a rebalance."""

import pytest

from streamnb.engine.records import Origin
from tests.engine.harness import Harness, digest_of, event, label

CONFIG = {"labels": {"window_seconds": 100}}
SHARDS = [Origin("events", 0), Origin("events", 1)]


def merged(*arrivals):
    """Each arrival is a message and its time, which a replica with one shard of its own takes in."""
    parts, progress = [], {}
    for origin, (message, time) in zip(SHARDS, arrivals, strict=True):
        replica = Harness(CONFIG)
        replica.send(message, time=time, origin=origin)
        parts += [part.data for part in replica.engine.dump_remembered()]
        progress |= replica.engine.partition_progress([origin.partition])
    harness = Harness(CONFIG)
    harness.engine.load_remembered(parts, progress)
    return harness


@pytest.mark.parametrize("slow", [0, 1])
def test_stream_time_resumes_from_the_slowest_shard(slow):
    arrivals = [(event("ahead"), 1000), (event("ahead"), 1000)]
    arrivals[slow] = (event("behind"), 10)
    harness = merged(*arrivals)
    assert {each.stream_time for each in harness.engine.partition_progress([0, 1]).values()} == {10}
    outcome = harness.send(label("behind", "spam"), time=30, origin=SHARDS[slow])
    assert harness.counts == {"spam": 1}
    assert outcome.labelled_predictions.delays_seconds.tolist() == [20]


def test_an_id_on_two_shards_is_remembered_until_its_later_event_expires():
    harness = merged((event("twice", "earlier"), 10), (event("twice", "later"), 60))
    harness.send(event("other"), time=120, origin=SHARDS[0])
    assert harness.engine.sizes().remembered_events == 2
    harness.send(label("twice", "spam"), time=121, origin=SHARDS[1])
    assert harness.digest == digest_of(("later", "spam"))
    harness.send(event("last"), time=170, origin=SHARDS[0])
    assert harness.engine.remembered_ids() == ["other", "last"]
