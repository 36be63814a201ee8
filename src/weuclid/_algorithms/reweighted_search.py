"""Search on int16 rows under per-query weights, for data of high intrinsic dimension."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from weuclid._algorithms import cost_model
from weuclid._algorithms.direct_search import DirectSearch, RowSet
from weuclid._algorithms.quantization import fit_quantizer
from weuclid._algorithms.quantized_search import (
    QuantizedSearch,
)
from weuclid._algorithms.search_types import SearchMethod
from weuclid._algorithms.tuning import (
    MAX_QUANTIZED_COLUMNS,
    MAX_QUANTIZED_K,
    MIN_ENCODED_SHARE,
    UNKNOWN_QUERY_RADIUS_FACTOR,
)
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader

if TYPE_CHECKING:
    from weuclid._kernels.kernels import ProjectedRows, SearchRequest


class ReweightedSearch:
    """Row-major rows, quantized under the index's own weights and rescaled for each query."""

    uses_shards = True

    def __init__(self, rows: RowSet, metric: Metric, methods: Sequence[SearchMethod] = ()) -> None:
        """Share the row-major rows of one of `methods`, which are over the same `rows`, if any."""
        self.rows = rows
        self.encoded = find_row_major_rows(methods) or loader.kernels.ProjectedRows(
            fit_quantizer(metric, [rows.data], UNKNOWN_QUERY_RADIUS_FACTOR), rows.data, None
        )
        self.unencoded_count = len(self.encoded.unencoded_indices)
        self.is_useful = self.unencoded_count <= (1 - MIN_ENCODED_SHARE) * rows.data.row_count

    def estimate_cycles(self, request: "SearchRequest") -> float:
        data = self.rows.data
        if not is_supported(data, request):
            return math.inf
        query_count = request.queries.row_count
        cycles = cost_model.estimate_reweighted_search(
            query_count, data.row_count, data.column_count, request.k
        )
        refinement_cycles = cost_model.estimate_refinement(data.column_count)
        return cycles + query_count * self.unencoded_count * refinement_cycles

    def search(self, request: "SearchRequest") -> None:
        out_of_range = loader.kernels.search_reweighted(
            request, self.encoded, self.rows.ids, self.estimate_cycles(request)
        )
        if out_of_range is not None:
            DirectSearch(self.rows).search(request.select_queries(out_of_range))


def find_row_major_rows(methods: Sequence[SearchMethod]) -> "ProjectedRows | None":
    for method in methods:
        if isinstance(method, QuantizedSearch) and isinstance(
            method.encoded, loader.kernels.ProjectedRows
        ):
            return method.encoded
    return None


def is_supported(data: MatrixSource, request: "SearchRequest") -> bool:
    return (
        request.query_weights is not None
        and data.column_count <= MAX_QUANTIZED_COLUMNS
        and request.k <= MAX_QUANTIZED_K
        and not (data.has_large_int64 or request.queries.has_large_int64)
    )


def estimate_total(data: MatrixSource, request: "SearchRequest", query_count: int) -> float:
    """Return the cycles to quantize `data` and answer `query_count` queries."""
    if not is_supported(data, request):
        return math.inf
    shape = data.row_count, data.column_count
    search_cycles = cost_model.estimate_reweighted_search(query_count, *shape, request.k)
    return cost_model.estimate_quantization(*shape) + search_cycles
