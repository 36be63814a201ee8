# The quantized filter for all rows' neighbors: each pair is scored once and offered to both rows.
#
# The rows form an odd number of blocks, and each block keeps its queries' state. A round-robin
# schedule pairs the blocks, so that within a round no two tasks share a block.

cdef enum:
    SYMMETRIC_TILE_ROWS = TILE_ROWS // 4 * 4  # divides CODE_PANEL, so queries are read from panels
    INACTIVE_CUTOFF = -3  # below every half distance, which rounding can make -1


cdef enum SymmetricPhase:
    LOAD_BLOCKS
    FILTER_PAIRS
    STORE_BLOCKS


cdef class SymmetricSearchJob(QuantizedSearchJob):
    """A task is one block, or in a round one pair of blocks."""

    cdef SymmetricPhase phase
    cdef char* states  # of the blocks
    cdef size_t state_bytes  # per block
    cdef Py_ssize_t block_count
    cdef Py_ssize_t diagonal_block  # paired with itself; the blocks on its two sides form pairs
    cdef double completed_share

    cdef void open_block(
        self, QuantizedSearchWorkspace* work, Py_ssize_t block, char* scratch
    ) noexcept nogil:
        cdef char* state = self.states + block * self.state_bytes
        cdef Py_ssize_t first = min(block * self.task_queries, self.data.row_count)
        self.allocate_query_state(work, &state)
        work.distances = allocate_distance_workspace(&scratch, self.data)
        work.queries = self.queries
        work.first_query = first
        work.query_count = min(self.task_queries, self.data.row_count - first)
        work.active_count = work.query_count
        work.error_bound = self.get_partial_error_bound() + self.max_row_error
        if self.stride:
            work.query_rows = self.projected.rows + first * self.stride
            work.query_halves = self.projected.row_halves + first

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef QuantizedSearchWorkspace work, other
        cdef Py_ssize_t count = self.block_count
        if self.phase == FILTER_PAIRS:
            self.open_block(&work, (self.diagonal_block + task) % count, context.scratch)
            self.open_block(&other, (self.diagonal_block + count - task) % count, context.scratch)
            self.filter_blocks(&work, &other, context)
            self.abort_weak_queries(&work, self.completed_share)
            self.abort_weak_queries(&other, self.completed_share)
            return
        self.open_block(&work, task, context.scratch)
        if self.phase == STORE_BLOCKS:
            self.store_queries(&work, 0, context)
            return
        count = round_up(work.query_count, CODE_PANEL)
        memcpy(work.biases, self.panel_halves + work.first_query, count * sizeof(int32_t))
        self.activate_queries(&work, count, 0)

    cdef void deactivate(
        self, QuantizedSearchWorkspace* work, Py_ssize_t q, QueryStatus status
    ) noexcept nogil:
        """The row stays in its panel, since other queries still need it."""
        work.biases[q] = INACTIVE_CUTOFF - work.candidates[q].tile_half_norm
        work.candidates[q].cutoff = INACTIVE_CUTOFF
        work.candidates[q].tile_half_norm = UNENCODED
        if q < work.query_count:
            self.leave_unanswered(work.first_query + q, status)

    cdef void filter_blocks(
        self, QuantizedSearchWorkspace* work, QuantizedSearchWorkspace* other,
        ThreadContext* context
    ) noexcept nogil:
        cdef Py_ssize_t panel, strip, query_count = work.query_count
        for panel in range(ceil_div(other.query_count, CODE_PANEL)):
            if not self.should_continue(context):
                return
            if work.first_query == other.first_query:
                query_count = min(work.query_count, (panel + 1) * CODE_PANEL)
            for strip in range(ceil_div(query_count, SYMMETRIC_TILE_ROWS)):
                self.filter_both_ways(work, strip * SYMMETRIC_TILE_ROWS, other, panel * CODE_PANEL)

    cdef inline void filter_both_ways(
        self, QuantizedSearchWorkspace* work, Py_ssize_t q, QuantizedSearchWorkspace* other,
        Py_ssize_t other_q
    ) noexcept nogil:
        """A pair passes if its half distance in the tiles is within either row's cutoff."""
        cdef i32x[CODE_TILE_SIZE] scores, margins
        cdef int32_t[SYMMETRIC_TILE_ROWS] negated_halves
        cdef int32_t[SYMMETRIC_TILE_ROWS * CODE_PANEL] stored_scores
        cdef uint64_t[SYMMETRIC_TILE_ROWS] passed
        cdef Py_ssize_t row = work.first_query + q, other_row = other.first_query + other_q
        cdef Py_ssize_t pair_count = self.pair_count, lane = row % CODE_PANEL
        cdef const int32_t* halves = self.panel_halves + other_row
        cdef i32x cutoffs, signs = i32_splat(-1)
        cdef uint64_t row_bits = 0
        cdef int r, v
        for r in range(SYMMETRIC_TILE_ROWS):
            negated_halves[r] = -self.panel_halves[row + r]
        score_rows(
            SYMMETRIC_TILE_ROWS, self.panels + (row - lane) * pair_count + lane, 1, CODE_PANEL,
            negated_halves, self.panels + other_row * pair_count, halves, pair_count, scores
        )
        for v in range(CODE_VECTORS):
            cutoffs = i32_add(
                i32_load(other.biases + other_q + v * CODE_LANES), i32_load(halves + v * CODE_LANES)
            )
            for r in range(SYMMETRIC_TILE_ROWS):
                margins[r * CODE_VECTORS + v] = i32_add(
                    scores[r * CODE_VECTORS + v],
                    i32_max(cutoffs, i32_splat(work.biases[q + r] - negated_halves[r]))
                )
                signs = i32_and(signs, margins[r * CODE_VECTORS + v])
        if i32_negative(signs) == (1 << CODE_LANES) - 1:
            return
        for r in range(SYMMETRIC_TILE_ROWS):
            for v in range(CODE_VECTORS):
                i32_store(
                    stored_scores + r * CODE_PANEL + v * CODE_LANES, scores[r * CODE_VECTORS + v]
                )
            passed[r] = get_negative_mask(margins + r * CODE_VECTORS) ^ ((1ULL << CODE_PANEL) - 1)
            if row - lane == other_row:  # within one panel, only the pairs above the diagonal
                passed[r] &= ~1ULL << (lane + r)
            row_bits |= <uint64_t>(passed[r] != 0 and negated_halves[r] != -UNENCODED) << r
        while row_bits:
            r = find_lowest_bit(row_bits)
            row_bits &= row_bits - 1
            self.append_both_ways(
                work, q + r, other, other_q, passed[r], stored_scores + r * CODE_PANEL
            )

    cdef void append_both_ways(
        self, QuantizedSearchWorkspace* work, Py_ssize_t q, QuantizedSearchWorkspace* other,
        Py_ssize_t other_q, uint64_t passed, const int32_t* scores
    ) noexcept nogil:
        cdef Py_ssize_t lane, row
        cdef int64_t half_distance
        while passed:
            lane = find_lowest_bit(passed)
            passed &= passed - 1
            row = other.first_query + other_q + lane
            if self.panel_halves[row] == UNENCODED:
                continue
            half_distance = self.rescore_pair(work, q, row) if self.stride else -scores[lane]
            self.append_candidate(work, q, row, half_distance)
            self.append_candidate(other, other_q + lane, work.first_query + q, half_distance)

    cdef inline void append_candidate(
        self, QuantizedSearchWorkspace* work, Py_ssize_t q, Py_ssize_t row, int64_t half_distance
    ) noexcept nogil:
        cdef CandidateBuffer* candidates = &work.candidates[q]
        if half_distance <= candidates.cutoff and (
            self.request.allowed_bytes is None or is_eligible(&work.result_sets[q], row)
        ):
            candidates.entries[candidates.size] = self.create_entry(half_distance, row)
            candidates.size += 1
            self.reserve_panel(work, q)

    cdef int run_phase(self, SymmetricPhase phase, Py_ssize_t task_count, double cycles) except -1:
        cdef char* scratch_end = NULL
        allocate_distance_workspace(&scratch_end, self.data)
        self.phase = phase
        if not self.params.found_non_finite:  # otherwise an earlier phase may be incomplete
            self.execute(task_count, <size_t>scratch_end, cycles)
        return PyErr_CheckSignals()


