"""Compare test RMSE and leaf count with scikit-learn's regression tree, tuned by cross-validation.

    python benchmarks/regression.py DATA_DIRECTORY [SEED]

DATA_DIRECTORY holds ARFF files whose last column is the target.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

from mdltree import MDLTreeRegressor, read_table

N_FOLDS = 5
RELATIVE_ALPHAS = np.geomspace(3e-5, 0.1, 10)  # As fractions of the target's variance.


def compute_rmse(y, predictions):
    return float(np.sqrt(np.mean((y - predictions) ** 2)))


def evaluate_mdltree(X, y, train_rows, test_rows):
    model = MDLTreeRegressor().fit(X.iloc[train_rows], y[train_rows])
    X_test, y_test = X.iloc[test_rows], y[test_rows]
    lower, upper = model.predict_interval(X_test).T
    return {
        "rmse": compute_rmse(y_test, model.predict(X_test)),
        "leaves": model.tree_.n_leaves,
        "coverage": float(np.mean((lower <= y_test) & (y_test <= upper))),
    }


def evaluate_tuned_cart(X, y, train_rows, test_rows):
    one_hot = pd.get_dummies(X).to_numpy(float)
    X_train, y_train = one_hot[train_rows], y[train_rows]
    alphas = RELATIVE_ALPHAS * y_train.var()
    errors = np.zeros(len(alphas))
    for fit_rows, validation_rows in KFold(N_FOLDS, shuffle=True, random_state=0).split(X_train):
        unpruned = DecisionTreeRegressor(random_state=0).fit(X_train[fit_rows], y_train[fit_rows])
        predictions = compute_pruned_predictions(unpruned, alphas)[unpruned.apply(X_train[validation_rows])]
        errors += ((predictions - y_train[validation_rows, None]) ** 2).mean(axis=0)
    model = DecisionTreeRegressor(random_state=0, ccp_alpha=alphas[np.argmin(errors)]).fit(X_train, y_train)
    return {
        "tuned rmse": compute_rmse(y[test_rows], model.predict(one_hot[test_rows])),
        "tuned leaves": model.get_n_leaves(),
    }


def compute_pruned_predictions(unpruned, alphas):
    """Return the pruned tree's prediction by node and `ccp_alpha`. A grid search would refit for each."""
    tree, depths = unpruned.tree_, unpruned.tree_.compute_node_depths()
    left, right = tree.children_left, tree.children_right
    splits_by_depth = [np.flatnonzero((depths == depth) & (left >= 0)) for depth in range(1, depths.max())]
    costs = (tree.impurity * tree.n_node_samples / tree.n_node_samples[0])[:, None] + alphas
    is_pruned = np.ones(costs.shape, bool)
    for splits in reversed(splits_by_depth):
        child_costs = costs[left[splits]] + costs[right[splits]]
        is_pruned[splits] = costs[splits] <= child_costs
        costs[splits] = np.minimum(costs[splits], child_costs)
    predictions = tree.value[:, 0].repeat(len(alphas), axis=1)
    for splits in splits_by_depth:
        for children in (left[splits], right[splits]):
            predictions[children] = np.where(is_pruned[splits], predictions[splits], predictions[children])
            is_pruned[children] |= is_pruned[splits]
    return predictions


def cross_validate(evaluate_fold, frame, seed):
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy(float)
    folds = KFold(N_FOLDS, shuffle=True, random_state=seed).split(X)
    return pd.DataFrame([evaluate_fold(X, y, *fold) for fold in folds]).mean()


def main(data_directory, seed="0"):
    scores = {}
    for path in sorted(Path(data_directory).glob("*.arff")):
        frame = read_table(path)
        scores[path.stem] = pd.concat(
            [cross_validate(method, frame, int(seed)) for method in (evaluate_mdltree, evaluate_tuned_cart)]
        )
    results = pd.DataFrame(scores).T
    print(results.to_string(float_format="{:.4g}".format))
    for metric in ("rmse", "leaves"):
        ratios = results[metric] / results[f"tuned {metric}"]
        mean, n_lower = np.exp(np.log(ratios).mean()), (ratios < 1).sum()
        print(f"{metric}, mdltree / tuned: geometric mean {mean:.3f}, lower on {n_lower} of {len(ratios)}")
    print(f"mean coverage of the 90% prediction intervals: {results['coverage'].mean():.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
