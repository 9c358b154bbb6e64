"""The envelopes that Kafka Connect, Debezium and CloudEvents put round a message's own keys."""

from collections.abc import Collection
from typing import NamedTuple


class Envelope(NamedTuple):
    """Where a message's own keys are. With no envelope, `body` is empty."""

    name: str = ""
    body: str = ""  # what the paths of those keys begin with, such as "after."
    mark: str | None = None  # what the envelope's keys begin with, if they stand among the message's own
    ids: tuple[str, ...] = ()  # the envelope's keys that may name an event

    @property
    def repeats_ids(self) -> bool:
        """Whether several messages may be about one event, as the changes of a database's row are."""
        return self.name == "Debezium"

    def holds(self, path: str) -> bool:
        """Whether a path is of the message itself, and not of the envelope."""
        return f"{path}.".startswith(self.body) and not (self.mark and path.startswith(self.mark))

    def outer_key(self, path: str) -> str:
        """The envelope's key at which a path leaves the way to the body.

        >>> Envelope("Debezium", "payload.after.").outer_key("payload.before.text")
        'payload.before'
        """
        keys = path.split(".")
        depths = range(1, len(keys) + 1)
        outer = (".".join(keys[:depth]) for depth in depths)
        return next((key for key in outer if not self.body.startswith(f"{key}.")), path)


def find_envelope(paths: Collection[str], outer: Envelope = Envelope()) -> Envelope:  # noqa: B008
    """The innermost envelope round the messages that have these paths."""
    prefix = outer.body
    inside = [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]
    keys = {path.partition(".")[0] for path in inside}
    objects = {path.partition(".")[0] for path in inside if "." in path}
    if keys == {"schema", "payload"} and "payload" in objects:
        return find_envelope(paths, Envelope("Kafka Connect", f"{prefix}payload."))
    if "op" in keys and "after" in objects and keys & {"before", "source", "ts_ms"}:
        return Envelope("Debezium", f"{prefix}after.")
    if keys & {"__deleted", "__op"}:
        return Envelope("Debezium", prefix, mark=f"{prefix}__")
    if "specversion" in keys and (data := keys & {"data", "data_base64"}):
        return Envelope("CloudEvents", f"{prefix}{min(data)}.", ids=(f"{prefix}id", f"{prefix}subject"))
    if len(keys) == 1 and keys == objects:  # one object holds everything
        return find_envelope(paths, outer._replace(body=f"{prefix}{keys.pop()}."))
    return outer
