"""The MDL tree learner. `fitting.fit_mdl_tree` runs these steps, and each kernel is in its step's module.

1. `binning` maps feature values to bins; `criteria` map each row's target to additive integer statistics.
2. `histogram` sums the statistics of a node's rows by bin.
3. `splitter.find_best_split` chooses a node's split from the `candidates` of each feature, and
   `thresholds` makes its threshold exact.
4. `grower` schedules that search depth first over rows in memory, with `lookahead`. `large_nodes`
   schedules it level by level over the partitions of a `row_store`.
5. `pruning` selects the best subtree of the `training_tree`, and `tree_builder` converts it to a `Tree`.
6. `size_limit` searches for a better tree, if the pruned one reaches `max_leaf_nodes` or `max_depth`.

With forced splits, and in an edit, `fixed_top` precedes step 2, and step 6 is omitted.
`digits` wraps a fit whose thresholds have a limited number of significant digits.

Kernels never allocate, because allocation slows their compilation: callers pass in the buffers.
"""
