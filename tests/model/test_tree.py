import copy
import pickle
import subprocess
import sys
from dataclasses import replace

import pytest

from mdltree import MDLTreeClassifier, TreeImputer
from mdltree.errors import MDLTreeError
from mdltree.model.nodes import renumber_depth_first
from mdltree.model.tree import Tree, get_fitted_tree
from mdltree.model.validation import check_tree
from tests.trees import find_terminal_node, make_chain_tree, make_probe_rows, make_random_tree
from tests.written_trees import make_threshold_stump


@pytest.mark.parametrize("seed", range(60))
def test_decision_view_keeps_predictions_and_has_no_constant_subtree(seed):
    tree = make_random_tree(seed)
    view = tree.decision_view()
    check_tree(view)
    for row in make_probe_rows(tree, n_rows=50):
        assert view.get_prediction(find_terminal_node(view, row)) == tree.get_prediction(
            find_terminal_node(tree, row)
        )
    for split_id in set(view.nodes) - set(view.leaves):
        descendants = [
            terminal_id
            for terminal_id in view.terminal_nodes
            if terminal_id == split_id or split_id in view.iter_ancestors(terminal_id)
        ]
        assert len(set(map(view.get_prediction, descendants))) > 1


@pytest.mark.filterwarnings("ignore::mdltree.errors.UnseenLevelWarning")
def test_deep_tree_pickles_and_copies_after_use():
    tree = make_chain_tree(2_000)
    row = make_probe_rows(tree)[0]
    terminal_id = tree.apply(row)
    assert (tree.depth, tree.n_leaves) == (2_000, 2_001)
    for duplicate in (pickle.loads(pickle.dumps(tree)), copy.deepcopy(tree)):
        assert duplicate == tree
        assert duplicate.apply(row) == terminal_id


@pytest.mark.parametrize("seed", range(10))
def test_renumbering_gives_consecutive_ids_and_keeps_predictions(seed):
    view = make_random_tree(seed, "classification", n_splits=25).decision_view()
    renumbered = replace(view, nodes=renumber_depth_first(view.nodes))
    check_tree(renumbered)
    assert list(renumbered.nodes) == list(range(len(view.nodes)))
    for row in make_probe_rows(view, n_rows=30):
        expected = view.get_prediction(find_terminal_node(view, row))
        assert renumbered.get_prediction(find_terminal_node(renumbered, row)) == expected


def test_subclass_instance_equals_its_source_and_keeps_its_class():
    class SpecializedTree(Tree):
        pass

    tree = make_random_tree(0, "classification")
    specialized = SpecializedTree.from_tree(tree)
    assert specialized == tree
    assert specialized != replace(tree, method="other")
    assert type(specialized.decision_view()) is SpecializedTree


def test_supervised_tree_cannot_impute():
    with pytest.raises(MDLTreeError, match="classification tree cannot impute"):
        make_threshold_stump(1.0).impute({"x": None})


def test_get_fitted_tree_accepts_a_tree_or_a_fitted_estimator():
    estimator = MDLTreeClassifier().fit([[0.0], [1.0]], ["a", "b"])
    assert get_fitted_tree(estimator) is get_fitted_tree(estimator.tree_) is estimator.tree_


def test_get_fitted_tree_names_what_it_received():
    imputer = TreeImputer().fit([[0.0, 1.0], [1.0, 2.5], [2.5, 0.0]])
    for model, message in [
        (MDLTreeClassifier(), "MDLTreeClassifier is not fitted"),
        (imputer, r"is an imputer.*model\.imputer_\.trees"),
        (imputer.imputer_, r"is an imputer.*model\.trees"),
        ("model.json", "got str"),
    ]:
        with pytest.raises(MDLTreeError, match=message):
            get_fitted_tree(model)


def test_printing_and_predicting_one_row_do_not_import_numba(tmp_path):
    make_threshold_stump(1.0).save(tmp_path / "model.json")
    script = (
        "import sys, mdltree; tree = mdltree.load(sys.argv[1]); str(tree); tree.predict_proba({'x': 2.0}); "
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.json"], text=True)
    assert {"numba", "jinja2", "pandas", "scipy"}.isdisjoint(modules.split())
