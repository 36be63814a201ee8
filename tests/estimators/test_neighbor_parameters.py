"""scikit-learn's parameters and conventions in the neighbor estimators."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weuclid as we
from weuclid._algorithms import search
from weuclid._runtime import weuclid_pool

sklearn = pytest.importorskip("sklearn")
sklearn_neighbors = pytest.importorskip("sklearn.neighbors")
sparse = pytest.importorskip("scipy.sparse")

WEIGHTS = np.array([4.0, 0.5, 1.0])


@pytest.fixture
def X(rng):
    return rng.normal(size=(40, 3))


@pytest.mark.parametrize(
    "class_name",
    [
        "NearestNeighbors",
        "KNeighborsTransformer",
        "RadiusNeighborsTransformer",
        "KNeighborsClassifier",
        "KNeighborsRegressor",
    ],
)
def test_parameters_and_defaults_include_those_of_sklearn(class_name):
    expected = getattr(sklearn_neighbors, class_name)().get_params()
    assert expected.items() <= getattr(we, class_name)().get_params().items()


@pytest.mark.parametrize(
    "parameters",
    [
        {"algorithm": "ball_tree", "leaf_size": 3, "n_jobs": -1},
        {"metric": "euclidean", "p": 1},
        {"metric": "l2"},
        {"metric_params": {"w": WEIGHTS}},
        {"metric_params": {"w": None}},
        {"p": None, "metric_params": {"p": 2}},
        {"metric": "seuclidean", "metric_params": {"V": WEIGHTS}},
        {"metric": "nan_euclidean"},
    ],
)
def test_metric_parameters_match_sklearn(X, parameters):
    if parameters.get("metric") == "nan_euclidean":
        X[::7, 0] = np.nan
    actual = we.NearestNeighbors(**parameters).fit(X[:30])
    expected = sklearn_neighbors.NearestNeighbors(**parameters).fit(X[:30])
    assert_allclose(actual.kneighbors(X[30:]), expected.kneighbors(X[30:]), rtol=1e-12)
    assert actual.effective_metric_ == expected.effective_metric_
    assert actual.effective_metric_params_.keys() == expected.effective_metric_params_.keys()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"metric": "cosine"}, "metric='cosine' is not supported"),
        ({"metric": max}, "metric=.* is not supported"),
        ({"p": 1}, "p=1 is not supported"),
        ({"p": None, "metric_params": {"p": 3}}, "p=3 is not supported"),
        ({"metric_params": {"V": WEIGHTS}}, r"metric_params has the keys \['V'\]"),
        ({"metric_params": {"w": WEIGHTS}, "feature_weights": WEIGHTS}, "weights are given twice"),
        ({"metric": "seuclidean"}, "needs metric_params"),
        (
            {"metric": "seuclidean", "metric_params": {"V": WEIGHTS}, "scale": True},
            "scales are given twice",
        ),
        ({"algorithm": "tree"}, "'algorithm' parameter"),
        ({"leaf_size": 0}, "'leaf_size' parameter"),
        ({"n_jobs": 0}, "'n_jobs' parameter"),
    ],
)
def test_invalid_parameters_raise(X, parameters, message):
    with pytest.raises(ValueError, match=message):
        we.NearestNeighbors(**parameters).fit(X)


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 0), (2, 2), (-1, 4), (-2, 3), (-9, 1)])
def test_n_jobs_caps_only_its_own_call(X, set_num_threads, monkeypatch, n_jobs, expected):
    set_num_threads(4)
    limits = []
    find_top_k = search.find_top_k

    def record_limits(*args, **kwargs):
        limits.append((weuclid_pool.context_thread_limit.get(), we.get_num_threads()))
        return find_top_k(*args, **kwargs)

    model = we.NearestNeighbors(n_jobs=n_jobs).fit(X)
    monkeypatch.setattr(search, "find_top_k", record_limits)
    model.kneighbors(X)
    assert set(limits) == {(expected, 4)}
    assert weuclid_pool.context_thread_limit.get() == 0


def test_n_neighbors_and_radius_may_be_given_per_call(X):
    model = we.NearestNeighbors(n_neighbors=None, radius=None).fit(X)
    assert_array_equal(model.kneighbors(X, 2)[1], we.nearest(X, X, k=2).indices)
    assert model.radius_neighbors_graph(X, 1.0).nnz == len(we.within(X, X, radius=1).indices)
    with pytest.raises(TypeError, match="n_neighbors must be an integer"):
        model.kneighbors(X)
    with pytest.raises(TypeError, match="radius must be a number"):
        model.radius_neighbors(X)


@pytest.mark.parametrize(
    "fit",
    [
        lambda X: we.NearestNeighbors(feature_weights=[1, 2, 3]).fit(X),
        lambda X: sklearn_neighbors.NearestNeighbors().fit(X),
        sklearn_neighbors.KDTree,
        sklearn_neighbors.BallTree,
    ],
)
def test_fit_accepts_a_fitted_estimator(X, fit):
    actual = we.NearestNeighbors(feature_weights=[2, 0, 1]).fit(fit(X)).kneighbors()
    assert_array_equal(actual, tuple(we.nearest(X, k=5, w=[2, 0, 1])))


def test_fit_on_an_estimator_keeps_large_integers():
    rows = 2**60 + np.array([[0, 5], [1, 9], [3, 2]])
    model = we.NearestNeighbors(n_neighbors=1, exclude=[1]).fit(we.NearestNeighbors().fit(rows))
    assert model.kneighbors()[0].tolist() == [[1], [1], [2]]


def test_fit_on_an_estimator_that_dropped_columns_raises(X):
    with pytest.raises(ValueError, match="dropped or rescaled columns"):
        we.NearestNeighbors().fit(we.NearestNeighbors(exclude=[0]).fit(X))


def test_graphs_follow_sparse_interface(X):
    if "sparse_interface" not in sklearn.get_config():
        pytest.skip("this scikit-learn has no sparse_interface")
    model = we.NearestNeighbors().fit(X)
    for interface, expected in {"sparray": sparse.csr_array, "spmatrix": sparse.csr_matrix}.items():
        with sklearn.config_context(sparse_interface=interface):
            for graph in (model.kneighbors_graph(), model.radius_neighbors_graph()):
                assert type(graph) is expected
                assert graph.indices.dtype == np.int32


def test_feature_names_on_one_side_warn(X):
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abc"))
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        we.NearestNeighbors().fit(frame).kneighbors(X)
    with pytest.warns(UserWarning, match="X has feature names"):
        we.NearestNeighbors().fit(X).kneighbors(frame)
    with warnings.catch_warnings(action="error"):
        we.NearestNeighbors().fit(frame).kneighbors(frame)
        we.NearestNeighbors().fit(X).kneighbors(frame.set_axis(range(3), axis=1))


def test_pickles_of_0_1_0_gain_the_new_defaults(data_dir):
    pytest.importorskip("pandas")
    cases = pickle.loads((data_dir / "estimator-cases-0.1.0.pickle").read_bytes())
    stored = next(iter(cases.values()))["pickles"]["NearestNeighbors"]
    parameters = pickle.loads(stored).get_params()
    assert (parameters["metric"], parameters["p"], parameters["n_jobs"]) == ("minkowski", 2, None)


def test_sklearn_graph_functions_accept_a_fitted_estimator(X):
    model = we.NearestNeighbors(feature_weights=WEIGHTS).fit(X)
    actual = sklearn_neighbors.kneighbors_graph(model, 2, mode="distance")
    assert_array_equal(actual.toarray(), model.kneighbors_graph(None, 2, "distance").toarray())
    actual = sklearn_neighbors.radius_neighbors_graph(model, 1.0)
    assert_array_equal(actual.toarray(), model.radius_neighbors_graph().toarray())


def test_euclidean_distance_metric_object_is_accepted(X):
    get_metric = pytest.importorskip("sklearn.metrics").DistanceMetric.get_metric
    actual = we.NearestNeighbors(metric=get_metric("euclidean")).fit(X).kneighbors()
    assert_array_equal(actual, tuple(we.nearest(X, k=5)))
    with pytest.raises(ValueError, match=r"metric=.* is not supported"):
        we.NearestNeighbors(metric=get_metric("manhattan")).fit(X)
