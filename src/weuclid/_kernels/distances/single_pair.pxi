# The distance between two vectors, read directly from the arguments without a MatrixSource, Metric
# or Job. It is the row kernel's pairwise sum of squared differences, so the results are identical.
# Anything that may be an error, and any non-finite result, is left to the general path.

cdef extern from "numpy/arrayscalars.h":
    """
    #define new_float64() PyArrayScalar_New(Double)
    #define set_float64(scalar, value) PyArrayScalar_ASSIGN(scalar, Double, value)
    """
    object new_float64()
    void set_float64(object scalar, double value)

cdef enum:
    # Elements. Longer lists, and longer weights that need conversion, take the general path.
    MAX_CONVERTED_LENGTH = 1024
    MAX_STACK_LENGTH = 256  # elements; longer vectors use the heap, to suit 64 kB stacks
    GIL_RELEASE_LENGTH = 1 << 18  # elements; the general path releases the GIL for longer ones

# `MetricParams.underflow_threshold` for the largest weight that `are_weights_in_range` accepts.
cdef double UNDERFLOW_THRESHOLD = 1e-180


cdef Py_ssize_t describe_vector(
    vector, MatrixLayout* layout, ChunkDescriptor* chunk, double* buffer, Py_ssize_t capacity
) except -2:
    """Describe a vector as one row and return its length; -1 if it needs the general path."""
    cdef Py_ssize_t length
    if cnp.PyArray_CheckExact(vector):
        if cnp.PyArray_NDIM(<cnp.ndarray>vector) != 1:
            return -1
        if not descriptors.describe_chunk(chunk, <cnp.ndarray>vector):
            return -1
        length = chunk.stop
        chunk.column_stride = chunk.stride
    elif type(vector) is list or type(vector) is tuple:
        length = len(vector)
        if length > capacity or not try_read_numbers(vector, buffer, length):
            return -1
        memset(chunk, 0, sizeof(ChunkDescriptor))
        chunk.data = <const char*>buffer
        chunk.column_stride = sizeof(double)
        chunk.is_aligned = True
    else:
        return -1
    chunk.stop = 1
    chunk.stride = length * chunk.column_stride
    descriptors.describe_array(layout, chunk, length)
    return length


cdef inline uint64_t get_out_of_range_bits(const double* weight) noexcept nogil:
    """The top bit is set if the weight is negative, NaN, or 2 ** 333 or more."""
    cdef uint64_t bits
    memcpy(&bits, weight, 8)
    return bits | (bits + (1ULL << 63) - (1356ULL << 52))


cdef inline bint are_weights_in_range(const double* weights, Py_ssize_t count) noexcept nogil:
    cdef uint64_t signs = 0
    cdef Py_ssize_t quarter = count >> 5 << 3  # a multiple of 8
    cdef Py_ssize_t i
    for i in range(quarter):  # four independent loads shorten the dependency chain
        signs |= (
            (get_out_of_range_bits(weights + i) | get_out_of_range_bits(weights + quarter + i))
            | (
                get_out_of_range_bits(weights + 2 * quarter + i)
                | get_out_of_range_bits(weights + 3 * quarter + i)
            )
        )
    for i in range(4 * quarter, count):
        signs |= get_out_of_range_bits(weights + i)
    return not signs >> 63


cdef inline bint invert_variances(
    const double* variances, Py_ssize_t count, double* weights
) noexcept nogil:
    """Set `weights` to 1 / `variances`, and return whether they are in range."""
    cdef Py_ssize_t i
    for i in range(count):
        weights[i] = 1 / variances[i]
    return are_weights_in_range(weights, count)


cdef inline const double* get_float64_pointer(vector, Py_ssize_t length) noexcept:
    """The data of a contiguous float64 vector of this length; else NULL."""
    if not cnp.PyArray_CheckExact(vector):
        return NULL
    if (
        cnp.PyArray_NDIM(<cnp.ndarray>vector) == 1
        and cnp.PyArray_DIM(<cnp.ndarray>vector, 0) == length
        and cnp.PyArray_TYPE(<cnp.ndarray>vector) == cnp.NPY_FLOAT64
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>vector)
    ):
        return <const double*>cnp.PyArray_DATA(<cnp.ndarray>vector)
    return NULL


