"""Writes the folder `v0_1_0`: what release 0.1.0 offered, stored and answered. All its data is synthetic.

It was run once, as `python -m tests.release.make_fixtures`, with that release installed. The folder stays as
it is, and a later release gets one of its own.
"""

import gzip
import json
import pickle
import shutil
import tempfile
from pathlib import Path

import streamnb
from tests.release import going_on, interfaces
from tests.release.going_on import FIXTURES
from tests.release.samples import CLASSIFIERS, CONFIGS, MESSAGES_BEFORE, features
from tests.support import run_cli


def write_json(name, value):
    """A line for each entry of the first two levels."""
    tables = []
    for table, entries in value.items():
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(entry)}" for key, entry in entries.items())
        tables.append(f"{json.dumps(table)}: {{\n{lines}\n}}")
    (FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(tables) + "\n}\n")


def toml_value(value):
    return "{ " + ", ".join(toml_pairs(value)) + " }" if isinstance(value, dict) else json.dumps(value)


def toml_pairs(table):
    return [f"{json.dumps(key)} = {toml_value(value)}" for key, value in table.items()]


def make_state(name, scratch):
    folder = FIXTURES / name
    folder.mkdir()
    tables = ["\n".join([f"[{table}]", *toml_pairs(keys), ""]) for table, keys in CONFIGS[name].items()]
    (folder / "config.toml").write_text("\n".join(tables))
    going_on.run_messages(name, folder / "state", MESSAGES_BEFORE)
    run_cli("model", "export", folder / "exported.model", "--state", folder / "state", check=True)
    (folder / "state" / "lock").unlink()
    shutil.rmtree(folder / "state" / "snapshots")  # each would repeat the export
    return {
        "exported": going_on.shown(folder / "exported.model"),
        "after_import": going_on.go_on_from_export(name, scratch / f"{name}-imported"),
        **going_on.go_on_from_state(name, shutil.copytree(folder / "state", scratch / name)),
    }


def make_pickle(name):
    class_name, arguments, form = CLASSIFIERS[name]
    classifier = getattr(streamnb, class_name)(**arguments)
    for number in range(90):
        classifier.learn_one(*features(number, form))
    (FIXTURES / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(classifier), mtime=0))
    return going_on.go_on_from_classifier(classifier, form)


def main():
    FIXTURES.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        offered = {
            "commands": interfaces.commands(),
            "config_defaults": interfaces.config_defaults(),
            "metrics": interfaces.metrics(),
            "python_names": interfaces.python_names(),
            "http": interfaces.http(),
            "messages": interfaces.messages(Path(scratch)),
        }
        write_json("interfaces", offered)
        write_json("states", {name: make_state(name, Path(scratch)) for name in CONFIGS})
    write_json("pickles", {name: make_pickle(name) for name in CLASSIFIERS})


if __name__ == "__main__":
    main()
