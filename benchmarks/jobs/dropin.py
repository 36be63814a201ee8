"""The replacements for scikit-learn's metrics and its supervised neighbor estimators."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import sklearn.metrics.pairwise
import sklearn.neighbors

import weuclid as we

from ..data.inputs import InputSpec
from ..harness import reference
from ..harness.definitions import WEUCLID, BenchmarkCase, Implementation, Job
from .matrices import create_matrix_checker
from .pairs import create_paired_checker
from .search_problem import SearchProblem

# The baseline of a wrapper in weuclid.metrics: a call to the function that it wraps.
UNWRAPPED = "unwrapped"
CLASS_COUNT = 3
SILHOUETTE_SAMPLE_ROWS = 64


def create_silhouette_job(spec: InputSpec, row_count: int, *, cluster_count: int) -> Job:
    """Return a silhouette_samples job on the labels of a k-means clustering."""

    def build_case() -> BenchmarkCase:
        (values,) = spec.generate_arrays(row_count)
        weights = spec.generate_weights_or_ones()
        model = we.KMeans(cluster_count, feature_weights=weights, random_state=0)
        labels = model.fit_predict(values)
        silhouette_samples = _get_metric_function("silhouette_samples")
        scale = spec.create_scaler(spec.precision)
        indices = reference.sample_indices(row_count, SILHOUETTE_SAMPLE_ROWS)
        expected = _compute_silhouettes(values, labels, weights, indices)

        def run_sklearn() -> np.ndarray:
            return sklearn.metrics.silhouette_samples(scale(values), labels)

        return BenchmarkCase(
            Implementation(WEUCLID, lambda: silhouette_samples(values, labels, w=weights)),
            lambda: [Implementation("scikit-learn", run_sklearn)],
            # A silhouette is a relative difference of distances, so its error is absolute.
            lambda silhouettes: float(np.abs(silhouettes[indices] - expected).max()),
        )

    return Job(f"silhouette_samples {spec.format_name(row_count)} k={cluster_count}", build_case)


def create_supervised_job(
    spec: InputSpec, query_count: int, row_count: int, *, k: int, estimator_name: str
) -> Job:
    """Return a job that fits KNeighborsClassifier or KNeighborsRegressor and then predicts."""

    def build_case() -> BenchmarkCase:
        problem = SearchProblem(spec, query_count, row_count)
        # Targets are positive, so that the relative error of a prediction is finite.
        targets = np.random.default_rng(spec.seed).integers(1, CLASS_COUNT + 1, row_count)
        neighbor_targets = targets[np.argpartition(problem.sample_distances, k - 1)[:, :k]]
        if estimator_name == "KNeighborsClassifier":
            expected = np.array([np.bincount(votes).argmax() for votes in neighbor_targets])
        else:
            expected = neighbor_targets.mean(axis=1)
        scale = spec.create_scaler(spec.precision)

        def run_weuclid() -> np.ndarray:
            model = getattr(we, estimator_name)(n_neighbors=k, feature_weights=problem.weights)
            return model.fit(problem.data, targets).predict(problem.query_data)

        def run_sklearn() -> np.ndarray:
            rows, queries = problem.convert_inputs(scale)
            model = getattr(sklearn.neighbors, estimator_name)(n_neighbors=k)
            return model.fit(rows, targets).predict(queries)

        return BenchmarkCase(
            Implementation(WEUCLID, run_weuclid),
            lambda: [Implementation("scikit-learn", run_sklearn)],
            lambda output: reference.compute_max_error(output[problem.sample_indices], expected),
        )

    return Job(f"{estimator_name} {spec.format_name(query_count, row_count)} k={k}", build_case)


def create_matrix_wrapper_job(spec: InputSpec, *row_counts: int, function_name: str) -> Job:
    """Return a job for a function of weuclid.metrics that wraps cdist."""

    def build_case() -> BenchmarkCase:
        a, b = spec.generate_arrays(*row_counts)
        options = {"w": spec.generate_weights()} | spec.missing_options
        return BenchmarkCase(
            *_create_wrapper_implementations(
                spec, function_name, (a, b), lambda: we.cdist(a, b, **options)
            ),
            create_matrix_checker(spec, [a, b]),
        )

    return Job(f"{function_name} {spec.format_name(*row_counts)}", build_case)


def create_paired_wrapper_job(spec: InputSpec, row_count: int) -> Job:
    """Return a job for paired_distances, which wraps euclidean."""

    def build_case() -> BenchmarkCase:
        a, b = spec.generate_arrays(row_count, row_count)
        weights = spec.generate_weights()
        return BenchmarkCase(
            *_create_wrapper_implementations(
                spec, "paired_distances", (a, b), lambda: we.euclidean(a, b, weights)
            ),
            create_paired_checker(a, b, spec.generate_weights_or_ones()),
        )

    return Job(f"paired_distances {spec.format_name(row_count)}", build_case)


def create_argmin_wrapper_job(
    spec: InputSpec, query_count: int, row_count: int, *, function_name: str
) -> Job:
    """Return a job for a function of weuclid.metrics that wraps nearest."""

    def build_case() -> BenchmarkCase:
        problem = SearchProblem(spec, query_count, row_count)
        compute_ranking_error = problem.create_ranking_checker(1)

        def compute_error(output: Any) -> float:
            if function_name == "pairwise_distances_argmin_min":
                indices, distances = output
            else:
                indices = output
                neighbors = problem.rows[indices]
                distances = reference.compute_distances(problem.queries, neighbors, problem.weights)
            return compute_ranking_error((distances, indices))

        return BenchmarkCase(
            *_create_wrapper_implementations(
                spec,
                function_name,
                (problem.queries, problem.rows),
                lambda: we.nearest(problem.rows, problem.queries, **problem.options),
            ),
            compute_error,
        )

    return Job(f"{function_name} {spec.format_name(query_count, row_count)}", build_case)


def _create_wrapper_implementations(
    spec: InputSpec,
    function_name: str,
    arrays: tuple[np.ndarray, np.ndarray],
    call_unwrapped: Callable[[], Any],
) -> tuple[Implementation, Callable[[], list[Implementation]]]:
    """Return the `weuclid` and `create_peers` fields of a wrapper's BenchmarkCase."""
    wrapper = _get_metric_function(function_name)
    sklearn_function = getattr(sklearn.metrics.pairwise, function_name)
    weights = spec.generate_weights()
    scale = spec.create_scaler(spec.precision)
    peers = [
        Implementation("scikit-learn", lambda: sklearn_function(*map(scale, arrays))),
        Implementation(UNWRAPPED, call_unwrapped, is_baseline=True),
    ]
    return Implementation(WEUCLID, lambda: wrapper(*arrays, w=weights)), lambda: peers


def _get_metric_function(name: str) -> Callable[..., Any]:
    # Imported on use, so that the other suites also run against releases without this module.
    return getattr(import_module("weuclid.metrics"), name)


def _compute_silhouettes(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    """Return the silhouettes of the rows at `indices`. Every cluster needs at least two rows."""
    distances = reference.compute_distance_matrix(values[indices], values, weights)
    is_member = labels[:, np.newaxis] == np.unique(labels)
    is_own_cluster = is_member[indices]
    means = distances.astype(np.longdouble) @ is_member / (is_member.sum(axis=0) - is_own_cluster)
    own_means = means[is_own_cluster]
    nearest_means = np.where(is_own_cluster, np.inf, means).min(axis=1)
    return (nearest_means - own_means) / np.maximum(own_means, nearest_means)
