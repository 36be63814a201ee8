# Constants and scalar helpers that several kernels share.

cdef double[MAX_BLOCK_COLUMNS] ONES, ZEROS
ONES = [1.0 for _ in range(MAX_BLOCK_COLUMNS)]


cdef inline double bits_to_double(uint64_t bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef inline int find_lowest_bit(uint64_t bits) noexcept nogil:
    # The exponent of the isolated bit, which needs no compiler builtin.
    cdef double isolated = <double><int64_t>(bits & (0 - bits))
    memcpy(&bits, &isolated, 8)
    return <int>(bits >> 52 & 0x7FF) - 1023


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return ceil_div(a, b) * b


cdef inline Py_ssize_t compute_block_size(
    Py_ssize_t total, Py_ssize_t max_size, Py_ssize_t multiple
) noexcept:
    """The size, a multiple of `multiple`, of the fewest equal blocks of at most `max_size`."""
    return round_up(ceil_div(total, ceil_div(total, max_size)), multiple)


cdef inline void* arena_allocate(char** scratch, Py_ssize_t size) noexcept nogil:
    """Bump-allocate `size` bytes, aligned to a cache line, and advance scratch[0].

    If scratch[0] starts at NULL, its final value is the size of the layout.
    """
    cdef char* start = scratch[0]
    scratch[0] = <char*>(<size_t>start + round_up(size, CACHE_LINE_BYTES))
    return start


cdef const Py_ssize_t* get_index_pointer(const Py_ssize_t[::1] indices) noexcept:
    """The first element of `indices`, or NULL for None."""
    if indices is None:
        return NULL
    return &indices[0]


cdef inline void add_in_place(double* total, const double* part, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        total[i] += part[i]
