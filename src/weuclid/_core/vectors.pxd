# Allocation of 1-D NumPy arrays and access to their data. A typed memoryview costs several hundred
# nanoseconds to acquire, which is more than these arrays of one value per column take to process.
cimport numpy as cnp


cdef inline cnp.ndarray allocate_float64_vector(cnp.npy_intp length):
    return cnp.PyArray_EMPTY(1, &length, cnp.NPY_FLOAT64, 0)


cdef inline cnp.ndarray allocate_index_vector(cnp.npy_intp length):
    return cnp.PyArray_EMPTY(1, &length, cnp.NPY_INTP, 0)


cdef inline bint is_contiguous_vector(object values, int type_number) noexcept:
    """Whether `values` is a 1-D ndarray that can be read through a pointer of the given type."""
    return (
        cnp.PyArray_CheckExact(values)
        and cnp.PyArray_NDIM(<cnp.ndarray>values) == 1
        and cnp.PyArray_TYPE(<cnp.ndarray>values) == type_number
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>values)
    )


cdef inline cnp.ndarray as_index_vector(object values):
    """`values` as a contiguous 1-D intp array. Raises unless the cast is safe."""
    if is_contiguous_vector(values, cnp.NPY_INTP):
        return <cnp.ndarray>values
    return cnp.PyArray_FROMANY(values, cnp.NPY_INTP, 1, 1, cnp.NPY_ARRAY_IN_ARRAY)


cdef inline double* get_float64_data(cnp.ndarray vector) noexcept:
    return <double*>cnp.PyArray_DATA(vector)


cdef inline Py_ssize_t* get_index_data(cnp.ndarray vector) noexcept:
    return <Py_ssize_t*>cnp.PyArray_DATA(vector)
