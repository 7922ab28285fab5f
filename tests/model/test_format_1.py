"""Golden files of format 1, with their predictions. Never regenerate them."""

import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random

import pandas as pd
import pytest

from mdltree import export, load, read_table
from mdltree.cli import main
from mdltree.errors import MDLTreeError
from tests.model.test_model_file import corrupt_digit, corrupt_value

PROJECT_DIRECTORY = Path(__file__).parents[2]
GOLDEN_DIRECTORY = PROJECT_DIRECTORY / "tests/data/models/format-1"
TREES = ("mdl", "costs", "quinlan-rivest", "id3", "regression", "unsupervised")
IMPUTERS = ("imputer", "unsupervised")


@pytest.mark.parametrize("name", [*TREES, "imputer"])
def test_golden_file_round_trips(name, tmp_path):
    golden_path, resaved_path = GOLDEN_DIRECTORY / f"{name}.json", tmp_path / "resaved.json"
    load(golden_path).save(resaved_path)
    assert json.loads(resaved_path.read_bytes()) == json.loads(golden_path.read_bytes())


@pytest.mark.parametrize(
    ("command", "name"), [*(("predict", name) for name in TREES), *(("impute", name) for name in IMPUTERS)]
)
def test_golden_file_gives_its_recorded_output(command, name, tmp_path):
    output_path = tmp_path / "output.csv"
    assert (
        main(
            [
                command,
                str(GOLDEN_DIRECTORY / f"{name}.json"),
                str(GOLDEN_DIRECTORY / "rows.csv"),
                "-o",
                str(output_path),
            ]
        )
        == 0
    )
    expected = pd.read_csv(GOLDEN_DIRECTORY / f"{name}.{command}.csv")
    pd.testing.assert_frame_equal(pd.read_csv(output_path), expected, check_exact=True)


def impute_with_corrupt_files(name, path, n_files=400):
    rng, content, n_rejected = Random(0), (GOLDEN_DIRECTORY / f"{name}.json").read_bytes(), 0
    rows = read_table(GOLDEN_DIRECTORY / "rows.csv").head(6)
    for _ in range(n_files):
        Path(path).write_bytes(rng.choice([corrupt_value, corrupt_digit])(content, rng))
        try:
            model = load(path)
            assert model.impute(rows).shape[0] == len(rows)
            assert export.to_text(model)
        except MDLTreeError:
            n_rejected += 1
    assert 0 < n_rejected < n_files


@pytest.mark.parametrize("name", IMPUTERS)
def test_corrupt_file_is_rejected_or_imputes_within_array_bounds(name, tmp_path):
    """Without the JIT, a kernel that reads outside an array raises IndexError."""
    script = "import sys, tests.model.test_format_1 as this; this.impute_with_corrupt_files(*sys.argv[1:])"
    command = [sys.executable, "-c", script, name, tmp_path / "corrupt.json"]
    subprocess.run(command, cwd=PROJECT_DIRECTORY, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)


@pytest.mark.parametrize("resolution", ["x", 1e-320, -1, None, 10**400], ids=lambda value: str(value)[:6])
def test_invalid_resolution_is_rejected(resolution, tmp_path):
    content = json.loads((GOLDEN_DIRECTORY / "unsupervised.json").read_bytes())
    content["settings"]["step of age"] = resolution
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(MDLTreeError):
        load(tmp_path / "model.json")
