"""Chooses between the given index and a new one, for a search with a mask, groups or weights."""

import math
from typing import NamedTuple

import numpy as np

from weuclid._algorithms.direct_search import RowSet
from weuclid._algorithms.grouped_search import AnyIndex, GroupedIndex
from weuclid._algorithms.search import create_request
from weuclid._algorithms.search_index import Index
from weuclid._algorithms.search_types import SearchOptions
from weuclid._algorithms.tuning import (
    MAX_REBUILD_RATIO,
    MIN_REBUILDING_QUERIES,
    SUBSET_CYCLES_PER_ROW,
)
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._typing import IndexArray, MissingPolicy

MAX_SEQUENTIAL_SUM_COLUMNS = 7  # in longer rows, dropping a column changes the summation order


class RowGroups(NamedTuple):
    indices: IndexArray  # per row, below `count`
    count: int  # type: ignore[assignment]


class SearchProblem(NamedTuple):
    """The arguments of `find_top_k` and `find_within_radius`."""

    index: AnyIndex  # type: ignore[assignment]
    metric: Metric
    queries: MatrixSource | None
    options: SearchOptions


def create_index(rows: RowSet, groups: RowGroups | None, positions: IndexArray | None) -> AnyIndex:
    """Return an index over the rows at `positions`, or over all."""
    if positions is not None:
        rows = rows.take(positions)
    if groups is None:
        return Index(rows.data, rows.ids)
    indices = groups.indices if positions is None else groups.indices[positions]
    return GroupedIndex(rows, indices, groups.count)


def plan_search(
    index: Index,
    metric: Metric,
    queries: MatrixSource | None,
    options: SearchOptions,
    groups: RowGroups | None,
) -> SearchProblem:
    """Return the cheapest equivalent search. `index` must be over all rows, without ids."""
    if queries is None:
        queries = index.data
        options = options._replace(exclude_self=True)
    problem = SearchProblem(index, metric, queries, options)
    if groups is None and options.query_weights is not None:
        problem = try_replace_metric(problem) or problem
    assert isinstance(problem.index, Index)
    rows = problem.index.rows
    if groups is None and (options.allowed is None or should_search_masked(problem)):
        return problem
    positions = None if options.allowed is None else options.allowed.nonzero()[0]
    return problem._replace(
        index=create_index(rows, groups, positions), options=problem.options._replace(allowed=None)
    )


def should_search_masked(problem: SearchProblem) -> bool:
    """Return whether the index with a mask is cheaper than a new index over the allowed rows."""
    index, metric, queries, options = problem
    assert isinstance(index, Index)
    assert options.allowed is not None
    allowed_count = int(np.count_nonzero(options.allowed))
    if allowed_count == 0 or index.planned_query_count == 0:
        return False
    row_count = index.data.row_count
    # A query passes this many rows to find k allowed ones.
    passed_count = min(math.ceil(options.k * row_count / allowed_count), row_count)
    request = create_request(index, metric, queries, options._replace(k=passed_count))
    masked_cycles = MAX_REBUILD_RATIO * index.find_cheapest(request)[1]
    subset_cycles = SUBSET_CYCLES_PER_ROW * allowed_count
    if masked_cycles < subset_cycles:
        return True
    subset = Index(index.data.take_rows(options.allowed.nonzero()[0]))
    request = create_request(subset, metric, queries, options)
    return masked_cycles < subset_cycles + subset.estimate_best_cycles(request)


def try_replace_metric(problem: SearchProblem) -> SearchProblem | None:
    """Return a search in a new index, if all queries share their weights and repay one."""
    index, metric, queries, options = problem
    assert isinstance(index, Index)
    assert queries is not None
    assert options.query_weights is not None
    weights, skip_weights = options.query_weights
    if len(weights) > 1 or queries.row_count < MIN_REBUILDING_QUERIES:
        return None
    data = index.data
    columns = weights[0].nonzero()[0]
    if len(columns) < data.column_count:
        if len(columns) == 0 or data.column_count > MAX_SEQUENTIAL_SUM_COLUMNS:
            return None
        data = data.select_columns(columns)
        queries = queries.select_columns(columns)
    missing: MissingPolicy = "skip" if metric.skip_missing else "raise"
    new_metric = Metric(weights[0, columns], len(columns), missing, False, skip_weights[0, columns])
    new_index = Index(data)
    new = SearchProblem(new_index, new_metric, queries, options._replace(query_weights=None))
    old_cycles = index.find_cheapest(create_request(*problem))[1]
    new_cycles = new_index.estimate_best_cycles(create_request(*new))
    return new if new_cycles < MAX_REBUILD_RATIO * old_cycles else None
