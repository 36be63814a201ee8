"""The Dask benchmark's jobs as users write them, with SciPy or scikit-learn on each block."""

from importlib.util import find_spec

import dask
import dask.array as da
import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_argmin
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import NearestNeighbors


def search_sklearn(data: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    return NearestNeighbors(n_neighbors=k).fit(data).kneighbors(queries)


def search_ckdtree(data: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    return cKDTree(data).query(queries, k)


MATRIX_FUNCTIONS = {"SciPy": cdist, "scikit-learn": euclidean_distances}
SEARCH_FUNCTIONS = {"cKDTree": search_ckdtree, "scikit-learn": search_sklearn}


def build_distance_matrix(
    peer_name: str, XA: da.Array, XB: da.Array, weights: np.ndarray
) -> da.Array:
    """Return the lazy distance matrix of two arrays that each have one chunk of columns."""
    root_weights = np.sqrt(weights)
    compute_matrix = MATRIX_FUNCTIONS[peer_name]
    return da.blockwise(
        lambda a, b: compute_matrix(a[0] * root_weights, b[0] * root_weights),
        *("ij", XA, "ic", XB, "jc"),
        meta=np.empty((0, 0)),
    )


def compute_nearest_indices(
    peer_name: str, data: da.Array, queries: np.ndarray, k: int, weights: np.ndarray
) -> np.ndarray:
    """Search each block of `data`, merge the results and return the (queries, k) row indices."""
    root_weights = np.sqrt(weights)
    search = SEARCH_FUNCTIONS[peer_name]

    def search_block(block: np.ndarray, block_info: dict | None = None) -> np.ndarray:
        distances, indices = search(block * root_weights, queries * root_weights, k)
        row_offset = block_info[0]["array-location"][0][0]
        return np.hstack([distances, indices + row_offset])

    candidates = data.map_blocks(search_block, chunks=(len(queries), 2 * k), meta=np.empty((0, 0)))
    distances, indices = np.split(candidates.compute().reshape(-1, len(queries), 2 * k), 2, axis=2)
    order = np.argsort(np.hstack(distances), axis=1, kind="stable")[:, :k]
    return np.take_along_axis(np.hstack(indices), order, 1).astype(np.intp)


def fit_dask_ml(data: da.Array, centers: np.ndarray, iteration_count: int) -> np.ndarray:
    """Return the centers after `iteration_count` iterations of dask-ml's KMeans."""
    from dask_ml.cluster import KMeans

    model = KMeans(len(centers), init=centers, max_iter=iteration_count, tol=0)
    return model.fit(data).cluster_centers_


def fit_sklearn_blocks(data: da.Array, centers: np.ndarray, iteration_count: int) -> np.ndarray:
    """Return the centers after Lloyd's iterations that label each block with scikit-learn."""

    def sum_clusters(block: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels = pairwise_distances_argmin(block, centers)
        entries = np.ones(len(block)), (labels, np.arange(len(block)))
        membership = csr_array(entries, (len(centers), len(block)))
        return membership @ block, np.bincount(labels, minlength=len(centers))

    blocks = data.to_delayed().ravel()
    for _ in range(iteration_count):
        parts = dask.compute(*(dask.delayed(sum_clusters)(block, centers) for block in blocks))
        sums, counts = map(sum, zip(*parts, strict=True))
        centers = sums / counts[:, np.newaxis]
    return centers


KMEANS_FUNCTIONS = (
    {"dask-ml": fit_dask_ml} if find_spec("dask_ml") else {"scikit-learn": fit_sklearn_blocks}
)
