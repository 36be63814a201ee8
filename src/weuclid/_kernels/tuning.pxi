# The kernels' tuning constants, each with its unit and reason, in the include order of the kernels.
# They affect speed only, except where a comment says that they fix the order of a summation.
# An element is one float64 value, and a cycle is one CPU cycle on one thread.

# Shared helpers
cdef enum:
    CACHE_LINE_BYTES = 64  # bytes; the alignment of scratch buffers, and the unit of a prefetch
    MAX_BLOCK_COLUMNS = 256  # columns; the widest block of any kernel, and the length of ONES

# Reading inputs and writing outputs
cdef enum:
    DECODE_BUFFER_SIZE = 1024  # elements; a stack buffer that stays in the L1 cache
    DECODE_RUN_LENGTH = 256  # elements between prefetches; amortizes the vector loop's set-up
    DECODE_PREFETCH_BYTES = 2048  # bytes ahead of a conversion; covers the latency of memory
    MAX_DECODED_SPAN_RATIO = 2  # elements decoded per selected one; vectors are over twice as fast
    MAX_PREFETCHED_SPAN_RATIO = 16  # elements per selected one; sparser ones share no cache lines
    MIN_INNER_LOOP_LENGTH = 8  # elements; a shorter axis becomes the outer loop of a conversion
    TRANSPOSE_BATCH_ROWS = 256  # rows; LANES column buffers of this length stay in the L1 cache
    MIN_TRANSPOSE_ROWS = 8  # rows; at least LANES in every instruction set
    MAX_ROW_CACHE_ELEMENTS = 1 << 18  # elements; 2 MB of scratch per cache and thread
    MAX_CONVERTED_ELEMENTS = 1 << 19  # elements; a reused operand up to 4 MB is copied to float64
    COPY_TASK_ELEMENTS = 1 << 14  # elements; the float64 stage of a float32 copy stays in L2
    COPY_COLUMN_MAJOR_ROWS = 64  # rows per task, so that each column is read in whole cache lines
    MAX_COPY_TASK_ELEMENTS = 1 << 20  # elements; bounds those rows when they are very long
    COPY_CYCLES = 2  # cycles per element

# The row kernel
cdef enum:
    MAX_BATCH_ROWS = 512  # rows per call; their sums stay in the L1 cache
    MIN_COLUMN_MAJOR_ROWS = 16  # rows; fewer do not amortize the set-up of each column
    ROW_BUFFER_ELEMENTS = 2048  # elements; converted rows stay in the L1 cache
    TRANSPOSE_BUFFER_ELEMENTS = 16384  # elements; transposition needs long column segments
    MAX_CACHED_CENTER_ELEMENTS = 1 << 14  # elements; more centers leave L2, and are prefetched
    COLUMN_PREFETCH_ROWS = 128  # rows ahead in each column of short column-major rows
    SHORT_ROW_PREFETCH_GROUPS = 8  # groups of LANES rows ahead, for short rows
    ROW_PREFETCH_GROUPS = 2  # groups of LANES rows ahead, for other rows
    # Column-major rows are transposed once if each is read for several rows of Y.
    MAX_UNCACHED_COLUMNS = 4  # columns; fewer are as fast to read in place
    MAX_UNCACHED_READS = 3  # reads per row that cost less than one transposition
    MIN_UNCACHED_ROWS = 64  # rows; shorter columns are transposed for a second read already
    # Elements per batch of rows.
    REUSED_BATCH_ELEMENTS = 1 << 12  # the batch stays in L1 for all rows of Y
    STREAMED_BATCH_ELEMENTS = 1 << 15  # read once; amortizes the call
    CACHED_BATCH_ELEMENTS = 1 << 17  # the transposed batch stays in L2
    COLUMN_MAJOR_BATCH_ELEMENTS = 1 << 20  # read in place; long segments suit the prefetcher

