"""Poisson and survival trees, against published values, hand calculations and known segments."""

import json
from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.stats import nbinom
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import cross_val_score

import mdltree
from mdltree import MDLSurvivalTree, MDLTreeError, MDLTreeRegressor, evaluate, export
from tests.event_tables import FEATURES, fit_counts, fit_survival, make_leukemia_frame, make_segment_frame

ARMS = pd.DataFrame({"arm": ["6-MP", "control"]})
both_tasks = pytest.mark.parametrize("fit", [fit_counts, fit_survival])


def fit_leukemia_tree():
    frame = make_leukemia_frame()
    return MDLSurvivalTree().fit(frame[["arm"]], frame[["relapse", "weeks"]].to_records(index=False))


def test_rates_equal_events_over_exposure():
    frame = make_leukemia_frame()
    model = MDLTreeRegressor(criterion="poisson").fit(frame[["arm"]], frame.relapse, exposure=frame.weeks)
    assert model.predict(ARMS).tolist() == [9 / 359, 21 / 182]
    # R: poisson.test(9, 359)
    assert model.predict_interval(ARMS)[0] == pytest.approx([0.01146343, 0.04758998], rel=3e-3)
    assert "9 events, exposure 359" in str(model.tree_)


def test_curves_hazard_ratio_and_concordance_equal_those_of_r():
    """The expected values are from survfit, coxph with Breslow's ties, and concordance."""
    model, frame = fit_leukemia_tree(), make_leukemia_frame()
    expected = [[1, 0.857, 0.753, 0.538, 0.448], [1, 0.5714, 0.3810, 0.0476, 0]]
    assert model.predict_survival(ARMS, [0.5, 6, 10, 22, 23]) == pytest.approx(np.array(expected), abs=5e-4)
    assert model.predict_survival({"arm": "control"}, 8) == pytest.approx(8 / 21)
    assert [model.tree_.nodes[leaf].outcome.median for leaf in model.apply(ARMS)] == [23, 8]
    treated, control = model.predict(ARMS)
    assert control / treated == pytest.approx(4.52307202)
    assert model.score(frame, frame[["relapse", "weeks"]]) == pytest.approx(0.690042076)
    assert evaluate(model, frame).concordance == pytest.approx(0.690042076)


def test_brier_score_weights_rows_by_the_inverse_probability_of_censoring():
    model, frame = fit_leukemia_tree(), make_leukemia_frame()
    survival = model.predict_survival(frame, 8)
    # The only censoring up to week 8 is in week 6, when 30 rows had not relapsed.
    weights = np.where(frame.weeks > 6, 30 / 29, frame.relapse)
    expected = np.mean(weights * ((frame.weeks > 8) - survival) ** 2)
    assert evaluate(model, frame, horizon=8).brier == pytest.approx(expected)
    with pytest.raises(MDLTreeError, match="horizon must be below 35"):
        evaluate(model, frame, horizon=40)


def test_deviance_equals_that_of_scikit_learn():
    model, test = fit_counts(make_segment_frame()), make_segment_frame(500, seed=1)
    result = evaluate(model, test)
    assert result.error == pytest.approx(mean_poisson_deviance(test.claims, model.predict(test) * test.years))
    assert model.score(test, test.claims, exposure=test.years) == pytest.approx(result.d2, abs=0.01)
    assert not result.is_resubstitution


@both_tasks
def test_known_segments_are_recovered(fit):
    frame = make_segment_frame()
    model = fit(frame)
    assert model.tree_.n_leaves == len(set(zip(model.apply(frame), frame.risk, strict=True))) == 3
    ratios = model.predict(frame) / frame.risk
    assert ratios.max() / ratios.min() < 1.2


