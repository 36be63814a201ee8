# Nearest-center assignment by filter and refine. Vector lanes run along a panel of rows, which
# keeps each row's best and second-best score in registers. There are three stages:
#   1. int16 tiles score every center. A row whose best center leads by the error bound is done.
#   2. A panel with many remaining candidates is scored again by float64 tiles, which resolve what
#      one int16 scale cannot: sentinel values, tight clusters and outliers.
#   3. The row kernel decides between the candidates that remain.
# docs/accuracy.md has the error bounds.

cdef enum:
    PANEL_VECTORS = CODE_PANEL // LANES
    FLOAT_INFINITY_BITS = 0x7F800000
    NO_SCORE = -2 * UNENCODED - 2  # below the score of every pair of int16 rows

# Error bounds of a float64 tile's distance, which is in quantized units.
cdef double FLOAT_TILE_RELATIVE_ERROR = 2.0 ** -22  # covers the sum and its rounding to float32
cdef double FLOAT_TILE_NORM_ERROR = 2.0 ** -50  # per unit of the row's norm; covers the scaling
cdef double FLOAT_TILE_ABSOLUTE_ERROR = 2.0 ** -45  # covers underflow


cdef struct TopTwo:  # per row of a panel; a larger score is a nearer center
    i32x[CODE_VECTORS] best, second, argmax


cdef struct PanelRanking:  # a `TopTwo` as scalars
    int32_t[CODE_PANEL] best, second, argmax


cdef struct AssignmentWorkspace:
    int32_t* quantized
    int32_t* half_squared_norms
    double* encoding_scratch
    int32_t* scores  # [center][row of the panel]
    double* float_sums  # [center][row of the panel]
    double* scaled_rows  # [column of the block][row of the panel]
    double* scaled_centers  # [center of the tile, or any if kept][column of the block]
    bint keeps_scaled_centers, has_scaled_centers
    double* block_buffer
    DistanceWorkspace distance_workspace
    RowCache row_cache
    const MatrixLayout* layout
    Py_ssize_t float_panel_count  # following panels that go directly to the float64 tiles


cdef inline void init_top_two(TopTwo* top, int32_t lowest_score) noexcept nogil:
    cdef int v
    for v in range(CODE_VECTORS):
        top.best[v] = top.second[v] = i32_splat(lowest_score)
        top.argmax[v] = i32_splat(0)


cdef inline void update_top_two(TopTwo* top, int v, i32x score, Py_ssize_t center) noexcept nogil:
    top.second[v] = i32_max(top.second[v], i32_min(top.best[v], score))
    top.argmax[v] = i32_if_greater(score, top.best[v], i32_splat(<int32_t>center), top.argmax[v])
    top.best[v] = i32_max(top.best[v], score)


cdef inline void store_top_two(const TopTwo* top, PanelRanking* ranking) noexcept nogil:
    cdef int v
    for v in range(CODE_VECTORS):
        i32_store(&ranking.best[v * CODE_LANES], top.best[v])
        i32_store(&ranking.second[v * CODE_LANES], top.second[v])
        i32_store(&ranking.argmax[v * CODE_LANES], top.argmax[v])


cdef inline double convert_score_to_distance(int32_t score) noexcept nogil:
    """The distance between two quantized rows, rounded down by at most sqrt(2)."""
    return math.sqrt(2.0 * max(0, -score))


cdef inline double convert_float_score_to_distance(int32_t score) noexcept nogil:
    """A float64 tile's score is minus the bit pattern of the float32 squared distance."""
    cdef int32_t bits = -score
    cdef float squared_distance
    memcpy(&squared_distance, &bits, sizeof(float))
    return math.sqrt(squared_distance)


cdef inline int32_t convert_distance_to_float_score(double distance) noexcept nogil:
    """The inverse of `convert_float_score_to_distance`, rounded to a lower score."""
    cdef float squared_distance
    cdef int32_t bits
    if not distance * distance < FLT_MAX:
        return -FLOAT_INFINITY_BITS
    squared_distance = <float>(distance * distance)
    memcpy(&bits, &squared_distance, sizeof(float))
    return -bits - 1


