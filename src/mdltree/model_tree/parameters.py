"""The user's parameters of a model tree, validated."""

from dataclasses import dataclass
from numbers import Integral
from typing import override

from mdltree.errors import MDLTreeError
from mdltree.learner.parameters import Parameters


@dataclass(frozen=True)
class ModelTreeParameters(Parameters):
    max_terms: int | None = None

    @override
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_terms is not None:
            if not (isinstance(self.max_terms, Integral) and self.max_terms >= 0):
                raise MDLTreeError(f"max_terms must be an integer of at least 0; got {self.max_terms!r}.")
            object.__setattr__(self, "max_terms", int(self.max_terms))
