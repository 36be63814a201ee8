"""Record lists, structured arrays, encoded columns and table wrappers keep names and values."""

from collections import namedtuple
from decimal import Decimal
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weuclid as we

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

TIMESTAMP = 1_700_000_000_000_000_000
LARGE_INTEGERS = [TIMESTAMP + 1, TIMESTAMP + 4, None]


def make_named_tuple(fields):
    return namedtuple("Row", fields)(**fields)


def make_numpy_record(fields):
    return np.array([tuple(fields.values())], [(name, "i8") for name in fields])[0]


parametrize_records = pytest.mark.parametrize(
    "make_record", [dict, pd.Series, make_named_tuple, make_numpy_record]
)


@parametrize_records
def test_records_in_a_list_are_matched_by_name(make_record):
    table = pd.DataFrame({"a": [0], "b": [10]})
    records = [make_record({"b": 10, "a": 0}), make_record({"a": 3, "b": 14})]
    assert_allclose(we.cdist(table, records), [[0, 5]])
    assert_allclose(we.cdist(tuple(records), table), [[0], [5]])
    assert_allclose(we.pdist(records), [5])
    assert_allclose(we.euclidean(records, table), [0, 5])
    assert_allclose(we.distance_to(table, records[:1]), [0])
    assert_allclose(we.distance_to(records, table, w={"a": 0}), [0, 4])
    assert_allclose(we.contributions(records, pd.Series({"a": 0, "b": 10})), [[0, 0], [16, 9]])
    assert_allclose(we.nearest(table, records, k=1).distances, [[0], [5]])


@parametrize_records
def test_estimators_match_records_by_name(make_record):
    pytest.importorskip("sklearn")
    model = we.NearestNeighbors(n_neighbors=1).fit([make_record({"a": 0, "b": 10})])
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert_allclose(model.kneighbors([make_record({"b": 14, "a": 3})])[0], [[5]])


@parametrize_records
def test_records_keep_large_integers(make_record):
    records = [make_record({"a": TIMESTAMP + 1, "b": 0}), make_record({"b": 4, "a": TIMESTAMP + 4})]
    assert_array_equal(we.pdist(records), [5])


@parametrize_records
def test_records_with_different_names_raise(make_record):
    with pytest.raises(ValueError, match="row 1 of data lacks columns 'b'"):
        we.distance_to([make_record({"a": 0, "b": 1}), make_record({"a": 0, "c": 1})])
    for step in (1, -1):
        with pytest.raises(ValueError, match="of data has column names"):
            we.distance_to([make_record({"a": 0, "b": 1}), [0, 1]][::step])


def test_record_list_may_hold_text_and_missing_values():
    records = [
        {"g": "x", "tags": ["p"], "a": 0, "b": None},
        {"tags": [], "a": 2, "b": 5, "g": "x"},
    ]
    actual = we.distance_to(records, by="g", exclude="tags", missing="skip")
    assert_allclose(actual, [np.sqrt(2), 1])


def test_series_with_a_default_index_are_unlabeled_rows():
    rows = [pd.Series([3, 4]), [0, 0]]
    assert_allclose(we.distance_to(rows, [0, 0]), [5, 0])
    assert_allclose(we.distance_to(rows[:1], pd.Series({"a": 0, "b": 0})), [5])


@pytest.mark.parametrize(
    "row",
    [
        np.ma.array([1, 99], mask=[False, True]),
        np.ma.array([1, 99], dtype=object, mask=[False, True]),
        [1, np.ma.masked],
    ],
    ids=["integers", "objects", "constant"],
)
def test_masked_rows_in_a_list_have_missing_values(row):
    assert_allclose(we.distance_to([row, [3, 4]], [0, 0], missing="skip"), [np.sqrt(2), 5])
    assert_allclose(we.cdist((row,), [[0, 0]], missing="skip"), [[np.sqrt(2)]])
    assert np.isnan(we.sqeuclidean([[row]], [0, 0])).all()
    with pytest.raises(ValueError, match=r"missing value \(NaN\) in row 0, column 1"):
        we.distance_to([row], [0, 0])


def make_categorical(dtype):
    categories = pd.Index(LARGE_INTEGERS[:2], dtype=dtype)
    return pd.Categorical.from_codes([0, 1, -1], categories)


