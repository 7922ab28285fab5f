"""Seeded random trees, rows at their decision boundaries, and a reference implementation of routing.

tree = make_random_tree(seed)          # or make_chain_tree(2_000)
rows = make_probe_rows(tree, seed)     # dicts of Python scalars, with None for a missing value
assert tree.apply(convert_to_frame(tree, rows)).tolist() == [find_terminal_node(tree, row) for row in rows]
"""

import math
from datetime import datetime, timedelta
from itertools import pairwise
from random import Random

import pandas as pd

from mdltree.data.schema import Column, ColumnType
from mdltree.model.conditions import Above, AtMost, IsMissing, IsPresent, OneOf
from mdltree.model.nodes import Bits, Node, NodeBits, RunnerUp, Split
from mdltree.model.outcomes import ClassOutcome, NumericOutcome
from mdltree.model.tree import ROOT, Task, Tree

RANDOM_TASKS = (Task.CLASSIFICATION, Task.REGRESSION, Task.UNSUPERVISED)
PLAIN_TEXTS = ("age", "job", "city", "size", "colour", "income", "region", "plan", "kind", "day", "hue", "id")
EDGE_CASE_TEXTS = (
    *("it's", 'say "hi"', "a,b", "two\nlines", "tab\there", "<script>alert(1)</script>", "-- no", "=SUM(A1)"),
    *("back\\slash\\", "100%s {x} $1 ?", "/* ; */", '"""', " padded ", "naïve 木 🌳", "&amp; ]]>", "a.b"),
    *("prediction", "leaf", "select", "NULL", "nan", "1", "probability_1", "long" * 20),
)
NUMBERS = (
    *(0.0, 0.1, -0.3, 2.5, 30.0, 0.00002, 1e-7, 0.1 + 0.2, 16_777_217.0, 20_000_000.5, 2.0**53, -1234.5678),
    *(1e22, 1e308, -1e308, 1e-310, 5e-324, math.inf, -math.inf),
)
TIMESTAMPS = (
    datetime(2024, 2, 29),
    datetime(2021, 6, 1, 12),
    datetime(2021, 6, 1, 8, 30, 15),
    datetime(1999, 12, 31, 23, 59, 59, 500_000),
    datetime(1969, 7, 20, 20, 17, 40, 1),
    datetime(1900, 1, 1),
)
CATEGORIES_BY_TYPE = {
    bool: (False, True),
    int: (-7, 0, 1, 2, 3, 10, 2**40),
    float: (-1.5, 0.1, 0.5, 2.0, 1e-7, 1e22),
}
UNSEEN_CATEGORY_BY_TYPE = {str: "never seen", int: 99, float: 0.25}


def make_random_tree(seed, task=None, n_splits=None, edge_cases=True):
    """Return any valid tree. With `edge_cases=False`, it has only plain names and numbers."""
    generator = _TreeGenerator(seed, task, edge_cases)
    rng = generator.rng
    if n_splits is None:
        n_splits = rng.choice((0, 1, 3, 6, 12, 25))
    conditions, children = {}, {ROOT: ()}
    for _ in range(n_splits):
        parent = rng.choice([node_id for node_id, child_ids in children.items() if not child_ids])
        conditions[parent] = generator.draw_conditions(rng.choice(generator.columns))
        children[parent] = range(len(children), len(children) + len(conditions[parent]))
        children |= dict.fromkeys(children[parent], ())
    return generator.build_tree(conditions, children)


def make_chain_tree(depth, seed=0, task=Task.CLASSIFICATION):
    """Return a tree in which each split has one leaf child, at either end of one numeric column's range."""
    generator = _TreeGenerator(seed, task, edge_cases=False)
    name = next(column.name for column in generator.columns if column.kind is ColumnType.NUMBER)
    conditions, children, parent = {}, {}, ROOT
    for level in range(depth):
        continues_above = generator.rng.random() < 0.5
        threshold = level - depth + 0.5 if continues_above else depth - level - 0.5
        conditions[parent] = (
            AtMost(name, threshold, or_missing=not continues_above),
            Above(name, threshold, or_missing=continues_above),
        )
        children[parent] = (2 * level + 1, 2 * level + 2)
        parent = children[parent][continues_above]
    return generator.build_tree(conditions, children)


