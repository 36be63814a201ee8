from typing import Any

import numpy as np

from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._typing import Array, Float64Array, IndexArray, ProgressCallback

NAME: str

class SilhouetteJob:
    found_non_finite: bool
    def __init__(
        self, cluster_offsets: IndexArray, own_sums: Float64Array, nearest_means: Float64Array
    ) -> None: ...
    def add_block(self, block: Float64Array, row_start: int, column_start: int) -> None: ...

class ScalarQuantizer:
    scale: float
    def __init__(
        self,
        center: Float64Array,
        sqrt_weights: Float64Array,
        radius: float,
        input_error_bound: float,
    ) -> None: ...

class QuantizedRows:
    quantizer: ScalarQuantizer
    unencoded_indices: IndexArray
    def __init__(
        self, quantizer: ScalarQuantizer, source: MatrixSource, use_tile_layout: bool = False
    ) -> None: ...

class KMeansPlusPlusJob:
    block_rows: int
    def __init__(
        self,
        metric: Metric,
        quantized_rows: QuantizedRows,
        weights: Float64Array | None,
        min_squared_distances: Float64Array,
    ) -> None: ...
    def evaluate_candidates(
        self, candidates: QuantizedRows, sums: Float64Array, commit: bool
    ) -> None: ...
    def draw_rows(self, potentials: Float64Array, fractions: Float64Array) -> IndexArray: ...

class BoundedAssignmentJob:
    group_shift: int
    dot_count: int
    tile_row_count: int
    refinement_count: int
    def __init__(
        self,
        metric: Metric,
        quantizer: ScalarQuantizer,
        source: MatrixSource,
        center_count: int,
        max_bounds_per_row: int,
    ) -> None: ...
    def assign_labels(
        self, centers: MatrixSource, center_labels: IndexArray, labels: IndexArray
    ) -> None: ...
    def estimate_relative_cost(self) -> float: ...

def find_moved_rows(
    old_labels: IndexArray, new_labels: IndexArray, max_count: int
) -> tuple[IndexArray, IndexArray, Float64Array] | None: ...
def move_centers(
    metric: Metric,
    sums: Float64Array,
    column_scales: Float64Array | None,
    centers: Float64Array,
    first_column: int,
    column_count: int,
) -> tuple[float, bool]: ...
def copy_to_array(
    source: MatrixSource, first: int, count: int, residual: bool, as_float32: bool = False
) -> Float64Array: ...
def estimate_median_row(sample: Float64Array) -> Float64Array: ...
def convert_if_small(source: MatrixSource, max_elements: int = ...) -> MatrixSource: ...
def try_pair_distance(
    u: Any, v: Any, w: Any, squared: bool, is_variance: bool, /
) -> np.float64 | None: ...
def compute_paired_distances(
    metric: Metric,
    source: MatrixSource,
    other: MatrixSource,
    group_indices: IndexArray | None,
    out: Array,
) -> None: ...
def trace_distance_matrix(
    metric: Metric, a: MatrixSource, b: MatrixSource | None, out: Array
) -> dict[str, int]: ...
def compute_distance_matrix(
    metric: Metric, a: MatrixSource, b: MatrixSource | None, out: Array, progress: ProgressCallback
) -> None: ...
def allocate_partial_sums(
    count: int, group_count: int, component_count: int, column_count: int
) -> Float64Array: ...
def accumulate_rows(
    source: MatrixSource,
    partial_sums: Float64Array,
    group_indices: IndexArray | None,
    weights: Float64Array | None,
    center: MatrixSource | None,
    residual: bool,
    zero_initialize: bool,
) -> None: ...
def divide_sums(sums: Float64Array, column_count: int) -> bool: ...
def compute_medians(source: MatrixSource, starts: IndexArray, medians: Float64Array) -> None: ...
def count_group_rows(
    group_indices: IndexArray, counts: IndexArray, *, groups_per_bin: int = 1
) -> None: ...
def order_by_group(
    group_indices: IndexArray,
    offsets: IndexArray,
    order: IndexArray,
    *,
    groups_per_bin: int = 1,
    start_bin: int = 0,
    stop_bin: int = ...,
) -> None: ...
def compute_contributions(
    metric: Metric,
    source: MatrixSource,
    other: MatrixSource,
    group_indices: IndexArray | None,
    out: Float64Array,
    out_rows: IndexArray | None,
    out_columns: IndexArray | None,
) -> None: ...

