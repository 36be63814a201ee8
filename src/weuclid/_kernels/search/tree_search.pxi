# Depth-first branch-and-bound search of a KDTree, best child first.
#
# Leaves and boxes are summed with the row kernel's terms, in its order. So a leaf gives the row
# kernel's distances, and since rounding is monotonic, a box's sum bounds the computed sums of its
# rows exactly. That allows pruning on ties too, by each subtree's lowest row index. Boxes do
# not depend on the weights, so each query may have its own.

# Relative. Covers squaring the threshold, and the child index in the low bits of a sort key.
cdef double THRESHOLD_MARGIN = 1e-12
# Relative. With residuals a box's sum is only close to a bound, and is loosened by this.
cdef double RESIDUAL_BOUND_MARGIN = 1e-9


cdef struct TraversalState:
    ResultSet* results
    const double* weights
    const double* values  # of the query
    const double* residuals
    const double* box_values  # the query relative to the tree's origin
    double limit  # a greater signed sum cannot enter `results`
    double tie_limit  # a smaller one certainly beats the threshold
    Py_ssize_t visit_count  # of leaves and nodes
    ThreadContext* context


cdef inline f64x compute_tree_terms(
    TreeOperand operand, const char* block, const TraversalState* state, Py_ssize_t column_count,
    Py_ssize_t j
) noexcept nogil:
    """Column j's terms for LANES rows or boxes."""
    cdef const double* values = <const double*>block
    cdef f64x weight = f64_splat(state.weights[j]), query, lower, upper
    if operand == NEAREST_CORNERS or operand == FARTHEST_CORNERS:
        query = f64_splat(state.box_values[j])
        lower = f64_load(values + 2 * j * LANES)
        upper = f64_load(values + (2 * j + 1) * LANES)
        if operand == NEAREST_CORNERS:
            lower = f64_max(lower, f64_min(query, upper))
            return compute_terms(FLOAT64_ONLY, lower, query, query, weight)
        upper = f64_max(f64_sub(query, lower), f64_sub(upper, query))
        return compute_terms(FLOAT64_ONLY, upper, f64_splat(0), query, weight)
    query = f64_splat(state.values[j])
    if operand == FLOAT32_ROWS:
        lower = f64_load_f32(<const float*>block + j * LANES)
        return compute_terms(FLOAT64_ONLY, query, lower, query, weight)
    if operand == FLOAT64_ROWS:
        return compute_terms(FLOAT64_ONLY, query, f64_load(values + j * LANES), query, weight)
    lower = f64_sub(f64_load(values + (column_count + j) * LANES), f64_splat(state.residuals[j]))
    return compute_terms(WITH_RESIDUAL, query, f64_load(values + j * LANES), lower, weight)


cdef inline f64x sum_tree_terms(
    TreeOperand operand, const char* block, const TraversalState* state, Py_ssize_t column_count
) noexcept nogil:
    """`sum_row` with lanes along rows."""
    cdef f64x[8] sums
    cdef f64x total
    cdef Py_ssize_t octet, j, tail = column_count & ~7
    cdef int i
    if column_count < 8:
        total = compute_tree_terms(operand, block, state, column_count, 0)
        tail = 1
    else:
        for i in range(8):
            sums[i] = compute_tree_terms(operand, block, state, column_count, i)
        for octet in range(1, column_count >> 3):
            for i in range(8):
                sums[i] = f64_add(
                    sums[i], compute_tree_terms(operand, block, state, column_count, 8 * octet + i)
                )
        total = f64_add(
            f64_add(f64_add(sums[0], sums[1]), f64_add(sums[2], sums[3])),
            f64_add(f64_add(sums[4], sums[5]), f64_add(sums[6], sums[7]))
        )
    for j in range(tail, column_count):
        total = f64_add(total, compute_tree_terms(operand, block, state, column_count, j))
    return total


cdef inline uint64_t sum_tree_vectors(
    TreeOperand operand, const char* block, Py_ssize_t vector_count, Py_ssize_t vector_bytes,
    const TraversalState* state, Py_ssize_t column_count, double factor, double* sums
) noexcept nogil:
    """Store the sums of consecutive vectors; return a bit for each with factor * sum > limit."""
    cdef TraversalState fixed = state[0]  # a copy, which the stores below cannot alias
    cdef uint64_t above = 0
    cdef Py_ssize_t v
    cdef f64x total
    for v in range(vector_count):
        total = sum_tree_terms(operand, block + v * vector_bytes, &fixed, column_count)
        f64_store(sums + v * LANES, total)
        above |= (
            compare_less(f64_splat(fixed.limit), f64_mul(total, f64_splat(factor))) << v * LANES
        )
    return above


