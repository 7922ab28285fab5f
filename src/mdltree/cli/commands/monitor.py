"""Measure the drift of new rows from a saved tree's training rows, or from a reference table.

Reports the population stability index (PSI), missing values and unseen categories. If DATA has labels, each
leaf is also backtested. The files are streamed.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial

from mdltree.cli import console
from mdltree.cli.files import MODEL_HELP, check_output_paths, load_tree
from mdltree.cli.options import parse_non_negative_float
from mdltree.cli.summaries import add_summary_options, list_role_columns, reject_pipe, write_summary
from mdltree.cli.tables import DATA_HELP, add_reading_options, build_read_options
from mdltree.data.schema import Column
from mdltree.data.table import Table
from mdltree.evaluation.drift import list_monitored_columns, measure_drift
from mdltree.evaluation.drift_result import Drift
from mdltree.io import read_batches

USAGE = "mdltree monitor MODEL DATA [--reference FILE] [--max-psi PSI] [--json] [--report FILE]"

EXIT_DRIFT = 3


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=MODEL_HELP)
    add("data", metavar="DATA", help=DATA_HELP)
    add("--reference", metavar="FILE", help="compare with this table, which gives the PSI of every column")
    help_text = f"exit with status {EXIT_DRIFT} if a PSI that affects the model is larger, such as 0.25"
    add("--max-psi", type=parse_non_negative_float, metavar="PSI", help=help_text)
    add_summary_options(parser)
    add_reading_options(parser)


def run_command(arguments: Namespace) -> int:
    check_output_paths([arguments.report], [arguments.model, arguments.data, arguments.reference])
    tree = load_tree(arguments.model)
    features = list_monitored_columns(tree, arguments.reference is not None)
    required, optional = list_role_columns(arguments, tree)
    target_name = arguments.target or tree.target.name
    printed_notes: set[str] = set()

    with console.track_computation("Monitoring") as advance:

        def read_tables(path: str, required: list[Column], optional: list[Column]) -> Iterator[Table]:
            names = [column.name for column in (*tree.tested_columns, *required)]
            schema = [*features, *required, *optional]
            for batch in read_batches(path, build_read_options(arguments), schema, required=names):
                console.print_messages(*(note for note in batch.notes if note not in printed_notes))
                printed_notes.update(batch.notes)
                yield batch.table
                advance(batch.table.n_rows)

        read_reference = None
        if arguments.reference is not None:
            reject_pipe(arguments.reference, "--reference")
            weights = [column for column in required if column.name == arguments.counts]
            read_reference = partial(read_tables, arguments.reference, weights, [])
        tables = read_tables(arguments.data, required, optional)
        drift = measure_drift(tree, tables, read_reference, target_name, arguments.counts)
    write_summary(arguments, drift)
    failures = [] if arguments.max_psi is None else _list_failures(drift, arguments.max_psi)
    console.print_messages(*failures)
    return EXIT_DRIFT if failures else 0


def _list_failures(drift: Drift, max_psi: float) -> list[str]:
    failures = [
        f"Drift: the PSI of {item.name} is {item.psi:.3f}, above --max-psi {max_psi:g}."
        for item in drift.indicators
        if item.psi > max_psi
    ]
    columns = drift.columns.items()
    return failures + [
        f"Drift: {name!r} appears to be in another unit."
        for name, item in columns
        if item.is_used and item.unit_warning
    ]
