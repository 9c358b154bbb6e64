"""A user's file as batches for the engine, with the config to read it by."""

import logging
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec.structs import replace

from streamnb.analysis.init.config_text import config_text
from streamnb.analysis.init.proposal import Proposal, propose
from streamnb.analysis.init.sample import sample_file
from streamnb.analysis.wording import shorten
from streamnb.config import Config
from streamnb.engine.records import Batch
from streamnb.errors import UsageError
from streamnb.transport.addresses import FileAddress
from streamnb.transport.files import FileOptions, NoHeaderError, open_file_source

# Every sensor's opinion of every class is held for each row of a batch.
MAX_BATCH_ROWS = 1024
_MAX_FIELDS_SHOWN = 8


class ExampleFile(NamedTuple):
    """An open file of examples as batches, with the config that it is read by."""

    config: Config
    batches: Iterator[Batch]
    notes: list[str]  # what was guessed
    warnings: list[str]
    counts: str = "line"  # what the number in a row's position counts


@contextmanager
def read_by_config(path: str, options: FileOptions, config: Config) -> Iterator[ExampleFile]:
    with closing(open_file_source(FileAddress(path), config, options)) as source:
        whole = iter(lambda: source.read(timeout_seconds=1.0), None)
        parts = (part for batch in whole if batch for part in _split(batch))
        yield ExampleFile(config, parts, [], [], source.file.counts)


@contextmanager
def read_by_proposal(
    path: str, options: FileOptions, label_field: str | None, load: Callable[[Path], Config]
) -> Iterator[ExampleFile]:
    """Open a file with the config that `init` would print. `load` parses it as it would a user's."""
    with TemporaryDirectory(prefix="streamnb-") as folder:
        path = _readable_twice(path, Path(folder))
        notes = []
        try:
            proposal = _propose_quietly(path, options, label_field)
        except NoHeaderError as error:
            columns = [f"column{number + 1}" for number in range(error.width)]
            notes.append(
                f"The file seems to have no header, so it is read with --columns {','.join(columns)}."
            )
            options = replace(options, columns=columns)
            proposal = _propose_quietly(path, options, label_field)
        if proposal.label is None:
            raise UsageError(proposal.no_label_message())
        proposed = Path(folder, "proposed.toml")
        proposed.write_text(config_text(proposal), encoding="utf-8")
        with read_by_config(path, options, load(proposed)) as example_file:
            yield example_file._replace(notes=[*notes, _describe(proposal)], warnings=proposal.warnings())


def _propose_quietly(path: str, options: FileOptions, label_field: str | None) -> Proposal:
    """Propose a config with warnings off, since the second pass over the file logs them again."""
    logging.disable(logging.WARNING)
    try:
        return propose(sample_file(path, options), label_field)
    finally:
        logging.disable(logging.NOTSET)


def _readable_twice(path: str, folder: Path) -> str:
    if path != "-" and not Path(path).is_fifo() and not Path(path).is_char_device():
        return path
    copy = folder / ("stdin" if path == "-" else Path(path).name)
    with sys.stdin.buffer if path == "-" else Path(path).open("rb") as pipe, copy.open("wb") as spool:
        shutil.copyfileobj(pipe, spool)
    return str(copy)


def _describe(proposal: Proposal) -> str:
    fields = [f"{shorten(name)} ({guess.type})" for name, guess in proposal.fields.items()]
    if len(fields) > _MAX_FIELDS_SHOWN:
        fields[_MAX_FIELDS_SHOWN:] = [f"and {len(fields) - _MAX_FIELDS_SHOWN:,} more"]
    return (
        "No config given, so using what `streamnb init` would propose: "
        f"the label is {proposal.label!r}, learned from {', '.join(fields)}."
    )


def _split(batch: Batch) -> Iterator[Batch]:
    for start in range(0, len(batch.values), MAX_BATCH_ROWS):
        rows = slice(start, start + MAX_BATCH_ROWS)
        yield Batch(
            batch.values[rows], batch.origins[rows], batch.offsets[rows], batch.times[rows], batch.now
        )
