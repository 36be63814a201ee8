# The row kernel over a whole source X: each row against a few rows of Y, the row of Y with the same
# index, or the center of its group. Y is not packed.

cdef struct RowwiseWorkspace:
    DistanceWorkspace kernel
    RowCache x_cache, y_cache


cdef class RowwiseJob(GroupedJob):
    """Each task is `task_rows` rows of X by `y_block_rows` rows of Y."""

    cdef MetricParams* params
    cdef const MatrixLayout* layout
    cdef RowPairing pairing
    cdef Py_ssize_t y_row_count, batch_rows, cached_rows, task_rows, y_block_count, y_block_rows
    cdef OutputBuffer out
    cdef Py_ssize_t row_stride, y_stride  # of `out`, in elements
    cdef bint condensed  # Y is X, and only pairs above the diagonal are written

    cdef inline void allocate_workspace(
        self, RowwiseWorkspace* workspace, char** scratch
    ) noexcept nogil:
        workspace.kernel = allocate_distance_workspace(scratch, self.layout)
        allocate_row_cache(
            &workspace.y_cache, scratch, self.pairing.layout, self.batch_rows * self.pairing.step
        )
        allocate_row_cache(&workspace.x_cache, scratch, self.layout, self.cached_rows)

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef char* scratch = context.scratch
        cdef RowwiseWorkspace workspace
        self.allocate_workspace(&workspace, &scratch)
        cdef double* distances = workspace.kernel.distances
        cdef RowKernelBuffers buffers = workspace.kernel.buffers
        cdef const MatrixLayout* layout
        # Reverse order: a preceding pass for the mean may have left the last rows in cache.
        task = self.task_count - 1 - task
        cdef Py_ssize_t row = task // self.y_block_count * self.task_rows
        cdef Py_ssize_t count
        cdef Py_ssize_t y_row
        cdef Py_ssize_t i
        cdef Py_ssize_t offset
        cdef Py_ssize_t skipped_count
        cdef Py_ssize_t stop = min(row + self.task_rows, self.layout.row_count)
        cdef Py_ssize_t first_y_row = task % self.y_block_count * self.y_block_rows
        cdef Py_ssize_t stride = self.row_stride
        cdef RowPairing pairing = self.pairing
        cdef OutputBuffer out = self.out
        cdef Py_ssize_t row_count
        cdef bint writes_in_place
        while row < stop:
            row_count = min(self.batch_rows, stop - row)
            if not self.validate_groups(row, row_count):
                return
            layout = cache_rows(&workspace.x_cache, self.layout, row, row_count)
            if pairing.step:
                pairing.layout = cache_rows(&workspace.y_cache, self.pairing.layout, row, row_count)
            for y_row in range(first_y_row, min(first_y_row + self.y_block_rows, self.y_row_count)):
                skipped_count = 0
                offset = y_row * self.y_stride
                if self.condensed:
                    skipped_count = max(0, y_row + 1 - row)
                    offset = get_condensed_offset(self.layout.row_count, y_row)
                count = row_count - skipped_count
                if count <= 0:
                    continue
                pairing.row = y_row + row * pairing.step
                if pairing.row_indices != NULL:
                    pairing.row_indices = self.pairing.row_indices + row
                offset += (row + skipped_count) * stride
                writes_in_place = stride == 1 and not out.is_float32 and count % LANES == 0
                compute_batch_distances(
                    self.params, layout, row + skipped_count, count, &pairing, buffers,
                    <double*>out.data + offset if writes_in_place else distances
                )
                if writes_in_place:
                    continue
                if stride == 1 and not out.is_float32:
                    memcpy(<double*>out.data + offset, distances, count * sizeof(double))
                    continue
                for i in range(count):
                    store_output(out, offset + i * stride, distances[i])
            row += self.batch_rows

    cdef int compute_distances(
        self, Metric metric, MatrixSource source, RowPairing pairing, Py_ssize_t y_row_count
    ) except -1:
        """Run the job. The caller has set `out`, its strides and `condensed`."""
        cdef char* scratch_size = NULL
        cdef RowwiseWorkspace workspace
        cdef Py_ssize_t row_cycles = source.layout.column_count + ROWWISE_ROW_CYCLES
        self.params = &metric.params
        self.abort_flag = &metric.params.found_non_finite
        self.layout = &source.layout
        self.pairing = pairing
        self.y_row_count = y_row_count
        self.batch_rows = choose_batch_rows(self.layout, y_row_count)
        if pairing.step and not pairing.layout.has_contiguous_rows:
            # Y is converted too, so the batch is no larger than one that is cached.
            self.batch_rows = min(
                self.batch_rows, choose_batch_rows(pairing.layout, MAX_UNCACHED_READS + 1)
            )
        self.cached_rows = self.batch_rows if should_cache_rows(self.layout, y_row_count) else 0
        self.allocate_workspace(&workspace, &scratch_size)
        self.y_block_rows = max(
            1, min(y_row_count, ROWWISE_MAX_TASK_CYCLES // (self.batch_rows * row_cycles))
        )
        self.y_block_count = ceil_div(y_row_count, self.y_block_rows)
        self.task_rows = (
            self.batch_rows * ceil_div(
                min(
                    self.layout.row_count * row_cycles // ROWWISE_MIN_TASKS + 1,
                    <Py_ssize_t>ROWWISE_TASK_CYCLES
                ),
                self.batch_rows * self.y_block_rows * row_cycles
            )
        )
        return self.execute(
            ceil_div(self.layout.row_count, self.task_rows) * self.y_block_count,
            <size_t>scratch_size, <double>self.layout.row_count * y_row_count * row_cycles
        )


def compute_paired_distances(
    Metric metric not None, MatrixSource source not None, MatrixSource other not None,
    const Py_ssize_t[::1] group_indices, cnp.ndarray out not None
):
    """Set out[i] to the distance from row i to row `group_indices[i]` of `other`.

    Without `group_indices`, row i is paired with row i of `other`, or with its only row.
    """
    cdef RowwiseJob job = RowwiseJob.__new__(RowwiseJob)
    check_metric(metric, source)
    job.set_groups(group_indices, source.layout.row_count, other.layout.row_count)
    if other.layout.row_count < source.layout.row_count:  # read many times
        other = convert_if_small(other)
    job.out = describe_output(out, source.layout.row_count)
    job.row_stride = 1
    job.compute_distances(metric, source, make_row_pairing(source, other, group_indices), 1)
    job.raise_if_invalid_group()
