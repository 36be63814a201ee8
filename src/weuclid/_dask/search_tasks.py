"""The tasks of a search: index a data block, search it for a query block, and merge the results."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof

from weuclid._algorithms import search
from weuclid._algorithms.search_index import Index
from weuclid._algorithms.search_types import RadiusMatches, SearchOptions
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._dask.blocks import BlockInfo, InputBlock, raise_if_non_finite, single_threaded
from weuclid._dask.first_pass import GlobalStatistics, compute_block_groups
from weuclid._dask.partial_statistics import GroupLabel
from weuclid._dask.row_labels import SparseLabels
from weuclid._dask.sorted_merge import merge_sorted_runs
from weuclid._operations.search import check_k
from weuclid._typing import Float64Array, IndexArray

INDEX_SIZE_RATIO = 2  # bytes of a block with its index per byte of the block, for the scheduler


class SearchPlan(NamedTuple):
    """The arguments that all tasks of one search share."""

    k: int  # 0 for all rows within `radius`
    farthest: bool
    radius: float | None
    by: Sequence[Any]
    is_self_search: bool
    query_block_count: int

    @property
    def radii(self) -> Float64Array | None:
        return None if self.radius is None else np.array([self.radius])


class PartialResult(NamedTuple):
    """The best rows for one query block, among a range of `row_count` consecutive data rows.

    Indices count from the start of that range, so that no task needs the sizes of other blocks. In
    a top-k search all queries have equally many entries, and unfilled slots hold NaN and -1.
    """

    matches: RadiusMatches
    row_count: int
    row_labels: SparseLabels | None
    query_labels: Any  # a pandas Index, or None

    @property
    def query_count(self) -> int:
        return len(self.matches.offsets) - 1


class GroupIndex(NamedTuple):
    """The rows of one group in a data block."""

    search_index: Index
    row_indices: IndexArray | None  # of the group's rows in the block; None for all rows


class BlockIndex:
    """One data block, and an `Index` per group that all query blocks share.

    It is serialized as the block alone, so a worker that receives it builds its own indexes.
    """

    def __init__(
        self, values: Any, block_info: BlockInfo, statistics: GlobalStatistics, plan: SearchPlan
    ) -> None:
        self.arguments = values, block_info, statistics, plan
        self.block = InputBlock(values, block_info)
        self.spec = statistics.spec
        self.plan = plan
        self.lock = threading.Lock()
        self.groups: dict[GroupLabel, GroupIndex] | None = None
        self.planned_labels: set[GroupLabel] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockIndex, self.arguments

    def __sizeof__(self) -> int:
        return INDEX_SIZE_RATIO * int(sizeof(self.block.values))

    def split_groups(
        self, block: InputBlock
    ) -> Iterator[tuple[GroupLabel, MatrixSource, IndexArray | None]]:
        """Yield the label, rows and row indices of each group in a data or query block."""
        if block.data.row_count == 0:
            return
        source = self.spec.create_source(block.data)
        group_indices, labels = compute_block_groups(block, self.plan.by)
        if group_indices is None:
            yield labels[0], source, None
            return
        block.check_finite(self.spec)  # no kernel reads a group that the other block lacks
        order = group_indices.argsort(kind="stable")
        boundaries = np.bincount(group_indices).cumsum()[:-1]
        for label, row_indices in zip(labels, np.split(order, boundaries), strict=True):
            yield label, source.take_rows(row_indices), row_indices

    def get_groups(self) -> dict[GroupLabel, GroupIndex]:
        with self.lock:
            if self.groups is None:
                self.groups = {
                    label: GroupIndex(Index(source), row_indices)
                    for label, source, row_indices in self.split_groups(self.block)
                }
        return self.groups

    def prepare_group(
        self, label: GroupLabel, metric: Metric, queries: MatrixSource | None, k: int
    ) -> None:
        """Build a group's search method once, for the expected queries of all query blocks."""
        index = self.get_groups()[label].search_index
        with self.lock:
            if label not in self.planned_labels:
                self.planned_labels.add(label)
                index.convert_data()
                options = SearchOptions(k, self.plan.farthest, self.plan.radii)
                request = search.create_request(index, metric, queries, options)
                index.plan(request, request.queries.row_count * self.plan.query_block_count)

    def search_groups(
        self, query_block: InputBlock, radii: Float64Array | None
    ) -> Iterator[tuple[IndexArray | None, RadiusMatches]]:
        """Yield the query indices and the matches of each group, with block-local row indices."""
        plan = self.plan
        groups = self.get_groups()
        metric = self.spec.create_metric()
        query_groups: Iterator[tuple[GroupLabel, MatrixSource | None, IndexArray | None]]
        if query_block is self.block:
            query_groups = ((label, None, group.row_indices) for label, group in groups.items())
        else:
            query_groups = self.split_groups(query_block)
        for label, queries, query_indices in query_groups:
            if label not in groups:
                continue
            index, row_indices = groups[label]
            candidate_count = index.data.row_count - (queries is None)
            if candidate_count == 0:
                continue
            k = min(plan.k, candidate_count)
            if plan.query_block_count > 1:
                self.prepare_group(label, metric, queries, k)
            group_radii = radii
            if radii is not None and len(radii) > 1 and query_indices is not None:
                group_radii = radii[query_indices]
            options = SearchOptions(k, plan.farthest, group_radii)
            matches = find_matches(index, metric, queries, options)
            if metric.found_non_finite:
                break
            if row_indices is not None:
                indices = np.where(matches.indices < 0, -1, row_indices[matches.indices])
                matches = matches._replace(indices=indices)
            yield query_indices, matches
        raise_if_non_finite(self.spec, metric, self.block, query_block)


