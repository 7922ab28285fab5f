"""Argument types for argparse, and checks for options that do not apply."""

import re
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterable
from contextlib import suppress
from math import inf
from typing import Any

from mdltree.errors import MDLTreeError

_SIZE_PATTERN = re.compile(r"(?P<number>\d+(?:\.\d+)?) *(?:(?P<prefix>[kmgt])(?:i?b)?|b)", re.IGNORECASE)
_PREFIX_BYTES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


def get_specified_options(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Return the values of those options in `names` that the user specified."""
    values = {name: getattr(arguments, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None and value is not False}


def reject_options(arguments: Namespace, names: Iterable[str], context: str) -> None:
    """Raise MDLTreeError if an option in `names` was specified, because it has no effect in `context`."""
    for name in get_specified_options(arguments, names):
        raise MDLTreeError(f"--{name.replace('_', '-')} does not apply to {context}. Remove the option.")


def parse_integer(text: str, minimum: int = 0) -> int:
    if not text.isdecimal() or int(text) < minimum:
        raise ArgumentTypeError(f"expected an integer of at least {minimum}, got {text!r}")
    return int(text)


def parse_positive_integer(text: str) -> int:
    return parse_integer(text, minimum=1)


def parse_non_negative_float(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < inf:
            return float(text)
    raise ArgumentTypeError(f"expected a finite number of at least 0, got {text!r}")


def parse_byte_size(text: str) -> int:
    match = _SIZE_PATTERN.fullmatch(text.strip())
    if match is None or not float(match["number"]):
        raise ArgumentTypeError(f"expected a size such as 500M or 2G, got {text!r}")
    prefix = (match["prefix"] or "").lower()
    return max(1, int(float(match["number"]) * _PREFIX_BYTES[prefix]))


def parse_output_path(text: str) -> str:
    """Accept any path except standard output, which receives the command's results."""
    if text in ("-", ""):
        raise ArgumentTypeError("expected a file name, because standard output receives the results")
    return text
