"""The tenant of an event. It is no field, but the model gets it as one more column."""

import hashlib
from types import NoneType
from typing import Any

from msgspec import UNSET, UnsetType

from streamnb.errors import BadMessageError
from streamnb.fields.values import wrong_type

TENANT_COLUMN = "\0tenant"  # its key beside the fields' columns

MAX_TENANT_CHARACTERS = 200
_DIGEST_CHARACTERS = 32


def tenant_name(value: object) -> str | None:
    """The name under which a value's tenant is known. A long one is cut, and ends in a digest of the whole.

    >>> tenant_name("Acme"), tenant_name(42), tenant_name(42.0), tenant_name(""), len(tenant_name("a" * 999))
    ('Acme', '42', '42', None, 200)
    """
    if value is None or value is UNSET:
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise wrong_type(value, "a string or an integer")
    data = str(value).encode(errors="backslashreplace")  # Python's strings may have lone surrogates
    if len(name := data.decode()) <= MAX_TENANT_CHARACTERS:
        return name or None
    digest = hashlib.sha256(data).hexdigest()[:_DIGEST_CHARACTERS]
    return f"{name[: MAX_TENANT_CHARACTERS - _DIGEST_CHARACTERS - 1]}…{digest}"


def read_tenants(key: str, values: list[Any]) -> tuple[list[str | None], dict[int, BadMessageError]]:
    """The names of a column's tenants, and the errors by row."""
    types = set(map(type, values))
    if types <= {str, NoneType, UnsetType}:
        given = values if types == {str} else list(filter(None, values))
        if max(map(len, given), default=0) <= MAX_TENANT_CHARACTERS and "".join(given).isascii():
            return values if all(values) else [value or None for value in values], {}
    names: list[str | None] = [None] * len(values)
    errors = {}
    for row, value in enumerate(values):
        try:
            names[row] = tenant_name(value)
        except BadMessageError as error:
            errors[row] = BadMessageError(error.reason, f"`{key}` {error.detail}")
    return names, errors
