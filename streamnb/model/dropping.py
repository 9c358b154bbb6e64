"""Dropping a class from a stored model, or merging it into another."""

import msgspec
import numpy as np

from streamnb.class_names import class_key, key_among
from streamnb.errors import UsageError
from streamnb.fields.values import some_names
from streamnb.model.description import DroppedClass, ModelState, read_description
from streamnb.model.fusion.baseline import PREFIX
from streamnb.model.fusion.resuming import rearranged
from streamnb.model.sensors.gaussian.moments import TierSums, add_sums
from streamnb.model.sensors.vectors.family import VectorSensors, drop_vector_class
from streamnb.model.stored import Arrays, floats_to_records, records_to_floats
from streamnb.model.tenants.storing import drop_tenant_class

# The axis of each array whose last places are the classes'.
_CLASS_AXES = {
    "fusion.classes": 0,
    "fusion.traces": 0,
    "fusion.tempering_weights": 0,
    "counters.rows": 1,
    "counters.totals": 1,
    "counters.powers": 1,
    "counters.residual_rows": 1,
    "counters.residual_totals": 1,
    "forest.counts": 1,
    "gaussians.sums": 1,
}
# Of those, the ones that are plain sums over a class's examples.
_SUMS = (
    "counters.rows",
    "counters.totals",
    "counters.residual_rows",
    "counters.residual_totals",
    "forest.counts",
)
_BASELINE = f"fusion.{PREFIX}"
_SIZEABLE_SHARE = 0.2  # of two merged classes


def drop_class(state: ModelState, name: str, into: str | None, epoch: int) -> ModelState:
    """The model without a class, as of a new epoch. With `into`, that class gets its examples.

    An `into` that the model lacks is the class's new name. The state must be one that a `Model` dumped.
    """
    description = read_description(state.meta)
    keys = list(map(class_key, description.classes))
    key = key_among(name, description.classes)
    heirs_key = None if into is None else key_among(into, description.classes)
    if key not in keys:
        raise UsageError(
            f"the model has no class {name!r}; it has {some_names(description.classes) or 'none'}"
        )
    if heirs_key == key:
        raise UsageError(
            f"{name!r} and {into!r} are the same class (case and surrounding spaces do not count)"
        )
    label, arrays = keys.index(key), {each: array.copy() for each, array in state.arrays.items()}
    heir = keys.index(heirs_key) if heirs_key in keys else None
    # As the model spells them, which is how the remembered events name them.
    description.dropped.append(
        DroppedClass(description.classes[label], into if heir is None else description.classes[heir], epoch)
    )
    if into is not None and heir is None:
        description.classes[label] = into
    else:
        del description.classes[label]
        _remove(arrays, label - len(keys), None if heir is None else heir - len(keys))
        drop_tenant_class(arrays, label, heir, int(state.arrays["fusion.classes"][:, 0].sum()))
        drop_vector_class(arrays, len(description.families.get(VectorSensors.NAME, ())), label, heir)
    description.epoch = epoch
    return ModelState(msgspec.to_builtins(description), arrays)


def _remove(arrays: Arrays, label: int, into: int | None) -> None:
    """Remove a class from the arrays, and from a baseline among them. Classes are numbered from the end."""
    if into is None:
        _discount_tokens(arrays, label)
    else:
        _merge(arrays, label, into)
    _delete(arrays, label)
    names = {name: name.replace(_BASELINE, "fusion.") for name in arrays if name.startswith(_BASELINE)}
    if baseline := {own: arrays[name] for name, own in names.items()}:
        _remove(baseline, label, into)
        arrays |= {name: baseline[own] for name, own in names.items()}


def _merge(arrays: Arrays, label: int, into: int) -> None:
    """Add one class's counts to another's."""
    _merge_biases(arrays, label, into)
    arrays["fusion.classes"][into] += arrays["fusion.classes"][label]
    for name in arrays.keys() & _SUMS:
        arrays[name][:, into] += arrays[name][:, label]
    if "counters.rows" in arrays:
        arrays["counters.powers"][:, into] = 0  # with a cut of 0, the histogram is built from the rows alone
    if "gaussians.sums" in arrays:
        sums = floats_to_records(arrays["gaussians.sums"], TierSums.dtype)
        add_sums(sums[:, into], sums[:, label])
        arrays["gaussians.sums"] = records_to_floats(sums)
        labels, classes = arrays["gaussians.outliers"][..., 0], len(arrays["fusion.classes"])
        labels[labels == classes + label] = classes + into


def _merge_biases(arrays: Arrays, label: int, into: int) -> None:
    """Give the merged class the prior that stacking had learned for the two together.

    A small class's bias mostly makes up for its poor counts, so the result leans towards the larger one's.
    """
    weights, masses = arrays["fusion.tempering_weights"], arrays["fusion.classes"][[label, into], 1]
    biases = weights[[label, into]]
    weights[into] = biases[masses.argmax()]
    if masses.min() > 0:
        shares, shares_weight = masses / masses.sum(), weights[-len(arrays["fusion.classes"]) - 1]
        together = np.logaddexp.reduce((1 + shares_weight) * np.log(shares) + biases)
        weights[into] += min(shares.min() / _SIZEABLE_SHARE, 1.0) * (together - weights[into])


def _discount_tokens(arrays: Arrays, label: int) -> None:
    """Take a class's documents off each token's, and remove the tokens that no other class has.

    They are not stored by class, so its share of the token's counts stands for its share of them.
    """
    if "counters.rows" in arrays:
        rows = arrays["counters.rows"]
        others = np.delete(rows[:, 1:], label, axis=1).sum(axis=1)
        for name in arrays.keys() & ("counters.keys", "counters.rows", "counters.residual_rows"):
            arrays[name] = arrays[name][others > 0]
        rows, others = arrays["counters.rows"], others[others > 0]
        rows[:, 0] = others * (rows[:, 0] / (others + rows[:, label]))


def _delete(arrays: Arrays, label: int) -> None:
    for name in _CLASS_AXES.keys() & arrays.keys():
        arrays[name] = np.delete(arrays[name], label, _CLASS_AXES[name])
    covariance = arrays["fusion.tempering_covariance"]
    kept = np.delete(np.arange(len(covariance)), label)
    arrays["fusion.tempering_covariance"] = rearranged(covariance, kept)
    if "gaussians.outliers" in arrays:
        labels, number = arrays["gaussians.outliers"][..., 0], len(arrays["fusion.classes"]) + 1 + label
        arrays["gaussians.outliers"][labels == number] = 0
        labels[labels > number] -= 1
    # The present run of one label ends, since its number may have changed. A last label of -1 means none yet.
    arrays["fusion.course"][0, :2] = min(arrays["fusion.course"][0, 0], 0), 0
