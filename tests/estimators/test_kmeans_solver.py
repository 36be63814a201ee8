"""KMeans gives one result by every internal method, within its memory bound, and warns on time."""

import tracemalloc
from collections import namedtuple

import numpy as np
import pytest

import weuclid as we
from weuclid._algorithms import assignment, kmeans

pytest.importorskip("sklearn")


@pytest.fixture
def rows(rng):
    return rng.normal(size=(1501, 6)) @ rng.normal(size=(6, 350))


def fit_model(rows, **options):
    return we.KMeans(70, random_state=0, max_iter=12, tol=0, **options).fit(rows)


def test_bounds_and_threads_do_not_change_the_bits(rows, monkeypatch, set_num_threads):
    assert assignment.should_use_bounds(*rows.shape, 70, 13)
    set_num_threads(1)
    expected = fit_model(rows, n_init=2)
    set_num_threads(3)
    models = [fit_model(rows, n_init=2)]
    monkeypatch.setattr(assignment, "MAX_BOUNDS_BYTES", 2 * 16 * len(rows))  # groups of centers
    models.append(fit_model(rows, n_init=2))
    monkeypatch.setattr(assignment, "MAX_WARMUP_COST", 0)  # drops the bounds after one pass
    models.append(fit_model(rows, n_init=2))
    for model in models:
        np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
        np.testing.assert_array_equal(model.labels_, expected.labels_)
        assert model.inertia_ == expected.inertia_


def test_sums_by_column_blocks_give_the_same_centers(rows, monkeypatch):
    rows = rows[:300]
    init = rows[np.arange(70) % 65]  # 5 clusters start empty
    expected = fit_model(rows, init=init)
    monkeypatch.setattr(kmeans, "MAX_KEPT_SUMS_BYTES", 0)
    monkeypatch.setattr(kmeans, "BLOCK_SUMS_BYTES", 50_000)
    model = fit_model(rows, init=init)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-14)
    np.testing.assert_array_equal(model.labels_, expected.labels_)


def test_wide_fit_stays_within_its_memory_bound(rng):
    rows = rng.integers(0, 256, (200, 100_000), np.uint8)
    model = we.KMeans(50, init="random", n_init=1, max_iter=2, random_state=0)
    tracemalloc.start()
    try:
        model.fit(rows)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2 * rows.size + (64 << 20) + model.cluster_centers_.nbytes


def test_parameter_that_equals_a_valid_one_is_still_validated():
    we.KMeans(2).fit([[0], [1]])
    with pytest.raises(ValueError, match="'n_clusters' parameter of KMeans must be an int"):
        we.KMeans(2.0).fit([[0], [1]])


def test_explicit_init_with_several_runs_warns():
    with pytest.warns(RuntimeWarning, match="only one init in KMeans instead of n_init=3") as log:
        we.KMeans(2, init=[[0], [1]], n_init=3).fit([[0], [1]])
    assert log[0].filename == __file__


def test_elkan_with_one_cluster_warns():
    with pytest.warns(RuntimeWarning, match="algorithm='elkan' doesn't make sense for a single"):
        we.KMeans(1, algorithm="elkan").fit([[0], [1]])


def test_predict_takes_one_record():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"name": ["a", "b"], "x": [0, 9], "y": [9, 0]})
    model = we.KMeans(2, init=table, exclude=["name"]).fit(table)
    point = namedtuple("Point", ["y", "x"])(1, 8)
    for record in (point, point._asdict(), pd.Series(point._asdict()), table.iloc[1]):
        assert model.predict(record).tolist() == [1]
    with pytest.raises(ValueError, match="Expected 2D array"):
        model.predict(np.array([8, 1]))


def test_record_without_training_names_goes_by_position():
    pd = pytest.importorskip("pandas")
    rows = [[0, 9], [9, 0]]
    model = we.KMeans(2, init=rows).fit(rows)
    assert model.predict(pd.Series([8, 1])).tolist() == [1]
    assert model.predict({1: 1, 0: 8}).tolist() == [1]