# Row-wise distances and contributions
cdef enum:
    ROWWISE_ROW_CYCLES = 8  # cycles per pair, in addition to one per column
    ROWWISE_MIN_TASKS = 32  # tasks where the work allows, to balance the threads
    ROWWISE_TASK_CYCLES = 1 << 19  # cycles; the limit when batches are merged into one task
    ROWWISE_MAX_TASK_CYCLES = 1 << 20  # cycles per batch and block of Y; bounds Ctrl-C latency
    CONTRIBUTION_CYCLES = 2  # cycles per element
    CONTRIBUTION_ROW_OVERHEAD = 4  # elements that cost as much as the set-up of a row
    CONTRIBUTION_TASK_ROWS = 2048  # rows; one column segment stays in the L1 cache
    CONTRIBUTION_TASK_ELEMENTS = 1 << 15  # elements of row-major output; stays in L2
    CONTRIBUTION_COLUMN_TASK_ELEMENTS = 1 << 20  # elements; keeps the column segments long

# Column statistics
cdef enum:
    PREFETCH_ROWS = 20  # rows between the prefetch of a group's sums and their use
    MAX_CACHED_SUMS = 8192  # sums per component; more leave the cache, and are prefetched
    SUM_COLUMN_PREFETCH_ROWS = 512  # rows ahead in a contiguous column: one page
    SUM_CYCLES = 2  # cycles per element
    SUM_ROW_OVERHEAD = 2  # elements that cost as much as the set-up of a row
    SUM_CLEAR_ELEMENTS = 1 << 20  # elements zeroed between signal checks
    MERGE_CYCLES = 8  # cycles per partial sum
    MEAN_CYCLES = 6  # cycles per division
    GROUP_TASK_ELEMENTS = 8192  # sums per merge or division task; well above the dispatch cost
    # These fix the order of summation, and so the last bits of a double-double sum.
    SUM_MIN_COLUMN_MAJOR_ROWS = 256  # rows; shorter columns are transposed instead
    SUM_MAX_NARROW_COLUMNS = 3  # columns; up to this, lanes along rows are fuller
    SUM_SMALL_ELEMENTS = 1 << 16  # elements; a smaller input cannot occupy many threads
    SUM_SMALL_TASKS = 2  # tasks for such an input
    SUM_MIN_TASKS = 8  # tasks for a larger one, where its columns allow
    SUM_MAX_STRIP_COLUMNS = 512  # columns; their three components stay in the L1 cache
    SUM_MIN_BLOCK_ROWS = 8  # rows; amortizes loading and storing the sums
    SUM_BLOCK_ELEMENTS = 2048  # elements; a converted block stays in the L1 cache
    SUM_COLUMN_MAJOR_BLOCK_ELEMENTS = 16384  # elements; transposition needs long segments
    # Medians and the counting sort.
    MEDIAN_CYCLES = 20  # cycles per element
    MEDIAN_GROUP_OVERHEAD = 4  # rows that cost as much as the set-up of a group
    MEDIAN_TASK_ROWS = 1024  # rows of small groups per task, which share loaded segments
    MEDIAN_TASK_ELEMENTS = 8192  # elements per task; well above the dispatch cost
    COUNTING_SORT_POLL_ROWS = 1 << 18  # rows between signal checks: at most about 20 ms

