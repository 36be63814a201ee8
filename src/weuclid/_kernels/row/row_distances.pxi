# The row kernel: the distance from each row of a batch to its paired row, in any layout. It
# recurses over the columns as in squared_sum.pxi, selects a loop for each block, and recomputes
# with scaled_distance.pxi each sum that may have overflowed or underflowed.

# Two values of underflow-free sources differ by at least 2**-149, whose square times a weight
# above this is a normal number.
cdef const double MIN_UNDERFLOW_FREE_WEIGHT = 1e-150


cdef inline void sum_block(
    SumMode mode, const MetricParams* params, const MatrixLayout* layout, Py_ssize_t row,
    Py_ssize_t count, const RowPairing* pairing, Py_ssize_t column, Py_ssize_t width,
    RowKernelBuffers buffers, double* sums, double* present_weights
) noexcept nogil:
    """Select the loop for one block of at most PAIRWISE_BLOCK_SIZE columns."""
    cdef const MatrixLayout* other = pairing.layout
    cdef bint is_column_major = (
        layout.is_column_major and count >= MIN_COLUMN_MAJOR_ROWS and pairing.step == 0
        and not layout.has_large_int64 and layout.residuals == NULL
    )
    if is_column_major and pairing.row_indices == NULL:
        sum_block_column_major(
            mode, params, layout, row, count, pairing, column, width, buffers, sums, present_weights
        )
    elif (
        is_column_major and layout.column_count <= MAX_SHORT_ROW_COLUMNS and count % LANES == 0
        and other.is_native_float64 and other.has_contiguous_rows and not exceeds_cache(other)
    ):
        sum_short_rows_by_group(
            mode, layout, row, count, pairing, get_weights(params, 0), get_skip_weights(params, 0),
            buffers, sums, present_weights
        )
    else:
        sum_block_row_major(
            mode, params, layout, row, count, pairing, column, width, buffers, sums, present_weights
        )


cdef void dispatch_sum_mode(
    const MetricParams* params, const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count,
    const RowPairing* pairing, Py_ssize_t column, Py_ssize_t width, RowKernelBuffers buffers,
    double* sums, double* present_weights
) noexcept nogil:
    """Sum one block. The stack frame is several kB, so this stays outside the recursion."""
    if width == 0:
        memset(sums, 0, count * sizeof(double))
        memset(present_weights, 0, count * sizeof(double))
    elif params.skip_missing:
        sum_block(
            SKIP_MISSING, params, layout, row, count, pairing, column, width, buffers, sums,
            present_weights
        )
    elif has_residuals(layout) or has_residuals(pairing.layout):
        sum_block(
            WITH_RESIDUAL, params, layout, row, count, pairing, column, width, buffers, sums,
            present_weights
        )
    else:
        sum_block(
            FLOAT64_ONLY, params, layout, row, count, pairing, column, width, buffers, sums,
            present_weights
        )


cdef void sum_halves(
    const MetricParams* params, const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count,
    const RowPairing* pairing, Py_ssize_t column, Py_ssize_t width, RowKernelBuffers buffers,
    double* sums, double* present_weights
) noexcept nogil:
    """One level of the pairwise summation of more than PAIRWISE_BLOCK_SIZE columns."""
    cdef Py_ssize_t half = get_pairwise_split(width)
    cdef Py_ssize_t frame_stride = count + LANES
    cdef double* second_sums = buffers.partial_sums
    if can_sum_long_rows(params, layout, count, pairing, width, buffers.capacity):
        sum_long_rows(params, layout, row, count, pairing, column, width, buffers.block, sums)
        return
    compute_squared_sums(
        params, layout, row, count, pairing, column, half, buffers, sums, present_weights
    )
    buffers.partial_sums += 2 * frame_stride
    compute_squared_sums(
        params, layout, row, count, pairing, column + half, width - half, buffers, second_sums,
        second_sums + frame_stride
    )
    add_in_place(sums, second_sums, count)
    if params.skip_missing:
        add_in_place(present_weights, second_sums + frame_stride, count)


cdef inline void compute_squared_sums(
    const MetricParams* params, const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count,
    const RowPairing* pairing, Py_ssize_t column, Py_ssize_t width, RowKernelBuffers buffers,
    double* sums, double* present_weights
) noexcept nogil:
    """Write the sums of `count` rows over `width` columns from `column`.

    With params.skip_missing, `present_weights` receives the sums of the present skip weights.
    """
    if width > PAIRWISE_BLOCK_SIZE:
        sum_halves(
            params, layout, row, count, pairing, column, width, buffers, sums, present_weights
        )
    else:
        dispatch_sum_mode(
            params, layout, row, count, pairing, column, width, buffers, sums, present_weights
        )


