"""Explain a row's prediction: its decision path, its leaf, and the nearest counterfactual.

With --rank, list the most informative rows to label next (active learning).
"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mdltree.cli import console
from mdltree.cli.files import MODEL_HELP, load_tree
from mdltree.cli.options import parse_positive_integer, reject_options
from mdltree.cli.tables import DATA_HELP, add_reading_options, iter_data_batches, read_data
from mdltree.errors import MDLTreeError
from mdltree.inspection.active_learning import rank_for_labelling
from mdltree.inspection.explanation import Explainer, iter_row_values
from mdltree.io import NameResolver
from mdltree.model.formatting import align_columns, format_quantity
from mdltree.model.node_text import format_node_label, format_node_summary
from mdltree.model.tree import Tree

USAGE = """mdltree explain MODEL DATA [--row N | --rank [N]]
       mdltree explain MODEL --value COLUMN=VALUE ..."""

_DEFAULT_RANK_COUNT = 20
_FILE_OPTIONS = ("format", "separator", "encoding", "sheet", "header_row", "skip_line")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("data", metavar="DATA", nargs="?", help=DATA_HELP)
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--row",
        type=parse_positive_integer,
        action="append",
        metavar="N",
        help="a row number, from 1; may be repeated (default: all rows)",
    )
    add("--value", action="append", metavar="COLUMN=VALUE", help="one value of a row, instead of DATA")
    add(
        "--rank",
        type=parse_positive_integer,
        nargs="?",
        const=_DEFAULT_RANK_COUNT,
        metavar="N",
        help=f"list the N rows to label next (default: {_DEFAULT_RANK_COUNT})",
    )
    add_reading_options(parser)


def run_command(arguments: Namespace) -> None:
    if (arguments.data is None) == (arguments.value is None):
        raise MDLTreeError("Pass either a DATA file, or one row as --value COLUMN=VALUE for each feature.")
    tree = load_tree(arguments.model)
    if arguments.rank:
        _print_ranking(arguments, tree)
    elif arguments.value:
        _explain_values(arguments, tree)
    else:
        _explain_rows(arguments, tree)


def _explain_rows(arguments: Namespace, tree: Tree) -> None:
    explainer = Explainer(tree)
    n_rows_read, separator = 0, ""
    for batch in iter_data_batches(arguments, tree.tested_columns, required=tree.tested_columns):
        row_numbers = n_rows_read + 1 + np.arange(batch.table.n_rows)
        is_selected = np.isin(row_numbers, arguments.row or row_numbers)
        rows = iter_row_values(tree, batch.table.take_rows(is_selected))
        for row_number, row in zip(row_numbers[is_selected], rows, strict=True):
            console.print_results(f"{separator}Row {row_number}: {explainer.explain(row)}")
            separator = "\n"
        n_rows_read += batch.table.n_rows
        if arguments.row and n_rows_read >= max(arguments.row):
            return
    if arguments.row:
        row_count = format_quantity(n_rows_read, "row")
        raise MDLTreeError(f"--row {max(arguments.row)} is out of range: the table has {row_count}.")


def _explain_values(arguments: Namespace, tree: Tree) -> None:
    reject_options(arguments, _FILE_OPTIONS, "--value")
    values = dict(map(NameResolver(tree.schema).split_setting, arguments.value))
    if None in values:
        raise MDLTreeError(f"--value: expected COLUMN=VALUE, got {values[None]!r}.")
    if absent_names := [repr(column.name) for column in tree.tested_columns if column.name not in values]:
        raise MDLTreeError(
            f"The tree also uses {', '.join(absent_names)}. "
            "Pass a --value for each; COLUMN= with no text is a missing value."
        )
    # The values go through a file, so that they are parsed exactly as those of DATA would be.
    with TemporaryDirectory(prefix="mdltree-") as directory:
        path = Path(directory, "row.jsonl")
        path.write_text(json.dumps(values))
        (row,) = iter_row_values(tree, read_data(arguments, str(path), tree.tested_columns).table)
    console.print_results(str(Explainer(tree).explain(row)))


def _print_ranking(arguments: Namespace, tree: Tree) -> None:
    batch = read_data(arguments, arguments.data, tree.tested_columns)
    with console.track_computation("Ranking"):
        ranking = rank_for_labelling(tree, batch.table)
    rows, leaves, priorities = (array[: arguments.rank].tolist() for array in ranking)
    cells = [["location", "priority", "leaf"]]
    for location, leaf, priority in zip(batch.format_locations(rows), leaves, priorities, strict=True):
        cells.append(
            [location, f"{priority:.2f}", format_node_summary(tree, leaf, format_node_label(tree, leaf))]
        )
    console.print_results("\n".join(["Label these rows first", *align_columns(cells, "<><", indent="  ")]))
