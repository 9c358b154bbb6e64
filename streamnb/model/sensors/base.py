"""The interface of a sensor family: sensors that share their mathematics and run in one kernel."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar, NamedTuple

from streamnb.config.settings import Limits
from streamnb.fields.spec import SensorSpec
from streamnb.model.steps import Columns, Floats, Integers, SliceSteps
from streamnb.model.stored import Arrays

SILENT = -1.0  # the evidence scale of a sensor with nothing to say
ABSENT = -2.0  # and of one whose field is missing from the event, or empty
NO_TOKENS = -0.5  # Bernoulli's on an empty field: it has values, which only plain fusion uses


class LogLikelihoods(NamedTuple):
    """The sensors' output for each step, taken while that step's label is not in the counts.

    An evidence scale is what stacking multiplies a sensor's values by. It is 0 if the sensor cannot tell
    classes apart, as when it has seen only one, and SILENT or ABSENT if it has no values at all.
    """

    values: Floats  # steps × (sensors, then meta-features) × classes, each up to a constant
    evidence_scales: Floats  # steps × sensors
    nearness: Floats  # by step: of its event to the last one learned, in nats. 0 unless the forest sets it


class SensorFamily(ABC):
    """All of a model's sensors whose `SensorSpec.model` is one of `MODELS`."""

    NAME: ClassVar[str]  # under which its arrays are stored
    MODELS: ClassVar[tuple[str, ...]]
    IS_ORDER_FREE: ClassVar[bool] = True  # any order of learning gives those in `names` the same counts

    def __init__(self, sensors: list[SensorSpec], limits: Limits) -> None:
        self.names = [sensor.name for sensor in sensors]

    @abstractmethod
    def run(self, columns: Columns, steps: SliceSteps, likelihoods: LogLikelihoods) -> None:
        """For each step in order: unlearn, write each sensor's column of `likelihoods`, then learn."""

    @abstractmethod
    def add_class(self, key: str) -> None:
        """Make room for one more class, whose `class_key` this is."""

    def reuse_class(self, label: int, key: str) -> None:  # noqa: B027
        """Let a class that has no counts stand for another, whose `class_key` this is."""

    @abstractmethod
    def decay(self, factor: float) -> None:
        """Multiply all counts by the factor."""

    @abstractmethod
    def dump(self) -> Arrays:
        """A copy of all that `load` needs."""

    @abstractmethod
    def load(self, arrays: Arrays, stored_names: list[str], since: Mapping[str, int]) -> None:
        """Take over the stored counts of the sensors that remain.

        A sensor must ignore steps from before its `since` epoch, which it never counted.
        """

    @abstractmethod
    def counts(self, class_order: Integers) -> Iterator[tuple[str, bytes]]:
        """Each sensor's name and counts, in a form that does not depend on the order of learning."""
