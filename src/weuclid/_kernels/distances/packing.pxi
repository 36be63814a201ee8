# Packing, as in BLIS: copies a chunk of columns of each operand to [panel][column][row] order.
#
# The product formulas also subtract the block's center and accumulate each row's weighted squared
# norm. A thread keeps the packed row operand for its next task if all its chunks fit the scratch.

cdef enum:
    CENTER_SAMPLE_ROWS = 9  # the rows that `choose_center` reads

# Adding and subtracting this rounds a magnitude below 2**51 to an integer.
cdef double INTEGER_ROUNDING_ADDEND = 1.5 * 2.0 ** 52
# A center below this keeps every value within int16 of it in that range.
cdef double MAX_INTEGER_CENTER = 2.0 ** 50
cdef double MAX_INT16 = 32767
# Scales the smallest subnormal so that its square is nonzero.
cdef double FRACTION_SCALE = 1e300


cdef struct PackOptions:
    Py_ssize_t width  # rows per panel
    bint is_weighted  # this operand carries the product's weights
    const double* weights
    const double* center
    double* norms
    double* padding_buffer


cdef inline void pack_column(
    TileFormula formula, f64x value, Py_ssize_t k, const PackOptions* options, f64x* norm,
    vec* panels, Py_ssize_t offset
) noexcept nogil:
    """Store column `k` of LANES rows, whose column 0 is at element `offset` of `panels`."""
    cdef f64x weighted
    if formula == DOT_PRODUCT:
        value = f64_sub(value, f64_splat(options.center[k]))
        weighted = f64_mul(value, f64_splat(options.weights[k]))
        norm[0] = f64_fma(weighted, value, norm[0])
        if options.is_weighted:
            value = f64_mul(weighted, f64_splat(-2))
    elif formula == PRESENT_WEIGHT:
        value = f64_where_present(
            f64_splat(options.weights[k] if options.is_weighted else 1), value, value
        )
    store_at(panels, offset + k * options.width, value)


