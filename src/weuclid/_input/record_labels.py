"""The labels of a record: a mapping, named tuple, pandas Series or NumPy record."""

from collections.abc import Hashable
from typing import Any

from weuclid._input.pandas_internals import get_index_labels
from weuclid._input.type_checks import (
    is_mapping_type,
    is_numpy_record,
    is_pandas_series_type,
    is_record_type,
)


def get_labels(values: Any) -> list[Hashable] | None:
    """The keys of a mapping, the fields of a named tuple or NumPy record, or a Series' index."""
    value_type = type(values)
    if is_mapping_type(value_type):
        return list(values)
    if is_pandas_series_type(value_type):
        return get_index_labels(values.index)
    if isinstance(values, tuple) and hasattr(values, "_fields"):
        return list(values._fields)
    return list(values.dtype.names) if is_numpy_record(values) else None


def has_default_labels(values: Any) -> bool:
    """Whether the labels may be incidental: a named tuple's, or a Series' default RangeIndex."""
    if isinstance(values, tuple):
        return True
    index = getattr(values, "index", None)
    return getattr(index, "start", None) == 0 and getattr(index, "step", None) == 1


def has_explicit_labels(row: Any) -> bool:
    """Whether `row` is a record, other than a Series with the default index."""
    return is_record_type(type(row)) and (isinstance(row, tuple) or not has_default_labels(row))


def check_no_labels(rows: Any, name: str) -> None:
    """Raise if reading `rows` by position would discard the labels of a row."""
    for row_index, row in enumerate(rows):
        if has_explicit_labels(row):
            raise ValueError(
                f"row {row_index} of {name} has column names, but is not in a list of such rows; "
                "give every row the same names, or convert each row to a plain list"
            )
