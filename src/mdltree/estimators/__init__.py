"""The scikit-learn estimators. They validate input and call `training`; they contain no tree logic.

base          Input validation, and the methods that all estimators share.
supervised    `MDLTreeClassifier`.
numeric       `MDLTreeRegressor` and `MDLSurvivalTree`.
model_tree    `MDLModelTreeClassifier` and `MDLModelTreeRegressor`.
multiway      `QuinlanRivestClassifier` and `ID3Classifier`.
unsupervised  `UnsupervisedTree` and `TreeImputer`.
editing       `prune_node`, `replace_split` and `refit_tree`.
dask          Dask collections as input: their partitions, and lazy predictions.
"""
