# The a posteriori check of the dot-product formula: a sum is kept only if it exceeds a fixed
# fraction of its two rows' norms. docs/accuracy.md derives the bound.

# The promised relative error of a distance, by output dtype.
cdef double FLOAT64_TOLERANCE = 1e-12
cdef double FLOAT32_TOLERANCE = 1e-5
# The part of FLOAT32_TOLERANCE that a float64 sum may use before it is rounded to float32.
cdef double ROUNDED_FLOAT64_TOLERANCE = FLOAT32_TOLERANCE / 10
# A square root halves a relative error; the rest covers its own rounding.
cdef double SQUARE_ROOT_ERROR_FACTOR = 0.52
# Integer sums below this are promised to be exact. The factor covers a computed sum's error.
cdef double EXACT_INTEGER_LIMIT = 2.0 ** 53
cdef double EXACT_INTEGER_MARGIN = 1.001
# A float32 sum below this times the largest weight may have lost digits to underflow.
cdef double FLOAT32_UNDERFLOW_THRESHOLD = 1e-30
# The ranges in which the float32 formulas, and any tile formula, keep their error bounds.
cdef double MIN_FLOAT32_WEIGHT = 1e-15
cdef double MAX_FLOAT32_WEIGHT = 1e15

cdef enum:
    MAX_FLOAT32_COLUMNS = 4096
    MAX_TILED_COLUMNS = 1 << 19
    # Roundings per term outside the summation: centering, weighting and conversion.
    TERM_ROUNDINGS = 9
    RESIDUAL_ROUNDINGS = 2  # one more addition per operand


cdef double compute_norm_fraction(const MatrixPlan* plan, bint in_float32) noexcept nogil:
    """The fraction of Na + Nb above which a dot-product sum is within the tolerance."""
    cdef Py_ssize_t column_count = plan.a.column_count
    cdef Py_ssize_t run_length = plan.float32_accumulation_length if in_float32 else BLOCK_DEPTH
    cdef double fraction = (
        min(column_count, run_length) + column_count // run_length + TERM_ROUNDINGS
        + (RESIDUAL_ROUNDINGS if plan_has_residuals(plan) else 0)
    )
    if in_float32:  # the norms are summed in float64, which halves the bound
        fraction *= FLT_EPSILON / 2 / FLOAT32_TOLERANCE
    elif plan.out.is_float32:
        fraction *= DBL_EPSILON / ROUNDED_FLOAT64_TOLERANCE
    else:
        fraction *= DBL_EPSILON / FLOAT64_TOLERANCE
    return fraction if plan.params.squared else fraction * SQUARE_ROOT_ERROR_FACTOR


cdef void compute_error_bounds(
    vec* _like, const MatrixPlan* plan, BlockWorkspace* block
) noexcept nogil:
    """Set both operands' `bounds` from their norms, and pack the column operand's as `vec`."""
    cdef double fraction = compute_norm_fraction(plan, vec is f32x)
    cdef double max_norm = (DBL_MAX if vec is f64x else FLT_MAX) / 8
    cdef bint needs_exact_sums = plan.has_integer_weights and not plan.out.is_float32
    cdef double norm, bound
    cdef Py_ssize_t i, side, padded_count = 0
    cdef PackedOperand* operand
    for side in range(2):
        operand = &block.columns if side else &block.rows
        padded_count = round_up(
            operand.count, TILE_VECTORS * get_lane_count(_like) if side else TILE_ROWS
        )
        for i in range(padded_count):
            norm = operand.norms[i]
            bound = fraction * norm + block.underflow_threshold
            if needs_exact_sums and 4 * norm >= EXACT_INTEGER_LIMIT:  # products may round
                bound = max(bound, EXACT_INTEGER_MARGIN * EXACT_INTEGER_LIMIT)
            operand.bounds[i] = bound if norm < max_norm else math.INFINITY
    for i in range(padded_count // LANES):
        store_at(<vec*>block.packed_norms, i * LANES, f64_load(block.columns.norms + i * LANES))
        store_at(<vec*>block.packed_bounds, i * LANES, f64_load(block.columns.bounds + i * LANES))
