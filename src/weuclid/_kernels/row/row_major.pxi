# The pairwise summation of squared_sum.pxi for a batch of row-major rows. LANES rows are summed
# together with lanes along columns, and their accumulators are transposed for the final additions.

cdef inline void sum_short_rows(
    SumMode mode, bint has_shared_y, StridedView block, Py_ssize_t count, StridedView y_block,
    const double* residuals, const double* w, const double* skip_w, Py_ssize_t width, double* sums,
    double* present_weights
) noexcept nogil:
    """`sum_row` for rows of up to MAX_SHORT_ROW_COLUMNS columns, with lanes along rows."""
    cdef double[2][MAX_SHORT_ROW_COLUMNS * LANES] padding_buffer
    cdef f64x total, weight, xs, ys, ws
    cdef Py_ssize_t v, j
    cdef StridedView y_rows = y_block
    cdef StridedView rows
    for v in range(ceil_div(count, LANES)):
        rows = view_lane_rows(block, v * LANES, count, width, padding_buffer[0])
        if not has_shared_y:
            y_rows = view_lane_rows(y_block, v * LANES, count, width, padding_buffer[1])
        total = weight = f64_splat(0)
        for j in range(width):
            prefetch(rows.data + SHORT_ROW_PREFETCH_GROUPS * LANES * rows.row_stride + LANES * j)
            xs = load_lane_column(rows, j)
            ws = f64_splat(w[j])
            ys = f64_splat(y_rows.data[j]) if has_shared_y else load_lane_column(y_rows, j)
            total = f64_add(total, compute_terms(mode, xs, ys, f64_splat(residuals[j]), ws))
            weight = f64_add(weight, f64_where_present(f64_splat(skip_w[j]), xs, ys))
        f64_store(sums + v * LANES, total)
        if mode == SKIP_MISSING:
            f64_store(present_weights + v * LANES, weight)


cdef struct RowVectorGroup:  # LANES rows of X, their rows of Y and the residual differences
    const double* x[LANES]
    const double* y[LANES]
    const double* residuals[LANES]
    Py_ssize_t prefetch_distance  # in elements, to the rows of a later group


cdef inline f64x sum_octets(f64x* sums) noexcept nogil:
    """`sum_octet` for each of LANES rows, from accumulators laid out as [vector][row]."""
    cdef int v
    for v in range(OCTET_VECTORS):
        f64_transpose(sums + v * LANES)
    return f64_add(
        f64_add(f64_add(sums[0], sums[1]), f64_add(sums[2], sums[3])),
        f64_add(f64_add(sums[4], sums[5]), f64_add(sums[6], sums[7]))
    )


cdef inline void accumulate_group_terms(
    SumMode mode, bint has_shared_y, const RowVectorGroup* row_group, const double* w,
    const double* skip_w, Py_ssize_t j, Py_ssize_t count, bint is_first, bint starts_line,
    f64x* sums, f64x* weights
) noexcept nogil:
    """Add the terms of `count` columns from `j` to one vector per row.

    `starts_line` is set once per cache line of the rows, to prefetch.
    """
    cdef f64x ws = f64_load_first(w + j, count)
    cdef f64x residuals = ws
    cdef f64x xs, ys, term
    cdef f64x skip_ws = f64_load_first(skip_w + j, count) if mode == SKIP_MISSING else ws
    cdef int r
    for r in range(LANES):
        if r == 0 or not has_shared_y:
            ys = f64_load_first(row_group.y[r] + j, count)
            if mode != FLOAT64_ONLY:
                residuals = f64_load_first(row_group.residuals[r] + j, count)
        xs = f64_load_first(row_group.x[r] + j, count)
        if starts_line:
            prefetch(row_group.x[r] + j + row_group.prefetch_distance)
        term = compute_terms(mode, xs, ys, residuals, ws)
        sums[r] = term if is_first else f64_add(sums[r], term)
        if mode == SKIP_MISSING:
            term = f64_where_present(skip_ws, xs, ys)
            weights[r] = term if is_first else f64_add(weights[r], term)


