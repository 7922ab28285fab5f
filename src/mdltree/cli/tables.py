"""The options for reading and writing tables, and the I/O that they configure.

Each reading option has the name of its field in `ReadOptions`.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields

from mdltree.cli import console
from mdltree.cli.options import get_specified_options
from mdltree.data.schema import Column
from mdltree.io import FORMATS, ParsedBatch, ReadOptions, Writer, open_writer, read_batches, read_file

# Each of these options names one column, which is read regardless of --only and --ignore.
ROLE_OPTIONS = ("target", "exposure", "event", "counts", "weights", "group", "time")
DATA_HELP = "a CSV, TSV, Excel, Parquet, JSON Lines or ARFF file, optionally gzipped; - is standard input"

_COLUMN_OPTIONS = (
    ("--ignore", "COLUMN,...", "exclude these columns"),
    ("--only", "COLUMN,...", "use only these columns, and those that other options name"),
    ("--kind", "COLUMN=KIND", "the column type: number, date, category, or ordered:low,medium,high"),
    ("--blank", "TEXT", "an additional missing value marker, such as -999"),
    ("--case", "[COLUMN=]RULE", "keep or merge categories that differ only in letter case"),
    ("--decimal", "[COLUMN=]MARK", "the decimal separator: point or comma"),
    ("--date-format", "[COLUMN=]FORMAT", "day-first, month-first, year-first, or a pattern like %%d/%%m/%%Y"),
)


def add_reading_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("file format").add_argument
    add("--format", choices=FORMATS, metavar="FORMAT", help=f"{', '.join(FORMATS)} (default: detected)")
    add("--separator", metavar="CHARACTER", help="or comma, semicolon, tab, pipe, space (default: detected)")
    add("--quote", metavar="STYLE", help="the quotes around cells: double, single or none (default: double)")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--sheet", metavar="NAME", help="the sheet of an Excel workbook, by name or number")
    add("--header-row", type=int, metavar="N", help="the line with the column names; 0 if there is none")

    add = parser.add_argument_group("column parsing (each option may be repeated)").add_argument
    for option, metavar, help_text in _COLUMN_OPTIONS:
        add(option, action="append", metavar=metavar, help=help_text)
    add("--skip-line", action="append", type=int, metavar="N", help="skip this line, such as a totals row")
    help_text = "confirm that values are in the model's units, where only one side states a unit or time zone"
    parser.add_argument("--assume-units", action="store_true", help=help_text)


def add_writing_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="a .csv, .tsv, .gz or .parquet file (default: CSV on stdout)")
    add("--raw", action="store_true", help="do not escape spreadsheet formulas with an apostrophe")


def build_read_options(arguments: Namespace) -> ReadOptions:
    values = {**vars(arguments), "always_read": get_specified_options(arguments, ROLE_OPTIONS).values()}
    values.setdefault("partition_keys", ())
    return ReadOptions(**{field.name: values[field.name] for field in fields(ReadOptions)})


def read_data(arguments: Namespace, path: str, schema: Sequence[Column] | None = None) -> ParsedBatch:
    """Read a whole file. With a model's `schema`, read exactly those columns, with those types."""
    required_names = [column.name for column in schema or ()]
    with console.track_progress("Reading"):
        batch = read_file(path, build_read_options(arguments), schema, required=required_names)
    console.print_messages(*batch.notes)
    return batch


def iter_data_batches(
    arguments: Namespace, schema: Sequence[Column], required: Sequence[Column]
) -> Iterator[ParsedBatch]:
    """Read DATA in batches, in constant memory. It must contain the `required` columns of `schema`."""
    required_names = [column.name for column in required]
    # A progress bar would be interleaved with results on the same terminal.
    prints_to_terminal = sys.stdout.isatty() and not get_specified_options(arguments, ["output"])
    options = build_read_options(arguments)
    with console.track_computation(None if prints_to_terminal else "Processing") as advance:
        for batch in read_batches(arguments.data, options, schema, required=required_names):
            console.print_messages(*batch.notes)
            yield batch
            advance(batch.table.n_rows)


@contextmanager
def open_table_writer(arguments: Namespace) -> Iterator[Writer]:
    with open_writer(arguments.output, arguments.raw) as writer:
        yield writer
    console.print_messages(*writer.notes)
