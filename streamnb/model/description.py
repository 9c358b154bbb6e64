"""The description in a stored model, and the check that a config can go on from that model."""

import json
import logging
import re
from typing import Annotated, Any, NamedTuple

import msgspec

from streamnb.config import Config, class_key
from streamnb.errors import StateError, UsageError
from streamnb.fields.spec import SensorSpec
from streamnb.fields.text import split_revision
from streamnb.fields.values import some_names
from streamnb.model.spec import TENANT_SENSOR, embedded_fields
from streamnb.model.stored import Arrays, stored_array

# Kernels hold these in 64 bits, and they must have room to grow.
_Natural = Annotated[int, msgspec.Meta(ge=0, le=2**53)]

log = logging.getLogger(__name__)


class ModelState(NamedTuple):
    """A whole model as plain data. Pickled classifiers name this class and its module, so both must stay."""

    meta: dict[str, Any]  # a `Description`, fit for JSON
    arrays: Arrays


class StoredSensor(msgspec.Struct):
    """One sensor of a stored model."""

    since: _Natural  # the epoch in which it started to count
    counted_options: dict[str, Any] = msgspec.field(name="meaning")


class DroppedClass(msgspec.Struct):
    """A class that was dropped or merged. Remembered events may still name it."""

    name: str
    into: str | None
    epoch: _Natural  # the first without it


class SentenceModelPin(msgspec.Struct, frozen=True):
    """The sentence model that a field's texts were embedded with."""

    embed: str  # as the config had it
    revision: str  # the hub's commit, or a digest of the folder's files

    def __str__(self) -> str:
        return f"{split_revision(self.embed)[0]}@{self.revision}"


class Description(msgspec.Struct):
    """The classes, fields, sensors and weights that a stored model's arrays belong to."""

    classes: list[str]
    fields: dict[str, str]  # each field's type
    sensors: dict[str, StoredSensor]
    families: dict[str, list[str]] = msgspec.field(name="banks")  # each one's sensors
    weights: list[str]  # of fusion, before the classes' biases
    epoch: _Natural
    first_epoch: _Natural  # steps from before it belong to a model that this one replaced
    since_decay: _Natural  # examples
    dropped: list[DroppedClass] = []  # oldest first
    sentence_models: dict[str, SentenceModelPin] | msgspec.UnsetType = msgspec.UNSET  # by field


def read_description(meta: dict[str, Any]) -> Description:
    try:
        description = msgspec.convert(meta, Description)
    except msgspec.ValidationError as error:
        raise StateError(f"the stored model's description is damaged: {error}") from None
    if len(set(map(class_key, description.classes))) < len(description.classes):
        raise StateError("the stored model names a class twice")
    return description


def check_fit(
    description: Description, config: Config, sensors: list[SensorSpec], arrays: Arrays
) -> list[str]:
    """Refuse a config under which the stored counts would mean something else, or all be lost.

    Return the fields whose counts it drops.
    """
    examples = stored_array(arrays, "fusion.classes", (len(description.classes), 3))[:, 0].tolist()
    for name, field in config.fields.items():
        if description.fields.get(name, field.type) != field.type:
            _refuse(f"fields.{name}.type", description.fields[name], field.type)
    for sensor in sensors:
        if sensor.name in description.sensors:
            then, now = description.sensors[sensor.name].counted_options, sensor.counted_options
            for option in sorted(then.keys() | now.keys()):
                if then.get(option) != now.get(option):
                    _refuse(f"fields.{sensor.feature.field}.{option}", then.get(option), now.get(option))
    for name, pin in kept_pins(description, config).items():
        asked = split_revision(embedded_fields(config)[name].embed or "")[1]
        if asked and re.fullmatch("[0-9a-f]{40}", asked):  # a branch or a tag is checked when it is fetched
            check_revision(name, pin, asked)
    declared = set(map(class_key, config.model.classes))
    for name, count in zip(description.classes, examples, strict=True):
        if declared and count and class_key(name) not in declared:
            raise UsageError(
                f"the stored model has learned the class {name!r}, which `model.classes` leaves out: "
                "declare it, or remove it with `streamnb model drop-class`"
            )
    return _check_removed(list(description.fields), list(config.fields)) if any(examples) else []


def kept_pins(description: Description, config: Config) -> dict[str, SentenceModelPin]:
    """The stored model's sentence models, for the fields that the config still embeds."""
    stored = description.sentence_models or {}
    return {name: stored[name] for name in embedded_fields(config) if name in stored}


def check_revision(field: str, pin: SentenceModelPin, revision: str) -> None:
    if revision != pin.revision:
        _refuse(f"fields.{field}.embed", str(pin), str(SentenceModelPin(pin.embed, revision)))


def _check_removed(then: list[str], now: list[str]) -> list[str]:
    removed = sorted(set(then) - set(now))
    if len(removed) == len(then):
        raise UsageError(
            f"the stored model has the fields {some_names(then)} and the config has {some_names(now)}, "
            "so all its counts would be lost: give the --config that it was trained with, "
            "or start a new model"
        )
    return removed


def warn_of_removed(removed: list[str]) -> None:
    if removed:
        log.warning(
            "the config leaves out the stored model's fields %s, so their counts are dropped. To have them "
            "back, put the fields back and `streamnb model rollback` to a snapshot from before this change",
            some_names(removed),
        )


def warn_of_removed_tenants(description: Description, config: Config) -> None:
    if TENANT_SENSOR in description.sensors and not config.input.tenant:
        log.warning(
            "the config has no `input.tenant`, so the tenants' layers are dropped. To have them back, put it "
            "back and `streamnb model rollback` to a snapshot from before this change"
        )


def warn_of_untrained(added: list[str], config: Config) -> None:
    """Under `assume_predicted`, sensors that are added to a trained model may never earn a weight."""
    if added and config.labels.assume_predicted and config.model.fusion == "tempered":
        log.warning(
            "the stored model gains the sensors %s, which start near a weight of 0. Under "
            "`labels.assume_predicted` only labelled events teach the weights: to put these sensors to use, "
            "send a random sample of a few thousand events with their labels",
            some_names(added),
        )


def _refuse(key: str, then: object, now: object) -> None:
    before, after = ("not set" if value is None else json.dumps(value) for value in (then, now))
    raise UsageError(
        f"`{key}` was {before} when the stored model was counted and is {after} now, "
        "so its counts would mean something else: change it back, or start a new model"
    )
