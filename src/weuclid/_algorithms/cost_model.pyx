"""Estimated CPU cycles of each search method. The coefficients are empirical, from AVX2 cores.

The estimates choose between methods and set the thread count. They never affect results.
Counts are passed as floats, so that their products cannot overflow.
"""

from libc cimport math

cdef double AVERAGE_LEAF_ROWS = 24  # a leaf has 17 to 32
RADIUS_SEARCH_K = 10  # rows; the match count assumed for a radius search, whose k is 0


cdef double estimate_entry_count(double row_count, double k) noexcept:
    """Return how many rows, in random order, are among the `k` best when they arrive."""
    return k * math.log(1 + row_count / max(k, 1))


cpdef double estimate_brute_force_row(double column_count) noexcept:
    """Return the cycles for one of a query's distances to consecutive rows."""
    return 0.5 * column_count + 3


cpdef double estimate_brute_force(
    double query_count, double row_count, double column_count, double k
) noexcept:
    cdef double distances = row_count * estimate_brute_force_row(column_count) + 0.4 * column_count
    return query_count * (distances + 60 + 30 * estimate_entry_count(row_count, k))


def estimate_matrix_search(
    double query_count, double row_count, double column_count, double k, *, bint skip_missing
):
    cdef double pair = 3 + column_count / (3.5 if skip_missing else 8)
    cdef double packing = 100_000 + 4 * (query_count + row_count) * column_count
    cdef double selection = (
        200 + 30 * estimate_entry_count(row_count, k) + k * estimate_refinement(column_count)
    )
    return packing + query_count * (row_count * pair + selection)


cpdef double estimate_refinement(double column_count) noexcept:
    """Return the cycles for the row kernel's distance to one candidate, at a random address."""
    return 40 + 0.5 * column_count


cpdef double estimate_tree_build(double row_count, double column_count) noexcept:
    cdef double level_count = math.log2(1 + row_count / AVERAGE_LEAF_ROWS)
    return 60_000 + row_count * (level_count * (17 + column_count / 3) + 5 * column_count)


cpdef double estimate_uniform_visits(double row_count, double column_count, double k) noexcept:
    """Return the leaves and nodes that a query visits if the rows fill their space uniformly.

    Data of lower intrinsic dimension visits fewer.
    """
    cdef double relative_diameter = 1.1 * math.pow(max(k, 1) / AVERAGE_LEAF_ROWS, 1 / column_count)
    cdef double leaf_count = math.pow(1 + relative_diameter, min(column_count, 64))
    return 1 + 1.4 * min(leaf_count, math.ceil(row_count / AVERAGE_LEAF_ROWS))


cpdef double estimate_tree_query(double visit_count, double column_count, double k) noexcept:
    return 200 + 50 * k + visit_count * (70 + 8 * column_count)


cpdef double estimate_quantization(double row_count, double column_count) noexcept:
    return 120_000 + row_count * (2 * column_count + 2) + 80 * column_count


cpdef double estimate_tile_pair(double column_count) noexcept:
    """Return the cycles to score one pair of int16 rows in a tile."""
    return column_count / 26 + 0.35


cpdef double estimate_rescoring(double column_count) noexcept:
    """Return the cycles to score, on its full int16 rows, one pair that passed a projection."""
    return 45 + column_count / 9


cpdef double estimate_quantized_search(
    double query_count, double row_count, double column_count, double k, double pair_cycles
) noexcept:
    # A few queries are bound by memory bandwidth, and cost as much as three.
    cdef double scoring = max(query_count, 3) * row_count * pair_cycles
    cdef double selection = (
        600 + (5 + k / 2) * column_count + 70 * estimate_entry_count(row_count, k)
    )
    return scoring + query_count * selection


cpdef double estimate_reweighted_search(
    double query_count, double row_count, double column_count, double k
) noexcept:
    cdef double scoring = row_count * (column_count / 10 + 8)
    cdef double selection = 600 + 12 * column_count + 30 * estimate_entry_count(row_count, k)
    return query_count * (scoring + selection + 2 * k * estimate_refinement(column_count))


cpdef double estimate_subspace_iteration(
    double row_count, double column_count, double component_count, double product_count
) noexcept:
    return 300_000 + column_count * component_count * (
        product_count * row_count / 12 + component_count
    )


cpdef double estimate_assignment(
    double query_count, double center_count, double column_count
) noexcept:
    cdef double setup = 60_000 + (120 + 6 * center_count) * column_count
    return setup + query_count * (
        2.6 * column_count + 25 + center_count * (column_count / 32 + 0.5)
    )
