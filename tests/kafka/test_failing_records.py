"""A record that makes scoring fail, under the daemon's own loop."""

from types import SimpleNamespace

from streamnb.daemon import run_daemon
from streamnb.monitor.observer import Monitor
from tests.engine.test_failing_records import fail_in
from tests.kafka.rig import event, ids, labelled


def test_it_costs_one_restore_and_leaves_no_trace(rig, monkeypatch, caplog):
    good, bad = labelled(range(40)), event(99, "new class", text="poison")
    digest, predictions = rig.undisturbed(good)
    fail_in(monkeypatch, "scoring")
    rig.produce([*good[:15], bad, *good[15:25], bad, *good[25:]])
    replica = rig.start(rig.config(kafka={"batch_records": 10}))
    replica.is_closed = True  # the loop closes it
    stop = SimpleNamespace(is_set=replica.pipeline.caught_up)
    run_daemon(replica.pipeline, Monitor(rig.config()), stop)
    assert rig.ids() == ids(range(40)) and rig.predictions() == predictions
    letters = [(each["reason"], each["position"]) for each in rig.dead_letters()]
    assert letters == [("internal_error", f"{rig.input}:0:{offset}") for offset in (15, 26)]
    assert replica.listener.restores == 2
    assert f"{rig.input}:0:15 cannot be used" in caplog.text
    assert rig.run().counts_digest() == digest
