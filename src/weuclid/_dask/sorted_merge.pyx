"""Two-way merge of each query's sorted search results from two consecutive ranges of data rows.

A tie takes the entry of the first range, so the merged entries stay ordered by distance and then by
row index. `row_offset`, the row count of the first range, is added to the indices of the second.
"""

import numpy as np

from libc.math cimport NAN


cdef struct Run:
    # One query's entries, best first. An index of -1 marks an unfilled slot; those come last.
    const double *distances
    const Py_ssize_t *indices
    Py_ssize_t length


cdef inline Run trim_unfilled(Run run) noexcept nogil:
    while run.length and run.indices[run.length - 1] < 0:
        run.length -= 1
    return run


cdef inline void merge_runs(
    Run first, Run second, Py_ssize_t row_offset, double sign,
    double *distances, Py_ssize_t *indices, Py_ssize_t length,
) noexcept nogil:
    """Write the `length` entries with the least ``sign * distance``, padded with NaN and -1."""
    cdef Py_ssize_t i = 0
    cdef Py_ssize_t j = 0
    cdef Py_ssize_t slot
    first = trim_unfilled(first)
    second = trim_unfilled(second)
    for slot in range(length):
        if j < second.length and (
            i == first.length or sign * second.distances[j] < sign * first.distances[i]
        ):
            distances[slot] = second.distances[j]
            indices[slot] = second.indices[j] + row_offset
            j += 1
        elif i < first.length:
            distances[slot] = first.distances[i]
            indices[slot] = first.indices[i]
            i += 1
        else:
            distances[slot] = NAN
            indices[slot] = -1


cdef class Runs:
    """Flat entries, in which query i has the range ``offsets[i]:offsets[i + 1]``."""

    cdef const double[::1] distances
    cdef const Py_ssize_t[::1] indices
    cdef const Py_ssize_t[::1] offsets

    def __cinit__(self, distances, indices, offsets):
        # Arrays from another worker may be unaligned.
        self.distances = np.require(distances, requirements="A")
        self.indices = np.require(indices, requirements="A")
        self.offsets = np.require(offsets, requirements="A")
        if not (
            len(offsets) > 0
            and offsets[0] == 0
            and offsets[len(offsets) - 1] == len(distances) == len(indices)
            and (np.diff(offsets) >= 0).all()
        ):
            raise ValueError("offsets must increase from 0 to the length of distances and indices")

    cdef inline Run get_run(self, Py_ssize_t query) noexcept nogil:
        cdef Py_ssize_t start = self.offsets[query]
        cdef Run run
        run.distances = &self.distances[0] + start
        run.indices = &self.indices[0] + start
        run.length = self.offsets[query + 1] - start
        return run


def merge_sorted_runs(first, second, *, Py_ssize_t row_offset, Py_ssize_t k, bint farthest):
    """Merge two ``(distances, indices, offsets)`` triples into a third.

    Each query keeps its `k` best entries, or all of them if `k` is 0.
    """
    cdef Runs first_runs = Runs(*first)
    cdef Runs second_runs = Runs(*second)
    if len(first_runs.offsets) != len(second_runs.offsets):
        raise ValueError("first and second must have the same number of queries")
    lengths = np.diff(first[2]) + np.diff(second[2])
    offsets = np.zeros(len(lengths) + 1, np.intp)
    np.cumsum(np.minimum(lengths, k) if k > 0 else lengths, out=offsets[1:])
    distances = np.empty(offsets[len(lengths)])
    indices = np.empty(len(distances), np.intp)
    cdef double[::1] distance_view = distances
    cdef Py_ssize_t[::1] index_view = indices
    cdef const Py_ssize_t[::1] offset_view = offsets
    cdef Py_ssize_t query, start
    with nogil:
        for query in range(offset_view.shape[0] - 1):
            start = offset_view[query]
            merge_runs(
                first_runs.get_run(query), second_runs.get_run(query),
                row_offset, -1.0 if farthest else 1.0,
                &distance_view[0] + start, &index_view[0] + start, offset_view[query + 1] - start,
            )
    return distances, indices, offsets
