"""Chooses the cheapest search method for a request, and keeps what it builds for later requests."""

cimport cython
from libc.math cimport INFINITY

from weuclid._algorithms.direct_search cimport DirectSearch, RowSet, count_queries
from weuclid._core.source cimport MatrixSource

from weuclid._algorithms import cost_model, quantized_search, reweighted_search
from weuclid._algorithms.duplicates import estimate_copy_count, find_first_copies
from weuclid._algorithms.kd_tree import TreeSearch, plan_tree
from weuclid._algorithms.quantized_search import QuantizedSearch
from weuclid._algorithms.reweighted_search import ReweightedSearch
from weuclid._algorithms.tuning import (
    MAX_CONVERTED_SEARCH_ELEMENTS, MIN_CONVERTING_QUERIES, MIN_COPY_COUNT, MIN_DEDUPLICATED_CYCLES,
    MIN_INDEXED_CYCLES, MIN_RESULTS_PER_CONVERTED_ROW
)
from weuclid._kernels import loader

MAX_INDEXED_ROWS = 2**32 - 64  # trees and quantized searches hold row positions in 32 bits


cdef double estimate_quantized_total(data, request, query_count) except? -1:
    """Return the cycles to quantize `data` and answer `query_count` queries like the request's."""
    module = quantized_search if request.query_weights is None else reweighted_search
    return module.estimate_total(data, request, query_count)


cdef class Index:
    """Rows to search under one set of weights, and the search methods built for them so far.

    Every request's metric must have those weights; others belong in its `query_weights`.
    Concurrent calls are safe: `methods` is replaced, never modified, and each method is exact.
    """

    cdef public list methods  # the first is the DirectSearch of all rows
    cdef readonly Py_ssize_t planned_query_count  # the next plan waits for twice as many queries
    cdef Py_ssize_t total_query_count
    cdef bint is_deduplicated, is_unquantizable, has_planned_reweighting

    def __cinit__(self, data, row_ids=None, *, bint is_deduplicated=False):
        self.methods = [DirectSearch(RowSet(data, row_ids))]
        self.is_deduplicated = is_deduplicated

    cdef list get_methods(self):
        with cython.critical_section(self):
            return self.methods

    cdef int set_methods(self, list methods) except -1:
        with cython.critical_section(self):
            self.methods = methods
        return 0

    cdef RowSet get_rows(self):
        return (<DirectSearch?>self.get_methods()[0]).rows

    @property
    def rows(self):
        return self.get_rows()

    @property
    def data(self):
        return self.get_rows().data

    cpdef convert_data(self, double result_count=0):
        """Replace small data by a row-major float64 copy, for searches that read it many times.

        Each of `result_count` results reads one row, so many results repay a larger copy.
        """
        cdef RowSet rows = self.get_rows()
        if rows.data.layout.has_contiguous_rows:
            return
        if result_count < MIN_RESULTS_PER_CONVERTED_ROW * rows.data.layout.row_count:
            data = loader.kernels.convert_if_small(rows.data)
        else:
            data = loader.kernels.convert_if_small(rows.data, MAX_CONVERTED_SEARCH_ELEMENTS)
        if data is not rows.data:
            self.set_methods([DirectSearch(RowSet(data, rows.ids)), *self.get_methods()[1:]])

    cpdef tuple find_cheapest(self, request):
        """Return the cheapest of the existing methods, and its cycles."""
        cdef double best_cycles = INFINITY
        cdef double cycles
        best_method = None
        for method in self.get_methods():
            cycles = method.estimate_cycles(request)
            if best_method is None or cycles < best_cycles:
                best_method = method
                best_cycles = cycles
        return best_method, best_cycles

    def prepare(self, metric, k, query_count):
        """Build the methods that `query_count` future queries like the rows would repay."""
        self.planned_query_count = query_count
        request = loader.kernels.SearchRequest(metric, self.data, k=k, exclude_self=True)
        self.plan(request, query_count)

    cpdef int plan(self, request, Py_ssize_t query_count) except -1:
        """Build the method, if any, that is cheapest for `query_count` queries like these."""
        cdef RowSet rows = self.get_rows()
        cdef list methods = self.get_methods()
        if not 0 < rows.data.layout.row_count < MAX_INDEXED_ROWS or count_queries(request) == 0:
            return 0
        cdef double best_cycles = self.find_cheapest(request)[1]
        best_cycles = best_cycles * query_count / count_queries(request)
        usable = [type(each) for each in methods if each.estimate_cycles(request) < INFINITY]
        if DeduplicatedSearch in usable:
            return 0
        cdef double quantized_cycles = INFINITY
        if not (self.is_unquantizable or QuantizedSearch in usable or ReweightedSearch in usable):
            quantized_cycles = estimate_quantized_total(rows.data, request, query_count)
        if TreeSearch not in usable:
            tree = plan_tree(rows, request, query_count, min(best_cycles, quantized_cycles))
            if tree is not None:
                return self.set_methods([*self.get_methods(), tree])
        if quantized_cycles >= best_cycles:
            return 0
        if quantized_cycles > MIN_DEDUPLICATED_CYCLES and self.has_many_copies(request):
            others = [each for each in methods if type(each) is not DeduplicatedSearch]
            return self.set_methods([*others, DeduplicatedSearch(rows, request, query_count)])
        if request.query_weights is None:
            quantized = QuantizedSearch(rows, request, query_count)
        else:
            quantized = ReweightedSearch(rows, request.metric, methods)
        self.is_unquantizable = not quantized.is_useful
        if quantized.is_useful:
            self.set_methods([*self.get_methods(), quantized])
        return 0

    cdef bint has_many_copies(self, request) except -1:
        if self.is_deduplicated or request.k == 0 or request.allowed is not None:
            return False
        return estimate_copy_count(self.data) > MIN_COPY_COUNT + 4 * request.k

    def estimate_best_cycles(self, request):
        """Return the cost of the cheapest method, set-up included, without building any."""
        cdef MatrixSource data = self.get_rows().data
        row_count = data.row_count
        column_count = data.column_count
        query_count = count_queries(request)
        visit_count = cost_model.estimate_uniform_visits(row_count, column_count, request.k)
        tree_cycles = cost_model.estimate_tree_build(row_count, column_count)
        tree_cycles += query_count * cost_model.estimate_tree_query(
            visit_count, column_count, request.k
        )
        quantized_cycles = estimate_quantized_total(data, request, query_count)
        return min(self.find_cheapest(request)[1], tree_cycles, quantized_cycles)


