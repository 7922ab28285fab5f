"""File chunks: the units of parallel reading. A chunk is a file, a byte range, or some Parquet row groups."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import override

from mdltree.errors import DataError
from mdltree.io.formats import read_raw_batches
from mdltree.io.options import ReadOptions
from mdltree.io.raw_batch import RawBatch, ReadContext
from mdltree.io.reader import BYTES_PER_TEXT_BYTE
from mdltree.io.sources import Source, parse_partition_values

_MAX_BATCH_ROWS = 1 << 20
_MAX_CHUNK_BYTES = 1 << 27
_MAX_HEADER_BYTES = 1 << 24
# Estimates of the memory that reading a batch needs.
_BYTES_PER_TYPED_CELL = 32
_BYTES_PER_TEXT_CELL = 300

type OpenChunk = tuple[ReadContext, Iterator[RawBatch]]


class SequentialReadRequiredError(Exception):
    """A byte range is not a regular table by itself, so its file must be read from the start."""


@dataclass(frozen=True)
class FileChunk:
    """A whole file, or the given `row_groups` of a Parquet file. A large one is read in batches."""

    path: str
    options: ReadOptions
    task_bytes: int
    row_groups: range | None = None

    @property
    def _max_text_bytes(self) -> int:
        return min(_MAX_CHUNK_BYTES, self.task_bytes // BYTES_PER_TEXT_BYTE)

    @contextmanager
    def open_batches(self) -> Iterator[OpenChunk]:
        """Open the chunk. The file name is added to any `DataError` that the block raises."""
        try:
            context = self._create_context()
            if self.row_groups is None:
                yield context, read_raw_batches(context)
            else:
                from mdltree.io.formats.parquet import ParquetFile

                yield context, ParquetFile(context).iter_batches(self.row_groups)
        except DataError as error:
            label = repr(self.path)
            raise error if label in str(error) else DataError(f"In {label}: {error}") from None

    def split_file(self, split_text: bool) -> list[FileChunk]:
        """Split the file into chunks that can be read independently. `split_text` allows byte ranges."""
        if self.path.lower().endswith(".gz"):
            return [self]
        context = self._create_context()
        if context.source.format == "parquet":
            return [replace(self, row_groups=row_groups) for row_groups in _pack_row_groups(context)]
        if split_text and (header := self._read_regular_header(context)):
            return [
                _ByteRangeChunk(
                    self.path, self.options, self.task_bytes, header=header, start=start, stop=stop
                )
                for start, stop in pairwise(self._find_line_offsets())
            ]
        return [self]

    def _create_context(self) -> ReadContext:
        """Create a context whose batches need about `task_bytes` of memory."""
        context = ReadContext(Source(self.path, self.options), self.options)
        if context.source.format == "parquet":
            from mdltree.io.formats.parquet import ParquetFile

            file = ParquetFile(context)
            n_text = file.count_text_columns()
            row_bytes = (
                n_text * _BYTES_PER_TEXT_CELL + (len(file.selected_indices) - n_text) * _BYTES_PER_TYPED_CELL
            )
        elif os.path.getsize(context.source.path) > self._max_text_bytes:
            row_bytes = len(_read_first_row(context).header) * _BYTES_PER_TEXT_CELL
        else:
            return context
        n_rows = max(self.task_bytes // max(row_bytes, 1), 1)
        # A power of two aligns with the row groups that many programs write.
        return replace(context, batch_rows=min(_MAX_BATCH_ROWS, 1 << (n_rows.bit_length() - 1)))

    def _read_regular_header(self, context: ReadContext) -> tuple[str, ...] | None:
        """Return the header of a large CSV file if it is on line 1 and the data starts on line 2."""
        source = context.source
        is_uncompressed_csv = source.format in ("csv", "tsv") and source.path == self.path
        if not is_uncompressed_csv or self.options.skip_line or context.batch_rows is None:
            return None
        first_row = _read_first_row(context)
        with open(self.path, "rb") as file:
            has_byte_newline = file.readline(_MAX_HEADER_BYTES)[-1:] == "\n".encode(source.encoding)
        is_regular = has_byte_newline and list(first_row.line_numbers) == [2] and not first_row.notes
        return tuple(first_row.header) if is_regular else None

    def _find_line_offsets(self) -> list[int]:
        size = os.path.getsize(self.path)
        offsets = {size}
        with open(self.path, "rb") as file:
            for offset in range(0, size, self._max_text_bytes):
                file.seek(offset)
                offsets.add(offset + len(file.readline()))
        return sorted(offsets)


@dataclass(frozen=True, kw_only=True)
class _ByteRangeChunk(FileChunk):
    """Lines of a CSV file, read as a separate file. A boundary inside a quoted cell causes a parse error."""

    header: tuple[str, ...]
    start: int
    stop: int

    @override
    @contextmanager
    def open_batches(self) -> Iterator[OpenChunk]:
        options = replace(self.options, header_row=1)
        with TemporaryDirectory(prefix="mdltree-") as directory:
            path = Path(directory, Path(self.path).name)
            with open(self.path, "rb") as file, open(path, "wb") as copy:
                copy.write(file.readline())
                file.seek(self.start)
                copy.write(file.read(self.stop - self.start))
            try:
                context = ReadContext(Source(path, options), options)
                context.source.partition_values = parse_partition_values(self.path, options.partition_keys)
                (raw,) = read_raw_batches(context)
                if raw.notes or tuple(raw.header) != self.header:
                    raise SequentialReadRequiredError
                yield context, iter([raw])
            except DataError:
                raise SequentialReadRequiredError from None


def _read_first_row(context: ReadContext) -> RawBatch:
    return next(read_raw_batches(replace(context, batch_rows=1)))


def _pack_row_groups(context: ReadContext) -> list[range]:
    """Combine consecutive row groups into ranges of at most `batch_rows` rows, or of one larger group."""
    from mdltree.io.formats.parquet import ParquetFile

    assert context.batch_rows is not None
    sizes = ParquetFile(context).row_group_sizes
    starts, n_rows = [0], 0
    for index, size in enumerate(sizes):
        if n_rows and n_rows + size > context.batch_rows:
            starts.append(index)
            n_rows = 0
        n_rows += size
    return [range(start, stop) for start, stop in pairwise([*starts, len(sizes)])]
