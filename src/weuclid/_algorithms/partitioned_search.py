"""Top-k search in clusters so far apart that a query's neighbors are all in its own.

Each cluster gets its own index, whose int16 scale resolves distances that a global one cannot.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from weuclid._algorithms import cost_model
from weuclid._algorithms.assignment import assign_nearest
from weuclid._algorithms.direct_search import DirectSearch
from weuclid._algorithms.grouped_search import GroupedIndex
from weuclid._algorithms.sampling import sample_rows
from weuclid._algorithms.search_index import Index
from weuclid._algorithms.tuning import (
    CLUSTER_DIAMETER_FACTOR,
    MAX_AMBIGUOUS_PAIR_SHARE,
    MAX_CLUSTER_COUNT,
    MAX_OUTLIER_ROW_SHARE,
    MAX_PARTITION_PROBE_SHARE,
    MAX_PARTITIONED_SHARE,
    MIN_CLUSTER_COUNT,
    PARTITION_SAMPLE_ROWS,
)
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader
from weuclid._typing import Float64Array, IndexArray

if TYPE_CHECKING:
    from weuclid._kernels.kernels import SearchRequest

SEPARATION_MARGIN = 1e-9  # relative; covers the rounding of the five distances in the bound
MIN_DISTANCE = 1e-290  # between these two, distances have their full relative accuracy
MAX_DISTANCE = 1e300


class Clusters(NamedTuple):
    centers: MatrixSource  # one row of each
    max_radius: float  # a row that is farther from its center belongs to none


def compute_distances(metric: Metric, rows: MatrixSource) -> Float64Array:
    """Return the distances between `rows`, with MAX_DISTANCE as their limit and on the diagonal."""
    distances = np.empty((rows.row_count, rows.row_count))
    loader.kernels.compute_distance_matrix(metric, rows, rows, distances, None)
    np.fill_diagonal(distances, MAX_DISTANCE)
    return np.minimum(distances, MAX_DISTANCE, out=distances)


def find_clusters(metric: Metric, data: MatrixSource) -> Clusters | None:
    """Return the clusters of a sample, if its distances are all either short or long."""
    sample = loader.kernels.convert_if_small(sample_rows(data, PARTITION_SAMPLE_ROWS))
    distances = compute_distances(metric, sample)
    if metric.found_non_finite:
        return None
    diameter = CLUSTER_DIAMETER_FACTOR * float(np.sort(distances.min(axis=1))[len(distances) // 2])
    is_near = distances <= diameter
    ambiguous_count = np.count_nonzero(distances <= 2 * diameter) - np.count_nonzero(is_near)
    if not diameter > 0 or ambiguous_count > MAX_AMBIGUOUS_PAIR_SHARE * distances.size:
        return None
    np.fill_diagonal(is_near, val=True)
    center_indices = np.flatnonzero(is_near.argmax(axis=1) == np.arange(len(is_near)))
    if not MIN_CLUSTER_COUNT <= len(center_indices) <= MAX_CLUSTER_COUNT:
        return None
    return Clusters(sample.take_rows(center_indices), diameter)


def plan_partition(index: Index, request: "SearchRequest") -> Clusters | None:
    """Return the clusters to search separately, if the request allows it and that is cheaper."""
    data = index.data
    query_count = request.queries.row_count
    if (
        request.farthest
        or request.metric.skip_missing
        or request.allowed is not None
        or request.query_weights is not None
    ):
        return None
    cycles = index.estimate_best_cycles(request)
    probe_cycles = cost_model.estimate_matrix_search(
        PARTITION_SAMPLE_ROWS, PARTITION_SAMPLE_ROWS, data.column_count, 1, skip_missing=False
    )
    partition_cycles = cost_model.estimate_assignment(
        query_count + data.row_count, MIN_CLUSTER_COUNT, data.column_count
    )
    if (
        probe_cycles > MAX_PARTITION_PROBE_SHARE * cycles
        or partition_cycles > MAX_PARTITIONED_SHARE * cycles
    ):
        return None
    return find_clusters(request.metric, data)


def search_clusters(index: Index, request: "SearchRequest", clusters: Clusters) -> IndexArray:
    """Answer the queries that lie in a cluster, and return the positions of the others."""
    metric = request.metric
    cluster_count = clusters.centers.row_count
    rows_assignment = assign_nearest(metric, clusters.centers, index.data, None)
    row_distances, row_labels = rows_assignment
    query_distances, query_labels = (
        rows_assignment
        if request.queries is index.data
        else assign_nearest(metric, clusters.centers, request.queries, None)
    )
    assert row_distances is not None
    assert query_distances is not None
    is_member = row_distances <= clusters.max_radius
    outliers = np.flatnonzero(~is_member)
    if metric.found_non_finite or len(outliers) / len(is_member) > MAX_OUTLIER_ROW_SHARE:
        return np.arange(request.queries.row_count)
    member_labels = row_labels[is_member]
    radii = np.zeros(cluster_count)
    np.maximum.at(radii, member_labels, row_distances[is_member])
    # At distance t from its center, a query is within t + radius of its cluster's rows, and at
    # least separation - t from those of the other clusters.
    center_distances = compute_distances(metric, clusters.centers) * (1 - SEPARATION_MARGIN)
    separations = (center_distances - radii).min(axis=1)
    max_distances = (separations - radii) / 2 - MIN_DISTANCE
    sizes = np.bincount(member_labels, minlength=cluster_count)
    max_distances[sizes < request.k + request.exclude_self] = 0
    is_inside = query_distances < max_distances[query_labels]
    inside = np.flatnonzero(is_inside)
    subset = request.select_queries(inside)
    row_groups = np.where(is_member, row_labels, cluster_count)  # the outliers form the last group
    groups = GroupedIndex(index.rows, row_groups, cluster_count + 1)
    groups.search_groups(subset, query_labels[inside])
    if len(inside):
        DirectSearch(index.rows.take(outliers)).search(subset)
    return np.flatnonzero(~is_inside)
