# Orders rows by recursive median splits, as in a balanced k-d tree, so that near rows are adjacent.
#
# Node i of depth t holds positions (i * n) >> t to ((i + 1) * n) >> t of the order. Each node is
# split on the column with the widest weighted range in a sample of its rows. Rows with equal
# values are split by row index. The order affects speed only.

cdef inline Py_ssize_t get_node_start(
    Py_ssize_t row_count, int depth, Py_ssize_t node
) noexcept nogil:
    return <Py_ssize_t>(<uint64_t>node * <uint64_t>row_count >> depth)


cdef class MedianSplitJob(Job):
    """Task i splits node i of `depth`, and its descendants above `stop_depth`."""

    cdef const MetricParams* params
    cdef const MatrixLayout* layout
    cdef Py_ssize_t* order  # during a split, an entry holds a sort key above its 32-bit row index
    cdef int depth, stop_depth

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        self.split_subtree(self.depth, task, context)

    cdef void split_subtree(
        self, int depth, Py_ssize_t node, ThreadContext* context
    ) noexcept nogil:
        cdef Py_ssize_t row_count = self.layout.row_count, i
        cdef Py_ssize_t start = get_node_start(row_count, depth, node)
        cdef Py_ssize_t count = get_node_start(row_count, depth, node + 1) - start
        cdef Py_ssize_t* rows = self.order + start
        if count > POLL_INTERVAL_ENTRIES and not self.should_continue(context):
            return
        self.attach_keys(rows, count, <double*>context.scratch)
        quickselect(
            <uint64_t*>rows, count, get_node_start(row_count, depth + 1, 2 * node + 1) - start
        )
        for i in range(count):
            rows[i] = <uint32_t>rows[i]
        if depth + 1 < self.stop_depth:
            self.split_subtree(depth + 1, 2 * node, context)
            self.split_subtree(depth + 1, 2 * node + 1, context)

    cdef void attach_keys(self, Py_ssize_t* rows, Py_ssize_t count, double* values) noexcept nogil:
        """Choose the split column, and put its values' sort keys in the high words of `rows`."""
        cdef Py_ssize_t* stored_rows = <Py_ssize_t*>values
        values += SPLIT_BATCH_ROWS
        cdef double* residuals = values + SPLIT_BATCH_ROWS
        cdef Py_ssize_t column = self.choose_column(rows, count, values)
        cdef Py_ssize_t start = 0, size, i
        cdef MatrixLayout gathered
        cdef double origin = 0
        while start < count:
            size = min(<Py_ssize_t>SPLIT_BATCH_ROWS, count - start)
            gathered = gather_rows(self.layout, rows + start, size, stored_rows)
            load_elements(&gathered, 0, size, column, 1, values, 1, size, False)
            if start == 0:  # a key keeps 20 significand bits of the difference from this value
                origin = median_of_three(values[0], values[size // 2], values[size - 1])
                origin = origin if math.isfinite(origin) else 0
            for i in range(size):
                values[i] = values[i] - origin + 0.0  # never -0.0
            if has_residuals(self.layout):
                load_elements(&gathered, 0, size, column, 1, residuals, 1, size, True)
                add_in_place(values, residuals, size)
            for i in range(size):
                rows[start + i] |= to_sort_key(values[i]) >> 32 << 32
            start += size

    cdef Py_ssize_t choose_column(
        self, const Py_ssize_t* rows, Py_ssize_t count, double* block
    ) noexcept nogil:
        cdef Py_ssize_t[SPLIT_SAMPLE_ROWS] sample
        cdef Py_ssize_t column_count = self.layout.column_count, widest = 0, i, j
        cdef Py_ssize_t size = SPLIT_SAMPLE_ROWS * column_count
        cdef double* residuals = block + size
        cdef double low, high, spread, max_spread = -1
        for i in range(SPLIT_SAMPLE_ROWS):
            sample[i] = rows[i * count // SPLIT_SAMPLE_ROWS]
        cdef MatrixLayout gathered = gather_rows(self.layout, sample, SPLIT_SAMPLE_ROWS, sample)
        load_elements(
            &gathered, 0, SPLIT_SAMPLE_ROWS, 0, column_count, block, column_count, 1, False
        )
        if has_residuals(self.layout):
            load_elements(
                &gathered, 0, SPLIT_SAMPLE_ROWS, 0, column_count, residuals, column_count, 1, True
            )
            for i in range(size - 1, -1, -1):
                block[i] = (block[i] - block[i % column_count]) + residuals[i]
        for j in range(column_count):
            low = high = block[j]
            for i in range(1, SPLIT_SAMPLE_ROWS):
                low = min(low, block[i * column_count + j])
                high = max(high, block[i * column_count + j])
            spread = (high - low) * (high - low) * get_weights(self.params, j)[0]
            if spread > max_spread:
                widest = j
                max_spread = spread
        return widest


cpdef cnp.ndarray compute_spatial_order(Metric metric, MatrixSource data, int depth):
    """The row positions of `data`, ordered into ``2 ** depth`` nodes of equal size."""
    check_not_none("metric", metric)
    check_not_none("data", data)
    check_metric(metric, data)
    check_searchable(data)
    cdef Py_ssize_t row_count = data.layout.row_count
    if not 0 <= depth < 32 or (depth and row_count >> depth == 0):
        raise ValueError(f"depth must be from 0 to log2({row_count}), got {depth}")
    cdef cnp.ndarray order = cnp.PyArray_Arange(0, row_count, 1, cnp.NPY_INTP)
    cdef MedianSplitJob job = MedianSplitJob.__new__(MedianSplitJob)
    cdef size_t scratch_bytes = sizeof(double) * (
        3 * SPLIT_BATCH_ROWS + 2 * SPLIT_SAMPLE_ROWS * data.layout.column_count
    )
    job.params = &metric.params
    job.layout = &data.layout
    job.order = <Py_ssize_t*>cnp.PyArray_DATA(order)
    while job.depth < depth:
        job.stop_depth = job.depth + 1 if 1 << job.depth < SEARCH_TASK_COUNT else depth
        job.execute(
            1 << job.depth, scratch_bytes,
            <double>SPLIT_CYCLES_PER_ROW * row_count * (job.stop_depth - job.depth)
        )
        job.depth = job.stop_depth
    return order
