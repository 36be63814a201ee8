"""pandas, Polars and PyArrow tables."""

import datetime
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close, assert_same
from tests.helpers.generators import NATIVE_DTYPES, insert_nans, make_values, make_weights

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
pa_csv = pytest.importorskip("pyarrow.csv")

NUMERIC_COLUMNS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
FROM_ARROW = {
    "pandas": lambda table: table.to_pandas(),
    "pandas_nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas_arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda table: pl.from_arrow(table, rechunk=False),
    "pyarrow": lambda table: table,
}
READERS = {
    "pandas": pd.read_csv,
    "pandas_nullable": lambda path: pd.read_csv(path, dtype_backend="numpy_nullable"),
    "pandas_arrow": lambda path: pd.read_csv(path, dtype_backend="pyarrow"),
    "polars": lambda path: pl.read_csv(path, null_values="NA"),
    "pyarrow": pa_csv.read_csv,
}
FUNCTIONS = {
    "distance_to": we.distance_to,
    "contributions": we.contributions,
    "nearest": we.nearest,
    "farthest": we.farthest,
    "within": lambda data, **options: we.within(data, radius=1, **options),
}
parametrize_functions = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


@pytest.fixture(params=FROM_ARROW)
def library(request):
    return request.param


@pytest.fixture
def make_table(library):
    return lambda **columns: FROM_ARROW[library](pa.table(columns))


@pytest.fixture
def read_table(library, data_dir):
    return lambda name: READERS[library](data_dir / f"{name}.csv")


@pytest.fixture(scope="module")
def penguins(data_dir):
    return pd.read_csv(data_dir / "penguins.csv")


def get_column_names(table):
    return table.column_names if isinstance(table, pa.Table) else list(table.columns)


def to_matrix(table):
    return np.column_stack([np.asarray(table[name]) for name in get_column_names(table)])


def get_column_values(table, name):
    return np.asarray(table[name]).tolist()


def test_events_example(read_table):
    events = read_table("events")
    options = {"w": {"Familiarity": 10}, "exclude": ["List", "Event"]}
    distances = we.distance_to(events, "mean", **options)
    assert_close(distances, np.sqrt([12, 32, 90, 13, 60, 5]))
    assert type(distances) is type(events["List"])
    assert getattr(distances, "name", "distance") == "distance"
    contributions = we.contributions(events, "mean", **options)
    assert type(contributions) is type(events)
    assert get_column_names(contributions) == ["Familiarity", "Vividness", "Valence"]
    assert to_matrix(contributions)[0].tolist() == [10, 1, 1]
    assert to_matrix(contributions).sum(1).tolist() == [12, 32, 90, 13, 60, 5]


def test_friends_example(read_table):
    friends = read_table("friends")
    frame = we.nearest(friends, k=4, exclude="Name").to_frame()
    assert type(frame) is type(friends)
    assert get_column_names(frame) == ["query", "rank", "neighbor", "distance"]
    assert get_column_values(frame, "query") == np.repeat(range(5), 4).tolist()
    assert get_column_values(frame, "neighbor")[:4] == [3, 1, 2, 4]
    assert get_column_values(frame, "rank")[:4] == [1, 2, 3, 3]
    assert get_column_values(frame, "distance")[:4] == np.sqrt([52, 54, 133, 133]).tolist()


def test_friends_example_with_row_labels(data_dir):
    friends = pd.read_csv(data_dir / "friends.csv", index_col="Name")
    anson = friends.loc[["Anson"]]
    for result, neighbors, ranks in [
        (we.nearest(friends, k=4), ["Dalton", "Bradford", "Carlton", "Edgar"], [1, 2, 3, 3]),
        (we.farthest(friends, anson, k=3), ["Carlton", "Edgar", "Bradford"], [1, 1, 3]),
        (we.within(friends, anson, radius=7.3), ["Anson", "Dalton"], [1, 2]),
    ]:
        frame = result.to_frame().query("query == 'Anson'")
        assert frame["neighbor"].tolist() == neighbors
        assert frame["rank"].tolist() == ranks


