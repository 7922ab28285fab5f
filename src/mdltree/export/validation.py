"""Checks that raise `ExportError` for a model, or a value in it, that a format cannot represent."""

import re
from typing import Any

from mdltree.errors import ExportError, MDLTreeError
from mdltree.export.input_types import has_large_integer_categories
from mdltree.model.tree import Tree, get_fitted_tree


def get_exported_tree(model: Any) -> Tree:
    """Return the tree of a `Tree` or a fitted estimator. Any other model raises `ExportError`."""
    try:
        return get_fitted_tree(model)
    except MDLTreeError as error:
        raise ExportError(str(error)) from None


def reject_characters(tree: Tree, character_class: str, format_name: str) -> None:
    """Reject a name or category with a lone surrogate, or a character of the regex `character_class`."""
    forbidden = re.compile(f"[{character_class}\ud800-\udfff]")
    targets = tree.targets if tree.is_supervised else ()
    for column in (*tree.tested_columns, *targets):
        for text in (column.name, *column.category_indices):
            if isinstance(text, str) and (match := forbidden.search(text)):
                raise ExportError(
                    f"{format_name} cannot represent the character {match[0]!r} in {text!r} "
                    f"(column {column.name!r}). Remove it from the data and fit again, or export to Python."
                )


def reject_large_integer_categories(tree: Tree, format_name: str) -> None:
    targets = tree.targets if tree.classes else ()
    for column in (*tree.tested_columns, *targets):
        if has_large_integer_categories(column):
            raise ExportError(
                f"{format_name} cannot distinguish the categories of {column.name!r}, which are integers "
                "above 2^53. Convert them to text and fit again, or export to SQL or Python."
            )
