"""Reads a Polars or PyArrow column's chunks in place, through the Arrow C stream interface."""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

import numpy as np

cnp.import_array()


cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    void** buffers
    void* children
    void* dictionary
    void (*release)(ArrowArray*) noexcept
    void* private_data


cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags, n_children
    void* children
    void* dictionary
    void (*release)(ArrowSchema*) noexcept
    void* private_data


cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept


cdef dict DTYPES = {
    bytes([code]): np.dtype(name)
    for code, name in zip(b"bcCsSiIlLefg", "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split())
}


cdef class ArrowArrayOwner:
    """Releases an exported Arrow array once no NumPy view of its buffers is left."""

    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)

    cdef create_view(self, int index, int type_number, Py_ssize_t byte_offset, cnp.npy_intp size):
        """A 1-D array over buffer `index`, or None if the array has no such buffer."""
        cdef char* start = <char*>self.array.buffers[index]
        if start == NULL:
            return None
        view = cnp.PyArray_SimpleNewFromData(1, &size, type_number, start + byte_offset)
        cnp.set_array_base(view, self)
        return view


# Row b holds the bits of the byte b, lowest first.
cdef bytes UNPACKED_BYTES = np.unpackbits(np.arange(256, dtype="u1"), bitorder="little").tobytes()


cdef unpack_bits(const uint8_t* bits, int64_t start, int64_t length):
    """`length` bits from `start`, as bytes. This avoids a NumPy call per column."""
    cdef cnp.npy_intp size = (start % 8 + length + 7) // 8 * 8
    cdef cnp.ndarray values = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
    cdef char* out = cnp.PyArray_BYTES(values)
    cdef const char* table = UNPACKED_BYTES
    cdef Py_ssize_t i
    for i in range(size // 8):
        memcpy(out + 8 * i, table + 8 * bits[start // 8 + i], 8)
    return values[start % 8:start % 8 + length]


cdef cnp.dtype read_dtype(ArrowArrayStream* stream):
    """The NumPy dtype of the stream's values; None unless they are plain numbers."""
    cdef ArrowSchema schema
    cdef int error_code = stream.get_schema(stream, &schema)
    if error_code != 0:
        raise OSError(f"ArrowArrayStream.get_schema returned error code {error_code}")
    try:
        # Categories and extension types, such as periods, are stored as numbers too.
        if schema.dictionary != NULL or (schema.metadata != NULL and schema.metadata[0] != 0):
            return None
        return DTYPES.get(schema.format)
    finally:
        schema.release(&schema)


def read_chunks(column):
    """A column's chunks, for `MatrixSource.from_columns`; None unless its type is numeric."""
    capsule = column.__arrow_c_stream__()
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
        capsule, "arrow_array_stream"
    )
    cdef cnp.dtype dtype = read_dtype(stream)
    cdef ArrowArrayOwner chunk
    cdef int64_t start, length
    cdef int error_code
    if dtype is None:
        return None
    chunks = []
    while True:
        chunk = ArrowArrayOwner.__new__(ArrowArrayOwner)
        error_code = stream.get_next(stream, &chunk.array)
        if error_code != 0:
            raise OSError(f"ArrowArrayStream.get_next returned error code {error_code}")
        if chunk.array.release == NULL:
            return chunks
        start = chunk.array.offset
        length = chunk.array.length
        if length == 0:
            continue
        validity = None
        if chunk.array.null_count:
            validity = chunk.create_view(0, cnp.NPY_UINT8, 0, (start + length + 7) // 8)
        if dtype.type_num == cnp.NPY_BOOL:
            values = unpack_bits(<const uint8_t*>chunk.array.buffers[1], start, length)
        else:
            values = chunk.create_view(1, dtype.type_num, start * dtype.itemsize, length)
        chunks.append((values, None, validity, start))
