"""Per-column arithmetic of scaling: variances, rounding noise, and weights divided by variances.

Each function is one loop over vectors with an entry per column. The equivalent NumPy expressions
take longer than a whole distance computation on a small input.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, frexp, isfinite, ldexp, sqrt

from weuclid._core.metric cimport as_column_vector
from weuclid._core.vectors cimport (
    allocate_float64_vector, allocate_index_vector, as_index_vector, get_float64_data,
    get_index_data
)

cnp.import_array()

cdef enum:
    # Machine epsilons, relative to the mean: the range that a few roundings give a constant.
    ROUNDING_NOISE_EPSILONS = 4
    # Binary exponent. A scaled weight within 2 ** +-660 (about 1e+-200) keeps the kernels' sums in
    # their fast range; the rest of the exponent multiplies the column instead.
    MAX_WEIGHT_EXPONENT = 660
    MAX_FLOAT64_EXPONENT = 1023

cdef enum:  # the components of a sums array, as in `column_statistics`
    HIGH, LOW, COUNT


cdef cnp.ndarray as_integer_vector(values, Py_ssize_t column_count, str name):
    cdef cnp.ndarray vector = as_index_vector(values)
    if cnp.PyArray_SIZE(vector) != column_count:
        raise ValueError(f"len({name}) must be {column_count}, got {cnp.PyArray_SIZE(vector)}")
    return vector


cdef const double* get_component(cnp.ndarray sums, int component, Py_ssize_t count) except NULL:
    """The first `count` columns of one component of a sums array's first group."""
    if not (
        sums is not None
        and cnp.PyArray_TYPE(sums) == cnp.NPY_FLOAT64
        and cnp.PyArray_ISCARRAY_RO(sums)
        and cnp.PyArray_NDIM(sums) == 3
        and cnp.PyArray_DIM(sums, 0) >= 1
        and cnp.PyArray_DIM(sums, 1) > component
        and cnp.PyArray_DIM(sums, 2) >= count
    ):
        raise ValueError(f"sums must be a contiguous float64 array of shape (1, 3, >={count})")
    return get_float64_data(sums) + component * cnp.PyArray_DIM(sums, 2)


def are_sums_finite(cnp.ndarray sums, Py_ssize_t column_count, double min_count):
    """Return whether each column has a finite sum of at least `min_count` values."""
    cdef const double* high = get_component(sums, HIGH, column_count)
    cdef const double* low = get_component(sums, LOW, column_count)
    cdef const double* counts = get_component(sums, COUNT, column_count)
    cdef Py_ssize_t column
    for column in range(column_count):
        if not (isfinite(high[column]) and isfinite(low[column]) and counts[column] >= min_count):
            return False
    return True


def compute_sample_variances(cnp.ndarray means, cnp.ndarray squares, Py_ssize_t column_count):
    """Return the variances and counts, given the sums arrays of means and squared deviations."""
    cdef const double* high = get_component(squares, HIGH, column_count)
    cdef const double* low = get_component(squares, LOW, column_count)
    cdef const double* present = get_component(means, COUNT, column_count)
    cdef cnp.ndarray variances = allocate_float64_vector(column_count)
    cdef cnp.ndarray counts = allocate_float64_vector(column_count)
    cdef Py_ssize_t column
    cdef double degrees_of_freedom
    for column in range(column_count):
        degrees_of_freedom = max(present[column] - 1, 1)
        get_float64_data(variances)[column] = (high[column] + low[column]) / degrees_of_freedom
        get_float64_data(counts)[column] = present[column]
    return variances, counts


def are_values_between(values, double low, double high):
    """Return whether low < value < high for all `values`."""
    cdef cnp.ndarray vector = as_column_vector(values, len(values), "values")
    cdef Py_ssize_t column
    for column in range(cnp.PyArray_SIZE(vector)):
        if not low < get_float64_data(vector)[column] < high:
            return False
    return True


