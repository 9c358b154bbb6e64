"""The `posterior` field type."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from streamnb.class_names import class_key
from streamnb.errors import BadMessageError
from streamnb.fields.base import FieldType
from streamnb.fields.spec import Feature, SensorSpec, WeightPrior
from streamnb.fields.values import finite_number, some_names, wrong_type
from streamnb.section import Probability

_WEIGHT = WeightPrior(1.0, 0.2, soft_clip_scale=8.0)  # it may well be calibrated already


class PosteriorField(FieldType, frozen=True, tag="posterior"):
    """Another classifier's probabilities, read as a dictionary by `class_key` that sums to 1 or less."""

    EXAMPLE = {"a": 1.0}  # noqa: RUF012
    HINT = '{"class": 0.9, "other": 0.1}'
    WRITTEN_AS = "json"

    prior: dict[str, Probability] | None = None

    def __post_init__(self) -> None:
        if self.prior is not None and not (len(self.prior) > 1 and all(self.prior.values())):
            raise ValueError("`prior` needs a share above 0 for each of two or more classes")

    def named_classes(self) -> dict[str, list[str]]:
        return {"prior": list(self.prior or ())}

    def sensors(self, name: str) -> Iterator[SensorSpec]:
        yield SensorSpec(
            "posterior",
            "posterior",
            Feature(name),
            weight_prior=_WEIGHT,
            includes_prior=not self.prior,
            training_prior=self.prior,
        )

    def read(self, value: object) -> dict[str, float] | None:
        if not isinstance(value, Mapping):
            raise wrong_type(value, "an object of class probabilities")
        if not value:
            return None
        shares = {class_key(label): finite_number(share) for label, share in value.items()}
        if not all(0 <= share <= 1 for share in shares.values()):
            raise BadMessageError("bad_value", "has a probability outside 0 to 1")
        total = max(sum(shares.values()), 1.0)
        return {key: share / total for key, share in shares.items()}

    def reader(self, classes: Sequence[str]) -> Callable[[object], Any]:
        return partial(self._read_for, {class_key(name): name for name in classes}) if classes else self.read

    def _read_for(self, classes: Mapping[str, str], value: Any) -> dict[str, float] | None:
        """Refuses a value that says nothing of the declared classes."""
        shares = self.read(value)
        if shares is None:
            return None
        if shares.keys().isdisjoint(classes):
            theirs, ours = some_names(list(map(str, value))), some_names(list(classes.values()))
            raise BadMessageError("bad_value", f"names {theirs}, and none of model.classes {ours}")
        if shares.keys() >= classes.keys() and not any(shares.values()):
            raise BadMessageError("bad_value", "has only probabilities of 0")
        return shares
