# Filter-and-refine search on row-major int16 rows, under weights other than the encoded ones.
#
# Let X and Y be a row and a query in quantized units before rounding, and r the rounded row. Column
# j gets a ratio c[j] proportional to sqrt(new weight / encoded weight), at most 32767 / 65536, so
# that |c (X - Y)| is the new distance times a known scale. With the int16 m = round(65536 c), the
# kernel computes the exact norm of t = floor(m r / 65536) - round(c Y - 1/2). It differs from
# |c (X - Y)| by at most the sum of: |r - X| / 2, for the rounding of the row; |r| / 2**17, for that
# of the ratios; and 1 in each column of positive weight, for the floor and the query's rounding.

cdef double MAX_COLUMN_RATIO = 32767.0 / 65536
# In the units of t: |r| / 2**17 is under 1/4, and the rest covers float64 rounding.
cdef double RATIO_ERROR_BOUND = 0.5
cdef double MIN_RATIO_SCALE = 1e-290  # the scale and its inverse must be far from underflow


cdef struct ReweightedQuery:
    int32_t* ratios  # m, as column pairs in the order of the rows
    int32_t* values  # round(c Y - 1/2), likewise
    double scale  # units of t per unit of distance; 0 if the query is out of range
    double error_bound  # in units of distance


cdef struct ReweightedWorkspace:
    FilterWorkspace filter
    ReweightedQuery* queries
    int32_t* pairs  # the ratios and values of all of a task's queries
    double* columns  # three padded rows
    double* distances  # approximate, of one block of rows