class QueryWeights:
    row_count: int
    def __init__(
        self, metric: Metric, weights: Float64Array, skip_weights: Float64Array
    ) -> None: ...

class GreedyMatcher:
    available: Array
    available_count: int
    def __init__(
        self,
        queries: tuple[IndexArray, IndexArray],
        rows: tuple[IndexArray, IndexArray],
        distances: Float64Array,
        indices: IndexArray,
    ) -> None: ...
    def set_lists(
        self, query_classes: IndexArray, distances: Float64Array, row_classes: IndexArray
    ) -> None: ...
    def match_until_blocked(self) -> tuple[int, int, int, bool] | None: ...
    def find_short_lists(self, max_count: int, new_length: int) -> IndexArray: ...

class SearchRequest:
    shard_count: int
    metric: Metric
    queries: MatrixSource
    k: int
    farthest: bool
    exclude_self: bool
    is_subset: bool
    progress: ProgressCallback
    allowed: Array | None
    query_groups: IndexArray | None
    query_weights: QueryWeights | None
    counts: IndexArray
    def __init__(
        self,
        metric: Metric,
        queries: MatrixSource,
        *,
        k: int = 0,
        farthest: bool = False,
        exclude_self: bool = False,
        radii: Float64Array | None = None,
        allowed: Array | None = None,
        progress: ProgressCallback = None,
        query_groups: IndexArray | None = None,
        query_weights: QueryWeights | None = None,
    ) -> None: ...
    def set_buffers(
        self,
        keys: Float64Array,
        indices: IndexArray,
        shard_count: int,
        offsets: IndexArray | None = None,
    ) -> None: ...
    def select_queries(self, indices: IndexArray) -> SearchRequest: ...

class KDTree:
    row_ids: IndexArray
    rows_per_leaf: float
    def __init__(self, metric: Metric, data: MatrixSource, row_ids: IndexArray | None) -> None: ...

class Projection:
    component_count: int
    is_contraction: bool
    def __init__(self, basis: Array) -> None: ...

class ProjectedRows:
    values: Array
    unencoded_indices: IndexArray
    def __init__(
        self, quantizer: ScalarQuantizer, source: MatrixSource, projection: Projection | None
    ) -> None: ...

def finalize_results(
    request: SearchRequest,
    distances: Float64Array,
    indices: IndexArray,
    offsets: IndexArray | None = None,
) -> None: ...
def search_brute_force(
    request: SearchRequest, data: MatrixSource, row_ids: IndexArray | None, cycles: float
) -> None: ...
def search_ranges(
    request: SearchRequest,
    data: MatrixSource,
    row_ids: IndexArray | None,
    starts: IndexArray,
    stops: IndexArray,
    cycles: float,
) -> None: ...
def search_reweighted(
    request: SearchRequest, rows: ProjectedRows, row_ids: IndexArray | None, cycles: float
) -> IndexArray | None: ...
def search_matrix(
    request: SearchRequest, data: MatrixSource, row_ids: IndexArray | None, matrix: Float64Array
) -> None: ...
def compute_spatial_order(metric: Metric, data: MatrixSource, depth: int) -> IndexArray: ...
def find_regular_rows(data: MatrixSource) -> Array: ...
def supports_tree(metric: Metric) -> bool: ...
def search_tree(
    request: SearchRequest, tree: KDTree, cycles: float
) -> tuple[IndexArray | None, int]: ...
def multiply_float32(left: Array, right: Array) -> Array: ...
def orthonormalize_rows(rows: Array) -> None: ...
def search_quantized(
    request: SearchRequest,
    rows: QuantizedRows | ProjectedRows,
    row_ids: IndexArray | None,
    max_false_positives: float,
    cycles: float,
) -> tuple[IndexArray | None, IndexArray | None]: ...
def search_symmetric(
    request: SearchRequest,
    rows: QuantizedRows | ProjectedRows,
    max_false_positives: float,
    cycles: float,
) -> tuple[IndexArray | None, IndexArray | None] | None: ...
def assign_nearest(
    metric: Metric,
    centers: QuantizedRows,
    source: MatrixSource,
    precomputed_codes: QuantizedRows | None,
    labels: IndexArray,
    distances: Float64Array | None,
    progress: ProgressCallback,
) -> None: ...
