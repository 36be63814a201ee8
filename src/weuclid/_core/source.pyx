"""Describes the memory layout of an array or table, so that kernels read it without a copy."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

from weuclid._core.vectors cimport get_index_data, is_contiguous_vector

import numpy as np

cnp.import_array()

cdef Py_ssize_t SIGNAL_CHECK_INTERVAL = 1 << 22  # elements; a few milliseconds of scanning


cdef bint describe_chunk(ChunkDescriptor* chunk, cnp.ndarray values) noexcept:
    """Describe a 1-D or 2-D array; False if kernels cannot read its dtype."""
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(values)
    cdef int log2_size = (size > 1) + (size > 2) + (size > 4)
    memset(chunk, 0, sizeof(ChunkDescriptor))
    if cnp.PyArray_ISFLOAT(values) and size <= 8:
        chunk.dtype_code = <DTypeCode>(<int>FLOAT64 + 3 - log2_size)
    elif cnp.PyArray_ISSIGNED(values):
        chunk.dtype_code = <DTypeCode>(<int>INT8 + log2_size)
    elif cnp.PyArray_ISUNSIGNED(values) or cnp.PyArray_ISBOOL(values):
        chunk.dtype_code = <DTypeCode>(<int>UINT8 + log2_size)
    else:
        return False
    chunk.data = cnp.PyArray_BYTES(values)
    chunk.stop = cnp.PyArray_DIM(values, 0)
    chunk.stride = cnp.PyArray_STRIDE(values, 0)
    chunk.column_stride = cnp.PyArray_STRIDE(values, 1) if cnp.PyArray_NDIM(values) == 2 else size
    chunk.is_byte_swapped = not cnp.PyArray_ISNOTSWAPPED(values)
    chunk.is_aligned = (<size_t>chunk.data | chunk.stride | chunk.column_stride) & (size - 1) == 0
    return True


cdef int check_indices(
    str name, const Py_ssize_t* indices, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop
) except -1:
    """Raise IndexError unless start <= index < stop for every index."""
    cdef Py_ssize_t i
    if not are_indices_in_range(indices, count, start, stop):
        for i in range(count):
            if not start <= indices[i] < stop:
                raise IndexError(
                    f"{name} must be in [{start}, {stop}), got {indices[i]} at position {i}"
                )
    return 0


cdef int check_parallel_array(
    str name, cnp.ndarray array, int type_number, cnp.ndarray values
) except -1:
    """`array` must hold one element of the given NumPy type per element of `values`."""
    if cnp.PyArray_TYPE(array) != type_number:
        raise TypeError(
            f"{name} must have dtype {cnp.PyArray_DescrFromType(type_number)}, got {array.dtype}"
        )
    if not cnp.PyArray_SAMESHAPE(array, values):
        raise ValueError(f"{name} must have shape {np.shape(values)}, got {np.shape(array)}")
    return 0


cdef int set_validity(ChunkDescriptor* chunk, cnp.ndarray validity, Py_ssize_t offset) except -1:
    """Attach an Arrow validity bitmap whose bit `offset` belongs to the chunk's first row."""
    if cnp.PyArray_TYPE(validity) != cnp.NPY_UINT8 or not cnp.PyArray_IS_C_CONTIGUOUS(validity):
        raise TypeError("validity must be a contiguous uint8 array")
    if not 0 <= offset <= 8 * cnp.PyArray_SIZE(validity) - chunk.stop:
        raise ValueError(
            f"validity has {8 * cnp.PyArray_SIZE(validity)} bits, "
            f"which do not cover {chunk.stop} rows at offset {offset}"
        )
    chunk.validity = <const uint8_t*>cnp.PyArray_BYTES(validity)
    chunk.validity_offset = offset
    return 0


cdef int describe_chunk_or_raise(
    ChunkDescriptor* chunk, cnp.ndarray values, cnp.ndarray mask, int ndim
) except -1:
    if values is None:
        raise TypeError("values must be an array, got None")
    if cnp.PyArray_NDIM(values) != ndim:
        raise ValueError(f"expected a {ndim}-D array, got {cnp.PyArray_NDIM(values)}-D")
    if not describe_chunk(chunk, values):
        raise TypeError(f"cannot measure values of dtype {values.dtype}")
    if mask is not None:
        check_parallel_array("mask", mask, cnp.NPY_BOOL, values)
        chunk.mask = <const uint8_t*>cnp.PyArray_BYTES(mask)
        chunk.mask_stride = cnp.PyArray_STRIDE(mask, 0)
        chunk.mask_column_stride = cnp.PyArray_STRIDE(mask, cnp.PyArray_NDIM(mask) - 1)
    return 0


