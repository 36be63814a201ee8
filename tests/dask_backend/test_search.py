"""Searches on Dask DataFrames and arrays equal a direct scan of the computed inputs."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weuclid as we
from weuclid._algorithms import kd_tree

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")

from weuclid._dask import search_graph, search_tasks  # noqa: E402
from weuclid._dask.sorted_merge import merge_sorted_runs  # noqa: E402

DATA_SIZES = (0, 9, 1, 0, 20, 12, 8)
QUERY_SIZES = (4, 0, 7)
WEIGHTS = {"x": 4, "z": 9}
SEARCHES = {
    "nearest": (we.nearest, {"k": 4}),
    "caliper": (we.nearest, {"k": 4, "radius": 2}),
    "farthest": (we.farthest, {"k": 4}),
    "within": (we.within, {"radius": 3}),
}


@pytest.fixture(autouse=True)
def synchronous_scheduler(monkeypatch):
    monkeypatch.setattr(search_graph, "CPU_COUNT", 2)  # so that chains have several blocks
    with dask.config.set(scheduler="synchronous"):
        yield


def create_table(rng, row_count, prefix, sites):
    table = pd.DataFrame(rng.integers(0, 3, (row_count, 3)), columns=list("xyz"))
    table["site"] = rng.choice(list(sites), row_count)
    return table.set_axis([f"{prefix}{row}" for row in range(row_count)])


@pytest.fixture
def data(rng):
    return create_table(rng, sum(DATA_SIZES), "row", "aaaabbbc")


@pytest.fixture
def queries(rng):
    return create_table(rng, sum(QUERY_SIZES), "query", "abcd")[["site", "z", "y", "x"]]


def split_table(table, sizes):
    ends = np.cumsum(sizes)
    partitions = [table.iloc[end - size : end] for size, end in zip(sizes, ends, strict=True)]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(lambda partition: partition, partitions, meta=table.iloc[:0])


def scan_pairs(data, queries, *, is_grouped, farthest, k=None, radius=np.inf):
    """Return the (query index, row index, distance) of every expected match, in result order."""
    query_table = data if queries is None else queries
    differences = query_table[list("xyz")].to_numpy()[:, None] - data[list("xyz")].to_numpy()
    matrix = np.sqrt(differences**2 @ [4, 1, 9])
    is_allowed = matrix <= radius
    if is_grouped:
        is_allowed &= query_table.site.to_numpy()[:, None] == data.site.to_numpy()
    if queries is None:
        np.fill_diagonal(is_allowed, False)
    pairs = []
    for query, distances in enumerate(matrix):
        order = np.argsort(-distances if farthest else distances, kind="stable")
        pairs += [(query, row, distances[row]) for row in order[is_allowed[query, order]][:k]]
    return [np.array(column) for column in zip(*pairs, strict=True)]


@pytest.mark.parametrize("is_grouped", [False, True], ids=["ungrouped", "by"])
@pytest.mark.parametrize("lazy_inputs", ["data", "queries", "both", "self"])
@pytest.mark.parametrize("name", SEARCHES)
def test_frame_search_matches_direct_scan(data, queries, name, lazy_inputs, is_grouped):
    search, limits = SEARCHES[name]
    if lazy_inputs == "self":
        queries = None
    result = search(
        data if lazy_inputs == "queries" else split_table(data, DATA_SIZES),
        split_table(queries, QUERY_SIZES) if lazy_inputs in ("queries", "both") else queries,
        w=WEIGHTS,
        **limits,
        **{"by" if is_grouped else "exclude": "site"},
    )
    query_indices, row_indices, distances = scan_pairs(
        data, queries, is_grouped=is_grouped, farthest=name == "farthest", **limits
    )
    computed = result.compute()
    is_filled = computed.indices >= 0
    assert_array_equal(computed.indices[is_filled], row_indices)
    assert np.isnan(computed.distances[~is_filled]).all()
    frame = computed.to_frame()
    assert list(frame["query"]) == list((data if queries is None else queries).index[query_indices])
    assert list(frame["neighbor"]) == list(data.index[row_indices])
    assert_array_equal(frame["distance"], distances)
    lazy_frame = result.to_frame()
    assert lazy_frame.dtypes.equals(frame.dtypes)
    pd.testing.assert_frame_equal(lazy_frame.compute().reset_index(drop=True), frame)


def test_scale_and_missing_values_apply_across_partitions(rng):
    values = rng.normal(size=(sum(DATA_SIZES), 4)) * [1, 10, 100, 1000]
    values[rng.random(values.shape) < 0.2] = np.nan
    table = pd.DataFrame(values, columns=list("wxyz"))
    options = {"w": WEIGHTS, "scale": True, "missing": "skip"}
    for search, limits in (we.nearest, {"k": 3}), (we.within, {"radius": 4}):
        actual = search(split_table(table, DATA_SIZES), **limits, **options).compute()
        expected = search(table, **limits, **options)
        assert_array_equal(actual.indices, expected.indices)
        assert_allclose(actual.distances, expected.distances, rtol=1e-12)


@pytest.mark.parametrize("has_known_sizes", [True, False])
def test_within_on_arrays_has_global_indices(rng, has_known_sizes):
    values = rng.integers(0, 4, (50, 3))
    array = da.from_array(values, (11, 2))
    if not has_known_sizes:
        array = array[array[:, 0] > 0]
        values = values[values[:, 0] > 0]
    result = we.within(array, radius=1)
    expected = we.within(values, radius=1)
    for field in "queries", "indices", "distances":
        assert_array_equal(getattr(result, field).compute(), getattr(expected, field), strict=True)
    assert (result.compute().to_sparse() != expected.to_sparse()).nnz == 0
    frame = result.to_frame().compute().reset_index(drop=True)
    pd.testing.assert_frame_equal(frame, expected.to_frame())


def test_within_on_empty_data_has_no_matches(data):
    empty_array = da.zeros((0, 3))
    assert len(we.within(empty_array, np.ones((2, 3)), radius=9, scale=True).compute().indices) == 0
    empty_frame = split_table(data, (0, 0))
    assert we.within(empty_frame, data, radius=9, by="site").compute().to_frame().empty


def test_multiindex_labels_and_levels(data):
    table = data.set_index("site", append=True)
    result = we.nearest(split_table(table, DATA_SIZES), table.iloc[:5], by="site")
    for frame in result.compute().to_frame(), result.to_frame().compute():
        assert list(frame["query"]) == list(table.index[:5])
        assert [site for _, site in frame["neighbor"]] == list(data.site[:5])


def test_group_keys_resolve_as_in_memory(data, queries, rng):
    table = data.set_index("site", append=True)
    result = we.nearest(split_table(table, DATA_SIZES), queries, k=2, by="site")
    assert_array_equal(result.indices, we.nearest(table, queries, k=2, by="site").indices)
    values = rng.integers(0, 3, (40, 4))
    for by in 0, [0], [3, 1]:
        result = we.nearest(da.from_array(values, (9, 4)), k=5, by=by)
        assert_array_equal(result.indices, we.nearest(values, k=5, by=by).indices)


@pytest.mark.parametrize("library", ["dict", "polars", "pyarrow"])
def test_group_labels_match_across_libraries(data, library):
    queries = {"site": "b", "x": 0, "y": 1, "z": 2}
    expected = scan_pairs(data, pd.DataFrame([queries]), is_grouped=True, farthest=False, k=3)[1]
    if library != "dict":
        module = pytest.importorskip(library)
        create = module.DataFrame if library == "polars" else module.Table.from_pylist
        queries = create([queries])
    result = we.nearest(split_table(data, DATA_SIZES), queries, k=3, by="site", w=WEIGHTS)
    assert_array_equal(result.compute().indices[0], expected)


def test_results_can_be_pickled(data):
    result = we.nearest(dd.from_pandas(data, npartitions=3, sort=False), exclude="site")
    expected = we.nearest(data, exclude="site").to_frame()
    for restored in pickle.loads(pickle.dumps(result)).compute(), result.compute():
        pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(restored)).to_frame(), expected)


def test_each_block_is_indexed_once(rng, monkeypatch):
    tree_row_counts = []
    try_build_tree = kd_tree.try_build_tree

    def record_build(metric, rows):
        tree_row_counts.append(rows.data.row_count)
        return try_build_tree(metric, rows)

    monkeypatch.setattr(kd_tree, "try_build_tree", record_build)
    values = rng.random((16_000, 2))
    result = we.nearest(da.from_array(values, (4000, 2)), k=3).compute(scheduler="threads")
    assert tree_row_counts == [4000] * 4
    assert_array_equal(result.indices, we.nearest(values, k=3).indices)


def test_indexes_in_memory_are_bounded(rng, monkeypatch):
    live_counts = [0]

    class CountedIndex(search_tasks.BlockIndex):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            live_counts.append(live_counts[-1] + 1)

        def __del__(self):
            live_counts.append(live_counts[-1] - 1)

    monkeypatch.setattr(search_graph, "BlockIndex", CountedIndex)
    data = da.from_array(rng.random((200, 2)), (10, 2))
    we.nearest(data, da.from_array(rng.random((8, 2)), (2, 2))).compute()
    assert len(live_counts) == 1 + 2 * 20
    assert max(live_counts) <= search_graph.INDEXES_PER_CHAIN


def test_large_results_split_the_queries(rng):
    values = rng.random((40, 2))
    with dask.config.set({"array.chunk-size": "800B"}):
        result = we.nearest(da.from_array(values, (15, 2)), values, k=5)
    assert result.indices.chunks == ((10,) * 4, (5,))
    assert_array_equal(result.indices.compute(), we.nearest(values, values, k=5).indices)


def fail_on_compute(*args, **kwargs):
    raise AssertionError("a Dask collection was computed")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"where": np.ones(50, bool)}, TypeError, "where= is not supported with Dask"),
        ({"query_by": ["a"] * 11}, TypeError, "query_by= is not supported with Dask"),
        ({"by": ["a"] * 50}, TypeError, "by= with a label for each row"),
        ({"replace": False}, TypeError, "replace=False is not supported with Dask"),
        ({"radius": np.ones(11)}, TypeError, "radius= as an array"),
        ({"radius": da.ones(3).sum()}, TypeError, "radius= as an array or a lazy value"),
        ({"radius": -1}, ValueError, "radius must be zero or more"),
        ({"w": np.ones((11, 3))}, TypeError, "w= with one row per query"),
        ({"w": pd.DataFrame({"x": [1] * 11})}, TypeError, "w= with one row per query"),
        ({"w": da.ones((11, 3))}, TypeError, "w is a Dask collection"),
        ({"w": {"xx": 1}}, ValueError, "'xx'"),
        ({"by": "sit"}, ValueError, "did you mean 'site'"),
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"k": 1.5}, TypeError, "k must be an integer"),
    ],
)
def test_unsupported_options_raise_at_the_call(data, queries, options, error, message):
    with dask.config.set(scheduler=fail_on_compute), pytest.raises(error, match=message):
        we.nearest(split_table(data, DATA_SIZES), queries, exclude="site", **options)


def test_queries_must_have_the_group_column(data, queries):
    with pytest.raises(ValueError, match=r"queries must have the by columns.*'site'"):
        we.nearest(split_table(data, DATA_SIZES), queries.drop(columns="site"), by="site")
    with pytest.raises(ValueError, match="queries must have the 3 columns of data"):
        we.nearest(da.ones((5, 3)), np.ones((1, 2)), by=0)


def test_errors_that_depend_on_values_raise_on_compute(data, queries):
    with pytest.raises(ValueError, match="rows available, 49, not 50"):
        we.nearest(split_table(data, DATA_SIZES), k=50, exclude="site").compute()
    with pytest.raises(ValueError, match="data has no rows"):
        we.nearest(split_table(data, (0, 0)), queries, exclude="site").compute()
    data = data.astype({"y": float})
    data.loc["row31", ["y", "site"]] = np.nan, "unqueried"
    for options in {"by": "site"}, {"exclude": "site"}:
        with pytest.raises(ValueError, match=r"row 'row31' .* column 'y'"):
            we.nearest(split_table(data, DATA_SIZES), queries, **options).compute()


@pytest.mark.parametrize("offsets", [[], [1, 2], [0, 3], [0, 3, 2]])
def test_merge_rejects_invalid_offsets(offsets):
    runs = np.zeros(2), np.zeros(2, np.intp), np.array(offsets, np.intp)
    with pytest.raises(ValueError, match="offsets must increase"):
        merge_sorted_runs(runs, runs, row_offset=0, k=1, farthest=False)