@pytest.mark.parametrize("to", ["mean", "median"])
@pytest.mark.parametrize("by", [[], ["species"], ["species", "island"], ["year", "island"]])
def test_penguins(simd, read_table, penguins, to, by):
    exclude = [name for name in ["species", "island", "sex", "year"] if name not in by]
    options = {"w": {"body_mass_g": 3}, "scale": True, "missing": "skip", "exclude": exclude}
    distances = we.distance_to(read_table("penguins"), to, by=by or None, **options)
    labels = penguins.groupby(by).ngroup() if by else None
    X = penguins[NUMERIC_COLUMNS].to_numpy()
    assert_close(
        distances, ref.distance_to(X, to, by=labels, w=[1, 1, 1, 3], scale=True, skip=True)
    )


@parametrize_functions
def test_error_names_first_missing_element(read_table, function):
    with pytest.raises(ValueError, match="bill_length_mm") as error:
        function(read_table("penguins"), exclude=["species", "island", "sex"])
    assert error.match(r"\b3\b")


def test_numbers_parsed_as_text_raise(data_dir):
    with pytest.raises(TypeError, match="bill_length_mm"):
        we.distance_to(pl.read_csv(data_dir / "penguins.csv"), exclude=["species", "island", "sex"])


def test_scipy_compatible_functions_accept_tables(simd, rng, make_table):
    A, B = rng.random((2, 40, 3))
    a, b = make_table(x=A[:, 0], y=A[:, 1], z=A[:, 2]), make_table(z=B[:, 2], x=B[:, 0], y=B[:, 1])
    for w in [{"z": 4, "x": 2}, pd.Series({"z": 4, "x": 2}), [2, 1, 4]]:
        assert type(we.cdist(a, b, w=w)) is type(we.pdist(a, w=w)) is np.ndarray
        assert_close(we.cdist(a, b, w=w), ref.cdist(A, B, [2, 1, 4]))
        assert_close(we.pdist(a, w=w), ref.pdist(A, [2, 1, 4]))
        assert_close(we.euclidean(a, b, w), ref.compute_paired_distances(A, B, [2, 1, 4]))
    assert_close(we.cdist(a, B, w={"y": 5}), ref.cdist(A, B, [1, 5, 1]))


def test_tables_of_different_libraries(make_table):
    for convert in FROM_ARROW.values():
        other = convert(pa.table({"m": [9], "h": [4]}))
        assert_close(we.cdist(make_table(h=[1], m=[5]), other), [[5]])
        assert_close(we.nearest(make_table(h=[1], m=[5]), other).distances, [[5]])


def test_disjoint_names_match_by_position_only_in_scipy_compatible_functions(make_table):
    a, b = make_table(h=[1], m=[5]), make_table(p=[4], q=[9])
    assert_close(we.cdist(a, b), [[5]])
    for function in [we.nearest, we.distance_to]:
        with pytest.raises(ValueError, match="lacks columns 'h', 'm'"):
            function(a, b)


@pytest.mark.parametrize("function", [we.cdist, we.euclidean, we.nearest, we.distance_to])
def test_a_partial_match_names_the_columns(make_table, function):
    with pytest.raises(ValueError, match="mass") as error:
        function(make_table(height=[1], mass=[5]), make_table(height=[1], girth=[5]))
    assert error.match("girth")
    with pytest.raises(ValueError, match="mass"):
        function(make_table(height=[1], mass=[5]), make_table(height=[1]))


def test_record_types(make_table):
    data = make_table(name=["p", "q"], h=[0, 3], m=[0.0, 4.0])
    for record in [
        {"m": 4, "h": 3},
        {"m": 4, "name": "q", "h": 3},
        pd.Series({"m": 4, "h": 3}),
        pd.Series({"name": "q", "m": 4, "h": 3}),
        make_table(m=[4], h=[3]),
        make_table(m=[4], h=[3], name=["q"]),
        [3, 4],
    ]:
        assert_close(we.distance_to(data, record, exclude="name"), [5, 0])
        assert we.nearest(data, record, k=2, exclude="name").distances.tolist() == [[0, 5]]