cdef inline void sum_row_group(
    SumMode mode, bint has_shared_y, const RowVectorGroup* row_group, const double* w,
    const double* skip_w, Py_ssize_t width, double* out, double* present_weights
) noexcept nogil:
    """`sum_row` for LANES rows; with `has_shared_y`, each is paired with row_group.y[0]."""
    cdef f64x[8] sums, weights
    cdef f64x total = f64_splat(0)
    cdef f64x weight = total
    cdef Py_ssize_t j = width & ~7
    cdef Py_ssize_t octet
    cdef int v
    if width >= 8:
        for v in range(8):
            sums[v] = weights[v] = total
        for octet in range(width >> 3):
            for v in range(OCTET_VECTORS):
                accumulate_group_terms(
                    mode, has_shared_y, row_group, w, skip_w, octet * 8 + v * LANES, LANES, False,
                    v == 0, sums + v * LANES, weights + v * LANES
                )
        total = sum_octets(sums)
        if mode == SKIP_MISSING:
            weight = sum_octets(weights)
    while j < width:
        accumulate_group_terms(
            mode, has_shared_y, row_group, w, skip_w, j, min(width - j, <Py_ssize_t>LANES), True,
            True, sums, weights
        )
        f64_transpose(sums)
        if mode == SKIP_MISSING:
            f64_transpose(weights)
        for v in range(LANES):
            total = f64_add(total, sums[v])
            if mode == SKIP_MISSING:
                weight = f64_add(weight, weights[v])
        j += LANES
    f64_store(out, total)
    if mode == SKIP_MISSING:
        f64_store(present_weights, weight)


cdef inline void load_paired_row(
    SumMode mode, const MatrixLayout* layout, Py_ssize_t row, const MatrixLayout* other,
    Py_ssize_t other_row, Py_ssize_t column, Py_ssize_t width, RowBuffer* row_buffer,
    const double** y, const double** residuals
) noexcept nogil:
    """Set y[0] to a block of a row of Y, and residuals[0] to the residual differences or ZEROS."""
    y[0] = load_rows(other, other_row, 1, column, width, row_buffer.y).data
    residuals[0] = NULL
    if mode != FLOAT64_ONLY:
        residuals[0] = subtract_residuals(
            layout, row, other, other_row, column, width, row_buffer.residuals
        )
    if residuals[0] == NULL:
        residuals[0] = ZEROS


cdef inline void gather_paired_rows(
    const MatrixLayout* centers, const Py_ssize_t* row_indices, Py_ssize_t last_lane,
    Py_ssize_t column, RowVectorGroup* row_group
) noexcept nogil:
    """`load_paired_row` for a group of rows when Y is a native float64 array.

    Lanes after `last_lane` repeat it.
    """
    cdef const double* values = get_row_pointer(centers, 0) + column
    cdef const double* residuals = ZEROS
    cdef Py_ssize_t row_index, r
    if centers.residuals != NULL:
        residuals = centers.residuals + column
    for r in range(LANES):
        row_index = max(row_indices[0], 0)
        row_group.y[r] = values + row_index * (centers.chunks.stride >> 3)
        row_group.residuals[r] = residuals + row_index * centers.residual_stride
        row_indices += r < last_lane


cdef inline bint exceeds_cache(const MatrixLayout* centers) noexcept nogil:
    """Whether rows of `centers` that are read in random order should be prefetched."""
    return centers.row_count * centers.column_count > MAX_CACHED_CENTER_ELEMENTS


