# Filter-and-refine search on int16 rows: integer tiles score every pair, and the row kernel
# computes the distances of the candidates that pass.
#
# With a projection the tiles score the projected rows, which gives a lower bound, and each pair
# that passes is scored again on its full quantized rows. A "half distance" is half a squared
# distance between quantized rows. docs/accuracy.md derives the cutoffs.

cdef struct CandidateBuffer:  # one query's rows that passed and await refinement
    uint64_t* entries  # the rank key of the half distance, above the 32-bit row position
    Py_ssize_t size
    Py_ssize_t prune_size  # a larger size triggers `prune_candidates`
    Py_ssize_t false_positive_count
    int32_t tile_half_norm  # half the squared norm of the query in the tiles; UNENCODED if inactive
    int32_t tile_cutoff  # a half distance in the tiles
    int32_t cutoff  # a half distance between full quantized rows


cdef struct QuantizedSearchWorkspace:
    int32_t* strips  # the queries, for the tiles
    int32_t* biases
    int32_t* query_rows  # with a projection: the full quantized queries, and their half norms
    int32_t* query_halves
    CandidateBuffer* candidates
    ResultSet* result_sets
    uint64_t* entries
    double* encoding_scratch
    DistanceWorkspace distances
    RowCache query_cache
    const MatrixLayout* queries
    Py_ssize_t first_query, query_count, active_count
    double error_bound  # in quantized units, between a quantized distance and the true one


