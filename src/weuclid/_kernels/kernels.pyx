"""Every loop over data. The parts form one module so that they inline into each other."""

cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc  # no-cython-lint
from cpython.pyport cimport PY_SSIZE_T_MAX  # no-cython-lint
from libc cimport math  # no-cython-lint
from cpython.exc cimport PyErr_CheckSignals  # no-cython-lint
from libc.float cimport (  # no-cython-lint
    DBL_EPSILON, DBL_MAX, DBL_MIN, FLT_EPSILON, FLT_MAX, FLT_MIN
)
from libc.stdint cimport (  # no-cython-lint
    INT32_MIN, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)
from libc.string cimport memcmp, memcpy, memset  # no-cython-lint

from weuclid._runtime.weuclid_pool cimport ThreadContext, Job, choose_thread_count  # no-cython-lint
from weuclid._core cimport source as descriptors  # no-cython-lint
from weuclid._core.sequences cimport try_read_numbers  # no-cython-lint
from weuclid._core.metric cimport (  # no-cython-lint
    Metric, MetricParams, WeightSum, add_weight, set_max_weight, set_weight_sum, sqrt_weight_sum
)
from weuclid._core.source cimport MatrixLayout, ChunkDescriptor, MatrixSource  # no-cython-lint

cnp.import_array()

# Vector primitives, and the constants that depend on their width
include "simd/simd.pxi"
include "tuning.pxi"

# Shared helpers
include "common/utilities.pxi"
include "common/validation.pxi"
include "common/quickselect.pxi"

# Reading inputs and writing outputs
include "access/dtype_conversion.pxi"
include "access/block_views.pxi"
include "access/output.pxi"

# The row kernel
include "row/squared_sum.pxi"
include "row/row_major.pxi"
include "row/long_rows.pxi"
include "row/column_major.pxi"
include "row/scaled_distance.pxi"
include "row/row_distances.pxi"

# Distances
include "distances/single_pair.pxi"
include "distances/rowwise.pxi"
include "distances/matrix_plan.pxi"
include "distances/packing.pxi"
include "distances/microkernel.pxi"
include "distances/error_bounds.pxi"
include "distances/special_values.pxi"
include "distances/epilogue.pxi"
include "distances/symmetry.pxi"
include "distances/blocked_matrix.pxi"
include "distances/row_grouping.pxi"
include "distances/distance_matrix.pxi"
include "distances/contributions.pxi"

# Column statistics
include "statistics/column_sums.pxi"
include "statistics/median.pxi"
include "statistics/counting_sort.pxi"

# Search
include "search/entry_sort.pxi"
include "search/result_set.pxi"
include "search/query_weights.pxi"
include "search/search_request.pxi"
include "search/search_job.pxi"
include "search/brute_force.pxi"
include "search/range_search.pxi"
include "search/matrix_filter.pxi"
include "search/spatial_order.pxi"
include "search/kd_tree.pxi"
include "search/tree_search.pxi"
include "search/quantizer.pxi"
include "search/subspace.pxi"
include "search/projection.pxi"
include "search/quantized_filter.pxi"
include "search/symmetric_filter.pxi"
include "search/reweighted_filter.pxi"
include "search/greedy_matching.pxi"

# Clustering
include "cluster/assignment.pxi"
include "cluster/bounded_assignment.pxi"
include "cluster/center_update.pxi"
include "cluster/kmeans_plusplus.pxi"
include "cluster/silhouette.pxi"

NAME = SIMD_NAME.decode()
