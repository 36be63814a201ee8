# Blocked matrix multiplication (Goto's algorithm) with a fused distance epilogue.
#
# Each task computes one block, with the first formula of the plan that suits its values. Blocks
# depend only on the shapes and values of the inputs, so results do not depend on the thread count.

cdef class BlockedMatrixJob(Job):
    """Task t computes row block t // column_block_count, column block t % column_block_count."""

    cdef const MatrixPlan* plan

    cdef void run_pending_tasks(self, ThreadContext* context) noexcept nogil:
        cdef BlockWorkspace block
        allocate_block_workspace(self.plan, &block, context.scratch)
        block.tag[0] = PackedRowsTag(-1, DOT_PRODUCT, 0)
        Job.run_pending_tasks(self, context)

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef const MatrixPlan* plan = self.plan
        cdef BlockWorkspace block
        allocate_block_workspace(plan, &block, context.scratch)
        if not locate_block(plan, task, &block):
            return
        block.statistics = TaskStatistics(0, 0, 0)
        compute_block(self, &block, context)
        if plan.output_layout == MIRRORED and plan.row_order == NULL:
            mirror_block(
                plan, IndexRange(block.rows.start, block.rows.start + block.rows.count),
                IndexRange(block.columns.start, block.columns.start + block.columns.count)
            )
        if plan.statistics != NULL:
            plan.statistics[task] = block.statistics


cdef bint locate_block(
    const MatrixPlan* plan, Py_ssize_t task, BlockWorkspace* block
) noexcept nogil:
    """Describe the operands of a task; False if its block lies below the diagonal."""
    cdef Py_ssize_t stop = (task % plan.column_block_count + 1) * plan.block_columns
    cdef const RowBlock* row_block
    cdef Py_ssize_t i
    block.row_block = task // plan.column_block_count
    if plan.row_order == NULL:
        block.pivot = NULL
        block.rows.layout = plan.a[0]
        block.rows.start = block.row_block * plan.block_rows
        block.rows.count = min(plan.block_rows, plan.a.row_count - block.rows.start)
        for i in range(block.rows.count):
            block.row_indices[i] = block.rows.start + i
    else:
        row_block = plan.row_blocks + block.row_block
        block.pivot = row_block.center
        block.rows.start = 0
        block.rows.count = row_block.count
        memcpy(
            block.row_indices, plan.row_order + row_block.start,
            row_block.count * sizeof(Py_ssize_t)
        )
        block.rows.layout = gather_layout_rows(
            plan.a, block.row_indices, row_block.count, block.stored_row_indices
        )
    block.rows.is_row_operand = True
    block.columns.is_row_operand = False
    block.columns.layout = plan.b[0]
    block.columns.start = max(
        stop - plan.block_columns, get_first_column(plan, block.row_indices[0])
    )
    block.columns.count = min(stop, plan.b.row_count) - block.columns.start
    return block.columns.count > 0


cdef void compute_block(
    BlockedMatrixJob job, BlockWorkspace* block, ThreadContext* context
) noexcept nogil:
    """Try the plan's formulas from the fastest to the most general."""
    cdef const MatrixPlan* plan = job.plan
    cdef TileFormula difference = (
        UNWEIGHTED_DIFFERENCE if plan.params.weights == NULL else WEIGHTED_DIFFERENCE
    )
    if plan.params.skip_missing:
        compute_float_block(<f64x*>NULL, job, PRESENT_WEIGHT, block, context)
        compute_float_block(<f64x*>NULL, job, PRESENT_DIFFERENCE, block, context)
    elif plan.use_integer_product and compute_integer_block(job, block, context):
        block.statistics.integer_blocks += 1
    elif plan.use_float32_dot_product and compute_float_block(
        <f32x*>NULL, job, DOT_PRODUCT, block, context
    ):
        return
    elif plan.use_dot_product and compute_float_block(
        <f64x*>NULL, job, DOT_PRODUCT, block, context
    ):
        return
    elif plan_has_residuals(plan):
        compute_block_by_rows(job, block, context)
    elif plan.use_float32_difference:
        compute_float_block(<f32x*>NULL, job, difference, block, context)
    else:
        compute_float_block(<f64x*>NULL, job, difference, block, context)


