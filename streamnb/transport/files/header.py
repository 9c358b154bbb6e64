"""Matching the columns of a table, in text or in Parquet, to the config's keys."""

import logging
from collections.abc import Collection
from typing import Any

from streamnb.config import Config
from streamnb.config.keys import WHOLE_EVENT
from streamnb.engine.codec.deletes import Deletes
from streamnb.errors import UsageError
from streamnb.transport.files.names import config_keys, plain_name
from streamnb.transport.files.other_formats import FORMATS_READ

_SHOWN_NAMES = 12

log = logging.getLogger(__name__)


def match_header(
    name: str, header: list[str], nested: Collection[str], config: Config, is_labels: bool
) -> dict[str, int]:
    """The position of each column that the config reads, by the key that it gets in a message.

    A dotted key with no column of its own is looked for inside the `nested` columns.
    """
    keys = config_keys(config)
    positions, found = {}, set()
    copied = () if is_labels else config.output.copy
    for key in dict.fromkeys([*keys, *copied, *Deletes(config.input, is_labels).paths]):
        column, position = key, _find(name, key, header, keys)
        if position is None and "." in key:
            column = key.partition(".")[0]
            position = _find(name, column, [cell if cell in nested else "" for cell in header], keys)
        if position is not None:
            positions[column] = position
            found.add(key)
    _check_found(name, header, found & set(keys), config, is_labels)
    if WHOLE_EVENT in copied:
        others = {cell: at for at, cell in enumerate(header) if cell and at not in positions.values()}
        return others | positions
    return positions


def holds_events(columns: Collection[str], config: Config, is_labels: bool) -> bool:
    """Whether a table with these matched columns holds events, and not labels."""
    return not is_labels and any(key in columns or key.partition(".")[0] in columns for key in config.fields)


def label_message(row: dict[str, Any], config: Config) -> dict[str, Any] | None:
    """A row of a table of labels, as a message. None if it has no label: an empty cell is no withdrawal."""
    if row.get(config.input.label, "nested") is None:
        return None
    if all(row.get(key) is None for key in config.fields):
        return {key: value for key, value in row.items() if key not in config.fields}
    return row


def _find(name: str, key: str, header: list[str], keys: list[str]) -> int | None:
    positions = [position for position, cell in enumerate(header) if cell == key]
    if not positions:
        plain = plain_name(key)
        positions = [at for at, cell in enumerate(header) if cell not in keys and plain_name(cell) == plain]
    if len(positions) > 1:
        numbers = " and ".join(str(position + 1) for position in positions)
        raise UsageError(f"{name}: columns {numbers} are each named {key!r}: rename all but one")
    return positions[0] if positions else None


def _check_found(name: str, header: list[str], keys: set[str], config: Config, is_labels: bool) -> None:
    names = [cell for cell in header if cell]
    shown = ", ".join(repr(cell[:40]) for cell in names[:_SHOWN_NAMES])
    found = f"its columns are {shown}{', ...' * (len(names) > _SHOWN_NAMES)}"
    label = config.input.label
    absent = [key for key in config.fields if key not in keys]
    only_labels = {config.input.id, label} <= keys and len(names) == len(keys)
    if is_labels and label not in keys:
        setting = "labels.label" if config.labels.label else "--label-field"
        raise UsageError(f"{name} has no column {label!r} for the label; {found}. Name it with {setting}")
    if len(absent) == len(config.fields):
        if not (is_labels or only_labels):
            raise UsageError(
                f"{name} has no column {absent[0]!r}, nor any other of the config's fields; {found}. "
                "Name them under [fields] (`streamnb init` proposes a config) or, if it has no header, "
                f"with --columns. {FORMATS_READ}"
            )
    elif absent and not is_labels:
        log.warning("%s has no column for %s; %s", name, ", ".join(map(repr, absent)), found)
    if (tenant := config.input.tenant) and tenant not in keys and not (is_labels or only_labels):
        log.warning("%s has no column %r, so its events have no tenant; %s", name, tenant, found)
    if label not in keys:
        log.warning(
            "%s has no column %r, so it is unlabelled (--label-field names another); %s", name, label, found
        )
