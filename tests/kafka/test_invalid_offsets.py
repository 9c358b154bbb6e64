"""While a leader changes, a library may give an invalid offset, or none. No such answer is believed."""

import pytest

from streamnb.errors import StreamnbError
from tests.kafka.clients import in_memory
from tests.kafka.memory.client import MemoryAdmin, MemoryClient, MemoryProducer
from tests.kafka.rig import event, ids, label, labelled

INVALID = -1001  # librdkafka's

pytestmark = in_memory

SPOILED_ANSWERS = {
    "invalid offsets": (MemoryAdmin, "offsets", lambda found: dict.fromkeys(found, INVALID)),
    "invalid committed offsets": (
        MemoryClient,
        "committed",
        lambda found: {key: each._replace(offset=INVALID) for key, each in found.items()},
    ),
    "no committed offsets": (MemoryClient, "committed", lambda found: {}),
    "invalid offsets of a write": (
        MemoryProducer,
        "deliver",
        lambda found: [each._replace(first=INVALID, last=INVALID) for each in found],
    ),
}


def spoil(monkeypatch, answer, when):
    """Spoil the answers for which `when(their number)` holds. Return the list of all answers so far."""
    (owner, method, spoiled), answers = SPOILED_ANSWERS[answer], []
    genuine = getattr(owner, method)

    def call(*args):
        answers.append(genuine(*args))
        return spoiled(answers[-1]) if when(len(answers)) else answers[-1]

    monkeypatch.setattr(owner, method, call)
    return answers


@pytest.mark.parametrize("answer", SPOILED_ANSWERS)
def test_one_at_any_call_of_a_start_a_restore_or_a_batch_changes_nothing(make_rig, monkeypatch, answer):
    def run(spoiled_call):
        rig = make_rig()
        rig.produce(labelled(range(1, 3)))
        rig.run()  # these are in a snapshot, and the next only in the journal and in `pending`
        rig.produce([event(0), *labelled(range(3, 6))])
        rig.start().drain().crash()
        rig.produce([label(0, "spam"), event(6)])
        with monkeypatch.context() as patch:
            answers = spoil(patch, answer, lambda number: number == spoiled_call)
            rig.run()
        rig.produce([label(6, "spam")])
        digest = rig.undisturbed(labelled(range(7)))[0]
        assert (rig.run().counts_digest(), sorted(rig.ids())) == (digest, ids(range(7))), spoiled_call
        return len(answers)

    calls = run(spoiled_call=None)
    assert calls
    for number in range(1, calls + 1):
        run(number)


def test_an_invalid_offset_for_a_time_is_not_taken_for_a_time_after_the_last_record(rig, monkeypatch):
    rig.produce(labelled(range(3)))
    genuine, spoiled = MemoryAdmin.offsets, []

    def offsets(admin, partitions, query):
        if isinstance(query, str) or spoiled:
            return genuine(admin, partitions, query)
        spoiled.append(query)
        return dict.fromkeys(partitions, INVALID)

    monkeypatch.setattr(MemoryAdmin, "offsets", offsets)
    rig.run(start=1000.0)
    assert spoiled and rig.ids() == ids(range(3))


@pytest.mark.parametrize("found", [lambda asked: dict.fromkeys(asked, INVALID), lambda asked: {}])
def test_no_lag_is_reckoned_from_one_and_a_lasting_fault_is_named(make_rig, monkeypatch, caplog, found):
    rig = make_rig(kafka={"outage_seconds": 30})
    rig.produce(labelled(range(3)))
    replica = rig.start().drain().run_in_background()
    monkeypatch.setattr(MemoryAdmin, "offsets", lambda admin, partitions, query: found(partitions))
    rig.runtime.sleep(10)
    assert set(replica.listener.lags.values()) == {0}
    assert f"no valid offset for {rig.input}:0" in caplog.text
    with pytest.raises(StreamnbError, match=r"no progress with Kafka .* no valid offset"):
        replica.until(lambda: False, seconds=60)


@pytest.mark.parametrize("call", ["open a reader", "list offsets", "describe a topic", "start a producer"])
def test_misses_do_not_begin_a_restore_again(rig, caplog, call):
    rig.produce(labelled(range(3)))
    rig.start().drain().crash()
    process, calls = rig.cluster.new_process(), []

    def miss_every_other(name):
        calls.append(name)
        return "lost request" if name == call and calls.count(name) % 2 else None

    process.on_call = miss_every_other
    assert rig.start(runtime=process).ready().model.learned == 3
    assert calls.count(call) > 1 and "trying again" not in caplog.text
