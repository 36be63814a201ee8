"""Search within groups: an index for each large group, and one brute-force job for all others."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from weuclid._algorithms import cost_model, search_index
from weuclid._algorithms.column_statistics import order_by_group
from weuclid._algorithms.direct_search import RowSet
from weuclid._algorithms.search_index import Index
from weuclid._algorithms.tuning import MIN_INDEXED_GROUP_CYCLES
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader
from weuclid._typing import IndexArray

if TYPE_CHECKING:
    from weuclid._kernels.kernels import SearchRequest


class GroupedIndex:
    """Rows ordered by group. It is its own search method, for requests with `query_groups`."""

    uses_shards = False

    def __init__(self, rows: RowSet, row_groups: IndexArray, group_count: int) -> None:
        order, offsets = order_by_group(row_groups, group_count)
        self.rows = rows.take(order)
        # Group g + 1 is rows offsets[g + 1] to offsets[g + 2]; the empty group 0 stands for -1.
        self.offsets = np.concatenate([offsets[:1], offsets])
        self.group_indexes: dict[int, Index] = {}

    @property
    def data(self) -> MatrixSource:
        return self.rows.data

    def estimate_cycles(self, request: "SearchRequest") -> float:
        """Return the cycles of brute force on groups of the mean size."""
        group_size = self.data.row_count // max(1, len(self.offsets) - 2)
        return cost_model.estimate_brute_force(
            request.queries.row_count, group_size, self.data.column_count, request.k
        )

    def get_group_index(self, group: int) -> Index:
        if group not in self.group_indexes:
            rows = self.rows.take(np.arange(self.offsets[group], self.offsets[group + 1]))
            self.group_indexes[group] = Index(rows.data, rows.ids)
        return self.group_indexes[group]

    def search(self, request: "SearchRequest") -> None:
        assert request.query_groups is not None
        self.search_groups(request, request.query_groups)

    def search_groups(self, request: "SearchRequest", query_groups: IndexArray) -> None:
        groups = query_groups + 1
        order, query_offsets = order_by_group(groups, len(self.offsets) - 1)
        row_counts = np.diff(self.offsets)
        row_cycles = cost_model.estimate_brute_force_row(self.data.column_count)
        group_cycles = np.diff(query_offsets) * (row_counts * row_cycles)
        is_large = group_cycles > MIN_INDEXED_GROUP_CYCLES
        small_order = order[~is_large[groups[order]]]
        done_count = len(small_order)
        if done_count:
            small_groups = groups[small_order]
            setup_cycles = cost_model.estimate_brute_force(done_count, request.k, 1, request.k)
            loader.kernels.search_ranges(
                request.select_queries(small_order),
                self.rows.data,
                self.rows.ids,
                self.offsets[small_groups],
                self.offsets[small_groups + 1],
                float(group_cycles[~is_large].sum()) + setup_cycles,
            )
        for group in is_large.nonzero()[0].tolist():
            subset = request.select_queries(order[query_offsets[group] : query_offsets[group + 1]])
            search_index.select_method(self.get_group_index(group), subset).search(subset)
            done_count += subset.queries.row_count
            if request.progress:
                request.progress(done_count / len(order))


AnyIndex: TypeAlias = Index | GroupedIndex
