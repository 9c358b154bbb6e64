"""The chaos run in short, and proof that its checks can fail."""

import random
from contextlib import closing

import pytest

from tests.kafka.chaos import Chaos
from tests.kafka.clients import (
    on_real_clients,
)
from tests.kafka.workload import Message, check, make_messages


@on_real_clients
@pytest.mark.usefixtures("compiled_kernels")
def test_the_short_chaos_run(own_broker, client, tmp_path):
    chaos = Chaos(own_broker, client, tmp_path, seed=1, events=10_000, kills=3)
    with closing(chaos.rig):
        figures = chaos.run()
    assert figures["predictions, each once"] > 10_000
    assert figures["upgrades begun"] and figures["cache faults found"]


def test_the_checks_find_what_is_lost_doubled_or_counted_twice(rig):
    messages = make_messages(random.Random(1), 100)
    rig.produce([message.body for message in messages])
    digests = [rig.run().counts_digest()]
    check(rig, messages, digests)
    for unsent, cause in (
        ({"id": "unsent", "text": ""}, "1 predictions lost"),
        (b"{broken", "dead letters differ"),
        ({"id": "e1", "label": "unsent"}, "a replica's counts differ"),
    ):
        with pytest.raises(AssertionError, match=cause):
            check(rig, [*messages, Message(False, unsent, "")], digests)
    for topic, cause in ((rig.internal.journal, "stored counts differ"), (rig.output, "1 doubled")):
        rig.cluster.produce(topic, [rig.cluster.read(topic)[0].value])
        with pytest.raises(AssertionError, match=cause):
            check(rig, messages, digests)
