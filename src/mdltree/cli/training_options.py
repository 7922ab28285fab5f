"""The options that configure training: column roles, the method and its parameters, costs and folds."""

import ast
import json
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from mdltree.cli.options import (
    get_specified_options,
    parse_integer,
    parse_non_negative_float,
    parse_positive_integer,
    reject_options,
)
from mdltree.cli.tables import ROLE_OPTIONS
from mdltree.data.preparation import PreparedRows, prepare_rows
from mdltree.data.roles import RawPartition, resolve_roles
from mdltree.data.schema import Category, Column, ColumnType
from mdltree.data.table import Table
from mdltree.data.weights import Weights, convert_to_weights
from mdltree.errors import DataError, MDLTreeError
from mdltree.evaluation.folds import DEFAULT_N_FOLDS
from mdltree.io import INSTANCE_WEIGHT_COLUMN, fold_case, resolve_name
from mdltree.learner.parameters import Parameters
from mdltree.model.tree import Task, Tree
from mdltree.training import CONSTRAINTS, METHODS, PUBLISHED_METHODS, TrainingConfiguration

PARAMETER_OPTIONS = (*dict.fromkeys(name for names in METHODS.values() for name in names), *CONSTRAINTS)
METHOD_OPTIONS = ("method", "jobs", *PARAMETER_OPTIONS)
COST_OPTIONS = ("cost", "class_weight", "min_recall")
FOLD_OPTIONS = ("folds", "group", "time", "resamples")
SPLITS_HELP = 'a column, JSON such as {"age": {"<= 30": null, "> 30": null}}, or @FILE'

_ID3_CRITERIA = ("gain", "gain-ratio")
_UNSUPERVISED_CRITERIA = ("mdl", "average-gain")
_MAX_LISTED_CLASSES = 12


def add_training_options(parser: ArgumentParser) -> None:
    """Add the options that `fit` and `evaluate` share."""
    parser.add_argument("--target", metavar="COLUMN", help="the column to predict")
    tasks = [task.value for task in Task if task is not Task.UNSUPERVISED]
    parser.add_argument("--task", choices=tasks, help="(default: inferred from the target's values)")
    add_event_options(parser)
    add_weight_options(parser)
    add_parameter_options(parser, Parameters())
    _add_constraint_options(parser)
    _add_method_options(parser)
    _add_cost_options(parser)
    add = parser.add_argument_group("two classes").add_argument
    add("--pos-label", metavar="CLASS", help="the positive class (default: the last; in metrics, the rarer)")
    add(
        "--min-recall",
        type=float,
        metavar="R",
        help="the most specific rule with this sensitivity, such as 0.9",
    )


def add_event_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--exposure", metavar="COLUMN", help="poisson: the time or size over which each count was observed")
    add("--event", metavar="COLUMN", help="survival: 1 if the target time ends in an event, 0 if censored")


def set_saved_roles(arguments: Namespace, tree: Tree) -> None:
    """Use the task of `tree`, and its column for each target role that the user did not specify."""
    roles = tree.get_event_roles(arguments.target, arguments.exposure, arguments.event)
    arguments.target, arguments.exposure, arguments.event = roles
    arguments.task = tree.task if tree.task.has_events else None
    if not tree.task.has_events:
        reject_options(arguments, ("exposure", "event"), f"a {tree.task} tree")