cpdef cnp.ndarray create_ones(Py_ssize_t column_count):
    cdef cnp.ndarray ones = allocate_float64_vector(column_count)
    cdef Py_ssize_t column
    for column in range(column_count):
        get_float64_data(ones)[column] = 1
    return ones


cdef inline double compute_noise_tolerance(double value, Py_ssize_t significand_bits) noexcept:
    """The largest difference from `value` that counts as rounding noise.

    Integer columns have none. Nor are two integers confused in a float dtype that holds both.
    """
    if significand_bits <= 0:
        return 0
    cdef double tolerance = ldexp(fabs(value), <int>(1 - significand_bits))
    tolerance *= ROUNDING_NOISE_EPSILONS
    return 0.5 if tolerance > 0.5 and fabs(value) <= ldexp(1, <int>significand_bits) else tolerance


def compute_noise_tolerances(values, significand_bits):
    """Return the largest difference from each of `values` that counts as rounding noise."""
    cdef Py_ssize_t count = len(values)
    cdef cnp.ndarray value_vector = as_column_vector(values, count, "values")
    cdef cnp.ndarray bits = as_integer_vector(significand_bits, count, "significand_bits")
    cdef cnp.ndarray tolerances = allocate_float64_vector(count)
    cdef Py_ssize_t column
    for column in range(count):
        get_float64_data(tolerances)[column] = compute_noise_tolerance(
            get_float64_data(value_vector)[column], get_index_data(bits)[column]
        )
    return tolerances


def merge_significand_bits(parts):
    """Return each column's least precise float significand, or 0 if all parts hold integers."""
    cdef Py_ssize_t count = len(parts[0])
    cdef cnp.ndarray merged = cnp.PyArray_ZEROS(1, <cnp.npy_intp*>&count, cnp.NPY_INTP, 0)
    cdef Py_ssize_t* merged_bits = get_index_data(merged)
    cdef cnp.ndarray bits
    cdef Py_ssize_t column
    for part in parts:
        bits = as_integer_vector(part, count, "significand_bits")
        for column in range(count):
            if merged_bits[column] == 0 or 0 < get_index_data(bits)[column] < merged_bits[column]:
                merged_bits[column] = get_index_data(bits)[column]
    return merged


def estimate_extremes(means, variances, column_scales, significand_bits):
    """Return `ColumnSpread.extremes` as far as the moments determine it, and the other columns.

    The standard deviation never exceeds the range, so only a column whose deviation is within
    rounding noise needs its minimum and maximum. Those columns' indices are returned as a list.
    """
    cdef Py_ssize_t count = len(variances)
    cdef cnp.ndarray mean_vector = as_column_vector(means, count, "means")
    cdef cnp.ndarray variance_vector = as_column_vector(variances, count, "variances")
    cdef cnp.ndarray scales = as_column_vector(column_scales, count, "column_scales")
    cdef cnp.ndarray bits = as_integer_vector(significand_bits, count, "significand_bits")
    cdef cnp.npy_intp[2] shape = [2, count]
    cdef cnp.ndarray extremes = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
    cdef double* minima = get_float64_data(extremes)
    cdef double* maxima = minima + count
    cdef Py_ssize_t column
    cdef double mean, variance, tolerance
    undetermined = []
    for column in range(count):
        mean = get_float64_data(mean_vector)[column]
        variance = get_float64_data(variance_vector)[column]
        minima[column] = -INFINITY if variance > 0 else mean
        maxima[column] = INFINITY if variance > 0 else mean
        tolerance = compute_noise_tolerance(mean, get_index_data(bits)[column])
        if variance > 0 and sqrt(variance) <= tolerance * get_float64_data(scales)[column]:
            undetermined.append(column)
    return extremes, undetermined


