"""Runs a top-k or radius search: allocates its result, and has an index fill it.

An index is an `Index`, or a `GroupedIndex` for options with `query_groups`.
"""

cimport numpy as cnp

from weuclid._algorithms.direct_search cimport count_queries
from weuclid._core.metric cimport Metric
from weuclid._core.source cimport MatrixSource
from weuclid._core.vectors cimport allocate_float64_vector, allocate_index_vector, get_index_data

import math

import numpy as np

from weuclid._algorithms import cost_model, search_index
from weuclid._algorithms.assignment import assign_nearest
from weuclid._algorithms.conversion import copy_to_array
from weuclid._algorithms.partitioned_search import plan_partition, search_clusters
from weuclid._algorithms.sampling import sample_row_indices, sample_rows
from weuclid._algorithms.search_index import Index
from weuclid._algorithms.search_types import RadiusMatches, SearchOptions, TopK
from weuclid._algorithms.tuning import (
    ESTIMATE_QUERIES, INITIAL_MATCH_CAPACITY, MAX_ASSIGNMENT_ROWS, MAX_INCOMPLETE_ASSIGNMENT_SHARE,
    MAX_QUANTIZED_COLUMNS, MIN_ESTIMATED_PAIRS, MIN_PARTITIONED_PAIRS, MIN_SHARD_ELEMENTS,
    MIN_SHARD_ROWS_PER_ENTRY, SHARDED_BATCH_QUERIES, SHARDS_PER_THREAD
)
from weuclid._kernels import loader
from weuclid._runtime.memory import allocate_result
from weuclid._runtime.weuclid_pool import get_max_threads

cnp.import_array()

MATCH_DTYPE = np.dtype("f8,i8,i8")  # a match's distance, row and query
FLOAT64_DTYPE = np.dtype(np.float64)
INDEX_DTYPE = np.dtype(np.intp)
TOP_K_HINT = "ask for fewer neighbors, or search in batches of queries"
RADIUS_HINT = "use a smaller radius, or nearest(), or search in batches of queries"


cpdef create_request(index, metric, queries, options):
    """Without `queries`, each row of the index is a query and is not its own neighbor."""
    k, farthest, radii, allowed, progress, query_groups, weights, exclude_self = options
    kernels = loader.kernels
    if queries is None:
        index.convert_data()
        queries = index.data
        exclude_self = True
    if weights is not None:
        weights = kernels.QueryWeights(metric, weights.weights, weights.skip_weights)
    return kernels.SearchRequest(
        metric, queries, k=k, farthest=farthest, exclude_self=exclude_self, radii=radii,
        allowed=allowed, progress=progress, query_groups=query_groups, query_weights=weights
    )


cdef select_method(index, request):
    """A GroupedIndex is its own search method."""
    return search_index.select_method(index, request) if type(index) is Index else index


