"""One small, readable decision tree from a real table, by minimum description length."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mdltree import codes as codes
    from mdltree import export as export
    from mdltree.errors import MDLTreeError as MDLTreeError
    from mdltree.estimators.multiway import ID3Classifier as ID3Classifier
    from mdltree.estimators.multiway import QuinlanRivestClassifier as QuinlanRivestClassifier
    from mdltree.estimators.supervised import MDLTreeClassifier as MDLTreeClassifier
    from mdltree.estimators.supervised import MDLTreeRegressor as MDLTreeRegressor
    from mdltree.estimators.unsupervised import TreeImputer as TreeImputer
    from mdltree.estimators.unsupervised import UnsupervisedTree as UnsupervisedTree
    from mdltree.evaluation.cross_validation import evaluate as evaluate
    from mdltree.imputation.imputing import impute as impute
    from mdltree.imputation.listings import anomalies as anomalies
    from mdltree.imputation.listings import fills as fills
    from mdltree.inspection.active_learning import rank_for_labelling as rank_for_labelling
    from mdltree.inspection.breakdown import account as account
    from mdltree.inspection.breakdown import price_tree as price_tree
    from mdltree.inspection.conflicts import adequacy as adequacy
    from mdltree.inspection.explainer import explain as explain
    from mdltree.inspection.gain_table import gains as gains
    from mdltree.inspection.gain_table import trace as trace
    from mdltree.io import read_table as read_table
    from mdltree.model.serialization.model_file import load as load
    from mdltree.model.tree import Tree as Tree

# Names load on first use, so that the command line never waits for scikit-learn.
_HOMES = {
    "MDLTreeClassifier": "estimators.supervised",
    "MDLTreeRegressor": "estimators.supervised",
    "UnsupervisedTree": "estimators.unsupervised",
    "TreeImputer": "estimators.unsupervised",
    "impute": "imputation.imputing",
    "fills": "imputation.listings",
    "anomalies": "imputation.listings",
    "MDLTreeError": "errors",
    "Tree": "model.tree",
    "read_table": "io",
    "load": "model.serialization.model_file",
    "evaluate": "evaluation.cross_validation",
    "explain": "inspection.explainer",
    "rank_for_labelling": "inspection.active_learning",
    "ID3Classifier": "estimators.multiway",
    "QuinlanRivestClassifier": "estimators.multiway",
    "account": "inspection.breakdown",
    "price_tree": "inspection.breakdown",
    "adequacy": "inspection.conflicts",
    "gains": "inspection.gain_table",
    "trace": "inspection.gain_table",
}
_PACKAGES = ("codes", "export")

__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"mdltree.{name}")
    if name in _HOMES:
        return getattr(import_module(f"mdltree.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'mdltree' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