cdef inline double estimate_pair_cycles(const MatrixLayout* layout) noexcept nogil:
    """The cost of `compute_pair_distance` for one row of `layout`."""
    if layout.has_contiguous_rows:
        return 30 + 0.5 * layout.column_count
    return 90 + 1.0 * layout.column_count


cdef double compute_min_unencoded_norm(
    ScalarQuantizer quantizer, const MatrixLayout* centers, const int32_t* half_squared_norms
) noexcept nogil:
    """A lower bound on the norm, in quantized units, of every center that is not encoded.

    It is infinite without such centers, and -1 if one of them is not finite or has residuals.
    """
    cdef double[MAX_BLOCK_COLUMNS] buffer
    cdef const double* values
    cdef double min_squared_norm = math.INFINITY, squared_norm, value
    cdef Py_ssize_t center, block, column, width, j
    for center in range(centers.row_count):
        if half_squared_norms[center] != UNENCODED:
            continue
        squared_norm = 0
        for block in range(ceil_div(centers.column_count, MAX_BLOCK_COLUMNS)):
            column = block * MAX_BLOCK_COLUMNS
            width = min(<Py_ssize_t>MAX_BLOCK_COLUMNS, centers.column_count - column)
            values = load_rows(centers, center, 1, column, width, buffer).data
            for j in range(width):
                value = (values[j] - quantizer.center[column + j]) * quantizer.steps[column + j]
                squared_norm += value * value
        if not squared_norm < math.INFINITY or has_residuals(centers):
            return -1
        min_squared_norm = min(min_squared_norm, squared_norm)
    return math.sqrt(min_squared_norm) * (1 - FLOAT_TILE_RELATIVE_ERROR)


cdef inline bint may_reach_unencoded(
    double min_unencoded_norm, int32_t half_squared_norm, double radius, double error_bound
) noexcept nogil:
    """Whether a center that is not encoded can be within `radius` of an encoded row."""
    return min_unencoded_norm <= math.sqrt(2.0 * half_squared_norm) + radius + error_bound


cdef inline void scale_panel(
    ScalarQuantizer quantizer, StridedView block, Py_ssize_t count, Py_ssize_t column,
    Py_ssize_t width, double* padding_buffer, double* out, f64x* squared_norms
) noexcept nogil:
    """Transpose `count` rows to [column][row] in quantized units, and add to their norms."""
    cdef StridedView rows
    cdef f64x values
    cdef Py_ssize_t v, j
    for v in range(PANEL_VECTORS):
        rows = view_lane_rows(block, v * LANES, count, width, padding_buffer)
        for j in range(width):
            values = scale_to_quantized_units(
                load_lane_column(rows, j), column + j, &quantizer.center[0], &quantizer.steps[0]
            )
            squared_norms[v] = f64_fma(values, values, squared_norms[v])
            f64_store(out + j * CODE_PANEL + v * LANES, values)


cdef inline void scale_row(
    ScalarQuantizer quantizer, const double* values, Py_ssize_t column, Py_ssize_t width,
    double* out
) noexcept nogil:
    cdef const double* center = &quantizer.center[column]
    cdef const double* steps = &quantizer.steps[column]
    cdef Py_ssize_t j
    for j in range(width):
        out[j] = (values[j] - center[j]) * steps[j]


cdef inline void accumulate_float_tile(
    const double* centers, const double* rows, Py_ssize_t width, bint is_first_block, double* sums
) noexcept nogil:
    """Add the squared differences of TILE_ROWS centers and FLOAT_TILE_VECTORS vectors of rows."""
    cdef f64x[TILE_ROWS][FLOAT_TILE_VECTORS] tile
    cdef f64x center, difference
    cdef Py_ssize_t j
    cdef int r, v
    for r in range(TILE_ROWS):
        for v in range(FLOAT_TILE_VECTORS):
            tile[r][v] = f64_splat(0)
            if not is_first_block:
                tile[r][v] = f64_load(sums + r * CODE_PANEL + v * LANES)
    for j in range(width):
        for r in range(TILE_ROWS):
            center = f64_splat(centers[r * width + j])
            for v in range(FLOAT_TILE_VECTORS):
                difference = f64_sub(f64_load(rows + j * CODE_PANEL + v * LANES), center)
                tile[r][v] = f64_fma(difference, difference, tile[r][v])
    for r in range(TILE_ROWS):
        for v in range(FLOAT_TILE_VECTORS):
            f64_store(sums + r * CODE_PANEL + v * LANES, tile[r][v])


