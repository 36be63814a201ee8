"""Converts table columns that are not stored as plain numeric buffers."""

import sys
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np

from weuclid._input.arrow import read_chunks
from weuclid._input.dtypes import convert_objects, make_non_numeric_error, read_numpy_column
from weuclid._input.pandas_internals import get_masked_buffers

if TYPE_CHECKING:
    from weuclid._core.source import ColumnChunk


def convert_non_numeric_column(native: Any, description: str) -> "list[ColumnChunk]":
    """NaN for a Polars or PyArrow column that holds only nulls; otherwise raise TypeError."""
    column = nw.from_native(native, series_only=True)
    if column.null_count() < len(column):
        is_text = column.dtype == nw.String
        raise make_non_numeric_error(
            description, "text" if is_text else f"values of type {column.dtype}"
        )
    return [(np.broadcast_to(np.nan, len(column)), None, None, 0)]


def read_arrow_column(column: Any, description: str) -> "list[ColumnChunk]":
    """A PyArrow ChunkedArray of any type."""
    chunks = read_chunks(column)
    if chunks is not None:
        return chunks
    pyarrow = sys.modules["pyarrow"]
    types = pyarrow.types
    if types.is_decimal(column.type):  # parsing the digits rounds correctly
        return read_arrow_column(column.cast("string").cast("float64"), description)
    if types.is_run_end_encoded(column.type):
        from pyarrow.compute import run_end_decode

        return read_arrow_column(run_end_decode(column), description)
    if types.is_dictionary(column.type):
        value_type = column.type.value_type
        if types.is_primitive(value_type) or types.is_decimal(value_type):
            decoded = [chunk.dictionary_decode() for chunk in column.chunks]
            return read_arrow_column(pyarrow.chunked_array(decoded, value_type), description)
    return convert_non_numeric_column(column, description)


def convert_polars_column(column: Any, description: str) -> "list[ColumnChunk]":
    """A Polars column that does not hold plain numbers."""
    polars = sys.modules["polars"]
    if column.dtype.is_decimal():  # parsing the digits rounds correctly
        return read_chunks(column.cast(polars.String).cast(polars.Float64)) or []
    if column.dtype.is_integer() or column.dtype == polars.Object:
        return [(*convert_objects(np.fromiter(column.to_list(), object), description), None, 0)]
    return convert_non_numeric_column(column, description)


def decode_categorical(categorical: Any, description: str) -> "list[ColumnChunk]":
    """The values of a pandas Categorical, in the dtype of its categories."""
    pandas = sys.modules["pandas"]
    categories = categorical.categories
    codes = categorical.codes
    if len(categories) == 0:
        return [(np.broadcast_to(np.nan, len(codes)), None, None, 0)]
    if isinstance(categories.dtype, np.dtype) and categories.dtype.kind in "fiub":
        missing_mask = codes < 0
        return [
            (categories.to_numpy()[codes], missing_mask if missing_mask.any() else None, None, 0)
        ]
    values = categories.array.take(codes, allow_fill=True)
    return read_pandas_column(pandas.Series(values, dtype=categories.dtype), description)


def decode_sparse(sparse: Any, description: str) -> "list[ColumnChunk]":
    """The values of a pandas SparseArray. A NaN fill value does not cast integers to float."""
    pandas = sys.modules["pandas"]
    stored = sparse.sp_values
    if stored.dtype.kind in "fiubO" and pandas.isna(sparse.fill_value):
        indices = sparse.sp_index.to_int_index().indices
        values = np.zeros(len(sparse), stored.dtype)
        values[indices] = stored
        missing_mask = np.ones(len(sparse), bool)
        missing_mask[indices] = False
        return read_numpy_column(values, missing_mask, description)
    return read_numpy_column(np.asarray(sparse), None, description)


def read_pandas_column(column: Any, description: str) -> "list[ColumnChunk]":
    """A pandas column that does not hold plain numbers."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return read_numpy_column(column.to_numpy(), None, description)
    if hasattr(dtype, "pyarrow_dtype"):
        return read_arrow_column(column.array.__arrow_array__(), description)
    if buffers := get_masked_buffers(column.array):
        return [(*buffers, None, 0)]
    if dtype.name == "category":
        return decode_categorical(column.array, description)
    if dtype.name.startswith("Sparse"):
        return decode_sparse(column.array, description)
    raise make_non_numeric_error(
        description, "text" if dtype.name.startswith("str") else f"values of type {dtype}"
    )
