# The pairwise summation of squared_sum.pxi for up to LANES row-major rows of several blocks. The
# rows are located or converted once, and not for each block.

cdef void sum_long_row_group(
    bint has_shared_y, const RowVectorGroup* row_group, const double* weights,
    Py_ssize_t column, Py_ssize_t width, double* out
) noexcept nogil:
    """`sum_contiguous` for LANES rows. `weights` is NULL for all ones."""
    cdef Py_ssize_t half = get_pairwise_split(width)
    cdef double[LANES] second_sums
    cdef RowVectorGroup block
    cdef int r
    if width > PAIRWISE_BLOCK_SIZE:
        sum_long_row_group(has_shared_y, row_group, weights, column, half, out)
        sum_long_row_group(
            has_shared_y, row_group, weights, column + half, width - half, second_sums
        )
        f64_store(out, f64_add(f64_load(out), f64_load(second_sums)))
        return
    cdef const double* block_weights = <const double*>ONES if weights == NULL else weights + column
    block.prefetch_distance = PAIRWISE_BLOCK_SIZE
    for r in range(LANES):
        block.x[r] = row_group.x[r] + column
        block.y[r] = row_group.y[r] + column
    if has_shared_y:
        sum_row_group(FLOAT64_ONLY, True, &block, block_weights, ONES, width, out, NULL)
    else:
        sum_row_group(FLOAT64_ONLY, False, &block, block_weights, ONES, width, out, NULL)


cdef inline bint can_sum_long_rows(
    const MetricParams* params, const MatrixLayout* layout, Py_ssize_t count,
    const RowPairing* pairing, Py_ssize_t width, Py_ssize_t capacity
) noexcept nogil:
    """Whether the sum mode is FLOAT64_ONLY, and the rows that need conversion fit `capacity`."""
    cdef Py_ssize_t converted_count = 0 if layout.has_contiguous_rows else count
    if not pairing.layout.has_contiguous_rows:
        if pairing.row_indices != NULL:
            return False
        converted_count += count if pairing.step else 1
    return (
        count <= LANES and converted_count * width <= capacity and not params.skip_missing
        and not (has_residuals(layout) or has_residuals(pairing.layout))
    )


cdef void sum_long_rows(
    const MetricParams* params, const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count,
    const RowPairing* pairing, Py_ssize_t column, Py_ssize_t width, double* buffer, double* sums
) noexcept nogil:
    """Sum `width` columns from `column` of rows for which `can_sum_long_rows` holds."""
    cdef const MatrixLayout* other = pairing.layout
    cdef const double* weights = params.weights if params.weights == NULL else (
        params.weights + column
    )
    cdef double* y_buffer = buffer if layout.has_contiguous_rows else buffer + count * width
    cdef RowVectorGroup row_group
    cdef Py_ssize_t lane, i
    if not layout.has_contiguous_rows:
        copy_rows(layout, row, count, column, width, buffer)
    if not other.has_contiguous_rows:
        copy_rows(other, pairing.row, count if pairing.step else 1, column, width, y_buffer)
    for lane in range(LANES):
        i = min(lane, count - 1)
        row_group.x[lane] = buffer + i * width
        if layout.has_contiguous_rows:
            row_group.x[lane] = get_row_pointer(layout, row + i) + column
        row_group.y[lane] = y_buffer + i * pairing.step * width
        if other.has_contiguous_rows:
            row_group.y[lane] = get_row_pointer(other, get_paired_row(pairing, i)) + column
    if 2 * count <= LANES:
        for i in range(count):
            sums[i] = sum_recursive(row_group.x[i], row_group.y[i], weights, width)
    else:
        sum_long_row_group(
            pairing.step == 0 and pairing.row_indices == NULL, &row_group, weights, 0, width, sums
        )
