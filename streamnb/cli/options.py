"""Flags that several commands share, and their `STREAMNB_*` variables."""

import argparse
import codecs
import math
import os
import sys
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from streamnb.config import Config
    from streamnb.transport.files import FileOptions

_DECIMAL_MARKS: dict[str, Literal[".", ","]] = {"point": ".", "comma": ","}
_SWITCH_WORDS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def add_option(parser: argparse.ArgumentParser, flag: str, **settings: Any) -> None:
    """Add a flag whose default is its variable: `STREAMNB_DEAD_LETTER` for `--dead-letter`."""
    variable = "STREAMNB_" + flag.removeprefix("--").replace("-", "_").upper()
    if text := os.environ.get(variable):
        is_switch = settings.get("action") == "store_true"
        choices = _SWITCH_WORDS if is_switch else settings.get("choices")
        if choices:  # argparse does not check a default against them
            text = text.lower()
            if text not in choices:
                parser.error(f"{variable} must be one of {', '.join(choices)}")
        settings |= {"default": _SWITCH_WORDS[text] if is_switch else text, "required": False}
    parser.add_argument(flag, **settings)


def add_file_options(parser: argparse.ArgumentParser) -> None:
    add_option(parser, "--label-field", metavar="NAME", help="the key or column that holds the label")
    add_option(
        parser, "--columns", metavar="A,B,...", type=_names, help="the columns of a table with no header"
    )
    add_option(parser, "--encoding", metavar="NAME", type=_encoding, help="a file's encoding, such as cp1252")
    add_option(
        parser, "--decimal", choices=list(_DECIMAL_MARKS), help="settles a table's cells such as 1,234"
    )
    add_option(
        parser,
        "--escape",
        choices=["quote", "backslash"],
        help='a quote in a CSV cell is "" or, from Spark, \\"',
    )


def file_options(args: argparse.Namespace) -> "FileOptions":
    from streamnb.transport.files import FileOptions

    return FileOptions(
        encoding=args.encoding,
        columns=args.columns,
        decimal=_DECIMAL_MARKS.get(args.decimal),
        escape=args.escape,
        progress=sys.stderr.isatty(),
    )


def config_from(args: argparse.Namespace) -> "Config":
    """The config that `--config`, the variables and `--label-field` give together."""
    from streamnb.config import load_config

    environ = dict(os.environ)
    if getattr(args, "label_field", None):
        environ["STREAMNB_INPUT_LABEL"] = args.label_field
    return load_config(getattr(args, "config", None), environ)


def seconds(text: str) -> float:
    """Parse a finite number of seconds that is not negative."""
    value = float(text)
    if not 0 <= value < math.inf:
        raise ValueError(text)
    return value


def host_and_port(text: str) -> tuple[str, int]:
    """Parse HOST:PORT. The host is loopback unless one is named.

    >>> host_and_port(":9464"), host_and_port("[::1]:80")
    (('127.0.0.1', 9464), ('::1', 80))
    """
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a known text encoding") from None
    return codecs.lookup(name).name
