# The description of a blocked distance matrix, and the scratch layout of one block.
#
# A block pairs some rows of XA (the "row operand") with a range of rows of XB (the "column
# operand"). A strip is TILE_ROWS packed rows of XA, and a panel is one tile's width of XB.

cdef enum TileFormula:
    DOT_PRODUCT  # Na + Nb - 2 a . b on centered rows, checked against its error bound
    INTEGER_PRODUCT  # the same on int16 values, which is exact
    WEIGHTED_DIFFERENCE  # w (a - b) ** 2
    UNWEIGHTED_DIFFERENCE  # (a - b) ** 2
    PRESENT_DIFFERENCE  # WEIGHTED_DIFFERENCE, over the columns that both rows have
    PRESENT_WEIGHT  # the weight of those columns, as a product of presence flags

cdef enum OutputLayout:
    FULL
    MIRRORED  # the upper triangle, copied to the lower
    CONDENSED


cdef struct RowBlock:  # a range of `MatrixPlan.row_order` within one group
    Py_ssize_t start, count
    const double* center  # the group's pivot, one value per column


cdef struct TaskStatistics:
    Py_ssize_t recomputed_pairs, abandoned_blocks, integer_blocks


cdef struct MatrixPlan:
    MetricParams* params
    const MatrixLayout* a
    const MatrixLayout* b
    OutputBuffer out
    OutputLayout output_layout
    double pair_count
    bint has_integer_weights
    # The formulas that each block tries, in this order, before the float64 difference.
    bint use_integer_product, use_float32_dot_product, use_dot_product, use_float32_difference
    Py_ssize_t float32_accumulation_length
    Py_ssize_t block_rows, block_columns, row_block_count, column_block_count
    # Both are NULL unless XA is grouped. Row indices ascend within each block.
    const Py_ssize_t* row_order
    const RowBlock* row_blocks
    TaskStatistics* statistics  # optional, one per task


cdef struct RowClass:  # the non-finite values of one row; all zero for a finite row
    uint64_t infinity_mask  # bit `key % 64` for each infinity, where key = 2 * column + sign
    int32_t first_infinity_key
    bint has_nan


cdef struct PackedOperand:  # one input's share of a block
    MatrixLayout layout
    Py_ssize_t start, count  # rows of `layout`
    bint is_row_operand  # XA, whose packed values carry the weights
    char* panels
    double* norms
    double* bounds  # a dot product's sum must exceed the two operands' bounds together
    RowClass* classes


cdef struct PackedRowsTag:  # identifies the row operand that a thread's scratch holds
    Py_ssize_t row_block  # -1 for none
    TileFormula formula
    Py_ssize_t element_size


cdef struct BlockWorkspace:
    PackedRowsTag* tag
    PackedOperand rows, columns
    Py_ssize_t row_block
    Py_ssize_t* row_indices  # the XA row behind each row of the block
    Py_ssize_t* stored_row_indices  # the same, composed with XA's own row selection
    const double* pivot  # the center of a grouped block, else NULL
    Py_ssize_t row_panel_bytes
    double* center
    double* values
    double* residuals
    double* padding_buffer
    char* weights
    char* sums
    char* present_weights
    char* packed_norms
    char* packed_bounds
    DistanceWorkspace row_kernel  # only for inputs with residuals
    double underflow_threshold
    bint is_scanned, has_non_finite_rows
    Py_ssize_t recomputed_count  # by the current formula
    TaskStatistics statistics


cdef inline bint plan_has_residuals(const MatrixPlan* plan) noexcept nogil:
    return has_residuals(plan.a) or has_residuals(plan.b)


cdef inline Py_ssize_t get_load_batch_rows(const MatrixLayout* layout) noexcept nogil:
    return COLUMN_MAJOR_PACK_ROWS if layout.is_column_major else ROW_MAJOR_PACK_ROWS


cdef inline Py_ssize_t get_packed_element_size(const MatrixPlan* plan) noexcept nogil:
    """Bytes per packed value in the first formula that blocks try."""
    if plan.use_integer_product:
        return sizeof(int16_t)
    if plan.use_float32_dot_product or (plan.use_float32_difference and not plan.use_dot_product):
        return sizeof(float)
    return sizeof(double)


cdef inline void allocate_operand(
    PackedOperand* operand, char** scratch, Py_ssize_t row_count, Py_ssize_t panel_bytes
) noexcept nogil:
    operand.panels = <char*>arena_allocate(scratch, panel_bytes)
    operand.norms = <double*>arena_allocate(scratch, row_count * sizeof(double))
    operand.bounds = <double*>arena_allocate(scratch, row_count * sizeof(double))
    operand.classes = <RowClass*>arena_allocate(scratch, row_count * sizeof(RowClass))


