"""NearestNeighbors and the graph transformers."""

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close, assert_same
from tests.helpers.estimators import is_same_partition
from tests.helpers.generators import (
    DISTRIBUTIONS,
    insert_nans,
    make_blobs,
    make_sample_pair,
    make_weights,
)

pd = pytest.importorskip("pandas")
cluster = pytest.importorskip("sklearn.cluster")
manifold = pytest.importorskip("sklearn.manifold")
model_selection = pytest.importorskip("sklearn.model_selection")
neighbors = pytest.importorskip("sklearn.neighbors")
pipeline = pytest.importorskip("sklearn.pipeline")


@pytest.mark.usefixtures("simd")
class TestNeighbors:
    @pytest.mark.parametrize(("n", "d"), [(50, 6), (4000, 3), (3000, 24)])
    @pytest.mark.parametrize("distribution", ["uniform", "timestamps", "lattice", "outliers"])
    def test_kneighbors_matches_brute_force(self, rng, n, d, distribution):
        (X, queries), w = make_sample_pair(rng, distribution, n, 40, d), make_weights(rng, d)
        model = we.NearestNeighbors(feature_weights=w).fit(X)
        distances, indices = ref.find_top_k(ref.compute_search_distances(X, queries, w), 5)
        for rows in [slice(None), slice(0, 1), slice(7, 8), slice(9, 12)]:
            assert_same(model.kneighbors(queries[rows])[0], distances[rows])
            np.testing.assert_array_equal(model.kneighbors(queries[rows])[1], indices[rows])
        np.testing.assert_array_equal(model.kneighbors(queries, 2, False), indices[:, :2])

    def test_self_query_excludes_the_query_row(self, rng):
        X = DISTRIBUTIONS["duplicates"](rng, 60, 4)
        model = we.NearestNeighbors().fit(X)
        np.testing.assert_array_equal(
            model.kneighbors()[1], ref.find_top_k(ref.compute_search_distances(X), 5)[1]
        )
        with pytest.raises(ValueError, match=r"n_neighbors must be .*rows available"):
            model.kneighbors(n_neighbors=60)

    @pytest.mark.parametrize("is_self_query", [False, True])
    def test_against_scikit_learn(self, rng, is_self_query):
        X, w = rng.random((150, 4)), make_weights(rng, 4)
        queries = None if is_self_query else rng.random((30, 4))
        scaled_queries = None if is_self_query else queries * np.sqrt(w)
        actual = we.NearestNeighbors(radius=0.5, feature_weights=w).fit(X)
        sklearn_model = neighbors.NearestNeighbors(radius=0.5, algorithm="kd_tree").fit(
            X * np.sqrt(w)
        )
        assert actual.n_samples_fit_ == 150
        for method in ["kneighbors_graph", "radius_neighbors_graph"]:
            for options in [{}, {"mode": "distance"}]:
                graph = getattr(actual, method)(queries, **options)
                assert graph.format == "csr"
                assert_close(
                    graph.toarray(),
                    getattr(sklearn_model, method)(scaled_queries, **options).toarray(),
                )
        distances, indices = actual.radius_neighbors(queries, sort_results=True)
        expected = sklearn_model.radius_neighbors(scaled_queries, sort_results=True)
        assert distances.dtype == indices.dtype == object
        assert [row.tolist() for row in indices] == [row.tolist() for row in expected[1]]
        assert_close(np.concatenate(distances), np.concatenate(expected[0]))

    def test_skip(self, rng):
        X, queries = insert_nans(rng, rng.random((2, 50, 8)))
        distances, indices = we.NearestNeighbors(missing="skip").fit(X).kneighbors(queries)
        expected = ref.find_top_k(ref.cdist(queries, X, skip=True), 5)
        np.testing.assert_array_equal(indices, expected[1])
        assert_close(distances, expected[0])

    @pytest.mark.parametrize("mode", ["distance", "connectivity"])
    def test_transformer_against_scikit_learn(self, rng, mode):
        X, w = rng.random((80, 4)), make_weights(rng, 4)
        actual = we.KNeighborsTransformer(mode=mode, feature_weights=w).fit_transform(X)
        sklearn_model = neighbors.KNeighborsTransformer(mode=mode, algorithm="kd_tree")
        expected = sklearn_model.fit_transform(X * np.sqrt(w))
        np.testing.assert_array_equal(actual.indptr, expected.indptr)
        np.testing.assert_array_equal(actual.indices, expected.indices)
        assert_close(actual.data, expected.data)


