# Brute-force search: the row kernel on every pair. It is the fastest method for few queries, and
# defines the results that the other methods must equal.

cdef struct Range:
    Py_ssize_t start, stop


cdef struct BruteForceWorkspace:
    DistanceWorkspace distances
    RowCache query_cache, row_cache
    ResultSet* result_sets
    double* transposed_distances  # [row][query]


cdef class BruteForceJob(SearchJob):
    """A task is one batch of queries against one shard of the rows."""

    cdef Py_ssize_t batch_rows
    cdef bint is_transposed  # the vector lanes run along the queries, because the rows are too few

    cdef size_t allocate_workspace(self, BruteForceWorkspace* work, char* scratch) noexcept nogil:
        cdef bint caches_rows = should_cache_rows(self.data, self.task_queries)
        work.distances = allocate_distance_workspace(
            &scratch, self.queries if self.is_transposed else self.data
        )
        work.result_sets = self.allocate_result_sets(&scratch, self.task_queries)
        allocate_row_cache(&work.query_cache, &scratch, self.queries, self.task_queries)
        allocate_row_cache(
            &work.row_cache, &scratch, self.data, self.batch_rows if caches_rows else 0
        )
        work.transposed_distances = <double*>arena_allocate(
            &scratch, self.is_transposed * self.data.row_count * TRANSPOSED_STRIDE * sizeof(double)
        )
        return <size_t>scratch

    cdef inline Py_ssize_t get_max_batch_queries(self) noexcept:
        cdef Py_ssize_t query_bytes = 8 * self.data.column_count + 16 * self.buffer_capacity
        return max(1, min(<Py_ssize_t>MAX_BRUTE_FORCE_QUERIES, QUERY_BATCH_BYTES // query_bytes))

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef BruteForceWorkspace work
        cdef Py_ssize_t shard_count = self.buffers.shard_count, shard = task % shard_count
        cdef Py_ssize_t first = task // shard_count * self.task_queries
        cdef Py_ssize_t row_count = self.data.row_count
        self.allocate_workspace(&work, context.scratch)
        self.search_batch(
            &work, Range(first, min(first + self.task_queries, self.queries.row_count)),
            Range(row_count * shard // shard_count, row_count * (shard + 1) // shard_count), shard,
            context
        )

    cdef void search_batch(
        self, BruteForceWorkspace* work, Range batch, Range rows, Py_ssize_t shard,
        ThreadContext* context
    ) noexcept nogil:
        """Offer `rows` to a batch of at most `task_queries` queries."""
        cdef Py_ssize_t first = batch.start, count = batch.stop - batch.start
        cdef Py_ssize_t row = rows.start, q, row_count
        cdef const MatrixLayout* data
        cdef RowPairing pairing
        cdef const MatrixLayout* queries = cache_rows(&work.query_cache, self.queries, first, count)
        cdef double* distances = work.distances.distances
        for q in range(count):
            self.load_result_set(&work.result_sets[q], first + q, shard)
        if self.is_transposed:
            self.search_transposed(work, queries, batch, rows)
            row = rows.stop
        while row < rows.stop and self.should_continue(context):
            row_count = min(self.batch_rows, rows.stop - row)
            data = cache_rows(&work.row_cache, self.data, row, row_count)
            for q in range(count):
                pairing = RowPairing(queries, first + q, 0, NULL)
                compute_batch_distances(
                    work.result_sets[q].params, data, row, row_count, &pairing,
                    work.distances.buffers, distances
                )
                push_distances(&work.result_sets[q], distances, row_count, row, self.row_ids)
            row += row_count
        for q in range(count):
            self.store_result_set(&work.result_sets[q], first + q, shard, context)

    cdef void search_transposed(
        self, BruteForceWorkspace* work, const MatrixLayout* queries, Range batch, Range rows
    ) noexcept nogil:
        cdef double[MAX_TRANSPOSED_ROWS] distances
        cdef Py_ssize_t row_count = rows.stop - rows.start, q, i
        cdef RowPairing pairing
        for i in range(row_count):
            pairing = RowPairing(self.data, rows.start + i, 0, NULL)
            compute_batch_distances(
                self.params, queries, batch.start, batch.stop - batch.start, &pairing,
                work.distances.buffers, work.transposed_distances + i * TRANSPOSED_STRIDE
            )
        for q in range(batch.stop - batch.start):
            for i in range(row_count):
                distances[i] = work.transposed_distances[i * TRANSPOSED_STRIDE + q]
            push_distances(&work.result_sets[q], distances, row_count, rows.start, self.row_ids)


def search_brute_force(
    SearchRequest request not None, MatrixSource data not None, const Py_ssize_t[::1] row_ids,
    double cycles
):
    """Offer every row to every query. `cycles` estimates the whole job."""
    cdef BruteForceJob job = BruteForceJob.__new__(BruteForceJob)
    cdef BruteForceWorkspace work
    job.bind(request, data, row_ids)
    cdef Py_ssize_t query_count = job.queries.row_count, column_count = job.data.column_count
    cdef Py_ssize_t shard_count = job.buffers.shard_count
    if query_count == 0:
        return
    cdef Py_ssize_t max_queries = job.get_max_batch_queries()
    # With long rows, the calls cost little, and a query stays in the L1 cache for all rows.
    cdef Py_ssize_t transposed_rows = (
        <Py_ssize_t>MAX_TRANSPOSED_ROWS if column_count <= PAIRWISE_BLOCK_SIZE else LANES
    )
    if job.data.row_count < transposed_rows and not job.queries.is_column_major:
        max_queries = min(
            max_queries, max(32, TRANSPOSED_BATCH_ELEMENTS // column_count // LANES * LANES)
        )
    job.task_queries = split_queries(query_count, max_queries, shard_count, cycles)
    job.is_transposed = request.query_weights is None and job.data.row_count < min(
        job.task_queries, transposed_rows
    )
    job.batch_rows = choose_batch_rows(job.data, job.task_queries)
    job.execute(
        ceil_div(query_count, job.task_queries) * shard_count, job.allocate_workspace(&work, NULL),
        cycles
    )
