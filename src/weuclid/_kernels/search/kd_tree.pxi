# A balanced k-d tree with bounding boxes, stored as a bounding volume hierarchy of fan-out 8.
#
# A node holds its children's boxes as [vector][column][lower, upper][lane]. A leaf holds its rows
# as [vector][column][lane], followed per vector by their residuals if the data has any. All rows
# must be regular: every value is 0 or has a magnitude from MIN_REGULAR_VALUE to MAX_REGULAR_VALUE,
# so that no sum overflows or underflows. tree_search.pxi has the traversal.

cdef enum:
    FAN_OUT_BITS = 3
    FAN_OUT = 1 << FAN_OUT_BITS
    MAX_TREE_LEVELS = 12  # of nodes, enough for 2**32 rows

cdef double MIN_REGULAR_VALUE = 1e-70
cdef double MAX_REGULAR_VALUE = 1e70
cdef double MIN_REGULAR_WEIGHT = 1e-50
cdef double MAX_REGULAR_WEIGHT = 1e50
# Relative. With residuals a box holds rounded differences from an origin, and is widened by this.
cdef double BOX_ROUNDING_MARGIN = 4 * DBL_EPSILON

cdef enum TreeOperand:
    FLOAT64_ROWS
    FLOAT32_ROWS
    RESIDUAL_ROWS
    NEAREST_CORNERS
    FARTHEST_CORNERS


cdef inline bint is_regular(const double* values, Py_ssize_t count) noexcept nogil:
    cdef int64_t is_irregular = 0
    cdef double magnitude
    cdef Py_ssize_t i
    for i in range(count):
        magnitude = math.fabs(values[i])
        is_irregular |= (magnitude != 0) & (
            (magnitude < MIN_REGULAR_VALUE) | (not magnitude <= MAX_REGULAR_VALUE)
        )
    return not is_irregular


cdef inline bint has_regular_weights(const MetricParams* params) noexcept nogil:
    return MIN_REGULAR_WEIGHT <= params.min_weight and params.max_weight <= MAX_REGULAR_WEIGHT


cdef class RegularRowsJob(Job):
    cdef const MatrixLayout* layout
    cdef uint8_t* mask
    cdef Py_ssize_t task_rows

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        cdef Py_ssize_t first = task * self.task_rows, width = self.layout.column_count, i
        cdef Py_ssize_t count = min(self.task_rows, self.layout.row_count - first)
        cdef StridedView rows = load_rows(
            self.layout, first, count, 0, width, <double*>context.scratch
        )
        if rows.row_stride == width and is_regular(rows.data, count * width):
            memset(self.mask + first, 1, count)
            return
        for i in range(count):
            self.mask[first + i] = is_regular(rows.data + i * rows.row_stride, width)


def find_regular_rows(MatrixSource data not None):
    """A mask of the rows that a tree can hold."""
    cdef RegularRowsJob job = RegularRowsJob.__new__(RegularRowsJob)
    cdef cnp.npy_intp row_count = data.layout.row_count
    cdef Py_ssize_t width = max(data.layout.column_count, 1)
    mask = cnp.PyArray_EMPTY(1, &row_count, cnp.NPY_BOOL, 0)
    job.layout = &data.layout
    job.mask = <uint8_t*>cnp.PyArray_DATA(mask)
    job.task_rows = ceil_div(SCAN_TASK_ELEMENTS, width)
    job.execute(
        ceil_div(row_count, job.task_rows), job.task_rows * width * sizeof(double),
        2.0 * row_count * width
    )
    return mask


def supports_tree(Metric metric not None):
    """Whether a tree can search under this metric."""
    return metric.column_count <= PAIRWISE_BLOCK_SIZE and has_regular_weights(&metric.params)


cdef char* allocate_aligned(list owners, cnp.npy_intp size) except NULL:
    """`size` bytes aligned to a cache line, which live as long as `owners`."""
    size += 64
    owners.append(cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0))
    cdef char* start = cnp.PyArray_BYTES(owners[len(owners) - 1])
    return start + (64 - <size_t>start % 64)


