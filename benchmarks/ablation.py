"""Run the accuracy benchmark with one component of the MDL learner disabled at a time.

    python benchmarks/ablation.py DATA_DIRECTORY

The learner has no options for these, so each run patches one line in a temporary copy of the package.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import mdltree


class Patch(NamedTuple):
    filename: str  # Relative to mdltree/learner.
    old: str
    new: str


ABLATIONS = {
    "none": None,
    "lookahead": Patch("context.py", "LOOKAHEAD_BUDGET = 4e6", "LOOKAHEAD_BUDGET = 0"),
    "growth below non-improving splits": Patch(
        "splitter.py", "MAX_NON_IMPROVING_DEPTH = 3", "MAX_NON_IMPROVING_DEPTH = 1"
    ),
    "marginalization over thresholds": Patch(
        "candidates.py",
        "max_bits + math.log2(mass) if mass > 1 else max_bits",
        "candidate.penalized_gain_bits if best_bits < candidate.penalized_gain_bits else best_bits",
    ),
    "marginalization over features": Patch("splitter.py", " - math.log2(n_equivalent)", ""),
    "shorter codes for thresholds in wide gaps": Patch(
        "candidates.py",
        "edge_bits - LOG2_TABLE[gap if gap < max_gap else max_gap]",
        "compute_log2(n_bins - 1 - has_missing) + has_missing",
    ),
    "leaf code restricted to the node's classes": Patch(
        "criteria/classification.py", "n_classes += support[stop] > 0", "n_classes += 1"
    ),
    "selection of the Dirichlet concentration": Patch(
        "criteria/classification.py", "(0.6, 0.2, 2.0, 6.0)", "(0.6,)"
    ),
    "margin penalty": Patch("criteria/classification.py", "math.log2(max(n_rows, 1)) / 2", "0"),
    "feature reuse bonus": Patch("splitter.py", "REUSE_BONUS_BITS = 1.0", "REUSE_BONUS_BITS = 0.0"),
    "smoothing by the split's code length": Patch(
        "criteria/classification.py", "split_bits[parents]", "np.full(len(parents), 7.0)"
    ),
}


def apply_patch(package_directory, patch):
    path = package_directory / "learner" / patch.filename
    source = path.read_text()
    if source.count(patch.old) != 1:
        sys.exit(f"Expected exactly one occurrence of {patch.old!r} in learner/{patch.filename}.")
    path.write_text(source.replace(patch.old, patch.new))


def run_ablation(data_directory, patch):
    """Return the error, decision view leaf count, leaf count and Brier score, as text."""
    with tempfile.TemporaryDirectory() as directory:
        package_directory = Path(directory, "mdltree")
        shutil.copytree(Path(mdltree.__file__).parent, package_directory)
        if patch:
            apply_patch(package_directory, patch)
        environment = os.environ | {"PYTHONPATH": directory, "NUMBA_CACHE_DIR": str(Path(directory, "cache"))}
        command = [sys.executable, Path(__file__).with_name("accuracy.py"), data_directory, "--only", "mdl"]
        summary_line = subprocess.check_output(command, env=environment, text=True).splitlines()[2]
    return summary_line.split()[1:5]


def main(data_directory):
    print("| disabled component | error % | leaves | all leaves | Brier |")
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        results = pool.map(partial(run_ablation, data_directory), ABLATIONS.values())
        for component, metrics in zip(ABLATIONS, results, strict=True):
            print("|", " | ".join([component, *metrics]), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
