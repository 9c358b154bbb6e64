import tomllib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.analysis.init.config_text import config_text
from streamnb.analysis.init.proposal import propose
from streamnb.analysis.reservoir import Reservoir
from streamnb.config import parse_config
from streamnb.errors import UsageError
from tests.analysis.support import command, messages, without, write_rows
from tests.support import run_cli, shared_path, shared_rows


def config_of(rows, label_field=None):
    return parse_config(tomllib.loads(config_text(propose(rows, label_field))))


def types_of(config):
    return {name: field.type for name, field in config.fields.items()}


def with_column(name, value_of):
    return [row | {name: value_of(number)} for number, row in enumerate(messages(200))]


@pytest.mark.parametrize(
    ("name", "value_of", "expected"),
    [
        ("a", lambda n: n * 37 % 50, "number"),
        ("a", lambda n: f"{n * 37 % 50},5", "number"),
        ("a", lambda n: "?" if n % 3 else str(n / 7), "number"),
        ("a", lambda n: 4.5, "number"),
        ("a", lambda n: n % 2, "category"),
        ("a", lambda n: n % 3 == 0, "category"),
        ("a", lambda n: f"0{1000 + n % 9}", "category"),
        ("a", lambda n: f"Time zone number {n % 5}", "category"),
        ("a", lambda n: f"see you at {n}", "text"),
        ("a", lambda n: "味道不错送餐很快" + chr(0x4E00 + n), "text"),
        ("a", lambda n: f"http://example.com/{n}", "text"),
        ("subject", lambda n: ["hi", "offer"][n % 2], "text"),
        ("a", lambda n: ["x", f"y{n}"][: n % 3], "tokens"),
        ("a", lambda n: {f"w{n % 7}": 2, "the": 1}, "tokens"),
        ("a", lambda n: {"ham": n / 200, "spam": 1 - n / 200}, "posterior"),
        ("userId", lambda n: n % 9, None),
        ("a", lambda n: n + 1, None),
        ("a", lambda n: f"order-{n * 7919}", None),
        ("a", lambda n: f"{n % 50 * 2654435761 + 16**11 * 10:x}", None),
        ("a", lambda n: f"2026-01-{1 + n % 28:02}T10:00:00Z", None),
        ("a", lambda n: f"{1 + n % 28}/3/2026 9:15 PM", None),
        ("a", lambda n: f"Tue Feb {1 + n % 28} 11:35:52 +0000 2015", None),
        ("sent_at", lambda n: 1_700_000_000_000 - n % 7, None),
        ("Order Date", lambda n: 45_352 + n % 28, None),
        ("salary", lambda n: 45_352 + n % 28, "number"),
        ("a", lambda n: None, None),
        ("a", lambda n: [n, 0.5], None),
        ("a", lambda n: [["x"], "y"][n % 2], None),
    ],
)
def test_types(name, value_of, expected):
    assert types_of(config_of(with_column(name, value_of))).get(name) == expected


def test_nested_objects_become_dotted_paths():
    rows = [
        {
            "meta": {"id": row["id"], "label": row["label"]},
            "body": {"text": row["text"], "size": {"x": 1, "y": 2}},
        }
        for row in messages(50)
    ]
    config = config_of(rows)
    assert (config.input.id, config.input.label) == ("meta.id", "meta.label")
    assert types_of(config) == {"body.text": "text", "body.size.x": "number", "body.size.y": "number"}


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)
KEYS = st.text() | st.sampled_from(
    ["type", "id", "ID", "a.b", 'a"\\', "a\n[model]", "\x7f\x1b", "", "label.x"]
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.dictionaries(KEYS, VALUES, max_size=4), st.text()), min_size=1, max_size=4))
def test_the_config_loads_whatever_the_keys_and_values(extras):
    proposal = propose([extra | {"text": "a b c", "label": label} for extra, label in extras])
    text = config_text(proposal)
    assert types_of(parse_config(tomllib.loads(text))) == {k: v.type for k, v in proposal.fields.items()}
    assert "\x1b" not in text


def test_classes_are_suggested_but_never_declared():
    rows = sorted(messages(8000, ["a", "b", "c"]), key=lambda row: row["label"])
    text = config_text(propose(rows))
    assert '# classes = ["a", "b", "c"]' in text  # the last class begins past the size of the sample
    assert parse_config(tomllib.loads(text)).model.classes == ()


@pytest.mark.parametrize("name", ["Label", "v1", "class", "is_spam"])
def test_a_clear_label_is_found(name):
    rows = [{name: row["label"], "v2": row["text"]} for row in messages(50)]
    assert config_of(rows).input.label == name


def test_the_only_key_with_few_values_is_the_label_if_it_follows_the_id():
    rows = [{"id": n, "diagnosis": "BM"[n % 2], "x": n / 7, "y": n / 3, "z": n / 9} for n in range(50)]
    assert config_of(rows).input.label == "diagnosis"


