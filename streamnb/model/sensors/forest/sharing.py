"""When the forest's scale is measured, and how replicas come to the same one.

Replicas reach a count of examples with slightly different ones, so each measures its own scale. It goes into
the journal with that replica's next updates, and every replica keeps the greatest that it has seen.
"""

from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from streamnb.errors import StateError
from streamnb.model.features.bags import Hashes
from streamnb.model.sensors.forest.scale import QUANTILES, Scale, blank_scale
from streamnb.model.stored import Arrays, match_names, stored_array

_FIRST_EXAMPLES = 8
_LEAST_GAP, _MOST_GAP = 1024, 2**15  # in examples, once the forest has learned twice as many
_MOST_WEIGHT = 1e9


class Schedule(NamedTuple):
    """The place of a scale among those that came before and after. Counts are of examples ever learned."""

    measured_at: int = 0
    next_at: int = _FIRST_EXAMPLES
    examples: int = 0  # that the sample held, which sets the depth of the trees


def schedule_at(learned: int, examples: int) -> Schedule:
    """A new scale costs a count of the whole sample, so it is measured when that has grown by half."""
    gap = max(examples // 2, min(learned // 2, _LEAST_GAP), 1)
    return Schedule(learned, learned + min(gap, _MOST_GAP), examples)


def scale_arrays(field_keys: Hashes, scale: Scale, schedule: Schedule) -> Arrays:
    return {
        "fields": field_keys.copy(),
        "quantiles": scale.quantiles.copy(),
        "weights": scale.weights.copy(),
        "schedule": np.array(schedule, np.int64),
    }


def read_scale(arrays: Arrays, field_keys: Hashes) -> tuple[Scale, Schedule]:
    """The stored scale, checked, of these fields. One that it lacks is not split on until the next."""
    stored_keys = stored_array(arrays, "fields", (None,), np.uint64)
    quantiles = stored_array(arrays, "quantiles", (len(stored_keys), QUANTILES))
    weights = stored_array(arrays, "weights", (len(stored_keys),))
    schedule = stored_array(arrays, "schedule", (len(Schedule._fields),), np.int64)
    if (
        (quantiles[:, 1:] < quantiles[:, :-1]).any()
        or ((weights < 0) | (weights > _MOST_WEIGHT)).any()
        or schedule.min() < 0
    ):
        raise StateError("the stored model's forest has a scale that is out of range")
    scale, (now, then) = blank_scale(len(field_keys)), match_names(field_keys.tolist(), stored_keys.tolist())
    scale.quantiles[now], scale.weights[now] = quantiles[then], weights[then]
    return scale, Schedule(*schedule.tolist())


class _SharedScale(msgspec.Struct):
    """A scale as the journal has it."""

    epoch: int  # of the model that sent it
    fields: list[Annotated[int, msgspec.Meta(ge=0, le=2**62)]]
    quantiles: list[float]
    weights: list[float]
    schedule: Schedule


def encode_scale(epoch: int, field_keys: Hashes, scale: Scale, schedule: Schedule) -> bytes:
    quantiles, weights = scale.quantiles.ravel().tolist(), scale.weights.tolist()
    return msgspec.msgpack.encode(_SharedScale(epoch, field_keys.tolist(), quantiles, weights, schedule))


def decode_scale(data: bytes, field_keys: Hashes) -> tuple[int, Scale, Schedule]:
    """The sender's epoch, and its scale of these fields."""
    try:
        shared = msgspec.msgpack.decode(data, type=_SharedScale)
        scale = Scale(np.array(shared.quantiles).reshape(-1, QUANTILES), np.array(shared.weights))
    except (msgspec.DecodeError, ValueError) as error:
        raise StateError(f"the forest's scale in a journal entry cannot be read: {error}") from None
    arrays = scale_arrays(np.array(shared.fields, np.uint64), scale, shared.schedule)
    return shared.epoch, *read_scale(arrays, field_keys)


def precedence(scale: Scale, schedule: Schedule, is_shared: bool) -> tuple[int, bool, Schedule, bytes]:
    """The later scale is the greater. Of two as late, one that the others may never see is the lesser."""
    return schedule.measured_at, is_shared, schedule, scale.quantiles.tobytes() + scale.weights.tobytes()
