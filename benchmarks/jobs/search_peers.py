"""Other libraries' neighbor searches, and the rules for which are worth timing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import faiss
import numpy as np
import quitefastmst
import torch
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import euclidean_distances, nan_euclidean_distances
from sklearn.neighbors import NearestNeighbors

from ..data.inputs import Converter
from ..harness import threads
from ..harness.definitions import Implementation
from .search_problem import SELECTION_COST_COLUMNS, Matches, Ranking, SearchProblem

# Peers that select from a distance matrix compute it in blocks of about this size.
BLOCK_ELEMENT_COUNT = 2_000_000
MIN_BLOCK_QUERIES = 16
# Beyond this, SciPy's scalar loop takes a second and is never the fastest.
MAX_SCIPY_MULTIPLY_ADDS = 300_000_000

# The column counts that these libraries' trees accept.
MAX_PYKDTREE_COLUMNS = 127
QUITEFASTMST_COLUMN_RANGE = range(2, 21)
# Within both limits a search is quick enough to time every tree.
SMALL_SEARCH_MULTIPLY_ADDS = 10_000_000
SMALL_SEARCH_ELEMENTS = 100_000
# With fewer queries, building a tree costs more than the scans that it saves.
MIN_TREE_QUERIES = 16
# A tree over so few rows is a brute-force search, at any column count.
TRIVIAL_TREE_ROWS = 64
# Up to this column count trees are usually fastest, so they are timed first.
LOW_DIMENSION_COLUMNS = 8
# (column count, pair count): with no more columns and no fewer pairs, brute force is far behind.
BRUTE_FORCE_LIMITS = ((4, 200_000_000), (LOW_DIMENSION_COLUMNS, 2_000_000_000))

# Panorama prunes after each of this many column ranges, in batches of this many rows.
PANORAMA_LEVEL_COUNT = 8
PANORAMA_BATCH_SIZE = 512
# With fewer columns pruning saves little; with more, the eigendecomposition takes seconds.
PANORAMA_COLUMN_RANGE = range(64, 1025)
PCA_SAMPLE_ROWS = 2048

# Takes the queries and the rows.
RankFunction = Callable[[np.ndarray, np.ndarray], Ranking]


def are_trees_competitive(problem: SearchProblem) -> bool:
    """Return whether building and querying a k-d tree could be the fastest method."""
    spec = problem.spec
    multiply_add_count = problem.pair_count * spec.column_count
    if (
        multiply_add_count < SMALL_SEARCH_MULTIPLY_ADDS
        and problem.rows.size < SMALL_SEARCH_ELEMENTS
    ):
        return True
    if len(problem.queries) < MIN_TREE_QUERIES:
        return False
    is_trivial = len(problem.rows) <= TRIVIAL_TREE_ROWS
    return is_trivial or spec.column_count <= spec.distribution.max_tree_columns


def is_brute_force_competitive(problem: SearchProblem) -> bool:
    return not any(
        problem.spec.column_count <= max_columns and problem.pair_count >= min_pairs
        for max_columns, min_pairs in BRUTE_FORCE_LIMITS
    )


def is_panorama_applicable(problem: SearchProblem) -> bool:
    has_enough_rows = len(problem.rows) >= PCA_SAMPLE_ROWS
    return has_enough_rows and problem.spec.column_count in PANORAMA_COLUMN_RANGE


def build_flat_index(rows: np.ndarray) -> faiss.Index:
    index = faiss.IndexFlatL2(rows.shape[1])
    index.add(rows)
    return index


def build_panorama_index(rows: np.ndarray) -> faiss.Index:
    """Return FAISS's exact pruning index, behind a PCA rotation fitted on a sample of `rows`."""
    column_count = rows.shape[1]
    rotation = faiss.PCAMatrix(column_count, column_count)
    rotation.train(np.ascontiguousarray(rows[:: len(rows) // PCA_SAMPLE_ROWS]))
    panorama = faiss.IndexFlatL2Panorama(column_count, PANORAMA_LEVEL_COUNT, PANORAMA_BATCH_SIZE)
    index = faiss.IndexPreTransform(rotation, panorama)
    index.add(rows)
    return index


def take_square_roots(squares: np.ndarray, indices: np.ndarray) -> Ranking:
    """Convert a ranking by squared distances, which rounding can make negative."""
    return np.sqrt(np.maximum(squares, 0)), indices


def select_smallest(keys: np.ndarray, k: int) -> np.ndarray:
    """Return the indices of the `k` smallest elements of each row, in ascending order."""
    if k == 1:
        return keys.argmin(axis=1, keepdims=True)
    indices = np.argpartition(keys, k - 1)[:, :k]
    return np.take_along_axis(indices, np.take_along_axis(keys, indices, 1).argsort(), 1)


def rank_blockwise(rank: RankFunction, rows: np.ndarray, queries: np.ndarray) -> Ranking:
    """Apply `rank` to blocks of queries, which bounds the size of its distance matrix."""
    block_size = max(BLOCK_ELEMENT_COUNT // len(rows), MIN_BLOCK_QUERIES)
    if len(queries) <= block_size:
        return rank(queries, rows)
    starts = range(0, len(queries), block_size)
    blocks = [rank(queries[start : start + block_size], rows) for start in starts]
    distances, indices = zip(*blocks, strict=True)
    return np.concatenate(distances), np.concatenate(indices)


def create_ranking_peers(
    problem: SearchProblem, k: int, *, is_farthest: bool
) -> list[Implementation]:
    """Return the peers of nearest or farthest. Every tree and index is built inside the call."""
    if is_farthest:
        return _create_matrix_peers(problem, k, is_farthest=True)
    if problem.spec.distribution_name == "nan-rows":
        return _create_complete_row_peers(problem, k)
    peers = [] if problem.spec.skip_missing else _create_index_peers(problem, k)
    return peers + _create_matrix_peers(problem, k + problem.is_self_search, is_farthest=False)


def create_radius_peers(problem: SearchProblem, radius: float) -> list[Implementation]:
    """Return the peers of within. Every tree and index is built inside the call."""
    scale_native = problem.spec.create_scaler(problem.spec.precision, order="C")
    scale_float32 = problem.spec.create_scaler("float32", order="C")
    scale_float64 = problem.spec.create_scaler("float64", order="C")

    def run_ckdtree() -> Matches:
        rows, queries = problem.convert_inputs(scale_float64)
        tree = _build_unbalanced_tree(rows)
        query_tree = tree if problem.is_self_search else _build_unbalanced_tree(queries)
        matches = query_tree.sparse_distance_matrix(tree, radius, output_type="ndarray")
        return matches["i"], matches["j"], matches["v"]

    def run_faiss() -> Any:
        rows, queries = problem.convert_inputs(scale_float32)
        offsets, squares, indices = build_flat_index(rows).range_search(queries, radius**2)
        return np.diff(offsets.astype(np.intp)), indices, np.sqrt(np.maximum(squares, 0))

    def run_sklearn() -> Any:
        rows, queries = problem.convert_inputs(scale_native)
        return _create_sklearn_index(problem).fit(rows).radius_neighbors(queries, radius)

    def expand_counts(output: Any) -> Matches:
        counts, indices, distances = output
        return np.repeat(np.arange(len(counts)), counts), indices, distances

    def flatten_lists(output: Any) -> Matches:
        distances, indices = output
        return expand_counts(([*map(len, indices)], np.hstack(indices), np.hstack(distances)))

    return _select_competitive_peers(
        problem,
        trees=[Implementation("cKDTree", run_ckdtree)],
        brute_force=[Implementation("FAISS", run_faiss, expand_counts)],
        sklearn_peer=Implementation("scikit-learn", run_sklearn, flatten_lists),
    )


def _create_tree_searches(
    problem: SearchProblem, k: int
) -> list[tuple[str, Converter, RankFunction]]:
    """Return the name, input conversion and search of each tree that accepts the problem."""
    spec = problem.spec
    scale_native = spec.create_scaler(spec.precision, order="C")
    inclusive_k = k + problem.is_self_search
    thread_count = threads.get_thread_count()

    def rank_quitefastmst(queries: np.ndarray, rows: np.ndarray) -> Ranking:
        return quitefastmst.knn_euclid(rows, k, None if problem.is_self_search else queries)

    def rank_pykdtree(queries: np.ndarray, rows: np.ndarray) -> Ranking:
        return KDTree(rows).query(queries, k=inclusive_k)

    def rank_ckdtree(queries: np.ndarray, rows: np.ndarray) -> Ranking:
        return _build_unbalanced_tree(rows).query(queries, k=inclusive_k, workers=thread_count)

    searches = []
    if spec.column_count in QUITEFASTMST_COLUMN_RANGE and k < len(problem.rows):
        searches.append(("quitefastmst", scale_native, rank_quitefastmst))
    if spec.column_count <= MAX_PYKDTREE_COLUMNS:
        searches.append(("pykdtree", scale_native, rank_pykdtree))
    return [*searches, ("cKDTree", spec.create_scaler("float64", order="C"), rank_ckdtree)]


def _create_index_peers(problem: SearchProblem, k: int) -> list[Implementation]:
    spec = problem.spec
    scale_native = spec.create_scaler(spec.precision, order="C")
    scale_float32 = spec.create_scaler("float32", order="C")
    inclusive_k = k + problem.is_self_search

    def run_tree(convert: Converter, rank: RankFunction) -> Ranking:
        rows, queries = problem.convert_inputs(convert)
        return rank(queries, rows)

    def run_faiss() -> Ranking:
        rows, queries = problem.convert_inputs(scale_float32)
        return take_square_roots(*faiss.knn(queries, rows, inclusive_k))

    def run_panorama() -> Ranking:
        rows, queries = problem.convert_inputs(scale_float32)
        return take_square_roots(*build_panorama_index(rows).search(queries, inclusive_k))

    def run_sklearn() -> Ranking:
        rows, queries = problem.convert_inputs(scale_native)
        return _create_sklearn_index(problem).fit(rows).kneighbors(queries, inclusive_k)

    trees = [
        Implementation(name, partial(run_tree, convert, rank))
        for name, convert, rank in _create_tree_searches(problem, k)
    ]
    brute_force = [Implementation("FAISS", run_faiss)]
    # The rotation costs as much as one brute-force query per column.
    is_rotation_amortized = len(problem.queries) > spec.column_count
    if spec.distribution.is_low_rank and is_rotation_amortized and is_panorama_applicable(problem):
        brute_force.append(Implementation("FAISS-Panorama", run_panorama))
    return _select_competitive_peers(
        problem,
        trees=trees,
        brute_force=brute_force,
        sklearn_peer=Implementation("scikit-learn", run_sklearn),
    )


def _create_complete_row_peers(problem: SearchProblem, k: int) -> list[Implementation]:
    """Return trees over the rows without NaN. Restoring the original indices is not timed."""
    complete_indices = np.flatnonzero(~np.isnan(problem.rows[:, 0]))

    def run_tree(convert: Converter, rank: RankFunction) -> Ranking:
        rows, queries = problem.convert_inputs(convert)
        rows = rows.compress(~np.isnan(rows[:, 0]), axis=0)
        return rank(rows if problem.is_self_search else queries, rows)

    def restore_indices(ranking: Ranking) -> Ranking:
        distances, indices = ranking
        shape = (len(problem.queries), indices.shape[1])
        query_indices = complete_indices if problem.is_self_search else slice(None)
        all_distances = np.full(shape, np.nan)
        all_distances[query_indices] = distances
        all_indices = np.full(shape, -1)
        all_indices[query_indices] = complete_indices[indices]
        return all_distances, all_indices

    return [
        Implementation(name, partial(run_tree, convert, rank), restore_indices)
        for name, convert, rank in _create_tree_searches(problem, k)
    ]


def _create_matrix_peers(
    problem: SearchProblem, k: int, *, is_farthest: bool
) -> list[Implementation]:
    """Return the peers that compute the distance matrix in blocks and select from it."""
    spec = problem.spec
    scale = spec.create_scaler(spec.precision)

    def create_peer(name: str, rank: RankFunction, convert: Converter) -> Implementation:
        return Implementation(name, lambda: rank_blockwise(rank, *problem.convert_inputs(convert)))

    def rank_numpy(compute_matrix: Callable, queries: np.ndarray, rows: np.ndarray) -> Ranking:
        distances = compute_matrix(queries, rows)
        indices = select_smallest(-distances if is_farthest else distances, k)
        return np.take_along_axis(distances, indices, 1), indices

    def rank_torch(queries: np.ndarray, rows: np.ndarray) -> Ranking:
        return torch.cdist(torch.from_numpy(queries), torch.from_numpy(rows)).topk(k)

    if spec.skip_missing:
        return [create_peer("scikit-learn", partial(rank_numpy, nan_euclidean_distances), scale)]
    peers = []
    if is_farthest:
        peers.append(create_peer("torch", rank_torch, scale))
        peers.append(create_peer("scikit-learn", partial(rank_numpy, euclidean_distances), scale))
    if problem.pair_count * (spec.column_count + SELECTION_COST_COLUMNS) <= MAX_SCIPY_MULTIPLY_ADDS:
        rank_scipy = partial(rank_numpy, partial(cdist, w=spec.generate_weights()))
        peers.append(create_peer("SciPy", rank_scipy, spec.create_converter("float64")))
    return peers


def _select_competitive_peers(
    problem: SearchProblem,
    *,
    trees: list[Implementation],
    brute_force: list[Implementation],
    sklearn_peer: Implementation,
) -> list[Implementation]:
    """Return scikit-learn and the peers that could be fastest, the likeliest first."""
    trees = trees if are_trees_competitive(problem) else []
    brute_force = brute_force if is_brute_force_competitive(problem) else []
    if problem.spec.column_count <= LOW_DIMENSION_COLUMNS:
        return [*trees, *brute_force, sklearn_peer]
    return [*brute_force, sklearn_peer, *trees]


def _build_unbalanced_tree(rows: np.ndarray) -> cKDTree:
    """Use SciPy's quickest construction, which is the better choice for a single search."""
    return cKDTree(rows, balanced_tree=False)


def _create_sklearn_index(problem: SearchProblem) -> NearestNeighbors:
    # algorithm="auto" selects a tree up to 15 columns, where faster trees are already timed.
    if is_brute_force_competitive(problem):
        return NearestNeighbors(algorithm="brute")
    return NearestNeighbors(algorithm="kd_tree", n_jobs=threads.get_thread_count())
