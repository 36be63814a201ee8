# The terms w * (x - y) ** 2 of each row's squared distance. A vectorized loop follows the memory
# order of the output; if it meets a non-finite term, the task is repeated row by row with the
# handling of missing values, residuals and underflow.

cdef inline bint compute_squared_terms(
    const double* x, const double* y, const double* residuals, const double* w, Py_ssize_t step,
    Py_ssize_t count, double* out
) noexcept nogil:
    """Write `count` terms; return False if one is not finite.

    `step` is the stride of `y`, `residuals` and `w`: 1 along a row, 0 along a column.
    """
    cdef int64_t has_non_finite = 0
    cdef Py_ssize_t i
    cdef double term
    for i in range(count):
        term = x[i] - y[i * step] - residuals[i * step]
        term = w[i * step] * term * term
        has_non_finite |= term - term != 0
        out[i] = term
    return not has_non_finite


cdef const double* subtract_centers(
    const double* x, Py_ssize_t count, const RowPairing* pairing, Py_ssize_t column, double* out
) noexcept nogil:
    """Write and return the differences of a column segment from each row's own center."""
    cdef const MatrixLayout* centers = pairing.layout
    cdef const double* values = get_row_pointer(centers, 0) + column
    cdef const double* residuals = ZEROS
    cdef const Py_ssize_t* row_indices = pairing.row_indices
    cdef Py_ssize_t stride = centers.chunks.stride >> 3
    cdef Py_ssize_t residual_stride = 0
    cdef Py_ssize_t i, row_index
    if centers.residuals != NULL:
        residuals = centers.residuals + column
        residual_stride = centers.residual_stride
    for i in range(count):
        row_index = max(row_indices[i], 0)
        out[i] = (x[i] - values[row_index * stride]) - residuals[row_index * residual_stride]
    return out


cdef struct ContributionWorkspace:
    double* block  # `block_rows` converted rows, or one column segment
    double* ones  # these three have one element per column, and only `fill_rows` uses them
    double* zeros
    double* terms


