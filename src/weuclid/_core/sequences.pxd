cdef bint try_read_numbers(values, double* out, Py_ssize_t count) except -1
