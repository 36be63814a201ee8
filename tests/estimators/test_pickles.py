"""The pickle format of estimators and results, and the migration from 0.1.0.

The fixtures were written by weuclid 0.1.0. Each case holds its pickles, inputs and outputs.
"""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import weuclid as we
from tests.helpers.assertions import assert_close, assert_same
from weuclid._pickle_format import FORMAT_VERSION, VERSION_KEY

pd = pytest.importorskip("pandas")
sklearn_base = pytest.importorskip("sklearn.base")


def load_fixture(name):
    return pickle.loads((Path(__file__).parents[1] / "data" / f"{name}-0.1.0.pickle").read_bytes())


CASES = load_fixture("estimator-cases")
X = np.array([[0.0, 1], [2, 5], [3, 9], [7, 4]])
NEIGHBOR_KEYS = {
    "_fit_X",
    "_fit_residuals",
    "n_samples_fit_",
    "effective_metric_",
    "effective_metric_params_",
}
KMEANS_KEYS = {
    "_center_residuals",
    "_rounded_centers",
    "cluster_centers_",
    "labels_",
    "inertia_",
    "n_iter_",
}


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def get_input(case, key):
    columns = case["columns"]
    return case[key] if columns is None else pd.DataFrame(case[key], columns=columns)


@pytest.mark.parametrize("convert", [lambda model: model, round_trip], ids=["loaded", "repickled"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_estimators_of_0_1_0_give_the_stored_results(case, convert):
    kmeans, neighbors, transformer = (convert(pickle.loads(x)) for x in case["pickles"].values())
    queries, expected = get_input(case, "queries"), case["expected"]
    assert_same(kmeans.cluster_centers_, expected["cluster_centers"])
    assert_same(kmeans.predict(queries), expected["predict"])
    if kmeans.scale and kmeans.missing == "skip":
        # 0.1.0 rescaled incomplete rows by the wrong weights, so compare only complete rows.
        is_complete = ~np.isnan(case["queries"]).any(axis=1)
        assert_close(kmeans.transform(queries)[is_complete], expected["transform"][is_complete])
        return
    assert_close(kmeans.transform(queries), expected["transform"])
    assert_close(kmeans.score(queries), expected["score"])
    assert_close(neighbors.kneighbors(queries)[0], expected["distances"])
    assert_same(neighbors.kneighbors(queries)[1], expected["indices"])
    assert_close(transformer.transform(queries).toarray(), expected["graph"])


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_estimators_of_0_1_0_equal_a_new_fit(case):
    queries = get_input(case, "queries")
    for stored in case["pickles"].values():
        actual = pickle.loads(stored)
        expected = sklearn_base.clone(actual).fit(get_input(case, "X"))
        assert actual.exclude == ()
        assert vars(actual).keys() == vars(expected).keys()
        assert actual._feature_state.keys() == expected._feature_state.keys()
        assert_close(actual.scale_, expected.scale_)
        if hasattr(actual, "kneighbors"):
            assert_close(actual.kneighbors(queries)[0], expected.kneighbors(queries)[0])


def test_replaced_centers_of_0_1_0_are_used():
    case = CASES["large_int64"]
    model = pickle.loads(case["pickles"]["KMeans"])
    model.cluster_centers_ = case["queries"][:1].astype(float).repeat(8, axis=0)
    assert model.transform(model.cluster_centers_[:1]).tolist() == [[0] * 8]


@pytest.mark.parametrize(
    "convert", [lambda result: result, round_trip], ids=["loaded", "repickled"]
)
@pytest.mark.parametrize("function", ["nearest", "within"])
@pytest.mark.parametrize("fixture_name", ["results", "results-pandas-index"])
def test_results_of_0_1_0_load(fixture_name, function, convert):
    case = load_fixture(fixture_name)[function]
    result = convert(pickle.loads(case["pickle"]))
    assert_same(result.distances, case["distances"])
    assert_same(result.indices, case["indices"])
    assert result.to_frame().to_dict("list") == case["frame"]
    if function == "within":
        assert_same(result.to_sparse().toarray(), case["dense"])


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        (we.KMeans(2), KMEANS_KEYS),
        (we.NearestNeighbors(), NEIGHBOR_KEYS),
        (we.KNeighborsTransformer(), NEIGHBOR_KEYS),
        (we.RadiusNeighborsTransformer(), NEIGHBOR_KEYS),
    ],
)
def test_estimator_keys_match_the_format_version(model, keys):
    """A change to these keys needs a new FORMAT_VERSION and a migration."""
    assert round_trip(model).get_params() == model.get_params()
    state = model.fit(X).__getstate__()
    assert state.pop(VERSION_KEY) == 1
    assert state.keys() == {*model.get_params(), *keys, "_feature_state", "n_features_in_"}
    assert state["_feature_state"].keys() == {
        "names",
        "column_count",
        "missing",
        "included_indices",
        "excluded_names",
        "active_indices",
        "weights",
        "column_scales",
        "skip_weights",
        "divisors",
        "constant_row",
    }


