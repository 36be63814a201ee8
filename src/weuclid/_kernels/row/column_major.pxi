# The pairwise summation of squared_sum.pxi for a batch of column-major rows, with lanes along rows.

cdef inline void accumulate_column_terms(
    SumMode mode, const double* x, Py_ssize_t count, double y, double residual, double w,
    double skip_w, bint is_first, double* sums, double* present_weights,
    const double* prefetch_address
) noexcept nogil:
    """Add one column's terms to sums[:count], or with `is_first` store them, in whole vectors."""
    cdef f64x ys = f64_splat(y)
    cdef f64x residuals = f64_splat(residual)
    cdef f64x ws = f64_splat(w)
    cdef f64x xs, terms
    cdef double[LANES] padding_buffer
    cdef Py_ssize_t i = 0
    while i < count:
        if i + LANES <= count:
            xs = f64_load(x + i)
        else:
            xs = f64_splat(x[i]) if i + 1 == count else f64_load(
                view_lane_rows(StridedView(x, 1, 0), i, count, 1, padding_buffer).data
            )
        prefetch(prefetch_address + i)
        terms = compute_terms(mode, xs, ys, residuals, ws)
        f64_store(sums + i, terms if is_first else f64_add(f64_load(sums + i), terms))
        if mode == SKIP_MISSING:
            terms = f64_where_present(f64_splat(skip_w), xs, ys)
            f64_store(
                present_weights + i,
                terms if is_first else f64_add(f64_load(present_weights + i), terms)
            )
        i += LANES


cdef inline void sum_block_column_major(
    SumMode mode, const MetricParams* params, const MatrixLayout* layout, Py_ssize_t row,
    Py_ssize_t count, const RowPairing* pairing, Py_ssize_t column, Py_ssize_t width,
    RowKernelBuffers buffers, double* sums, double* present_weights
) noexcept nogil:
    """Sum one block of `count` rows against one row of Y.

    Each of the eight accumulators of `sum_row` is an array here. They are computed one after
    another and merged like a binary counter, which gives the same tree with a stack of four.
    """
    cdef double[PAIRWISE_BLOCK_SIZE] y_buffer, residual_buffer
    cdef const double* y = load_rows(pairing.layout, pairing.row, 1, column, width, y_buffer).data
    cdef const double* residuals = load_residual(
        pairing.layout, pairing.row, column, width, residual_buffer
    )
    cdef const double* w = get_weights(params, column)
    cdef const double* skip_w = get_skip_weights(params, column)
    cdef const double* x
    cdef const double* prefetch_address
    cdef Py_ssize_t octet_count = width >> 3
    cdef Py_ssize_t accumulator = 0
    cdef Py_ssize_t level = 0
    cdef Py_ssize_t j = 0
    cdef Py_ssize_t position, next_column, carries, frame
    cdef double* stack_sums[4]
    cdef double* stack_weights[4]
    stack_sums[0] = sums
    stack_weights[0] = present_weights
    for frame in range(1, 4):
        stack_sums[frame] = buffers.block + (2 * frame - 1) * MAX_BATCH_ROWS
        stack_weights[frame] = stack_sums[frame] + MAX_BATCH_ROWS
    if residuals == NULL:
        residuals = ZEROS
    for position in range(width):
        if position >= 8 * octet_count:
            level = 0
            next_column = j + 1
        else:
            next_column = (
                j + 8 if j + 8 < 8 * octet_count
                else (accumulator + 1 if accumulator < 7 else position + 1)
            )
        x = load_column(layout, row, count, column + j, buffers.block)
        if next_column < width:
            prefetch_address = get_column_pointer(layout, row, count, column + next_column)
        else:
            prefetch_address = get_column_pointer(layout, row + count, count, column)
        accumulate_column_terms(
            mode, x, count, y[j], residuals[j], w[j], skip_w[j],
            j == 0 or (j < 8 and octet_count > 0), stack_sums[level], stack_weights[level],
            x if prefetch_address == NULL else prefetch_address
        )
        j = next_column
        if position + 1 == (accumulator + 1) * octet_count and accumulator < 8:
            carries = accumulator
            while carries & 1:
                add_in_place(stack_sums[level - 1], stack_sums[level], count)
                if mode == SKIP_MISSING:
                    add_in_place(stack_weights[level - 1], stack_weights[level], count)
                carries >>= 1
                level -= 1
            accumulator += 1
            level += 1


cdef inline void sum_short_rows_by_group(
    SumMode mode, const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count,
    const RowPairing* pairing, const double* w, const double* skip_w, RowKernelBuffers buffers,
    double* sums, double* present_weights
) noexcept nogil:
    """`sum_short_rows` for column-major rows, each with its own row of Y.

    `count` is a multiple of LANES.
    """
    cdef const double* segments[MAX_SHORT_ROW_COLUMNS]
    cdef f64x[8] y_columns, residual_columns
    cdef f64x total, weight, xs
    cdef Py_ssize_t width = layout.column_count
    cdef Py_ssize_t vector_index, i, j
    cdef RowVectorGroup row_group
    cdef int v, r
    for j in range(width):
        segments[j] = load_column(layout, row, count, j, buffers.block + j * MAX_BATCH_ROWS)
    for v in range(8):
        y_columns[v] = residual_columns[v] = f64_splat(0)
    for vector_index in range(count // LANES):
        i = vector_index * LANES
        gather_paired_rows(pairing.layout, pairing.row_indices + i, LANES - 1, 0, &row_group)
        for v in range(OCTET_VECTORS):
            j = v * LANES
            if j < width:
                for r in range(LANES):
                    y_columns[j + r] = f64_load_first(
                        row_group.y[r] + j, min(width - j, <Py_ssize_t>LANES)
                    )
                    residual_columns[j + r] = f64_load_first(
                        row_group.residuals[r] + j, min(width - j, <Py_ssize_t>LANES)
                    )
                f64_transpose(y_columns + j)
                f64_transpose(residual_columns + j)
        total = weight = f64_splat(0)
        for v in range(MAX_SHORT_ROW_COLUMNS):
            if v < width:
                prefetch(segments[v] + i + COLUMN_PREFETCH_ROWS)
                xs = f64_load(segments[v] + i)
                total = f64_add(
                    total,
                    compute_terms(mode, xs, y_columns[v], residual_columns[v], f64_splat(w[v]))
                )
                weight = f64_add(weight, f64_where_present(f64_splat(skip_w[v]), xs, y_columns[v]))
        f64_store(sums + i, total)
        if mode == SKIP_MISSING:
            f64_store(present_weights + i, weight)
