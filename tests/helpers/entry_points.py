"""Adapters that give each public entry point the signature (A, B, **options) -> matrix.

The matrix has shape (len(A), len(B)). The KMeans adapter requires B to have one row.
"""

import numpy as np
import pytest

import weuclid as we


def _adapt_top_k_search(search):
    def entry_point(A, B, **options):
        distances, indices = search(B, A, k=len(B), **options)
        return np.take_along_axis(distances, np.argsort(indices, axis=1), axis=1)

    return entry_point


def _call_within(A, B, **options):
    matches = we.within(B, A, radius=np.inf, **options)
    out = np.full((len(A), len(B)), np.nan)
    out[matches.queries, matches.indices] = matches.distances
    return out


def _call_pdist(A, B, **options):
    n = len(A) + len(B)
    stack = np.ma.concatenate if np.ma.isMA(A) or np.ma.isMA(B) else np.concatenate
    out = np.zeros((n, n))
    out[np.triu_indices(n, 1)] = we.pdist(stack([A, B]), **options)
    return out[: len(A), len(A) :]


def _call_euclidean(A, B, **options):
    return np.array([[we.euclidean(a, b, **options) for b in B] for a in A])


def _call_broadcast_euclidean(A, B, **options):
    return np.array([we.euclidean(B, a, **options) for a in A])


def _call_sqeuclidean(A, B, **options):
    return np.sqrt([[we.sqeuclidean(a, b, **options) for b in B] for a in A])


def _call_distance_to(A, B, **options):
    return np.array([we.distance_to(B, a, **options) for a in A])


def _call_contributions(A, B, **options):
    return np.sqrt([we.contributions(B, a, **options).sum(1) for a in A])


TABLE_ENTRY_POINTS = {
    "distance_to": _call_distance_to,
    "contributions": _call_contributions,
    "nearest": _adapt_top_k_search(we.nearest),
    "farthest": _adapt_top_k_search(we.farthest),
    "within": _call_within,
}
SKIP_ENTRY_POINTS = {"cdist": we.cdist, "pdist": _call_pdist, **TABLE_ENTRY_POINTS}
ENTRY_POINTS = {
    "euclidean": _call_euclidean,
    "broadcast_euclidean": _call_broadcast_euclidean,
    "sqeuclidean": _call_sqeuclidean,
    **SKIP_ENTRY_POINTS,
}
UNSQUARED_ENTRY_POINTS = {
    k: v for k, v in ENTRY_POINTS.items() if k not in ("sqeuclidean", "contributions")
}


def create_estimator(name, **parameters):
    pytest.importorskip("sklearn")
    return getattr(we, name)(**parameters)


def _call_nearest_neighbors(A, B, w=None, **options):
    model = create_estimator("NearestNeighbors", n_neighbors=len(B), feature_weights=w, **options)
    distances, indices = model.fit(B).kneighbors(A)
    return np.take_along_axis(distances, np.argsort(indices, axis=1), axis=1)


def _call_kmeans(A, B, w=None, **options):
    model = create_estimator("KMeans", n_clusters=1, feature_weights=w, **options)
    return model.fit(B).transform(A)


ESTIMATOR_ENTRY_POINTS = {"NearestNeighbors": _call_nearest_neighbors, "KMeans": _call_kmeans}


def parametrize_entry_points(entry_points):
    """Return a mark that runs a test once per item of `entry_points`, a dict by name."""
    return pytest.mark.parametrize("entry_point", entry_points.values(), ids=entry_points)
