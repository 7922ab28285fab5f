"""Imputation of missing values, with one tree for each column.

api.py               The public functions `impute` and `fills`
base.py              `ImputationModel`, the interface of imputers and unsupervised trees
imputer.py           `Imputer`, the fitted model
dataset.py           `UnsupervisedDataset`: training data with no target
fitting.py           `fit_imputer`
histograms.py        The distribution of a numeric column at each node of its tree
inference.py         Flattens the trees for the kernel, and converts its posteriors to values
inference_kernel.py  The compiled posterior computation
imputed_values.py    `ImputedValues`, the result type
frame_update.py      Writes values into a copy of the caller's data frame or array
text.py              Imputed values as records and as text
serialization.py     The fields of an imputer in a model file
"""
