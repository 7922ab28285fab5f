"""Fit a tree to a table. Print the column types, the tree, and its description length."""

from argparse import ArgumentParser, Namespace

from mdltree import export
from mdltree.cli import console
from mdltree.cli.files import check_output_paths, write_document
from mdltree.cli.options import parse_output_path, reject_options
from mdltree.cli.pipeline import (
    FitResult,
    add_large_table_options,
    cross_validate_fit,
    fit_files,
    requires_partitioning,
)
from mdltree.cli.tables import DATA_HELP, add_reading_options, build_read_options
from mdltree.cli.training_options import FOLD_OPTIONS, add_fold_options, add_training_options
from mdltree.data.preparation import PreparedRows
from mdltree.errors import MDLTreeError
from mdltree.evaluation.folds import TooFewRowsError
from mdltree.evaluation.results import Evaluation
from mdltree.inspection.conflicts import find_conflicts, format_conflicts
from mdltree.io import list_files
from mdltree.model.diagnostics import find_suspected_leak
from mdltree.model.formatting import align_columns, format_name, format_percent, format_quantity
from mdltree.model.tree import Task, Tree
from mdltree.model.tree_text import format_columns, format_description_length, format_tree
from mdltree.training import PUBLISHED_METHODS

USAGE = "mdltree fit DATA (--target COLUMN | --unsupervised) [-o MODEL] [--report FILE]"

# With this many test rows, the error rate is known to within half a percentage point.
_REPORT_MAX_TEST_ROWS = 50_000


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="DATA", nargs="+", help=f"{DATA_HELP}. Or several files, a directory or a glob")
    add("-o", "--output", type=parse_output_path, metavar="MODEL", help="save the tree as JSON")
    add("--report", type=parse_output_path, metavar="FILE", help="write a cross-validated HTML report")
    add("--unsupervised", action="store_true", help="fit one tree that models all columns, without a target")
    add("--trace", action="store_true", help="also print each feature's gain and cost at every node")
    add("--conflicts", action="store_true", help="list rows with equal features and different classes")
    add_training_options(parser)
    add_fold_options(parser, "groups, and cross-validation for the report")
    add_large_table_options(parser)
    add_reading_options(parser)


def run_command(arguments: Namespace) -> None:
    _check_arguments(arguments)
    paths, messages, arguments.partition_keys = list_files(arguments.files, build_read_options(arguments))
    console.print_messages(*messages)
    check_output_paths([arguments.output, arguments.report], paths)
    result = fit_files(arguments, paths, requires_partitioning(arguments, paths))
    tree = result.tree
    evaluation = _evaluate_for_report(result, arguments.resamples) if arguments.report else None
    diagnostics = _format_diagnostics(arguments, result)

    # Files are written first, so that a closed pipe, as in `mdltree fit | head`, does not lose them.
    if arguments.output:
        tree.save(arguments.output)
    if arguments.report:
        write_document(arguments.report, export.to_html(tree, evaluation))
    console.print_results(
        _format_task(arguments, result),
        format_columns(tree),
        format_tree(tree),
        format_description_length(tree),
        *diagnostics,
    )
    _print_feature_warnings(tree)


def _check_arguments(arguments: Namespace) -> None:
    if arguments.unsupervised:
        reject_options(arguments, ("target", "task", "exposure", "event", *FOLD_OPTIONS), "--unsupervised")
    elif arguments.target is None:
        raise MDLTreeError("Specify the column to predict with --target COLUMN, or pass --unsupervised.")
    if arguments.report is None:
        options = FOLD_OPTIONS if arguments.method in PUBLISHED_METHODS else ("folds", "time", "resamples")
        reject_options(arguments, options, "a fit without --report")


def _evaluate_for_report(result: FitResult, n_resamples: int | None) -> Evaluation | None:
    if not result.tree.is_supervised:
        return None
    if result.rows is None:
        console.print_messages("The table was not in memory, so the report has no cross-validation.")
        return None
    try:
        return cross_validate_fit(result, _REPORT_MAX_TEST_ROWS, n_resamples)
    except TooFewRowsError:
        console.print_messages(
            "There are too few rows for a test fold, so the report has no cross-validation."
        )
        return None


def _format_diagnostics(arguments: Namespace, result: FitResult) -> list[str]:
    """Return the blocks of text that require the training rows of a classification tree."""
    if result.rows is None or result.tree.task is not Task.CLASSIFICATION:
        return []
    blocks = [_format_label_conflicts(result, result.rows, list_rows=arguments.conflicts)]
    if arguments.trace:
        from mdltree.inspection.gain_trace import compute_trace  # Imports the multiway kernels.

        blocks.append(str(compute_trace(result.tree, result.rows.partition)))
    return blocks


def _format_label_conflicts(result: FitResult, rows: PreparedRows, list_rows: bool) -> str:
    excluded_names = [column.name for column in result.tree.columns if column.left_out]
    conflicts = find_conflicts(rows.partition, excluded_names)
    summary = format_conflicts(conflicts)
    if conflicts.is_adequate:
        return summary
    if not list_rows:
        return f"{summary} --conflicts lists the rows."
    locations = result.format_locations(rows.row_indices[conflicts.rows].tolist())
    cells = [["group", "location", format_name(conflicts.target.name)]]
    for record, location in zip(conflicts.records(), locations, strict=True):
        cells.append([str(record["conflict"]), location, format_name(record["class"])])
    return "\n".join([summary, *align_columns(cells, "><<", indent="  ")])


def _format_task(arguments: Namespace, result: FitResult) -> str:
    tree = result.tree
    text = f"Task: {tree.task}"
    if tree.is_supervised and arguments.task is None and not tree.task.has_events:
        text += ", inferred from the target"
        has_numeric_target = not tree.classes or not isinstance(tree.classes[0], str | bool)
        if has_numeric_target:
            other_task = Task.REGRESSION if tree.classes else Task.CLASSIFICATION
            text += f" (--task {other_task} overrides this)"
    if result.missing_target_count:
        text += f"\nExcluded: {format_quantity(result.missing_target_count, 'row')} with a missing target"
    return text


def _print_feature_warnings(tree: Tree) -> None:
    if leak := find_suspected_leak(tree):
        console.print_messages(
            f"Possible target leakage: {leak.column!r} alone explains {format_percent(leak.explained)} "
            "of the target. If it is not available at prediction time, exclude it with --ignore."
        )
