"""Search in a k-d tree, for data of low intrinsic dimension."""

import math
from typing import TYPE_CHECKING

import numpy as np

from weuclid._algorithms import cost_model
from weuclid._algorithms.direct_search import DirectSearch, RowSet, order_queries
from weuclid._algorithms.sampling import sample_rows
from weuclid._algorithms.tuning import (
    MAX_BLIND_BUILD_SHARE,
    MAX_ESTIMATED_SHARE,
    MAX_PROBE_ROWS,
    MAX_PROBE_SHARE,
    MIN_ORDERED_TREE_ELEMENTS,
    MIN_ORDERED_TREE_QUERIES,
    MIN_PROBE_ROWS,
    MIN_REGULAR_SHARE,
    PROBE_QUERIES,
    PROBE_ROW_DIVISOR,
)
from weuclid._core.metric import Metric
from weuclid._kernels import loader

if TYPE_CHECKING:
    from weuclid._kernels.kernels import SearchRequest


class TreeSearch:
    """A tree over the regular rows. Rows with NaN, inf or extreme values are searched directly."""

    uses_shards = False

    def __init__(self, metric: Metric, rows: RowSet, regular_rows: RowSet, others: RowSet | None):
        self.rows = rows
        self.regular_rows = regular_rows
        self.irregular_rows = others
        self.tree = loader.kernels.KDTree(metric, regular_rows.data, regular_rows.ids)
        self.visit_ratio = 1.0  # measured visits, relative to those on uniform data

    def estimate_cycles(self, request: "SearchRequest") -> float:
        query_cycles = self.estimate_query_cycles(request.k)
        cycles = request.queries.row_count * query_cycles
        if self.irregular_rows:
            cycles += DirectSearch(self.irregular_rows).estimate_cycles(request)
        return cycles

    def estimate_query_cycles(self, k: int) -> float:
        data = self.rows.data
        visit_count = self.visit_ratio * estimate_visits(self.rows, k)
        return cost_model.estimate_tree_query(visit_count, data.column_count, k)

    def measure_visits(self, request: "SearchRequest") -> float:
        """Return the mean number of leaves and nodes that a sample of the queries visits."""
        queries = sample_rows(request.queries, PROBE_QUERIES)
        k = (request.k or cost_model.RADIUS_SEARCH_K) + request.exclude_self
        probe = loader.kernels.SearchRequest(
            request.metric, queries, k=k, farthest=request.farthest
        )
        size = queries.row_count * k
        probe.set_buffers(np.empty(size), np.empty(size, np.intp), 1)
        irregular, visit_count = loader.kernels.search_tree(probe, self.tree, 0)
        answered_count = queries.row_count - (0 if irregular is None else len(irregular))
        return visit_count / answered_count if answered_count else math.inf

    def order_queries(self, request: "SearchRequest") -> "SearchRequest":
        data = self.rows.data
        if request.exclude_self and self.rows.ids is None and not request.is_subset:
            order = self.tree.row_ids
            if self.irregular_rows and self.irregular_rows.ids is not None:
                order = np.concatenate([order, self.irregular_rows.ids])
            return request.select_queries(order)
        if (
            request.queries.row_count >= MIN_ORDERED_TREE_QUERIES
            and data.row_count * data.column_count >= MIN_ORDERED_TREE_ELEMENTS
        ):
            return order_queries(request)
        return request

    def search(self, request: "SearchRequest") -> None:
        ordered = self.order_queries(request)
        cycles = request.queries.row_count * self.estimate_query_cycles(request.k)
        irregular, _ = loader.kernels.search_tree(ordered, self.tree, cycles)
        if irregular is not None:
            DirectSearch(self.regular_rows).search(ordered.select_queries(irregular))
        if self.irregular_rows:
            DirectSearch(self.irregular_rows).search(request)


def estimate_visits(rows: RowSet, k: int) -> float:
    data = rows.data
    return cost_model.estimate_uniform_visits(
        data.row_count, data.column_count, k or cost_model.RADIUS_SEARCH_K
    )


def try_build_tree(metric: Metric, rows: RowSet) -> TreeSearch | None:
    """Return a tree, or None if too few rows are regular."""
    is_regular = loader.kernels.find_regular_rows(rows.data)
    regular_count = np.count_nonzero(is_regular)
    if regular_count == len(is_regular):
        return TreeSearch(metric, rows, rows, None)
    if regular_count < MIN_REGULAR_SHARE * len(is_regular):
        return None
    others = rows.take((~is_regular).nonzero()[0])
    return TreeSearch(metric, rows, rows.take(is_regular.nonzero()[0]), others)


def extrapolate_visits(rows: RowSet, request: "SearchRequest", sample_count: int) -> float:
    """Estimate a query's visits from those in a tree over `sample_count` rows.

    Visits grow as a power of the row count: 1 if a query visits every leaf, and nearly 0 if it
    visits a small share. The square root of that share interpolates the exponent.
    """
    sample_tree = try_build_tree(request.metric, RowSet(sample_rows(rows.data, sample_count)))
    if sample_tree is None:
        return math.inf
    visit_count = sample_tree.measure_visits(request)
    share = min(1.0, visit_count * sample_tree.tree.rows_per_leaf / sample_count)
    return visit_count * math.pow(rows.data.row_count / sample_count, math.sqrt(share))


def plan_tree(
    rows: RowSet, request: "SearchRequest", query_count: int, alternative_cycles: float
) -> TreeSearch | None:
    """Build a tree if it is likely to answer `query_count` queries faster than the alternative."""
    row_count = rows.data.row_count
    column_count = rows.data.column_count
    build_cycles = cost_model.estimate_tree_build(row_count, column_count)
    if build_cycles > alternative_cycles or not loader.kernels.supports_tree(request.metric):
        return None

    def estimate_total(visit_count: float) -> float:
        query_cycles = cost_model.estimate_tree_query(visit_count, column_count, request.k)
        return build_cycles + query_count * query_cycles

    uniform_visits = estimate_visits(rows, request.k)
    if estimate_total(uniform_visits) < alternative_cycles:
        return try_build_tree(request.metric, rows)
    if estimate_total(1) > MAX_ESTIMATED_SHARE * alternative_cycles:
        return None
    sample_count = min(MAX_PROBE_ROWS, row_count // PROBE_ROW_DIVISOR)
    if sample_count < MIN_PROBE_ROWS:
        if row_count < MIN_PROBE_ROWS or build_cycles > MAX_BLIND_BUILD_SHARE * alternative_cycles:
            return None
    else:
        probe_cycles = cost_model.estimate_tree_build(sample_count, column_count)
        probe_cycles += cost_model.estimate_brute_force(
            PROBE_QUERIES, sample_count, column_count, 0
        )
        if probe_cycles > MAX_PROBE_SHARE * alternative_cycles:
            return None
        visit_count = extrapolate_visits(rows, request, sample_count)
        if estimate_total(visit_count) > MAX_ESTIMATED_SHARE * alternative_cycles:
            return None
    tree = try_build_tree(request.metric, rows)
    if tree is None:
        return None
    visit_count = tree.measure_visits(request)
    tree.visit_ratio = visit_count / uniform_visits
    return tree if estimate_total(visit_count) - build_cycles < alternative_cycles else None