cdef inline void prefetch_row(
    const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t column, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(ceil_div(width, 8)):
        prefetch(get_row_pointer(layout, row) + column + 8 * line)
        if layout.residuals != NULL:
            prefetch(layout.residuals + row * layout.residual_stride + column + 8 * line)


cdef inline void sum_block_row_major(
    SumMode mode, const MetricParams* params, const MatrixLayout* layout, Py_ssize_t row,
    Py_ssize_t count, const RowPairing* pairing, Py_ssize_t column, Py_ssize_t width,
    RowKernelBuffers buffers, double* sums, double* present_weights
) noexcept nogil:
    """Sum one block of `count` rows into `sums`, which is written in whole vectors."""
    cdef RowVectorGroup row_group
    cdef const double* w = get_weights(params, column)
    cdef const double* skip_w = get_skip_weights(params, column)
    cdef MatrixLayout y_layout = pairing.layout[0]  # a copy, which the stores below cannot alias
    cdef const MatrixLayout* other = &y_layout
    cdef bint has_y_per_row = (
        pairing.step != 0 or pairing.row_indices != NULL or layout.has_large_int64
        or layout.residuals != NULL
    )
    cdef bint is_y_in_place = (
        other.is_native_float64 and other.has_contiguous_rows and not layout.has_large_int64
        and layout.residuals == NULL
    )
    cdef bint is_row_aligned = is_y_in_place and pairing.step == 1 and other.residuals == NULL
    cdef bint has_short_rows = (
        width <= MAX_SHORT_ROW_COLUMNS and count > 1 and (is_row_aligned or not has_y_per_row)
    )
    cdef bint is_x_gathered = (
        layout.has_contiguous_rows and not layout.is_native_float64 and not has_short_rows
    )
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t step = count
    cdef Py_ssize_t stop, i, later_row, last_lane
    cdef int r
    cdef StridedView x = StridedView(NULL, 0, 0)
    if not has_y_per_row:
        load_paired_row(
            mode, layout, row, other, pairing.row, column, width, buffers.row_buffers, row_group.y,
            row_group.residuals
        )
    if step * width > buffers.capacity:
        step = buffers.capacity // width // LANES * LANES
    while start < count:
        stop = min(start + step, count)
        if not is_x_gathered:
            x = load_rows(layout, row + start, stop - start, column, width, buffers.block)
        if has_short_rows and has_y_per_row:
            sum_short_rows(
                mode, False, x, stop - start, view_chunk(other.chunks, pairing.row + start, column),
                ZEROS, w, skip_w, width, sums + start, present_weights + start
            )
        elif has_short_rows:
            sum_short_rows(
                mode, True, x, stop - start, StridedView(row_group.y[0], 0, 1),
                row_group.residuals[0], w, skip_w, width, sums + start, present_weights + start
            )
        row_group.prefetch_distance = (
            PAIRWISE_BLOCK_SIZE if layout.column_count > PAIRWISE_BLOCK_SIZE
            else ROW_PREFETCH_GROUPS * LANES * x.row_stride
        )
        i = stop if has_short_rows else start
        while i < stop:
            last_lane = min(stop - i, <Py_ssize_t>LANES) - 1
            if is_x_gathered:
                for r in range(LANES):
                    row_group.x[r] = get_row_pointer(layout, row + i + min(r, last_lane)) + column
            else:
                row_group.x[0] = x.data + (i - start) * x.row_stride
                for r in range(1, LANES):
                    row_group.x[r] = row_group.x[r - 1] + (x.row_stride if r <= last_lane else 0)
            if is_y_in_place and pairing.row_indices != NULL:
                gather_paired_rows(other, pairing.row_indices + i, last_lane, column, &row_group)
                if exceeds_cache(other):
                    for later_row in range(
                        i + ROW_PREFETCH_GROUPS * LANES,
                        min(i + (ROW_PREFETCH_GROUPS + 1) * LANES, count)
                    ):
                        prefetch_row(other, get_paired_row(pairing, later_row), column, width)
            elif is_row_aligned:
                for r in range(LANES):
                    row_group.y[r] = (
                        get_row_pointer(other, pairing.row + i + min(r, last_lane)) + column
                    )
                    row_group.residuals[r] = ZEROS
            elif has_y_per_row:
                for r in range(last_lane + 1):
                    load_paired_row(
                        mode, layout, row + i + r, other, get_paired_row(pairing, i + r), column,
                        width, buffers.row_buffers + r, row_group.y + r, row_group.residuals + r
                    )
                for r in range(last_lane + 1, LANES):
                    row_group.y[r] = row_group.y[0]
                    row_group.residuals[r] = row_group.residuals[0]
            if last_lane == 0:
                sums[i] = sum_row(
                    mode, row_group.x[0], row_group.y[0], row_group.residuals[0], w, skip_w, width,
                    present_weights + i
                )
            elif has_y_per_row:
                sum_row_group(
                    mode, False, &row_group, w, skip_w, width, sums + i, present_weights + i
                )
            else:
                sum_row_group(
                    mode, True, &row_group, w, skip_w, width, sums + i, present_weights + i
                )
            i += LANES
        start = stop
