"""Edit a saved tree, and print the result. Its constraints and costs are kept.

With DATA, the leaves or coefficients are fitted to DATA, with the structure fixed except at --replace.
Node ids are those of `mdltree show MODEL --bits`.
"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from mdltree.cli import console
from mdltree.cli.files import MODEL_HELP, check_output_paths, load_tree
from mdltree.cli.options import get_specified_options, parse_integer, parse_output_path, reject_options
from mdltree.cli.pipeline import add_large_table_options, open_executor, read_input, requires_partitioning
from mdltree.cli.tables import DATA_HELP, ROLE_OPTIONS, add_reading_options, build_read_options
from mdltree.cli.training_options import (
    SPLITS_HELP,
    add_event_options,
    add_parameter_options,
    add_weight_options,
    parse_splits,
    set_saved_roles,
)
from mdltree.data.schema import ColumnType
from mdltree.editing import Edit, apply_edit, check_edit, prune_saved_tree
from mdltree.errors import MDLTreeError
from mdltree.io import list_files
from mdltree.learner.parameters import Parameters
from mdltree.model.tree import Tree
from mdltree.model.tree_text import format_description_length, format_tree
from mdltree.runtime.executors.base import MemoryExecutor
from mdltree.training import METHODS

USAGE = """mdltree edit MODEL [DATA] --prune NODE [-o MODEL]
       mdltree edit MODEL DATA --replace NODE SPLITS [-o MODEL]
       mdltree edit MODEL DATA --refit [-o MODEL]"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=MODEL_HELP)
    add("files", metavar="DATA", nargs="*", help=f"{DATA_HELP}. Or several files, a directory or a glob")
    add("-o", "--output", type=parse_output_path, metavar="MODEL", help="save the new tree as JSON")
    add(
        "--prune",
        type=parse_integer,
        action="append",
        metavar="NODE",
        help="make NODE a leaf; may be repeated",
    )
    add(
        "--replace",
        nargs=2,
        action="append",
        metavar=("NODE", "SPLITS"),
        help=f"force a split at NODE, and grow below it; may be repeated. SPLITS is {SPLITS_HELP}",
    )
    add("--refit", action="store_true", help="only fit the leaves or coefficients to DATA")
    add("--target", metavar="COLUMN", help="the target column of DATA (default: the model's)")
    add("--group", metavar="COLUMN", help="rows with one value are dependent")
    add("--max-terms", type=parse_integer, metavar="N", help="model-tree: maximum number of splits and terms")
    add_event_options(parser)
    add_weight_options(parser)
    add_parameter_options(parser, Parameters())
    add_large_table_options(parser)
    add_reading_options(parser)
    parser.set_defaults(task=None)


def run_command(arguments: Namespace) -> None:
    edit = _parse_edit(arguments)
    tree = load_tree(arguments.model)
    check_edit(tree, edit)
    if arguments.files:
        tree = _fit_edit(arguments, tree, edit)
    elif edit.replaced or arguments.refit:
        raise MDLTreeError("--replace and --refit need DATA after MODEL.")
    else:
        reject_options(arguments, (*ROLE_OPTIONS, *edit.parameters), "an edit without DATA")
        check_output_paths([arguments.output], [arguments.model])
        tree = prune_saved_tree(tree, edit.pruned)
    if arguments.output:
        tree.save(arguments.output)
    console.print_results(format_tree(tree), format_description_length(tree))


def _parse_edit(arguments: Namespace) -> Edit:
    try:
        replaced = {parse_integer(node): parse_splits(text) for node, text in arguments.replace or ()}
    except ArgumentTypeError as error:
        raise MDLTreeError(f"--replace: {error}.") from None
    if not (arguments.prune or replaced or arguments.refit):
        raise MDLTreeError("Specify the edit with --prune, --replace or --refit.")
    return Edit(arguments.prune or (), replaced, get_specified_options(arguments, METHODS["model-tree"]))


def _fit_edit(arguments: Namespace, tree: Tree, edit: Edit) -> Tree:
    set_saved_roles(arguments, tree)
    # Type inference could read a text category such as 01234 as a number.
    columns = {column.name: column for column in tree.tested_columns} | {arguments.target: tree.target}
    text_names = [name for name, column in columns.items() if set(map(type, column.levels)) == {str}]
    arguments.kind = [*(f"{name}={ColumnType.CATEGORY}" for name in text_names), *(arguments.kind or ())]
    paths, messages, arguments.partition_keys = list_files(arguments.files, build_read_options(arguments))
    console.print_messages(*messages)
    check_output_paths([arguments.output], [arguments.model, *paths])
    is_partitioned = requires_partitioning(arguments, paths)
    with open_executor(arguments) if is_partitioned else MemoryExecutor(arguments.jobs) as executor:
        roles, raw_partitions, _ = read_input(arguments, executor, paths)
        weight_mode = roles.weights and roles.weight_mode
        return apply_edit(tree, edit, executor, raw_partitions, weight_mode, arguments.are_counts)
