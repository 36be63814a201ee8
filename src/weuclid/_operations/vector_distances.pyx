"""Distances between vectors that need validation, alignment by name or broadcasting."""

cimport numpy as cnp

from weuclid._core.metric cimport Metric
from weuclid._core.source cimport MatrixSource
from weuclid._input.arrays cimport ArrayInput, wrap_array
from weuclid._input.feature_spec cimport FeatureSpec, build_scipy_spec
from weuclid._input.readers cimport (
    drop_series_labels, has_labels, is_table, read_record, read_rows, read_values
)

import math

import numpy as np

from weuclid._algorithms.distances import compute_paired_distances
from weuclid._input.conversion import as_array
from weuclid._input.pandas_internals import are_indexes_equal
from weuclid._input.type_checks import is_pandas_series_type
from weuclid._runtime.memory import allocate_result

cnp.import_array()

BROADCAST_BATCH_SIZE = 1 << 18  # distances; bounds the two row index arrays at 2 MB each
ALLOCATION_ERROR_HINT = "use nearest() or within() to keep only the close pairs"
cdef object FLOAT64_DTYPE = np.dtype(np.float64)


cdef bint is_pandas_series(values) except -1:
    return not cnp.PyArray_Check(values) and is_pandas_series_type(type(values))


cdef bint has_string_labels(index) except -1:
    if index.dtype.kind in "OU":
        for label in index:
            if isinstance(label, str):
                return True
    return False


cdef bint is_paired_by_position(u, v) except -1:
    """Whether two pandas Series have equal indexes, or only non-string labels.

    Integer and date labels identify observations, not features, so they are not aligned.
    """
    u_index = u.index
    v_index = v.index
    if are_indexes_equal(u_index, v_index):
        return True
    return not (has_string_labels(u_index) or has_string_labels(v_index))


cdef ArrayInput read_series_by_position(series, str name):
    """One row without names, since converting a long index takes longer than the distance."""
    cdef ArrayInput record = wrap_array(as_array(series, name)[None], name)
    record.column_labels = series.index
    return record


cdef drop_unrelated_labels(values, index):
    """`values` without its labels, if it is a pandas Series whose index is not `index`."""
    if is_pandas_series(values) and not are_indexes_equal(values.index, index):
        return values.to_numpy()
    return values


cdef tuple read_vectors(values, str name):
    """Return the vectors as the rows of an input, and the shape of the leading axes."""
    cdef ArrayInput table
    values = drop_series_labels(values, name)
    if is_table(values):
        table = read_rows(values, name)
        return table, (table.row_count,)
    array = read_values(values, name)
    cdef int dimension_count = cnp.PyArray_NDIM(<cnp.ndarray?>array)
    if dimension_count == 0:
        raise ValueError(f"{name} must be a vector, not a scalar")
    if dimension_count == 1:
        return read_record(values, array, name), ()
    if dimension_count == 2:
        return wrap_array(array, name), (len(array),)
    leading_shape = array.shape[:dimension_count - 1]
    rows = array.reshape(math.prod(leading_shape), array.shape[dimension_count - 1])
    return wrap_array(rows, name), leading_shape


cdef int fill_broadcast_distances(
    Metric metric, MatrixSource first, MatrixSource second, tuple shapes, out
) except -1:
    """Fill the 1-D `out` for sources whose leading axes have the two `shapes`, in batches."""
    row_indices = [np.arange(math.prod(shape), dtype=np.intp).reshape(shape) for shape in shapes]
    batches = np.nditer(
        row_indices, ["external_loop", "buffered"], order="C", buffersize=BROADCAST_BATCH_SIZE
    )
    start = 0
    for first_indices, second_indices in batches:
        stop = start + len(first_indices)
        first_rows = first.take_rows(np.array(first_indices))
        second_rows = second.take_rows(np.array(second_indices))
        compute_paired_distances(metric, first_rows, second_rows, None, out[start:stop])
        start = stop
    return 0


def compute_broadcast_distances(u, v, w, *, bint squared=False, bint is_variance=False):
    """The distances between `u` and `v`, of shape (..., d), whose leading axes broadcast.

    With `is_variance`, `w` holds variances. As in SciPy, NaN and inf raise unless `squared`.
    """
    cdef ArrayInput u_input, v_input
    cdef tuple u_shape = ()
    cdef tuple v_shape = ()
    cdef bint by_position = (
        is_pandas_series(u) and is_pandas_series(v) and is_paired_by_position(u, v)
    )
    if by_position and has_labels(w) and not are_indexes_equal(u.index, v.index):
        v = v.set_axis(u.index) if len(u) == len(v) else v.to_numpy()
        w = drop_unrelated_labels(w, u.index)
    if by_position and not has_labels(w) and not is_table(w):
        u_input = read_series_by_position(u, "u")
        v_input = read_series_by_position(v, "v")
    else:
        u_input, u_shape = read_vectors(u, "u")
        v_input, v_shape = read_vectors(v, "v")
    if is_variance and not has_labels(w):
        if (w.shape if cnp.PyArray_Check(w) else np.shape(w)) != (u_input.column_count,):
            raise TypeError("V must be a 1-D array of the same dimension as u and v.")
    inputs = u_input, v_input
    cdef FeatureSpec spec = build_scipy_spec(
        inputs, w=None if is_variance else w, missing="propagate" if squared else "raise",
        exclude=None, scale=False, V=w if is_variance else None
    )
    cdef MatrixSource first = spec.create_source(u_input, True)
    cdef MatrixSource second = spec.create_source(v_input, True)
    cdef Metric metric = spec.create_metric(squared)
    if not u_shape or not v_shape or u_shape == v_shape:
        shape = u_shape or v_shape
    else:
        shape = np.broadcast_shapes(u_shape, v_shape)
    cdef cnp.ndarray out = allocate_result(shape, FLOAT64_DTYPE, ALLOCATION_ERROR_HINT)
    cdef Py_ssize_t size = cnp.PyArray_SIZE(out)
    cdef bint is_first_longer = first.layout.row_count >= second.layout.row_count
    cdef MatrixSource longer = first if is_first_longer else second
    cdef MatrixSource shorter = second if is_first_longer else first
    if 0 < size == longer.layout.row_count and shorter.layout.row_count in (1, size):
        compute_paired_distances(metric, longer, shorter, None, out)
    elif size:
        fill_broadcast_distances(metric, first, second, (u_shape, v_shape), out.reshape(-1))
    if metric.params.found_non_finite:
        spec.raise_if_non_finite(metric, inputs, allow_positional=True, suggest_skip=False)
    return out if shape else out[()]
