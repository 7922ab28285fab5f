"""Input sources: expansion of directories and globs, and access to one file, pipe or gzip stream."""

import codecs
import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import Reader
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote

from mdltree.errors import DataError
from mdltree.io.options import ReadOptions
from mdltree.runtime.atomic_write import FilePath

_FORMAT_BY_MAGIC = {b"PAR1": "parquet", b"PK\3\4": "excel", b"\xd0\xcf\x11\xe0": "excel"}
_FORMAT_BY_SUFFIX = {".tsv": "tsv", ".arff": "arff", ".parquet": "parquet", ".xlsx": "excel"}
_FORMAT_BY_SUFFIX |= dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl")
_FORMAT_BY_PATTERN = {rb"(?i)\s*+(%.*\s*+)*+@relation\s": "arff", rb'\s*(\[\s*)?\{\s*"': "jsonl"}
_GZIP_MAGIC = b"\x1f\x8b"
_PREFIX_BYTES = 1 << 16
_DATA_FILE_NAME = re.compile(r".*\.(parquet|parq|pq|csv|tsv)(\.gz)?", re.IGNORECASE)


class Source:
    """An input that can be read repeatedly at `path`. Pipes, gzip and directories become a temporary file."""

    def __init__(self, path: FilePath, options: ReadOptions) -> None:
        self.path = os.fspath(path)
        self.label = "standard input" if self.path == "-" else repr(self.path)
        self.encoding = codecs.lookup(options.encoding or "utf-8").name
        suffix = Path(self.path.lower().removesuffix(".gz")).suffix
        self.partition_values = parse_partition_values(self.path, options.partition_keys)
        try:
            if os.path.isdir(self.path):
                self._merge_directory(options)
            self._make_seekable()
            prefix = self._read_prefix().removeprefix(codecs.BOM_UTF8)
        except OSError as error:
            raise DataError(f"Cannot read {self.label}: {error.strerror or error}.") from error
        if not prefix.strip():
            raise self.make_empty_error()
        self.format = options.format or _detect_format(prefix, suffix)
        if options.sheet is not None and self.format != "excel":
            raise DataError(f"--sheet is for Excel workbooks, and {self.label} is not one.")

    def _make_seekable(self) -> None:
        if self.path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise DataError("Nothing is piped to standard input. Pipe a table in, or name a file.")
            self._copy_to_temporary_file(sys.stdin.buffer)
        elif not os.path.isfile(self.path):
            with open(self.path, "rb") as pipe:
                self._copy_to_temporary_file(pipe)
        if self._read_prefix().startswith(_GZIP_MAGIC):
            import gzip
            import zlib

            try:
                with gzip.open(self.path) as stream:
                    self._copy_to_temporary_file(stream)
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise DataError(f"The gzip data of {self.label} is corrupt or truncated: {error}.") from error

    def _read_prefix(self) -> bytes:
        with open(self.path, "rb") as file:
            return file.read(_PREFIX_BYTES)

    def _copy_to_temporary_file(self, stream: Reader[bytes]) -> None:
        with self._open_temporary_file() as copy:
            shutil.copyfileobj(stream, copy)

    @contextmanager
    def _open_temporary_file(self) -> Iterator[IO[bytes]]:
        from tempfile import TemporaryDirectory

        directory = TemporaryDirectory(prefix="mdltree-")
        self.path = os.path.join(directory.name, "input")
        with open(self.path, "wb") as file:
            yield file
        self._temporary_directory = directory  # Deleted when this object is finalized.

    def _merge_directory(self, options: ReadOptions) -> None:
        from mdltree.io.parquet_directory import merge_parquet_files

        paths, _, keys = list_files([self.path], options)
        with self._open_temporary_file() as file:
            merge_parquet_files({path: parse_partition_values(path, keys) for path in paths}, file)

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """Open the source as text, without newline translation."""
        try:
            encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
            with open(self.path, encoding=encoding, newline="") as file:
                yield file
        except UnicodeError as error:
            raise self.make_encoding_error() from error

    def make_empty_error(self) -> DataError:
        return DataError(f"There is no table in {self.label}: it is empty.")

    def make_encoding_error(self) -> DataError:
        return DataError(
            f"The text of {self.label} is not in the {self.encoding.upper()} encoding. Specify its encoding "
            "with --encoding: Windows programs often write cp1252, and Excel's Unicode text is utf-16."
        )


def _detect_format(prefix: bytes, suffix: str) -> str:
    matches = (name for pattern, name in _FORMAT_BY_PATTERN.items() if re.match(pattern, prefix))
    return _FORMAT_BY_MAGIC.get(prefix[:4]) or _FORMAT_BY_SUFFIX.get(suffix) or next(matches, "csv")


class FileListing(NamedTuple):
    paths: list[str]
    notes: list[str]
    partition_keys: Sequence[str] = ()


def parse_partition_values(path: str, keys: Sequence[str]) -> dict[str, str]:
    """Return the value of each key in the Hive-style directories of `path`, with "" for a missing value."""
    values = _parse_directory_names(path)
    return {key: values.get(key, "").replace("__HIVE_DEFAULT_PARTITION__", "") for key in keys}


def _parse_directory_names(path: str) -> dict[str, str]:
    pairs = (part.partition("=") for part in Path(path).parent.parts)
    return {unquote(key): unquote(value) for key, equals_sign, value in pairs if key and equals_sign}


def list_files(names: Sequence[str], options: ReadOptions) -> FileListing:
    """Expand the directories and glob patterns in `names`, and remove duplicate files."""
    paths, notes = [], []
    for name in names:
        is_pattern = not os.path.lexists(name) and glob.escape(name) != name
        matches = sorted(glob.glob(name, recursive=True)) if is_pattern else [name]
        if not matches:
            raise DataError(f"No file matches {name!r}.")
        for match in matches:
            listing = _list_directory(match, options) if os.path.isdir(match) else FileListing([match], [])
            paths += listing.paths
            notes += listing.notes
    paths = list({os.path.realpath(path): path for path in paths}.values())
    # The partition keys are those below the directory that contains all inputs.
    directories = [name if os.path.isdir(name) else os.path.dirname(name) for name in names]
    root = os.path.commonpath(list(map(os.path.abspath, [*directories, *paths])))
    keys = [key for path in paths for key in _parse_directory_names(os.path.relpath(path, root))]
    return FileListing(paths, notes, tuple(dict.fromkeys(keys)))


def _list_directory(directory: str, options: ReadOptions) -> FileListing:
    """List data files recursively. Names that start with "." or "_", such as _SUCCESS, are metadata."""
    entries = sorted(map(Path, glob.glob("**", root_dir=directory, recursive=True)))
    files = [
        entry
        for entry in entries
        if Path(directory, entry).is_file() and not any(part.startswith("_") for part in entry.parts)
    ]
    data_files = [file for file in files if options.format or _DATA_FILE_NAME.fullmatch(file.name)]
    if not data_files:
        raise DataError(
            f"There are no Parquet or CSV files in {directory!r}. For other files, pass --format."
        )
    notes = []
    if skipped := sorted(set(files) - set(data_files)):
        remainder = f" and {len(skipped) - 1:,} more" if len(skipped) > 1 else ""
        notes.append(f"Skipped {str(skipped[0])!r}{remainder} in {directory!r}: no Parquet or CSV extension.")
    return FileListing([os.path.join(directory, file) for file in data_files], notes)
