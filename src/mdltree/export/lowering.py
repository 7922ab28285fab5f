"""Lowering of a tree to nested clauses of the form "if the predicate is true, go to this node".

The predicates include missing values, category aliases and the default branch, so a code generator only has
to translate each `Operator`. No generator depends on the model's condition types.

The scores of a model tree are lowered to an intercept for each terminal node, plus a list of terms.
"""

from collections.abc import Set
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from mdltree.data.schema import Category, Column
from mdltree.model.domains import CategoryDomain, Domain, make_full_domain
from mdltree.model.nodes import Split
from mdltree.model.scores import compute_equations
from mdltree.model.terms import LinearTerm
from mdltree.model.tree import ROOT, Tree


class Operator(Enum):
    IS_MISSING = auto()
    IS_PRESENT = auto()
    AT_MOST = auto()
    ABOVE = auto()
    IN = auto()
    NOT_IN = auto()  # Also true for categories that are unseen in training.


class Predicate(NamedTuple):
    column: Column
    operator: Operator
    matches_missing: bool
    threshold: float | datetime = 0.0  # The operand of AT_MOST and ABOVE.
    categories: tuple[Category, ...] = ()  # The operand of IN and NOT_IN, in the order of `column.levels`.

    @property
    def categories_and_aliases(self) -> list[Category]:
        members = set(self.categories)
        aliases = [
            alias
            for alias, category in self.column.spellings
            if category in members and isinstance(category, str)
        ]
        return [*self.categories, *aliases]


class Clause(NamedTuple):
    """A row takes the first clause of a block whose predicate is true or None."""

    depth: int
    predicate: Predicate | None
    node_id: int
    is_terminal: bool  # If False, the deeper clauses that follow form the block of this clause.


class LoweredTerm(NamedTuple):
    """Adds `coefficients` times the factor to the scores. A predicate's factor is 1 if true, and else 0."""

    column: Column
    factor: LinearTerm | Predicate
    coefficients: tuple[float, ...]
    terminal_ids: list[int] | None  # The terminal nodes whose rows it applies to. None for all rows.


class LoweredScores(NamedTuple):
    """A generator must add in this order, which is that of `predict`, so that ties are resolved alike."""

    intercepts: dict[int, tuple[float, ...]]  # By terminal id, in ascending order.
    terms: list[LoweredTerm]


def lower_scores(tree: Tree, clauses: list[Clause]) -> LoweredScores:
    """Return the scores of a model tree. Terms that apply to no row are omitted."""
    equations, terminal_ids = compute_equations(tree), get_terminal_ids(clauses)
    descendants: dict[int, list[int]] = {node_id: [] for node_id in tree.nodes}
    for terminal_id in terminal_ids:
        for node_id in (terminal_id, *tree.iter_ancestors(terminal_id)):
            descendants[node_id].append(terminal_id)
    terms = []
    for node_id, node in tree.nodes.items():
        for term in node.terms if descendants[node_id] else ():
            column = tree.schema[term.column]
            factor: LinearTerm | Predicate
            if isinstance(term, LinearTerm):
                factor = term
            elif domain := term.condition.to_domain(column):
                factor = _convert_to_predicate(domain)
            else:
                continue
            scope = None if descendants[node_id] == terminal_ids else descendants[node_id]
            terms.append(LoweredTerm(column, factor, tuple(map(float, term.coefficients)), scope))
    return LoweredScores({node_id: equations[node_id].intercepts for node_id in terminal_ids}, terms)


def lower_tree(tree: Tree, flatten: bool = True) -> list[Clause]:
    """Return the clauses of `tree` in source order.

    With `flatten`, the most deeply nested branch of each split stays in its parent's block, after its
    siblings. A chain of any length is then one block, and n leaves nest at most log2(n) deep.
    """
    nesting_depths = _compute_strahler_numbers(tree)
    clauses = []
    stack = [Clause(0, None, ROOT, is_terminal=tree.root.split is None)]
    while stack:
        clause = stack.pop()
        if clause.is_terminal or clause.predicate:
            clauses.append(clause)
        split = tree.nodes[clause.node_id].split
        if clause.is_terminal or split is None:
            continue
        depth = clause.depth + 1 if clause.predicate else clause.depth
        branches = _lower_split(tree, clause.node_id, split, depth)
        if flatten:
            deepest = max(
                reversed(branches),
                key=lambda branch: -1 if branch.is_terminal else nesting_depths[branch.node_id],
            )
            branches.remove(deepest)
            branches.append(deepest._replace(predicate=None))
        stack += reversed(branches)
    return clauses


def get_terminal_ids(clauses: list[Clause]) -> list[int]:
    return sorted(clause.node_id for clause in clauses if clause.is_terminal)


def _compute_strahler_numbers(tree: Tree) -> dict[int, int]:
    """Return the nesting depth of each subtree after flattening."""
    numbers: dict[int, int] = {}
    for node_id, node in reversed(list(tree.nodes.items())):
        children = node.split.children if node.split else ()
        child_numbers = [numbers[child_id] for child_id in children]
        largest = max(child_numbers, default=0)
        numbers[node_id] = largest + 1 if child_numbers.count(largest) > 1 else largest
    return numbers


def _lower_split(tree: Tree, node_id: int, split: Split, depth: int) -> list[Clause]:
    """Return clauses of which each row matches exactly one.

    If the split has no default branch, a last clause terminates the unmatched rows at `node_id`.
    """
    full_domain = make_full_domain(tree.schema[split.column])
    domains = {
        child_id: split.restrict_domain(full_domain, index) for index, child_id in enumerate(split.children)
    }
    if split.otherwise is None:
        domains[node_id] = split.restrict_domain(full_domain, None)
    return [
        Clause(
            depth,
            None if domain == full_domain else _convert_to_predicate(domain),
            target_id,
            is_terminal=target_id == node_id or tree.nodes[target_id].split is None,
        )
        for target_id, domain in domains.items()
        if domain
    ]


def _convert_to_predicate(domain: Domain) -> Predicate:
    """Convert the non-empty domain of one branch. An interval of one split has at most one bound."""
    column = domain.column
    if isinstance(domain, CategoryDomain):
        if domain.unseen:
            operator, members = Operator.NOT_IN, set(column.levels) - set(domain.levels)
        else:
            operator, members = Operator.IN, set(domain.levels)
        if members:
            return Predicate(column, operator, domain.missing, categories=_sort_categories(members, column))
        has_values = domain.unseen
    else:
        has_values = domain.present
        if has_values and domain.at_most is not None:
            return Predicate(column, Operator.AT_MOST, domain.missing, threshold=domain.at_most)
        if has_values and domain.above is not None:
            return Predicate(column, Operator.ABOVE, domain.missing, threshold=domain.above)
    return Predicate(column, Operator.IS_PRESENT if has_values else Operator.IS_MISSING, domain.missing)


def _sort_categories(categories: Set[Category], column: Column) -> tuple[Category, ...]:
    return tuple(sorted(categories, key=column.category_indices.__getitem__))
