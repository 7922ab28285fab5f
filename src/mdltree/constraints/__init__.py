"""The analyst's constraints on a supervised MDL tree. `fitting.fit_constrained_tree` applies them all.

specification  The parameters, validated against the dataset
monotonic      Makes the leaves' predictions monotonic
alignment      Moves the thresholds that would make `monotonic` pool unrelated leaves
decision       The rule that reaches `min_recall`; `training` calls it around `fit_constrained_tree`
forced         Parses the splits that the user forces
verification   Proves that a model tree is monotonic
"""
