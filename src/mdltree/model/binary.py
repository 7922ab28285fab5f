"""The positive class of a two-class tree. It is recorded in `tree.parameters`."""

from dataclasses import replace

from mdltree.data.schema import Category, Column
from mdltree.errors import MDLTreeError
from mdltree.model.base_tree import BaseTree
from mdltree.model.formatting import format_name, format_quantity, join_items


def find_positive_class(target: Column, pos_label: Category | None) -> int:
    """Return the index of `pos_label` among the two classes of `target`. The default is the second."""
    if len(target.levels) != 2:
        n_classes = format_quantity(len(target.levels), "class", "classes")
        raise MDLTreeError(
            f"pos_label and min_recall require a target with 2 classes; {target.name!r} has {n_classes}."
        )
    if pos_label is None:
        return 1
    if pos_label not in target.category_indices:
        classes = join_items([format_name(level) for level in target.levels], "and")
        raise MDLTreeError(f"pos_label={pos_label!r} is not a class. The classes are {classes}.")
    return target.category_indices[pos_label]


def get_positive_class(tree: BaseTree) -> int:
    """Return the index of the class that the constraints of a two-class tree refer to."""
    return find_positive_class(tree.target, tree.parameters.get("pos_label"))


def set_pos_label[T: BaseTree](tree: T, pos_label: Category | None) -> T:
    """Return the tree whose output refers to `pos_label`, unless that is None. Predictions do not change."""
    if pos_label is None:
        return tree
    level = tree.classes[find_positive_class(tree.target, pos_label)]
    if "min_recall" in tree.parameters and level != tree.classes[get_positive_class(tree)]:
        raise MDLTreeError(
            f"The tree's min_recall refers to the other class. Remove pos_label={pos_label!r}."
        )
    return replace(tree, parameters={**tree.parameters, "pos_label": level})
