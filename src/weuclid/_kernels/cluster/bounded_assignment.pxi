# Nearest-center assignment with Elkan's lower bounds, kept between Lloyd iterations.
#
# Each row stores a lower bound on its int16 distance to each center. When a center moves, its
# bounds fall by the distance between its old and new int16 rows. Only centers whose bound is within
# the error bound of the row's current center are scored again: one dot product each, or by tiles
# if there are many. If the bounds would exceed their memory budget, 2 ** group_shift consecutive
# centers share one, as in Yinyang k-means. The caller then orders the centers so that nearby ones
# are consecutive. docs/accuracy.md has the argument.
#
# Bounds have 15 bits and a unit of 2 quantized units. A vector of int32 holds those of CODE_PANEL
# groups: the first CODE_LANES in its low halves, the others in its high halves.

cdef enum:
    MAX_BOUND = 0x7FFF  # above every distance between encoded rows; marks padding
    LOW_HALF_MASK = 0xFFFF

cdef double BOUND_ROUNDING_FACTOR = 0.499999  # 1 / 2, less the rounding of a float32 square root


cdef struct BoundedWorkspace:
    int32_t* candidates  # [row of the strip][candidate]: center indices, ascending
    int32_t* scores  # [row of the strip][candidate], or after tiles [row of the strip][center]
    int32_t* group_scores  # the best score in each group
    int32_t* unpacked_bounds
    double* row_buffer
    RowCache row_cache
    Py_ssize_t dot_count, tile_row_count, refinement_count


cdef inline int32_t convert_score_to_bound(int32_t score) noexcept nogil:
    cdef float half_square = <float>max(0, -score)
    return <int32_t>math.sqrtf(half_square * <float>BOUND_ROUNDING_FACTOR)


cdef inline void set_bound(int32_t* bounds, Py_ssize_t group, int32_t bound) noexcept nogil:
    cdef size_t index = <size_t>group
    cdef int32_t* word = bounds + index // CODE_PANEL * CODE_LANES + index % CODE_LANES
    cdef int shift = index // CODE_LANES % 2 * 16
    word[0] = <int32_t>(
        <uint32_t>word[0] & ~(<uint32_t>LOW_HALF_MASK << shift) | <uint32_t>bound << shift
    )


cdef inline uint64_t lower_bounds(
    int32_t* bounds, const int32_t* drifts, int32_t threshold
) noexcept nogil:
    """Subtract `drifts` from one vector of bounds; return a bit per bound below `threshold`."""
    cdef i32x packed = i32_load(bounds), zero = i32_splat(0)
    cdef i32x low = i32_and(packed, i32_splat(LOW_HALF_MASK))
    cdef i32x high = i32_sub(packed, low)
    low = i32_max(i32_sub(low, i32_load(drifts)), zero)
    high = i32_max(i32_sub(high, i32_load(drifts + CODE_LANES)), zero)
    i32_store(bounds, i32_or(low, high))
    return (
        <uint64_t><unsigned>i32_negative(i32_sub(low, i32_splat(threshold)))
        | <uint64_t><unsigned>i32_negative(i32_sub(high, i32_splat(threshold << 16))) << CODE_LANES
    )


