"""Parallel reading of files as partitions of one table, with the schema that a single file would have.

The first pass computes the statistics of each batch, and parses the batch with parsers inferred from those.
The summed statistics then give the final parsers. A chunk is read again only if its parsers differ.
"""

import operator
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from mdltree.data.alignment import align_array
from mdltree.data.column_summary import merge_columns, sort_categories
from mdltree.data.identifiers import find_identifiers
from mdltree.data.precision import reject_precision_loss
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import Table
from mdltree.data.weights import Weights
from mdltree.errors import DataError
from mdltree.io.batch_parser import BatchParser
from mdltree.io.chunks import FileChunk, SequentialReadRequiredError
from mdltree.io.column_statistics import Flag
from mdltree.io.names import normalize_text
from mdltree.io.options import ReadOptions
from mdltree.io.parsers.column_parser import ColumnParser
from mdltree.io.parsers.text import EncodedText
from mdltree.io.type_inference import TableStatistics, infer_parsers
from mdltree.runtime.executors.base import Executor, Handle

type _Parsers = Mapping[str, ColumnParser]


class PartitionedTable(NamedTuple):
    partitions: list[Handle]  # Each a `Table`, whose unordered columns have only its own categories.
    columns: list[Column]  # Names and types, without categories.
    notes: list[str]
    inexact_columns: frozenset[str]  # Those with integers that float64 cannot represent.


@dataclass(frozen=True)
class _BatchSummary:
    statistics: TableStatistics
    unnamed_columns: frozenset[str]
    notes: tuple[str, ...]

    def __add__(self, other: _BatchSummary) -> _BatchSummary:
        notes = tuple(dict.fromkeys(self.notes + other.notes))
        return _BatchSummary(self.statistics + other.statistics, self.unnamed_columns, notes)


class _FirstPassResult(NamedTuple):
    summary: _BatchSummary
    parsers: _Parsers
    table: Table | None  # None if the batch could not be parsed with its own statistics.


def read_files(executor: Executor, paths: Sequence[str], options: ReadOptions) -> PartitionedTable:
    """Read `paths` as one table. Every worker of `executor` must have access to them."""
    files = [FileChunk(path, options, executor.task_bytes) for path in paths]
    try:
        return _read_chunks(executor, files, split_text=True)
    except SequentialReadRequiredError:
        return _read_chunks(executor, files, split_text=False)


def _read_chunks(executor: Executor, files: list[FileChunk], split_text: bool) -> PartitionedTable:
    executor.stage = "Reading"
    chunks = list(
        chain.from_iterable(executor.map(partial(FileChunk.split_file, split_text=split_text), files))
    )
    batches_by_chunk = executor.persist_items(_run_first_pass, chunks)
    summary = reduce(operator.add, executor.map(_get_summary, list(chain.from_iterable(batches_by_chunk))))
    statistics = summary.statistics.columns
    parsers = {
        name: parser
        for name, parser in infer_parsers(summary.statistics).items()
        if name not in summary.unnamed_columns or statistics[name].counts[Flag.PRESENT]
    }
    are_final = executor.map(partial(_has_final_parsers, parsers), batches_by_chunk)
    if stale_indices := [index for index, is_final in enumerate(are_final) if not is_final]:
        executor.stage = "Reading again"
        stale_chunks = [chunks[index] for index in stale_indices]
        reparsed = executor.persist_items(partial(_run_second_pass, parsers), stale_chunks)
        for index, batches in zip(stale_indices, reparsed, strict=True):
            batches_by_chunk[index] = batches
    # No single batch has all categories of an ordered column, so their order comes from the statistics.
    ordered_columns = {
        name: parser.parse_column(EncodedText.from_values(list(statistics[name].text_counts or ())))[0]
        for name, parser in parsers.items()
        if parser.kind is ColumnType.ORDERED and parser.reference is None
    }
    all_batches = list(chain.from_iterable(batches_by_chunk))
    return PartitionedTable(
        partitions=executor.persist(partial(_build_partition, ordered_columns), all_batches),
        columns=_build_schema(parsers),
        notes=[*summary.notes, *(note for parser in parsers.values() for note in parser.notes)],
        inexact_columns=frozenset(
            name
            for name, parser in parsers.items()
            if parser.kind is ColumnType.NUMBER and statistics[name].counts[Flag.INEXACT]
        ),
    )


