import json
import math
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from random import Random

import numpy as np
import pytest

from mdltree import export, load
from mdltree.data.schema import ColumnType
from mdltree.errors import ExportError, MDLTreeError, ModelFileError
from mdltree.model import model_file
from mdltree.model.decoding import decode_tree
from mdltree.model.encoding import encode_tree
from tests.trees import (
    convert_to_frame,
    find_terminal_node,
    make_chain_tree,
    make_probe_rows,
    make_random_tree,
)
from tests.written_trees import make_category_stump, make_threshold_stump

pytestmark = pytest.mark.filterwarnings("ignore::mdltree.errors.UnseenLevelWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def list_typed_categories(tree):
    return [
        (type(category), category) for column in tree.columns + tree.targets for category in column.levels
    ]


@pytest.mark.parametrize("seed", range(40))
def test_save_and_load_round_trip(path, seed):
    tree = make_random_tree(seed)
    tree.save(path)
    json.loads(path.read_bytes(), parse_constant=pytest.fail)
    loaded = load(path)
    assert loaded == tree
    assert list(loaded.nodes) == list(tree.nodes)
    assert list_typed_categories(loaded) == list_typed_categories(tree)


@pytest.mark.parametrize(
    "tree",
    [
        make_chain_tree(2_000),
        make_random_tree(2, "classification", n_splits=25).decision_view(),
        make_category_stump(-math.inf, 5e-324, math.inf),
        make_category_stump("inf", "\0", "\udc80", "\u2028"),
        make_category_stump("[" * 100, '\\"' + "{" * 100, "\\", "x" + "[" * 100),
        make_category_stump(2**70, 2**70 + 1),
        make_threshold_stump(np.float64(math.inf)),
        replace(
            make_threshold_stump(1.0),
            costs=((0.0, 1.0, 5.0),) * 3,
            parameters={"nodes": np.int64(3), "b": math.inf, "c": "x"},
        ),
    ],
    ids=[
        "deep",
        "decision view",
        "infinite categories",
        "special characters",
        "brackets in strings",
        "huge integer categories",
        "numpy",
        "costs and parameters",
    ],
)
def test_edge_case_trees_round_trip(path, tree):
    tree.save(path)
    assert load(path) == tree


def test_file_has_one_line_per_node_with_original_names_and_values(path):
    make_threshold_stump(datetime(2024, 2, 29), ColumnType.DATE, name="née").save(path)
    lines = [line for line in path.read_text("utf-8").splitlines() if '"id"' in line]
    assert len(lines) == 3
    assert '"column": "née", "branches": [{"at_most": "2024-02-29", "node": 1}' in lines[0]
    assert '"decision": "class 2"' in lines[2]


def test_other_model_kinds_share_the_envelope(path):
    trees = [make_random_tree(1), make_random_tree(2)]
    model_file.write_model(path, "forest", {"trees": list(map(encode_tree, trees))})
    decoders = {"forest": lambda fields: list(map(decode_tree, fields["trees"]))}
    assert model_file.read_model(path, decoders) == trees
    with pytest.raises(ModelFileError, match="kind 'forest'"):
        load(path)


def test_invalid_tree_does_not_overwrite_a_valid_file(path):
    make_threshold_stump(1.0).save(path)
    with pytest.raises(MDLTreeError, match="threshold"):
        make_threshold_stump(math.nan).save(path)
    assert load(path) == make_threshold_stump(1.0)


def test_size_limit_applies_to_load_and_save(path, monkeypatch):
    make_threshold_stump(1.0).save(path)
    monkeypatch.setattr(model_file, "MAX_FILE_BYTES", 100)
    for action in (load, make_threshold_stump(2.0).save):
        with pytest.raises(ModelFileError, match="exceeds the size limit"):
            action(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "Cannot read"),
        (b"", "not valid JSON"),
        (b"\x80\x04\x95pickle", "not valid JSON"),
        (b"[" * 100_000, "nesting limit of 32"),
        (b'{"a":' * 100_000, "nesting limit of 32"),
        (b'["]",' * 100_000, "nesting limit of 32"),
        (('["\u5d22",' * 100_000).encode("utf-16"), "nesting limit of 32"),
        (b"[" * 33 + b"]" * 33, "nesting limit of 32"),
        (b"[" * 32 + b"]" * 32, "model. Pass a file"),
        (b"9" * 100_000, "not valid JSON"),
        (b'{"learner": {}}', "not an mdltree model"),
        (b'{"format": "mdltree", "version": 3, "anything": 1}', "Upgrade mdltree"),
        (b'{"format": "mdltree", "version": true}', "corrupt. Its version"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unrecognized_or_newer_file_is_rejected(path, content, cause):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ModelFileError, match=cause):
        load(path)


@pytest.mark.parametrize(
    ("tree", "old", "new", "cause"),
    [
        (make_threshold_stump(1.5), '"node": 2', '"node": 0', "out of order"),
        (make_threshold_stump(1.5), '"node": 2', '"node": 1', "out of order"),
        (make_threshold_stump(1.5), '"id": 2', '"id": 1', "Two nodes have the id 1"),
        (make_threshold_stump(1.5), '"otherwise": null', '"otherwise": 7', "otherwise"),
        (make_threshold_stump(1.5), '"above": 1.5', '"above": 2.5', "different thresholds"),
        (make_threshold_stump(1.5), '"above": 1.5', '"at_most": 1.5', "overlap"),
        (make_threshold_stump(1.5), '"node"', '"or_missing": true, "node"', "overlap"),
        (make_threshold_stump(1.5), '"node": 2', '"or_mising": true, "node": 2', "unknown field `or_mising`"),
        (make_threshold_stump(1.5), "1.5", "NaN", "a number"),
        (make_threshold_stump(1.5), "1.5", '"2024-01-01"', "needs a date column"),
        (make_threshold_stump(1.5), '"above": 1.5', '"above": 1.5, "missing": true', "exactly one of"),
        (
            make_threshold_stump(1.5),
            '"n_rows": 1.0',
            '"n_rows": true',
            r"got `bool` - at `\$.nodes\[0\].n_rows`",
        ),
        (make_threshold_stump(1.5), '"n_rows": 1.0', '"n_rows": NaN', "n_rows must be finite"),
        (make_threshold_stump(1.5), '"n_rows"', '"\\udc80"', "corrupt"),
        (make_threshold_stump(1.5), '"classification"', '"\\udc80"', "corrupt"),
        (make_threshold_stump(1.5), '"column": "x"', '"column": "y"', "name of a column"),
        (make_threshold_stump(1.5), '"probabilities": [1.0', '"probabilities": [0.5', "sum to 1"),
        (make_threshold_stump(1.5), '"counts": [1.0, ', '"counts": [', "for each class"),
        (
            make_threshold_stump(1.5),
            '"classification"',
            '"regression"',
            "regression tree cannot have a target of type category",
        ),
        (
            make_threshold_stump(datetime(2024, 1, 1), ColumnType.DATE),
            "01-01",
            "01-01T00:00+02:00",
            "time zone",
        ),
        (make_category_stump("a", "b"), '"one_of": ["b"]', '"one_of": ["z"]', "a category of 'x'"),
        (make_category_stump("a", "b"), '"one_of": ["b"]', '"one_of": ["a", "b"]', "overlap"),
        (make_category_stump("a", "b"), '["a", "b"]', '["a", "b", 1]', "different types"),
    ],
)
def test_error_names_the_violated_invariant(path, tree, old, new, cause):
    tree.save(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ModelFileError, match=cause):
        load(path)


INVALID_VALUES = (
    None,
    True,
    -1,
    0,
    1,
    2,
    2**31,
    10**400,
    0.5,
    math.nan,
    "",
    "date",
    [],
    [[]],
    {},
    {"number": "inf"},
)


def corrupt_value(content, rng):
    document = json.loads(content)
    entries, stack = [], [document]
    while stack:
        parent = stack.pop()
        keys = parent if isinstance(parent, dict) else range(len(parent))
        entries += [(parent, key) for key in keys]
        stack += [parent[key] for key in keys if isinstance(parent[key], dict | list)]
    (parent, key), (other, other_key) = rng.sample(entries, 2)
    if rng.random() < 0.3:
        del parent[key]
    else:
        parent[key] = rng.choice((rng.choice(INVALID_VALUES), json.loads(json.dumps(other[other_key]))))
    return json.dumps(document).encode()


def corrupt_bytes(content, rng):
    start = rng.randrange(len(content))
    return content[:start] + rng.randbytes(rng.randint(0, 1)) + content[start + rng.choice((1, 40, 10**6)) :]


def corrupt_digit(content, rng):
    start = rng.choice([match.start() for match in re.finditer(rb"(?<= )\d", content)])
    return content[:start] + b"%d" % rng.randrange(10) + content[start + 1 :]


@pytest.mark.parametrize("corrupt", [corrupt_value, corrupt_bytes, corrupt_digit])
def test_corrupt_file_is_rejected_or_is_a_valid_tree(path, corrupt):
    rng, n_rejected = Random(0), 0
    for seed in range(20):
        make_random_tree(seed, n_splits=3).save(path)
        content = path.read_bytes()
        for _ in range(20):
            path.write_bytes(corrupt(content, rng))
            try:
                tree = load(path)
            except ModelFileError:
                n_rejected += 1
                continue
            rows = make_probe_rows(tree, n_rows=20)
            assert tree.apply(convert_to_frame(tree, rows)).tolist() == [
                find_terminal_node(tree, row) for row in rows
            ]
            for export_tree in (export.to_sql, export.to_python, export.to_pmml):
                with suppress(ExportError):
                    assert export_tree(tree)
    assert 0 < n_rejected < 400


def test_load_imports_no_slow_library(path):
    make_threshold_stump(1.0).save(path)
    script = "import sys, mdltree; mdltree.load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert {"numba", "pandas", "sklearn", "scipy"}.isdisjoint(modules)
