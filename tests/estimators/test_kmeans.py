"""KMeans against scikit-learn's Lloyd algorithm and the reference."""

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close, assert_same
from tests.helpers.estimators import create_small_estimator, is_same_partition
from tests.helpers.generators import insert_nans, make_blobs, make_sample_pair, make_weights

pd = pytest.importorskip("pandas")
base = pytest.importorskip("sklearn.base")
cluster = pytest.importorskip("sklearn.cluster")
neighbors = pytest.importorskip("sklearn.neighbors")
pipeline = pytest.importorskip("sklearn.pipeline")


@pytest.mark.usefixtures("simd")
class TestKMeans:
    @pytest.mark.parametrize(
        ("n", "d", "k"), [(200, 1, 3), (5000, 8, 12), (3000, 40, 50), (1500, 100, 130)]
    )
    @pytest.mark.parametrize("is_weighted", [False, True])
    def test_fit_matches_scikit_learn(self, rng, n, d, k, is_weighted):
        X, w = make_blobs(rng, n, d, k, cluster_std=3)[0], make_weights(rng, d)
        sample_weight = make_weights(rng, n) if is_weighted else None
        original = X.copy()
        sqrt_weights = np.sqrt(w)
        options = {"n_init": 1, "max_iter": 30, "tol": 0}
        actual = we.KMeans(k, init=X[:k], feature_weights=w, **options)
        expected = cluster.KMeans(k, init=X[:k] * sqrt_weights, algorithm="lloyd", **options)
        actual.fit(X, sample_weight=sample_weight)
        expected.fit(X * sqrt_weights, sample_weight=sample_weight)
        np.testing.assert_array_equal(actual.labels_, expected.labels_)
        assert_close(actual.cluster_centers_, expected.cluster_centers_ / sqrt_weights, atol=1e-10)
        assert actual.inertia_ == pytest.approx(expected.inertia_, rel=1e-10)
        assert actual.n_iter_ == expected.n_iter_
        assert_same(X, original)

    @pytest.mark.parametrize("options", [{"max_iter": 1}, {"max_iter": 3}, {"tol": 1e-2}], ids=str)
    def test_stopping_criteria_match_scikit_learn(self, rng, options):
        X = rng.random((2000, 4))
        actual = we.KMeans(9, init=X[:9], n_init=1, **options).fit(X)
        expected = cluster.KMeans(9, init=X[:9], n_init=1, **options).fit(X)
        assert actual.n_iter_ == expected.n_iter_
        np.testing.assert_array_equal(actual.labels_, expected.labels_)

    @pytest.mark.parametrize(
        "distribution", ["uniform", "timestamps", "clusters", "outliers", "lattice"]
    )
    @pytest.mark.parametrize("d", [3, 24])
    def test_assignment_matches_brute_force(self, rng, distribution, d):
        (X, queries), w = make_sample_pair(rng, distribution, 2000, 500, d), make_weights(rng, d)
        model = we.KMeans(17, feature_weights=w, max_iter=20, random_state=0).fit(X)
        training_distances, query_distances = (
            ref.compute_search_distances(x, model.cluster_centers_, w).T for x in (X, queries)
        )
        np.testing.assert_array_equal(model.labels_, training_distances.argmin(1))
        np.testing.assert_array_equal(model.predict(queries), query_distances.argmin(1))
        assert_close(model.transform(queries), query_distances)
        assert model.inertia_ == pytest.approx((training_distances.min(1) ** 2).sum(), rel=1e-10)
        assert model.score(queries) == pytest.approx(
            -(query_distances.min(1) ** 2).sum(), rel=1e-10
        )

    def test_ties_select_the_lower_center_index(self):
        centers = np.array([[2.0, 0], [0, 0], [1, 1]])
        model = we.KMeans(3, init=centers, n_init=1).fit(centers)
        assert model.predict([[1, 0], [0, 1]]).tolist() == [0, 1]

    @pytest.mark.parametrize(
        "transform",
        [lambda X: X + 1.7e9, lambda X: X * 1e100, lambda X: X * 1e-100],
        ids=["timestamps", "huge", "tiny"],
    )
    def test_translation_and_scale_invariance(self, rng, transform):
        X = np.round(64 * make_blobs(rng, 1000, 20, 5)[0]) / 64
        original_model, transformed_model = (
            we.KMeans(5, init=x[:5], n_init=1, tol=0).fit(x) for x in (X, transform(X))
        )
        np.testing.assert_array_equal(transformed_model.labels_, original_model.labels_)
        expected = transform(original_model.cluster_centers_)
        atol = 8 * np.spacing(np.abs(expected).max()) + 1e-12 * np.ptp(expected)
        np.testing.assert_allclose(transformed_model.cluster_centers_, expected, rtol=0, atol=atol)

    @pytest.mark.parametrize("algorithm", ["lloyd", "elkan"])
    def test_seeding_finds_separate_clusters(self, rng, algorithm):
        X, labels = make_blobs(rng, 900, 6, 9, cluster_std=0.001)
        model = we.KMeans(9, algorithm=algorithm, random_state=0)
        assert is_same_partition(model.fit_predict(X), labels)

    def test_seeding_uses_the_weights(self, rng):
        X, labels = make_blobs(rng, 900, 3, 9, cluster_std=0.001)
        X = np.c_[X, 1e3 * rng.random(900)]
        model = we.KMeans(9, feature_weights={3: 1e-14}, max_iter=1, random_state=0)
        assert is_same_partition(model.fit_predict(X), labels)

    @pytest.mark.parametrize("init", ["k-means++", "random"])
    def test_random_state_and_n_init(self, rng, init):
        X = rng.random((300, 2))

        def fit_model(seed, n_init=1):
            return we.KMeans(20, init=init, n_init=n_init, random_state=seed).fit(X)

        assert_same(fit_model(1).cluster_centers_, fit_model(1).cluster_centers_)
        assert_same(*(fit_model(np.random.RandomState(1)).labels_ for _ in range(2)))
        single_init_inertias = [fit_model(seed).inertia_ for seed in range(9)]
        assert len(set(single_init_inertias)) > 1
        assert fit_model(0, n_init=30).inertia_ < np.median(single_init_inertias)

    def test_callable_init(self, rng):
        X = rng.random((100, 2))
        model = we.KMeans(3, init=lambda X, k, random_state: X[:k], n_init=1).fit(X)
        assert_same(model.labels_, we.KMeans(3, init=X[:3], n_init=1).fit(X).labels_)

    def test_sample_weight_equals_row_repetition(self, rng):
        X, counts = rng.random((200, 3)), rng.integers(0, 4, 200)
        model = we.KMeans(4, init=X[:4], n_init=1, tol=0)
        weighted = base.clone(model).fit(X, sample_weight=counts)
        repeated = model.fit(np.repeat(X, counts, axis=0))
        assert_close(weighted.cluster_centers_, repeated.cluster_centers_)
        assert weighted.score(X, sample_weight=counts) == pytest.approx(-repeated.inertia_)

    def test_empty_clusters_are_relocated(self, rng):
        X = rng.random((200, 2))
        model = we.KMeans(4, init=[[0.5, 0.5], [0.5, 0.5], [90, 90], [-90, 90]], n_init=1).fit(X)
        assert set(model.labels_) == {0, 1, 2, 3}

    @pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
    def test_fewer_distinct_rows_than_clusters(self):
        model = we.KMeans(4, random_state=0).fit([[0, 0], [1, 1]] * 10)
        assert model.inertia_ == 0
        assert np.isfinite(model.cluster_centers_).all()

    def test_centers_include_zero_weight_columns(self):
        model = we.KMeans(2, feature_weights=[1, 0], init=[[0, 0], [9, 0]], n_init=1)
        model.fit([[0, 100], [1, 300], [9, 100], [10, 500]])
        assert_close(model.cluster_centers_, [[0.5, 200], [9.5, 300]])

    def test_skip(self, rng):
        X, labels = make_blobs(rng, 600, 8, 3, cluster_std=0.1)
        X, w = np.c_[X[:, :4], insert_nans(rng, X[:, 4:], 0.3)], make_weights(rng, 8)
        model = we.KMeans(3, feature_weights=w, missing="skip", n_init=3, tol=0, random_state=0)
        assert is_same_partition(model.fit_predict(X), labels)
        means = [np.nanmean(X[model.labels_ == c], 0) for c in range(3)]
        np.testing.assert_allclose(model.cluster_centers_, means, atol=0.02)
        expected = ref.cdist(X, model.cluster_centers_, w, skip=True)
        assert_close(model.transform(X), expected)
        np.testing.assert_array_equal(model.predict(X), expected.argmin(1))

    @pytest.mark.parametrize(
        ("name", "value", "message"),
        [
            ("n_clusters", 0, "'n_clusters' parameter"),
            ("n_clusters", 11, "n_samples=10 should be >= n_clusters=11"),
            ("init", "best", "'init' parameter"),
            ("init", np.ones((2, 2)), "init has 2 centers"),
            ("n_init", 0, "'n_init' parameter"),
            ("max_iter", 0, "'max_iter' parameter"),
            ("tol", -1, "'tol' parameter"),
            ("algorithm", "fast", "'algorithm' parameter"),
        ],
    )
    def test_invalid_parameter_raises(self, rng, name, value, message):
        with pytest.raises(ValueError, match=message):
            create_small_estimator("KMeans", **{name: value}).fit(rng.random((10, 2)))


