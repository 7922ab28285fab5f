"""Console output: results go to stdout, and messages and progress bars go to stderr."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from threading import RLock, Timer
from typing import TYPE_CHECKING

from mdltree.errors import MDLTreeError

if TYPE_CHECKING:
    from rich.progress import Progress

type AdvanceCallback = Callable[[int], None]

_ASCII_FALLBACKS = str.maketrans({"├": "|", "└": "`", "│": "|", "─": "-", "→": "->", "²": "2", "×": "*"})
_PROGRESS_DELAY_SECONDS = 0.5  # Faster work shows no progress bar, and does not import rich.

_active_bar: _ProgressBar | None = None


def print_results(*blocks: str) -> None:
    """Print the non-empty `blocks`, separated by empty lines, in the encoding of stdout."""
    text = "\n\n".join(block for block in blocks if block) + "\n"
    encoding = sys.stdout.encoding or "utf-8"
    try:
        content = text.encode(encoding)
    except UnicodeEncodeError:
        content = text.translate(_ASCII_FALLBACKS).encode(encoding, "backslashreplace")
    write_stdout(content)


def write_stdout(content: bytes) -> None:
    try:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise MDLTreeError(f"Cannot write to standard output: {error.strerror or error}.") from error


def discard_unwritable_output() -> None:
    """Redirect stdout to the null device if it cannot be flushed, or Python reports it again at exit."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_messages(*messages: str) -> None:
    """Print each message to stderr, with control characters escaped."""
    for message in messages:
        if not message.isprintable():
            from mdltree.model.formatting import escape_text  # Imports NumPy.

            message = escape_text(message)
        with suppress(OSError):  # The results do not depend on stderr.
            if _active_bar is None:
                _write_stderr_line(message)
            else:
                _active_bar.print_above(message)


def is_stderr_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _write_stderr_line(text: str) -> None:
    if sys.stderr is not None:
        print(text, file=sys.stderr, flush=True)


class _ProgressBar:
    """A transient `rich` progress bar that appears after a delay. `advance` is thread-safe."""

    def __init__(self, label: str, total: float | None) -> None:
        self._label = label
        self._total = total
        self._completed = 0
        self._display: Progress | None = None
        self._lock = RLock()
        self._timer = Timer(_PROGRESS_DELAY_SECONDS, self._start_display)
        self._timer.daemon = True
        self._timer.start()

    def advance(self, amount: int) -> None:
        with self._lock:
            self._completed += amount
            if self._display is not None:
                row_count = f"{self._completed:,} rows" if self._completed else ""
                self._display.update(self._display.task_ids[0], completed=self._completed, rows=row_count)

    def print_above(self, message: str) -> None:
        with self._lock:
            if self._display is None:
                _write_stderr_line(message)
            else:
                self._display.console.out(message, highlight=False)

    def close(self) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._display is not None:
            with suppress(OSError):  # After SIGHUP, the terminal no longer exists.
                self._display.stop()

    def _start_display(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

        terminal = Console(stderr=True)
        if not terminal.is_interactive:
            return
        display = Progress(
            "{task.description}",
            BarColumn(),
            TaskProgressColumn(text_format_no_percentage="{task.fields[rows]}"),
            TimeElapsedColumn(),
            console=terminal,
            refresh_per_second=5,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        display.add_task(self._label, total=self._total, rows="")
        with self._lock, suppress(OSError):
            self._display = display
            self.advance(0)
            display.start()


def close_progress_bar() -> None:
    """Remove the progress bar, if there is one, and restore the cursor."""
    global _active_bar
    bar, _active_bar = _active_bar, None
    if bar is not None:
        bar.close()


@contextmanager
def track_progress(label: str | None, total: float | None = None) -> Iterator[AdvanceCallback]:
    """Show a progress bar if stderr is a terminal and `label` is not None.

    The callback takes each increment of work: in the unit of `total`, or in rows if `total` is None.
    """
    global _active_bar
    if label is None or not is_stderr_terminal():
        yield lambda _amount: None
        return
    close_progress_bar()
    _active_bar = _ProgressBar(label, total)
    try:
        yield _active_bar.advance
    finally:
        close_progress_bar()


@contextmanager
def track_computation(label: str | None, total: float | None = None) -> Iterator[AdvanceCallback]:
    """Like `track_progress`, for work that runs kernels. Prints a message if they must be compiled."""
    from mdltree.runtime.jit import import_numba_without_blas, listen_for_compilation

    import_numba_without_blas()
    with listen_for_compilation(_print_compilation_message), track_progress(label, total) as advance:
        yield advance


@contextmanager
def track_stages(log_stages: bool) -> Iterator[Callable[[str, float], None]]:
    """Yield an executor's progress callback, which shows one bar per stage.

    With `log_stages`, it also prints a line when each stage starts.
    """
    with ExitStack() as stack:
        current_stage, current_percent = "", 0
        advance: AdvanceCallback | None = None

        def update_stage(stage: str, fraction: float) -> None:
            nonlocal current_stage, current_percent, advance
            if advance is None or stage != current_stage:
                stack.close()
                if log_stages:
                    print_messages(f"{stage}...")
                current_stage, current_percent = stage, 0
                advance = stack.enter_context(track_computation(stage, total=100))
            percent = round(100 * fraction)
            advance(percent - current_percent)
            current_percent = percent

        yield update_stage


@cache  # Once per process.
def _print_compilation_message() -> None:
    print_messages("Compiling to machine code, which takes some seconds. Later runs use the cached code.")