cdef size_t allocate_block_workspace(
    const MatrixPlan* plan, BlockWorkspace* block, char* scratch
) noexcept nogil:
    """Point `block` into `scratch` and return the end address, which is the size for NULL."""
    cdef Py_ssize_t size = sizeof(double)
    cdef Py_ssize_t column_count = plan.a.column_count
    cdef Py_ssize_t depth = min(column_count, <Py_ssize_t>BLOCK_DEPTH)
    cdef Py_ssize_t loaded_depth = min(column_count, <Py_ssize_t>INTEGER_BLOCK_DEPTH)
    cdef Py_ssize_t rows = plan.block_rows
    cdef Py_ssize_t columns = plan.block_columns + MAX_PANEL_WIDTH
    cdef Py_ssize_t sum_bytes = rows * columns * size
    cdef Py_ssize_t batch_rows = max(get_load_batch_rows(plan.a), get_load_batch_rows(plan.b))
    cdef Py_ssize_t batch_bytes = (batch_rows + MAX_PANEL_WIDTH) * loaded_depth * size
    cdef Py_ssize_t cache_bytes = rows * round_up(column_count, 2) * get_packed_element_size(plan)
    block.row_panel_bytes = rows * depth * size
    if cache_bytes <= PACKED_ROWS_BYTES:
        block.row_panel_bytes = max(block.row_panel_bytes, cache_bytes)
    block.tag = <PackedRowsTag*>arena_allocate(&scratch, sizeof(PackedRowsTag))
    allocate_operand(&block.rows, &scratch, rows, block.row_panel_bytes)
    allocate_operand(&block.columns, &scratch, columns, columns * depth * size)
    block.row_indices = <Py_ssize_t*>arena_allocate(&scratch, rows * sizeof(Py_ssize_t))
    block.stored_row_indices = <Py_ssize_t*>arena_allocate(&scratch, rows * sizeof(Py_ssize_t))
    # One center value per column of the packed rows, at their smallest element size.
    block.center = <double*>arena_allocate(
        &scratch, min(column_count, block.row_panel_bytes // (rows * <Py_ssize_t>2)) * size
    )
    block.packed_norms = <char*>arena_allocate(&scratch, columns * size)
    block.packed_bounds = <char*>arena_allocate(&scratch, columns * size)
    block.weights = <char*>arena_allocate(&scratch, depth * size)
    block.padding_buffer = <double*>arena_allocate(&scratch, loaded_depth * LANES * size)
    block.values = <double*>arena_allocate(&scratch, batch_bytes)
    block.sums = <char*>arena_allocate(&scratch, sum_bytes if column_count > BLOCK_DEPTH else 0)
    block.present_weights = <char*>arena_allocate(
        &scratch, sum_bytes if plan.params.skip_missing else 0
    )
    if plan_has_residuals(plan):
        block.residuals = <double*>arena_allocate(&scratch, batch_bytes)
        block.row_kernel = allocate_distance_workspace(&scratch, plan.b)
    return <size_t>scratch


cdef inline MatrixLayout gather_layout_rows(
    const MatrixLayout* layout, const Py_ssize_t* indices, Py_ssize_t count,
    Py_ssize_t* stored_indices
) noexcept nogil:
    """A view of `count` rows. It refers to `stored_indices`, which may alias `indices`."""
    cdef MatrixLayout view = layout[0]
    cdef Py_ssize_t i
    for i in range(count):
        stored_indices[i] = (
            indices[i] if layout.row_indices == NULL else layout.row_indices[indices[i]]
        )
    view.row_count = count
    view.row_indices = stored_indices
    view.is_native_float64 = False
    return view


cdef inline Py_ssize_t get_first_column(const MatrixPlan* plan, Py_ssize_t row) noexcept nogil:
    """The first output column that is computed for XA's `row`."""
    return 0 if plan.output_layout == FULL else row + (plan.output_layout == CONDENSED)


cdef inline Py_ssize_t get_row_offset(const MatrixPlan* plan, Py_ssize_t row) noexcept nogil:
    """The output index of the pair (row, 0)."""
    if plan.output_layout == CONDENSED:
        return get_condensed_offset(plan.b.row_count, row)
    return row * plan.b.row_count


cdef inline double estimate_matrix_cycles(const MatrixPlan* plan) noexcept nogil:
    cdef double column_count = plan.a.column_count
    return (
        plan.pair_count * (column_count * DOT_PRODUCT_VECTOR_CYCLES / 4 + EPILOGUE_CYCLES)
        + (plan.a.row_count + plan.b.row_count) * column_count * PACK_CYCLES
    )


cdef double estimate_recompute_cycles(const MatrixPlan* plan) noexcept nogil:
    """Cycles that the row kernel takes for one isolated pair."""
    cdef double term_cycles = CONVERTED_TERM_CYCLES
    if plan.a.has_contiguous_rows and plan.b.has_contiguous_rows:
        return CONTIGUOUS_PAIR_CYCLES + CONTIGUOUS_TERM_CYCLES * plan.a.column_count
    if plan.a.chunk_offsets != NULL or plan.b.chunk_offsets != NULL:
        term_cycles = TABLE_TERM_CYCLES
    elif plan.a.is_column_major or plan.b.is_column_major:
        term_cycles = COLUMN_MAJOR_TERM_CYCLES
    return CONVERTED_PAIR_CYCLES + term_cycles * plan.a.column_count


cdef inline double estimate_dot_product_saving(
    const MatrixPlan* plan, Py_ssize_t lanes
) noexcept nogil:
    """Cycles per pair that the dot product saves over its fallback."""
    if plan_has_residuals(plan):
        return RESIDUAL_TERM_CYCLES * plan.a.column_count
    return DIFFERENCE_EXTRA_VECTOR_CYCLES * plan.a.column_count / lanes
