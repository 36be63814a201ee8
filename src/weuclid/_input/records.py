"""Tables stored as records: structured arrays, and sequences of labeled rows."""

from collections.abc import Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from weuclid._core.sequences import try_read_lists
from weuclid._core.source import MatrixSource
from weuclid._input.arrays import ArrayInput
from weuclid._input.column_names import check_unique_names, match_names
from weuclid._input.conversion import as_array
from weuclid._input.dtypes import make_non_numeric_error, read_numpy_column
from weuclid._input.record_labels import (
    check_no_labels,
    get_labels,
    has_default_labels,
    has_explicit_labels,
)
from weuclid._input.type_checks import is_numpy_record, is_record_type
from weuclid._typing import Array, IndexArray

if TYPE_CHECKING:
    from weuclid._core.source import ColumnChunk


class StructuredInput(ArrayInput):
    """A 1-D structured array, whose fields are read as columns without a copy."""

    def __init__(self, array: Array, name: str) -> None:
        if array.ndim != 1:
            raise ValueError(
                f"{name} is a structured array of shape {array.shape}, but must have exactly "
                f"1 dimension; pass {name}.ravel()"
            )
        self.field_names = array.dtype.names or ()
        self.array = array
        self.name = name
        self.names = list(self.field_names)
        self.row_count = len(array)
        self.column_count = len(self.field_names)

    def get_column(self, column_index: int) -> Any:
        return self.array[self.field_names[column_index]]

    def read_field(self, column_index: int) -> "list[ColumnChunk]":
        field = self.get_column(column_index)
        description = self.describe_column(column_index)
        if field.ndim != 1:
            raise make_non_numeric_error(description, f"arrays of shape {field.shape[1:]}")
        mask = np.ma.getmaskarray(field) if hasattr(field, "mask") else None
        return read_numpy_column(np.asarray(field), mask, description)

    def create_source(self, column_indices: IndexArray | None) -> MatrixSource:
        indices = range(self.column_count) if column_indices is None else column_indices.tolist()
        return MatrixSource.from_columns(self.row_count, list(map(self.read_field, indices)))


def get_record_values(record: Any) -> list[Any]:
    """The values of a record, in the order of its labels."""
    if isinstance(record, Mapping):
        return list(record.values())
    if is_numpy_record(record):
        return [record[field_name] for field_name in record.dtype.names]
    if isinstance(record, tuple):
        return list(record)
    return (
        as_array(record, "record").tolist() if record.dtype.kind in "fiub" else list(record.array)
    )


def stack_rows(rows: list[list[Any]]) -> Array:
    """Rows of equal length as float64 if that is exact, and otherwise as objects."""
    array = try_read_lists(rows)
    if array is not None:
        return array
    return np.fromiter(chain.from_iterable(rows), object).reshape(len(rows), len(rows[0]))


def read_record_list(records: Any, name: str, allow_record: bool) -> ArrayInput:
    """A sequence of records as a table, with the columns in the order of the first record.

    With `allow_record`, the table is matched to another input by the rules for a single record.
    """
    is_homogeneous = all(map(is_record_type, set(map(type, records))))
    if not (is_homogeneous and (allow_record or any(map(has_explicit_labels, records)))):
        check_no_labels(records, name)
        return ArrayInput(as_array(records, name), name)
    names = get_labels(records[0]) or []
    rows = []
    for row_index, record in enumerate(records):
        labels = get_labels(record) or []
        values = get_record_values(record)
        if labels != names:
            check_unique_names(names, f"row 0 of {name}")
            header = ArrayInput(np.empty((0, len(labels))), f"row {row_index} of {name}", labels)
            values = [values[index] for index in match_names(names, set(), header).tolist()]
        rows.append(values)
    table = ArrayInput(stack_rows(rows), name, names)
    if allow_record:
        table.has_default_names = all(map(has_default_labels, records))
        table.is_mapping = isinstance(records[0], Mapping)
    return table
