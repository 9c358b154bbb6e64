"""A topic that is deleted and made again has no record skipped in silence."""

from contextlib import closing

import pytest

from streamnb.errors import StateError, StreamnbError
from streamnb.transport.kafka.io.standalone import KafkaSource
from tests.kafka.clients import in_memory, on_every_client
from tests.kafka.rig import event, ids, label, labelled, truth

fewer_or_more = pytest.mark.parametrize("count", [4, 15])
running_or_not = pytest.mark.parametrize("is_running", [True, False])


def make_again(rig, topic, partitions=1):
    rig.cluster.delete_topic(topic)
    rig.cluster.topic(name=topic, partitions=partitions)
    rig.runtime.sleep(0.3)  # as a real cluster would take


def caught_up(rig, is_running, **changes):
    replica = rig.start(**changes).drain()
    if not is_running:
        replica.stop()
    return replica


def run_to_its_error(rig, replica, match, **changes):
    replica = rig.start(**changes) if replica.is_closed else replica
    with pytest.raises(StateError, match=match):
        replica.until(lambda: False)
    replica.crash()


@fewer_or_more
@running_or_not
@pytest.mark.parametrize("label_partitions", [None, 1])
def test_a_new_input_stops_the_group_until_it_is_read_from_its_start(
    make_rig, count, is_running, label_partitions
):
    rig = make_rig(label_partitions=label_partitions)
    rig.produce(map(event, range(10)))
    replica = caught_up(rig, is_running)
    make_again(rig, rig.input)
    rig.produce(map(event, range(10, 10 + count)))
    run_to_its_error(rig, replica, "deleted and made again.*--reset-offsets")
    assert rig.ids() == ids(range(10))
    rig.set_offset(0)
    rig.cluster.produce(rig.labels or rig.input, [label(0, "spam")])  # its event is still remembered
    assert (rig.run().learned, rig.ids()) == (1, ids(range(10 + count)))


@in_memory
def test_an_offset_that_was_committed_after_the_deletion_is_not_believed(rig):
    rig.produce(labelled(range(10)))
    replica = rig.start()
    held = replica.hold_batch()
    make_again(rig, rig.input)
    rig.produce(labelled(range(10, 25)))
    assert replica.commit(*held)
    replica.crash()
    run_to_its_error(rig, replica, f"the topic {rig.input} was deleted and made again")


@fewer_or_more
@running_or_not
def test_new_labels_are_read_from_their_start(make_rig, caplog, count, is_running):
    rig = make_rig(label_partitions=1)
    rig.produce(map(event, range(30)))
    rig.produce_labels([label(number, truth(number)) for number in range(10)])
    replica = caught_up(rig, is_running)
    make_again(rig, rig.labels)
    rig.produce_labels([label(number, truth(number)) for number in range(10, 10 + count)])
    replica = replica if is_running else rig.start()
    expected = rig.undisturbed(labelled(range(10 + count)))[0]
    replica.until(lambda: replica.digest == expected)
    assert f"the topic {rig.labels} was deleted and made again" in caplog.text


@running_or_not
@pytest.mark.parametrize(("name", "partitions"), [("journal", 1), ("pending", 1), ("snapshots", 2)])
def test_a_new_internal_topic_is_named(rig, name, partitions, is_running):
    rig.produce(labelled(range(10)))
    replica = rig.start().drain()
    if not is_running:
        replica.crash()  # so that all that was learned is in the journal alone
    topic = getattr(rig.internal, name)
    settings = rig.cluster.topic_settings(topic)
    rig.cluster.delete_topic(topic)
    rig.cluster.topic(name=topic, partitions=partitions, config=settings)
    run_to_its_error(rig, replica, f"state in {topic} is lost.*--to-current")
    rig.reset_offsets()
    if name == "snapshots":
        run_to_its_error(rig, replica, "no snapshot .* can be restored.*model import")
    else:
        assert rig.run().learned == (0 if name == "journal" else 10)


def test_a_new_output_is_logged_and_one_with_fewer_partitions_ends_the_run(make_rig, caplog):
    rig = make_rig(partitions=2)
    replica = rig.start().ready()
    make_again(rig, rig.output, partitions=2)
    replica.until(lambda: f"the topic {rig.output} was deleted and made again" in caplog.text)
    make_again(rig, rig.output, partitions=1)
    with pytest.raises(StreamnbError, match="with fewer partitions"):
        replica.until(lambda: False)


@on_every_client
def test_a_source_outside_a_group_gives_no_record_of_a_new_topic(rig):
    rig.produce(map(event, range(10)))
    source = KafkaSource(rig.address(rig.input), rig.config(), "earliest", False, rig.cluster.new_process())
    with closing(source):
        rig.cluster.wait_for(lambda: source.read(0.1).offsets[-1:] == [9], "the old records")
        make_again(rig, rig.input)
        rig.produce(map(event, range(15)))
        # A library that fetches while the new topic is still short finds its offset out of range.
        with pytest.raises(StreamnbError, match=r"(?i)made again|offset|unknown.?topic"):
            rig.cluster.wait_for(lambda: source.read(0.1).values, "an error")
