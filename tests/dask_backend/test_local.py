"""Dask results equal in-memory results for every chunking of the input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weuclid as we
from weuclid._algorithms import column_statistics
from weuclid._kernels import loader
from weuclid._runtime import weuclid_pool

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")

ROW_COUNT = 60
CHUNKS = {
    "single_chunk": (-1, -1),
    "uneven": ((1, 30, 2, 27), -1),
    "empty": ((0, 25, 0, 0, 35, 0), (4, 0, 1)),
    "many": (5, 2),
}
W = [2, 0, 1, 3, 5]
TABLE_FUNCTIONS = [we.distance_to, we.contributions]
parametrize_chunks = pytest.mark.parametrize("chunks", CHUNKS.values(), ids=CHUNKS)


@pytest.fixture(autouse=True)
def synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def to_dask_array(array, chunks=CHUNKS["uneven"]):
    return da.from_array(array, chunks)


def to_dask_frame(frame, sizes=(0, 7, 40, 0, 13)):
    ends = np.cumsum(sizes)
    partitions = [frame.iloc[end - size : end] for size, end in zip(sizes, ends, strict=True)]
    return dd.from_map(lambda partition: partition, partitions, meta=frame.iloc[:0])


def compute_array(result):
    """Compute a Dask array, asserting that the value has its declared dtype and shape."""
    value = result.compute()
    assert value.dtype == result.dtype
    assert np.isnan(result.shape).any() or value.shape == result.shape
    return value


def assert_computed_close(result, expected):
    assert_allclose(compute_array(result), expected, rtol=1e-12, atol=0)


def assert_same_neighbors(result, expected, rtol=0):
    assert result.distances.shape == result.indices.shape == expected.indices.shape
    actual = result.compute()
    assert_array_equal(actual.indices, expected.indices, strict=True)
    assert_allclose(actual.distances, expected.distances, rtol=rtol, atol=0)


@pytest.fixture
def integers(rng):
    return rng.integers(0, 3, (ROW_COUNT, 5))


@pytest.fixture
def floats(rng):
    return rng.normal(size=(ROW_COUNT, 5))


@pytest.fixture
def nan_data(floats, rng):
    floats[rng.random(floats.shape) < 0.3] = np.nan
    floats[0] = np.nan
    return floats


@pytest.fixture
def frame(rng):
    columns = {
        "team": rng.choice(["red", "green", "blue"], ROW_COUNT),
        "size": rng.normal(size=ROW_COUNT),
        "stamp": 1_700_000_000_000_000_000 + rng.integers(0, 1000, ROW_COUNT),
        "level": pd.array(rng.integers(0, 2, ROW_COUNT), "Int64"),
        "fixed": 0.1,
    }
    return pd.DataFrame(columns, index=np.arange(ROW_COUNT) * 10)


@parametrize_chunks
def test_cdist_is_exact_on_integers(integers, chunks):
    X, Y = to_dask_array(integers, chunks), integers[:7]
    for a, b in [(X, Y), (Y, X), (X, X), (X, to_dask_array(Y, (3, 2))), (X, Y[:0])]:
        expected = we.cdist(np.asarray(a), np.asarray(b), "sqeuclidean", w=W)
        assert_array_equal(compute_array(we.cdist(a, b, "sqeuclidean", w=W)), expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"missing": "skip", "w": W}, {"metric": "se"}, {"metric": "se", "missing": "skip"}],
    ids=str,
)
def test_cdist_with_missing_values(nan_data, options):
    result = we.cdist(to_dask_array(nan_data), nan_data[5:9], **options)
    assert_computed_close(result, we.cdist(nan_data, nan_data[5:9], **options))


@pytest.mark.parametrize("V", [None, [1, 2, 3, 4, 5]])
def test_seuclidean(floats, V):
    other = floats[:9] * 3
    assert_computed_close(
        we.cdist(to_dask_array(floats), other, "se", V=V), we.cdist(floats, other, "se", V=V)
    )


def test_float32(floats):
    result = we.cdist(to_dask_array(floats), floats, dtype=np.float32)
    assert result.dtype == np.float32
    assert_allclose(compute_array(result), we.cdist(floats, floats), rtol=1e-5)


def test_cdist_with_itself_is_symmetric(rng):
    X = to_dask_array(rng.normal(size=(700, 120)) + 3, (300, -1))
    result = compute_array(we.cdist(X, X))
    assert_array_equal(result, result.T)
    assert not result.diagonal().any()


def test_cdist_respects_the_chunk_size_limit(floats):
    table = pd.DataFrame(floats)
    with dask.config.set({"array.chunk-size": "2000B"}):
        result = we.cdist(to_dask_array(floats, CHUNKS["empty"]), table)
    assert np.prod(result.chunksize) * 8 <= 2000
    assert_computed_close(result, we.cdist(floats, floats))


@parametrize_chunks
@pytest.mark.parametrize("function", TABLE_FUNCTIONS)
def test_center_distances_are_exact_on_integers(integers, chunks, function):
    X = to_dask_array(integers, chunks)
    for options in [{}, {"to": [1, 0, 2, 1, 1], "exclude": 3}, {"by": 0}, {"by": [0, 4]}]:
        expected = function(integers, w=W, **options)
        assert_array_equal(compute_array(function(X, w=W, **options)), expected)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("distribution", ["offset", "nanoseconds", "huge", "tiny", "overflowing"])
def test_means_and_variances_merge_stably(floats, distribution, scale):
    X = {
        "offset": floats + 1e15,
        "nanoseconds": (floats * 100).astype(np.int64) + 1_700_000_000_000_000_000,
        "huge": floats * 1e200,
        "tiny": floats * 1e-200,
        "overflowing": floats * 1e306 + 1e307,
    }[distribution]
    for chunks in CHUNKS["uneven"], CHUNKS["many"]:
        assert_computed_close(
            we.distance_to(to_dask_array(X, chunks), scale=scale), we.distance_to(X, scale=scale)
        )


@pytest.mark.parametrize("function", TABLE_FUNCTIONS)
def test_center_distances_skip_missing_values(nan_data, function):
    options = {"missing": "skip", "scale": True, "w": W}
    expected = function(nan_data, **options)
    assert_computed_close(function(to_dask_array(nan_data), **options), expected)
    assert_computed_close(
        function(to_dask_array(np.ma.masked_invalid(nan_data)), **options), expected
    )


@pytest.mark.parametrize("function", TABLE_FUNCTIONS)
def test_no_active_columns_gives_zero(floats, function):
    assert not compute_array(function(to_dask_array(floats), w=[0] * 5)).any()
    assert not compute_array(
        function(to_dask_array(np.full((ROW_COUNT, 5), 0.1)), scale=True, by=0)
    ).any()


def test_record_may_be_a_dask_array(floats):
    X, expected = (
        to_dask_array(floats, CHUNKS["many"]),
        we.distance_to(floats, floats[33], scale=True),
    )
    for data, to in [(X, X[33]), (X, X[33:34]), (floats, X[33]), (X, dict(enumerate(floats[33])))]:
        assert_computed_close(we.distance_to(data, to, scale=True), expected)


def test_unknown_chunk_sizes(floats):
    X = to_dask_array(floats, (7, 2))
    X, selected = X[X[:, 0] > 0], floats[floats[:, 0] > 0]
    assert_computed_close(we.distance_to(X), we.distance_to(selected))
    assert_computed_close(we.cdist(X, floats), we.cdist(selected, floats))
    assert_array_equal(
        we.nearest(floats, X, k=2).indices, we.nearest(floats, selected, k=2).indices
    )
    assert_array_equal(we.nearest(X).indices, we.nearest(selected).indices)
    with pytest.raises(ValueError, match="no rows"):
        we.distance_to(X[X[:, 0] < 0]).compute()


@pytest.mark.parametrize(
    "options",
    [
        {"exclude": "team", "w": {"size": 10}},
        {"exclude": "team", "w": {"size": 0}, "scale": True},
        {"exclude": ["team", "stamp"], "to": {"level": 1, "fixed": 0, "size": 2}},
        {"by": "team", "scale": True},
        {"by": ["team", "level"], "missing": "skip"},
    ],
    ids=str,
)
def test_frames(frame, options):
    tolerances = {"rtol": 1e-12, "atol": 0}
    distances = we.distance_to(to_dask_frame(frame), **options)
    pd.testing.assert_series_equal(
        distances.compute(), we.distance_to(frame, **options), **tolerances
    )
    contributions, expected = (
        we.contributions(to_dask_frame(frame), **options),
        we.contributions(frame, **options),
    )
    assert list(contributions.columns) == list(expected.columns)
    pd.testing.assert_frame_equal(contributions.compute(), expected, **tolerances)


def test_result_is_aligned_with_a_parquet_frame(frame, tmp_path):
    pytest.importorskip("pyarrow")
    dd.from_pandas(frame, npartitions=6).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)[["size", "level"]]
    farthest = table.assign(far=we.distance_to(table)).nlargest(3, "far").compute()
    expected = we.distance_to(frame[["size", "level"]])
    assert list(farthest.index) == list(expected.nlargest(3).index)
    assert_allclose(we.distance_to(table).head(3), expected.head(3), rtol=1e-12)


@parametrize_chunks
@pytest.mark.parametrize("search", [we.nearest, we.farthest])
def test_search_preserves_tie_order_and_global_indices(integers, chunks, search):
    X, Q = to_dask_array(integers, chunks), integers[:7]
    for data, queries in [(X, Q), (integers, X), (X, to_dask_array(Q, 3)), (X, Q[0]), (X, Q[:0])]:
        expected = search(integers, np.asarray(queries), k=9, w=W)
        assert_same_neighbors(search(data, queries, k=9, w=W), expected)
    for k in 1, ROW_COUNT - 1:
        assert_same_neighbors(search(X, k=k, w=W), search(integers, k=k, w=W))


@pytest.mark.parametrize("search", [we.nearest, we.farthest])
def test_search_leaves_slots_unfilled(nan_data, search):
    options = {"k": ROW_COUNT - 1, "missing": "skip", "scale": True, "exclude": 1}
    expected = search(nan_data, **options)
    assert (expected.indices == -1).any()
    assert_same_neighbors(search(to_dask_array(nan_data), **options), expected, 1e-12)


def test_search_result_keeps_labels(floats):
    table = pd.DataFrame(floats, [f"r{row}" for row in range(ROW_COUNT)], list("abcde"))
    result = we.nearest(table, to_dask_array(floats), k=2, w={"a": 4})
    assert all(isinstance(array, da.Array) for array in result)
    expected = we.nearest(table, floats, k=2, w={"a": 4})
    pd.testing.assert_frame_equal(result.compute().to_frame(), expected.to_frame())


@pytest.mark.parametrize(("value", "missing"), [(np.nan, "raise"), (np.inf, "skip")])
def test_non_finite_error_names_the_global_row(floats, value, missing):
    finite = floats.copy()
    floats[41, 3] = value
    X = to_dask_array(floats)
    for result in [
        we.distance_to(X, missing=missing),
        we.contributions(X, finite[0], missing=missing),
        we.nearest(X, missing=missing).indices,
        we.nearest(finite, X, missing=missing).indices,
        we.cdist(finite, X, missing="raise"),
    ]:
        with pytest.raises(ValueError, match="row 41, column 3"):
            result.compute()


def test_non_finite_error_names_the_row_label(frame):
    frame.loc[410, ["size", "team"]] = None
    with pytest.raises(ValueError, match=r"a block of data .* row 410 .* column 'size'"):
        we.distance_to(to_dask_frame(frame), exclude="team").compute()
    with pytest.raises(ValueError, match="missing group label"):
        we.distance_to(to_dask_frame(frame), by="team", exclude="size").compute()


def fail_on_compute(*args, **kwargs):
    raise AssertionError("a Dask collection was computed")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda X, T: we.cdist(X, X[:, :4]), ValueError, "same number of columns"),
        (lambda X, T: we.cdist(X[0], X), ValueError, "2-dimensional"),
        (lambda X, T: we.cdist(X, X, w=[1]), ValueError, "weights"),
        (lambda X, T: we.cdist(X, X, "cosine"), ValueError, "SciPy"),
        (lambda X, T: we.cdist(X, X.astype(complex)), TypeError, "complex"),
        (lambda X, T: we.cdist(X, X, out=np.empty((ROW_COUNT, ROW_COUNT))), TypeError, "out="),
        (lambda X, T: we.cdist(X, X, progress=True), TypeError, "progress"),
        (lambda X, T: we.cdist(X, X, w=X[0]), TypeError, "Dask"),
        (lambda X, T: we.cdist(T, X), TypeError, "to_dask_array"),
        (lambda X, T: we.pdist(X), TypeError, "Dask"),
        (lambda X, T: we.euclidean(X[0], X[1]), TypeError, "Dask"),
        (lambda X, T: we.distance_to(X, X + 1), TypeError, "one row per row of data"),
        (lambda X, T: we.contributions(T, T), TypeError, "one row per row of data"),
        (lambda X, T: we.distance_to(X, np.ones(X.shape)), TypeError, "one row per row of data"),
        (lambda X, T: we.distance_to(X[:0]), ValueError, "no rows"),
        (lambda X, T: we.distance_to(X, "median"), TypeError, "median"),
        (lambda X, T: we.distance_to(X, "mode"), ValueError, "mode"),
        (lambda X, T: we.distance_to(X, X[:2]), ValueError, "one record"),
        (lambda X, T: we.distance_to(X, [1, 2]), ValueError, "columns"),
        (lambda X, T: we.distance_to(X, [np.nan] * 5), ValueError, "NaN"),
        (lambda X, T: we.distance_to(X, X[0], by=X[:, 0]), ValueError, "by needs"),
        (lambda X, T: we.distance_to(X, by=X[:, 0]), TypeError, "label for each row"),
        (lambda X, T: we.distance_to(X, by=[0, 1] * 30), TypeError, "label for each row"),
        (lambda X, T: we.distance_to(T, by=T["team"]), TypeError, "label for each row"),
        (lambda X, T: we.distance_to(T, by=["team", "levle"]), ValueError, "did you mean 'level'"),
        (lambda X, T: we.distance_to(T), TypeError, "'team'.*exclude="),
        (lambda X, T: we.distance_to(T["size"]), TypeError, "Series"),
        (lambda X, T: we.contributions(T, w={"sise": 1}), ValueError, "did you mean 'size'"),
        (lambda X, T: we.nearest(X, k=ROW_COUNT), ValueError, "rows available"),
        (lambda X, T: we.nearest(X, X[:, :4]), ValueError, "columns"),
        (lambda X, T: we.nearest(X, w=[-1] * 5), ValueError, "non-negative"),
        (lambda X, T: we.within(X, radius=1).to_sparse(), TypeError, "compute"),
        (lambda X, T: we.farthest(X, progress=True), TypeError, "progress"),
        (lambda X, T: we.farthest(T), TypeError, "'team'.*exclude="),
    ],
)
def test_invalid_arguments_raise_before_compute(floats, frame, call, error, message):
    with dask.config.set(scheduler=fail_on_compute), pytest.raises(error, match=message):
        call(to_dask_array(floats), to_dask_frame(frame))


def test_calls_are_lazy_and_copy_their_weights(floats, frame):
    X, w = to_dask_array(floats), np.ones(5)
    with dask.config.set(scheduler=fail_on_compute):
        we.cdist(X, X, "seuclidean")
        we.nearest(X, scale=True)
        we.contributions(to_dask_frame(frame), by="team", scale=True)
        result = we.distance_to(X, floats[0], w=w)
    w[:] = 2
    assert_computed_close(result, we.distance_to(floats, floats[0]))


def test_kernels_run_single_threaded_in_tasks(floats, monkeypatch):
    kernels, calls = loader.kernels, []

    class KernelSpy:
        def __getattr__(self, name):
            calls.append((name, weuclid_pool.context_thread_limit.get() == 1))
            return getattr(kernels, name)

    X = to_dask_array(floats)
    results = [we.cdist(X, X, "se"), we.distance_to(X, scale=True), *we.nearest(X)]
    monkeypatch.setattr(loader, "kernels", KernelSpy())
    dask.compute(*results, scheduler="threads")
    assert calls and not {name for name, is_single_threaded in calls if not is_single_threaded}
    assert not weuclid_pool.context_thread_limit.get()


@pytest.mark.parametrize("source", ["delayed", "blockwise", "frame"])
def test_second_pass_reloads_blocks_after_the_first(floats, source, monkeypatch):
    events, original_function = [], column_statistics.convert_sums_to_means

    def load_block(start):
        events.append("load")
        block = floats[start : start + 10]
        return pd.DataFrame(block) if source == "frame" else block

    def convert_sums_to_means(*arguments):
        events.append("mean")
        return original_function(*arguments)

    starts = range(0, ROW_COUNT, 10)
    if source == "frame":
        X = dd.from_map(load_block, starts, meta=pd.DataFrame(floats[:0]))
    elif source == "delayed":
        X = da.concatenate(
            [da.from_delayed(dask.delayed(load_block)(s), (10, 5), float) for s in starts]
        )
    else:
        X = to_dask_array(np.c_[starts], 1).map_blocks(
            lambda s: load_block(s[0, 0]), chunks=(10, 5), meta=floats
        )
    monkeypatch.setattr(
        "weuclid._dask.partial_statistics.convert_sums_to_means", convert_sums_to_means
    )
    result = we.distance_to(X).compute(scheduler="threads", num_workers=8)
    assert_allclose(result, we.distance_to(floats), rtol=1e-12)
    assert events == ["load"] * 6 + ["mean"] + ["load"] * 6


def test_inputs_with_shared_tasks(floats):
    X = to_dask_array(floats, CHUNKS["many"])
    for data in X - X.mean(axis=0), X.T.T[::-1], X.rechunk((7, 3)), X.cumsum(axis=0), X.persist():
        expected = we.contributions(data.compute(), scale=True) + data.compute()
        assert_computed_close(we.contributions(data, scale=True) + data, expected)
