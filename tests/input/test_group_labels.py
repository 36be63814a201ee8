"""Every form of `by` gives the same groups, or a clear error."""

import datetime
from decimal import Decimal

import narwhals as nw
import numpy as np
import pytest
from numpy.testing import assert_allclose

import weuclid as we

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

VALUES = [0.0, 10.0, 2.0, 30.0]
ROWS = [[value] for value in VALUES]
EXPECTED = [1, 10, 1, 10]
TIMESTAMP = 1_700_000_000_000_000_000
TEXT = ["x", "y", "x", "y"]


def make_dictionary(indices, values, value_type=None):
    return pa.DictionaryArray.from_arrays(
        pa.array(indices, pa.int8()), pa.array(values, value_type)
    )


def make_arrow_series(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


VALID_LABELS = {
    "repeated dictionary": lambda: make_dictionary([0, 2, 1, 2], ["x", "x", "y"]),
    "repeated integers": lambda: make_dictionary(
        [0, 2, 1, 2], [TIMESTAMP, TIMESTAMP, TIMESTAMP + 1]
    ),
    "unused null": lambda: make_dictionary([0, 2, 0, 2], [TIMESTAMP, None, TIMESTAMP + 1]),
    "view dictionary": lambda: make_dictionary([0, 2, 1, 2], ["x", "x", "y"], pa.string_view()),
    "chunk dictionaries": lambda: pa.chunked_array(
        [make_dictionary([0, 1], ["x", "y"]), make_dictionary([1, 0], ["y", "x"])]
    ),
    "pandas dictionary": lambda: make_arrow_series(make_dictionary([0, 2, 1, 2], ["x", "x", "y"])),
    "string_view": lambda: pa.array(TEXT, pa.string_view()),
    "binary_view": lambda: pa.array(TEXT, pa.binary_view()),
    "chunked text": lambda: pa.chunked_array([["x"], [], ["y", "x", "y"]], pa.large_string()),
    "pandas string_view": lambda: make_arrow_series(pa.array(TEXT, pa.string_view())),
    "decimal32": lambda: pa.array([Decimal(1), Decimal(2)] * 2, pa.decimal32(3, 1)),
    "time64": lambda: pa.array([1, 2] * 2, pa.time64("ns")),
    "boolean": lambda: pa.array([True, False] * 2),
    "signed zero": lambda: pa.array([0.0, 1.0, -0.0, 1.0]),
    "run ends": lambda: pa.RunEndEncodedArray.from_arrays([1, 2, 3, 4], TEXT),
    "arrow struct": lambda: pa.array([{"a": 1, "b": label} for label in TEXT]),
    "Int128": lambda: pl.Series([2**100, 2**100 + 1] * 2, dtype=pl.Int128),
    "polars decimal": lambda: pl.Series([Decimal(TIMESTAMP), Decimal(TIMESTAMP + 1)] * 2),
    "polars enum": lambda: pl.Series(TEXT, dtype=pl.Enum(["y", "x"])),
    "polars object": lambda: pl.Series(TEXT, dtype=pl.Object),
    "polars binary": lambda: pl.Series([b"x", b"x\0"] * 2),
    "polars date": lambda: pl.Series([datetime.date(2020, 1, day) for day in (1, 2, 1, 2)]),
    "polars struct": lambda: pl.Series([{"a": 1, "b": label} for label in TEXT]),
    "polars list": lambda: pl.Series([[1], [1, 2]] * 2),
    "narwhals": lambda: nw.from_native(pl.Series(TEXT), series_only=True),
    "tuples": lambda: list(zip([1, 1, 1, 1], TEXT, strict=True)),
    "integer tuples": lambda: [(0, 1), (1, 0)] * 2,
    "ragged tuples": lambda: [(0,), (0, 1)] * 2,
    "tuple series": lambda: pd.Series([(0, 1), (1, 0)] * 2),
    "multi-index": lambda: pd.MultiIndex.from_arrays([[1] * 4, TEXT]),
    "categorical": lambda: pd.Categorical(TEXT),
    "structured": lambda: np.array([(1, "x"), (1, "y")] * 2, "i4,U1"),
}

MISSING_LABELS = {
    "null value": lambda: make_dictionary([0, 1, 0, 0], ["x", None]),
    "null index": lambda: make_dictionary([0, None, 0, 0], ["x"]),
    "nan value": lambda: make_dictionary([0, 1, 0, 0], [1.0, np.nan]),
    "pandas null value": lambda: make_arrow_series(make_dictionary([0, 1, 0, 0], ["x", None])),
    "string_view": lambda: pa.array(["x", None, "x", "x"], pa.string_view()),
    "arrow integer": lambda: pa.array([1, None, 1, 1]),
    "Int128": lambda: pl.Series([1, None, 1, 1], dtype=pl.Int128),
    "polars text": lambda: pl.Series(["x", None, "x", "x"]),
    "polars boolean": lambda: pl.Series([True, None, True, True]),
    "tuple": lambda: [(1, 1), (1, None), (1, 1), (1, 1)],
    "multi-index": lambda: pd.MultiIndex.from_arrays([[1] * 4, ["x", None, "x", "x"]]),
    "numpy nan": lambda: ["x", np.float64("nan"), "x", "x"],
    "numpy nat": lambda: ["x", np.datetime64("NaT", "s"), "x", "x"],
    "pandas na": lambda: ["x", pd.NA, "x", "x"],
    "masked": lambda: np.ma.array([1, 1, 1, 1], mask=[0, 1, 0, 0]),
}


@pytest.mark.parametrize("name", VALID_LABELS)
def test_equal_labels_form_one_group(name):
    labels = VALID_LABELS[name]()
    assert_allclose(we.distance_to(ROWS, by=labels), EXPECTED)
    if isinstance(labels, pa.Array | pa.ChunkedArray):
        assert_allclose(we.distance_to(pa.table({"g": labels, "v": VALUES}), by="g"), EXPECTED)
    if isinstance(labels, pl.Series | pd.Series):
        library = pl if isinstance(labels, pl.Series) else pd
        table = library.DataFrame({"g": labels, "v": VALUES})
        assert_allclose(we.distance_to(table, by="g"), EXPECTED)


@pytest.mark.parametrize("name", MISSING_LABELS)
def test_missing_label_raises(name):
    with pytest.raises(ValueError, match="by has a missing group label in row 1"):
        we.distance_to(ROWS, by=MISSING_LABELS[name]())


def test_text_that_resembles_a_missing_value_is_a_label():
    assert_allclose(we.distance_to(ROWS, by=["<NA>", "nan"] * 2), EXPECTED)


def test_unhashable_labels_raise():
    with pytest.raises(ValueError, match=r"by must be .* list\(zip"):
        we.distance_to(ROWS, by=[pd.Series(TEXT), pd.Series(TEXT)])


def test_series_is_aligned_on_the_index():
    data = pd.DataFrame({"v": VALUES}, index=list("abcd"))
    labels = pd.Series(["x", "x", "y", "y", None], index=list("acbde"))
    assert_allclose(we.distance_to(data, by=labels), EXPECTED)
    data.index = list("abab")
    assert_allclose(we.distance_to(data, by=labels), EXPECTED)
    assert_allclose(we.distance_to(data, by=pd.Series(TEXT, data.index)), EXPECTED)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (list("abce"), "index of by lacks the row label 'd'"),
        (range(4), "index of by lacks the row label 'a'"),
        (pd.MultiIndex.from_arrays([list("abcd")] * 2), "index of by lacks the row label 'a'"),
        (list("bbaa"), "index of by has duplicates"),
    ],
)
def test_misaligned_series_raises(index, message):
    data = pd.DataFrame({"v": VALUES}, index=list("abcd"))
    with pytest.raises(ValueError, match=message):
        we.distance_to(data, by=pd.Series(TEXT, index))


