"""Write each row of a table with its prediction, its probabilities or prediction interval, and its leaf.

Columns are matched by name. Only the features that the tree splits on are required.
"""

from argparse import ArgumentParser, Namespace

from mdltree.cli.files import MODEL_HELP, check_output_paths, load_tree
from mdltree.cli.options import parse_non_negative_float, parse_positive_integer, reject_options
from mdltree.cli.tables import (
    DATA_HELP,
    add_reading_options,
    add_writing_options,
    iter_data_batches,
    open_table_writer,
)
from mdltree.data.alignment import get_category_index
from mdltree.errors import MDLTreeError
from mdltree.model.formatting import format_name, join_items
from mdltree.model.outputs import LEAF
from mdltree.model.prediction import Scorer
from mdltree.model.tree import Task, Tree

USAGE = "mdltree predict MODEL DATA [-o FILE] [--reasons N]"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    add = parser.add_argument
    help_text = "add the N features with the largest SHAP values for each row's prediction"
    add("--reasons", type=parse_positive_integer, metavar="N", help=help_text)
    add("--reasons-for", metavar="CLASS", help="list only the features that make this class more probable")
    add("--times", type=_parse_times, metavar="TIME,...", help="survival: add the survival at these times")
    add_writing_options(parser)
    add_reading_options(parser)


def run_command(arguments: Namespace) -> None:
    check_output_paths([arguments.output], [arguments.model, arguments.data])
    tree = load_tree(arguments.model)
    if tree.task is not Task.SURVIVAL:
        reject_options(arguments, ["times"], f"a {tree.task} tree")
    explainer = class_index = None
    if arguments.reasons:
        from mdltree.inspection.shap_values import ShapExplainer  # Most runs need none of its imports.

        explainer, class_index = ShapExplainer(tree), _find_reason_class(tree, arguments.reasons_for)
    else:
        reject_options(arguments, ["reasons_for"], "a prediction without --reasons")
    with Scorer(tree) as scorer, open_table_writer(arguments) as writer:
        for batch in iter_data_batches(arguments, tree.tested_columns, required=tree.tested_columns):
            columns = scorer.score(batch.table)
            for time in arguments.times or ():
                columns[f"survival_{format_name(time)}"] = tree.predictor.compute_survival(
                    columns[LEAF], time
                )
            if explainer:
                columns |= explainer.compute_reasons(batch.table, arguments.reasons, class_index)
            writer.write(batch, columns)


def _parse_times(text: str) -> list[float]:
    return list(map(parse_non_negative_float, text.split(",")))


def _find_reason_class(tree: Tree, label: str | None) -> int | None:
    if label is None:
        return None
    if not tree.classes:
        raise MDLTreeError("--reasons-for needs a classification tree. Remove the option.")
    if (index := get_category_index(tree.target, label)) < 0:
        classes = join_items([format_name(level) for level in tree.classes], "and")
        raise MDLTreeError(f"--reasons-for {label!r} is not a class. The classes are {classes}.")
    return index
