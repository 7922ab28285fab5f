"""Compare two saved trees on one table: their rules, the rows whose prediction changes, and their errors."""

from argparse import ArgumentParser, Namespace

import numpy as np

from mdltree.cli import console
from mdltree.cli.files import MODEL_HELP, check_output_paths, load_tree
from mdltree.cli.options import parse_non_negative_float, parse_output_path
from mdltree.cli.summaries import add_summary_options, list_role_columns, reject_pipe, write_summary
from mdltree.cli.tables import add_reading_options, build_read_options, open_table_writer
from mdltree.data.alignment import align_table
from mdltree.evaluation.comparison import check_comparable, compare_trees
from mdltree.io import ParsedBatch, read_file
from mdltree.model.outcomes import LEAF, PREDICTION
from mdltree.model.tree import Tree

USAGE = "mdltree compare OLD NEW DATA [-o FILE] [--json] [--report FILE]"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("old", metavar="OLD", help=MODEL_HELP)
    add("new", metavar="NEW", help="a second saved tree, of the same target")
    add("data", metavar="DATA", help="the rows to compare on, preferably ones that neither was fitted to")
    help_text = "write each row with both predictions, both leaves and whether it changed"
    add("-o", "--output", type=parse_output_path, metavar="FILE", help=help_text)
    add("--raw", action="store_true", help="do not escape spreadsheet formulas in that file")
    help_text = "in regression, the largest difference that is not a change (default: 0)"
    add("--tolerance", type=parse_non_negative_float, default=0.0, metavar="X", help=help_text)
    add_summary_options(parser)
    add_reading_options(parser)


def run_command(arguments: Namespace) -> None:
    check_output_paths([arguments.output, arguments.report], [arguments.old, arguments.new, arguments.data])
    reject_pipe(arguments.data, "DATA")
    trees = load_tree(arguments.old), load_tree(arguments.new)
    check_comparable(*trees)
    with console.track_computation("Comparing"):
        batches = [_read_rows(arguments, tree) for tree in trees]
        console.print_messages(*dict.fromkeys(note for batch in batches for note in batch.notes))
        tables = batches[0].table, batches[1].table
        names = [arguments.target or tree.target.name for tree in trees]
        labels = [table[name] for table, name in zip(tables, names, strict=True) if name in table]
        weights = tables[0][arguments.counts][1] if arguments.counts else None
        result = compare_trees(
            trees, tables, (labels[0], labels[-1]) if labels else None, weights, arguments.tolerance, "counts"
        )
    if arguments.output:
        columns: dict[str, np.ndarray] = {}
        for prefix, tree, table in zip(("old", "new"), trees, tables, strict=True):
            outputs = tree.predictor.compute_output_columns(
                align_table(table, tree.tested_columns, tree.columns)
            )
            columns |= {f"{prefix}_{name}": outputs[name] for name in (PREDICTION, LEAF)}
        columns["changed"] = np.isin(np.arange(tables[0].n_rows), result.changed_rows)
        with open_table_writer(arguments) as writer:
            writer.write(batches[0], columns)
    write_summary(arguments, result)


def _read_rows(arguments: Namespace, tree: Tree) -> ParsedBatch:
    roles, optional = list_role_columns(arguments, tree)
    required = [*tree.tested_columns, *roles]
    names = [column.name for column in required]
    return read_file(arguments.data, build_read_options(arguments), [*required, *optional], required=names)