cdef class AssignmentJob(Job):
    """Labels each row with its nearest center. A task is a range of rows."""

    cdef MetricParams* params
    cdef ScalarQuantizer quantizer
    cdef QuantizedRows centers, precomputed_codes
    cdef const MatrixLayout* layout
    cdef int32_t[::1] biases
    cdef Py_ssize_t[::1] labels
    cdef double* distances
    cdef double min_unencoded_norm
    cdef bint supports_float_tiles
    cdef bint separates_outliers  # some centers are out of range, and the triangle inequality holds
    cdef Py_ssize_t batch_rows, task_rows, unencoded_count

    cdef size_t allocate_workspace(self, AssignmentWorkspace* work, char* scratch) noexcept nogil:
        cdef Py_ssize_t row_count = self.batch_rows if self.precomputed_codes is None else 0
        cdef Py_ssize_t score_count = self.biases.shape[0] * CODE_PANEL
        cdef Py_ssize_t column_bytes = FLOAT_TILE_COLUMNS * sizeof(double)
        work.quantized = <int32_t*>arena_allocate(
            &scratch, row_count * self.quantizer.column_pair_count * sizeof(int32_t)
        )
        work.half_squared_norms = <int32_t*>arena_allocate(&scratch, row_count * sizeof(int32_t))
        work.encoding_scratch = <double*>arena_allocate(
            &scratch, get_encoding_scratch_bytes(row_count, self.layout.column_count)
        )
        work.scores = <int32_t*>arena_allocate(&scratch, score_count * sizeof(int32_t))
        work.float_sums = <double*>arena_allocate(&scratch, score_count * sizeof(double))
        work.scaled_rows = <double*>arena_allocate(&scratch, CODE_PANEL * column_bytes)
        work.has_scaled_centers = False
        work.keeps_scaled_centers = (
            self.layout.column_count <= FLOAT_TILE_COLUMNS
            and self.biases.shape[0] <= MAX_KEPT_SCALED_CENTERS
        )
        work.scaled_centers = <double*>arena_allocate(
            &scratch,
            (self.biases.shape[0] if work.keeps_scaled_centers else TILE_ROWS) * column_bytes
        )
        work.block_buffer = <double*>arena_allocate(&scratch, (CODE_PANEL + LANES) * column_bytes)
        work.distance_workspace = allocate_distance_workspace(&scratch, self.layout)
        allocate_row_cache(&work.row_cache, &scratch, self.layout, row_count)
        work.float_panel_count = 0
        return <size_t>scratch

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef AssignmentWorkspace work
        cdef Py_ssize_t row = task * self.task_rows
        cdef Py_ssize_t stop = min(row + self.task_rows, self.layout.row_count)
        cdef Py_ssize_t pair_count = self.quantizer.column_pair_count
        cdef Py_ssize_t count, panel, offset, panel_rows
        cdef RowPairing pairing = RowPairing(&self.centers.source.layout, 0, 0, NULL)
        self.allocate_workspace(&work, context.scratch)
        while row < stop:
            count = min(self.batch_rows, stop - row)
            work.layout = cache_rows(&work.row_cache, self.layout, row, count)
            if self.precomputed_codes is None:
                quantize_rows(
                    self.quantizer, work.layout, row, count, CODE_PANEL, work.quantized,
                    work.half_squared_norms, work.encoding_scratch
                )
            else:
                work.quantized = self.precomputed_codes.quantized + row * pair_count
                work.half_squared_norms = self.precomputed_codes.half_squared_norms + row
            for panel in range(ceil_div(count, CODE_PANEL)):
                offset = panel * CODE_PANEL
                panel_rows = min(<Py_ssize_t>CODE_PANEL, count - offset)
                if work.float_panel_count:
                    work.float_panel_count -= 1
                    self.assign_float_panel(row + offset, panel_rows, &work)
                else:
                    self.assign_quantized_panel(
                        work.quantized + offset * pair_count, work.half_squared_norms + offset,
                        row + offset, panel_rows, &work
                    )
            if self.distances != NULL:
                pairing.row_indices = &self.labels[row]
                compute_batch_distances(
                    self.params, work.layout, row, count, &pairing, work.distance_workspace.buffers,
                    work.distance_workspace.distances
                )
                memcpy(
                    self.distances + row, work.distance_workspace.distances, count * sizeof(double)
                )
            row += count

    cdef void assign_quantized_panel(
        self, const int32_t* quantized, const int32_t* halves, Py_ssize_t row, Py_ssize_t count,
        AssignmentWorkspace* work
    ) noexcept nogil:
        """Label `count` rows from `row`, given their int16 panel and half squared norms."""
        cdef int32_t* all_scores = work.scores
        cdef i32x[CODE_TILE_SIZE] scores
        cdef TopTwo top
        cdef PanelRanking ranking
        cdef Py_ssize_t pair_count = self.quantizer.column_pair_count
        cdef Py_ssize_t strip, center, lane
        cdef const int32_t* strips = self.centers.quantized
        cdef const int32_t* biases = &self.biases[0]
        cdef Py_ssize_t* labels = &self.labels[row]
        cdef double error_bound = self.quantizer.error_bound
        cdef double margin = 2 * error_bound * error_bound, nearest, gap
        cdef uint64_t ambiguous_mask = 0, outlier_mask = 0
        cdef int r, v
        cdef i32x score
        init_top_two(&top, NO_SCORE)
        for strip in range(self.biases.shape[0] // TILE_ROWS):
            center = strip * TILE_ROWS
            score_tile(
                strips + center * pair_count, biases + center, quantized, halves, pair_count, scores
            )
            for r in range(TILE_ROWS):
                if biases[center + r] == -UNENCODED:
                    continue
                for v in range(CODE_VECTORS):
                    score = scores[r * CODE_VECTORS + v]
                    i32_store(all_scores + (center + r) * CODE_PANEL + v * CODE_LANES, score)
                    update_top_two(&top, v, score, center + r)
        store_top_two(&top, &ranking)
        for lane in range(count):
            # second distance - best distance <= 2 * error_bound, without a square root
            nearest = max(0, -ranking.best[lane])
            gap = -<double>ranking.second[lane] - nearest - margin
            labels[lane] = ranking.argmax[lane]
            ambiguous_mask |= <uint64_t>(
                (gap * math.fabs(gap) <= 4 * margin * nearest) | (halves[lane] == UNENCODED)
            ) << lane
        if self.min_unencoded_norm < math.INFINITY:
            for lane in range(count):
                outlier_mask |= <uint64_t>(
                    ranking.best[lane] == NO_SCORE
                    or may_reach_unencoded(
                        self.min_unencoded_norm, halves[lane],
                        convert_score_to_distance(ranking.best[lane]) + error_bound, error_bound
                    )
                ) << lane
        if ambiguous_mask | outlier_mask:
            self.refine_quantized_panel(
                halves, ranking.best, row, count, ambiguous_mask | outlier_mask, work
            )

    cdef void refine_quantized_panel(
        self, const int32_t* halves, const int32_t* best_scores, Py_ssize_t row, Py_ssize_t count,
        uint64_t ambiguous_mask, AssignmentWorkspace* work
    ) noexcept nogil:
        """Label the ambiguous rows by the row kernel or by float64 tiles, whichever costs less."""
        cdef int32_t[CODE_PANEL] cutoffs
        cdef Py_ssize_t center_count = self.centers.source.layout.row_count
        cdef Py_ssize_t lane, center, candidate_count = 0
        cdef uint64_t remaining = ambiguous_mask
        cdef double refinement_cycles, tile_cycles
        for center in range(center_count if self.min_unencoded_norm < math.INFINITY else 0):
            if self.biases[center] == -UNENCODED:  # has no score, so it is always a candidate
                memset(work.scores + center * CODE_PANEL, 0, CODE_PANEL * sizeof(int32_t))
        while remaining:
            lane = find_lowest_bit(remaining)
            remaining &= remaining - 1
            cutoffs[lane] = -compute_half_square(
                math.INFINITY if halves[lane] == UNENCODED
                else convert_score_to_distance(best_scores[lane]) + 2 * self.quantizer.error_bound
            )
            # One row alone never repays the tiles, and they cannot skip missing values.
            if self.separates_outliers and halves[lane] == UNENCODED:
                candidate_count += self.unencoded_count + 1
            elif ambiguous_mask & (ambiguous_mask - 1) and not (
                self.params.skip_missing and halves[lane] == UNENCODED
            ):
                for center in range(center_count):
                    candidate_count += work.scores[center * CODE_PANEL + lane] >= cutoffs[lane]
        refinement_cycles = candidate_count * estimate_pair_cycles(work.layout)
        tile_cycles = CODE_PANEL * (center_count + 8) * (self.layout.column_count / 6.0 + 1)
        if self.supports_float_tiles and refinement_cycles > tile_cycles:
            if refinement_cycles > FLOAT_STREAK_COST_RATIO * tile_cycles:
                work.float_panel_count = FLOAT_PANEL_STREAK
            self.assign_float_panel(row, count, work)
            return
        while ambiguous_mask:
            lane = find_lowest_bit(ambiguous_mask)
            ambiguous_mask &= ambiguous_mask - 1
            if self.separates_outliers and halves[lane] == UNENCODED:
                self.labels[row + lane] = self.resolve_outlying_row(work.layout, row + lane)
                continue
            self.labels[row + lane] = self.resolve_ambiguous_row(
                work.layout, row + lane, work.scores + lane, cutoffs[lane]
            )

    cdef void compute_float_sums(
        self, Py_ssize_t row, Py_ssize_t count, AssignmentWorkspace* work, double* squared_norms
    ) noexcept nogil:
        """Fill `work.float_sums` with a panel's squared distances, in quantized units."""
        cdef const MatrixLayout* centers = &self.centers.source.layout
        cdef f64x[PANEL_VECTORS] norms
        cdef StridedView rows
        cdef double* scaled_centers
        cdef Py_ssize_t block, column, width, strip, center, r, v
        for v in range(PANEL_VECTORS):
            norms[v] = f64_splat(0)
        for block in range(ceil_div(centers.column_count, FLOAT_TILE_COLUMNS)):
            column = block * FLOAT_TILE_COLUMNS
            width = min(<Py_ssize_t>FLOAT_TILE_COLUMNS, centers.column_count - column)
            rows = load_block(
                work.layout, row, count, column, width, work.block_buffer + LANES * width
            )
            scale_panel(
                self.quantizer, rows, count, column, width, work.block_buffer, work.scaled_rows,
                norms
            )
            for strip in range(self.biases.shape[0] // TILE_ROWS):
                scaled_centers = work.scaled_centers
                if work.keeps_scaled_centers:
                    scaled_centers += strip * TILE_ROWS * width
                for r in range(0 if work.has_scaled_centers else TILE_ROWS):
                    center = min(strip * TILE_ROWS + r, centers.row_count - 1)
                    rows = load_rows(centers, center, 1, column, width, work.block_buffer)
                    scale_row(self.quantizer, rows.data, column, width, scaled_centers + r * width)
                for v in range(PANEL_VECTORS // FLOAT_TILE_VECTORS):
                    accumulate_float_tile(
                        scaled_centers, work.scaled_rows + v * FLOAT_TILE_VECTORS * LANES,
                        width, block == 0,
                        work.float_sums + strip * TILE_ROWS * CODE_PANEL
                        + v * FLOAT_TILE_VECTORS * LANES
                    )
        work.has_scaled_centers = work.keeps_scaled_centers
        for v in range(PANEL_VECTORS):
            f64_store(squared_norms + v * LANES, norms[v])

    cdef void assign_float_panel(
        self, Py_ssize_t row, Py_ssize_t count, AssignmentWorkspace* work
    ) noexcept nogil:
        """Label `count` rows from `row` with float64 tiles. Every center is finite."""
        cdef double[CODE_PANEL] squared_norms
        cdef float[CODE_PANEL] rounded
        cdef int32_t[CODE_PANEL] bits
        cdef TopTwo top
        cdef PanelRanking ranking
        cdef Py_ssize_t center_count = self.centers.source.layout.row_count, center, lane
        cdef const double* sums = work.float_sums
        cdef int32_t* scores = work.scores
        cdef double error_bound, radius
        cdef int32_t cutoff
        cdef i32x score
        cdef int v
        self.compute_float_sums(row, count, work, squared_norms)
        init_top_two(&top, -FLOAT_INFINITY_BITS - 1)
        for center in range(center_count):
            for v in range(PANEL_VECTORS):
                f64_store_f32(&rounded[v * LANES], f64_load(sums + center * CODE_PANEL + v * LANES))
            memcpy(bits, rounded, sizeof(bits))  # non-negative floats sort as their bit patterns
            for v in range(CODE_VECTORS):
                score = i32_sub(i32_splat(0), i32_load(&bits[v * CODE_LANES]))
                i32_store(scores + center * CODE_PANEL + v * CODE_LANES, score)
                update_top_two(&top, v, score, center)
        store_top_two(&top, &ranking)
        for lane in range(count):
            if not squared_norms[lane] < math.INFINITY:
                self.labels[row + lane] = self.resolve_ambiguous_row(
                    work.layout, row + lane, NULL, 0
                )
                continue
            error_bound = (
                FLOAT_TILE_NORM_ERROR * math.sqrt(squared_norms[lane]) + FLOAT_TILE_ABSOLUTE_ERROR
            )
            radius = convert_float_score_to_distance(ranking.best[lane]) + 2 * error_bound
            cutoff = convert_distance_to_float_score(radius * (1 + 2 * FLOAT_TILE_RELATIVE_ERROR))
            self.labels[row + lane] = ranking.argmax[lane]
            if ranking.second[lane] >= cutoff:
                self.labels[row + lane] = self.resolve_ambiguous_row(
                    work.layout, row + lane, scores + lane, cutoff
                )

    cdef Py_ssize_t resolve_outlying_row(
        self, const MatrixLayout* layout, Py_ssize_t row
    ) noexcept nogil:
        """The nearest center to a row that is out of range.

        The encoded centers lie in one ball, so the distance to one of them may rule out all.
        """
        cdef const MatrixLayout* centers = &self.centers.source.layout
        cdef NearestCenter nearest = NearestCenter(-1, math.INFINITY)
        cdef double diameter = (
            (2 * MAX_QUANTIZED_NORM + self.quantizer.error_bound) / self.quantizer.scale
        )
        cdef double distance
        cdef Py_ssize_t center
        cdef int is_encoded
        for is_encoded in range(2):
            for center in range(centers.row_count):
                if (self.biases[center] != -UNENCODED) != is_encoded:
                    continue
                distance = compute_pair_distance(self.params, layout, row, centers, center)
                update_nearest(&nearest, center, distance)
                distance = distance * (1 - FLOAT_TILE_RELATIVE_ERROR) - diameter
                if is_encoded and nearest.distance < distance < math.INFINITY:
                    break
        return nearest.label

    cdef Py_ssize_t resolve_ambiguous_row(
        self, const MatrixLayout* layout, Py_ssize_t row, const int32_t* scores, int32_t cutoff
    ) noexcept nogil:
        """The nearest center whose score is at least `cutoff`, or of all if `scores` is NULL."""
        cdef const MatrixLayout* centers = &self.centers.source.layout
        cdef NearestCenter nearest = NearestCenter(-1, math.INFINITY)
        cdef Py_ssize_t center
        for center in range(centers.row_count):
            if scores == NULL or scores[center * CODE_PANEL] >= cutoff:
                update_nearest(
                    &nearest, center,
                    compute_pair_distance(self.params, layout, row, centers, center)
                )
                # A non-finite center must still be reached, which reports it.
                if nearest.distance == 0 and self.min_unencoded_norm >= 0:
                    break
        return nearest.label


cdef struct NearestCenter:
    Py_ssize_t label  # -1 until a distance is not NaN
    double distance


cdef inline void update_nearest(
    NearestCenter* nearest, Py_ssize_t label, double distance
) noexcept nogil:
    """Keep the smaller distance, and in a tie the lower label. As a size_t, -1 is the highest."""
    if distance < nearest.distance or (
        distance == nearest.distance and <size_t>label < <size_t>nearest.label
    ):
        nearest.label = label
        nearest.distance = distance


def assign_nearest(
    Metric metric not None, QuantizedRows centers not None, MatrixSource source not None,
    QuantizedRows precomputed_codes, Py_ssize_t[::1] labels not None, double[::1] distances,
    progress
):
    """Label each row with its nearest center, or -1. `precomputed_codes` encodes `source`."""
    cdef AssignmentJob job = AssignmentJob.__new__(AssignmentJob)
    cdef AssignmentWorkspace work
    cdef Py_ssize_t center_count = centers.source.layout.row_count, center
    cdef Py_ssize_t row_count = source.layout.row_count, column_count = source.layout.column_count
    cdef cnp.npy_intp padded_count = round_up(center_count, TILE_ROWS)
    cdef double row_cycles = center_count * (column_count / 20.0 + 0.4) + 8
    centers.check_encoding("the centers", centers.quantizer, True)
    check_minimum("the number of centers", center_count, 1)
    check_size("source.column_count", column_count, centers.source.layout.column_count)
    check_metric(metric, source)
    check_size("len(labels)", labels.shape[0], row_count)
    if distances is not None:
        check_size("len(distances)", distances.shape[0], row_count)
    if precomputed_codes is None:
        row_cycles += column_count
    else:
        precomputed_codes.check_encoding("the data rows", centers.quantizer, False)
        check_size(
            "the number of encoded rows", precomputed_codes.source.layout.row_count, row_count
        )
    job.params = &metric.params
    job.abort_flag = &metric.params.found_non_finite
    job.progress = progress
    job.quantizer = centers.quantizer
    job.centers = centers
    job.precomputed_codes = precomputed_codes
    job.layout = &source.layout
    job.labels = labels
    job.distances = NULL if distances is None else &distances[0]
    job.min_unencoded_norm = compute_min_unencoded_norm(
        centers.quantizer, &centers.source.layout, centers.half_squared_norms
    )
    job.supports_float_tiles = job.min_unencoded_norm >= 0 and not (
        has_residuals(&source.layout) or has_residuals(&centers.source.layout)
    )
    job.unencoded_count = len(centers.unencoded_indices)
    job.separates_outliers = (
        job.unencoded_count > 0 and job.min_unencoded_norm >= 0 and not metric.params.skip_missing
    )
    job.biases = cnp.PyArray_EMPTY(1, &padded_count, cnp.NPY_INT32, 0)
    for center in range(padded_count):
        job.biases[center] = -centers.half_squared_norms[center]
    job.batch_rows = min(
        <Py_ssize_t>MAX_BATCH_ROWS,
        round_up(ceil_div(ASSIGNMENT_BATCH_ELEMENTS, column_count), CODE_PANEL)
    )
    if source.layout.is_column_major and column_count <= ASSIGNMENT_BATCH_ELEMENTS:
        job.batch_rows = max(job.batch_rows, <Py_ssize_t>MIN_COLUMN_MAJOR_ASSIGNMENT_ROWS)
    job.task_rows = round_up(1 + <Py_ssize_t>(ASSIGNMENT_TASK_CYCLES / row_cycles), job.batch_rows)
    job.execute(
        ceil_div(row_count, job.task_rows), job.allocate_workspace(&work, NULL),
        row_count * row_cycles
    )
