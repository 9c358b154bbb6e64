"""`streamnb model`: look at, copy, replace and mend the model in a state folder or a Kafka group."""

import argparse
import logging
import os
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from streamnb.cli.model_facts import print_model, print_snapshots, print_tenant
from streamnb.cli.options import add_option, config_from
from streamnb.errors import BadMessageError, UsageError

if TYPE_CHECKING:
    from streamnb.state.snapshot import Snapshot
    from streamnb.state.store import ModelStore

_WHICH = "a snapshot's name or file, or a time (ISO 8601 or epoch seconds) for the last snapshot up to then"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add(name: str, action: object, summary: str, *aliases: str) -> argparse.ArgumentParser:
        child = actions.add_parser(name, aliases=aliases, help=summary, description=summary)
        child.set_defaults(action=action)
        child.add_argument("--state", metavar="DIR", help="a state folder")
        child.add_argument("--kafka", "--input", metavar="kafka://HOST:PORT", help="the cluster of --group")
        add_option(child, "--group", metavar="NAME", help="a group of daemons")
        add_option(child, "--config", metavar="FILE", help="the daemons' config")
        return child

    show = add("show", _show, "describe the model")
    show.add_argument("file", metavar="FILE", nargs="?", help="an exported model, in place of a stored one")
    export = add("export", _export, "write the model to a file")
    export.add_argument("file", metavar="FILE", help="or - for standard output")
    importing = add("import", _import, "replace the model with an exported one")
    importing.add_argument("file", metavar="FILE", help="or - for standard input")
    snapshots = add("snapshots", _list, "list the snapshots, oldest first", "list")
    rollback = add("rollback", _roll_back, "replace the model with an earlier snapshot")
    rollback.add_argument("snapshot", metavar="SNAPSHOT", help=_WHICH)
    drop = add("drop-class", _drop_class, "remove a class from the model, or merge it into another")
    drop.add_argument("name", metavar="NAME")
    drop.add_argument("--into", metavar="NAME", help="the class that gets its examples, or its new name")
    forget = add("forget-tenant", _forget_tenant, "remove a tenant's layer and its remembered events")
    forget.add_argument("name", metavar="NAME")
    show.add_argument("--tenant", metavar="NAME", help="describe this tenant alone")
    for child in (show, export):
        child.add_argument("--snapshot", metavar="SNAPSHOT", help=f"not the present model, but {_WHICH}")
    for child in (show, snapshots):
        child.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    args.action(args)


def _show(args: argparse.Namespace) -> None:
    from streamnb.state.snapshot import restore_model

    snapshot = _read_stored(args) if args.file is None else _read_exported(args.file)
    model = restore_model(snapshot.config, snapshot)
    if args.tenant is None:
        print_model(model, snapshot, args.json)
    else:
        print_tenant(model, _tenant(args.tenant), args.json)


def _tenant(given: str) -> str:
    from streamnb.fields.tenant import tenant_name

    if (name := tenant_name(given)) is None:
        raise UsageError("a tenant's name cannot be empty")
    return name


def _export(args: argparse.Namespace) -> None:
    from streamnb.state.snapshot import encode_snapshot, write_snapshot_file

    if args.file == "-" and sys.stdout.isatty():
        raise UsageError("a model is binary: name a file, or redirect standard output")
    folder, path = _state_folder(args), Path(args.file)
    if folder and args.file != "-" and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        raise UsageError(f"{path} is in the state folder {folder}: export to a file outside it")
    snapshot = _read_stored(args)
    data = encode_snapshot(snapshot)
    if args.file == "-":
        sys.stdout.buffer.write(data)
    else:
        write_snapshot_file(path, data)
    log.info("exported a model of %d examples (%d bytes)", snapshot.learned, len(data))


def _import(args: argparse.Namespace) -> None:
    snapshot = _read_exported(args.file)
    with closing(_open_store(args)) as store:
        _replace(store, snapshot, args)
    log.info("imported a model of %d examples", snapshot.learned)


def _list(args: argparse.Namespace) -> None:
    with closing(_open_store(args)) as store:
        snapshots = store.snapshots()
    if snapshots or args.json:
        print_snapshots(snapshots, args.json)
    else:
        log.info("there are no snapshots yet")


