"""The options and the output that `monitor` and `compare` share."""

import os
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from mdltree import export
from mdltree.cli import console
from mdltree.cli.files import write_document
from mdltree.cli.options import parse_output_path
from mdltree.data.schema import Column, ColumnType
from mdltree.errors import MDLTreeError
from mdltree.evaluation.backtest import predicts_labels
from mdltree.evaluation.summary import Summary
from mdltree.model.tree import Tree


def add_summary_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--target",
        metavar="COLUMN",
        help="the column of labels (default: the model's target, if DATA has it)",
    )
    add("--counts", metavar="COLUMN", help="a column of frequency weights")
    add("--json", action="store_true", help="print JSON instead of text")
    add("--report", type=parse_output_path, metavar="FILE", help="also write an HTML report")


def list_role_columns(arguments: Namespace, tree: Tree) -> tuple[list[Column], list[Column]]:
    """Return the columns of the labels and the weights: the required ones, and the optional ones."""
    required = [Column(arguments.counts, ColumnType.NUMBER)] if arguments.counts else []
    if not predicts_labels(tree):
        return required, []
    if arguments.target:
        return [*required, replace(tree.target, name=arguments.target)], []
    return required, [tree.target]


def reject_pipe(path: str, name: str) -> None:
    if path == "-" or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)):
        raise MDLTreeError(f"{name} is read twice, so it cannot be a pipe. Save it as a file first.")


def write_summary(arguments: Namespace, summary: Summary) -> None:
    if arguments.report:
        write_document(arguments.report, export.to_html(summary))
    if arguments.json:
        write_document(None, summary.to_json())
    else:
        console.print_results(str(summary))