cdef class KDTree(Job):
    """A copy of the rows of `data`, with the indices `row_ids`. `metric` guides the splits."""

    cdef MatrixSource data
    cdef readonly object row_ids  # in tree order
    cdef readonly double rows_per_leaf
    cdef Py_ssize_t* ids
    cdef const Py_ssize_t* source_ids
    cdef TreeOperand leaf_operand
    cdef Py_ssize_t row_count, column_count, vector_bytes, leaf_bytes, root_children
    cdef int depth  # there are 2 ** depth leaves
    cdef int level_count  # of nodes
    cdef Py_ssize_t level_offsets[MAX_TREE_LEVELS + 1]  # of each level's first node
    cdef char* leaves
    cdef double* boxes
    cdef Py_ssize_t* min_ids  # [node][child]: the lowest row index below each child
    cdef double origin[PAIRWISE_BLOCK_SIZE]  # boxes are relative to it; 0 without residuals
    cdef list owners

    def __cinit__(
        self, Metric metric not None, MatrixSource data not None, const Py_ssize_t[::1] row_ids
    ):
        cdef Py_ssize_t column_count = data.layout.column_count
        cdef int level
        check_minimum("the row count", data.layout.row_count, 1)
        check_minimum("the column count", column_count, 1)
        check_maximum("the column count", column_count, PAIRWISE_BLOCK_SIZE)
        if row_ids is not None:
            check_size("len(row_ids)", row_ids.shape[0], data.layout.row_count)
        self.data = data
        self.row_count = data.layout.row_count
        self.column_count = column_count
        while self.row_count > <Py_ssize_t>MAX_LEAF_ROWS << self.depth:
            self.depth += 1
        self.rows_per_leaf = math.ldexp(self.row_count, -self.depth)
        self.level_count = max(1, ceil_div(self.depth, FAN_OUT_BITS))
        self.root_children = 1 << (self.depth - FAN_OUT_BITS * (self.level_count - 1))
        for level in range(self.level_count):
            self.level_offsets[level + 1] = self.level_offsets[level] + self.count_nodes(level)
        self.leaf_operand = FLOAT32_ROWS if data.layout.fits_float32 else FLOAT64_ROWS
        self.vector_bytes = column_count * LANES * (4 if data.layout.fits_float32 else 8)
        if has_residuals(&data.layout):
            self.leaf_operand = RESIDUAL_ROWS
            self.vector_bytes *= 2
            load_elements(&data.layout, 0, 1, 0, column_count, self.origin, column_count, 1, False)
        self.leaf_bytes = self.vector_bytes * ceil_div(
            ceil_div(self.row_count, 1 << self.depth), LANES
        )

        self.row_ids = compute_spatial_order(metric, data, self.depth)
        self.ids = <Py_ssize_t*>cnp.PyArray_DATA(self.row_ids)
        self.source_ids = get_index_pointer(row_ids)
        self.owners = []
        cdef Py_ssize_t child_count = self.level_offsets[self.level_count] * FAN_OUT
        self.leaves = allocate_aligned(self.owners, self.leaf_bytes << self.depth)
        self.boxes = <double*>allocate_aligned(
            self.owners, child_count * 2 * column_count * sizeof(double)
        )
        self.min_ids = <Py_ssize_t*>allocate_aligned(self.owners, child_count * sizeof(Py_ssize_t))
        self.execute(
            ceil_div(self.count_nodes(self.level_count - 1), PACK_TASK_NODES),
            2 * MAX_LEAF_ROWS * column_count * sizeof(double),
            self.row_count * (3.0 * column_count + 10)
        )
        for level in range(self.level_count - 2, -1, -1):
            self.enclose_level(level)

    cdef inline Py_ssize_t count_nodes(self, int level) noexcept nogil:
        return self.root_children << FAN_OUT_BITS * (level - 1) if level else 1

    cdef inline Py_ssize_t count_children(self, int level) noexcept nogil:
        return FAN_OUT if level else self.root_children

    cdef inline double* get_box(self, Py_ssize_t node, Py_ssize_t child) noexcept nogil:
        """A child's lower bound in column 0. Its upper bound is LANES further, and so on."""
        return self.boxes + (
            (node * FAN_OUT + child - child % LANES) * 2 * self.column_count + child % LANES
        )

    cdef void run_task(self, Py_ssize_t task, ThreadContext* context) noexcept nogil:
        """Fill the leaves and boxes of some nodes of the last level."""
        cdef int level = self.level_count - 1
        cdef Py_ssize_t first = task * PACK_TASK_NODES, node, child
        for node in range(first, min(first + PACK_TASK_NODES, self.count_nodes(level))):
            self.clear_node(self.level_offsets[level] + node)
            for child in range(self.count_children(level)):
                self.pack_leaf(self.level_offsets[level] + node, node * FAN_OUT + child, context)

    cdef inline void clear_node(self, Py_ssize_t node) noexcept nogil:
        memset(self.get_box(node, 0), 0, FAN_OUT * 2 * self.column_count * sizeof(double))

    cdef void pack_leaf(
        self, Py_ssize_t node, Py_ssize_t leaf, ThreadContext* context
    ) noexcept nogil:
        cdef Py_ssize_t[MAX_LEAF_ROWS] stored_rows
        cdef Py_ssize_t start = get_node_start(self.row_count, self.depth, leaf)
        cdef Py_ssize_t count = get_node_start(self.row_count, self.depth, leaf + 1) - start
        cdef Py_ssize_t width = self.column_count, min_id = PY_SSIZE_T_MAX, i, j, row
        cdef Py_ssize_t* ids = self.ids + start
        cdef double* values = <double*>context.scratch
        cdef double* residuals = values + count * width
        cdef double* box = self.get_box(node, leaf % FAN_OUT)
        cdef char* target
        cdef double low, high
        cdef MatrixLayout gathered = gather_rows(&self.data.layout, ids, count, stored_rows)
        load_elements(&gathered, 0, count, 0, width, values, width, 1, False)
        if self.leaf_operand == RESIDUAL_ROWS:
            load_elements(&gathered, 0, count, 0, width, residuals, width, 1, True)
        for i in range(round_up(count, LANES)):  # the last row fills the padding lanes
            row = min(i, count - 1) * width
            target = self.leaves + leaf * self.leaf_bytes + i // LANES * self.vector_bytes
            for j in range(width):
                if self.leaf_operand == FLOAT32_ROWS:
                    (<float*>target)[j * LANES + i % LANES] = <float>values[row + j]
                else:
                    (<double*>target)[j * LANES + i % LANES] = values[row + j]
                if self.leaf_operand == RESIDUAL_ROWS:
                    (<double*>target)[(width + j) * LANES + i % LANES] = residuals[row + j]
        if self.leaf_operand == RESIDUAL_ROWS:
            for i in range(count):
                for j in range(width):
                    row = i * width + j
                    values[row] = (values[row] - self.origin[j]) + residuals[row]
        for j in range(width):
            low = high = values[j]
            for i in range(1, count):
                low = min(low, values[i * width + j])
                high = max(high, values[i * width + j])
            if self.leaf_operand == RESIDUAL_ROWS:
                low -= math.fabs(low) * BOX_ROUNDING_MARGIN
                high += math.fabs(high) * BOX_ROUNDING_MARGIN
            box[2 * j * LANES] = low
            box[(2 * j + 1) * LANES] = high
        for i in range(count):
            if self.source_ids != NULL:
                ids[i] = self.source_ids[ids[i]]
            min_id = min(min_id, ids[i])
        self.min_ids[node * FAN_OUT + leaf % FAN_OUT] = min_id

    cdef void enclose_level(self, int level) noexcept nogil:
        """Compute a level's boxes from those of the next level."""
        cdef Py_ssize_t position, node, child_node, child, j, min_id
        cdef double* box
        cdef double low, high
        for position in range(self.count_nodes(level + 1)):
            node = self.level_offsets[level] + position // FAN_OUT
            child_node = self.level_offsets[level + 1] + position
            if position % FAN_OUT == 0:
                self.clear_node(node)
            box = self.get_box(node, position % FAN_OUT)
            for j in range(self.column_count):
                low = math.INFINITY
                high = -math.INFINITY
                for child in range(FAN_OUT):
                    low = min(low, self.get_box(child_node, child)[2 * j * LANES])
                    high = max(high, self.get_box(child_node, child)[(2 * j + 1) * LANES])
                box[2 * j * LANES] = low
                box[(2 * j + 1) * LANES] = high
            min_id = PY_SSIZE_T_MAX
            for child in range(FAN_OUT):
                min_id = min(min_id, self.min_ids[child_node * FAN_OUT + child])
            self.min_ids[node * FAN_OUT + position % FAN_OUT] = min_id
