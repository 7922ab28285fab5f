"""Write a saved tree in another format. SQL, Python, ONNX and PMML give the same predictions as `predict`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import PurePath

from mdltree import export
from mdltree.cli.files import MODEL_HELP, check_output_paths, load_tree, write_document
from mdltree.cli.options import get_specified_options, reject_options
from mdltree.errors import MDLTreeError
from mdltree.export.sql_dialects import DIALECTS
from mdltree.export.svg.render import DEFAULT_MAX_LEAVES

USAGE = "mdltree export MODEL --to FORMAT [-o FILE]"

# Each format is written by `mdltree.export.to_<format>`.
_FORMAT_EXTENSIONS = {
    "sql": ".sql",
    "python": ".py",
    "onnx": ".onnx",
    "pmml": ".pmml",
    "html": ".html",
    "svg": ".svg",
    "png": ".png",
    "dot": ".dot",
    "text": ".txt",
    "rules": None,
}
_FORMAT_NAMES = ", ".join(_FORMAT_EXTENSIONS)
_FORMAT_OPTIONS = {
    "sql": ("dialect", "table", "keep"),
    "onnx": ("missing_text",),
    "svg": ("layout", "max_leaves"),
    "png": ("layout", "max_leaves", "scale"),
}
_VIEW_FORMATS = ("svg", "png", "dot", "text", "rules")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=MODEL_HELP)
    add(
        "--to",
        choices=_FORMAT_EXTENSIONS,
        metavar="FORMAT",
        help=f"{_FORMAT_NAMES} (default: inferred from the extension of FILE)",
    )
    add("-o", "--output", metavar="FILE", help="(default: standard output)")
    add(
        "--decision-view",
        action="store_true",
        help=f"collapse subtrees with a single prediction; for {', '.join(_VIEW_FORMATS)}",
    )
    add = parser.add_argument_group("with --to svg or png").add_argument
    add("--layout", choices=DEFAULT_MAX_LEAVES, help="(default: left-right)")
    add(
        "--max-leaves", type=int, metavar="N", help="collapse subtrees beyond N (default: 64, or 16 top-down)"
    )
    add("--scale", type=float, metavar="FACTOR", help="the resolution of a PNG image (default: 2)")
    add = parser.add_argument_group("with --to sql").add_argument
    add("--dialect", choices=DIALECTS, metavar="NAME", help=f"{', '.join(DIALECTS)} (default: duckdb)")
    add("--table", metavar="NAME", help="the table to score, or schema.table (default: t)")
    add("--keep", action="append", metavar="COLUMN", help="pass only this column through; may be repeated")
    add = parser.add_argument_group("with --to onnx").add_argument
    add("--missing-text", metavar="TEXT", help="the string that stands for a missing value in a text input")


def run_command(arguments: Namespace) -> None:
    output_format = arguments.to or _infer_format(arguments.output)
    option_names = _FORMAT_OPTIONS.get(output_format, ())
    other_names = [name for names in _FORMAT_OPTIONS.values() for name in names if name not in option_names]
    reject_options(arguments, other_names, context=f"--to {output_format}")
    if output_format not in _VIEW_FORMATS:
        reject_options(arguments, ["decision_view"], context=f"--to {output_format}")
    if output_format in ("onnx", "png") and arguments.output is None and sys.stdout.isatty():
        raise MDLTreeError(f"{output_format.upper()} is a binary format. Specify an output file with -o.")
    check_output_paths([arguments.output], [arguments.model])
    tree = load_tree(arguments.model)
    if arguments.decision_view:
        tree = tree.decision_view()
    export_tree = getattr(export, f"to_{output_format}")
    options = get_specified_options(arguments, option_names)
    write_document(arguments.output, export_tree(tree, **options))


def _infer_format(path: str | None) -> str:
    suffix = PurePath(path or "").suffix.lower()
    for output_format, extension in _FORMAT_EXTENSIONS.items():
        if extension == suffix:
            return output_format
    raise MDLTreeError(f"Specify the format with --to: {_FORMAT_NAMES}.")
