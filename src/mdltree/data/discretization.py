"""Discretization of numeric and date columns into a few bins, and the resolution of their values."""

from typing import NamedTuple

import numpy as np

from mdltree.data.schema import ColumnType
from mdltree.data.table import MISSING

_MAX_BINS = 16
_RESOLUTIONS = {
    ColumnType.NUMBER: tuple(1 / 10**decimals for decimals in range(7)),
    ColumnType.DATE: (86_400e6, 60e6, 1e6, 1e3, 1.0),  # In microseconds: a day, minute, second, ms and µs.
}


class Bins(NamedTuple):
    """The minimum, weighted mean and maximum of the finite values in each bin."""

    lower_bounds: np.ndarray
    means: np.ndarray
    upper_bounds: np.ndarray

    @classmethod
    def from_values(
        cls, array: np.ndarray, weights: np.ndarray, n_quantile_bins: int, n_uniform_bins: int = 0
    ) -> Bins:
        """Build bins of about equal weight, subdivided by an equal-width grid that resolves the tails."""
        is_finite = np.isfinite(array)
        values, value_indices = np.unique(array[is_finite].astype(np.float64), return_inverse=True)
        value_weights = np.bincount(value_indices, weights[is_finite])
        bin_keys = np.arange(len(values))
        if len(values) > n_quantile_bins:
            offsets = values / 2 - values[0] / 2  # Halved to avoid overflow.
            quantiles = (value_weights.cumsum() - value_weights / 2) / value_weights.sum()
            uniform_bins = (offsets / (offsets[-1] or 1) * n_uniform_bins).astype(int)
            bin_keys = (quantiles * n_quantile_bins).astype(int) + uniform_bins
        _, starts, bin_indices = np.unique(bin_keys, return_index=True, return_inverse=True)
        lower_bounds, upper_bounds = values[starts], values[np.append(starts[1:], 0) - 1]
        fractions = value_weights / np.bincount(bin_indices, value_weights)[bin_indices]
        means = np.bincount(bin_indices, values * fractions)
        return cls(lower_bounds, means.clip(lower_bounds, upper_bounds), upper_bounds)

    def assign_bins(self, array: np.ndarray) -> np.ndarray:
        """Return the bin index of each value, or MISSING. An infinity goes to the nearest bin."""
        return np.where(np.isnan(array), MISSING, np.searchsorted(self.upper_bounds[:-1], array))


def compute_bin_count(n_rows: float) -> int:
    """Return the cube root of `n_rows`, as histogram rules use, limited to between 2 and 16."""
    return min(max(round(n_rows ** (1 / 3)), 2), _MAX_BINS)


def infer_resolution(column_type: ColumnType, array: np.ndarray, is_clock: bool = False) -> float:
    """Return the coarsest standard resolution (such as 0.01, a minute or a day) of all the values, or 0."""
    values = np.unique(array[np.isfinite(array)])
    for resolution in (60.0,) * is_clock + _RESOLUTIONS[column_type]:
        if (round_to_resolution(values, resolution).astype(values.dtype) == values).all():
            return resolution
    return 0.0


def round_to_resolution(values: np.ndarray, resolution: float) -> np.ndarray:
    """Round `values` to multiples of `resolution`. A resolution of 0 leaves them unchanged."""
    if not resolution:
        return values
    # Adding zero turns -0.0 into 0.0.
    if resolution >= 1:
        return np.rint(values.astype(np.float64) / resolution) * resolution + 0.0
    scale = round(1 / resolution)
    with np.errstate(over="ignore"):
        multiples = np.rint(values.astype(np.float64) * scale)
    return np.where(np.isfinite(multiples), multiples / scale + 0.0, values)