def _build_schema(parsers: _Parsers) -> list[Column]:
    return [Column(name, parser.kind, unit=parser.stated_unit) for name, parser in parsers.items()]


def _run_first_pass(chunk: FileChunk) -> Iterator[_FirstPassResult]:
    with chunk.open_batches() as (context, raw_batches):
        for raw in raw_batches:
            batch_parser = BatchParser(raw, context)
            # The source of a byte range is a temporary copy, whose name must not appear in messages.
            statistics = replace(batch_parser.compute_statistics(), source_label=repr(chunk.path))
            summary = _BatchSummary(statistics, batch_parser.unnamed_columns, tuple(raw.notes))
            try:
                parsers = infer_parsers(statistics)
                result = _FirstPassResult(summary, parsers, batch_parser.parse_batch(parsers).table)
            except DataError:  # The statistics of the other batches may resolve the error.
                result = _FirstPassResult(summary, {}, None)
            yield result


def _run_second_pass(parsers: _Parsers, chunk: FileChunk) -> Iterator[Table]:
    with chunk.open_batches() as (context, raw_batches):
        context = replace(context, schema=_build_schema(parsers))
        for raw in raw_batches:
            yield BatchParser(raw, context, required=parsers).parse_batch(parsers).table


def _get_summary(result: _FirstPassResult) -> _BatchSummary:
    return result.summary


def _has_final_parsers(parsers: _Parsers, results: list[_FirstPassResult]) -> bool:
    """Return whether parsing each batch with `parsers` would reproduce its first-pass table."""
    for result in results:
        if result.table is None or result.table.column_names != list(parsers):
            return False
        for name, parser in parsers.items():
            texts = result.summary.statistics.columns[name].text_counts or {}
            if _restrict_parser(result.parsers[name], texts) != _restrict_parser(parser, texts):
                return False
    return True


def _restrict_parser(parser: ColumnParser, texts: Mapping[str, int]) -> ColumnParser:
    """Remove the settings that do not affect the parsing of `texts`."""
    normalized = map(normalize_text, texts) if parser.aliases else ()
    aliases = {text: parser.aliases[text] for text in normalized if text in parser.aliases}
    return replace(parser, aliases=aliases, notes=())


def _build_partition(ordered_columns: Mapping[str, Column], batch: _FirstPassResult | Table) -> Table:
    """Return the table of `batch`, with its ordered columns recoded to `ordered_columns`."""
    table = batch if isinstance(batch, Table) else batch.table
    assert table is not None
    columns = []
    for column, array in table.iter_columns():
        if ordered := ordered_columns.get(column.name):
            column, array = ordered, align_array(ordered, column, array)
        columns.append((column, array))
    return Table.from_columns(columns, table.n_rows)


def collect_table(executor: Executor, partitioned: PartitionedTable) -> Table:
    """Concatenate the partitions into one table in memory."""
    tables = list(executor.map(deepcopy, partitioned.partitions))
    columns = []
    for name in tables[0].column_names:
        pieces = [table[name] for table in tables]
        column = sort_categories(merge_columns([column for column, _ in pieces]))
        columns.append((column, np.concatenate([align_array(column, *piece) for piece in pieces])))
    n_rows = sum(table.n_rows for table in tables)
    if not n_rows:
        raise DataError("There are headers in the files, but no rows below them.")
    result = Table.from_columns(columns, n_rows)
    inexact_columns = partitioned.inexact_columns
    identifiers = find_identifiers(result.select_columns(inexact_columns), Weights.make_uniform(n_rows))
    reject_precision_loss(inexact_columns - identifiers)
    return result
