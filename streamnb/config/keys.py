"""The names by which the config refers to a Kafka record's key and headers, and to a whole event."""

KEY = "$key"
HEADER = "$header"
VALUE = "$"  # a field that is the record's whole value
WHOLE_EVENT = "*"

_CLOUD_EVENT = ("id", "source", "specversion", "type", "subject", "time", "datacontenttype", "dataschema")
_ENVELOPES = {"data": _CLOUD_EVENT, "data_base64": _CLOUD_EVENT, "after": ("op", "source", "transaction")}


def is_record_path(path: str) -> bool:
    """Whether a path names the record's key or a header, and not a key of its value.

    >>> [is_record_path(path) for path in ("$key", "$key.id", "$header.ce_id", "$keyword")]
    [True, True, True, False]
    """
    return path.partition(".")[0] == KEY or path.startswith(f"{HEADER}.")


def envelope_keys(path: str) -> tuple[str, ...]:
    """The keys that a CloudEvent or a Debezium change has of its own, if the path goes into one's body."""
    root, _, rest = path.partition(".")
    return _ENVELOPES.get(root, ()) if rest else ()
