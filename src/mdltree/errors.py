"""Exception and warning types. The command line exits with status 2 on any `MDLTreeError`."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_COLUMNS = 12


class MDLTreeError(ValueError):
    """An error that the user can correct. The message states the cause and the fix."""


class DataError(MDLTreeError):
    """A table or data file is unreadable or invalid."""


class UnconfirmedUnitError(DataError):
    """New data seems to be in another unit than the training data. `assume_units` confirms that it is not."""


class ModelFileError(MDLTreeError):
    """A model file is corrupt, or has a newer format than this version supports."""


class ExportError(MDLTreeError):
    """The export format cannot represent the tree."""


class SentinelWarning(UserWarning):
    """A regression target contains a value that probably stands for a missing value, such as -999."""


class IdentifierWarning(UserWarning):
    """A column only identifies the rows. It was excluded, or a published method split on it."""


class RepeatedRowsWarning(UserWarning):
    """Duplicate rows or integer weights were treated as copies, not as independent observations."""


class LayoutWarning(UserWarning):
    """`read_table` skipped a row, such as a total, or made another assumption about a file's layout."""


class UnseenLevelWarning(UserWarning):
    """Some rows have a category that did not occur in the training data."""


def make_unknown_column_error(name: str, column_names: Iterable[str]) -> DataError:
    """Build the error for an unknown column `name`, suggesting the closest of `column_names`."""
    names_by_key = {column_name.casefold(): column_name for column_name in column_names}
    matches = get_close_matches(name.casefold(), names_by_key, n=1)
    if matches:
        return DataError(f"There is no column {name!r}. Did you mean {names_by_key[matches[0]]!r}?")
    listing = ", ".join(map(repr, list(names_by_key.values())[:_MAX_LISTED_COLUMNS]))
    if len(names_by_key) > _MAX_LISTED_COLUMNS:
        listing += ", ..."
    return DataError(f"There is no column {name!r}. The columns are {listing}.")
