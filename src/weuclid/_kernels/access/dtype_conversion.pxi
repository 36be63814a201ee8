# Strided gather with conversion to float64: any dtype, byte order, alignment, mask, chunking or
# index array. Each dtype gets its own inlined loops. Missing elements become NaN.

cdef double[2] MASK_ADDEND = [0, math.NAN]  # added to an element, to mask it without a branch


cdef struct AxisIndexer:  # one axis of a block
    Py_ssize_t count
    Py_ssize_t first  # element i has index first + indices[i], or first + i if that is NULL
    const Py_ssize_t* indices
    Py_ssize_t stride, mask_stride  # in bytes
    Py_ssize_t out_stride  # in elements
    Py_ssize_t prefetch_distance  # in bytes, from an indexed element; 0 for no prefetch


cdef inline Py_ssize_t get_axis_index(const AxisIndexer* axis, Py_ssize_t i) noexcept nogil:
    return axis.first + (i if axis.indices == NULL else axis.indices[i])


cdef inline bint has_residuals(const MatrixLayout* layout) noexcept nogil:
    """Whether some value is the sum of its float64 rounding and a nonzero residual."""
    return layout.has_large_int64 or layout.residuals != NULL


cdef inline int get_item_size(descriptors.DTypeCode dtype_code) noexcept nogil:
    if (
        dtype_code == descriptors.FLOAT64 or dtype_code == descriptors.INT64
        or dtype_code == descriptors.UINT64
    ):
        return 8
    if (
        dtype_code == descriptors.FLOAT32 or dtype_code == descriptors.INT32
        or dtype_code == descriptors.UINT32
    ):
        return 4
    return (
        2 if dtype_code == descriptors.FLOAT16 or dtype_code == descriptors.INT16
        or dtype_code == descriptors.UINT16
        else 1
    )


cdef inline double decode_float16(uint32_t bits) noexcept nogil:
    """Exact and branch-free. No intermediate is subnormal, so flush-to-zero modes have no effect.

    A subnormal is decoded with an implicit leading bit of 2**-14, which is then subtracted.
    """
    cdef uint32_t sign = bits >> 15 << 31
    cdef uint32_t exponent = bits & 0x7C00U
    cdef uint32_t is_subnormal = (exponent - 1U) >> 31
    cdef uint32_t is_non_finite = (exponent + 0x400U) >> 15
    cdef uint32_t high_word = ((bits & 0x7FFFU) << 10) + ((1023U - 15U + is_subnormal) << 20)
    cdef uint32_t leading_bit = (0U - is_subnormal) & (sign | (1023U - 14U) << 20)
    high_word |= sign | ((0U - is_non_finite) & 0x7FF00000U)
    return bits_to_double(<uint64_t>high_word << 32) - bits_to_double(<uint64_t>leading_bit << 32)


cdef inline double decode_element(
    descriptors.DTypeCode dtype_code, bint is_byte_swapped, bint read_residuals, const char* element
) noexcept nogil:
    """Read an unaligned element; with `read_residuals`, a 64-bit integer's rounding error."""
    cdef uint64_t bits
    cdef uint32_t word
    cdef uint16_t half_word
    cdef float float32_value
    cdef double upper, lower
    if get_item_size(dtype_code) == 1:
        return (
            <int8_t>element[0] if dtype_code == descriptors.INT8 else <int32_t><uint8_t>element[0]
        )
    if get_item_size(dtype_code) == 2:
        memcpy(&half_word, element, 2)
        word = <uint16_t>(half_word << 8 | half_word >> 8) if is_byte_swapped else half_word
        if dtype_code != descriptors.FLOAT16:
            return <int32_t><int16_t>word if dtype_code == descriptors.INT16 else <int32_t>word
        return decode_float16(word)
    if get_item_size(dtype_code) == 4:
        memcpy(&word, element, 4)
        if is_byte_swapped:
            word = word << 24 | (word & 0xFF00U) << 8 | (word >> 8 & 0xFF00U) | word >> 24
        memcpy(&float32_value, &word, 4)
        if dtype_code == descriptors.FLOAT32:
            return float32_value
        return <double><int32_t>word if dtype_code == descriptors.INT32 else <double>word
    memcpy(&bits, element, 8)
    if is_byte_swapped:
        bits = (bits & 0x00FF00FF00FF00FFULL) << 8 | (bits >> 8 & 0x00FF00FF00FF00FFULL)
        bits = (bits & 0x0000FFFF0000FFFFULL) << 16 | (bits >> 16 & 0x0000FFFF0000FFFFULL)
        bits = bits << 32 | bits >> 32
    if dtype_code == descriptors.FLOAT64:
        return bits_to_double(bits)
    # Each half is placed in a mantissa, which vectorizes where a cast does not.
    cdef uint64_t lower_bias = 0x433ULL << 52  # the bits of 2**52
    cdef uint64_t upper_bias = 0x453ULL << 52  # the bits of 2**84
    if dtype_code == descriptors.INT64:
        upper_bias |= 0x80000000ULL  # adds 2**63, which makes the upper half unsigned
    lower = bits_to_double(bits & 0xFFFFFFFFULL | lower_bias) - bits_to_double(lower_bias)
    upper = bits_to_double(bits >> 32 ^ upper_bias) - bits_to_double(upper_bias)
    return lower - ((upper + lower) - upper) if read_residuals else upper + lower


