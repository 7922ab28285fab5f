"""The description length of a tree, broken down by node and by component."""

from dataclasses import dataclass
from math import fsum
from typing import Any

from mdltree.model.formatting import align_columns, format_condition, format_count, format_name
from mdltree.model.node_text import format_prediction
from mdltree.model.nodes import NodeBits
from mdltree.model.tree import ROOT, Tree, get_fitted_tree

# The fields of NodeBits, as record keys and as table headings.
_COMPONENT_KEYS = ("structure_bits", "attribute_bits", "threshold_bits", "data_bits", "term_bits")
_COMPONENT_HEADINGS = ("structure", "feature", "threshold", "data", "terms")
_MAX_INDENT_DEPTH = 16


@dataclass(frozen=True)
class DescriptionLengthBreakdown:
    tree: Tree

    def records(self) -> list[dict[str, Any]]:
        """Return for each node its `node` id, `branch`, `says` (split or prediction), `n_rows` and bits."""
        return _build_records(self.tree)

    def __repr__(self) -> str:
        return format_breakdown(self.tree)


def account(model: Any) -> DescriptionLengthBreakdown:
    """Return the bits of each node of a tree or a fitted estimator. Print it, or call `records()`."""
    return DescriptionLengthBreakdown(get_fitted_tree(model))


def format_breakdown(tree: Tree) -> str:
    n_components = _count_components(tree)
    rows = [["node", "branch", "decision", "rows", *_COMPONENT_HEADINGS[:n_components], "total"]]
    for record in _build_records(tree):
        node_id = record["node"]
        branch = "  " * min(tree.depths[node_id], _MAX_INDENT_DEPTH) + record["branch"]
        bit_cells = _format_bit_cells(tree.nodes[node_id].bits[:n_components])
        rows.append([str(node_id), branch, record["says"], format_count(record["n_rows"]), *bit_cells])
    components = zip(*(node.bits for node in tree.nodes.values()), strict=True)
    totals = NodeBits(*map(fsum, components))
    rows.append(["", "description length", "", "", *_format_bit_cells(totals[:n_components])])
    return "\n".join(
        [*align_columns(rows, "><<>>" + ">" * n_components), "", *_build_notes(tree, sum(totals))]
    )


def _count_components(tree: Tree) -> int:
    """Only a model tree lists the last component, the bits of the terms."""
    return len(_COMPONENT_KEYS) - (not tree.is_model_tree)


def _build_records(tree: Tree) -> list[dict[str, Any]]:
    branch_labels = {ROOT: "all rows"}
    records = []
    for node_id, node in tree.nodes.items():
        if split := node.split:
            decision = f"split on {format_name(split.column)}"
            for condition, child in zip(split.conditions, split.children, strict=True):
                branch_labels[child] = format_condition(condition, tree.schema[split.column])
        else:
            decision = format_prediction(tree, node_id)
        records.append(
            {
                "node": node_id,
                "branch": branch_labels[node_id],
                "says": decision,
                "n_rows": node.n_rows,
                **dict(zip(_COMPONENT_KEYS[: _count_components(tree)], node.bits, strict=False)),
                "total_bits": sum(node.bits),
            }
        )
    return records


def _format_bit_cells(bits: tuple[float, ...]) -> list[str]:
    return [f"{value:,.3f}" if value else "-" for value in (*bits, sum(bits))]


def _build_notes(tree: Tree, listed_bits: float) -> list[str]:
    notes = [f"The null model (a single leaf) takes {tree.bits.baseline:,.3f} bits."]
    if abs(listed_bits - tree.bits.total) > 1e-6 * max(1.0, tree.bits.total):
        notes.append(f"This view omits nodes. The full tree takes {tree.bits.total:,.3f} bits.")
    if tree.method in ("id3", "quinlan-rivest"):
        if tree.parameters.get("structure") == "bit-per-node":
            structure = "one bit per node"
        else:
            structure = "one string, divided equally among the nodes"
        notes.append(f"Bits are under Quinlan and Rivest's code, with the structure as {structure}.")
        if len(tree.classes) == 2:
            notes.append("A leaf's structure includes the bit for its default class.")
    return notes
