"""What each pass of k-means computes on one block, and how the partial results merge."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from weuclid._algorithms.assignment import assign_nearest
from weuclid._algorithms.column_statistics import compute_scaled_sums
from weuclid._algorithms.lloyd import (
    compute_cluster_hashes,
    copy_components,
    create_center_source,
    find_farthest_rows,
    select_largest,
)
from weuclid._algorithms.sample_weights import compute_norm
from weuclid._core.source import MatrixSource
from weuclid._dask.blocks import raise_if_non_finite
from weuclid._dask.kmeans_blocks import WeightedBlock
from weuclid._dask.partial_statistics import GroupSums, Moments
from weuclid._input.feature_spec import FeatureSpec
from weuclid._operations.kmeans import iterate_numeric_columns
from weuclid._typing import Array, Float64Array, IndexArray

BLOCK_ID_SHIFT = 36  # a row's id is its block index << this, plus its index among training rows


class DataSummary(NamedTuple):
    """What the first pass finds."""

    row_count: int  # with those of weight 0
    moments: Moments | None  # of the training rows, if there are any
    has_large_int64: bool

    @classmethod
    def from_block(cls, block: WeightedBlock, spec: FeatureSpec) -> "DataSummary":
        if block.data.row_count:
            block.check_finite(spec)
        if block.training_data.row_count == 0:
            return cls(block.data.row_count, None, False)
        source = spec.create_source(block.training_data)
        return cls(block.data.row_count, Moments.from_source(source), source.has_large_int64)

    @classmethod
    def merge(cls, parts: Sequence["DataSummary"]) -> "DataSummary":
        moments = [part.moments for part in parts if part.moments]
        return cls(
            sum(part.row_count for part in parts),
            Moments.merge(moments) if moments else None,
            any(part.has_large_int64 for part in parts),
        )


class RankedRows(NamedTuple):
    """The rows with the `limit` largest keys, in descending order."""

    limit: int
    keys: Float64Array
    row_ids: Array
    rows: Float64Array  # in the layout of centers

    @classmethod
    def merge(cls, parts: Sequence["RankedRows"]) -> "RankedRows":
        limits, *fields = zip(*parts, strict=True)
        keys, row_ids, rows = map(np.concatenate, fields)
        order = select_largest(keys, limits[0])
        return cls(limits[0], keys[order], row_ids[order], rows[order])


class RelocationCandidates(NamedTuple):
    """What the iteration needs if a cluster is empty."""

    farthest: RankedRows
    cluster_hashes: Array

    @classmethod
    def merge(cls, parts: Sequence["RelocationCandidates"]) -> "RelocationCandidates":
        return cls(
            RankedRows.merge([part.farthest for part in parts]),
            np.add.reduce([part.cluster_hashes for part in parts]),
        )


class ClusterTotals(NamedTuple):
    """The weight of each cluster's rows, and the square root of their inertia."""

    weights: Float64Array
    sqrt_inertia: float

    @classmethod
    def merge(cls, parts: Sequence["ClusterTotals"]) -> "ClusterTotals":
        return cls(
            np.sum([part.weights for part in parts], axis=0),
            math.hypot(*(part.sqrt_inertia for part in parts)),
        )


def get_first_row_id(block: WeightedBlock) -> int:
    return block.block_info.block_index << BLOCK_ID_SHIFT


def assign_block(
    block: WeightedBlock, spec: FeatureSpec, centers: Float64Array, *, return_distances: bool
) -> tuple[MatrixSource, Float64Array | None, IndexArray]:
    """Return the block's training rows, their distances if requested, and their labels."""
    metric = spec.create_metric()
    source = spec.create_source(block.training_data)
    distances, labels = assign_nearest(
        metric, create_center_source(centers), source, None, return_distances=return_distances
    )
    if metric.found_non_finite:
        raise_if_non_finite(spec, metric, block)
    return source, distances, labels


def sum_by_cluster(
    source: MatrixSource, labels: IndexArray, cluster_count: int, weights: Float64Array | None
) -> GroupSums:
    sums, column_scales = compute_scaled_sums([source], labels, cluster_count, weights)
    if column_scales is None:
        column_scales = np.ones(source.column_count)
    # The copy releases the partial sums that `sums` is a view of.
    return GroupSums([(cluster,) for cluster in range(cluster_count)], sums.copy(), column_scales)


