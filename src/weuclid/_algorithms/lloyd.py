"""Lloyd's iteration, and the parts of it that do not depend on where the rows are stored.

Centers are float64 arrays [cluster][component][column]. The components are the values and, only for
integers past 2**53, their rounding errors.
"""

import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from weuclid._algorithms.column_statistics import HIGH, LOW
from weuclid._algorithms.conversion import copy_to_array
from weuclid._algorithms.sample_weights import SampleWeights, compute_norm
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader
from weuclid._typing import Array, Float64Array, IndexArray

# Consecutive relocations that may leave the partition unchanged. The first can select a row by its
# distance to an outdated center; after the second, the remaining distances are rounding errors.
MAX_INEFFECTIVE_RELOCATIONS = 2
# Relative error of a weighted mean of equal values: the products, their sum and the division round.
MEAN_ROUNDING_ERROR = 4 * sys.float_info.epsilon
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / golden ratio, which mixes all bits


class KMeansResult(NamedTuple):
    """The outcome of one run."""

    centers: Float64Array
    labels: IndexArray | None  # None if the rows are not in memory
    cluster_count: int  # of clusters that have a row
    sqrt_inertia: float  # for a largest sample weight of 1; the inertia itself may overflow
    iteration_count: int


def create_center_source(centers: Float64Array) -> MatrixSource:
    """Return a view of `centers`, which follows changes to them."""
    return MatrixSource(centers[:, HIGH], None, centers[:, LOW] if centers.shape[1] > 1 else None)


def copy_components(rows: MatrixSource, component_count: int) -> Float64Array:
    """Copy `rows` in the layout of centers."""
    values = copy_to_array(rows)
    if component_count == 1:
        return values[:, np.newaxis]
    residuals = (
        copy_to_array(rows, residual=True) if rows.has_large_int64 else np.zeros_like(values)
    )
    return np.stack([values, residuals], axis=1)


def move_centers(
    metric: Metric, centers: Float64Array, sums: Float64Array, column_scales: Float64Array | None
) -> float:
    """Set `centers` to the means of `compute_scaled_sums`, and return the norm of their moves."""
    return loader.kernels.move_centers(metric, sums, column_scales, centers, 0, centers.shape[2])[0]


def compute_rms_deviation(
    metric: Metric, variances: Float64Array, column_scales: Float64Array, counts: Float64Array
) -> float:
    """Return the root mean square distance from the mean, given `compute_variances`."""
    deviations = np.sqrt(variances * np.maximum(counts - 1, 0) / np.maximum(counts, 1))
    deviations /= column_scales
    if metric.weights is not None:
        deviations *= np.sqrt(metric.weights)
    return compute_norm(deviations)


def compute_cluster_hashes(labels: IndexArray, cluster_count: int, first_row_id: int = 0) -> Array:
    """Return, per cluster, the sum modulo 2**64 of a hash of the id of each of its rows."""
    hashes = np.arange(first_row_id + 1, first_row_id + 1 + len(labels), dtype=np.uint64)
    for _ in range(2):
        hashes *= HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    sums = np.zeros(cluster_count + 1, np.uint64)  # the last element is for the label -1
    np.add.at(sums, labels, hashes)
    return sums[:-1]


def select_largest(keys: Float64Array, count: int) -> IndexArray:
    """Return the indices of up to `count` largest keys, in descending order and ties ascending."""
    threshold = np.partition(keys, -count)[-count] if count < len(keys) else -np.inf
    indices = np.flatnonzero(keys >= threshold)
    return indices[np.argsort(-keys[indices], kind="stable")[:count]]


def find_farthest_rows(
    metric: Metric, data: MatrixSource, centers: Float64Array, labels: IndexArray, count: int
) -> tuple[IndexArray, Float64Array]:
    """Return up to `count` rows that are farthest from their centers, and those distances."""
    distances = np.empty(data.row_count)
    loader.kernels.compute_paired_distances(
        metric, data, create_center_source(centers), labels, distances
    )
    rows = select_largest(np.nan_to_num(distances, copy=False), count)
    rows = rows[distances[rows] > 0]
    if metric.skip_missing and not data.has_large_int64 and len(rows):
        # An incomplete row can match several centers up to rounding, so relocating it changes
        # the partition on every iteration without lowering the inertia.
        own_centers = centers[labels[rows], HIGH]
        with np.errstate(over="ignore"):
            differences = abs(copy_to_array(data.take_rows(rows)) - own_centers)
        rows = rows[(differences > MEAN_ROUNDING_ERROR * abs(own_centers)).any(axis=1)]
    return rows, distances[rows]


