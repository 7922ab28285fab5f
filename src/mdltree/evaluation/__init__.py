"""Out-of-sample evaluation of a tree.

cross_validation  `evaluate`, the public entry point, and the cross-validation loop
holdout           Evaluation of a fitted tree on a test set
folds             Stratified, grouped and out-of-time assignment of rows to folds
design_effect     The rows per independent observation among the test rows
pipelines         A scikit-learn Pipeline that ends in a tree
curves            ROC and gains curves, the lift table and calibration bins
metrics           Metrics from actual values and predictions
events            The metrics and result types of counts and survival times
results           The result types, and the scores and tables that each one reports
sizes             Cross-validated error against the number of leaves
stability         How often the top splits recur under resampling
drift             `compute_drift`, with psi, backtest and drift_result
comparison        `compare_models`, with comparison_result
summary           The text, JSON and page content that those two results share
text              Scores and tables as formatted cells, and their layout for a terminal
"""
