"""Loading a model file of any kind."""

from collections.abc import Callable

from mdltree.imputation.imputer import Imputer
from mdltree.model.decoding import decode_tree
from mdltree.model.json_values import Json
from mdltree.model.model_file import read_model
from mdltree.model.tree import Tree
from mdltree.runtime.atomic_write import FilePath
from mdltree.unsupervised.tree import MixtureTree


def load(path: FilePath) -> Tree | Imputer:
    """Return the tree or imputer in a model file. The file is validated, and nothing in it is executed."""
    return read_model(path, _DECODERS)


def _decode_any_tree(document: Json) -> Tree:
    tree = decode_tree(document)
    return tree if tree.is_supervised else MixtureTree.from_tree(tree)


_DECODERS: dict[str, Callable[[Json], Tree | Imputer]] = {
    "tree": _decode_any_tree,
    "imputer": Imputer.from_json,
}