cdef inline void compute_dot_batch(
    const int32_t* row, const int32_t* centers, const int32_t* indices, Py_ssize_t stride,
    int32_t* out
) noexcept nogil:
    """The dot products of one int16 row with the DOT_BATCH rows of `centers` at `indices`."""
    cdef i32x[DOT_BATCH] sums
    cdef const int32_t* rows[DOT_BATCH]
    cdef int32_t[CODE_LANES] lanes
    cdef i32x values
    cdef uint32_t total
    cdef Py_ssize_t v
    cdef int i
    for i in range(DOT_BATCH):
        sums[i] = i32_splat(0)
        rows[i] = centers + indices[i] * stride
    for v in range(stride // CODE_LANES):
        values = i32_load(row + v * CODE_LANES)
        for i in range(DOT_BATCH):
            sums[i] = i32_add(
                sums[i], i32_pair_products(values, i32_load(rows[i] + v * CODE_LANES))
            )
    for i in range(DOT_BATCH):
        i32_store(lanes, sums[i])
        total = 0
        for v in range(CODE_LANES):
            total += <uint32_t>lanes[v]
        out[i] = <int32_t>total


cdef int32_t* allocate_int32(list owners, cnp.npy_intp size) except NULL:
    """Uninitialized memory, aligned to a cache line, that lives as long as `owners`."""
    size += 16
    cdef cnp.ndarray storage = cnp.PyArray_EMPTY(1, &size, cnp.NPY_INT32, 0)
    cdef char* start = cnp.PyArray_BYTES(storage)
    owners.append(storage)
    return <int32_t*>(start + -<size_t>start % 64)


cdef class MovingCenters(Job):
    """The int16 centers, in rows and in panels, and how far each moved in the last update."""

    cdef ScalarQuantizer quantizer
    cdef const MatrixLayout* layout
    cdef Py_ssize_t center_count, padded_count, stride
    cdef int32_t* rows  # [center][column pair]
    cdef int32_t* panels  # [panel][column pair][center]
    cdef int32_t* half_squared_norms
    cdef int32_t* drifts  # in the unit of the bounds, rounded up
    cdef double min_unencoded_norm
    cdef list owners

    def __cinit__(self, ScalarQuantizer quantizer not None, Py_ssize_t center_count):
        cdef Py_ssize_t center
        check_minimum("center_count", center_count, 1)
        self.quantizer = quantizer
        self.center_count = center_count
        self.padded_count = round_up(center_count, CODE_PANEL)
        self.stride = get_row_major_stride(quantizer.center.shape[0])
        self.owners = []
        self.rows = allocate_int32(self.owners, self.padded_count * self.stride)
        self.panels = allocate_int32(self.owners, self.padded_count * self.stride)
        self.half_squared_norms = allocate_int32(self.owners, self.padded_count)
        self.drifts = allocate_int32(self.owners, self.padded_count)
        memset(self.panels, 0, self.padded_count * self.stride * sizeof(int32_t))
        for center in range(self.padded_count):
            self.half_squared_norms[center] = UNENCODED

    cdef int update(self, const MatrixLayout* layout) except -1:
        self.layout = layout
        self.execute(
            self.padded_count // CODE_PANEL,
            layout.column_count * sizeof(double) + self.stride * sizeof(int32_t),
            3.0 * self.center_count * layout.column_count
        )
        self.min_unencoded_norm = compute_min_unencoded_norm(
            self.quantizer, layout, self.half_squared_norms
        )
        return 0

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t stride = self.stride, first = task * CODE_PANEL, center, j
        cdef int32_t* quantized = <int32_t*>context.scratch
        cdef double* buffer = <double*>(quantized + stride)
        cdef int32_t* row
        cdef int32_t* column
        cdef int32_t half, old_half, score
        cdef StridedView values
        for center in range(first, min(first + CODE_PANEL, self.center_count)):
            row = self.rows + center * stride
            values = load_rows(self.layout, center, 1, 0, self.layout.column_count, buffer)
            quantize_row_major(self.quantizer, values.data, quantized, &half)
            old_half = self.half_squared_norms[center]
            if half == UNENCODED or old_half == UNENCODED:
                self.drifts[center] = MAX_BOUND
            elif memcmp(row, quantized, stride * sizeof(int32_t)) == 0:
                self.drifts[center] = 0
                continue
            else:
                score = dot_quantized(row, quantized, stride) - half - old_half
                self.drifts[center] = <int32_t>(convert_score_to_distance(score - 1) / 2) + 1
            self.half_squared_norms[center] = half
            memcpy(row, quantized, stride * sizeof(int32_t))
            column = self.panels + first * stride + center - first
            for j in range(stride):
                column[j * CODE_PANEL] = quantized[j]


cdef class BoundedAssignmentJob(Job):
    """Labels the same rows again and again, for centers that move. A task is a range of rows.

    The counters describe the last call of `assign_labels`, and do not depend on the thread count.
    """

    cdef Metric metric
    cdef MatrixSource source
    cdef ScalarQuantizer quantizer
    cdef MovingCenters centers
    cdef Py_ssize_t stride, task_rows
    cdef readonly int group_shift
    cdef Py_ssize_t group_count  # padded to a multiple of CODE_PANEL
    cdef int32_t* rows  # [row][column pair]
    cdef int32_t* half_squared_norms
    cdef int32_t* bounds  # [row][group], packed
    cdef int32_t* group_drifts  # per panel: CODE_LANES values, then CODE_LANES shifted by 16 bits
    cdef int32_t* anchors  # per row, the center of the best score
    cdef int32_t* anchor_scores
    cdef Py_ssize_t* labels
    cdef const Py_ssize_t* center_labels
    cdef Py_ssize_t[:, ::1] task_counters
    cdef bint has_bounds
    cdef list owners
    cdef readonly Py_ssize_t dot_count, tile_row_count, refinement_count

    def __cinit__(
        self, Metric metric not None, ScalarQuantizer quantizer not None,
        MatrixSource source not None, Py_ssize_t center_count, Py_ssize_t max_bounds_per_row
    ):
        """The bounds take 2 bytes each, and a row has at least CODE_PANEL of them."""
        cdef Py_ssize_t row_count = source.layout.row_count
        cdef Py_ssize_t padded_rows = round_up(row_count, TILE_ROWS)
        check_metric(metric, source)
        check_size("source.column_count", source.layout.column_count, quantizer.center.shape[0])
        check_maximum("center_count", center_count, 1 << 30)
        self.metric = metric
        self.source = source
        self.quantizer = quantizer
        self.centers = MovingCenters(quantizer, center_count)
        self.stride = self.centers.stride
        self.task_rows = round_up(BOUNDED_TASK_ROWS, TILE_ROWS)
        self.group_count = self.centers.padded_count
        while self.group_count > max(max_bounds_per_row, <Py_ssize_t>CODE_PANEL):
            self.group_shift += 1
            self.group_count = round_up(ceil_div(center_count, 1 << self.group_shift), CODE_PANEL)
        self.owners = []
        self.rows = allocate_int32(self.owners, padded_rows * self.stride)
        self.half_squared_norms = allocate_int32(self.owners, padded_rows)
        self.bounds = allocate_int32(self.owners, row_count * self.group_count // 2)
        self.group_drifts = allocate_int32(self.owners, self.group_count)
        self.anchors = allocate_int32(self.owners, row_count)
        self.anchor_scores = allocate_int32(self.owners, row_count)
        cdef cnp.npy_intp[2] shape = [ceil_div(row_count, self.task_rows), 3]
        self.task_counters = cnp.PyArray_ZEROS(2, shape, cnp.NPY_INTP, 0)
        self.abort_flag = &metric.params.found_non_finite

    def assign_labels(
        self, MatrixSource centers not None, const Py_ssize_t[::1] center_labels not None,
        Py_ssize_t[::1] labels not None
    ):
        """Give each row the label of its nearest center, the lowest one in a tie, or -1."""
        cdef BoundedWorkspace work
        cdef const MatrixLayout* layout = &self.source.layout
        cdef Py_ssize_t center_count = self.centers.center_count, task
        check_size("centers.row_count", centers.layout.row_count, center_count)
        check_size("centers.column_count", centers.layout.column_count, layout.column_count)
        check_size("len(labels)", labels.shape[0], layout.row_count)
        check_size("len(center_labels)", center_labels.shape[0], center_count)
        self.center_labels = &center_labels[0]
        self.labels = &labels[0]
        self.centers.update(&centers.layout)
        self.compute_group_drifts()
        self.execute(
            self.task_counters.shape[0], self.allocate_workspace(&work, NULL),
            <double>layout.row_count * (center_count + layout.column_count)
        )
        self.has_bounds = not self.metric.params.found_non_finite
        self.dot_count = self.tile_row_count = self.refinement_count = 0
        for task in range(self.task_counters.shape[0]):
            self.dot_count += self.task_counters[task, 0]
            self.tile_row_count += self.task_counters[task, 1]
            self.refinement_count += self.task_counters[task, 2]

    def estimate_relative_cost(self):
        """The cycles of the last call, relative to scoring every pair by int16 tiles."""
        cdef const MatrixLayout* layout = &self.source.layout
        cdef double tile_cycles = self.centers.center_count * self.estimate_tile_pair_cycles()
        cdef double cycles = (
            layout.row_count * (60 + 0.35 * self.group_count)
            + self.dot_count * self.estimate_dot_cycles()
            + self.tile_row_count * (tile_cycles + 1.5 * self.centers.center_count)
            + self.refinement_count * estimate_pair_cycles(layout)
        )
        return cycles / (max(layout.row_count, 1) * tile_cycles)

    cdef inline double estimate_tile_pair_cycles(self) noexcept nogil:
        return self.stride / 13.0 + 0.4

    cdef inline double estimate_dot_cycles(self) noexcept nogil:
        return self.stride / 8.0 + 16

    cdef void compute_group_drifts(self) noexcept:
        cdef Py_ssize_t center, group
        memset(self.group_drifts, 0, self.group_count * sizeof(int32_t))
        for center in range(self.centers.center_count):
            group = center >> self.group_shift
            self.group_drifts[group] = max(
                self.group_drifts[group],
                self.centers.drifts[center] << (group // CODE_LANES % 2 * 16)
            )

    cdef size_t allocate_workspace(self, BoundedWorkspace* work, char* scratch) noexcept nogil:
        cdef const MatrixLayout* layout = &self.source.layout
        cdef Py_ssize_t strip_bytes = TILE_ROWS * self.centers.padded_count * sizeof(int32_t)
        cdef Py_ssize_t group_bytes = self.group_count * sizeof(int32_t)
        work.candidates = <int32_t*>arena_allocate(&scratch, strip_bytes)
        work.scores = <int32_t*>arena_allocate(&scratch, strip_bytes)
        work.group_scores = <int32_t*>arena_allocate(&scratch, group_bytes)
        work.unpacked_bounds = <int32_t*>arena_allocate(&scratch, group_bytes)
        work.row_buffer = <double*>arena_allocate(
            &scratch, ROW_MAJOR_BATCH_ROWS * layout.column_count * sizeof(double)
        )
        allocate_row_cache(&work.row_cache, &scratch, layout, 1)
        work.dot_count = work.tile_row_count = work.refinement_count = 0
        return <size_t>scratch

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef BoundedWorkspace work
        cdef Py_ssize_t row = task * self.task_rows, count
        cdef Py_ssize_t stop = min(row + self.task_rows, self.source.layout.row_count)
        self.allocate_workspace(&work, context.scratch)
        if not self.has_bounds:
            quantize_block_row_major(
                self.quantizer, &self.source.layout, row, stop - row, self.rows + row * self.stride,
                self.half_squared_norms + row, work.row_buffer
            )
        while row < stop:
            count = min(<Py_ssize_t>TILE_ROWS, stop - row)
            if not (self.has_bounds and self.try_assign_by_bounds(row, count, &work)):
                self.assign_by_tiles(row, count, &work)
            row += count
        self.task_counters[task, 0] = work.dot_count
        self.task_counters[task, 1] = work.tile_row_count
        self.task_counters[task, 2] = work.refinement_count

    cdef bint try_assign_by_bounds(
        self, Py_ssize_t first, Py_ssize_t count, BoundedWorkspace* work
    ) noexcept nogil:
        """Label a strip of rows, unless they have so many candidates that tiles cost less."""
        cdef Py_ssize_t[TILE_ROWS] candidate_counts
        cdef Py_ssize_t capacity = self.centers.padded_count, total = 0, r
        for r in range(count):
            candidate_counts[r] = self.find_candidates(
                first + r, work.candidates + r * capacity, work
            )
            total += candidate_counts[r]
        if (
            total * self.estimate_dot_cycles()
            > TILE_ROWS * capacity * (self.estimate_tile_pair_cycles() + 1.5)
        ):
            return False
        for r in range(count):
            if self.half_squared_norms[first + r] == UNENCODED:
                self.refine_row(first + r, NULL, NULL, self.centers.center_count, work)
            elif candidate_counts[r]:
                self.score_candidates(
                    first + r, work.candidates + r * capacity, candidate_counts[r], work
                )
            else:
                self.labels[first + r] = self.center_labels[self.anchors[first + r]]
        return True

    cdef inline Py_ssize_t find_candidates(
        self, Py_ssize_t row, int32_t* candidates, BoundedWorkspace* work
    ) noexcept nogil:
        """Update a row's bounds, and list the centers of the groups that they do not exclude.

        Returns their count, or 0 if the anchor is the only one or the row is not encoded.
        """
        cdef Py_ssize_t anchor = self.anchors[row], stride = self.stride, count = 0, panel, center
        cdef Py_ssize_t center_count = self.centers.center_count, first, stop
        cdef int32_t* bounds = self.bounds + row * (self.group_count // 2)
        cdef const int32_t* drifts = self.group_drifts
        cdef int group_shift = self.group_shift
        cdef int32_t threshold
        cdef uint64_t mask
        if self.half_squared_norms[row] == UNENCODED:
            return 0
        if self.centers.drifts[anchor]:
            work.dot_count += 1
            self.anchor_scores[row] = (
                dot_quantized(self.rows + row * stride, self.centers.rows + anchor * stride, stride)
                - self.half_squared_norms[row] - self.centers.half_squared_norms[anchor]
            )
        threshold = MAX_BOUND
        if self.centers.half_squared_norms[anchor] != UNENCODED:
            threshold = <int32_t>min(
                convert_score_to_distance(self.anchor_scores[row]) / 2
                + self.quantizer.error_bound + 1,
                <double>MAX_BOUND
            )
        for panel in range(self.group_count // CODE_PANEL):
            mask = lower_bounds(bounds + panel * CODE_LANES, drifts + panel * CODE_PANEL, threshold)
            while mask:
                first = (panel * CODE_PANEL + find_lowest_bit(mask)) << group_shift
                mask &= mask - 1
                if group_shift == 0:
                    candidates[count] = <int32_t>first
                    count += 1
                    continue
                stop = min(first + (1 << group_shift), center_count)
                for center in range(first, stop):
                    candidates[count] = <int32_t>center
                    count += 1
        if count == 1 and self.centers.min_unencoded_norm == math.INFINITY:
            return 0
        return count

    cdef inline void score_candidates(
        self, Py_ssize_t row, const int32_t* candidates, Py_ssize_t count, BoundedWorkspace* work
    ) noexcept nogil:
        """Score `count` candidates, reset the bounds of their groups, and label the row."""
        cdef const int32_t* quantized = self.rows + row * self.stride
        cdef const int32_t* center_halves = self.centers.half_squared_norms
        cdef int32_t* bounds = self.bounds + row * (self.group_count // 2)
        cdef int32_t* scores = work.scores
        cdef int32_t half = self.half_squared_norms[row], anchor = self.anchors[row]
        cdef int32_t group_score = NO_SCORE
        cdef Py_ssize_t batched_count = count // DOT_BATCH * DOT_BATCH, i, group
        for i in range(count // DOT_BATCH):
            compute_dot_batch(
                quantized, self.centers.rows, candidates + i * DOT_BATCH, self.stride,
                scores + i * DOT_BATCH
            )
        work.dot_count += batched_count
        for i in range(count):
            if candidates[i] == anchor:
                scores[i] = self.anchor_scores[row]
            else:
                if i >= batched_count:
                    work.dot_count += 1
                    scores[i] = dot_quantized(
                        quantized, self.centers.rows + candidates[i] * self.stride, self.stride
                    )
                scores[i] -= half + center_halves[candidates[i]]
            group = candidates[i] >> self.group_shift
            group_score = max(group_score, scores[i])
            if i + 1 == count or candidates[i + 1] >> self.group_shift != group:
                set_bound(bounds, group, convert_score_to_bound(group_score))
                group_score = NO_SCORE
        self.select_label(row, candidates, scores, count, work)

    cdef void assign_by_tiles(
        self, Py_ssize_t first, Py_ssize_t count, BoundedWorkspace* work
    ) noexcept nogil:
        """Score a strip of rows against every center, reset all their bounds, and label them."""
        cdef i32x[CODE_TILE_SIZE] tile
        cdef int32_t[TILE_ROWS] biases
        cdef Py_ssize_t capacity = self.centers.padded_count, stride = self.stride
        cdef Py_ssize_t center_count = self.centers.center_count, panel, center, i
        cdef int32_t* scores = work.scores
        cdef int r, v
        for r in range(TILE_ROWS):
            biases[r] = -self.half_squared_norms[first + r] if r < count else 0
        for panel in range(capacity // CODE_PANEL):
            center = panel * CODE_PANEL
            score_rows(
                TILE_ROWS, self.rows + first * stride, stride, 1, biases,
                self.centers.panels + center * stride, self.centers.half_squared_norms + center,
                stride, tile
            )
            for r in range(TILE_ROWS):
                for v in range(CODE_VECTORS):
                    i32_store(
                        scores + r * capacity + center + v * CODE_LANES, tile[r * CODE_VECTORS + v]
                    )
        work.tile_row_count += count
        for i in range(count):
            if self.half_squared_norms[first + i] == UNENCODED:
                self.anchors[first + i] = 0
                self.refine_row(first + i, NULL, NULL, center_count, work)
            else:
                self.reset_bounds(first + i, scores + i * capacity, work)
                self.select_tile_label(first + i, scores + i * capacity, work)

    cdef inline void reset_bounds(
        self, Py_ssize_t row, const int32_t* scores, BoundedWorkspace* work
    ) noexcept nogil:
        """Set a row's bounds from its scores for all centers."""
        cdef int32_t* bounds = self.bounds + row * (self.group_count // 2)
        cdef int32_t* unpacked = work.unpacked_bounds
        cdef int32_t* group_scores = work.group_scores
        cdef Py_ssize_t center_count = self.centers.center_count, group_count = self.group_count
        cdef int group_shift = self.group_shift
        cdef Py_ssize_t used_count = ceil_div(center_count, 1 << group_shift), group, center, i
        cdef int32_t best
        if group_shift:
            for group in range(used_count):
                best = NO_SCORE
                for center in range(
                    group << group_shift, min((group + 1) << group_shift, center_count)
                ):
                    best = max(best, scores[center])
                group_scores[group] = best
            scores = group_scores
        for group in range(used_count):
            unpacked[group] = convert_score_to_bound(scores[group])
        for group in range(used_count, group_count):
            unpacked[group] = MAX_BOUND
        for group in range(group_count // CODE_PANEL):
            for i in range(CODE_LANES):
                bounds[group * CODE_LANES + i] = (
                    unpacked[group * CODE_PANEL + i]
                    | unpacked[group * CODE_PANEL + CODE_LANES + i] << 16
                )

    cdef inline void select_tile_label(
        self, Py_ssize_t row, int32_t* scores, BoundedWorkspace* work
    ) noexcept nogil:
        """As `select_label` for all centers, with a vectorized pass that drops the distant ones."""
        cdef Py_ssize_t center_count = self.centers.center_count, count = 0, center, v
        cdef int32_t* candidates = work.candidates
        cdef int32_t best = NO_SCORE, cutoff = NO_SCORE
        cdef uint64_t mask
        if self.centers.min_unencoded_norm == math.INFINITY:
            for center in range(center_count):
                best = max(best, scores[center])
            cutoff = self.compute_cutoff(best)
        for v in range(ceil_div(center_count, CODE_LANES)):
            mask = <unsigned>i32_negative(
                i32_if_greater(
                    i32_load(scores + v * CODE_LANES), i32_splat(cutoff - 1), i32_splat(-1),
                    i32_splat(0)
                )
            )
            while mask:
                center = v * CODE_LANES + find_lowest_bit(mask)
                mask &= mask - 1
                candidates[count] = <int32_t>center
                scores[count] = scores[center]
                count += center < center_count
        self.select_label(row, candidates, scores, count, work)

    cdef inline int32_t compute_cutoff(self, int32_t best_score) noexcept nogil:
        """The lowest score of a center that can be as near as the one of `best_score`."""
        return -compute_half_square(
            convert_score_to_distance(best_score) + 2 * self.quantizer.error_bound
        )

    cdef inline void select_label(
        self, Py_ssize_t row, const int32_t* candidates, const int32_t* scores, Py_ssize_t count,
        BoundedWorkspace* work
    ) noexcept nogil:
        """Set the anchor and label of a row from candidates that include every unencoded center."""
        cdef const int32_t* center_halves = self.centers.half_squared_norms
        cdef int32_t best = NO_SCORE, second = NO_SCORE, anchor = candidates[0], score
        cdef Py_ssize_t i
        for i in range(count):
            score = NO_SCORE if center_halves[candidates[i]] == UNENCODED else scores[i]
            second = max(second, min(best, score))
            anchor = candidates[i] if score > best else anchor
            best = max(best, score)
        self.anchors[row] = anchor
        self.anchor_scores[row] = best
        self.labels[row] = self.center_labels[anchor]
        if second >= self.compute_cutoff(best) or self.needs_unencoded_centers(row):
            self.refine_row(row, candidates, scores, count, work)

    cdef inline bint needs_unencoded_centers(self, Py_ssize_t row) noexcept nogil:
        """Whether a center that is not encoded can be as near to the row as its anchor."""
        cdef double error_bound = self.quantizer.error_bound
        return self.centers.min_unencoded_norm < math.INFINITY and (
            self.anchor_scores[row] == NO_SCORE
            or may_reach_unencoded(
                self.centers.min_unencoded_norm, self.half_squared_norms[row],
                convert_score_to_distance(self.anchor_scores[row]) + error_bound, error_bound
            )
        )

    cdef void refine_row(
        self, Py_ssize_t row, const int32_t* candidates, const int32_t* scores, Py_ssize_t count,
        BoundedWorkspace* work
    ) noexcept nogil:
        """Label a row by the row kernel. Without `candidates`, it measures centers 0 to `count`."""
        cdef const MatrixLayout* layout = cache_rows(&work.row_cache, &self.source.layout, row, 1)
        cdef NearestCenter nearest = NearestCenter(-1, math.INFINITY)
        cdef int32_t cutoff = 0 if candidates == NULL else self.compute_cutoff(
            self.anchor_scores[row]
        )
        cdef Py_ssize_t i, center
        for i in range(count):
            center = i if candidates == NULL else candidates[i]
            if (
                candidates == NULL or scores[i] >= cutoff
                or self.centers.half_squared_norms[center] == UNENCODED
            ):
                work.refinement_count += 1
                update_nearest(
                    &nearest, self.center_labels[center],
                    compute_pair_distance(
                        &self.metric.params, layout, row, self.centers.layout, center
                    )
                )
        self.labels[row] = nearest.label
