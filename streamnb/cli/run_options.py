"""The options of `streamnb run`. It imports nothing slow, so that `--help` stays quick."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from streamnb.transport.files import FileOptions
    from streamnb.transport.protocol import Start


class RunOptions(NamedTuple):
    """The flags of one run, under their own names, with addresses still as text."""

    input: str
    output: str
    labels: str | None = None
    dead_letter: str | None = None
    group: str | None = None
    instance: str | None = None
    start: "Start" = "earliest"
    until_idle: float | None = None
    state: str | None = None
    no_learn: bool = False
    http: tuple[str, int] | None = None
    files: "FileOptions | None" = None
    config: str | None = None  # the config file's path, so that no sink overwrites it
    cache: str | None = None