def count_single_leaves(kind, n_draws=40, n_rows=400):
    n_single = 0
    for seed in range(n_draws):
        rng = np.random.default_rng(seed)
        X = (
            pd.DataFrame(rng.normal(size=(n_rows, 4)))
            .add_prefix("x")
            .assign(c=rng.choice(list("abcdef"), n_rows))
        )
        exposure = np.exp(X.x0) if "dependent" in kind else np.ones(n_rows)
        if "censored" in kind:
            times, follow_up = rng.weibull(2, n_rows), rng.uniform(0, 0.5, n_rows) * exposure
            y = pd.DataFrame({"event": times < follow_up, "time": np.minimum(times, follow_up)})
            model = MDLSurvivalTree().fit(X, y)
        else:
            frailty = rng.gamma(0.3, 1 / 0.3, n_rows) if "overdispersed" in kind else 1
            counts = rng.poisson(3 * exposure * frailty)
            model = MDLTreeRegressor(criterion="poisson").fit(X, counts, exposure=exposure)
        n_single += model.tree_.n_leaves == 1
    return n_single


@pytest.mark.parametrize(
    "kind", [*map(" ".join, product(["plain", "overdispersed", "censored"], ["", "dependent"]))]
)
def test_noise_gives_one_leaf(kind):
    assert count_single_leaves(kind) >= 38


def test_dispersion_is_that_of_the_noise_and_not_of_the_segments():
    frame = make_segment_frame()
    frame["claims"] = nbinom.rvs(20 * frame.risk * frame.years / 3, 1 / 4, random_state=0)
    tree = fit_counts(frame).tree_
    assert tree.n_leaves == 3
    assert tree.root.outcome.dispersion == pytest.approx(4, rel=0.15)
    assert "Overdispersion" in str(tree)


def test_a_leaf_without_events_has_a_positive_rate():
    X = np.arange(200).reshape(-1, 1) % 2
    low, high = MDLTreeRegressor(criterion="poisson").fit(X, X[:, 0] * 2).predict([[0], [1]])
    assert (0 < low < 0.01, high) == (True, 2)


@both_tasks
@pytest.mark.parametrize("n_rows", [3000, 22_000])
def test_row_order_and_partitions_do_not_change_the_tree(fit, n_rows):
    frame = make_segment_frame(n_rows)
    expected, lazy = (
        fit(frame),
        dd.from_pandas(frame.sample(frac=1, random_state=0, ignore_index=True), npartitions=3),
    )
    assert fit(lazy).tree_.nodes == expected.tree_.nodes
    if fit is fit_survival:
        ordered = dd.from_pandas(frame, npartitions=2)
        assert (
            expected.predict_survival(ordered, [90, 365]).compute()
            == expected.predict_survival(frame, [90, 365])
        ).all()


@both_tasks
def test_frequency_weights_equal_repeated_rows(fit):
    frame = make_segment_frame(600)
    counts = np.arange(600) % 3
    weighted, repeated = (
        fit(frame, counts, weights="counts"),
        fit(frame.loc[frame.index.repeat(counts)], weights="counts"),
    )
    assert weighted.predict(frame) == pytest.approx(repeated.predict(frame))


@both_tasks
def test_constraints_hold(fit):
    frame = make_segment_frame()
    model = fit(frame, monotonic_cst={"age": 1}, significant_digits=1, min_samples_leaf=0.1, tree_weight=0.3)
    for age in range(18, 80, 3):
        assert (model.predict(frame.assign(age=age)) <= model.predict(frame.assign(age=age + 3))).all()
    assert min(model.tree_.nodes[leaf].n_rows for leaf in model.tree_.leaves) >= 300
    assert fit(frame, monotonic_cst={"age": -1}).tree_.n_leaves == 3
    assert fit(frame, max_leaf_nodes=2).tree_.n_leaves == 2


@both_tasks
def test_a_saved_tree_predicts_explains_and_draws(fit, tmp_path):
    frame, path = make_segment_frame(), tmp_path / "model.json"
    model = fit(frame)
    model.tree_.save(path)
    tree, document = mdltree.load(path), json.loads(path.read_text())
    assert (tree, document["version"]) == (model.tree_, 2)
    explanation = mdltree.explain(tree, {"age": 50, "region": "a"})
    assert explanation.prediction == model.predict(frame).min() < explanation.smallest_change.prediction
    has_curves = fit is fit_survival
    for text in (export.to_svg(tree), export.to_html(tree, evaluate(tree, make_segment_frame(300, 1)))):
        assert ("Kaplan-Meier" in text, "RMSE" in text) == (has_curves, False)
    document["nodes"][0]["outcomes"][0]["events"] = -1
    path.write_text(json.dumps(document))
    with pytest.raises(MDLTreeError, match="events must be finite and non-negative"):
        mdltree.load(path)


