from collections import Counter
from math import lgamma, log, log2
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, mutual_info_score

import mdltree
from mdltree import MDLTreeError, UnsupervisedTree, export
from mdltree.data.discretization import Bins, compute_bin_count
from mdltree.model.paths import compute_rules

EXAMPLES = Path(__file__).parents[2] / "examples"


def make_clusters(column_type, n_rows=900, seed=0):
    rng = np.random.default_rng(seed)
    cluster_ids = rng.integers(3, size=n_rows)
    columns = {"noise": rng.normal(size=n_rows)}
    for shift in range(4):
        shifted_ids = (cluster_ids + shift) % 3
        if column_type == "numeric" or (column_type == "mixed" and shift % 2):
            columns[f"c{shift}"] = (8 * shifted_ids + rng.normal(size=n_rows)).round(2)
        else:
            columns[f"c{shift}"] = np.array(list("abc"))[shifted_ids]
    return pd.DataFrame(columns), cluster_ids


def mask_values(frame, missing_fraction, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < missing_fraction)


@pytest.fixture(scope="module")
def penguins():
    return mdltree.read_table(EXAMPLES / "penguins.csv")


@pytest.fixture(scope="module")
def weather():
    return mdltree.read_table(EXAMPLES / "weather.csv")


def test_average_gains_of_the_weather_table_match_reference_values(weather):
    assert [(gain.column, round(gain.gain_bits, 4)) for gain in mdltree.gains(weather)] == [
        ("temperature", 0.1702),
        ("humidity", 0.1368),
        ("outlook", 0.1278),
        ("play", 0.1190),
        ("windy", 0.0233),
    ]


def test_average_gain_is_mean_mutual_information():
    frame = pd.DataFrame(np.random.default_rng(0).choice(list("abcd"), (60, 4)), columns=list("wxyz"))
    for name, gain_bits, _ in mdltree.gains(frame):
        nats = [mutual_info_score(frame[name], frame[other]) for other in frame if other != name]
        assert gain_bits == pytest.approx(np.mean(nats) / log(2))


def test_average_gain_criterion_splits_on_the_highest_gain_and_respects_size_limits(weather, penguins):
    split = UnsupervisedTree(criterion="average-gain").fit(weather).tree_.root.split
    assert (split.column, len(split.children)) == ("temperature", 3)
    assert UnsupervisedTree(criterion="average-gain", max_depth=2).fit(penguins).tree_.depth == 2
    assert UnsupervisedTree(criterion="average-gain", max_leaf_nodes=7).fit(penguins).tree_.n_leaves == 7
    with pytest.raises(MDLTreeError, match="criterion"):
        UnsupervisedTree(criterion="gini").fit(weather)


@pytest.mark.parametrize("missing_fraction", [0, 0.3])
@pytest.mark.parametrize("n_rows", [40, 300, 2000])
def test_independent_columns_give_one_leaf(n_rows, missing_fraction):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        columns = {f"category{size}": rng.choice(list("abcdef")[:size], n_rows) for size in (2, 3, 6)}
        columns |= {"x": rng.normal(size=n_rows), "y": rng.lognormal(size=n_rows).round(1)}
        columns["rare"] = rng.random(n_rows) < 0.05
        assert (
            UnsupervisedTree().fit(mask_values(pd.DataFrame(columns), missing_fraction)).tree_.n_leaves == 1
        )


@pytest.mark.parametrize("column_type", ["categorical", "numeric", "mixed"])
def test_generated_clusters_are_recovered(column_type):
    frame, cluster_ids = make_clusters(column_type)
    assert adjusted_rand_score(cluster_ids, UnsupervisedTree().fit_predict(frame)) > 0.99


@pytest.mark.parametrize("column_type", ["categorical", "numeric", "mixed"])
def test_randomly_missing_values_add_no_splits(column_type):
    frame, cluster_ids = make_clusters(column_type)
    model = UnsupervisedTree().fit(mask_values(frame, 0.15))
    assert model.tree_.n_leaves == 3
    assert adjusted_rand_score(cluster_ids, model.predict(frame)) > 0.98


def compute_sequential_bits(symbols, alphabet_size, concentration):
    counts, bits = Counter(), 0.0
    for index, symbol in enumerate(symbols):
        bits -= log2((counts[symbol] + concentration / alphabet_size) / (index + concentration))
        counts[symbol] += 1
    return bits


