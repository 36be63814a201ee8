"""Assigns each row to its nearest center: once, or in every iteration of k-means."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from weuclid._algorithms.quantization import fit_quantizer
from weuclid._algorithms.tuning import (
    ASSIGNMENT_RADIUS_FACTOR,
    MAX_BOUNDS_BYTES,
    MAX_CONVERTED_CENTER_ELEMENTS,
    MAX_WARMUP_COST,
    MAX_WARMUP_PASSES,
    MIN_BOUNDED_CENTER_ELEMENTS,
    MIN_BOUNDED_COLUMNS,
    MIN_BOUNDED_PASSES,
    MIN_BOUNDED_ROWS_PER_CENTER,
    MIN_BOUNDS_PER_ROW,
    MIN_WARMUP_PASSES,
    PASSES_PER_WARMUP_PASS,
)
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader
from weuclid._typing import Float64Array, IndexArray, ProgressCallback

if TYPE_CHECKING:
    from weuclid._kernels.kernels import BoundedAssignmentJob, QuantizedRows

BOUND_BYTES = 2


def assign_nearest(
    metric: Metric,
    centers: MatrixSource,
    rows: MatrixSource,
    progress: ProgressCallback,
    *,
    return_distances: bool = True,
) -> tuple[Float64Array | None, IndexArray]:
    """Return each row's distance to its nearest center, if requested, and that center's index."""
    labels = np.empty(rows.row_count, np.intp)
    distances = np.empty(rows.row_count) if return_distances else None
    centers = loader.kernels.convert_if_small(centers, MAX_CONVERTED_CENTER_ELEMENTS)
    quantized = loader.kernels.QuantizedRows(fit_quantizer(metric, [centers, rows]), centers, True)
    loader.kernels.assign_nearest(metric, quantized, rows, None, labels, distances, progress)
    return distances, labels


def should_use_bounds(row_count: int, column_count: int, center_count: int, passes: int) -> bool:
    """Return whether lower bounds can repay their cost within `passes` assignments."""
    return (
        column_count >= MIN_BOUNDED_COLUMNS
        and center_count * column_count >= MIN_BOUNDED_CENTER_ELEMENTS
        and row_count >= MIN_BOUNDED_ROWS_PER_CENTER * center_count
        and row_count * MIN_BOUNDS_PER_ROW * BOUND_BYTES <= MAX_BOUNDS_BYTES
        and passes >= MIN_BOUNDED_PASSES
    )


def order_by_locality(
    metric: Metric, centers: MatrixSource, indices: IndexArray, group_size: int
) -> IndexArray:
    """Permute `indices` so that each `group_size` consecutive centers are near each other.

    This is recursive bisection between two distant centers. It affects speed only.
    """
    if len(indices) <= group_size:
        return indices
    subset = centers.take_rows(indices)
    distances = np.zeros((3, len(indices)))  # from any center, its farthest, and that one's
    for step in range(3):
        pivot = subset.take_rows(distances[step - 1].argmax(keepdims=True))
        loader.kernels.compute_paired_distances(metric, subset, pivot, None, distances[step])
    np.nan_to_num(distances, copy=False)
    indices = indices[(distances[1] - distances[2]).argsort(kind="stable")]
    split = -(-len(indices) // (2 * group_size)) * group_size
    return np.concatenate(
        [
            order_by_locality(metric, centers, half, group_size)
            for half in np.split(indices, [split])
        ]
    )


class RepeatedAssigner:
    """Assigns the same rows to centers that move. It holds one int16 copy of them at a time."""

    def __init__(self, metric: Metric, data: MatrixSource) -> None:
        self.metric = metric
        self.data = data
        self.quantizer = fit_quantizer(metric, [data], ASSIGNMENT_RADIUS_FACTOR)
        self.bounded_job: BoundedAssignmentJob | None = None
        self.center_order = np.empty(0, np.intp)
        self.warmup_passes = 0  # that remain

    @cached_property
    def quantized_rows(self) -> "QuantizedRows":
        """The rows in panels, for seeding and for assignment without bounds."""
        self.bounded_job = None
        return loader.kernels.QuantizedRows(self.quantizer, self.data)

    def quantize_centers(self, centers: MatrixSource) -> "QuantizedRows":
        return loader.kernels.QuantizedRows(self.quantizer, centers, True)

    def start_run(self, centers: MatrixSource, max_passes: int) -> None:
        """Choose the method for up to `max_passes` calls of `assign_labels`."""
        data = self.data
        self.bounded_job = None
        center_count = centers.row_count
        if should_use_bounds(data.row_count, data.column_count, center_count, max_passes):
            vars(self).pop("quantized_rows", None)
            max_bounds_per_row = MAX_BOUNDS_BYTES // (BOUND_BYTES * data.row_count)
            self.bounded_job = loader.kernels.BoundedAssignmentJob(
                self.metric, self.quantizer, data, center_count, max_bounds_per_row
            )
            self.center_order = np.arange(center_count, dtype=np.intp)
            if self.bounded_job.group_shift:
                self.center_order = order_by_locality(
                    self.metric, centers, self.center_order, 1 << self.bounded_job.group_shift
                )
            self.warmup_passes = min(
                max(max_passes // PASSES_PER_WARMUP_PASS, MIN_WARMUP_PASSES), MAX_WARMUP_PASSES
            )

    def assign_labels(self, centers: MatrixSource, labels: IndexArray) -> None:
        """Set `labels` to the index of each row's nearest center, or -1."""
        if self.bounded_job is None:
            quantized = self.quantize_centers(centers)
            loader.kernels.assign_nearest(
                self.metric, quantized, self.data, self.quantized_rows, labels, None, None
            )
            return
        order = self.center_order
        self.bounded_job.assign_labels(centers.take_rows(order), order, labels)
        max_cost = MAX_WARMUP_COST if self.warmup_passes > 0 else 1
        self.warmup_passes -= 1
        if self.bounded_job.estimate_relative_cost() > max_cost:
            self.bounded_job = None