cdef inline void pack_panels(
    TileFormula formula, StridedView batch, Py_ssize_t count, Py_ssize_t depth,
    PackOptions options, vec* panels
) noexcept nogil:
    """Pack `count` rows of `depth` columns. The last row is repeated to fill its panel."""
    cdef Py_ssize_t panel, v, k, row, offset
    cdef StridedView rows
    cdef f64x[LANES] square
    cdef f64x[2] norms
    cdef int j
    for panel in range(ceil_div(count, options.width)):
        for v in range(options.width // LANES):
            row = panel * options.width + v * LANES
            offset = panel * options.width * depth + v * LANES
            rows = view_lane_rows(batch, row, count, depth, options.padding_buffer)
            norms[0] = norms[1] = f64_splat(0)
            for k in range(depth // LANES):
                load_lane_square(rows, k * LANES, square)
                for j in range(LANES):
                    pack_column(
                        formula, square[j], k * LANES + j, &options, &norms[j & 1], panels, offset
                    )
            for k in range(depth - depth % LANES, depth):
                pack_column(formula, load_lane_column(rows, k), k, &options, norms, panels, offset)
            if formula == DOT_PRODUCT:
                f64_store(
                    options.norms + row,
                    f64_add(f64_load(options.norms + row), f64_add(norms[0], norms[1]))
                )


cdef inline f64x center_integer_column(
    f64x value, Py_ssize_t k, const PackOptions* options, f64x* norm, f64x* excess
) noexcept nogil:
    """The value to pack for column `k`. `excess` grows past any limit if it is not an int16."""
    cdef f64x addend = f64_splat(INTEGER_ROUNDING_ADDEND)
    cdef f64x fraction = f64_sub(f64_sub(f64_add(value, addend), addend), value)
    cdef f64x centered = f64_sub(value, f64_splat(options.center[k]))
    cdef f64x weighted = f64_mul(centered, f64_splat(options.weights[k]))
    norm[0] = f64_fma(weighted, centered, norm[0])
    fraction = f64_mul(fraction, f64_splat(FRACTION_SCALE))
    excess[0] = f64_max(excess[0], f64_mul(f64_mul(fraction, fraction), f64_splat(FRACTION_SCALE)))
    if not options.is_weighted:
        return centered  # bounded by its norm, because every weight is at least 1
    excess[0] = f64_max(excess[0], f64_mul(weighted, weighted))
    return weighted


cdef inline bint pack_integer_panels(
    StridedView batch, Py_ssize_t count, Py_ssize_t depth, PackOptions options, int32_t* panels
) noexcept nogil:
    """Pack rows as [panel][column pair][row] of int16 pairs, padded with a zero column.

    Return whether every value is an integer, and every packed value and the square root of every
    row's norm over these columns is at most MAX_INT16. By the Cauchy-Schwarz inequality, no
    partial sum of the dot product of two such rows overflows int32.
    """
    cdef Py_ssize_t panel, v, k, row
    cdef StridedView rows
    cdef int32_t* target
    cdef f64x[LANES] square
    cdef f64x[2] norms
    cdef f64x excess, norm, second
    cdef f64x limit = f64_splat(MAX_INT16 * MAX_INT16 + 1)
    cdef int j
    for panel in range(ceil_div(count, options.width)):
        for v in range(options.width // LANES):
            row = panel * options.width + v * LANES
            target = panels + panel * options.width * ceil_div(depth, 2) + v * LANES
            rows = view_lane_rows(batch, row, count, depth, options.padding_buffer)
            norms[0] = norms[1] = excess = f64_splat(0)
            for k in range(depth // LANES):
                load_lane_square(rows, k * LANES, square)
                for j in range(LANES):
                    square[j] = center_integer_column(
                        square[j], k * LANES + j, &options, &norms[j & 1], &excess
                    )
                for j in range(LANES // 2):
                    f64_store_pairs(target, square[2 * j], square[2 * j + 1])
                    target += options.width
            for k in range(depth - depth % LANES, depth, 2):
                square[0] = center_integer_column(
                    load_lane_column(rows, k), k, &options, norms, &excess
                )
                second = f64_splat(0)
                if k + 1 < depth:
                    second = center_integer_column(
                        load_lane_column(rows, k + 1), k + 1, &options, norms, &excess
                    )
                f64_store_pairs(target, square[0], second)
                target += options.width
            norm = f64_add(norms[0], norms[1])  # NaN or inf for a non-finite value
            if f64_less(norm, limit) & f64_less(excess, limit) != (1 << LANES) - 1:
                return False
            f64_store(options.norms + row, f64_add(f64_load(options.norms + row), norm))
    return True


cdef StridedView load_centered_with_residuals(
    const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count, Py_ssize_t column,
    Py_ssize_t depth, const double* center, const BlockWorkspace* block
) noexcept nogil:
    """Load (value - center) + residual, in column-major order.

    The subtraction is exact, or its result is far larger than the residual, so each element is
    within two roundings of its true difference from the center.
    """
    cdef double* values = block.values
    cdef double* residuals = block.residuals
    cdef Py_ssize_t i, k
    cdef double origin
    load_elements(layout, row, count, column, depth, values, 1, count, False)
    load_elements(layout, row, count, column, depth, residuals, 1, count, True)
    for k in range(depth):
        origin = center[k]
        for i in range(k * count, (k + 1) * count):
            values[i] = (values[i] - origin) + residuals[i]
    return StridedView(values, 1, count)


cdef void choose_finite_center(
    StridedView rows, Py_ssize_t count, Py_ssize_t depth, double* center
) noexcept nogil:
    """`choose_center`, with NaN and inf replaced by the column's first finite value, or by 0."""
    cdef Py_ssize_t i, k
    choose_center(rows, count, depth, center)
    for k in range(depth):
        i = 0
        while not math.isfinite(center[k]):
            center[k] = rows.data[i * rows.row_stride + k * rows.column_stride] if i < count else 0
            i += 1


cdef void set_block_center(
    BlockWorkspace* block, Py_ssize_t column, Py_ssize_t depth, double* center
) noexcept nogil:
    """Write `depth` coordinates of the block's center, each a value of its column or 0."""
    cdef Py_ssize_t[CENTER_SAMPLE_ROWS] indices
    cdef const PackedOperand* rows = &block.rows
    cdef MatrixLayout sample
    cdef Py_ssize_t i
    if block.pivot != NULL:
        memcpy(center, block.pivot + column, depth * sizeof(double))
    elif rows.layout.is_native_float64:
        choose_finite_center(
            view_chunk(rows.layout.chunks, rows.start, column), rows.count, depth, center
        )
    else:
        for i in range(CENTER_SAMPLE_ROWS):
            indices[i] = rows.start + i * rows.count // CENTER_SAMPLE_ROWS
        sample = gather_layout_rows(&rows.layout, indices, CENTER_SAMPLE_ROWS, indices)
        choose_finite_center(
            load_block(&sample, 0, CENTER_SAMPLE_ROWS, column, depth, block.values),
            CENTER_SAMPLE_ROWS, depth, center
        )


cdef struct PackedChunk:  # a range of columns, and the row operand's packed form of it
    Py_ssize_t column, depth
    Py_ssize_t row_bytes  # per packed row
    char* row_panels
    double* center


cdef bint pack_operand(
    vec* _like, const MatrixPlan* plan, TileFormula formula, const BlockWorkspace* block,
    const PackedOperand* operand, const PackedChunk* chunk
) noexcept nogil:
    """Pack one operand's chunk, a batch of rows at a time. False if INTEGER_PRODUCT cannot."""
    cdef const MatrixLayout* layout = &operand.layout
    cdef PackOptions options
    cdef StridedView batch
    cdef Py_ssize_t first = 0, count, batch_rows
    cdef char* panels = chunk.row_panels if operand.is_row_operand else operand.panels
    options.width = TILE_VECTORS * get_lane_count(_like)
    if operand.is_row_operand:
        options.width = TILE_ROWS
    elif formula == INTEGER_PRODUCT:
        options.width = CODE_PANEL
    options.is_weighted = operand.is_row_operand
    options.weights = get_weights(plan.params, chunk.column)
    if formula == PRESENT_WEIGHT:
        options.weights = get_skip_weights(plan.params, chunk.column)
    options.center = &ZEROS[0] if has_residuals(layout) else chunk.center
    options.padding_buffer = block.padding_buffer
    batch_rows = round_up(get_load_batch_rows(layout), options.width)
    if chunk.column == 0:
        memset(operand.norms, 0, round_up(operand.count, options.width) * sizeof(double))
    while first < operand.count:
        count = min(batch_rows, operand.count - first)
        options.norms = operand.norms + first
        if has_residuals(layout):
            batch = load_centered_with_residuals(
                layout, operand.start + first, count, chunk.column, chunk.depth, chunk.center, block
            )
        else:
            batch = load_block(
                layout, operand.start + first, count, chunk.column, chunk.depth, block.values
            )
        if formula == DOT_PRODUCT:
            pack_panels(DOT_PRODUCT, batch, count, chunk.depth, options, <vec*>panels)
        elif formula == INTEGER_PRODUCT:
            if vec is f64x:
                if not pack_integer_panels(batch, count, chunk.depth, options, <int32_t*>panels):
                    return False
        elif formula == PRESENT_WEIGHT:
            pack_panels(PRESENT_WEIGHT, batch, count, chunk.depth, options, <vec*>panels)
        else:
            pack_panels(WEIGHTED_DIFFERENCE, batch, count, chunk.depth, options, <vec*>panels)
        first += count
        panels += count * chunk.row_bytes
    return True


cdef inline bint are_integers_below(
    const double* values, Py_ssize_t count, double limit
) noexcept nogil:
    """Whether every value is an integer of magnitude below `limit`, which is at most 2**51."""
    cdef Py_ssize_t i
    for i in range(count):
        if not math.fabs(values[i]) < limit:
            return False
        if (values[i] + INTEGER_ROUNDING_ADDEND) - INTEGER_ROUNDING_ADDEND != values[i]:
            return False
    return True


cdef bint pack_chunk(
    vec* _like, const MatrixPlan* plan, TileFormula formula, BlockWorkspace* block,
    Py_ssize_t column, PackedChunk* chunk
) noexcept nogil:
    """Pack both operands from `column` on, and describe the result in `chunk`.

    Chunks must be packed in order. Return False if the values do not suit INTEGER_PRODUCT.
    """
    cdef bint is_integer = formula == INTEGER_PRODUCT
    cdef Py_ssize_t column_count = plan.a.column_count
    cdef Py_ssize_t size = sizeof(int16_t) if is_integer else sizeof(vec) // get_lane_count(_like)
    cdef Py_ssize_t max_depth = INTEGER_BLOCK_DEPTH if is_integer else BLOCK_DEPTH
    cdef PackedRowsTag* tag = block.tag
    cdef Py_ssize_t k
    cdef bint holds_all_chunks = (
        plan.block_rows * round_up(column_count, 1 + is_integer) * size <= block.row_panel_bytes
    )
    cdef Py_ssize_t held_columns = column if holds_all_chunks else 0
    cdef const double* weights = get_weights(plan.params, column)
    chunk.column = column
    chunk.depth = min(max_depth, column_count - column)
    chunk.row_bytes = round_up(chunk.depth, 1 + is_integer) * size
    chunk.row_panels = block.rows.panels + plan.block_rows * held_columns * size
    chunk.center = block.center + held_columns
    if tag.row_block != block.row_block or tag.formula != formula or tag.element_size != size:
        tag.row_block = -1
        if is_integer or formula == DOT_PRODUCT:
            set_block_center(block, column, chunk.depth, chunk.center)
        if is_integer and not are_integers_below(chunk.center, chunk.depth, MAX_INTEGER_CENTER):
            return False
        if not pack_operand(_like, plan, formula, block, &block.rows, chunk):
            return False
        if holds_all_chunks and column + chunk.depth == column_count:
            tag[0] = PackedRowsTag(block.row_block, formula, size)
    if formula == WEIGHTED_DIFFERENCE or formula == PRESENT_DIFFERENCE:
        for k in range(chunk.depth):
            store_output(OutputBuffer(block.weights, vec is f32x), k, weights[k])
    return pack_operand(_like, plan, formula, block, &block.columns, chunk)