def test_grid_search_over_feature_weights(rng):
    y = np.arange(120) % 2
    X = pd.DataFrame({"signal": y + 0.1 * rng.random(120), "noise": 1000 * rng.random(120)})
    model = pipeline.Pipeline(
        [
            ("graph", we.KNeighborsTransformer()),
            ("vote", neighbors.KNeighborsClassifier(metric="precomputed")),
        ]
    )
    grid = {"graph__feature_weights": [None, {"noise": 1e-8}]}
    search = model_selection.GridSearchCV(model, grid, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {"graph__feature_weights": {"noise": 1e-8}}
    assert search.best_score_ == 1


def test_radius_graph_gives_the_clusters_of_dbscan(data_dir):
    X = pd.read_csv(data_dir / "penguins.csv").filter(regex="_mm|_g").dropna()
    graph = we.RadiusNeighborsTransformer(radius=0.8, scale=True).fit_transform(X)
    labels = cluster.DBSCAN(0.8, min_samples=10, metric="precomputed").fit_predict(graph)
    assert labels.max() == 1
    assert_same(labels, cluster.DBSCAN(0.8, min_samples=10).fit_predict(X / X.std()))


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_radius_transformer_matches_scikit_learn(rng, mode):
    X, queries, w = rng.random((80, 4)), rng.random((20, 4)), make_weights(rng, 4)
    actual = we.RadiusNeighborsTransformer(radius=0.7, mode=mode, feature_weights=w).fit(X)
    expected = neighbors.RadiusNeighborsTransformer(radius=0.7, mode=mode, algorithm="kd_tree")
    expected.fit(X * np.sqrt(w))
    assert actual.get_feature_names_out().tolist() == expected.get_feature_names_out().tolist()
    for rows in (X, queries):
        graph, expected_graph = actual.transform(rows), expected.transform(rows * np.sqrt(w))
        np.testing.assert_array_equal(graph.indptr, expected_graph.indptr)
        assert_close(graph.toarray(), expected_graph.toarray())


def test_sparse_results_have_int32_indices(rng):
    X, labels = make_blobs(rng, 40, 2, 2, cluster_std=0.05)
    model = we.NearestNeighbors().fit(X)
    graphs = [
        we.within(X, radius=1).to_sparse(),
        model.kneighbors_graph(),
        model.radius_neighbors_graph(),
        we.KNeighborsTransformer(missing="skip").fit_transform(X),
        we.RadiusNeighborsTransformer().fit_transform(X),
    ]
    for graph in graphs:
        assert graph.indices.dtype == graph.indptr.dtype == np.int32
    spectral = cluster.SpectralClustering(2, affinity="precomputed", random_state=0)
    with pytest.warns(UserWarning, match="not fully connected"):
        assert is_same_partition(spectral.fit_predict(graphs[0]), labels)


def test_scale_attribute_reproduces_the_metric(rng):
    X, queries, w = rng.random((40, 3)) * [1, 50, 900], rng.random((5, 3)), [5, 1, 2]
    model = we.NearestNeighbors(feature_weights=w, scale=True).fit(X)
    actual = we.nearest(X, queries, k=5, w=w, scale=model.scale_).distances
    assert_close(actual, model.kneighbors(queries)[0])


@pytest.mark.parametrize("attribute", ["n_features_in_", "n_samples_fit_"])
def test_edited_counts_raise(rng, attribute):
    X = rng.random((30, 3))
    model = we.NearestNeighbors().fit(X)
    setattr(model, attribute, 2)
    with pytest.raises(ValueError, match=f"{attribute} is 2, but"):
        model.kneighbors_graph(X)


def test_graph_is_valid_tsne_input(rng):
    X, y = make_blobs(rng, 60, 5, 2, cluster_std=0.05)
    embedding = pipeline.make_pipeline(
        we.KNeighborsTransformer(n_neighbors=25, feature_weights=make_weights(rng, 5)),
        manifold.TSNE(metric="precomputed", init="random", perplexity=8, random_state=0),
    ).fit_transform(X)
    assert (
        y[ref.find_top_k(ref.compute_search_distances(embedding), 1)[1][:, 0]] == y
    ).mean() > 0.9