cdef class QuantizedSearchJob(SearchJob):
    """A task is one batch of queries against one shard of the panels."""

    cdef ScalarQuantizer quantizer
    cdef ProjectedRows projected  # None without a projection
    cdef const int32_t* panels
    cdef const int32_t* panel_halves
    cdef Py_ssize_t pair_count  # column pairs in the tiles
    cdef Py_ssize_t stride  # of full quantized rows; 0 without a projection
    cdef Py_ssize_t candidate_capacity
    cdef double max_row_error, projection_error_bound
    cdef double max_false_positives  # per query; above it the query is left unanswered

    cdef int bind_encoded(
        self, SearchRequest request, rows, const Py_ssize_t[::1] row_ids, double max_false_positives
    ) except -1:
        """`rows` are QuantizedRows or ProjectedRows."""
        cdef MatrixSource data = (
            self.bind_projected(rows) if isinstance(rows, ProjectedRows)
            else self.bind_quantized(rows)
        )
        if self.stride and request.farthest:
            raise ValueError("a projection gives only lower bounds, which farthest cannot use")
        request.check_no_query_weights("a quantized tile")
        self.bind(request, data, row_ids)
        check_searchable(data)
        self.allocate_query_status()
        self.max_false_positives = max_false_positives
        self.candidate_capacity = (
            2 * self.k + SPARE_CANDIDATES + CODE_PANEL
            + self.pair_count // PAIRS_PER_SPARE_CANDIDATE
        )
        return 0

    cdef MatrixSource bind_quantized(self, QuantizedRows rows):
        rows.check_encoding("the data rows", rows.quantizer, False)
        self.quantizer = rows.quantizer
        self.max_row_error = rows.max_error
        self.panels = rows.quantized
        self.panel_halves = rows.half_squared_norms
        self.pair_count = rows.quantizer.column_pair_count
        return rows.source

    cdef MatrixSource bind_projected(self, ProjectedRows rows):
        check_not_none("the rows' projection", rows.projection)
        self.projected = rows
        self.quantizer = rows.quantizer
        self.max_row_error = rows.max_error
        self.panels = rows.panels
        self.panel_halves = rows.panel_halves
        self.pair_count = rows.projection.component_count // 2
        self.stride = rows.stride
        self.projection_error_bound = math.sqrt(rows.projection.component_count)
        return rows.source

    cdef void allocate_query_state(
        self, QuantizedSearchWorkspace* work, char** scratch
    ) noexcept nogil:
        cdef Py_ssize_t count = self.task_queries
        work.biases = <int32_t*>arena_allocate(scratch, count * sizeof(int32_t))
        work.candidates = <CandidateBuffer*>arena_allocate(scratch, count * sizeof(CandidateBuffer))
        work.result_sets = self.allocate_result_sets(scratch, count)
        work.entries = <uint64_t*>arena_allocate(
            scratch, count * self.candidate_capacity * sizeof(uint64_t)
        )

    cdef size_t allocate_workspace(
        self, QuantizedSearchWorkspace* work, char* scratch
    ) noexcept nogil:
        cdef Py_ssize_t count = self.task_queries, width = self.data.column_count
        work.strips = <int32_t*>arena_allocate(&scratch, count * self.pair_count * sizeof(int32_t))
        work.query_rows = <int32_t*>arena_allocate(&scratch, count * self.stride * sizeof(int32_t))
        work.query_halves = <int32_t*>arena_allocate(&scratch, count * sizeof(int32_t))
        self.allocate_query_state(work, &scratch)
        work.encoding_scratch = <double*>arena_allocate(
            &scratch,
            ROW_MAJOR_BATCH_ROWS * width * sizeof(double) if self.stride
            else get_encoding_scratch_bytes(count, width)
        )
        allocate_row_cache(&work.query_cache, &scratch, self.queries, count)
        work.distances = allocate_distance_workspace(&scratch, self.data)
        return <size_t>scratch

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef QuantizedSearchWorkspace work
        cdef Py_ssize_t shard_count = self.buffers.shard_count, shard = task % shard_count
        cdef Py_ssize_t panel_count = ceil_div(self.data.row_count, CODE_PANEL)
        cdef Py_ssize_t start = panel_count * shard // shard_count
        cdef Py_ssize_t stop = panel_count * (shard + 1) // shard_count
        cdef Py_ssize_t batch_count = 1, step, first_panel, panel
        self.allocate_workspace(&work, context.scratch)
        self.load_queries(&work, task // shard_count * self.task_queries, shard)
        while batch_count * PANELS_PER_BATCH < stop - start:
            batch_count *= 2
        # An odd stride visits every batch once, in an order that sorted rows cannot defeat.
        cdef Py_ssize_t batch_stride = <Py_ssize_t>(batch_count * 0.618) | 1
        for step in range(batch_count):
            if work.active_count == 0 or not self.should_continue(context):
                return
            first_panel = start + (step * batch_stride & (batch_count - 1)) * PANELS_PER_BATCH
            for panel in range(first_panel, min(first_panel + PANELS_PER_BATCH, stop)):
                self.filter_panel(&work, panel)
            if shard_count == 1 and step % ABORT_CHECK_BATCHES == 0:
                self.abort_weak_queries(&work, (step + 1.0) / batch_count)
        self.store_queries(&work, shard, context)

    cdef void store_queries(
        self, QuantizedSearchWorkspace* work, Py_ssize_t shard, ThreadContext* context
    ) noexcept nogil:
        cdef Py_ssize_t q
        for q in range(work.query_count):
            if work.candidates[q].tile_half_norm != UNENCODED:
                self.prune_candidates(work, q)
                self.refine_candidates(work, q)
                self.store_result_set(&work.result_sets[q], work.first_query + q, shard, context)

    cdef void load_queries(
        self, QuantizedSearchWorkspace* work, Py_ssize_t first, Py_ssize_t shard
    ) noexcept nogil:
        cdef Py_ssize_t count = min(self.task_queries, self.queries.row_count - first)
        work.first_query = first
        work.query_count = count
        work.queries = cache_rows(&work.query_cache, self.queries, first, count)
        work.error_bound = self.get_partial_error_bound()
        if self.stride:
            work.error_bound += quantize_block_row_major(
                self.quantizer, work.queries, first, count, work.query_rows, work.query_halves,
                work.encoding_scratch
            )
            self.projected.projection.project_rows(
                work.query_rows, work.query_halves, count, TILE_ROWS, work.strips, work.biases
            )
        else:
            work.error_bound += quantize_rows(
                self.quantizer, work.queries, first, count, TILE_ROWS, work.strips, work.biases,
                work.encoding_scratch
            )
        self.activate_queries(work, round_up(count, TILE_ROWS), shard)

    cdef inline double get_partial_error_bound(self) noexcept nogil:
        """The error bound with the rows' own rounding errors, and without the queries'."""
        return self.quantizer.error_bound - math.sqrt(self.data.column_count) + self.max_row_error

    cdef void activate_queries(
        self, QuantizedSearchWorkspace* work, Py_ssize_t padded_count, Py_ssize_t shard
    ) noexcept nogil:
        """Start the queries, whose half squared norms are in `work.biases`."""
        cdef CandidateBuffer* candidates
        cdef Py_ssize_t q
        work.active_count = 0
        for q in range(padded_count):
            candidates = &work.candidates[q]
            candidates.entries = work.entries + q * self.candidate_capacity
            candidates.size = 0
            self.schedule_pruning(candidates)
            candidates.false_positive_count = 0
            candidates.tile_half_norm = work.biases[q]
            if candidates.tile_half_norm == UNENCODED:
                self.deactivate(work, q, OUT_OF_RANGE)
                continue
            work.active_count += 1
            self.load_result_set(&work.result_sets[q], work.first_query + q, shard)
            candidates.cutoff = 2 * UNENCODED + 1 if self.sign > 0 else -2
            self.update_cutoff(work, q, math.INFINITY)

    cdef void deactivate(
        self, QuantizedSearchWorkspace* work, Py_ssize_t q, QueryStatus status
    ) noexcept nogil:
        """Leave a query, or the padding of a strip, unanswered. No row passes for it afterward."""
        cdef Py_ssize_t k
        cdef int32_t* strip = work.strips + q // TILE_ROWS * TILE_ROWS * self.pair_count
        for k in range(self.pair_count):
            strip[k * TILE_ROWS + q % TILE_ROWS] = 0
        work.candidates[q].tile_half_norm = UNENCODED
        work.biases[q] = -1 if self.sign > 0 else UNENCODED
        if q < work.query_count:
            self.leave_unanswered(work.first_query + q, status)

    cdef void abort_weak_queries(
        self, QuantizedSearchWorkspace* work, double progress
    ) noexcept nogil:
        """Abort the queries that are on course to exceed `max_false_positives`."""
        cdef double budget = self.max_false_positives * max(progress, MIN_ABORT_PROGRESS)
        cdef Py_ssize_t q
        for q in range(work.query_count):
            if (
                work.candidates[q].false_positive_count > budget
                and work.candidates[q].tile_half_norm != UNENCODED
            ):
                self.deactivate(work, q, ABORTED)
                work.active_count -= 1

    cdef void filter_panel(self, QuantizedSearchWorkspace* work, Py_ssize_t panel) noexcept nogil:
        cdef Py_ssize_t strip
        if work.query_count == 1:
            self.filter_tile(1, work, 0, panel * CODE_PANEL)
            return
        for strip in range(ceil_div(work.query_count, TILE_ROWS)):
            self.filter_tile(TILE_ROWS, work, strip * TILE_ROWS, panel * CODE_PANEL)

    cdef inline void filter_tile(
        self, int query_count, QuantizedSearchWorkspace* work, Py_ssize_t q, Py_ssize_t row
    ) noexcept nogil:
        """A pair passes with a score of at least 0, or for `farthest` with a negative score."""
        cdef i32x[CODE_TILE_SIZE] scores, stored_scores
        cdef Py_ssize_t pair_count = self.pair_count
        cdef int i
        score_rows(
            query_count, work.strips + q * pair_count, 1, TILE_ROWS, work.biases + q,
            self.panels + row * pair_count, self.panel_halves + row, pair_count, scores
        )
        cdef i32x signs = scores[0]
        if self.sign > 0:
            for i in range(1, query_count * CODE_VECTORS):
                signs = i32_and(signs, scores[i])
            if i32_negative(signs) == (1 << CODE_LANES) - 1:
                return
        else:
            for i in range(1, query_count * CODE_VECTORS):
                signs = i32_or(signs, scores[i])
            if i32_negative(signs) == 0:
                return
        cdef uint64_t flip = (1ULL << CODE_PANEL) - 1 if self.sign > 0 else 0, query_bits = 0
        cdef uint64_t[TILE_ROWS] passed
        for i in range(query_count * CODE_VECTORS):  # a copy lets `scores` stay in registers
            stored_scores[i] = scores[i]
        for i in range(query_count):
            passed[i] = get_negative_mask(scores + i * CODE_VECTORS) ^ flip
            query_bits |= <uint64_t>(passed[i] != 0) << i
        while query_bits:
            i = find_lowest_bit(query_bits)
            query_bits &= query_bits - 1
            self.append_candidates(
                work, q + i, row, passed[i], <const int32_t*>stored_scores + i * CODE_PANEL
            )

    cdef void append_candidates(
        self, QuantizedSearchWorkspace* work, Py_ssize_t q, Py_ssize_t first_row, uint64_t passed,
        const int32_t* scores
    ) noexcept nogil:
        cdef CandidateBuffer* candidates = &work.candidates[q]
        cdef Py_ssize_t row
        cdef int64_t half_distance
        while passed:
            row = first_row + find_lowest_bit(passed)
            passed &= passed - 1
            if self.panel_halves[row] == UNENCODED or not is_eligible(
                &work.result_sets[q], self.get_row_id(row)
            ):
                continue
            if self.stride:
                half_distance = self.rescore_pair(work, q, row)
            else:
                half_distance = <int64_t>candidates.tile_cutoff - scores[row - first_row]
            candidates.entries[candidates.size] = self.create_entry(half_distance, row)
            candidates.size += self.stride == 0 or half_distance <= candidates.cutoff
        self.reserve_panel(work, q)

    cdef inline int64_t rescore_pair(
        self, const QuantizedSearchWorkspace* work, Py_ssize_t q, Py_ssize_t row
    ) noexcept nogil:
        """The half distance between the full quantized rows."""
        return <int64_t>work.query_halves[q] + self.projected.row_halves[row] - dot_quantized(
            work.query_rows + q * self.stride, self.projected.rows + row * self.stride, self.stride
        )

    cdef inline uint64_t create_entry(self, int64_t half_distance, Py_ssize_t row) noexcept nogil:
        return self.get_rank_key(max(0, half_distance)) << 32 | row

    cdef inline void reserve_panel(
        self, QuantizedSearchWorkspace* work, Py_ssize_t q
    ) noexcept nogil:
        """Make room for CODE_PANEL more candidates."""
        cdef CandidateBuffer* candidates = &work.candidates[q]
        if candidates.size > candidates.prune_size:
            self.prune_candidates(work, q)
            if 2 * candidates.size > self.k + self.candidate_capacity - CODE_PANEL:
                self.refine_candidates(work, q)
            self.schedule_pruning(candidates)

    cdef inline void schedule_pruning(self, CandidateBuffer* candidates) noexcept nogil:
        """With a projection, an outdated cutoff costs rescoring, so it is lowered more often."""
        candidates.prune_size = self.candidate_capacity - CODE_PANEL
        if self.stride and self.k:
            candidates.prune_size = min(
                candidates.prune_size,
                max(candidates.size, self.k) + self.k // PROJECTED_SPARE_DIVISOR
            )

    cdef inline uint64_t get_rank_key(self, uint64_t half_distance) noexcept nogil:
        """A number that is low for good rows. The function is its own inverse."""
        return half_distance if self.sign > 0 else 0xFFFFFFFFULL - half_distance

    cdef void update_cutoff(
        self, QuantizedSearchWorkspace* work, Py_ssize_t q, double key
    ) noexcept nogil:
        """Pass no row that is certainly worse than the threshold, or `key` in quantized units."""
        cdef CandidateBuffer* candidates = &work.candidates[q]
        key = min(key, work.result_sets[q].threshold * self.quantizer.scale) + work.error_bound
        if self.sign > 0:
            candidates.cutoff = min(candidates.cutoff, compute_half_square(key))
        elif key < 0:
            candidates.cutoff = max(candidates.cutoff, compute_half_square(key) - 2)
        candidates.tile_cutoff = candidates.cutoff
        if self.stride:
            candidates.tile_cutoff = compute_half_square(
                math.sqrt(2.0 * candidates.cutoff + 2) + self.projection_error_bound
            )
        work.biases[q] = candidates.tile_cutoff - candidates.tile_half_norm

    cdef void prune_candidates(self, QuantizedSearchWorkspace* work, Py_ssize_t q) noexcept nogil:
        """Lower the cutoff by the k-th best candidate, and drop the candidates beyond it."""
        cdef CandidateBuffer* candidates = &work.candidates[q]
        if not 0 < self.k < candidates.size:
            return
        cdef uint64_t kth = self.get_rank_key(
            find_kth_high_word(candidates.entries, candidates.size, self.k - 1)
        )
        self.update_cutoff(work, q, self.sign * math.sqrt(2.0 * kth) + work.error_bound)
        candidates.size = partition_below(
            candidates.entries, candidates.size, self.get_entry_bound(candidates.cutoff)
        )

    cdef inline uint64_t get_entry_bound(self, int32_t cutoff) noexcept nogil:
        """A value above every entry that passes `cutoff`."""
        if self.sign < 0 and cutoff <= 1:
            return ~0ULL
        return (self.get_rank_key(max(cutoff, 1)) + 2) << 32

    cdef void refine_candidates(self, QuantizedSearchWorkspace* work, Py_ssize_t q) noexcept nogil:
        """Measure the candidates. The k best go first, since their distances halve the margin."""
        cdef CandidateBuffer* candidates = &work.candidates[q]
        cdef uint64_t* entries = candidates.entries
        cdef Py_ssize_t size = candidates.size
        if self.k and (size - self.k) * self.data.column_count > MIN_STAGED_REFINEMENT_ELEMENTS:
            quickselect(entries, size, self.k - 1)
            self.refine_entries(work, q, entries, self.k)
            entries += self.k
            size = partition_below(entries, size - self.k, self.get_entry_bound(candidates.cutoff))
        self.refine_entries(work, q, entries, size)
        candidates.size = 0

    cdef void refine_entries(
        self, QuantizedSearchWorkspace* work, Py_ssize_t q, const uint64_t* entries, Py_ssize_t size
    ) noexcept nogil:
        cdef ResultSet* results = &work.result_sets[q]
        cdef Py_ssize_t[REFINE_BATCH_ROWS] rows
        cdef RowPairing query = RowPairing(work.queries, work.first_query + q, 0, NULL)
        cdef Py_ssize_t start = 0, count, i
        work.candidates[q].false_positive_count += size + results.size
        while start < size:
            count = min(<Py_ssize_t>REFINE_BATCH_ROWS, size - start)
            for i in range(count):
                rows[i] = <uint32_t>entries[start + i]
            self.refine_rows(results, &query, rows, count, &work.distances)
            start += count
        update_threshold(results, self.k // 2)
        work.candidates[q].false_positive_count -= results.size
        self.update_cutoff(work, q, math.INFINITY)


cdef uint64_t find_kth_high_word(
    uint64_t* entries, Py_ssize_t size, Py_ssize_t rank
) noexcept nogil:
    """The high 32 bits of the entry with the given rank. The entries may be reordered."""
    cdef int32_t[RANK_SORT_CAPACITY] words
    cdef Py_ssize_t i
    if size > RANK_SORT_CAPACITY:
        quickselect(entries, size, rank)
        return entries[rank] >> 32
    memset(words, 0, sizeof(words))
    for i in range(size):
        words[i] = <int32_t>(entries[i] >> 32 ^ 0x80000000U)  # signed order equals unsigned order
    return <uint32_t>find_kth_word(words, size, rank) ^ 0x80000000U


def search_quantized(
    SearchRequest request not None, rows not None, const Py_ssize_t[::1] row_ids,
    double max_false_positives, double cycles
):
    """Offer `rows`, which are QuantizedRows or ProjectedRows.

    Returns the positions of the out-of-range queries and of the aborted ones, each None if there
    are none. With several shards no query is aborted.
    """
    cdef QuantizedSearchJob job = QuantizedSearchJob.__new__(QuantizedSearchJob)
    cdef QuantizedSearchWorkspace work
    job.bind_encoded(request, rows, row_ids, max_false_positives)
    cdef Py_ssize_t query_count = job.queries.row_count, shard_count = job.buffers.shard_count
    if query_count == 0:
        return None, None
    cdef Py_ssize_t max_queries = min(<Py_ssize_t>MAX_QUANTIZED_QUERIES, QUERY_BATCH_BYTES // (
        2 * job.data.column_count + 8 * job.candidate_capacity + 16 * job.buffer_capacity
    ))
    job.task_queries = round_up(
        split_queries(query_count, max_queries, shard_count, cycles), TILE_ROWS
    )
    job.execute(
        ceil_div(query_count, job.task_queries) * shard_count, job.allocate_workspace(&work, NULL),
        cycles
    )
    return job.find_queries(OUT_OF_RANGE), job.find_queries(ABORTED)
