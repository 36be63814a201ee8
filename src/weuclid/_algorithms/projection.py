"""Chooses a projection onto principal components, or none, from a sample of quantized rows.

The choice affects speed only: the kernels check the one property that exactness needs.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from weuclid._algorithms import cost_model
from weuclid._algorithms.sampling import sample_rows
from weuclid._algorithms.tuning import (
    COMPONENT_STEP,
    MAX_FIT_SHARE,
    MAX_PROJECTED_COLUMNS,
    MAX_PROJECTION_SAMPLE_ELEMENTS,
    MIN_PROJECTED_COLUMNS,
    MIN_PROJECTED_ROWS,
    MIN_VARIANCE_GAIN,
    SUBSPACE_ITERATION_COUNT,
    SURVIVAL_FACTOR,
    TRAINING_ROWS_PER_COMPONENT,
    TRIAL_COMPONENT_COUNTS,
    VALIDATION_QUERIES,
    VALIDATION_ROWS,
)
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader
from weuclid._typing import Array

if TYPE_CHECKING:
    from weuclid._kernels.kernels import Projection, ScalarQuantizer

PADDING = 32  # columns; `multiply_float32` needs multiples of it on every instruction set
BASIS_SCALE = 2**15


class ProjectionPlan(NamedTuple):
    projection: "Projection"
    pair_cycles: float  # the mean cost of a pair, including the rescoring of survivors


def quantize_sample(quantizer: "ScalarQuantizer", data: MatrixSource, count: int) -> Array:
    """Return the quantized values of up to `count` rows, as float32."""
    encoded = loader.kernels.ProjectedRows(quantizer, sample_rows(data, count), None)
    values = encoded.values
    if len(encoded.unencoded_indices):
        values = np.delete(values, encoded.unencoded_indices, axis=0)
    return values.astype(np.float32)


def multiply_transposed(left: Array, right: Array) -> Array:
    """Return ``left @ right.T``."""
    return loader.kernels.multiply_float32(left, np.ascontiguousarray(right.T))


def fit_subspace(rows: Array, component_count: int) -> Array:
    """Return orthonormal rows near the leading principal components, by orthogonal iteration."""
    kernels = loader.kernels
    basis = rows[:component_count].copy()
    kernels.orthonormalize_rows(basis)
    for _ in range(SUBSPACE_ITERATION_COUNT):
        basis = kernels.multiply_float32(multiply_transposed(rows, basis).T, rows)
        kernels.orthonormalize_rows(basis)
    kernels.orthonormalize_rows(basis)  # a second pass restores the orthogonality lost to rounding
    return basis


def compute_squared_distances(rows: Array) -> Array:
    """Return each row's approximate squared distances to the first VALIDATION_QUERIES rows."""
    norms = np.einsum("ij,ij->i", rows, rows)
    distances = multiply_transposed(rows, -2 * rows[:VALIDATION_QUERIES])
    distances += norms[:, np.newaxis]
    distances += norms[:VALIDATION_QUERIES]
    return distances


def measure_survival(rows: Array, projected: Array, rank: int, error_bound: float) -> list[float]:
    """Return the share of pairs that pass the first 1, 2, ... times COMPONENT_STEP components.

    A query's threshold is its distance to the neighbor of the given rank in `rows`.
    """
    squares = np.partition(compute_squared_distances(rows), rank, axis=0)[rank]
    thresholds = np.square(np.sqrt(np.maximum(squares, 0)) + error_bound)
    partial = np.zeros((len(rows), VALIDATION_QUERIES), np.float32)
    shares = []
    for start in range(0, projected.shape[1], COMPONENT_STEP):
        partial += compute_squared_distances(projected[:, start : start + COMPONENT_STEP])
        passed = int(np.count_nonzero(partial <= thresholds)) - (rank + 1) * VALIDATION_QUERIES
        shares.append(max(passed, 0) / partial.size)
    return shares


def build_projection(basis: Array) -> "Projection":
    # Rounding adds about 0.2 per component to the bound on the norm, which must stay in scale.
    scale = BASIS_SCALE - 8 - len(basis) / 3
    return loader.kernels.Projection(np.rint(basis * np.float32(scale)).astype(np.int16))


def plan_projection(
    quantizer: "ScalarQuantizer", data: MatrixSource, query_count: int, k: int
) -> ProjectionPlan | None:
    """Return the projection that makes `query_count` searches cheapest, or None for none."""
    row_count = data.row_count
    column_count = data.column_count
    if (
        not MIN_PROJECTED_COLUMNS <= column_count <= MAX_PROJECTED_COLUMNS
        or row_count < MIN_PROJECTED_ROWS
    ):
        return None

    def estimate_total(component_count: int, survival: float) -> tuple[float, float]:
        pair_cycles = cost_model.estimate_tile_pair(component_count)
        pair_cycles += SURVIVAL_FACTOR * survival * cost_model.estimate_rescoring(column_count)
        row_cycles = component_count * (cost_model.estimate_tile_pair(column_count) + 2)
        total = (row_count + query_count) * row_cycles + query_count * row_count * pair_cycles
        return total, pair_cycles

    best_cycles = query_count * row_count * cost_model.estimate_tile_pair(column_count)
    best = None
    fitted_count = 0
    for trial_count in TRIAL_COMPONENT_COUNTS:
        component_count = min(trial_count, math.ceil(column_count / 2 / PADDING) * PADDING)
        training_count = TRAINING_ROWS_PER_COMPONENT * component_count
        fit_cycles = cost_model.estimate_subspace_iteration(
            training_count, column_count, component_count, 2 * SUBSPACE_ITERATION_COUNT + 2
        )
        sample_count = min(training_count + VALIDATION_ROWS, row_count // 2)
        sample_count = min(sample_count, MAX_PROJECTION_SAMPLE_ELEMENTS // column_count)
        if (
            component_count <= fitted_count
            or fit_cycles > MAX_FIT_SHARE * best_cycles
            or estimate_total(fitted_count + COMPONENT_STEP, 0)[0] + fit_cycles > best_cycles
        ):
            break
        sample = quantize_sample(quantizer, data, sample_count)
        validation_count = min(VALIDATION_ROWS, len(sample) // 2)
        if validation_count < 2 * component_count:
            break
        rows = sample[:validation_count]
        basis = fit_subspace(sample[validation_count:], component_count)
        projected = multiply_transposed(rows, basis)
        flat_share = min(MIN_VARIANCE_GAIN * component_count / column_count, 0.9)
        if projected.var(axis=0).sum() <= flat_share * rows.var(axis=0).sum():
            break
        rank = min(math.ceil(k * len(rows) / row_count), len(rows) - 1)
        error_bound = 1.2 * math.sqrt(column_count) + math.sqrt(component_count)
        for step, survival in enumerate(measure_survival(rows, projected, rank, error_bound)):
            total, pair_cycles = estimate_total(COMPONENT_STEP * (step + 1), survival)
            if total < best_cycles:
                best_cycles = total
                best = basis[: COMPONENT_STEP * (step + 1)], pair_cycles
        fitted_count = component_count
    if best is None:
        return None
    projection = build_projection(best[0])
    return ProjectionPlan(projection, best[1]) if projection.is_contraction else None
