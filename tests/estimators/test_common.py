"""Behavior shared by all estimators."""

import pickle

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close, assert_same
from tests.helpers.estimators import compute_result, create_small_estimator, parametrize_estimators
from tests.helpers.generators import insert_nans

pd = pytest.importorskip("pandas")
base = pytest.importorskip("sklearn.base")
estimator_checks = pytest.importorskip("sklearn.utils.estimator_checks")
exceptions = pytest.importorskip("sklearn.exceptions")

# scikit-learn's own KMeans does not pass this check either.
EXPECTED_FAILED_CHECKS = {
    "KMeans": {"check_sample_weight_equivalence_on_dense_data": "seeding is random"},
}


@parametrize_estimators
@pytest.mark.filterwarnings("ignore")
def test_check_estimator(name):
    results = estimator_checks.check_estimator(
        getattr(we, name)(), expected_failed_checks=EXPECTED_FAILED_CHECKS.get(name), on_fail=None
    )
    assert len(results) > 20
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@parametrize_estimators
def test_clone_and_pickle(rng, name):
    X = pd.DataFrame(rng.random((200, 3)), columns=list("abc"))
    model = create_small_estimator(name, feature_weights={"b": 4}, scale=True).fit(X)
    assert model.get_params()["feature_weights"] == {"b": 4}
    assert_same(compute_result(pickle.loads(pickle.dumps(model)), X), compute_result(model, X))
    assert_same(compute_result(base.clone(model).fit(X), X), compute_result(model, X))


@parametrize_estimators
def test_columns_are_matched_by_name_and_dtypes_may_differ(rng, name):
    X = pd.DataFrame(rng.integers(0, 50, (60, 3)), columns=["age", "height", "mass"])
    model = create_small_estimator(name, feature_weights={"mass": 4}).fit(X.astype(np.float32))
    assert model.feature_names_in_.tolist() == ["age", "height", "mass"]
    assert model.n_features_in_ == 3
    assert_same(
        compute_result(model, X[["mass", "age", "height"]]),
        compute_result(model, X.astype(np.float64)),
    )
    with pytest.raises(ValueError, match="mass"):
        compute_result(model, X.rename(columns={"mass": "girth"}))


@parametrize_estimators
def test_other_table_libraries(rng, name):
    pl = pytest.importorskip("polars")
    X = rng.random((50, 2))
    model = create_small_estimator(name, feature_weights={"b": 4}).fit(
        pl.DataFrame({"a": X[:, 0], "b": X[:, 1]})
    )
    expected = compute_result(create_small_estimator(name, feature_weights=[1, 4]).fit(X), X)
    assert_close(compute_result(model, pl.DataFrame({"b": X[:, 1], "a": X[:, 0]})), expected)


@parametrize_estimators
def test_scale_is_learned_at_fit(rng, name):
    X, queries, w = rng.random((80, 3)) * [1, 50, 900], rng.random((9, 3)), [5, 1, 2]
    scaled = create_small_estimator(name, feature_weights=w, scale=True).fit(X)
    explicit = create_small_estimator(name, feature_weights=ref.compute_scaled_weights(X, w)).fit(X)
    assert_close(compute_result(scaled, queries), compute_result(explicit, queries))


@parametrize_estimators
def test_invalid_state_or_input_raises(rng, name):
    X = rng.random((20, 2))
    with pytest.raises(exceptions.NotFittedError, match="not fitted"):
        compute_result(create_small_estimator(name), X)
    for parameters, message in [
        ({"feature_weights": {"a": 1}}, "unknown column 'a'"),
        ({"missing": "ignore"}, "'missing' parameter"),
    ]:
        with pytest.raises(ValueError, match=message):
            create_small_estimator(name, **parameters).fit(X)
    with pytest.raises(ValueError, match="X must not contain infs or NaNs"):
        create_small_estimator(name).fit(insert_nans(rng, X, 0.5))
    for queries, message in [
        ([[1, np.nan]], "NaN.* row 0, column 1"),
        ([[1, np.inf]], "inf in row 0, column 1"),
        ([[1, 2, 3]], "X has 3 features"),
    ]:
        with pytest.raises(ValueError, match=message):
            compute_result(create_small_estimator(name).fit(X), queries)