def test_cross_validation_excludes_the_target_columns_from_the_features():
    frame = make_segment_frame(1000)
    counts = evaluate(
        MDLTreeRegressor(criterion="poisson"),
        frame[[*FEATURES, "claims", "years"]],
        "claims",
        exposure="years",
    )
    assert 0.1 < counts.d2 < 0.4
    survival = evaluate(
        MDLSurvivalTree(), frame[[*FEATURES, "died", "days"]], "days", event="died", group=frame.index // 2
    )
    assert survival.brier < survival.baseline_error
    y = frame[["died", "days"]].to_records(index=False)
    assert survival.concordance == pytest.approx(
        cross_val_score(MDLSurvivalTree(), frame[FEATURES], y).mean(), abs=0.02
    )


def test_rows_without_an_exposure_or_an_event_indicator_are_dropped():
    frame = make_segment_frame(300)
    incomplete = frame.assign(
        years=frame.years.where(frame.index >= 7), died=frame.died.where(frame.index >= 7)
    )
    for fit in (fit_counts, fit_survival):
        assert fit(incomplete).tree_.nodes == fit(frame[7:]).tree_.nodes


@pytest.mark.parametrize(
    ("fit", "column", "values", "message"),
    [
        (fit_counts, "claims", [1, -1], "count 'claims' must be finite and not negative, but it contains -1"),
        (fit_counts, "years", [1, np.inf], "exposure 'years' must be finite"),
        (fit_counts, "years", [0, 0], "exposure 'years' is 0 in a row where 'claims' has events"),
        (fit_survival, "days", [1, -2], "time 'days' must be finite and not negative"),
        (
            fit_survival,
            "days",
            pd.to_datetime(["2020-01-01", "2021-01-01"]),
            "'days'.*Subtract the start date",
        ),
        (fit_survival, "died", [1, 2], "event column 'died' is ambiguous.*subtract 1"),
        (fit_survival, "died", ["alive", "dead"], "event column 'died' is ambiguous.*Recode it"),
    ],
)
def test_invalid_targets_name_the_column_and_the_fix(fit, column, values, message):
    with pytest.raises(MDLTreeError, match=message):
        fit(make_segment_frame(100).assign(**{column: np.tile(values, 50)}))


def test_exposure_requires_the_poisson_criterion():
    with pytest.raises(MDLTreeError, match='criterion="poisson"'):
        MDLTreeRegressor().fit([[0], [1]], [1, 2], exposure=[1, 2])


@both_tasks
def test_forced_splits_and_refits_use_both_target_columns(fit):
    frame, new = make_segment_frame(), make_segment_frame(seed=1)
    splits = {
        "age": {"<= 30": "leaf", "> 30": {"region": {("b", "e"): "leaf", ("a", "c", "d", "f"): "leaf"}}}
    }
    model = fit(frame, forced_splits=splits)
    without_young = mdltree.refit_tree(model, new[new.age > 30])
    assert without_young.predict({"age": 20, "region": "a"}) == without_young.null_prediction
    for data in (new, dd.from_pandas(new, npartitions=2)):
        refitted = mdltree.refit_tree(model, data)
        assert refitted.predict(frame) == pytest.approx(fit(new, forced_splits=splits).predict(frame))


def test_outliers_among_overdispersed_counts_get_no_leaf():
    n_single = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, counts = rng.normal(size=(1000, 8)), rng.poisson(rng.lognormal(0, 1.5, 1000))
        n_single += MDLTreeRegressor(criterion="poisson").fit(X, counts).tree_.n_leaves == 1
    assert n_single >= 38
