"""A model's sensor families together: building them within the limits, and the digest of their counts."""

import hashlib

import msgspec
import numpy as np

from streamnb.class_names import class_key
from streamnb.config.settings import Limits
from streamnb.fields.spec import SensorSpec
from streamnb.model.sensors import FAMILIES
from streamnb.model.sensors.base import SensorFamily
from streamnb.model.sensors.forest.family import Forest, forest_bytes
from streamnb.model.sensors.vectors.family import VectorSensors
from streamnb.model.steps import Floats
from streamnb.model.stored import rounded_bytes


def build_families(sensors: list[SensorSpec], limits: Limits) -> dict[str, SensorFamily]:
    """The families that these sensors belong to, by name."""
    by_model = {model: family for family in FAMILIES for model in family.MODELS}
    members: dict[type[SensorFamily], list[SensorSpec]] = {family: [] for family in FAMILIES}
    for sensor in sensors:
        members[by_model[sensor.model]].append(sensor)
    # The vectors' memory is set aside first, then the forest's, and the counts have the rest.
    vector_bytes = VectorSensors(members[VectorSensors], limits).reserved_bytes
    left = msgspec.structs.replace(limits, model_bytes=limits.model_bytes - vector_bytes)
    rest = msgspec.structs.replace(left, model_bytes=left.model_bytes - forest_bytes(members[Forest], left))
    return {
        family.NAME: family(own, limits if family is VectorSensors else left if family is Forest else rest)
        for family, own in members.items()
        if own
    }


def counts_digest(families: dict[str, SensorFamily], names_of_classes: list[str], masses: Floats) -> str:
    keys = sorted((class_key(name), label) for label, name in enumerate(names_of_classes) if masses[label])
    order = np.array([label for _, label in keys], np.int64)
    names = [name for family in families.values() if family.IS_ORDER_FREE for name in family.names]
    digests = {name: hashlib.sha256(name.encode()) for name in sorted(names)}
    for family in families.values():
        for name, counts in family.counts(order):
            digests[name].update(counts)
    classes = repr([key for key, _ in keys]).encode() + rounded_bytes(masses[order])
    return hashlib.sha256(classes + b"".join(digest.digest() for digest in digests.values())).hexdigest()
