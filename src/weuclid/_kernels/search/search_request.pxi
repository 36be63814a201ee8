# A search's queries, constraints and result buffers, and the job that finalizes those buffers.
#
# Each query has `shard_count` slots, so that threads can split the rows when queries are few. A
# search job offers rows to the slots and continues from what they hold. Several jobs can therefore
# serve one request, each with a subset of the queries or of the rows.

cdef struct ResultBuffers:
    double* keys
    Py_ssize_t* indices
    Py_ssize_t* counts  # per slot; in a radius search it may exceed the slot's capacity
    const Py_ssize_t* offsets  # per slot, and the end; NULL if each has `slot_capacity` entries
    Py_ssize_t slot_capacity, shard_count


cdef inline Py_ssize_t get_slot_offset(
    const ResultBuffers* buffers, Py_ssize_t slot
) noexcept nogil:
    return slot * buffers.slot_capacity if buffers.offsets == NULL else buffers.offsets[slot]


cdef inline Py_ssize_t choose_task_size(Py_ssize_t item_count, double cycles) noexcept:
    """Items per task: SEARCH_TASK_COUNT tasks if the work allows, more if they would be long."""
    cdef double task_count = max(
        min(<double>SEARCH_TASK_COUNT, cycles / MIN_SEARCH_TASK_CYCLES),
        cycles / MAX_SEARCH_TASK_CYCLES
    )
    return 1 + <Py_ssize_t>(item_count / max(task_count, 1.0))


cdef class SearchRequest:
    """Asks for each query's `k` best rows, or with k = 0 for all rows, within optional radii.

    `radii` has one value, or one per query. `allowed` is a mask over the row indices. With
    `exclude_self`, query i never gets row i. `query_groups` has an optional group index per query.

    `metric` is always the one that the rows were indexed with. Other weights go in
    `query_weights`, which a job either honors or rejects.
    """

    cdef readonly Metric metric
    cdef readonly MatrixSource queries
    cdef readonly Py_ssize_t k
    cdef readonly bint farthest, exclude_self, is_subset
    cdef readonly object progress, allowed, counts, query_groups
    cdef readonly QueryWeights query_weights
    cdef const double[::1] radii
    cdef const uint8_t[::1] allowed_bytes
    cdef const Py_ssize_t[::1] query_ids  # of a subset: each query's index in the whole request
    cdef ResultBuffers buffers
    cdef object owners  # of `buffers`

    def __cinit__(
        self, Metric metric not None, MatrixSource queries not None, *, Py_ssize_t k=0,
        bint farthest=False, bint exclude_self=False, radii=None, allowed=None, progress=None,
        query_groups=None, QueryWeights query_weights=None
    ):
        check_minimum("k", k, 0)
        check_minimum("the queries' column count", queries.layout.column_count, 1)
        check_metric(metric, queries)
        if metric.params.squared or (farthest and (radii is not None or k == 0)):
            raise ValueError(
                "a search needs an unsquared metric, and farthest needs k and no radii"
            )
        self.metric = metric
        self.queries = queries
        self.k = k
        self.farthest = farthest
        self.exclude_self = exclude_self
        self.progress = progress
        self.radii = radii
        if radii is not None and self.radii.shape[0] != 1:
            check_size("len(radii)", self.radii.shape[0], queries.layout.row_count)
        self.allowed = allowed
        self.allowed_bytes = None if allowed is None else allowed.view("u1")
        self.query_ids = None
        self.query_groups = query_groups
        self.query_weights = query_weights
        if query_weights is not None:
            check_size("the query weights' width", query_weights.column_count, metric.column_count)
            if query_weights.row_count != 1:
                check_size("len(query_weights)", query_weights.row_count, queries.layout.row_count)

    @property
    def shard_count(self):
        return self.buffers.shard_count

    def set_buffers(
        self, cnp.ndarray keys not None, cnp.ndarray indices not None, Py_ssize_t shard_count,
        const Py_ssize_t[::1] offsets=None
    ):
        """Start from empty slots, which divide the buffers evenly or at `offsets`."""
        if self.is_subset:
            raise ValueError("a subset shares the buffers of its request")
        check_minimum("shard_count", shard_count, 1)
        check_maximum("shard_count", shard_count, MAX_SHARD_COUNT)
        cdef Py_ssize_t size = cnp.PyArray_SIZE(keys)
        check_size("indices.size", cnp.PyArray_SIZE(indices), size)
        cdef double* key_data = <double*>get_writable_buffer("keys", keys, cnp.NPY_FLOAT64)
        cdef Py_ssize_t* index_data = <Py_ssize_t*>get_writable_buffer(
            "indices", indices, cnp.NPY_INTP
        )
        cdef cnp.npy_intp slot_count = self.queries.layout.row_count * shard_count
        cdef Py_ssize_t capacity = size // max(slot_count, 1)
        if offsets is not None:
            offsets = offsets.copy()
            check_offsets("offsets", offsets, slot_count, size)
        if self.k and slot_count:
            check_size("the capacity of a slot", capacity if offsets is None else 0, self.k)
        self.counts = cnp.PyArray_ZEROS(1, &slot_count, cnp.NPY_INTP, 0)
        cnp.PyArray_CLEARFLAGS(self.counts, cnp.NPY_ARRAY_WRITEABLE)
        self.owners = keys, indices, offsets
        self.buffers = ResultBuffers(
            key_data, index_data, <Py_ssize_t*>cnp.PyArray_DATA(self.counts),
            get_index_pointer(offsets), capacity, shard_count
        )

    def select_queries(self, indices):
        """Return a request for distinct queries, in this order, that shares these buffers."""
        cdef SearchRequest subset = SearchRequest(
            self.metric, self.queries.take_rows(indices), k=self.k, farthest=self.farthest,
            exclude_self=self.exclude_self
        )
        if 2 * subset.queries.layout.row_count > self.queries.layout.row_count:
            subset.progress = self.progress
        subset.is_subset = True
        subset.query_ids = (
            indices.copy() if self.query_ids is None else self.query_ids.base[indices]
        )
        subset.radii = self.radii
        subset.query_weights = self.query_weights
        if self.query_groups is not None:
            subset.query_groups = self.query_groups[indices]
        subset.allowed = self.allowed
        subset.allowed_bytes = self.allowed_bytes
        subset.buffers = self.buffers
        subset.counts = self.counts
        subset.owners = self.owners
        return subset

    cdef inline Py_ssize_t get_query_id(self, Py_ssize_t query) noexcept nogil:
        return query if self.query_ids is None else self.query_ids[query]

    cdef int check_no_query_weights(self, str method) except -1:
        if self.query_weights is not None:
            raise ValueError(f"{method} is specific to its metric, and cannot use query_weights")
        return 0

    cdef int check_has_buffers(self) except -1:
        if self.owners is None:
            raise ValueError("the request has no result buffers; call set_buffers first")
        return 0


