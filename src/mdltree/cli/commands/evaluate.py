"""Estimate the out-of-sample performance of a tree.

With only DATA, cross-validate the tree that `fit` would produce with the same options.
With MODEL and DATA, evaluate the saved tree on DATA as a test set.
"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from mdltree import export
from mdltree.cli import console
from mdltree.cli.files import MODEL_HELP, check_output_paths, load_tree, write_document
from mdltree.cli.options import parse_non_negative_float, parse_output_path, reject_options
from mdltree.cli.pipeline import cross_validate_fit, fit_files
from mdltree.cli.tables import DATA_HELP, add_reading_options, read_data
from mdltree.cli.training_options import (
    COST_OPTIONS,
    FOLD_OPTIONS,
    METHOD_OPTIONS,
    ColumnRoles,
    add_fold_options,
    add_training_options,
    find_class,
    set_saved_roles,
)
from mdltree.data.schema import Column, ColumnType
from mdltree.errors import MDLTreeError
from mdltree.evaluation.events import set_horizon
from mdltree.evaluation.holdout import check_supervised, evaluate_test_set
from mdltree.evaluation.results import Evaluation
from mdltree.evaluation.sizes import add_size_metrics, list_sizes
from mdltree.model.binary import set_pos_label
from mdltree.model.formatting import format_quantity
from mdltree.model.tree import Tree

USAGE = """mdltree evaluate DATA --target COLUMN [--group COLUMN] [--time COLUMN] [--sizes]
       mdltree evaluate MODEL DATA"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", nargs="?", help=MODEL_HELP)
    add("data", metavar="DATA", help=DATA_HELP)
    add("--report", type=parse_output_path, metavar="FILE", help="also write an HTML report with the metrics")
    add("--sizes", action="store_true", help="also cross-validate smaller trees, by number of leaves")
    add(
        "--horizon",
        type=parse_non_negative_float,
        metavar="TIME",
        help="survival: the time of the Brier score",
    )
    add_fold_options(parser, "cross-validation")
    add_training_options(parser)
    add_reading_options(parser)


def run_command(arguments: Namespace) -> None:
    check_output_paths([arguments.report], [arguments.model, arguments.data])
    if arguments.model is None:
        tree, evaluation = _cross_validate_data(arguments)
    else:
        tree, evaluation = _evaluate_saved_tree(arguments)
    if arguments.report:
        write_document(arguments.report, export.to_html(tree, evaluation))
    console.print_results(str(evaluation))


def _cross_validate_data(arguments: Namespace) -> tuple[Tree, Evaluation]:
    if arguments.target is None:
        raise MDLTreeError("Specify the column to predict with --target COLUMN, or pass a MODEL before DATA.")
    result = fit_files(arguments, [arguments.data])
    result = result._replace(tree=set_horizon(result.tree, arguments.horizon))
    _print_missing_target_count(result.missing_target_count)
    sizes = list_sizes(result.tree, arguments.sizes)

    def cross_validate_size(max_leaf_nodes: int) -> Evaluation:
        parameters = {**result.configuration.parameters, "max_leaf_nodes": max_leaf_nodes}
        return cross_validate_fit(
            result._replace(configuration=replace(result.configuration, parameters=parameters))
        )

    n_resamples = arguments.resamples if arguments.report else arguments.resamples or 0
    evaluation = cross_validate_fit(result, n_resamples=n_resamples)
    return result.tree, add_size_metrics(evaluation, result.tree, sizes, cross_validate_size)


def _evaluate_saved_tree(arguments: Namespace) -> tuple[Tree, Evaluation]:
    reject_options(
        arguments, ("task", "sizes", *FOLD_OPTIONS, *METHOD_OPTIONS, *COST_OPTIONS), "a saved tree"
    )
    tree = set_horizon(load_tree(arguments.model), arguments.horizon)
    check_supervised(tree)
    if arguments.pos_label is not None:
        tree = set_pos_label(tree, find_class(arguments.pos_label, tree.target))
    set_saved_roles(arguments, tree)
    schema = [*tree.tested_columns, replace(tree.target, name=arguments.target)]
    if weight_name := arguments.counts or arguments.weights:
        schema.append(Column(weight_name, ColumnType.NUMBER))
    if arguments.exposure:
        schema.append(Column(arguments.exposure, ColumnType.NUMBER))
    if arguments.event:
        schema.append(Column(arguments.event, ColumnType.CATEGORY))
    table = read_data(arguments, arguments.data, schema).table
    roles = ColumnRoles.from_arguments(arguments, table.columns)
    raw = roles.split_table(table)
    _print_missing_target_count(int(raw.find_missing_targets().sum()))
    with console.track_computation("Evaluating"):
        return tree, evaluate_test_set(tree, table, raw, roles.weight_mode or "auto")


def _print_missing_target_count(n_rows: int) -> None:
    if n_rows:
        console.print_messages(f"Excluded: {format_quantity(n_rows, 'row')} with a missing target.")