cdef inline double compute_row_budget(
    const MatrixPlan* plan, const BlockWorkspace* block, Py_ssize_t lanes
) noexcept nogil:
    """Recomputed pairs per block row above which restarting with the next formula is faster."""
    # Failures appear in the last chunk, when the earlier chunks are a sunk cost.
    cdef Py_ssize_t summed_columns = (plan.a.column_count - 1) // BLOCK_DEPTH * BLOCK_DEPTH
    cdef double restart_cycles = (
        estimate_dot_product_saving(plan, lanes)
        + DOT_PRODUCT_VECTOR_CYCLES * summed_columns / lanes
    )
    return restart_cycles / estimate_recompute_cycles(plan) * block.columns.count + 1


cdef bint compute_float_block(
    vec* _like, BlockedMatrixJob job, TileFormula formula, BlockWorkspace* block,
    ThreadContext* context
) noexcept nogil:
    """Write a block's distances; False if so many dot products fail that the block is abandoned."""
    cdef const MatrixPlan* plan = job.plan
    cdef vec[TILE_SIZE] local_tile
    cdef vec* tile = local_tile
    cdef vec* present_weights
    cdef Py_ssize_t column_count = plan.a.column_count
    cdef Py_ssize_t chunk_count = ceil_div(column_count, BLOCK_DEPTH)
    cdef Py_ssize_t lanes = get_lane_count(_like)
    cdef Py_ssize_t width = TILE_VECTORS * lanes
    cdef Py_ssize_t panel_count = ceil_div(block.columns.count, width)
    cdef Py_ssize_t run_length = BLOCK_DEPTH if vec is f64x else plan.float32_accumulation_length
    cdef double row_budget = compute_row_budget(plan, block, lanes)
    cdef Py_ssize_t chunk_index, strip_index, panel, i, j, tile_offset, budget
    cdef int vector_count
    cdef bint is_last
    cdef PackedChunk chunk
    cdef OutputRows strip
    block.underflow_threshold = (
        plan.params.underflow_threshold if vec is f64x
        else FLOAT32_UNDERFLOW_THRESHOLD * plan.params.max_weight
    )
    block.is_scanned = False
    block.has_non_finite_rows = False
    block.recomputed_count = 0
    if formula == PRESENT_DIFFERENCE:
        scan_block(plan, formula, block, DBL_EPSILON)
    for chunk_index in range(chunk_count):
        if chunk_index and not job.should_continue(context):
            break
        is_last = chunk_index == chunk_count - 1
        pack_chunk(_like, plan, formula, block, chunk_index * BLOCK_DEPTH, &chunk)
        if is_last and formula == DOT_PRODUCT:
            compute_error_bounds(_like, plan, block)
        for strip_index in range(ceil_div(block.rows.count, TILE_ROWS)):
            i = strip_index * TILE_ROWS
            strip = get_output_rows(plan, block, i)
            budget = <Py_ssize_t>(row_budget * (i + BUDGET_GRACE_ROWS)) + BUDGET_GRACE_PAIRS
            for panel in range(max(0, strip.starts[0]) // width, panel_count):
                j = panel * width
                tile_offset = (strip_index * panel_count + panel) * TILE_SIZE
                vector_count = ceil_div(min(width, block.columns.count - j), lanes)
                present_weights = <vec*>block.present_weights + tile_offset
                if formula == PRESENT_WEIGHT:
                    tile = present_weights
                elif chunk_count > 1:
                    tile = <vec*>block.sums + tile_offset
                compute_tile_sums(
                    formula, vector_count, <const vec*>(chunk.row_panels + i * chunk.row_bytes),
                    <const vec*>(block.columns.panels + j * chunk.row_bytes),
                    <const vec*>block.weights, chunk.depth, run_length, chunk_index > 0, tile
                )
                if not is_last or formula == PRESENT_WEIGHT:
                    continue
                if formula == DOT_PRODUCT:
                    finalize_tile(
                        DOT_PRODUCT, plan, block, &strip, tile, present_weights, vector_count, j
                    )
                    if block.recomputed_count > budget:
                        block.statistics.recomputed_pairs += block.recomputed_count
                        block.statistics.abandoned_blocks += 1
                        return False
                elif formula == PRESENT_DIFFERENCE:
                    finalize_tile(
                        PRESENT_DIFFERENCE, plan, block, &strip, tile, present_weights,
                        vector_count, j
                    )
                else:
                    finalize_tile(
                        WEIGHTED_DIFFERENCE, plan, block, &strip, tile, present_weights,
                        vector_count, j
                    )
            if block.recomputed_count * column_count > RECOMPUTED_TERMS_PER_POLL:
                if not job.should_continue(context):
                    break
    block.statistics.recomputed_pairs += block.recomputed_count
    return True


cdef bint compute_integer_block(
    BlockedMatrixJob job, BlockWorkspace* block, ThreadContext* context
) noexcept nogil:
    """Write a block's distances with the int16 tile; False if its values do not fit."""
    cdef const MatrixPlan* plan = job.plan
    cdef int32_t[TILE_ROWS * CODE_PANEL] tile
    cdef Py_ssize_t chunk_count = ceil_div(plan.a.column_count, INTEGER_BLOCK_DEPTH)
    cdef Py_ssize_t panel_count = ceil_div(block.columns.count, CODE_PANEL)
    cdef Py_ssize_t chunk_index, strip_index, panel, i, j
    cdef double* sums = NULL
    cdef PackedChunk chunk
    cdef OutputRows strip
    for chunk_index in range(chunk_count):
        if chunk_index and not job.should_continue(context):
            break
        if not pack_chunk(
            <f64x*>NULL, plan, INTEGER_PRODUCT, block, chunk_index * INTEGER_BLOCK_DEPTH, &chunk
        ):
            return False
        for strip_index in range(ceil_div(block.rows.count, TILE_ROWS)):
            i = strip_index * TILE_ROWS
            strip = get_output_rows(plan, block, i)
            for panel in range(max(0, strip.starts[0]) // CODE_PANEL, panel_count):
                j = panel * CODE_PANEL
                sum_integer_tile(
                    <const int32_t*>(chunk.row_panels + i * chunk.row_bytes),
                    <const int32_t*>(block.columns.panels + j * chunk.row_bytes),
                    ceil_div(chunk.depth, 2), tile
                )
                if chunk_count > 1:
                    sums = <double*>block.sums + (i * panel_count + panel * TILE_ROWS) * CODE_PANEL
                if chunk_index < chunk_count - 1:
                    flush_integer_tile(tile, chunk_index > 0, sums)
                else:
                    finalize_integer_tile(block, &strip, tile, sums, j)
    return True


cdef void compute_block_by_rows(
    BlockedMatrixJob job, BlockWorkspace* block, ThreadContext* context
) noexcept nogil:
    """Write a block's distances with the row kernel, which subtracts residuals."""
    cdef const MatrixPlan* plan = job.plan
    cdef Py_ssize_t stop = block.columns.start + block.columns.count
    cdef double* distances = block.row_kernel.distances
    cdef RowPairing pairing
    cdef Py_ssize_t i, j, row, start, count
    for i in range(block.rows.count):
        row = block.row_indices[i]
        pairing = RowPairing(plan.a, row, 0, NULL)
        start = max(block.columns.start, get_first_column(plan, row))
        while start < stop and job.should_continue(context):
            count = min(stop - start, choose_batch_rows(plan.b, 1))
            compute_batch_distances(
                plan.params, plan.b, start, count, &pairing, block.row_kernel.buffers, distances
            )
            for j in range(count):
                store_output(plan.out, get_row_offset(plan, row) + start + j, distances[j])
            start += count


cdef Py_ssize_t choose_task_target(const MatrixPlan* plan) noexcept:
    """The number of blocks to cut the whole rectangle into, if packing costs allow."""
    cdef double count = min(
        <double>TARGET_MATRIX_TASKS, estimate_matrix_cycles(plan) / MIN_MATRIX_TASK_CYCLES
    )
    if plan.output_layout != FULL:  # half of the blocks are empty
        count *= 2
    return max(1, <Py_ssize_t>count)


cdef Py_ssize_t get_cacheable_rows(const MatrixPlan* plan) noexcept:
    """The XA rows whose packed form a thread can keep across tasks."""
    if plan.params.skip_missing:  # its two formulas evict each other
        return 0
    return PACKED_ROWS_BYTES // (round_up(plan.a.column_count, 2) * get_packed_element_size(plan))


cdef void choose_row_blocks(MatrixPlan* plan) noexcept:
    """Set `block_rows` and `row_block_count` for XA in input order."""
    cdef Py_ssize_t column_count = plan.a.column_count
    cdef Py_ssize_t max_rows = (
        MEDIUM_BLOCK_ROWS if column_count < MEDIUM_COLUMNS else WIDE_BLOCK_ROWS
    )
    cdef Py_ssize_t cacheable_rows = get_cacheable_rows(plan) // TILE_ROWS * TILE_ROWS
    cdef Py_ssize_t min_row_blocks = ceil_div(
        min(choose_task_target(plan), <Py_ssize_t>MIN_MATRIX_TASKS),
        ceil_div(plan.b.row_count, MIN_BLOCK_COLUMNS)
    )
    if column_count < NARROW_COLUMNS and plan.b.row_count > L2_BLOCK_COLUMNS_FLOAT32:
        max_rows = NARROW_BLOCK_ROWS
    elif cacheable_rows < MIN_BLOCK_ROWS:
        max_rows = UNCACHED_BLOCK_ROWS
    else:
        max_rows = min(max_rows, cacheable_rows)
    max_rows = min(
        max_rows, max(<Py_ssize_t>MIN_BLOCK_ROWS, ceil_div(plan.a.row_count, min_row_blocks))
    )
    plan.block_rows = compute_block_size(plan.a.row_count, max_rows, TILE_ROWS)
    plan.row_block_count = ceil_div(plan.a.row_count, plan.block_rows)


cdef void choose_column_blocks(MatrixPlan* plan) noexcept:
    """Set `block_columns` and `column_block_count`, given the row blocks."""
    cdef Py_ssize_t step = CODE_PANEL if plan.use_integer_product else MAX_PANEL_WIDTH
    cdef Py_ssize_t max_columns = max(
        <Py_ssize_t>(
            L2_BLOCK_COLUMNS_FLOAT32 if plan.use_float32_dot_product else L2_BLOCK_COLUMNS
        ),
        min(<Py_ssize_t>MAX_OUTPUT_RUN, L2_BLOCK_ELEMENTS // plan.a.column_count)
    )
    cdef Py_ssize_t min_columns = MIN_BLOCK_COLUMNS
    cdef Py_ssize_t columns = (
        plan.b.row_count // ceil_div(choose_task_target(plan), plan.row_block_count)
    )
    if plan.b.is_column_major or plan.block_rows > get_cacheable_rows(plan):
        min_columns = L2_BLOCK_COLUMNS  # each task has a cost per column of the inputs
    if columns < plan.b.row_count:
        columns = columns // step * step
    columns = min(max_columns, max(min_columns, columns))
    plan.block_columns = compute_block_size(plan.b.row_count, columns, step)
    plan.column_block_count = ceil_div(plan.b.row_count, plan.block_columns)


cdef int run_blocked_matrix(const MatrixPlan* plan, progress) except -1:
    """Fill the output of a plan whose blocks have been chosen."""
    cdef BlockedMatrixJob job = BlockedMatrixJob.__new__(BlockedMatrixJob)
    cdef BlockWorkspace block
    job.plan = plan
    job.abort_flag = &plan.params.found_non_finite
    job.progress = progress
    job.execute(
        plan.row_block_count * plan.column_block_count,
        allocate_block_workspace(plan, &block, NULL), estimate_matrix_cycles(plan)
    )
    if plan.output_layout == MIRRORED and plan.row_order != NULL:
        mirror_matrix(plan)
    return 0