@pytest.mark.parametrize("levels", [["g"], ["h"], ["g", "h"]])
@pytest.mark.parametrize("by", [["g", "h"], ("h", "g"), np.array(["g", "h"])], ids=str)
def test_index_levels_combine_with_columns(levels, by):
    data = pd.DataFrame({"g": list("xyxyx"), "h": list("aaaab"), "v": [*VALUES, 99]})
    data = data.set_index(levels)
    assert_allclose(we.distance_to(data, by=by), [*EXPECTED, 0])
    assert we.contributions(data, by=by).columns.tolist() == ["v"]


def test_index_level_name_is_a_key():
    data = pd.DataFrame({"v": VALUES}, index=pd.Index(TEXT, name="g"))
    assert_allclose(we.distance_to(data, by="g"), EXPECTED)
    assert_allclose(we.distance_to(data.assign(g=list("xxyy")), by="g"), [5, 5, 14, 14])
    data.index = pd.Index(["x", None, "x", "y"], name="g")
    with pytest.raises(ValueError, match="index level 'g' of data has a missing group label"):
        we.distance_to(data, by="g")


@pytest.mark.parametrize("levels", [["g"], ["h"], ["g", "h"]])
def test_dask_partitions_group_by_index_levels(levels):
    dd = pytest.importorskip("dask.dataframe")
    data = pd.DataFrame({"g": list("xyxyx"), "h": list("aaaab"), "v": [*VALUES, 99]})
    frame = dd.from_pandas(data, npartitions=2).map_partitions(pd.DataFrame.set_index, levels)
    assert_allclose(we.distance_to(frame, by=["g", "h"]).compute(), [*EXPECTED, 0])


def test_dask_partitions_compare_dictionary_values():
    dd = pytest.importorskip("dask.dataframe")
    labels = make_arrow_series(make_dictionary([0, 2, 1, 2], ["x", "x", "y"]))
    frame = dd.from_pandas(pd.DataFrame({"g": labels, "v": VALUES}), chunksize=3)
    assert_allclose(we.distance_to(frame, by="g").compute(), EXPECTED)
