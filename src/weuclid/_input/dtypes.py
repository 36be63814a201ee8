"""Checks that values are real numbers, and converts object arrays to numeric ones."""

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from weuclid._typing import Array

if TYPE_CHECKING:
    from weuclid._core.source import ColumnChunk

MISSING_TYPE_NAMES = ("NoneType", "NAType", "MaskedConstant")


def make_non_numeric_error(description: str, found: object) -> TypeError:
    return TypeError(
        f"{description} holds {found}, not numbers; convert it, or leave it out with exclude= "
        "(or a zero weight)"
    )


def check_dtype(dtype: np.dtype[Any], description: str) -> None:
    """Raise TypeError unless `dtype` is bool, an integer, or a float of at most 64 bits."""
    if dtype.kind == "c":
        raise TypeError(
            f"{description} is complex; pass its real and imaginary parts as two columns"
        )
    if dtype.kind == "f" and dtype.itemsize > 8:
        raise TypeError(f"{description} has extended precision; convert it with astype(np.float64)")
    if dtype.kind not in "fiub":
        raise make_non_numeric_error(
            description, "text" if dtype.kind in "UST" else f"values of type {dtype}"
        )


def has_large_integer_and_integral_floats(values: list[Any]) -> bool:
    """Whether float64 would round an integer, and converting the floats to integers is exact."""
    floats = [value for value in values if not isinstance(value, int | np.integer)]
    return (
        len(floats) > 0
        and all(isinstance(value, float | np.floating) and value.is_integer() for value in floats)
        and any(isinstance(value, int | np.integer) and abs(int(value)) > 2**53 for value in values)
    )


def convert_objects(objects: Array, description: str) -> tuple[Array, Array | None]:
    """A column of Python objects as numbers, and a mask of the missing ones."""
    values = objects.tolist()
    value_types = set(map(type, values))
    missing_types = {
        value_type for value_type in value_types if value_type.__name__ in MISSING_TYPE_NAMES
    }
    for value_type in value_types - missing_types:
        if issubclass(value_type, str | bytes):
            raise make_non_numeric_error(description, "text")
        if issubclass(value_type, complex | np.generic):
            check_dtype(np.dtype(value_type), description)
        elif not issubclass(value_type, numbers.Number):
            # scikit-learn's checks match the text of float()'s TypeError.
            raise make_non_numeric_error(
                description,
                f"{value_type.__name__} values "
                "(the argument must be no string or date but a number)",
            )
    missing_flags = [type(value) in missing_types or value != value for value in values]
    values = [
        0 if is_missing else value for value, is_missing in zip(values, missing_flags, strict=True)
    ]
    mask = np.array(missing_flags) if any(missing_flags) else None
    if has_large_integer_and_integral_floats(values):
        values = list(map(int, values))
    if all(isinstance(value, int | np.integer) for value in values) and values:
        low = int(min(values))
        high = int(max(values))
        if low >= 0 and high < 2**64:
            return np.array(values, np.uint64), mask
        if low >= -(2**63) and high < 2**63:
            return np.array(values, np.int64), mask
    return np.array(values, np.float64), mask


def read_numpy_column(values: Array, mask: Array | None, description: str) -> "list[ColumnChunk]":
    """A 1-D array of numbers or objects, as one column of `MatrixSource.from_columns`."""
    if values.dtype.kind == "O":
        objects = values if mask is None else np.where(mask, np.array(None), values)
        return [(*convert_objects(objects, description), None, 0)]
    check_dtype(values.dtype, description)
    return [(values, mask, None, 0)]
