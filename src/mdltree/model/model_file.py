"""Reading and writing a model file: versioned JSON, with one line for each column and each node.

The envelope fields are `format`, `version` and `kind`. The other fields depend on the kind of model.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mdltree.errors import MDLTreeError, ModelFileError
from mdltree.model.json_values import Json
from mdltree.runtime.atomic_write import FilePath, atomic_write

FORMAT = "mdltree"
VERSION = 2  # The latest. A model is written in the lowest version that can hold it.
MAX_FILE_BYTES = 256_000_000
MAX_NESTING_DEPTH = 32  # Format 1 needs 10, for an infinite category in a branch of an imputer's tree.

# Format 1 is frozen: a document with any other key is format 2.
_FORMAT_1_KEYS = frozenset((
    "task", "method", "settings", "bits", "model", "data", "baseline", "costs", "columns", "targets", "nodes",
    "name", "kind", "levels", "spellings", "left_out", "n_blanks", "number",
    "id", "n_rows", "split", "outcomes", "rival", "structure", "column", "cut", "saved_bits", "condition",
    "branches", "otherwise", "node", "at_most", "above", "one_of", "missing", "or_missing",
    "decision", "counts", "probabilities", "value", "low", "high", "deviation",
    "trees", "spreads", "step", "bottoms", "means", "tops",
))  # fmt: skip
_FREE_FORM_KEYS = ("settings", "spellings")  # The keys of these objects are data.

_HINT = "Pass a file written by `mdltree fit -o` or by `save`."
_ESCAPE_SEQUENCE = re.compile(rb"\\.", re.DOTALL)
_NON_STRUCTURAL_BYTES = bytes(byte for byte in range(256) if byte not in b'[]{}"')
_SCAN_CHUNK_BYTES = 1 << 20

# `default` converts NumPy scalars.
_format_json_line = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, default=lambda scalar: scalar.item()
).encode


def write_model(path: FilePath, kind: str, fields: Json) -> None:
    """Write `fields` in the envelope, atomically."""
    version = 1 if _is_format_1(fields) else VERSION
    text = _format_json({"format": FORMAT, "version": version, "kind": kind, **fields}) + "\n"
    content = text.encode(errors="backslashreplace")  # A lone surrogate becomes its JSON escape.
    _check_size(path, content)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)


def _is_format_1(value: Any) -> bool:
    if isinstance(value, dict):
        children = (child for key, child in value.items() if key not in _FREE_FORM_KEYS)
        return value.keys() <= _FORMAT_1_KEYS and all(map(_is_format_1, children))
    has_objects = isinstance(value, list) and value and isinstance(value[0], dict)
    return not has_objects or all(map(_is_format_1, value))


def read_model[Model](path: FilePath, decoders: Mapping[str, Callable[[Json], Model]]) -> Model:
    """Read a model with the decoder of its kind, which must raise MDLTreeError for invalid fields."""
    fields = _read_json(path)
    if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
        raise ModelFileError(f"{path} is not an mdltree model. {_HINT}")
    version, kind = fields.pop("version", None), fields.pop("kind", None)
    if type(version) is not int or version < 1:
        raise _make_corrupt_file_error(path, "Its version is missing or is not a positive integer.")
    if version > VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, and this mdltree reads up to {VERSION}. Upgrade mdltree."
        )
    if not isinstance(kind, str) or kind not in decoders:
        expected_kinds = " or ".join(map(repr, decoders))
        raise ModelFileError(f"{path} has a model of kind {kind!r:.40}. Expected kind {expected_kinds}.")
    try:
        return decoders[kind](fields)
    except MDLTreeError as error:
        raise _make_corrupt_file_error(path, str(error)) from None


def _read_json(path: FilePath) -> Any:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from error
    _check_size(path, content)
    prefix = f"{path} is corrupt, or is not an mdltree model:"
    try:
        # An editor may have saved the file as UTF-16, in which any byte can look like a bracket.
        text = content.decode(json.detect_encoding(content), "surrogatepass")
        if not _exceeds_nesting_limit(text.encode(errors="surrogatepass")):
            return json.loads(text)
    except ValueError as error:
        raise ModelFileError(f"{prefix} it is not valid JSON ({error}). {_HINT}") from None
    raise ModelFileError(f"{prefix} it exceeds the nesting limit of {MAX_NESTING_DEPTH} levels. {_HINT}")


def _exceeds_nesting_limit(content: bytes) -> bool:
    """Scan the brackets outside strings. `json.loads` recurses on the C stack, so this must come first."""
    structure = _ESCAPE_SEQUENCE.sub(b"", content).translate(None, _NON_STRUCTURAL_BYTES)
    # Adjacent quotes have no bracket between them, so removing them only shortens the scan.
    tokens = np.frombuffer(structure.replace(b'""', b""), np.uint8)
    depth = quote_count = 0
    for start in range(0, len(tokens), _SCAN_CHUNK_BYTES):
        chunk = tokens[start : start + _SCAN_CHUNK_BYTES]
        is_quote = chunk == ord('"')
        quote_counts = quote_count + is_quote.cumsum()
        steps = np.where((chunk == ord("[")) | (chunk == ord("{")), 1, -1)
        steps[is_quote | (quote_counts % 2 == 1)] = 0
        depths = depth + steps.cumsum()
        if depths.max() > MAX_NESTING_DEPTH:
            return True
        depth, quote_count = depths[-1], quote_counts[-1]
    return False


def _check_size(path: FilePath, content: bytes) -> None:
    if len(content) > MAX_FILE_BYTES:
        raise ModelFileError(
            f"{path} exceeds the size limit of {MAX_FILE_BYTES / 1e6:g} MB for a model file. "
            "Fit a smaller tree, with max_leaf_nodes or fewer classes."
        )


def _make_corrupt_file_error(path: FilePath, cause: str) -> ModelFileError:
    return ModelFileError(f"{path} is corrupt. {cause} Restore the file, or fit the model again.")


def _format_json(value: Any, indent: str = "") -> str:
    """Format one line for each field of the document or of a tree, and for each object in a list."""
    inner_indent = indent + "  "
    if isinstance(value, dict) and (not indent or "nodes" in value):
        opening, closing = "{", "}"
        lines = [
            f"{_format_json_line(key)}: {_format_json(item, inner_indent)}" for key, item in value.items()
        ]
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        opening, closing = "[", "]"
        lines = [_format_json(item, inner_indent) for item in value]
    else:
        return _format_json_line(value)
    return f"{opening}\n{inner_indent}" + f",\n{inner_indent}".join(lines) + f"\n{indent}{closing}"