def test_a_label_that_is_a_quantity_is_announced():
    (warning,) = propose([{"x": n % 13, "label": f"{1.37 * n:.2f}"} for n in range(400)]).warnings()
    assert warning.startswith("The label 'label' has 400 values")


def test_an_unclear_label_is_left_to_the_user():
    rows = [
        {"mood": row["label"], "colour": "rgb"[n % 3], "v2": row["text"]}
        for n, row in enumerate(messages(50))
    ]
    assert "choose from 'mood', 'colour' with --label-field" in config_text(propose(rows))
    assert config_of(rows, "MOOD").input.label == "mood"
    with pytest.raises(UsageError, match="'mod' is not in the file, whose keys are 'mood'"):
        propose(rows, "mod")


@pytest.mark.parametrize(
    ("value_of", "how"),
    [
        (lambda label, noise: {"ham": "inbox", "spam": "junk"}[label], "alone tells the label in 100.0%"),
        (lambda label, noise: noise + (label == "spam"), "alone tells the label in 100.0%"),
        (lambda label, noise: "abuse" if label == "spam" and noise > 0.5 else None, "where it is filled in"),
        (lambda label, noise: noise + 0.7 * (label == "spam"), None),
        (lambda label, noise: round(noise * 3), None),
        (lambda label, noise: "x" if noise > 0.5 else None, None),
    ],
)
def test_a_key_that_gives_the_label_away(value_of, how):
    random = np.random.default_rng(1)
    rows = [row | {"a": value_of(row["label"], random.random())} for row in messages(400)]
    leaks = propose(sorted(rows, key=lambda row: row["label"])).leaks
    assert how in leaks["a"] if how else "a" not in leaks


def test_label_messages_are_no_leak():
    rows = messages(200)
    proposal = propose(rows + without([row for row in rows if row["label"] == "spam"], "text"))
    assert (proposal.id, proposal.warnings()) == ("id", [])


def test_values_that_will_be_rejected_are_announced():
    (warning,) = propose(with_column("a", lambda n: "many" if n < 3 else n * 37 % 50)).warnings()
    assert warning == "'a' is not of type number in 3 sampled rows, which will be rejected."


@pytest.mark.parametrize(
    ("rows", "cause"), [([], "no rows"), (without(messages(5), "text"), "no key to learn")]
)
def test_nothing_to_propose(rows, cause):
    with pytest.raises(UsageError, match=cause):
        propose(rows)


def test_a_spreadsheets_export(tmp_path):
    lines = ["ID;Price;Label", *(f"{n};{n * 37 % 50},25;{'ab'[n % 2]}" for n in range(40))]
    config = parse_config(tomllib.loads(command("init", write_rows(tmp_path / "export.csv", lines))))
    assert (config.input.id, config.input.label, types_of(config)) == ("ID", "Label", {"Price": "number"})


def test_the_date_of_youtube_comments_leaks():
    done = run_cli("init", shared_path("youtube_spam.jsonl.gz"))
    assert types_of(parse_config(tomllib.loads(done.stdout))) == {"text": "text", "video": "category"}
    assert "'date' gives the label away" in done.stderr


@pytest.mark.parametrize(
    ("stream", "kind", "fields"), [("mushroom", "category", 22), ("noaa_weather", "number", 8)]
)
def test_real_streams_keep_every_field_and_raise_no_alarm(stream, kind, fields):
    proposal = propose(shared_rows(stream))
    assert [guess.type for guess in proposal.fields.values()] == [kind] * fields
    assert proposal.warnings() == []


@pytest.mark.parametrize(("most_items", "most_bytes"), [(500, 10**9), (10**9, 5000)])
def test_the_reservoir_is_even_and_keeps_to_both_limits(most_items, most_bytes):
    reservoir = Reservoir(most_items, most_bytes)
    for number in range(20_000):
        reservoir.offer(number, 10)
    assert len(reservoir.in_order()) == 500
    assert reservoir.in_order() == sorted(reservoir.shuffled()) != reservoir.shuffled()
    assert np.histogram(reservoir.in_order(), 4, (0, 20_000))[0] == pytest.approx(125, abs=35)


@pytest.mark.parametrize(
    ("name", "value_of", "key"),
    [
        ("Tenant", lambda n: f"t{n % 9}", "Tenant"),
        ("account", lambda n: {"id": n % 9}, "account.id"),
        ("account_age", lambda n: n % 9, None),
        ("customer", lambda n: "acme", None),
    ],
)
def test_a_tenant_is_only_suggested(name, value_of, key):
    text = config_text(propose(with_column(name, value_of)))
    assert parse_config(tomllib.loads(text)).input.tenant is None
    assert parse_config(tomllib.loads(text.replace("# tenant =", "tenant ="))).input.tenant == key