# Distance matrices. Cycle counts are empirical, for AVX2.
cdef enum:
    # Columns per packed chunk (BLIS: KC). A strip of XA and a panel of XB fit the L1 cache.
    BLOCK_DEPTH = 192
    # Columns per int16 chunk, after which the int32 sums are flushed to float64.
    INTEGER_BLOCK_DEPTH = MAX_BLOCK_COLUMNS
    # Rows in the widest panel of any formula.
    MAX_PANEL_WIDTH = TILE_VECTORS * CODE_LANES

    # Up to this many rows on one side, or below this many pairs, packing costs more than it saves.
    MAX_UNPACKED_ROWS = 3
    MIN_PACKED_PAIRS = 100
    # Columns from which each formula is faster than the next more general one.
    MIN_DOT_PRODUCT_COLUMNS = 8
    MIN_FLOAT32_DOT_PRODUCT_COLUMNS = 14
    MIN_INTEGER_COLUMNS = 16
    MIN_INTEGER_COLUMNS_FLOAT32 = 64  # float32 output; the int16 tile takes float64 square roots
    # float32 terms per accumulation run. Longer runs flush less often, but widen the error bound.
    SHORT_FLOAT32_RUN = 32
    LONG_FLOAT32_RUN = 64
    MAX_SHORT_RUN_COLUMNS = 96
    MAX_SHORT_RUN_COLUMNS_SQUARED = 1024  # squared output has half the error allowance

    # A converted copy of an input is read too few times if the other side has at most this many
    # rows and is smaller by more than this ratio.
    MAX_STREAMED_PARTNER_ROWS = 32
    MIN_STREAMED_ROW_RATIO = 64
    # Rows converted to float64 per batch: row-major batches stay in the L1 or L2 cache, and
    # column-major batches need long runs to amortize the per-column overhead.
    ROW_MAJOR_PACK_ROWS = 24
    COLUMN_MAJOR_PACK_ROWS = 240

    # Bytes of packed XA rows that a thread keeps across the tasks of one row block.
    PACKED_ROWS_BYTES = 3 << 19
    # XA rows per block, by column count. Tall blocks amortize the packing of XB; with few columns
    # the output dominates, and is written fastest in long runs.
    NARROW_COLUMNS = 32
    NARROW_BLOCK_ROWS = 96
    MEDIUM_COLUMNS = 128
    MEDIUM_BLOCK_ROWS = 252
    WIDE_BLOCK_ROWS = 504
    UNCACHED_BLOCK_ROWS = 336  # XA is packed per task, so blocks are nearly square
    MIN_BLOCK_ROWS = 168  # packing XB then takes about 5% of a float64 block
    # XB rows per block: at least this many, and up to the larger of the row and element limits,
    # which keep the packed panels in the L2 cache.
    MIN_BLOCK_COLUMNS = 96
    L2_BLOCK_COLUMNS = 240
    L2_BLOCK_COLUMNS_FLOAT32 = 504
    L2_BLOCK_ELEMENTS = 24_000
    MAX_OUTPUT_RUN = 2016
    # Tasks per matrix where the work allows, and the count below which row blocks shrink too.
    TARGET_MATRIX_TASKS = 64
    MIN_MATRIX_TASKS = 16
    MIN_MATRIX_TASK_CYCLES = 150_000
    # Terms that the row kernel recomputes between checks for an interrupt.
    RECOMPUTED_TERMS_PER_POLL = 1 << 20
    # A block's recomputation budget starts with the allowance of this many rows, plus these pairs.
    BUDGET_GRACE_ROWS = 12
    BUDGET_GRACE_PAIRS = 8

    # Sampling costs about 1,000 pairs' work plus 10 us, so smaller jobs go without it.
    MIN_SAMPLED_PAIRS = 1 << 16
    MIN_SAMPLED_CYCLES = 2_000_000
    MAX_SAMPLED_COLUMNS = 4096  # bounds the copy of the sample at 6 MB
    PROBE_ROWS = 23  # per input; with the center, the probe matrix is whole tiles
    MIN_PROBE_FAILURES = 3  # about 0.5% of the probe's pairs; grouping saves nothing below that
    # Rows of the sample that selects pivots: sqrt(pairs) / divisor, so it costs 1% to 2% of a job.
    PIVOT_SAMPLE_DIVISOR = 14
    MIN_PIVOT_SAMPLE_ROWS = 47
    MAX_PIVOT_SAMPLE_ROWS = 191
    MAX_ROW_GROUPS = 64
    MAX_REJECTED_PIVOTS = 12  # bounds the serial time of the greedy selection
    MIN_GROUPED_ROWS = 128  # on each side
    MAX_GROUPED_ROWS = 1 << 20  # bounds the permutation and the labels at 9 MB
    # Elements per task of the passes that label or compare rows, and rows per mirroring task.
    ROW_PASS_ELEMENTS = 1 << 13
    MIRROR_BLOCK_ROWS = 128
    EQUALITY_PROBE_COLUMNS = 8  # values compared before a parallel comparison starts

