"""The fields of a fitted tree, and the structure that is derived from them.

Prediction, text and encoding take a `BaseTree`, so that `Tree` can import them without a cycle.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from functools import cached_property
from math import isfinite
from typing import Any, Self

from mdltree.data.schema import Category, Column
from mdltree.errors import MDLTreeError
from mdltree.model.histograms import Histogram
from mdltree.model.intervals import Interval
from mdltree.model.nodes import ROOT, Bits, Node
from mdltree.model.outcomes import Outcome
from mdltree.model.terms import LinearTerm


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    UNSUPERVISED = "unsupervised"
    POISSON = "poisson"
    SURVIVAL = "survival"

    @property
    def has_events(self) -> bool:
        """Whether the rows have two target columns, as in `data.events`."""
        return self in (Task.POISSON, Task.SURVIVAL)


@dataclass(frozen=True, repr=False, eq=False)
class BaseTree:
    task: Task
    method: str  # "mdl", "model-tree", "quinlan-rivest" or "id3".
    columns: tuple[Column, ...]  # Every input column, whether or not a split uses it.
    targets: tuple[Column, ...]  # One column, or every modeled column of an unsupervised tree.
    nodes: Mapping[int, Node]  # By id, in depth-first order from ROOT, so parents precede children.
    bits: Bits
    parameters: Mapping[str, Category | None] = field(default_factory=dict)
    costs: tuple[tuple[float, ...], ...] | None = None  # costs[true class][predicted class]
    histograms: tuple[Histogram, ...] = ()  # Of a model tree's training rows.

    @classmethod
    def from_tree(cls, tree: BaseTree) -> Self:
        """Return an instance of this class with the fields of `tree`."""
        return cls(**tree.__getstate__())

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields without the cached properties."""
        return {tree_field.name: getattr(self, tree_field.name) for tree_field in fields(self)}

    def __eq__(self, other: object) -> bool:
        # Subclasses add only methods, so the class does not take part in the comparison.
        if not isinstance(other, BaseTree):
            return NotImplemented
        return self.__getstate__() == other.__getstate__()

    @property
    def is_supervised(self) -> bool:
        return self.task is not Task.UNSUPERVISED

    @property
    def predicts_numbers(self) -> bool:
        return self.is_supervised and self.task is not Task.CLASSIFICATION

    @property
    def target(self) -> Column:
        return self.targets[0]

    def get_event_roles(self, target: Any, exposure: Any, event: Any) -> tuple[Any, Any, Any]:
        """Return the three roles of new data. Each one that is None defaults to its training column."""
        target = self.target.name if target is None else target
        if event is None and isinstance(target, str):  # Otherwise `target` includes the events.
            event = self.parameters.get("event")
        return target, self.parameters.get("exposure") if exposure is None else exposure, event

    @property
    def classes(self) -> tuple[Category, ...]:
        """Empty unless the task is classification."""
        return self.target.levels if self.task is Task.CLASSIFICATION else ()

    @property
    def root(self) -> Node:
        return self.nodes[ROOT]

    @cached_property
    def leaves(self) -> tuple[int, ...]:
        return tuple(node_id for node_id, node in self.nodes.items() if node.split is None)

    @property
    def n_leaves(self) -> int:
        return len(self.leaves)

    @property
    def is_model_tree(self) -> bool:
        """Whether a row's prediction comes from the node models on its path, and not from an outcome."""
        return self.root.model is not None

    @property
    def n_scores(self) -> int:
        """The length of the intercepts and the coefficients of a model tree."""
        return len(self.classes) if len(self.classes) > 2 else 1

    @property
    def n_terms(self) -> int:
        """The number of splits, linear terms and step terms."""
        return sum(len(node.terms) + (node.split is not None) for node in self.nodes.values())

    @property
    def n_coefficients(self) -> int:
        """The number of non-zero coefficients and intercepts. A plain tree has a leaf's free parameters."""
        if not self.is_model_tree:
            return self.n_leaves * sum(max(len(target.levels) - 1, 1) for target in self.targets)
        return sum(
            coefficient != 0
            for node in self.nodes.values()
            if node.model
            for coefficients in (node.model.intercepts, *(term.coefficients for term in node.terms))
            for coefficient in coefficients
        )

    @cached_property
    def terminal_nodes(self) -> tuple[int, ...]:
        """The ids of the nodes where a row can terminate: leaves, and splits without a default branch."""
        return tuple(
            node_id
            for node_id, node in self.nodes.items()
            if node.split is None or node.split.otherwise is None
        )

    @cached_property
    def parents(self) -> dict[int, int]:
        return {
            child: node_id
            for node_id, node in self.nodes.items()
            if node.split
            for child in node.split.children
        }

    @cached_property
    def depths(self) -> dict[int, int]:
        depths = {ROOT: 0}
        for child, parent in self.parents.items():
            depths[child] = depths[parent] + 1
        return depths

    @property
    def depth(self) -> int:
        return max(self.depths.values())

    @cached_property
    def schema(self) -> dict[str, Column]:
        """The input columns by name."""
        return {column.name: column for column in self.columns}

    @cached_property
    def tested_columns(self) -> tuple[Column, ...]:
        """The input columns that some split or term uses, each with its `max_threshold`."""
        used_names = {node.split.column for node in self.nodes.values() if node.split}
        used_names.update(term.column for node in self.nodes.values() for term in node.terms)
        maximums = dict.fromkeys(used_names, 0.0)
        for node in self.nodes.values():
            bounds = [(node.split.column, node.split.threshold)] if node.split else []
            for term in node.terms:
                bound = (
                    term.high if isinstance(term, LinearTerm) else getattr(term.condition, "threshold", None)
                )
                bounds.append((term.column, bound))
            for name, bound in bounds:
                if isinstance(bound, float) and isfinite(bound):
                    maximums[name] = max(maximums[name], abs(bound))
        used_columns = (column for column in self.columns if column.name in used_names)
        return tuple(replace(column, max_threshold=maximums[column.name]) for column in used_columns)

    def iter_ancestors(self, node_id: int) -> Iterator[int]:
        """Yield the ids of a node's ancestors, from its parent to the root."""
        while node_id != ROOT:
            node_id = self.parents[node_id]
            yield node_id

    @property
    def null_prediction(self) -> Category:
        """The prediction of the null model, a single leaf with no terms. The tree must be supervised."""
        return self.root.outcome.get_prediction(self.target)

    def _get_constant_outcome(self, node_id: int) -> Outcome:
        if self.is_model_tree:
            raise MDLTreeError(
                "This needs one prediction for each node, but in a model tree each row has its own. "
                "Use predict, or a tree that was fitted with another method."
            )
        return self.nodes[node_id].outcome

    def get_prediction(self, node_id: int) -> Category:
        """Return a node's class or number, or in an unsupervised tree `node_id` itself."""
        if self.task is Task.UNSUPERVISED:
            return node_id
        return self._get_constant_outcome(node_id).get_prediction(self.target)

    def get_probabilities(self, node_id: int) -> tuple[float, ...]:
        """Return a node's probability of each of `classes`."""
        return self._get_constant_outcome(node_id).probabilities if self.is_supervised else ()

    def get_class_counts(self, node_id: int) -> tuple[float, ...]:
        """Return a node's weighted number of training rows in each of `classes`."""
        return self.nodes[node_id].outcome.counts if self.is_supervised else ()

    def compute_interval(self, node_id: int) -> Interval | None:
        """Return the interval of a node's outcome, or None in an unsupervised tree."""
        return self._get_constant_outcome(node_id).compute_interval() if self.is_supervised else None

    def decision_view(self) -> Self:
        """Return a tree with the same predictions, in which each subtree with one prediction is a leaf.

        Nodes keep their ids, and `bits` still describes the full tree. A model tree is returned unchanged.
        """
        if self.is_model_tree:
            return self
        subtree_predictions: dict[int, set[Category]] = {}
        for node_id, node in reversed(list(self.nodes.items())):
            predictions = set()
            if node.split is None or node.split.otherwise is None:
                predictions.add(self.get_prediction(node_id))
            if node.split:
                predictions.update(*(subtree_predictions[child] for child in node.split.children))
            # Two predictions are enough to show that a subtree is not constant.
            subtree_predictions[node_id] = set(list(predictions)[:2])

        nodes = {}
        for node_id, node in self.nodes.items():
            if node_id != ROOT and len(subtree_predictions[self.parents[node_id]]) == 1:
                continue
            if node.split and len(subtree_predictions[node_id]) == 1:
                (prediction,) = subtree_predictions[node_id]
                outcome = node.outcome.replace_prediction(self.target, prediction)
                node = node._replace(outcomes=(outcome,), split=None, runner_up=None)
            nodes[node_id] = node
        return replace(self, nodes=nodes)
