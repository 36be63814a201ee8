"""KMeans: fitting from fixed initial centers, fitting with k-means++, and predicting."""

from dataclasses import replace
from typing import Any

import faiss
import numpy as np
import sklearn.cluster
from superkmeans import SuperKMeans

import weuclid as we

from ..data.inputs import InputSpec
from ..harness import reference, threads
from ..harness.definitions import (
    TOLERANCES,
    WEUCLID,
    BenchmarkCase,
    Implementation,
    Job,
    OperationCounts,
)

# SuperKMeans is designed for wide rows, but its random rotation takes seconds beyond this range.
SUPERKMEANS_COLUMN_RANGE = range(32, 1025)

Clustering = tuple[np.ndarray, np.ndarray]  # centers in the units of the input, labels


class ClusteringProblem:
    """The rows to cluster, the initial centers, and the check of a clustering."""

    def __init__(self, spec: InputSpec, row_count: int, cluster_count: int) -> None:
        self.spec = spec
        self.cluster_count = cluster_count
        (self.values,) = spec.generate_arrays(row_count)
        self.data = spec.apply_layout(self.values)
        self.weight_argument = spec.generate_weight_argument()
        self.weights = spec.generate_weights_or_ones()
        self.root_weights = np.sqrt(self.weights)
        self.scale = spec.create_scaler(spec.precision, order="C")
        center_indices = reference.sample_indices(row_count, cluster_count)
        self.initial_centers = self.values[center_indices].astype(np.float64)
        self.scaled_centers = (self.initial_centers * self.root_weights).astype(spec.precision)
        max_sample_rows = reference.MAX_SAMPLE_ELEMENTS // (cluster_count * spec.column_count)
        self.sample_indices = reference.sample_indices(row_count, max_sample_rows)

    def fit_weuclid(self, **options: Any) -> Any:
        model = we.KMeans(self.cluster_count, feature_weights=self.weight_argument, **options)
        return model.fit(self.data)

    def fit_sklearn(self, **options: Any) -> Any:
        # Weighting has already made a copy, which scikit-learn may center in place.
        needs_copy = self.weight_argument is None
        model = sklearn.cluster.KMeans(self.cluster_count, copy_x=needs_copy, **options)
        return model.fit(self.scale(self.data))

    def unscale_centers(self, centers: np.ndarray) -> np.ndarray:
        """Convert a peer's centers to the units of the input."""
        return centers / np.where(self.root_weights > 0, self.root_weights, 1)

    def get_sklearn_clustering(self, model: Any) -> Clustering:
        return self.unscale_centers(model.cluster_centers_), model.labels_

    def compute_sample_distances(self, centers: np.ndarray) -> np.ndarray:
        """Return the distances from the sampled rows to `centers`."""
        rows = self.values[self.sample_indices, np.newaxis]
        return reference.compute_distances(rows, centers, self.weights)

    def compute_sample_inertia(self, clustering: Clustering) -> float:
        return float(np.square(self.compute_sample_distances(clustering[0]).min(axis=1)).sum())

    def compute_assignment_error(self, clustering: Clustering) -> float:
        """Return the relative excess of the assigned center's distance over the nearest one's."""
        centers, labels = clustering
        distances = self.compute_sample_distances(centers)
        actual = distances[np.arange(len(distances)), np.asarray(labels)[self.sample_indices]]
        return reference.compute_max_error(actual, distances.min(axis=1))

    def create_case(
        self, weuclid: Implementation, peers: list[Implementation], pass_count: int | None
    ) -> BenchmarkCase:
        """`pass_count` is the number of assignment passes, or None if it varies by library."""
        counts = None
        if pass_count:
            multiply_add_count = pass_count * self.values.size * self.cluster_count
            counts = OperationCounts(multiply_add_count, pass_count * self.values.nbytes, "float32")
        tolerance = TOLERANCES[self.spec.precision]
        return BenchmarkCase(
            weuclid, lambda: peers, self.compute_assignment_error, tolerance, counts
        )


