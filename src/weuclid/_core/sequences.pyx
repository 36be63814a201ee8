"""Converts lists and tuples of Python numbers to float64, where the conversion is exact."""

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport fabs

cnp.import_array()

cdef long long MAX_EXACT_INTEGER = 1LL << 53


cdef inline bint is_sequence(values):
    return type(values) is list or type(values) is tuple


cdef bint try_read_numbers(values, double* out, Py_ssize_t count) except -1:
    """False unless this is a list or tuple of `count` floats and integers up to 2**53."""
    cdef Py_ssize_t i = 0
    cdef long long integer
    cdef int overflow
    if not is_sequence(values):
        return False
    for value in values:
        if i == count:
            return False
        if isinstance(value, float):
            out[i] = PyFloat_AS_DOUBLE(value)
        elif isinstance(value, int):
            integer = PyLong_AsLongLongAndOverflow(value, &overflow)
            if overflow or not -MAX_EXACT_INTEGER <= integer <= MAX_EXACT_INTEGER:
                return False
            out[i] = integer
        else:
            return False
        i += 1
    return i == count


def try_read_lists(values):
    """A list of numbers, or of equally long lists of them, as an array; None for anything else."""
    if not is_sequence(values) or not values:
        return None
    cdef bint is_nested = is_sequence(values[0])
    cdef cnp.npy_intp[2] shape = [len(values), len(values[0]) if is_nested else 1]
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(1 + is_nested, shape, cnp.NPY_FLOAT64, 0)
    cdef double* out = <double*>cnp.PyArray_DATA(array)
    cdef Py_ssize_t row = 0
    if not is_nested:
        return array if try_read_numbers(values, out, shape[0]) else None
    for row_values in values:
        if row == shape[0] or not try_read_numbers(row_values, out + row * shape[1], shape[1]):
            return None
        row += 1
    return array if row == shape[0] else None


def may_be_rounded(cnp.ndarray floats not None):
    """Whether converting to this array may have rounded an integer."""
    if cnp.PyArray_TYPE(floats) != cnp.NPY_FLOAT64:
        return False
    floats = cnp.PyArray_FROM_OTF(floats.ravel("K"), cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)
    cdef const double* values = <const double*>cnp.PyArray_DATA(floats)
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(floats)):
        if fabs(values[i]) >= MAX_EXACT_INTEGER:
            return True
    return False
