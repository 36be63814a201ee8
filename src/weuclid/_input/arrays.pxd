from weuclid._core.source cimport MatrixSource


cdef class ArrayInput:
    cdef public object array, name, names, index, library, column_labels
    cdef public Py_ssize_t row_count, column_count
    cdef public bint is_mapping, has_default_names

    cpdef MatrixSource create_source(self, column_indices)


cdef ArrayInput wrap_array(array, name)
cdef bint is_numeric_ndarray(values) noexcept
