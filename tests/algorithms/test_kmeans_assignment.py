"""Every assignment method labels rows as a direct scan does, for centers that move."""

import numpy as np
import pytest

from weuclid._algorithms.quantization import fit_quantizer
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader

ROW_COUNT, COLUMN_COUNT, CENTER_COUNT = 301, 71, 37


def scan_labels(metric, rows, centers):
    """The argmin of the row kernel's distances, with ties to the lower center; -1 if all NaN."""
    distances = np.empty((len(centers), len(rows)))
    for center, out in zip(centers, distances, strict=True):
        loader.kernels.compute_paired_distances(
            metric, MatrixSource(rows), MatrixSource(center[np.newaxis]), None, out
        )
    is_nan = np.isnan(distances)
    return np.where(is_nan.all(axis=0), -1, np.where(is_nan, np.inf, distances).argmin(axis=0))


def generate_rows(rng, distribution):
    shape = ROW_COUNT, COLUMN_COUNT
    rows = rng.normal(size=shape) + 3 * rng.normal(size=(9, COLUMN_COUNT))[np.arange(ROW_COUNT) % 9]
    if distribution == "sentinel":
        rows[rng.random(ROW_COUNT) < 0.08, 0] = 99999
    elif distribution == "tight":
        rows = 1e-7 * rows + rng.normal(size=(3, COLUMN_COUNT))[np.arange(ROW_COUNT) % 3]
    elif distribution == "outliers":
        rows[:3] *= np.array([[20], [1e6], [1e200]])
    elif distribution == "ties":
        rows = (rng.random(shape) < 0.03).astype(float)
    elif distribution == "missing":
        rows[rng.random(shape) < 0.003] = np.nan
        rows[-1] = np.nan
    elif distribution == "float32_columns":
        rows = np.asfortranarray(rows, np.float32)
    return rows


def create_assigner(metric, rows, center_count, method):
    """Return ``assign(centers) -> labels``. `method` is "tiles" or the bounds per row."""
    source = MatrixSource(rows)
    quantizer = fit_quantizer(metric, [source], 1.5)
    job = None
    if method != "tiles":
        job = loader.kernels.BoundedAssignmentJob(metric, quantizer, source, center_count, method)

    def assign(centers):
        labels = np.empty(len(rows), np.intp)
        if job:
            order = np.arange(center_count)[::-1].copy()  # ties must not follow this order
            job.assign_labels(MatrixSource(centers).take_rows(order), order, labels)
        else:
            quantized = loader.kernels.QuantizedRows(quantizer, MatrixSource(centers), True)
            loader.kernels.assign_nearest(metric, quantized, source, None, labels, None, None)
        return labels

    assign.job = job
    return assign


METHODS = pytest.mark.parametrize("method", ["tiles", 1000, 16], ids=["tiles", "bounds", "groups"])


@METHODS
@pytest.mark.parametrize(
    "distribution",
    ["clusters", "sentinel", "tight", "outliers", "ties", "missing", "float32_columns"],
)
def test_labels_equal_a_scan_in_every_iteration(rng, simd, distribution, method):
    rows = generate_rows(rng, distribution)
    missing = "skip" if distribution == "missing" else "raise"
    metric = Metric(rng.integers(1, 4, COLUMN_COUNT).astype(float), COLUMN_COUNT, missing)
    assign = create_assigner(metric, rows, CENTER_COUNT, method)
    centers = np.array(rows[:CENTER_COUNT], float, order="C")
    for iteration in range(9):
        labels = assign(centers)
        np.testing.assert_array_equal(labels, scan_labels(metric, rows, centers))
        for cluster in np.unique(labels[labels >= 0]):
            centers[cluster] = np.nan_to_num(rows[labels == cluster]).mean(axis=0)
        if iteration == 4:  # centers leave and enter the quantizer's range
            centers[[0, 1, 2, 20]] = centers[[20, 2, 1, 0]]
            centers[5] *= 50
        if iteration == 6:
            centers[5] = np.nan_to_num(rows[100])


@METHODS
@pytest.mark.parametrize("offset", [0, 1e5, 1e11])
def test_center_that_approaches_a_near_tie_takes_the_row_on_time(rng, simd, method, offset):
    """Centers move straight at rows, so that the triangle inequality has no slack."""
    rows = rng.normal(size=(48, COLUMN_COUNT))
    rows[::3, 0] += offset
    directions = rng.normal(size=(2, *rows.shape))
    directions *= 0.5 / np.linalg.norm(directions, axis=2, keepdims=True)
    metric = Metric(None, COLUMN_COUNT)
    assign = create_assigner(metric, rows, 2 * len(rows), method)
    gaps = 10.0 ** -np.arange(0, 16, 0.5)
    for gap in [*gaps, 0, *-gaps[:0:-1]]:
        centers = np.concatenate([rows + directions[0], rows + (1 + gap) * directions[1]])
        np.testing.assert_array_equal(assign(centers), scan_labels(metric, rows, centers))


@METHODS
def test_center_just_out_of_range_wins_a_near_tie(simd, method):
    rows = np.linspace(-1, 1, 201)[:, np.newaxis]
    metric = Metric(None, 1)
    assign = create_assigner(metric, rows, 2, method)
    for outer in np.linspace(1.2, 2.6, 57):
        for gap in (-1e-13, 0, 1e-13):
            centers = np.array([[2 - outer + gap], [outer]])
            np.testing.assert_array_equal(assign(centers), scan_labels(metric, rows, centers))


def test_bounds_skip_centers_that_barely_move(rng):
    rows = generate_rows(rng, "clusters")
    assign = create_assigner(Metric(None, COLUMN_COUNT), rows, CENTER_COUNT, 1000)
    centers = rows[:CENTER_COUNT].copy()
    assign(centers)
    assert assign.job.tile_row_count == ROW_COUNT
    assign(centers + 1e-3)
    assert assign.job.tile_row_count == 0
    assert assign.job.dot_count < 2 * ROW_COUNT


def test_moved_rows_are_listed_in_order(rng):
    old = rng.integers(-1, 5, 20_003)
    new = np.where(rng.random(len(old)) < 0.02, rng.integers(-1, 5, len(old)), old)
    new[-1] = 7
    moved = np.flatnonzero(old != new)
    rows, clusters, signs = loader.kernels.find_moved_rows(old, new, len(moved))
    np.testing.assert_array_equal(rows, moved.repeat(2))
    np.testing.assert_array_equal(clusters, np.column_stack([old[moved], new[moved]]).ravel())
    np.testing.assert_array_equal(signs, np.tile([-1, 1], len(moved)))
    assert loader.kernels.find_moved_rows(old, new, len(moved) - 1) is None