cdef inline void update_limits(TraversalState* state) noexcept nogil:
    cdef double square = state.results.threshold * math.fabs(state.results.threshold)
    state.limit = square + math.fabs(square) * THRESHOLD_MARGIN
    state.tie_limit = square - math.fabs(square) * THRESHOLD_MARGIN


cdef class TreeSearchJob(SearchJob):
    cdef KDTree tree
    cdef Py_ssize_t* visit_counts  # per task
    cdef double bound_factor  # turns a box's sum into a bound on the signed sums of its rows

    cdef size_t allocate_workspace(
        self, TraversalState* state, double** block, char* scratch
    ) noexcept nogil:
        state.results = self.allocate_result_sets(&scratch, 1)
        block[0] = <double*>arena_allocate(
            &scratch, (2 * TREE_BATCH_QUERIES + 1) * self.tree.column_count * sizeof(double)
        )
        return <size_t>scratch

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef TraversalState state
        cdef double* block
        cdef Py_ssize_t first = task * self.task_queries, count
        cdef Py_ssize_t stop = min(first + self.task_queries, self.queries.row_count)
        self.allocate_workspace(&state, &block, context.scratch)
        state.context = context
        state.visit_count = 0
        while first < stop:
            count = min(<Py_ssize_t>TREE_BATCH_QUERIES, stop - first)
            self.search_batch(&state, first, count, block)
            first += count
        self.visit_counts[task] = state.visit_count

    cdef void search_batch(
        self, TraversalState* state, Py_ssize_t first, Py_ssize_t count, double* block
    ) noexcept nogil:
        cdef Py_ssize_t width = self.tree.column_count, q, j
        cdef double* residuals = block + count * width
        cdef double* shifted = residuals + count * width
        cdef bint uses_residuals = self.tree.leaf_operand == RESIDUAL_ROWS
        cdef bint needs_residuals = has_residuals(self.queries)
        cdef bint is_representable
        cdef const MetricParams* params
        load_elements(self.queries, first, count, 0, width, block, width, 1, False)
        if uses_residuals or needs_residuals:
            load_elements(self.queries, first, count, 0, width, residuals, width, 1, True)
        for q in range(count):
            state.values = block + q * width
            state.residuals = residuals + q * width
            state.box_values = <const double*>shifted if uses_residuals else state.values
            params = self.get_query_params(first + q)
            state.weights = get_weights(params, 0)
            is_representable = is_regular(state.values, width) and has_regular_weights(params)
            for j in range(width if uses_residuals or needs_residuals else 0):
                shifted[j] = (state.values[j] - self.tree.origin[j]) + state.residuals[j]
                is_representable &= uses_residuals or state.residuals[j] == 0
            if not is_representable:
                self.leave_unanswered(first + q, OUT_OF_RANGE)
                continue
            self.load_result_set(state.results, first + q, 0)
            update_limits(state)
            self.visit_node(state, 0, 0)
            self.store_result_set(state.results, first + q, 0, state.context)

    cdef void visit_node(
        self, TraversalState* state, int level, Py_ssize_t position
    ) noexcept nogil:
        cdef double[FAN_OUT] sums
        cdef uint64_t[FAN_OUT] keys
        cdef Py_ssize_t node = self.tree.level_offsets[level] + position
        cdef Py_ssize_t width = self.tree.column_count
        cdef Py_ssize_t child_count = self.tree.count_children(level)
        cdef Py_ssize_t vector_bytes = 2 * width * LANES * sizeof(double), child
        cdef const char* boxes = <const char*>self.tree.get_box(node, 0)
        cdef uint64_t pruned, best, flip = 0
        cdef double bound
        cdef int i
        state.visit_count += 1
        if state.visit_count % POLL_INTERVAL_VISITS <= FAN_OUT:  # leaves count between polls
            if not self.should_continue(state.context):
                state.limit = -math.INFINITY
        if self.sign > 0:
            pruned = sum_tree_vectors(
                NEAREST_CORNERS, boxes, OCTET_VECTORS, vector_bytes, state, width,
                self.bound_factor, sums
            )
        else:
            flip = ~0ULL
            pruned = sum_tree_vectors(
                FARTHEST_CORNERS, boxes, OCTET_VECTORS, vector_bytes, state, width,
                self.bound_factor, sums
            )
        if (pruned | ~0ULL << child_count) == ~0ULL:
            return
        memcpy(keys, sums, sizeof(keys))  # the bits of non-negative numbers sort as they do
        for i in range(FAN_OUT):
            keys[i] = (keys[i] ^ flip) >> FAN_OUT_BITS << FAN_OUT_BITS | i
        for child in range(child_count, FAN_OUT):
            keys[child] = ~0ULL
        for _ in range(child_count):
            best = keys[0]
            for i in range(1, FAN_OUT):
                best = min(best, keys[i])
            child = best & (FAN_OUT - 1)
            keys[child] = ~0ULL
            bound = self.bound_factor * sums[child]
            if bound > state.limit:
                return
            if bound >= state.tie_limit and is_greater(
                self.sign * math.sqrt(math.fabs(bound)), self.tree.min_ids[node * FAN_OUT + child],
                state.results.threshold, state.results.threshold_index
            ):
                continue
            if level + 1 < self.tree.level_count:
                self.visit_node(state, level + 1, position * FAN_OUT + child)
            else:
                self.visit_leaf(state, position * FAN_OUT + child)

    cdef inline void visit_leaf(self, TraversalState* state, Py_ssize_t leaf) noexcept nogil:
        cdef double[MAX_LEAF_ROWS] sums
        cdef Py_ssize_t start = get_node_start(self.tree.row_count, self.tree.depth, leaf)
        cdef Py_ssize_t count = (
            get_node_start(self.tree.row_count, self.tree.depth, leaf + 1) - start
        )
        cdef Py_ssize_t vector_count = ceil_div(count, LANES), vector_bytes = self.tree.vector_bytes
        cdef Py_ssize_t width = self.tree.column_count, row
        cdef const char* rows = self.tree.leaves + leaf * self.tree.leaf_bytes
        cdef const Py_ssize_t* ids = self.tree.ids + start
        cdef uint64_t passed
        state.visit_count += 1
        if self.tree.leaf_operand == FLOAT64_ROWS:
            passed = ~sum_tree_vectors(
                FLOAT64_ROWS, rows, vector_count, vector_bytes, state, width, self.sign, sums
            )
        elif self.tree.leaf_operand == FLOAT32_ROWS:
            passed = ~sum_tree_vectors(
                FLOAT32_ROWS, rows, vector_count, vector_bytes, state, width, self.sign, sums
            )
        else:
            passed = ~sum_tree_vectors(
                RESIDUAL_ROWS, rows, vector_count, vector_bytes, state, width, self.sign, sums
            )
        passed &= ~0ULL >> (64 - count)
        if not passed:
            return
        while passed:
            row = find_lowest_bit(passed)
            passed &= passed - 1
            push_candidate(state.results, math.sqrt(sums[row]), ids[row])
        update_threshold(state.results, self.k // TREE_SPARE_DIVISOR)
        update_limits(state)


def search_tree(SearchRequest request not None, KDTree tree not None, double cycles):
    """Return the positions of the queries that are not regular (or None), and the visit count."""
    cdef TreeSearchJob job = TreeSearchJob.__new__(TreeSearchJob)
    cdef TraversalState state
    cdef double* block
    job.bind(request, tree.data, None)
    if not has_regular_weights(job.params):
        raise ValueError(f"a tree needs weights from {MIN_REGULAR_WEIGHT} to {MAX_REGULAR_WEIGHT}")
    job.allocate_query_status()
    job.tree = tree
    job.bound_factor = (
        job.sign - (RESIDUAL_BOUND_MARGIN if tree.leaf_operand == RESIDUAL_ROWS else 0)
    )
    job.task_queries = choose_task_size(job.queries.row_count, cycles)
    cdef cnp.npy_intp task_count = ceil_div(job.queries.row_count, job.task_queries), task
    cdef Py_ssize_t visit_count = 0
    visit_counts = cnp.PyArray_ZEROS(1, &task_count, cnp.NPY_INTP, 0)
    job.visit_counts = <Py_ssize_t*>cnp.PyArray_DATA(visit_counts)
    job.execute(task_count, job.allocate_workspace(&state, &block, NULL), cycles)
    for task in range(task_count):
        visit_count += job.visit_counts[task]
    return job.find_queries(OUT_OF_RANGE), visit_count
