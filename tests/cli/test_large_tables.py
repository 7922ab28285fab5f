"""`mdltree fit` on several files, and on tables that exceed the memory limit."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def input_directory():
    """penguins.csv in three files of two formats, with the marker file that Spark writes."""
    lines = Path("penguins.csv").read_text().splitlines(keepends=True)
    Path("parts").mkdir()
    Path("parts/a.csv").write_text("".join(lines[:100]))
    Path("parts/b.csv").write_text("".join([lines[0], *lines[100:250]]))
    pd.read_csv("penguins.csv")[249:].to_parquet("parts/c.parquet")
    Path("parts/_SUCCESS").touch()
    return "parts"


@pytest.mark.parametrize(
    "options",
    [
        "--target species",
        "--target year",
        "--target body_mass_g --weights year",
        "--target sex --counts year --max-depth 2 --ignore island --class-weight male=3",
    ],
)
def test_multiple_files_and_streaming_give_the_single_file_model(run_cli, input_directory, options):
    single = run_cli(f"fit penguins.csv {options} -o single.json")
    assert run_cli(f"fit {input_directory} {options} -o joined.json").stdout == single.stdout
    streamed = run_cli(
        f"fit {input_directory}/*.csv {input_directory}/c.parquet {options} -o streamed.json --memory 1K"
    )
    assert single.stdout.startswith(streamed.stdout)
    assert "streams" in streamed.stderr
    assert "Reading..." in streamed.stderr
    assert len({Path(f"{name}.json").read_text() for name in ("single", "joined", "streamed")}) == 1


def test_single_file_is_streamed_only_above_the_memory_limit(run_cli):
    assert "streams" not in run_cli("fit penguins.csv --target species --memory 1.5GiB").stderr
    assert (
        "no cross-validation"
        in run_cli("fit penguins.csv --target species --memory 9k --report r.html").stderr
    )
    assert "Gentoo" in Path("r.html").read_text()


def test_multiway_method_accepts_a_directory_that_fits_in_memory(run_cli, input_directory):
    options = "--target species --method quinlan-rivest"
    assert run_cli(f"fit {input_directory} {options}").stdout == run_cli(f"fit penguins.csv {options}").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "parts --target species --memory 1K --method id3",
            "--method id3 requires the whole table in memory",
        ),
        ("parts --unsupervised --memory 1K", "--unsupervised requires the whole table in memory"),
        ("parts --target specie --memory 1K", "Did you mean 'species'?"),
        ("parts --target species --weights island --memory 1K", "requires a numeric column"),
        ("parts --target species --task regression --memory 1K", "regression requires a numeric target"),
        ("parts --target species --memory 2", "such as 500M or 2G"),
        ("parts --target species -o parts/a.csv", "is also an input"),
        ("parts/*.tsv --target species", "No file matches"),
        ("parts absent.csv --target species", "Cannot read 'absent.csv'"),
        ("- --target species --memory 1G", "Save it as a file"),
    ],
)
def test_usage_errors_name_their_cause(run_cli, input_directory, arguments, message):
    assert message in run_cli(f"fit {arguments}", status=2).stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_termination_signal_leaves_no_temporary_files(signal_number):
    header, rows = Path("penguins.csv").read_text().split("\n", 1)
    Path("long.csv").write_text(f"{header}\n{rows * 1_000}")
    Path("temporary").mkdir()
    executable = Path(sys.executable).with_name("mdltree")
    command = [executable, "fit", "long.csv", "--target", "sex", "--memory", "1K"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": os.path.abspath("temporary")},
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if line.startswith(b"Summarizing columns"))
        assert list(Path("temporary").glob("*/*"))
        process.send_signal(signal_number)
        assert process.wait() == 130
    assert not list(Path("temporary").iterdir())


def test_precision_loss_across_streamed_files_is_rejected(run_cli, write_csv):
    for part in range(2):
        write_csv(f"large{part}.csv", ["timestamp", "y"], [[2**53 + part, "ab"[part]]] * 300)
    assert "'timestamp' has integers" in run_cli("fit large*.csv --target y --memory 1K", status=2).stderr
