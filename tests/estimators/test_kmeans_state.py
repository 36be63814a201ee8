"""KMeans with edited centers, duplicate rows, and zero or extreme sample weights."""

import pickle

import numpy as np
import pytest

import weuclid as we
from tests.helpers.assertions import assert_close, assert_same

pytest.importorskip("sklearn")

TIMESTAMP = 1_700_000_000_000_000_000
ignore_convergence_warning = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning"
)


@pytest.fixture
def timestamp_model():
    X = TIMESTAMP + np.array([[1], [3], [10**9 + 100], [10**9 + 102]])
    return we.KMeans(2, init=X[[0, 2]]).fit(X)


@pytest.mark.parametrize("center_count", [1, 2, 8])
def test_replaced_centers_are_used(timestamp_model, center_count):
    assert timestamp_model.transform([[TIMESTAMP]]).tolist() == [[2, 10**9 + 101]]
    timestamp_model.cluster_centers_ = np.full((center_count, 1), float(TIMESTAMP))
    for model in (timestamp_model, pickle.loads(pickle.dumps(timestamp_model))):
        assert model.transform([[TIMESTAMP]]).tolist() == [[0] * center_count]
        assert model.score([[TIMESTAMP]]) == 0


def test_centers_edited_in_place_are_used(timestamp_model):
    timestamp_model.cluster_centers_[1] = TIMESTAMP + 512
    assert timestamp_model.transform([[TIMESTAMP]]).tolist() == [[0, 512]]
    assert timestamp_model.predict([[TIMESTAMP + 255], [TIMESTAMP + 257]]).tolist() == [0, 1]


def test_integer_centers_are_exact(timestamp_model):
    timestamp_model.cluster_centers_ = [[TIMESTAMP + 7], [TIMESTAMP + 10**9]]
    assert timestamp_model.transform([[TIMESTAMP]]).tolist() == [[7, 10**9]]


def test_centers_in_a_table_are_matched_by_name():
    pd = pytest.importorskip("pandas")
    X = pd.DataFrame({"a": [0, 1], "b": [0, 10]})
    model = we.KMeans(2, random_state=0).fit(X)
    model.cluster_centers_ = X[["b", "a"]]
    assert model.transform(X).diagonal().tolist() == [0, 0]


@pytest.mark.parametrize("method", ["predict", "transform", "score"])
@pytest.mark.parametrize("row_count", [1, 3000])
@pytest.mark.parametrize(
    "centers", [[[0, np.nan], [1, 1]], [[0, np.inf], [1, 1]], [[1, 2, 3]], [1, 2], np.empty((0, 2))]
)
def test_invalid_centers_raise(rng, method, row_count, centers):
    model = we.KMeans(2, random_state=0).fit(rng.random((10, 2)))
    model.cluster_centers_ = centers
    with pytest.raises(ValueError, match="cluster_centers_"):
        getattr(model, method)(rng.random((row_count, 2)))


@ignore_convergence_warning
def test_weighted_duplicates_converge():
    model = we.KMeans(4, tol=0, random_state=0)
    model.fit([[0.1], [0.1], [0.2], [0.2]], sample_weight=[0.7, 0.2, 0.5, 0.6])
    assert model.n_iter_ <= 4


@ignore_convergence_warning
@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_fewer_distinct_rows_than_clusters_converge(rng, init, is_weighted):
    for seed in range(40):
        distinct_count = rng.integers(1, 8)
        X = rng.random((distinct_count, 3))[np.arange(60) % distinct_count]
        model = we.KMeans(9, init=init, n_init=1, tol=0, random_state=seed)
        model.fit(X, sample_weight=rng.random(60) if is_weighted else None)
        assert model.n_iter_ <= 12
        assert model.inertia_ < 1e-28


def test_relocation_continues_after_emptying_a_cluster():
    model = we.KMeans(3, init=[[100], [0], [1000]], tol=0).fit([[0], [1], [5], [60]])
    assert sorted(model.cluster_centers_.ravel()) == [0.5, 5, 60]


def test_zero_weight_outlier_does_not_change_the_tolerance():
    X = np.array([[0, 1, 2, 3, 10, 11, 12, 13, 1e6]]).T
    model = we.KMeans(2, init=[[0], [1]]).fit(X, sample_weight=[1] * 8 + [0])
    assert model.cluster_centers_.tolist() == [[1.5], [11.5]]
    assert model.labels_.tolist() == [0] * 4 + [1] * 5


