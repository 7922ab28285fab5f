"""The fields of an imputer in a model file.

The inference kernel has no bounds checks, so decoding validates every invariant that it relies on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mdltree.data.discretization import Bins
from mdltree.data.schema import Column
from mdltree.errors import MDLTreeError
from mdltree.imputation.histograms import LeafHistograms
from mdltree.model.decoding import decode_column, decode_tree
from mdltree.model.encoding import encode_column, encode_tree
from mdltree.model.json_values import Json, Record, convert_json
from mdltree.model.tree import Tree
from mdltree.model.validation import is_valid_resolution


class _HistogramsRecord(Record):
    column: str
    step: float
    bottoms: list[float]
    means: list[float]
    tops: list[float]
    counts: list[list[float]]


class _ImputerRecord(Record):
    columns: list[dict]
    spreads: list[_HistogramsRecord]
    trees: list[dict]


def encode_imputer_fields(
    columns: Sequence[Column], trees: Mapping[str, Tree], leaf_histograms: Mapping[str, LeafHistograms]
) -> Json:
    return {
        "columns": [encode_column(column) for column in columns],
        "spreads": [_encode_histograms(name, histograms) for name, histograms in leaf_histograms.items()],
        "trees": [encode_tree(tree) for tree in trees.values()],
    }


def decode_imputer_fields(
    document: Json,
) -> tuple[tuple[Column, ...], dict[str, Tree], dict[str, LeafHistograms]]:
    """Return the columns, trees and leaf histograms. Raise `MDLTreeError` if `document` is invalid."""
    record = convert_json(document, _ImputerRecord)
    columns = tuple(decode_column(item) for item in record.columns)
    if len({column.name for column in columns}) < len(columns):
        raise MDLTreeError("The column names of an imputer must be unique.")
    targets = {column.name: column for column in columns if not column.left_out}
    if len(record.trees) != len(targets):
        raise MDLTreeError(
            f'"trees" must have one tree for each of the {len(targets)} columns that are not excluded; '
            f"got {len(record.trees)}."
        )

    trees = {name: decode_tree(item) for name, item in zip(targets, record.trees, strict=True)}
    for name, tree in trees.items():
        _validate_tree(tree, name, targets)

    numeric_trees = [tree for tree in trees.values() if not tree.target.is_categorical]
    if len(record.spreads) != len(numeric_trees):
        raise MDLTreeError(
            f'"spreads" must have one entry for each of the {len(numeric_trees)} numeric or date columns; '
            f"got {len(record.spreads)}."
        )
    leaf_histograms = {
        tree.target.name: _decode_histograms(item, tree)
        for tree, item in zip(numeric_trees, record.spreads, strict=True)
    }
    return columns, trees, leaf_histograms


def _validate_tree(tree: Tree, target_name: str, imputer_columns: Mapping[str, Column]) -> None:
    if not tree.is_supervised or tree.target.name != target_name or target_name in tree.schema:
        raise MDLTreeError(f"The tree of {target_name!r} must predict that column from the other columns.")
    for column in (tree.target, *tree.columns):
        expected = imputer_columns.get(column.name)
        if expected is None or replace(column, missing_count=expected.missing_count) != expected:
            raise MDLTreeError(
                f"Column {column.name!r} in the tree of {target_name!r} does not match the imputer's columns."
            )
    splits = [node.split for node in tree.nodes.values() if node.split]
    if any(len(split.children) != 2 or split.otherwise is None for split in splits):
        raise MDLTreeError(
            f"Each split in the tree of {target_name!r} must have two branches, one of them the default."
        )


def _encode_histograms(column_name: str, histograms: LeafHistograms) -> Json:
    return {
        "column": column_name,
        "step": histograms.resolution,
        "bottoms": histograms.bins.lower_bounds.tolist(),
        "means": histograms.bins.means.tolist(),
        "tops": histograms.bins.upper_bounds.tolist(),
        "counts": histograms.counts.tolist(),
    }


def _decode_histograms(record: _HistogramsRecord, tree: Tree) -> LeafHistograms:
    context = f'The "spreads" entry of {tree.target.name!r}'
    if record.column != tree.target.name:
        raise MDLTreeError(f"{context} is out of order; got the entry of {record.column!r:.40}.")
    if not is_valid_resolution(record.step):
        raise MDLTreeError(f'{context} has an invalid "step": {record.step}.')

    bin_count = len(record.means)
    row_lengths = {len(row) for row in (record.bottoms, record.tops, *record.counts)}
    if not bin_count or row_lengths != {bin_count} or len(record.counts) != tree.n_leaves:
        raise MDLTreeError(f"{context} must have at least one bin, and a count for each leaf and bin.")
    bins = Bins(np.array(record.bottoms), np.array(record.means), np.array(record.tops))
    interleaved_values = np.column_stack(bins).ravel()
    if not np.isfinite(interleaved_values).all() or (interleaved_values[:-1] > interleaved_values[1:]).any():
        raise MDLTreeError(f"{context} must have finite bins in ascending order.")
    counts = np.array(record.counts)
    if not ((counts >= 0) & (counts < 2**63)).all():
        raise MDLTreeError(f"{context} must have counts that are at least 0 and less than 2**63.")
    return LeafHistograms(record.step, bins, counts)
