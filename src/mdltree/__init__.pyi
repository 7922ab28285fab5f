# The public API. lazy_loader reads this file at import time, so the imports must be relative.
from . import codes as codes
from . import errors as errors
from . import export as export
from .anomaly_detection.detector import anomalies as anomalies
from .data.units import assume_units as assume_units
from .errors import MDLTreeError as MDLTreeError
from .estimators.editing import prune_node as prune_node
from .estimators.editing import refit_tree as refit_tree
from .estimators.editing import replace_split as replace_split
from .estimators.model_tree import MDLModelTreeClassifier as MDLModelTreeClassifier
from .estimators.model_tree import MDLModelTreeRegressor as MDLModelTreeRegressor
from .estimators.multiway import ID3Classifier as ID3Classifier
from .estimators.multiway import QuinlanRivestClassifier as QuinlanRivestClassifier
from .estimators.numeric import MDLSurvivalTree as MDLSurvivalTree
from .estimators.numeric import MDLTreeRegressor as MDLTreeRegressor
from .estimators.supervised import MDLTreeClassifier as MDLTreeClassifier
from .estimators.unsupervised import TreeImputer as TreeImputer
from .estimators.unsupervised import UnsupervisedTree as UnsupervisedTree
from .evaluation.comparison import compare_models as compare_models
from .evaluation.cross_validation import evaluate as evaluate
from .evaluation.drift import compute_drift as compute_drift
from .imputation.api import fills as fills
from .imputation.api import impute as impute
from .inspection.active_learning import rank_for_labelling as rank_for_labelling
from .inspection.breakdown import account as account
from .inspection.conflicts import adequacy as adequacy
from .inspection.description_length import price_tree as price_tree
from .inspection.explanation import explain as explain
from .inspection.gain_table import gains as gains
from .inspection.gain_trace import trace as trace
from .inspection.shap_values import compute_shap_values as compute_shap_values
from .io import read_table as read_table
from .loading import load as load
from .model.tree import Tree as Tree

__version__: str
