"""The interface of the models that impute missing values."""

from abc import ABC, abstractmethod
from typing import Any

from mdltree.data.schema import Column
from mdltree.data.table import Table
from mdltree.errors import MDLTreeError
from mdltree.imputation.imputed_values import ImputedValues
from mdltree.model.tree import Tree


class ImputationModel(ABC):
    """A model that estimates missing values: an imputer or an unsupervised tree."""

    columns: tuple[Column, ...]  # Every input column, in input order.

    @abstractmethod
    def align_rows(self, rows: Any, n_jobs: int | None = None) -> Table:
        """Convert `rows` to a table of the columns that the model imputes."""

    @abstractmethod
    def estimate_missing_values(self, table: Table, n_jobs: int | None = None) -> list[ImputedValues]:
        """Return a result for each column of `table`, from `align_rows`, that has a missing value."""

    @abstractmethod
    def get_column_tree(self, column_name: str) -> Tree:
        """Return the tree that has `column_name` among its targets."""


def require_imputation_model(model: ImputationModel | Tree) -> ImputationModel:
    if isinstance(model, ImputationModel):
        return model
    description = f"A {model.task} tree" if isinstance(model, Tree) else f"A {type(model).__name__}"
    raise MDLTreeError(
        f"{description} cannot impute missing values. "
        "Pass an imputer (TreeImputer.imputer_) or an unsupervised tree (UnsupervisedTree.tree_)."
    )
