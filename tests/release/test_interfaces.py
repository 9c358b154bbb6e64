"""The release's flags, variables, config keys, metrics, routes, message keys and Python names remain."""

import json
from functools import reduce

import pytest

from streamnb.config import Config, Field, load_config, parse_config
from tests.release import interfaces
from tests.release.going_on import released
from tests.release.samples import TEXTBOOK_FIELDS

RELEASED = released("interfaces")

# A value other than its default for each config key. The second table has those that the first rules out.
SETTINGS = {
    "input": {"id": "key", "label": "kind", "time": "at"},
    "model": {"classes": ("a", "b"), "fusion": "plain", "half_life_examples": 9, "recent_labels": False},
    "labels": {"window_seconds": 9, "assume": "a", "assume_after_seconds": 8, "inline": True},
    "output": {"explain": "sensors", "thresholds": {"a": 0.9}},
    "limits": dict.fromkeys(RELEASED["config_defaults"]["limits"], 9999),
    "snapshots": {"every_seconds": 9, "keep_seconds": 99},
    "http": {"token": "made-up"},
    "kafka": {
        "client": "confluent",
        "security_protocol": "SASL_SSL",
        "sasl_mechanism": "SCRAM-SHA-512",
        "ssl_check_hostname": False,
        **dict.fromkeys(["ssl_cafile", "ssl_certfile", "ssl_keyfile", "ssl_password"], "made-up"),
        **dict.fromkeys(["sasl_username", "sasl_password"], "made-up"),
        **dict.fromkeys(["session_timeout_seconds", "transaction_timeout_seconds", "connect_seconds"], 9),
        **dict.fromkeys(["outage_seconds", "batch_records", "batch_bytes"], 9999),
        **{table: {"linger": 9} for table in ("common", "consumer", "producer")},
    },
}
SECRETS_IN_FILES = {
    "http": {"token_file": "made-up"},
    "kafka": {
        "security_protocol": "SASL_SSL",
        "sasl_mechanism": "PLAIN",
        **dict.fromkeys(["sasl_username", "sasl_password_file", "ssl_password_file"], "made-up"),
    },
}


def broken(promised, found, path=""):
    """What was promised and is not found. Dictionaries and lists may have gained entries."""
    if isinstance(promised, dict) and isinstance(found, dict):
        return [
            problem
            for key, each in promised.items()
            for problem in (broken(each, found[key], f"{path}/{key}") if key in found else [f"{path}/{key}"])
        ]
    if isinstance(promised, list) and isinstance(found, list):
        return [f"{path}/{each}" for each in promised if each not in found]
    return [] if found == promised else [f"{path} was {promised!r} and is {found!r}"]


def test_an_addition_breaks_no_promise_and_a_removal_or_a_change_does():
    promised = {"a": {"b": [1, 2], "c": 3, "d": 4}}
    assert not broken(promised, {"a": {"b": [0, 1, 2], "c": 3, "d": 4, "e": 5}})
    assert broken(promised, {"a": {"b": [1], "c": 0}}) == ["/a/b/2", "/a/c was 3 and is 0", "/a/d"]


@pytest.mark.parametrize("name", ["commands", "config_defaults", "metrics", "python_names", "http"])
def test_nothing_is_taken_away(name):
    assert broken(RELEASED[name], getattr(interfaces, name)()) == []


def test_predictions_and_dead_letters_keep_their_keys(tmp_path):
    assert broken(RELEASED["messages"], interfaces.messages(tmp_path)) == []


def as_variable(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {each}" for key, each in value.items()) + "}"
    return value if isinstance(value, str) else json.dumps(value)


def flattened(tables):
    return {(table, key): value for table, keys in tables.items() for key, value in keys.items()}


@pytest.mark.parametrize("tables", [SETTINGS, SECRETS_IN_FILES], ids=["settings", "secrets in files"])
def test_each_config_key_can_be_set_in_the_file_and_by_its_variable(tables):
    wanted = flattened(tables)
    variables = {"_".join(["streamnb", *path]).upper(): as_variable(each) for path, each in wanted.items()}
    for config in (parse_config(tables), load_config(None, variables)):
        assert {path: reduce(getattr, path, config) for path in wanted} == wanted


def test_those_are_all_the_keys_of_the_release():
    keys = {*flattened(SETTINGS), *flattened(SECRETS_IN_FILES), ("fields", "text")}
    assert keys == set(flattened(RELEASED["config_defaults"]))
    options = {option for field in TEXTBOOK_FIELDS.values() for option in field}
    assert options == set(RELEASED["python_names"]["streamnb.config"]["Field"]["names"])


def test_a_config_can_be_built_in_python():
    field = Field("text", stemming="english")
    assert isinstance(field, Field) and (field.type, field.stemming, field.prior) == ("text", "english", None)
    parsed = parse_config({"fields": {"body": {"type": "text", "stemming": "english"}, "size": "number"}})
    assert Config(fields={"body": field, "size": Field(type="number")}) == parsed
    with pytest.raises(ValueError, match="stemming"):
        Field("number", stemming="english")
