# The entry point for distance matrices: chooses between the row kernel and the blocked kernel, and
# the formulas and the row grouping of the latter.

cdef compute_rowwise_matrix(
    Metric metric, MatrixSource a, MatrixSource b, OutputBuffer out, bint condensed, progress
):
    """Stream the longer input through the row kernel, against each row of the shorter."""
    cdef RowwiseJob job = RowwiseJob.__new__(RowwiseJob)
    job.out = out
    job.condensed = condensed
    job.progress = progress
    if a.layout.row_count > b.layout.row_count:
        b = convert_if_small(b, MAX_CONVERTED_ELEMENTS)
        job.row_stride = b.layout.row_count
        job.y_stride = 1
        job.compute_distances(metric, a, RowPairing(&b.layout, 0, 0, NULL), b.layout.row_count)
    else:
        a = convert_if_small(a, MAX_CONVERTED_ELEMENTS)
        job.row_stride = 1
        job.y_stride = b.layout.row_count
        job.compute_distances(metric, b, RowPairing(&a.layout, 0, 0, NULL), a.layout.row_count)


cdef bint should_use_tiles(const MatrixPlan* plan) noexcept:
    return (
        min(plan.a.row_count, plan.b.row_count) > MAX_UNPACKED_ROWS
        and plan.pair_count >= MIN_PACKED_PAIRS
        and 0 < plan.a.column_count <= MAX_TILED_COLUMNS
        and not (
            plan.params.skip_missing
            and (plan.params.has_extreme_skip_weights or plan_has_residuals(plan))
        )
    )


cdef bint starts_with_integers(const MatrixLayout* layout) noexcept:
    """Whether the first MIN_INTEGER_COLUMNS values of the first row are integers."""
    cdef double[MIN_INTEGER_COLUMNS] buffer
    return are_integers_below(
        load_rows(layout, 0, 1, 0, MIN_INTEGER_COLUMNS, buffer).data, MIN_INTEGER_COLUMNS,
        MAX_INTEGER_CENTER
    )


cdef bint has_integer_weights(const MetricParams* params, Py_ssize_t column_count) noexcept:
    cdef Py_ssize_t k
    for k in range(0 if params.weights == NULL else column_count):
        if math.floor(params.weights[k]) != params.weights[k]:
            return False
    return True


cdef void choose_formulas(MatrixPlan* plan) noexcept:
    """Set the formulas that the shapes, dtypes, weights and first values permit."""
    cdef const MetricParams* params = plan.params
    cdef Py_ssize_t column_count = plan.a.column_count
    cdef bint allows_float32 = (
        plan.out.is_float32 and column_count <= MAX_FLOAT32_COLUMNS
        and MIN_FLOAT32_WEIGHT < params.min_weight and params.max_weight < MAX_FLOAT32_WEIGHT
    )
    if params.skip_missing:
        return
    plan.has_integer_weights = has_integer_weights(params, column_count)
    plan.use_integer_product = (
        plan.has_integer_weights and params.max_weight <= MAX_INT16 and not plan_has_residuals(plan)
        and column_count >= (
            MIN_INTEGER_COLUMNS_FLOAT32 if plan.out.is_float32 else MIN_INTEGER_COLUMNS
        )
        and starts_with_integers(plan.a) and starts_with_integers(plan.b)
    )
    plan.use_float32_dot_product = (
        allows_float32 and column_count >= MIN_FLOAT32_DOT_PRODUCT_COLUMNS
    )
    plan.use_float32_difference = allows_float32 and plan.a.fits_float32 and plan.b.fits_float32
    plan.use_dot_product = plan_has_residuals(plan) or (
        column_count >= MIN_DOT_PRODUCT_COLUMNS and not plan.use_float32_difference
    )
    plan.float32_accumulation_length = LONG_FLOAT32_RUN
    if column_count <= (MAX_SHORT_RUN_COLUMNS_SQUARED if params.squared else MAX_SHORT_RUN_COLUMNS):
        plan.float32_accumulation_length = SHORT_FLOAT32_RUN


cdef inline bint uses_any_dot_product(const MatrixPlan* plan) noexcept:
    return plan.use_dot_product or plan.use_float32_dot_product


cdef MatrixProbe try_probe_matrix(const MatrixPlan* plan):
    """Sample the inputs; None if the job is too small or has no dot product to check."""
    if (
        not uses_any_dot_product(plan) or plan.a.column_count > MAX_SAMPLED_COLUMNS
        or plan.pair_count < MIN_SAMPLED_PAIRS or estimate_matrix_cycles(plan) < MIN_SAMPLED_CYCLES
    ):
        return None
    cdef MatrixProbe probe = MatrixProbe.__new__(MatrixProbe)
    probe.measure(plan)
    return probe


cdef bint should_convert_input(
    const MatrixPlan* plan, const MatrixLayout* layout, bint expects_failures
) noexcept:
    """Whether a float64 row-major copy repays its cost in packing or in recomputed pairs."""
    cdef Py_ssize_t shorter = min(plan.a.row_count, plan.b.row_count)
    cdef Py_ssize_t longer = max(plan.a.row_count, plan.b.row_count)
    return (
        shorter > 1 and layout.column_count >= MIN_DOT_PRODUCT_COLUMNS
        and (shorter > MAX_STREAMED_PARTNER_ROWS or longer <= MIN_STREAMED_ROW_RATIO * shorter)
        and (expects_failures or layout.is_column_major or layout.column_indices != NULL)
    )


