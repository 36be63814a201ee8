# One query's results: the k best rows (buffered top-k selection), or all rows within a radius.
#
# A key is a distance, negated for `farthest`. Ties go to the lower row index. Candidates that beat
# the threshold are appended unsorted; when the buffer fills, a selection keeps the k best and
# lowers the threshold. This has fewer unpredictable branches than a heap.

cdef struct ResultSet:
    double* keys
    Py_ssize_t* indices
    Py_ssize_t size  # in a radius search this counts all matches, and may exceed `capacity`
    Py_ssize_t capacity
    Py_ssize_t k  # 0 for a radius search
    Py_ssize_t sorted_size  # the entries are sorted while `size` equals this
    double threshold  # (threshold, threshold_index) is the greatest entry that may enter
    Py_ssize_t threshold_index
    MetricParams* params  # of the query
    double sign  # key = sign * distance
    Py_ssize_t excluded_index  # the query's own row, or -1
    const uint8_t* allowed  # optional mask of the row indices that may enter
    size_t allowed_count


cdef inline Py_ssize_t get_buffer_capacity(Py_ssize_t k) noexcept nogil:
    """The entries of scratch that a top-k result set needs; 0 for a radius search."""
    return k + max(k, min(<Py_ssize_t>MAX_SPARE_ENTRIES, 2 * k + 6)) if k else 0


cdef inline bint is_eligible(const ResultSet* results, Py_ssize_t index) noexcept nogil:
    return (
        index != results.excluded_index
        and (
            results.allowed == NULL
            or (<size_t>index < results.allowed_count and results.allowed[index])
        )
    )


cdef void select_best(ResultSet* results) noexcept nogil:
    """Keep the k best of at least k entries, and make the last of them the threshold."""
    select_entry(results.keys, results.indices, results.size, results.k - 1)
    results.sorted_size = results.k if results.size <= RANK_SORT_CAPACITY else -1
    results.size = results.k
    results.threshold = results.keys[results.k - 1]
    results.threshold_index = results.indices[results.k - 1]


cdef inline void update_threshold(ResultSet* results, Py_ssize_t spare_count) noexcept nogil:
    """Select if the first k entries, or more than `spare_count` further ones, have arrived."""
    if results.k and results.size >= results.k and (
        results.size > results.k + spare_count or results.threshold_index == PY_SSIZE_T_MAX
    ):
        select_best(results)


cdef inline void push_candidate(
    ResultSet* results, double distance, Py_ssize_t index
) noexcept nogil:
    cdef double key = results.sign * distance
    if not key < results.threshold and not (
        key == results.threshold and index < results.threshold_index
    ):
        return
    if not is_eligible(results, index):
        return
    if results.size < results.capacity:
        results.keys[results.size] = key
        results.indices[results.size] = index
    results.size += 1
    if results.size == results.capacity and results.k:
        select_best(results)


cdef inline uint64_t find_keys_up_to(
    const double* values, Py_ssize_t count, double sign, double limit
) noexcept nogil:
    """A bit for each of up to 64 values with ``not sign * value > limit``, so also for NaN."""
    cdef uint64_t above = 0
    cdef Py_ssize_t v, tail = count % LANES
    for v in range(count // LANES):
        above |= compare_less(
            f64_splat(limit), f64_mul(f64_splat(sign), f64_load(values + v * LANES))
        ) << v * LANES
    if tail:
        above |= compare_less(
            f64_splat(limit), f64_mul(f64_splat(sign), f64_load_first(values + count - tail, tail))
        ) << (count - tail)
    return ~above & ~0ULL >> (64 - count)


cdef inline double bound_kth_distance(
    const double* distances, Py_ssize_t count, Py_ssize_t k
) noexcept nogil:
    """An upper bound, or NaN, on the k-th smallest distance. 2 k is at most RANK_SORT_CAPACITY.

    It is the k-th smallest of the minima of about 2 k disjoint groups, rounded up to float32.
    """
    cdef float[RANK_SORT_CAPACITY] minima
    cdef int32_t[RANK_SORT_CAPACITY] words
    cdef Py_ssize_t group_count = round_up(2 * k, CODE_PANEL), v, start
    cdef f64x minimum
    cdef float bound
    for v in range(group_count // LANES):
        minimum = f64_splat(math.INFINITY)
        start = v * LANES
        while start + LANES <= count:
            minimum = f64_min(minimum, f64_load(distances + start))
            start += group_count
        f64_store_f32(minima + v * LANES, minimum)
    for v in range(group_count):  # non-negative floats sort as their bit patterns, and NaN last
        memcpy(words + v, minima + v, sizeof(float))
        words[v] &= 0x7FFFFFFF
    words[0] = find_kth_word(words, group_count, k - 1)
    memcpy(&bound, words, sizeof(float))
    return bound * (1 + 2.0 ** -22) + FLT_MIN


cdef void push_distances(
    ResultSet* results, const double* distances, Py_ssize_t count, Py_ssize_t first_row,
    const Py_ssize_t* row_ids
) noexcept nogil:
    """Offer rows `first_row` onward, whose indices are `row_ids[row]`, or `row` if that is NULL."""
    cdef Py_ssize_t start = 0, row
    cdef Py_ssize_t k = results.k + (results.excluded_index >= 0)
    cdef uint64_t passed
    cdef double limit = math.INFINITY
    # An empty result set would accept every row, so a bound replaces its first selections.
    cdef bint is_bounded = (
        results.k and results.size == 0 and results.sign > 0 and results.allowed == NULL
        and 2 * k <= min(count, <Py_ssize_t>RANK_SORT_CAPACITY)
    )
    if is_bounded:
        limit = bound_kth_distance(distances, min(count, <Py_ssize_t>MAX_BOUNDED_ROWS), k)
    while start < count:
        passed = find_keys_up_to(
            distances + start, min(<Py_ssize_t>PUSH_BLOCK_ROWS, count - start), results.sign,
            limit if limit < results.threshold else results.threshold
        )
        while passed:
            row = start + find_lowest_bit(passed)
            passed &= passed - 1
            push_candidate(
                results, distances[row],
                first_row + row if row_ids == NULL else row_ids[first_row + row]
            )
        start += PUSH_BLOCK_ROWS
    if is_bounded:
        update_threshold(results, 0)
