"""`streamnb model` on a group."""

import json

import pytest

from streamnb.config import Config
from streamnb.engine import Engine
from streamnb.state.snapshot import encode_snapshot, take_snapshot
from tests.kafka.broker import SHORT_LIVED, Broker, require_java
from tests.kafka.clients import (
    on_a_real_client,
)
from tests.kafka.daemons import write_config
from tests.kafka.rig import event, ids, label, labelled
from tests.support import batch_of, run_cli


@pytest.fixture
def model(tmp_path):
    def run(rig, *words):
        where = ["--kafka", f"kafka://{rig.cluster.servers}", "--group", rig.group]
        result = run_cli("model", *words, *where, "--config", write_config(tmp_path, rig.tables))
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout) if "--json" in words else None

    return run


@on_a_real_client
def test_a_model_is_shipped_from_one_group_to_a_new_one(make_rig, model, tmp_path):
    source, target = make_rig(), make_rig()
    source.produce(labelled(range(25)))
    source.start().drain()
    model(source, "export", tmp_path / "model")
    model(target, "import", tmp_path / "model")
    target.produce([event(300)])
    target.run()
    assert target.predictions() == source.undisturbed([*labelled(range(25)), event(300)])[1][-1:]


@on_a_real_client
def test_a_rollback_takes_the_poison_out_for_good(rig, model):
    rig.produce(labelled(range(30)))
    good = rig.run().counts_digest()
    poison = [event(number, "poison") for number in range(30, 40)]
    rig.produce(poison)
    rig.run()
    assert model(rig, "show", "--json")["classes"] == {"spam": 10, "ham": 20, "poison": 10}
    snapshots = model(rig, "snapshots", "--json")
    assert [each["learned"] for each in snapshots] == [0, 30, 40]
    model(rig, "rollback", snapshots[1]["taken_at"])
    assert rig.position().offset == 40
    rig.produce([*poison, label(31, "poison")])
    rig.start().drain().crash()
    assert model(rig, "show", "--json")["counts_digest"] == good
    assert rig.ids() == ids([*range(40), *range(30, 40)])


@on_a_real_client
def test_a_mistyped_class_is_merged_with_what_only_the_journal_has(rig, model):
    rig.produce([*labelled(range(9)), event(9, "spma"), event(10, "spma")])
    rig.start().drain().crash()
    model(rig, "drop-class", "spma", "--into", "spam")
    rig.produce([label(10, "ham")])
    rig.start().drain().crash()
    shown = model(rig, "show", "--json")
    assert list(shown["classes"]) == ["spam", "ham"]
    assert shown["counts_digest"] == rig.undisturbed(labelled(range(11)))[0]


def test_a_model_is_imported_into_a_cluster_that_has_never_had_a_group(tmp_path):
    """kafka-python gives up on a coordinator that has yet to be made."""
    require_java()
    config = Config()
    engine = Engine(config)
    engine.process(batch_of(labelled(range(5))))
    (tmp_path / "model").write_bytes(encode_snapshot(take_snapshot(config, engine.model, 0)))
    with Broker(java_options=SHORT_LIVED) as new:
        where = ["--kafka", f"kafka://{new.servers}", "--group", "first"]
        result = run_cli("model", "import", tmp_path / "model", *where)
        assert result.returncode == 0, result.stderr
        assert json.loads(run_cli("model", "show", "--json", *where).stdout)["learned"] == 5
