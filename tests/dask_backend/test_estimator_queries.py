"""Fitted neighbor estimators on Dask queries."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import weuclid as we

pytest.importorskip("sklearn")
da = pytest.importorskip("dask.array")
dask = pytest.importorskip("dask")


@pytest.fixture
def X(rng):
    return rng.normal(size=(50, 3))


def fail_on_compute(*args, **kwargs):
    raise AssertionError("the call computed a Dask collection")


def test_array_queries_are_lazy_and_match_in_memory_results(X):
    labels = np.where(X[:, 0] > 0, "high", "low")
    classifier = we.KNeighborsClassifier(feature_weights=[1, 2, 3], scale=True).fit(X, labels)
    regressor = we.KNeighborsRegressor(weights="distance").fit(X, X[:, :2])
    queries = da.from_array(X + 0.1, chunks=((20, 0, 30), (2, 1)))
    for method in (
        classifier.predict,
        classifier.predict_proba,
        regressor.predict,
        lambda rows: classifier.kneighbors(rows)[0],
        lambda rows: classifier.kneighbors(rows, 2, return_distance=False),
    ):
        with dask.config.set(scheduler=fail_on_compute):
            actual = method(queries)
        expected = method(X + 0.1)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        assert_array_equal(actual.compute(), expected)


def test_frame_queries_match_columns_by_name(X):
    dd = pytest.importorskip("dask.dataframe")
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abc")).assign(label="text")
    model = we.KNeighborsRegressor(feature_weights={"b": 4}, exclude="label").fit(frame, X[:, 0])
    queries = dd.from_pandas(frame[["c", "label", "a", "b"]], npartitions=3)
    with dask.config.set(scheduler=fail_on_compute):
        predicted = queries.assign(target=model.predict(queries))
    assert_array_equal(predicted.compute()["target"], model.predict(frame))


def test_refitting_does_not_change_a_lazy_result(X):
    model = we.NearestNeighbors().fit(X)
    expected = model.kneighbors(X, return_distance=False)
    actual = model.kneighbors(da.from_array(X, chunks=20), return_distance=False)
    model.fit(X[::-1])
    assert_array_equal(actual.compute(), expected)


def test_index_is_built_once_per_process(X, monkeypatch):
    indices = we.NearestNeighbors().fit(X).kneighbors(da.from_array(X, chunks=5))[1]
    builds = []
    build_index = we.NearestNeighbors._build_index
    monkeypatch.setattr(
        we.NearestNeighbors, "_build_index", lambda self: builds.append(build_index(self))
    )
    indices = pickle.loads(pickle.dumps(indices))
    assert len(builds) == 0
    assert_array_equal(indices.compute(scheduler="threads")[:, 0], np.arange(50))
    assert len(builds) == 1


def test_errors_are_raised_at_the_call(X):
    queries = da.from_array(X)
    model = we.NearestNeighbors().fit(X)
    classifier = we.KNeighborsClassifier().fit(X, X[:, 0] > 0)
    for method in (
        model.kneighbors_graph,
        model.radius_neighbors,
        model.radius_neighbors_graph,
        we.KNeighborsTransformer().fit(X).transform,
        we.RadiusNeighborsTransformer().fit(X).transform,
        lambda rows: classifier.score(rows, X[:, 0] > 0),
    ):
        with pytest.raises(TypeError, match="is not supported with Dask input"):
            method(queries)
    with pytest.raises(ValueError, match="X has 2 features"):
        model.kneighbors(queries[:, :2])
    with pytest.raises(ValueError, match="n_neighbors must be"):
        model.kneighbors(queries, 51)


def test_non_finite_query_names_its_block(X):
    model = we.NearestNeighbors().fit(X)
    X[23, 1] = np.nan
    with pytest.raises(ValueError, match=r"in block 1 of X: .* row 3, column 1"):
        model.kneighbors(da.from_array(X, chunks=20))[0].compute()


class CountingNeighbors(we.NearestNeighbors):
    """Counts the indexes that are built in this process."""

    build_count = 0

    def _build_index(self):
        CountingNeighbors.build_count += 1
        super()._build_index()


def get_build_count():
    return CountingNeighbors.build_count


def test_each_cluster_worker_builds_one_index(X, tmp_path):
    distributed = pytest.importorskip("distributed")
    model = CountingNeighbors().fit(X)
    indices = model.kneighbors(da.from_array(X, chunks=2), return_distance=False)
    build_count = get_build_count()
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert_array_equal(indices.compute(), model.kneighbors(X, return_distance=False))
        assert list(client.run(get_build_count).values()) == [1]
    assert get_build_count() == build_count  # the scheduler runs in this process