def compute_cluster_sums(
    block: WeightedBlock, spec: FeatureSpec, centers: Float64Array, relocations: dict[int, int]
) -> GroupSums | None:
    """Assign and sum the rows. `relocations` maps row ids to the cluster that each must join."""
    if block.training_data.row_count == 0:
        return None
    source, _, labels = assign_block(block, spec, centers, return_distances=False)
    first_row_id = get_first_row_id(block)
    for row_id, cluster in relocations.items():
        if 0 <= row_id - first_row_id < len(labels):
            labels[row_id - first_row_id] = cluster
    return sum_by_cluster(source, labels, len(centers), block.weights)


def find_relocation_candidates(
    block: WeightedBlock, spec: FeatureSpec, centers: Float64Array, count: int
) -> RelocationCandidates | None:
    if block.training_data.row_count == 0:
        return None
    source, _, labels = assign_block(block, spec, centers, return_distances=False)
    rows, distances = find_farthest_rows(spec.create_metric(), source, centers, labels, count)
    first_row_id = get_first_row_id(block)
    return RelocationCandidates(
        RankedRows(count, distances, first_row_id + rows, np.empty((len(rows), 0, 0))),
        compute_cluster_hashes(labels, len(centers), first_row_id),
    )


def sample_rows(
    block: WeightedBlock, spec: FeatureSpec, centers: Float64Array, count: int, seed: int
) -> RankedRows | None:
    """Draw `count` rows without replacement, by weight times squared distance to `centers`.

    This is weighted reservoir sampling: the largest of ``probability / exponential variate`` win,
    so blocks need no common normalization. With 0 centers, only the weights count.
    """
    if block.training_data.row_count == 0:
        return None
    source = spec.create_source(block.training_data)
    random = np.random.default_rng([seed, block.block_info.block_index])
    with np.errstate(divide="ignore", invalid="ignore"):
        keys = -np.log(random.standard_exponential(source.row_count))
        if block.weights is not None:
            keys += np.log(block.weights)
        if len(centers):
            distances = assign_block(block, spec, centers, return_distances=True)[1]
            assert distances is not None
            keys += 2 * np.log(distances)
    candidates = np.flatnonzero(keys > -np.inf)
    rows = candidates[select_largest(keys[candidates], count)]
    values = copy_components(source.take_rows(rows), centers.shape[1])
    return RankedRows(count, keys[rows], get_first_row_id(block) + rows, values)


def compute_cluster_totals(
    block: WeightedBlock, spec: FeatureSpec, centers: Float64Array
) -> ClusterTotals | None:
    if block.training_data.row_count == 0:
        return None
    _, distances, labels = assign_block(block, spec, centers, return_distances=True)
    assert distances is not None
    if block.weights is not None:
        distances *= np.sqrt(block.weights)
    weights = np.bincount(labels + 1, block.weights, len(centers) + 1)[1:]  # drops the label -1
    return ClusterTotals(weights.astype(np.float64), compute_norm(distances))


def sum_inactive_columns(
    block: WeightedBlock, spec: FeatureSpec, centers: Float64Array, column_indices: IndexArray
) -> dict[int, GroupSums] | None:
    """Return the cluster sums of each numeric column among `column_indices`."""
    if block.training_data.row_count == 0:
        return None
    labels = assign_block(block, spec, centers, return_distances=False)[2]
    return {
        column: sum_by_cluster(
            source.select_columns(np.array([index], np.intp)), labels, len(centers), block.weights
        )
        for columns, source in iterate_numeric_columns(block.training_data, column_indices)
        for index, column in enumerate(columns.tolist())
    }


def merge_inactive_sums(parts: Sequence[dict[int, GroupSums]]) -> dict[int, GroupSums]:
    """Keep the columns that are numeric in every block."""
    columns = set(parts[0]).intersection(*parts)
    return {column: GroupSums.merge([part[column] for part in parts]) for column in columns}