def list_probe_values(tree, column):
    """Return missing values, and the values at and next to each of the tree's boundaries in `column`."""
    if column.is_categorical:
        category_type = type(column.levels[0]) if column.levels else str
        unseen = [UNSEEN_CATEGORY_BY_TYPE[category_type]] if category_type in UNSEEN_CATEGORY_BY_TYPE else []
        if category_type is str:
            unseen.append("")
            for category in column.levels[:3]:
                unseen += [category.swapcase(), category + " "]
        return [None, *column.levels, *(alias for alias, _ in column.spellings), *unseen]
    splits = [node.split for node in tree.nodes.values() if node.split and node.split.column == column.name]
    thresholds = sorted({split.threshold for split in splits} - {None})
    if column.kind is ColumnType.DATE:
        offsets = [timedelta(microseconds=n * sign) for n in (1, 10**6, 86_400 * 10**6) for sign in (1, -1)]
        neighbors = [threshold + offset for threshold in thresholds for offset in offsets]
        midnights = [datetime(threshold.year, threshold.month, threshold.day) for threshold in thresholds]
        return [None, datetime(2000, 1, 1), *thresholds, *neighbors, *midnights]
    neighbors = [
        math.nextafter(threshold, direction)
        for threshold in thresholds
        for direction in (-math.inf, math.inf)
    ]
    return [None, math.nan, math.inf, -math.inf, -0.0, *thresholds, *neighbors]


def make_probe_rows(tree, seed=0, n_rows=200):
    """Return dicts with a random probe value for every column of the tree."""
    rng = Random(seed)
    values = {column.name: list_probe_values(tree, column) for column in tree.columns}
    return [{name: rng.choice(choices) for name, choices in values.items()} for _ in range(n_rows)]


def convert_to_frame(tree, rows):
    """Return `rows` as a pandas frame."""
    dtypes = {ColumnType.NUMBER: "float64", ColumnType.DATE: "datetime64[us]"}
    return pd.DataFrame(
        {
            column.name: pd.Series([row[column.name] for row in rows], dtype=dtypes.get(column.kind, object))
            for column in tree.columns
        }
    )


def find_terminal_node(tree, row):
    """Return the id of the node where `row` terminates, using none of the model's methods."""
    aliases = {column.name: dict(column.spellings) for column in tree.columns}
    node_id = ROOT
    while split := tree.nodes[node_id].split:
        name = split.conditions[0].column
        value = aliases[name].get(row[name], row[name])
        matches = [
            index for index, condition in enumerate(split.conditions) if evaluate_condition(condition, value)
        ]
        (branch_index,) = matches or [split.otherwise]
        if branch_index is None:
            break
        node_id = split.children[branch_index]
    return node_id


def evaluate_condition(condition, value):
    """The reference definition of a condition. None and NaN are missing."""
    if value is None or value != value:
        return isinstance(condition, IsMissing) or getattr(condition, "or_missing", False)
    match condition:
        case AtMost(threshold=threshold):
            return value <= threshold
        case Above(threshold=threshold):
            return value > threshold
        case OneOf(levels=categories):
            return value in categories
    return isinstance(condition, IsPresent)


