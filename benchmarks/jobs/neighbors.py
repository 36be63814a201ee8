"""The NearestNeighbors and KNeighborsTransformer estimators."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn.neighbors
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree

import weuclid as we

from ..data.inputs import InputSpec
from ..harness import threads
from ..harness.definitions import TOLERANCES, WEUCLID, BenchmarkCase, Implementation, Job
from . import search_peers
from .search_problem import Ranking, SearchProblem

# The column count up to which scikit-learn's algorithm="auto" selects a tree.
MAX_SKLEARN_TREE_COLUMNS = 15
# With its construction untimed, a tree is worth timing on low-rank data up to this column count.
MAX_LOW_RANK_TREE_COLUMNS = 200
# With fewer queries in a call, starting cKDTree's threads costs more than they save.
MIN_CKDTREE_THREADED_QUERIES = 256

# Searches a fitted index for queries in the spec's layout.
QueryFunction = Callable[[Any], Ranking]


def create_kneighbors_job(
    spec: InputSpec, query_count: int, row_count: int, *, k: int, separate_calls: bool = False
) -> Job:
    """Return a job that queries fitted indexes. Fitting is not timed.

    With `separate_calls`, each query is a call of its own and the time is their total. The cost
    of one query to a pruning index varies too much for a single query to be representative.
    """

    def build_case() -> BenchmarkCase:
        problem = SearchProblem(spec, query_count, row_count)
        model = we.NearestNeighbors(n_neighbors=k, feature_weights=spec.generate_weight_argument())
        model.fit(problem.data)
        batches = [problem.query_data]
        if separate_calls:
            batches = [spec.apply_layout(query[np.newaxis]) for query in problem.queries]

        def create_implementation(name: str, query: QueryFunction) -> Implementation:
            if separate_calls:
                return Implementation(name, lambda: [*map(query, batches)], _concatenate_rankings)
            return Implementation(name, lambda: query(problem.query_data))

        def create_peers() -> list[Implementation]:
            functions = _fit_peers(problem, k, batch_size=query_count // len(batches))
            return [create_implementation(name, query) for name, query in functions.items()]

        return BenchmarkCase(
            create_implementation(WEUCLID, model.kneighbors),
            create_peers,
            problem.create_ranking_checker(k),
            TOLERANCES[spec.precision],
            problem.operation_counts,
        )

    name = f"NearestNeighbors.kneighbors {spec.format_name(query_count, row_count)} k={k}"
    return Job(f"{name} one-query-per-call" if separate_calls else name, build_case)


def create_transformer_job(spec: InputSpec, query_count: int, row_count: int, *, k: int) -> Job:
    """Return a job that fits and then transforms. Each row of the graph holds k + 1 neighbors."""

    def build_case() -> BenchmarkCase:
        problem = SearchProblem(spec, query_count, row_count)
        weights = spec.generate_weight_argument()
        scale = spec.create_scaler(spec.precision)
        algorithm = "auto" if search_peers.are_trees_competitive(problem) else "brute"

        def run_weuclid() -> Any:
            model = we.KNeighborsTransformer(n_neighbors=k, feature_weights=weights)
            return model.fit(problem.data).transform(problem.query_data)

        def run_sklearn() -> Any:
            rows, queries = problem.convert_inputs(scale)
            model = sklearn.neighbors.KNeighborsTransformer(n_neighbors=k, algorithm=algorithm)
            return model.fit(rows).transform(queries)

        return BenchmarkCase(
            Implementation(WEUCLID, run_weuclid, _get_graph_ranking),
            lambda: [Implementation("scikit-learn", run_sklearn, _get_graph_ranking)],
            problem.create_ranking_checker(k + 1),
            TOLERANCES[spec.precision],
            problem.operation_counts,
        )

    shape = spec.format_name(query_count, row_count)
    return Job(f"KNeighborsTransformer {shape} k={k}", build_case)


def _fit_peers(problem: SearchProblem, k: int, *, batch_size: int) -> dict[str, QueryFunction]:
    """Build each peer's index, and return its query function by the peer's name."""
    spec = problem.spec
    scale_native = spec.create_scaler(spec.precision, order="C")
    scale_float32 = spec.create_scaler("float32", order="C")
    rows = scale_native(problem.data)
    float32_rows = scale_float32(problem.data)

    def wrap_faiss(index: Any) -> QueryFunction:
        return lambda data: search_peers.take_square_roots(*index.search(scale_float32(data), k))

    def fit_sklearn(algorithm: str) -> QueryFunction:
        model = sklearn.neighbors.NearestNeighbors(n_neighbors=k, algorithm=algorithm).fit(rows)
        return lambda data: model.kneighbors(scale_native(data))

    functions = {}
    max_tree_columns = spec.distribution.max_tree_columns
    if spec.distribution.is_low_rank:
        max_tree_columns = MAX_LOW_RANK_TREE_COLUMNS
    if spec.column_count <= min(max_tree_columns, search_peers.MAX_PYKDTREE_COLUMNS):
        pykdtree = KDTree(rows)
        functions["pykdtree"] = lambda data: pykdtree.query(scale_native(data), k=k)
    if spec.column_count <= max_tree_columns:
        tree = cKDTree(rows)
        workers = threads.get_thread_count() if batch_size >= MIN_CKDTREE_THREADED_QUERIES else 1
        functions["cKDTree"] = lambda data: tree.query(scale_native(data), k=k, workers=workers)
    functions["FAISS"] = wrap_faiss(search_peers.build_flat_index(float32_rows))
    if search_peers.is_panorama_applicable(problem):
        functions["FAISS-Panorama"] = wrap_faiss(search_peers.build_panorama_index(float32_rows))
    query_numpy = _fit_numpy(rows, k)
    functions["NumPy"] = lambda data: query_numpy(scale_native(data))
    functions["scikit-learn"] = fit_sklearn("brute")
    if spec.column_count <= MAX_SKLEARN_TREE_COLUMNS:
        functions["sklearn-tree"] = fit_sklearn("kd_tree")
    return functions


def _fit_numpy(rows: np.ndarray, k: int) -> QueryFunction:
    """Return a search with precomputed norms: one matrix-vector product for one query."""
    half_norms = np.vecdot(rows, rows) / 2

    def rank(queries: np.ndarray, rows: np.ndarray) -> Ranking:
        keys = queries @ rows.T
        np.subtract(half_norms, keys, out=keys)
        indices = search_peers.select_smallest(keys, k)
        query_norms = np.vecdot(queries, queries)[:, np.newaxis]
        squares = 2 * np.take_along_axis(keys, indices, 1) + query_norms
        return search_peers.take_square_roots(squares, indices)

    return lambda queries: search_peers.rank_blockwise(rank, rows, queries)


def _concatenate_rankings(rankings: list[Ranking]) -> Ranking:
    distances, indices = zip(*rankings, strict=True)
    return np.concatenate(distances), np.concatenate(indices)


def _get_graph_ranking(graph: Any) -> Ranking:
    return graph.data, graph.indices
