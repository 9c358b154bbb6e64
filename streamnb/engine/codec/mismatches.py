"""The errors for messages that lack a configured key. Each lists the keys that the message had."""

from contextlib import suppress
from typing import Any

import msgspec

from streamnb.config import Config
from streamnb.config.keys import HEADER, KEY
from streamnb.engine.codec.lenient import loads
from streamnb.engine.codec.parsing import unquoted
from streamnb.engine.codec.paths import embedded_object, leaf_paths
from streamnb.engine.records import Batch
from streamnb.errors import BadMessageError
from streamnb.fields.values import some_names

_MOST_KEYS = 24


def no_fields_error(config: Config, batch: Batch, row: int) -> BadMessageError:
    detail = f"the message has none of the fields {some_names(list(config.fields))}"
    return BadMessageError("no_fields", f"{detail}; {_its_keys(batch, row)}")


def no_label_error(config: Config, batch: Batch, row: int) -> BadMessageError:
    detail = f"a label needs the key `{config.label_keys.label}` (labels.label names another)"
    return BadMessageError("no_label", f"{detail}; {_its_keys(batch, row)}")


def no_id_error(config: Config, batch: Batch, row: int) -> BadMessageError:
    otherwise = ", or the fields of its event" if config.labels.with_fields else ""
    detail = f"a label needs the key `{config.label_keys.id}` (labels.id names another){otherwise}"
    return BadMessageError("no_id", f"{detail}; {_its_keys(batch, row)}")


def _its_keys(batch: Batch, row: int) -> str:
    value, (key, headers) = batch.values[row], batch.key_and_headers(row)
    paths = list(leaf_paths(_as_object(value))) if isinstance(value, bytes) and value else []
    of_record = [f"{HEADER}.{name}" for name, _ in headers]
    if key is not None:
        inside = embedded_object(key.decode(errors="replace"))
        of_record[:0] = leaf_paths({KEY: inside or None})
    found = f"its keys are {some_names(paths, _MOST_KEYS)}"
    return f"{found}, and its record has {some_names(of_record, _MOST_KEYS)}" if of_record else found


def _as_object(message: bytes) -> dict[str, Any]:
    message = unquoted(message)
    with suppress(msgspec.DecodeError):
        return dict(loads(message))
    return dict(loads(message, dict[str, msgspec.Raw]))  # it has a number that is out of range