cdef int describe_block_row(ChunkDescriptor* chunk, cnp.ndarray block, Py_ssize_t index) except -1:
    """Describe the 1-D array ``block[index]``."""
    describe_chunk_or_raise(chunk, block, None, 2)
    check_indices("block index", &index, 1, 0, chunk.stop)
    chunk.data += index * chunk.stride
    chunk.stop = cnp.PyArray_DIM(block, 1)
    chunk.stride = chunk.column_stride
    chunk.column_stride = cnp.PyArray_ITEMSIZE(block)
    return 0


cdef Py_ssize_t describe_column(ChunkDescriptor* chunks, column, Py_ssize_t row_count) except -1:
    """Describe one column of `MatrixSource.from_columns`, and return its number of chunks."""
    cdef Py_ssize_t chunk_count = 0
    cdef Py_ssize_t stop = 0
    cdef ChunkDescriptor* chunk
    if type(column) is tuple:
        block, index = <tuple>column
        describe_block_row(chunks, block, index)
        chunk_count = 1
        stop = chunks.stop
    else:
        for values, mask, validity, offset in column:
            chunk = chunks + chunk_count
            describe_chunk_or_raise(chunk, values, mask, 1)
            if validity is not None:
                set_validity(chunk, validity, offset)
            chunk.start = stop
            stop += chunk.stop
            chunk.stop = stop
            chunk_count += 1
    if stop != row_count:
        raise ValueError(f"a column has {stop} rows where the table has {row_count}")
    return chunk_count


cdef inline bint dtype_fits_float32(DTypeCode dtype_code) noexcept:
    return dtype_code not in (FLOAT64, INT32, INT64, UINT32, UINT64)


cdef inline int count_significand_bits(DTypeCode dtype_code) noexcept:
    if dtype_code == FLOAT64:
        return 53
    if dtype_code == FLOAT32:
        return 24
    return 11 if dtype_code == FLOAT16 else 0


cdef uint64_t get_overflow_bits(
    const ChunkDescriptor* chunk, const char* data, Py_ssize_t count, Py_ssize_t stride
) noexcept nogil:
    """Nonzero if `count` 64-bit integers include one that float64 may round."""
    cdef uint64_t bias = <uint64_t>1 << 53 if chunk.dtype_code == INT64 else 0
    cdef uint64_t bits = 0
    cdef uint64_t value
    cdef Py_ssize_t i
    if chunk.is_byte_swapped:
        for i in range(count):
            value = <uint8_t>data[i * stride] << 8 | <uint8_t>data[i * stride + 1]
            bits |= (value << 48) + bias
    elif stride == 8:
        for i in range(count):
            memcpy(&value, data + i * 8, 8)
            bits |= value + bias
    else:
        for i in range(count):
            memcpy(&value, data + i * stride, 8)
            bits |= value + bias
    return bits >> (54 if bias else 53)


cdef int contains_large_int64(const ChunkDescriptor* chunk, Py_ssize_t column_count) except -1:
    """Whether a chunk holds an integer past 2**53. Scans along the axis with the smaller stride."""
    if chunk.dtype_code not in (INT64, UINT64):
        return False
    cdef Py_ssize_t line_count = chunk.stop - chunk.start
    cdef Py_ssize_t line_stride = chunk.stride
    cdef Py_ssize_t length = column_count
    cdef Py_ssize_t stride = chunk.column_stride
    cdef Py_ssize_t unchecked_count = 0  # elements since the last check for signals
    cdef Py_ssize_t line, start, count
    if length == 1 or abs(line_stride) < abs(stride):
        line_count, length = length, line_count
        line_stride, stride = stride, line_stride
    if line_stride == length * stride:
        length *= line_count
        line_count = 1
    for line in range(line_count):
        start = 0
        while start < length:
            count = min(SIGNAL_CHECK_INTERVAL, length - start)
            if get_overflow_bits(
                chunk, chunk.data + line * line_stride + start * stride, count, stride
            ):
                return True
            start += count
            unchecked_count += count
            if unchecked_count >= SIGNAL_CHECK_INTERVAL:
                unchecked_count = 0
                PyErr_CheckSignals()
    return False


cdef int describe_array(
    MatrixLayout* layout, const ChunkDescriptor* chunk, Py_ssize_t column_count
) except -1:
    """Describe the 2-D array that one chunk holds. `layout` points to the descriptor."""
    memset(layout, 0, sizeof(MatrixLayout))
    layout.row_count = chunk.stop
    layout.column_count = column_count
    layout.chunks = chunk
    layout.is_column_major = chunk.stop > 1 and (
        column_count == 1 or 0 < abs(chunk.stride) < abs(chunk.column_stride)
    )
    layout.is_native_float64 = (
        chunk.dtype_code == FLOAT64 and chunk.is_aligned and not chunk.is_byte_swapped
        and chunk.mask == NULL
    )
    layout.has_contiguous_rows = (
        layout.is_native_float64 and (chunk.column_stride == 8 or column_count == 1)
    )
    layout.fits_float32 = dtype_fits_float32(chunk.dtype_code)
    layout.is_underflow_free = chunk.dtype_code != FLOAT64
    layout.has_large_int64 = contains_large_int64(chunk, column_count)
    return 0


