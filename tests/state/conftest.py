import argparse

import pytest

from streamnb.cli import model


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `streamnb model` in the test's folder, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def call(line):
        parser = argparse.ArgumentParser()
        model.add_arguments(parser)
        model.run(parser.parse_args(line.split()))
        return capsys.readouterr().out

    return call