cdef inline void pack_row_major(const double* row, Py_ssize_t stride, int32_t* out) noexcept nogil:
    """Round a padded row to int16, in the column order of `quantize_row_major`."""
    cdef Py_ssize_t step
    for step in range(stride // LANES):
        f64_store_pairs(
            out + step * LANES, f64_load(row + 2 * step * LANES),
            f64_load(row + (2 * step + 1) * LANES)
        )


cdef inline int32_t sum_reweighted_squares(
    const int32_t* row, const int32_t* ratios, const int32_t* values, Py_ssize_t stride
) noexcept nogil:
    """|t| ** 2. Both terms of t have norms up to about 2**14, so nothing overflows."""
    cdef i32x sums = i32_splat(0), difference
    cdef int32_t[CODE_LANES] lanes
    cdef int32_t total = 0
    cdef Py_ssize_t v, k
    for v in range(stride // CODE_LANES):
        k = v * CODE_LANES
        prefetch(row + k + 2 * PREFETCH_DOUBLES)
        difference = i16_sub(
            i16_mul_high(i32_load(row + k), i32_load(ratios + k)), i32_load(values + k)
        )
        sums = i32_add(sums, i32_pair_products(difference, difference))
    i32_store(lanes, sums)
    for v in range(CODE_LANES):
        total += lanes[v]
    return total


cdef class ReweightedSearchJob(FilterJob):
    """A task is one batch of queries against one shard of the rows."""

    cdef ProjectedRows encoded
    cdef Py_ssize_t block_rows

    cdef size_t allocate_workspace(self, ReweightedWorkspace* work, char* scratch) noexcept nogil:
        cdef Py_ssize_t count = self.task_queries, stride = self.encoded.stride
        work.filter = self.allocate_filter_workspace(&scratch)
        work.queries = <ReweightedQuery*>arena_allocate(&scratch, count * sizeof(ReweightedQuery))
        work.pairs = <int32_t*>arena_allocate(&scratch, 2 * count * stride * sizeof(int32_t))
        work.columns = <double*>arena_allocate(&scratch, 3 * 2 * stride * sizeof(double))
        work.distances = <double*>arena_allocate(&scratch, self.block_rows * sizeof(double))
        return <size_t>scratch

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef ReweightedWorkspace work
        cdef Py_ssize_t shard_count = self.buffers.shard_count, shard = task % shard_count
        cdef Py_ssize_t first = task // shard_count * self.task_queries, q
        cdef Py_ssize_t count = min(self.task_queries, self.queries.row_count - first)
        cdef Py_ssize_t stop = self.data.row_count * (shard + 1) // shard_count
        cdef ApproximateBlock block
        self.allocate_workspace(&work, context.scratch)
        for q in range(count):
            work.queries[q].ratios = work.pairs + 2 * q * self.encoded.stride
            work.queries[q].values = work.queries[q].ratios + self.encoded.stride
            if not self.try_encode_query(work.queries + q, first + q, work.columns):
                work.queries[q].scale = 0
                self.leave_unanswered(first + q, OUT_OF_RANGE)
        block.distances = work.distances
        block.first_row = self.data.row_count * shard // shard_count
        while block.first_row < stop and self.should_continue(context):
            block.row_count = min(self.block_rows, stop - block.first_row)
            for q in range(count):
                if work.queries[q].scale:
                    block.error_bound = work.queries[q].error_bound
                    self.approximate_distances(work.queries + q, &block, work.distances)
                    self.filter_block(&work.filter, &block, first + q, shard, context)
            block.first_row += block.row_count

    cdef bint try_encode_query(
        self, ReweightedQuery* encoded, Py_ssize_t query, double* columns
    ) noexcept nogil:
        """Return False if the query is not finite, or it or its weights are out of range."""
        cdef Py_ssize_t width = self.data.column_count, stride = self.encoded.stride, j
        cdef Py_ssize_t active_count = 0
        cdef const double* weights = self.get_query_params(query).weights
        cdef const double* center = &self.encoded.quantizer.center[0]
        cdef const double* steps = &self.encoded.quantizer.steps[0]
        cdef double* values = columns
        cdef double* ratios = values + 2 * stride
        cdef double* sqrt_weights = ratios + 2 * stride
        cdef double max_ratio = 0, squared_norm = 0
        memset(columns, 0, 2 * 2 * stride * sizeof(double))
        load_elements(self.queries, query, 1, 0, width, values, width, 1, False)
        for j in range(width):
            sqrt_weights[j] = math.sqrt(weights[j])
            ratios[j] = sqrt_weights[j] / steps[j] if weights[j] else 0
            max_ratio = max(max_ratio, ratios[j])
        if not MIN_RATIO_SCALE < max_ratio < 1 / MIN_RATIO_SCALE:
            return False
        encoded.scale = MAX_COLUMN_RATIO / max_ratio
        for j in range(width):
            ratios[j] = ratios[j] * encoded.scale * 65536
            values[j] = (values[j] - center[j]) * (sqrt_weights[j] * encoded.scale)
            squared_norm += values[j] * values[j]
            values[j] -= 0.5 * (weights[j] > 0)
            active_count += weights[j] > 0
        if not 4 * squared_norm <= MAX_QUANTIZED_NORM * MAX_QUANTIZED_NORM:
            return False
        pack_row_major(ratios, stride, encoded.ratios)
        pack_row_major(values, stride, encoded.values)
        encoded.error_bound = (
            self.encoded.max_error / 2 + RATIO_ERROR_BOUND + math.sqrt(active_count)
        ) / encoded.scale
        return True

    cdef void approximate_distances(
        self, const ReweightedQuery* query, const ApproximateBlock* block, double* out
    ) noexcept nogil:
        """Write the distances of a block's rows; NaN for those that are not encoded."""
        cdef Py_ssize_t stride = self.encoded.stride, i
        cdef const int32_t* rows = self.encoded.rows + block.first_row * stride
        cdef const int32_t* halves = self.encoded.row_halves + block.first_row
        cdef f64x unit = f64_splat(1 / query.scale)
        for i in range(block.row_count):
            out[i] = sum_reweighted_squares(rows + i * stride, query.ratios, query.values, stride)
            if halves[i] == UNENCODED:
                out[i] = math.NAN
        for i in range(block.row_count, round_up(block.row_count, LANES)):
            out[i] = 0
        for i in range(ceil_div(block.row_count, LANES)):
            f64_store(out + i * LANES, f64_mul(f64_sqrt(f64_load(out + i * LANES)), unit))


def search_reweighted(
    SearchRequest request not None, ProjectedRows rows not None, const Py_ssize_t[::1] row_ids,
    double cycles
):
    """Offer `rows` under the request's query weights.

    Returns the positions of the out-of-range queries, or None if there are none.
    """
    cdef ReweightedSearchJob job = ReweightedSearchJob.__new__(ReweightedSearchJob)
    cdef ReweightedWorkspace work
    check_not_none("the request's query_weights", request.query_weights)
    job.bind(request, rows.source, row_ids)
    if has_residuals(job.data) or has_residuals(job.queries):
        raise ValueError("a reweighted search has no error bound for integers past 2**53")
    cdef Py_ssize_t query_count = job.queries.row_count, shard_count = job.buffers.shard_count
    cdef Py_ssize_t row_bytes = rows.stride * sizeof(int32_t)
    if query_count == 0:
        return None
    job.allocate_query_status()
    job.encoded = rows
    job.refines_nan = True
    job.task_queries = split_queries(
        query_count, min(<Py_ssize_t>MAX_BRUTE_FORCE_QUERIES, QUERY_BATCH_BYTES // (4 * row_bytes)),
        shard_count, cycles
    )
    job.block_rows = MAX_REWEIGHTED_BLOCK_ROWS
    if job.task_queries > 1:
        job.block_rows = min(job.block_rows, REWEIGHTED_BLOCK_BYTES // row_bytes)
    job.block_rows = round_up(max(job.block_rows, 8 * job.k, 1), LANES)
    job.execute(
        ceil_div(query_count, job.task_queries) * shard_count, job.allocate_workspace(&work, NULL),
        cycles
    )
    return job.find_queries(OUT_OF_RANGE)
