"""One tree for a whole table: every column is a target, and the leaves are clusters of rows.

tree.py                `MixtureTree`, the fitted model, which can impute any column
fitting.py             `fit_unsupervised`
description_length.py  The description length of a table under a tree, and the pruning that minimizes it
node_statistics.py     The outcome of each column at each node
average_gain.py        The "average-gain" criterion: the ranking of columns, and its tree grower
"""
