"""Cancellation, overflow, ties and other edge cases, through each applicable entry point."""

import os
import signal

import numpy as np
import pytest

import weuclid as we
from tests.helpers.assertions import assert_close, assert_same
from tests.helpers.entry_points import (
    ENTRY_POINTS,
    ESTIMATOR_ENTRY_POINTS,
    SKIP_ENTRY_POINTS,
    UNSQUARED_ENTRY_POINTS,
    create_estimator,
    parametrize_entry_points,
)

pytestmark = pytest.mark.usefixtures("simd")


@pytest.fixture(params=["nearest", "within", "NearestNeighbors"])
def find_neighbors(request):
    """Return a function that finds the k nearest rows of each query, as lists."""

    def find_indices(data, queries=None, k=1, w=None):
        if request.param == "nearest":
            return we.nearest(data, queries, k=k, w=w).indices.tolist()
        if request.param == "within":
            matches = we.within(data, queries, radius=1000, w=w)
            return [
                matches.indices[matches.queries == q][:k].tolist()
                for q in np.unique(matches.queries)
            ]
        model = create_estimator("NearestNeighbors", n_neighbors=k, feature_weights=w).fit(data)
        return model.kneighbors(queries, return_distance=False).tolist()

    return find_indices


@parametrize_entry_points(ENTRY_POINTS | ESTIMATOR_ENTRY_POINTS)
def test_cancellation(entry_point):
    assert entry_point([[1.7e9, 0]], [[1.7e9 + 3, 4]]) == 5


