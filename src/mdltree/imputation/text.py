"""Imputed values as records and as text, each with its confidence and its rule."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from mdltree.data.table import Table, decode_values
from mdltree.imputation.base import ImputationModel, require_imputation_model
from mdltree.imputation.imputed_values import ImputedValues
from mdltree.model.formatting import align_columns, format_exact, format_name, format_percent, format_rule
from mdltree.model.paths import compute_rules
from mdltree.model.tree import Tree

RECORD_FIELDS = (
    "row",
    "column",
    "value",
    "confidence",
    "low",
    "high",
    "leaf",
    "rule",
    "rule_says",
    "witness",
)
MAX_DISPLAYED_CONFIDENCE = 0.999


def build_imputation_records(
    model: ImputationModel | Tree, table: Table, imputed_columns: list[ImputedValues]
) -> list[dict[str, Any]]:
    """Convert the result of `compute_imputed_values` to one record for each value, sorted by row."""
    model = require_imputation_model(model)
    records = []
    for imputed in imputed_columns:
        records += _build_column_records(model.get_column_tree(imputed.column.name), table, imputed)
    return sorted(records, key=lambda record: record["row"])


def format_imputation_records(
    records: Sequence[dict[str, Any]], locations: Sequence[str] | None = None
) -> str:
    """Return one line for each record. `locations`, such as "line 12", default to row numbers from 1."""
    if not records:
        return "No missing value was imputed."
    locations = locations or [f"row {record['row'] + 1:,}" for record in records]
    lines = []
    for location, record in zip(locations, records, strict=True):
        assignment = f"{format_name(record['column'])} = {format_value(record['value'])}"
        confidence = format_percent(min(record["confidence"], MAX_DISPLAYED_CONFIDENCE))
        if record["low"] is not None:
            confidence += (
                f" prediction interval {format_value(record['low'])} to {format_value(record['high'])}"
            )
        explanation = f"{record['rule']} → {record['rule_says']}"
        if record["witness"] is not None:
            explanation += f"; supported by {format_name(record['witness'])}"
        lines.append([location, assignment, confidence, explanation])
    return "\n".join(align_columns(lines, "<<<<"))


def format_value(value: Any) -> str:
    """Format a category, a number or a date."""
    return format_exact(value) if isinstance(value, datetime) else format_name(value)


def _build_column_records(tree: Tree, table: Table, imputed: ImputedValues) -> list[dict[str, Any]]:
    """Return a record of `RECORD_FIELDS` for each imputed value of one column.

    `tree` predicts that column, and `table` already contains the imputed values. docs/imputation.md
    defines the fields.
    """
    column = imputed.column
    leaves = tree.apply(table.take_rows(imputed.rows, drop_unused=False)).tolist()
    paths = compute_rules(tree)
    target_index = [target.name for target in tree.targets].index(column.name)
    rules = {leaf: format_rule(paths[leaf]) for leaf in set(leaves)}
    predictions = {leaf: tree.nodes[leaf].outcomes[target_index].format_prediction(column) for leaf in rules}

    rows, confidences = imputed.rows.tolist(), imputed.confidences.tolist()
    values = decode_values(column, imputed.values)
    lower_bounds = decode_values(column, imputed.lower_bounds)
    upper_bounds = decode_values(column, imputed.upper_bounds)
    return [
        {
            "row": rows[index],
            "column": column.name,
            "value": values[index],
            "confidence": confidences[index],
            "low": None if column.is_categorical else lower_bounds[index],
            "high": None if column.is_categorical else upper_bounds[index],
            "leaf": leaf,
            "rule": rules[leaf],
            "rule_says": predictions[leaf],
            "witness": imputed.supporting_features[index],
        }
        for index, leaf in enumerate(leaves)
    ]