def make_sparse(dtype):
    sparse = pd.arrays.SparseArray(np.array([TIMESTAMP + 1, TIMESTAMP + 4, 0], dtype), fill_value=0)
    sparse.fill_value = np.nan
    return sparse


INTEGER_COLUMNS = {
    "categorical": lambda: pd.Series(pd.Categorical(LARGE_INTEGERS)),
    "object categories": lambda: pd.Series(make_categorical(object)),
    "nullable categories": lambda: pd.Series(make_categorical("Int64")),
    "arrow categories": lambda: pd.Series(make_categorical("int64[pyarrow]")),
    "sparse": lambda: pd.Series(make_sparse(np.int64)),
    "sparse objects": lambda: pd.Series(make_sparse(object)),
    "nullable": lambda: pd.Series(LARGE_INTEGERS, dtype="Int64"),
    "pandas dictionary": lambda: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(LARGE_INTEGERS).dictionary_encode())
    ),
    "arrow": lambda: pa.array(LARGE_INTEGERS),
    "dictionary": lambda: pa.array(LARGE_INTEGERS).dictionary_encode(),
    "dictionary with null": lambda: pa.array(LARGE_INTEGERS).dictionary_encode("encode"),
    "run ends": lambda: pa.RunEndEncodedArray.from_arrays([1, 2, 3], LARGE_INTEGERS),
    "polars": lambda: pl.Series(LARGE_INTEGERS),
    "Int128": lambda: pl.Series(LARGE_INTEGERS, dtype=pl.Int128),
    "polars objects": lambda: pl.Series(LARGE_INTEGERS, dtype=pl.Object),
}


@pytest.mark.parametrize("name", INTEGER_COLUMNS)
def test_integer_columns_with_nulls_keep_their_differences(name):
    column = INTEGER_COLUMNS[name]()
    table = pa.table({"a": column}) if isinstance(column, pa.Array) else column.to_frame("a")
    assert_array_equal(we.pdist(table), [3, np.nan, np.nan])


@pytest.mark.parametrize("name", INTEGER_COLUMNS)
def test_integer_rows_with_nulls_keep_their_differences(name):
    row = INTEGER_COLUMNS[name]()
    data = np.full((1, 3), TIMESTAMP)
    for record in (row, [row]):
        assert_allclose(we.contributions(data, record, missing="skip"), [[1.5, 24, 0]])


def test_dask_partitions_keep_categorical_integers():
    dd = pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(pd.DataFrame({"a": pd.Categorical(LARGE_INTEGERS)}), npartitions=1)
    assert_array_equal(we.distance_to(frame, missing="skip").compute(), [1.5, 1.5, np.nan])


@pytest.mark.parametrize("type_name", ["decimal32", "decimal64", "decimal128", "decimal256"])
def test_arrow_decimals_are_numbers(type_name):
    if not hasattr(pa, type_name):
        pytest.skip(f"PyArrow {pa.__version__} has no {type_name}")
    column = pa.array([Decimal("0.10"), Decimal("-2.25"), None], getattr(pa, type_name)(5, 2))
    for encoded in (column, pa.DictionaryArray.from_arrays([0, 1, 2], column)):
        table = pa.table({"a": encoded})
        for data in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
            assert_array_equal(we.cdist(data, [[0]]).ravel(), [0.1, 2.25, np.nan])


@pytest.mark.parametrize(
    "make_table",
    [
        lambda: pa.table({"a": pa.array(["1", "2"]).dictionary_encode()}),
        lambda: pa.table({"a": pa.array([1, 2], pa.timestamp("s")).dictionary_encode()}),
        lambda: pd.DataFrame({"a": pd.Categorical(["1", "2"])}),
        lambda: pd.DataFrame({"a": pd.Categorical(pd.to_datetime([1, 2]))}),
        lambda: pd.DataFrame({"a": pd.cut([1, 2], 2)}),
        lambda: pl.DataFrame({"a": pl.Series([object(), object()], dtype=pl.Object)}),
        lambda: pl.DataFrame({"a": pl.Series([[1], [2]], dtype=pl.Object)}),
        lambda: np.zeros(2, [("a", "M8[ns]")]),
        lambda: np.zeros(2, [("a", "f8", 3)]),
    ],
)
def test_encoded_non_numeric_columns_raise(make_table):
    with pytest.raises(TypeError, match=r"column 'a' of data holds .*, not numbers"):
        we.distance_to(make_table())


