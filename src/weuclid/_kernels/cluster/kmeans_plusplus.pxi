# Greedy k-means++ seeding. The potential is the weighted sum of each row's squared distance to its
# nearest center. Candidates are drawn in proportion to those terms, and the one that lowers the
# potential most becomes a center. int16 tiles skip the rows that a candidate cannot bring nearer.

cdef double MAX_SEEDING_DISTANCE = 1e140  # quantized units; sums of its squares stay finite


cdef inline bint has_min_bit_count(uint64_t bits, int min_count) noexcept nogil:
    for _ in range(min_count - 1):
        bits &= bits - 1
    return bits != 0


cdef class KMeansPlusPlusJob(Job):
    """Keeps each row's squared distance to its nearest center. A task is a block of rows."""

    cdef MetricParams* params
    cdef Metric metric
    cdef QuantizedRows quantized_rows, candidates
    cdef const double[::1] weights
    cdef double[::1] min_squared_distances  # in quantized units, so that they cannot overflow
    cdef int32_t[::1] score_offsets  # half squared norms, less the score that a candidate needs
    cdef double[:, ::1] sums
    cdef bint commit
    cdef readonly Py_ssize_t block_rows

    def __cinit__(
        self, Metric metric not None, QuantizedRows quantized_rows not None,
        const double[::1] weights,
        double[::1] min_squared_distances not None
    ):
        quantized_rows.check_encoding("the data rows", quantized_rows.quantizer, False)
        check_metric(metric, quantized_rows.source)
        check_size(
            "the number of squared distances", min_squared_distances.shape[0],
            quantized_rows.source.layout.row_count
        )
        if weights is not None:
            check_size("len(weights)", weights.shape[0], quantized_rows.source.layout.row_count)
        cdef cnp.npy_intp padded = round_up(quantized_rows.source.layout.row_count, CODE_PANEL), row
        self.metric = metric
        self.params = &metric.params
        self.quantized_rows = quantized_rows
        self.weights = weights
        self.min_squared_distances = min_squared_distances
        self.block_rows = round_up(
            ceil_div(SEEDING_BLOCK_ELEMENTS, quantized_rows.source.layout.column_count),
            SEEDING_ROW_STEP
        )
        self.block_rows = min(self.block_rows, <Py_ssize_t>MAX_SEEDING_BLOCK_ROWS)
        self.score_offsets = cnp.PyArray_EMPTY(1, &padded, cnp.NPY_INT32, 0)
        for row in range(padded):
            self.score_offsets[row] = self.compute_score_offset(row, math.INFINITY)

    cdef inline double get_sample_weight(self, Py_ssize_t row) noexcept nogil:
        return 1 if self.weights is None else self.weights[row]

    cdef inline int32_t compute_score_offset(self, Py_ssize_t row, double distance) noexcept nogil:
        if self.quantized_rows.half_squared_norms[row] == UNENCODED:
            return -UNENCODED
        return (
            self.quantized_rows.half_squared_norms[row]
            - compute_half_square(distance + self.quantized_rows.quantizer.error_bound)
        )

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef i32x[CODE_TILE_SIZE] scores, stored_scores
        cdef int32_t[TILE_ROWS] biases
        cdef const MatrixLayout* layout = &self.quantized_rows.source.layout
        cdef Py_ssize_t first = task * self.block_rows
        cdef Py_ssize_t stop = min(first + self.block_rows, layout.row_count)
        cdef Py_ssize_t pair_count = self.quantized_rows.quantizer.column_pair_count
        cdef Py_ssize_t count = self.candidates.source.layout.row_count
        cdef Py_ssize_t strip, panel, row, candidate, r
        cdef uint64_t[TILE_ROWS] row_masks
        cdef uint64_t valid_mask, combined_mask
        cdef double total = 0
        cdef char* scratch = context.scratch
        cdef const MatrixLayout* cached_layout
        cdef int min_cached_rows = (
            MIN_CACHED_COLUMN_MAJOR_ROWS if layout.is_column_major else MIN_CACHED_ROW_MAJOR_ROWS
        )
        cdef RowCache row_cache
        allocate_row_cache(&row_cache, &scratch, layout, CODE_PANEL)
        for strip in range(ceil_div(count, TILE_ROWS)):
            candidate = strip * TILE_ROWS
            for r in range(TILE_ROWS):
                biases[r] = -self.candidates.half_squared_norms[candidate + r]
            for panel in range(first // CODE_PANEL, ceil_div(stop, CODE_PANEL)):
                row = panel * CODE_PANEL
                valid_mask = (1ULL << min(<Py_ssize_t>CODE_PANEL, stop - row)) - 1
                score_tile(
                    self.candidates.quantized + candidate * pair_count, biases,
                    self.quantized_rows.quantized + row * pair_count, &self.score_offsets[row],
                    pair_count, scores
                )
                for r in range(CODE_TILE_SIZE):
                    stored_scores[r] = scores[r]
                combined_mask = 0
                for r in range(TILE_ROWS):
                    row_masks[r] = valid_mask if candidate + r < count else 0
                    if biases[r] != -UNENCODED:
                        row_masks[r] &= ~get_negative_mask(&stored_scores[r * CODE_VECTORS])
                    combined_mask |= row_masks[r]
                cached_layout = layout
                if row_cache.capacity and has_min_bit_count(combined_mask, min_cached_rows):
                    cached_layout = cache_rows(
                        &row_cache, layout, row, min(<Py_ssize_t>CODE_PANEL, stop - row)
                    )
                for r in range(TILE_ROWS):
                    if row_masks[r]:
                        self.sums[task, candidate + r] += self.compute_potential_reduction(
                            cached_layout, candidate + r, row, row_masks[r]
                        )
        if self.commit:
            for row in range(first, stop):
                total += self.get_sample_weight(row) * self.min_squared_distances[row]
            self.sums[task, 0] = total

    cdef double compute_potential_reduction(
        self, const MatrixLayout* layout, Py_ssize_t candidate, Py_ssize_t first, uint64_t row_mask
    ) noexcept nogil:
        """What one candidate takes off the potential of the rows in the mask `row_mask`."""
        cdef double total = 0, distance
        cdef Py_ssize_t row
        while row_mask:
            row = first + find_lowest_bit(row_mask)
            row_mask &= row_mask - 1
            distance = self.quantized_rows.quantizer.scale * compute_pair_distance(
                self.params, layout, row, &self.candidates.source.layout, candidate
            )
            distance = min(distance, MAX_SEEDING_DISTANCE) if distance == distance else 0
            if distance * distance < self.min_squared_distances[row]:
                total += (
                    self.get_sample_weight(row)
                    * (self.min_squared_distances[row] - distance * distance)
                )
                if self.commit:
                    self.min_squared_distances[row] = distance * distance
                    self.score_offsets[row] = self.compute_score_offset(row, distance)
        return total

    def evaluate_candidates(
        self, QuantizedRows candidates not None, double[:, ::1] sums not None, bint commit
    ):
        """Add each candidate's reduction of the potential to `sums`, [block][candidate].

        With `commit`, the only candidate becomes a center, and `sums` gets the new potentials.
        """
        cdef const MatrixLayout* layout = &self.quantized_rows.source.layout
        cdef char* size = NULL
        cdef RowCache row_cache
        candidates.check_encoding("the candidates", self.quantized_rows.quantizer, True)
        if commit:
            check_size("the number of committed candidates", candidates.source.layout.row_count, 1)
        check_size("sums.shape[0]", sums.shape[0], ceil_div(layout.row_count, self.block_rows))
        check_size("sums.shape[1]", sums.shape[1], candidates.source.layout.row_count)
        allocate_row_cache(&row_cache, &size, layout, CODE_PANEL)
        self.candidates = candidates
        self.sums = sums
        self.commit = commit
        self.execute(
            sums.shape[0], <size_t>size, layout.row_count * (layout.column_count / 2.0 + 10)
        )

    def draw_rows(
        self, const double[:, ::1] potentials not None, const double[::1] fractions not None
    ):
        """Return the row at each of `fractions`, in [0, 1), of the cumulative potential.

        `potentials` are the sums of the last committed candidate.
        """
        cdef Py_ssize_t row_count = self.min_squared_distances.shape[0], block, row, stop, i
        cdef Py_ssize_t block_count = ceil_div(row_count, self.block_rows)
        cdef cnp.npy_intp count = fractions.shape[0]
        cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INTP, 0)
        cdef double total = 0, target, cumulative
        check_minimum("the number of rows", row_count, 1)
        check_size("potentials.shape[0]", potentials.shape[0], block_count)
        check_size("potentials.shape[1]", potentials.shape[1], 1)
        for block in range(block_count):
            total += potentials[block, 0]
        for i in range(count):
            target = fractions[i] * total
            cumulative = 0
            block = 0
            while block + 1 < block_count and cumulative + potentials[block, 0] <= target:
                cumulative += potentials[block, 0]
                block += 1
            target -= cumulative
            cumulative = 0
            row = block * self.block_rows
            stop = min(row + self.block_rows, row_count)
            while row + 1 < stop:
                cumulative += self.get_sample_weight(row) * self.min_squared_distances[row]
                if cumulative > target:
                    break
                row += 1
            (<Py_ssize_t*>cnp.PyArray_DATA(result))[i] = row
        return result
