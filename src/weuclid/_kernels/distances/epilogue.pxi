# The tile epilogue: turns sums into distances, stores them, and recomputes with the row kernel the
# pairs that fail their check. `i` and `j` index the block's rows and columns.

cdef struct OutputRows:  # the destination of one strip
    Py_ssize_t i, row_count
    char* targets[TILE_ROWS]  # at the block's first column
    Py_ssize_t starts[TILE_ROWS]  # the first block column that each row needs; ascending
    bint squared, is_float32


cdef inline OutputRows get_output_rows(
    const MatrixPlan* plan, const BlockWorkspace* block, Py_ssize_t i
) noexcept nogil:
    cdef OutputRows strip
    cdef Py_ssize_t size = sizeof(float) if plan.out.is_float32 else sizeof(double)
    cdef Py_ssize_t r, row
    strip.i = i
    strip.row_count = min(<Py_ssize_t>TILE_ROWS, block.rows.count - i)
    strip.squared = plan.params.squared
    strip.is_float32 = plan.out.is_float32
    for r in range(TILE_ROWS):
        row = block.row_indices[i + min(r, strip.row_count - 1)]
        strip.starts[r] = get_first_column(plan, row) - block.columns.start
        strip.targets[r] = plan.out.data + (get_row_offset(plan, row) + block.columns.start) * size
    return strip


cdef inline void store_tile_distances(
    vec sums, bint squared, bint is_float32, char* target, Py_ssize_t index
) noexcept nogil:
    if not squared:
        sums = vector_sqrt(sums)
    if vec is f32x:
        f32_store(<float*>target + index, sums)
    elif is_float32:
        f64_store_f32(<float*>target + index, sums)
    else:
        f64_store(<double*>target + index, sums)


cdef inline void copy_partial_tile_row(
    const OutputRows* strip, Py_ssize_t r, Py_ssize_t j, Py_ssize_t start, Py_ssize_t stop,
    const char* distances
) noexcept nogil:
    """Copy elements [start, stop) of the tile row at column `j` to the output."""
    cdef Py_ssize_t size = sizeof(float) if strip.is_float32 else sizeof(double)
    memcpy(strip.targets[r] + (j + start) * size, distances + start * size, (stop - start) * size)


cdef struct TileChecks:  # a local copy of the inputs of the checks, which no store can alias
    const double* row_norms  # from the strip's first row
    const double* row_bounds
    const char* column_norms  # from the tile's first column
    const char* column_bounds
    double underflow_threshold
    bint squared, is_float32


cdef inline uint64_t finalize_tile_row(
    TileFormula formula, const MetricParams* params, const TileChecks* checks, const vec* tile,
    const vec* present_weights, int vector_count, Py_ssize_t r, char* target
) noexcept nogil:
    """Store row `r` of a tile as distances, and return a bit for each that failed its check."""
    cdef Py_ssize_t lanes = get_lane_count(tile)
    cdef uint64_t flags = 0, bits
    cdef vec value, norm, bound
    cdef int v
    if formula == DOT_PRODUCT:
        norm = splat(tile, checks.row_norms[r])
        bound = splat(tile, checks.row_bounds[r])
    else:
        norm = splat(tile, DBL_MAX if vec is f64x else FLT_MAX)
        bound = splat(tile, checks.underflow_threshold)
    for v in range(vector_count):
        value = tile[r * TILE_VECTORS + v]
        if formula == DOT_PRODUCT:  # the bits mark the pairs that pass, so that NaN fails
            value = add(value, add(norm, (<const vec*>checks.column_norms)[v]))
            bits = compare_less(add(bound, (<const vec*>checks.column_bounds)[v]), value)
        else:
            bits = compare_less(value, bound)
            if vec is f64x:
                if formula == PRESENT_DIFFERENCE:
                    value = f64_div(
                        f64_mul(value, f64_splat(params.weight_sum * params.weight_sum_scale)),
                        f64_mul(
                            present_weights[r * TILE_VECTORS + v],
                            f64_splat(params.weight_sum_scale)
                        )
                    )
            bits |= compare_less(norm, value)
        flags |= bits << v * lanes
        store_tile_distances(value, checks.squared, checks.is_float32, target, v * lanes)
    return flags ^ ((1ULL << vector_count * lanes) - 1) if formula == DOT_PRODUCT else flags


cdef void recompute_failed_pairs(
    const MatrixPlan* plan, BlockWorkspace* block, Py_ssize_t i, Py_ssize_t j,
    const uint64_t* failed
) noexcept nogil:
    """Overwrite the pairs of the tile at (i, j) whose bits are set in `failed`, a mask per row."""
    cdef OutputBuffer out = plan.out
    cdef bint has_classes = block.has_non_finite_rows
    cdef const RowClass* column_classes = block.columns.classes + j
    cdef Py_ssize_t first_column = block.columns.start + j
    cdef Py_ssize_t r, row, lane, offset
    cdef RowClass row_class
    cdef double distance
    cdef uint64_t bits, rows = 0
    for r in range(TILE_ROWS):
        rows |= <uint64_t>(failed[r] != 0) << r
    while rows:
        r = find_lowest_bit(rows)
        rows &= rows - 1
        row_class = block.rows.classes[i + r]
        if row_class.has_nan:  # the tile has stored NaN
            continue
        row = block.row_indices[i + r]
        offset = get_row_offset(plan, row) + first_column
        bits = failed[r]
        while bits:
            lane = find_lowest_bit(bits)
            bits &= bits - 1
            distance = 0
            if has_classes:
                distance = get_non_finite_distance(row_class, column_classes[lane])
            if distance == 0:
                distance = compute_pair_distance(
                    plan.params, plan.a, row, plan.b, first_column + lane
                )
                block.recomputed_count += 1
            store_output(out, offset + lane, distance)


