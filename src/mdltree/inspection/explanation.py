"""Explain one row's prediction: its path, the statistics of its leaf, and its counterfactuals.

A model tree has the contribution of each term instead of counterfactuals.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple, override

import numpy as np

from mdltree.data.alignment import align_table
from mdltree.data.conversion import convert_to_table, has_column_names
from mdltree.data.schema import Category, Column
from mdltree.data.table import decode_values, is_missing
from mdltree.inspection.counterfactuals import Counterfactual, FeatureEdit, find_counterfactuals
from mdltree.model.domains import CategoryDomain
from mdltree.model.formatting import (
    align_columns,
    format_condition,
    format_domain,
    format_estimate,
    format_exact,
    format_name,
    format_percent,
    format_quantity,
    format_rounded,
)
from mdltree.model.intervals import Interval
from mdltree.model.node_text import format_node_label, format_node_summary, format_prediction, format_target
from mdltree.model.paths import Edge, compute_edges, compute_rules
from mdltree.model.prediction import convert_row, is_single_row, iter_branches
from mdltree.model.scores import (
    Contribution,
    compute_contributions,
    compute_decisions,
    compute_equations,
    compute_probabilities,
    get_node_model,
)
from mdltree.model.term_text import describe_score, format_term_line, get_score_sign
from mdltree.model.tree import ROOT, Tree, get_fitted_tree
from mdltree.model.tree_text import describe_costs

type Row = Mapping[str, Any]

_MAX_LISTED_COUNTERFACTUALS = 3
_MAX_LISTED_CLASSES = 3


class PathStep(NamedTuple):
    """One split on a row's path."""

    column: str
    value: Any  # The row's value, or None if it is missing.
    route: Edge


@dataclass(frozen=True, repr=False)
class Explanation:
    tree: Tree
    steps: tuple[PathStep, ...]
    leaf: int  # The node id that `tree.apply` returns.
    # The smallest counterfactual for each other class or group, or for a higher and a lower value.
    changes: tuple[Counterfactual, ...]

    @property
    def prediction(self) -> Category:
        return self.tree.get_prediction(self.leaf)

    @property
    def smallest_change(self) -> Counterfactual | None:
        """The first of `changes`, or None if the tree has only one prediction."""
        return self.changes[0] if self.changes else None

    @property
    def n_rows(self) -> float:
        return self.tree.nodes[self.leaf].n_rows

    @property
    def counts(self) -> dict[Category, float]:
        """The leaf's training rows by class. Empty unless the task is classification."""
        return dict(zip(self.tree.classes, self.tree.get_class_counts(self.leaf), strict=True))

    @property
    def interval(self) -> Interval | None:
        """The 95% confidence interval of the predicted class's rate, or the 90% prediction interval."""
        return self.tree.compute_interval(self.leaf)

    def __repr__(self) -> str:
        return _format_explanation(self)


@dataclass(frozen=True, repr=False)
class ModelTreeExplanation(Explanation):
    """Its `changes` are empty: counterfactuals are not computed for a model tree."""

    values: Row  # The row's value of each feature that the tree uses.
    contributions: tuple[Contribution, ...]  # From the root down.
    scores: tuple[float, ...]  # The sum of the contributions. For two classes, the log odds of the second.

    @property
    @override
    def prediction(self) -> Category:
        decision = compute_decisions(self.tree, np.array([self.scores])).item()
        return self.tree.classes[decision] if self.tree.classes else decision

    @property
    def probabilities(self) -> dict[Category, float]:
        """Empty unless the task is classification."""
        probabilities = compute_probabilities(np.array([self.scores]))[0].tolist()
        return dict(zip(self.tree.classes, probabilities, strict=False))

    @property
    @override
    def interval(self) -> Interval | None:
        """The 90% prediction interval, or None for classification."""
        low, high = get_node_model(self.tree, self.leaf).residual_interval
        return None if self.tree.classes else Interval(self.scores[0] + low, self.scores[0] + high)

    def __repr__(self) -> str:
        return _format_contributions(self)