cdef class MergeShardsJob(Job):
    """Concatenates each query's slots and sorts them."""

    cdef ResultBuffers buffers
    cdef Py_ssize_t k, query_count, task_queries
    cdef double sign
    cdef double* distances
    cdef Py_ssize_t* indices
    cdef const Py_ssize_t* offsets  # of each query in the output of a radius search

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t first = task * self.task_queries, query
        for query in range(first, min(first + self.task_queries, self.query_count)):
            if self.k:
                self.merge_top_k(query, context)
            else:
                self.merge_matches(query, context)

    cdef Py_ssize_t concatenate_slots(
        self, Py_ssize_t query, double* keys, Py_ssize_t* indices
    ) noexcept nogil:
        cdef Py_ssize_t size = 0, shard_count = self.buffers.shard_count, slot, start, i
        for slot in range(query * shard_count, (query + 1) * shard_count):
            start = get_slot_offset(&self.buffers, slot)
            for i in range(self.buffers.counts[slot]):
                keys[size + i] = self.buffers.keys[start + i]
                indices[size + i] = self.buffers.indices[start + i]
            size += self.buffers.counts[slot]
        return size

    cdef void merge_matches(self, Py_ssize_t query, ThreadContext* context) noexcept nogil:
        cdef double* keys = self.distances + self.offsets[query]
        cdef Py_ssize_t* indices = self.indices + self.offsets[query]
        sort_entries(self, context, keys, indices, self.concatenate_slots(query, keys, indices))

    cdef void merge_top_k(self, Py_ssize_t query, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t k = self.k, size = self.buffers.counts[query], i
        cdef double* keys = self.buffers.keys + query * self.buffers.shard_count * k
        cdef Py_ssize_t* indices = self.buffers.indices + query * self.buffers.shard_count * k
        if self.buffers.shard_count > 1:
            size = self.concatenate_slots(query, keys, indices)
            if size > k:
                select_entry(keys, indices, size, k - 1)
                size = k
            sort_entries(self, context, keys, indices, size)
        if self.sign < 0 or keys != self.distances + query * k:
            for i in range(size):
                self.distances[query * k + i] = self.sign * keys[i]
                self.indices[query * k + i] = indices[i]
        for i in range(size, k):
            self.distances[query * k + i] = math.NAN
            self.indices[query * k + i] = -1


def finalize_results(
    SearchRequest request not None, cnp.ndarray distances not None,
    cnp.ndarray indices not None, const Py_ssize_t[::1] offsets=None
):
    """Write the sorted results: k per query, padded with NaN and -1, or query i at `offsets[i]`.

    With one shard, the outputs may be the request's own buffers.
    """
    cdef MergeShardsJob job = MergeShardsJob.__new__(MergeShardsJob)
    cdef const ResultBuffers* buffers = &request.buffers
    cdef Py_ssize_t query_count = request.queries.layout.row_count, query, slot, size
    cdef Py_ssize_t entry_count = cnp.PyArray_SIZE(distances)
    request.check_has_buffers()
    if request.is_subset:
        raise ValueError("only a whole request can be finalized, not a subset")
    check_size("indices.size", cnp.PyArray_SIZE(indices), entry_count)
    if request.k:
        check_size("distances.size", entry_count, query_count * request.k)
    else:
        check_not_none("offsets", offsets)
        check_offsets("offsets", offsets, query_count, entry_count)
        for query in range(query_count):
            size = 0
            for slot in range(query * buffers.shard_count, (query + 1) * buffers.shard_count):
                check_maximum(
                    "a slot's match count", buffers.counts[slot],
                    get_slot_offset(buffers, slot + 1) - get_slot_offset(buffers, slot)
                )
                size += buffers.counts[slot]
            check_size("a query's output size", offsets[query + 1] - offsets[query], size)
    job.buffers = request.buffers
    job.k = request.k
    job.sign = -1 if request.farthest else 1
    job.query_count = query_count
    job.distances = <double*>get_writable_buffer("distances", distances, cnp.NPY_FLOAT64)
    job.indices = <Py_ssize_t*>get_writable_buffer("indices", indices, cnp.NPY_INTP)
    job.offsets = get_index_pointer(offsets)
    cdef double cycles = query_count + entry_count * (
        SORT_CYCLES_PER_ENTRY * buffers.shard_count if buffers.shard_count > 1 or not request.k
        else request.farthest
    )
    job.task_queries = choose_task_size(query_count, cycles)
    job.execute(ceil_div(query_count, job.task_queries), 0, cycles)
