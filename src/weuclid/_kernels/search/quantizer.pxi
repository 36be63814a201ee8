# Scalar quantization: rows are centered, multiplied by sqrt(w) and one scale, and rounded to int16.
# Distances between quantized rows are exact in int32, and differ from the scaled true distances by
# at most the quantizer's error bound. docs/accuracy.md has the argument.

cdef enum:
    MAX_QUANTIZED_NORM = 32700  # keeps every dot product and score within int32
    # the half norm of a row that is not encoded
    UNENCODED = MAX_QUANTIZED_NORM * MAX_QUANTIZED_NORM

cdef double ROUNDING_SHIFT = 6755399441055744.0  # 1.5 * 2**52: adding it rounds to an integer


cdef class ScalarQuantizer:
    cdef const double[::1] center, steps  # quantized = round((x - center) * steps)
    cdef readonly double scale  # quantized units per unit of distance
    cdef double error_bound, max_norm
    cdef Py_ssize_t column_pair_count

    def __cinit__(
        self, const double[::1] center not None, const double[::1] sqrt_weights not None,
        double radius,
        double input_error_bound
    ):
        """`input_error_bound` bounds the error of reading two rows."""
        check_minimum("the quantizer's column count", center.shape[0], 1)
        check_size("len(sqrt_weights)", sqrt_weights.shape[0], center.shape[0])
        if not radius > 0:
            raise ValueError(f"radius must be positive, got {radius}")
        if input_error_bound < 0:
            raise ValueError(f"the input error bound must be at least 0, got {input_error_bound}")
        cdef double rounding = math.sqrt(center.shape[0]) / 2
        cdef cnp.npy_intp column_count = sqrt_weights.shape[0], j
        cdef double[::1] steps = cnp.PyArray_EMPTY(1, &column_count, cnp.NPY_FLOAT64, 0)
        self.max_norm = MAX_QUANTIZED_NORM - rounding - 1
        self.scale = self.max_norm / radius
        self.error_bound = 2 * rounding + 1.5 + input_error_bound * self.scale
        for j in range(column_count):
            steps[j] = sqrt_weights[j] * self.scale
        self.center = center
        self.steps = steps
        self.column_pair_count = ceil_div(center.shape[0], 2)


def estimate_median_row(const double[:, ::1] sample not None):
    """A finite row near the sample's median."""
    check_minimum("len(sample)", sample.shape[0], 1)
    cdef cnp.npy_intp column_count = sample.shape[1], i, j
    cdef cnp.ndarray row = cnp.PyArray_EMPTY(1, &column_count, cnp.NPY_FLOAT64, 0)
    cdef double* center = <double*>cnp.PyArray_DATA(row)
    choose_center(
        StridedView(&sample[0, 0], column_count, 1), sample.shape[0], column_count, center
    )
    for j in range(column_count):
        i = 0
        while not math.isfinite(center[j]):
            center[j] = sample[i, j] if i < sample.shape[0] else 0
            i += 1
    return row


cdef inline Py_ssize_t get_encoding_scratch_bytes(
    Py_ssize_t rows, Py_ssize_t column_count
) noexcept nogil:
    return (
        (rows + LANES) * min(column_count, <Py_ssize_t>MAX_BLOCK_COLUMNS)
        + 2 * (rows + CODE_PANEL)
    ) * sizeof(double)


cdef inline f64x round_and_measure(f64x values, f64x* squared_error) noexcept nogil:
    """Round to integers, and add the squares of the rounding errors to `squared_error`."""
    cdef f64x shift = f64_splat(ROUNDING_SHIFT)
    cdef f64x rounded = f64_sub(f64_add(values, shift), shift)
    cdef f64x error = f64_sub(values, rounded)
    squared_error[0] = f64_fma(error, error, squared_error[0])
    return rounded


