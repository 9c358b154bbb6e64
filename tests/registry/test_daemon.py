"""The daemon on a real broker, with the stand-in registry."""

import pytest

from tests.kafka.clients import on_a_real_client
from tests.kafka.daemons import Daemon, write_config
from tests.kafka.rig import labelled
from tests.registry.server import HANG
from tests.registry.writers import sms_writers
from tests.support import shared_rows, wait_for


@pytest.mark.parametrize(("client", "kind"), [("kafka-python", "avro"), ("confluent", "protobuf")])
def test_sms_spam_gives_the_predictions_that_it_gives_as_json(make_rig, registry, kind):
    rig, rows = make_rig(registry={"url": registry.url}), shared_rows("sms_spam")
    writers = sms_writers(registry, kind)
    rig.produce(writers[2 * number // len(rows)](row) for number, row in enumerate(rows))
    assert (rig.run().counts_digest(), rig.predictions()) == rig.undisturbed(rows)
    assert len(registry.schemas) == 2


@on_a_real_client
def test_sigterm_ends_a_paused_daemon_and_the_log_has_no_password(make_rig, registry, tmp_path):
    rig = make_rig(registry={"url": registry.url, "user": "me", "password": "s3cret"})
    rig.produce(map(sms_writers(registry, "avro")[0], labelled(range(5))))
    registry.login = "me:another"
    with Daemon(
        rig, tmp_path / "log", "--config", write_config(tmp_path, rig.tables), "--log-level", "debug"
    ) as daemon:
        daemon.await_log("refuses the credentials")
        registry.fault, registry.requests = HANG, []
        wait_for(lambda: registry.requests, "the next question")
        assert daemon.stop() == 0
    assert daemon.final_digest and "s3cret" not in daemon.log
    assert rig.predictions() == rig.dead_letters() == []
