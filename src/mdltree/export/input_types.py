"""The input types of a generated program, and the header comment that states them."""

from mdltree.data.schema import DURATION, NAIVE_TIME, TIME_OF_DAY, UTC_TIME, Column, ColumnType
from mdltree.model.node_text import format_target
from mdltree.model.tree import Tree

_CATEGORY_TYPE_NAMES = {str: "text", bool: "a boolean", int: "an integer", float: "a number"}
_UNIT_TYPE_NAMES = {
    TIME_OF_DAY: "a time of day (as a number, in seconds since midnight)",
    DURATION: "a duration (as a number, in seconds)",
    UTC_TIME: "a timestamp with a time zone, or in UTC",
    NAIVE_TIME: "a date or timestamp without a time zone",
    "%": "a percentage, so 60% is 60",
}


def format_header(tree: Tree) -> list[str]:
    """Return the lines of the opening comment. Names are escaped, so that none can end the comment."""
    purpose = f"predicts {tree.target.name!r}" if tree.is_supervised else "assigns each row to a leaf"
    if tree.task.has_events:
        purpose = f"predicts {format_target(tree)!r}"
    return [
        f"A {'model' if tree.is_model_tree else 'decision'} tree from mdltree that {purpose}.",
        "Inputs must be typed. Categories match exactly, in any spelling seen in training.",
        "Inputs are not cleaned: any other spelling is an unseen category and takes the default branch.",
        *(f"  {column.name!r} is {describe_type(column)}" for column in tree.tested_columns),
    ]


def describe_type(column: Column) -> str:
    if column.is_categorical:
        return _CATEGORY_TYPE_NAMES[get_category_type(column)]
    if column.unit:
        return _UNIT_TYPE_NAMES.get(column.unit, f"a number in {column.unit!r}")
    if column.kind is ColumnType.DATE:
        return "a date or timestamp, in UTC if it has a time zone"
    return "a number"


def get_category_type(column: Column) -> type:
    return type(column.levels[0]) if column.levels else str


def has_text_categories(column: Column) -> bool:
    return column.is_categorical and get_category_type(column) is str


def has_large_integer_categories(column: Column) -> bool:
    """Return whether a category is an integer that a double cannot tell from its neighbors."""
    return any(isinstance(category, int) and abs(category) > 2**53 for category in column.levels)
