"""Results and exception types match those of scipy.spatial.distance."""

import numpy as np
import pytest

import weuclid as we
from tests.helpers.assertions import assert_close
from tests.helpers.generators import make_weights

distance = pytest.importorskip("scipy.spatial.distance")
hierarchy = pytest.importorskip("scipy.cluster.hierarchy")
sparse = pytest.importorskip("scipy.sparse")

pytestmark = pytest.mark.usefixtures("simd")
WEIGHTED_METRICS = ["euclidean", "euclid", "eu", "e", "sqeuclidean", "sqeuclid", "sqe"]
WEIGHTED_METRICS += ["minkowski", "mi", "m", "pnorm"]
STANDARDIZED_METRICS = ["seuclidean", "se", "s"]
X = np.arange(6.0).reshape(3, 2)


def assert_matches_scipy(name, *args, **options):
    expected = getattr(distance, name)(*args, **options)
    assert_close(getattr(we, name)(*args, **options), expected)


@pytest.mark.parametrize("metric", WEIGHTED_METRICS + STANDARDIZED_METRICS)
def test_metrics_and_aliases(rng, metric):
    for d, spelling in [(1, metric), (6, metric.upper()), (45, metric.title())]:
        A, B = rng.standard_normal((23, d)), rng.standard_normal((31, d))
        for options in [{}, {"V" if metric in STANDARDIZED_METRICS else "w": make_weights(rng, d)}]:
            assert_matches_scipy("cdist", A, B, spelling, **options)
            assert_matches_scipy("pdist", A, spelling, **options)


def test_arguments_by_keyword():
    assert_matches_scipy("cdist", XA=X, XB=X + 1, metric="minkowski", p=2.0, w=[1, 2])
    assert_matches_scipy("pdist", X=X, metric="minkowski", p=2, out=None)


@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "seuclidean"])
def test_vector_distances(rng, name):
    for d in [1, 7, 100]:
        u, v, w = *rng.standard_normal((2, d)), make_weights(rng, d)
        assert_matches_scipy(name, u, v, w)
        assert_matches_scipy(name, u.tolist(), tuple(v), w.tolist())


def test_empty_input():
    assert_matches_scipy("cdist", X[:0], X)
    assert_matches_scipy("cdist", X, X[:0])
    assert_matches_scipy("cdist", X[:, :0], X[:, :0])
    assert_matches_scipy("pdist", X[:0])
    assert_matches_scipy("pdist", X[:1])
    assert_matches_scipy("euclidean", [], [])
    assert_matches_scipy("sqeuclidean", [], [])


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_non_finite_values(metric):
    A = np.array([[np.inf, 1], [-np.inf, 1], [np.nan, 1], [1, np.inf], [1, 1], [np.inf, np.nan]])
    assert_matches_scipy("cdist", A, A, metric)
    assert_matches_scipy("pdist", A, metric, w=[2, 3])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda module: module.cdist(X[0], X), ValueError, "XA must be a 2-dimensional"),
        (lambda module: module.cdist(X, X[0]), ValueError, "XB must be a 2-dimensional"),
        (lambda module: module.cdist(X[None], X), ValueError, "XA must be a 2-dimensional"),
        (lambda module: module.cdist(X, X.T), ValueError, "same number of columns"),
        (lambda module: module.cdist(X, X, 3), TypeError, "metric must be a string"),
        (lambda module: module.cdist(X, X, "unknown"), ValueError, "Unknown Distance Metric"),
        (
            lambda module: module.cdist(X, X, unknown=1),
            TypeError,
            "unexpected keyword argument 'unknown'",
        ),
        (lambda module: module.cdist(X, X, w=[1, -1]), ValueError, "non-negative"),
        (lambda module: module.cdist(X, X, w=[1, 1, 1]), ValueError, "each of the 2 columns"),
        (lambda module: module.cdist(X, X, w=[[1], [1]]), ValueError, "each of the 2 columns"),
        (lambda module: module.cdist(X, X, w=2.0), ValueError, "each of the 2 columns"),
        (lambda module: module.cdist(X, X, "seuclidean", V=[1]), ValueError, "V must be 1-D"),
        (lambda module: module.cdist(X, X, "seuclidean", V=[[1, 1]]), ValueError, "V must be 1-D"),
        (lambda module: module.cdist(X, X, out=[0]), TypeError, "out must be a NumPy array"),
        (lambda module: module.cdist([[1, 2], [3]], X), ValueError, "inhomogeneous"),
        (lambda module: module.pdist(X[0]), ValueError, "X must be a 2-dimensional"),
        (lambda module: module.pdist(X, out=np.empty(4)), ValueError, "out .*shape"),
        (
            lambda module: module.pdist(X, out=np.empty(3, int)),
            ValueError,
            "must be float64 or float32",
        ),
        (
            lambda module: module.euclidean([1, np.nan], [1, 2]),
            ValueError,
            "must not contain infs or NaNs",
        ),
        (lambda module: module.euclidean([1, 2], [1, 2, 3]), ValueError, "same number of columns"),
        (lambda module: module.euclidean([1, 2]), TypeError, "required positional argument: 'v'"),
        (lambda module: module.sqeuclidean([1, 2], [1, 2], [1, -1]), ValueError, "non-negative"),
        (
            lambda module: module.seuclidean([1, 2], [1, 2], [1, 1, 1]),
            TypeError,
            "V must be a 1-D array",
        ),
    ],
)
def test_exception_types_match_scipy(call, error, message):
    with pytest.raises(error):  # the message is not part of SciPy's API
        call(distance)
    with pytest.raises(error, match=message):
        call(we)


def test_results_are_valid_scipy_inputs(rng):
    A, w = rng.random((60, 30)), make_weights(rng, 30)
    assert_close(distance.squareform(we.cdist(A, A, w=w)), distance.pdist(A, w=w))
    expected = hierarchy.linkage(distance.pdist(A, w=w), "average")
    assert_close(hierarchy.linkage(we.pdist(A, w=w), "average"), expected)


@pytest.mark.parametrize("sparse_type", [sparse.csr_array, sparse.csr_matrix, sparse.coo_array])
def test_sparse_input_error_suggests_toarray(sparse_type):
    for function in [we.cdist, we.euclidean, we.nearest]:
        for inputs in [(sparse_type(X), X), (X, sparse_type(X))]:
            with pytest.raises(TypeError, match="toarray"):
                function(*inputs)
    for function in [we.pdist, we.distance_to]:
        with pytest.raises(TypeError, match="toarray"):
            function(sparse_type(X))
