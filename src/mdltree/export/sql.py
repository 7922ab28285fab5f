"""Export to one SELECT statement: a subquery computes each row's leaf, and the outer query its outputs.

A model tree has a subquery for each stage: the leaf, the scores and the probabilities.
Everything that differs between database engines is in sql_dialects.py.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from mdltree.data.schema import ColumnType, make_unique_names, truncate_name
from mdltree.errors import ExportError
from mdltree.export.input_types import format_header
from mdltree.export.lowering import Clause, get_terminal_ids, lower_scores, lower_tree
from mdltree.export.sql_dialects import DIALECTS, Dialect
from mdltree.export.sql_expressions import ModelTreeExpressions, format_predicate
from mdltree.export.validation import get_exported_tree, reject_characters
from mdltree.model.diagnostics import get_rarest_class
from mdltree.model.outcomes import LEAF, PREDICTION, get_probability_names
from mdltree.model.tree import Tree


def to_sql(
    tree: Any, dialect: str = "duckdb", table: str | Sequence[str] = "t", keep: Sequence[str] | None = None
) -> str:
    """Return a SELECT of `prediction`, each `probability_<class>`, `leaf`, and the columns of the table.

    `dialect` is "duckdb", "postgres", "sqlite", "mysql", "spark", "snowflake", "bigquery", "tsql" or "ansi".
    `table` is a name, "schema.name", or a tuple of those parts.
    `keep` lists the columns to pass through; the default is all of them. A model tree with classes
    also has `log_odds_<class>`, or each `logit_<class>`, before `leaf`.
    """
    tree = get_exported_tree(tree)
    if dialect not in DIALECTS:
        raise ExportError(f"Unknown SQL dialect {dialect!r}. Choose from {', '.join(DIALECTS)}.")
    return _generate_query(tree, DIALECTS[dialect], table, keep)


def _generate_query(
    tree: Tree, dialect: Dialect, table: str | Sequence[str], keep: Sequence[str] | None
) -> str:
    clauses = lower_tree(tree)
    _validate_limits(tree, clauses, dialect)
    lookup_names = _make_aliases(
        [PREDICTION, *get_probability_names(tree.classes), *_get_score_names(tree)], [], dialect
    )
    output_names = [*lookup_names, LEAF]

    comments = format_header(tree)
    comments += [f"Dialect: {dialect.title}. NULL is a missing value.", *dialect.notes]
    if keep is None and _has_name_collision(tree, output_names, dialect):
        keep = [column.name for column in tree.tested_columns]
        comments.append("An input column has the name of an output, so only the features used pass through.")

    leaf_name = dialect.quote_identifier(LEAF)
    table_parts = table.split(".") if isinstance(table, str) else table
    source = ".".join(map(dialect.quote_identifier, table_parts))
    kept_names = None if keep is None else [keep] if isinstance(keep, str) else list(keep)
    # The terms of a model tree read their features from the subquery, even if those are not kept.
    feature_names = [column.name for column in tree.tested_columns if tree.is_model_tree]
    selected_names = [*(kept_names or ()), *feature_names]
    aliases = selected_names if keep is None else _make_aliases(selected_names, output_names, dialect)
    passthrough = _format_columns(selected_names, aliases, dialect) if keep is not None else ["t.*"]
    query = [
        "SELECT",
        *_generate_leaf_expression(clauses, dialect),
        "  " + ", ".join([f"AS {leaf_name}", *passthrough]),
        f"FROM {source} AS t",
    ]
    if tree.is_model_tree:
        if kept_names is not None:
            kept_aliases = aliases[: len(kept_names)]
            passthrough = [f"t.{leaf_name}", *_format_columns(kept_aliases, kept_aliases, dialect)]
        feature_aliases = dict(zip(selected_names, aliases, strict=True))
        expressions = ModelTreeExpressions(tree, lower_scores(tree, clauses), feature_aliases, dialect)
        for stage in expressions.generate_stages(lookup_names):
            subquery = [*query, *filter(None, [dialect.optimization_barrier])]
            query = _select_from_subquery([*stage, "  " + ", ".join(passthrough)], subquery, "t")
            passthrough = ["t.*"]
    else:
        lookups = _generate_lookups(tree, get_terminal_ids(clauses), lookup_names, dialect)
        query = _select_from_subquery([*lookups, "  scored.*"], query, "scored")
    return "\n".join([*(f"-- {comment}" for comment in comments), *query]) + "\n"


def _select_from_subquery(select_list: list[str], subquery: list[str], alias: str) -> list[str]:
    return ["SELECT", *select_list, "FROM (", *(f"  {line}" for line in subquery), f") AS {alias}"]


def _get_score_names(tree: Tree) -> list[str]:
    if not tree.is_model_tree or not tree.classes:
        return []
    if tree.n_scores == 1:
        return [f"log_odds_{tree.classes[get_rarest_class(tree)]}"]
    return [f"logit_{label}" for label in tree.classes]


def _validate_limits(tree: Tree, clauses: list[Clause], dialect: Dialect) -> None:
    reject_characters(tree, "\0", "SQL")
    name_counts = Counter(dialect.normalize_identifier(column.name) for column in tree.columns)
    for column in tree.tested_columns:
        if not column.name or name_counts[dialect.normalize_identifier(column.name)] > 1:
            raise ExportError(
                f"The column name {column.name!r} is empty, or {dialect.title} cannot distinguish it from "
                "another. Rename it and fit again."
            )
        if match := re.search(dialect.invalid_identifier_pattern, column.name):
            raise ExportError(
                f"{dialect.title} does not allow the {match[0]!r} in the column name {column.name!r}. "
                "Rename it and fit again."
            )
    if len(tree.classes) + 2 > dialect.max_columns:
        raise ExportError(
            f"{dialect.title} allows {dialect.max_columns:,} columns, too few for the probabilities of "
            f"{len(tree.classes):,} classes. Export to DuckDB, Python or ONNX."
        )
    nesting_depth = max(clause.depth for clause in clauses)
    if any(column.is_clock or column.kind is ColumnType.DATE for column in tree.tested_columns):
        nesting_depth += dialect.time_nesting_depth
    if nesting_depth > dialect.max_nesting_depth:
        raise ExportError(
            f"The tree nests too deeply for {dialect.title}: {nesting_depth} levels, with a limit of "
            f"{dialect.max_nesting_depth}. Limit the number of leaves, or export to DuckDB."
        )


def _make_aliases(names: Sequence[str], reserved: Sequence[str], dialect: Dialect) -> list[str]:
    # Truncation comes first, because it can leave a space at the end.
    truncated_names = (truncate_name(name, dialect.max_identifier_bytes) for name in names)
    valid_names = (re.sub(dialect.invalid_identifier_pattern, "_", name) for name in truncated_names)
    return make_unique_names(
        valid_names, reserved, dialect.normalize_identifier, dialect.max_identifier_bytes
    )


def _has_name_collision(tree: Tree, output_names: list[str], dialect: Dialect) -> bool:
    input_names = {dialect.normalize_identifier(column.name) for column in (*tree.columns, *tree.targets)}
    return any(dialect.normalize_identifier(name) in input_names for name in output_names)


def _format_columns(names: Sequence[str], aliases: Sequence[str], dialect: Dialect) -> list[str]:
    return [
        f"t.{dialect.quote_identifier(name)} AS {dialect.quote_identifier(alias)}"
        for name, alias in zip(names, aliases, strict=True)
    ]


def _generate_lookups(
    tree: Tree, terminal_ids: list[int], names: list[str], dialect: Dialect
) -> Iterator[str]:
    """Yield, for each output column, a CASE expression that maps the leaf to its value."""
    outputs = {
        node_id: (tree.get_prediction(node_id), *tree.get_probabilities(node_id)) for node_id in terminal_ids
    }
    for index, name in enumerate(names):
        yield f"  CASE {dialect.quote_identifier(LEAF)}"
        for node_id, values in outputs.items():
            yield f"    WHEN {node_id} THEN {dialect.format_literal(values[index])}"
        yield f"  END AS {dialect.quote_identifier(name)},"


def _generate_leaf_expression(clauses: list[Clause], dialect: Dialect) -> Iterator[str]:
    if len(clauses) == 1:
        yield f"  {clauses[0].node_id}"
        return
    yield "  CASE"
    for depth, predicate, node_id, is_terminal in clauses:
        indent = "  " * (depth + 1)
        if predicate:
            result = node_id if is_terminal else "CASE"
            condition = format_predicate(predicate, predicate.column.name, dialect)
            yield f"{indent}  WHEN {condition} THEN {result}"
        else:
            yield f"{indent}  ELSE {node_id}"
            yield f"{indent}END"
