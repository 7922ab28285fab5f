"""Plain-text exports. These functions only resolve the model; other packages format it."""

from collections.abc import Callable
from typing import Any

from mdltree.export.validation import get_exported_tree
from mdltree.imputation.imputer import Imputer
from mdltree.inspection.rules import build_rule_records, format_rules
from mdltree.model.tree import Tree
from mdltree.model.tree_text import format_tree


def to_text(tree: Any) -> str:
    """Return a line for each branch, with the statistics of each leaf. An imputer gives all of its trees."""
    return _format_trees(tree, format_tree)


def to_rules(tree: Any) -> str:
    """Return a formula in disjunctive normal form for each class, or else a rule for each leaf.

    An imputer gives the rules of all of its trees.
    """
    return _format_trees(tree, format_rules)


def rules_table(tree: Any) -> list[dict[str, Any]]:
    """Return a record for each rule, with `leaf`, `rule`, `prediction` and `n_rows`.

    Classification adds the `rate` of `rate_class`, the rarest class, with its 95% confidence interval from
    `low` to `high`, and `confidence`, the rate of the predicted class. Regression adds a 90% prediction
    interval from `low` to `high`. An unsupervised tree adds `traits`, the distinguishing features.
    """
    return build_rule_records(get_exported_tree(tree))


def _format_trees(model: Any, format_one_tree: Callable[[Tree], str]) -> str:
    imputer = getattr(model, "imputer_", model)
    if isinstance(imputer, Imputer):
        return "\n\n".join(map(format_one_tree, imputer.trees.values()))
    return format_one_tree(get_exported_tree(model))