cdef inline double rescale_for_missing(
    const MetricParams* params, double total, double present_weight
) noexcept nogil:
    """Multiply `total` by weight_sum / present_weight; 0 if it needs `compute_scaled_distance`."""
    if present_weight == params.weight_sum:
        return total
    if params.has_extreme_skip_weights or not total > params.underflow_threshold:
        return 0
    return (
        total * (params.weight_sum * params.weight_sum_scale) / (
            present_weight * params.weight_sum_scale
        )
    )


cdef inline double get_underflow_threshold(
    const MetricParams* params, const MatrixLayout* layout, const MatrixLayout* other
) noexcept nogil:
    """Sums up to this may have lost digits to underflow; -1 where even zero is exact."""
    if (
        layout.is_underflow_free and other.is_underflow_free and not params.skip_missing
        and params.min_weight > MIN_UNDERFLOW_FREE_WEIGHT
    ):
        return -1
    return params.underflow_threshold


cdef inline double finalize_distance(
    MetricParams* params, double total, const MatrixLayout* layout, Py_ssize_t row,
    const MatrixLayout* other, Py_ssize_t other_row
) noexcept nogil:
    """Turn a pair's sum into its distance, recomputing the pair if the sum is out of range."""
    if not get_underflow_threshold(params, layout, other) < total < math.INFINITY:
        if total == 0 and can_sum_contiguous(params, layout, other) and are_equal(
            get_row_pointer(layout, row), get_row_pointer(other, other_row), layout.column_count
        ):
            return 0
        return compute_scaled_distance(params, layout, row, other, other_row)
    return total if params.squared else math.sqrt(total)


cdef double compute_pair_sum(
    const MetricParams* params, const MatrixLayout* layout, Py_ssize_t row,
    const MatrixLayout* other, Py_ssize_t other_row
) noexcept nogil:
    """The sum of one pair for `finalize_distance`, using only stack buffers."""
    cdef double[PAIRWISE_BLOCK_SIZE] block
    cdef RowBuffer row_buffer
    cdef double[MAX_RECURSION_DEPTH * 2 * (1 + LANES)] partial_sums
    cdef RowPairing pairing = RowPairing(other, other_row, 0, NULL)
    cdef double total = 0
    cdef double present_weight = 0
    if can_sum_contiguous(params, layout, other):
        return sum_contiguous(
            get_row_pointer(layout, row), get_row_pointer(other, other_row), params.weights,
            layout.column_count
        )
    compute_squared_sums(
        params, layout, row, 1, &pairing, 0, layout.column_count,
        RowKernelBuffers(&block[0], PAIRWISE_BLOCK_SIZE, &partial_sums[0], &row_buffer), &total,
        &present_weight
    )
    return rescale_for_missing(params, total, present_weight) if params.skip_missing else total


cdef inline double compute_pair_distance(
    MetricParams* params, const MatrixLayout* layout, Py_ssize_t row, const MatrixLayout* other,
    Py_ssize_t other_row
) noexcept nogil:
    return finalize_distance(
        params, compute_pair_sum(params, layout, row, other, other_row), layout, row, other,
        other_row
    )


cdef inline RowKernelBuffers allocate_row_kernel_buffers(
    char** scratch, const MatrixLayout* layout
) noexcept nogil:
    """Reserve the scratch for batches of up to MAX_BATCH_ROWS rows of `layout`."""
    cdef RowKernelBuffers buffers
    cdef Py_ssize_t level_count = 2
    cdef Py_ssize_t width = layout.column_count
    while width > PAIRWISE_BLOCK_SIZE:
        level_count += 1
        width = width // 2 + 8
    buffers.capacity = (
        min(
            MAX_BATCH_ROWS * max(width, 8), <Py_ssize_t>TRANSPOSE_BUFFER_ELEMENTS
        ) if layout.is_column_major
        else <Py_ssize_t>ROW_BUFFER_ELEMENTS
    )
    buffers.block = <double*>arena_allocate(scratch, buffers.capacity * sizeof(double))
    buffers.partial_sums = <double*>arena_allocate(
        scratch, level_count * 2 * (MAX_BATCH_ROWS + LANES) * sizeof(double)
    )
    buffers.row_buffers = <RowBuffer*>arena_allocate(scratch, LANES * sizeof(RowBuffer))
    return buffers


