# Pairwise summation of w * (x - y) ** 2, the formula that defines every result. The order is
# NumPy's in every layout and instruction set: a row is halved down to PAIRWISE_BLOCK_SIZE columns;
# within a block, column j of each octet (8 columns) goes to accumulator j, the accumulators are
# added as a balanced tree, and the remaining columns follow in order. In all row kernels `layout`
# is X, and `other` or `pairing.layout` is Y.

cdef enum:
    PAIRWISE_BLOCK_SIZE = 128  # columns summed without recursion, as in NumPy
    MAX_SHORT_ROW_COLUMNS = 7  # fewer than one octet (8 columns)
    MAX_RECURSION_DEPTH = 40  # levels; enough for 2**46 columns

cdef enum SumMode:
    FLOAT64_ONLY  # neither operand has residuals
    WITH_RESIDUAL  # a residual is subtracted from each difference
    SKIP_MISSING  # as WITH_RESIDUAL, over the columns where neither operand is NaN


# Row i of a batch of X is paired with row `row_indices[i]` of Y, or else row `row + i * step`.
cdef struct RowPairing:
    const MatrixLayout* layout
    Py_ssize_t row, step
    const Py_ssize_t* row_indices


cdef struct RowBuffer:  # one block of a row of Y, converted to float64
    double y[PAIRWISE_BLOCK_SIZE]
    double residuals[2 * PAIRWISE_BLOCK_SIZE]


cdef struct RowKernelBuffers:
    double* block  # converted rows of X
    Py_ssize_t capacity  # of `block`, in elements
    double* partial_sums  # a stack, with one frame per level of the pairwise recursion
    RowBuffer* row_buffers  # one per lane


cdef inline const double* get_weights(const MetricParams* params, Py_ssize_t column) noexcept nogil:
    """The weights from `column` on; ONES, valid for MAX_BLOCK_COLUMNS, if there are none."""
    if params.weights == NULL:
        return ONES
    return params.weights + column


cdef inline const double* get_skip_weights(
    const MetricParams* params, Py_ssize_t column
) noexcept nogil:
    if params.skip_weights == NULL:
        return ONES
    return params.skip_weights + column


cdef inline Py_ssize_t get_paired_row(const RowPairing* pairing, Py_ssize_t i) noexcept nogil:
    """The row of Y for row i of a batch. A row without a group (-1) reads row 0."""
    if pairing.row_indices != NULL:
        return max(pairing.row_indices[i], 0)
    return pairing.row + i * pairing.step


cdef inline Py_ssize_t get_pairwise_split(Py_ssize_t width) noexcept nogil:
    """Half of `width`, rounded down to a multiple of 8."""
    return width >> 4 << 3


cdef inline f64x compute_terms(SumMode mode, f64x x, f64x y, f64x residuals, f64x w) noexcept nogil:
    """w * (x - y - residuals) ** 2; with SKIP_MISSING, 0 where x or y is NaN."""
    cdef f64x difference = f64_sub(x, y)
    if mode != FLOAT64_ONLY:
        difference = f64_sub(difference, residuals)
    difference = f64_mul(w, f64_mul(difference, difference))
    return f64_where_present(difference, x, y) if mode == SKIP_MISSING else difference


cdef inline double sum_octet(const f64x* vectors) noexcept nogil:
    """Add the eight accumulators as a balanced tree."""
    cdef double[8] s
    cdef int v
    for v in range(OCTET_VECTORS):
        f64_store(&s[v * LANES], vectors[v])
    return ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))


