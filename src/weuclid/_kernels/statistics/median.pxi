# Column medians per group by quickselect, ignoring NaN. They are double-double values in the layout
# of column_sums.pxi, so the midpoint of two values is exact.

cdef struct ColumnSegment:  # rows start to stop of one column, shared by several small groups
    Py_ssize_t column, start, stop
    Py_ssize_t limit  # the row after the last one of the task
    const double* values
    double buffer[MAX_BATCH_ROWS]
    double residuals[MAX_BATCH_ROWS]


cdef class MedianJob(Job):
    """Each task is `task_groups` groups by `task_columns` columns; scratch holds one group's keys.
    """

    cdef MatrixLayout layout  # its rows are ordered by group
    cdef const Py_ssize_t[::1] starts
    cdef double[:, :, ::1] medians
    cdef Py_ssize_t task_groups, task_columns, strip_count

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t first = task // self.strip_count * self.task_groups
        cdef Py_ssize_t group, column
        cdef Py_ssize_t stop = min(first + self.task_groups, self.medians.shape[0])
        cdef Py_ssize_t first_column = task % self.strip_count * self.task_columns
        cdef double high, low
        cdef ColumnSegment segment
        for column in range(
            first_column, min(first_column + self.task_columns, self.layout.column_count)
        ):
            segment.column = column
            segment.start = 0
            segment.stop = 0
            segment.limit = self.starts[stop]
            for group in range(first, stop):
                high = low = 0
                self.add_median(group, &segment, False, &high, &low, context)
                if has_residuals(&self.layout):
                    # Select again, on the exact differences from the rounded median.
                    low = 0
                    self.add_median(group, &segment, True, &high, &low, context)
                self.medians[group, 0, column] = high
                self.medians[group, 1, column] = low

    cdef void load_segment(self, ColumnSegment* segment, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t count = min(<Py_ssize_t>MAX_BATCH_ROWS, segment.limit - row)
        segment.start = row
        segment.stop = row + count
        segment.values = load_column(&self.layout, row, count, segment.column, segment.buffer)
        if has_residuals(&self.layout):
            load_elements(
                &self.layout, row, count, segment.column, 1, segment.residuals, 1, count, True
            )

    cdef inline void add_median(
        self, Py_ssize_t group, ColumnSegment* segment, bint is_refinement, double* high,
        double* low, ThreadContext* context
    ) noexcept nogil:
        """Add a group's median to (high, low); NaN if no value is present.

        With `is_refinement`, the median is that of the exact differences from high[0].
        """
        cdef uint64_t* keys = <uint64_t*>context.scratch
        cdef Py_ssize_t row = self.starts[group]
        cdef Py_ssize_t stop = self.starts[group + 1]
        cdef Py_ssize_t key_count = 0
        cdef Py_ssize_t i
        cdef uint64_t lower_key
        cdef double value
        while row < stop:
            if not segment.start <= row < segment.stop:
                if not self.should_continue(context):
                    return
                self.load_segment(segment, row)
            for i in range(row - segment.start, min(stop, segment.stop) - segment.start):
                value = (
                    (segment.values[i] - high[0]) + segment.residuals[i] if is_refinement
                    else segment.values[i]
                )
                keys[key_count] = to_sort_key(value)
                key_count += value == value
            row = segment.stop
        if key_count == 0:
            high[0] = math.NAN
            return
        quickselect(keys, key_count, key_count // 2)
        if key_count % 2:
            two_sum(high, low, from_sort_key(keys[key_count // 2]))
            return
        lower_key = 0
        for i in range(key_count // 2):
            lower_key = max(lower_key, keys[i])
        two_sum(high, low, from_sort_key(lower_key) / 2)
        two_sum(high, low, from_sort_key(keys[key_count // 2]) / 2)


def compute_medians(
    MatrixSource source not None, const Py_ssize_t[::1] starts not None,
    double[:, :, ::1] medians not None
):
    """Write the medians of rows starts[g] to starts[g + 1] to medians[g, :2], for each group g."""
    cdef MedianJob job = MedianJob()
    cdef Py_ssize_t group_count = medians.shape[0]
    cdef Py_ssize_t max_group_size = 0
    cdef Py_ssize_t group
    check_offsets("starts", starts, group_count, source.layout.row_count)
    check_component_count(medians.shape[1])
    check_minimum("medians.shape[2]", medians.shape[2], source.layout.column_count)
    if group_count == 0:
        return
    for group in range(group_count):
        max_group_size = max(max_group_size, starts[group + 1] - starts[group])
    job.layout = source.layout
    job.starts = starts
    job.medians = medians
    cdef Py_ssize_t effective_rows = source.layout.row_count + MEDIAN_GROUP_OVERHEAD * group_count
    cdef Py_ssize_t column_count = source.layout.column_count
    job.task_groups = min(group_count, 1 + MEDIAN_TASK_ROWS * group_count // effective_rows)
    job.task_columns = 1 + MEDIAN_TASK_ELEMENTS * group_count // (effective_rows * job.task_groups)
    job.strip_count = ceil_div(column_count, job.task_columns)
    job.execute(
        ceil_div(group_count, job.task_groups) * job.strip_count,
        (max_group_size + 1) * sizeof(uint64_t),
        <double>MEDIAN_CYCLES * effective_rows * column_count
    )
