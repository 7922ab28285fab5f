"""The text of a tree for a terminal, and the summaries that `mdltree fit` prints with it."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from typing import Any

from mdltree.data.schema import NAIVE_TIME, Column, ColumnType
from mdltree.data.units import describe_unit
from mdltree.model.base_tree import BaseTree
from mdltree.model.binary import get_positive_class
from mdltree.model.design_effect import get_design_effect
from mdltree.model.formatting import align_columns, escape_text, format_bits, format_name, format_quantity
from mdltree.model.node_text import (
    TERMINATION_LABEL,
    format_distribution,
    format_edge,
    format_node_label,
    format_node_summary,
    format_prediction,
    format_runner_up,
    format_target,
)
from mdltree.model.nodes import ROOT
from mdltree.model.paths import Edge, compute_edges
from mdltree.model.term_text import build_term_legend, format_term_line

DEFAULT_BRANCH_NOTE = "* Default branch: it takes missing values and categories that no branch lists."
TERMINATION_NOTE = (
    f"{TERMINATION_LABEL}: missing values and categories that no branch lists get the node's own prediction."
)
WEIGHTS_NOTE = "Counts are sums of weights. Relative weights are scaled to their effective sample size."

_MAX_BLOCK_DEPTH = 16  # Deeper splits continue in a separate block, so that lines stay short.
_MAX_LISTED_CATEGORIES = 8  # A longer list could disclose the values of individual rows.
_MAX_LISTED_COLUMNS = 40
_MIN_REPORTED_DISPERSION = 1.25


def format_tree(tree: BaseTree) -> str:
    """Format one line for each branch. A leaf's line has its prediction, id, row count and distribution."""
    edges = compute_edges(tree)
    rows = [[format_node_summary(tree, ROOT, format_target(tree))]]
    if tree.is_model_tree:
        prefix = "│  " if edges else "   "
        rows += [[prefix + format_prediction(tree, ROOT)], *_list_term_rows(tree, ROOT, prefix)]
    if edges or tree.is_model_tree:
        block_roots = deque([ROOT])
        while block_roots:
            node_id = block_roots.popleft()
            if node_id != ROOT:
                rows += [[""], [format_node_summary(tree, node_id, format_node_label(tree, node_id))]]
            rows += _iter_block_rows(tree, edges, node_id, block_roots)
        notes = [*build_legend(tree, edges), *describe_optimality(tree)]
    else:
        rows.append(["└─ always", *_format_terminal_cells(tree, ROOT)])
        reason = describe_costs(tree) if "min_recall" in tree.parameters else explain_single_leaf(tree)
        notes = [reason, *describe_constraints(tree), *_describe_dependence(tree)]
    lines = align_columns(rows, "<<<><")
    if notes:
        lines += ["", *notes]
    return "\n".join(lines)


def _iter_block_rows(
    tree: BaseTree, edges: dict[int, list[Edge]], block_root: int, deferred_roots: deque[int]
) -> Iterator[list[str]]:
    """Yield the cells of each line below `block_root`. Splits that are too deep go to `deferred_roots`."""
    stack: list[tuple[str, Edge, bool]] = []

    def push_edges(node_id: int, prefix: str) -> None:
        stack.extend((prefix, edge, edge is edges[node_id][-1]) for edge in reversed(edges.get(node_id, ())))

    push_edges(block_root, "")
    while stack:
        prefix, edge, is_last = stack.pop()
        line = prefix + ("└─ " if is_last else "├─ ") + format_edge(tree, edge)
        child_prefix = prefix + ("   " if is_last else "│  ")
        if edge.condition is None:
            yield [line] if tree.is_model_tree else [line, *_format_terminal_cells(tree, edge.node)[:2]]
            continue
        intercept_cells = [format_prediction(tree, edge.node)] if tree.is_model_tree else []
        if edge.node not in edges:
            yield [line, *_format_terminal_cells(tree, edge.node)]
        elif tree.depths[edge.node] - tree.depths[block_root] == _MAX_BLOCK_DEPTH:
            deferred_roots.append(edge.node)
            yield [f"{line}  (continued at node {edge.node})", *intercept_cells]
        else:
            yield [line, *intercept_cells]
            push_edges(edge.node, child_prefix)
        yield from _list_term_rows(tree, edge.node, child_prefix + ("│  " if edge.node in edges else "   "))


def _list_term_rows(tree: BaseTree, node_id: int, prefix: str) -> list[list[str]]:
    return [[prefix + format_term_line(tree, term)] for term in tree.nodes[node_id].terms]


def _format_terminal_cells(tree: BaseTree, node_id: int) -> list[str]:
    return [
        ("" if tree.is_model_tree else "→ ") + format_prediction(tree, node_id),
        format_node_label(tree, node_id) if tree.is_supervised else "",  # A group's name has the id.
        format_quantity(tree.nodes[node_id].n_rows, "row"),
        format_distribution(tree, node_id),
    ]


