"""The tuning constants of the algorithms, each with its unit and reason. They affect speed only.

`_kernels/tuning.pxi` has those of the kernels, and `cost_model` the cycle estimates.
"""

# Conversion
ROW_BLOCK_ELEMENTS = 1 << 17  # 1 MB of float64, which stays in the L2 cache

# Column statistics
MAX_SUMS_BYTES = 44 << 20  # of the partial sums or centers; part of the 64 MB memory allowance
MAX_CACHED_SUMS = 1 << 13  # groups times columns; more sums than this leave the L2 cache
# The rows are split into parts, each with its own sums. These fix the order of summation.
MAX_PARTS = 32  # enough tasks to balance the threads, and cheap to merge
MIN_PART_ELEMENTS = 1 << 15  # elements; fewer cost more to dispatch than they save
MIN_PART_ROWS = 256  # rows; amortizes zeroing and merging the sums of a part
MIN_PART_ROWS_PER_GROUP = 8  # rows; the same, with groups
MIN_COLUMN_MAJOR_PART_ROWS = 4096  # rows; keeps the column segments long
BATCH_BYTES_PER_ROW = 16  # of the index and output arrays that batches of groups need
MEDIAN_PASS_ROWS = 1 << 22  # rows ordered by group at once: 32 MB of indices
MAX_MEDIAN_PASSES = 16  # each pass reads all group indices, so huge inputs take larger passes
GATHER_BLOCK_ROWS = 1 << 18  # indices per NumPy call; a few ms between signal checks

# Search results
INITIAL_MATCH_CAPACITY = 2_000_000  # entries (32 MB) for the first pass of a radius search
MAX_ASSIGNMENT_ROWS = 2048  # with more centers, a panel's scores leave the L2 cache
MAX_INCOMPLETE_ASSIGNMENT_SHARE = 0.1  # of the queries; it measures them one pair at a time
MIN_SHARD_ELEMENTS = 1 << 17  # per shard; less work does not repay a thread's hand-off
MIN_SHARD_ROWS_PER_ENTRY = 64  # per shard and k; with fewer, filling the result sets dominates
SHARDED_BATCH_QUERIES = 32  # per thread; with this many, threads share the queries instead
SHARDS_PER_THREAD = 2  # balances the load; every shard starts with an empty result set
MIN_ESTIMATED_PAIRS = 2**30  # a radius search this large first estimates its result's size
ESTIMATE_QUERIES = 31  # the sample for that estimate

# Method selection
MIN_INDEXED_CYCLES = 80_000  # a cheaper search cannot repay the set-up of any index
MIN_DEDUPLICATED_CYCLES = 5_000_000  # of a search; counting copies in a sample costs 2% of it
MIN_COPY_COUNT = 32  # beyond 4 k per row; fewer ties cost less to refine than to remove
MIN_CONVERTING_QUERIES = 8  # fewer queries do not repay a float64 copy of the data
MIN_RESULTS_PER_CONVERTED_ROW = 4  # converting the results' rows then costs more than a large copy
MAX_CONVERTED_SEARCH_ELEMENTS = 1 << 21  # of that copy; 16 MB of the 64 MB memory allowance

# Direct search
MATRIX_BLOCK_ELEMENTS = 1 << 20  # 8 MB of distances: several tasks per thread, within the L3 cache
MATRIX_BLOCK_ROWS = 4096  # data rows per block, so that a block has at least 256 queries
SPATIAL_ORDER_QUERIES = 32  # per leaf of the query order; finer orders cost more than they save