cdef inline void convert_block(
    descriptors.DTypeCode dtype_code, bint is_byte_swapped, bint read_residuals, const char* data,
    const AxisIndexer* outer, const AxisIndexer* inner, double* out
) noexcept nogil:
    """Decode outer.count x inner.count elements. Only the contiguous loop is vectorized."""
    cdef Py_ssize_t count = inner.count
    cdef Py_ssize_t stride = inner.stride
    cdef Py_ssize_t step = inner.out_stride
    cdef Py_ssize_t item_size = get_item_size(dtype_code)
    cdef Py_ssize_t prefetch_distance = inner.prefetch_distance
    cdef const Py_ssize_t* indices = inner.indices
    cdef const char* start
    cdef Py_ssize_t i, j, first, stop
    for i in range(outer.count):
        start = data + get_axis_index(outer, i) * outer.stride + inner.first * stride
        if indices != NULL:
            for j in range(count):
                if prefetch_distance:
                    prefetch(start + indices[j] * stride + prefetch_distance)
                out[j * step] = decode_element(
                    dtype_code, is_byte_swapped, read_residuals, start + indices[j] * stride
                )
        elif stride == item_size and step == 1:
            first = 0
            while first < count:
                stop = min(first + DECODE_RUN_LENGTH, count)
                for j in range((stop - first) * item_size // CACHE_LINE_BYTES):
                    prefetch(
                        start + first * item_size + j * CACHE_LINE_BYTES + DECODE_PREFETCH_BYTES
                    )
                for j in range(first, stop):
                    out[j] = decode_element(
                        dtype_code, is_byte_swapped, read_residuals, start + j * item_size
                    )
                first = stop
        else:
            for j in range(count):
                out[j * step] = decode_element(
                    dtype_code, is_byte_swapped, read_residuals, start + j * stride
                )
        out += outer.out_stride


cdef inline void convert_if_dtype(
    descriptors.DTypeCode dtype_code, const ChunkDescriptor* chunk, const AxisIndexer* outer,
    const AxisIndexer* inner, double* out
) noexcept nogil:
    """Call `convert_block` with constant arguments if `chunk` has this dtype."""
    if chunk.dtype_code == dtype_code and chunk.is_byte_swapped and get_item_size(dtype_code) > 1:
        convert_block(dtype_code, True, False, chunk.data, outer, inner, out)
    elif chunk.dtype_code == dtype_code:
        convert_block(dtype_code, False, False, chunk.data, outer, inner, out)


cdef void convert_values(
    const ChunkDescriptor* chunk, const AxisIndexer* outer, const AxisIndexer* inner, double* out
) noexcept nogil:
    """A constant dtype code specializes the inlined loops."""
    convert_if_dtype(descriptors.FLOAT64, chunk, outer, inner, out)
    convert_if_dtype(descriptors.FLOAT32, chunk, outer, inner, out)
    convert_if_dtype(descriptors.FLOAT16, chunk, outer, inner, out)
    convert_if_dtype(descriptors.INT64, chunk, outer, inner, out)
    convert_if_dtype(descriptors.INT32, chunk, outer, inner, out)
    convert_if_dtype(descriptors.INT16, chunk, outer, inner, out)
    convert_if_dtype(descriptors.INT8, chunk, outer, inner, out)
    convert_if_dtype(descriptors.UINT64, chunk, outer, inner, out)
    convert_if_dtype(descriptors.UINT32, chunk, outer, inner, out)
    convert_if_dtype(descriptors.UINT16, chunk, outer, inner, out)
    convert_if_dtype(descriptors.UINT8, chunk, outer, inner, out)


cdef void convert_residuals(
    const ChunkDescriptor* chunk, const AxisIndexer* outer, const AxisIndexer* inner, double* out
) noexcept nogil:
    """The rounding errors of `convert_values`, which only 64-bit integers have."""
    cdef Py_ssize_t i, j
    if chunk.dtype_code == descriptors.INT64 or chunk.dtype_code == descriptors.UINT64:
        convert_block(chunk.dtype_code, chunk.is_byte_swapped, True, chunk.data, outer, inner, out)
        return
    for i in range(outer.count):
        for j in range(inner.count):
            out[i * outer.out_stride + j * inner.out_stride] = 0


cdef void gather_values(
    const ChunkDescriptor* chunk, const AxisIndexer* outer, AxisIndexer inner, double* out
) noexcept nogil:
    """`convert_values` for an inner axis with indices, of which there is at least one."""
    cdef double[DECODE_BUFFER_SIZE] span_buffer
    cdef Py_ssize_t min_index = inner.indices[0]
    cdef Py_ssize_t max_index = min_index
    cdef Py_ssize_t i, j
    for j in range(inner.count):
        min_index = min(min_index, inner.indices[j])
        max_index = max(max_index, inner.indices[j])
    cdef AxisIndexer span = AxisIndexer(
        max_index - min_index + 1, inner.first + min_index, NULL, inner.stride, 0, 1, 0
    )
    cdef AxisIndexer line = AxisIndexer(1, 0, NULL, outer.stride, 0, 0, 0)
    # Where scalar decoding is slow, dense indices select from a span decoded with vectors.
    if (
        (
            chunk.is_byte_swapped or chunk.dtype_code == descriptors.FLOAT16
            or chunk.dtype_code == descriptors.INT64
        )
        and inner.stride == get_item_size(chunk.dtype_code)
        and span.count <= min(MAX_DECODED_SPAN_RATIO * inner.count, <Py_ssize_t>DECODE_BUFFER_SIZE)
    ):
        for i in range(outer.count):
            line.first = get_axis_index(outer, i)
            convert_values(chunk, &line, &span, span_buffer)
            for j in range(inner.count):
                out[j * inner.out_stride] = span_buffer[inner.indices[j] - min_index]
            out += outer.out_stride
        return
    if outer.count == 1 and span.count < MAX_PREFETCHED_SPAN_RATIO * inner.count:
        inner.prefetch_distance = span.count * inner.stride
    convert_values(chunk, outer, &inner, out)


cdef void load_chunk(
    const ChunkDescriptor* chunk, const AxisIndexer* outer, const AxisIndexer* inner,
    bint read_residuals, double* out
) noexcept nogil:
    """Decode a block of one chunk, then apply its mask or validity bitmap."""
    cdef Py_ssize_t i, j, bit_index
    cdef const uint8_t* mask
    if read_residuals:
        convert_residuals(chunk, outer, inner, out)
    elif inner.indices != NULL and inner.count:
        gather_values(chunk, outer, inner[0], out)
    else:
        convert_values(chunk, outer, inner, out)
    if chunk.mask != NULL:
        for i in range(outer.count):
            mask = chunk.mask + get_axis_index(outer, i) * outer.mask_stride
            for j in range(inner.count):
                out[i * outer.out_stride + j * inner.out_stride] += MASK_ADDEND[
                    mask[get_axis_index(inner, j) * inner.mask_stride] != 0
                ]
    if chunk.validity != NULL:
        for j in range(inner.count):
            bit_index = chunk.validity_offset + get_axis_index(inner, j)
            out[j * inner.out_stride] += MASK_ADDEND[
                ~chunk.validity[bit_index >> 3] >> (bit_index & 7) & 1
            ]


cdef inline AxisIndexer make_axis_indexer(
    const Py_ssize_t* indices, Py_ssize_t first, Py_ssize_t count, Py_ssize_t out_stride
) noexcept nogil:
    """Describe `count` elements from `first`, through `indices` unless that is NULL."""
    if indices == NULL:
        return AxisIndexer(count, first, NULL, 0, 0, out_stride, 0)
    return AxisIndexer(count, 0, indices + first, 0, 0, out_stride, 0)


cdef inline const ChunkDescriptor* find_chunk(
    const MatrixLayout* layout, Py_ssize_t column, Py_ssize_t row
) noexcept nogil:
    """Binary search for the chunk of a table's column that holds `row`."""
    cdef Py_ssize_t low = layout.chunk_offsets[column]
    cdef Py_ssize_t high = layout.chunk_offsets[column + 1] - 1
    cdef Py_ssize_t middle
    while low < high:
        middle = (low + high) // 2
        if layout.chunks[middle].stop <= row:
            low = middle + 1
        else:
            high = middle
    return layout.chunks + low


cdef void load_chunked_column(
    const MatrixLayout* layout, Py_ssize_t column, const AxisIndexer* rows, bint read_residuals,
    double* out
) noexcept nogil:
    """Decode `rows` of a table's column, in one segment per chunk visited."""
    cdef AxisIndexer unit_axis = AxisIndexer(1, 0, NULL, 0, 0, 0, 0)
    cdef AxisIndexer segment
    cdef const ChunkDescriptor* chunk
    cdef Py_ssize_t loaded_count = 0
    cdef Py_ssize_t count
    while loaded_count < rows.count:
        chunk = find_chunk(layout, column, get_axis_index(rows, loaded_count))
        count = rows.count - loaded_count
        if rows.indices == NULL:
            count = min(count, chunk.stop - rows.first - loaded_count)
        elif layout.chunk_offsets[column + 1] - layout.chunk_offsets[column] > 1:
            count = 1
            while loaded_count + count < rows.count and (
                chunk.start <= rows.indices[loaded_count + count] < chunk.stop
            ):
                count += 1
        segment = make_axis_indexer(rows.indices, rows.first + loaded_count, count, rows.out_stride)
        segment.first -= chunk.start
        segment.stride = chunk.stride
        segment.mask_stride = chunk.mask_stride
        load_chunk(
            chunk, &unit_axis, &segment, read_residuals, out + loaded_count * rows.out_stride
        )
        loaded_count += count


cdef void load_elements(
    const MatrixLayout* layout, Py_ssize_t row, Py_ssize_t count, Py_ssize_t column,
    Py_ssize_t width, double* out, Py_ssize_t row_stride, Py_ssize_t column_stride,
    bint read_residuals
) noexcept nogil:
    """Copy `count` rows by `width` columns to `out`, whose strides are in elements.

    With `read_residuals`, copy the rounding errors of the float64 values instead.
    """
    cdef AxisIndexer rows = make_axis_indexer(layout.row_indices, row, count, row_stride)
    cdef AxisIndexer columns = make_axis_indexer(
        layout.column_indices, column, width, column_stride
    )
    cdef const ChunkDescriptor* chunk = layout.chunks
    cdef Py_ssize_t i, j
    if read_residuals and layout.residuals != NULL:
        for i in range(count):
            for j in range(width):
                out[i * row_stride + j * column_stride] = layout.residuals[
                    get_axis_index(&rows, i) * layout.residual_stride + column + j
                ]
        return
    if (
        layout.column_indices != NULL and width > DECODE_BUFFER_SIZE // 2
        and not layout.is_column_major
    ):
        j = width // 2
        load_elements(layout, row, count, column, j, out, row_stride, column_stride, read_residuals)
        out += j * column_stride
        load_elements(
            layout, row, count, column + j, width - j, out, row_stride, column_stride,
            read_residuals
        )
        return
    if layout.chunk_offsets != NULL:
        for j in range(width):
            load_chunked_column(
                layout, get_axis_index(&columns, j), &rows, read_residuals, out + j * column_stride
            )
    else:
        rows.stride = chunk.stride
        rows.mask_stride = chunk.mask_stride
        columns.stride = chunk.column_stride
        columns.mask_stride = chunk.mask_column_stride
        if (
            rows.indices == NULL and columns.indices == NULL and chunk.mask == NULL
            and chunk.stride == width * chunk.column_stride
            and row_stride == width * column_stride
        ):
            columns.count = width * count  # the block is one strided sequence
            rows.count = 1
            load_chunk(chunk, &rows, &columns, read_residuals, out)
        elif (
            count > 1
            and (
                width < MIN_INNER_LOOP_LENGTH
                or (layout.is_column_major and (count >= MIN_INNER_LOOP_LENGTH or row_stride == 1))
            )
        ):
            load_chunk(chunk, &columns, &rows, read_residuals, out)
        else:
            load_chunk(chunk, &rows, &columns, read_residuals, out)
    if layout.column_scales != NULL:
        for i in range(count):
            for j in range(width):
                out[i * row_stride + j * column_stride] *= layout.column_scales[column + j]
