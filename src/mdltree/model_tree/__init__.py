"""The model tree learner. `fitting.fit_model_tree` runs these steps.

1. `sample` selects the rows of the search, in an order that depends only on their values. `outliers` limits
   the influence of a heavy-tailed target.
2. `search` adds and deletes the `terms` of a model while the `objective` falls, starting from no terms and
   from an `initial_model`. In each round, `design` evaluates the terms on the rows, `coefficients` makes a
   `fit` under the `likelihood`, `screening` finds candidates in histograms, and `candidates` rescores them.
3. `refitting` fits the final coefficients to every row, and `rounding` shortens them.
4. `tree_builder` converts the result to a `Tree`, with the `outcomes` of its nodes.

Every fit goes through `monotonic`, which enforces the directions of features.
Lengths are in nats until the last step. Kernels never allocate: callers pass in the buffers.
"""
