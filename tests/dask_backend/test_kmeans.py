"""KMeans on Dask input gives the in-memory results."""

import pickle

import numpy as np
import pytest

import weuclid as we

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
exceptions = pytest.importorskip("sklearn.exceptions")

CHUNKS = (150, 0, 1, 249), (2, 2)


@pytest.fixture(autouse=True)
def synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def rows(rng):
    return rng.normal(size=(400, 4)) + 2 * rng.normal(size=(5, 4))[np.arange(400) % 5]


@pytest.fixture
def table(rows):
    table = pd.DataFrame(rows, columns=list("abcd"), index=pd.RangeIndex(1000, 1400, name="row"))
    return table.assign(name="text", year=np.arange(400) % 7)


@pytest.fixture
def parquet_table(table, tmp_path):
    pytest.importorskip("pyarrow")
    dd.from_pandas(table, npartitions=5).to_parquet(tmp_path)
    return dd.read_parquet(tmp_path)


def assert_same_fit(actual, expected):
    np.testing.assert_allclose(actual.cluster_centers_, expected.cluster_centers_, rtol=1e-12)
    np.testing.assert_array_equal(actual.labels_.compute(), expected.labels_)
    np.testing.assert_allclose(actual.scale_, expected.scale_, rtol=1e-12)
    assert actual.inertia_ == pytest.approx(expected.inertia_, rel=1e-11)
    assert actual.n_iter_ == expected.n_iter_


@pytest.mark.parametrize(
    "case", ["plain", "options", "sample_weight", "empty_clusters", "timestamps", "huge"]
)
def test_array_fit_equals_the_in_memory_fit(rows, rng, case):
    options, sample_weight = {}, None
    init_rows = [0, 0, 0, 1, 2] if case == "empty_clusters" else [0, 1, 2, 3, 4]
    if case == "timestamps":
        rows = (rows * 100).astype(np.int64) + 2**60
    elif case == "huge":
        rows = (rows + 20) * 1e306
        options = {"scale": True}
    elif case == "options":
        rows[:, 3] = 7
        rows[5:][rng.random((395, 4)) < 0.1] = np.nan
        rows[9] = np.nan
        options = {"feature_weights": [3, 0, 1, 1], "scale": True, "missing": "skip"}
    elif case == "sample_weight":
        sample_weight = rng.integers(0, 4, 400) * 1e-200
        sample_weight[150] = 0
        options = {"scale": True, "tol": 1e-2}
    actual, expected = (
        we.KMeans(5, init=rows[init_rows], max_iter=8, **options).fit(X, None, sample_weight)
        for X in (da.from_array(rows, CHUNKS), rows)
    )
    assert_same_fit(actual, expected)


def test_parquet_fit_equals_the_in_memory_fit(table, parquet_table):
    options = {"feature_weights": {"a": 4}, "exclude": ["name", "year"], "scale": True}
    actual, expected = (
        we.KMeans(5, init=table[:5], max_iter=5, **options).fit(X, sample_weight=X["year"])
        for X in (parquet_table[parquet_table.a > -1], table[table.a > -1])
    )
    assert_same_fit(actual, expected)
    assert actual.feature_names_in_.tolist() == table.columns.tolist()


def test_parquet_predictions_align_with_the_table(table, parquet_table):
    model = we.KMeans(5, exclude=["name", "year"], random_state=0).fit(table)
    labeled = parquet_table.assign(cluster=model.predict(parquet_table[list("dcba")]))
    selected = labeled[labeled.cluster == 2][["a", "year"]].compute()
    pd.testing.assert_frame_equal(selected, table[model.labels_ == 2][["a", "year"]])
    distances = model.transform(parquet_table).compute()
    assert distances.columns.tolist() == model.get_feature_names_out().tolist()
    assert distances.index.tolist() == table.index.tolist()
    np.testing.assert_allclose(distances, model.transform(table), rtol=1e-11)
    assert model.score(parquet_table, sample_weight=parquet_table.year) == pytest.approx(
        model.score(table, sample_weight=table.year), rel=1e-12
    )


