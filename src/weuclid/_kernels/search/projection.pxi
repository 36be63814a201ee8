# Quantized rows in row-major order, and their projections onto a few principal components.
#
# The basis is an int16 matrix B with spectral norm at most 2**15, and a projection is
# round(B x / 2**15) in exact integer arithmetic. So the distance between two projections exceeds
# that between their quantized rows by at most sqrt(component count). See docs/accuracy.md.

cdef enum:
    BASIS_SCALE_BITS = 15
    MAX_COMPONENTS = 256
    # Leaves room for the rounding of MAX_COMPONENTS projected values.
    MAX_PROJECTED_ROW_NORM = MAX_QUANTIZED_NORM - 16


cdef inline Py_ssize_t get_row_major_stride(Py_ssize_t column_count) noexcept nogil:
    """The int32 column pairs of a row, which is padded with zeros to whole vectors."""
    return round_up(column_count, CODE_PANEL) // 2


cdef inline int32_t dot_quantized(
    const int32_t* a, const int32_t* b, Py_ssize_t stride
) noexcept nogil:
    cdef i32x sums = i32_splat(0)
    cdef int32_t[CODE_LANES] lanes
    cdef uint32_t total = 0
    cdef Py_ssize_t v
    for v in range(stride // CODE_LANES):
        sums = i32_add(
            sums, i32_pair_products(i32_load(a + v * CODE_LANES), i32_load(b + v * CODE_LANES))
        )
    i32_store(lanes, sums)
    for v in range(CODE_LANES):
        total += <uint32_t>lanes[v]
    return <int32_t>total


cdef inline f64x quantize_vector(
    const double* row, const double* center, const double* steps, Py_ssize_t column,
    Py_ssize_t count, f64x* squared_norm, f64x* squared_error
) noexcept nogil:
    if count <= 0:
        return f64_splat(0)
    cdef f64x scaled = f64_mul(
        f64_sub(f64_load_first(row + column, count), f64_load_first(center + column, count)),
        f64_load_first(steps + column, count)
    )
    cdef f64x rounded = round_and_measure(scaled, squared_error)
    squared_norm[0] = f64_fma(rounded, rounded, squared_norm[0])
    return rounded


cdef double quantize_row_major(
    ScalarQuantizer quantizer, const double* row, int32_t* out, int32_t* half_squared_norm
) noexcept nogil:
    """Quantize one row, in a fixed permutation of its columns; return its rounding error's norm.

    A row that is not finite or is out of range becomes zeros, is marked UNENCODED and has error 0.
    """
    cdef Py_ssize_t column_count = quantizer.center.shape[0], step, column
    cdef Py_ssize_t stride = get_row_major_stride(column_count)
    cdef const double* center = &quantizer.center[0]
    cdef const double* steps = &quantizer.steps[0]
    cdef f64x[2] norms, errors, halves
    cdef double[2][LANES] lanes
    cdef double squared_norm = 0, squared_error = 0
    cdef int i
    for i in range(2):
        norms[i] = errors[i] = f64_splat(0)
    for step in range(column_count // (2 * LANES)):
        for i in range(2):
            column = (2 * step + i) * LANES
            prefetch(row + column + PREFETCH_DOUBLES)
            halves[i] = quantize_vector(row, center, steps, column, LANES, norms + i, errors + i)
        f64_store_pairs(out + step * LANES, halves[0], halves[1])
    for step in range(column_count // (2 * LANES), stride // LANES):
        for i in range(2):
            column = (2 * step + i) * LANES
            halves[i] = quantize_vector(
                row, center, steps, column, min(column_count - column, <Py_ssize_t>LANES),
                norms + i, errors + i
            )
        f64_store_pairs(out + step * LANES, halves[0], halves[1])
    f64_store(lanes[0], f64_add(norms[0], norms[1]))
    f64_store(lanes[1], f64_add(errors[0], errors[1]))
    for i in range(LANES):
        squared_norm += lanes[0][i]
        squared_error += lanes[1][i]
    if not squared_norm <= MAX_PROJECTED_ROW_NORM * MAX_PROJECTED_ROW_NORM:
        memset(out, 0, stride * sizeof(int32_t))
        half_squared_norm[0] = UNENCODED
        return 0
    half_squared_norm[0] = <int32_t>squared_norm >> 1
    return math.sqrt(squared_error)


cdef class Projection:
    """An int16 basis of shape (components, padded columns), packed into panels."""

    cdef readonly Py_ssize_t component_count
    cdef readonly bint is_contraction  # proven by Gershgorin's theorem on B times its transpose
    cdef Py_ssize_t stride
    cdef int32_t* panels
    cdef list owners

    def __cinit__(self, const int16_t[:, ::1] basis not None):
        cdef Py_ssize_t count = basis.shape[0], stride = basis.shape[1] // 2, i, other, k
        cdef int64_t row_sum
        check_whole_panels("basis", basis.shape[1])
        if not 0 < count <= MAX_COMPONENTS or count % 2:
            raise ValueError(
                f"basis must have an even row count up to {MAX_COMPONENTS}, got {count}"
            )
        self.component_count = count
        self.stride = stride
        self.owners = []
        cdef Py_ssize_t size = round_up(count, CODE_PANEL) * stride * sizeof(int32_t)
        self.panels = <int32_t*>allocate_aligned(self.owners, size)
        memset(self.panels, 0, size)
        self.is_contraction = True
        for i in range(count):
            row_sum = 0
            for k in range(2 * stride):
                row_sum += <int32_t>basis[i, k] * basis[i, k]
            for other in range(count):  # exact in int32 if all the rows pass
                if other != i:
                    row_sum += abs(<int64_t>dot_quantized(
                        <const int32_t*>&basis[i, 0], <const int32_t*>&basis[other, 0], stride
                    ))
            self.is_contraction &= row_sum <= 1 << 2 * BASIS_SCALE_BITS
            for k in range(stride):
                memcpy(
                    self.panels + (i // CODE_PANEL * stride + k) * CODE_PANEL + i % CODE_PANEL,
                    &basis[i, 2 * k], sizeof(int32_t)
                )

    cdef void project_rows(
        self, const int32_t* rows, const int32_t* row_halves, Py_ssize_t count, Py_ssize_t width,
        int32_t* out, int32_t* halves
    ) noexcept nogil:
        """Write the layout of `quantize_rows`. `rows` is padded to a multiple of TILE_ROWS."""
        cdef i32x[CODE_TILE_SIZE] scores
        cdef int32_t[CODE_PANEL] products
        cdef const int32_t* zeros = <const int32_t*>ZEROS
        cdef Py_ssize_t pair_count = self.component_count // 2, padded = round_up(count, width)
        cdef Py_ssize_t panel, strip, row, first_pair, k
        cdef int32_t* target
        cdef int r, v
        memset(out, 0, padded * pair_count * sizeof(int32_t))
        for panel in range(ceil_div(self.component_count, CODE_PANEL)):
            first_pair = panel * CODE_LANES
            for strip in range(ceil_div(count, TILE_ROWS)):
                score_rows(
                    TILE_ROWS, rows + strip * TILE_ROWS * self.stride, self.stride, 1, zeros,
                    self.panels + panel * CODE_PANEL * self.stride, zeros, self.stride, scores
                )
                for r in range(TILE_ROWS):
                    row = strip * TILE_ROWS + r
                    for v in range(CODE_VECTORS):
                        i32_store(products + v * CODE_LANES, scores[r * CODE_VECTORS + v])
                    target = out + (row // width * pair_count + first_pair) * width + row % width
                    for k in range(
                        min(<Py_ssize_t>CODE_LANES, pair_count - first_pair) * (row < count)
                    ):
                        target[k * width] = <int32_t>(
                            round_product(products[2 * k])
                            | round_product(products[2 * k + 1]) << 16
                        )
        for panel in range(padded // width):
            compute_half_squared_norms(
                out + panel * pair_count * width, pair_count, width, halves + panel * width
            )
        for row in range(padded):
            if row >= count or row_halves[row] == UNENCODED:
                halves[row] = UNENCODED


cdef inline uint32_t round_product(int32_t product) noexcept nogil:
    """The 16 bits of product / 2**BASIS_SCALE_BITS, rounded."""
    return (<uint32_t>product + (1 << (BASIS_SCALE_BITS - 1))) >> BASIS_SCALE_BITS & 0xFFFF


cdef double quantize_block_row_major(
    ScalarQuantizer quantizer, const MatrixLayout* layout, Py_ssize_t first, Py_ssize_t count,
    int32_t* out, int32_t* halves, double* buffer
) noexcept nogil:
    """Quantize rows, then zeros up to a multiple of TILE_ROWS; return the largest rounding error.

    `buffer` holds ROW_MAJOR_BATCH_ROWS rows.
    """
    cdef Py_ssize_t width = layout.column_count, stride = get_row_major_stride(width), i
    cdef double max_error = 0
    cdef StridedView rows = StridedView(NULL, 0, 0)
    for i in range(count):
        if i % ROW_MAJOR_BATCH_ROWS == 0:
            rows = load_rows(
                layout, first + i, min(<Py_ssize_t>ROW_MAJOR_BATCH_ROWS, count - i), 0, width,
                buffer
            )
        max_error = max(max_error, quantize_row_major(
            quantizer, rows.data + i % ROW_MAJOR_BATCH_ROWS * rows.row_stride, out + i * stride,
            halves + i
        ))
    memset(out + count * stride, 0, (round_up(count, TILE_ROWS) - count) * stride * sizeof(int32_t))
    return max_error


cdef class ProjectedRows(Job):
    """A source's quantized rows, and with a `projection`, their projections in panels."""

    cdef readonly ScalarQuantizer quantizer
    cdef readonly Projection projection
    cdef readonly object values  # int16, of shape (rows, padded columns)
    cdef readonly object unencoded_indices
    cdef MatrixSource source
    cdef int32_t* rows
    cdef int32_t* row_halves  # half of each row's squared norm
    cdef int32_t* panels
    cdef int32_t* panel_halves
    cdef double* task_errors
    cdef double max_error  # the largest norm of a row's rounding error
    cdef Py_ssize_t stride, task_rows
    cdef list owners

    def __cinit__(
        self, ScalarQuantizer quantizer not None, MatrixSource source not None,
        Projection projection
    ):
        cdef Py_ssize_t row_count = source.layout.row_count
        cdef Py_ssize_t width = source.layout.column_count
        cdef Py_ssize_t task
        check_size("the source's column count", width, quantizer.center.shape[0])
        self.quantizer = quantizer
        self.projection = projection
        self.source = source
        self.stride = get_row_major_stride(width)
        self.task_rows = TILE_ROWS * CODE_PANEL
        cdef Py_ssize_t task_count = ceil_div(row_count, self.task_rows)
        cdef Py_ssize_t column_bytes = task_count * self.task_rows * sizeof(int32_t)
        cdef double cycles = 2.0 * row_count * width
        self.owners = []
        self.rows = <int32_t*>allocate_aligned(self.owners, column_bytes * self.stride)
        self.row_halves = <int32_t*>allocate_aligned(self.owners, column_bytes)
        self.task_errors = <double*>allocate_aligned(self.owners, task_count * sizeof(double))
        if projection is not None:
            check_size("the basis' padded column count", projection.stride, self.stride)
            if not projection.is_contraction:
                raise ValueError("the basis' spectral norm must be at most 2**15")
            self.panels = <int32_t*>allocate_aligned(
                self.owners, column_bytes * (projection.component_count // 2)
            )
            self.panel_halves = <int32_t*>allocate_aligned(self.owners, column_bytes)
            cycles *= 1 + projection.component_count / 50.0
        self.execute(task_count, ROW_MAJOR_BATCH_ROWS * width * sizeof(double), cycles)
        for task in range(task_count):
            self.max_error = max(self.max_error, self.task_errors[task])
        self.values = view_storage(
            self.owners[0], self.rows, row_count * self.stride
        ).view("i2").reshape(row_count, 2 * self.stride)
        self.unencoded_indices = (
            view_storage(self.owners[1], self.row_halves, row_count) == <int>UNENCODED
        ).nonzero()[0]

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t first = task * self.task_rows
        cdef Py_ssize_t count = min(self.task_rows, self.source.layout.row_count - first)
        cdef int32_t* rows = self.rows + first * self.stride
        self.task_errors[task] = quantize_block_row_major(
            self.quantizer, &self.source.layout, first, count, rows, self.row_halves + first,
            <double*>context.scratch
        )
        if self.projection is not None:
            self.projection.project_rows(
                rows, self.row_halves + first, count, CODE_PANEL,
                self.panels + first * (self.projection.component_count // 2),
                self.panel_halves + first
            )


cdef view_storage(cnp.ndarray storage, const int32_t* start, Py_ssize_t count):
    """An int32 array over part of a byte array from `allocate_aligned`."""
    cdef Py_ssize_t offset = <const char*>start - cnp.PyArray_BYTES(storage)
    return storage[offset:offset + count * sizeof(int32_t)].view("i4")
