import shlex
import shutil
from pathlib import Path

import pytest

from sparseggm.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command beside a copy of graphs/, and return its status, output and messages."""
    shutil.copytree(Path(__file__).parents[2] / "graphs", tmp_path / "graphs")
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