def search_symmetric(
    SearchRequest request not None, rows not None, double max_false_positives, double cycles
):
    """As `search_quantized`, for a request whose queries are the source of `rows`.

    Returns None, and searches nothing, if the queries' state would exceed its memory limit.
    """
    cdef SymmetricSearchJob job = SymmetricSearchJob.__new__(SymmetricSearchJob)
    cdef QuantizedSearchWorkspace work
    cdef char* state_end = NULL
    job.bind_encoded(request, rows, None, max_false_positives)
    if job.data != job.queries or request.farthest or not request.exclude_self:
        raise ValueError("a symmetric search needs the nearest other rows of the encoded source")
    check_size("shard_count", job.buffers.shard_count, 1)
    cdef Py_ssize_t row_count = job.data.row_count, round_index
    job.task_queries = round_up(
        max(ceil_div(row_count, 2 * SEARCH_TASK_COUNT), <Py_ssize_t>MIN_SYMMETRIC_BLOCK_ROWS),
        CODE_PANEL
    )
    cdef Py_ssize_t block_count = ceil_div(row_count, job.task_queries) | 1
    job.allocate_query_state(&work, &state_end)
    job.state_bytes = round_up(<size_t>state_end, CACHE_LINE_BYTES)
    if job.state_bytes > <size_t>(MAX_SYMMETRIC_STATE_BYTES // block_count):
        return None
    owners = []
    job.states = allocate_aligned(owners, block_count * job.state_bytes)
    job.block_count = block_count
    job.progress = None
    # A power of two is coprime with the block count, and sorted rows cannot defeat that order.
    cdef Py_ssize_t block_stride = 1
    while 5 * block_stride < block_count:
        block_stride *= 2
    job.run_phase(LOAD_BLOCKS, block_count, cycles)
    for round_index in range(block_count):
        job.diagonal_block = round_index * block_stride % block_count
        job.completed_share = (round_index + 1.0) / block_count
        job.run_phase(FILTER_PAIRS, block_count // 2 + 1, cycles / (2 * block_count))
        if request.progress is not None:
            request.progress(job.completed_share)
    job.run_phase(STORE_BLOCKS, block_count, cycles)
    return job.find_queries(OUT_OF_RANGE), job.find_queries(ABORTED)
