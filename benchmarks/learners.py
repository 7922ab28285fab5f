"""The learners that `accuracy.py` compares. Each takes (X, y, folds) and yields a `FoldResult` per fold."""

import shutil
import subprocess
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeClassifier

from mdltree import ID3Classifier, MDLTreeClassifier, QuinlanRivestClassifier


class FoldResult(NamedTuple):
    predictions: np.ndarray
    probabilities: pd.DataFrame  # One column per class.
    n_decision_leaves: int
    n_leaves: int
    seconds: float


def cross_validate(fit_model, count_leaves, X, y, folds):
    """`count_leaves` returns a model's leaf count in the decision view, and in full."""
    for train_rows, test_rows in folds:
        X_train, y_train, X_test = X.iloc[train_rows], y.iloc[train_rows], X.iloc[test_rows]
        start = perf_counter()
        model = fit_model(X_train, y_train)
        seconds = perf_counter() - start
        probabilities = pd.DataFrame(model.predict_proba(X_test), columns=model.classes_)
        yield FoldResult(model.predict(X_test), probabilities, *count_leaves(model), seconds)


def cross_validate_mdltree(estimator, X, y, folds):
    def count_leaves(model):
        return model.tree_.decision_view().n_leaves, model.tree_.n_leaves

    return cross_validate(estimator.fit, count_leaves, X, y, folds)


def cross_validate_cart(fit_model, X, y, folds):
    return cross_validate(fit_model, lambda model: [model.get_n_leaves()] * 2, pd.get_dummies(X), y, folds)


def fit_tuned_cart(X, y):
    """Select `ccp_alpha` by 5-fold cross-validation, from ten quantiles of the pruning path."""
    tree = DecisionTreeClassifier(random_state=0)
    alphas = np.unique(tree.cost_complexity_pruning_path(X, y).ccp_alphas.clip(0))
    if len(alphas) > 1:
        alphas = alphas[:-1]  # The last one prunes to the root.
    grid = {"ccp_alpha": np.unique(np.quantile(alphas, np.linspace(0, 1, 10)))}
    search = GridSearchCV(tree, grid, cv=KFold(5, shuffle=True, random_state=0), n_jobs=-1)
    return search.fit(X, y).best_estimator_


def cross_validate_c50py(X, y, folds):
    from c50py import C5Classifier

    return cross_validate(C5Classifier().fit, lambda model: [len(model.export_rules())] * 2, X, y, folds)


def sanitize_categories(column):
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column
    return column.cat.rename_categories([f"l{code}" for code in range(len(column.cat.categories))])


def cross_validate_in_r(learner_name, X, y, folds):
    """C5.0 rejects some names, so columns, categories and classes are passed as numbered identifiers."""
    class_codes, classes = pd.factorize(y)
    features = {f"x{index}": sanitize_categories(column) for index, (_, column) in enumerate(X.items())}
    frame = pd.DataFrame({"y": [f"c{code}" for code in class_codes], **features})
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        frame.to_csv(directory / "table.csv", index=False, na_rep="NA")
        fold_lines = [" ".join(map(str, test_rows + 1)) + "\n" for _, test_rows in folds]
        (directory / "folds.txt").write_text("".join(fold_lines))
        script = Path(__file__).with_name("learners.R")
        subprocess.run(["Rscript", script, learner_name, directory], check=True)
        for fold_number in range(1, len(folds) + 1):
            output = pd.read_csv(directory / f"{fold_number}.csv")
            probabilities = output[[f"c{code}" for code in range(len(classes))]].set_axis(classes, axis=1)
            predictions = classes.to_numpy(object)[output.prediction.str[1:].astype(int)]
            n_leaves = output.leaves[0]
            yield FoldResult(predictions, probabilities, n_leaves, n_leaves, output.seconds[0])


LEARNERS = {
    "mdl": partial(cross_validate_mdltree, MDLTreeClassifier()),
    "mdl-greedy": partial(cross_validate_mdltree, MDLTreeClassifier(effort=0)),
    "quinlan-rivest": partial(cross_validate_mdltree, QuinlanRivestClassifier()),
    "id3": partial(cross_validate_mdltree, ID3Classifier()),
    "cart": partial(cross_validate_cart, DecisionTreeClassifier(random_state=0).fit),
    "cart-cv": partial(cross_validate_cart, fit_tuned_cart),
}
if find_spec("c50py"):
    LEARNERS["c50py"] = cross_validate_c50py
if shutil.which("Rscript"):
    LEARNERS |= {name: partial(cross_validate_in_r, name) for name in ("c50", "rpart-cv")}
