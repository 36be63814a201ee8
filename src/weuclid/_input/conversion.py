"""Converts array-like objects to NumPy arrays without rounding integers or dropping masks."""

from itertools import chain
from typing import Any

import numpy as np

from weuclid._core.sequences import may_be_rounded, try_read_lists
from weuclid._input.pandas_internals import get_series_values
from weuclid._input.record_labels import check_no_labels
from weuclid._input.type_checks import (
    SEQUENCE_TYPES,
    get_library_name,
    is_dask_collection,
    is_nullable_type,
    is_pandas_series_type,
    is_record_type,
    is_series_type,
    type_has_attribute,
)
from weuclid._typing import Array

FLOAT_TYPE_PREFIXES = ("Float", "float", "double")  # in pandas, Polars and PyArrow


def contains_nullable_array(items: Any) -> bool:
    """Whether a nested sequence has an item of a nullable type, at any depth."""
    item_types = set(map(type, items))
    if any(map(is_nullable_type, item_types)):
        return True
    if not any(issubclass(item_type, SEQUENCE_TYPES) for item_type in item_types):
        return False
    sequences = (item for item in items if isinstance(item, SEQUENCE_TYPES))
    return contains_nullable_array(list(chain.from_iterable(sequences)))


def split_mask(values: Any, name: str) -> tuple[Any, Any]:
    """The values and the mask of a nested sequence, as two nested lists."""
    if isinstance(values, SEQUENCE_TYPES):
        pairs = [split_mask(item, name) for item in values]
        return [data for data, _ in pairs], [mask for _, mask in pairs]
    if values is np.ma.masked:
        return 0, True
    if not is_nullable_type(type(values)):
        return values, np.zeros(np.shape(values), bool)
    array = as_array(values, name)
    return np.ma.getdata(array), np.ma.getmaskarray(array)


def convert_sequence(values: Any, name: str) -> Array:
    """A nested sequence as an array: masked if an item is, of objects if no dtype is exact."""
    mask = None
    if contains_nullable_array(values):
        values, mask = split_mask(values, name)
    array = np.asarray(values)
    # NumPy turns numbers beside text into text, and rounds big integers beside floats.
    if array.dtype.kind in "US" or may_be_rounded(array):
        array = np.array(values, dtype=object)
    return array if mask is None or not np.any(mask) else np.ma.array(array, mask=mask)


def convert_column(column: Any) -> Array:
    """A 1-D array of a table library, without rounding its integers."""
    if get_library_name(type(column)) == "narwhals":
        column = column.to_native()
    dtype = (
        column.type if type_has_attribute(type(column), "type") else getattr(column, "dtype", None)
    )
    dtype_name = "" if isinstance(dtype, np.dtype) else str(dtype)
    if dtype_name not in ("Int128", "UInt128"):  # NumPy has no such dtype
        # On a Series, np.asarray takes several times as long as to_numpy.
        array = np.asarray(column.to_numpy() if is_series_type(type(column)) else column)
        is_exact = not dtype_name or dtype_name.startswith(FLOAT_TYPE_PREFIXES)
        # Integers beside a null become floats.
        if is_exact or array.ndim != 1 or not may_be_rounded(array):
            return array
    items = column.to_pylist() if hasattr(column, "to_pylist") else column
    return np.fromiter(getattr(items, "array", items), object)


def as_array(values: Any, name: str) -> Array:
    """An array, which may be masked or hold objects, without a copy where one exists."""
    value_type = type(values)
    if value_type is np.ndarray:
        return values  # type: ignore[no-any-return]
    if is_pandas_series_type(value_type):
        stored = get_series_values(values)
        if type(stored) is np.ndarray:
            return stored
    if issubclass(value_type, np.ndarray):
        return values if hasattr(values, "mask") else np.asarray(values)
    if issubclass(value_type, SEQUENCE_TYPES):
        return convert_sequence(values, name)
    if is_dask_collection(values):
        raise TypeError(f"{name} is a Dask collection, which is not supported here; compute it")
    if type_has_attribute(value_type, "toarray"):
        raise TypeError(f"{name} is sparse; pass a dense array, such as {name}.toarray()")
    if is_nullable_type(value_type):
        return convert_column(values)
    return np.asarray(values.to_numpy() if is_series_type(value_type) else values)


def as_values(values: Any, name: str) -> Array:
    """As `as_array`, but integers up to 2**53 may be converted to float64."""
    array = try_read_lists(values)
    if array is not None:
        return array
    if isinstance(values, SEQUENCE_TYPES) and any(map(is_record_type, set(map(type, values)))):
        check_no_labels(values, name)
    return as_array(values, name)
