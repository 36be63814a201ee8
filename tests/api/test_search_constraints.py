"""Groups, masks, per-query weights, calipers and matching, against a direct scan."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weuclid as we
from tests.helpers.search_methods import METHODS, force_search_method
from weuclid._algorithms import grouped_search, matching
from weuclid._algorithms.reweighted_search import ReweightedSearch


def scan_distances(data, queries, w, scale=1.0):
    """Distances of shape (queries, rows) under missing="skip"; NaN without a common column."""
    weights = np.broadcast_to(w, queries.shape)[:, np.newaxis].astype(float)
    squares = (queries[:, np.newaxis].astype(float) - data) ** 2 / np.square(scale)
    present = (weights * ~np.isnan(squares)).sum(axis=2)
    total = weights.sum(axis=2)
    sums = np.nansum(weights * squares, axis=2)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.sqrt(np.where(present == total, sums, sums * total / present))


def select_top_k(distances, k, sign=1):
    indices = (sign * distances).argsort(axis=1, kind="stable")[:, :k]
    best = np.take_along_axis(distances, indices, 1)
    return best, np.where(np.isnan(best), -1, indices)


def match_directly(distances, k):
    best = np.full((len(distances), k), np.nan)
    indices = np.full(best.shape, -1)
    counts = [0] * len(distances)
    used_rows = set()
    for pair in distances.argsort(axis=None, kind="stable")[
        : np.isfinite(distances).sum()
    ].tolist():
        query, row = divmod(pair, distances.shape[1])
        if counts[query] < k and row not in used_rows:
            used_rows.add(row)
            best[query, counts[query]] = distances[query, row]
            indices[query, counts[query]] = row
            counts[query] += 1
    return best, indices


def assert_same_neighbors(actual, expected):
    assert_array_equal(actual[1], expected[1])
    assert_allclose(actual[0], expected[0], rtol=1e-12)


def assert_same_matches(actual, distances):
    best, indices = select_top_k(distances, distances.shape[1])
    is_filled = indices >= 0
    assert_array_equal(actual.queries, is_filled.nonzero()[0])
    assert_same_neighbors((actual.distances, actual.indices), (best[is_filled], indices[is_filled]))


def generate_problem(rng):
    """Return data, queries, options, and the distances with NaN for the pairs ruled out."""
    row_count = rng.choice([4, 40, 300])
    column_count = rng.choice([1, 3, 9, 40, 140])
    is_self_query = rng.random() < 0.25
    query_count = row_count if is_self_query else rng.choice([1, 7, 90])
    shape = row_count + query_count, column_count
    is_tied = rng.random() < 0.5
    values = rng.integers(3, size=shape).astype(float) if is_tied else rng.normal(size=shape)
    if is_tied and rng.random() < 0.5:
        values = values[rng.integers(8, size=len(values)) % len(values)]
    options = {}
    if rng.random() < 0.3 and column_count > 1:
        options["missing"] = "skip"
        values[3:][rng.random(shape)[3:] < rng.choice([0.2, 0.01]) / column_count**0.5] = np.nan
    values = np.asarray(values, rng.choice(["f4", "f8"]), order=rng.choice(["C", "F"]))
    data = values[:row_count]
    queries = data if is_self_query else values[row_count:]
    w = rng.integers(4, size=(query_count, column_count) if rng.random() < 0.6 else column_count)
    scale = 1.0
    if rng.random() < 0.4:
        options["scale"] = 2.0 ** rng.integers(-2, 3, column_count) if is_tied else True
        scale = options["scale"] if is_tied else np.nanstd(data.astype(float), axis=0, ddof=1)
    distances = scan_distances(data, queries, w, scale)
    if is_self_query:
        np.fill_diagonal(distances, np.nan)
    if rng.random() < 0.5:
        group_count = rng.choice([2, 25])
        options["by"] = query_by = rng.integers(group_count, size=row_count) * 10
        if not is_self_query:
            options["query_by"] = query_by = rng.integers(group_count + 1, size=query_count) * 10
        distances[query_by[:, np.newaxis] != options["by"]] = np.nan
    if rng.random() < 0.5:
        options["where"] = rng.random(row_count) < rng.choice([0, 0.1, 0.9])
        distances[:, ~options["where"]] = np.nan
    return data, None if is_self_query else queries, options | {"w": w}, distances


@pytest.mark.parametrize("method", [*METHODS, "automatic"])
@pytest.mark.parametrize("seed", range(3))
def test_combined_options_equal_direct_scan(monkeypatch, method, seed):
    rng = np.random.default_rng([seed, len(method)])
    if method != "automatic":
        force_search_method(monkeypatch, method)
    monkeypatch.setattr(grouped_search, "MIN_INDEXED_GROUP_CYCLES", [0, 2000, 1e9][seed])
    monkeypatch.setattr(matching, "MAX_LIST_LENGTH", [2, 8, 128][seed])
    for _ in range(20):
        data, queries, options, distances = generate_problem(rng)
        k = int(rng.choice([1, 3]))
        actual = we.farthest(data, queries, k=k, **options)
        assert_same_neighbors(actual, select_top_k(distances, k, -1))
        typical = np.median(np.append(distances[distances > 0], 1))
        radius = typical * rng.uniform(0.7, 1.3, len(distances) if rng.random() < 0.5 else ())
        close = np.where(distances <= np.reshape(radius, (-1, 1)), distances, np.nan)
        assert_same_matches(we.within(data, queries, radius=radius, **options), close)
        if rng.random() < 0.5:
            options["radius"] = radius
            distances = close
        assert_same_neighbors(we.nearest(data, queries, k=k, **options), select_top_k(distances, k))
        if queries is not None:
            actual = we.nearest(data, queries, k=k, replace=False, **options)
            assert_same_neighbors(actual, match_directly(distances, k))


@pytest.mark.parametrize("column_count", [2, 6, 70])
@pytest.mark.parametrize("query_count", [1, 60])
@pytest.mark.parametrize("scale", [False, True])
def test_fitted_queries_take_weights_and_masks(column_count, query_count, scale):
    pytest.importorskip("sklearn")
    rng = np.random.default_rng(column_count)
    data = rng.normal(size=(2500, column_count))
    queries = rng.normal(size=(query_count, column_count))
    fitted_weights = rng.uniform(0.5, 2, column_count)
    model = we.NearestNeighbors(feature_weights=fitted_weights, scale=scale).fit(data)
    before = model.kneighbors(queries)
    vector = rng.uniform(0.1, 3, column_count)
    matrix = rng.integers(3, size=queries.shape)
    for w in (None, vector, vector * (np.arange(column_count) > 0), matrix):
        weights = fitted_weights if w is None else w
        every = scan_distances(data, queries, weights, data.std(axis=0, ddof=1) if scale else 1.0)
        for share in (1, 0.9, 0.01):
            where = None if share == 1 else rng.random(len(data)) < share
            distances = every if where is None else np.where(where, every, np.nan)
            options = {"feature_weights": w, "where": where}
            assert_same_neighbors(model.kneighbors(queries, **options), select_top_k(distances, 5))
            radius = np.nanquantile(distances, 0.1, axis=1) * (1 + 1e-9)
            indices = model.radius_neighbors(queries, radius, return_distance=False, **options)
            for actual, row, limit in zip(indices, distances, radius, strict=True):
                assert_array_equal(np.sort(actual), (row <= limit).nonzero()[0])
    assert_array_equal(model.kneighbors(queries), before)


def test_fitted_self_query_with_mask_and_weights():
    pytest.importorskip("sklearn")
    rng = np.random.default_rng(0)
    data = rng.normal(size=(300, 3))
    where = rng.random(300) < 0.5
    model = we.NearestNeighbors().fit(data)
    for w in (rng.random(3), rng.random(data.shape)):
        distances = np.where(where, scan_distances(data, data, w), np.nan)
        np.fill_diagonal(distances, np.nan)
        actual = model.kneighbors(feature_weights=w, where=where)
        assert_same_neighbors(actual, select_top_k(distances, 5))


def test_fitted_query_with_new_weights_reads_quantized_rows(monkeypatch):
    pytest.importorskip("sklearn")
    rng = np.random.default_rng(1)
    data = rng.random((5000, 200), np.float32)
    w = rng.random(200)
    requests = []
    search = ReweightedSearch.search
    monkeypatch.setattr(
        ReweightedSearch, "search", lambda *arguments: requests.append(search(*arguments))
    )
    actual = we.NearestNeighbors().fit(data).kneighbors(data[:1] + 0.1, feature_weights=w)
    assert len(requests) == 1
    assert_same_neighbors(actual, select_top_k(scan_distances(data, data[:1] + 0.1, w), 5))


@pytest.mark.parametrize("column_count", [1, 2, 17, 384])
@pytest.mark.parametrize("spacing", [1e-9, 1e-5, 1e-4])
def test_reweighted_filter_keeps_near_ties(monkeypatch, column_count, spacing):
    """Rows on a thin shell under the query's weights differ by less than the int16 rounding."""
    force_search_method(monkeypatch, "quantized")
    rng = np.random.default_rng(column_count)
    w = np.array([10 ** rng.uniform(-2, 0, column_count), np.ones(column_count)])
    queries = rng.normal(size=(2, column_count)) * 0.01
    directions = rng.normal(size=(1000, column_count))
    radii = 1 + spacing * (rng.permutation(1000) - 499.5) / 100
    lengths = np.sqrt(directions**2 @ w[0])
    data = queries[0] + directions * (radii / lengths)[:, np.newaxis]
    distances = scan_distances(data, queries, w)
    assert_same_neighbors(we.nearest(data, queries, k=7, w=w), select_top_k(distances, 7))
    assert_same_neighbors(we.farthest(data, queries, k=7, w=w), select_top_k(distances, 7, -1))
    close = np.where(distances <= 1, distances, np.nan)
    assert_same_matches(we.within(data, queries, radius=1, w=w), close)


