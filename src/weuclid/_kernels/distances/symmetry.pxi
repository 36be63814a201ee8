# Exact symmetry of cdist(X, X): detects equal inputs, and copies the upper triangle to the lower.

ctypedef fused output_float:
    float
    double


cdef struct IndexRange:
    Py_ssize_t start, stop


cdef void mirror_elements(
    output_float* out, Py_ssize_t width, IndexRange rows, IndexRange columns
) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(columns.start, columns.stop):
        for i in range(rows.start, min(rows.stop, j)):
            out[j * width + i] = out[i * width + j]


cdef void mirror_block(const MatrixPlan* plan, IndexRange rows, IndexRange columns) noexcept nogil:
    """Copy the part of an output block that lies above the diagonal to its transposed position."""
    if plan.out.is_float32:
        mirror_elements(<float*>plan.out.data, plan.b.row_count, rows, columns)
    else:
        mirror_elements(<double*>plan.out.data, plan.b.row_count, rows, columns)


cdef class MirrorJob(Job):
    """Fills the lower triangle in a pass of its own, because grouped rows are scattered."""

    cdef const MatrixPlan* plan

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef IndexRange columns
        cdef Py_ssize_t start = 0
        columns.start = (self.task_count - 1 - task) * MIRROR_BLOCK_ROWS  # longest tasks first
        columns.stop = min(columns.start + MIRROR_BLOCK_ROWS, self.plan.b.row_count)
        while start < columns.stop and self.should_continue(context):
            mirror_block(self.plan, IndexRange(start, start + MIRROR_BLOCK_ROWS), columns)
            start += MIRROR_BLOCK_ROWS


cdef int mirror_matrix(const MatrixPlan* plan) except -1:
    cdef MirrorJob job = MirrorJob.__new__(MirrorJob)
    job.plan = plan
    return job.execute(ceil_div(plan.b.row_count, MIRROR_BLOCK_ROWS), 0, plan.pair_count)


cdef inline bint are_same_values(const double* x, const double* y, Py_ssize_t count) noexcept nogil:
    """Elementwise equality, where NaN equals NaN."""
    cdef Py_ssize_t i
    if memcmp(x, y, count * sizeof(double)) != 0:
        for i in range(count):
            if x[i] != y[i] and (x[i] == x[i] or y[i] == y[i]):
                return False
    return True


cdef bint are_blocks_equal(
    const MatrixLayout* a, const MatrixLayout* b, IndexRange rows, IndexRange columns,
    double* buffer
) noexcept nogil:
    """Compare a block's values and residuals. `buffer` holds two such blocks."""
    cdef Py_ssize_t count = rows.stop - rows.start
    cdef Py_ssize_t width = columns.stop - columns.start
    cdef double* second = buffer + count * width
    cdef StridedView x = load_rows(a, rows.start, count, columns.start, width, buffer)
    cdef StridedView y = load_rows(b, rows.start, count, columns.start, width, second)
    cdef Py_ssize_t i
    for i in range(count):
        if not are_same_values(x.data + i * x.row_stride, y.data + i * y.row_stride, width):
            return False
    if not (has_residuals(a) or has_residuals(b)):
        return True
    load_elements(a, rows.start, count, columns.start, width, buffer, width, 1, True)
    load_elements(b, rows.start, count, columns.start, width, second, width, 1, True)
    for i in range(count * width):  # the residual of a missing value is 0 or NaN
        if buffer[i] < second[i] or buffer[i] > second[i]:
            return False
    return True


cdef class EqualityJob(Job):
    """Compares two inputs of one shape, and stops at the first difference."""

    cdef const MatrixLayout* a
    cdef const MatrixLayout* b
    cdef Py_ssize_t task_rows, task_columns
    cdef bint found_difference

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t chunk_count = ceil_div(self.a.column_count, self.task_columns)
        cdef IndexRange rows, columns
        rows.start = task // chunk_count * self.task_rows
        rows.stop = min(rows.start + self.task_rows, self.a.row_count)
        columns.start = task % chunk_count * self.task_columns
        columns.stop = min(columns.start + self.task_columns, self.a.column_count)
        if not are_blocks_equal(self.a, self.b, rows, columns, <double*>context.scratch):
            self.found_difference = True


cdef bint have_equal_rows(const MatrixLayout* a, const MatrixLayout* b) except -1:
    """Whether two non-empty inputs with the same column count hold the same values."""
    cdef double[2 * EQUALITY_PROBE_COLUMNS] buffer
    if a == b or a.row_count != b.row_count:
        return a == b
    cdef IndexRange leading = IndexRange(0, min(a.column_count, <Py_ssize_t>EQUALITY_PROBE_COLUMNS))
    if not are_blocks_equal(a, b, IndexRange(0, 1), leading, buffer):
        return False
    cdef EqualityJob job = EqualityJob.__new__(EqualityJob)
    job.a = a
    job.b = b
    job.abort_flag = &job.found_difference
    job.task_columns = min(a.column_count, <Py_ssize_t>PAIRWISE_BLOCK_SIZE)
    job.task_rows = min(a.row_count, ROW_PASS_ELEMENTS // job.task_columns)
    job.execute(
        ceil_div(a.row_count, job.task_rows) * ceil_div(a.column_count, job.task_columns),
        2 * job.task_rows * job.task_columns * sizeof(double),
        PACK_CYCLES * a.row_count * a.column_count
    )
    return not job.found_difference