@parametrize_functions
def test_an_unknown_weight_suggests_the_closest_name(read_table, function):
    with pytest.raises(ValueError, match="Familarity") as error:
        function(read_table("events"), w={"Familarity": 10}, exclude=["List", "Event"])
    assert error.match("Familiarity")


@parametrize_functions
def test_unknown_excluded_column_raises(make_table, function):
    with pytest.raises(ValueError, match="heigth"):
        function(make_table(height=[1, 2], mass=[3, 4]), exclude="heigth")


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["p", "q"]),
        pa.array(["1", "2"]),
        pa.array(["p", "q"]).dictionary_encode(),
        pa.array([datetime.date(2020, 1, 1)] * 2),
        pa.array([0, 1], pa.timestamp("ns")),
        pa.array([0, 1], pa.duration("ns")),
    ],
    ids=["text", "digits", "category", "date", "timestamp", "duration"],
)
def test_non_numeric_columns(make_table, column):
    data = make_table(x=[0, 6], remark=column)
    for function in FUNCTIONS.values():
        with pytest.raises(TypeError, match="remark") as error:
            function(data)
        assert error.match("exclude=")
    with pytest.raises(TypeError, match="remark"):
        we.pdist(data)
    assert_close(we.distance_to(data, exclude="remark"), [3, 3])
    assert_close(we.pdist(data, w={"remark": 0}), [6])
    contributions = we.contributions(data, w={"remark": 0})
    assert get_column_names(contributions) == ["x", "remark"]
    assert to_matrix(contributions).tolist() == [[9, 0], [9, 0]]


def test_periods_are_not_read_as_the_integers_that_store_them():
    frame = pd.DataFrame({"x": [0, 6], "month": pd.period_range("2020-01", periods=2, freq="M")})
    for data in [frame, pa.table(frame)]:
        with pytest.raises(TypeError, match="month"):
            we.pdist(data)


@pytest.mark.parametrize("start", [0, 3, 8, 13])
def test_sliced_booleans_with_nulls(rng, start):
    flags = rng.choice(np.array([True, False, None]), 40)
    table = pa.table({"x": np.arange(40.0), "flag": pa.array(flags, pa.bool_())})
    expected = ref.distance_to(np.c_[np.arange(40), flags.astype(float)][start:], skip=True)
    for data in [table[start:], pl.from_arrow(table)[start:]]:
        assert_close(we.distance_to(data, missing="skip"), expected)


@parametrize_functions
def test_duplicate_column_names_raise(function):
    labels = ["twice", "once", "twice"]
    for data in [pd.DataFrame(np.eye(3), columns=labels), pa.table(list(np.eye(3)), names=labels)]:
        with pytest.raises(ValueError, match="twice"):
            function(data)


@parametrize_functions
def test_no_rows_or_no_columns_raises(make_table, function):
    if function is FUNCTIONS["within"]:
        assert function(make_table(x=np.empty(0))).indices.size == 0
    else:
        with pytest.raises(ValueError, match="data has no rows"):
            function(make_table(x=np.empty(0)))
    with pytest.raises(ValueError, match="data has 0 columns"):
        function(make_table(x=[1, 2], y=[3, 4]), exclude=("x", "y"))


def test_by_argument_types(make_table):
    labels, x = ["a", "b", "a", "b"], [0, 10, 2, 30]
    for group in [labels, pa.array(labels).dictionary_encode(), [7, -1, 7, -1], [True, False] * 2]:
        data = make_table(group=group, x=x)
        assert_close(we.distance_to(data, by="group"), [1, 10, 1, 10])
        assert_close(we.distance_to(data, by=data["group"], exclude="group"), [1, 10, 1, 10])
        assert get_column_names(we.contributions(data, by=["group"])) == ["x"]
    assert_close(we.distance_to(make_table(x=x), by=np.array(labels)), [1, 10, 1, 10])
    with pytest.raises(ValueError, match="gruop"):
        we.distance_to(data, by="gruop")