cdef inline make_float64_scalar(double value):
    result = new_float64()
    set_float64(result, value)
    return result


def try_pair_distance(u, v, w, bint squared, bint is_variance, /):
    """The distance between two 1-D arrays, lists or tuples; None if the general path is needed.

    With `is_variance`, `w` holds variances. The flags are positional to keep the call short.
    """
    cdef Py_ssize_t length = cnp.PyArray_SIZE(<cnp.ndarray>u) if cnp.PyArray_CheckExact(u) else 0
    cdef const double* x = get_float64_pointer(u, length)
    cdef const double* y = get_float64_pointer(v, length)
    cdef const double* weights = get_float64_pointer(w, length)
    cdef double total
    if x != NULL and y != NULL and length < GIL_RELEASE_LENGTH and not is_variance and (
        w is None or (weights != NULL and are_weights_in_range(weights, length))
    ):
        total = sum_contiguous(x, y, weights, length)
        if UNDERFLOW_THRESHOLD < total < math.INFINITY:
            return make_float64_scalar(total if squared else math.sqrt(total))
    return try_converted_pair(u, v, w, squared, is_variance)


cdef try_converted_pair(u, v, w, bint squared, bint is_variance):
    """`try_pair_distance` for inputs that need conversion, or sums that need rescaling."""
    if is_variance and w is None:
        return None
    cdef double[3 * MAX_STACK_LENGTH] stack_buffer
    cdef Py_ssize_t length = 0
    if cnp.PyArray_CheckExact(u):
        length = cnp.PyArray_SIZE(<cnp.ndarray>u)
    elif type(u) is list or type(u) is tuple:
        length = len(u)
    if not MAX_STACK_LENGTH < length <= MAX_CONVERTED_LENGTH:
        return compute_buffered_pair(u, v, w, squared, is_variance, stack_buffer, MAX_STACK_LENGTH)
    cdef double* heap_buffer = <double*>PyMem_Malloc(3 * length * sizeof(double))
    if heap_buffer == NULL:
        raise MemoryError
    try:
        return compute_buffered_pair(u, v, w, squared, is_variance, heap_buffer, length)
    finally:
        PyMem_Free(heap_buffer)


cdef compute_buffered_pair(
    u, v, w, bint squared, bint is_variance, double* buffer, Py_ssize_t capacity
):
    """`buffer` holds `capacity` converted values for each of `u`, `v` and `w`."""
    cdef double* weight_buffer = buffer + 2 * capacity
    cdef MatrixLayout[3] layout
    cdef ChunkDescriptor[3] chunks
    cdef MetricParams params
    cdef double total
    cdef Py_ssize_t length = describe_vector(u, &layout[0], &chunks[0], buffer, capacity)
    if not 0 < length < GIL_RELEASE_LENGTH:
        return None
    if describe_vector(v, &layout[1], &chunks[1], buffer + capacity, capacity) != length:
        return None
    memset(&params, 0, sizeof(MetricParams))
    if w is not None:
        if describe_vector(w, &layout[2], &chunks[2], weight_buffer, capacity) != length:
            return None
        if length > capacity and (is_variance or not layout[2].has_contiguous_rows):
            return None
        params.weights = load_rows(&layout[2], 0, 1, 0, length, weight_buffer).data
        if not are_weights_in_range(params.weights, length):
            return None
        if is_variance:
            if not invert_variances(params.weights, length, weight_buffer):
                return None
            params.weights = weight_buffer
    total = compute_pair_sum(&params, &layout[0], 0, &layout[1], 0)
    params.underflow_threshold = UNDERFLOW_THRESHOLD
    params.squared = squared
    total = finalize_distance(&params, total, &layout[0], 0, &layout[1], 0)
    return make_float64_scalar(total) if total < math.INFINITY else None
