"""Behavior that requires a subprocess: imports, signals, pipes, encodings and a full disk."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from mdltree.cli.main import COMMANDS

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")

SHOW_CURSOR = b"\x1b[?25h"


def start_process(command_line, *options, env=(), **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    command = [sys.executable, *options, "-m", "mdltree", *command_line.split()]
    return subprocess.Popen(command, env=os.environ | dict(env), **streams)


def list_imported_modules(command_line):
    listing = start_process(command_line, "-X", "importtime").communicate()[1].decode()
    return {entry.rpartition("|")[2].strip() for entry in listing.splitlines()}


def test_help_and_small_fit_import_no_slow_libraries(loans_model):
    assert "argparse" in (imported := list_imported_modules("--help")) and "numpy" not in imported
    assert "numba" in (imported := list_imported_modules("fit clean.csv --target outcome"))
    assert not imported & {"sklearn", "pandas", "pyarrow", "jinja2", "scipy.linalg.blas", "dask", "rich"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(run_cli, capsys, command):
    with pytest.raises(SystemExit, match="0"):
        run_cli(f"{command} --help")
    assert capsys.readouterr().out.startswith(f"usage: mdltree {command} ")


def test_misspelled_command_suggests_the_closest_match(run_cli):
    assert "maybe you meant 'predict'" in run_cli("perdict", status=2).stderr


def test_output_never_overwrites_an_input_or_another_output(run_cli, loans_model):
    Path("link.csv").symlink_to("clean.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command_line in (
        "fit clean.csv --target outcome -o link.csv",
        "fit clean.csv --target outcome --report clean.csv",
        "fit clean.csv --target outcome -o same --report ./same",
        "predict loans.json clean.csv -o clean.csv",
        "export loans.json --to sql -o loans.json",
        "evaluate loans.json clean.csv --report loans.json",
    ):
        assert "name" in run_cli(command_line, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_outputs_are_checked_before_the_data_is_read(run_cli):
    assert "Cannot write" in run_cli("fit absent.csv --target y -o absent/m.json", status=2).stderr


def test_tree_prints_in_ascii_encoding(loans_model):
    output, _ = start_process("show loans.json", env={"PYTHONIOENCODING": "ascii"}).communicate()
    assert b"`- income > " in output and b"r\\xe9gion" in output


@pytest.mark.parametrize("command_line", ["show loans.json", "predict loans.json clean.csv"])
def test_closed_pipe_exits_141_with_one_message(loans_model, command_line):
    process = start_process(command_line)
    process.stdout.close()
    assert process.stderr.read().splitlines() == [b"Stopped: the output pipe was closed."]
    assert process.wait() == 141


@pytest.mark.parametrize(
    "command_line",
    ["show loans.json", "predict loans.json clean.csv -o out.csv", "export loans.json -o out.html"],
)
def test_full_disk_gives_one_message_and_no_output_file(loans_model, command_line):
    import resource

    with open("stdout.txt", "wb") as stdout_file:
        before = set(Path().iterdir())
        process = start_process(
            command_line,
            "-B",
            stdout=stdout_file,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)),
        )
        (message,) = process.communicate()[1].splitlines()
    assert message.startswith(b"Error: Cannot write") and process.returncode == 2
    assert set(Path().iterdir()) == before


def start_long_fit(signal_number):
    """Start a fit with stderr on a pseudo-terminal. Return once its progress bar shows cross-validation."""
    values = np.random.default_rng(0).integers(9, size=(20_000, 12))
    np.savetxt("t.csv", values, "%d", ",", header="a,b,c,d,e,f,g,h,i,j,k,y", comments="")
    controller_fd, terminal_fd = os.openpty()
    process = start_process(
        "fit t.csv --target y -o loans.json --report r.html --folds 9999",
        env={"TERM": "xterm"},
        stderr=terminal_fd,
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
    )
    os.close(terminal_fd)
    output = b""
    while b"Cross-validating" not in output:
        output += os.read(controller_fd, 1024)
    return process, controller_fd


def read_until_closed(controller_fd):
    output = b""
    with suppress(OSError):  # Linux reports the end of a pseudo-terminal as EIO.
        while chunk := os.read(controller_fd, 1024):
            output += chunk
    os.close(controller_fd)
    return output


def test_interrupt_during_fit_preserves_existing_output(loans_model):
    previous_content = Path(loans_model).read_bytes()
    process, controller_fd = start_long_fit(signal.SIGINT)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=30)[0] == b"" and process.returncode == 130
    terminal_output = read_until_closed(controller_fd)
    assert terminal_output.strip().endswith(b"Interrupted.") and SHOW_CURSOR in terminal_output
    assert Path(loans_model).read_bytes() == previous_content
    assert not [*Path().glob(".mdltree*"), *Path().glob("*.html")]


def test_hangup_with_closed_terminal_exits_130():
    process, controller_fd = start_long_fit(signal.SIGHUP)
    os.close(controller_fd)
    process.send_signal(signal.SIGHUP)
    assert process.communicate(timeout=30)[0] == b"" and process.returncode == 130


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_termination_signal_removes_the_temporary_output(loans_model, signal_number):
    header, rows = Path("clean.csv").read_text(encoding="utf-8").split("\n", 1)
    Path("long.csv").write_text(f"{header}\n{rows * 2_000}", encoding="utf-8")
    paths_before = set(Path().iterdir())
    process = start_process(
        "predict loans.json long.csv -o out.csv",
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
    )
    while not has_partial_output():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal_number)
    assert process.communicate(timeout=30)[1].endswith(b"Interrupted.\n") and process.returncode == 130
    assert set(Path().iterdir()) == paths_before


def has_partial_output():
    with suppress(FileNotFoundError):  # The check of the output path creates and removes an empty file.
        return any(path.stat().st_size for path in Path().glob(".mdltree*"))
    return False


def test_compilation_message_is_printed_only_on_the_first_run(loans_model, tmp_path):
    empty_cache = {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    first, second = (
        start_process("predict loans.json clean.csv", env=empty_cache).communicate()[1] for _ in range(2)
    )
    assert first.count(b"Compiling") == 1 and not second
