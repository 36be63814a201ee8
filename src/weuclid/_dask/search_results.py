"""Lazy search results, and their conversion to Dask arrays, DataFrames and in-memory results."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from weuclid._algorithms.search_types import RadiusMatches
from weuclid._dask.chunked_input import make_unsupported_error
from weuclid._dask.row_labels import SparseLabels, concatenate_labels
from weuclid._dask.search_graph import SearchGraph
from weuclid._dask.search_tasks import PartialResult
from weuclid._input.arrays import ArrayInput
from weuclid._results import Matches, Neighbors
from weuclid._typing import Array


class ResultFormat(NamedTuple):
    """What an in-memory result needs besides the tasks' output."""

    k: int  # 0 for `within`
    library: str | None  # of the table that `to_frame` returns
    row_labels: Any = None  # the index of in-memory data, which replaces the sparse labels

    def create_result(self, part: PartialResult) -> Neighbors | Matches:
        row_labels = self.row_labels
        if row_labels is None and part.row_labels:
            row_labels = part.row_labels.to_series()
        data = self.create_labelled_input(row_labels)
        queries = self.create_labelled_input(part.query_labels)
        distances, indices, offsets = part.matches
        if self.k == 0:
            return Matches(distances, indices, offsets, part.row_count, data, queries)
        return Neighbors(distances.reshape(-1, self.k), indices.reshape(-1, self.k), data, queries)

    def create_labelled_input(self, labels: Any) -> ArrayInput:
        """Return an input without values, from which a result takes its labels and library."""
        data = ArrayInput(np.empty((0, 0)), "data")
        data.index = labels
        data.library = self.library
        return data


def concatenate_results(parts: Sequence[PartialResult]) -> PartialResult:
    """Join the final results of all query blocks."""
    first = parts[0]
    if len(parts) == 1:
        return first
    distances, indices, offsets = zip(*(part.matches for part in parts), strict=True)
    lengths = np.concatenate([np.zeros(1, np.intp), *map(np.diff, offsets)])
    row_labels = [part.row_labels for part in parts if part.row_labels]
    query_labels = [part.query_labels for part in parts if part.query_labels is not None]
    return PartialResult(
        RadiusMatches(np.concatenate(distances), np.concatenate(indices), lengths.cumsum()),
        first.row_count,
        SparseLabels.combine(row_labels) if row_labels else None,
        concatenate_labels(query_labels) if query_labels else None,
    )


def extract_array(field: str, k: int, part: PartialResult) -> Array:
    """Return the distances or indices of one query block; of shape (queries, k) unless k is 0."""
    values: Array = getattr(part.matches, field)
    return values.reshape(-1, k) if k else values


def compute_query_indices(part: PartialResult, query_offset: int) -> Array:
    """Return the global query index of each match."""
    indices: Array = query_offset + np.arange(part.query_count)
    return indices.repeat(np.diff(part.matches.offsets))


def add_query_count(part: PartialResult, query_offset: int) -> int:
    return query_offset + part.query_count


def create_partition(k: int, meta: Any, part: PartialResult, query_offset: int = 0) -> Any:
    """Return the pandas table of one query block, whose first query has index `query_offset`."""
    frame = ResultFormat(k, "pandas").create_result(part).to_frame()
    if part.query_labels is None:
        frame["query"] += query_offset
    return meta if meta is not None and frame.empty else frame


class LazyResult:
    """The graph of a search. `sample` is a one-match result with the inputs' label types."""

    def __init__(
        self, search: SearchGraph, result_format: ResultFormat, sample: PartialResult
    ) -> None:
        self._search = search
        self._format = result_format
        self._sample = sample

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._search, self._format, self._sample)

    def __repr__(self) -> str:
        block_count = len(self._search.query_block_sizes)
        return f"<{type(self).__name__}: {block_count} query block(s); call .compute()>"

    def compute(self, **options: Any) -> Any:
        """Run the search once and return the in-memory result. `options` go to `dask.compute`."""
        graph, name = self._search[:2]
        blocks = [Delayed(key, graph, layer=name) for key in self._search.keys]  # type: ignore[no-untyped-call]
        parts = compute(*blocks, **options)  # type: ignore[no-untyped-call]
        return self._format.create_result(concatenate_results(parts))

    def to_frame(self) -> Any:
        """A Dask DataFrame of query, rank, neighbor and distance, partitioned as the queries."""
        import dask.dataframe as dd  # imports pandas

        meta = create_partition(min(self._format.k, 1), None, self._sample).iloc[:0]
        name, graph, keys = self._map_blocks(
            "frame",
            partial(create_partition, self._format.k, meta),
            with_offsets=self._sample.query_labels is None,
        )
        partitions = [Delayed(key, graph, layer=name) for key in keys]  # type: ignore[no-untyped-call]
        with dask.config.set({"dataframe.convert-string": False}):  # it would convert tuple labels
            return dd.from_delayed(partitions, meta, verify_meta=False)

    def _map_blocks(
        self, prefix: str, function: Callable[..., Any], *, with_offsets: bool, ndim: int = 1
    ) -> tuple[str, HighLevelGraph, list[Any]]:
        """Add a layer that applies `function` to each block's result; return name, graph and keys.

        If `with_offsets`, the function also receives the global index of the block's first query.
        """
        search = self._search
        name = f"{prefix}-{search.name}"
        layer: dict[Any, Task] = {}
        keys = []
        offsets: list[Any] = list(accumulate(search.query_block_sizes[:-1], initial=0))
        for block_index, result_key in enumerate(search.keys):
            if with_offsets and math.isnan(offsets[block_index]):
                offset_key = f"offset-{name}", block_index
                previous = TaskRef((search.name, block_index - 1))
                layer[offset_key] = Task(
                    offset_key, add_query_count, previous, offsets[block_index - 1]
                )
                offsets[block_index] = TaskRef(offset_key)
            key = (name, block_index, 0)[: 1 + ndim]
            extra_arguments = [offsets[block_index]] if with_offsets else []
            layer[key] = Task(key, function, TaskRef(result_key), *extra_arguments)
            keys.append(key)
        graph = HighLevelGraph(
            {**search.graph.layers, name: layer}, {**search.graph.dependencies, name: {search.name}}
        )
        return name, graph, keys

    def _build_array(self, field: str, dtype: Any) -> Any:
        """Return "distances", "indices" or "queries" as a Dask array."""
        k = self._format.k
        sizes = self._search.query_block_sizes
        chunks = (sizes, (k,)) if k else ((math.nan,) * len(sizes),)
        is_queries = field == "queries"
        function = compute_query_indices if is_queries else partial(extract_array, field, k)
        name, graph, _ = self._map_blocks(
            field, function, with_offsets=is_queries, ndim=len(chunks)
        )
        return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))  # type: ignore[no-untyped-call]

    @cached_property
    def distances(self) -> Any:
        return self._build_array("distances", np.float64)

    @cached_property
    def indices(self) -> Any:
        return self._build_array("indices", np.intp)


class LazyNeighbors(LazyResult, Neighbors):  # type: ignore[override]
    """Neighbors whose `distances` and `indices` are Dask arrays."""


class LazyMatches(LazyResult, Matches):  # type: ignore[override]
    """Matches whose `queries`, `indices` and `distances` are Dask arrays of unknown length."""

    @cached_property
    def queries(self) -> Any:
        return self._build_array("queries", np.intp)

    def to_sparse(self) -> Any:
        raise make_unsupported_error("to_sparse()", "use .compute().to_sparse()")