@pytest.mark.parametrize("labels", [["a", None, "a"], [1, None, 1], [0.5, np.nan, 0.5]], ids=str)
@pytest.mark.parametrize("missing", ["raise", "skip"])
def test_missing_group_label_raises(make_table, labels, missing):
    with pytest.raises(ValueError, match="team"):
        we.distance_to(make_table(team=labels, x=[1, 2, 3]), by="team", missing=missing)


def test_100_000_groups(rng, make_table):
    group, x = rng.permutation(250_000) % 100_000, rng.random(250_000)
    expected = np.abs(x - (np.bincount(group, x) / np.bincount(group))[group])
    assert_close(we.distance_to(make_table(group=group, x=x), by="group"), expected, atol=1e-14)


def test_columns_of_every_numeric_type(simd, rng, make_table):
    columns = {t: make_values(rng, 70, t) for t in NATIVE_DTYPES if t != "f2"}
    X = np.column_stack([column.astype(np.float64) for column in columns.values()])
    data, w = make_table(**columns), ref.compute_scaled_weights(X)
    assert_close(we.pdist(data, w=w), ref.pdist(X, w))
    assert_close(we.distance_to(data, scale=True), ref.distance_to(X, scale=True))
    assert_close(
        we.nearest(data, k=3, w=w).distances,
        ref.find_top_k(ref.compute_search_distances(X, None, w), 3)[0],
    )


def test_large_integers_with_float_columns(simd, make_table):
    timestamp = 1_700_000_000 * 10**9 + 1
    data = make_table(time=[timestamp, timestamp + 6], x=[0.5, 8.5])
    assert_close(we.pdist(data), [10])
    assert_close(we.distance_to(data), [5, 5])
    assert_close(we.distance_to(data, {"time": timestamp, "x": 0.5}), [0, 10])
    assert_close(we.nearest(data).distances, [[10], [10]])


@pytest.mark.parametrize("library", ["pandas_arrow", "polars", "pyarrow"])
def test_large_integers_with_nulls(make_table):
    timestamp = 1_700_000_000 * 10**9 + 1
    assert_close(we.pdist(make_table(time=[timestamp, timestamp + 3, None])), [3, np.nan, np.nan])