@pytest.mark.parametrize("missing", ["raise", "skip"])
@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
def test_empty_queries_give_empty_results(rng, convert, missing):
    X = convert(rng.random((20, 2)))
    queries = X[:0]
    model = we.NearestNeighbors(missing=missing).fit(X)
    assert [result.shape for result in model.radius_neighbors(queries)] == [(0,), (0,)]
    assert [result.shape for result in model.kneighbors(queries)] == [(0, 5), (0, 5)]
    assert model.kneighbors_graph(queries).shape == (0, 20)
    assert model.radius_neighbors_graph(queries).shape == (0, 20)
    kmeans = create_small_estimator("KMeans", missing=missing).fit(X)
    assert kmeans.predict(queries).shape == (0,)
    assert kmeans.transform(queries).shape == (0, 3)
    assert kmeans.score(queries) == kmeans.score(queries, sample_weight=[]) == 0


@parametrize_estimators
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_excluded_columns_may_be_present_or_absent(rng, name):
    X = pd.DataFrame(rng.random((40, 3)), columns=list("abc"))
    X.insert(0, "id", [f"row{index}" for index in range(40)])
    included = X[["a", "c"]]
    options = {"feature_weights": {"c": 4}, "scale": True}
    model = create_small_estimator(name, exclude=["id", "b"], **options).fit(X)
    expected = compute_result(create_small_estimator(name, **options).fit(included), included)
    assert model.n_features_in_ == 4
    for queries in (X, included, X[["c", "id", "a"]], X.to_numpy(), included.to_numpy()):
        assert_close(compute_result(model, queries), expected)


@parametrize_estimators
def test_per_column_scale(rng, name):
    X = pd.DataFrame(rng.random((40, 3)), columns=list("abc"))
    expected = compute_result(create_small_estimator(name, feature_weights=[1 / 4, 0, 4]).fit(X), X)
    scales = {"c": 0.5, "a": 2, "b": 0}
    for scale in (scales, pd.Series(scales), np.array([2, 0, 0.5])):
        model = base.clone(create_small_estimator(name, scale=scale)).fit(X)
        assert model.scale_.tolist() == [2, 0, 0.5]
        assert_close(compute_result(model, X), expected)


@parametrize_estimators
def test_scale_attribute_is_read_only(rng, name):
    X = rng.random((40, 3))
    assert not hasattr(create_small_estimator(name), "scale_")
    assert create_small_estimator(name).fit(X).scale_.tolist() == [1, 1, 1]
    model = create_small_estimator(name, scale=True, exclude=[1]).fit(X)
    assert_close(model.scale_, X.std(axis=0, ddof=1) * [1, 0, 1])
    with pytest.raises(ValueError, match="read-only"):
        model.scale_[0] = 1
    with pytest.raises(AttributeError, match="no setter"):
        model.scale_ = np.ones(3)


@parametrize_estimators
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_edited_feature_names_are_used(rng, name):
    X = pd.DataFrame(rng.random((30, 3)), columns=list("abc"))
    model = create_small_estimator(name, feature_weights={"a": 9}, exclude="c").fit(X)
    expected = compute_result(model, X)
    model.feature_names_in_[:] = ["b", "a", "z"]
    renamed = X.set_axis(["b", "a", "z"], axis=1)
    assert_same(compute_result(model, renamed[["z", "a", "b"]]), expected)
    model.feature_names_in_ = ["a"]
    with pytest.raises(ValueError, match="feature_names_in_ has 1 names"):
        compute_result(model, X)
    del model.feature_names_in_
    assert_same(compute_result(model, renamed), expected)