class _TreeGenerator:
    def __init__(self, seed, task, edge_cases):
        self.rng = rng = Random(seed)
        self.task = Task(task or rng.choice(RANDOM_TASKS))
        self.texts = PLAIN_TEXTS + EDGE_CASE_TEXTS if edge_cases else PLAIN_TEXTS
        self.numbers = NUMBERS if edge_cases else NUMBERS[:6]
        self.is_multiway = rng.random() < 0.3
        column_types = [*ColumnType, ColumnType.NUMBER, ColumnType.CATEGORY, ColumnType.CATEGORY]
        target_name, *names = rng.sample(self.texts, len(column_types) + 1)
        self.columns = tuple(map(self.draw_column, names, column_types))
        self.targets = {
            Task.CLASSIFICATION: (self.draw_column(target_name, ColumnType.CATEGORY),),
            Task.REGRESSION: (Column(target_name, ColumnType.NUMBER),),
            Task.UNSUPERVISED: tuple(column for column in self.columns if column.kind is not ColumnType.DATE),
        }[self.task]

    def draw_column(self, name, column_type):
        rng = self.rng
        missing_count = rng.choice((0, 3))
        if column_type in (ColumnType.NUMBER, ColumnType.DATE):
            return Column(name, column_type, missing_count=missing_count)
        category_type = rng.choice((str, str, str, bool, int, float))
        candidates = CATEGORIES_BY_TYPE.get(category_type, self.texts)
        categories = rng.sample(candidates, rng.randint(2, min(6, len(candidates))))
        aliases = [
            (f" {category.upper()}", category)
            for category in categories
            if category_type is str and rng.random() < 0.3
        ]
        if column_type is ColumnType.CATEGORY:
            categories.sort()
        return Column(
            name, column_type, tuple(categories), tuple(sorted(aliases)), missing_count=missing_count
        )

    def draw_conditions(self, column):
        rng, name = self.rng, column.name
        if rng.random() < 0.12:
            return tuple(rng.sample([IsMissing(name), IsPresent(name)], 2))
        if column.is_categorical:
            branches = [(OneOf, frozenset(group)) for group in self.draw_category_groups(column)]
        else:
            threshold = rng.choice(TIMESTAMPS if column.kind is ColumnType.DATE else self.numbers)
            branches = [(AtMost, threshold), (Above, threshold)]
        # Missing values join a branch, get a separate branch, or match no condition.
        missing_index = rng.randrange(len(branches) + 2)
        conditions = [
            condition_type(name, operand, or_missing=index == missing_index)
            for index, (condition_type, operand) in enumerate(branches)
        ]
        if missing_index == len(branches):
            conditions.append(IsMissing(name))
        return tuple(conditions)

    def draw_category_groups(self, column):
        rng, categories = self.rng, list(column.levels)
        if column.kind is ColumnType.CATEGORY:
            rng.shuffle(categories)
        categories = categories[: rng.randint(2, len(categories))]
        boundaries = rng.sample(range(1, len(categories)), rng.choice((1, len(categories) - 1)))
        return [categories[start:stop] for start, stop in pairwise([0, *sorted(boundaries), len(categories)])]

    def build_tree(self, conditions, children):
        """Return the tree with depth-first ids, in which each node's counts are the sum of its children's."""
        rng, order, stack = self.rng, [], [ROOT]
        while stack:
            order.append(stack.pop())
            stack += reversed(children.get(order[-1], ()))
        new_ids = {old_id: new_id for new_id, old_id in enumerate(order)}
        nodes = {}
        for old_id in reversed(order):
            child_ids = tuple(new_ids[child] for child in children.get(old_id, ()))
            child_nodes = [nodes[child] for child in child_ids]
            n_rows = sum(node.n_rows for node in child_nodes) or float(rng.randint(1, 60))
            outcomes = tuple(
                self.draw_outcome(target, n_rows, [node.outcomes[index] for node in child_nodes])
                for index, target in enumerate(self.targets)
            )
            if child_ids:
                default_index = None if self.is_multiway else rng.randrange(len(child_ids))
                split = Split(conditions[old_id], child_ids, default_index, rng.gauss(20, 15))
                bits = NodeBits(1.0, math.log2(len(self.columns)), rng.uniform(0, 6))
                nodes[new_ids[old_id]] = Node(n_rows, outcomes, split, bits, self.draw_runner_up())
            else:
                nodes[new_ids[old_id]] = Node(n_rows, outcomes, bits=NodeBits(1.0, data=rng.uniform(0, 30)))
        total_bits = math.fsum(bits for node in nodes.values() for bits in node.bits)
        data_bits = math.fsum(node.bits.data for node in nodes.values())
        return Tree(
            self.task,
            rng.choice(("id3", "quinlan-rivest")) if self.is_multiway else "mdl",
            self.columns,
            self.targets,
            dict(sorted(nodes.items())),
            Bits(total_bits - data_bits, data_bits, total_bits + 10 * len(conditions)),
            {"tree_weight": 1.0, "max_depth": None, "effort": 1},
        )

    def draw_runner_up(self):
        condition = self.draw_conditions(self.rng.choice(self.columns))[0]
        saved_bits = self.rng.gauss(0, 5)
        return self.rng.choice(
            (None, RunnerUp(condition.column, saved_bits, self.rng.choice((None, condition))))
        )

    def draw_outcome(self, target, n_rows, child_outcomes):
        if not target.is_categorical:
            value, deviation = self.rng.choice((self.rng.gauss(50, 30), 7.0)), self.rng.uniform(0, 9)
            return NumericOutcome(value, value - 2 * deviation, value + 2 * deviation, deviation)
        n_classes = len(target.levels)
        if child_outcomes:
            counts = tuple(map(sum, zip(*(outcome.counts for outcome in child_outcomes), strict=True)))
        else:
            labels = self.rng.choices(range(n_classes), k=int(n_rows))
            counts = tuple(float(labels.count(index)) for index in range(n_classes))
        probabilities = tuple((count + 0.5) / (n_rows + n_classes / 2) for count in counts)
        return ClassOutcome(counts, probabilities, counts.index(max(counts)))