cdef inline double sum_row(
    SumMode mode, const double* x, const double* y, const double* residuals, const double* w,
    const double* skip_w, Py_ssize_t width, double* present_weights
) noexcept nogil:
    """Sum one block of one pair, with lanes along columns.

    With SKIP_MISSING, present_weights[0] receives the sum of `skip_w` over the present columns.
    """
    cdef f64x[OCTET_VECTORS] sums, weights
    cdef f64x xs, ys, ws
    cdef double total = 0
    cdef double weight = 0
    cdef double difference
    cdef Py_ssize_t octet, column, j
    cdef int v
    if width >= 8:
        for v in range(OCTET_VECTORS):
            sums[v] = weights[v] = f64_splat(0)
        for octet in range(width >> 3):
            for v in range(OCTET_VECTORS):
                j = octet * 8 + v * LANES
                xs = f64_load(x + j)
                ys = f64_load(y + j)
                ws = f64_load(w + j)
                sums[v] = f64_add(sums[v], compute_terms(mode, xs, ys, f64_load(residuals + j), ws))
                weights[v] = f64_add(weights[v], f64_where_present(f64_load(skip_w + j), xs, ys))
        total = sum_octet(sums)
        weight = sum_octet(weights)
    for j in range(width & 7):
        column = (width & ~7) + j
        if mode != SKIP_MISSING or (x[column] == x[column] and y[column] == y[column]):
            difference = x[column] - y[column]
            if mode != FLOAT64_ONLY:
                difference -= residuals[column]
            total += w[column] * (difference * difference)
            weight += skip_w[column]
    if mode == SKIP_MISSING:
        present_weights[0] = weight
    return total


cdef double sum_recursive(
    const double* x, const double* y, const double* w, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t half = get_pairwise_split(width)
    return sum_contiguous(x, y, w, half) + sum_contiguous(
        x + half, y + half, w if w == NULL else w + half, width - half
    )


cdef inline double sum_contiguous(
    const double* x, const double* y, const double* w, Py_ssize_t width
) noexcept nogil:
    """The sum for two contiguous float64 rows of any length. `w` may be NULL for all ones."""
    if width > PAIRWISE_BLOCK_SIZE:
        return sum_recursive(x, y, w, width)
    return sum_row(
        FLOAT64_ONLY, x, y, ZEROS, <const double*>ONES if w == NULL else w, ONES, width, NULL
    )


cdef inline bint can_sum_contiguous(
    const MetricParams* params, const MatrixLayout* layout, const MatrixLayout* other
) noexcept nogil:
    """Whether `sum_contiguous` applies to the rows of both sources in place."""
    return (
        layout.has_contiguous_rows and other.has_contiguous_rows
        and layout.residuals == other.residuals == NULL and not params.skip_missing
    )


cdef inline const double* subtract_residuals(
    const MatrixLayout* layout, Py_ssize_t row, const MatrixLayout* other, Py_ssize_t other_row,
    Py_ssize_t column, Py_ssize_t width, double* buffer
) noexcept nogil:
    """Return y's residuals minus x's, to be subtracted from x - y; NULL if neither has any.

    `buffer` has 2 * PAIRWISE_BLOCK_SIZE elements.
    """
    cdef const double* y_residuals = load_residual(other, other_row, column, width, buffer)
    cdef const double* x_residuals = load_residual(
        layout, row, column, width, buffer + PAIRWISE_BLOCK_SIZE
    )
    cdef Py_ssize_t j
    if x_residuals == NULL:
        return y_residuals
    for j in range(width):
        buffer[j] = (y_residuals[j] if y_residuals != NULL else 0) - x_residuals[j]
    return buffer


cdef RowPairing make_row_pairing(
    MatrixSource source, MatrixSource other, const Py_ssize_t[::1] row_indices
) except *:
    """Pair row i with row `row_indices[i]` of `other`; for None, with its row i or its only row."""
    check_size("other.column_count", other.layout.column_count, source.layout.column_count)
    if row_indices is not None:
        check_minimum("other.row_count", other.layout.row_count, min(1, source.layout.row_count))
        return RowPairing(&other.layout, 0, 0, &row_indices[0])
    if other.layout.row_count != 1 and other.layout.row_count != source.layout.row_count:
        raise ValueError(
            f"other.row_count must be 1 or {source.layout.row_count}, got {other.layout.row_count}"
        )
    return RowPairing(&other.layout, 0, other.layout.row_count > 1, NULL)
