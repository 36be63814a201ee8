"""`nearest`, `farthest` and `within` on Dask input: validates the call and builds its graph."""

import copy
import math
import sys
from typing import Any

import dask
import numpy as np
from dask.utils import parse_bytes

from weuclid._algorithms.search_types import RadiusMatches
from weuclid._dask.chunked_input import (
    ChunkedInput,
    check_no_progress,
    make_unsupported_error,
    read_group_keys,
)
from weuclid._dask.first_pass import StatisticsRequest
from weuclid._dask.row_labels import SparseLabels
from weuclid._dask.search_graph import SearchGraphBuilder
from weuclid._dask.search_results import LazyMatches, LazyNeighbors, ResultFormat
from weuclid._dask.search_tasks import PartialResult, SearchPlan
from weuclid._input.arrays import ArrayInput, is_dask_collection
from weuclid._input.feature_spec import FeatureSpec, build_table_spec, check_missing, is_estimated
from weuclid._input.groups import get_label_columns
from weuclid._operations.options import SearchConstraints, TableOptions
from weuclid._operations.query_weights import has_weight_rows
from weuclid._operations.search import check_k, read_radii
from weuclid._operations.search_groups import exclude_group_columns

ENTRY_BYTES = 16  # a float64 distance and an int64 index


def build_top_k_graph(
    data: Any,
    queries: Any,
    k: int,
    options: TableOptions,
    constraints: SearchConstraints,
    *,
    farthest: bool,
    progress: bool,
) -> LazyNeighbors:
    """Return the lazy result of `nearest` or `farthest`."""
    check_no_progress(progress)
    call = SearchCall(data, queries, options, constraints, allow_empty=False)
    row_count = call.data.row_count
    if not math.isnan(row_count):
        k = check_k(k, row_count - (queries is None))
    elif isinstance(k, int | np.integer) and k < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    else:  # the tasks validate the upper bound
        k = check_k(k, sys.maxsize)
    radius = None if constraints.radius is None else read_scalar_radius(constraints.radius)
    return LazyNeighbors(*call.build_graph(k, radius, farthest=farthest))


def build_radius_graph(
    data: Any,
    queries: Any,
    options: TableOptions,
    constraints: SearchConstraints,
    *,
    progress: bool,
) -> LazyMatches:
    """Return the lazy result of `within`."""
    check_no_progress(progress)
    call = SearchCall(data, queries, options, constraints, allow_empty=True)
    return LazyMatches(*call.build_graph(0, read_scalar_radius(constraints.radius), farthest=False))


def read_scalar_radius(radius: Any) -> float:
    if is_dask_collection(radius) or np.ndim(radius) > 0:
        raise make_unsupported_error(
            "radius= as an array or a lazy value", "pass the largest radius and filter the result"
        )
    return float(read_radii(radius, 1)[0])


def check_supported_options(w: Any, constraints: SearchConstraints) -> None:
    """Raise for the options that need all rows of an input at once."""
    if constraints.query_by is not None:
        raise make_unsupported_error(
            "query_by=", "assign the labels to a column of both inputs and pass its name as by="
        )
    if constraints.where is not None:
        raise make_unsupported_error(
            "where=", "filter data first; the row labels of a DataFrame are kept in .to_frame()"
        )
    if constraints.replace is not True and constraints.replace is not np.True_:
        raise make_unsupported_error(f"replace={constraints.replace!r}", "compute the inputs first")
    if w is not None and not is_dask_collection(w) and has_weight_rows(w):
        raise make_unsupported_error(
            "w= with one row per query", "search once for each distinct row of weights"
        )


def check_query_group_keys(keys: list[Any], data: ArrayInput, queries: ArrayInput) -> None:
    """Raise unless `queries` has the columns or index levels that `by` names in `data`."""
    try:
        get_label_columns(keys, queries)
    except ValueError as error:
        raise ValueError(f"queries must have the by columns of data, but {error}") from None
    if queries.names is None and queries.column_count != data.column_count:
        raise ValueError(
            f"by selects columns by position, so queries must have the {data.column_count} "
            f"columns of data, but has {queries.column_count}"
        )


class SearchCall:
    """The validated inputs, feature specification and group keys of one search."""

    def __init__(
        self,
        data: Any,
        queries: Any,
        options: TableOptions,
        constraints: SearchConstraints,
        *,
        allow_empty: bool,
    ) -> None:
        self.data = ChunkedInput(data, "data")
        self.queries = self.data
        if queries is not None:
            self.queries = ChunkedInput(queries, "queries", allow_record=True)
        check_supported_options(options.w, constraints)
        rows = self.data.data
        self.by = read_group_keys(constraints.by, self.data)
        if self.by:
            check_query_group_keys(self.by, rows, self.queries.data)
        inputs = [rows, self.queries.data]
        exclude = options.exclude
        if self.by:
            columns = copy.copy(rows)
            columns.row_count = sys.maxsize  # so that the keys cannot be read as one label per row
            exclude = exclude_group_columns(exclude, self.by, columns, self.queries.data)
        estimate_scale = is_estimated(options.scale)
        scale = False if estimate_scale else options.scale
        if allow_empty and rows.row_count == 0:
            check_missing(options.missing, "raise", "skip")
            spec = FeatureSpec(inputs, options.w, options.missing, exclude, scale=scale)
            estimate_scale = False
        else:
            spec = build_table_spec(inputs, options.w, exclude, scale, options.missing)
        self.data.validate(spec)
        self.queries.validate(spec)
        self.request = StatisticsRequest(spec, estimate_scale)

    def build_graph(
        self, k: int, radius: float | None, *, farthest: bool
    ) -> tuple[Any, ResultFormat, PartialResult]:
        """Return the arguments of a lazy result. `k` is 0 for all rows within `radius`."""
        data = self.data
        queries = self.queries
        is_self_search = queries is data
        if k and not is_self_search:  # a task's result should not exceed Dask's chunk size
            chunk_bytes = parse_bytes(dask.config.get("array.chunk-size"))
            queries.split_blocks(max(1, chunk_bytes // (k * ENTRY_BYTES)))
        plan = SearchPlan(k, farthest, radius, self.by, is_self_search, len(queries.block_sizes))
        search = SearchGraphBuilder(data, queries, self.request, plan).build_graph()
        library = data.data.library or queries.data.library
        row_labels = None if data.is_dask_collection else data.data.index
        return search, ResultFormat(k, library, row_labels), self.create_sample()

    def create_sample(self) -> PartialResult:
        """Return a result with one match, whose labels have the types of the inputs' labels."""
        first_row = np.zeros(1, np.intp)
        row_labels, query_labels = (
            index[:1] if index is not None and len(index) else None
            for index in (self.data.data.index, self.queries.data.index)
        )
        return PartialResult(
            RadiusMatches(np.zeros(1), first_row, np.arange(2)),
            1,
            None if row_labels is None else SparseLabels(first_row, row_labels),
            query_labels,
        )