def build_legend(tree: BaseTree, edges: dict[int, list[Edge]]) -> list[str]:
    """Return the notes that explain the notation that this tree uses."""
    default_edges = [edge for node_edges in edges.values() for edge in node_edges if edge.is_default]
    notes = build_term_legend(tree) if tree.is_model_tree else []
    if any(edge.condition is not None for edge in default_edges):
        notes.append(DEFAULT_BRANCH_NOTE)
    if any(edge.condition is None for edge in default_edges):
        notes.append(TERMINATION_NOTE)
    if tree.costs is not None:
        notes.append(describe_costs(tree))
    if has_weighted_counts(tree):
        notes.append(WEIGHTS_NOTE)
    return notes + describe_constraints(tree) + _describe_dependence(tree)


def describe_constraints(tree: BaseTree) -> list[str]:
    notes = []
    for column in tree.columns:
        if column.direction:
            subject, rises = "the prediction", column.direction > 0
            if len(tree.classes) == 2:
                positive = get_positive_class(tree)
                subject, rises = (
                    f"the probability of {format_name(tree.classes[positive])}",
                    rises == positive,
                )
            change = "falls" if rises else "rises"
            notes.append(f"Constraint: {subject} never {change} as {format_name(column.name)} increases.")
    if isinstance(digits := tree.parameters.get("significant_digits"), int):
        notes.append(f"Constraint: thresholds have at most {format_quantity(digits, 'significant digit')}.")
    if isinstance(min_rows := tree.parameters.get("min_samples_leaf"), int) and min_rows > 1:
        notes.append(f"Constraint: every leaf has at least {min_rows:,} rows.")
    for node_id, node in tree.nodes.items():
        if (split := node.split) and split.is_forced:
            cost_bits = node.bits.column + node.bits.cut + len(split.children)  # One bit for each new node.
            note = f"Constraint: the split on {format_name(split.column)} at node {node_id} is forced. "
            note += f"It costs {format_bits(cost_bits)}"
            if not tree.is_model_tree:
                effect = "shortens" if split.saved_bits > 0 else "lengthens"
                note += f", and by itself {effect} the description by {format_bits(abs(split.saved_bits))}"
            notes.append(f"{note}.")
    return notes


def _describe_dependence(tree: BaseTree) -> list[str]:
    design_effect = get_design_effect(tree)
    dispersion = getattr(tree.root.outcome, "dispersion", 1.0) / design_effect
    notes = []
    if dispersion >= _MIN_REPORTED_DISPERSION:
        notes.append(
            f"Overdispersion: counts have {dispersion:,.1f} times the Poisson variance. "
            "Bits and intervals allow for it."
        )
    if design_effect == 1:
        return notes
    n_effective = tree.root.n_rows / design_effect
    return [
        *notes,
        f"Rows are not independent: bits and intervals use an effective sample size of {n_effective:,.0f}.",
    ]


def has_weighted_counts(tree: BaseTree) -> bool:
    """Return whether some count is fractional, and so cannot be read as a number of rows."""
    return any(abs(node.n_rows - round(node.n_rows)) > 1e-6 for node in tree.nodes.values())


def describe_optimality(tree: BaseTree) -> list[str]:
    """Return a note if the search under a size limit was exhaustive."""
    count = tree.parameters.get("optimal_thresholds")
    if count is None or any(column.direction for column in tree.columns):
        return []
    thresholds = f"{count:,} thresholds per column" if isinstance(count, int) else "all thresholds"
    return [f"Optimal: no tree within the size limit has a lower cost, over {thresholds}."]


def describe_costs(tree: BaseTree) -> str:
    if tree.costs and "min_recall" in tree.parameters:
        positive = get_positive_class(tree)
        miss_cost, alarm_cost = tree.costs[positive][1 - positive], tree.costs[1 - positive][positive]
        required, sensitivity, specificity = (
            f"{value:.1%}" if isinstance(value := tree.parameters.get(name), float) else "unknown"
            for name in ("min_recall", "cv_sensitivity", "cv_specificity")
        )
        return (
            f"Constraint: the recall of {format_name(tree.classes[positive])} is at least {required}, "
            f"so it is predicted above a probability of "
            f"{100 * alarm_cost / (alarm_cost + miss_cost or 1):.3g}%.\n"
            f"In cross-validation the sensitivity is {sensitivity} and the specificity {specificity}."
        )
    if tree.is_model_tree:
        return "Predictions minimize the given costs, so a row may not get its most probable class."
    return "Predictions minimize the given costs, so a leaf may not predict its most frequent class."


