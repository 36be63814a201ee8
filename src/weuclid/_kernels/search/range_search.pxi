# Brute-force search in which each query has its own range of rows, such as those of its group.

cdef class RangeSearchJob(BruteForceJob):
    """A task is a batch of queries. Adjacent queries with the same range share one pass over it."""

    cdef const Py_ssize_t[::1] starts, stops

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef BruteForceWorkspace work
        cdef Py_ssize_t first = task * self.task_queries, query
        cdef Py_ssize_t stop = min(first + self.task_queries, self.queries.row_count)
        self.allocate_workspace(&work, context.scratch)
        for query in range(first + 1, stop + 1):
            if (
                query == stop or self.starts[query] != self.starts[first]
                or self.stops[query] != self.stops[first]
            ):
                self.search_batch(
                    &work, Range(first, query), Range(self.starts[first], self.stops[first]), 0,
                    context
                )
                first = query


def search_ranges(
    SearchRequest request not None, MatrixSource data not None, const Py_ssize_t[::1] row_ids,
    const Py_ssize_t[::1] starts not None, const Py_ssize_t[::1] stops not None, double cycles
):
    """Offer rows `starts[i]` to `stops[i]` to query i. `cycles` estimates the whole job."""
    cdef RangeSearchJob job = RangeSearchJob.__new__(RangeSearchJob)
    cdef BruteForceWorkspace work
    job.bind(request, data, row_ids)
    cdef Py_ssize_t query_count = job.queries.row_count
    check_size("len(starts)", starts.shape[0], query_count)
    check_size("len(stops)", stops.shape[0], query_count)
    descriptors.check_indices("starts", &starts[0], query_count, 0, job.data.row_count + 1)
    descriptors.check_indices("stops", &stops[0], query_count, 0, job.data.row_count + 1)
    job.starts = starts
    job.stops = stops
    job.task_queries = min(choose_task_size(query_count, cycles), job.get_max_batch_queries())
    job.batch_rows = choose_batch_rows(job.data, job.task_queries)
    job.execute(
        ceil_div(query_count, job.task_queries), job.allocate_workspace(&work, NULL), cycles
    )