def compute_scales(spread, *, bint allow_missing):
    """Return (variances, exponents, standard deviations) for the columns of a `ColumnSpread`.

    A column's variance is ``variance * 2 ** exponent``, and 0 if its range is within rounding
    noise. Returns None if a variance is not finite, or a value is missing without `allow_missing`.
    """
    cdef Py_ssize_t count = len(spread.variances)
    cdef double row_count = spread.row_count
    cdef cnp.ndarray counts = as_column_vector(spread.counts, count, "counts")
    cdef cnp.ndarray means = as_column_vector(spread.means[0], count, "means")
    cdef cnp.ndarray measured = as_column_vector(spread.variances, count, "variances")
    cdef cnp.ndarray scales = as_column_vector(spread.column_scales, count, "column_scales")
    cdef cnp.ndarray minima = as_column_vector(spread.extremes[0], count, "minima")
    cdef cnp.ndarray maxima = as_column_vector(spread.extremes[1], count, "maxima")
    cdef cnp.ndarray bits = as_integer_vector(spread.significand_bits, count, "significand_bits")
    cdef cnp.ndarray variances = allocate_float64_vector(count)
    cdef cnp.ndarray exponents = allocate_index_vector(count)
    cdef cnp.ndarray deviations = allocate_float64_vector(count)
    cdef Py_ssize_t column
    cdef double variance, tolerance, max_noise
    cdef int scale_exponent
    for column in range(count):
        variance = get_float64_data(measured)[column]
        if not isfinite(variance):
            return None
        if not allow_missing and get_float64_data(counts)[column] != row_count:
            return None
        tolerance = compute_noise_tolerance(
            get_float64_data(means)[column], get_index_data(bits)[column]
        )
        max_noise = get_float64_data(minima)[column] + tolerance
        if variance < 0 or (tolerance > 0 and get_float64_data(maxima)[column] <= max_noise):
            variance = 0
        frexp(get_float64_data(scales)[column], &scale_exponent)
        get_float64_data(variances)[column] = variance
        get_index_data(exponents)[column] = 2 * (1 - scale_exponent)
        get_float64_data(deviations)[column] = ldexp(sqrt(variance), 1 - scale_exponent)
    return variances, exponents, deviations


def divide_weights(weights, variances, exponents):
    """Divide positive `weights` by ``variances * 2 ** exponents``, at any magnitudes.

    Returns weights and optional powers of two that multiply the columns, such that
    ``weight * column_scale ** 2`` is the quotient.
    """
    cdef Py_ssize_t count = len(weights)
    cdef cnp.ndarray numerators = as_column_vector(weights, count, "weights")
    cdef cnp.ndarray denominators = as_column_vector(variances, count, "variances")
    cdef cnp.ndarray exponent_vector = as_integer_vector(exponents, count, "exponents")
    cdef cnp.ndarray quotients = allocate_float64_vector(count)
    cdef cnp.ndarray column_scales = None
    cdef Py_ssize_t column, exponent, excess, shift
    cdef int numerator_exponent, denominator_exponent
    cdef double significand
    for column in range(count):
        significand = frexp(get_float64_data(numerators)[column], &numerator_exponent)
        significand /= frexp(get_float64_data(denominators)[column], &denominator_exponent)
        exponent = numerator_exponent - denominator_exponent
        exponent -= get_index_data(exponent_vector)[column]
        excess = exponent - clip(exponent, -MAX_WEIGHT_EXPONENT, MAX_WEIGHT_EXPONENT)
        if excess:
            shift = clip(excess >> 1, 1 - MAX_FLOAT64_EXPONENT, MAX_FLOAT64_EXPONENT)
            exponent -= 2 * shift
            if abs(exponent) >= MAX_FLOAT64_EXPONENT - 1:
                raise ValueError("a weight divided by its squared scale is outside 1e-920 to 1e920")
            if column_scales is None:
                column_scales = create_ones(count)
            get_float64_data(column_scales)[column] = ldexp(1, <int>shift)
        get_float64_data(quotients)[column] = ldexp(significand, <int>exponent)
    return quotients, column_scales


cdef inline Py_ssize_t clip(Py_ssize_t value, Py_ssize_t low, Py_ssize_t high) noexcept:
    return min(max(value, low), high)
