# The update step of Lloyd's iteration: find the rows that changed cluster, so that the cluster sums
# can be updated incrementally, and move each center to its mean.

cdef class MovedRowsJob(Job):
    """Lists the rows whose label changed, as the terms to add to the cluster sums.

    A row gives two terms: sign -1 for its old cluster, then sign 1 for its new one. A first pass
    counts the rows of each task, and a second writes their terms in row order.
    """

    cdef const Py_ssize_t[::1] old_labels, new_labels
    cdef Py_ssize_t[::1] offsets, row_indices, group_indices
    cdef double[::1] signs
    cdef bint is_counting

    cdef void run_task(self, Py_ssize_t task, ThreadContext* _context) noexcept nogil:
        cdef Py_ssize_t row = task * LABEL_TASK_ROWS, count = 0, term, term_stop, i
        cdef Py_ssize_t stop = min(row + LABEL_TASK_ROWS, self.old_labels.shape[0])
        cdef const Py_ssize_t* old = &self.old_labels[0]
        cdef const Py_ssize_t* new = &self.new_labels[0]
        if self.is_counting:
            for i in range(row, stop):
                count += old[i] != new[i]
            self.offsets[task + 1] = 2 * count
            return
        term = self.offsets[task]
        term_stop = self.offsets[task + 1]
        while term < term_stop and row < stop:
            if row + LABEL_RUN_ROWS <= stop:
                count = 0
                for i in range(LABEL_RUN_ROWS):
                    count |= old[row + i] ^ new[row + i]
                if count == 0:
                    row += LABEL_RUN_ROWS
                    continue
            for i in range(row, min(row + LABEL_RUN_ROWS, stop)):
                if old[i] != new[i] and term < term_stop:
                    self.row_indices[term] = self.row_indices[term + 1] = i
                    self.group_indices[term] = old[i]
                    self.group_indices[term + 1] = new[i]
                    self.signs[term] = -1
                    self.signs[term + 1] = 1
                    term += 2
            row += LABEL_RUN_ROWS


def find_moved_rows(
    const Py_ssize_t[::1] old_labels not None, const Py_ssize_t[::1] new_labels not None,
    Py_ssize_t max_count
):
    """Return (row indices, group indices, signs), or None if over `max_count` rows moved."""
    cdef MovedRowsJob job = MovedRowsJob.__new__(MovedRowsJob)
    cdef Py_ssize_t row_count = old_labels.shape[0], task
    cdef Py_ssize_t task_count = ceil_div(row_count, LABEL_TASK_ROWS)
    cdef cnp.npy_intp size = task_count + 1
    check_size("len(new_labels)", new_labels.shape[0], row_count)
    job.old_labels = old_labels
    job.new_labels = new_labels
    job.offsets = cnp.PyArray_ZEROS(1, &size, cnp.NPY_INTP, 0)
    job.is_counting = True
    job.execute(task_count, 0, 1.5 * row_count)
    for task in range(task_count):
        job.offsets[task + 1] += job.offsets[task]
    size = job.offsets[task_count]
    if size > 2 * max_count:
        return None
    terms = (
        cnp.PyArray_EMPTY(1, &size, cnp.NPY_INTP, 0),
        cnp.PyArray_EMPTY(1, &size, cnp.NPY_INTP, 0),
        cnp.PyArray_EMPTY(1, &size, cnp.NPY_FLOAT64, 0),
    )
    job.row_indices, job.group_indices, job.signs = terms
    job.is_counting = False
    job.execute(task_count, 0, 1.5 * row_count + 15.0 * size)
    return terms


cdef inline bint divide_center_sums(
    const double* sums, Py_ssize_t padded, Py_ssize_t width, double* means
) noexcept nogil:
    """Divide [high, low, count][column] into [high, low][column]; False if a sum overflowed."""
    cdef int64_t overflowed = 0
    cdef Py_ssize_t j
    for j in range(width):
        overflowed |= divide_double_double(sums + j, padded, sums[2 * padded + j], means + j)
    return not overflowed


