"""The recipe of docs/how-to/quarantine-mail.md, with its config."""

import tomllib

from streamnb.cli import main
from streamnb.state.folder import StateFolder
from tests.deploy.support import EXAMPLES
from tests.kafka.clients import on_every_client
from tests.kafka.cluster import Record
from tests.mail.made_up import mail, write_archive

RECIPE = EXAMPLES / "mail.toml"


@on_every_client
def test_a_model_from_an_archive_quarantines_raw_mail_and_takes_reports(make_rig, tmp_path):
    training = tmp_path / "training.toml"
    training.write_text(RECIPE.read_text().partition("[output.routes]")[0])
    archive, state = write_archive(tmp_path / "corpus"), tmp_path / "state"
    flags = ["--output", "/dev/null", "--config", str(training), "--state", str(state)]
    assert main(["run", "--input", str(archive), *flags]) == 0

    rig = make_rig(label_partitions=1, **tomllib.loads(RECIPE.read_text()))
    quarantine = rig.cluster.topic("quarantine")
    rig.tables["output"]["routes"] = {"class": {"spam": rig.cluster.url(quarantine)}}
    with rig.store() as store:
        store.replace(StateFolder(state).read(None))
    rig.produce([Record(mail(kind, 99) + b"caf\xe9\n", key=f"q-{kind}") for kind in ("ham", "spam")])
    replica = rig.start().drain()
    assert [each["prediction"] for each in rig.predictions(2)] == ["ham", "spam"]
    assert [(each.key, each.json["id"]) for each in rig.cluster.read(quarantine, 1)] == [
        (b"q-spam", "q-spam")
    ]

    reports = [("q-ham", "report_spam"), ("q-spam", "not_spam"), ("q-ham", "not_spam")]
    rig.produce_labels([{"mail_id": id, "action": action} for id, action in reports])
    replica.until(lambda: replica.model.class_counts() == {"ham": 32, "spam": 30})
