cdef class Options:
    pass


cdef class TableOptions(Options):
    cdef readonly object w, exclude, scale, missing


cdef class MatrixOptions(Options):
    cdef readonly object metric, out, w, V, p, dtype, exclude, scale, missing, progress


cdef class SearchConstraints(Options):
    cdef readonly object by, query_by, where, radius, replace