class Explainer:
    """Explains many rows with one tree, whose edges and rules are computed once."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._edges = compute_edges(tree)
        self._rules = compute_rules(tree)
        self._equations = compute_equations(tree) if tree.is_model_tree else {}

    def explain(self, row: Row) -> Explanation:
        values = convert_row(self.tree, row)
        steps = []
        for node_id, branch_index in iter_branches(self.tree, values):
            split = self.tree.nodes[node_id].split
            assert split is not None
            # The edge of the rows that terminate at the split comes last.
            edge = self._edges[node_id][-1 if branch_index is None else branch_index]
            steps.append(PathStep(split.column, values[split.column], edge))
        leaf = steps[-1].route.node if steps else ROOT
        if self.tree.is_model_tree:
            scores = tuple(self._equations[leaf].compute_scores(values).tolist())
            contributions = compute_contributions(self.tree, leaf, values)
            return ModelTreeExplanation(self.tree, tuple(steps), leaf, (), values, contributions, scores)
        counterfactuals = find_counterfactuals(self.tree, self._rules, values, leaf)
        return Explanation(self.tree, tuple(steps), leaf, counterfactuals)


def explain(model: Any, rows: Any) -> Any:
    """Return the `Explanation` of one row (a dict, a Series or a 1-D array), or a list for a table."""
    explainer = Explainer(get_fitted_tree(model))
    if hasattr(rows, "iloc") and rows.ndim == 1:
        has_names = any(isinstance(name, str) for name in rows.index)
        rows = rows.to_dict() if has_names else rows.to_numpy()
    if is_single_row(rows):
        return explainer.explain(rows)
    if not has_column_names(rows) and np.ndim(rows) == 1:
        (row,) = iter_row_values(explainer.tree, np.array([rows], object))
        return explainer.explain(row)
    return [explainer.explain(row) for row in iter_row_values(explainer.tree, rows)]


def iter_row_values(tree: Tree, data: Any) -> Iterator[Row]:
    """Yield each row's values of the features that `tree` uses. An unseen category keeps its input value."""
    aligned = align_table(data, tree.tested_columns, tree.columns)
    positional_names = None if has_column_names(data) else [column.name for column in tree.columns]
    table = convert_to_table(data, aligned.column_names, positional_names)
    columns = {}
    for name in aligned.column_names:
        column, array = table[name] if name in table else aligned[name]
        columns[name] = _decode_optional_values(column, array)
    return ({name: values[row] for name, values in columns.items()} for row in range(aligned.n_rows))


def _decode_optional_values(column: Column, array: np.ndarray) -> list[Any]:
    missing_mask = is_missing(array)
    values = iter(decode_values(column, array[~missing_mask]))
    return [None if missing else next(values) for missing in missing_mask.tolist()]


def _format_explanation(explanation: Explanation) -> str:
    tree, leaf = explanation.tree, explanation.leaf
    prediction = format_prediction(tree, leaf)
    heading = (
        f"{format_target(tree)} is {prediction}" if tree.is_supervised else f"the row is in {prediction}"
    )
    lines = [f"{heading}, because" if explanation.steps else heading]
    lines += align_columns([_format_step(tree, step) for step in explanation.steps], "<<", indent="  ")
    lines.append(format_node_summary(tree, leaf, format_node_label(tree, leaf).capitalize()))
    if tree.classes and explanation.interval:
        interval = " to ".join(map(format_percent, explanation.interval))
        lines.append(f"The training rate of {prediction} there is {interval} (95% confidence interval).")
    if tree.costs is not None:
        lines.append(describe_costs(tree))
    if explanation.changes:
        lines.append("Counterfactuals (the smallest changes that alter the prediction):")
    else:
        lines.append("No change would alter the prediction.")
    for counterfactual in explanation.changes[:_MAX_LISTED_COUNTERFACTUALS]:
        lines += _format_counterfactual(tree, counterfactual)
    return "\n".join(lines)


