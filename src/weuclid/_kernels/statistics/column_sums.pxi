# Compensated column sums per group (Ogita, Rump and Oishi's Sum2), kept as double-double values so
# that a large offset loses no digits. A sums array has shape (group, component, column), with the
# columns padded to a multiple of 8. The components are the high word, the low word and the weighted
# count of present values. If no value is missing, the third component may be omitted: one count per
# group then follows the last high word, in the padding.

ctypedef fused summand:
    double
    f64x


cdef inline summand add_summands(summand a, summand b) noexcept nogil:
    if summand is double:
        return a + b
    else:
        return f64_add(a, b)


cdef inline summand subtract_summands(summand a, summand b) noexcept nogil:
    if summand is double:
        return a - b
    else:
        return f64_sub(a, b)


cdef inline void two_sum(summand* high, summand* low, summand value) noexcept nogil:
    """Knuth's TwoSum: add `value` to high[0], and the rounding error to low[0]."""
    cdef summand previous = high[0]
    cdef summand total = add_summands(previous, value)
    cdef summand rounded_value = subtract_summands(total, previous)
    low[0] = add_summands(
        low[0],
        add_summands(
            subtract_summands(previous, subtract_summands(total, rounded_value)),
            subtract_summands(value, rounded_value)
        )
    )
    high[0] = total


cdef inline void add_present(
    f64x* high, f64x* low, f64x* count, f64x values, f64x weights
) noexcept nogil:
    """Add weights * values to the sums and `weights` to the counts, in lanes that are not NaN."""
    two_sum(high, low, f64_where_present(f64_mul(values, weights), values, values))
    count[0] = f64_add(count[0], f64_where_present(weights, values, values))


cdef inline void add_vector(
    double* sums, Py_ssize_t component_count, Py_ssize_t padded_width, f64x values, f64x weights
) noexcept nogil:
    """Add LANES columns of one row to a group's sums in memory."""
    cdef f64x high = f64_load(sums)
    cdef f64x low = f64_load(sums + padded_width)
    cdef f64x count
    if component_count == 2:
        two_sum(&high, &low, values)
    else:
        count = f64_load(sums + 2 * padded_width)
        add_present(&high, &low, &count, values, weights)
        f64_store(sums + 2 * padded_width, count)
    f64_store(sums, high)
    f64_store(sums + padded_width, low)


cdef inline void add_row(
    double* sums, Py_ssize_t component_count, Py_ssize_t padded_width, const double* x,
    Py_ssize_t width, double weight
) noexcept nogil:
    """Add `width` columns of one row to a group's sums. The last vector adds 0 to the padding."""
    cdef Py_ssize_t j = 0
    while j + LANES < width:
        add_vector(sums + j, component_count, padded_width, f64_load(x + j), f64_splat(weight))
        j += LANES
    add_vector(
        sums + j, component_count, padded_width, f64_load_first(x + j, width - j), f64_splat(weight)
    )
    if component_count == 2 and width & 7:  # only the last strip has padding
        sums[width] += weight


cdef struct Centering:  # if enabled, squared deviations from high + residual are summed
    bint enabled
    f64x high, residual


cdef inline f64x compute_summand(f64x values, Centering centering) noexcept nogil:
    if centering.enabled:
        values = f64_sub(f64_sub(values, centering.high), centering.residual)
        return f64_mul(values, values)
    return values


