# The silhouette's reducer: folds blocks of the distance matrix into three numbers per row.
#
# The rows are sorted by cluster, and each row receives its distances in ascending order of the
# other row's index. It therefore needs one running sum, which is closed at the end of each
# cluster: stored if the cluster is the row's own, or else compared with the smallest mean so far.
# A block above the diagonal also stands for its transpose, so each pair is computed once.
# Each row belongs to one task per block, so the sums do not depend on the number of threads.

cdef inline double sum_values(const double* values, Py_ssize_t count) noexcept nogil:
    """Sum `count` values, in four vector accumulators to hide the latency of addition."""
    cdef f64x[4] sums
    cdef double[LANES] lanes
    cdef double total = 0
    cdef Py_ssize_t i, j, vector_end = count - count % (4 * LANES)
    if vector_end:
        for j in range(4):
            sums[j] = f64_splat(0)
        for i in range(vector_end // (4 * LANES)):
            for j in range(4):
                sums[j] = f64_add(sums[j], f64_load(values + (4 * i + j) * LANES))
        f64_store(lanes, f64_add(f64_add(sums[0], sums[1]), f64_add(sums[2], sums[3])))
        for j in range(LANES):
            total += lanes[j]
    for i in range(vector_end, count):
        total += values[i]
    return total


cdef class SilhouetteJob(Job):
    """The state of the reduction. Each array has one element per row, in sorted order.

    `cluster_ends` and `cluster_sizes` describe the row's cluster. `own_sums` receives the sum of
    the distances within that cluster, and `nearest_means` the smallest mean distance to another.
    """

    cdef Py_ssize_t[::1] cluster_ends, cluster_sizes
    cdef double[::1] running_sums, own_sums, nearest_means
    cdef const double[:, ::1] block
    cdef Py_ssize_t row_start, column_start, row_task_count
    cdef readonly bint found_non_finite

    def __cinit__(
        self,
        const Py_ssize_t[::1] cluster_offsets not None,
        double[::1] own_sums not None,
        double[::1] nearest_means not None,
    ):
        cdef cnp.npy_intp row_count = own_sums.shape[0]
        cdef Py_ssize_t cluster, start, stop, cluster_count = cluster_offsets.shape[0] - 1
        check_minimum("the number of clusters", cluster_count, 1)
        check_offsets("cluster_offsets", cluster_offsets, cluster_count, row_count)
        check_size("cluster_offsets[0]", cluster_offsets[0], 0)
        check_size("the last cluster offset", cluster_offsets[cluster_count], row_count)
        check_size("len(nearest_means)", nearest_means.shape[0], row_count)
        self.cluster_ends = cnp.PyArray_EMPTY(1, &row_count, cnp.NPY_INTP, 0)
        self.cluster_sizes = cnp.PyArray_EMPTY(1, &row_count, cnp.NPY_INTP, 0)
        self.running_sums = cnp.PyArray_ZEROS(1, &row_count, cnp.NPY_DOUBLE, 0)
        self.own_sums = own_sums
        self.nearest_means = nearest_means
        self.nearest_means[:] = math.INFINITY
        for cluster in range(cluster_count):
            start = cluster_offsets[cluster]
            stop = cluster_offsets[cluster + 1]
            self.cluster_ends[start:stop] = stop
            self.cluster_sizes[start:stop] = stop - start

    def add_block(
        self, const double[:, ::1] block not None, Py_ssize_t row_start, Py_ssize_t column_start
    ):
        """Add the block at (`row_start`, `column_start`) of the matrix's upper triangle.

        Pass the blocks in row-major order, starting each row of blocks with its diagonal square.
        """
        cdef Py_ssize_t column_task_count = 0
        check_minimum("row_start", row_start, 0)
        check_maximum("row_start", row_start, self.own_sums.shape[0] - block.shape[0])
        check_maximum("column_start", column_start, self.own_sums.shape[0] - block.shape[1])
        if column_start != row_start:
            check_minimum("column_start", column_start, row_start + block.shape[0])
            column_task_count = ceil_div(block.shape[1], SILHOUETTE_TASK_COLUMNS)
        self.block = block
        self.row_start = row_start
        self.column_start = column_start
        self.row_task_count = ceil_div(block.shape[0], SILHOUETTE_TASK_ROWS)
        self.execute(
            self.row_task_count + column_task_count, 0, <double>block.shape[0] * block.shape[1]
        )

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t first, i
        if task < self.row_task_count:
            first = task * SILHOUETTE_TASK_ROWS
            for i in range(first, min(first + SILHOUETTE_TASK_ROWS, self.block.shape[0])):
                self.reduce_row(i)
        else:
            first = (task - self.row_task_count) * SILHOUETTE_TASK_COLUMNS
            self.reduce_columns(first, min(SILHOUETTE_TASK_COLUMNS, self.block.shape[1] - first))

    cdef void reduce_row(self, Py_ssize_t i) noexcept nogil:
        """Add row `i` of the block to its row's state, one cluster at a time."""
        cdef Py_ssize_t row = self.row_start + i
        cdef Py_ssize_t start = self.column_start, stop
        cdef Py_ssize_t block_end = start + self.block.shape[1]
        while start < block_end:
            stop = min(self.cluster_ends[start], block_end)
            self.running_sums[row] += sum_values(
                &self.block[i, start - self.column_start], stop - start
            )
            if stop == self.cluster_ends[start]:
                self.close_sum(row, start)
            start = stop

    cdef void reduce_columns(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        """Add `count` columns of the block, from `first`, to the states of their rows."""
        cdef Py_ssize_t i, row, first_row = self.column_start + first
        for i in range(self.block.shape[0]):
            add_in_place(&self.running_sums[first_row], &self.block[i, first], count)
            if self.cluster_ends[self.row_start + i] == self.row_start + i + 1:
                for row in range(first_row, first_row + count):
                    self.close_sum(row, self.row_start + i)

    cdef inline void close_sum(self, Py_ssize_t row, Py_ssize_t member) noexcept nogil:
        """Finish the running sum of `row` over the cluster that contains row `member`."""
        cdef double total = self.running_sums[row]
        self.running_sums[row] = 0
        if not total <= DBL_MAX:
            self.found_non_finite = True
        if self.cluster_ends[row] == self.cluster_ends[member]:
            self.own_sums[row] = total
        else:
            total /= self.cluster_sizes[member]
            self.nearest_means[row] = min(self.nearest_means[row], total)
