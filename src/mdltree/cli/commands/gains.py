"""Print the entropy of the target, and the information gain and cost of each feature's best split.

Without a target, print each column's average information gain about the other columns.
"""

import re
from argparse import ArgumentParser, Namespace

from mdltree.cli import console
from mdltree.cli.options import get_specified_options, reject_options
from mdltree.cli.tables import DATA_HELP, add_reading_options, read_data
from mdltree.cli.training_options import ColumnRoles, add_structure_option, add_weight_options
from mdltree.errors import MDLTreeError
from mdltree.inspection.gain_table import compute_average_gain_table, compute_gain_table
from mdltree.io import NameResolver
from mdltree.model.tree import Task

USAGE = "mdltree gains DATA [--target COLUMN] [--where COLUMN=VALUE ...]"

_RANKING_OPTIONS = ("method", "structure")
_COMPARISON_PATTERN = re.compile(r"(?P<column>[^=]+?)\s*(?P<operator>[<>]=?)(?P<threshold>.*)")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=DATA_HELP)
    add("--target", metavar="COLUMN", help="the class column")
    add(
        "--where",
        action="extend",
        nargs="+",
        metavar="COLUMN=VALUE",
        help="use only the matching rows; also 'age<=30', 'age>30' and age=missing",
    )
    add("--method", choices=("id3", "quinlan-rivest"), help="rank by gain (the default), or by net bits")
    add_structure_option(parser)
    add_weight_options(parser)
    add_reading_options(parser)


def run_command(arguments: Namespace) -> None:
    if arguments.target is None:
        reject_options(arguments, _RANKING_OPTIONS, "gains without --target")
    table = read_data(arguments, arguments.data).table
    roles = ColumnRoles.from_arguments(arguments, table.columns)
    raw = roles.split_table(table)
    resolver = NameResolver(table.column_names)
    conditions = [_parse_condition(text, resolver) for text in arguments.where or ()]
    with console.track_computation("Computing gains"):
        if arguments.target is None:
            text = str(compute_average_gain_table(raw.features, roles.build_weights(raw), conditions))
        else:
            rows = roles.select_rows(raw, Task.CLASSIFICATION)
            options = get_specified_options(arguments, _RANKING_OPTIONS)
            text = str(compute_gain_table(rows.partition, conditions, **options))
    console.print_results(text)


def _parse_condition(text: str, resolver: NameResolver) -> tuple[str, str | None]:
    """Return a column name and a branch: a category, "<=30", ">30", or None for missing values."""
    match = _COMPARISON_PATTERN.fullmatch(text)
    if match and (name := resolver.find_name(match["column"])):
        if match["operator"] not in ("<=", ">"):
            raise MDLTreeError(f"--where: expected an operator of splits, <= or >, got {match['operator']}.")
        return name, match["operator"] + match["threshold"]
    name, value = resolver.split_setting(text)
    if name is None:
        raise MDLTreeError(f"--where: expected COLUMN=VALUE, got {text!r}.")
    return name, value or None
