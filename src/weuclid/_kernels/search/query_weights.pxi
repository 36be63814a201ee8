# Weights that replace those of a search's metric: one row for all queries, or one row per query.
#
# Unlike a Metric, which drops them, a row may hold zeros, since other queries need those columns.

cdef class QueryWeights:
    """The MetricParams of each row of `weights`, with the flags of `metric`.

    Both arrays have shape (rows, columns), are finite and non-negative, and have the same zeros.
    """

    cdef readonly Py_ssize_t row_count
    cdef Py_ssize_t column_count
    cdef MetricParams* params
    cdef object owners

    def __cinit__(
        self, Metric metric not None, const double[:, ::1] weights not None,
        const double[:, ::1] skip_weights not None
    ):
        cdef cnp.npy_intp width = metric.column_count
        cdef cnp.npy_intp size = weights.shape[0] * sizeof(MetricParams)
        cdef Py_ssize_t row
        check_size("weights.shape[1]", weights.shape[1], width)
        check_size("skip_weights.shape[1]", skip_weights.shape[1], width)
        check_size("len(skip_weights)", skip_weights.shape[0], weights.shape[0])
        storage = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
        self.owners = weights, skip_weights, storage
        self.row_count = weights.shape[0]
        self.column_count = width
        self.params = <MetricParams*>cnp.PyArray_DATA(storage)
        with nogil:
            for row in range(self.row_count):
                self.params[row] = metric.params
                replace_weights(self.params + row, &weights[row, 0], width)
                if metric.params.skip_missing:
                    replace_skip_weights(self.params + row, &skip_weights[row, 0], width)


cdef inline double find_min_positive(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double smallest = math.INFINITY
    cdef Py_ssize_t j
    for j in range(count):
        smallest = min(smallest, values[j] if values[j] > 0 else math.INFINITY)
    return smallest


cdef void replace_weights(
    MetricParams* params, const double* weights, Py_ssize_t width
) noexcept nogil:
    cdef double max_weight = 1
    cdef Py_ssize_t j
    for j in range(width):
        max_weight = max(max_weight, weights[j])
    params.weights = weights
    params.min_weight = min(1.0, find_min_positive(weights, width))
    set_max_weight(params, max_weight)


cdef double sum_pairwise(const double* values, Py_ssize_t count) noexcept nogil:
    """The sum in the row kernel's order, so that it equals the present weight of a full row."""
    cdef Py_ssize_t half = get_pairwise_split(count)
    if count <= PAIRWISE_BLOCK_SIZE:
        return sum_contiguous(ONES, ZEROS, values, count)
    return sum_pairwise(values, half) + sum_pairwise(values + half, count - half)


cdef void replace_skip_weights(
    MetricParams* params, const double* weights, Py_ssize_t width
) noexcept nogil:
    cdef WeightSum total = WeightSum(0, 0)
    cdef Py_ssize_t j
    for j in range(width):
        add_weight(&total, weights[j])
    total.unscaled = sum_pairwise(weights, width)
    params.skip_weights = weights
    set_weight_sum(params, total, find_min_positive(weights, width))
