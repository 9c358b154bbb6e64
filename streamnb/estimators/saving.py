"""A classifier's model in the file of `streamnb model export`."""

import time
from collections.abc import Hashable, Iterable
from pathlib import Path

import msgspec

from streamnb.config import class_key
from streamnb.errors import StateError
from streamnb.estimators.learner import Learner
from streamnb.estimators.values import json_label, plain
from streamnb.fields.values import some_names
from streamnb.state.snapshot import (
    encode_snapshot,
    read_snapshot_file,
    restore_model,
    take_snapshot,
    write_snapshot_file,
)

# The key in a snapshot's `meta` that has the labels in their own types. A daemon ignores it.
_LABELS = "python_labels"
_LABEL_TYPES = str | bool | int | float


def save_learner(learner: Learner, path: Path) -> None:
    with learner.lock:
        snapshot = take_snapshot(learner.config, learner.model, time.time())
        labels = [label for label in map(plain, learner.labels) if type(label) in (str, bool, int, float)]
    snapshot.model.meta[_LABELS] = labels
    write_snapshot_file(path, encode_snapshot(snapshot))


def load_learner(path: Path, labels: Iterable[Hashable]) -> Learner:
    """Each class gets the label that is given for it, or else the saved, declared or published one."""
    snapshot, given = read_snapshot_file(path), list(labels)
    model = restore_model(snapshot.config, snapshot)
    try:
        saved = msgspec.convert(snapshot.model.meta.get(_LABELS, []), list[_LABEL_TYPES])
    except msgspec.ValidationError as error:
        raise StateError(f"{path}: the stored labels are damaged: {error}") from None
    keys = list(map(class_key, model.classes))
    for label in given:
        if _key(label) not in keys:
            raise ValueError(
                f"`labels` has {label!r}, and the model's classes are {some_names(model.classes)}"
            )
    by_key = {
        _key(label): label for label in (*model.classes, *snapshot.config.model.classes, *saved, *given)
    }
    return Learner(snapshot.config, [by_key[key] for key in keys], by_name=True, model=model)


def _key(label: Hashable) -> str:
    return class_key(json_label(label))
