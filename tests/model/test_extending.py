"""A field type and a sensor family are each one class and one registration, as docs/how-to/extend.md says."""

import json

import numpy as np
import pytest

from streamnb.config import parse_config
from streamnb.engine import Engine
from streamnb.errors import UsageError
from streamnb.fields import FIELD_TYPES, FieldType
from streamnb.fields.counted import CountedField
from streamnb.fields.spec import Feature, SensorSpec, Tokens
from streamnb.fields.values import wrong_type
from streamnb.model import families, model
from streamnb.model.sensors.base import SILENT, SensorFamily
from streamnb.state.snapshot import decode_snapshot, encode_snapshot, restore_model, take_snapshot
from tests.support import batch_of


class PathField(CountedField, frozen=True, tag="path"):
    EXAMPLE, HINT, WRITTEN_AS, MODELS = ("a",), "/a/path", "string", ("multinomial",)

    separator: str = "/"

    def sensors(self, name):
        yield self.counting_sensor("multinomial", Tokens(name))

    def read(self, value):
        if not isinstance(value, str):
            raise wrong_type(value, "a string")
        return value.split(self.separator)

    def counted_options(self):
        return self.options_as_json("separator")


class VoteField(FieldType, frozen=True, tag="vote"):
    EXAMPLE, HINT, WRITTEN_AS = "a", "a class", "string"

    def sensors(self, name):
        yield SensorSpec("vote", "vote", Feature(name))

    def read(self, value):
        return value


class VoteSensors(SensorFamily):
    """Four to one for the class that the field names."""

    NAME, MODELS = "votes", ("vote",)

    def __init__(self, sensors, limits):
        super().__init__(sensors, limits)
        self._sensors, self._keys = sensors, []

    def run(self, columns, steps, likelihoods):
        for sensor in self._sensors:
            for step, vote in enumerate(columns[sensor.feature.field]):
                likelihoods.values[step, sensor.column] = np.log(
                    [4 if key == vote else 1 for key in self._keys]
                )
                likelihoods.evidence_scales[step, sensor.column] = SILENT if vote is None else 1

    def add_class(self, key):
        self._keys.append(key)

    def decay(self, factor):
        pass

    def dump(self):
        return {}

    def load(self, arrays, stored_names, since):
        pass

    def counts(self, class_order):
        return iter(())


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FIELD_TYPES, "path", PathField)
    monkeypatch.setitem(FIELD_TYPES, "vote", VoteField)
    monkeypatch.setattr(families, "FAMILIES", (*families.FAMILIES, VoteSensors))


def test_a_new_type_and_a_new_family_are_configured_scored_and_stored():
    fields = {"url": {"type": "path", "separator": ":", "alpha": 1}, "guess": "vote"}
    config = parse_config({"fields": fields, "model": {"classes": ["ham", "spam"], "fusion": "plain"}})
    model.warm_up(config)
    engine = Engine(config)
    engine.process(batch_of([{"url": "a:win", "label": "spam"}, {"url": "a:home", "label": "ham"}]))

    snapshot = decode_snapshot(encode_snapshot(take_snapshot(config, engine.model, 0.0)))
    assert snapshot.config == config
    restored = Engine(config, restore_model(config, snapshot))
    outcome = restored.process(batch_of([{"url": "b:win", "guess": "spam"}, {"url": 5}]))
    assert json.loads(outcome.predictions[0])["probabilities"]["spam"] == pytest.approx(2 * 4 / (2 * 4 + 1))
    assert [letter.detail for letter in outcome.dead_letters] == ["`url` must be a string, not a number"]
    with pytest.raises(UsageError, match="separator` was"):
        restore_model(parse_config({"fields": fields | {"url": "path"}}), snapshot)


def test_a_new_option_belongs_to_its_type():
    with pytest.raises(UsageError, match="`separator` does not apply to a text field"):
        parse_config({"fields": {"url": {"type": "text", "separator": ":"}}})


def test_a_nested_field_may_have_the_name_of_a_new_option():
    assert list(parse_config({"fields": {"user": {"separator": "category"}}}).fields) == ["user.separator"]


def test_a_new_type_is_a_reason_of_its_own():
    engine = Engine(
        parse_config({"fields": {"guess": "vote"}, "model": {"classes": ["a", "b"], "fusion": "plain"}})
    )
    first, _ = json.loads(engine.predict(b'{"guess": "b"}', "tokens"))["reasons"]
    assert (first["kind"], first["text"], first["favours"]) == ("sensor", "the field “guess”", "b")
    assert first["weight"] == pytest.approx(np.log(4), abs=1e-4)
