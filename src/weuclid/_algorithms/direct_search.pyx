"""Search without an index: brute force for few queries, blocks of the distance matrix for many.

Every other method passes to this one the rows and queries that it cannot handle.
"""

from libc.math cimport INFINITY

from weuclid._core.metric cimport Metric
from weuclid._core.source cimport MatrixSource

import numpy as np

from weuclid._algorithms import cost_model
from weuclid._algorithms.tuning import (
    MATRIX_BLOCK_ELEMENTS, MATRIX_BLOCK_ROWS, SPATIAL_ORDER_QUERIES
)
from weuclid._kernels import loader


cdef class RowSet:
    """Rows, and the index that a result reports for each. None means the row's position."""

    def __cinit__(self, MatrixSource data not None, ids=None):
        self.data = data
        self.ids = ids

    def take(self, positions):
        ids = positions if self.ids is None else self.ids[positions]
        return RowSet(self.data.take_rows(positions), ids)


cdef class DirectSearch:
    uses_shards = True

    def __cinit__(self, RowSet rows not None):
        self.rows = rows

    cdef (double, double) estimate_costs(self, request) except *:
        """Return the cycles of brute force and of the matrix search."""
        query_count = count_queries(request)
        row_count = self.rows.data.layout.row_count
        column_count = self.rows.data.layout.column_count
        k = request.k
        cdef double cycles = cost_model.estimate_brute_force(
            query_count, row_count, column_count, k
        )
        if request.query_weights is not None:
            return cycles, INFINITY
        return cycles, cost_model.estimate_matrix_search(
            query_count, row_count, column_count, k,
            skip_missing=(<Metric?>request.metric).params.skip_missing
        )

    def estimate_cycles(self, request):
        cdef (double, double) costs = self.estimate_costs(request)
        return min(costs[0], costs[1])

    def search(self, request):
        if self.rows.data.layout.row_count == 0:
            return
        brute_force_cycles, matrix_cycles = self.estimate_costs(request)
        if matrix_cycles < brute_force_cycles:
            self.search_matrix(request)
        else:
            loader.kernels.search_brute_force(
                request, self.rows.data, self.rows.ids, brute_force_cycles
            )

    cdef int search_matrix(self, request) except -1:
        kernels = loader.kernels
        metric = request.metric
        row_count = self.rows.data.row_count
        query_count = request.queries.row_count
        # Each block reloads the k entries of its queries, so it should have several times k rows.
        block_rows = min(max(MATRIX_BLOCK_ROWS, 8 * request.k), row_count, MATRIX_BLOCK_ELEMENTS)
        block_queries = min(MATRIX_BLOCK_ELEMENTS // block_rows, query_count)
        buffer = np.empty(block_queries * block_rows)
        for first_row in range(0, row_count, block_rows):
            rows = self.rows
            if block_rows < row_count:
                rows = rows.take(np.arange(first_row, min(first_row + block_rows, row_count)))
            data = kernels.convert_if_small(rows.data, MATRIX_BLOCK_ELEMENTS)
            for first in range(0, query_count, block_queries):
                stop = min(first + block_queries, query_count)
                block = request
                if block_queries < query_count:
                    block = request.select_queries(np.arange(first, stop))
                matrix = buffer[: (stop - first) * data.row_count].reshape(stop - first, -1)
                kernels.compute_distance_matrix(metric, block.queries, data, matrix, None)
                kernels.search_matrix(block, data, rows.ids, matrix)
                if metric.found_non_finite:
                    return 0
                if request.progress:
                    request.progress((first_row + data.row_count * stop / query_count) / row_count)
        return 0


def order_queries(request):
    """Return the request with near queries adjacent, so that they find their rows in cache."""
    depth = (request.queries.row_count // SPATIAL_ORDER_QUERIES).bit_length()
    order = loader.kernels.compute_spatial_order(request.metric, request.queries, depth)
    return request.select_queries(order)
