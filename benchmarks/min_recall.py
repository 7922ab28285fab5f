"""Compare min_recall=0.9 with a threshold on tuned CART, on the two-class tables.

    python benchmarks/min_recall.py DATA_DIRECTORY

The rarer class is positive. Each table has one stratified 5-fold cross-validation, on at most 4,000 rows.
CART's specificity is read from its held-out ROC curve, at the held-out recall of the MDL tree.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from accuracy import read_tables
from sklearn.metrics import roc_curve
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from mdltree import MDLTreeClassifier


def measure_table(X, labels):
    X = X.sample(min(len(X), 4000), random_state=0)
    y = (labels == labels.value_counts().index[-1])[X.index].to_numpy()
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    seconds = []
    for min_recall in (None, 0.9):
        start = time.process_time()
        accepted = cross_val_predict(MDLTreeClassifier(min_recall=min_recall, n_jobs=1), X, y, cv=folds)
        seconds.append(time.process_time() - start)
    grid = {"min_samples_leaf": [2, 5, 10, 20, 50]}
    cart = GridSearchCV(DecisionTreeClassifier(random_state=0), grid, scoring="roc_auc", cv=3)
    features = pd.get_dummies(X).to_numpy(np.float32)
    scores = cross_val_predict(cart, features, y, cv=folds, method="predict_proba")[:, 1]
    false_positive_rates, recalls, _ = roc_curve(y, scores)
    return {
        "recall": accepted[y].mean(),
        "specificity": 1 - accepted[~y].mean(),
        "CART specificity": np.interp(accepted[y].mean(), recalls, 1 - false_positive_rates),
        "time ratio": seconds[1] / seconds[0],
    }


def print_results(tables):
    warnings.simplefilter("ignore", UserWarning)  # Unseen categories.
    binary_tables = {name: table for name, table in tables.items() if table[1].nunique() == 2}
    measure_table(*next(iter(binary_tables.values())))  # Warm-up: exclude imports and compilation.
    results = pd.DataFrame({name: measure_table(*table) for name, table in binary_tables.items()}).T
    results.loc["mean"] = results.mean()
    print(results.round(3).to_string())


if __name__ == "__main__":
    print_results(read_tables(sys.argv[1]))
