"""The pairwise functions of weuclid.metrics."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close
from tests.helpers.processes import run_python_code
from weuclid import metrics

WEIGHTS = np.array([4.0, 0.0, 0.5, 1.0])


@pytest.fixture
def X(rng):
    return rng.normal(size=(30, 4))


@pytest.fixture
def Y(rng):
    return 1 + rng.normal(size=(30, 4))


def get_sklearn_function(name):
    module = "sklearn.metrics" if name.startswith("silhouette") else "sklearn.metrics.pairwise"
    return getattr(pytest.importorskip(module), name)


@pytest.mark.parametrize("name", metrics.__all__)
def test_signature_extends_that_of_sklearn(name):
    actual = inspect.signature(getattr(metrics, name)).parameters
    expected = inspect.signature(get_sklearn_function(name)).parameters
    for key in expected.keys() - {"force_all_finite"}:
        assert actual[key].kind == expected[key].kind
        assert expected[key].default in (actual[key].default, None)
    assert {"w", "exclude", "scale", "missing"} <= actual.keys()


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("pairwise_distances", {"n_jobs": -1}),
        ("pairwise_distances", {"squared": True}),
        ("pairwise_distances", {"metric": "sqeuclidean"}),
        ("pairwise_distances", {"metric": "minkowski", "p": 2, "w": WEIGHTS}),
        ("pairwise_distances", {"metric": "minkowski", "p": 3, "w": WEIGHTS}),
        ("pairwise_distances", {"metric": "seuclidean", "V": WEIGHTS + 1}),
        ("pairwise_distances", {"metric": "manhattan"}),
        ("pairwise_distances", {"metric": "cosine"}),
        ("pairwise_distances", {"metric": lambda u, v, offset: u @ v + offset, "offset": 2}),
        ("euclidean_distances", {"squared": True}),
        ("nan_euclidean_distances", {}),
        ("paired_distances", {"metric": "l2"}),
        ("pairwise_distances_argmin", {}),
        ("pairwise_distances_argmin", {"axis": 0}),
        ("pairwise_distances_argmin_min", {"axis": 0}),
        ("pairwise_distances_argmin_min", {"metric_kwargs": {"squared": True}}),
        ("pairwise_distances_argmin_min", {"metric": "minkowski", "metric_kwargs": {"p": 2}}),
    ],
)
def test_results_match_sklearn(X, Y, name, keywords):
    actual = getattr(metrics, name)(X, Y, **keywords)
    assert_allclose(actual, get_sklearn_function(name)(X, Y, **keywords), rtol=1e-10)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "cityblock", "mahalanobis", np.dot])
def test_one_input_matches_sklearn(X, metric):
    expected = get_sklearn_function("pairwise_distances")(X, metric=metric)
    assert_allclose(metrics.pairwise_distances(X, metric=metric), expected, rtol=1e-10)


@pytest.mark.parametrize("scale", [False, True])
def test_all_functions_use_the_same_weighted_distance(X, Y, scale):
    X[::5, 0] = np.nan
    options = {"w": WEIGHTS, "exclude": [3], "scale": scale, "missing": "skip"}
    expected = we.cdist(X, Y, **options)
    assert_close(metrics.pairwise_distances(X, Y, **options), expected)
    assert_close(metrics.euclidean_distances(X, Y, **options), expected)
    assert_close(metrics.nan_euclidean_distances(X, Y, **options), expected)
    assert_close(metrics.paired_distances(X, Y, **options), expected.diagonal())
    assert_array_equal(metrics.pairwise_distances_argmin(X, Y, **options), expected.argmin(axis=1))
    indices, distances = metrics.pairwise_distances_argmin_min(X, Y, axis=0, **options)
    assert_array_equal(indices, expected.argmin(axis=0))
    assert_close(distances, expected.min(axis=0))


def test_scale_counts_the_rows_of_one_input_once(X):
    expected = ref.cdist(X, X, ref.compute_scaled_weights(X))
    assert_close(metrics.euclidean_distances(X, scale=True), expected)
    assert_close(metrics.euclidean_distances(X, X, scale=True), expected)


@pytest.mark.parametrize(
    ("dtype", "marker"), [(np.float64, -99.9), (np.float32, -99.9), (np.int64, 2**60 + 1)]
)
def test_missing_values_marker(dtype, marker):
    rows = np.array([[marker, 1], [7, 4]], dtype)
    assert_close(metrics.nan_euclidean_distances(rows, missing_values=marker)[0, 1], np.sqrt(18))
    assert rows[0, 0] == dtype(marker)


def test_large_integer_beside_the_marker_is_a_value():
    rows = 2**60 + np.array([[0], [3]])
    assert metrics.nan_euclidean_distances(rows, missing_values=2**60 + 1)[0, 1] == 3


def test_tables_are_matched_by_name():
    pd = pytest.importorskip("pandas")
    track = pd.DataFrame({"x": [0, 3, -1], "y": [0, 2, 2], "note": list("abc")})
    options = {"w": {"y": 4}, "exclude": "note"}
    assert metrics.paired_distances(track[:-1], track[1:][["y", "x"]], **options).tolist() == [5, 4]
    assert metrics.nan_euclidean_distances(track, missing_values=-1, **options)[1, 2] == 0


def test_propagate_gives_nan_only_for_pairs_with_a_missing_value(X, Y):
    X[3, 1] = np.nan
    assert np.isnan(metrics.paired_distances(X, Y, missing="propagate")).nonzero()[0].tolist() == [
        3
    ]
    assert np.isnan(metrics.pairwise_distances(X, Y, ensure_all_finite=False)).sum() == len(Y)


def test_empty_input_with_a_scipy_metric(X):
    pytest.importorskip("scipy")
    assert metrics.pairwise_distances(X[:0], metric="l1").shape == (0, 0)


def test_empty_queries(X):
    assert metrics.euclidean_distances(X[:0], X).shape == (0, 30)
    assert metrics.pairwise_distances(X[:0]).shape == (0, 0)
    assert metrics.paired_distances(X[:0], X[:0]).shape == (0,)
    assert metrics.pairwise_distances_argmin(X[:0], X).shape == (0,)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda X: metrics.euclidean_distances(X, X * np.nan), ValueError, "Y must not contain"),
        (lambda X: metrics.nan_euclidean_distances(X * np.inf), ValueError, "X must not contain"),
        (lambda X: metrics.paired_distances(X, X[:1]), ValueError, "same number of rows"),
        (lambda X: metrics.paired_distances(X, X, metric="l1"), ValueError, "metric='l1' is not"),
        (lambda X: metrics.pairwise_distances(X, V=[1]), TypeError, "argument 'V'"),
        (lambda X: metrics.pairwise_distances(X, n_jobs=0), ValueError, "n_jobs must be"),
        (lambda X: metrics.pairwise_distances(X, None, "l1", scale=True), ValueError, "scale"),
        (lambda X: metrics.pairwise_distances(X * np.nan, None, "l1"), ValueError, "X must not"),
        (lambda X: metrics.pairwise_distances_argmin(X, X, axis=2), ValueError, "axis must be"),
        (lambda X: metrics.pairwise_distances_argmin(X, X[:0]), ValueError, "Y has 0 rows"),
    ],
)
def test_invalid_arguments_raise(X, call, error, message):
    with pytest.raises(error, match=message):
        call(X)


def test_metrics_need_no_optional_package():
    code = """
        import sys
        sys.modules["sklearn"] = sys.modules["scipy"] = None
        import weuclid as we
        rows = [[0], [1], [5]]
        print(we.metrics.pairwise_distances(rows)[0, 2])
        print(we.metrics.pairwise_distances_argmin([[4]], rows)[0])
        print(we.metrics.silhouette_samples(rows, [0, 0, 1])[1])
    """
    assert run_python_code(code) == ["5.0", "2", "0.75"]
