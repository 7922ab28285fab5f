"""Atomic output: a file is either written completely, or left as it was."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from mdltree.errors import MDLTreeError

FilePath = str | os.PathLike[str]


@contextmanager
def atomic_write(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds and is deleted otherwise."""
    try:
        with _copy_to_stream(path) if _is_stream(path) else _replace_file(path) as temporary_path:
            yield temporary_path
    except BrokenPipeError:
        raise
    except OSError as error:
        hint = " Create its directory first." if isinstance(error, FileNotFoundError) else ""
        raise MDLTreeError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.{hint}") from error


def reject_overwriting_input(output: FilePath | None, *inputs: FilePath | None) -> None:
    """Raise if `output` is the same file as one of `inputs`, where "-" is standard input."""
    if output is None or not os.path.isfile(output):
        return
    for input_path in filter(None, inputs):
        with suppress(OSError):  # An input that does not exist cannot be the output.
            input_status = os.fstat(0) if input_path == "-" else os.stat(input_path)
            if os.path.samestat(os.stat(output), input_status):
                raise MDLTreeError(f"The output {os.fspath(output)!r} is also an input. Choose another name.")


def _is_stream(path: FilePath) -> bool:
    """Return whether `path` is a device, pipe or open descriptor, which must not be replaced."""
    name = os.path.abspath(path)
    if name in ("/dev/stdout", "/dev/stderr") or name.startswith(("/dev/fd/", "/proc/self/fd/")):
        return True
    return os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name)


@contextmanager
def _copy_to_stream(path: FilePath) -> Iterator[Path]:
    with TemporaryDirectory() as directory:
        temporary_path = Path(directory, "output")
        yield temporary_path
        with open(temporary_path, "rb") as source, open(path, "ab") as stream:
            shutil.copyfileobj(source, stream)


@contextmanager
def _replace_file(path: FilePath) -> Iterator[Path]:
    target = Path(os.path.realpath(path))  # Replace the target of a symbolic link, not the link.
    if target.is_dir() or os.fspath(path).endswith(os.sep):
        raise OSError("it is a directory; specify a file")
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    if mode is not None and not os.access(target, os.W_OK):
        raise OSError("it is read-only")
    temporary_path = target.with_name(f".mdltree-{os.urandom(8).hex()}{target.suffix[:16]}")
    try:
        # Created inside the try block, because a signal can raise immediately afterwards.
        # The umask applies to a new file. A replacement is private until it gets the target's mode.
        temporary_path.touch(0o666 if mode is None else 0o600, exist_ok=False)
        yield temporary_path
        with open(temporary_path, "rb+") as file:
            os.fsync(file.fileno())
        if mode is not None:
            temporary_path.chmod(mode)
        temporary_path.replace(target)
    finally:
        with suppress(OSError):  # It was renamed, or was never created.
            temporary_path.unlink()
