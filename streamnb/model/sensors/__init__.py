"""The sensor families. Each is one module or package, registered here."""

from streamnb.model.sensors.base import SensorFamily
from streamnb.model.sensors.counts.family import CountSensors
from streamnb.model.sensors.external import ExternalSensors
from streamnb.model.sensors.forest.family import Forest
from streamnb.model.sensors.gaussian.family import GaussianSensors
from streamnb.model.sensors.vectors.family import VectorSensors

FAMILIES: tuple[type[SensorFamily], ...] = (
    CountSensors,
    GaussianSensors,
    ExternalSensors,
    Forest,
    VectorSensors,
)
