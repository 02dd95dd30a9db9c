"""What the tests of commands share."""

import shlex

import pytest

from tfds_seqfeat.tools.cli.main import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line beside the folder `in`, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(shlex.split(line)[1:])
        return status, "".join(capsys.readouterr())

    return run