def choose_shard_count(MatrixSource data not None, method, request):
    """Return into how many parts to split the rows, if the queries alone leave threads idle."""
    cdef Py_ssize_t row_elements = data.layout.column_count + 8
    if data.layout.row_count * row_elements < MIN_SHARD_ELEMENTS or not method.uses_shards:
        return 1
    query_count = request.queries.row_count
    thread_count = get_max_threads()
    if thread_count == 1 or query_count >= SHARDED_BATCH_QUERIES * thread_count:
        return 1
    min_rows = max(MIN_SHARD_ROWS_PER_ENTRY * request.k, MIN_SHARD_ELEMENTS // row_elements)
    shard_count = min(
        math.ceil(SHARDS_PER_THREAD * thread_count / (1 + query_count // 256)),
        data.row_count // (min_rows + 1),
        INITIAL_MATCH_CAPACITY // (query_count * max(request.k, 1)),
    )
    return max(1, shard_count)


cdef int allocate_slots(request, Py_ssize_t shard_count, Py_ssize_t slot_capacity) except -1:
    cdef Py_ssize_t size = count_queries(request) * shard_count * slot_capacity
    request.set_buffers(allocate_float64_vector(size), allocate_index_vector(size), shard_count)
    return 0


cdef bint has_many_incomplete_rows(rows) except -1:
    is_incomplete = np.isnan(copy_to_array(sample_rows(rows, ESTIMATE_QUERIES))).any(axis=1)
    return is_incomplete.mean() > MAX_INCOMPLETE_ASSIGNMENT_SHARE


cdef bint should_use_assignment(index, request) except -1:
    """Return whether the kernel for many queries and few rows is fastest for a k = 1 request."""
    cdef MatrixSource data = index.data
    cdef Py_ssize_t query_count = count_queries(request)
    if (
        data.layout.row_count > query_count or data.layout.row_count > MAX_ASSIGNMENT_ROWS
        or data.layout.column_count > MAX_QUANTIZED_COLUMNS
    ):
        return False
    cycles = cost_model.estimate_assignment(query_count, data.row_count, data.column_count)
    return (
        index.rows.ids is None
        and cycles < index.find_cheapest(request)[1]
        and cycles < index.estimate_best_cycles(request)
        and not (request.metric.skip_missing and has_many_incomplete_rows(request.queries))
    )


def find_nearest_indices(index, metric, queries):
    """Return each query's nearest row, for callers that need no distance."""
    options = SearchOptions(1)
    if should_use_assignment(index, create_request(index, metric, queries, options)):
        return assign_nearest(metric, index.data, queries, None, return_distances=False)[1]
    return find_top_k(index, metric, queries, options).indices[:, 0]


cpdef find_top_k(index, metric, queries, options):
    """Return each query's `options.k` nearest or farthest rows, best first."""
    request = create_request(index, metric, queries, options)
    cdef Py_ssize_t k = options.k
    cdef Py_ssize_t query_count = count_queries(request)
    cdef bint is_ungrouped = type(index) is Index
    shape = query_count, k
    if (
        k == 1 and queries is not None and is_ungrouped
        and not (options.farthest or options.exclude_self)
        and options.radii is options.allowed is options.query_weights is None
        and should_use_assignment(index, request)
    ):
        distances, indices = assign_nearest(metric, index.data, queries, options.progress)
        return TopK(distances.reshape(shape), indices.reshape(shape))
    distances = allocate_result(shape, FLOAT64_DTYPE, TOP_K_HINT)
    indices = allocate_result(shape, INDEX_DTYPE, TOP_K_HINT)
    if query_count == 0:
        return TopK(distances, indices)
    cdef double pair_count = <double>query_count * (<MatrixSource?>index.data).layout.row_count
    clusters = None
    if is_ungrouped and pair_count >= MIN_PARTITIONED_PAIRS:
        clusters = plan_partition(index, request)
    if clusters is None:
        method = select_method(index, request)
        shard_count = choose_shard_count(index.data, method, request)
        if shard_count == 1:
            request.set_buffers(distances, indices, 1)
        else:
            allocate_slots(request, shard_count, k)
        method.search(request)
    else:
        request.set_buffers(distances, indices, 1)
        remaining = request.select_queries(search_clusters(index, request, clusters))
        if count_queries(remaining):
            select_method(index, remaining).search(remaining)
    loader.kernels.finalize_results(request, distances, indices)
    return TopK(distances, indices)


cdef int check_estimated_size(method, request) except -1:
    """Raise MemoryError at once if a sample of the queries implies too many matches."""
    query_count = request.queries.row_count
    sample = sample_row_indices(query_count, ESTIMATE_QUERIES)
    allocate_slots(request, 1, 0)
    method.search(request.select_queries(sample))
    estimate = int(np.median(request.counts[sample])) * query_count
    allocate_result((estimate,), MATCH_DTYPE, f"that is an estimate; {RADIUS_HINT}")
    return 0


cdef Py_ssize_t sum_match_counts(request, Py_ssize_t* offsets) except -1:
    """Set `offsets[i + 1]` to the matches of queries 0 to i; return the largest count of a slot."""
    cdef cnp.ndarray slot_counts = request.counts
    cdef const Py_ssize_t* counts = get_index_data(slot_counts)
    cdef Py_ssize_t shard_count = request.shard_count
    cdef Py_ssize_t total = 0
    cdef Py_ssize_t max_count = 0
    cdef Py_ssize_t query, slot
    for query in range(count_queries(request)):
        for slot in range(query * shard_count, (query + 1) * shard_count):
            total += counts[slot]
            max_count = max(max_count, counts[slot])
        offsets[query + 1] = total
    return max_count


def find_within_radius(index, Metric metric not None, queries, options):
    """Return all rows within `options.radii` of each query.

    A first pass counts the matches and stores those that fit. A second runs if some did not.
    """
    request = create_request(index, metric, queries, options)
    cdef Py_ssize_t query_count = count_queries(request)
    cdef Py_ssize_t row_count = (<MatrixSource?>index.data).layout.row_count
    cdef cnp.npy_intp offset_count = query_count + 1
    cdef cnp.ndarray offsets = cnp.PyArray_ZEROS(1, &offset_count, cnp.NPY_INTP, 0)
    if query_count == 0 or row_count == 0:
        return RadiusMatches(allocate_float64_vector(0), allocate_index_vector(0), offsets)
    method = select_method(index, request)
    if (
        query_count > 64 * ESTIMATE_QUERIES
        and <double>query_count * row_count > MIN_ESTIMATED_PAIRS
    ):
        check_estimated_size(method, request)
    cdef Py_ssize_t shard_count = choose_shard_count(index.data, method, request)
    cdef Py_ssize_t slot_capacity = min(
        row_count, <Py_ssize_t>INITIAL_MATCH_CAPACITY // (query_count * shard_count)
    )
    allocate_slots(request, shard_count, slot_capacity)
    method.search(request)
    if metric.params.found_non_finite:
        return RadiusMatches(allocate_float64_vector(0), allocate_index_vector(0), offsets)
    cdef bint has_overflow = sum_match_counts(request, get_index_data(offsets)) > slot_capacity
    cdef Py_ssize_t match_count = get_index_data(offsets)[query_count]
    if has_overflow:
        allocate_result((match_count,), MATCH_DTYPE, RADIUS_HINT)
    distances = allocate_float64_vector(match_count)
    indices = allocate_index_vector(match_count)
    if has_overflow:
        request.set_buffers(distances, indices, 1, offsets)
        method.search(request)
    loader.kernels.finalize_results(request, distances, indices, offsets)
    return RadiusMatches(distances, indices, offsets)