cdef inline void finalize_tile(
    TileFormula formula, const MatrixPlan* plan, BlockWorkspace* block, const OutputRows* strip,
    const vec* tile, const vec* present_weights, int vector_count, Py_ssize_t j
) noexcept nogil:
    """Check and store the tile of a floating-point formula at column `j` of `strip`."""
    cdef vec[TILE_VECTORS] edge
    cdef Py_ssize_t width = TILE_VECTORS * get_lane_count(tile)
    cdef Py_ssize_t size = sizeof(float) if strip.is_float32 else sizeof(double)
    cdef Py_ssize_t packed_offset = j * (sizeof(double) if vec is f64x else sizeof(float))
    cdef Py_ssize_t stop = min(width, block.columns.count - j)
    cdef Py_ssize_t r, start
    cdef uint64_t[TILE_ROWS] failed
    cdef uint64_t any_failed = 0
    cdef TileChecks checks = TileChecks(
        block.rows.norms + strip.i, block.rows.bounds + strip.i, block.packed_norms + packed_offset,
        block.packed_bounds + packed_offset, block.underflow_threshold, strip.squared,
        strip.is_float32
    )
    if strip.row_count == TILE_ROWS and stop == width and strip.starts[TILE_ROWS - 1] <= j:
        for r in range(TILE_ROWS):
            failed[r] = finalize_tile_row(
                formula, plan.params, &checks, tile, present_weights, TILE_VECTORS, r,
                strip.targets[r] + j * size
            )
            any_failed |= failed[r]
    else:
        for r in range(TILE_ROWS):
            start = max(0, strip.starts[r] - j)
            failed[r] = 0
            if r < strip.row_count and start < stop:
                failed[r] = finalize_tile_row(
                    formula, plan.params, &checks, tile, present_weights, vector_count, r,
                    <char*>&edge[0]
                ) & ((1ULL << stop) - (1ULL << start))
                any_failed |= failed[r]
                copy_partial_tile_row(strip, r, j, start, stop, <char*>&edge[0])
    if any_failed:
        if not block.is_scanned:
            scan_block(plan, formula, block, DBL_EPSILON if vec is f64x else FLT_EPSILON)
        recompute_failed_pairs(plan, block, strip.i, j, failed)


cdef inline void flush_integer_tile(
    const int32_t* tile, bint accumulate, double* sums
) noexcept nogil:
    """Add a tile's int32 dot products to its float64 `sums`, or initialize them."""
    cdef f64x value
    cdef int v
    for v in range(TILE_ROWS * CODE_PANEL // LANES):
        value = f64_load_i32(tile + v * LANES)
        if accumulate:
            value = f64_add(value, f64_load(sums + v * LANES))
        f64_store(sums + v * LANES, value)


cdef inline void finalize_integer_tile(
    const BlockWorkspace* block, const OutputRows* strip, const int32_t* tile,
    const double* flushed_sums, Py_ssize_t j
) noexcept nogil:
    """Store Na + Nb - 2 a . b, which is exact. `flushed_sums` holds earlier chunks, or is NULL."""
    cdef double[CODE_PANEL] edge
    cdef Py_ssize_t stop = min(<Py_ssize_t>CODE_PANEL, block.columns.count - j)
    cdef const double* column_norms = block.columns.norms + j
    cdef bint squared = strip.squared
    cdef bint is_float32 = strip.is_float32
    cdef Py_ssize_t size = sizeof(float) if is_float32 else sizeof(double)
    cdef Py_ssize_t r, start
    cdef bint is_whole
    cdef char* target
    cdef f64x norm, value
    cdef int v
    for r in range(strip.row_count):
        start = max(0, strip.starts[r] - j)
        is_whole = start == 0 and stop == CODE_PANEL
        target = strip.targets[r] + j * size if is_whole else <char*>&edge[0]
        norm = f64_splat(block.rows.norms[strip.i + r])
        for v in range(CODE_PANEL // LANES):
            value = f64_load_i32(tile + r * CODE_PANEL + v * LANES)
            if flushed_sums != NULL:
                value = f64_add(value, f64_load(flushed_sums + r * CODE_PANEL + v * LANES))
            value = f64_fma(value, f64_splat(-2), f64_add(norm, f64_load(column_norms + v * LANES)))
            store_tile_distances(value, squared, is_float32, target, v * LANES)
        if not is_whole and start < stop:
            copy_partial_tile_row(strip, r, j, start, stop, target)
