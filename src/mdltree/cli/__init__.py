"""The `mdltree` command: argument parsing and printing. It never imports scikit-learn.

main              The entry point: command dispatch, signal handling and exit statuses
console           Results on stdout; messages and progress bars on stderr
options           Argument types, and checks for options that do not apply
files             Model files and output files
tables            The options for reading and writing tables, and the I/O that they configure
training_options  The options for column roles, methods, costs, folds and large tables
pipeline          From data files to a fitted tree: in memory, streamed or on a cluster
commands          One module for each command
"""

from mdltree.cli.main import main

__all__ = ["main"]
