"""The user's parameters of an MDL fit, validated. None of them needs tuning."""

from dataclasses import dataclass
from math import inf
from numbers import Integral, Real

from mdltree.errors import MDLTreeError


@dataclass(frozen=True)
class Parameters:
    tree_weight: float = 1.0
    effort: float = 1.0
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_leaf: float = 1  # A number of rows, or below 1 a fraction of them.
    use_identifiers: bool = False

    def __post_init__(self) -> None:
        # NumPy scalars become Python scalars, so that the model file can store them.
        object.__setattr__(self, "use_identifiers", bool(self.use_identifiers))
        for name in ("tree_weight", "effort"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) < inf):
                raise MDLTreeError(f"{name} must be a finite number of at least 0; got {value!r}.")
            object.__setattr__(self, name, float(value))
        for name, minimum in (("max_depth", 0), ("max_leaf_nodes", 1), ("min_samples_leaf", 1)):
            value = getattr(self, name)
            if value is None and name != "min_samples_leaf":
                continue
            if name == "min_samples_leaf" and isinstance(value, Real) and 0 < float(value) < 1:
                object.__setattr__(self, name, float(value))
                continue
            if not (isinstance(value, Integral) and int(value) >= minimum):
                alternative = ", or a fraction between 0 and 1" if name == "min_samples_leaf" else ""
                raise MDLTreeError(
                    f"{name} must be an integer of at least {minimum}{alternative}; got {value!r}."
                )
            object.__setattr__(self, name, int(value))


class RankingParameters(Parameters):
    """The same parameters, for a tree that `RankingCriterion` fits."""
