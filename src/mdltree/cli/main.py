"""The entry point: parse the command line, run the command, and convert exceptions to exit statuses.

Only the module of the requested command is imported, so `mdltree --help` does not import NumPy.
"""

import atexit
import gc
import io
import signal
import sys
import warnings
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from difflib import get_close_matches
from importlib import import_module
from threading import Event, Timer
from typing import Any, NoReturn, override

from mdltree import __version__
from mdltree.cli import console
from mdltree.errors import MDLTreeError

COMMANDS = {
    "fit": "fit a tree to a table, and print it",
    "predict": "append a saved tree's predictions to each row of a table",
    "show": "print a saved tree, its rules or its description length",
    "edit": "prune a saved tree, replace a split, or refit it on new data",
    "export": "write a saved tree as SQL, Python, ONNX, PMML, a diagram or a report",
    "explain": "explain predictions, or rank rows for active learning",
    "evaluate": "cross-validate on a table, or evaluate a saved tree on a test set",
    "monitor": "measure the drift of new rows from a saved tree's training rows",
    "compare": "compare the rules, predictions and errors of two saved trees",
    "gains": "print the information gain and the cost of each feature's best split",
    "impute": "impute the missing values of a table",
    "anomalies": "find values that are improbable given the rest of their row",
}

EXIT_SYSTEM_ERROR = 1
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141

# Each of these raises KeyboardInterrupt, so that context managers remove their temporary files.
_TERMINATION_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_SIGHUP = getattr(signal, "SIGHUP", None)  # Windows has none.
_interrupted = Event()  # A KeyboardInterrupt inside compiled code can surface as any exception type.


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default that of this process, and return its exit status."""
    try:
        if argv is None:
            _configure_process()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: console.print_messages(f"Warning: {message}")
            arguments = _parse_arguments(sys.argv[1:] if argv is None else argv)
            with _open_unit_context(arguments):
                return arguments.run_command(arguments) or 0
    except (Exception, KeyboardInterrupt) as error:
        console.close_progress_bar()
        status, message = _describe_error(error)
        console.print_messages(message)
        console.discard_unwritable_output()
        return status


def _open_unit_context(arguments: Namespace) -> AbstractContextManager[None]:
    if not getattr(arguments, "assume_units", False):
        return nullcontext()
    from mdltree.data.units import assume_units  # Imports NumPy, which --help does not need.

    return assume_units()


def _describe_error(error: BaseException) -> tuple[int, str]:
    """Return the exit status and the message for `error`, or re-raise it if it is a bug."""
    if isinstance(error, KeyboardInterrupt) or _interrupted.is_set():
        return EXIT_INTERRUPTED, "Interrupted."
    match error:
        case MDLTreeError():
            return EXIT_USAGE_ERROR, f"Error: {error}"
        case BrokenPipeError():
            return EXIT_BROKEN_PIPE, "Stopped: the output pipe was closed."
        case MemoryError():
            return EXIT_SYSTEM_ERROR, "Error: Out of memory."
        case OSError():
            return EXIT_SYSTEM_ERROR, f"Error: {error}."
    raise error


class _Parser(ArgumentParser):
    """A parser that raises MDLTreeError for a usage error, and prints help through `console`."""

    def __init__(self, **options: Any) -> None:
        super().__init__(
            allow_abbrev=False, suggest_on_error=True, formatter_class=RawDescriptionHelpFormatter, **options
        )

    @override
    def error(self, message: str) -> NoReturn:
        sentence = message[0].upper() + message[1:]
        if not sentence.endswith("?"):
            sentence += "."
        raise MDLTreeError(f"{sentence} See `{self.prog} --help`.")

    @override
    def print_help(self, file: Any = None) -> None:
        console.print_results(self.format_help().rstrip())

    def reject_unknown_options(self, argv: Sequence[str]) -> None:
        """Report a misspelled option before the errors that it causes. argparse suggests only choices."""
        known_options = list(self._option_string_actions)
        for argument in argv:
            option = argument.partition("=")[0]
            if option.startswith("--") and option not in (*known_options, "--"):
                matches = get_close_matches(option, known_options, n=1)
                suggestion = f", maybe you meant {matches[0]}?" if matches else ""
                self.error(f"unknown option {option}{suggestion}")


def _parse_arguments(argv: Sequence[str]) -> Namespace:
    if not argv or argv[0] not in COMMANDS:
        _exit_without_command(argv)
    command = import_module(f"mdltree.cli.commands.{argv[0]}")
    parser = _Parser(prog=f"mdltree {argv[0]}", usage=command.USAGE, description=command.__doc__)
    parser.set_defaults(run_command=command.run_command)
    command.add_arguments(parser)
    parser.reject_unknown_options(argv)
    return parser.parse_intermixed_args(argv[1:])


def _exit_without_command(argv: Sequence[str]) -> NoReturn:
    """Print the top-level help or the version, or report a missing or unknown command."""
    parser = _Parser(
        prog="mdltree",
        description="Fit one small, readable decision tree to a table, by minimum description length.",
        epilog="Start with `mdltree fit DATA --target COLUMN`. `mdltree COMMAND --help` lists its options.",
    )
    parser.add_argument("--version", action="version", version=f"mdltree {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary)
    parser.parse_known_args(argv[:1] or ["--help"])
    parser.error("the first argument must be a command")


def _configure_process() -> None:
    """Change the global state that a program may change, but a library call must not."""
    # Garbage collection during imports and at exit takes time and frees nothing.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if sys.stdout is None:
        raise MDLTreeError("Standard output is closed. Redirect it to a file, or to /dev/null.")
    if isinstance(getattr(sys.stdout, "buffer", None), io.RawIOBase):
        # An unbuffered stream (python -u) can write only part of the data without raising.
        sys.stdout = open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, closefd=False)  # noqa: SIM115
    for name in _TERMINATION_SIGNALS:
        signal_number = getattr(signal, name, None)
        # A signal that the parent process ignores, as nohup does, stays ignored.
        if signal_number is not None and signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _raise_interrupt)
    sys.unraisablehook = _handle_unraisable


def _raise_interrupt(signal_number: int, _frame: object) -> None:
    if signal_number == _SIGHUP and _interrupted.is_set():
        return  # Closing a terminal can send SIGHUP twice, and the second must not abort the cleanup.
    _interrupted.set()
    raise KeyboardInterrupt


def _handle_unraisable(unraisable: Any) -> None:
    """Signal again if a KeyboardInterrupt was swallowed by one of the compiler's C callbacks."""
    if unraisable.exc_type is KeyboardInterrupt:
        Timer(0.01, signal.raise_signal, [signal.SIGTERM]).start()
    elif not _interrupted.is_set():
        sys.__unraisablehook__(unraisable)