class _CountsAction(Action):
    """Store the optional column in `counts`, and the presence of the option in `are_counts`."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option_string: str | None = None
    ) -> None:
        namespace.counts, namespace.are_counts = values, True


def add_weight_options(parser: ArgumentParser) -> None:
    parser.set_defaults(are_counts=False)
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--counts",
        nargs="?",
        action=_CountsAction,
        metavar="COLUMN",
        help="frequency weights; without COLUMN, duplicate rows are independent observations",
    )
    add("--weights", metavar="COLUMN", help="relative sample weights, whose scale has no effect")


def add_jobs_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", type=parse_positive_integer, metavar="N", help="number of threads (default: one per core)"
    )


def add_parameter_options(parser: ArgumentParser, defaults: Parameters) -> None:
    add_jobs_option(parser)
    add = parser.add_argument_group("hyperparameters (none needs tuning)").add_argument
    add(
        "--tree-weight",
        type=parse_non_negative_float,
        metavar="W",
        help=f"complexity penalty; higher gives a smaller tree (default: {defaults.tree_weight:g})",
    )
    add(
        "--effort",
        type=parse_non_negative_float,
        metavar="E",
        help=f"lookahead budget; 0 is greedy (default: {defaults.effort:g})",
    )
    add("--max-depth", type=parse_integer, metavar="N", help="maximum number of splits on a path")
    add("--max-leaf-nodes", type=parse_positive_integer, metavar="N", help="maximum number of leaves")
    add("--min-samples-leaf", type=_parse_leaf_size, metavar="N", help="minimum rows per leaf, or a fraction")
    add("--use-identifiers", action="store_true", help="allow splits on identifier columns")


def _parse_leaf_size(text: str) -> float:
    if not text.isdecimal() and 0 < (fraction := parse_non_negative_float(text)) < 1:
        return fraction
    return parse_positive_integer(text)


def _add_constraint_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("constraints").add_argument
    add(
        "--monotonic-cst",
        type=_parse_direction,
        action="append",
        metavar="COLUMN=1|-1",
        help="the prediction only rises (1) or only falls (-1) with COLUMN; may be repeated",
    )
    add(
        "--significant-digits", type=parse_positive_integer, metavar="N", help="maximum digits of a threshold"
    )
    add("--forced-splits", type=parse_splits, metavar="SPLITS", help=f"the top of the tree: {SPLITS_HELP}")


def parse_splits(text: str) -> Any:
    """Parse JSON, or a Python literal, whose keys may be tuples of categories."""
    if text.startswith("@"):
        try:
            text = Path(text[1:]).read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            raise ArgumentTypeError(f"cannot read {text[1:]!r}: {error}") from None
    if not text.lstrip().startswith("{"):
        return text
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return parse(text)
    raise ArgumentTypeError(f"expected {SPLITS_HELP}, got {text!r}")


def _parse_direction(text: str) -> tuple[str, int]:
    name, _, direction = text.rpartition("=")
    if not name or direction not in ("1", "+1", "-1", "0"):
        raise ArgumentTypeError(f"expected COLUMN=1 or COLUMN=-1, got {text!r}")
    return name, int(direction)


def add_structure_option(container: _ActionsContainer) -> None:
    container.add_argument(
        "--structure",
        choices=("string", "bit-per-node"),
        help="quinlan-rivest: the encoding of the tree structure (default: string)",
    )


def add_fold_options(parser: ArgumentParser, title: str) -> None:
    add = parser.add_argument_group(title).add_argument
    add(
        "--folds",
        type=partial(parse_integer, minimum=2),
        metavar="N",
        help=f"number of folds (default: {DEFAULT_N_FOLDS})",
    )
    add("--group", metavar="COLUMN", help="rows with one value are dependent, and share a fold")
    add("--time", metavar="COLUMN", help="out-of-time validation: test rows are later than training rows")
    help_text = "bootstrap fits for the stability of the top splits (default: up to 20, with --report)"
    add("--resamples", type=parse_integer, metavar="N", help=help_text)


def _add_method_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("other methods")
    add = group.add_argument
    add("--method", choices=METHODS, help="model-tree adds linear and step terms (default: mdl)")
    add("--max-terms", type=parse_integer, metavar="N", help="model-tree: maximum number of splits and terms")
    add_structure_option(group)
    add("--implied-sibling", action="store_true", help="quinlan-rivest: a leaf implies its sibling's class")
    add(
        "--criterion",
        choices=(*_ID3_CRITERIA, *_UNSUPERVISED_CRITERIA),
        metavar="NAME",
        help="id3: gain (default) or gain-ratio; unsupervised: mdl (default) or average-gain",
    )
    add("--min-gain", type=parse_non_negative_float, metavar="BITS", help="id3: minimum gain per row")


def _add_cost_options(parser: ArgumentParser) -> None:
    title = "misclassification costs (change predictions but not probabilities; may be repeated)"
    add = parser.add_argument_group(title).add_argument
    add(
        "--cost",
        nargs=3,
        action="append",
        metavar=("ACTUAL", "PREDICTED", "COST"),
        help="the cost of one type of error; the others cost 1",
    )
    add("--class-weight", action="append", metavar="CLASS=WEIGHT", help="or balanced")


class ColumnRoles(NamedTuple):
    """The exact name of the column that each role option refers to. It is sent to cluster workers."""

    target: str | None
    weights: str | None
    weight_mode: str | None
    group: str | None
    time: str | None
    ignored: tuple[str, ...]  # Read for their role, but excluded from the features by --only or --ignore.
    task: str | None = None  # None if it is to be inferred.
    exposure: str | None = None
    event: str | None = None

    @classmethod
    def from_arguments(cls, arguments: Namespace, columns: Sequence[Column]) -> Self:
        column_types = {column.name: column.kind for column in columns}
        names = {
            option: resolve_name(name, list(column_types))
            for option, name in get_specified_options(arguments, ROLE_OPTIONS).items()
        }
        for option, name in names.items():
            if option != "target" and name == names.get("target"):
                raise MDLTreeError(f"--{option} and --target both name {name!r}. Use two different columns.")
        weights, weight_mode = (
            (INSTANCE_WEIGHT_COLUMN, "auto") if INSTANCE_WEIGHT_COLUMN in column_types else (None, None)
        )
        for option, mode in (("counts", "counts"), ("weights", "relative")):
            if option in names:
                weights, weight_mode = names[option], mode
                if column_types[weights] is not ColumnType.NUMBER:
                    raise DataError(f"--{option} requires a numeric column, but {weights!r} is not numeric.")
        weight_mode = "counts" if arguments.are_counts else weight_mode
        time = names.get("time")
        ignored = () if time is None or _is_selected(arguments, time) else (time,)
        exposure, event = names.get("exposure"), names.get("event")
        task = getattr(arguments, "task", None) or (event and Task.SURVIVAL) or (exposure and Task.POISSON)
        if task == Task.SURVIVAL and event is None:
            raise MDLTreeError("--task survival requires --event COLUMN: 1 for an event, and 0 if censored.")
        return cls(
            names.get("target"),
            weights,
            weight_mode,
            names.get("group"),
            time,
            ignored,
            task,
            exposure,
            event,
        )

    def split_table(self, table: Table, rounded_columns: frozenset[str] = frozenset()) -> RawPartition:
        return resolve_roles(
            table,
            self.target,
            self.weights,
            group=self.group,
            time=self.time,
            task=self.task,
            exposure=self.exposure,
            event=self.event,
            ignored=self.ignored,
            rounded_columns=rounded_columns,
        )

    def select_rows(self, raw: RawPartition, task: Task) -> PreparedRows:
        """Return the training rows: those with a target value and a positive weight."""
        is_classification = task is Task.CLASSIFICATION
        return prepare_rows(raw, is_classification=is_classification, weight_mode=self.weight_mode or "auto")

    def build_weights(self, raw: RawPartition) -> Weights:
        """Return the weights of every row, for commands that do not drop any."""
        return convert_to_weights(raw.weights, raw.features.n_rows, self.weight_mode or "auto")


def _is_selected(arguments: Namespace, name: str) -> bool:
    """Return whether --only and --ignore allow the column `name` as a feature."""
    only, ignored = _split_name_lists(arguments.only), _split_name_lists(arguments.ignore)
    return fold_case(name) not in ignored and (not only or fold_case(name) in only)


def _split_name_lists(values: Sequence[str] | None) -> set[str]:
    """Each value is a comma-separated list of names, or one name that contains commas."""
    return {fold_case(name) for value in values or () for name in (value, *value.split(","))}


def check_method_options(arguments: Namespace) -> None:
    """Reject the parameters that the selected method does not have."""
    method = arguments.method or "mdl"
    if arguments.target is None and method == "mdl":
        parameters, criteria = (*METHODS[method], "criterion"), _UNSUPERVISED_CRITERIA
        context = "--unsupervised"
    else:
        parameters, criteria = METHODS[method], _ID3_CRITERIA
        context = f"--method {method}"
        if method not in PUBLISHED_METHODS:
            parameters += CONSTRAINTS
    reject_options(arguments, [name for name in PARAMETER_OPTIONS if name not in parameters], context)
    if arguments.criterion not in (None, *criteria):
        raise MDLTreeError(f"With {context}, --criterion must be {' or '.join(criteria)}.")


def build_configuration(arguments: Namespace, task: Task) -> TrainingConfiguration:
    """Return the training configuration, and reject the options that do not apply to `task`."""
    method = arguments.method or "mdl"
    if task is not Task.CLASSIFICATION:
        if method == "model-tree" and task is Task.UNSUPERVISED:
            raise MDLTreeError("--method model-tree requires --target.")
        if method in PUBLISHED_METHODS:
            raise MDLTreeError(
                f"--method {method} supports only classification, but the task is {task}. Remove --method, "
                "or use a categorical --target; --task classification treats numbers as classes."
            )
        reject_options(arguments, (*COST_OPTIONS, "pos_label", "trace", "conflicts"), f"the {task} task")
    parameters = get_specified_options(arguments, PARAMETER_OPTIONS)
    if directions := parameters.get("monotonic_cst"):
        parameters["monotonic_cst"] = dict(directions)
        for name, direction in directions:
            if parameters["monotonic_cst"][name] != direction:
                raise MDLTreeError(f"--monotonic-cst gives {name!r} two directions. Keep one.")
    return TrainingConfiguration(task, method, parameters, arguments.jobs)


def parse_costs(arguments: Namespace, target: Column) -> dict[str, Any]:
    """Return the `costs` and `class_weight` arguments of `apply_costs`."""
    if arguments.min_recall is not None:
        reject_options(arguments, ("cost", "class_weight"), "--min-recall, which sets the costs itself")
    costs = {
        (find_class(actual, target), find_class(predicted, target)): _parse_cost("--cost", cost)
        for actual, predicted, cost in arguments.cost or ()
    }
    if arguments.class_weight == ["balanced"]:
        return {"costs": costs or None, "class_weight": "balanced"}
    class_weights = {}
    for assignment in arguments.class_weight or ():
        label, separator, weight = assignment.rpartition("=")
        if not separator:
            raise MDLTreeError(f"--class-weight: expected CLASS=WEIGHT or only balanced, got {assignment!r}.")
        class_weights[find_class(label, target)] = _parse_cost("--class-weight", weight)
    return {"costs": costs or None, "class_weight": class_weights or None}


def find_class(label: str, target: Column) -> Category:
    """Return the class with the name or alias `label`, or else the only case-insensitive match."""
    for normalize in (str, fold_case):
        indices = {
            index
            for alias, index in target.category_indices.items()
            if normalize(str(alias)) == normalize(label)
        }
        if len(indices) == 1:
            return target.levels[indices.pop()]
    classes = ", ".join(map(repr, target.levels[:_MAX_LISTED_CLASSES]))
    if len(target.levels) > _MAX_LISTED_CLASSES:
        classes += ", ..."
    raise MDLTreeError(f"{label!r} is not a class of {target.name!r}. The classes are {classes}.")


def _parse_cost(option: str, text: str) -> float:
    try:
        return parse_non_negative_float(text)
    except ArgumentTypeError as error:
        raise MDLTreeError(f"{option}: {error}.") from None
