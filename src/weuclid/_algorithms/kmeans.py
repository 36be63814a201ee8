"""k-means on rows in memory, which are quantized once and whose cluster sums are kept."""

import math
from typing import Any

import numpy as np

from weuclid._algorithms import lloyd
from weuclid._algorithms.assignment import RepeatedAssigner
from weuclid._algorithms.column_statistics import (
    COUNT,
    compute_column_sums,
    compute_means,
    compute_scaled_sums,
    compute_sums_bytes,
    compute_variances,
)
from weuclid._algorithms.lloyd import KMeansResult, LloydSolver, create_center_source
from weuclid._algorithms.sample_weights import SampleWeights
from weuclid._algorithms.tuning import (
    BLOCK_SUMS_BYTES,
    MAX_CONVERTED_KMEANS_ELEMENTS,
    MAX_IN_PLACE_TERMS_PER_CLUSTER,
    MAX_KEPT_SUMS_BYTES,
    MIN_INCREMENTAL_CYCLES,
    MIN_ROWS_PER_MOVED_ROW,
    ROW_SUM_OVERHEAD_CYCLES,
)
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader
from weuclid._typing import Array, Float64Array, IndexArray

QUANTIZED_ELEMENT_BYTES = 2


class InMemorySolver(LloydSolver):
    """Lloyd's iteration on a source whose values are finite or, if skipped, missing."""

    centers: Float64Array
    center_source: MatrixSource  # a view of `centers`
    labels: IndexArray  # the last assignment, with any relocations
    summed_labels: IndexArray  # the labels that `sums` were computed for
    sums: Float64Array | None  # [cluster][high, low, count][column]; None if not kept
    keeps_sums: bool
    has_relocations: bool  # whether `labels` differ from the last assignment

    def __init__(self, metric: Metric, data: MatrixSource, sample_weights: SampleWeights) -> None:
        self.metric = metric
        self.data = data = loader.kernels.convert_if_small(data, MAX_CONVERTED_KMEANS_ELEMENTS)
        self.sample_weights = sample_weights
        self.component_count = 2 if data.has_large_int64 else 1
        self.assigner = RepeatedAssigner(metric, data)
        self.mean: Float64Array | None = None
        # Without weights the counts are integers, so that an emptied cluster reaches exactly 0.
        self.is_incremental = (
            sample_weights.normalized is None
            and data.row_count * (data.column_count + ROW_SUM_OVERHEAD_CYCLES)
            > MIN_INCREMENTAL_CYCLES
        )

    def compute_mean(self) -> Float64Array:
        if self.mean is None:
            self.mean = compute_means([self.data])[0, :COUNT, : self.data.column_count]
        return self.mean

    def compute_rms_deviation(self) -> float:
        return lloyd.compute_rms_deviation(self.metric, *compute_variances([self.data]))

    def init_random(self, cluster_count: int, random: Any) -> Float64Array:
        row_count = self.data.row_count
        weights = self.sample_weights.normalized
        weights = np.ones(row_count) if weights is None else weights
        rows = random.choice(
            row_count, cluster_count, replace=row_count < cluster_count, p=weights / weights.sum()
        )
        return self.convert_to_centers(self.data.take_rows(rows.astype(np.intp)))

    def init_kmeans_plusplus(self, cluster_count: int, random: Any) -> Float64Array:
        """Greedy k-means++: of a few drawn rows, keep the one that lowers the inertia most."""
        row_count = self.data.row_count
        weights = self.sample_weights.normalized
        quantize_centers = self.assigner.quantize_centers
        job = loader.kernels.KMeansPlusPlusJob(
            self.metric, self.assigner.quantized_rows, weights, np.full(row_count, math.inf)
        )
        potentials = np.zeros((-(-row_count // job.block_rows), 1))
        centers = np.empty((cluster_count, self.component_count, self.data.column_count))
        candidate_count = 2 + int(math.log(cluster_count))
        fraction = random.random_sample()
        first_row = int(fraction * row_count)
        if weights is not None:
            first_row = int(weights.cumsum()[:-1].searchsorted(fraction * weights.sum(), "right"))
        centers[0] = self.convert_to_centers(self.data.take_rows(np.array([first_row], np.intp)))
        for cluster in range(1, cluster_count):
            newest = create_center_source(centers[cluster - 1 : cluster])
            job.evaluate_candidates(quantize_centers(newest), potentials, True)
            rows = job.draw_rows(potentials, random.random_sample(candidate_count))
            candidates = self.convert_to_centers(self.data.take_rows(rows))
            reductions = np.zeros((len(potentials), candidate_count))
            quantized = quantize_centers(create_center_source(candidates))
            job.evaluate_candidates(quantized, reductions, False)
            centers[cluster] = candidates[np.add.reduce(reductions).argmax()]
        return centers

    def start_run(self, centers: Float64Array, max_iter: int) -> None:
        row_count = self.data.row_count
        cluster_count, _, column_count = centers.shape
        self.centers = centers
        self.center_source = create_center_source(centers)
        self.labels = np.empty(row_count, np.intp)
        self.sums = None
        self.keeps_sums = cluster_count * compute_sums_bytes(column_count, 3) <= max(
            MAX_KEPT_SUMS_BYTES, row_count * column_count * QUANTIZED_ELEMENT_BYTES
        )
        self.summed_labels = np.empty(row_count, np.intp) if self.is_incremental else self.labels
        self.assigner.start_run(self.center_source, max_iter + 1)

    def assign_rows(self) -> IndexArray | None:
        self.labels, self.summed_labels = self.summed_labels, self.labels
        self.has_relocations = False
        self.assigner.assign_labels(self.center_source, self.labels)
        if self.keeps_sums:
            counts = self.update_sums()[:, COUNT]
            if np.count_nonzero(counts[:, 0]) == len(counts):
                return None
            is_filled = counts.any(axis=1)
        else:
            is_filled = self.count_cluster_rows() > 0
        return None if is_filled.all() else np.flatnonzero(~is_filled)

    def count_cluster_rows(self) -> IndexArray:
        labels = self.labels[self.labels >= 0] if self.metric.skip_missing else self.labels
        return np.bincount(labels, minlength=len(self.centers))

    def update_sums(self) -> Float64Array:
        """Bring `sums` from `summed_labels` to `labels`, incrementally if few rows moved."""
        cluster_count = len(self.centers)
        terms = None
        if self.is_incremental and self.sums is not None:
            max_count = self.data.row_count // MIN_ROWS_PER_MOVED_ROW
            terms = loader.kernels.find_moved_rows(self.summed_labels, self.labels, max_count)
        if terms is None or self.sums is None:
            self.sums = None  # frees them first
            weights = self.sample_weights.normalize_by_cluster(self.labels, cluster_count)
            sums = compute_column_sums([self.data], self.labels, cluster_count, weights)
            self.sums = sums
            return sums
        row_indices, clusters, signs = terms
        rows = self.data.take_rows(row_indices)
        if len(signs) > MAX_IN_PLACE_TERMS_PER_CLUSTER * cluster_count or rows.has_large_int64:
            self.sums = compute_column_sums(
                [rows], clusters, cluster_count, signs, initial_sums=self.sums
            )
        elif len(signs):
            loader.kernels.accumulate_rows(
                rows, self.sums[np.newaxis], clusters, signs, None, False, False
            )
        return self.sums

    def compute_cluster_hashes(self) -> Array:
        return lloyd.compute_cluster_hashes(self.labels, len(self.centers))

    def relocate_empty_clusters(self, empty_clusters: IndexArray) -> None:
        rows, _ = lloyd.find_farthest_rows(
            self.metric, self.data, self.centers, self.labels, len(empty_clusters)
        )
        self.summed_labels[:] = self.labels
        self.labels[rows] = empty_clusters[: len(rows)]
        self.has_relocations = len(rows) > 0
        if self.keeps_sums:
            self.update_sums()

    def update_centers(self) -> float:
        cluster_count, _, column_count = self.centers.shape
        shift = 0.0
        if self.sums is not None:
            shift, is_finite = loader.kernels.move_centers(
                self.metric, self.sums, None, self.centers, 0, column_count
            )
            if is_finite:
                return shift
            self.sums = None
        weights = self.sample_weights.normalize_by_cluster(self.labels, cluster_count)
        block_width = max(1, BLOCK_SUMS_BYTES // (cluster_count * compute_sums_bytes(8, 3))) * 8
        for start in range(0, column_count, block_width):
            columns = np.arange(start, min(start + block_width, column_count))
            sums, column_scales = compute_scaled_sums(
                [self.data.select_columns(columns)], self.labels, cluster_count, weights
            )
            block_shift, _ = loader.kernels.move_centers(
                self.metric, sums, column_scales, self.centers, start, len(columns)
            )
            shift = math.hypot(shift, block_shift)
        return shift

    def finish_run(self, iteration_count: int, *, centers_moved: bool) -> KMeansResult:
        self.sums = None
        if centers_moved or self.has_relocations:
            self.assigner.assign_labels(self.center_source, self.labels)
        distances = np.empty(self.data.row_count)
        loader.kernels.compute_paired_distances(
            self.metric, self.data, self.center_source, self.labels, distances
        )
        return KMeansResult(
            self.centers,
            self.labels,
            int(np.count_nonzero(self.count_cluster_rows())),
            self.sample_weights.compute_sqrt_inertia(distances),
            iteration_count,
        )
