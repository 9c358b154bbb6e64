"""The commands as users run them, on a real broker."""

import json
import time
from collections import Counter

import pytest

from tests.kafka.clients import (
    on_a_real_client,
    on_real_clients,
)
from tests.kafka.cluster import Record
from tests.kafka.daemons import Daemon, run_flags, write_config
from tests.kafka.rig import ids, labelled
from tests.monitor.support import Scrape, request
from tests.support import free_port, run_cli, shared_path, shared_rows, wait_for


@pytest.fixture(scope="module")
def sms_from_the_file():
    result = run_cli("run", "--input", shared_path("sms_spam.jsonl.gz"), "--output", "-", check=True)
    return [json.loads(line) for line in result.stdout.splitlines()]


@on_real_clients
def test_sms_spam_comes_back_as_from_the_file_and_the_metrics_agree(rig, sms_from_the_file, tmp_path):
    rows, port = shared_rows("sms_spam"), free_port()
    rig.produce(rows)
    flags = ["--config", write_config(tmp_path, rig.tables), "--http", f"127.0.0.1:{port}"]
    with Daemon(rig, tmp_path / "log", *flags) as daemon:
        daemon.await_log("restored")
        came = rig.predictions(at_least=len(rows))

        def caught_up():
            metrics = Scrape(request(port, "/metrics").text)
            return metrics("records_total") and metrics("consumer_lag_records") == 0 and metrics

        metrics = wait_for(caught_up, "the lag to go")
        assert [request(port, path).status for path in ("/healthz", "/readyz")] == [200, 200]
        assert daemon.stop() == 0
    assert len(came) == 5574 and came == sms_from_the_file

    def counted(name, *labels):
        series = [each for each in metrics.series(name) if each.value]
        return {tuple(each.labels[label] for label in labels): each.value for each in series}

    said = [prediction["prediction"] or "" for prediction in came]
    truths, statuses = [row["label"] for row in rows], [prediction["status"] for prediction in came]
    assert counted("predictions_total", "prediction", "status") == Counter(zip(said, statuses, strict=True))
    assert counted("confusion_total", "label", "prediction") == Counter(zip(truths, said, strict=True))
    assert counted("learned_total", "label") == Counter(zip(truths, strict=True))
    assert metrics("event_latency_seconds_count") == len(rows)


def test_late_spam_reports_alone_train_a_usable_model(make_rig):
    rig = make_rig(label_partitions=1, labels={"assume": "ham", "assume_after_seconds": 100})
    rows = shared_rows("sms_spam")
    timed = list(enumerate(rows, int(time.time()) - 2 * len(rows)))  # a message a second
    rig.produce([Record({"id": row["id"], "text": row["text"]}, timestamp=at) for at, row in timed])
    spam = [(at, row) for at, row in timed if row["label"] == "spam"]
    rig.produce_labels([Record({"id": row["id"], "label": "spam"}, timestamp=at + 300) for at, row in spam])
    rig.run()
    flagged = {"ham": [], "spam": []}
    for row, prediction in list(zip(rows, rig.predictions(), strict=True))[len(rows) // 2 :]:
        flagged[row["label"]].append(prediction["prediction"] == "spam")
    assert sum(flagged["ham"]) < 0.02 * len(flagged["ham"])
    assert sum(flagged["spam"]) > 0.8 * len(flagged["spam"])


@on_real_clients
def test_sigterm_in_a_backlog_commits_the_batch_and_the_next_run_ends_when_idle(make_rig, tmp_path):
    rig, count = make_rig(kafka={"batch_records": 2}), 20_000
    rig.produce(labelled(range(count)))
    with Daemon(rig, tmp_path / "log", "--config", write_config(tmp_path, rig.tables)) as daemon:
        daemon.await_log("restored")
        wait_for(lambda: rig.position().offset > 0, "the first commit")
        assert daemon.stop() == 0
    done = rig.position().offset
    written = rig.cluster.read(rig.output, isolation="read_uncommitted")
    assert len(written) == len(rig.ids()) == done < count
    assert daemon.final_digest == rig.undisturbed(labelled(range(done)))[0]
    result = run_cli(*run_flags(rig), "--until-idle", 0, env={"STREAMNB_KAFKA_CLIENT": rig.client})
    assert result.returncode == 0, result.stderr
    assert rig.ids() == ids(range(count))


@on_a_real_client
def test_a_replica_with_another_config_shows_in_the_metrics_or_exits_with_2(rig, tmp_path):
    running, port = rig.start(instance="a").ready().run_in_background(), free_port()
    conflicting = write_config(tmp_path, rig.tables | {"model": {"half_life_examples": 50}})
    refused = run_cli(*run_flags(rig), "--config", conflicting)
    assert refused.returncode == 2
    assert "`model.half_life_examples` is 50 here and not set on the replica a" in refused.stderr
    assert running.listener.rebalances == 1
    allowed = write_config(tmp_path, rig.tables | {"output": {"explain": "sensors"}})
    with Daemon(rig, tmp_path / "log", "--config", allowed, "--http", f"127.0.0.1:{port}") as daemon:
        daemon.await_log('`output.explain` is "sensors" here and "none" on the replica a')

        def warning():
            return Scrape(request(port, "/metrics").text)("warning_active", warning="mixed_configs")

        wait_for(warning, "the warning")
        running.stop()
        wait_for(lambda: not warning(), "the warning to end")