def _roll_back(args: argparse.Namespace) -> None:
    with closing(_open_store(args)) as store:
        name = _choose(store, args.snapshot)
        snapshot = store.read(name)
        _replace(store, snapshot, args)
    log.info("rolled back to %s, a model of %d examples", name, snapshot.learned)


def _drop_class(args: argparse.Namespace) -> None:
    from streamnb.config import label_text
    from streamnb.engine.classes import MAX_LABEL_CHARACTERS
    from streamnb.state.dropping import keys_that_bring_back, without_class

    into = None if args.into is None else label_text(args.into)
    if into is not None and not (0 < len(into) <= MAX_LABEL_CHARACTERS and _is_unicode(into)):
        raise UsageError(f"--into needs a class's name, of 1 to {MAX_LABEL_CHARACTERS} characters")
    if args.config and (keys := keys_that_bring_back(config_from(args), args.name)):
        raise UsageError(f"{args.name!r} would come back: take it out of {keys} in {args.config} first")
    with closing(_open_store(args)) as store:
        store.change(partial(without_class, args.name, into))
    done = (
        f"dropped the class {args.name!r}"
        if into is None
        else f"the examples of {args.name!r} are now {into!r}"
    )
    log.info("%s; `streamnb model rollback` undoes that", done)


def _forget_tenant(args: argparse.Namespace) -> None:
    name = _tenant(args.name)
    with closing(_open_store(args)) as store:
        forgotten = store.forget_tenant(name)
    log.info(
        "forgot the tenant's layer, of %d labels, and its %d remembered events. The shared model keeps what "
        "it has counted, and earlier snapshots keep the layer until they expire",
        *forgotten,
    )


def _is_unicode(text: str) -> bool:
    """False for an argument that had bytes which are not UTF-8."""
    return text.encode(errors="replace").decode() == text


def _replace(store: "ModelStore", snapshot: "Snapshot", args: argparse.Namespace) -> None:
    from streamnb.state.snapshot import restore_model

    # A model that the daemons would refuse is refused now, before anything is changed.
    restore_model(config_from(args) if args.config else snapshot.config, snapshot)
    store.replace(snapshot)


def _state_folder(args: argparse.Namespace) -> str | None:
    """The state folder, if one is meant. With neither flag, the daemon's own variables decide."""
    if args.state and args.kafka:
        raise UsageError("give --state or --kafka, not both")
    return None if args.kafka else args.state or os.environ.get("STREAMNB_STATE")


def _open_store(args: argparse.Namespace) -> "ModelStore":
    from streamnb.transport.addresses import parse_cluster

    if folder := _state_folder(args):
        from streamnb.state.folder import StateFolder

        return StateFolder(folder)
    cluster = args.kafka or os.environ.get("STREAMNB_INPUT")
    if not (cluster and args.group):
        raise UsageError("say where the model is: --state DIR, or --kafka kafka://HOST:PORT --group NAME")
    from streamnb.transport.kafka.state.model_store import GroupStore

    return GroupStore(parse_cluster(cluster).servers, args.group, config_from(args))


def _read_stored(args: argparse.Namespace) -> "Snapshot":
    with closing(_open_store(args)) as store:
        return store.read(None if args.snapshot is None else _choose(store, args.snapshot))


def _read_exported(file: str) -> "Snapshot":
    from streamnb.state.snapshot import read_snapshot, read_snapshot_file

    return read_snapshot(sys.stdin.buffer) if file == "-" else read_snapshot_file(Path(file))


def _choose(store: "ModelStore", which: str) -> str:
    """The name of the snapshot that `which` means: a name, a file's name or a time."""
    from streamnb.cli.moments import read_typed_time
    from streamnb.state.folder import name_in_file_name

    snapshots = store.snapshots()
    name = name_in_file_name(which) or which
    if any(info.name == name for info in snapshots):
        return name
    try:
        moment = read_typed_time(which)
    except BadMessageError as error:
        raise UsageError(
            f"{which!r} is neither a snapshot nor a time: `streamnb model snapshots` lists them. "
            f"As a time, it {error.detail}"
        ) from None
    earlier = [info.name for info in snapshots if round(info.taken_at, 3) <= moment]
    if not earlier:
        oldest = f"the oldest is {snapshots[0].name}" if snapshots else "there are none yet"
        raise UsageError(f"no snapshot is as old as {which}: {oldest}")
    return earlier[-1]