def test_pandas_nullable_columns():
    timestamp = 1_700_000_000 * 10**9 + 1
    data = pd.DataFrame(
        {
            "time": pd.array([timestamp, timestamp + 3, None], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "x": pd.array([None, 2, 4], "Float32"),
        }
    )
    assert_close(we.pdist(data, missing="skip"), np.sqrt([27, 3, 12]))


def test_decimal_columns(make_table):
    data = make_table(price=[Decimal("1.25"), Decimal("4.25"), None], x=[0, 4, 1])
    assert_close(we.pdist(data), [5, np.nan, np.nan])
    assert_close(we.distance_to(data, [1.25, 0], missing="skip"), [0, 5, np.sqrt(2)])


@pytest.mark.parametrize("library", ["pandas_arrow", "polars", "pyarrow"])
@pytest.mark.parametrize("null_fraction", [0, 0.2])
def test_chunked_and_sliced_columns(simd, rng, library, null_fraction):
    """Chunks end at different rows in each column, and none is byte-aligned in its bitmap."""
    n, columns, dense = 3000, {}, []
    for dtype in ["f8", "f4", "i4", "i8", "u1", "?"]:
        x, is_null = (
            rng.integers(0, 2 if dtype == "?" else 9, n).astype(dtype),
            rng.random(n) < null_fraction,
        )
        column = pa.array(np.r_[x[:3], x], mask=np.r_[is_null[:3], is_null])[3:]
        chunk_offsets = [0, 0, *np.sort(rng.integers(n, size=4)).tolist(), n]
        columns[dtype] = pa.chunked_array([column[a:b] for a, b in pairwise(chunk_offsets)])
        dense.append(np.where(is_null, np.nan, x.astype(np.float64)))
    data, X = FROM_ARROW[library](pa.table(columns))[13:2990], np.column_stack(dense)[13:2990]
    w, missing = make_weights(rng, 6), "skip" if null_fraction else "raise"
    options = {"w": w, "missing": missing}
    expected = ref.cdist(X[100:120], X, w, skip=True)
    assert_close(we.cdist(data[100:120], data, **options), expected)
    assert_close(
        we.farthest(data, data[100:120], **options).distances[:, 0], np.nanmax(expected, 1)
    )
    for to in ["mean", "median"]:
        distances = we.distance_to(data, to, scale=True, **options)
        assert_close(distances, ref.distance_to(X, to, w=w, scale=True, skip=True), atol=1e-13)


def test_null_and_nan_are_both_missing(make_table):
    data = make_table(x=[1.0, None, np.nan, 3.0], y=[0, 0, 0, 0])
    assert_close(we.distance_to(data, missing="skip"), [1, 0, 0, 1])


def test_pandas_views(simd, rng):
    X = insert_nans(rng, rng.random((200, 6)))
    for order in "CF":
        frame = pd.DataFrame(np.array(X, order=order), copy=False)
        for view in [frame, frame.iloc[::-3], frame.iloc[5:, ::2], frame[[4, 0, 3]], frame[:9].T]:
            expected = ref.distance_to(view.to_numpy(), skip=True)
            assert_close(we.distance_to(view, missing="skip"), expected, atol=1e-15)
        assert_same(frame.to_numpy(), X)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["c", "a", "b"], name="who"),
        pd.Index([5, 5, 2]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
        pd.date_range("2020-01-01", periods=3),
    ],
    ids=["text", "repeated", "multi", "dates"],
)
def test_the_pandas_index_is_kept(index):
    data = pd.DataFrame({"x": [0, 1, 5], "group": ["p", "q", "p"]}, index)
    expected = pd.Series([2.5, 0, 2.5], index, name="distance")
    pd.testing.assert_series_equal(we.distance_to(data, by="group"), expected)
    pd.testing.assert_frame_equal(we.contributions(data, by="group"), (expected**2).to_frame("x"))
    frame = we.nearest(data, exclude="group").to_frame()
    assert frame["query"].tolist() == index.tolist()
    assert frame["neighbor"].tolist() == index[[1, 0, 1]].tolist()


@pytest.mark.parametrize("labels", [[2, 0, 1], [0.5, "b", 7], [("a", 1), ("a", 2), ("b", 1)]])
def test_column_labels_need_not_be_strings(labels):
    data = pd.DataFrame([[0, 0, 0], [1, 4, 99]], columns=pd.Index(labels))
    options = {"w": {labels[0]: 9}, "exclude": [labels[2]]}
    assert_close(we.distance_to(data, data.iloc[0, ::-1], **options), [0, 5])
    assert get_column_names(we.contributions(data, **options)) == labels[:2]
    assert_close(we.cdist(data, data.iloc[:, ::-1]).diagonal(), [0, 0])


def test_series_are_matched_by_label():
    u, v = pd.Series({"h": 0, "m": 0}), pd.Series({"m": 2, "h": 1})
    assert we.euclidean(u, v, {"m": 4, "h": 9}) == 5
    assert we.euclidean(u, v, pd.Series({"m": 4, "h": 9})) == 5
    assert we.seuclidean(u, 2 * v, pd.Series({"m": 1, "h": 4})) == np.sqrt(17)


def test_unlabeled_series_are_vectors():
    assert we.euclidean(pl.Series([0, 0]), pa.array([1, 2]), pl.Series([9, 4])) == 5


