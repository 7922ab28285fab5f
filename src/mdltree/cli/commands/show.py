"""Print a saved tree as `fit` printed it, or each tree of an imputer."""

from argparse import ArgumentParser, Namespace

from mdltree.cli import console
from mdltree.cli.files import MODEL_HELP
from mdltree.cli.options import reject_options
from mdltree.inspection.breakdown import format_breakdown
from mdltree.inspection.rules import format_rules
from mdltree.loading import load
from mdltree.model.tree import Tree
from mdltree.model.tree_text import format_columns, format_description_length, format_tree

USAGE = "mdltree show MODEL [--rules | --bits] [--decision-view]"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    views = parser.add_mutually_exclusive_group()
    views.add_argument("--rules", action="store_true", help="print the tree as rules")
    views.add_argument("--bits", action="store_true", help="print the description length of each node")
    parser.add_argument("--decision-view", action="store_true", help="collapse subtrees with one prediction")


def run_command(arguments: Namespace) -> None:
    if arguments.bits:
        reject_options(arguments, ["decision_view"], "--bits")
    model = load(arguments.model)
    if not isinstance(model, Tree):
        console.print_results(*(_format_view(arguments, tree) for tree in model.trees.values()))
    elif arguments.bits or arguments.rules:
        console.print_results(_format_view(arguments, model))
    else:
        console.print_results(format_columns(model), _format_view(arguments, model))


def _format_view(arguments: Namespace, tree: Tree) -> str:
    if arguments.bits:
        return format_breakdown(tree)
    view = tree.decision_view() if arguments.decision_view else tree
    if arguments.rules:
        return format_rules(view)
    return f"{format_tree(view)}\n\n{format_description_length(tree)}"