def test_each_iteration_is_one_pass_and_predictions_are_lazy(rows):
    loaded_blocks = []

    def load_block(block):
        loaded_blocks.append(len(block))
        return block

    X = da.from_array(rows, (200, 4)).map_blocks(load_block, meta=rows[:0])
    model = we.KMeans(5, init=rows[::5][:5], max_iter=3, tol=0).fit(X)
    labels, distances = model.predict(X), model.transform(X)
    assert model.n_iter_ == 3
    assert sum(loaded_blocks) == (1 + 3 + 1) * len(rows)  # validation, iterations, inertia
    assert labels.dtype == np.int32
    np.testing.assert_array_equal(labels.compute(), model.predict(rows))
    np.testing.assert_allclose(distances.compute(), model.transform(rows), rtol=1e-11)
    assert model.score(X) == pytest.approx(-model.inertia_, rel=1e-12)


def test_seeding_finds_small_distant_clusters(rng):
    means = 100 * rng.normal(size=(12, 3))
    clusters = np.repeat(np.arange(12), [3000] + [3] * 11)
    X = da.from_array(means[clusters] + 0.01 * rng.normal(size=(len(clusters), 3)), (500, 3))
    first, second = (we.KMeans(12, random_state=1).fit(X) for _ in range(2))
    assert we.cdist(means, first.cluster_centers_).min(axis=1).max() < 0.1
    np.testing.assert_array_equal(first.cluster_centers_, second.cluster_centers_)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_duplicates_warn_and_converge(init):
    X = da.from_array(np.tile([[0.1, np.nan], [0.7, 1]], (20, 1)), (15, 2))
    with pytest.warns(exceptions.ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = we.KMeans(4, init=init, n_init=1, missing="skip", random_state=0).fit(X)
    assert model.n_iter_ < 6


def test_pickle_holds_no_graph(rows):
    model = we.KMeans(3, init=lambda X, k, random_state: X[:k], n_init=1, max_iter=2)
    model.fit(da.from_array(rows, CHUNKS)).set_params(init="random")
    payload = pickle.dumps(model)
    assert b"dask" not in payload
    np.testing.assert_array_equal(pickle.loads(payload).predict(rows), model.labels_.compute())


@pytest.mark.parametrize(
    ("sample_weight", "message"),
    [
        (np.ones(3), "sample_weight has 3 values, but X has 400 rows"),
        (-np.ones(400), "sample_weight must be finite and non-negative, but has -1"),
        (np.zeros(400), "at least one non-zero weight"),
    ],
)
def test_invalid_sample_weight_raises(rows, sample_weight, message):
    with pytest.raises(ValueError, match=message):
        we.KMeans(2).fit(da.from_array(rows, CHUNKS), sample_weight=sample_weight)


def test_transform_refuses_to_load_its_result(rows):
    model = we.KMeans(2, random_state=0).set_output(transform="pandas").fit(rows)
    with pytest.raises(ValueError, match="output 'pandas' would load the whole result"):
        model.transform(da.from_array(rows, CHUNKS))


def test_invalid_rows_raise(rows):
    model = we.KMeans(2, random_state=0).fit(rows)
    with pytest.raises(ValueError, match="n_samples=400 should be >= n_clusters=401"):
        we.KMeans(401).fit(da.from_array(rows, CHUNKS))
    with pytest.raises(ValueError, match="X has 3 features, but KMeans is expecting 4"):
        model.predict(da.ones((5, 3)))
    rows[300, 2] = np.nan
    X = da.from_array(rows, CHUNKS)
    for call in (we.KMeans(2).fit, model.score, lambda X: model.predict(X).compute()):
        with pytest.raises(ValueError, match=r"missing value \(NaN\) in row 300, column 2"):
            call(X)


def test_fit_survives_the_loss_of_a_worker(table, parquet_table, monkeypatch, tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    from weuclid._dask.kmeans import DaskSolver

    options = {"init": table[:5], "exclude": ["name"], "max_iter": 4, "tol": 0}
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
        local_directory=tmp_path_factory.mktemp("dask"),
    )
    update_centers = DaskSolver.update_centers
    lost_key_counts = []

    def update_and_close_worker(solver):
        if not lost_key_counts:
            worker = max(cluster.workers.values(), key=lambda worker: len(worker.data))
            lost_key_counts.append(len(worker.data))
            cluster.sync(worker.close, executor_wait=False)  # without handing over its data
        return update_centers(solver)

    monkeypatch.setattr(DaskSolver, "update_centers", update_and_close_worker)
    with cluster, distributed.Client(cluster) as client, dask.config.set(scheduler=client):
        model = we.KMeans(5, **options).fit(parquet_table.persist())
        assert lost_key_counts[0] > 0
        assert len(client.nthreads()) == 1
        assert_same_fit(model, we.KMeans(5, **options).fit(table))