@pytest.mark.parametrize("d", [2, 20, 300])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_cancellation_inside_large_matrices(rng, d, offset):
    X = offset + 1000 * rng.random((600, d))
    X[123] = X[456] = 0
    X[123, :2], X[456, :2] = [1.7e9, 0], [1.7e9 + 3, 4]
    assert we.cdist(X[:300], X[300:])[123, 156] == 5
    assert we.pdist(X)[123 * 600 - 123 * 124 // 2 + 456 - 124] == 5
    assert we.euclidean(X, X[123])[456] == we.distance_to(X, X[123])[456] == 5
    distances, indices = we.nearest(X)
    assert (distances[123, 0], indices[123, 0]) == (5, 456)
    matches = we.within(X, radius=5)
    assert matches.indices[matches.queries == 123].tolist() == [456]


@pytest.mark.parametrize("n", [25, 26_000])
def test_result_is_independent_of_batch_size(rng, n):
    X = (1000 * rng.random((n, 2))).astype(np.float32)
    X[3], X[-1] = [30000, 0], [30003, 4]
    for dtype in [np.float64, np.float32]:
        assert we.cdist(X[:25], X, dtype=dtype)[3, -1] == 5
        assert we.cdist(X, X[:25], dtype=dtype)[-1, 3] == 5
    assert we.euclidean(X, X[3])[-1] == we.distance_to(X, X[3])[-1] == 5
    assert we.nearest(X).distances[3, 0] == 5
    assert we.within(X, X[:25], radius=5).distances.max() == 5


def test_search_with_large_offset(find_neighbors):
    rows = 1.7e9 + np.array([[3], [1], [9]])
    assert find_neighbors(rows, [[1.7e9]]) == [[1]]
    assert we.farthest(rows, [[1.7e9]], k=3).indices.tolist() == [[2, 0, 1]]


@parametrize_entry_points(ENTRY_POINTS)
def test_diagonal_and_symmetry(entry_point):
    X = (0.7 + 0.1 * np.arange(90)).reshape(30, 3)
    D = entry_point(X, X)
    assert not D.diagonal().any()
    assert_same(D, D.T)


@parametrize_entry_points(UNSQUARED_ENTRY_POINTS | ESTIMATOR_ENTRY_POINTS)
@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_overflow_and_underflow(entry_point, unit):
    assert_close(entry_point([[3 * unit, 4 * unit]], [[0.0, 0.0]]), [[5 * unit]])


@parametrize_entry_points(ENTRY_POINTS | ESTIMATOR_ENTRY_POINTS)
def test_integers_do_not_wrap(entry_point):
    a, b = np.array([[[10, 200]], [[13, 204]]], np.uint8)
    assert entry_point(a, b) == entry_point(b, a) == 5


@parametrize_entry_points(ENTRY_POINTS | ESTIMATOR_ENTRY_POINTS)
def test_a_weight_is_not_squared(entry_point):
    assert entry_point([[0, 0]], [[1, 2]], w=[9, 4]) == 5


@parametrize_entry_points(ENTRY_POINTS | ESTIMATOR_ENTRY_POINTS)
@pytest.mark.parametrize(
    ("w", "message"),
    [([1, -1], "non-negative"), ([1, np.nan], "finite"), ([4], "each of the 2 columns")],
    ids=["negative", "nan", "short"],
)
def test_invalid_weights_raise(entry_point, w, message):
    with pytest.raises(ValueError, match=message):
        entry_point([[0, 0]], [[1, 2]], w=w)


@parametrize_entry_points(ENTRY_POINTS | ESTIMATOR_ENTRY_POINTS)
def test_column_mask(entry_point):
    assert entry_point([[0, np.nan]], [[3, 4]], w=[1, 0]) == 3
    assert entry_point([[3, 4]], [[0, np.nan]], w=[1, 0]) == 3


@parametrize_entry_points(SKIP_ENTRY_POINTS | ESTIMATOR_ENTRY_POINTS)
def test_missing_values(entry_point):
    distance = entry_point([[1, np.nan, 2]], [[4, 7, 6]], w=[1, 2, 1], missing="skip")
    assert_close(distance, [[np.sqrt(50)]])


def test_columns_are_matched_by_name():
    pd = pytest.importorskip("pandas")
    a, b = pd.DataFrame({"h": [1], "m": [5]}), pd.DataFrame({"m": [5], "h": [1]})
    for name in ["cdist", "nearest", "farthest", "within"]:
        assert ENTRY_POINTS[name](a, b) == 0
    assert we.euclidean(a.iloc[0], b.iloc[0]) == we.sqeuclidean(a.iloc[0], b.iloc[0]) == 0
    assert we.seuclidean(a.iloc[0], b.iloc[0], [1, 1]) == 0
    assert we.distance_to(a, b).tolist() == [0]
    assert we.contributions(a, b).to_numpy().tolist() == [[0, 0]]
    for entry_point in ESTIMATOR_ENTRY_POINTS.values():
        assert entry_point(a, b) == 0


def test_search_applies_weights(find_neighbors):
    assert find_neighbors([[2, 0], [0, 3]], [[0, 0]], w=[9, 1]) == [[1]]
    assert we.farthest([[2, 0], [0, 3]], [0, 0], w=[9, 1]).indices.tolist() == [[0]]


def test_ties_select_the_lower_index(find_neighbors):
    rows = [[1, 0], [0, 1], [-1, 0], [0, -1], [0.5, 0]]
    assert find_neighbors(rows, [[0, 0]], k=3) == [[4, 0, 1]]
    assert we.farthest(rows, [0, 0], k=3).indices.tolist() == [[0, 1, 2]]


def test_self_is_excluded_among_duplicates(find_neighbors):
    rows = [[1, 1], [1, 1], [4, 5]]
    assert find_neighbors(rows) == [[1], [0], [0]]
    assert we.farthest(rows, k=2).indices.tolist() == [[2, 1], [2, 0], [0, 1]]


def test_kmeans_applies_feature_weights():
    model = create_estimator(
        "KMeans", n_clusters=2, feature_weights=[400, 1], n_init=10, random_state=0
    )
    model.fit([[0, 0], [0, 10], [1, 0], [1, 10]])
    assert sorted(model.cluster_centers_.tolist()) == [[0, 5], [1, 5]]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_no_hang_after_fork(rng, set_num_threads):
    set_num_threads(2)
    X = rng.random((20_000, 16))

    def compute_results():
        return we.cdist(X[:50], X), we.distance_to(X), we.nearest(X, X[:50], k=3).indices

    expected = compute_results()
    child_pid = os.fork()
    if child_pid == 0:
        exit_status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)
            exit_status = 0 if all(map(np.array_equal, compute_results(), expected)) else 2
        finally:
            os._exit(exit_status)
    assert os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]) == 0
    assert all(map(np.array_equal, compute_results(), expected))