cdef class CenterUpdateJob(Job):
    """Moves some columns of the centers to the cluster means. A task is a range of centers."""

    cdef const double[:, :, ::1] sums
    cdef double[:, :, ::1] centers
    cdef const double* weights  # NULL for all ones
    cdef const double* column_scales  # NULL for all ones
    cdef double[::1] shifts
    cdef Py_ssize_t first_column, column_count, task_centers
    cdef bint overflowed

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t first = task * self.task_centers, center
        for center in range(first, min(first + self.task_centers, self.centers.shape[0])):
            self.shifts[center] = self.move_center(center, <double*>context.scratch)

    cdef double move_center(self, Py_ssize_t center, double* scratch) noexcept nogil:
        """Update one center, and return the distance that it moved."""
        cdef Py_ssize_t padded = self.sums.shape[2], width = self.column_count, j
        cdef double* highs = &self.centers[center, 0, self.first_column]
        cdef double* lows = NULL
        cdef double* means = scratch
        cdef double* differences = scratch + 2 * padded
        cdef const double* sums = &self.sums[center, 0, 0]
        cdef double largest = 0, total = 0, difference
        cdef bint has_mean
        if self.centers.shape[1] == 2:
            lows = &self.centers[center, 1, self.first_column]
        if not divide_center_sums(sums, padded, width, means):
            self.overflowed = True
        for j in range(width if self.column_scales != NULL else 0):
            means[j] /= self.column_scales[j]
            means[padded + j] /= self.column_scales[j]
        for j in range(width):
            has_mean = sums[2 * padded + j] > 0 and means[j] == means[j]
            difference = 0
            if has_mean:
                difference = means[j] - highs[j]
                highs[j] = means[j]
                if lows != NULL:
                    difference += means[padded + j] - lows[j]
                    lows[j] = means[padded + j]
            if self.weights != NULL:
                difference *= math.sqrt(self.weights[self.first_column + j])
            differences[j] = math.fabs(difference) if difference == difference else 0
            largest = max(largest, differences[j])
        if not DBL_MIN < largest < math.INFINITY:
            return largest
        difference = 1 / largest
        for j in range(width):
            total += (differences[j] * difference) * (differences[j] * difference)
        return math.sqrt(total) * largest


def move_centers(
    Metric metric not None, const double[:, :, ::1] sums not None, const double[::1] column_scales,
    double[:, :, ::1] centers not None, Py_ssize_t first_column, Py_ssize_t column_count
):
    """Set `column_count` columns of `centers`, [center][high or high, low][column], to the means.

    `sums` are those of these columns multiplied by `column_scales`. An element whose count is 0 or
    whose sum overflowed keeps its value. Returns the norm of all the moves, and whether no sum
    overflowed.
    """
    cdef CenterUpdateJob job = CenterUpdateJob.__new__(CenterUpdateJob)
    cdef cnp.npy_intp center_count = centers.shape[0], center
    cdef double shift = 0
    check_size("the metric's column count", metric.column_count, centers.shape[2])
    check_minimum("centers.shape[1]", centers.shape[1], 1)
    check_maximum("centers.shape[1]", centers.shape[1], 2)
    check_minimum("first_column", first_column, 0)
    check_minimum("column_count", column_count, 1)
    check_maximum("column_count", column_count, min(centers.shape[2] - first_column, sums.shape[2]))
    check_size("sums.shape[0]", sums.shape[0], center_count)
    check_size("sums.shape[1]", sums.shape[1], 3)
    if column_scales is not None:
        check_size("len(column_scales)", column_scales.shape[0], column_count)
        job.column_scales = &column_scales[0]
    job.sums = sums
    job.centers = centers
    job.weights = metric.params.weights
    job.shifts = cnp.PyArray_EMPTY(1, &center_count, cnp.NPY_FLOAT64, 0)
    job.first_column = first_column
    job.column_count = column_count
    job.task_centers = ceil_div(CENTER_TASK_ELEMENTS, column_count)
    job.execute(
        ceil_div(center_count, job.task_centers), 3 * sums.shape[2] * sizeof(double),
        14.0 * center_count * column_count
    )
    for center in range(center_count):
        shift = math.hypot(shift, job.shifts[center])
    return shift, not job.overflowed
