# A stable counting sort of row indices by group, with signal checks between blocks of rows. The
# sort key of a row is its bin: its group index divided by `groups_per_bin`.

from cpython.exc cimport PyErr_CheckSignals


cdef Py_ssize_t begin_sort_block(
    const Py_ssize_t[::1] group_indices, Py_ssize_t start, Py_ssize_t bin_count,
    Py_ssize_t groups_per_bin
) except -1:
    """Check for signals, validate the block of rows from `start`, and return its end."""
    cdef Py_ssize_t stop = min(start + COUNTING_SORT_POLL_ROWS, group_indices.shape[0])
    check_minimum("groups_per_bin", groups_per_bin, 1)
    check_maximum("groups_per_bin", groups_per_bin, PY_SSIZE_T_MAX // max(bin_count, 1))
    PyErr_CheckSignals()
    if not descriptors.are_indices_in_range(
        &group_indices[start], stop - start, 0, bin_count * groups_per_bin
    ):
        descriptors.check_indices(
            "group indices", &group_indices[0], stop, 0, bin_count * groups_per_bin
        )
    return stop


cdef inline Py_ssize_t get_bin(Py_ssize_t group, Py_ssize_t groups_per_bin) noexcept nogil:
    return group // groups_per_bin if groups_per_bin > 1 else group


def count_group_rows(
    const Py_ssize_t[::1] group_indices not None, Py_ssize_t[::1] counts not None, *,
    Py_ssize_t groups_per_bin=1
):
    """Add the number of rows in each bin to `counts`."""
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t stop, row
    while start < group_indices.shape[0]:
        stop = begin_sort_block(group_indices, start, counts.shape[0], groups_per_bin)
        with nogil:
            for row in range(start, stop):
                counts[get_bin(group_indices[row], groups_per_bin)] += 1
        start = stop


def order_by_group(
    const Py_ssize_t[::1] group_indices not None, Py_ssize_t[::1] offsets not None,
    Py_ssize_t[::1] order not None, *, Py_ssize_t groups_per_bin=1, Py_ssize_t start_bin=0,
    Py_ssize_t stop_bin=PY_SSIZE_T_MAX
):
    """Write the rows of each bin b in [start_bin, stop_bin) to `order`, from offsets[b] on.

    offsets[b] is advanced to the end of the bin.
    """
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t stop, row, bin_index, offset
    check_minimum("start_bin", start_bin, 0)
    check_minimum("stop_bin", stop_bin, start_bin)
    while start < group_indices.shape[0]:
        stop = begin_sort_block(group_indices, start, offsets.shape[0], groups_per_bin)
        with nogil:
            for row in range(start, stop):
                bin_index = get_bin(group_indices[row], groups_per_bin)
                if <size_t>(bin_index - start_bin) >= <size_t>(stop_bin - start_bin):
                    continue
                offset = offsets[bin_index]
                if <size_t>offset >= <size_t>order.shape[0]:
                    with gil:
                        raise IndexError(
                            f"the offset of group {bin_index} must be in [0, {order.shape[0]}), "
                            f"got {offset}"
                        )
                order[offset] = row
                offsets[bin_index] = offset + 1
        start = stop
