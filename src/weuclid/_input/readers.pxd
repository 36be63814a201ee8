from weuclid._input.arrays cimport ArrayInput

cpdef bint is_table(values) except -1
cpdef drop_series_labels(values, name)
cpdef ArrayInput read_rows(values, name, bint allow_record=*)
cpdef read_values(values, name)
cdef bint has_labels(values) except -1
cdef ArrayInput read_record(values, array, name)