@pytest.mark.parametrize("criterion", ["mdl", "average-gain"])
def test_description_length_equals_the_sequential_code_length(penguins, criterion):
    model = UnsupervisedTree(criterion=criterion, max_depth=3).fit(penguins)
    tree, leaves, row_count = model.tree_, model.apply(penguins), len(penguins)
    concentration = tree.parameters["leaf_prior"]
    bits = sum(
        lgamma(row_count + 2) - lgamma(count + 1) - lgamma(row_count - count + 1)
        for count in penguins.isna().sum()
    ) / log(2)
    row_paths = [{leaf, *tree.iter_ancestors(leaf)} for leaf in leaves]
    for node in tree.nodes.values():
        if node.split:
            known_mask = penguins[node.split.column].notna()
            branches = [
                child
                for row_path, is_known in zip(row_paths, known_mask, strict=True)
                for child in node.split.children
                if is_known and child in row_path
            ]
            bits += compute_sequential_bits(branches, len(node.split.children), concentration)
    for name, column in penguins.items():
        values = column.dropna().unique().tolist()
        classes = dict(zip(values, values, strict=True))
        if not tree.schema[name].is_categorical:
            bins = Bins.from_values(column.to_numpy(float), np.ones(row_count), compute_bin_count(row_count))
            classes = dict(zip(values, bins.assign_bins(np.array(values, float)), strict=True))
        for leaf, path in compute_rules(tree).items():
            allowed = [classes[value] for value in values if name not in path or path[name].contains(value)]
            codes = [classes[value] for value in column[leaves == leaf].dropna()]
            bits += compute_sequential_bits(codes, len(set(allowed)), concentration) + sum(
                log2(allowed.count(code)) for code in codes
            )
    assert tree.bits.data == pytest.approx(bits)
    assert sum(sum(node.bits) for node in tree.nodes.values()) == pytest.approx(tree.bits.total)
    assert tree.bits.total < tree.bits.baseline


def test_leaf_statistics_match_the_rows_that_predict_assigns(penguins):
    model = UnsupervisedTree().fit(penguins)
    names = [column.name for column in model.tree_.targets]
    for leaf, rows in penguins.groupby(model.predict(penguins)):
        node = model.tree_.nodes[leaf]
        outcomes = dict(zip(names, node.outcomes, strict=True))
        assert node.n_rows == len(rows)
        assert outcomes["body_mass_g"].value == pytest.approx(rows["body_mass_g"].mean())
        assert outcomes["sex"].counts == tuple((rows["sex"] == sex).sum() for sex in ("female", "male"))


def test_tree_is_independent_of_row_and_column_order(penguins):
    shuffled = penguins.sample(frac=1, random_state=0).iloc[:, ::-1]
    first, second = (UnsupervisedTree().fit(frame).tree_ for frame in (penguins, shuffled))
    assert [node.outcomes[::-1] for node in first.nodes.values()] == [
        node.outcomes for node in second.nodes.values()
    ]
    assert first.bits == pytest.approx(second.bits)


def test_frequency_weights_equal_repeated_rows(weather):
    counts = np.arange(14) * 3
    weighted = UnsupervisedTree().fit(weather, sample_weight=counts).tree_
    repeated = UnsupervisedTree().fit(weather.loc[weather.index.repeat(counts)]).tree_
    assert weighted.n_leaves > 1
    assert export.to_text(weighted) == export.to_text(repeated)


def test_loaded_tree_imputes_the_column_of_its_root_split(tmp_path):
    frame, _ = make_clusters("categorical")
    UnsupervisedTree().fit(frame).tree_.save(tmp_path / "tree.json")
    tree = mdltree.load(tmp_path / "tree.json")
    split_column = tree.root.split.column
    assert (mdltree.impute(tree, frame.drop(columns=split_column))[split_column] == frame[split_column]).all()
    assert mdltree.fills(tree, frame.assign(**{split_column: None}))["confidence"].min() > 0.95
    assert mdltree.fills(tree, {"noise": 0.0}).set_index("column")["confidence"][split_column] < 0.5


def test_identifiers_and_high_cardinality_columns_do_not_fragment_clusters():
    frame, cluster_ids = make_clusters("mixed", 3000)
    shops = np.random.default_rng(0).integers(1500, size=3000)
    frame = frame.assign(
        name=[f"n{row}" for row in range(3000)], shop=[f"s{shop}" for shop in shops], empty=np.nan
    )
    model = UnsupervisedTree().fit(frame)
    assert adjusted_rand_score(cluster_ids, model.predict(frame)) > 0.98
    assert {column.name: column.left_out for column in model.tree_.columns if column.left_out} == {
        "name": "identifier",
        "empty": "no values",
        "shop": "only rare categories",
    }


@pytest.mark.parametrize("columns", [{"a": [1.0]}, {"a": ["x"], "b": [2]}, {"a": [np.nan] * 3, "b": [1] * 3}])
def test_tiny_tables_give_one_leaf(columns, tmp_path):
    tree = UnsupervisedTree().fit(pd.DataFrame(columns)).tree_
    tree.save(tmp_path / "tree.json")
    assert "group 0" in export.to_text(tree) and "group 0" in export.to_rules(tree)


def test_constant_table_gives_one_leaf_and_table_without_values_is_rejected(tmp_path):
    frame = pd.DataFrame({"id": range(30), "empty": np.nan, "constant": 1})
    with pytest.raises(MDLTreeError, match="identifier or has no values"):
        UnsupervisedTree().fit(frame[["id", "empty"]])
    model = UnsupervisedTree().fit(frame)
    assert list(model.predict(frame)) == [0] * 30
    pd.testing.assert_frame_equal(model.impute(frame), frame)
    assert model.fills(frame).empty
    model.tree_.save(tmp_path / "model.json")
    tree = mdltree.load(tmp_path / "model.json")
    assert (tree.n_leaves, tree.root.n_rows) == (1, 30)
    for export_name in (
        "to_text",
        "to_rules",
        "rules_table",
        "to_svg",
        "to_dot",
        "to_html",
        "to_sql",
        "to_python",
    ):
        assert getattr(export, export_name)(tree)
