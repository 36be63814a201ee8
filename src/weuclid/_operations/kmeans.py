"""What k-means does with its input's columns and rows, in memory and in each Dask block."""

import copy
from collections.abc import Iterator

import numpy as np

from weuclid._algorithms.column_statistics import HIGH
from weuclid._algorithms.distances import compute_distance_matrix
from weuclid._core.source import MatrixSource
from weuclid._input.arrays import ArrayInput
from weuclid._input.feature_spec import FeatureSpec
from weuclid._runtime.memory import allocate_result
from weuclid._typing import Array, Float64Array, IndexArray


class RowSubset(ArrayInput):
    """A view of the rows of `data` that have a positive sample weight."""

    def __init__(self, data: ArrayInput, row_indices: IndexArray) -> None:
        self.data = data
        self.row_indices = row_indices
        self.name = f"{data.name} (without rows of sample_weight 0)"
        self.names = data.names
        self.has_default_names = data.has_default_names
        self.row_count = len(row_indices)
        self.column_count = data.column_count

    def create_source(self, column_indices: IndexArray | None) -> MatrixSource:
        return self.data.create_source(column_indices).take_rows(self.row_indices)


def remove_constant_check(spec: FeatureSpec) -> FeatureSpec:
    """Return `spec`, accepting any row where scale=True found no varying column.

    Centers and rows of weight 0 may differ from the constant training rows; queries may not.
    """
    if spec.constant_row is not None:
        spec = copy.copy(spec)
        spec.constant_row = None
    return spec


def convert_to_original_units(centers: Float64Array, spec: FeatureSpec) -> Float64Array:
    """Return a solver's `centers` with one column per input column; NaN in the inactive ones."""
    values = centers[:, HIGH]
    if spec.column_scales is not None and not spec.is_empty:
        values = values / spec.column_scales
    if spec.active_input_indices is None:
        return np.ascontiguousarray(values)
    result = np.full((len(centers), spec.column_count), np.nan)
    if not spec.is_empty:
        result[:, spec.active_input_indices] = values
    return result


def find_inactive_columns(spec: FeatureSpec) -> IndexArray | None:
    """Return the input columns that are excluded, constant or of weight 0, if there are any."""
    if spec.active_input_indices is None:
        return None
    indices = np.delete(np.arange(spec.column_count), spec.active_input_indices)
    return indices if len(indices) else None


def iterate_numeric_columns(
    data: ArrayInput, column_indices: IndexArray
) -> Iterator[tuple[IndexArray, MatrixSource]]:
    """Yield (indices, source) for groups that cover the numeric ones of `column_indices`."""
    try:
        source = data.create_source(column_indices)
    except TypeError:
        for indices in (
            np.split(column_indices, len(column_indices)) if len(column_indices) > 1 else ()
        ):
            yield from iterate_numeric_columns(data, indices)
    else:
        yield column_indices, source


def compute_center_distances(spec: FeatureSpec, data: ArrayInput, centers: MatrixSource) -> Array:
    """Return the distance from each row of `data`, which has been validated, to each center."""
    metric = spec.create_metric()
    out = allocate_result((data.row_count, centers.row_count), np.float64, "use predict()")
    if data.row_count:
        compute_distance_matrix(metric, spec.create_source(data), centers, out)
    spec.raise_if_non_finite(metric, [data])
    return out
