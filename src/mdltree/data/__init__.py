"""Typed columns in memory, and the datasets that training reads.

schema          Column metadata, size limits and the representation of dates
table           `Table`: one array per column
conversion      pandas, polars, Arrow and NumPy data to a `Table`
values          Type inference for one column, and the conversion of values to categories
clock           Times of day and durations, as seconds and as text
units           Records the training scale of a column, and checks the units of new data
alignment       Matches new data to a model's schema
discretization  Bins and resolution of numeric columns
roles           Separates the features, target, weights, group and time columns
events          Validates counts with an exposure, and survival times
weights         Sample weights as integers with a scale
row_keys        Hashes of rows, and samples of the distinct ones
copies          Decides whether equal rows are copies of one observation
survey_weights  Tells integer survey weights from the counts of a contingency table
groups          Estimates the correlation within groups of rows
dependence      The effective sample size, given copies and groups
identifiers     Detects columns that only identify rows
rare_categories Pools categories with too few rows to support a decision
precision       Detects integers that float64 cannot represent
column_summary  Column statistics that are merged over partitions
preparation     Validates and filters rows for training
dataset         `Dataset`: features, targets and weights in one or more partitions
"""