def test_kmeans_in_a_pipeline(rng):
    X, y = make_blobs(rng, 90, 4, 3, cluster_std=0.05)
    model = pipeline.make_pipeline(
        create_small_estimator("KMeans"), neighbors.KNeighborsClassifier()
    )
    assert model.set_output(transform="pandas").fit(X, y).score(X, y) == 1
    assert model[0].transform(X).columns.tolist() == ["kmeans0", "kmeans1", "kmeans2"]


def test_centers_keep_excluded_columns():
    X = pd.DataFrame({"id": list("abcd"), "b": [1, 3, 5, 9], "x": [0, 1, 10, 11]})
    model = we.KMeans(2, exclude=["id", "b"], init=[[0], [10]]).fit(X)
    np.testing.assert_array_equal(model.cluster_centers_, [[np.nan, 2, 0.5], [np.nan, 7, 10.5]])


def test_kmeans_keeps_nanosecond_differences():
    timestamps = 1_700_000_000_000_000_000 + np.array([[0], [1], [10], [11]])
    model = we.KMeans(2, random_state=0).fit(timestamps)
    assert model.labels_[0] == model.labels_[1] != model.labels_[2] == model.labels_[3]
    assert model.inertia_ == pytest.approx(1.0, rel=1e-12)
    assert model.predict(timestamps).tolist() == model.labels_.tolist()
