"""`tree.bits` is the length of a real message: a range coder writes it, and reads it back.

The encoder and the decoder run the same procedure. The decoder has only the features.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mdltree import MDLTreeClassifier

constriction = pytest.importorskip("constriction")

PRIORS = [0.6, 0.2, 2.0, 6.0]


def build_symbol_model(weights):
    return constriction.stream.model.Categorical(np.array(weights, float) / np.sum(weights), perfect=False)


class Encoder:
    def __init__(self, tree, X, y):
        self.tree, self.y, self.stream = tree, y, constriction.stream.queue.RangeEncoder()
        self.leaf_ids = tree.apply(X)

    def code_symbol(self, weights, get_symbol):
        symbol = int(get_symbol(self))
        if len(weights) > 1:
            self.stream.encode(symbol, build_symbol_model(weights))
        return symbol

    def get_split(self, node):
        return self.tree.nodes[node].split

    def goes_left(self, node, rows):
        return self.leaf_ids[rows] < self.get_split(node).children[1]


class Decoder:
    def __init__(self, words):
        self.stream = constriction.stream.queue.RangeDecoder(words)

    def code_symbol(self, weights, _get_symbol):
        return int(self.stream.decode(build_symbol_model(weights))) if len(weights) > 1 else 0


def code_threshold_split(coder, node, rows, values, is_quantized):
    """A quantized feature encodes its threshold as the rank of a row, and any other as a value."""
    missing = np.isnan(values)
    sorted_values = np.sort(values[~missing]) if is_quantized else np.unique(values[~missing])

    def get_threshold_symbol(encoder):
        left = encoder.goes_left(node, rows)
        if not left[~missing].any():
            return 2 * len(sorted_values) - 2
        return (
            np.searchsorted(sorted_values, values[left & ~missing].max())
            + (len(sorted_values) - 1) * left[missing].any()
        )

    symbol = coder.code_symbol(
        [1] * (2 * len(sorted_values) - 1 if missing.any() else len(sorted_values) - 1), get_threshold_symbol
    )
    if symbol == 2 * len(sorted_values) - 2:
        return missing
    missing_left, position = divmod(symbol, len(sorted_values) - 1)
    return (values <= sorted_values[position]) | (missing & bool(missing_left))


def code_set_split(coder, node, rows, values):
    """Code the smaller set's size, then its members. In a tie, it is the set without the last category."""
    categories = sorted(set(values))

    def get_smaller_set(encoder):
        left = set(values[encoder.goes_left(node, rows)])
        return min(left, set(categories) - left, key=lambda side: (len(side), categories[-1] in side))

    set_size = 1 + coder.code_symbol(
        [1] * (len(categories) // 2), lambda encoder: len(get_smaller_set(encoder)) - 1
    )
    candidates, chosen = categories[:-1] if 2 * set_size == len(categories) else categories, []
    for position, category in enumerate(candidates):
        n_more, n_left = set_size - len(chosen), len(candidates) - position
        if n_more == n_left or (
            n_more
            and coder.code_symbol(
                [n_left - n_more, n_more], lambda s, category=category: category in get_smaller_set(s)
            )
        ):
            chosen.append(category)
    return np.isin(values, chosen)


def code_classes(coder, X, n_classes):
    """Encode or decode the classes. Return them, and each leaf's rows."""
    columns = {
        name: X[name].to_numpy(float) if X[name].dtype.kind in "if" else X[name].fillna("").to_numpy(object)
        for name in X
    }
    a = PRIORS[
        coder.code_symbol([1] * 4, lambda encoder: PRIORS.index(encoder.tree.parameters["leaf_prior"]))
    ]
    classes, leaves, stack = np.empty(len(X), int), [], [(0, np.arange(len(X)))]
    while stack:
        node, rows = stack.pop()  # Only the encoder knows what `node` stands for.
        if not coder.code_symbol([1, 1], lambda encoder, node=node: encoder.get_split(node) is not None):
            counts = np.full(n_classes, a / n_classes)
            for row in rows:
                classes[row] = coder.code_symbol(counts, lambda encoder, row=row: encoder.y[row])
                counts[classes[row]] += 1
            leaves.append(rows.tolist())
            continue
        varying = [name for name in X if len(pd.unique(columns[name][rows])) > 1]
        name = varying[
            coder.code_symbol(
                [1] * len(varying), lambda s, node=node, v=varying: v.index(s.get_split(node).column)
            )
        ]
        values = columns[name][rows]
        if values.dtype == object:
            side = code_set_split(coder, node, rows, values)
        else:
            side = code_threshold_split(coder, node, rows, values, X[name].nunique() > 255)
        for child_rows in (rows[side], rows[~side]):
            child = (
                coder.get_split(node).children[not coder.goes_left(node, child_rows)[0]]
                if isinstance(coder, Encoder)
                else None
            )
            stack.append((child, child_rows))
    return classes, leaves


def read_penguins():
    frame = pd.read_csv(Path(__file__).parents[2] / "examples/penguins.csv")
    return frame.drop(columns="species"), pd.factorize(frame.species, sort=True)[0]


def make_synthetic_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "a": rng.normal(size=6000),
            "b": rng.integers(30, size=6000),
            "c": rng.choice(list("pqrstuvwxy"), 6000),
        }
    )
    y = (X.a * 2 + X.b // 6 + X.c.map(ord) % 3).astype(int) % 5
    return X.mask(rng.random(X.shape) < 0.03), y.to_numpy()


@pytest.mark.parametrize("table", [read_penguins, make_synthetic_table])
def test_a_range_coder_encodes_the_classes_in_the_stated_bits(table):
    X, y = table()
    tree = MDLTreeClassifier().fit(X, y).tree_
    encoder = Encoder(tree, X, y)
    code_classes(encoder, X, len(tree.classes))
    words = encoder.stream.get_compressed()
    classes, leaves = code_classes(Decoder(words), X, len(tree.classes))
    assert (classes == y).all()
    assert sorted(leaves) == sorted(np.flatnonzero(encoder.leaf_ids == leaf).tolist() for leaf in tree.leaves)
    assert abs(32 * len(words) - tree.bits.total) <= 0.002 * tree.bits.total + 64