# k-d tree
PROBE_QUERIES = 16  # enough for the mean visit count to be right within about a third
MAX_PROBE_ROWS = 4096  # of the sample tree
PROBE_ROW_DIVISOR = 16  # the sample tree has at most this fraction of the rows
MIN_PROBE_ROWS = 256  # with fewer, a query visits most leaves on any data
MAX_PROBE_SHARE = 0.04  # of the alternative's cycles, which is the loss if the tree is rejected
MAX_BLIND_BUILD_SHARE = 0.1  # likewise, for a build without a sample tree
MAX_ESTIMATED_SHARE = 0.7  # of the alternative's cycles; extrapolated estimates are optimistic
MIN_REGULAR_SHARE = 0.5  # of the rows; with fewer, direct search does most of the work anyway
MIN_ORDERED_TREE_ELEMENTS = 1 << 16  # a smaller tree stays in the L2 cache in any query order
MIN_ORDERED_TREE_QUERIES = 512  # with fewer, ordering costs more than the cache misses

# Quantizer
CENTER_SAMPLE_ROWS = 9  # the center is a median of three medians of three
RADIUS_SAMPLE_ROWS = 256  # about 1 row in 256 lies beyond a sample's farthest
INLIER_PERCENTILE = 98
MAX_OUTLIER_RATIO = 8  # to the inliers' radius; farther rows would cost all others 3 bits
MAJORITY_PERCENTILE = 75  # the other rows are few enough to be measured directly
MAX_MINORITY_RATIO = 64  # to the majority's radius; beyond it, int16 cannot resolve the majority

# Quantized search
MAX_QUANTIZED_COLUMNS = 2**16  # beyond it, rounding errors exceed the spread of most distances
MAX_QUANTIZED_K = 2**16  # beyond it, a strip of queries' candidates exceeds the scratch budget
MIN_ENCODED_SHARE = 0.5  # of the rows; with fewer, direct search does most of the work anyway
SEARCH_RADIUS_FACTOR = 1.25  # margin around the sampled rows and queries for those not sampled
UNKNOWN_QUERY_RADIUS_FACTOR = 1.5  # the same, when the queries are not known yet
SHIFTED_QUERY_RADIUS_FACTOR = 2.0  # the same, once queries have been out of range
MIN_SYMMETRIC_CYCLES_PER_ROW = 8000  # of scoring; less does not repay keeping all rows' state
MIN_ORDERED_PROJECTED_QUERIES = 128  # with fewer, all queries share one batch per thread anyway

# Projection
MIN_PROJECTED_COLUMNS = 48  # with fewer, scoring is mostly overhead that a projection also has
MAX_PROJECTED_COLUMNS = 16_384  # bounds the memory of the sample, at 32 MB per 512 rows
MIN_PROJECTED_ROWS = 2048  # of the data; the sample takes up to half
MAX_PROJECTION_SAMPLE_ELEMENTS = 1 << 22  # 16 MB of float32
TRIAL_COMPONENT_COUNTS = (32, 64, 192)  # subspaces fitted in turn, while a larger one may gain
COMPONENT_STEP = 16  # the granularity of the component count
TRAINING_ROWS_PER_COMPONENT = 8  # empirical; with fewer, the last components fit noise
SUBSPACE_ITERATION_COUNT = 2  # each costs two products; the bound holds for any basis
VALIDATION_ROWS = 768  # resolves survival rates down to about 0.1%
VALIDATION_QUERIES = 32
MAX_FIT_SHARE = 0.06  # of the best cost so far, which is the loss if a subspace is rejected
MIN_VARIANCE_GAIN = 2  # captured variance, relative to a flat spectrum's; with less, give up
SURVIVAL_FACTOR = 1.3  # thresholds are looser early in a scan than at its end

# Separate clusters
MIN_PARTITIONED_PAIRS = 1 << 22  # a smaller search cannot repay the sample
PARTITION_SAMPLE_ROWS = 192  # three rows for each of the most clusters
MAX_PARTITION_PROBE_SHARE = 0.03  # of the search's cycles, which is the loss without clusters
MAX_PARTITIONED_SHARE = 0.2  # of the search's cycles, to assign the rows and queries
CLUSTER_DIAMETER_FACTOR = 2.5  # of the median distance to a sampled row's nearest; empirical
MAX_AMBIGUOUS_PAIR_SHARE = 0.002  # of the sample's pairs, from one to two diameters apart
MIN_CLUSTER_COUNT = 2
MAX_CLUSTER_COUNT = 64  # with more, the sample misses some
MAX_OUTLIER_ROW_SHARE = 0.1  # of the rows, outside all clusters; every query measures them

