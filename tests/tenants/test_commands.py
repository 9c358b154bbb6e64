"""Tenants in state folders, `streamnb model`, `evaluate`, tables, and over HTTP."""

import json
import shutil

import msgspec
import pytest

from streamnb.config import parse_config
from streamnb.errors import UsageError
from streamnb.monitor.metrics.notices import WarningLog
from tests.analysis import support as analysis
from tests.serve.support import as_if_killed, serving
from tests.state.running import run, stored_model
from tests.support import ROOT
from tests.tenants.support import Tenants, events, label_of, unlabelled, unpacked

TENANTS = {"input": {"tenant": "tenant"}}
CONFIG = parse_config(TENANTS | {"limits": {"remembered_bytes": 2**16}})  # so that events are in segments
STREAM = [each | {"text": f"{each['text']} of-{each['tenant']}"} for each in events(600)]
OWN = [each for each in STREAM if each["tenant"] == "strict"]
NEWS = [{"text": "weekly garden digest", "tenant": tenant} for tenant in ("strict", "a", None)]


@pytest.fixture
def state(tmp_path):
    run(tmp_path, [*map(unlabelled, STREAM[:300]), *STREAM[300:], *map(label_of, STREAM[:300])], CONFIG)
    return tmp_path / "state"


def spam(state, messages=NEWS):
    return [each["probabilities"]["spam"] for each in run(state.parent, messages, CONFIG)]


def files_with(state, text):
    return {
        path.parent.name
        for path in state.rglob("*")
        if path.is_file() and text in unpacked(path.read_bytes())
    }


def test_show_lists_the_largest_tenants_and_one_by_name(state, command):
    tenants = json.loads(command("show --state state --json"))["tenants"]
    labels = [each["labels"] for each in tenants["largest"]]
    assert tenants["count"] == 5 and labels == sorted(labels, reverse=True)
    one = json.loads(command("show --state state --tenant strict --json"))
    assert one in tenants["largest"] and one["labels"] == len(OWN) and one["trust"] > 0.9
    assert "inverted" in command("show --state state") and "labels" in command(
        "show --state state --tenant a"
    )
    with pytest.raises(UsageError, match="gets the shared model"):
        command("show --state state --tenant nobody")


def test_a_forgotten_tenant_remains_only_in_earlier_snapshots(state, command):
    before, digest = spam(state), stored_model(state).counts_digest()
    assert files_with(state, b"strict") == {"state", "remembered", "snapshots"}
    earlier = json.loads(command("snapshots --state state --json"))[-1]["name"]
    command("forget-tenant strict --state state")
    assert files_with(state, b"strict") == {"snapshots"} and not files_with(state, b"of-strict")
    assert spam(state) == [before[2], before[1], before[2]] != before
    assert stored_model(state).counts_digest() == digest
    with pytest.raises(UsageError, match="no layer and no remembered events"):
        command("forget-tenant strict --state state")

    run(state.parent, [label_of(each, label=None) for each in STREAM], CONFIG)
    model = stored_model(state)
    assert model.learned == len(OWN) and not model.sizes().tenants.tenants
    command(f"rollback {earlier} --state state")
    assert spam(state) == before


def test_a_tenant_with_no_labels_can_be_forgotten(state, command):
    run(state.parent, [{"id": "x", "text": "private", "tenant": 42}], CONFIG)
    command("forget-tenant 42 --state state")
    assert not files_with(state, b"private")


def test_an_exported_model_has_the_layers(state, command):
    before = spam(state)
    command("export model --state state")
    shutil.rmtree(state)
    command("import model --state state")
    assert spam(state) == before
    run(state.parent, [label_of(each, label=None) for each in STREAM], CONFIG)
    assert spam(state) == before


def test_labels_are_withdrawn_exactly_after_tenants_are_removed(tmp_path):
    run(tmp_path, STREAM[:100])
    first = stored_model(tmp_path / "state").counts_digest()
    run(tmp_path, STREAM[100:], CONFIG)
    assert stored_model(tmp_path / "state").tenants.facts("inverted").withheld_labels > 20
    run(tmp_path, [label_of(each, label=name) for name in ("ham", None) for each in STREAM[100:]])
    assert stored_model(tmp_path / "state").counts_digest() == first


