"""One module for each command.

Each defines `USAGE`, `add_arguments(parser)` and `run_command(arguments)`. Its docstring is its help text.
"""
