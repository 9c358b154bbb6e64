"""The names by which the config refers to a Kafka record's key and headers, and to a whole event."""

KEY = "$key"
HEADER = "$header"
WHOLE_EVENT = "*"


def is_record_path(path: str) -> bool:
    """Whether a path names the record's key or a header, and not a key of its value.

    >>> [is_record_path(path) for path in ("$key", "$key.id", "$header.ce_id", "$keyword")]
    [True, True, True, False]
    """
    return path.partition(".")[0] == KEY or path.startswith(f"{HEADER}.")
