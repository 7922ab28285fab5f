"""Model files and output files. Outputs are validated before the work starts, and written atomically."""

import os
from collections.abc import Sequence
from contextlib import suppress

from mdltree.cli import console
from mdltree.errors import MDLTreeError, ModelFileError
from mdltree.loading import load
from mdltree.model.tree import Tree
from mdltree.runtime.atomic_write import atomic_write, reject_overwriting_input

MODEL_HELP = "a file saved by `mdltree fit -o`"


class _DryRunComplete(Exception):
    """Aborts an atomic write after its temporary file has been created."""


def load_tree(path: str) -> Tree:
    model = load(path)
    if not isinstance(model, Tree):
        raise ModelFileError(f"{path} contains an imputer, not a single tree. Use it with `mdltree impute`.")
    return model


def check_output_paths(outputs: Sequence[str | None], inputs: Sequence[str | None]) -> None:
    """Raise MDLTreeError if an output is not writable, or would overwrite an input or another output."""
    real_paths = set()
    for path in outputs:
        if path is None or path == "-":
            continue
        reject_overwriting_input(path, *inputs)
        real_path = os.path.realpath(path)
        if real_path in real_paths:
            raise MDLTreeError(f"Two outputs are the same file, {path!r}. Use a different name for each.")
        real_paths.add(real_path)
        with suppress(_DryRunComplete), atomic_write(path):
            raise _DryRunComplete


def write_document(path: str | None, content: str | bytes) -> None:
    """Write to `path`, or to stdout if it is None or "-". Text is UTF-8, regardless of the locale."""
    if isinstance(content, str):
        content = (content.removesuffix("\n") + "\n").encode(errors="backslashreplace")
    if path is None or path == "-":
        console.write_stdout(content)
        return
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)