cdef class DeduplicatedSearch:
    """An index over only those copies of each row that can be among the `k` best."""

    cdef Index index
    cdef Py_ssize_t k
    cdef readonly bint uses_shards

    def __cinit__(self, RowSet rows not None, request, Py_ssize_t query_count):
        self.k = request.k
        # One more copy replaces a query's own row.
        rows = rows.take(find_first_copies(rows.data, self.k + 1))
        self.index = Index(rows.data, rows.ids, is_deduplicated=True)
        self.index.convert_data()
        self.index.plan(request, query_count)
        self.uses_shards = self.index.methods[len(self.index.methods) - 1].uses_shards

    def estimate_cycles(self, request):
        if not 0 < request.k <= self.k or request.allowed is not None:
            return INFINITY
        return self.index.find_cheapest(request)[1]

    def search(self, request):
        self.index.find_cheapest(request)[0].search(request)


def select_method(Index index not None, request):
    """Return the cheapest method, after building any that the queries so far would repay."""
    cdef Py_ssize_t query_count = count_queries(request)
    cdef double cycles
    if query_count >= MIN_CONVERTING_QUERIES:
        index.convert_data(query_count * request.k)
    method, cycles = index.find_cheapest(request)
    index.total_query_count += query_count
    cdef bint is_unindexed = type(method) is DirectSearch and cycles > MIN_DEDUPLICATED_CYCLES
    if request.query_weights is not None and not index.has_planned_reweighting:
        index.has_planned_reweighting = True
        # The queries that the index was prepared for may all come with weights.
        index.planned_query_count = max(index.planned_query_count, index.total_query_count)
        index.plan(request, index.planned_query_count)
        method = index.find_cheapest(request)[0]
    elif is_unindexed or index.total_query_count > 2 * index.planned_query_count:
        index.planned_query_count = index.total_query_count
        # There will probably be as many queries again as there have been.
        if cycles * index.total_query_count > <double>MIN_INDEXED_CYCLES * query_count:
            index.plan(request, index.total_query_count)
            method = index.find_cheapest(request)[0]
    return method
