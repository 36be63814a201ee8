cimport numpy as cnp
from libc.stdint cimport uint8_t


cdef enum DTypeCode:
    FLOAT64, FLOAT32, FLOAT16, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64


cdef struct ChunkDescriptor:  # a whole array, or one chunk of a table's column
    const char* data
    Py_ssize_t start, stop  # the rows it holds
    Py_ssize_t stride, column_stride  # in bytes
    DTypeCode dtype_code
    bint is_byte_swapped, is_aligned
    const uint8_t* mask  # NumPy style: a byte per element, set where missing
    Py_ssize_t mask_stride, mask_column_stride
    const uint8_t* validity  # Arrow style: a bit per element, set where present
    Py_ssize_t validity_offset


cdef struct MatrixLayout:
    Py_ssize_t row_count, column_count
    const ChunkDescriptor* chunks
    const Py_ssize_t* chunk_offsets  # per column of a table; NULL for an array
    const Py_ssize_t* row_indices  # these two are NULL for "all, in order"
    const Py_ssize_t* column_indices
    const double* column_scales  # optional powers of two, one per column
    const double* residuals  # optional rounding errors of the values, for centers
    Py_ssize_t residual_stride
    bint is_column_major  # a column's elements are adjacent in memory
    bint is_native_float64  # a float64 array that kernels can read in place
    bint has_contiguous_rows  # each row, also with `row_indices`, is contiguous float64
    bint fits_float32  # float32 holds every value
    # no two values are so close that the square of their difference underflows
    bint is_underflow_free
    bint has_large_int64  # some integer is past 2**53


cdef class MatrixSource:
    cdef MatrixLayout layout
    cdef ChunkDescriptor array_chunk
    cdef object owners
    cdef cnp.ndarray residuals  # the array behind `layout.residuals`

    cdef int set_array(self, cnp.ndarray values, cnp.ndarray mask) except -1
    cdef MatrixSource create_view(self, object owner)
    cdef int set_residuals(self, cnp.ndarray residuals) except -1


cdef bint describe_chunk(ChunkDescriptor* chunk, cnp.ndarray values) noexcept
cdef int describe_array(
    MatrixLayout* layout, const ChunkDescriptor* chunk, Py_ssize_t column_count
) except -1
cdef int check_indices(
    str name, const Py_ssize_t* indices, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop
) except -1


cdef inline bint are_indices_in_range(
    const Py_ssize_t* indices, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Whether start <= index < stop for every index. The loop has no branch, so it vectorizes."""
    cdef size_t sign_bits = 0
    cdef Py_ssize_t i
    for i in range(count):
        sign_bits |= (<size_t>indices[i] - <size_t>start) | (<size_t>stop - 1 - <size_t>indices[i])
    return <Py_ssize_t>sign_bits >= 0
