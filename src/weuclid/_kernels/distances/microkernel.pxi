# Micro-kernels, as in BLIS: each sums one register tile of pairs from a strip and a panel, as a
# sequence of rank-1 updates.

cdef inline void sum_tile(
    TileFormula formula, int vector_count, const vec* strip, const vec* panel, const vec* weights,
    Py_ssize_t start, Py_ssize_t stop, bint accumulate, vec* tile
) noexcept nogil:
    """Sum columns [start, stop) for the first `vector_count` vectors of each row of `tile`."""
    cdef vec[TILE_SIZE] sums
    cdef vec a, difference, term
    cdef Py_ssize_t k
    cdef int r, v
    for r in range(TILE_ROWS):
        for v in range(vector_count):
            sums[r * TILE_VECTORS + v] = splat(tile, 0)
    for k in range(start, stop):
        for r in range(TILE_ROWS):
            a = splat_at(strip, k * TILE_ROWS + r)
            for v in range(vector_count):
                term = panel[k * TILE_VECTORS + v]
                if formula == DOT_PRODUCT:
                    difference = a
                else:
                    difference = sub(a, term)
                    if vec is f64x:
                        if formula == PRESENT_DIFFERENCE:
                            difference = f64_where_present(difference, difference, difference)
                    term = difference if formula == UNWEIGHTED_DIFFERENCE else mul(
                        difference, splat_at(weights, k)
                    )
                sums[r * TILE_VECTORS + v] = mul_add(term, difference, sums[r * TILE_VECTORS + v])
    for r in range(TILE_ROWS):
        for v in range(vector_count):
            term = sums[r * TILE_VECTORS + v]
            if accumulate:
                term = add(tile[r * TILE_VECTORS + v], term)
            tile[r * TILE_VECTORS + v] = term


cdef inline void sum_tile_of_width(
    TileFormula formula, int vector_count, const vec* strip, const vec* panel, const vec* weights,
    Py_ssize_t start, Py_ssize_t stop, bint accumulate, vec* tile
) noexcept nogil:
    """Dispatch to `sum_tile` with a constant `vector_count`, so that its loops unroll."""
    if vector_count == TILE_VECTORS:
        sum_tile(formula, TILE_VECTORS, strip, panel, weights, start, stop, accumulate, tile)
    elif vector_count == 2:
        sum_tile(formula, 2, strip, panel, weights, start, stop, accumulate, tile)
    else:
        sum_tile(formula, 1, strip, panel, weights, start, stop, accumulate, tile)


cdef inline void compute_tile_sums(
    TileFormula formula, int vector_count, const vec* strip, const vec* panel, const vec* weights,
    Py_ssize_t depth, Py_ssize_t run_length, bint accumulate, vec* tile
) noexcept nogil:
    """Sum `depth` columns into `tile`, in runs of `run_length` that bound the rounding error."""
    cdef Py_ssize_t start = 0, stop
    while start < depth:
        stop = min(start + run_length, depth)
        if formula == DOT_PRODUCT or formula == PRESENT_WEIGHT:
            sum_tile_of_width(
                DOT_PRODUCT, vector_count, strip, panel, weights, start, stop, accumulate, tile
            )
        elif formula == WEIGHTED_DIFFERENCE:
            sum_tile_of_width(
                WEIGHTED_DIFFERENCE, vector_count, strip, panel, weights, start, stop,
                accumulate, tile
            )
        elif formula == UNWEIGHTED_DIFFERENCE:
            sum_tile_of_width(
                UNWEIGHTED_DIFFERENCE, vector_count, strip, panel, weights, start, stop,
                accumulate, tile
            )
        elif vec is f64x:
            sum_tile_of_width(
                PRESENT_DIFFERENCE, vector_count, strip, panel, weights, start, stop,
                accumulate, tile
            )
        start = stop
        accumulate = True


cdef inline void sum_integer_tile(
    const int32_t* strip, const int32_t* panel, Py_ssize_t pair_count, int32_t* tile
) noexcept nogil:
    """Write the TILE_ROWS x CODE_PANEL dot products over `pair_count` pairs of int16 columns."""
    cdef i32x[CODE_TILE_SIZE] sums
    cdef i32x a
    cdef Py_ssize_t k
    cdef int r, v
    for r in range(CODE_TILE_SIZE):
        sums[r] = i32_splat(0)
    for k in range(pair_count):
        for r in range(TILE_ROWS):
            a = i32_splat(strip[k * TILE_ROWS + r])
            for v in range(CODE_VECTORS):
                sums[r * CODE_VECTORS + v] = i32_add(
                    sums[r * CODE_VECTORS + v],
                    i32_pair_products(a, i32_load(panel + k * CODE_PANEL + v * CODE_LANES))
                )
    for r in range(CODE_TILE_SIZE):
        i32_store(tile + r * CODE_LANES, sums[r])
