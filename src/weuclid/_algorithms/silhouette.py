"""Silhouette coefficients from blocks of the distance matrix, in memory linear in the rows."""

from collections.abc import Iterator

import numpy as np

from weuclid._algorithms.conversion import copy_to_array
from weuclid._algorithms.distances import compute_distance_matrix
from weuclid._algorithms.tuning import SILHOUETTE_BLOCK_COLUMNS, SILHOUETTE_BLOCK_ROWS
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader
from weuclid._typing import Float64Array, IndexArray


def gather_rows(source: MatrixSource, row_indices: IndexArray) -> MatrixSource:
    """Return the rows as a contiguous copy, unless float64 would round them."""
    rows = source.take_rows(row_indices)
    return rows if source.has_large_int64 else MatrixSource(copy_to_array(rows))


def iterate_upper_blocks(
    metric: Metric, source: MatrixSource, order: IndexArray
) -> Iterator[tuple[Float64Array, int, int]]:
    """Yield ``(block, row_start, column_start)`` for the distances between the rows in `order`.

    The blocks cover the upper triangle in row-major order, with square blocks on the diagonal.
    They share one buffer.
    """
    row_count = len(order)
    buffer = np.empty(
        min(row_count, SILHOUETTE_BLOCK_ROWS) * min(row_count, SILHOUETTE_BLOCK_COLUMNS)
    )

    def compute_block(rows: MatrixSource, columns: MatrixSource) -> Float64Array:
        block = buffer[: rows.row_count * columns.row_count].reshape(rows.row_count, -1)
        compute_distance_matrix(metric, rows, columns, block)
        return block

    for row_start in range(0, row_count, SILHOUETTE_BLOCK_ROWS):
        rows = gather_rows(source, order[row_start : row_start + SILHOUETTE_BLOCK_ROWS])
        yield compute_block(rows, rows), row_start, row_start
        for column_start in range(
            row_start + SILHOUETTE_BLOCK_ROWS, row_count, SILHOUETTE_BLOCK_COLUMNS
        ):
            columns = gather_rows(
                source, order[column_start : column_start + SILHOUETTE_BLOCK_COLUMNS]
            )
            yield compute_block(rows, columns), row_start, column_start


def compute_silhouettes(metric: Metric, source: MatrixSource, labels: IndexArray) -> Float64Array:
    """Return each row's coefficient. `labels` are non-negative, with at least two distinct values.

    A row that is alone in its cluster gets 0, as does one whose two mean distances are both 0.
    """
    order = np.argsort(labels, kind="stable")
    cluster_sizes = np.bincount(labels)
    own_sums = np.empty(len(labels))
    nearest_means = np.empty(len(labels))
    job = loader.kernels.SilhouetteJob(
        np.append(0, cluster_sizes.cumsum()), own_sums, nearest_means
    )
    for block, row_start, column_start in iterate_upper_blocks(metric, source, order):
        job.add_block(block, row_start, column_start)
    if job.found_non_finite:
        raise make_undefined_error(metric, source, order)
    peer_counts = cluster_sizes[labels[order]] - 1
    own_means = own_sums / np.maximum(peer_counts, 1)
    larger_means = np.maximum(own_means, nearest_means)
    is_defined = (peer_counts > 0) & (larger_means > 0)
    coefficients = np.zeros(len(labels))
    coefficients[order[is_defined]] = (nearest_means - own_means)[is_defined] / larger_means[
        is_defined
    ]
    return coefficients


def make_undefined_error(metric: Metric, source: MatrixSource, order: IndexArray) -> ValueError:
    """Describe why a sum of distances between finite or missing values is not finite."""
    for block, row_start, column_start in iterate_upper_blocks(metric, source, order):
        for i, j in np.argwhere(np.isnan(block))[:1]:
            first, second = sorted((order[row_start + i], order[column_start + j]))
            cause = (
                f"row {first} of X has no values"
                if first == second
                else f"rows {first} and {second} of X have no column in which both have a value"
            )
            return ValueError(
                f"the silhouette is undefined, because {cause}; fill or drop such rows"
            )
    return ValueError("a sum of distances overflows float64; divide X or w by a constant")