cdef inline void add_column(
    double* sums, Py_ssize_t padded_width, const double* x, Py_ssize_t stride, Py_ssize_t count,
    Py_ssize_t prefetch_distance, Centering centering
) noexcept nogil:
    """Add `count` rows of one column, with lanes along rows."""
    cdef f64x high = f64_splat(0)
    cdef f64x low = high
    cdef f64x present = high
    cdef f64x values
    cdef double[3][LANES] lanes
    cdef Py_ssize_t i
    for i in range(count // LANES):
        values = f64_load(x) if stride == 1 else f64_gather(x, stride)
        prefetch(x + prefetch_distance)
        x += LANES * stride
        add_present(&high, &low, &present, compute_summand(values, centering), f64_splat(1))
    if count % LANES:
        for i in range(LANES):
            lanes[0][i] = x[i * stride] if i < count % LANES else math.NAN
        add_present(
            &high, &low, &present, compute_summand(f64_load(lanes[0]), centering), f64_splat(1)
        )
    f64_store(lanes[0], high)
    f64_store(lanes[1], low)
    f64_store(lanes[2], present)
    for i in range(LANES):
        merge_element(sums, padded_width, &lanes[0][i], LANES)


cdef inline void add_strip(
    double* sums, Py_ssize_t padded_width, const double* x, Py_ssize_t stride, Py_ssize_t count,
    Py_ssize_t width, Centering centering
) noexcept nogil:
    """Add `count` rows of up to LANES columns, with lanes along columns."""
    cdef f64x high = f64_load(sums)
    cdef f64x low = f64_load(sums + padded_width)
    cdef f64x values
    cdef f64x present = f64_load(sums + 2 * padded_width)
    cdef Py_ssize_t i
    for i in range(count):
        values = compute_summand(f64_load_first(x + i * stride, width), centering)
        prefetch(x + (i + count) * stride)
        add_present(&high, &low, &present, values, f64_splat(1))
    f64_store(sums, high)
    f64_store(sums + padded_width, low)
    f64_store(sums + 2 * padded_width, present)


cdef inline void merge_element(
    double* sums, Py_ssize_t padded_width, const double* part, Py_ssize_t part_stride
) noexcept nogil:
    """Add the three components of one partial sum, which are `part_stride` elements apart."""
    two_sum(sums, sums + padded_width, part[0])
    sums[padded_width] += part[part_stride]
    sums[2 * padded_width] += part[2 * part_stride]


cdef inline void prefetch_sums(
    const double* sums, Py_ssize_t component_count, Py_ssize_t padded_width, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t line, component
    for line in range(ceil_div(width, 8)):
        for component in range(component_count):
            prefetch(sums + component * padded_width + 8 * line)


cdef inline void add_to_groups(
    double* sums, Py_ssize_t component_count, Py_ssize_t padded_width, StridedView x,
    Py_ssize_t count, Py_ssize_t width, const Py_ssize_t* group_indices, const double* weights,
    Py_ssize_t prefetch_row_count
) noexcept nogil:
    """Add each row to its group's sums; group -1 is skipped.

    Each of the first `prefetch_row_count` rows prefetches the sums for a later row.
    """
    cdef Py_ssize_t i, group
    for i in range(count):
        if i < prefetch_row_count:
            prefetch_sums(
                sums + group_indices[i + PREFETCH_ROWS] * component_count * padded_width,
                component_count, padded_width, width
            )
        group = 0 if group_indices == NULL else group_indices[i]
        if group >= 0:
            add_row(
                sums + group * component_count * padded_width, component_count, padded_width,
                x.data + i * x.row_stride, width, 1 if weights == NULL else weights[i]
            )


cdef class ColumnSumJob(GroupedJob):
    """Each task is a part (a range of rows with its own sums array) by a strip of columns."""

    cdef const MatrixLayout* layout
    cdef const MatrixLayout* center  # if given, squared deviations from it are summed
    cdef const double* weights
    cdef bint sums_residuals, zero_initialize
    cdef double* partial_sums
    cdef Py_ssize_t sum_group_count
    cdef Py_ssize_t component_count
    cdef Py_ssize_t padded_column_count
    cdef Py_ssize_t part_rows
    cdef Py_ssize_t strip_count
    cdef Py_ssize_t strip_width
    cdef Py_ssize_t block_rows

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t part = task // self.strip_count
        cdef Py_ssize_t column = task % self.strip_count * self.strip_width
        cdef Py_ssize_t row = part * self.part_rows
        cdef Py_ssize_t padded_width = self.padded_column_count
        cdef Py_ssize_t count, i
        cdef Py_ssize_t stop = min(row + self.part_rows, self.layout.row_count)
        cdef Py_ssize_t width = min(self.strip_width, self.layout.column_count - column)
        cdef double* sums = (
            self.partial_sums + part * self.sum_group_count * self.component_count * padded_width
            + column
        )
        cdef double* buffer = <double*>context.scratch
        if part or self.zero_initialize:
            self.clear_sums(sums, width, context)
        while row < stop and self.should_continue(context):
            count = min(self.block_rows, stop - row)
            if not self.validate_groups(row, count):
                return
            if self.group_indices != NULL or self.weights != NULL:
                self.add_grouped(sums, row, count, column, width, buffer)
            elif self.layout.is_column_major and self.layout.row_count >= SUM_MIN_COLUMN_MAJOR_ROWS:
                count = min(self.block_rows * width, stop - row)
                for i in range(width):
                    self.add_block(sums + i, row, count, column + i, 1, buffer)
            else:
                self.add_block(sums, row, count, column, width, buffer)
            row += count

    cdef void clear_sums(
        self, double* sums, Py_ssize_t width, ThreadContext* context
    ) noexcept nogil:
        """Zero one strip of every group, unless the job is stopped."""
        cdef Py_ssize_t padded_width = self.padded_column_count
        cdef Py_ssize_t line_count = self.component_count * self.sum_group_count
        cdef Py_ssize_t step = 1 + SUM_CLEAR_ELEMENTS // padded_width
        cdef Py_ssize_t start = 0
        cdef Py_ssize_t count, i
        while start < line_count and (start == 0 or self.should_continue(context)):
            count = min(step, line_count - start)
            if self.strip_count == 1:
                memset(sums + start * padded_width, 0, count * padded_width * sizeof(double))
            else:
                for i in range(start, start + count):
                    memset(sums + i * padded_width, 0, round_up(width, 8) * sizeof(double))
            start += count

    cdef void add_grouped(
        self, double* sums, Py_ssize_t row, Py_ssize_t count, Py_ssize_t column,
        Py_ssize_t width, double* buffer
    ) noexcept nogil:
        """Add a block of rows that have group indices or weights."""
        cdef StridedView x = self.load_summands(row, count, column, width, buffer)
        cdef const Py_ssize_t* group_indices = self.group_indices
        cdef Py_ssize_t padded_width = self.padded_column_count
        cdef Py_ssize_t prefetch_row_count = 0
        if group_indices != NULL:
            group_indices += row
        if group_indices != NULL and self.sum_group_count * padded_width > MAX_CACHED_SUMS:
            prefetch_row_count = self.layout.row_count - row - PREFETCH_ROWS
        if self.component_count == 2:
            add_to_groups(
                sums, 2, padded_width, x, count, width, group_indices, NULL, prefetch_row_count
            )
        elif self.weights != NULL:
            add_to_groups(
                sums, 3, padded_width, x, count, width, group_indices, self.weights + row,
                prefetch_row_count
            )
        elif padded_width == 8 and not prefetch_row_count and group_indices != NULL:
            # Constant arguments specialize the loop.
            add_to_groups(sums, 3, 8, x, count, min(width, 8), group_indices, NULL, 0)
        else:
            add_to_groups(
                sums, 3, padded_width, x, count, width, group_indices, NULL, prefetch_row_count
            )

    cdef void add_block(
        self, double* sums, Py_ssize_t row, Py_ssize_t count, Py_ssize_t column,
        Py_ssize_t width, double* buffer
    ) noexcept nogil:
        """Add a block of unweighted rows to the only group."""
        cdef StridedView x = self.load_summands(row, count, column, width, buffer)
        cdef const double* center_values = NULL
        cdef const double* center_residuals = NULL
        cdef Centering centering
        centering.enabled = self.center != NULL and not has_residuals(self.layout)
        centering.high = centering.residual = f64_splat(0)
        if centering.enabled:
            center_values = get_row_pointer(self.center, 0) + column
            center_residuals = self.center.residuals + column
        cdef Py_ssize_t j = 0
        cdef Py_ssize_t stride = x.row_stride
        cdef Py_ssize_t lane_count
        while j < width and width <= SUM_MAX_NARROW_COLUMNS:
            if centering.enabled:
                centering.high = f64_splat(center_values[j])
                centering.residual = f64_splat(center_residuals[j])
            add_column(
                sums + j, self.padded_column_count, x.data + j, stride, count,
                SUM_COLUMN_PREFETCH_ROWS if stride == 1 else count * stride, centering
            )
            j += 1
        while j < width:
            lane_count = min(width - j, <Py_ssize_t>LANES)
            if centering.enabled:
                centering.high = f64_load_first(center_values + j, lane_count)
                centering.residual = f64_load_first(center_residuals + j, lane_count)
            add_strip(
                sums + j, self.padded_column_count, x.data + j, stride, count, lane_count, centering
            )
            j += LANES

    cdef StridedView load_summands(
        self, Py_ssize_t row, Py_ssize_t count, Py_ssize_t column, Py_ssize_t width, double* buffer
    ) noexcept nogil:
        """View a block of values or residuals in row-major order.

        With a center, a source that has residuals gives its squared deviations instead. `buffer`
        has 2 * count * width elements.
        """
        cdef double* residuals = buffer + count * width
        cdef bint has_exact_deviations = self.center != NULL and has_residuals(self.layout)
        cdef Py_ssize_t i, j
        cdef double deviation
        cdef StridedView x
        if self.sums_residuals or has_exact_deviations:
            load_elements(self.layout, row, count, column, width, residuals, width, 1, True)
            if self.sums_residuals:
                return StridedView(residuals, width, 1)
        if width == 1:
            x = StridedView(load_column(self.layout, row, count, column, buffer), 1, 1)
        else:
            x = load_rows(self.layout, row, count, column, width, buffer)
        if not has_exact_deviations:
            return x
        for i in range(count * width):
            j = column + i % width
            deviation = (
                x.data[i // width * x.row_stride + i % width] - get_row_pointer(self.center, 0)[j]
            )
            deviation -= self.center.residuals[j] - residuals[i]
            buffer[i] = deviation * deviation
        return StridedView(buffer, width, 1)


cdef int check_component_count(Py_ssize_t count) except -1:
    if count != 2 and count != 3:
        raise ValueError(f"sums must have 2 or 3 components, got {count}")
    return 0


cdef int check_center(const MatrixLayout* center, Py_ssize_t column_count) except -1:
    check_size("the center's row count", center.row_count, 1)
    check_size("the center's column count", center.column_count, column_count)
    if not (center.is_native_float64 and center.has_contiguous_rows and center.residuals != NULL):
        raise ValueError("the center must be a contiguous float64 row with residuals")
    return 0


def allocate_partial_sums(
    cnp.npy_intp count, cnp.npy_intp group_count, cnp.npy_intp component_count,
    Py_ssize_t column_count
):
    """Return `count` uninitialized sums arrays, as one 4-D array aligned to a cache line."""
    check_minimum("count", count, 1)
    check_minimum("group_count", group_count, 0)
    check_minimum("column_count", column_count, 0)
    check_component_count(component_count)
    if (
        <double>count * max(group_count, 1) * component_count * (column_count + 8.0)
        > PY_SSIZE_T_MAX // sizeof(double)
    ):
        raise MemoryError(
            f"cannot allocate sums of shape {(count, group_count, component_count, column_count)}"
        )
    cdef cnp.npy_intp[4] shape = [count, group_count, component_count, round_up(column_count, 8)]
    cdef cnp.npy_intp size = count * group_count * component_count * shape[3] + 8
    cdef cnp.ndarray memory = cnp.PyArray_EMPTY(1, &size, cnp.NPY_FLOAT64, 0)
    cdef char* start = cnp.PyArray_BYTES(memory)
    partial_sums = cnp.PyArray_SimpleNewFromData(
        4, shape, cnp.NPY_FLOAT64, start + -<size_t>start % CACHE_LINE_BYTES
    )
    cnp.set_array_base(partial_sums, memory)
    return partial_sums


def accumulate_rows(
    MatrixSource source not None, double[:, :, :, ::1] partial_sums not None,
    const Py_ssize_t[::1] group_indices,
    const double[::1] weights, MatrixSource center, bint residual, bint zero_initialize
):
    """Add each row to its group's sums in partial_sums[0]. The other entries are scratch."""
    cdef ColumnSumJob job = ColumnSumJob.__new__(ColumnSumJob)
    cdef Py_ssize_t column_count = source.layout.column_count
    cdef Py_ssize_t part_count = partial_sums.shape[0]
    check_minimum("partial_sums.shape[0]", part_count, 1)
    check_minimum("partial_sums.shape[1]", partial_sums.shape[1], group_indices is None)
    check_component_count(partial_sums.shape[2])
    check_size("partial_sums.shape[3]", partial_sums.shape[3], round_up(column_count, 8))
    if (
        partial_sums.shape[2] == 2
        and (column_count % 8 == 0 or group_indices is None or weights is not None or residual)
    ):
        raise ValueError(
            "sums with 2 components require group indices, a column count that is not a "
            "multiple of 8, and neither weights nor residuals"
        )
    if weights is not None:
        check_size("len(weights)", weights.shape[0], source.layout.row_count)
    if center is not None:
        check_center(&center.layout, column_count)
        if group_indices is not None or weights is not None or residual:
            raise ValueError("a center cannot be combined with group indices, weights or residuals")
    job.set_groups(group_indices, source.layout.row_count, partial_sums.shape[1])
    if column_count == 0:
        return
    job.layout = &source.layout
    job.sums_residuals = residual
    job.zero_initialize = zero_initialize
    job.partial_sums = &partial_sums[0, 0, 0, 0]
    job.sum_group_count = partial_sums.shape[1]
    job.padded_column_count = partial_sums.shape[3]
    job.component_count = partial_sums.shape[2]
    if weights is not None:
        job.weights = &weights[0]
    job.center = NULL if center is None else &center.layout
    job.part_rows = ceil_div(source.layout.row_count, part_count)
    cdef double cycles = (
        <double>SUM_CYCLES * source.layout.row_count * (column_count + SUM_ROW_OVERHEAD)
    )
    cdef Py_ssize_t task_count = (
        SUM_SMALL_TASKS if source.layout.row_count * column_count < SUM_SMALL_ELEMENTS
        else SUM_MIN_TASKS
    )
    if group_indices is not None:  # groups are summed row by row, so strips do not change the bits
        task_count = max(<Py_ssize_t>SUM_SMALL_TASKS, choose_thread_count(cycles))
    job.strip_width = min(
        column_count,
        compute_block_size(
            column_count,
            min(<Py_ssize_t>SUM_MAX_STRIP_COLUMNS, ceil_div(column_count * part_count, task_count)),
            8
        )
    )
    job.strip_count = ceil_div(column_count, job.strip_width)
    cdef Py_ssize_t block_elements = (
        SUM_COLUMN_MAJOR_BLOCK_ELEMENTS if source.layout.is_column_major else SUM_BLOCK_ELEMENTS
    )
    job.block_rows = SUM_MIN_BLOCK_ROWS + block_elements // job.strip_width
    # The scratch is a block of values followed by a block of residuals; see `load_summands`.
    job.execute(
        part_count * job.strip_count, 2 * job.block_rows * job.strip_width * sizeof(double), cycles
    )
    job.raise_if_invalid_group()
    if part_count > 1:
        MergeSumsJob().merge_sums(partial_sums, column_count)


cdef class MergeSumsJob(Job):
    """Adds the sums of all parts to the first, in order; each task is `task_groups` groups."""

    cdef double[:, :, :, ::1] partial_sums
    cdef Py_ssize_t column_count, task_groups

    cdef int merge_sums(self, double[:, :, :, ::1] partial_sums, Py_ssize_t column_count) except -1:
        cdef Py_ssize_t group_count = partial_sums.shape[1]
        self.partial_sums = partial_sums
        self.column_count = column_count
        self.task_groups = 1 + GROUP_TASK_ELEMENTS // column_count
        return self.execute(
            ceil_div(group_count, self.task_groups), 0,
            <double>MERGE_CYCLES * self.partial_sums.shape[0] * group_count * self.column_count
        )

    cdef void run_task(self, Py_ssize_t task, ThreadContext* _context) noexcept nogil:
        cdef Py_ssize_t first = task * self.task_groups
        cdef Py_ssize_t group, part
        for group in range(first, min(first + self.task_groups, self.partial_sums.shape[1])):
            for part in range(1, self.partial_sums.shape[0]):
                self.merge_group(
                    &self.partial_sums[0, group, 0, 0], &self.partial_sums[part, group, 0, 0]
                )

    cdef inline void merge_group(self, double* sums, double* part) noexcept nogil:
        cdef Py_ssize_t padded_width = self.partial_sums.shape[3]
        cdef Py_ssize_t j
        if self.partial_sums.shape[2] == 3:
            for j in range(self.column_count):
                merge_element(sums + j, padded_width, part + j, padded_width)
            return
        for j in range(self.column_count + 1):
            two_sum(sums + j, sums + padded_width + j, part[j])
            sums[padded_width + j] += part[padded_width + j]


cdef inline int64_t divide_double_double(
    const double* dividend, Py_ssize_t stride, double count, double* quotient
) noexcept nogil:
    """Divide by `count`; return whether the sum overflowed. Low parts are `stride` further."""
    cdef double high = dividend[0]
    cdef double low = 0
    two_sum(&high, &low, dividend[stride])
    cdef int64_t overflowed = low != low
    cdef double mean = high / count
    high = (math.fma(-mean, count, high) + low) / count
    low = 0
    two_sum(&mean, &low, high)
    quotient[0] = mean
    quotient[stride] = low
    return overflowed


cdef class MeanJob(Job):
    """Divides double-double sums by their counts; each task is `task_groups` groups."""

    cdef double[:, :, ::1] sums
    cdef Py_ssize_t column_count, task_groups
    cdef bint overflowed

    cdef void run_task(self, Py_ssize_t task, ThreadContext* _context) noexcept nogil:
        cdef Py_ssize_t first = task * self.task_groups
        cdef Py_ssize_t padded_width = self.sums.shape[2]
        cdef Py_ssize_t group, j
        cdef Py_ssize_t column_count = self.column_count
        cdef double count
        cdef double* sums
        cdef int64_t overflowed = 0
        cdef bint has_column_counts = self.sums.shape[1] == 3
        for group in range(first, min(first + self.task_groups, self.sums.shape[0])):
            sums = &self.sums[group, 0, 0]
            for j in range(column_count):
                count = sums[2 * padded_width + j if has_column_counts else column_count]
                overflowed |= divide_double_double(sums + j, padded_width, count, sums + j)
        if overflowed:
            self.overflowed = True


def divide_sums(double[:, :, ::1] sums not None, Py_ssize_t column_count):
    """Turn sums into means in place, NaN for a count of 0; return False if a sum is not finite."""
    cdef MeanJob job = MeanJob.__new__(MeanJob)
    check_component_count(sums.shape[1])
    check_minimum("column_count", column_count, 1)
    check_maximum("column_count", column_count, sums.shape[2] - (sums.shape[1] == 2))
    job.sums = sums
    job.column_count = column_count
    job.task_groups = 1 + GROUP_TASK_ELEMENTS // column_count
    job.execute(
        ceil_div(sums.shape[0], job.task_groups), 0,
        <double>MEAN_CYCLES * sums.shape[0] * column_count
    )
    return not job.overflowed
