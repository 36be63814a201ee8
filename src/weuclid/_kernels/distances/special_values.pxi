# Scans a block once for values that make tiles fail their checks: tiny magnitudes, which may
# underflow, and NaN and inf, whose rows are classified so that their pairs need no summation.

cdef uint64_t INFINITY_BITS = 0x7FFULL << 52


cdef struct MagnitudeRange:  # bit patterns, which sort as the magnitudes do
    uint64_t below_smallest  # the smallest nonzero magnitude, less one
    uint64_t largest


cdef inline void scan_line_magnitudes(
    const double* values, Py_ssize_t stride, Py_ssize_t count, MagnitudeRange* magnitudes
) noexcept nogil:
    cdef uint64_t below_smallest = magnitudes.below_smallest
    cdef uint64_t largest = magnitudes.largest
    cdef uint64_t bits
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(&bits, values + i * stride, 8)
        bits &= ~0ULL >> 1
        below_smallest = min(below_smallest, bits - 1)
        largest = max(largest, bits if bits <= INFINITY_BITS else 0)
    magnitudes[0] = MagnitudeRange(below_smallest, largest)


cdef void scan_magnitudes(
    StridedView batch, Py_ssize_t count, Py_ssize_t depth, MagnitudeRange* magnitudes
) noexcept nogil:
    """Extend `magnitudes` by the values of a batch, other than NaN."""
    cdef Py_ssize_t k
    if batch.column_stride == 1 and batch.row_stride == depth:
        scan_line_magnitudes(batch.data, 1, count * depth, magnitudes)
        return
    for k in range(depth):
        scan_line_magnitudes(
            batch.data + k * batch.column_stride, batch.row_stride, count, magnitudes
        )


cdef bint classify_rows(
    StridedView batch, Py_ssize_t count, Py_ssize_t column, Py_ssize_t depth, RowClass* classes
) noexcept nogil:
    """Record a batch's non-finite values in `classes`, and return whether there are any."""
    cdef bint found = False
    cdef Py_ssize_t i, k
    cdef int32_t key
    cdef double value
    for i in range(count):
        for k in range(depth):
            value = batch.data[i * batch.row_stride + k * batch.column_stride]
            if math.isfinite(value):
                continue
            found = True
            if value != value:
                classes[i].has_nan = True
                break
            key = 2 * (column + k) + (value < 0)
            if classes[i].infinity_mask == 0:
                classes[i].first_infinity_key = key
            classes[i].infinity_mask |= 1ULL << (key & 63)
    return found


cdef inline bint are_all_finite(const double* values, Py_ssize_t count) noexcept nogil:
    return are_equal(values, values, count)


cdef void scan_operand(
    const MatrixPlan* plan, BlockWorkspace* block, const PackedOperand* operand,
    MagnitudeRange* magnitudes
) noexcept nogil:
    """Classify an operand's rows, and extend `magnitudes` by its values.

    `magnitudes` is NULL for the dot product, whose norms show which batches to classify.
    """
    cdef Py_ssize_t batch_rows = get_load_batch_rows(&operand.layout)
    cdef Py_ssize_t batch_index, first, count, chunk, column, depth
    cdef StridedView batch
    memset(operand.classes, 0, operand.count * sizeof(RowClass))
    for batch_index in range(ceil_div(operand.count, batch_rows)):
        first = batch_index * batch_rows
        count = min(batch_rows, operand.count - first)
        if magnitudes == NULL and are_all_finite(operand.norms + first, count):
            continue
        for chunk in range(ceil_div(plan.a.column_count, BLOCK_DEPTH)):
            column = chunk * BLOCK_DEPTH
            depth = min(<Py_ssize_t>BLOCK_DEPTH, plan.a.column_count - column)
            batch = load_block(
                &operand.layout, operand.start + first, count, column, depth, block.values
            )
            if magnitudes != NULL:
                scan_magnitudes(batch, count, depth, magnitudes)
                # The difference formulas propagate NaN unchecked. Only inf needs the classes.
                if plan.params.skip_missing or not block.has_non_finite_rows:
                    continue
            if classify_rows(batch, count, column, depth, operand.classes + first):
                block.has_non_finite_rows = True


cdef void scan_block(
    const MatrixPlan* plan, TileFormula formula, BlockWorkspace* block, double epsilon
) noexcept nogil:
    """Classify the rows, and adjust the underflow threshold of a difference formula.

    `epsilon` is the machine epsilon of the tile. If no difference can underflow, the threshold
    drops below 0, so that zero sums are kept.
    """
    cdef MagnitudeRange magnitudes = MagnitudeRange(INFINITY_BITS - 1, 0)
    cdef MagnitudeRange* scanned = NULL if formula == DOT_PRODUCT else &magnitudes
    cdef double min_difference
    block.is_scanned = True
    scan_operand(plan, block, &block.rows, scanned)
    scan_operand(plan, block, &block.columns, scanned)
    if formula != DOT_PRODUCT:
        min_difference = bits_to_double(magnitudes.below_smallest + 1) * epsilon / 4
        if plan.params.min_weight * min_difference * min_difference > block.underflow_threshold:
            block.underflow_threshold = -1
        if magnitudes.largest == INFINITY_BITS and plan.params.skip_missing:
            block.underflow_threshold = math.INFINITY  # a tile would treat inf - inf as missing
        elif magnitudes.largest == INFINITY_BITS:
            block.has_non_finite_rows = True
            scan_operand(plan, block, &block.rows, scanned)
            scan_operand(plan, block, &block.columns, scanned)
    if block.has_non_finite_rows and plan.params.check_finite:
        plan.params.found_non_finite = True


cdef inline double get_non_finite_distance(RowClass x, RowClass y) noexcept nogil:
    """NaN or inf if the classes of two rows determine their distance, else 0."""
    if x.has_nan or y.has_nan:
        return math.NAN
    if x.infinity_mask & y.infinity_mask:  # some column may hold inf - inf
        return math.NAN if x.first_infinity_key == y.first_infinity_key else 0
    return math.INFINITY if x.infinity_mask | y.infinity_mask else 0
