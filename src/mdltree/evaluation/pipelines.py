"""A scikit-learn Pipeline that ends in a tree. Its transformers never learn from a test row."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from mdltree.data.conversion import convert_to_array, convert_to_table, is_pandas
from mdltree.data.table import Table
from mdltree.errors import MDLTreeError


class Preprocessing(NamedTuple):
    """The unfitted transformers, and their input."""

    transformers: Any
    X: Any
    y: Any

    def transform_features(self, rows: np.ndarray, is_training: np.ndarray) -> Table:
        """Fit the transformers to `rows[is_training]`, and apply them to all `rows`."""
        transformers, training_rows = deepcopy(self.transformers), rows[is_training]
        transformers.fit(_take_rows(self.X, training_rows), _take_rows(self.y, training_rows))
        return convert_to_table(transformers.transform(_take_rows(self.X, rows)))


def extract_columns(X: Any, *roles: Any) -> list[Any]:
    """Return `X` without the columns that `roles` name, and then the values of each role."""
    names = list(dict.fromkeys(role for role in roles if isinstance(role, str)))
    if not names:
        return [X, *roles]
    for name in names:
        if not hasattr(X, "drop") or name not in X.columns:
            raise MDLTreeError(
                f"X is not a data frame with a column {name!r}. Pass one value per row instead."
            )
    features = X.drop(columns=names) if is_pandas(X) else X.drop(names)
    return [features, *(X[role] if isinstance(role, str) else role for role in roles)]


def _take_rows(data: Any, rows: np.ndarray) -> Any:
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    return data[rows] if hasattr(data, "shape") else convert_to_array(data)[rows]