# Repeated rows
DUPLICATE_SAMPLE_ROWS = 512  # 130,000 pairs, which detects a share of equal pairs of 0.01%

# Masks
# A new index is built if it costs at most this many times the estimate for the old one, which is
# optimistic: a mask may empty the queries' neighborhoods, and new weights may not suit the splits.
MAX_REBUILD_RATIO = 1.5
SUBSET_CYCLES_PER_ROW = 4  # to list and validate the rows of a mask
MIN_REBUILDING_QUERIES = 16  # under new weights, fewer never repay a new index

# Groups
# Of brute force on one group. Less does not repay an index's Python calls, which are serial.
MIN_INDEXED_GROUP_CYCLES = 2_000_000

# One-to-one matching
SPARE_MATCHING_CANDIDATES = 2  # in a first list, beyond 2 k; at 4 rows per query, under 1% run out
LIST_GROWTH_FACTOR = 4  # of a list that ran out; a small search costs little more for a larger k
MAX_LIST_LENGTH = 128  # unless a class needs more; other queries take most of a longer list
MIN_ROUND_QUERIES = 64  # with fewer, the Python calls of a round cost more than its search
MAX_ROUND_ENTRIES = 1 << 21  # 32 MB of lists per round, after the first
MIN_AVAILABLE_SHARE = 0.5  # of an index's rows; with fewer, the index is built again

# Assignment
MAX_CONVERTED_CENTER_ELEMENTS = 1 << 20  # 8 MB as float64; centers are read once per row
ASSIGNMENT_RADIUS_FACTOR = 1.5  # of the quantizer's sample; leaves few rows out of range
# Below these sizes, tiles that score every pair cost less than maintaining bounds. Empirical.
MIN_BOUNDED_COLUMNS = 48
MIN_BOUNDED_CENTER_ELEMENTS = 24_000  # centers times columns
MIN_BOUNDED_ROWS_PER_CENTER = 8
MIN_BOUNDED_PASSES = 4
MAX_BOUNDS_BYTES = 24 << 20  # with the partial cluster sums, this stays near 64 MB
MIN_BOUNDS_PER_ROW = 16  # one AVX2 vector
# Centers move far at first, so in the first passes bounds may cost more than tiles.
MIN_WARMUP_PASSES = 1  # the first pass scores every pair
MAX_WARMUP_PASSES = 5
PASSES_PER_WARMUP_PASS = 5  # a shorter run has less time to repay them
MAX_WARMUP_COST = 3.0  # relative to tiles; more means that int16 cannot resolve the rows

# k-means
MAX_CONVERTED_KMEANS_ELEMENTS = 1 << 19  # 4 MB as float64; the rows are read many times
# The sums of all columns are kept if they are this small, or smaller than the int16 rows.
MAX_KEPT_SUMS_BYTES = 16 << 20
BLOCK_SUMS_BYTES = 4 << 20  # otherwise columns are summed in blocks of this size
MIN_INCREMENTAL_CYCLES = 20_000  # of summing all rows, to repay the search for moved ones
ROW_SUM_OVERHEAD_CYCLES = 8
MIN_ROWS_PER_MOVED_ROW = 6  # a moved row is gathered and summed twice
MAX_IN_PLACE_TERMS_PER_CLUSTER = 16  # more terms repay partial sums, which add parallelism

# Silhouette
# The shape of a block of distances. It stays in the last-level cache (6 MB) until it is reduced,
# and is large enough to repay two parallel regions. It fixes the order of the summation.
SILHOUETTE_BLOCK_ROWS = 384
SILHOUETTE_BLOCK_COLUMNS = 2016
