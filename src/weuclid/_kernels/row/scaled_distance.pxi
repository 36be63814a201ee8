# A scaled sum of squares, as in LAPACK's dlassq: the sum is kept relative to the largest term so
# far, whose binary exponent is an integer, so nothing overflows or underflows. It is the scalar
# fallback for a pair whose float64 sum is out of range.

cdef enum:
    MIN_TERM_EXPONENT = -4000  # below the binary exponent of any sqrt(weight) * difference


cdef inline bint are_equal(const double* x, const double* y, Py_ssize_t width) noexcept nogil:
    """Whether all `width` values are finite and equal."""
    cdef int64_t has_difference = 0
    cdef Py_ssize_t j
    for j in range(width):
        has_difference |= x[j] - y[j] != 0
    return not has_difference


cdef inline double compute_skip_factor(
    const MetricParams* params, WeightSum present, int* exponent
) noexcept nogil:
    """sqrt(total / present) of the skip weights, as the result times 2 ** exponent[0]."""
    cdef int present_exponent
    cdef double numerator = math.frexp(params.sqrt_weight_sum, exponent)
    cdef double denominator = math.frexp(sqrt_weight_sum(present), &present_exponent)
    exponent[0] -= present_exponent
    return numerator / denominator


cdef double compute_scaled_distance(
    MetricParams* params, const MatrixLayout* layout, Py_ssize_t row, const MatrixLayout* other,
    Py_ssize_t other_row
) noexcept nogil:
    """The distance of a pair whose float64 sum was zero, tiny, infinite or NaN."""
    cdef double[PAIRWISE_BLOCK_SIZE] x_buffer, y_buffer
    cdef double[2 * PAIRWISE_BLOCK_SIZE] residual_buffer
    cdef const double* x
    cdef const double* y
    cdef const double* residuals
    cdef const double* w
    cdef double total = 0
    cdef double infinite_sum = 0
    cdef double rescale_factor = 1
    cdef double block_sum, term
    cdef WeightSum present = WeightSum(0, 0)
    cdef int exponent = MIN_TERM_EXPONENT
    cdef int term_exponent, extra_exponent
    cdef Py_ssize_t block_index, column, width, j
    for block_index in range(ceil_div(layout.column_count, PAIRWISE_BLOCK_SIZE)):
        column = block_index * PAIRWISE_BLOCK_SIZE
        width = min(<Py_ssize_t>PAIRWISE_BLOCK_SIZE, layout.column_count - column)
        w = get_weights(params, column)
        block_sum = 0
        x = load_rows(layout, row, 1, column, width, x_buffer).data
        y = load_rows(other, other_row, 1, column, width, y_buffer).data
        residuals = subtract_residuals(
            layout, row, other, other_row, column, width, residual_buffer
        )
        if residuals == NULL and not params.skip_missing and are_equal(x, y, width):
            continue
        for j in range(width):
            if params.skip_missing and (x[j] != x[j] or y[j] != y[j]):
                continue
            add_weight(&present, get_skip_weights(params, column)[j])
            term = x[j] - y[j] - (residuals[j] if residuals != NULL else 0)
            if term == 0:
                continue
            if not (math.isfinite(x[j]) and math.isfinite(y[j])):
                if params.check_finite:
                    params.found_non_finite = True
                if term != term:
                    return term
                infinite_sum += math.fabs(term)
            if infinite_sum or w[j] == 0:  # per-query weights may be 0
                continue
            extra_exponent = not math.isfinite(term)
            term = math.frexp(x[j] / 2 - y[j] / 2 if extra_exponent else term, &term_exponent)
            term_exponent += extra_exponent
            term = math.frexp(term * math.sqrt(w[j]), &extra_exponent)
            term_exponent += extra_exponent
            if term_exponent > exponent:
                rescale_factor = math.ldexp(1, 2 * (exponent - term_exponent))
                total = total * rescale_factor
                block_sum = block_sum * rescale_factor
                exponent = term_exponent
            block_sum += math.ldexp(term * term, 2 * (term_exponent - exponent))
        total += block_sum
    if params.skip_missing and present.unscaled == 0 and params.sqrt_weight_sum > 0:
        return math.NAN
    if infinite_sum or total == 0:
        return infinite_sum
    total = math.sqrt(total)
    if params.skip_missing:
        total *= compute_skip_factor(params, present, &extra_exponent)
        exponent += extra_exponent
    total = math.ldexp(total, exponent)
    return total * total if params.squared else total
