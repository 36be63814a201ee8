# Filter-and-refine search on approximate distances, such as a block of the distance matrix.
#
# The approximate distances select the rows that may enter a result set, and the row kernel then
# computes those rows' distances. The blocked matrix kernel's are within a relative 1e-12.

cdef struct ApproximateBlock:  # one query's distances to consecutive rows
    const double* distances
    Py_ssize_t first_row, row_count
    double error_bound  # absolute; MATRIX_FILTER_MARGIN covers relative errors


cdef struct FilterWorkspace:
    DistanceWorkspace distances
    const MatrixLayout* queries
    ResultSet* result_sets  # the query's own, and one of approximate distances


cdef class FilterJob(SearchJob):
    cdef bint refines_nan  # whether a row whose approximate distance is NaN needs the row kernel

    cdef FilterWorkspace allocate_filter_workspace(self, char** scratch) noexcept nogil:
        cdef FilterWorkspace work
        work.distances = allocate_distance_workspace(scratch, self.data)
        work.queries = self.queries
        work.result_sets = self.allocate_result_sets(scratch, 2)
        return work

    cdef void filter_block(
        self, FilterWorkspace* work, const ApproximateBlock* block, Py_ssize_t query,
        Py_ssize_t shard, ThreadContext* context
    ) noexcept nogil:
        cdef ResultSet* approximate = work.result_sets + 1
        self.load_result_set(work.result_sets, query, shard)
        cdef double limit = work.result_sets.threshold
        if self.k:
            self.load_result_set(approximate, query, shard)
            push_distances(
                approximate, block.distances, block.row_count, block.first_row, self.row_ids
            )
            update_threshold(approximate, 0)
            limit = min(limit, approximate.threshold + block.error_bound)
        # The clamp keeps a key of -inf from giving NaN, and DBL_MIN covers subnormal distances.
        limit = max(limit, -DBL_MAX)
        limit += math.fabs(limit) * MATRIX_FILTER_MARGIN + DBL_MIN + block.error_bound
        self.refine_up_to(work, block, query, limit)
        self.store_result_set(work.result_sets, query, shard, context)

    cdef void refine_up_to(
        self, FilterWorkspace* work, const ApproximateBlock* block, Py_ssize_t query, double limit
    ) noexcept nogil:
        """Offer the rows whose approximate keys are at most `limit`."""
        cdef Py_ssize_t[REFINE_BATCH_ROWS] rows
        cdef RowPairing pairing = RowPairing(work.queries, query, 0, NULL)
        cdef const double* values = block.distances
        cdef Py_ssize_t start = 0, count = 0, i
        cdef uint64_t passed
        while start < block.row_count:
            passed = find_keys_up_to(
                values + start, min(64, block.row_count - start), self.sign, limit
            )
            while passed:
                i = start + find_lowest_bit(passed)
                passed &= passed - 1
                rows[count] = block.first_row + i
                count += (values[i] == values[i] or self.refines_nan) and is_eligible(
                    work.result_sets, self.get_row_id(rows[count])
                )
                if count == REFINE_BATCH_ROWS:
                    self.refine_rows(work.result_sets, &pairing, rows, count, &work.distances)
                    count = 0
            start += 64
        self.refine_rows(work.result_sets, &pairing, rows, count, &work.distances)


cdef class MatrixFilterJob(FilterJob):
    cdef const double[:, ::1] matrix

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef char* scratch = context.scratch
        cdef FilterWorkspace work = self.allocate_filter_workspace(&scratch)
        cdef Py_ssize_t first = task * self.task_queries, query
        cdef Py_ssize_t stop = min(first + self.task_queries, self.queries.row_count)
        cdef ApproximateBlock block
        cdef RowCache query_cache
        allocate_row_cache(&query_cache, &scratch, self.queries, ROW_MAJOR_BATCH_ROWS)
        for query in range(first, stop):
            if (query - first) % ROW_MAJOR_BATCH_ROWS == 0:
                work.queries = cache_rows(
                    &query_cache, self.queries, query,
                    min(<Py_ssize_t>ROW_MAJOR_BATCH_ROWS, stop - query)
                )
            block = ApproximateBlock(&self.matrix[query, 0], 0, self.data.row_count, 0)
            self.filter_block(&work, &block, query, 0, context)


def search_matrix(
    SearchRequest request not None, MatrixSource data not None, const Py_ssize_t[::1] row_ids,
    const double[:, ::1] matrix not None
):
    """Offer the rows of `data`, given their approximate distances, of shape (queries, rows)."""
    cdef MatrixFilterJob job = MatrixFilterJob.__new__(MatrixFilterJob)
    cdef char* scratch_end = NULL
    request.check_no_query_weights("a distance matrix")
    job.bind(request, data, row_ids)
    check_size("matrix.shape[0]", matrix.shape[0], job.queries.row_count)
    check_size("matrix.shape[1]", matrix.shape[1], job.data.row_count)
    job.matrix = matrix
    job.progress = None
    job.refines_nan = not job.params.skip_missing  # so that the row kernel reports the element
    cdef double cycles = matrix.shape[0] * (
        matrix.shape[1] + (job.k + 1.0) * (job.data.column_count + SORT_CYCLES_PER_ENTRY)
    )
    job.task_queries = choose_task_size(matrix.shape[0], cycles)
    cdef RowCache query_cache
    job.allocate_filter_workspace(&scratch_end)
    allocate_row_cache(&query_cache, &scratch_end, job.queries, ROW_MAJOR_BATCH_ROWS)
    job.execute(ceil_div(matrix.shape[0], job.task_queries), <size_t>scratch_end, cycles)