def create_fixed_init_job(
    spec: InputSpec,
    row_count: int,
    cluster_count: int,
    *,
    iteration_count: int,
    check_inertia: bool = False,
) -> Job:
    """Return a job that runs `iteration_count` iterations from fixed initial centers.

    With `check_inertia`, the inertia must also equal that of scikit-learn's Lloyd iterations,
    which holds only in float64 and without ties or empty clusters.
    """

    def build_case() -> BenchmarkCase:
        problem = ClusteringProblem(spec, row_count, cluster_count)
        options = {"n_init": 1, "max_iter": iteration_count, "tol": 0}

        def create_sklearn_peer(name: str, algorithm: str) -> Implementation:
            return Implementation(
                name,
                lambda: problem.fit_sklearn(
                    init=problem.scaled_centers, algorithm=algorithm, **options
                ),
                problem.get_sklearn_clustering,
            )

        weuclid = Implementation(
            WEUCLID,
            lambda: problem.fit_weuclid(init=problem.initial_centers, **options),
            _get_clustering,
        )
        lloyd = create_sklearn_peer("scikit-learn", "lloyd")
        peers = [lloyd, _create_faiss_peer(problem, iteration_count)]
        if spec.column_count in SUPERKMEANS_COLUMN_RANGE:
            peers.append(_create_superkmeans_peer(problem, iteration_count))
        peers.append(create_sklearn_peer("sklearn-Elkan", "elkan"))
        case = problem.create_case(weuclid, peers, pass_count=iteration_count)
        if not check_inertia:
            return case

        expected_inertia = problem.compute_sample_inertia(lloyd.normalize(lloyd.call()))

        def compute_error(clustering: Clustering) -> float:
            inertia = problem.compute_sample_inertia(clustering)
            inertia_error = reference.compute_max_error(inertia, expected_inertia)
            return max(problem.compute_assignment_error(clustering), inertia_error)

        return replace(case, compute_error=compute_error)

    shape = spec.format_name(row_count)
    return Job(f"KMeans.fit {shape} k={cluster_count} iterations={iteration_count}", build_case)


def create_default_fit_job(spec: InputSpec, row_count: int, cluster_count: int) -> Job:
    """Return a job in which each library runs k-means++, so iteration counts may differ."""

    def build_case() -> BenchmarkCase:
        problem = ClusteringProblem(spec, row_count, cluster_count)
        weuclid = Implementation(
            WEUCLID, lambda: problem.fit_weuclid(random_state=0), _get_clustering
        )
        peer = Implementation(
            "scikit-learn",
            lambda: problem.fit_sklearn(random_state=0),
            problem.get_sklearn_clustering,
        )
        return problem.create_case(weuclid, [peer], pass_count=None)

    return Job(f"KMeans.fit {spec.format_name(row_count)} k={cluster_count} seeded", build_case)


def create_predict_job(spec: InputSpec, row_count: int, cluster_count: int) -> Job:
    """Return a job that assigns rows to the centers of a fitted model."""

    def build_case() -> BenchmarkCase:
        problem = ClusteringProblem(spec, row_count, cluster_count)
        model = problem.fit_weuclid(init=problem.initial_centers, n_init=1, max_iter=1)
        peer_model = problem.fit_sklearn(init=problem.scaled_centers, n_init=1, max_iter=1)
        weuclid = Implementation(
            WEUCLID,
            lambda: model.predict(problem.data),
            lambda labels: (model.cluster_centers_, labels),
        )
        peer = Implementation(
            "scikit-learn",
            lambda: peer_model.predict(problem.scale(problem.data)),
            lambda labels: (problem.unscale_centers(peer_model.cluster_centers_), labels),
        )
        return problem.create_case(weuclid, [peer], pass_count=1)

    return Job(f"KMeans.predict {spec.format_name(row_count)} k={cluster_count}", build_case)


def _create_faiss_peer(problem: ClusteringProblem, iteration_count: int) -> Implementation:
    """Return FAISS, trained on all rows. Its final assignment is not timed."""
    scale = problem.spec.create_scaler("float32", order="C")

    def train_model() -> faiss.Kmeans:
        model = faiss.Kmeans(
            problem.spec.column_count,
            problem.cluster_count,
            niter=iteration_count,
            min_points_per_centroid=1,
            max_points_per_centroid=len(problem.values),
        )
        model.train(scale(problem.data), init_centroids=problem.scaled_centers.astype(np.float32))
        return model

    def assign_rows(model: faiss.Kmeans) -> Clustering:
        return problem.unscale_centers(model.centroids), model.assign(scale(problem.data))[1]

    return Implementation("FAISS", train_model, assign_rows)


def _create_superkmeans_peer(problem: ClusteringProblem, iteration_count: int) -> Implementation:
    """Return SuperKMeans on all rows, without its approximate pruning or early termination.

    It takes no initial centers, and samples its own. Its final assignment is not timed.
    """
    scale = problem.spec.create_scaler("float32", order="C")

    def train_model() -> tuple[SuperKMeans, np.ndarray]:
        model = SuperKMeans(
            problem.cluster_count,
            problem.spec.column_count,
            hierarchical=False,
            iters=iteration_count,
            sampling_fraction=1.0,
            max_points_per_cluster=len(problem.values),
            n_threads=threads.get_thread_count(),
            use_blas_only=True,
            early_termination=False,
        )
        return model, model.train(scale(problem.data))

    def assign_rows(output: tuple[SuperKMeans, np.ndarray]) -> Clustering:
        model, centers = output
        return problem.unscale_centers(centers), model.assign(scale(problem.data), centers)

    return Implementation("SuperKMeans", train_model, assign_rows)


def _get_clustering(model: Any) -> Clustering:
    return model.cluster_centers_, model.labels_
