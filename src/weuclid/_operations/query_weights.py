"""Reads weights that are chosen at query time: one row per query, or one for a fitted estimator."""

from typing import Any

import numpy as np

from weuclid._algorithms.conversion import copy_to_array
from weuclid._algorithms.search_types import WeightRows
from weuclid._input.arrays import ArrayInput
from weuclid._input.column_names import check_unique_names, find_columns, get_column_keys
from weuclid._input.feature_spec import FeatureSpec
from weuclid._input.readers import is_table, read_rows
from weuclid._operations.search_options import align_to_rows
from weuclid._typing import Array, Float64Array, IndexArray


def has_weight_rows(w: Any) -> bool:
    """Return whether `w` is two-dimensional."""
    if type(w) is np.ndarray and w.ndim == 1:
        return w.dtype.names is not None
    if isinstance(w, list | tuple) and w and not is_table(w):
        return isinstance(w[0], list | tuple) or getattr(w[0], "ndim", 0) > 0
    return getattr(w, "ndim", 1) > 1 or is_table(w)


def mark_columns(indices: IndexArray | None, column_count: int) -> Array:
    """Return a mask of the columns at `indices`; None means all."""
    mask = np.zeros(column_count, bool)
    mask[slice(None) if indices is None else indices] = True
    return mask


def read_weight_matrix(
    w: Any, spec: FeatureSpec, queries: ArrayInput, argument: str, *, ignores_excluded: bool
) -> Float64Array:
    """Return validated weights of shape (1 or queries, input columns).

    A column without an entry gets 1 if it is active in `spec`, and 0 otherwise. With
    `ignores_excluded`, the entries of excluded columns may hold anything, and become 0.
    """
    reference = ArrayInput(np.empty((0, spec.column_count)), "data", spec.names)
    if has_weight_rows(w):
        table = read_rows(align_to_rows(w, queries, argument), argument)
        keys = None if spec.names is None else table.names
        if table.row_count != queries.row_count:
            raise ValueError(
                f"{argument} must be 1-D, or have one row for each of the {queries.row_count} "
                f"queries, but has shape {table.row_count, table.column_count}"
            )
    elif np.isscalar(w):
        raise TypeError(f"{argument} must have one value per column, not be the scalar {w!r}")
    else:
        table = read_rows(w, argument, allow_record=True)
        keys = get_column_keys(w, reference, spec.included_count)
    if keys is not None:
        check_unique_names(keys, argument)
        columns = np.array([each[0] for each in find_columns(keys, reference, argument)], np.intp)
    elif table.column_count == spec.column_count:
        columns = np.arange(spec.column_count)
    elif spec.included_indices is not None and table.column_count == spec.included_count:
        columns = spec.included_indices
    else:
        raise ValueError(
            f"{argument} must have one value for each of the {spec.included_count} columns, "
            f"but has {table.column_count}"
        )
    entries = None
    if ignores_excluded and spec.included_indices is not None:
        entries = np.isin(columns, spec.included_indices).nonzero()[0]
        columns = columns[entries]
    matrix = np.empty((table.row_count, spec.column_count))
    if len(columns) < spec.column_count:
        matrix[:] = mark_columns(spec.active_input_indices, spec.column_count)
    if len(columns):
        matrix[:, columns] = copy_to_array(table.create_source(entries))
    is_valid = (matrix >= 0) & (matrix < np.inf)
    if not is_valid.all():
        row, column = divmod(int(is_valid.argmin()), spec.column_count)
        location = f"column {reference.get_column_name(column)!r}"
        raise ValueError(
            f"{argument} must be finite and non-negative, but the value for {location}"
            + (f" in row {row}" if table.row_count > 1 else "")
            + f" is {matrix[row, column]}"
        )
    return matrix


def read_fitted_weights(w: Any, spec: FeatureSpec, queries: ArrayInput) -> WeightRows | None:
    """Read the `feature_weights` of a query to an estimator that was fitted with `spec`."""
    matrix = read_weight_matrix(w, spec, queries, "feature_weights", ignores_excluded=False)
    active_indices = spec.active_input_indices
    if active_indices is not None:
        is_dropped = matrix.any(axis=0) & ~mark_columns(active_indices, spec.column_count)
        if is_dropped.any():
            name = spec.get_names(is_dropped.nonzero()[0])[0]
            raise ValueError(
                f"feature_weights is positive for column {name!r}, which fit dropped because it "
                "was excluded, had weight 0 or had no spread; give it weight 0, or fit again"
            )
    return scale_weights(matrix, spec)


def scale_weights(matrix: Float64Array, spec: FeatureSpec) -> WeightRows | None:
    """Return the weights of the active columns under the scale of `spec`; None if it has none."""
    if spec.is_empty:
        return None
    active_indices = spec.active_input_indices
    weights = matrix if active_indices is None else matrix.take(active_indices, axis=1)
    if spec.divisors is None:
        return WeightRows(weights, weights)
    divisors = spec.divisors if active_indices is None else spec.divisors[active_indices]
    significands, exponents = np.frexp(divisors)
    if spec.column_scales is not None:
        exponents = exponents + np.frexp(spec.column_scales)[1] - 1
    numerators, numerator_exponents = np.frexp(weights)
    with np.errstate(over="ignore", under="ignore"):
        scaled = np.ldexp(numerators / np.square(significands), numerator_exponents - 2 * exponents)
    is_valid = (weights == 0) | ((scaled >= np.finfo(np.float64).tiny) & (scaled < np.inf))
    if not is_valid.all():
        name = spec.get_names(active_indices)[int(is_valid.all(axis=0).argmin())]
        raise ValueError(
            f"a query's weight for column {name!r}, divided by the squared scale, is outside the "
            "float64 range; use weights closer to those of the other queries, or of the fit"
        )
    return WeightRows(scaled, weights)