@pytest.mark.parametrize("row_count", [60, 150_000])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": "random", "n_init": 2},
        {"init": lambda X, k, random_state: X[:k], "n_init": 1},
        {"init": [[0] * 5, [50] * 5, [-50] * 5]},
        {"scale": True, "feature_weights": [1, 0, 2, 3, 4]},
        {"scale": True, "missing": "skip"},
    ],
    ids=["k-means++", "random", "callable", "relocation", "scale", "skip"],
)
def test_zero_weight_rows_equal_removed_rows(rng, options, row_count):
    X, sample_weight = rng.random((row_count, 5)), rng.integers(0, 4, row_count)
    is_positive = sample_weight > 0
    X[:, 4] = 7
    X[~is_positive] *= 1e6
    if "missing" in options:
        X[::2, 0] = np.nan
    actual, expected = (we.KMeans(3, max_iter=5, random_state=0, **options) for _ in range(2))
    actual.fit(X, sample_weight=sample_weight)
    expected.fit(X[is_positive], sample_weight=sample_weight[is_positive])
    assert_close(actual.cluster_centers_, expected.cluster_centers_)
    assert_close(actual.scale_, expected.scale_)
    assert_same(actual.labels_, expected.predict(X))
    assert actual.n_iter_ == expected.n_iter_
    assert actual.inertia_ == pytest.approx(expected.inertia_, rel=1e-12)


@ignore_convergence_warning
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_fewer_positive_weights_than_clusters(init):
    model = we.KMeans(5, init=init, random_state=0)
    model.fit(np.arange(6.0)[:, np.newaxis], sample_weight=[0, 1, 0, 0, 2, 0])
    assert set(model.cluster_centers_.ravel()) == {1, 4}


@pytest.mark.parametrize("scale", [False, True])
def test_missing_value_error_counts_zero_weight_rows(scale):
    with pytest.raises(ValueError, match="row 3, column 0"):
        we.KMeans(2, scale=scale).fit([[0], [1], [2], [np.nan]], sample_weight=[0, 1, 1, 1])


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("factor", [1e306, 1e-306, 5e-324])
@pytest.mark.parametrize("is_uniform", [False, True])
def test_sample_weight_magnitude_does_not_change_centers(rng, init, factor, is_uniform):
    X = rng.random((500, 3)) * (1e-3 if factor > 1 else 1e12)
    sample_weight = np.ones(500) if is_uniform else rng.integers(1, 9, 500)
    options = {"init": init, "n_init": 3, "feature_weights": [1, 2, 0], "random_state": 0}
    actual = we.KMeans(4, **options).fit(X, sample_weight=sample_weight * factor)
    expected = we.KMeans(4, **options).fit(X, sample_weight=sample_weight)
    assert_close(actual.cluster_centers_, expected.cluster_centers_)
    assert_close(actual.inertia_, expected.inertia_ * factor)
    assert_close(actual.score(X, sample_weight=sample_weight * factor), -actual.inertia_)


def test_cluster_of_tiny_weights_has_its_weighted_mean():
    X, sample_weight = [[0], [4], [100], [104]], [1e300, 3e300, 1e-300, 3e-300]
    model = we.KMeans(2, init=[[0], [100]]).fit(X, sample_weight=sample_weight)
    assert_close(model.cluster_centers_, [[3], [103]])
    assert_close(model.inertia_, 12e300)


def test_score_ignores_a_distant_row_of_zero_weight():
    model = we.KMeans(1).fit([[0], [2]])
    assert model.score([[3], [1e300]], sample_weight=[1, 0]) == -4


@ignore_convergence_warning
def test_constant_training_rows_with_scale():
    model = we.KMeans(2, scale=True, init=[[0], [1]])
    model.fit([[TIMESTAMP + 1], [TIMESTAMP + 1], [5]], sample_weight=[1, 2, 0])
    assert model.labels_.tolist() == [0, 0, 0]
    assert model.transform([[TIMESTAMP + 1]]).tolist() == [[0, 0]]
    with pytest.raises(ValueError, match="no column that varies"):
        model.predict([[5]])


@ignore_convergence_warning
def test_duplicates_with_missing_values_converge(rng):
    for seed in range(40):
        X = rng.random((6, 4))[np.arange(60) % 6]
        X[rng.random(X.shape) < 0.2] = np.nan
        model = we.KMeans(11, missing="skip", tol=0, random_state=seed)
        assert model.fit(X, sample_weight=rng.random(60)).n_iter_ < 40