@pytest.mark.parametrize("method", METHODS)
def test_zero_weight_hides_a_column_whose_square_overflows(monkeypatch, method):
    force_search_method(monkeypatch, method)
    data = np.array([[1e300, 3e-200], [-1e300, 1e-200], [0, 2e-200]])
    result = we.nearest(data, [[1e300, 0], [1e300, 0]], w=[[0, 4], [1, 0]], k=2)
    assert_same_neighbors(result, ([[2e-200, 4e-200], [0, 1e300]], [[1, 2], [0, 2]]))


@pytest.mark.parametrize("method", METHODS)
def test_large_integers_with_query_weights(monkeypatch, method):
    force_search_method(monkeypatch, method)
    data = 2**60 + np.arange(80).reshape(40, 2)
    result = we.nearest(data, data[[5, 9]] + [0, 2], w=[[1, 0], [0, 1]], where=np.arange(40) != 5)
    assert_same_neighbors(result, ([[2], [0]], [[4], [10]]))


MATCHING_CASES = {
    "ratings": lambda rng, n: rng.choice([3, 4, 5], (n, 6), p=[0.1, 0.3, 0.6]),
    "binary": lambda rng, n: rng.integers(2, size=(n, 9)),
    "constant": lambda rng, n: np.ones((n, 2)),
    "normal": lambda rng, n: rng.normal(size=(n, 6)),
    "scores": lambda rng, n: rng.normal(size=(n, 1)),
}


