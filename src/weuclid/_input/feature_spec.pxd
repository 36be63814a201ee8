cimport numpy as cnp

from weuclid._core.metric cimport Metric, ValueRange
from weuclid._core.source cimport MatrixSource
from weuclid._input.arrays cimport ArrayInput


cdef class FeatureSpec:
    cdef public object names, missing, included_indices, excluded_names, active_indices
    cdef public object weights, column_scales, skip_weights, divisors, constant_row
    cdef public Py_ssize_t column_count
    cdef object validated_weights  # `weights`, until that is replaced
    cdef ValueRange weight_range  # of `validated_weights`

    cdef ArrayInput select_columns(self, inputs, exclude, missing)
    cdef int check_names(self, ArrayInput reference, w, scale, V, bint allow_duplicates) except -1
    cdef int set_weights(self, ArrayInput reference, w, scale, V) except -1
    cdef int apply_given_divisors(self, ArrayInput reference, values, bint is_variance) except -1
    cdef int divide_by_variances(
        self, cnp.ndarray variances, cnp.ndarray exponents, cnp.ndarray divisors
    ) except -1
    cdef Py_ssize_t count_included(self) except -1
    cdef Py_ssize_t count_active(self) except -1
    cdef get_active_input_indices(self)
    cdef int check_equals_constant_row(self, ArrayInput data, bint allow_positional) except -1
    cpdef resolve_columns(self, ArrayInput data, bint allow_positional=*)
    cpdef MatrixSource create_source(self, ArrayInput data, bint allow_positional=*)
    cpdef Metric create_metric(self, bint squared=*, missing=*)


cdef FeatureSpec build_scipy_spec(inputs, w, missing, exclude, scale, V)
cpdef FeatureSpec build_table_spec(inputs, w, exclude, scale, missing)
cpdef bint is_estimated(scale) noexcept
cdef int check_missing_policy(missing, tuple allowed) except -1
