"""k-means on a Dask array or DataFrame: k-means|| seeding, then one pass per Lloyd iteration."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from weuclid._algorithms import lloyd
from weuclid._algorithms.column_statistics import COUNT, HIGH
from weuclid._algorithms.kmeans import InMemorySolver
from weuclid._algorithms.lloyd import KMeansResult, LloydSolver, create_center_source
from weuclid._algorithms.sample_weights import SampleWeights
from weuclid._dask import kmeans_tasks as tasks
from weuclid._dask.kmeans_blocks import Partial, WeightedBlocks
from weuclid._dask.partial_statistics import GroupSums, Moments
from weuclid._input.feature_spec import FeatureSpec, check_can_estimate_scale
from weuclid._operations.kmeans import remove_constant_check
from weuclid._typing import Array, Float64Array, IndexArray

# k-means|| draws this many candidates per cluster in each round, and at least MIN_ROUND_CANDIDATES,
# which cost less than a pass's scheduling. The first round draws by weight, the others by distance.
OVERSAMPLING_FACTOR = 2
MIN_ROUND_CANDIDATES = 32
SEEDING_ROUNDS = 4
# The candidates are few, so clustering them several times costs less than one pass.
CANDIDATE_INIT_COUNT = 3
CANDIDATE_MAX_ITER = 30
SEED_LIMIT = 2**31 - 1  # of the seed that each round draws


class DaskSolver(LloydSolver):
    """Lloyd's iteration on blocks. Only partial sums and sampled rows reach the caller."""

    centers: Float64Array
    sums: GroupSums  # of the last assignment, with any relocations
    candidates: tasks.RelocationCandidates  # of the last assignment that left a cluster empty

    def __init__(self, blocks: WeightedBlocks, spec: FeatureSpec, *, estimate_scale: bool) -> None:
        """Validate the rows. With `estimate_scale`, also standardize `spec` in place."""
        self.blocks = blocks
        self.spec = spec
        moments = self.summarize_rows()
        if estimate_scale:
            check_can_estimate_scale(moments.row_count, "X")
            if not spec.is_empty:
                spec.apply_variances(moments.compute_spread())
                self.spec = remove_constant_check(spec)
                if spec.active_indices is not None or spec.column_scales is not None:
                    moments = self.summarize_rows()  # the columns of the sources have changed
        self.spread = moments.compute_spread()
        self.metric = spec.create_metric()
        self.sample_weights = blocks.create_unit_weights()

    def summarize_rows(self) -> Moments:
        summary = self.run_pass(tasks.DataSummary.from_block, tasks.DataSummary.merge)
        if summary.moments is None:
            raise ValueError("X has no rows")
        self.row_count = summary.row_count
        self.component_count = 2 if summary.has_large_int64 else 1
        return summary.moments

    def run_pass(
        self,
        function: Callable[..., Partial | None],
        merge: Callable[[list[Partial]], Partial],
        *arguments: Any,
    ) -> Partial:
        result = self.blocks.map_reduce(function, merge, self.spec, *arguments)
        if result is None:
            raise ValueError("X had rows in an earlier pass, but now has 0; persist it first")
        return result

    def compute_mean(self) -> Float64Array:
        return self.spread.means

    def compute_rms_deviation(self) -> float:
        spread = self.spread
        return lloyd.compute_rms_deviation(
            self.metric, spread.variances, spread.column_scales, spread.counts
        )

    def sample_rows(self, centers: Float64Array | None, count: int, random: Any) -> Float64Array:
        """Draw up to `count` rows, by weight and by squared distance to any `centers`."""
        if centers is None:
            centers = np.empty((0, self.component_count, len(self.spread.counts)))
        seed = int(random.randint(SEED_LIMIT))
        sample = self.run_pass(tasks.sample_rows, tasks.RankedRows.merge, centers, count, seed)
        return self.fill_missing(sample.rows)

    def init_random(self, cluster_count: int, random: Any) -> Float64Array:
        rows = self.sample_rows(None, cluster_count, random)
        return rows[np.arange(cluster_count) % len(rows)]

    def init_kmeans_plusplus(self, cluster_count: int, random: Any) -> Float64Array:
        """k-means||: draw candidates in rounds, weight each by its rows, and cluster those."""
        count = max(OVERSAMPLING_FACTOR * cluster_count, MIN_ROUND_CANDIDATES)
        candidates = self.sample_rows(None, count, random)
        for _ in range(SEEDING_ROUNDS - 1):
            candidates = np.concatenate([candidates, self.sample_rows(candidates, count, random)])
        weights = self.compute_cluster_totals(candidates).weights
        if weights.any():  # otherwise no row has a value
            candidates = candidates[weights > 0]
        solver = InMemorySolver(
            self.spec.create_metric(),
            create_center_source(candidates),
            SampleWeights(weights[weights > 0] if weights.any() else None),
        )
        results = [
            solver.run_lloyd(
                solver.init_kmeans_plusplus(cluster_count, random), CANDIDATE_MAX_ITER, 0
            )
            for _ in range(CANDIDATE_INIT_COUNT)
        ]
        return min(results, key=lambda result: result.sqrt_inertia).centers

    def start_run(self, centers: Float64Array, max_iter: int) -> None:
        self.centers = centers

    def compute_sums(self, relocations: dict[int, int]) -> None:
        self.sums = self.run_pass(
            tasks.compute_cluster_sums, GroupSums.merge, self.centers.copy(), relocations
        )

    def assign_rows(self) -> IndexArray | None:
        self.compute_sums({})
        _, sums, _ = self.sums
        empty_clusters = np.flatnonzero(~sums[:, COUNT].any(axis=1))
        if len(empty_clusters) == 0:
            return None
        self.candidates = self.run_pass(
            tasks.find_relocation_candidates,
            tasks.RelocationCandidates.merge,
            self.centers.copy(),
            len(empty_clusters),
        )
        return empty_clusters

    def compute_cluster_hashes(self) -> Array:
        return self.candidates.cluster_hashes

    def relocate_empty_clusters(self, empty_clusters: IndexArray) -> None:
        row_ids = self.candidates.farthest.row_ids.tolist()
        if row_ids:
            self.compute_sums(dict(zip(row_ids, empty_clusters.tolist(), strict=False)))

    def update_centers(self) -> float:
        _, sums, column_scales = self.sums
        return lloyd.move_centers(self.metric, self.centers, sums, column_scales)

    def compute_cluster_totals(self, centers: Float64Array) -> tasks.ClusterTotals:
        return self.run_pass(tasks.compute_cluster_totals, tasks.ClusterTotals.merge, centers)

    def finish_run(self, iteration_count: int, *, centers_moved: bool) -> KMeansResult:
        weights, sqrt_inertia = self.compute_cluster_totals(self.centers)
        return KMeansResult(
            self.centers,
            None,
            int(np.count_nonzero(weights)),
            self.blocks.rescale_sqrt_inertia(sqrt_inertia),
            iteration_count,
        )

    def compute_means(self, centers: Float64Array, column_indices: IndexArray) -> Float64Array:
        """Return the clusters' means of the input's `column_indices`; NaN unless numeric."""
        sums = self.run_pass(
            tasks.sum_inactive_columns, tasks.merge_inactive_sums, centers, column_indices
        )
        means = np.full((len(centers), len(column_indices)), math.nan)
        for index, column in enumerate(column_indices.tolist()):
            if column in sums:
                means[:, index] = sums[column].compute_means()[:, HIGH, 0]
        return means