@pytest.mark.parametrize("case", MATCHING_CASES)
@pytest.mark.parametrize(("query_count", "k", "shift"), [(200, 1, 0), (150, 3, 2), (600, 1, 1)])
def test_matching_equals_definition(case, query_count, k, shift):
    rng = np.random.default_rng(query_count)
    data = MATCHING_CASES[case](rng, 500)
    queries = MATCHING_CASES[case](rng, query_count) + shift
    expected = match_directly(scan_distances(data, queries, 1), k)
    assert_same_neighbors(we.nearest(data, queries, k=k, replace=False), expected)


@pytest.mark.parametrize("case", ["ratings", "constant", "normal"])
def test_matching_searches_each_query_about_once(monkeypatch, case):
    rng = np.random.default_rng(2)
    query_counts = []
    find_top_k = matching.find_top_k

    def count_queries(index, metric, queries, options):
        query_counts.append(queries.row_count)
        return find_top_k(index, metric, queries, options)

    monkeypatch.setattr(matching, "find_top_k", count_queries)
    data, queries = (MATCHING_CASES[case](rng, count) for count in (8000, 2000))
    assert len(np.unique(we.nearest(data, queries, replace=False).indices)) == 2000
    assert sum(query_counts) < 2400
    assert len(query_counts) < 40


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_tables_match_groups_and_weights_by_name(library):
    module = pytest.importorskip(library)
    create = module.table if library == "pyarrow" else module.DataFrame
    data = create({"team": list("abab"), "x": [0, 1, 4, 5], "y": [4, 5, 0, 1]})
    queries = create({"y": [0, 0, 0], "x": [0, 0, 0], "team": list("bac")})
    w = create({"y": [0, 1, 1], "x": [1, 0, 1], "team": list("bac")})
    assert we.nearest(data, queries, by="team", w=w).indices.tolist() == [[1], [2], [-1]]
    record = {"x": 5, "y": 0, "team": "a"}
    assert we.nearest(data, record, by="team").indices.tolist() == [[2]]
    assert we.nearest(data, [5, 0], by="team", query_by="b").indices.tolist() == [[3]]
    where = create({"flag": [True, True, False, True]})["flag"]
    assert we.nearest(data, record, by="team", where=where).indices.tolist() == [[0]]


def test_pandas_arguments_are_aligned_by_index():
    pd = pytest.importorskip("pandas")
    data = pd.DataFrame({"x": [0, 1, 5], "y": [0, 9, 1]}, index=list("abc"))
    where = pd.Series([True, True, False], index=list("cba"))
    radius = pd.Series([0, 9, 9], index=list("cba"))
    w = pd.DataFrame({"x": [1, 1, 0]}, index=list("cba"))
    result = we.nearest(data, where=where, radius=radius, w=w)
    assert_same_neighbors(result, ([[1], [80**0.5], [np.nan]], [[2], [2], [-1]]))


