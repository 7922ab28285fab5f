"""The model tree classifier and regressor."""

from typing import Any

from mdltree.estimators.numeric import MDLTreeRegressor
from mdltree.estimators.supervised import MDLTreeClassifier


class MDLModelTreeClassifier(MDLTreeClassifier):
    """A classification tree whose nodes also hold linear and step terms of the log odds. It needs no tuning.

    Parameters
    ----------
    max_terms : The maximum total number of splits, linear terms and step terms.

    The other parameters and the attributes are those of `MDLTreeClassifier`.
    """

    _method = "model-tree"

    def __init__(
        self,
        *,
        max_terms: int | None = None,
        tree_weight: float = 1.0,
        effort: float = 1.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        monotonic_cst: Any = None,
        significant_digits: int | None = None,
        forced_splits: Any = None,
        categorical_features: Any = None,
        use_identifiers: bool = False,
        weights: str = "auto",
        class_weight: Any = None,
        costs: Any = None,
        pos_label: Any = None,
        min_recall: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            tree_weight=tree_weight,
            effort=effort,
            max_depth=max_depth,
            max_leaf_nodes=max_leaf_nodes,
            min_samples_leaf=min_samples_leaf,
            monotonic_cst=monotonic_cst,
            significant_digits=significant_digits,
            forced_splits=forced_splits,
            categorical_features=categorical_features,
            use_identifiers=use_identifiers,
            weights=weights,
            class_weight=class_weight,
            costs=costs,
            pos_label=pos_label,
            min_recall=min_recall,
            n_jobs=n_jobs,
        )
        self.max_terms = max_terms


class MDLModelTreeRegressor(MDLTreeRegressor):
    """A regression tree whose nodes also hold linear and step terms. It needs no tuning.

    Parameters
    ----------
    max_terms : The maximum total number of splits, linear terms and step terms.

    The other parameters and the attributes are those of `MDLTreeRegressor`.
    """

    _method = "model-tree"

    def __init__(
        self,
        *,
        max_terms: int | None = None,
        tree_weight: float = 1.0,
        effort: float = 1.0,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        monotonic_cst: Any = None,
        significant_digits: int | None = None,
        forced_splits: Any = None,
        categorical_features: Any = None,
        use_identifiers: bool = False,
        weights: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            tree_weight=tree_weight,
            effort=effort,
            max_depth=max_depth,
            max_leaf_nodes=max_leaf_nodes,
            min_samples_leaf=min_samples_leaf,
            monotonic_cst=monotonic_cst,
            significant_digits=significant_digits,
            forced_splits=forced_splits,
            categorical_features=categorical_features,
            use_identifiers=use_identifiers,
            weights=weights,
            n_jobs=n_jobs,
        )
        self.max_terms = max_terms