# Cycles per vector of terms: the dot product, and what the difference formula adds to it.
cdef double DOT_PRODUCT_VECTOR_CYCLES = 0.5
cdef double DIFFERENCE_EXTRA_VECTOR_CYCLES = 0.55
# Cycles per pair for the square root and the store, and per element for packing.
cdef double EPILOGUE_CYCLES = 3
cdef double PACK_CYCLES = 1
# Cycles of the row kernel on one pair: a fixed part plus a part per column, by input layout.
cdef double CONTIGUOUS_PAIR_CYCLES = 70
cdef double CONTIGUOUS_TERM_CYCLES = 0.45
cdef double CONVERTED_PAIR_CYCLES = 200
cdef double CONVERTED_TERM_CYCLES = 1.5
cdef double COLUMN_MAJOR_TERM_CYCLES = 8
cdef double TABLE_TERM_CYCLES = 40
# Cycles per column of the batched row kernel on values with residuals.
cdef double RESIDUAL_TERM_CYCLES = 5
# A small sample underestimates the clusters that it hits only twice or three times, so a pivot is
# accepted if this multiple of its estimated saving covers its cost.
cdef double PIVOT_SAVING_FACTOR = 2

# Search
cdef enum:
    MAX_INSERTION_SORT_SIZE = 4  # entries; up to here a rank sort's fixed cost is not repaid
    MAX_SPARE_ENTRIES = 22  # beyond a small k; with k = 10 a selection fills two int32 panels
    PUSH_BLOCK_ROWS = 32  # rows compared with one threshold, before it can drop
    MAX_BOUNDED_ROWS = 1024  # whose minima bound the k-th distance; they stay in the L1 cache
    REFINE_BATCH_ROWS = 64  # rows per row-kernel call; amortizes the call and fits the stack
    MAX_SHARD_COUNT = 1 << 16  # slots per query; bounds the size arithmetic
    POLL_INTERVAL_ENTRIES = 1 << 14  # a partition of this many takes far longer than a poll
    POLL_INTERVAL_VISITS = 1 << 12  # tree nodes and leaves, a few ms at most
    SEARCH_TASK_COUNT = 64  # tasks; balances the load on up to about 32 threads
    MIN_SEARCH_TASK_CYCLES = 30_000  # below this, claiming a task is a visible share of it
    MAX_SEARCH_TASK_CYCLES = 3_000_000  # about 1 ms, so that Ctrl-C and progress stay prompt
    SORT_CYCLES_PER_ENTRY = 30  # empirical
    QUERY_BATCH_BYTES = 1 << 20  # a batch's queries and result sets should stay near the L2 cache
    MAX_BRUTE_FORCE_QUERIES = 128  # per batch; more no longer saves memory traffic
    MAX_TRANSPOSED_ROWS = 32  # with fewer, a row-kernel call per query costs more than its work
    TRANSPOSED_STRIDE = MAX_BRUTE_FORCE_QUERIES + 8  # elements; avoids conflicts of cache sets
    TRANSPOSED_BATCH_ELEMENTS = 4096  # of queries, which then stay in the L1 cache
    SCAN_TASK_ELEMENTS = 1 << 14  # per task of a single pass; the converted block stays in L2
    SPLIT_SAMPLE_ROWS = 12  # enough to find a wide column, and under the size of a leaf
    SPLIT_BATCH_ROWS = 512  # rows whose keys are loaded at once, in the L1 cache
    SPLIT_CYCLES_PER_ROW = 15  # per level; empirical
    MAX_LEAF_ROWS = 32  # a leaf has at least half as many; at most 64, the bits of a mask
    PACK_TASK_NODES = 8  # about 1,500 rows per task
    TREE_BATCH_QUERIES = 32  # gathered at once, so that their cache misses overlap
    TREE_SPARE_DIVISOR = 2  # a traversal selects after k / 2 new entries; empirical
    MAX_QUANTIZED_QUERIES = 256  # per batch; more no longer saves memory traffic
    PANELS_PER_BATCH = 16  # consecutive panels, long enough for the hardware prefetcher
    ABORT_CHECK_BATCHES = 4  # batches of panels between checks of the false-positive counts
    SPARE_CANDIDATES = 8  # beyond 2 k, so that a small k does not prune after every panel
    PROJECTED_SPARE_DIVISOR = 4  # a projected scan prunes after k / 4 new candidates; empirical
    # Distances between wide rows concentrate, so that more of them are within the error bound.
    PAIRS_PER_SPARE_CANDIDATE = 16  # column pairs; the candidates add an eighth to a query's bytes
    MIN_MEASURED_ERROR_COLUMNS = 512  # with fewer, the worst-case rounding error passes few rows
    MIN_STAGED_REFINEMENT_ELEMENTS = 2048  # of the candidates beyond k; repays a selection
    MIN_SYMMETRIC_BLOCK_ROWS = 96  # a pair of blocks then amortizes opening their state
    MAX_SYMMETRIC_STATE_BYTES = 48 << 20  # of all rows' candidates; within the 64 MB allowance
    ROW_MAJOR_BATCH_ROWS = 16  # converted at once; enough to transpose column-major input
    PRODUCT_TASK_ROWS = 24 * 4  # a multiple of every TILE_ROWS; amortizes packing a panel
    REWEIGHTED_BLOCK_BYTES = 1 << 18  # of int16 rows, which stay in L2 for a batch of queries
    MAX_REWEIGHTED_BLOCK_ROWS = 8192  # each block refines its own best rows, so few are better
    PREFETCH_DOUBLES = 256  # distance ahead of a sequential read; covers the memory latency

