"""The daemon on a real broker, with the stand-in registry."""

import json
import time
import uuid

import pytest

from tests.kafka.clients import on_a_real_client
from tests.kafka.cluster import Record
from tests.kafka.daemons import Daemon, write_config
from tests.kafka.rig import labelled
from tests.registry.server import HANG
from tests.registry.writers import avro, record_schema, sms_writers
from tests.support import ROOT, shared_rows, wait_for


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


def report(number, row):
    verdict = {"spam": "junk", "ham": "not_junk"}[row["label"]]
    envelope = {
        "specversion": "1.0",
        "type": "com.example.reported",
        "source": "/inbox",
        "id": str(uuid.uuid4()),
    }
    return envelope | {"data": {"message_id": str(number), "verdict": verdict}}


@on_a_real_client
def test_the_quarantine_recipe_routes_each_spam_once_through_kill_9(make_rig, registry, client, tmp_path):
    rig, rows = make_rig(partitions=2, label_partitions=3), shared_rows("sms_spam")
    quarantine, config = rig.cluster.topic("quarantine", 2), tmp_path / "quarantine.toml"
    recipe = (
        (ROOT / "examples" / "quarantine.toml").read_text().replace("http://localhost:8081", registry.url)
    )
    recipe = recipe.replace("kafka://localhost:9092/quarantine", rig.cluster.url(quarantine))
    config.write_text(f'{recipe}[kafka]\nclient = "{client}"\nbatch_records = 100\n')
    write = avro(
        registry,
        record_schema("Message", message_id="long", sender=record_schema("User", id="string"), body="string"),
    )
    messages = [
        {"message_id": n, "sender": {"id": f"u{n % 50}"}, "body": row["text"]} for n, row in enumerate(rows)
    ]
    began = (
        time.time() - len(rows) - 100
    )  # a message a second, and every other one reported half a minute later
    rig.produce(write(each, key=each["sender"]["id"], timestamp=began + n) for n, each in enumerate(messages))
    reported = list(enumerate(rows))[::2]
    rig.produce_labels(Record(report(n, row), f"u{n % 37}", timestamp=began + n + 30) for n, row in reported)

    def start(name):
        return Daemon(
            rig,
            tmp_path / name,
            "--config",
            config,
            "--instance",
            "only",
            *["--until-idle", 0.5] * (name == "last"),
        )

    def kill_after(records):
        def has_routed():
            assert daemon.is_running, daemon.log
            return sum((rig.cluster.ends(quarantine) or {}).values()) > records

        with start(f"until-{records}") as daemon:
            wait_for(has_routed, "spam")

    kill_after(50)
    kill_after(200)
    assert not rig.has_read_all()
    with start("last") as daemon:
        assert daemon.wait() == 0, daemon.log

    predictions, routed = rig.predictions(), rig.cluster.read(quarantine)
    assert sorted(each["id"] for each in predictions) == list(range(len(rows)))
    flagged = [each for each in predictions if (each["prediction"], each["status"]) == ("spam", "ok")]
    assert sorted(json.dumps(each.json) for each in routed) == sorted(map(json.dumps, flagged))
    for each in routed:
        message = messages[each.json["id"]]
        assert each.json["event"] == {"sender": message["sender"], "body": message["body"]}
        assert each.key.decode() == message["sender"]["id"]
    caught = sum(rows[each["id"]]["label"] == "spam" for each in flagged)
    assert caught > 0.95 * len(flagged) and caught > 0.6 * sum(row["label"] == "spam" for row in rows)
    assert f"stopping with {len(reported):,} examples" in daemon.log and rig.dead_letters() == []
