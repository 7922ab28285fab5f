"""The fitted imputer: for each column, a tree that predicts it from the other columns."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, override

from mdltree.data.alignment import align_table
from mdltree.data.schema import Column
from mdltree.data.table import Table
from mdltree.imputation import api
from mdltree.imputation.base import ImputationModel
from mdltree.imputation.histograms import LeafHistograms
from mdltree.imputation.imputed_values import ImputedValues
from mdltree.imputation.serialization import decode_imputer_fields, encode_imputer_fields
from mdltree.model.model_file import write_model
from mdltree.model.tree import Tree

if TYPE_CHECKING:
    from mdltree.imputation.inference import InferenceEngine


@dataclass(frozen=True, repr=False, eq=False)
class Imputer(ImputationModel):
    columns: tuple[Column, ...]  # Every input column. An excluded column has no tree and is not imputed.
    trees: Mapping[str, Tree]  # By target name.
    leaf_histograms: Mapping[str, LeafHistograms]  # By target name, for numeric and date targets.

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Imputer:
        """Build an imputer from the fields of a model file. Raise `MDLTreeError` if they are invalid."""
        return cls(*decode_imputer_fields(document))

    @cached_property
    def targets(self) -> tuple[Column, ...]:
        """The columns that are imputed, in input order. The largest bin edge is their `max_threshold`."""
        edges = {name: abs(item.bins.upper_bounds).max() for name, item in self.leaf_histograms.items()}
        targets = (column for column in self.columns if column.name in self.trees)
        return tuple(replace(column, max_threshold=float(edges.get(column.name, 0))) for column in targets)

    @override
    def align_rows(self, rows: Any, n_jobs: int | None = None) -> Table:
        return align_table(rows, self.targets, self.columns, n_jobs)

    @override
    def estimate_missing_values(self, table: Table, n_jobs: int | None = None) -> list[ImputedValues]:
        return self._inference_engine.estimate_missing_values(table, n_jobs)

    @override
    def get_column_tree(self, column_name: str) -> Tree:
        return self.trees[column_name]

    def impute(self, rows: Any) -> Any:
        """Return a copy of `rows`, of the same type and dtypes, with its missing values imputed."""
        return api.impute(self, rows)

    transform = impute

    def save(self, path: str | PathLike[str]) -> None:
        """Write the imputer to a model file, atomically."""
        write_model(path, "imputer", encode_imputer_fields(self.columns, self.trees, self.leaf_histograms))

    @cached_property
    def _inference_engine(self) -> InferenceEngine:
        from mdltree.imputation.inference import InferenceEngine  # Loading must not import Numba.

        return InferenceEngine(self.targets, self.trees, self.leaf_histograms)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached inference engine from pickles."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        leaf_count = sum(tree.n_leaves for tree in self.trees.values())
        return f"<Imputer: {len(self.trees)} trees, {leaf_count} leaves>"

    def __str__(self) -> str:
        return "\n\n".join(str(tree) for tree in self.trees.values())
