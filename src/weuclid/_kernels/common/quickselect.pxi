# Quickselect (Hoare's selection) on 64-bit keys, with a branch-free Lomuto partition and a
# pseudo-random median-of-three pivot. Expected time is linear for any input order.

cdef inline uint64_t to_sort_key(double value) noexcept nogil:
    """Map `value` to an unsigned integer with the same ordering."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits ^ (<uint64_t>(<int64_t>bits >> 63) | 1ULL << 63)


cdef inline double from_sort_key(uint64_t key) noexcept nogil:
    """The inverse of `to_sort_key`."""
    cdef double value
    key ^= <uint64_t>(<int64_t>~key >> 63) | 1ULL << 63
    memcpy(&value, &key, 8)
    return value


cdef inline Py_ssize_t random_index(uint64_t* state, Py_ssize_t count) noexcept nogil:
    """Advance a linear congruential generator and return an index in [0, count)."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return (state[0] >> 44) * count >> 20


cdef inline Py_ssize_t partition_below(
    uint64_t* keys, Py_ssize_t count, uint64_t bound
) noexcept nogil:
    """Move the keys below `bound` to the front, without a branch, and return their count."""
    cdef Py_ssize_t lower_count = 0
    cdef Py_ssize_t i
    cdef uint64_t key
    for i in range(count):
        key = keys[i]
        keys[i] = keys[lower_count]
        keys[lower_count] = key
        lower_count += key < bound
    return lower_count


cdef void quickselect(uint64_t* keys, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Reorder `keys` so that keys[:rank] <= keys[rank] <= keys[rank + 1:]."""
    cdef uint64_t state = count
    cdef uint64_t smaller, larger, pivot
    cdef uint64_t[3] samples
    cdef Py_ssize_t lower_count
    cdef int i
    while count > 1:
        for i in range(3):
            samples[i] = keys[random_index(&state, count)]
        smaller = min(samples[0], samples[1])
        larger = max(samples[0], samples[1])
        pivot = max(smaller, min(larger, samples[2]))
        lower_count = partition_below(keys, count, pivot)
        if lower_count == 0:  # the pivot is the minimum: split off the keys that equal it
            lower_count = count if ~pivot == 0 else partition_below(keys, count, pivot + 1)
            if rank < lower_count:
                return
        if rank < lower_count:
            count = lower_count
        else:
            keys += lower_count
            count -= lower_count
            rank -= lower_count
