cimport numpy as cnp
from libc.math cimport INFINITY, NAN, frexp, ldexp, sqrt


cdef struct WeightSum:  # a sum of positive weights that may exceed the float64 range
    double unscaled
    double scaled  # the sum times 2**-64


cdef inline void add_weight(WeightSum* total, double weight) noexcept nogil:
    total.unscaled += weight
    if weight > 1:  # smaller weights are negligible wherever `scaled` is used
        total.scaled += weight * ldexp(1, -64)


cdef inline double sqrt_weight_sum(WeightSum total) noexcept nogil:
    return sqrt(total.unscaled) if total.unscaled < INFINITY else ldexp(sqrt(total.scaled), 32)


cdef struct MetricParams:
    const double* weights  # NULL for all ones
    const double* skip_weights  # skipping multiplies a sum by their total / present sum; NULL: ones
    double min_weight, max_weight  # of the positive weights and 1
    double weight_sum  # sum of `skip_weights`; NaN if it may overflow
    double sqrt_weight_sum  # square root of that sum; always finite
    double weight_sum_scale  # the power of two that brings `weight_sum` near 1
    double underflow_threshold  # a smaller sum may have lost digits to underflow
    bint has_extreme_skip_weights  # total / present may leave the float64 range
    bint squared, skip_missing
    bint check_finite  # NaN and inf are errors
    bint found_non_finite  # a kernel met one with `check_finite` set


cdef inline void set_max_weight(MetricParams* params, double max_weight) noexcept nogil:
    cdef double relative_threshold = 1e-280  # above this, terms lost to underflow are negligible
    params.max_weight = max_weight
    params.underflow_threshold = relative_threshold * max_weight


cdef inline void set_weight_sum(
    MetricParams* params, WeightSum total, double min_weight
) noexcept nogil:
    """Set the fields that rescale a sum over the present columns to all columns.

    `total` must be summed in the row kernel's order, so that full rows are not rescaled.
    """
    cdef double max_sum = 1e308  # below this no order of summation overflows
    cdef double max_ratio = 1e290  # below this present / total is a normal float64
    cdef int min_exponent = -1000  # binary; keeps `weight_sum_scale` finite
    cdef int exponent
    params.weight_sum = total.unscaled if total.unscaled < max_sum else NAN
    params.sqrt_weight_sum = sqrt_weight_sum(total)
    params.has_extreme_skip_weights = not params.weight_sum / min_weight < max_ratio
    frexp(1 if params.has_extreme_skip_weights else params.weight_sum, &exponent)
    params.weight_sum_scale = ldexp(1, -max(exponent, min_exponent))


cdef struct ValueRange:
    double min_positive, max_positive  # of the positive values and 1
    Py_ssize_t zero_count


cdef class Metric:
    cdef MetricParams params
    cdef Py_ssize_t column_count  # of positive weight
    cdef readonly object weights, skip_weights, active_indices

    cdef int initialize(
        self, weights, Py_ssize_t column_count, missing, bint squared, skip_weights,
        const ValueRange* known_range
    ) except -1


cdef cnp.ndarray as_column_vector(values, Py_ssize_t column_count, str name)
cdef ValueRange check_column_values(
    cnp.ndarray values, str argument, bint allow_zero, names, indices
) except *
cdef tuple drop_zero_weights(cnp.ndarray weights)
cdef Metric build_metric(
    weights, Py_ssize_t column_count, missing, bint squared, skip_weights,
    const ValueRange* known_range
)