class LloydSolver(ABC):
    """k-means on one data set. A subclass supplies the passes over the rows."""

    metric: Metric
    sample_weights: SampleWeights  # its `maximum` is the unit of `KMeansResult.sqrt_inertia`
    component_count: int  # of the centers

    @abstractmethod
    def compute_mean(self) -> Float64Array:
        """Return the unweighted mean of the rows, [high, low][column]."""

    @abstractmethod
    def compute_rms_deviation(self) -> float:
        """Return the root mean square distance of the rows from their mean."""

    @abstractmethod
    def init_random(self, cluster_count: int, random: Any) -> Float64Array:
        """Return centers at rows that are drawn in proportion to their weights."""

    @abstractmethod
    def init_kmeans_plusplus(self, cluster_count: int, random: Any) -> Float64Array:
        """Return centers at rows that are drawn by their squared distance to earlier ones."""

    @abstractmethod
    def start_run(self, centers: Float64Array, max_iter: int) -> None:
        """Take `centers`, which the methods below read and update in place."""

    @abstractmethod
    def assign_rows(self) -> IndexArray | None:
        """Assign each row to its nearest center. Return the empty clusters, if there are any."""

    @abstractmethod
    def compute_cluster_hashes(self) -> Array:
        """Return `compute_cluster_hashes` of the last assignment."""

    @abstractmethod
    def relocate_empty_clusters(self, empty_clusters: IndexArray) -> None:
        """Give each empty cluster one of the rows of `find_farthest_rows`."""

    @abstractmethod
    def update_centers(self) -> float:
        """Move the centers to their clusters' means, and return the norm of all the moves."""

    @abstractmethod
    def finish_run(self, iteration_count: int, *, centers_moved: bool) -> KMeansResult:
        """Return the result, with the rows assigned to the final centers."""

    def fill_missing(self, centers: Float64Array) -> Float64Array:
        """Replace each missing value in `centers` by its column's mean, in place."""
        if self.metric.skip_missing:
            is_missing = np.isnan(centers[:, :LOW])
            if is_missing.any():
                np.copyto(centers, self.compute_mean()[: self.component_count], where=is_missing)
        return centers

    def convert_to_centers(self, rows: MatrixSource) -> Float64Array:
        return self.fill_missing(copy_components(rows, self.component_count))

    def run_lloyd(
        self,
        centers: Float64Array,
        max_iter: int,
        tolerance: float,
        report: Callable[[int, float], None] | None = None,
    ) -> KMeansResult:
        """Iterate from `centers`, in place, until they move no more than `tolerance`.

        An iteration in which no row changes cluster moves them by exactly 0.
        """
        self.start_run(centers, max_iter)
        partition = None  # of the previous iteration, if it had an empty cluster
        ineffective_relocations = 0
        checksums: dict[float, set[int]] = {}  # of the centers after each shift that recurred
        for iteration in range(1, max_iter + 1):
            empty_clusters = self.assign_rows()
            previous_partition = partition
            partition = None
            if empty_clusters is not None:
                partition = sorted(self.compute_cluster_hashes().tolist())
            is_unchanged = partition is not None and partition == previous_partition
            ineffective_relocations = ineffective_relocations + 1 if is_unchanged else 0
            converged = ineffective_relocations == MAX_INEFFECTIVE_RELOCATIONS
            if empty_clusters is not None and not converged:
                self.relocate_empty_clusters(empty_clusters)
            shift = self.update_centers()
            if report is not None:
                report(iteration, shift)
            if converged or shift <= tolerance:
                break
            # Rows that tie up to rounding, or have missing values, can make the iteration cycle.
            if shift not in checksums:
                checksums[shift] = set()
                continue
            checksum = zlib.crc32(centers.data)
            if checksum in checksums[shift]:
                break
            checksums[shift].add(checksum)
        return self.finish_run(iteration, centers_moved=shift > 0)
