"""KNeighborsClassifier and KNeighborsRegressor."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weuclid as we

sklearn_neighbors = pytest.importorskip("sklearn.neighbors")
estimator_checks = pytest.importorskip("sklearn.utils.estimator_checks")
model_selection = pytest.importorskip("sklearn.model_selection")

FEATURE_WEIGHTS = np.array([4.0, 0.25, 1.0])
VOTE_WEIGHTS = ["uniform", "distance", None, lambda distances: np.exp(-distances)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator_class", [we.KNeighborsClassifier, we.KNeighborsRegressor])
def test_passes_check_estimator(estimator_class):
    results = estimator_checks.check_estimator(estimator_class(), on_fail=None)
    assert [result for result in results if result["status"] == "failed"] == []


@pytest.mark.parametrize("weights", VOTE_WEIGHTS)
@pytest.mark.parametrize("output_shape", [(), (2,)])
def test_predictions_match_sklearn_on_scaled_columns(rng, monkeypatch, weights, output_shape):
    monkeypatch.setattr("weuclid._estimators.supervised.MAX_VOTE_ELEMENTS", 20)
    X = rng.normal(size=(60, 3))
    queries = np.vstack([X[:5], rng.normal(size=(20, 3))])
    labels = rng.choice(["a", "b", "c"], (60, *output_shape))
    targets = rng.normal(size=labels.shape)
    scales = np.sqrt(FEATURE_WEIGHTS)
    for name, y in {"KNeighborsRegressor": targets, "KNeighborsClassifier": labels}.items():
        actual = getattr(we, name)(4, weights=weights, feature_weights=FEATURE_WEIGHTS).fit(X, y)
        actual = pickle.loads(pickle.dumps(actual)) if isinstance(weights, str) else actual
        expected = getattr(sklearn_neighbors, name)(4, weights=weights).fit(X * scales, y)
        assert_matches = assert_allclose if y is targets else assert_array_equal
        assert_matches(actual.predict(queries), expected.predict(queries * scales))
        assert_matches(actual.predict(None), expected.predict(None))
    assert_allclose(actual.predict_proba(queries), expected.predict_proba(queries * scales))


def test_inverse_distance_weights_do_not_overflow():
    model = we.KNeighborsRegressor(2, weights="distance").fit([[2.0**-1070], [2.0**-1069]], [3, 6])
    assert_allclose(model.predict([[0.0]]), [4])


def test_unfilled_slots_do_not_vote():
    X = [[0, np.nan], [np.nan, 1], [np.nan, 2]]
    classifier = we.KNeighborsClassifier(3, missing="skip").fit(X, [1, 0, 0])
    assert classifier.predict_proba([[5, np.nan]]).tolist() == [[0, 1]]
    with pytest.raises(ValueError, match="row 1 of X has no neighbor"):
        classifier.predict([[5, np.nan], [np.nan, np.nan]])
    regressor = we.KNeighborsRegressor(3, weights="distance", missing="skip").fit(X, [7, 1, 1])
    assert_array_equal(regressor.predict([[5, np.nan], [np.nan, np.nan]]), [7, np.nan])


def test_invalid_vote_weights_raise():
    model = we.KNeighborsClassifier(1, weights=np.zeros_like).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="weights returned 0 for every neighbor of row 0"):
        model.predict([[0]])
    with pytest.raises(ValueError, match="weights returned shape"):
        model.set_params(weights=np.ravel).predict([[0]])


def test_targets_are_copied():
    y = np.array([1.0, 2.0])
    model = we.KNeighborsRegressor(1).fit([[0], [1]], y)
    y[:] = 0
    assert model.predict([[1]]).tolist() == [2]


def test_grid_search_tunes_feature_weights(rng):
    X = rng.normal(size=(90, 2)) * [1, 100]
    grid = {"n_neighbors": [1, 3], "feature_weights": [[1, 1], [1, 0]]}
    search = model_selection.GridSearchCV(we.KNeighborsClassifier(), grid, cv=3).fit(X, X[:, 0] > 0)
    assert search.best_params_["feature_weights"] == [1, 0]
