"""Classifiers with multiway splits: the published methods of Quinlan and Rivest, and ID3."""

from typing import Any

from mdltree.estimators.supervised import TreeClassifier


class QuinlanRivestClassifier(TreeClassifier):
    """Quinlan and Rivest (1989): one branch per category, grown in full and pruned by description length.

    Parameters
    ----------
    tree_weight : The multiplier of the tree's bits in the description length. More gives a smaller tree.
    structure : The code for the tree's shape: "string", which the paper recommends, or "bit-per-node".
    implied_sibling : With two classes, the first leaf of a binary split implies the class of the second.
    max_depth, categorical_features, weights, class_weight, costs, n_jobs : As in `MDLTreeClassifier`.

    Attributes
    ----------
    tree_ : The fitted `Tree`.
    classes_, n_features_in_, feature_names_in_, feature_importances_ : As in scikit-learn.
    """

    _method = "quinlan-rivest"

    def __init__(
        self,
        *,
        tree_weight: float = 1.0,
        structure: str = "string",
        implied_sibling: bool = False,
        max_depth: int | None = None,
        categorical_features: Any = None,
        weights: str = "auto",
        class_weight: Any = None,
        costs: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.tree_weight = tree_weight
        self.structure = structure
        self.implied_sibling = implied_sibling
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.weights = weights
        self.class_weight = class_weight
        self.costs = costs
        self.n_jobs = n_jobs


class ID3Classifier(TreeClassifier):
    """ID3: split on the feature with the highest information gain, until every leaf is pure.

    Parameters
    ----------
    criterion : "gain", or "gain-ratio", which divides the gain by the entropy of the branch sizes.
    min_gain : The minimum gain of a split, in bits per row. A positive value stops growth early.
    max_depth, categorical_features, weights, costs, n_jobs : As in `MDLTreeClassifier`. There is no
        `class_weight`, because no weight can change the prediction of a pure leaf.

    Attributes
    ----------
    tree_ : The fitted `Tree`. Its `bits` use Quinlan and Rivest's code.
    classes_, n_features_in_, feature_names_in_, feature_importances_ : As in scikit-learn.
    """

    _method = "id3"

    def __init__(
        self,
        *,
        criterion: str = "gain",
        min_gain: float = 0.0,
        max_depth: int | None = None,
        categorical_features: Any = None,
        weights: str = "auto",
        costs: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.min_gain = min_gain
        self.max_depth = max_depth
        self.categorical_features = categorical_features
        self.weights = weights
        self.costs = costs
        self.n_jobs = n_jobs