def explain_single_leaf(tree: BaseTree) -> str:
    """Return the reason why a tree has no split, and what to try next."""
    if tree.bits.total < tree.bits.baseline - 1e-6:  # A decision view keeps the bits of the full tree.
        return "One leaf: every leaf of the full tree has this prediction."
    if tree.is_supervised and not tree.root.outcome.compute_total_impurity(tree.root.n_rows):
        return "One leaf: all rows have the same target value. Check the target column and any row filter."
    parameters: Mapping[str, Any] = tree.parameters
    for name, limit in (("max_depth", 0), ("max_leaf_nodes", 1)):
        if parameters.get(name) == limit:
            return f"One leaf: {name}={limit} allows no split. Raise it."
    min_rows = parameters.get("min_samples_leaf") or 1
    rejected = tree.root.runner_up
    if rejected is None:
        if min_rows != 1:
            return f"One leaf: no split satisfies min_samples_leaf={min_rows}. Lower it."
        hint = "Add features that vary"
        if any(column.left_out == "identifier" for column in tree.columns):
            hint += ", or set use_identifiers if an excluded column is a real feature"
        return (
            "One leaf: no feature can split the rows. Each is constant or excluded, or has only rare "
            f"categories.\n{hint}."
        )

    description = ("" if rejected.condition else "on ") + format_runner_up(tree, rejected)
    if min_gain := parameters.get("min_gain"):
        return f"One leaf: the best split, {description}, gains less than min_gain={min_gain:g}. Lower it."
    tree_weight = parameters.get("tree_weight", 1)
    hint = "Try more rows or other features. A lower tree_weight accepts weaker splits, which may be noise."
    if min_rows != 1:
        hint = f"Only splits that satisfy min_samples_leaf={min_rows} were tried. {hint}"
    if rejected.saved_bits <= 0:
        return (
            "One leaf: no split reduces the description length.\n"
            f"The best rejected split, {description}, would add {format_bits(abs(rejected.saved_bits))}.\n"
            f"{hint}"
        )
    saving = f"One leaf: the best split, {description}, would save {format_bits(rejected.saved_bits)}"
    if tree_weight > 1:
        return f"{saving}, but not with its cost multiplied by tree_weight={tree_weight:g}. Lower it."
    return f"{saving}, which is less than the search's penalty for a weak split.\n{hint}"


def format_size(tree: BaseTree) -> str:
    leaves = format_quantity(tree.n_leaves, "leaf", "leaves")
    if not tree.is_model_tree:
        return leaves
    terms = format_quantity(tree.n_terms, "term")
    return f"{terms}, {format_quantity(tree.n_coefficients, 'coefficient')}, {leaves}"


def format_description_length(tree: BaseTree) -> str:
    """Format the description length of the tree, and compare it with that of the null model."""
    bits = tree.bits
    text = (
        f"{format_size(tree)}, description length {format_bits(bits.total)}: "
        f"{bits.model:,.1f} for the tree and {bits.data:,.1f} for the data."
    )
    if not tree.n_terms:
        return text
    saved_bits = bits.baseline - bits.total
    if saved_bits < 0:
        comparison = f"costs {format_bits(-saved_bits)} more"
    elif bits.baseline > 0:
        comparison = f"saves {format_bits(saved_bits)} ({saved_bits / bits.baseline:.0%})"
    else:
        comparison = f"saves {format_bits(saved_bits)}"
    return f"{text}\nThe null model takes {format_bits(bits.baseline)}, so the tree {comparison}."


def format_columns(tree: BaseTree) -> str:
    """Format the type of each column. For a wide table, list only the used and the excluded columns."""
    columns = tree.columns
    if len(columns) > _MAX_LISTED_COLUMNS:
        used_names = {column.name for column in tree.tested_columns}
        columns = tuple(column for column in columns if column.left_out or column.name in used_names)
    rows = [[format_name(column.name), column.kind, describe_column(column)] for column in columns]
    if tree.is_supervised:
        target = tree.target
        rows.append([format_name(target.name), "target", describe_column(target) or target.kind])
    listed_names = {column.name for column in columns}
    unlisted_types = Counter(column.kind for column in tree.columns if column.name not in listed_names)
    if unlisted_types:
        counts = ", ".join(f"{kind}: {count:,}" for kind, count in sorted(unlisted_types.items()))
        rows.append([f"and {format_quantity(unlisted_types.total(), 'unused column')} ({counts})"])
    return "\n".join(["Columns", *align_columns(rows, "<<<", indent="  ")])


def describe_column(column: Column) -> str:
    """Format a column's unit, categories and number of missing values, or why it is excluded."""
    if column.left_out:
        return f"excluded: {column.left_out}"
    parts = [] if column.unit in (None, NAIVE_TIME) else [escape_text(describe_unit(column.unit))]
    if column.levels:
        text = format_quantity(len(column.levels), "category", "categories")
        if len(column.levels) <= _MAX_LISTED_CATEGORIES:
            separator = " < " if column.kind is ColumnType.ORDERED else ", "
            text += f": {separator.join(map(format_name, column.levels))}"
        parts.append(text)
    if column.pooled_count:
        parts.append(format_quantity(column.pooled_count, "rare category", "rare categories"))
    if column.missing_count:
        parts.append(format_quantity(column.missing_count, "missing value"))
    return "; ".join(parts)
