"""Convert `forced_splits` to the structure that the learners start from, and check it against the limits."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from mdltree.data.dataset import Dataset
from mdltree.data.schema import Column, ColumnType
from mdltree.errors import MDLTreeError, UnseenLevelWarning, make_unknown_column_error
from mdltree.learner.digits import has_digits, round_up
from mdltree.learner.parameters import Parameters
from mdltree.model.conditions import Above, AtMost, Condition, IsMissing, IsPresent, OneOf
from mdltree.model.formatting import format_condition
from mdltree.model.specification import (
    Branch,
    complete_branches,
    is_comparison,
    parse_category,
    parse_condition,
    unpack_split,
)
from mdltree.model.structure import FixedNode

LEAF = "leaf"  # In place of a subtree, it stops growth.
_OPEN_BRANCHES = {"?": (0, 1), "<=?": (0,), ">?": (1,)}  # The sides that each one stands for.


def parse_forced_splits(specification: Any, dataset: Dataset, prefix: str = "forced_splits") -> FixedNode:
    """A column name alone is the split on that column. Each error message starts with `prefix`."""
    if isinstance(specification, str):
        specification = {specification: None}
    try:
        if not isinstance(specification, Mapping | None):
            raise MDLTreeError(f"Expected a dict or a column name; got {specification!r}.")
        return _Parser(dataset, prefix).parse_subtree(specification, ())
    except MDLTreeError as error:
        raise MDLTreeError(f"{prefix}: {error}") from None


class _Parser:
    def __init__(self, dataset: Dataset, prefix: str) -> None:
        self.columns = {column.name: column for column in dataset.columns}
        self.target, self.prefix, self.is_resample = dataset.targets[0], prefix, dataset.is_resample

    def parse_subtree(self, subtree: Any, path: tuple[str, ...]) -> FixedNode:
        """`path` has the text of each branch above `subtree`."""
        location = f"The branch {' and '.join(path)}" if path else "The node"
        node = FixedNode(name=f"{self.prefix}: {location}")
        if subtree is None:
            return node
        if not isinstance(subtree, Mapping):
            is_leaf = isinstance(subtree, str) and subtree == LEAF and LEAF not in self.target.levels
            if is_leaf or self.is_resample:
                return node._replace(is_open=False)
            if not self.target.levels or isinstance(subtree, list | set):
                raise MDLTreeError(f"A subtree must be a split, None or {LEAF!r}; got {subtree!r}.")
            return node._replace(is_open=False, label=parse_category(self.target, subtree))
        name, subtrees = unpack_split({key: {} if value is None else value for key, value in subtree.items()})
        column, node = self._get_column(name), node._replace(column=name, is_forced=True)
        if not subtrees or any(_list_open_sides(column, key) for key in subtrees):
            return node._replace(children=self._parse_open_split(column, subtrees, path))
        pairs = ((self._parse_branch(column, key), child) for key, child in subtrees.items())
        branches = _group_omitted(column, [Branch(item, child) for item, child in pairs if item])
        if len(branches) > 1:
            return self._chain_branches(node, column, branches, path)
        if self.is_resample:
            return self.parse_subtree(branches[0].subtree, path)
        raise MDLTreeError(f"The split on {name!r} has only one branch. Remove it.")

    def _parse_open_split(
        self, column: Column, subtrees: Mapping[Any, Any], path: tuple[str, ...]
    ) -> tuple[FixedNode, ...]:
        """Return the children of a split whose conditions the learner chooses."""
        name, is_unordered = column.name, column.kind is ColumnType.CATEGORY
        children: dict[int, Any] = {}
        for key, subtree in subtrees.items():
            sides = _list_open_sides(column, key)
            if len(sides) < 1 + is_unordered or children.keys() & sides:
                expected = '"?"' if is_unordered else '"?", or "<= ?" and "> ?"'
                raise MDLTreeError(
                    f"To let the learner split {name!r}, list only {expected}; got {[*subtrees]}."
                )
            children |= dict.fromkeys(sides, subtree)
        operators = ("is", "is not") if is_unordered else ("<=", ">")
        return tuple(
            self.parse_subtree(children.get(side), (*path, f"{name} {operators[side]} ?"))
            for side in range(2)
        )

    def _get_column(self, name: str) -> Column:
        if name not in self.columns:
            raise make_unknown_column_error(name, self.columns)
        if reason := self.columns[name].left_out:
            raise MDLTreeError(f"Column {name!r} is excluded ({reason}). Fit with use_identifiers=True.")
        return self.columns[name]

    def _parse_branch(self, column: Column, key: Any) -> Condition | None:
        """A group may list absent categories. A resample may lack all of them, which gives None."""
        is_group = isinstance(key, tuple | frozenset)
        if not column.is_categorical or (not is_group and is_comparison(key)):
            return parse_condition(column, key)
        values, known = key if is_group else [key], []
        for value in values:
            with suppress(MDLTreeError):
                known.append(value if value is None else parse_category(column, value))
        if not known:
            is_absent = self.is_resample and not isinstance(key, OneOf)
            return None if is_absent else parse_condition(column, key)
        if len(known) < len(values) and not self.is_resample:
            message = f"{self.prefix}: Of the categories {key}, {column.name!r} has only {known}."
            warnings.warn(message, UnseenLevelWarning, stacklevel=2)
        return parse_condition(column, tuple(known))

    def _chain_branches(
        self, node: FixedNode, column: Column, branches: list[Branch], path: tuple[str, ...]
    ) -> FixedNode:
        """Return binary splits, each of which separates one branch from the remaining ones."""
        children, n_listed = [], sum(not branch.is_omitted for branch in branches)
        for branch in branches:
            child = self.parse_subtree(branch.subtree, (*path, format_condition(branch.condition, column)))
            children.append(
                child._replace(is_optional=branch.is_omitted and n_listed > 1 and column.is_categorical)
            )
        chain = children[-1]
        for index in reversed(range(len(branches) - 1)):
            condition, rest = (
                branches[index].condition,
                [branch.condition for branch in branches[index + 1 :]],
            )
            other = rest[0]
            if isinstance(condition, IsMissing):
                other = IsPresent(column.name)
            elif isinstance(condition, OneOf):
                other = _merge_sets(rest)
                if column.kind is ColumnType.ORDERED:  # Such a condition starts at the lowest category.
                    condition = replace(condition, levels=frozenset(column.levels) - other.levels)
            chain = node._replace(conditions=(condition, other), children=(children[index], chain))
        return chain


def _list_open_sides(column: Column, key: Any) -> tuple[int, ...]:
    return () if key in column.category_indices else _OPEN_BRANCHES.get(str(key).replace(" ", ""), ())


def _group_omitted(column: Column, branches: list[Branch]) -> list[Branch]:
    """Return all branches, with a branch for missing values first, and one for the omitted categories."""
    branches = complete_branches(column, branches, has_missing=False)
    is_ordered, grouped = column.kind is ColumnType.ORDERED, []
    if not is_ordered and len(column.levels) > 2:
        branches.sort(key=lambda item: item.is_omitted)
    branches.sort(key=lambda item: not isinstance(item.condition, IsMissing))
    for are_merged, items in groupby(
        branches, lambda item: item.is_omitted and isinstance(item.condition, OneOf)
    ):
        group = list(items)
        grouped += (
            [group[0]._replace(condition=_merge_sets([item.condition for item in group]))]
            if are_merged
            else group
        )
    if isinstance(grouped[0].condition, IsPresent):
        grouped.insert(0, Branch(IsMissing(column.name), is_omitted=True))
    sets = [item.condition.levels for item in grouped if isinstance(item.condition, OneOf)]
    in_order = [level for levels in sets for level in sorted(levels, key=column.category_indices.__getitem__)]
    if is_ordered and sets and in_order != list(column.levels):
        raise MDLTreeError(f"{column.name!r} is ordered, so each branch must list consecutive categories.")
    return grouped


def _merge_sets(conditions: list[Any]) -> OneOf:
    levels = frozenset().union(*(condition.levels for condition in conditions))
    return OneOf(conditions[0].column, levels, any(condition.or_missing for condition in conditions))


def check_limits(root: FixedNode, dataset: Dataset, parameters: Parameters, digits: int | None) -> None:
    """Raise MDLTreeError if the structure alone exceeds a limit."""
    nodes, schema = list(root.iter_nodes()), {column.name: column for column in dataset.columns}
    sizes = {
        "max_depth": _compute_depth(root),
        "max_leaf_nodes": root.n_leaves,
        "max_terms": sum(len(node.terms) + bool(node.children) for node in nodes),
    }
    for name, size in sizes.items():
        if (limit := getattr(parameters, name, None)) is not None and size > limit:
            raise MDLTreeError(
                f"The forced splits need {name}={size}, but it is {limit}. Raise it, or remove a split."
            )
    for node in nodes:
        condition = node.conditions[0] if node.conditions else None
        if digits and isinstance(condition, AtMost | Above) and has_digits(schema[condition.column]):
            threshold: Any = condition.threshold
            if round_up(np.array([threshold]), digits)[0] != threshold:
                raise MDLTreeError(
                    f"The forced threshold {threshold} of {condition.column!r} has more than "
                    f"significant_digits={digits} digits. Round it."
                )


def _compute_depth(node: FixedNode) -> int:
    return max((1 + _compute_depth(child) for child in node.children), default=0)
