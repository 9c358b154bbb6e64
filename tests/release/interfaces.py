"""What the installed streamnb offers its users, as JSON. A later release may add to it, but not take away."""

import argparse
import contextlib
import importlib
import inspect
import json
import os
import subprocess
import urllib.error
import urllib.request
from unittest.mock import patch

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from streamnb.cli import main
from streamnb.config import Config
from streamnb.monitor.catalog import Metric
from tests.support import STREAMNB, free_port, run_cli, wait_for

COMMANDS = ["run", "demo", "init", "evaluate", "audit", "model"]
MODULES = ["streamnb", "streamnb.estimators", "streamnb.theory", "streamnb.errors", "streamnb.config"]
ROUTES = ["GET /", "GET /summary.json", "GET /metrics", "GET /healthz", "GET /readyz", "POST /v1/predict"]


def commands():
    """For each command, its positional arguments, and each flag with its default and its variable."""
    found = {}
    for command in COMMANDS:
        for name, parser in _parsers(command, {}).items():
            positional = [each for each in parser._actions if not each.option_strings and not each.choices]
            found[name] = {
                "positional": {str(index): each.nargs or 1 for index, each in enumerate(positional)},
                "required": " ".join(flag for flag, each in _flags(parser).items() if each.required),
                "flags": {flag: _flag(command, name, flag, each) for flag, each in _flags(parser).items()},
            }
    return found


def _parsers(command, variables):
    """The parsers that `streamnb COMMAND` builds under these variables, by the words that lead to each."""
    with (
        patch.dict(os.environ, variables, clear=True),
        patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit) as parse,
        contextlib.suppress(SystemExit),
    ):
        main([command])
    top = parse.call_args.args[0]
    parser = _subcommands(top)[command]
    actions = {f"streamnb {command} {name}": child for name, child in _subcommands(parser).items()}
    return {"streamnb": top, f"streamnb {command}": parser} | actions


def _subcommands(parser):
    return next((each.choices for each in parser._actions if isinstance(each.choices, dict)), {})


def _flags(parser):
    return {flag: action for action in parser._actions for flag in action.option_strings}


def _flag(command, name, flag, action):
    variable = "STREAMNB_" + flag.lstrip("-").replace("-", "_").upper()
    value = next((choice for choice in action.choices or () if choice != action.default), "1")
    obeys_variable = _flags(_parsers(command, {variable: value})[name])[flag].default != action.default
    facts = {"takes_value": action.nargs != 0, "choices": list(action.choices or ())}
    if action.default not in (None, argparse.SUPPRESS):
        facts["default"] = str(action.default)
    return facts | ({"variable": variable} if obeys_variable else {})


def config_defaults():
    return json.loads(msgspec.json.encode(Config()))


def metrics():
    """From the catalog, since a metric with no sample shows no labels in a scrape."""
    return {
        each.value.name: f"{each.value.type} {{{','.join(sorted(each.value.labels))}}}" for each in Metric
    }


def python_names():
    found = {}
    for module in map(importlib.import_module, MODULES):
        names = getattr(module, "__all__", None) or [name for name in vars(module) if name.endswith("Error")]
        found[module.__name__] = {name: _described(getattr(module, name)) for name in names}
    return found


def _described(thing):
    if not inspect.isclass(thing):
        return _parameters(thing)
    if issubclass(thing, Exception):
        return {"bases": [base.__name__ for base in thing.__mro__], "exit": getattr(thing, "exit_code", None)}
    if not hasattr(thing, "learn_one"):
        return _parameters(thing)
    own = [base for base in thing.__mro__ if base.__module__.startswith("streamnb")]
    members = {name: getattr(thing, name) for base in own for name in vars(base) if not name.startswith("_")}
    described = {name: _parameters(each) if callable(each) else {} for name, each in members.items()}
    return _parameters(thing) | {"members": described}


def _parameters(function):
    """Which can be given by name, which by position, which are required, and the defaults that are plain."""
    parameters = inspect.signature(function).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    return {
        "names": [each.name for each in named],
        "positions": {each.name: index for index, each in enumerate(named) if each.kind != each.KEYWORD_ONLY},
        "required": " ".join(each.name for each in named if each.default is each.empty),
        "defaults": {
            each.name: each.default for each in named if isinstance(each.default, str | int | float)
        },
    }


def http():
    """What a running daemon answers on each route."""
    port = free_port()
    command = [*STREAMNB, "run", "--input", "-", "--output", "-", "--http", f"127.0.0.1:{port}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as daemon:
        try:
            wait_for(lambda: _ask(port, "GET /readyz")["status"] == 200, "the daemon")
            answers = {route: _ask(port, route) for route in ROUTES}
            answers["explained"] = _ask(port, "POST /v1/predict?explain=tokens")
            return answers | {"refused": _ask(port, "POST /v1/predict", b"[]")}
        finally:
            daemon.terminate()


def _ask(port, route, body=b'{"text": "win"}'):
    method, path = route.split()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        reply = opener.open(f"http://127.0.0.1:{port}{path}", body if method == "POST" else None, timeout=60)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    except urllib.error.URLError:
        return {"status": None}
    with reply:
        answer, text = (
            {"status": reply.status, "type": reply.headers.get_content_type()},
            reply.read().decode(),
        )
    if path == "/metrics":
        families = text_string_to_metric_families(text)
        answer["families"] = {each.name: each.type for each in families if each.name.startswith("streamnb_")}
    elif answer["type"] == "application/json":
        answer["keys"] = list(json.loads(text))
    return answer


def messages(folder):
    """The keys of predictions and of dead letters, with the types of their values."""
    lines = [
        *[b'{"text": "win cash", "label": "spam"}', b'{"text": "see you", "label": "ham"}'] * 6,
        b'{"id": "last", "text": "win"}',
        *(b"\xff", b"{", b"[]", b'{"text": {}}', b'{"other": 1}', b'{"label": "ham"}'),
        b'{"id": "never", "label": "ham"}',
    ]
    (folder / "in.jsonl").write_bytes(b"\n".join(lines) + b"\n")
    flags = ["--input", "in.jsonl", "--output", "-", "--dead-letter", "dead.jsonl", "--encoding", "utf-8"]
    done = run_cli("run", *flags, env={"STREAMNB_OUTPUT_EXPLAIN": "tokens"}, cwd=folder, check=True)
    predictions = list(map(json.loads, done.stdout.splitlines()))
    letters = map(json.loads, (folder / "dead.jsonl").read_text().splitlines())
    return {
        "first prediction": _types(predictions[0]) | {"status": predictions[0]["status"]},
        "last prediction": _types(predictions[-1]) | {"status": predictions[-1]["status"]},
        "token": _types(predictions[-1]["tokens"][0]),
        "sensors": list(predictions[-1]["sensors"]),
        "dead letters": {each["position"]: _types(each) | {"reason": each["reason"]} for each in letters},
    }


def _types(message):
    return {key: type(value).__name__ for key, value in message.items()}
