"""Search through a filter on int16 rows, for data of high intrinsic dimension."""

import math
from typing import TYPE_CHECKING

import numpy as np

from weuclid._algorithms import cost_model
from weuclid._algorithms.direct_search import DirectSearch, RowSet, order_queries
from weuclid._algorithms.projection import plan_projection
from weuclid._algorithms.quantization import fit_quantizer
from weuclid._algorithms.tuning import (
    MAX_QUANTIZED_COLUMNS,
    MAX_QUANTIZED_K,
    MIN_ENCODED_SHARE,
    MIN_ORDERED_PROJECTED_QUERIES,
    MIN_SYMMETRIC_CYCLES_PER_ROW,
    SEARCH_RADIUS_FACTOR,
    SHIFTED_QUERY_RADIUS_FACTOR,
    UNKNOWN_QUERY_RADIUS_FACTOR,
)
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader

if TYPE_CHECKING:
    from weuclid._kernels.kernels import ProjectedRows, QuantizedRows, SearchRequest


class QuantizedSearch:
    """Quantized rows, projected if that pays off for `query_count` queries like the request's.

    Rows that the quantizer cannot encode are searched directly. So are such queries, until they
    have cost as much as encoding the rows again with a wider range.
    """

    uses_shards = True
    encoded: "QuantizedRows | ProjectedRows"

    def __init__(
        self, rows: RowSet, request: "SearchRequest", query_count: int, *, is_wide: bool = False
    ) -> None:
        data = rows.data
        sources = [data] if request.exclude_self else [data, request.queries]
        radius_factor = (
            UNKNOWN_QUERY_RADIUS_FACTOR if request.exclude_self else SEARCH_RADIUS_FACTOR
        )
        quantizer = fit_quantizer(
            request.metric, sources, SHIFTED_QUERY_RADIUS_FACTOR if is_wide else radius_factor
        )
        k = request.k or cost_model.RADIUS_SEARCH_K
        plan = None
        if not (request.farthest or is_wide):
            plan = plan_projection(quantizer, data, query_count, k)
        self.rows = rows
        self.is_wide = is_wide
        self.is_projected = plan is not None
        self.allows_residuals = any(source.has_large_int64 for source in sources)
        if plan is None:
            self.encoded = loader.kernels.QuantizedRows(quantizer, data)
            self.pair_cycles = cost_model.estimate_tile_pair(data.column_count)
        else:
            self.encoded = loader.kernels.ProjectedRows(quantizer, data, plan.projection)
            self.pair_cycles = plan.pair_cycles
        unencoded = self.encoded.unencoded_indices
        self.unencoded_rows = rows.take(unencoded) if len(unencoded) else None
        self.is_useful = len(unencoded) <= (1 - MIN_ENCODED_SHARE) * data.row_count
        self.wide_search: QuantizedSearch | None = None
        self.out_of_range_cycles = 0.0

    def estimate_cycles(self, request: "SearchRequest") -> float:
        if request.k > MAX_QUANTIZED_K or (request.farthest and self.is_projected):
            return math.inf
        if request.query_weights is not None:
            return math.inf
        data = self.rows.data
        cycles = cost_model.estimate_quantized_search(
            request.queries.row_count,
            data.row_count,
            data.column_count,
            request.k,
            self.pair_cycles,
        )
        if self.unencoded_rows:
            cycles += DirectSearch(self.unencoded_rows).estimate_cycles(request)
        return cycles

    def should_use_symmetry(self, request: "SearchRequest") -> bool:
        """Return whether the queries are the rows, and scoring each pair once pays off."""
        return (
            request.queries is self.rows.data
            and self.rows.ids is None
            and request.exclude_self
            and not request.farthest
            and request.shard_count == 1
            and self.rows.data.row_count * self.pair_cycles >= MIN_SYMMETRIC_CYCLES_PER_ROW
        )

    def search(self, request: "SearchRequest") -> None:
        if request.queries.has_large_int64 and not self.allows_residuals:
            self.search_out_of_range(request)  # the error bound has no term for their rounding
            return
        kernels = loader.kernels
        query_count = request.queries.row_count
        direct = DirectSearch(self.rows)
        refinement_cycles = cost_model.estimate_refinement(self.rows.data.column_count)
        max_false_positives = direct.estimate_cycles(request) / query_count / refinement_cycles
        cycles = self.estimate_cycles(request)
        result = None
        if self.should_use_symmetry(request):
            result = kernels.search_symmetric(request, self.encoded, max_false_positives, cycles)
        if result is None:
            if self.is_projected and query_count >= MIN_ORDERED_PROJECTED_QUERIES:
                request = order_queries(request)
            result = kernels.search_quantized(
                request, self.encoded, self.rows.ids, max_false_positives, cycles
            )
        out_of_range, aborted = result
        if self.unencoded_rows:
            answered = request
            if unanswered := [each for each in result if each is not None]:
                positions = np.delete(np.arange(query_count), np.concatenate(unanswered))
                answered = request.select_queries(positions)
            DirectSearch(self.unencoded_rows).search(answered)
        if out_of_range is not None:
            self.search_out_of_range(request.select_queries(out_of_range))
        if aborted is not None:
            direct.search(request.select_queries(aborted))

    def search_out_of_range(self, request: "SearchRequest") -> None:
        direct = DirectSearch(self.rows)
        if self.is_wide:
            self.out_of_range_cycles += direct.estimate_cycles(request)
            direct.search(request)
            return
        wide_search = self.wide_search
        spent_cycles = (wide_search or self).out_of_range_cycles
        if wide_search is None:
            spent_cycles += direct.estimate_cycles(request)
            self.out_of_range_cycles = spent_cycles
        if spent_cycles > 2 * estimate_total(self.rows.data, request, request.queries.row_count):
            # A self-search's exceptions are sampled like any other queries.
            queries_only = loader.kernels.SearchRequest(request.metric, request.queries)
            wide_search = QuantizedSearch(self.rows, queries_only, 0, is_wide=True)
            self.wide_search = wide_search
        (wide_search if wide_search and request.k <= MAX_QUANTIZED_K else direct).search(request)


def estimate_total(data: MatrixSource, request: "SearchRequest", query_count: int) -> float:
    """Return the cycles to quantize `data` and answer `query_count` queries, unprojected."""
    shape = data.row_count, data.column_count
    if data.column_count > MAX_QUANTIZED_COLUMNS or request.k > MAX_QUANTIZED_K:
        return math.inf
    pair_cycles = cost_model.estimate_tile_pair(data.column_count)
    search_cycles = cost_model.estimate_quantized_search(
        query_count, *shape, request.k, pair_cycles
    )
    return cost_model.estimate_quantization(*shape) + search_cycles
