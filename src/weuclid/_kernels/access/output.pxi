# Output buffers of either precision, and a parallel copy of a source to a row-major array.

cdef struct OutputBuffer:
    char* data
    bint is_float32  # otherwise float64


cdef inline void store_output(OutputBuffer out, Py_ssize_t offset, double value) noexcept nogil:
    if out.is_float32:
        (<float*>out.data)[offset] = <float>value
    else:
        (<double*>out.data)[offset] = value


cdef OutputBuffer describe_output(cnp.ndarray array, Py_ssize_t size) except *:
    """Validate `array` as a writable C-contiguous float buffer of `size` elements."""
    if cnp.PyArray_TYPE(array) != cnp.NPY_FLOAT64 and cnp.PyArray_TYPE(array) != cnp.NPY_FLOAT32:
        raise TypeError(f"out must have dtype float64 or float32, got {array.dtype}")
    if not cnp.PyArray_ISCARRAY(array):
        raise ValueError("out must be C-contiguous, aligned, writable and in native byte order")
    check_size("out.size", cnp.PyArray_SIZE(array), size)
    return OutputBuffer(cnp.PyArray_BYTES(array), cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT32)


cdef class CopyJob(Job):
    """Each task converts `task_rows` rows; float32 output is staged as float64 in scratch."""

    cdef const MatrixLayout* layout
    cdef Py_ssize_t first_row, row_count, task_rows
    cdef OutputBuffer out
    cdef bint copies_residuals

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t row = task * self.task_rows
        cdef Py_ssize_t width = self.layout.column_count
        cdef Py_ssize_t i
        cdef Py_ssize_t count = min(self.task_rows, self.row_count - row)
        cdef double* values = <double*>self.out.data + row * width
        cdef float* float32_values = <float*>self.out.data + row * width
        if self.out.is_float32:
            values = <double*>context.scratch
        if self.copies_residuals:
            load_elements(
                self.layout, self.first_row + row, count, 0, width, values, width, 1, True
            )
        else:
            copy_rows(self.layout, self.first_row + row, count, 0, width, values)
        for i in range(count * width if self.out.is_float32 else 0):
            float32_values[i] = <float>values[i]


cpdef cnp.ndarray copy_to_array(
    MatrixSource source, Py_ssize_t first, Py_ssize_t count, bint residual, bint as_float32=False
):
    """Return `count` rows from `first` as a new array; with `residual`, their rounding errors."""
    check_not_none("source", source)
    check_minimum("first", first, 0)
    check_minimum("count", count, 0)
    check_maximum("count", count, source.layout.row_count - first)
    cdef CopyJob job = CopyJob.__new__(CopyJob)
    cdef cnp.npy_intp[2] shape = [count, source.layout.column_count]
    cdef cnp.ndarray out = cnp.PyArray_EMPTY(
        2, shape, cnp.NPY_FLOAT32 if as_float32 else cnp.NPY_FLOAT64, 0
    )
    job.layout = &source.layout
    job.first_row = first
    job.row_count = count
    job.copies_residuals = residual
    job.out = describe_output(out, count * shape[1])
    job.task_rows = max(1, COPY_TASK_ELEMENTS // (1 + shape[1]))
    if source.layout.is_column_major:
        job.task_rows = max(
            job.task_rows,
            min(<Py_ssize_t>COPY_COLUMN_MAJOR_ROWS, MAX_COPY_TASK_ELEMENTS // (1 + shape[1]))
        )
    job.execute(
        ceil_div(count, job.task_rows),
        job.task_rows * shape[1] * sizeof(double) if as_float32 else 0,
        <double>COPY_CYCLES * count * shape[1]
    )
    return out


cpdef MatrixSource convert_if_small(
    MatrixSource source, Py_ssize_t max_elements=MAX_CONVERTED_ELEMENTS
):
    """Return a row-major float64 copy of `source`, or `source` itself.

    There is no copy if the rows are contiguous already, have residuals or exceed `max_elements`.
    """
    check_not_none("source", source)
    cdef const MatrixLayout* layout = &source.layout
    if (
        layout.has_contiguous_rows or has_residuals(layout)
        or layout.row_count * layout.column_count > max_elements
    ):
        return source
    cdef MatrixSource copy = MatrixSource(copy_to_array(source, 0, layout.row_count, False))
    copy.layout.fits_float32 = layout.fits_float32
    copy.layout.is_underflow_free = layout.is_underflow_free
    return copy


cdef inline Py_ssize_t get_condensed_offset(Py_ssize_t row_count, Py_ssize_t row) noexcept nogil:
    """The offset such that pair (row, j), for j > row, is at offset + j in condensed output."""
    return row * row_count - row * (row + 1) // 2 - row - 1