cdef RowGroupingJob plan_dot_products(MatrixPlan* plan, MatrixProbe probe):
    """Drop the dot products that would fail too often; return the pivots if grouping is faster."""
    cdef RowGroupingJob grouping = None
    cdef double fraction, cycles, grouped_cycles, saved_cycles
    cdef bint in_float32
    while uses_any_dot_product(plan):
        in_float32 = plan.use_float32_dot_product
        fraction = compute_norm_fraction(plan, in_float32)
        cycles = (
            probe.estimate_failure_rate(fraction) * plan.pair_count
            * estimate_recompute_cycles(plan)
        )
        saved_cycles = plan.pair_count * estimate_dot_product_saving(
            plan, CODE_LANES if in_float32 else LANES
        )
        if (
            cycles > 0 and min(plan.a.row_count, plan.b.row_count) >= MIN_GROUPED_ROWS
            and plan.a.row_count <= MAX_GROUPED_ROWS
        ):
            if grouping is None:
                grouping = RowGroupingJob.__new__(RowGroupingJob)
                grouping.measure_sample(plan)
            grouped_cycles = grouping.select_pivots(plan, fraction)
            if grouping.pivot_count > 1 and grouped_cycles < min(cycles, saved_cycles):
                return grouping
        if cycles < saved_cycles:
            break
        if in_float32:
            plan.use_float32_dot_product = False
        else:
            plan.use_dot_product = False
    return None


cdef int fill_distance_matrix(
    Metric metric, MatrixSource a, MatrixSource b, cnp.ndarray out, progress, dict statistics
) except -1:
    """`compute_distance_matrix`, which also fills `statistics` unless that is None."""
    cdef bint condensed = b is None
    if condensed:
        b = a
    cdef Py_ssize_t row_count = a.layout.row_count
    cdef Py_ssize_t pair_count = (
        row_count * (row_count - 1) // 2 if condensed else row_count * b.layout.row_count
    )
    cdef MatrixPlan plan
    memset(&plan, 0, sizeof(MatrixPlan))
    plan.out = describe_output(out, pair_count)
    check_size("b.column_count", b.layout.column_count, a.layout.column_count)
    check_metric(metric, a)
    if pair_count == 0:
        return 0
    plan.params = &metric.params
    plan.a = &a.layout
    plan.b = &b.layout
    plan.pair_count = pair_count
    plan.output_layout = CONDENSED if condensed else FULL

    cdef bint uses_tiles = should_use_tiles(&plan)
    cdef bint expects_failures = True
    cdef MatrixProbe probe = None
    if uses_tiles:
        choose_formulas(&plan)
        # The difference formulas are symmetric without mirroring.
        if not condensed and (uses_any_dot_product(&plan) or plan.params.skip_missing):
            if have_equal_rows(plan.a, plan.b):
                plan.output_layout = MIRRORED
                plan.pair_count /= 2
                b = a
                plan.b = plan.a
        probe = try_probe_matrix(&plan)
    if probe is not None:
        plan.use_integer_product = plan.use_integer_product and probe.suits_integer_product()
        expects_failures = not plan.use_integer_product and probe.estimate_failure_rate(
            compute_norm_fraction(&plan, plan.use_float32_dot_product)
        ) > 0

    cdef bint is_one_input = a is b
    if should_convert_input(&plan, plan.a, expects_failures):
        a = convert_if_small(a, MAX_CONVERTED_ELEMENTS)
        plan.a = &a.layout
    if is_one_input:
        b = a
    elif should_convert_input(&plan, plan.b, expects_failures):
        b = convert_if_small(b, MAX_CONVERTED_ELEMENTS)
    plan.b = &b.layout
    if not uses_tiles:
        compute_rowwise_matrix(metric, a, b, plan.out, condensed, progress)
        return 0

    cdef RowGroupingJob grouping = None
    if probe is not None and expects_failures:
        grouping = plan_dot_products(&plan, probe)
    choose_row_blocks(&plan)
    if grouping is not None:
        grouping.assign_row_blocks(&plan)
    choose_column_blocks(&plan)
    if statistics is None:
        return run_blocked_matrix(&plan, progress)
    statistics["groups"] = 1 if grouping is None else grouping.pivot_count
    return trace_blocked_matrix(&plan, statistics)


cdef int trace_blocked_matrix(MatrixPlan* plan, dict statistics) except -1:
    """Run a plan, and store the totals of its tasks' counters in `statistics`."""
    cdef cnp.npy_intp[2] shape = [
        plan.row_block_count * plan.column_block_count,
        sizeof(TaskStatistics) // sizeof(Py_ssize_t)
    ]
    cdef cnp.ndarray counters = cnp.PyArray_ZEROS(2, shape, cnp.NPY_INTP, 0)
    plan.statistics = <TaskStatistics*>cnp.PyArray_DATA(counters)
    run_blocked_matrix(plan, None)
    statistics["tasks"] = shape[0]
    statistics.update(
        zip(("recomputed_pairs", "abandoned_blocks", "integer_blocks"), counters.sum(0).tolist())
    )
    return 0


def compute_distance_matrix(
    Metric metric not None, MatrixSource a not None, MatrixSource b, cnp.ndarray out not None,
    progress
):
    """Write all distances from `a` to `b`, or without `b` those within `a`, condensed."""
    fill_distance_matrix(metric, a, b, out, progress, None)


def trace_distance_matrix(
    Metric metric not None, MatrixSource a not None, MatrixSource b, cnp.ndarray out not None
):
    """`compute_distance_matrix` for tests and tuning: return the blocked kernel's counters.

    The keys are groups, tasks, recomputed_pairs, abandoned_blocks and integer_blocks. The result is
    empty if the row kernel computed the matrix.
    """
    statistics = {}
    fill_distance_matrix(metric, a, b, out, None, statistics)
    return statistics
