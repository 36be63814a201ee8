# The base of all search jobs: binds a request to rows, and loads and stores result sets.

cdef enum QueryStatus:
    ANSWERED
    OUT_OF_RANGE  # the method cannot represent the query's values
    ABORTED  # the method's bounds were too weak for the query


cdef inline MatrixLayout gather_rows(
    const MatrixLayout* layout, const Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t* buffer
) noexcept nogil:
    """A view of `count` rows. `buffer` takes their stored positions if `layout` is a view."""
    cdef MatrixLayout gathered = layout[0]
    cdef Py_ssize_t i
    gathered.row_count = count
    gathered.row_indices = rows
    gathered.is_native_float64 = False
    if layout.row_indices != NULL:
        for i in range(count):
            buffer[i] = layout.row_indices[rows[i]]
        gathered.row_indices = buffer
    return gathered


cdef class SearchJob(Job):
    """Offers the rows of `data` to the queries of `request`, under the indices `row_ids`."""

    cdef SearchRequest request
    cdef MetricParams* params  # of the request's metric; see `get_query_params`
    cdef const MatrixLayout* data
    cdef const MatrixLayout* queries
    cdef const Py_ssize_t* row_ids  # NULL if a row's index is its position in `data`
    cdef ResultBuffers buffers
    cdef Py_ssize_t k, buffer_capacity, task_queries
    cdef double sign
    cdef uint8_t* query_status  # a QueryStatus per query, for jobs that may leave some unanswered
    cdef cnp.ndarray status_array
    cdef bint has_unanswered

    cdef int bind(
        self, SearchRequest request, MatrixSource data, const Py_ssize_t[::1] row_ids
    ) except -1:
        request.check_has_buffers()
        check_metric(request.metric, data)
        if row_ids is not None:
            check_size("len(row_ids)", row_ids.shape[0], data.layout.row_count)
        self.request = request
        self.params = &request.metric.params
        self.abort_flag = &self.params.found_non_finite
        self.progress = request.progress
        self.data = &data.layout
        self.queries = &request.queries.layout
        self.row_ids = get_index_pointer(row_ids)
        self.buffers = request.buffers
        self.k = request.k
        self.buffer_capacity = get_buffer_capacity(request.k)
        self.sign = -1 if request.farthest else 1
        return 0

    cdef int allocate_query_status(self) except -1:
        cdef cnp.npy_intp count = self.queries.row_count
        self.status_array = cnp.PyArray_ZEROS(1, &count, cnp.NPY_UINT8, 0)
        self.query_status = <uint8_t*>cnp.PyArray_DATA(self.status_array)
        return 0

    cdef inline void leave_unanswered(self, Py_ssize_t query, QueryStatus status) noexcept nogil:
        self.query_status[query] = status
        self.has_unanswered = True

    cdef find_queries(self, QueryStatus status):
        """The positions of the queries with this status, or None if there are none."""
        if not self.has_unanswered:
            return None
        positions = (self.status_array == <int>status).nonzero()[0]
        return positions if len(positions) else None

    cdef inline Py_ssize_t get_row_id(self, Py_ssize_t row) noexcept nogil:
        return row if self.row_ids == NULL else self.row_ids[row]

    cdef inline MetricParams* get_query_params(self, Py_ssize_t query) noexcept nogil:
        if self.request.query_weights is None:
            return self.params
        return self.request.query_weights.params + (
            self.request.get_query_id(query) if self.request.query_weights.row_count > 1 else 0
        )

    cdef inline ResultSet* allocate_result_sets(
        self, char** scratch, Py_ssize_t count
    ) noexcept nogil:
        """`count` result sets with their buffers. Before the job starts this only measures."""
        cdef Py_ssize_t entry_count = count * self.buffer_capacity, i
        cdef ResultSet* sets = <ResultSet*>arena_allocate(scratch, count * sizeof(ResultSet))
        cdef double* keys = <double*>arena_allocate(scratch, entry_count * sizeof(double))
        cdef Py_ssize_t* indices = <Py_ssize_t*>arena_allocate(
            scratch, entry_count * sizeof(Py_ssize_t)
        )
        for i in range(count if self.task_count and self.k else 0):
            sets[i].keys = keys + i * self.buffer_capacity
            sets[i].indices = indices + i * self.buffer_capacity
        return sets

    cdef void load_result_set(
        self, ResultSet* results, Py_ssize_t query, Py_ssize_t shard
    ) noexcept nogil:
        """Continue from the slot. Top-k entries are copied to scratch; matches stay in the slot."""
        cdef Py_ssize_t query_id = self.request.get_query_id(query), i
        cdef Py_ssize_t slot = query_id * self.buffers.shard_count + shard
        cdef Py_ssize_t start = get_slot_offset(&self.buffers, slot)
        results.params = self.get_query_params(query)
        results.k = self.k
        results.sign = self.sign
        results.size = self.buffers.counts[slot]
        results.sorted_size = results.size
        results.excluded_index = query_id if self.request.exclude_self else -1
        results.allowed = NULL
        if self.request.allowed_bytes is not None:
            results.allowed = &self.request.allowed_bytes[0]
            results.allowed_count = self.request.allowed_bytes.shape[0]
        results.threshold = math.INFINITY
        results.threshold_index = PY_SSIZE_T_MAX
        if self.request.radii is not None:
            results.threshold = self.request.radii[
                query_id if self.request.radii.shape[0] > 1 else 0
            ]
        if self.k == 0:
            results.keys = self.buffers.keys + start
            results.indices = self.buffers.indices + start
            results.capacity = get_slot_offset(&self.buffers, slot + 1) - start
            return
        results.capacity = self.buffer_capacity
        prefetch(self.buffers.keys + start)
        prefetch(self.buffers.indices + start)
        for i in range(results.size):
            results.keys[i] = self.buffers.keys[start + i]
            results.indices[i] = self.buffers.indices[start + i]
        if results.size == self.k:
            results.threshold = results.keys[self.k - 1]
            results.threshold_index = results.indices[self.k - 1]

    cdef void store_result_set(
        self, ResultSet* results, Py_ssize_t query, Py_ssize_t shard, ThreadContext* context
    ) noexcept nogil:
        """Commit to the slot. A result set that is never stored leaves its slot as it was."""
        cdef Py_ssize_t slot = self.request.get_query_id(query) * self.buffers.shard_count + shard
        cdef Py_ssize_t i
        if self.k:
            if results.size > self.k:
                select_best(results)
            if results.size != results.sorted_size:
                sort_entries(self, context, results.keys, results.indices, results.size)
            for i in range(results.size):
                self.buffers.keys[slot * self.k + i] = results.keys[i]
                self.buffers.indices[slot * self.k + i] = results.indices[i]
        self.buffers.counts[slot] = results.size
        if results.params.found_non_finite:
            self.params.found_non_finite = True

    cdef void refine_rows(
        self, ResultSet* results, const RowPairing* query, const Py_ssize_t* rows, Py_ssize_t count,
        const DistanceWorkspace* workspace
    ) noexcept nogil:
        """Offer up to REFINE_BATCH_ROWS rows of `data` at their row-kernel distances."""
        cdef Py_ssize_t[REFINE_BATCH_ROWS] stored_rows
        cdef MatrixLayout gathered = gather_rows(self.data, rows, count, stored_rows)
        cdef Py_ssize_t i
        compute_batch_distances(
            results.params, &gathered, 0, count, query, workspace.buffers, workspace.distances
        )
        for i in range(count):
            push_candidate(results, workspace.distances[i], self.get_row_id(rows[i]))


cdef Py_ssize_t split_queries(
    Py_ssize_t query_count, Py_ssize_t max_queries, Py_ssize_t shard_count, double cycles
) except -1:
    """Queries per task, for jobs that reuse rows across a batch: large batches, evenly shared."""
    cdef Py_ssize_t batch_count = ceil_div(query_count, max(max_queries, 1))
    cdef Py_ssize_t thread_count = choose_thread_count(cycles)
    if shard_count == 1 and thread_count > 1:
        batch_count = round_up(batch_count, 2 * thread_count)
    return ceil_div(query_count, batch_count)
