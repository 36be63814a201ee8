from weuclid._core.source cimport MatrixSource


cdef class RowSet:
    cdef readonly MatrixSource data
    cdef readonly object ids


cdef class DirectSearch:
    cdef readonly RowSet rows

    cdef (double, double) estimate_costs(self, request) except *
    cdef int search_matrix(self, request) except -1


cdef inline Py_ssize_t count_queries(request) except -1:
    return (<MatrixSource?>request.queries).layout.row_count
