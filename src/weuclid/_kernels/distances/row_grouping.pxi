# Groups the rows of XA by their nearest pivot, so that each block's center is near its rows.
#
# The dot product fails its check on pairs that are close relative to their distances from the
# center. A small probe estimates the failure rate. If it is significant, greedy facility location
# on a larger sample adds pivots while the recomputation that they avoid exceeds their cost.
# Everything here affects speed only.

cdef void load_stratified_sample(
    const MatrixLayout* layout, Py_ssize_t count, uint64_t seed, double* out
) noexcept:
    """Copy a pseudo-random row from each of `count` <= MAX_PIVOT_SAMPLE_ROWS equal ranges."""
    cdef Py_ssize_t[MAX_PIVOT_SAMPLE_ROWS] indices
    cdef Py_ssize_t i, start
    for i in range(count):
        start = i * layout.row_count // count
        indices[i] = start + random_index(&seed, (i + 1) * layout.row_count // count - start)
    cdef MatrixLayout sample = gather_layout_rows(layout, indices, count, indices)
    copy_rows(&sample, 0, count, 0, layout.column_count, out)


cdef cnp.ndarray allocate_float64_matrix(Py_ssize_t row_count, Py_ssize_t column_count):
    cdef cnp.npy_intp[2] shape = [row_count, column_count]
    return cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)


cdef inline double* get_matrix_row(cnp.ndarray matrix, Py_ssize_t row) noexcept:
    return <double*>cnp.PyArray_DATA(matrix) + row * cnp.PyArray_DIM(matrix, 1)


cdef void load_centered_sample(const MatrixLayout* layout, Py_ssize_t count, double* out) noexcept:
    """Write `count` sampled rows, followed by their center."""
    cdef Py_ssize_t column_count = layout.column_count
    load_stratified_sample(layout, count, 1, out)
    choose_finite_center(
        StridedView(out, column_count, 1), count, column_count, out + count * column_count
    )


cdef cnp.ndarray compute_sample_sums(const MetricParams* params, left, right):
    """The squared distances between two float64 arrays, by the difference formula."""
    cdef MatrixSource a = MatrixSource(left)
    cdef MatrixSource b = MatrixSource(right)
    cdef cnp.ndarray sums = allocate_float64_matrix(a.layout.row_count, b.layout.row_count)
    cdef MetricParams sample_params = params[0]
    cdef MatrixPlan plan
    sample_params.squared = True
    sample_params.check_finite = False
    sample_params.found_non_finite = False
    sample_params.underflow_threshold = -1
    memset(&plan, 0, sizeof(MatrixPlan))
    plan.params = &sample_params
    plan.a = &a.layout
    plan.b = &b.layout
    plan.out = OutputBuffer(cnp.PyArray_BYTES(sums), False)
    plan.pair_count = cnp.PyArray_SIZE(sums)
    choose_row_blocks(&plan)
    choose_column_blocks(&plan)
    run_blocked_matrix(&plan, None)
    return sums


cdef inline Py_ssize_t count_failures(
    const double* sums, const double* norms, Py_ssize_t count, double norm, double fraction
) noexcept nogil:
    """How many of a row's `count` sums fail the check, given its `norm` and the others' `norms`."""
    cdef Py_ssize_t failures = 0, j
    for j in range(count):
        failures += sums[j] <= fraction * (norm + norms[j]) < math.INFINITY
    return failures


cdef class MatrixProbe:
    """The squared distances between a few rows of XA and of XB, and to the center of the former.

    `rows` stacks the XA sample, its center and the XB sample. `sums` has a row for each of the XA
    sample and then the center, and a column for the center and then each of the XB sample.
    """

    cdef cnp.ndarray rows, sums
    cdef Py_ssize_t a_count, b_count

    cdef int measure(self, const MatrixPlan* plan) except -1:
        self.a_count = min(plan.a.row_count, <Py_ssize_t>PROBE_ROWS)
        self.b_count = min(plan.b.row_count, <Py_ssize_t>PROBE_ROWS)
        self.rows = allocate_float64_matrix(self.a_count + 1 + self.b_count, plan.a.column_count)
        load_centered_sample(plan.a, self.a_count, get_matrix_row(self.rows, 0))
        load_stratified_sample(plan.b, self.b_count, 2, get_matrix_row(self.rows, self.a_count + 1))
        self.sums = compute_sample_sums(
            plan.params, self.rows[:self.a_count + 1], self.rows[self.a_count:]
        )
        return 0

    cdef bint suits_integer_product(self) noexcept:
        """Whether the sampled values are integers whose norms per chunk fit, on average."""
        cdef Py_ssize_t chunk_count = ceil_div(cnp.PyArray_DIM(self.rows, 1), INTEGER_BLOCK_DEPTH)
        cdef const double* norms = get_matrix_row(self.sums, self.a_count) + 1
        cdef Py_ssize_t j
        for j in range(self.b_count):
            if not norms[j] <= chunk_count * MAX_INT16 * MAX_INT16:
                return False
        return are_integers_below(
            get_matrix_row(self.rows, 0), cnp.PyArray_SIZE(self.rows), MAX_INTEGER_CENTER
        )

    cdef double estimate_failure_rate(self, double fraction) noexcept:
        """The share of pairs that fail the check with one center; 0 if it is insignificant."""
        cdef const double* norms = get_matrix_row(self.sums, self.a_count) + 1
        cdef const double* sums
        cdef Py_ssize_t failures = 0, i
        for i in range(self.a_count):
            sums = get_matrix_row(self.sums, i)
            failures += count_failures(sums + 1, norms, self.b_count, sums[0], fraction)
        if failures < MIN_PROBE_FAILURES:
            return 0
        return <double>failures / (self.a_count * self.b_count)