def test_to_frame_of_arrays():
    data = [[1], [2], [-2], [3]]
    for result in [we.nearest(data, [0], k=4), we.within(data, [0], radius=3)]:
        assert result.to_frame().to_dict("list") == {
            "query": [0, 0, 0, 0],
            "rank": [1, 2, 2, 4],
            "neighbor": [0, 1, 2, 3],
            "distance": [1, 2, 2, 3],
        }


def test_ranks_restart_with_each_query():
    frame = we.within([[0], [1], [2], [9]], radius=1).to_frame()
    assert frame["query"].tolist() == [0, 1, 1, 2]
    assert frame["rank"].tolist() == [1, 1, 1, 1]


def test_to_frame_omits_unfilled_slots(make_table):
    data = make_table(x=[1, None, 3], y=[None, 5, None])
    frame = we.nearest(data, k=2, missing="skip").to_frame()
    assert (get_column_values(frame, "query"), get_column_values(frame, "neighbor")) == (
        [0, 2],
        [2, 0],
    )
    empty = we.within(data, radius=1, missing="skip").to_frame()
    assert (len(empty), get_column_names(empty)) == (0, ["query", "rank", "neighbor", "distance"])


def test_a_named_tuple_is_matched_by_name():
    data = pd.DataFrame({"h": [1.0, 4.0], "m": [5.0, 9.0]})
    record = next(data[["m", "h"]].itertuples(index=False))
    assert_close(we.distance_to(data, record), [0, 5])


def test_mapping_of_columns_raises():
    with pytest.raises(ValueError, match="data frame"):
        we.distance_to({"h": [1, 2], "m": [3, 4]})


def test_by_takes_an_index_of_labels_or_of_names():
    data = pd.DataFrame({"g": [0, 1, 0, 1], "x": [0.0, 10, 2, 30]})
    assert_close(we.distance_to(data, by=data.index % 2), [1, 10, 1, 10])
    assert_close(we.distance_to(data, by=data.columns[:1]), [1, 10, 1, 10])
    with pytest.raises(ValueError, match="one label per row"):
        we.distance_to(data, by=data[["g"]])


@pytest.mark.parametrize("row_count", [3, 20_000])
def test_sparse_and_categorical_numbers_are_their_values(row_count):
    data = pd.DataFrame({"a": np.arange(row_count) % 3, "b": np.arange(row_count) % 2 * 0.5})
    encoded = data.astype({"a": "category", "b": "Sparse[float]"})
    np.testing.assert_array_equal(we.distance_to(encoded), we.distance_to(data))


def test_record_overflowing_after_scaling_raises():
    with pytest.raises(ValueError, match="overflowed float64"):
        we.distance_to([[1e-200], [3e-200]], [1e300], scale=True)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "?"])
@pytest.mark.parametrize("row_count", [1, 37, 300])
def test_short_wide_polars_frames_with_other_columns(rng, dtype, row_count):
    """Covers the copy of a whole frame in one call, and results that are split from rows."""
    values = rng.integers(0, 3, (row_count, 70)).astype(dtype)
    weights = {f"column_{index}": index % 4 for index in range(70)}
    frame = pl.DataFrame(values, orient="row")
    frame.insert_column(0, pl.Series("id", [object()] * row_count, pl.Object))
    frame.insert_column(9, pl.Series("day", [datetime.date(2020, 1, 1)] * row_count))
    names = frame.columns
    actual = we.contributions(frame, w=weights, exclude=["id", "day"])
    assert actual.columns == list(weights)
    assert_close(actual.to_numpy(), we.contributions(values, w=list(weights.values())))
    assert frame.columns == names
    with pytest.raises(TypeError, match="column 'day'"):
        we.distance_to(frame, exclude="id")


def test_short_wide_polars_frames_keep_large_integers_beside_nulls():
    frame = pl.DataFrame({f"x{index}": [2**60, 2**60 + 1, None] for index in range(16)})
    assert we.cdist(frame[:1], frame, missing="skip")[0, :2].tolist() == [0, 4]
