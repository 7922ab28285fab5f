"""List the values with the highest surprisal given the rest of their row. Clean data has few or none."""

from argparse import ArgumentParser, Namespace

from mdltree.anomaly_detection.detector import find_anomalies
from mdltree.anomaly_detection.result import format_anomalies
from mdltree.cli import console
from mdltree.cli.options import parse_positive_integer
from mdltree.cli.tables import DATA_HELP, add_reading_options, read_data
from mdltree.cli.training_options import add_jobs_option

USAGE = "mdltree anomalies DATA [--top N]"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=DATA_HELP)
    add("--top", type=parse_positive_integer, metavar="N", help="list the N highest scores, anomalous or not")
    add_jobs_option(parser)
    add_reading_options(parser)


def run_command(arguments: Namespace) -> None:
    batch = read_data(arguments, arguments.data)
    with console.track_computation("Scoring", total=len(batch.table.columns)) as advance:
        anomalies = find_anomalies(batch.table, arguments.top, arguments.jobs, advance)
    locations = batch.format_locations(anomaly.row for anomaly in anomalies)
    console.print_results(format_anomalies(anomalies, locations))