cdef void compute_batch_distances(
    MetricParams* params, const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count,
    const RowPairing* pairing, RowKernelBuffers buffers, double* out
) noexcept nogil:
    """Write the distances of `count` <= MAX_BATCH_ROWS rows to `out`, in whole vectors."""
    cdef double* present_weights = buffers.partial_sums
    cdef f64x lower_bound = f64_splat(get_underflow_threshold(params, layout, pairing.layout))
    cdef f64x upper_bound = f64_splat(math.INFINITY)
    cdef f64x sums
    cdef double[LANES] original_sums
    cdef uint64_t recheck_mask
    cdef Py_ssize_t i = 0
    cdef Py_ssize_t j
    cdef Py_ssize_t step = (
        LANES if layout.column_count > PAIRWISE_BLOCK_SIZE and not layout.is_column_major
        else MAX_BATCH_ROWS
    )
    cdef RowPairing step_pairing = pairing[0]
    buffers.partial_sums += MAX_BATCH_ROWS + LANES
    while i < count:  # long rows are summed LANES at a time, to read them in memory order
        step_pairing.row = pairing.row + i * pairing.step
        if pairing.row_indices != NULL:
            step_pairing.row_indices = pairing.row_indices + i
        compute_squared_sums(
            params, layout, row + i, min(step, count - i), &step_pairing, 0, layout.column_count,
            buffers, out + i, present_weights + i
        )
        i += step
    if params.skip_missing:
        for j in range(count):
            out[j] = rescale_for_missing(params, out[j], present_weights[j])
    i = 0
    while i < count:
        sums = f64_load(out + i)
        f64_store(out + i, sums if params.squared else f64_sqrt(sums))
        recheck_mask = ~(compare_less(lower_bound, sums) & compare_less(sums, upper_bound))
        recheck_mask &= (1 << min(count - i, <Py_ssize_t>LANES)) - 1
        if recheck_mask:
            f64_store(original_sums, sums)
        while recheck_mask:
            j = i + find_lowest_bit(recheck_mask)
            recheck_mask &= recheck_mask - 1
            out[j] = finalize_distance(
                params, original_sums[j - i], layout, row + j, pairing.layout,
                get_paired_row(pairing, j)
            )
        i += LANES


cdef inline bint should_cache_rows(
    const MatrixLayout* layout, Py_ssize_t y_row_count
) noexcept nogil:
    """Whether rows that are each read for `y_row_count` rows of Y should be converted first."""
    if layout.is_column_major:
        return layout.column_count > MAX_UNCACHED_COLUMNS and y_row_count > (
            MAX_UNCACHED_READS if layout.row_count >= MIN_UNCACHED_ROWS else 1
        )
    return y_row_count > 1 and not layout.has_contiguous_rows


cdef inline Py_ssize_t choose_batch_rows(
    const MatrixLayout* layout, Py_ssize_t y_row_count
) noexcept nogil:
    """Rows per batch, such that a batch stays in cache for all `y_row_count` rows of Y."""
    cdef Py_ssize_t max_elements = (
        REUSED_BATCH_ELEMENTS if y_row_count > 1 else STREAMED_BATCH_ELEMENTS
    )
    if layout.is_column_major:
        max_elements = (
            CACHED_BATCH_ELEMENTS if should_cache_rows(layout, y_row_count)
            else COLUMN_MAJOR_BATCH_ELEMENTS
        )
    return max(
        1,
        min(
            <Py_ssize_t>MAX_BATCH_ROWS,
            max_elements // max(layout.column_count, 1) // LANES * LANES or (
                LANES if layout.column_count < STREAMED_BATCH_ELEMENTS else 1
            )
        )
    )


cdef struct DistanceWorkspace:  # the scratch of `compute_batch_distances`
    RowKernelBuffers buffers
    double* distances  # MAX_BATCH_ROWS elements


cdef inline DistanceWorkspace allocate_distance_workspace(
    char** scratch, const MatrixLayout* layout
) noexcept nogil:
    cdef double* distances = <double*>arena_allocate(scratch, MAX_BATCH_ROWS * sizeof(double))
    return DistanceWorkspace(allocate_row_kernel_buffers(scratch, layout), distances)