@pytest.mark.parametrize("version", [1, 2])
def test_stored_folders_gain_tenants(version, tmp_path):
    (source,) = [path.parent for path in (ROOT / f"tests/state/format_{version}").rglob("current")]
    shutil.copytree(source, tmp_path / "state")
    old = stored_model(tmp_path / "state")
    tables = {"input": {"tenant": "tenant"}, "output": {"explain": "tokens"}, "fields": old._config.fields}
    config = parse_config(json.loads(json.dumps(tables, default=msgspec.to_builtins)))
    answers = run(tmp_path, [*events(400, first=1000), *NEWS], config)
    assert answers[-3]["probabilities"]["spam"] > 0.5 > answers[-2]["probabilities"]["spam"]
    assert stored_model(tmp_path / "state").learned == old.learned + 400


@pytest.mark.parametrize("flags", [[], ["--label-delay", "20"]])
def test_evaluate_reports_by_tenant_size(tmp_path, flags):
    (tmp_path / "config.toml").write_text('[input]\ntenant = "tenant"\n')
    (tmp_path / "plain.toml").write_text('[fields]\ntext = "text"\n')
    rows = [*STREAM, *events(5, 1, ["small"], 600)]
    path = analysis.write_rows(tmp_path / "rows.jsonl", rows)
    found = analysis.json_of("evaluate", path, "--config", tmp_path / "config.toml", *flags)
    plain, groups = (
        analysis.json_of("evaluate", path, "--config", tmp_path / "plain.toml", *flags),
        {each["size"]: each for each in found["tenants"]},
    )
    assert "tenants" not in plain
    assert (groups["1 to 9"]["tenants"], groups["1 to 9"]["examples"], groups["all"]["tenants"]) == (1, 5, 6)
    assert groups["no tenant"]["examples"] == sum(each["tenant"] is None for each in rows)
    for name in ("accuracy", "log_loss"):
        assert groups["all"][name] == pytest.approx(found[name])
        assert groups["all"]["shared"][name] == pytest.approx(plain[name])
    assert found["log_loss"] < plain["log_loss"]


def test_a_table_names_tenants_as_json_does(tmp_path):
    (tmp_path / "config.toml").write_text('[input]\ntenant = "tenant"\n')
    numbers = {name: number for number, name in enumerate(["a", "b", "c", "strict", "inverted"])}
    cells = [
        f"{numbers[each['tenant']]}{'.0' * (at % 2)}" if each["tenant"] else ""
        for at, each in enumerate(STREAM)
    ]
    lines = [f"{each['text']};{cell};{each['label']}" for each, cell in zip(STREAM, cells, strict=True)]
    table = analysis.write_rows(tmp_path / "rows.csv", ["Text;Tenant;Label", *lines])
    as_json = analysis.write_rows(tmp_path / "rows.jsonl", STREAM)
    one, other = (
        analysis.json_of("evaluate", path, "--config", tmp_path / "config.toml") for path in (table, as_json)
    )
    assert one["tenants"] == other["tenants"]
    said = analysis.command(
        "evaluate", table, "--config", tmp_path / "config.toml", "--report", tmp_path / "r.html"
    )
    assert "By tenant size" in said and "By tenant size" in (tmp_path / "r.html").read_text()


def test_tenants_over_http_and_after_a_kill(tmp_path):
    with serving(tmp_path / "state", TENANTS) as server:
        server.post("events", list(map(unlabelled, STREAM)))
        server.post("labels", list(map(label_of, STREAM)))
        answers = [each["probabilities"]["spam"] for each in server.post("predict", NEWS).json]
        killed = as_if_killed(tmp_path / "state")
    assert answers[0] > 0.9 > 0.1 > answers[1]
    assert stored_model(killed).tenants.facts("strict").labels == len(OWN)


def test_a_wrong_key_and_evictions_are_warned_of():
    for config, warning in (
        ({"input": {"tenant": "typo"}}, "no_tenants"),
        ({"limits": {"tenants": 2}}, "tenants_evicted"),
        ({}, None),
    ):
        rig = Tenants(config)
        rig.send(*STREAM[:250])
        warnings = WarningLog(rig.engine.config, lambda: 0.0)
        warnings.check_sizes(rig.engine.sizes())
        assert list(warnings.active) == ([warning] if warning else [])
