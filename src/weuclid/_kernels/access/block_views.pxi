# Float64 views of a block of `count` rows from `row` and `width` columns from `column`. A view
# points into the input where its layout allows; otherwise the block is converted, and if necessary
# transposed in LANES x LANES tiles, into the caller's buffer of count * width elements.

cdef struct StridedView:  # strides are in elements
    const double* data
    Py_ssize_t row_stride, column_stride


cdef inline StridedView view_chunk(
    const ChunkDescriptor* chunk, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    return StridedView(
        <const double*>(chunk.data + row * chunk.stride + column * chunk.column_stride),
        chunk.stride >> 3, chunk.column_stride >> 3
    )


cdef inline const double* get_row_pointer(
    const MatrixLayout* layout, Py_ssize_t row
) noexcept nogil:
    """The address of a row. Requires `layout.has_contiguous_rows`."""
    if layout.row_indices != NULL:
        row = layout.row_indices[row]
    return <const double*>(layout.chunks.data + row * layout.chunks.stride)


cdef void transpose_to_rows(
    const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count, Py_ssize_t column,
    Py_ssize_t width, double* out
) noexcept nogil:
    """Copy a column-major block of at least LANES rows to row-major `out`.

    The last tile of each axis overlaps the previous one, so no load is partial.
    """
    cdef double[LANES][TRANSPOSE_BATCH_ROWS] buffers
    cdef double[LANES * LANES] last_tile
    cdef double* target
    cdef bint is_in_bounds
    cdef const double* segments[LANES]
    cdef Py_ssize_t[LANES] prefetch_offsets
    cdef f64x[LANES] square
    cdef Py_ssize_t lanes = min(width, <Py_ssize_t>LANES)
    cdef Py_ssize_t batch_index, start, batch_rows, tile, j, v, i, offset
    cdef int lane
    for tile in range(ceil_div(width, LANES)):
        j = min(tile * LANES, width - lanes)
        for batch_index in range(ceil_div(count, TRANSPOSE_BATCH_ROWS)):
            start = min(batch_index * TRANSPOSE_BATCH_ROWS, count - LANES)
            batch_rows = min(<Py_ssize_t>TRANSPOSE_BATCH_ROWS, count - start)
            for lane in range(LANES):
                segments[lane] = segments[0] if lane >= lanes else load_column(
                    layout, row + start, batch_rows, column + j + lane, buffers[lane]
                )
                # A prefetch past a stack buffer would reach unmapped pages, which is slow.
                prefetch_offsets[lane] = (
                    count if lane < lanes and segments[lane] != &buffers[lane][0] else 0
                )
            for v in range(ceil_div(batch_rows, LANES)):
                i = min(v * LANES, batch_rows - LANES)
                for lane in range(LANES):
                    square[lane] = f64_load(segments[lane] + i)
                    prefetch(segments[lane] + i + prefetch_offsets[lane])
                f64_transpose(square)
                offset = (start + i) * width + j
                is_in_bounds = offset + (LANES - 1) * width + LANES <= count * width
                target = out + offset if is_in_bounds else &last_tile[0]
                for lane in range(LANES):  # the next row overwrites a short row's excess
                    f64_store(target + lane * width, square[lane])
                if not is_in_bounds:
                    memcpy(out + offset, last_tile, LANES * width * sizeof(double))


cdef inline StridedView copy_rows(
    const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count, Py_ssize_t column,
    Py_ssize_t width, double* buffer
) noexcept nogil:
    """Copy a block to `buffer` in row-major order."""
    if layout.is_column_major and count >= MIN_TRANSPOSE_ROWS and 2 * width > LANES:
        transpose_to_rows(layout, row, count, column, width, buffer)
    else:
        load_elements(layout, row, count, column, width, buffer, width, 1, False)
    return StridedView(buffer, width, 1)


cdef inline StridedView load_rows(
    const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count, Py_ssize_t column,
    Py_ssize_t width, double* buffer
) noexcept nogil:
    """View a block with a column stride of 1."""
    if layout.has_contiguous_rows and (layout.is_native_float64 or count == 1):
        return StridedView(get_row_pointer(layout, row) + column, layout.chunks.stride >> 3, 1)
    return copy_rows(layout, row, count, column, width, buffer)


cdef inline StridedView load_block(
    const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count, Py_ssize_t column,
    Py_ssize_t width, double* buffer
) noexcept nogil:
    """View a block in the order that is cheapest to produce."""
    if layout.is_native_float64:
        return view_chunk(layout.chunks, row, column)
    if not layout.is_column_major:
        return load_rows(layout, row, count, column, width, buffer)
    load_elements(layout, row, count, column, width, buffer, 1, count, False)
    return StridedView(buffer, 1, count)


cdef inline const double* get_column_pointer(
    const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count, Py_ssize_t column
) noexcept nogil:
    """The address of a column segment that is stored as contiguous float64; otherwise NULL."""
    cdef const ChunkDescriptor* chunk = layout.chunks
    if layout.row_indices != NULL or layout.column_scales != NULL:
        return NULL
    if layout.column_indices != NULL:
        column = layout.column_indices[column]
    if layout.chunk_offsets != NULL:
        chunk = find_chunk(layout, column, row)
        column = 0
    if (
        chunk.dtype_code == descriptors.FLOAT64 and chunk.stride == 8 and row + count <= chunk.stop
        and chunk.is_aligned and not chunk.is_byte_swapped and chunk.mask == NULL
        and chunk.validity == NULL
    ):
        return view_chunk(chunk, row - chunk.start, column).data
    return NULL


cdef inline const double* load_column(
    const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count, Py_ssize_t column, double* buffer
) noexcept nogil:
    """View `count` rows of one column as contiguous float64."""
    cdef const double* segment = get_column_pointer(layout, row, count, column)
    if segment != NULL:
        return segment
    load_elements(layout, row, count, column, 1, buffer, 1, count, False)
    return buffer


cdef inline const double* load_residual(
    const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t column, Py_ssize_t width, double* buffer
) noexcept nogil:
    """The rounding errors of a row's float64 values; NULL if the source has none."""
    if layout.has_large_int64:
        load_elements(layout, row, 1, column, width, buffer, width, 1, True)
        return buffer
    if layout.residuals != NULL:
        row = row if layout.row_indices == NULL else layout.row_indices[row]
        return layout.residuals + row * layout.residual_stride + column
    return NULL


cdef inline StridedView view_lane_rows(
    StridedView block, Py_ssize_t row, Py_ssize_t count, Py_ssize_t width, double* padding_buffer
) noexcept nogil:
    """View LANES rows of a block for `load_lane_column`; rows past `count` repeat the last.

    `padding_buffer` has LANES * width elements.
    """
    cdef Py_ssize_t lane, j
    if row + LANES <= count:
        return StridedView(
            block.data + row * block.row_stride, block.row_stride, block.column_stride
        )
    if row + 1 >= count:
        return StridedView(block.data + (count - 1) * block.row_stride, 0, block.column_stride)
    for j in range(width):
        for lane in range(LANES):
            padding_buffer[j * LANES + lane] = block.data[
                min(row + lane, count - 1) * block.row_stride + j * block.column_stride
            ]
    return StridedView(padding_buffer, 1, LANES)


cdef inline f64x load_lane_column(StridedView rows, Py_ssize_t column) noexcept nogil:
    """One column of LANES rows, as a vector."""
    cdef const double* data = rows.data + column * rows.column_stride
    return f64_load(data) if rows.row_stride == 1 else f64_gather(data, rows.row_stride)


cdef inline void load_lane_square(StridedView rows, Py_ssize_t column, f64x* square) noexcept nogil:
    """LANES columns of LANES rows, as one vector per column."""
    cdef int j
    if rows.column_stride == 1:
        for j in range(LANES):
            square[j] = f64_load(rows.data + j * rows.row_stride + column)
            prefetch(rows.data + (j + ROW_PREFETCH_GROUPS * LANES) * rows.row_stride + column)
        f64_transpose(square)
    else:
        for j in range(LANES):
            square[j] = load_lane_column(rows, column + j)


cdef struct RowCache:  # consecutive rows, converted to float64 once and read many times
    MatrixLayout layout
    ChunkDescriptor chunk
    double* buffer
    Py_ssize_t capacity  # in elements


cdef inline void allocate_row_cache(
    RowCache* cache, char** scratch, const MatrixLayout* layout, Py_ssize_t row_count
) noexcept nogil:
    """Reserve scratch for `row_count` rows; none if the source needs or allows no conversion."""
    cache.capacity = min(
        min(row_count, layout.row_count) * layout.column_count, <Py_ssize_t>MAX_ROW_CACHE_ELEMENTS
    )
    if layout.has_contiguous_rows or has_residuals(layout):
        cache.capacity = 0
    cache.buffer = <double*>arena_allocate(scratch, cache.capacity * sizeof(double))


cdef const MatrixLayout* cache_rows(
    RowCache* cache, const MatrixLayout* layout, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Return a layout with `count` rows from `first`, under their original row indices.

    It describes a float64 copy if the rows fit in `cache`; otherwise it is `layout`.
    """
    cdef Py_ssize_t column_count = layout.column_count
    if count * column_count > cache.capacity:
        return layout
    copy_rows(layout, first, count, 0, column_count, cache.buffer)
    memset(&cache.chunk, 0, sizeof(ChunkDescriptor))
    memset(&cache.layout, 0, sizeof(MatrixLayout))
    cache.chunk.data = <const char*>(<size_t>cache.buffer - first * column_count * sizeof(double))
    cache.chunk.stop = first + count
    cache.chunk.stride = 8 * column_count
    cache.chunk.column_stride = 8
    cache.layout.row_count = first + count
    cache.layout.column_count = column_count
    cache.layout.chunks = &cache.chunk
    cache.chunk.is_aligned = True
    cache.layout.is_native_float64 = True
    cache.layout.has_contiguous_rows = True
    cache.layout.is_underflow_free = layout.is_underflow_free
    return &cache.layout


cdef inline double median_of_three(double a, double b, double c) noexcept nogil:
    return max(min(a, b), min(max(a, b), c))


cdef void choose_center(
    StridedView block, Py_ssize_t count, Py_ssize_t depth, double* center
) noexcept nogil:
    """Tukey's ninther of each of `depth` columns: near the median, and exact for integers."""
    cdef const double* rows[9]
    cdef double[3] medians
    cdef Py_ssize_t i, k, offset
    for i in range(9):
        rows[i] = block.data + i * count // 9 * block.row_stride
    for k in range(depth):
        offset = k * block.column_stride
        for i in range(3):
            medians[i] = median_of_three(rows[i][offset], rows[i + 3][offset], rows[i + 6][offset])
        center[k] = median_of_three(medians[0], medians[1], medians[2])
