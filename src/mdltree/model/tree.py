"""The public fitted tree, in the user's own names and units. Every method and every export uses it."""

from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from mdltree.errors import MDLTreeError
from mdltree.model.base_tree import BaseTree, Task
from mdltree.model.encoding import encode_tree
from mdltree.model.model_file import write_model
from mdltree.model.nodes import ROOT
from mdltree.model.prediction import Predictor, build_predictor
from mdltree.model.tree_text import format_tree

__all__ = ["ROOT", "Task", "Tree", "get_fitted_tree"]


class Tree(BaseTree):
    """An immutable fitted tree.

    `rows` is a data frame, an array or a `Table`. A dict of scalars is one row, and gives one result.
    """

    @cached_property
    def predictor(self) -> Predictor:
        return build_predictor(self)

    def apply(self, rows: Any) -> Any:
        """Return the id of the node where each row terminates."""
        return self.predictor.apply(rows)

    def predict(self, rows: Any) -> Any:
        """Return each row's class or number, or in an unsupervised tree its node id."""
        return self.predictor.predict(rows)

    def predict_proba(self, rows: Any) -> np.ndarray:
        """Return each row's class probabilities, in the order of `classes`."""
        return self.predictor.predict_proba(rows)

    def predict_interval(self, rows: Any) -> np.ndarray:
        """Return the lower and upper bound of each row's 90% prediction interval.

        For a rate or a relative hazard, return its 95% confidence interval.
        """
        return self.predictor.predict_interval(rows)

    def predict_survival(self, rows: Any, times: Any) -> Any:
        """Return each row's probability of no event up to `times`: one number, or a column for each."""
        return self.predictor.predict_survival(rows, times)

    def impute(self, rows: Any) -> Any:
        """Return a copy of `rows` with the missing values imputed. Only unsupervised trees implement it."""
        raise MDLTreeError(
            f"This {self.task} tree cannot impute missing values. Use an imputer or an unsupervised tree."
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file atomically. `mdltree.load` reads it."""
        write_model(path, "tree", encode_tree(self))

    def __repr__(self) -> str:
        size = f"{self.n_terms} terms" if self.is_model_tree else f"{self.n_leaves} leaves"
        return f"<Tree: {self.method} {self.task}, {size}, {self.bits.total:.1f} bits>"

    def __str__(self) -> str:
        return format_tree(self)

    def _repr_svg_(self) -> str:
        """The notebook display hook, which is the only import of a higher layer."""
        from mdltree.export.svg.render import to_svg

        return to_svg(self)


def get_fitted_tree(model: Any) -> Tree:
    """Return `model` if it is a tree, or the tree of a fitted estimator. Otherwise raise MDLTreeError."""
    model = getattr(model, "best_estimator_", model)  # A fitted search.
    if steps := getattr(model, "steps", None):
        if len(steps) > 1:
            raise MDLTreeError(
                "A tree does not include the preprocessing of a Pipeline. Pass its last step, pipeline[-1], "
                "whose inputs are the transformed columns."
            )
        model = steps[0][1]
    tree = getattr(model, "tree_", model)
    if isinstance(tree, Tree):
        return tree
    type_name = type(model).__name__
    if hasattr(model, "imputer_") or hasattr(model, "trees"):
        trees = "imputer_.trees" if hasattr(model, "imputer_") else "trees"
        raise MDLTreeError(
            f"Expected one tree, but this {type_name} is an imputer, which has a tree for each column. "
            f"Pass model.{trees}[column_name]."
        )
    if hasattr(model, "fit") and type(model).__module__.startswith("mdltree."):
        raise MDLTreeError(f"This {type_name} is not fitted. Call fit first.")
    raise MDLTreeError(f"Expected a Tree or a fitted mdltree estimator; got {type_name}.")