cdef class ContributionJob(GroupedJob):
    """Each task writes the terms of `task_rows` rows."""

    cdef MetricParams* params
    cdef const MatrixLayout* layout
    cdef RowPairing pairing
    cdef double[:, :] out
    cdef const Py_ssize_t* out_rows
    cdef const Py_ssize_t* out_columns
    cdef Py_ssize_t task_rows, block_rows
    cdef bint is_column_major

    cdef inline ContributionWorkspace allocate_workspace(self, char** scratch) noexcept nogil:
        cdef Py_ssize_t row_bytes = (
            self.layout.column_count * sizeof(double) if self.block_rows else 0
        )
        cdef Py_ssize_t column_bytes = self.task_rows * sizeof(double)
        cdef ContributionWorkspace workspace
        workspace.block = <double*>arena_allocate(
            scratch, self.block_rows * row_bytes if self.block_rows else column_bytes
        )
        workspace.ones = <double*>arena_allocate(scratch, row_bytes)
        workspace.zeros = <double*>arena_allocate(scratch, row_bytes)
        workspace.terms = <double*>arena_allocate(scratch, row_bytes)
        return workspace

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t first = task * self.task_rows
        cdef Py_ssize_t row
        cdef Py_ssize_t count = min(self.task_rows, self.layout.row_count - first)
        cdef bint is_complete = False
        cdef char* scratch = context.scratch
        cdef ContributionWorkspace workspace = self.allocate_workspace(&scratch)
        if not self.validate_groups(first, count):
            return
        if self.is_column_major:
            is_complete = self.fill_columns(first, count, workspace.block)
        elif self.block_rows:
            is_complete = self.fill_rows(first, count, workspace)
        for row in range(first, first if is_complete else first + count):
            self.fill_row(row)

    cdef bint fill_rows(
        self, Py_ssize_t first, Py_ssize_t count, ContributionWorkspace workspace
    ) noexcept nogil:
        """Write the terms in row-major order; return False if the rows need `fill_row`."""
        cdef const MatrixLayout* other = self.pairing.layout
        cdef Py_ssize_t column_count = self.layout.column_count
        cdef Py_ssize_t stop = first + count
        cdef Py_ssize_t row_count, i, j, y_row
        cdef double* ones = workspace.ones
        cdef double* zeros = workspace.zeros
        cdef double* terms = workspace.terms
        cdef const double* w = self.params.weights if self.params.weights != NULL else ones
        cdef bint writes_in_place = (
            self.out_columns == NULL and self.out.strides[1] == sizeof(double)
        )
        cdef StridedView x
        for j in range(column_count):
            ones[j] = 1
            zeros[j] = 0
        while first < stop:
            row_count = min(self.block_rows, stop - first)
            x = load_rows(self.layout, first, row_count, 0, column_count, workspace.block)
            for i in range(row_count):
                y_row = get_paired_row(&self.pairing, first + i)
                if (
                    not compute_squared_terms(
                        x.data + i * x.row_stride, get_row_pointer(other, y_row),
                        other.residuals + y_row * other.residual_stride if other.residuals != NULL
                        else zeros,
                        w, 1, column_count,
                        self.get_output_pointer(first + i, 0) if writes_in_place else terms
                    )
                ):
                    return False
                for j in range(0 if writes_in_place else column_count):
                    self.get_output_pointer(first + i, j)[0] = terms[j]
            first += row_count
        return True

    cdef bint fill_columns(self, Py_ssize_t first, Py_ssize_t count, double* buffer) noexcept nogil:
        """Write the terms in column-major order; return False if the rows need `fill_row`."""
        cdef RowPairing pairing = self.pairing
        cdef Py_ssize_t j
        cdef const double* x
        cdef const double* y = ZEROS
        cdef const double* residuals = ZEROS
        if pairing.row_indices != NULL:
            pairing.row_indices += first
        for j in range(self.layout.column_count):
            x = load_column(self.layout, first, count, j, buffer)
            if pairing.row_indices != NULL:
                x = subtract_centers(x, count, &pairing, j, buffer)
            else:
                y = get_row_pointer(pairing.layout, 0) + j
                if pairing.layout.residuals != NULL:
                    residuals = pairing.layout.residuals + j
            if (
                not compute_squared_terms(
                    x, y, residuals, get_weights(self.params, j), 0, count,
                    self.get_output_pointer(first, j)
                )
            ):
                return False
        return True

    cdef void fill_row(self, Py_ssize_t row) noexcept nogil:
        """Write one row's terms in any layout, rescaled if missing columns are skipped."""
        cdef double[PAIRWISE_BLOCK_SIZE] x_buffer, y_buffer, terms
        cdef double[2 * PAIRWISE_BLOCK_SIZE] residual_buffer
        cdef Py_ssize_t column_count = self.layout.column_count
        cdef Py_ssize_t y_row = get_paired_row(&self.pairing, row)
        cdef Py_ssize_t block_index, column, width, j
        cdef const double* x
        cdef const double* y
        cdef const double* residuals
        cdef const double* w
        cdef double* out
        cdef WeightSum present = WeightSum(0, 0)
        cdef double factor
        cdef bint has_missing = False
        cdef bint has_underflow = False
        cdef bint writes_in_place = (
            self.out_columns == NULL and self.out.strides[1] == sizeof(double)
        )
        for block_index in range(ceil_div(column_count, PAIRWISE_BLOCK_SIZE)):
            column = block_index * PAIRWISE_BLOCK_SIZE
            width = min(<Py_ssize_t>PAIRWISE_BLOCK_SIZE, column_count - column)
            w = get_weights(self.params, column)
            x = load_rows(self.layout, row, 1, column, width, x_buffer).data
            y = load_rows(self.pairing.layout, y_row, 1, column, width, y_buffer).data
            residuals = subtract_residuals(
                self.layout, row, self.pairing.layout, y_row, column, width, residual_buffer
            )
            if residuals == NULL:
                residuals = ZEROS
            out = self.get_output_pointer(row, column) if writes_in_place else &terms[0]
            if (
                not compute_squared_terms(x, y, residuals, w, 1, width, out)
                or self.params.skip_missing
            ):
                for j in range(width):
                    if self.params.skip_missing and (x[j] != x[j] or y[j] != y[j]):
                        out[j] = 0
                        has_missing = True
                        continue
                    add_weight(&present, get_skip_weights(self.params, column)[j])
                    has_underflow |= out[j] < DBL_MIN and x[j] - y[j] != residuals[j]
                    if (
                        self.params.check_finite
                        and not (math.isfinite(x[j]) and math.isfinite(y[j]))
                    ):
                        self.params.found_non_finite = True
            if not writes_in_place:
                for j in range(width):
                    self.get_output_pointer(row, column + j)[0] = terms[j]
        if not has_missing:
            return
        if present.unscaled > 0 and (has_underflow or self.params.has_extreme_skip_weights):
            self.fill_scaled_row(row, present)
            return
        factor = self.params.weight_sum / present.unscaled
        for j in range(column_count):
            self.get_output_pointer(row, j)[0] *= factor

    cdef void fill_scaled_row(self, Py_ssize_t row, WeightSum present) noexcept nogil:
        """Write w * difference ** 2 * total / present, with the exponents summed as integers."""
        cdef double[PAIRWISE_BLOCK_SIZE] x_buffer, y_buffer
        cdef double[2 * PAIRWISE_BLOCK_SIZE] residual_buffer
        cdef Py_ssize_t column_count = self.layout.column_count
        cdef Py_ssize_t y_row = get_paired_row(&self.pairing, row)
        cdef Py_ssize_t block_index, column, width, j
        cdef const double* x
        cdef const double* y
        cdef const double* residuals
        cdef int factor_exponent, weight_exponent, exponent
        cdef double factor = compute_skip_factor(self.params, present, &factor_exponent)
        cdef double difference, weight
        for block_index in range(ceil_div(column_count, PAIRWISE_BLOCK_SIZE)):
            column = block_index * PAIRWISE_BLOCK_SIZE
            width = min(<Py_ssize_t>PAIRWISE_BLOCK_SIZE, column_count - column)
            x = load_rows(self.layout, row, 1, column, width, x_buffer).data
            y = load_rows(self.pairing.layout, y_row, 1, column, width, y_buffer).data
            residuals = subtract_residuals(
                self.layout, row, self.pairing.layout, y_row, column, width, residual_buffer
            )
            for j in range(width):
                difference = x[j] - y[j] - (residuals[j] if residuals != NULL else 0)
                if not math.isfinite(difference):  # `fill_row` wrote 0, inf or NaN
                    continue
                difference = math.frexp(difference, &exponent) * factor
                weight = math.frexp(get_weights(self.params, column)[j], &weight_exponent)
                self.get_output_pointer(row, column + j)[0] = math.ldexp(
                    weight * difference * difference,
                    weight_exponent + 2 * (exponent + factor_exponent)
                )

    cdef inline double* get_output_pointer(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return &self.out[
            row if self.out_rows == NULL else self.out_rows[row],
            column if self.out_columns == NULL else self.out_columns[column]
        ]


cdef int check_output_axis(
    str name, const Py_ssize_t[::1] indices, Py_ssize_t count, Py_ssize_t axis_length
) except -1:
    """`indices` must map `count` positions into an axis of `out`; None is the identity."""
    cdef Py_ssize_t actual = axis_length if indices is None else indices.shape[0]
    if actual != count:
        raise ValueError(f"the number of {name} must be {count}, got {actual}")
    if indices is not None:
        descriptors.check_indices(name, &indices[0], count, 0, axis_length)
    return 0


def compute_contributions(
    Metric metric not None, MatrixSource source not None, MatrixSource other not None,
    const Py_ssize_t[::1] group_indices, double[:, :] out not None, const Py_ssize_t[::1] out_rows,
    const Py_ssize_t[::1] out_columns
):
    """Write the terms of `compute_paired_distances` to out[out_rows[i], out_columns[j]].

    None stands for the identity mapping.
    """
    cdef ContributionJob job = ContributionJob.__new__(ContributionJob)
    cdef Py_ssize_t row_count = source.layout.row_count
    cdef Py_ssize_t column_count = source.layout.column_count
    check_minimum("source.column_count", column_count, 1)
    check_metric(metric, source)
    check_output_axis("output rows", out_rows, row_count, out.shape[0])
    check_output_axis("output columns", out_columns, column_count, out.shape[1])
    job.set_groups(group_indices, row_count, other.layout.row_count)
    other = convert_if_small(other)
    job.params = &metric.params
    job.abort_flag = &metric.params.found_non_finite
    job.layout = &source.layout
    job.out = out
    job.pairing = make_row_pairing(source, other, group_indices)
    job.out_rows = get_index_pointer(out_rows)
    job.out_columns = get_index_pointer(out_columns)
    cdef bint is_y_in_place = (
        other.layout.is_native_float64 and other.layout.has_contiguous_rows
        and not has_residuals(&source.layout)
    )
    job.is_column_major = (
        is_y_in_place and out.strides[0] == sizeof(double) and out_rows is None
        and row_count >= MIN_INNER_LOOP_LENGTH and job.pairing.step == 0
    )
    cdef Py_ssize_t task_elements = (
        CONTRIBUTION_COLUMN_TASK_ELEMENTS if job.is_column_major else CONTRIBUTION_TASK_ELEMENTS
    )
    job.task_rows = max(1, min(<Py_ssize_t>CONTRIBUTION_TASK_ROWS, task_elements // column_count))
    if is_y_in_place and not job.is_column_major and column_count <= CONTRIBUTION_TASK_ELEMENTS:
        job.block_rows = ceil_div(ROW_BUFFER_ELEMENTS, column_count)
    cdef char* scratch_size = NULL
    job.allocate_workspace(&scratch_size)
    job.execute(
        ceil_div(row_count, job.task_rows),
        <size_t>scratch_size,
        <double>CONTRIBUTION_CYCLES * row_count * (column_count + CONTRIBUTION_ROW_OVERHEAD)
    )
    job.raise_if_invalid_group()
