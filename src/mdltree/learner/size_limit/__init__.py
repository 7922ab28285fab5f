"""The search for the best tree within `max_leaf_nodes` and `max_depth`. Only a fit with a limit imports it.

fitting    The entry point: whether to search, and whether the result replaces the pruned tree
sample     The distinct rows that the search reads, whatever the row order and the partitioning
problem    The sample in bins, and the conversion between splits on bins and splits on values
objective  The cost in bits of a leaf and of a split
splits     The allowed splits of a node, and the best one for one level or for two
subtrees   Measure, grow and prune a subtree, and re-optimize its splits with their subtrees fixed
search     The order in which candidate subtrees are tried, within a budget of work
refit      The training tree of the result, from every row
"""
