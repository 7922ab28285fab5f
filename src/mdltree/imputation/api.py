"""The public functions `impute` and `fills`, for imputers and unsupervised trees."""

from typing import TYPE_CHECKING, Any

from mdltree.data.conversion import convert_to_table, has_column_names, make_positional_names
from mdltree.data.table import Table, decode_values
from mdltree.imputation.base import ImputationModel, require_imputation_model
from mdltree.imputation.frame_update import ColumnUpdate, apply_updates
from mdltree.imputation.imputed_values import ImputedValues, apply_imputed_values
from mdltree.imputation.text import RECORD_FIELDS, build_imputation_records
from mdltree.model.prediction import is_single_row
from mdltree.model.tree import Tree

if TYPE_CHECKING:
    import pandas as pd


def impute(model: ImputationModel | Tree, rows: Any, n_jobs: int | None = None) -> Any:
    """Return a copy of `rows`, of the same type and dtypes, with its missing values imputed.

    `model` is an imputer or an unsupervised tree. `rows` is a data frame, an array, or one row as a dict.
    An unsupervised tree also adds any of its columns that are absent from `rows`.
    """
    if is_single_row(rows):
        return impute(model, [dict(rows)], n_jobs)[0]
    _, imputed_columns = compute_imputed_values(model, rows, n_jobs)
    names = [column.name for column in model.columns]
    is_positional = _is_matched_by_position(rows, names)
    updates = []
    for imputed in imputed_columns:
        key = names.index(imputed.column.name) if is_positional else imputed.column.name
        updates.append(ColumnUpdate(key, imputed.rows, decode_values(imputed.column, imputed.values)))
    return apply_updates(rows, updates)


def fills(model: ImputationModel | Tree, rows: Any, n_jobs: int | None = None) -> pd.DataFrame:
    """Return a pandas frame with a row for each value that `impute` imputes, its confidence and its rule."""
    import pandas as pd

    table, imputed_columns = compute_imputed_values(model, rows, n_jobs)
    return pd.DataFrame(build_imputation_records(model, table, imputed_columns), columns=RECORD_FIELDS)


def compute_imputed_values(
    model: ImputationModel | Tree, rows: Any, n_jobs: int | None = None
) -> tuple[Table, list[ImputedValues]]:
    """Return the imputed table of the model's columns, and a result for each that had a missing value."""
    model = require_imputation_model(model)
    table = model.align_rows([dict(rows)] if is_single_row(rows) else rows, n_jobs)
    imputed_columns = model.estimate_missing_values(table, n_jobs)
    return apply_imputed_values(table, imputed_columns), imputed_columns


def _is_matched_by_position(rows: Any, model_column_names: list[str]) -> bool:
    if not has_column_names(rows):
        return True
    was_fitted_on_array = model_column_names == make_positional_names(len(model_column_names))
    return was_fitted_on_array and not convert_to_table(rows, model_column_names).columns
