"""Inspection of trees and training data. Each module has its own result type and text format.

explanation         explain: the path and the prediction of one row
counterfactuals     The smallest feature edits that change a prediction
shap_values         compute_shap_values, and the reason codes of `predict --reasons`
shap_kernel         The game of the SHAP values, and its kernel
active_learning     rank_for_labelling: the unlabeled rows whose labels are most informative
rules               A tree as one rule for each terminal node
gain_table          gains: the information gain and the cost of each feature's best split
gain_trace          trace: the gain table at every node of a tree
conflicts           adequacy: rows with equal features and different classes
breakdown           account: the description length of each node
description_length  price_tree and compute_description_length: score any tree on a table
mdl_encoding        The code of the "mdl" method, for description_length
tree_specification  Routes rows through a tree in the nested-dict notation
training_rows       Prepares labeled rows, and routes them through a tree
"""
