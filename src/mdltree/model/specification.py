"""Parse a tree specification: the nested-dict notation in which a user writes a tree.

A split is {feature: {branch: subtree, ...}}. A leaf is its class, or None for the majority class. A branch
is a category, a tuple of categories, "<= 30" or "> 30" (optionally followed by "or missing"), None for a
missing value, or a Condition.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from math import isnan
from typing import Any, NamedTuple

from mdltree.data.alignment import get_category_index
from mdltree.data.clock import match_clock, parse_clock
from mdltree.data.schema import Category, Column, ColumnType, from_microseconds, to_microseconds
from mdltree.data.table import UNSEEN
from mdltree.errors import MDLTreeError
from mdltree.model.conditions import Above, AtMost, Condition, IsMissing, IsPresent, OneOf
from mdltree.model.validation import have_overlap

_COMPARISON = re.compile(r"\s*(?P<operator><=|>)\s*(?P<threshold>.+?)(?P<or_missing>\s+or\s+missing)?\s*")
_MAX_LISTED_CATEGORIES = 12


class Branch(NamedTuple):
    condition: Condition
    subtree: Any = None
    is_omitted: bool = False


def unpack_split(split: Mapping[Any, Any]) -> tuple[str, Mapping[Any, Any]]:
    name, subtrees = next(iter(split.items()), (None, None))
    if len(split) != 1 or not isinstance(name, str) or not isinstance(subtrees, Mapping):
        raise MDLTreeError(
            "Write a split as {feature: {branch: subtree, ...}}, with one feature; "
            f"got the keys {[*split]}."
        )
    return name, subtrees


def complete_branches(column: Column, branches: list[Branch], has_missing: bool) -> list[Branch]:
    """Validate `branches`, add a leaf for each omitted one, and sort them in the order of the values."""
    name, conditions = column.name, [branch.condition for branch in branches]
    thresholds = {condition.threshold for condition in conditions if isinstance(condition, AtMost | Above)}
    if len(thresholds) > 1 or have_overlap(conditions):
        raise MDLTreeError(f"A split on {name!r} can have only one threshold, and must list each value once.")

    types = {type(condition) for condition in conditions}
    omitted: list[Condition] = []
    if thresholds:
        omitted += [side(name, min(thresholds)) for side in (AtMost, Above) if side not in types]
    elif column.is_categorical and IsPresent not in types:
        listed = (condition.levels for condition in conditions if isinstance(condition, OneOf))
        omitted += [OneOf(name, frozenset([level])) for level in set(column.levels).difference(*listed)]
    elif IsPresent not in types:
        omitted.append(IsPresent(name))
    if has_missing and not any(condition.contains(None) for condition in conditions):
        omitted.append(IsMissing(name))

    def get_sort_key(branch: Branch) -> tuple[bool, int]:
        condition = branch.condition
        if isinstance(condition, OneOf):
            return False, min(column.category_indices[level] for level in condition.levels)
        return isinstance(condition, IsMissing), isinstance(condition, Above)

    return sorted([*branches, *(Branch(item, is_omitted=True) for item in omitted)], key=get_sort_key)


def parse_condition(column: Column, branch: Any) -> Condition:
    name = column.name
    if isinstance(branch, AtMost | Above | OneOf | IsMissing | IsPresent):
        if branch.column != name:
            raise MDLTreeError(f"{branch} is a branch of a split on {name!r}. The feature names must match.")
        branch = _convert_to_branch(branch)
    keyword = branch if isinstance(branch, str) and branch not in column.category_indices else None
    if branch is None or keyword == "missing":
        return IsMissing(name)
    if keyword == "present":
        return IsPresent(name)
    if column.is_categorical:
        values = branch if isinstance(branch, tuple | list | set | frozenset) else [branch]
        categories = frozenset(parse_category(column, value) for value in values if value is not None)
        return OneOf(name, categories, None in values) if categories else IsMissing(name)
    match = _COMPARISON.fullmatch(str(branch))
    if match and (threshold := _parse_threshold(column, match["threshold"])) is not None:
        side = AtMost if match["operator"] == "<=" else Above
        return side(name, threshold, bool(match["or_missing"]))
    example = "2024-05-31" if column.kind is ColumnType.DATE else "30"
    raise MDLTreeError(
        f'{name!r} is a {column.kind} column, so write "<= {example}" or "> {example}"; got {branch!r}.'
    )


def is_comparison(branch: Any) -> bool:
    """Return whether `branch` is a threshold or a missingness check, as opposed to a list of values."""
    if isinstance(branch, str):
        return branch in ("missing", "present") or branch.lstrip().startswith(("<", ">"))
    return branch is None or isinstance(branch, AtMost | Above | IsMissing | IsPresent)


def parse_category(column: Column, value: Any) -> Category:
    """Return the category that equals `value` or has its text in any case, so "FALSE" matches False."""
    index = get_category_index(column, value)
    if index != UNSEEN:
        return column.levels[index]
    matches = [level for level in column.levels if str(level).casefold() == str(value).casefold()]
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(map(repr, column.levels[:_MAX_LISTED_CATEGORIES]))
    if len(column.levels) > _MAX_LISTED_CATEGORIES:
        listed += ", ..."
    raise MDLTreeError(f"{column.name!r} has no value {value!r}. Its values are {listed}.")


def _convert_to_branch(condition: Condition) -> Any:
    """Return `condition` in branch notation, so that it is validated against its column like any branch."""
    if isinstance(condition, OneOf):
        return (*condition.levels, None) if condition.or_missing else tuple(condition.levels)
    if isinstance(condition, AtMost | Above):
        text = f"{'<=' if isinstance(condition, AtMost) else '>'} {condition.threshold}"
        return f"{text} or missing" if condition.or_missing else text
    return None if isinstance(condition, IsMissing) else "present"


def _parse_threshold(column: Column, text: str) -> float | datetime | None:
    try:
        if column.kind is ColumnType.DATE:
            # The round trip converts a time zone to naive UTC.
            return from_microseconds(to_microseconds(datetime.fromisoformat(text)))
        threshold = parse_clock(text) if column.is_clock and match_clock(text) else float(text)
    except ValueError:
        return None
    return None if isnan(threshold) else threshold