def test_result_keys_match_the_format_version():
    keys = {VERSION_KEY, "distances", "indices", "row_labels", "query_labels", "library"}
    assert we.nearest(X).__getstate__().keys() == keys
    keys |= {"queries", "query_offsets", "row_count"}
    assert we.within(X, radius=5).__getstate__().keys() == keys


@pytest.mark.parametrize(
    "create_object",
    [we.KMeans, we.NearestNeighbors, lambda: we.nearest(X), lambda: we.within(X, radius=5)],
)
def test_newer_format_version_raises(create_object):
    value = create_object()
    state = value.__getstate__() | {VERSION_KEY: FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match=rf"format version {FORMAT_VERSION + 1}.*upgrade weuclid"):
        value.__setstate__(state)


def test_missing_stored_key_raises_on_loading():
    state = we.NearestNeighbors().fit(X).__getstate__()
    del state["_fit_X"]
    with pytest.raises(ValueError, match=r"lacks the keys \['_fit_X'\]"):
        we.NearestNeighbors().__setstate__(state)


def test_output_configuration_is_preserved_by_copying():
    model = we.KMeans(2, random_state=0).set_output(transform="pandas").fit(X)
    for duplicate in (round_trip(model), copy.deepcopy(model)):
        assert duplicate.transform(X).equals(model.transform(X))


@pytest.mark.parametrize("feature_weights", [{"unknown": 1}, {"c": 0}])
def test_weights_changed_after_a_0_1_0_fit_do_not_prevent_loading(monkeypatch, feature_weights):
    case = CASES["data_frame_scaled"]
    set_state = we.KMeans.__setstate__
    monkeypatch.setattr(
        we.KMeans,
        "__setstate__",
        lambda model, state: set_state(model, state | {"feature_weights": feature_weights}),
    )
    model = pickle.loads(case["pickles"]["KMeans"])
    assert_close(model.transform(get_input(case, "queries")), case["expected"]["transform"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickles_of_0_1_0_load(data_dir):
    """Each was fitted on the rows below, with feature_weights=[9, 4, 0] and scale=True."""
    rows = np.array([[0, 0, 7], [0, 1, 7], [4, 0, 8], [4, 2, 9]])
    kmeans, neighbors, graph = pickle.loads((data_dir / "estimators-0.1.0.pickle").read_bytes())
    expected = we.cdist(rows, rows, w=[9, 4, 0] / rows.var(axis=0, ddof=1))
    assert kmeans.cluster_centers_.tolist() == [[0, 0.5, 7], [4, 1, 8.5]]
    assert kmeans.predict(rows).tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(neighbors.kneighbors(rows)[0], np.sort(expected)[:, :2], rtol=1e-12)
    np.testing.assert_allclose(graph.transform(rows).toarray(), expected, rtol=1e-12)
