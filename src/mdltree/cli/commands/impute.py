"""Write a table with its missing values imputed. Every other value keeps its original text.

With only DATA, fit an imputer to it, with one tree per column. With MODEL, use that saved imputer or
unsupervised tree; an unsupervised tree also adds those of its columns that DATA lacks.
"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from mdltree.cli import console
from mdltree.cli.files import check_output_paths
from mdltree.cli.options import get_specified_options, parse_output_path, reject_options
from mdltree.cli.tables import (
    DATA_HELP,
    add_reading_options,
    add_writing_options,
    iter_data_batches,
    open_table_writer,
    read_data,
)
from mdltree.cli.training_options import ColumnRoles, add_parameter_options, add_weight_options
from mdltree.data.schema import Column, ColumnType
from mdltree.data.table import decode_values
from mdltree.imputation.api import compute_imputed_values
from mdltree.imputation.fitting import IMPUTER_PARAMETERS, fit_imputer
from mdltree.imputation.imputed_values import ImputedValues
from mdltree.imputation.imputer import Imputer
from mdltree.imputation.text import build_imputation_records, format_imputation_records
from mdltree.io import ParsedBatch
from mdltree.loading import load
from mdltree.model.formatting import format_quantity
from mdltree.model.tree import Tree
from mdltree.training import METHODS, discount_copies

USAGE = """mdltree impute DATA [-o FILE] [--save MODEL] [--list]
       mdltree impute MODEL DATA [-o FILE] [--list]"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", nargs="?", help="a file from `impute --save` or `fit --unsupervised -o`")
    add("data", metavar="DATA", help=DATA_HELP)
    add_writing_options(parser)
    add("--save", type=parse_output_path, metavar="MODEL", help="save the imputer, to apply it to new rows")
    add("--list", action="store_true", help="print each imputed value, confidence and rule, not the table")
    add_weight_options(parser)
    add_parameter_options(parser, IMPUTER_PARAMETERS)
    add_reading_options(parser)


def run_command(arguments: Namespace) -> None:
    check_output_paths([arguments.output, arguments.save], [arguments.model, arguments.data])
    writes_table = not arguments.list or arguments.output not in (None, "-")
    n_imputed = 0
    preserved: Counter[tuple[str, str]] = Counter()  # By column name and text.
    with open_table_writer(arguments) if writes_table else nullcontext() as writer:
        model, batches = _fit_model(arguments) if arguments.model is None else _load_model(arguments)
        for batch in batches:
            table, imputations = compute_imputed_values(model, batch.table, arguments.jobs)
            preserved_cells = _find_preserved_cells(batch, imputations)
            preserved.update((name, text) for (name, _), text in preserved_cells.items())
            n_imputed += sum(len(imputation.rows) for imputation in imputations) - len(preserved_cells)
            if writer is not None:
                absent_names = [name for name in table.column_names if name not in batch.table]
                writer.write(batch, {name: _decode_column(*table[name]) for name in absent_names}, table)
            records = build_imputation_records(model, table, imputations) if arguments.list else []
            if records := [
                record for record in records if (record["column"], record["row"]) not in preserved_cells
            ]:
                locations = batch.format_locations(record["row"] for record in records)
                console.print_results(format_imputation_records(records, locations))
    console.print_messages(f"Imputed {format_quantity(n_imputed, 'missing value')}.")
    for (name, text), count in preserved.items():
        console.print_messages(
            f"Column {name!r}: kept {text!r} in {format_quantity(count, 'row')}, because it may be a value. "
            f"To impute it, pass --blank={text!r}."
        )
    for column in model.columns:
        if column.left_out:
            console.print_messages(f"Column {column.name!r} is not imputed: {column.left_out}.")


def _find_preserved_cells(batch: ParsedBatch, imputations: list[ImputedValues]) -> dict[tuple[str, int], str]:
    """Return the text of each cell that the writer does not overwrite, by column name and row index."""
    cells: dict[tuple[str, int], str] = {}
    for name in (imputation.column.name for imputation in imputations):
        if name in batch.table and len(rows := batch.find_preserved_rows(name)):
            texts = batch.raw.get_texts(batch.column_indices[name])
            cells |= {(name, row): texts[row].strip() for row in rows.tolist()}
    return cells


def _fit_model(arguments: Namespace) -> tuple[Imputer, Iterable[ParsedBatch]]:
    batch = read_data(arguments, arguments.data)
    roles = ColumnRoles.from_arguments(arguments, batch.table.columns)
    raw = roles.split_table(batch.table)
    parameters = replace(IMPUTER_PARAMETERS, **get_specified_options(arguments, METHODS["mdl"]))
    weights = discount_copies(raw.features, roles.build_weights(raw), roles.weight_mode)
    with console.track_computation("Training", total=len(batch.table.columns)) as advance:
        imputer = fit_imputer(raw.features, parameters, arguments.jobs, weights, advance)
    if arguments.save:
        imputer.save(arguments.save)
    return imputer, [batch]


def _load_model(arguments: Namespace) -> tuple[Imputer | Tree, Iterable[ParsedBatch]]:
    reject_options(arguments, ("save", "counts", "weights", *METHODS["mdl"]), "a saved model")
    model = load(arguments.model)
    required = model.targets if isinstance(model, Imputer) else ()
    return model, iter_data_batches(arguments, model.targets, required)


def _decode_column(column: Column, array: np.ndarray) -> list[Any]:
    """Return the values to write. A column of integers is written without decimals."""
    values = decode_values(column, array)
    if column.kind is ColumnType.NUMBER and all(value.is_integer() for value in values):
        return [int(value) for value in values]
    return values