def find_matches(
    index: Index, metric: Metric, queries: MatrixSource | None, options: SearchOptions
) -> RadiusMatches:
    """Run a top-k or radius search, and return either result in flat form."""
    if options.k == 0:
        return search.find_within_radius(index, metric, queries, options)
    distances, indices = search.find_top_k(index, metric, queries, options)
    offsets = np.arange(len(distances) + 1) * options.k
    return RadiusMatches(distances.ravel(), indices.ravel(), offsets)


def gather_groups(
    groups: Sequence[tuple[IndexArray | None, RadiusMatches]], query_count: int, width: int
) -> RadiusMatches:
    """Arrange the groups' matches in query order, padding each query to at least `width` slots."""
    if groups and groups[0][0] is None:
        return groups[0][1]
    lengths = np.full(query_count, width)
    for query_indices, matches in groups:
        lengths[query_indices] = np.maximum(np.diff(matches.offsets), width)
    offsets = np.zeros(query_count + 1, np.intp)
    lengths.cumsum(out=offsets[1:])
    result = RadiusMatches(np.full(offsets[-1], np.nan), np.full(offsets[-1], -1, np.intp), offsets)
    for query_indices, matches in groups:
        shifts = (offsets[query_indices] - matches.offsets[:-1]).repeat(np.diff(matches.offsets))
        slots = shifts + np.arange(len(shifts))
        result.distances[slots] = matches.distances
        result.indices[slots] = matches.indices
    return result


def compute_pruning_radii(plan: SearchPlan, previous: PartialResult | None) -> Float64Array | None:
    """Return the distance within which a row can still enter each query's result."""
    if previous is None or plan.k == 0 or plan.farthest or previous.query_count == 0:
        return plan.radii
    distances = previous.matches.distances.reshape(previous.query_count, -1)
    if distances.shape[1] < plan.k:
        return plan.radii
    radii: Float64Array = np.fmin(distances[:, -1], np.inf if plan.radius is None else plan.radius)
    return radii


@single_threaded()
def search_block(
    data: BlockIndex,
    query_values: Any,
    query_info: BlockInfo | None,
    previous: PartialResult | None,
) -> PartialResult:
    """Search one data block, and merge the result into that of the directly preceding rows.

    If `query_info` is None, the block's own rows are the queries and none is its own neighbor.
    """
    plan = data.plan
    rows = data.block.data
    query_block = data.block if query_info is None else InputBlock(query_values, query_info)
    groups = list(data.search_groups(query_block, compute_pruning_radii(plan, previous)))
    width = min(plan.k, max(0, rows.row_count - (query_info is None)))
    matches = gather_groups(groups, query_block.data.row_count, width)
    result = PartialResult(
        matches,
        rows.row_count,
        None if rows.index is None else SparseLabels.from_index(rows.index, matches.indices),
        query_block.data.index if data.block.block_info.block_index == 0 else None,
    )
    return result if previous is None else merge_results(plan, previous, result)


def merge_results(plan: SearchPlan, *parts: PartialResult) -> PartialResult:
    """Merge the results of one query block for consecutive ranges of data rows."""
    matches = parts[0].matches
    row_count = parts[0].row_count
    label_parts = [parts[0].row_labels] if parts[0].row_labels else []
    for part in parts[1:]:
        matches = RadiusMatches(
            *merge_sorted_runs(
                matches, part.matches, row_offset=row_count, k=plan.k, farthest=plan.farthest
            )
        )
        if part.row_labels:
            label_parts.append(part.row_labels.shift(row_count))
        row_count += part.row_count
    row_labels = SparseLabels.combine(label_parts).select(matches.indices) if label_parts else None
    return PartialResult(matches, row_count, row_labels, parts[0].query_labels)


def finalize_result(plan: SearchPlan, *parts: PartialResult) -> PartialResult:
    """Merge the results for all data rows, and validate `k` against their count."""
    result = parts[0] if len(parts) == 1 else merge_results(plan, *parts)
    if plan.k:
        if result.row_count == 0:
            raise ValueError("data has no rows")
        check_k(plan.k, result.row_count - plan.is_self_search)
    return result


def signal_completion(_: PartialResult) -> None:
    """Let a task wait for a result without the transfer of that result."""
