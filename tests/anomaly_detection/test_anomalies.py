from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mdltree
from mdltree.anomaly_detection.detector import find_anomalies
from mdltree.data.conversion import convert_to_table


def make_patients(n_rows=2300, seed=0):
    rng = np.random.default_rng(seed)
    is_male = np.arange(n_rows) < n_rows // 2 - 7
    height = rng.normal(165 + 12 * is_male, 7)
    return pd.DataFrame(
        {
            "sex": np.where(is_male, "M", "F"),
            "pregnant": np.where(~is_male & (rng.random(n_rows) < 0.2), "yes", "no"),
            "height": height.round(),
            "span": (height + rng.normal(0, 2, n_rows)).round(1),
            "income": rng.lognormal(10, 1, n_rows).round(),
            "town": rng.choice(list("ABCDE"), n_rows),
            "visits": rng.poisson(2, n_rows),
        }
    )


def test_rule_violation_is_reported_once_with_a_sentence():
    frame = make_patients()
    frame.loc[5, "pregnant"] = "yes"
    results = mdltree.anomalies(frame)
    assert results["row"].tolist().count(5) == 1
    assert (
        results["sentence"][0] == "pregnant = yes, but all 1,142 other rows with sex = M have pregnant = no"
    )


def test_several_errors_do_not_mask_each_other():
    frame = make_patients()
    tallest = frame["height"][frame["sex"] == "M"].nlargest(2).index
    rows = {*tallest, 10, 20, 30}
    frame.loc[list(rows), "pregnant"] = "yes"
    assert rows <= set(mdltree.anomalies(frame)["row"])


@pytest.mark.parametrize(
    ("name", "factor"), [("height", 10), ("income", 1e6), ("span", 1e300), ("span", np.inf), ("span", -1)]
)
def test_extreme_outliers_rank_first(name, factor):
    frame = make_patients()
    frame.loc[[3, 4, 2000], name] *= factor
    results = mdltree.anomalies(frame)[:3]
    assert set(results["row"]) == {3, 4, 2000} and set(results["column"]) == {name}


def test_conditional_outlier_ranks_first():
    frame = make_patients()
    row = (frame["height"] - 160).abs().idxmin()
    frame.loc[row, "span"] = 190
    assert mdltree.anomalies(frame)["row"][0] == row


@pytest.mark.parametrize("n_rows", [30, 300, 3000])
def test_clean_tables_have_few_false_positives(n_rows):
    assert sum(len(mdltree.anomalies(make_patients(n_rows, seed))) for seed in range(5)) <= 3


def test_default_routed_row_is_not_anomalous():
    frame = make_patients()
    frame.loc[[*frame.index[frame["pregnant"] == "yes"][:1], *range(20)], ["sex", "height", "span"]] = None
    assert "pregnant" not in set(mdltree.anomalies(frame)["column"])


def test_pooled_rare_categories_are_not_anomalous():
    frame = make_patients().assign(street=np.random.default_rng(0).zipf(1.5, 2300).astype(str))
    assert "street" not in set(mdltree.anomalies(frame)["column"])


def test_reference_counts_match_the_table():
    frame = mdltree.read_table(Path(__file__).parents[2] / "examples/penguins.csv")
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    results = find_anomalies(convert_to_table(frame), top=60)
    assert len(results) == 60
    for anomaly in results:
        name = anomaly.column.name
        reference_values = {
            row: record[name]
            for row, record in enumerate(records)
            if record[name] is not None
            and all(domain.contains(record[other]) for other, domain in anomaly.path.items())
        }
        assert reference_values.pop(anomaly.row) == anomaly.value
        assert len(reference_values) == anomaly.reference_count
        assert (
            sum(anomaly.typical_min <= value <= anomaly.typical_max for value in reference_values.values())
            == anomaly.typical_count
        )
        assert sum(value == anomaly.value for value in reference_values.values()) == anomaly.equal_count


@pytest.mark.parametrize("columns", [{"a": [1.0]}, {"a": ["x", "y"], "b": [2, None]}, {"a": [np.nan] * 3}])
def test_tiny_tables_have_no_anomalies(columns):
    assert mdltree.anomalies(pd.DataFrame(columns)).empty
    assert not mdltree.anomalies(pd.DataFrame(columns), top=3)["is_odd"].any()
