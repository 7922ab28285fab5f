import csv
import io
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from mdltree.cli import main

PROJECT_ROOT = Path(__file__).parents[2]


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.stdout, newline="")))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run each test in a temporary directory that contains penguins.csv, weather.csv and clean.csv."""
    for path in (*(PROJECT_ROOT / "examples").glob("*.csv"), PROJECT_ROOT / "tests/data/files/clean.csv"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """Run a command in this process, and assert its exit status. Only `command_line` is split at spaces."""

    def run_command(command_line, *extra_arguments, stdin=None, status=0):
        if stdin is not None:
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        argv = [*command_line.split(), *map(str, extra_arguments)]
        result = CommandResult(main(argv), *capsys.readouterr())
        assert result.status == status, result.stderr
        return result

    return run_command


@pytest.fixture
def loans_model(run_cli):
    """The path of a tree that is fitted to clean.csv."""
    run_cli("fit clean.csv --target outcome -o loans.json")
    return "loans.json"


@pytest.fixture
def write_csv():
    def write_rows(path, header, rows):
        with open(path, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
        return path

    return write_rows
