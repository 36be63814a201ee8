"""Validated weights and the missing-value policy, in the form that kernels read."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, isnan
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from weuclid._core.vectors cimport (
    allocate_float64_vector, allocate_index_vector, get_float64_data, get_index_data,
    is_contiguous_vector
)

import numpy as np

cnp.import_array()

cdef uint64_t FLOAT64_ONE_BITS = 1023ULL << 52
cdef double MAX_WEIGHT_SUM = 1e308  # below this no order of summation overflows


cdef cnp.ndarray as_column_vector(values, Py_ssize_t column_count, str name):
    """`values` as a contiguous float64 array of shape (column_count,); a copy only if needed."""
    if not is_contiguous_vector(values, cnp.NPY_FLOAT64):
        values = cnp.PyArray_FROM_OTF(
            values, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
        )
    cdef cnp.ndarray array = <cnp.ndarray>values
    if cnp.PyArray_NDIM(array) != 1 or cnp.PyArray_DIM(array, 0) != column_count:
        raise ValueError(
            f"{name} must be 1-D with one value for each of the {column_count} columns, "
            f"but has shape {np.shape(array)}"
        )
    return array


cdef ValueRange check_column_values(
    cnp.ndarray values, str argument, bint allow_zero, names, indices
) except *:
    """Validate weights, variances or scales from `as_column_vector`, and return their range.

    For the error message, entry i belongs to column ``names[indices[i]]``; None is the identity.
    """
    cdef const double* data = get_float64_data(values)
    cdef ValueRange value_range
    cdef uint64_t max_bits = FLOAT64_ONE_BITS
    cdef uint64_t min_bits_less_one = FLOAT64_ONE_BITS - 1  # subtracting 1 makes 0 the largest
    cdef uint64_t bits
    cdef Py_ssize_t zero_count = 0
    cdef Py_ssize_t column
    cdef double value
    # Non-negative floats are ordered as their bits are; NaN and negative ones come after inf.
    for column in range(cnp.PyArray_DIM(values, 0)):
        value = data[column] + 0.0  # -0.0 becomes 0.0
        memcpy(&bits, &value, sizeof(double))
        zero_count += bits == 0
        min_bits_less_one = min(min_bits_less_one, bits - 1)
        max_bits = max(max_bits, bits)
    bits = min_bits_less_one + 1
    memcpy(&value_range.min_positive, &bits, sizeof(double))
    memcpy(&value_range.max_positive, &max_bits, sizeof(double))
    value_range.zero_count = zero_count
    if 1 <= value_range.max_positive < INFINITY and (allow_zero or zero_count == 0):
        return value_range
    column = np.argmin((values >= 0 if allow_zero else values > 0) & (values < INFINITY))
    index = column if indices is None else int(indices[column])
    name = index if names is None else names[index]
    requirement = "finite and non-negative" if allow_zero else "positive and finite"
    found = "missing (NaN)" if isnan(data[column]) else str(data[column])
    raise ValueError(
        f"{argument} must be {requirement}, but the value for column {name!r} is {found}"
    )


cdef tuple drop_zero_weights(cnp.ndarray weights):
    """Return the indices and the values of the positive entries of a contiguous float64 vector."""
    cdef const double* values = get_float64_data(weights)
    cdef Py_ssize_t nonzero_count = 0
    cdef Py_ssize_t column
    for column in range(cnp.PyArray_DIM(weights, 0)):
        nonzero_count += values[column] > 0
    cdef cnp.ndarray indices = allocate_index_vector(nonzero_count)
    cdef cnp.ndarray nonzero = allocate_float64_vector(nonzero_count)
    cdef Py_ssize_t* index_data = get_index_data(indices)
    cdef double* nonzero_data = get_float64_data(nonzero)
    cdef Py_ssize_t offset = 0
    for column in range(cnp.PyArray_DIM(weights, 0)):
        if offset == nonzero_count:
            break
        index_data[offset] = column
        nonzero_data[offset] = values[column]
        offset += values[column] > 0
    return indices, nonzero


cdef int set_skip_weights(MetricParams* params, cnp.ndarray array) except -1:
    """Set the fields of `params` that rescale a sum over the present columns to all columns."""
    cdef const double* values = <const double*>cnp.PyArray_DATA(array)
    cdef WeightSum total = WeightSum(0, 0)
    cdef double min_weight = INFINITY
    cdef Py_ssize_t column
    for column in range(cnp.PyArray_DIM(array, 0)):
        add_weight(&total, values[column])
        min_weight = min(min_weight, values[column])
    params.skip_weights = values
    if total.unscaled < MAX_WEIGHT_SUM:
        total.unscaled = array.sum()
    set_weight_sum(params, total, min_weight)
    return 0


cdef Metric build_metric(
    weights, Py_ssize_t column_count, missing, bint squared, skip_weights,
    const ValueRange* known_range
):
    """The constructor of `Metric`, without the cost of a Python call.

    `known_range` is NULL, or else the result of `check_column_values` for `weights`.
    """
    cdef Metric metric = Metric.__new__(Metric)
    metric.initialize(weights, column_count, missing, squared, skip_weights, known_range)
    return metric


@cython.no_gc
cdef class Metric:
    """`weights` holds the positive weights, and `active_indices` their columns if any was zero.

    With missing="skip", a sum over the present columns is multiplied by total / present of
    `skip_weights`, which default to `weights`. Kernels set `found_non_finite`, so concurrent calls
    must not share a metric.
    """

    def __init__(
        self, weights, Py_ssize_t column_count, missing="propagate", bint squared=False,
        skip_weights=None
    ):
        if self.params.max_weight != 0:  # a running kernel may point into the weights
            raise TypeError("a Metric cannot be initialized twice")
        self.initialize(weights, column_count, missing, squared, skip_weights, NULL)

    cdef int initialize(
        self, weights, Py_ssize_t column_count, missing, bint squared, skip_weights,
        const ValueRange* known_range
    ) except -1:
        cdef MetricParams* params = &self.params
        cdef ValueRange weight_range = ValueRange(1, 1, 0)
        params.squared = squared
        params.skip_missing = missing == "skip"
        params.check_finite = missing == "raise"
        if not (params.skip_missing or params.check_finite or missing == "propagate"):
            raise ValueError(f"missing must be 'raise', 'skip' or 'propagate', got {missing!r}")
        if column_count < 0:
            raise ValueError(f"column_count must be at least 0, got {column_count}")
        set_weight_sum(params, WeightSum(column_count, 0), 1)
        if weights is not None:
            weights = as_column_vector(weights, column_count, "weights")
            if known_range == NULL:
                weight_range = check_column_values(
                    weights, "weights", allow_zero=True, names=None, indices=None
                )
            else:
                weight_range = known_range[0]
            if weight_range.zero_count:
                self.active_indices, weights = drop_zero_weights(weights)
            self.weights = weights
            params.weights = get_float64_data(weights)
        if skip_weights is not None:
            if weight_range.zero_count:
                raise ValueError("weights must be positive when skip_weights is given")
            self.skip_weights = as_column_vector(skip_weights, column_count, "skip_weights")
            check_column_values(
                self.skip_weights, "skip_weights", allow_zero=False, names=None, indices=None
            )
            if params.skip_missing:
                set_skip_weights(params, self.skip_weights)
        elif params.skip_missing and weights is not None:
            set_skip_weights(params, weights)
        params.min_weight = weight_range.min_positive
        set_max_weight(params, weight_range.max_positive)
        self.column_count = column_count - weight_range.zero_count
        return 0

    @property
    def found_non_finite(self):
        return self.params.found_non_finite

    @property
    def skip_missing(self):
        return self.params.skip_missing
