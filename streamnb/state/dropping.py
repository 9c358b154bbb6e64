"""A snapshot without one of its classes, for `streamnb model drop-class`."""

import logging
from collections.abc import Collection

import msgspec

from streamnb.class_names import key_among
from streamnb.config import Config, class_key, parse_config
from streamnb.errors import UsageError
from streamnb.model.dropping import drop_class
from streamnb.model.model import Model
from streamnb.state.snapshot import Snapshot, restore_model, take_snapshot

log = logging.getLogger(__name__)


def without_class(name: str, into: str | None, snapshot: Snapshot, last_epoch: int, now: float) -> Snapshot:
    """Given the first two arguments, a `ModelChange`. Earlier labels can still be changed or withdrawn."""
    model = restore_model(snapshot.config, snapshot)
    state = drop_class(model.dump(), name, into, max(snapshot.epoch, last_epoch) + 1)
    if keys := keys_that_bring_back(snapshot.config, name, model.classes):
        log.warning("take %r out of %s in the daemon's config, or the class will come back", name, keys)
    config = _undeclared(snapshot.config, name, into)
    return take_snapshot(config, Model.load(config, state), now)


def keys_that_bring_back(config: Config, name: str, classes: Collection[str] = ()) -> str:
    """The settings that would make the class anew, or an empty string. `classes` are the model's."""
    assumed = [] if config.labels.assume is None else [config.labels.assume]
    settings = {"`model.classes`": config.model.classes, "`labels.assume`": assumed}
    known = [*classes, *config.model.class_names] or [name]
    keys = {setting: [key_among(each, known) for each in names] for setting, names in settings.items()}
    return " and ".join(setting for setting in keys if key_among(name, known) in keys[setting])


def _undeclared(config: Config, name: str, into: str | None) -> Config:
    """The config to store with the model. If another key names the class, it declares no classes at all."""
    if not config.model.classes:
        return config
    classes = {class_key(each): each for each in config.model.class_names}
    if into is not None:
        classes.setdefault(key_among(into, config.model.class_names), into)
    classes.pop(key_among(name, config.model.class_names), None)
    tables = msgspec.to_builtins(config)
    tables["model"]["classes"] = list(classes.values())
    try:
        return parse_config(tables)
    except UsageError:
        tables["model"]["classes"] = []
        return parse_config(tables)
