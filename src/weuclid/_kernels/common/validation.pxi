# Argument checks of the entry points. Loops run without bounds checks, so each entry point
# validates every length, shape and index that its job dereferences.

cdef int check_not_none(str name, value) except -1:
    if value is None:
        raise TypeError(f"{name} must not be None")
    return 0


cdef int check_size(str name, Py_ssize_t actual, Py_ssize_t expected) except -1:
    if actual != expected:
        raise ValueError(f"{name} must be {expected}, got {actual}")
    return 0


cdef int check_minimum(str name, Py_ssize_t actual, Py_ssize_t minimum) except -1:
    if actual < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {actual}")
    return 0


cdef int check_maximum(str name, Py_ssize_t actual, Py_ssize_t maximum) except -1:
    if actual > maximum:
        raise ValueError(f"{name} must be at most {maximum}, got {actual}")
    return 0


cdef int check_metric(Metric metric, MatrixSource source) except -1:
    """`metric` must have one positive weight per column of `source`."""
    return check_size("the metric's column count", metric.column_count, source.layout.column_count)


cdef void* get_writable_buffer(str name, cnp.ndarray array, int type_number) except? NULL:
    """The data of a C-contiguous array of any shape, without the cost of a memoryview."""
    if cnp.PyArray_TYPE(array) != type_number or not cnp.PyArray_ISCARRAY(array):
        raise ValueError(
            f"{name} must be a writable C-contiguous {cnp.PyArray_DescrFromType(type_number)} array"
        )
    return cnp.PyArray_DATA(array)


cdef int check_offsets(
    str name, const Py_ssize_t[::1] offsets, Py_ssize_t range_count, Py_ssize_t size
) except -1:
    """`offsets` must delimit `range_count` consecutive ranges of a buffer of `size` elements."""
    cdef Py_ssize_t previous = 0
    cdef Py_ssize_t i
    if offsets.shape[0] != range_count + 1:
        raise ValueError(f"len({name}) must be {range_count + 1}, got {offsets.shape[0]}")
    for i in range(range_count + 1):
        if not previous <= offsets[i] <= size:
            raise IndexError(f"{name}[{i}] must be in [{previous}, {size}], got {offsets[i]}")
        previous = offsets[i]
    return 0


cdef int check_searchable(MatrixSource data) except -1:
    """Trees and quantized searches store 32-bit row indices, and gather rows by them."""
    if <uint64_t>data.layout.row_count >> 32:
        raise ValueError(f"data must have fewer than 2**32 rows, got {data.layout.row_count}")
    return 0


cdef class GroupedJob(Job):
    """A job with an optional group index per row: below `group_count`, or -1 for no group.

    Each task checks the indices that it is about to read, which avoids a serial pass over them.
    """

    cdef const Py_ssize_t* group_indices
    cdef Py_ssize_t group_index_count, group_count
    cdef bint found_invalid_index

    cdef int set_groups(
        self, const Py_ssize_t[::1] indices, Py_ssize_t row_count, Py_ssize_t group_count
    ) except -1:
        if indices is not None:
            check_size("the number of group indices", indices.shape[0], row_count)
            self.group_indices = &indices[0]
            self.group_index_count = row_count
            self.group_count = group_count
        return 0

    cdef bint validate_groups(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        """Whether `count` rows from `first` have valid indices. If not, the job stops."""
        if self.group_indices == NULL or descriptors.are_indices_in_range(
            self.group_indices + first, count, -1, self.group_count
        ):
            return True
        self.found_invalid_index = True
        self.stopped = True
        return False

    cdef int raise_if_invalid_group(self) except -1:
        if self.found_invalid_index:
            descriptors.check_indices(
                "group indices", self.group_indices, self.group_index_count, -1, self.group_count
            )
        return 0
