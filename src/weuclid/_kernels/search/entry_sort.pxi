# Sorting and selection of (key, index) entries, in ascending lexicographic order.
#
# Large ranges use quicksort or quickselect with a branchless Lomuto partition. Small ranges use a
# rank sort (comparison counting) on 32-bit prefixes of the keys, followed by an insertion sort
# that orders the entries whose prefixes collide. Keys are never NaN.

cdef enum:
    RANK_SORT_BITS = 6  # low bits of a rank-sort key, which hold the entry's position
    RANK_SORT_CAPACITY = 1 << RANK_SORT_BITS
    RANK_SORT_PREFIX_BITS = 30 - RANK_SORT_BITS


cdef inline bint is_greater(
    double key, Py_ssize_t index, double other_key, Py_ssize_t other_index
) noexcept nogil:
    return (key > other_key) | ((key == other_key) & (index > other_index))


cdef inline void insert_entry(
    double* keys, Py_ssize_t* indices, Py_ssize_t size, double key, Py_ssize_t index
) noexcept nogil:
    """Add an entry to `size` sorted ones."""
    while size > 0 and is_greater(keys[size - 1], indices[size - 1], key, index):
        keys[size] = keys[size - 1]
        indices[size] = indices[size - 1]
        size -= 1
    keys[size] = key
    indices[size] = index


cdef inline void compute_ranks(
    const int32_t* values, Py_ssize_t size, int32_t* ranks
) noexcept nogil:
    """Count, for each value, the smaller ones. Both arrays are padded to whole panels."""
    cdef i32x[CODE_VECTORS] own, counts
    cdef Py_ssize_t panel, i
    cdef int v
    for panel in range(ceil_div(size, CODE_PANEL)):
        for v in range(CODE_VECTORS):
            own[v] = i32_load(values + panel * CODE_PANEL + v * CODE_LANES)
            counts[v] = i32_splat(0)
        for i in range(size):
            for v in range(CODE_VECTORS):
                counts[v] = i32_count_greater(counts[v], own[v], i32_splat(values[i]))
        for v in range(CODE_VECTORS):
            i32_store(ranks + panel * CODE_PANEL + v * CODE_LANES, counts[v])


cdef inline int32_t find_kth_word(
    const int32_t* words, Py_ssize_t size, Py_ssize_t rank
) noexcept nogil:
    """The word with the given rank, of at most RANK_SORT_CAPACITY that are padded to panels."""
    cdef int32_t[RANK_SORT_CAPACITY] ranks
    cdef int32_t kth = INT32_MIN
    cdef Py_ssize_t i
    compute_ranks(words, size, ranks)
    for i in range(size):
        kth = max(kth, words[i] if ranks[i] <= <int32_t>rank else INT32_MIN)
    return kth


cdef void sort_small_entries(double* keys, Py_ssize_t* indices, Py_ssize_t size) noexcept nogil:
    """Sort at most RANK_SORT_CAPACITY entries."""
    cdef int32_t[RANK_SORT_CAPACITY] prefixes, ranks
    cdef double[RANK_SORT_CAPACITY] ranked_keys
    cdef Py_ssize_t[RANK_SORT_CAPACITY] ranked_indices
    cdef Py_ssize_t i
    cdef int shift
    if size <= MAX_INSERTION_SORT_SIZE:
        for i in range(1, size):
            insert_entry(keys, indices, i, keys[i], indices[i])
        return
    cdef uint64_t lowest = ~0ULL
    cdef uint64_t highest = 0
    for i in range(size):
        lowest = min(lowest, to_sort_key(keys[i]))
        highest = max(highest, to_sort_key(keys[i]))
    # The exponent of the range, as a float64, is its bit length less one.
    shift = <int>(to_sort_key(<double><int64_t>((highest - lowest) >> 1 | 1)) >> 52 & 0x7FF) - 1021
    shift = max(0, shift - RANK_SORT_PREFIX_BITS)
    memset(prefixes, 0, sizeof(prefixes))
    for i in range(size):
        prefixes[i] = <int32_t>((to_sort_key(keys[i]) - lowest) >> shift << RANK_SORT_BITS | i)
    compute_ranks(prefixes, size, ranks)
    for i in range(size):
        ranked_keys[ranks[i]] = keys[i]
        ranked_indices[ranks[i]] = indices[i]
    cdef double largest = -math.INFINITY
    for i in range(size):
        if ranked_keys[i] > largest:
            largest = ranked_keys[i]
            keys[i] = largest
            indices[i] = ranked_indices[i]
        else:
            insert_entry(keys, indices, i, ranked_keys[i], ranked_indices[i])


cdef Py_ssize_t partition_entries(
    double* keys, Py_ssize_t* indices, Py_ssize_t size, uint64_t* random_state
) noexcept nogil:
    """Partition around a random pivot, and return the pivot's final position."""
    cdef Py_ssize_t i = random_index(random_state, size)
    cdef Py_ssize_t front = 0
    cdef Py_ssize_t pivot_index = indices[i]
    cdef Py_ssize_t index
    cdef double pivot = keys[i]
    cdef double key
    size -= 1
    keys[i] = keys[size]
    indices[i] = indices[size]
    for i in range(size):
        key = keys[i]
        index = indices[i]
        keys[i] = keys[front]
        indices[i] = indices[front]
        keys[front] = key
        indices[front] = index
        front += is_greater(pivot, pivot_index, key, index)
    keys[size] = keys[front]
    indices[size] = indices[front]
    keys[front] = pivot
    indices[front] = pivot_index
    return front


cdef void select_entry(
    double* keys, Py_ssize_t* indices, Py_ssize_t size, Py_ssize_t rank
) noexcept nogil:
    """Move the entry of the given rank to that position, with all smaller entries before it."""
    cdef uint64_t random_state = size
    cdef Py_ssize_t pivot
    while size > RANK_SORT_CAPACITY:
        pivot = partition_entries(keys, indices, size, &random_state)
        if pivot == rank:
            return
        if pivot > rank:
            size = pivot
        else:
            keys += pivot + 1
            indices += pivot + 1
            size -= pivot + 1
            rank -= pivot + 1
    sort_small_entries(keys, indices, size)


cdef void sort_entries(
    Job job, ThreadContext* context, double* keys, Py_ssize_t* indices, Py_ssize_t size
) noexcept nogil:
    """Sort any number of entries. A long sort ends early if `job` stops."""
    cdef uint64_t random_state = size
    cdef Py_ssize_t pivot
    while size > RANK_SORT_CAPACITY:
        if size > POLL_INTERVAL_ENTRIES and not job.should_continue(context):
            return
        pivot = partition_entries(keys, indices, size, &random_state)
        sort_entries(job, context, keys, indices, pivot)
        keys += pivot + 1
        indices += pivot + 1
        size -= pivot + 1
    sort_small_entries(keys, indices, size)