def _format_contributions(explanation: ModelTreeExplanation) -> str:
    """Format the amounts to four digits, with a column for each of the most probable classes."""
    tree, probabilities = explanation.tree, explanation.probabilities
    if interval := explanation.interval:
        bounds = (
            format_estimate(tree.target, bound, interval.high - interval.low)
            for bound in (explanation.scores[0], *interval)
        )
        heading = "{} (90% prediction interval {} to {})".format(*bounds)
    else:
        probability = format_percent(probabilities[explanation.prediction])
        heading = f"{format_name(explanation.prediction)} (probability {probability})"
    indices, rows = [0], []
    if tree.n_scores > 1:
        ranked = sorted(
            tree.classes, key=lambda label: (label != explanation.prediction, -probabilities[label])
        )
        indices = [tree.target.category_indices[label] for label in ranked[:_MAX_LISTED_CLASSES]]
        rows.append([format_name(tree.classes[index]) for index in indices])

    def format_amounts(amounts: tuple[float, ...]) -> list[str]:
        values = (get_score_sign(tree) * amounts[index] + 0.0 for index in indices)  # Never -0.0.
        return [("+" if value > 0 else "") + format_rounded(value) for value in values]

    steps, n_omitted = iter(explanation.steps), 0
    for _, term, column, amounts in explanation.contributions:
        if column is None:
            cells = ["intercept"]
        elif term is None:
            cells = _format_step(tree, next(steps))
        elif not any(amounts[index] for index in indices):
            n_omitted += 1
            continue
        else:
            cells = [
                f"{format_name(column)} = {_format_value(explanation.values[column])}",
                format_term_line(tree, term),
            ]
        rows.append([*format_amounts(amounts), *cells])
    if n_omitted:
        rows.append([*["0"] * len(indices), format_quantity(n_omitted, "other term")])
    rows.append([*format_amounts(explanation.scores), "total", f"the {describe_score(tree)}"])
    lines = [
        f"{format_target(tree)} is {heading}, because",
        *align_columns(rows, ">" * len(indices) + "<<", "  "),
    ]
    lines.append(
        format_node_summary(tree, explanation.leaf, format_node_label(tree, explanation.leaf).capitalize())
    )
    if tree.costs is not None:
        lines.append(describe_costs(tree))
    return "\n".join([*lines, "Counterfactuals are not computed for a model tree."])


def _format_step(tree: Tree, step: PathStep) -> list[str]:
    condition = step.route.condition
    if condition is None:
        branch = "no branch matches, so the row terminates at this split"
    else:
        branch = format_condition(condition, tree.schema[step.column])
        if not condition.contains(step.value):
            branch = f"no branch matches, so it takes the default branch: {branch}"
    return [f"{format_name(step.column)} = {_format_value(step.value)}", branch]


def _format_counterfactual(tree: Tree, counterfactual: Counterfactual) -> list[str]:
    first_edit, *other_edits = (
        f"{_format_required_values(edit)} (now {_format_value(edit.old)})" for edit in counterfactual.edits
    )
    prediction = format_prediction(tree, counterfactual.leaf)
    if tree.is_supervised:  # An unsupervised prediction already contains the node id.
        prediction += f" ({format_node_label(tree, counterfactual.leaf)})"
    return [f"  to {prediction} if {first_edit}", *(f"      and {edit}" for edit in other_edits)]


def _format_required_values(edit: FeatureEdit) -> str:
    """Omit the unseen categories if a known one gives the same result."""
    domain = edit.required_domain
    if isinstance(domain, CategoryDomain) and domain.levels:
        domain = replace(domain, unseen=False)
    return format_domain(domain)


def _format_value(value: Any) -> str:
    if value is None:
        return "missing"
    return format_exact(value) if isinstance(value, datetime) else format_name(value)
