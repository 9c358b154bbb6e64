"""A snapshot without one of its classes, for `streamnb model drop-class`."""

import logging

import msgspec

from streamnb.config import Config, class_key, parse_config
from streamnb.errors import UsageError
from streamnb.model.dropping import drop_class
from streamnb.model.model import Model
from streamnb.state.snapshot import Snapshot, restore_model, take_snapshot

log = logging.getLogger(__name__)


def without_class(name: str, into: str | None, snapshot: Snapshot, last_epoch: int, now: float) -> Snapshot:
    """Given the first two arguments, a `ModelChange`. Earlier labels can still be changed or withdrawn."""
    checked = restore_model(snapshot.config, snapshot).dump()
    state = drop_class(checked, name, into, max(snapshot.epoch, last_epoch) + 1)
    if keys := keys_that_bring_back(snapshot.config, name):
        log.warning("take %r out of %s in the daemon's config, or the class will come back", name, keys)
    config = _undeclared(snapshot.config, name, into)
    return take_snapshot(config, Model.load(config, state), now)


def keys_that_bring_back(config: Config, name: str) -> str:
    """The settings that would make the class anew, or an empty string."""
    assumed = [] if config.labels.assume is None else [config.labels.assume]
    settings = {"`model.classes`": config.model.classes, "`labels.assume`": assumed}
    return " and ".join(key for key, names in settings.items() if class_key(name) in map(class_key, names))


def _undeclared(config: Config, name: str, into: str | None) -> Config:
    """The config to store with the model. If another key names the class, it declares no classes at all."""
    if not config.model.classes:
        return config
    classes = {class_key(each): each for each in config.model.class_names}
    if into is not None:
        classes.setdefault(class_key(into), into)
    tables = msgspec.to_builtins(config)
    tables["model"]["classes"] = [each for key, each in classes.items() if key != class_key(name)]
    try:
        return parse_config(tables)
    except UsageError:
        tables["model"]["classes"] = []
        return parse_config(tables)