@cython.no_gc
cdef class MatrixSource:
    """A read-only 2-D view of real numbers that owns its buffers. Missing values read as NaN."""

    def __init__(
        self, cnp.ndarray values not None, cnp.ndarray mask=None, cnp.ndarray residuals=None
    ):
        if self.owners is not None:  # views point into this descriptor
            raise TypeError("a MatrixSource cannot be initialized twice")
        self.set_array(values, mask)
        if residuals is not None:
            check_parallel_array("residuals", residuals, cnp.NPY_FLOAT64, values)
            if self.layout.has_large_int64:
                raise ValueError("residuals cannot be combined with integers past 2**53")
            self.set_residuals(residuals)

    cdef int set_array(self, cnp.ndarray values, cnp.ndarray mask) except -1:
        self.owners = values, mask
        describe_chunk_or_raise(&self.array_chunk, values, mask, 2)
        return describe_array(&self.layout, &self.array_chunk, cnp.PyArray_DIM(values, 1))

    cdef int set_residuals(self, cnp.ndarray residuals) except -1:
        """`residuals` is float64, with a row per stored row and a column per selected column."""
        if not cnp.PyArray_ISBEHAVED_RO(residuals) or cnp.PyArray_STRIDE(residuals, 1) != 8:
            residuals = np.array(residuals, np.float64, order="C")
        self.residuals = residuals
        self.layout.is_underflow_free = self.layout.fits_float32 = False
        self.layout.residuals = <const double*>cnp.PyArray_BYTES(residuals)
        self.layout.residual_stride = cnp.PyArray_STRIDE(residuals, 0) // 8
        return 0

    @staticmethod
    def from_columns(Py_ssize_t row_count, list columns not None):
        """A source over separately stored columns.

        Each column is a list of chunks (values, mask, validity bitmap, bit offset), or a tuple
        (2-D block, index) that stands for ``block[index]`` without the cost of creating that view.
        """
        if row_count < 0:
            raise ValueError(f"row_count must be at least 0, got {row_count}")
        cdef MatrixSource source = MatrixSource.__new__(MatrixSource)
        cdef cnp.npy_intp size = (len(columns) + 1) * sizeof(Py_ssize_t)
        for column in columns:
            size += (1 if type(column) is tuple else len(column)) * sizeof(ChunkDescriptor)
        cdef cnp.ndarray storage = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
        cdef Py_ssize_t* offsets = <Py_ssize_t*>cnp.PyArray_BYTES(storage)
        cdef ChunkDescriptor* chunk = <ChunkDescriptor*>(offsets + len(columns) + 1)
        cdef Py_ssize_t chunk_count, i
        source.owners = columns, storage
        source.layout.row_count = row_count
        source.layout.column_count = len(columns)
        source.layout.chunks = chunk
        source.layout.chunk_offsets = offsets
        source.layout.is_column_major = True
        source.layout.fits_float32 = True
        source.layout.is_underflow_free = True
        offsets[0] = 0
        for column in columns:
            chunk_count = describe_column(chunk, column, row_count)
            offsets[1] = offsets[0] + chunk_count
            offsets += 1
            for i in range(chunk_count):
                source.layout.fits_float32 &= dtype_fits_float32(chunk[i].dtype_code)
                source.layout.is_underflow_free &= chunk[i].dtype_code != FLOAT64
                source.layout.has_large_int64 = (
                    source.layout.has_large_int64 or contains_large_int64(chunk + i, 1)
                )
            chunk += chunk_count
        return source

    @property
    def row_count(self):
        return self.layout.row_count

    @property
    def column_count(self):
        return self.layout.column_count

    @property
    def is_column_major(self):
        return self.layout.is_column_major

    @property
    def fits_float32(self):
        return self.layout.fits_float32

    @property
    def has_large_int64(self):
        return self.layout.has_large_int64 or self.layout.residuals != NULL

    def get_base_arrays(self):
        """The arrays that hold the values."""
        first = self.owners[0]
        if isinstance(first, MatrixSource):
            return first.get_base_arrays()
        if isinstance(first, list):
            arrays = []
            for column in first:
                if type(column) is tuple:
                    arrays.append(column[0][column[1]])
                else:
                    arrays += [chunk[0] for chunk in column]
            return arrays
        return [first]

    def get_significand_bits(self):
        """Per column, the precision of its storage: 53, 24 or 11 bits; 0 for integers and bool.

        A column whose chunks differ in dtype gets that of its least precise float chunk.
        """
        cdef cnp.npy_intp count = self.layout.column_count
        cdef cnp.ndarray result = cnp.PyArray_ZEROS(1, &count, cnp.NPY_INTP, 0)
        cdef Py_ssize_t* bits = <Py_ssize_t*>cnp.PyArray_DATA(result)
        cdef Py_ssize_t column, stored_column, chunk_index, chunk_bits
        cdef Py_ssize_t first = 0
        cdef Py_ssize_t stop = 1
        for column in range(count):
            if self.layout.chunk_offsets != NULL:
                stored_column = column
                if self.layout.column_indices != NULL:
                    stored_column = self.layout.column_indices[column]
                first = self.layout.chunk_offsets[stored_column]
                stop = self.layout.chunk_offsets[stored_column + 1]
            for chunk_index in range(first, stop):
                chunk_bits = count_significand_bits(self.layout.chunks[chunk_index].dtype_code)
                if bits[column] == 0 or 0 < chunk_bits < bits[column]:
                    bits[column] = chunk_bits
        return result

    cdef MatrixSource create_view(self, object owner):
        cdef MatrixSource source = MatrixSource.__new__(MatrixSource)
        source.layout = self.layout
        source.owners = self, owner
        source.residuals = self.residuals
        return source

    def take_rows(self, const Py_ssize_t[::1] row_indices not None):
        """A view of some rows. It refers to `row_indices`, which must not change afterwards."""
        check_indices(
            "row indices", &row_indices[0], row_indices.shape[0], 0, self.layout.row_count
        )
        if self.layout.row_indices != NULL and row_indices.shape[0]:
            row_indices = np.take(
                <Py_ssize_t[:self.layout.row_count]><Py_ssize_t*>self.layout.row_indices,
                row_indices
            )
        cdef MatrixSource source = self.create_view(row_indices)
        source.layout.row_count = row_indices.shape[0]
        source.layout.row_indices = &row_indices[0]
        source.layout.is_native_float64 = False
        return source

    def select_columns(self, cnp.ndarray column_indices not None):
        """A view of some columns. It refers to `column_indices`, which must not change."""
        if not cnp.PyArray_ISALIGNED(column_indices):  # as restored from an out-of-band pickle
            column_indices = column_indices.copy()
        if not is_contiguous_vector(column_indices, cnp.NPY_INTP):
            raise ValueError("column_indices must be a contiguous 1-D array of dtype intp")
        cdef Py_ssize_t count = cnp.PyArray_SIZE(column_indices)
        cdef const Py_ssize_t* indices = get_index_data(column_indices)
        check_indices("column indices", indices, count, 0, self.layout.column_count)
        column_scales = residuals = None
        if self.residuals is not None:
            residuals = self.residuals.take(column_indices, axis=1)
        if self.layout.column_scales != NULL:
            column_scales = np.array([self.layout.column_scales[indices[j]] for j in range(count)])
        if self.layout.column_indices != NULL:
            column_indices = np.array(
                [self.layout.column_indices[indices[j]] for j in range(count)], np.intp
            )
        cdef MatrixSource source = self.create_view((column_indices, column_scales))
        if column_scales is not None:
            source.layout.column_scales = <const double*>cnp.PyArray_DATA(column_scales)
        if residuals is not None:
            source.set_residuals(residuals)
        source.layout.column_count = count
        source.layout.column_indices = get_index_data(column_indices)
        source.layout.is_native_float64 = source.layout.has_contiguous_rows = False
        return source

    def scale_columns(self, const double[::1] column_scales not None):
        """A view with each column multiplied by a power of two."""
        if column_scales.shape[0] != self.layout.column_count:
            raise ValueError(
                f"len(column_scales) must be {self.layout.column_count}, "
                f"got {column_scales.shape[0]}"
            )
        residuals = None if self.residuals is None else np.multiply(self.residuals, column_scales)
        if self.layout.column_scales != NULL:
            column_scales = np.multiply(
                column_scales, [self.layout.column_scales[j] for j in range(len(column_scales))]
            )
        cdef MatrixSource source = self.create_view(column_scales)
        source.layout.column_scales = &column_scales[0]
        if residuals is not None:
            source.set_residuals(residuals)
        source.layout.is_native_float64 = source.layout.has_contiguous_rows = False
        source.layout.fits_float32 = source.layout.is_underflow_free = False
        return source