def test_record_batch_gives_arrow_results():
    batch = pa.record_batch({"g": ["z", "x", "x"], "a": [9, 0, 6], "b": [9.0, 0.0, 8.0]})[1:]
    assert we.distance_to(batch, by="g").equals(pa.array([5.0, 5.0]))
    expected = pa.record_batch({"a": [9.0, 9.0], "b": [16.0, 16.0]})
    assert we.contributions(batch, by="g").equals(expected)
    assert we.nearest(batch, k=1, exclude="g").to_frame()["distance"].to_pylist() == [10, 10]


@pytest.mark.parametrize("api_name", ["narwhals", "narwhals.stable.v1", "narwhals.stable.v2"])
@pytest.mark.parametrize("make_table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_narwhals_frame_gives_narwhals_results(api_name, make_table):
    api = import_module(api_name)
    frame = api.from_native(make_table({"g": ["x", "x"], "a": [0, 6], "b": [0.0, 8.0]}))
    distances = we.distance_to(frame, by="g")
    assert type(distances) is api.Series
    assert (distances.name, distances.to_list()) == ("distance", [5, 5])
    contributions = we.contributions(frame, by=frame["g"], exclude="g")
    assert type(contributions) is api.DataFrame
    assert contributions.implementation == frame.implementation
    assert contributions.to_dict(as_series=False) == {"a": [9, 9], "b": [16, 16]}
    with pytest.raises(TypeError, match="data is a lazy table"):
        we.distance_to(frame.lazy())


@pytest.mark.parametrize("array_type", [np.ndarray, np.recarray, np.ma.MaskedArray])
def test_structured_array_is_a_table(array_type):
    dtype = [("g", "U1"), ("flag", "?"), ("a", ">i8"), ("b", "f4")]
    rows = [("x", True, TIMESTAMP, 0), ("x", True, TIMESTAMP + 6, 8)]
    data = np.array(rows, dtype).view(array_type)
    assert_allclose(we.distance_to(data, by="g"), [5, 5])
    assert_allclose(we.contributions(data, by="g", w={"a": 2}), [[0, 18, 16]] * 2)
    assert_allclose(we.distance_to(data[["b", "a", "flag"]], data[0], exclude="g"), [0, 10])
    assert_allclose(we.cdist(data[["a", "b"]], data[["b", "a"]]), [[0, 10], [10, 0]])
    assert we.euclidean(data[["a", "b"]][0], data[["b", "a"]][1]) == 10
    with pytest.raises(TypeError, match="column 'g' of data holds text"):
        we.distance_to(data)
    with pytest.raises(ValueError, match=r"data is a structured array of shape \(2, 1\)"):
        we.distance_to(data[:, np.newaxis])


def test_masked_fields_are_missing_values():
    data = np.ma.array([(1, 99.0)], dtype=[("a", "i4"), ("b", "f8")], mask=[(False, True)])
    assert_allclose(we.distance_to(data, [0, 0], missing="skip"), [np.sqrt(2)])
    assert_allclose(we.distance_to([[0, 0]], data[0], missing="skip"), [np.sqrt(2)])


def test_dask_array_accepts_records_as_queries():
    da = pytest.importorskip("dask.array")
    data = da.from_array(np.array([[0.0, 0.0], [3.0, 4.0]]), chunks=1)
    queries = np.array([(3, 4)], [("a", "i4"), ("b", "f8")])
    assert_allclose(we.cdist(data, queries).compute(), [[5], [0]])
    assert_allclose(we.distance_to(data, queries[0]).compute(), [5, 0])
    assert_allclose(we.distance_to(data, [{1: 4, 0: 3}]).compute(), [5, 0])


def test_dask_unknown_categories_may_be_numbers():
    dd = pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(pd.DataFrame({"a": LARGE_INTEGERS[:2]}), npartitions=2)
    assert_array_equal(we.distance_to(frame.astype("category")).compute(), [1.5, 1.5])


def test_scipy_compatible_functions_read_non_string_labels_by_position():
    series = pd.Series([3, 1, 2])
    rows = [series.sort_values(), pd.Series([1, 2, 3])]
    assert_array_equal(we.pdist(rows), [0])
    assert_array_equal(we.euclidean(rows, [1, 2, 3]), [0, 0])
    assert_allclose(we.pdist([series[:-1], series[1:]]), [np.sqrt(5)])
