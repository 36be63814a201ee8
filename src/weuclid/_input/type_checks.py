"""Classifies inputs by their type, without importing the libraries that define it."""

import sys
from collections import deque
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from weuclid._input.versions import check_library_version

SEQUENCE_TYPES = (list, tuple, deque)
TABLE_LIBRARIES = ("pandas", "polars", "pyarrow", "narwhals")
TYPE_CACHE_SIZE = 256  # entries; bounded because programs may create classes dynamically

# Cached, because a failed attribute lookup on a Polars class takes microseconds.
type_has_attribute: Callable[[type, str], bool] = lru_cache(TYPE_CACHE_SIZE)(hasattr)
cache_by_type: Callable[[Callable[[type], bool]], Callable[[type], bool]] = lru_cache(
    TYPE_CACHE_SIZE
)


def get_library_name(value_type: type) -> str:
    return value_type.__module__.partition(".")[0]


def is_dask_collection(values: Any) -> bool:
    return type(values) is not np.ndarray and type_has_attribute(type(values), "__dask_graph__")


@cache_by_type
def is_series_type(value_type: type) -> bool:
    """Whether instances are in-memory Series of any library."""
    return value_type.__name__ == "Series" and not hasattr(value_type, "__dask_graph__")


@cache_by_type
def is_pandas_series_type(value_type: type) -> bool:
    pandas = sys.modules.get("pandas")
    if pandas is None or not issubclass(value_type, pandas.Series):
        return False
    check_library_version("pandas")
    return True


@cache_by_type
def is_record_type(value_type: type) -> bool:
    """Whether instances have labels: mappings, named tuples, pandas Series and NumPy records."""
    if issubclass(value_type, tuple):
        return hasattr(value_type, "_fields")
    if issubclass(value_type, np.ndarray):
        return value_type.__name__ == "mvoid"  # a masked record; numpy.ma may not be imported
    return issubclass(value_type, (Mapping, np.void)) or is_pandas_series_type(value_type)


@cache_by_type
def is_mapping_type(value_type: type) -> bool:
    return issubclass(value_type, Mapping)


@cache_by_type
def is_nullable_type(value_type: type) -> bool:
    """Whether instances are arrays whose missing values `np.asarray` drops or casts to float."""
    if issubclass(value_type, np.ndarray):
        return hasattr(value_type, "mask")
    library = get_library_name(value_type)
    check_library_version(library)
    return (
        library in TABLE_LIBRARIES
        and hasattr(value_type, "to_numpy")
        and hasattr(value_type, "__len__")
    )


def is_numpy_record(values: Any) -> bool:
    """Whether `values` is one element of a structured array."""
    return (
        isinstance(values, (np.ndarray, np.void))
        and values.dtype.names is not None
        and values.ndim == 0
    )