cdef double MIN_ABORT_PROGRESS = 0.1  # share of the rows; earlier thresholds are still loose
cdef double MATRIX_FILTER_MARGIN = 1e-11  # relative; above twice the error of each of two kernels

# Clustering
cdef enum:
    ASSIGNMENT_TASK_CYCLES = 100_000  # amortizes the task queue's lock
    ASSIGNMENT_BATCH_ELEMENTS = 4096  # rows quantized at once stay in the L1 cache
    MIN_COLUMN_MAJOR_ASSIGNMENT_ROWS = 128  # per batch; shorter column runs waste cache lines
    FLOAT_TILE_COLUMNS = 64  # per block; a panel of them stays in the L1 cache
    FLOAT_TILE_VECTORS = 2  # of rows; with TILE_ROWS centers, the sums stay in registers
    FLOAT_PANEL_STREAK = 31  # panels that skip the int16 tiles after a panel that they failed on
    FLOAT_STREAK_COST_RATIO = 2  # of refinement to float64 tiles, from which that counts as failure
    MAX_KEPT_SCALED_CENTERS = 512  # 256 kB; so many centers of one column block are scaled once
    BOUNDED_TASK_ROWS = 128  # about 50,000 cycles once the bounds are tight
    DOT_BATCH = 4  # centers per pass over a row, which share its loads
    LABEL_TASK_ROWS = 8192  # about 10,000 cycles of comparisons
    LABEL_RUN_ROWS = 8  # labels compared without a branch; one cache line
    CENTER_TASK_ELEMENTS = 2048  # about 10,000 cycles of divisions
    SEEDING_BLOCK_ELEMENTS = 65536  # per task and per partial sum of the potential
    SEEDING_ROW_STEP = 32  # a multiple of every CODE_PANEL, so that sums do not depend on the CPU
    MAX_SEEDING_BLOCK_ROWS = 2048  # bounds the serial scan of one block for each drawn row
    # Rows of a panel to measure from which it pays to convert the whole panel first.
    MIN_CACHED_COLUMN_MAJOR_ROWS = 2
    MIN_CACHED_ROW_MAJOR_ROWS = 8

# Silhouette
cdef enum:
    SILHOUETTE_TASK_ROWS = 32  # rows of a block per task; enough tasks to balance the threads
    SILHOUETTE_TASK_COLUMNS = 256  # columns per task; their running sums stay in the L1 cache