cdef double quantize_rows(
    ScalarQuantizer quantizer, const MatrixLayout* layout, Py_ssize_t first, Py_ssize_t count,
    Py_ssize_t width, int32_t* quantized, int32_t* halves, double* scratch
) noexcept nogil:
    """Write panels [panel][column pair][row] of `width` rows, and half of each squared norm.

    A row that is not finite, or is out of range, is all zeros and marked UNENCODED. Returns a
    bound on the norm of each encoded row's rounding error, which is measured for wide rows.
    """
    cdef Py_ssize_t column_count = layout.column_count
    cdef Py_ssize_t pair_count = quantizer.column_pair_count
    cdef Py_ssize_t padded = round_up(count, width)
    cdef Py_ssize_t chunk, column, depth, v, row, k, lane, panel
    cdef double* norms = scratch
    cdef double* errors = norms + padded
    cdef double* padding_buffer = errors + padded
    cdef bint measures_error = column_count >= MIN_MEASURED_ERROR_COLUMNS
    cdef double max_squared_error = 0 if measures_error else column_count / 4.0
    cdef const double* center
    cdef const double* steps
    cdef int32_t* target
    cdef StridedView block, rows
    cdef f64x[LANES] square
    cdef f64x[2] sums, error_sums
    cdef f64x even, odd
    cdef int j
    memset(norms, 0, 2 * padded * sizeof(double))
    for chunk in range(ceil_div(column_count, MAX_BLOCK_COLUMNS)):
        column = chunk * MAX_BLOCK_COLUMNS
        depth = min(<Py_ssize_t>MAX_BLOCK_COLUMNS, column_count - column)
        center, steps = &quantizer.center[column], &quantizer.steps[column]
        block = load_block(layout, first, count, column, depth, padding_buffer + LANES * depth)
        for v in range(padded // LANES):
            row = v * LANES
            rows = view_lane_rows(block, row, count, depth, padding_buffer)
            target = quantized + (row // width * pair_count + column // 2) * width + row % width
            sums[0] = f64_load(norms + row)
            error_sums[0] = f64_load(errors + row)
            sums[1] = error_sums[1] = f64_splat(0)
            for k in range(depth // LANES):
                load_lane_square(rows, k * LANES, square)
                for j in range(LANES):
                    square[j] = scale_to_quantized_units(square[j], k * LANES + j, center, steps)
                if measures_error:
                    for j in range(LANES):
                        square[j] = round_and_measure(square[j], error_sums + (j & 1))
                for j in range(LANES // 2):
                    store_pair(target, square[2 * j], square[2 * j + 1], sums)
                    target += width
            for k in range(depth // LANES * LANES // 2, ceil_div(depth, 2)):
                odd = f64_splat(0)
                if 2 * k + 1 < depth:
                    odd = scale_to_quantized_units(
                        load_lane_column(rows, 2 * k + 1), 2 * k + 1, center, steps
                    )
                even = scale_to_quantized_units(load_lane_column(rows, 2 * k), 2 * k, center, steps)
                even = round_and_measure(even, error_sums)
                odd = round_and_measure(odd, error_sums + 1)
                store_pair(target, even, odd, sums)
                target += width
            f64_store(norms + row, f64_add(sums[0], sums[1]))
            f64_store(errors + row, f64_add(error_sums[0], error_sums[1]))
    for panel in range(padded // width):
        target = quantized + panel * pair_count * width
        compute_half_squared_norms(target, pair_count, width, halves + panel * width)
        for lane in range(width):
            row = panel * width + lane
            if row >= count or not norms[row] <= quantizer.max_norm * quantizer.max_norm:
                halves[row] = UNENCODED
                for k in range(pair_count):
                    target[k * width + lane] = 0
            elif measures_error:
                max_squared_error = max(max_squared_error, errors[row])
    return math.sqrt(max_squared_error)


cdef inline f64x scale_to_quantized_units(
    f64x values, Py_ssize_t k, const double* center, const double* steps
) noexcept nogil:
    return f64_mul(f64_sub(values, f64_splat(center[k])), f64_splat(steps[k]))


cdef inline void store_pair(int32_t* target, f64x even, f64x odd, f64x* norms) noexcept nogil:
    norms[0], norms[1] = f64_fma(even, even, norms[0]), f64_fma(odd, odd, norms[1])
    f64_store_pairs(target, even, odd)


cdef inline void compute_half_squared_norms(
    const int32_t* panel, Py_ssize_t pair_count, Py_ssize_t width, int32_t* halves
) noexcept nogil:
    cdef Py_ssize_t k, lane, v
    cdef i32x pair, norms
    cdef int64_t low, high, norm
    if width == CODE_PANEL:
        for v in range(CODE_VECTORS):
            norms = i32_splat(0)
            for k in range(pair_count):
                pair = i32_load(panel + k * width + v * CODE_LANES)
                norms = i32_add(norms, i32_pair_products(pair, pair))
            i32_store(halves + v * CODE_LANES, norms)
        for lane in range(CODE_PANEL):
            halves[lane] >>= 1
        return
    for lane in range(width):
        norm = 0
        for k in range(pair_count):
            low, high = <int16_t>panel[k * width + lane], panel[k * width + lane] >> 16
            norm += low * low + high * high
        halves[lane] = <int32_t>(norm >> 1)


cdef inline void score_rows(
    int row_count, const int32_t* rows, Py_ssize_t row_stride, Py_ssize_t pair_stride,
    const int32_t* biases, const int32_t* panel, const int32_t* halves, Py_ssize_t pair_count,
    i32x* scores
) noexcept nogil:
    """bias - half + a . b for `row_count` (a constant up to TILE_ROWS) rows a and a panel's rows b.

    With a bias of minus a's half squared norm, that is -|a - b| ** 2 / 2.
    """
    cdef Py_ssize_t k
    cdef int r, v
    cdef i32x pair
    for r in range(row_count):
        for v in range(CODE_VECTORS):
            scores[r * CODE_VECTORS + v] = i32_sub(
                i32_splat(biases[r]), i32_load(halves + v * CODE_LANES)
            )
    for k in range(pair_count):
        for r in range(row_count):
            pair = i32_splat(rows[k * pair_stride + r * row_stride])
            for v in range(CODE_VECTORS):
                scores[r * CODE_VECTORS + v] = i32_add(
                    scores[r * CODE_VECTORS + v],
                    i32_pair_products(pair, i32_load(panel + k * CODE_PANEL + v * CODE_LANES))
                )


cdef inline void score_tile(
    const int32_t* strip, const int32_t* biases, const int32_t* panel, const int32_t* halves,
    Py_ssize_t pair_count, i32x* scores
) noexcept nogil:
    """`score_rows` for a strip of TILE_ROWS rows, laid out as [column pair][row]."""
    score_rows(TILE_ROWS, strip, 1, TILE_ROWS, biases, panel, halves, pair_count, scores)


cdef inline uint64_t get_negative_mask(const i32x* scores) noexcept nogil:
    """One bit for each row of a panel."""
    cdef uint64_t bits = 0
    cdef int v
    for v in range(CODE_VECTORS):
        bits |= <uint64_t><unsigned>i32_negative(scores[v]) << v * CODE_LANES
    return bits


cdef inline int32_t compute_half_square(double length) noexcept nogil:
    """length ** 2 / 2, rounded up and held within the range of quantized rows."""
    return <int32_t>(min(length * length / 2, 2.0 * UNENCODED) + 1)


cdef class QuantizedRows(Job):
    """A source's quantized rows, in panels of CODE_PANEL rows or in tile strips of TILE_ROWS."""

    cdef readonly ScalarQuantizer quantizer
    cdef MatrixSource source
    cdef int32_t* quantized
    cdef int32_t* half_squared_norms
    cdef Py_ssize_t width, task_rows
    cdef bint use_tile_layout
    cdef double[::1] task_errors
    cdef double max_error  # bounds the norm of each row's rounding error
    cdef object storage
    cdef readonly object unencoded_indices  # the rows that are out of range or not finite

    def __cinit__(
        self, ScalarQuantizer quantizer not None, MatrixSource source not None,
        bint use_tile_layout=False
    ):
        cdef Py_ssize_t rows = source.layout.row_count, column_count = source.layout.column_count
        check_size("source.column_count", column_count, quantizer.center.shape[0])
        self.use_tile_layout = use_tile_layout
        self.quantizer = quantizer
        self.source = source
        self.width = TILE_ROWS if use_tile_layout else CODE_PANEL
        cdef cnp.npy_intp padded = round_up(rows, self.width), size = (
            padded * (quantizer.column_pair_count + 1) + 16
        )
        self.storage = cnp.PyArray_EMPTY(1, &size, cnp.NPY_INT32, 0)
        cdef Py_ssize_t shift = (64 - <size_t>cnp.PyArray_DATA(self.storage) % 64) // 4
        self.quantized = <int32_t*>cnp.PyArray_DATA(self.storage) + shift
        self.half_squared_norms = self.quantized + padded * quantizer.column_pair_count
        self.task_rows = round_up(32768 // min(column_count + 32, 512), self.width)
        cdef cnp.npy_intp task_count = ceil_div(rows, self.task_rows), task
        self.task_errors = cnp.PyArray_ZEROS(1, &task_count, cnp.NPY_FLOAT64, 0)
        self.execute(
            task_count, get_encoding_scratch_bytes(self.task_rows, column_count),
            rows * (column_count + 8.0)
        )
        for task in range(task_count):
            self.max_error = max(self.max_error, self.task_errors[task])
        shift += padded * quantizer.column_pair_count
        self.unencoded_indices = (self.storage[shift:shift + rows] == <int>UNENCODED).nonzero()[0]

    cdef int check_encoding(
        self, str name, ScalarQuantizer quantizer, bint use_tile_layout
    ) except -1:
        """The rows must be encoded by `quantizer`, in the layout that `use_tile_layout` selects."""
        if self.quantizer is not quantizer:
            raise ValueError(f"{name} must share one quantizer with the other operand")
        if self.use_tile_layout != use_tile_layout:
            raise ValueError(
                f"{name} must be encoded in the {'tile' if use_tile_layout else 'panel'} layout"
            )
        return 0

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t row = task * self.task_rows
        self.task_errors[task] = quantize_rows(
            self.quantizer, &self.source.layout, row,
            min(self.task_rows, self.source.layout.row_count - row), self.width,
            self.quantized + row * self.quantizer.column_pair_count, self.half_squared_norms + row,
            <double*>context.scratch
        )
