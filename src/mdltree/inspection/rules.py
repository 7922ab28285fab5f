"""A tree as rules, one for each terminal node. Every row satisfies exactly one, so their order is free."""

from collections.abc import Iterable
from typing import Any

from mdltree.model.diagnostics import get_rarest_class
from mdltree.model.domains import CategoryDomain, Path
from mdltree.model.formatting import format_name, format_rule, join_items
from mdltree.model.node_text import (
    format_distribution,
    format_node_label,
    format_node_summary,
    format_prediction,
    format_target,
)
from mdltree.model.paths import compute_rules
from mdltree.model.term_text import build_term_legend, describe_score, format_equation
from mdltree.model.tree import Tree
from mdltree.model.tree_text import describe_costs

_UNSEEN_NOTE = '"unseen" is any category that was not in the training data.'
_POOLED_NOTE = '"other" is any category that was rare in the training data, or not in it.'


def format_rules(tree: Tree) -> str:
    """Return a formula in disjunctive normal form for each distinct prediction, or each equation."""
    rules = compute_rules(tree)
    rules_by_prediction: dict[Any, dict[int, Path]] = {}
    if tree.is_model_tree:
        paragraphs = [_format_equation_rule(tree, node_id, path) for node_id, path in rules.items()]
        notes = build_term_legend(tree)
    else:
        rules_by_prediction = {label: {} for label in tree.classes}
        for node_id in sorted(rules, key=lambda node_id: _get_sort_key(tree, node_id)):
            rules_by_prediction.setdefault(tree.get_prediction(node_id), {})[node_id] = rules[node_id]
        paragraphs = [_format_formula(tree, group) for group in rules_by_prediction.values() if group]
        notes = []
    if tree.costs is not None:
        notes.append(describe_costs(tree))
    if unpredicted := [format_name(label) for label, group in rules_by_prediction.items() if not group]:
        notes.append(f"No rule predicts {join_items(unpredicted)}.")
    notes += list_default_branch_notes(rules.values())
    if notes:
        paragraphs.append("\n".join(notes))
    return "\n\n".join(paragraphs)


def list_default_branch_notes(paths: Iterable[Path]) -> list[str]:
    """State once how the rules treat the values that take a default branch."""
    domains = [domain for path in paths for domain in path.values()]
    default_columns = [
        domain.column for domain in domains if isinstance(domain, CategoryDomain) and domain.unseen
    ]
    notes = sorted({_POOLED_NOTE if column.pooled_count else _UNSEEN_NOTE for column in default_columns})
    complete_names = {domain.column.name for domain in domains if not domain.column.missing_count}
    if complete_names:
        names = join_items([format_name(name) for name in sorted(complete_names)])
        notes.append(
            f"No training row lacks a value of {names}. A row that does takes the default branch of each "
            "split, which the printed tree marks."
        )
    return notes


def build_rule_records(tree: Tree) -> list[dict[str, Any]]:
    """Return for each rule its `leaf`, `rule`, `prediction` and `n_rows`, and the statistics of the task.

    Classification adds the `rate` of `rate_class`, the rarest class, with its 95% confidence interval from
    `low` to `high`, and `confidence`, the rate of the predicted class.
    Regression adds the 90% prediction interval, `low` to `high`. An unsupervised tree adds `traits`.
    A model tree has the text of its `equation` instead of a prediction and statistics.
    """
    records = []
    rate_class = get_rarest_class(tree) if tree.classes else 0
    for node_id, path in compute_rules(tree).items():
        node = tree.nodes[node_id]
        n_rows = 0 if node.split else node.n_rows  # No training row terminates at an internal node.
        if tree.is_model_tree:
            equation = " ".join(format_equation(tree, node_id))
            records.append(
                {"leaf": node_id, "rule": format_rule(path), "equation": equation, "n_rows": n_rows}
            )
            continue
        record: dict[str, Any] = {
            "leaf": node_id,
            "rule": format_rule(path),
            "prediction": tree.get_prediction(node_id),
            "n_rows": n_rows,
        }
        if tree.is_supervised:
            record |= node.outcome.compute_statistics(n_rows, tree.target, rate_class)
        else:
            record["traits"] = format_distribution(tree, node_id)
        records.append(record)
    return records


def _get_sort_key(tree: Tree, node_id: int) -> tuple[bool, float]:
    """Sort leaves before internal nodes, then by descending row count (for regression, prediction)."""
    node = tree.nodes[node_id]
    magnitude = float(tree.get_prediction(node_id)) if tree.predicts_numbers else node.n_rows
    return node.split is not None, -magnitude


def _format_formula(tree: Tree, rules: dict[int, Path]) -> str:
    """Format the disjunction of `rules`, whose nodes all have the same prediction."""
    subject = f"{format_target(tree)} is" if tree.is_supervised else "a row is in"
    lines = [f"{subject} {format_prediction(tree, next(iter(rules)))} when"]
    for index, (node_id, path) in enumerate(rules.items()):
        operator = "or" if index else "  "
        lines += [f"  {operator} {format_rule(path)}", f"         [{_format_support(tree, node_id)}]"]
    return "\n".join(lines)


def _format_equation_rule(tree: Tree, node_id: int, path: Path) -> str:
    heading = f"when {format_rule(path)}, the" if path else "the"
    lines = [*format_equation(tree, node_id), f"    [{_format_support(tree, node_id)}]"]
    return "\n     ".join([f"{heading} {describe_score(tree)} is", *lines])


def _format_support(tree: Tree, node_id: int) -> str:
    label = format_node_label(tree, node_id)
    if tree.nodes[node_id].split:
        return f"the row terminates at {label}"
    return format_node_summary(tree, node_id, label)
