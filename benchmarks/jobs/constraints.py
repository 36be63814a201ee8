"""Constrained searches: within groups, under a mask, with per-call weights, and one-to-one."""

import math

import numpy as np
from pykdtree.kdtree import KDTree

import weuclid as we

from ..data.inputs import InputSpec
from ..harness import reference
from ..harness.definitions import WEUCLID, BenchmarkCase, Implementation, Job
from .search_peers import select_smallest, take_square_roots
from .search_problem import Ranking, SearchProblem


def create_grouped_job(
    spec: InputSpec, query_count: int, row_count: int, *, k: int, group_count: int
) -> Job:
    """Return a job in which each query searches only the rows of its own group."""

    def build_case() -> BenchmarkCase:
        problem = SearchProblem(spec, query_count, row_count)
        rng = np.random.default_rng(spec.seed)
        labels = rng.integers(group_count, size=row_count)
        query_labels = rng.integers(group_count, size=query_count)
        options = problem.options | {"k": k, "by": labels, "query_by": query_labels}
        scale = spec.create_scaler(spec.precision, order="C")

        def split_by_group(group_indices: np.ndarray) -> list[np.ndarray]:
            offsets = np.bincount(group_indices, minlength=group_count).cumsum()
            return np.split(np.argsort(group_indices), offsets[:-1])

        def run_pykdtree() -> Ranking:
            rows, queries = problem.convert_inputs(scale)
            distances = np.full((query_count, k), np.nan)
            indices = np.full((query_count, k), -1)
            groups = zip(split_by_group(labels), split_by_group(query_labels), strict=True)
            for row_indices, query_indices in groups:
                count = min(k, len(row_indices))
                if count and len(query_indices):
                    tree = KDTree(rows[row_indices])
                    group_distances, group_indices = tree.query(queries[query_indices], k=count)
                    distances[query_indices, :count] = group_distances.reshape(-1, count)
                    indices[query_indices, :count] = row_indices[group_indices].reshape(-1, count)
            return distances, indices

        is_eligible = query_labels[problem.sample_indices, np.newaxis] == labels
        return BenchmarkCase(
            Implementation(
                WEUCLID, lambda: we.nearest(problem.data, problem.query_data, **options)
            ),
            lambda: [Implementation("pykdtree", run_pykdtree)],
            problem.create_ranking_checker(k, is_eligible=is_eligible),
        )

    shape = spec.format_name(query_count, row_count)
    return Job(f"nearest {shape} k={k} groups={group_count}", build_case)


def create_masked_job(
    spec: InputSpec, query_count: int, row_count: int, *, k: int, eligible_fraction: float
) -> Job:
    """Return a job with `where=`. Its baseline is the same search without the mask."""

    def build_case() -> BenchmarkCase:
        problem = SearchProblem(spec, query_count, row_count)
        mask = np.random.default_rng([spec.seed, 2]).random(row_count) < eligible_fraction

        def search(**options: np.ndarray) -> Ranking:
            return we.nearest(problem.data, problem.query_data, k=k, **problem.options, **options)

        return BenchmarkCase(
            Implementation(WEUCLID, lambda: search(where=mask)),
            lambda: [Implementation("unmasked", search, is_baseline=True)],
            problem.create_ranking_checker(k, is_eligible=mask),
        )

    shape = spec.format_name(query_count, row_count)
    return Job(f"nearest {shape} k={k} where={eligible_fraction:.0%}", build_case)


def create_reweighted_job(spec: InputSpec, row_count: int, *, k: int) -> Job:
    """Return a job with one weighted query to an index that was fitted without weights."""

    def build_case() -> BenchmarkCase:
        problem = SearchProblem(spec, 1, row_count)
        model = we.NearestNeighbors(n_neighbors=k).fit(problem.data)
        squared_rows = np.square(problem.rows)
        weights = problem.weights.astype(spec.precision)
        (query,) = problem.queries

        def run_numpy() -> Ranking:
            weighted_query = weights * query
            keys = squared_rows @ weights - problem.rows @ (2 * weighted_query)
            indices = select_smallest(keys[np.newaxis], k)
            return take_square_roots(keys[indices] + weighted_query @ query, indices)

        return BenchmarkCase(
            Implementation(
                WEUCLID,
                lambda: model.kneighbors(problem.query_data, feature_weights=problem.weights),
            ),
            lambda: [Implementation("NumPy", run_numpy)],
            problem.create_ranking_checker(k),
        )

    shape = spec.format_name(1, row_count)
    return Job(f"NearestNeighbors.kneighbors {shape} k={k} new-weights", build_case)


def create_matching_job(spec: InputSpec, query_count: int, row_count: int) -> Job:
    """Return a job with `replace=False`. Its baseline is the same search with replacement."""

    def build_case() -> BenchmarkCase:
        problem = SearchProblem(spec, query_count, row_count)

        def search(**options: bool) -> Ranking:
            return we.nearest(problem.data, problem.query_data, **problem.options, **options)

        return BenchmarkCase(
            Implementation(WEUCLID, lambda: search(replace=False)),
            lambda: [Implementation("unconstrained", search, is_baseline=True)],
            lambda ranking: _compute_matching_error(problem, ranking),
        )

    return Job(f"nearest {spec.format_name(query_count, row_count)} replace=False", build_case)


def _compute_matching_error(problem: SearchProblem, ranking: Ranking) -> float:
    """Return the error of a greedy matching with k=1 and at least as many rows as queries.

    Such a matching has no blocking pair: a query and a row that are closer to each other than
    either is to its own match. A blocking pair's error is its relative margin.
    """
    distances, indices = (np.ravel(array) for array in ranking)
    if indices.min() < 0 or len(np.unique(indices)) < len(indices):
        return math.inf
    expected = reference.compute_distances(problem.queries, problem.rows[indices], problem.weights)
    row_match_distances = np.full(len(problem.rows), np.inf)
    row_match_distances[indices] = distances
    thresholds = np.minimum(distances[problem.sample_indices, np.newaxis], row_match_distances)
    is_blocking = problem.sample_distances < thresholds
    return max(
        reference.compute_max_error(distances, expected),
        reference.compute_max_error(problem.sample_distances[is_blocking], thresholds[is_blocking]),
    )
