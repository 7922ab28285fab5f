"""Nodes and splits. They are named tuples, because a fit constructs thousands of them."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from mdltree.model.conditions import Above, AtMost, Condition
from mdltree.model.domains import Domain
from mdltree.model.outcomes import Outcome
from mdltree.model.terms import NodeModel, Term

ROOT = 0


class Split(NamedTuple):
    """A split on one column, with a condition and a child for each branch.

    The conditions are mutually exclusive, and on numbers and dates they share one threshold.
    """

    conditions: tuple[Condition, ...]
    children: tuple[int, ...]
    # The index of the default branch, for rows that match no condition. If None, they terminate here.
    otherwise: int | None
    # The description length that this split alone saves over a leaf, net of its cost. Negative for XOR.
    saved_bits: float = 0.0
    is_forced: bool = False  # Whether the user required the split.

    @property
    def column(self) -> str:
        return self.conditions[0].column

    @property
    def threshold(self) -> float | datetime | None:
        """None if the split is on categories, or only on whether the value is missing."""
        for condition in self.conditions:
            if isinstance(condition, AtMost | Above):
                return condition.threshold
        return None

    def get_branch_index(self, value: Any) -> int | None:
        """Return the index of the branch that `value` takes, or None if it terminates at this node."""
        for index, condition in enumerate(self.conditions):
            if condition.contains(value):
                return index
        return self.otherwise

    def restrict_domain(self, domain: Domain, branch_index: int | None) -> Domain:
        """Return the values of `domain` that take a branch, or for None those that match no condition."""
        if branch_index is not None and branch_index != self.otherwise:
            return self.conditions[branch_index].restrict_domain(domain)
        other_domains: list[Any] = [
            condition.to_domain(domain.column)
            for index, condition in enumerate(self.conditions)
            if index != branch_index
        ]
        return domain.subtract(other_domains)


class RunnerUp(NamedTuple):
    """The second-best split of an internal node, or the best rejected split of a single-leaf tree."""

    column: str
    saved_bits: float
    condition: Condition | None = None


class NodeBits(NamedTuple):
    """One node's contribution to the description length. The sum over all nodes is `Bits.total`."""

    structure: float = 0.0  # Whether the node is a leaf.
    column: float = 0.0  # The feature of the split.
    cut: float = 0.0  # The threshold or the category sets of the split.
    data: float = 0.0  # The targets of the rows in a leaf.
    terms: float = 0.0  # In a model tree, the node's terms, with their coefficients and the intercepts.


class Node(NamedTuple):
    n_rows: float  # The weighted number of training rows.
    outcomes: tuple[Outcome, ...]  # One for each target of the tree.
    split: Split | None = None
    bits: NodeBits = NodeBits()
    runner_up: RunnerUp | None = None
    # Every node of a model tree has one. Its outcome then describes its training rows, and does not predict.
    model: NodeModel | None = None

    @property
    def outcome(self) -> Outcome:
        return self.outcomes[0]

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.model.terms if self.model else ()


class Bits(NamedTuple):
    """The description length: of the tree (`model`), and of the targets given the tree (`data`)."""

    model: float
    data: float
    baseline: float  # The total for the null model, a single leaf.

    @property
    def total(self) -> float:
        return self.model + self.data


def renumber_depth_first(nodes: Mapping[int, Node]) -> dict[int, Node]:
    """Return the nodes that are reachable from ROOT, with consecutive ids in depth-first order."""
    new_ids: dict[int, int] = {}
    stack = [ROOT]
    while stack:
        old_id = stack.pop()
        new_ids[old_id] = len(new_ids)
        if split := nodes[old_id].split:
            stack += reversed(split.children)
    renumbered = {}
    for old_id, new_id in new_ids.items():
        node = nodes[old_id]
        if node.split:
            children = tuple(new_ids[child] for child in node.split.children)
            node = node._replace(split=node.split._replace(children=children))
        renumbered[new_id] = node
    return renumbered


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the garbage collector: thousands of new nodes trigger a collection slower than the fit."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
