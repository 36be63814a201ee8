"""Expected distances in extended precision, and relative errors against them.

On x86-64 and on Linux for Arm, np.longdouble has at least 64 significand bits, so it holds every
int64 and every difference of two exactly.
"""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.spatial.distance import cdist

# Terms per check: about 0.1 s in extended precision.
MAX_SAMPLE_ELEMENTS = 2_000_000
# float64 holds every integer up to this magnitude.
MAX_EXACT_INTEGER = 2**53


def sample_indices(count: int, max_count: int) -> np.ndarray:
    """Return evenly spaced indices below `count`, including the last, where tiles are partial."""
    sample_count = min(count, max(max_count, 1))
    return np.unique(np.linspace(count - 1, 0, sample_count).round().astype(np.intp))


def has_large_integers(values: np.ndarray) -> bool:
    """Return whether conversion to float64 could round an integer in `values`."""
    if not np.issubdtype(values.dtype, np.integer):
        return False
    return max(int(values.max()), -int(values.min())) > MAX_EXACT_INTEGER


def compute_distances(
    a: np.ndarray,
    b: np.ndarray,
    weights: np.ndarray,
    *,
    skip_missing: bool = False,
    dtype: DTypeLike = np.longdouble,
) -> np.ndarray:
    """Return the distances along the last axis, broadcasting the leading axes.

    A zero weight drops its column. NaN and inf propagate as in IEEE arithmetic, except that
    `skip_missing` omits the columns in which either input is NaN and rescales the sum.
    """
    a = a[..., weights > 0].astype(dtype)
    b = b[..., weights > 0].astype(dtype)
    weights = weights[weights > 0].astype(dtype)
    with np.errstate(invalid="ignore"):  # inf - inf, and 0 / 0 for rows with no common column.
        squares = np.square(a - b)
        if not skip_missing:
            return np.sqrt(squares @ weights)
        is_present = ~(np.isnan(a) | np.isnan(b))
        sums = np.where(is_present, squares, 0) @ weights
        return np.sqrt(sums * weights.sum() / (is_present @ weights))


def compute_distance_matrix(
    queries: np.ndarray, rows: np.ndarray, weights: np.ndarray, *, skip_missing: bool = False
) -> np.ndarray:
    """Return all distances as float64, from exact differences: accurate enough to rank rows."""
    needs_extended = has_large_integers(queries) or has_large_integers(rows)
    if not needs_extended and not skip_missing:
        return cdist(queries, rows, w=weights)
    dtype = np.longdouble if needs_extended else np.float64
    distances = [
        compute_distances(query, rows, weights, skip_missing=skip_missing, dtype=dtype)
        for query in queries
    ]
    return np.array(distances, dtype=np.float64)


def compute_relative_errors(
    actual: ArrayLike, expected: ArrayLike, absolute_tolerance: ArrayLike = 0.0
) -> np.ndarray:
    """Return each element's relative error, after subtracting `absolute_tolerance`.

    Where `expected` is 0, inf or NaN, the error is 0 for the same value and inf for any other.
    """
    actual = np.asarray(actual, dtype=np.longdouble)
    with np.errstate(divide="ignore", invalid="ignore"):
        differences = np.maximum(np.abs(actual - expected) - absolute_tolerance, 0)
        errors = differences / np.abs(expected)
    is_equal = (differences == 0) | (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(is_equal, 0, np.where(np.isnan(errors), np.inf, errors))


def compute_max_error(actual: ArrayLike, expected: ArrayLike) -> float:
    """Return the maximum relative error, or 0 for empty input."""
    return float(compute_relative_errors(actual, expected).max(initial=0))