def test_by_matches_an_index_level_with_a_column():
    table = pytest.importorskip("pandas").DataFrame({"team": list("ab"), "x": [0, 0]})
    for data, queries in [(table.set_index("team"), table), (table, table.set_index("team"))]:
        assert we.nearest(data, queries, by="team").indices.tolist() == [[0], [1]]


def test_empty_inputs():
    rows = np.ones((2, 3))
    empty = rows[:0]
    assert we.within(empty, rows, radius=1, scale=True).to_sparse().shape == (2, 0)
    assert len(we.within(empty, radius=1).indices) == 0
    options = {"by": [], "query_by": [1, 2], "where": [], "w": rows}
    assert len(we.within(empty, rows, radius=1, **options).indices) == 0
    for replace in (True, False):
        options = {"by": ["a", "b"], "query_by": [], "w": empty, "replace": replace}
        assert we.nearest(rows, empty, radius=[], **options).indices.shape == (0, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"where": [True, False, True]},
        {"by": ["a", "b", "a"], "query_by": ["a"]},
        {"where": [True, False, True], "replace": False},
    ],
)
def test_missing_value_in_a_row_that_is_ruled_out_raises(options):
    with pytest.raises(ValueError, match=r"missing value \(NaN\) in row 1, column 0"):
        we.nearest([[0], [np.nan], [1]], [[0]], **options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"where": [1, 0, 1]}, TypeError, "where must be a boolean mask"),
        ({"where": [True, None, False]}, TypeError, "where must be a boolean mask"),
        ({"where": np.ma.array([True] * 3, mask=[0, 1, 0])}, TypeError, "without missing values"),
        ({"where": [True]}, ValueError, "where must have one value for each of the 3 rows"),
        ({"by": list("aab")}, ValueError, "query_by must give one per query"),
        ({"by": list("aab"), "query_by": ["a"]}, ValueError, "query_by has 1 labels"),
        ({"by": list("aab"), "query_by": ["a", None]}, ValueError, "query_by has a missing"),
        ({"query_by": [1, 2]}, ValueError, "query_by needs by"),
        ({"w": np.ones((3, 2))}, ValueError, "w must be 1-D, or have one row for each of the 2"),
        ({"w": np.ones((2, 3))}, ValueError, "w must have one value for each of the 2 columns"),
        ({"w": [[1, 1], [1, -1]]}, ValueError, "column 1 in row 1 is -1.0"),
        ({"radius": [1, 2, 3]}, ValueError, "radius must be one number, or one for each"),
        ({"replace": None}, TypeError, "replace must be True or False"),
        ({"queries": None, "replace": False}, ValueError, "replace=False needs queries"),
    ],
)
def test_invalid_option_raises(options, error, message):
    with pytest.raises(error, match=message):
        we.nearest(np.ones((3, 2)), **{"queries": np.ones((2, 2))} | options)


@pytest.mark.parametrize("options", [{"feature_weights": {"b": 0}}, {"exclude": "b"}])
def test_positive_weight_for_dropped_column_raises(options):
    pytest.importorskip("sklearn")
    data = pytest.importorskip("pandas").DataFrame({"a": [0, 1], "b": [5, 2], "c": [3, 0]})
    model = we.NearestNeighbors(n_neighbors=1, **options).fit(data)
    assert model.kneighbors(feature_weights={"a": 16})[0].tolist() == [[5], [5]]
    with pytest.raises(ValueError, match="positive for column 'b', which fit dropped"):
        model.kneighbors(data, feature_weights={"b": 1})


def test_result_prints_a_short_table_without_pandas():
    script = (
        "import sys, weuclid as we; print(we.nearest([[i] for i in range(20)], k=3, radius=1));"
        "assert 'pandas' not in sys.modules"
    )
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert lines[0] == "Neighbors: 20 queries, k=3, 22 unfilled slots"
    assert lines[1:3] == ["query  rank  neighbor  distance", "    0     1         1         1"]
    assert lines[12:] == ["... 28 more; see to_frame()"]


def test_to_frame_keeps_the_callers_table_type():
    pa = pytest.importorskip("pyarrow")
    nw = pytest.importorskip("narwhals")
    columns = {"x": [0.0, 1.0]}
    for table in (pa.record_batch(columns), nw.from_native(pa.table(columns))):
        for result in (we.nearest(table), we.within(table, radius=1)):
            frame = pickle.loads(pickle.dumps(result)).to_frame()
            assert type(frame) is type(table)
            assert frame["neighbor"].to_numpy().tolist() == [1, 0]
