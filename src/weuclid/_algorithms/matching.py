"""Greedy matching without replacement, from top-k lists that are searched again in rounds."""

import numpy as np

from weuclid._algorithms.constrained_search import RowGroups, create_index
from weuclid._algorithms.direct_search import RowSet
from weuclid._algorithms.duplicates import CopyClasses, estimate_copy_count, find_copy_classes
from weuclid._algorithms.search import TOP_K_HINT, find_top_k
from weuclid._algorithms.search_types import SearchOptions, TopK
from weuclid._algorithms.tuning import (
    LIST_GROWTH_FACTOR,
    MAX_LIST_LENGTH,
    MAX_ROUND_ENTRIES,
    MIN_AVAILABLE_SHARE,
    MIN_ROUND_QUERIES,
    SPARE_MATCHING_CANDIDATES,
)
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader
from weuclid._runtime.memory import allocate_result
from weuclid._typing import IndexArray


def classify_copies(data: MatrixSource, attributes: list[MatrixSource]) -> CopyClasses:
    """Return classes of rows that are equal in `data` and `attributes`, if a sample has any."""
    if estimate_copy_count(data) > 0:
        return find_copy_classes([data, *attributes])
    offsets = np.arange(data.row_count + 1)
    return CopyClasses(offsets[:-1], offsets)


def get_query_attributes(options: SearchOptions) -> list[MatrixSource]:
    """Return the options that differ between queries, each with one row per query."""
    arrays = [options.radii, options.query_groups, *(options.query_weights or ())]
    return [
        MatrixSource(values.reshape(len(values), -1))
        for values in arrays
        if values is not None and len(values) > 1
    ]


def take_distinct(data: MatrixSource, positions: IndexArray) -> MatrixSource:
    """Return the rows at ascending `positions`, without a view if those are all of them."""
    return data if len(positions) == data.row_count else data.take_rows(positions)


def match_greedily(
    data: MatrixSource,
    metric: Metric,
    queries: MatrixSource,
    options: SearchOptions,
    groups: RowGroups | None,
) -> TopK:
    """Give each query up to k rows and each row at most one query, the closest pair first."""
    shape = queries.row_count, options.k
    result = TopK(
        allocate_result(shape, np.float64, TOP_K_HINT), allocate_result(shape, np.intp, TOP_K_HINT)
    )
    result.distances.fill(np.nan)
    result.indices.fill(-1)
    row_ids = np.arange(data.row_count) if options.allowed is None else options.allowed.nonzero()[0]
    if len(row_ids) == 0 or queries.row_count == 0:
        return result

    row_attributes = [] if groups is None else [MatrixSource(groups.indices[row_ids, np.newaxis])]
    members, offsets = classify_copies(take_distinct(data, row_ids), row_attributes)
    row_classes = CopyClasses(row_ids[members], offsets)
    query_classes = classify_copies(queries, get_query_attributes(options))
    first_rows = row_classes.get_first_members()
    first_queries = query_classes.get_first_members()
    rows = RowSet(take_distinct(data, first_rows))  # a row's index is its class
    if groups is not None:
        groups = RowGroups(groups.indices[first_rows], groups.count)
    index = create_index(rows, groups, None)
    matcher = loader.kernels.GreedyMatcher(query_classes, row_classes, *result)

    options = options._replace(allowed=None)
    batch = np.arange(len(first_queries))
    length = 2 * options.k * queries.row_count // len(batch) + SPARE_MATCHING_CANDIDATES
    max_batch_size = len(batch)
    is_first_round = True
    while True:
        positions = first_queries[batch]
        length = min(length, matcher.available_count)
        round_options = options._replace(k=length).take_queries(positions)
        lists = find_top_k(index, metric, queries.take_rows(positions), round_options)
        matcher.set_lists(batch, *lists)
        blocked = matcher.match_until_blocked()
        if blocked is None or metric.found_non_finite:
            return result
        query_class, open_slot_count, length, ends_in_tie = blocked
        length *= LIST_GROWTH_FACTOR
        if not ends_in_tie:
            length = min(length, max(MAX_LIST_LENGTH, 2 * open_slot_count))
        # If a new list has run out already, the lists that are due later were searched too early.
        if not is_first_round and query_class in batch:
            max_batch_size = max(MIN_ROUND_QUERIES, len(batch) // 2)
        else:
            max_batch_size = min(2 * max_batch_size, len(first_queries))
        batch = matcher.find_short_lists(
            max(1, min(max_batch_size, MAX_ROUND_ENTRIES // length)), length
        )
        if matcher.available_count < MIN_AVAILABLE_SHARE * index.data.row_count:
            index = create_index(rows, groups, matcher.available.nonzero()[0])
        options = options._replace(allowed=matcher.available, progress=None)
        is_first_round = False