cdef class RowGroupingJob(Job):
    """Selects pivots from a sample of XA, labels each row with its nearest, and sorts by label.

    `sample` holds `sample_count` rows and then their center, which is the first pivot, and `sums`
    their squared distances. The job owns the arrays that a grouped plan points to.
    """

    cdef const MatrixLayout* layout
    cdef const double* weights
    cdef cnp.ndarray sample, sums, labels, row_order, row_blocks
    cdef Py_ssize_t sample_count, pivot_count, task_rows
    cdef Py_ssize_t[MAX_ROW_GROUPS] pivots  # indices into `sample`
    cdef const double* sample_values
    cdef const double* sample_sums
    cdef uint8_t* label_values

    cdef int measure_sample(self, const MatrixPlan* plan) except -1:
        cdef Py_ssize_t count = <Py_ssize_t>(math.sqrt(plan.pair_count) / PIVOT_SAMPLE_DIVISOR)
        count = max(count, <Py_ssize_t>MIN_PIVOT_SAMPLE_ROWS)
        count = min(count, <Py_ssize_t>MAX_PIVOT_SAMPLE_ROWS)
        self.sample_count = min(count, plan.a.row_count)
        self.layout = plan.a
        self.weights = plan.params.weights
        self.sample = allocate_float64_matrix(self.sample_count + 1, plan.a.column_count)
        self.sample_values = get_matrix_row(self.sample, 0)
        load_centered_sample(plan.a, self.sample_count, get_matrix_row(self.sample, 0))
        self.sums = compute_sample_sums(plan.params, self.sample, self.sample)
        self.sample_sums = get_matrix_row(self.sums, 0)
        return 0

    cdef inline const double* get_sums(self, Py_ssize_t index) noexcept nogil:
        return self.sample_sums + index * (self.sample_count + 1)

    cdef Py_ssize_t count_row_failures(
        self, Py_ssize_t index, Py_ssize_t pivot, double fraction
    ) noexcept:
        """Failed pairs of sample row `index` with the other sample rows, centered on `pivot`."""
        cdef const double* norms = self.get_sums(pivot)
        return max(
            0,
            count_failures(self.get_sums(index), norms, self.sample_count, norms[index], fraction)
            - 1
        )

    cdef double select_pivots(self, const MatrixPlan* plan, double fraction) noexcept:
        """Choose the pivots, and return the estimated cycles of grouping and recomputation."""
        cdef Py_ssize_t[MAX_PIVOT_SAMPLE_ROWS] failures, trial_failures
        cdef double[MAX_PIVOT_SAMPLE_ROWS] nearest_sums
        cdef bint[MAX_PIVOT_SAMPLE_ROWS] is_tried
        cdef Py_ssize_t count = self.sample_count
        cdef Py_ssize_t rejected_count = 0, total = 0, candidate, saving, i
        cdef const double* sums
        cdef double failure_cycles = (
            estimate_recompute_cycles(plan) * plan.pair_count / (count * (count - 1))
        )
        # Each group packs XB once more, and is compared with about half of the rows.
        cdef double group_cycles = plan.a.column_count * (
            plan.b.row_count * PACK_CYCLES + plan.a.row_count * CONTIGUOUS_TERM_CYCLES / 2
        )
        self.pivots[0] = count
        self.pivot_count = 1
        for i in range(count):
            nearest_sums[i] = self.get_sums(count)[i]
            failures[i] = self.count_row_failures(i, count, fraction)
            is_tried[i] = False
            total += failures[i]
        while self.pivot_count < MAX_ROW_GROUPS and rejected_count < MAX_REJECTED_PIVOTS:
            candidate = -1
            for i in range(count):
                if not is_tried[i] and failures[i] > (0 if candidate < 0 else failures[candidate]):
                    candidate = i
            if candidate < 0:
                break
            is_tried[candidate] = True
            sums = self.get_sums(candidate)
            saving = 0
            for i in range(count):
                if sums[i] < nearest_sums[i]:
                    trial_failures[i] = self.count_row_failures(i, candidate, fraction)
                    saving += failures[i] - trial_failures[i]
            if PIVOT_SAVING_FACTOR * saving * failure_cycles < group_cycles:
                rejected_count += 1
                continue
            for i in range(count):
                if sums[i] < nearest_sums[i]:
                    nearest_sums[i] = sums[i]
                    failures[i] = trial_failures[i]
            total -= saving
            self.pivots[self.pivot_count] = candidate
            self.pivot_count += 1
        return total * failure_cycles + (self.pivot_count - 1) * group_cycles

    cdef inline const double* get_pivot(self, Py_ssize_t group) noexcept nogil:
        return self.sample_values + self.pivots[group] * self.layout.column_count

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        """Label rows, skipping the pivots that the triangle inequality excludes (Elkan)."""
        cdef Py_ssize_t first = task * self.task_rows
        cdef Py_ssize_t count = min(self.task_rows, self.layout.row_count - first)
        cdef Py_ssize_t column_count = self.layout.column_count
        cdef StridedView rows = load_rows(
            self.layout, first, count, 0, column_count, <double*>context.scratch
        )
        cdef Py_ssize_t i, group, nearest
        cdef double total, nearest_total
        for i in range(count):
            nearest = 0
            nearest_total = math.INFINITY
            for group in range(self.pivot_count):
                if self.get_sums(self.pivots[nearest])[self.pivots[group]] >= 4 * nearest_total:
                    continue
                total = sum_contiguous(
                    rows.data + i * rows.row_stride, self.get_pivot(group), self.weights,
                    column_count
                )
                if total < nearest_total:
                    nearest = group
                    nearest_total = total
            self.label_values[first + i] = nearest

    cdef int label_rows(self) except -1:
        cdef cnp.npy_intp row_count = self.layout.row_count
        cdef Py_ssize_t column_count = self.layout.column_count
        self.labels = cnp.PyArray_EMPTY(1, &row_count, cnp.NPY_UINT8, 0)
        self.label_values = <uint8_t*>cnp.PyArray_DATA(self.labels)
        self.task_rows = max(
            <Py_ssize_t>ROW_MAJOR_PACK_ROWS,
            min(ROW_PASS_ELEMENTS // column_count, row_count // TARGET_MATRIX_TASKS)
        )
        return self.execute(
            ceil_div(row_count, self.task_rows), self.task_rows * column_count * sizeof(double),
            row_count * self.pivot_count
            * (CONTIGUOUS_PAIR_CYCLES + CONTIGUOUS_TERM_CYCLES * column_count) / 2
        )

    cdef int assign_row_blocks(self, MatrixPlan* plan) except -1:
        """Counting-sort the rows by label, and split each group into blocks of `plan`."""
        cdef Py_ssize_t[MAX_ROW_GROUPS] sizes, positions
        cdef cnp.npy_intp row_count = self.layout.row_count
        cdef cnp.npy_intp block_bytes = (plan.row_block_count + self.pivot_count) * sizeof(RowBlock)
        cdef Py_ssize_t start = 0, block_count = 0, group, stop, count, row
        self.label_rows()
        self.row_order = cnp.PyArray_EMPTY(1, &row_count, cnp.NPY_INTP, 0)
        self.row_blocks = cnp.PyArray_EMPTY(1, &block_bytes, cnp.NPY_UINT8, 0)
        cdef Py_ssize_t* order = <Py_ssize_t*>cnp.PyArray_DATA(self.row_order)
        cdef RowBlock* blocks = <RowBlock*>cnp.PyArray_DATA(self.row_blocks)
        memset(sizes, 0, sizeof(sizes))
        for row in range(row_count):
            sizes[self.label_values[row]] += 1
        for group in range(self.pivot_count):
            positions[group] = start
            stop = start + sizes[group]
            while start < stop:
                count = compute_block_size(stop - start, plan.block_rows, TILE_ROWS)
                count = min(count, stop - start)
                blocks[block_count] = RowBlock(start, count, self.get_pivot(group))
                block_count += 1
                start += count
        for row in range(row_count):
            group = self.label_values[row]
            order[positions[group]] = row
            positions[group] += 1
        plan.row_order = order
        plan.row_blocks = blocks
        plan.row_block_count = block_count
        return 0
