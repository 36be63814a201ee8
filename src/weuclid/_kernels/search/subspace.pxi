# float32 building blocks of orthogonal (subspace) iteration, which estimates principal components.
# They affect speed only. They run on weuclid's threads, since BLAS threads would keep spinning
# during the search that follows.

cdef class Float32ProductJob(Job):
    """A task is PRODUCT_TASK_ROWS rows by CODE_PANEL columns of the product."""

    cdef const float[:, :] left
    cdef const float[:, ::1] right
    cdef float[:, ::1] out

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t panel_count = self.out.shape[1] // CODE_PANEL
        cdef Py_ssize_t column = task % panel_count * CODE_PANEL
        cdef Py_ssize_t row = task // panel_count * PRODUCT_TASK_ROWS, k
        cdef Py_ssize_t stop = min(row + PRODUCT_TASK_ROWS, self.out.shape[0])
        cdef float* panel = <float*>context.scratch
        for k in range(self.right.shape[0]):
            memcpy(panel + k * CODE_PANEL, &self.right[k, column], CODE_PANEL * sizeof(float))
        while row < stop:
            self.multiply_tile(row, column, panel)
            row += TILE_ROWS

    cdef void multiply_tile(
        self, Py_ssize_t row, Py_ssize_t column, const float* panel
    ) noexcept nogil:
        cdef f32x[CODE_TILE_SIZE] sums
        cdef const float* rows[TILE_ROWS]
        cdef Py_ssize_t last = self.out.shape[0] - 1, step = self.left.strides[1] // 4, k
        cdef int r, v
        for r in range(TILE_ROWS):
            rows[r] = &self.left[min(row + r, last), 0]
            for v in range(CODE_VECTORS):
                sums[r * CODE_VECTORS + v] = f32_splat(0)
        for k in range(self.right.shape[0]):
            for r in range(TILE_ROWS):
                for v in range(CODE_VECTORS):
                    sums[r * CODE_VECTORS + v] = f32_fma(
                        f32_splat(rows[r][k * step]),
                        f32_load(panel + k * CODE_PANEL + v * CODE_LANES),
                        sums[r * CODE_VECTORS + v]
                    )
        for r in range(TILE_ROWS):
            for v in range(CODE_VECTORS):
                f32_store(
                    &self.out[min(row + r, last), column + v * CODE_LANES],
                    sums[r * CODE_VECTORS + v]
                )


cdef inline int check_whole_panels(str name, Py_ssize_t column_count) except -1:
    if column_count == 0 or column_count % CODE_PANEL:
        raise ValueError(f"{name} must have a multiple of {CODE_PANEL} columns, got {column_count}")
    return 0


def multiply_float32(const float[:, :] left not None, const float[:, ::1] right not None):
    """The matrix product. `right` must have a multiple of 32 columns."""
    cdef Float32ProductJob job = Float32ProductJob.__new__(Float32ProductJob)
    cdef cnp.npy_intp[2] shape = [left.shape[0], right.shape[1]]
    check_size("right.shape[0]", right.shape[0], left.shape[1])
    check_size("the remainder of left's stride", left.strides[1] % 4, 0)
    check_whole_panels("right", right.shape[1])
    out = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT32, 0)
    job.left = left
    job.right = right
    job.out = out
    job.execute(
        ceil_div(shape[0], PRODUCT_TASK_ROWS) * (shape[1] // CODE_PANEL),
        right.shape[0] * CODE_PANEL * sizeof(float), 0.1 * shape[0] * shape[1] * right.shape[0]
    )
    return out


cdef inline double dot_float32(const float* a, const float* b, Py_ssize_t count) noexcept nogil:
    cdef f32x[CODE_VECTORS] sums
    cdef float[CODE_LANES] lanes
    cdef Py_ssize_t panel, j
    cdef double total = 0
    cdef int v
    for v in range(CODE_VECTORS):
        sums[v] = f32_splat(0)
    for panel in range(count // CODE_PANEL):
        for v in range(CODE_VECTORS):
            j = panel * CODE_PANEL + v * CODE_LANES
            sums[v] = f32_fma(f32_load(a + j), f32_load(b + j), sums[v])
    f32_store(lanes, f32_add(sums[0], sums[1]))
    for v in range(CODE_LANES):
        total += lanes[v]
    return total


def orthonormalize_rows(float[:, ::1] rows not None):
    """Modified Gram-Schmidt, in place. A row in the span of the earlier ones may become zero."""
    cdef Py_ssize_t width = rows.shape[1], i, later, j
    cdef const float* unit
    cdef float* row
    cdef float factor
    cdef double norm
    check_whole_panels("rows", width)
    with nogil:
        for i in range(rows.shape[0]):
            row = &rows[i, 0]
            norm = math.sqrt(dot_float32(row, row, width))
            factor = <float>(1 / norm if norm > FLT_EPSILON else 0)
            for j in range(width):
                row[j] *= factor
            unit = row
            for later in range(i + 1, rows.shape[0]):
                row = &rows[later, 0]
                factor = <float>dot_float32(row, unit, width)
                for j in range(width):
                    row[j] -= factor * unit[j]
