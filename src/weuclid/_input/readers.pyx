"""Selects the `ArrayInput` class that reads an argument."""

cimport numpy as cnp

from weuclid._input.arrays cimport ArrayInput, is_numeric_ndarray, wrap_array

from functools import cache

from weuclid._core.sequences import try_read_lists
from weuclid._input.conversion import as_array, as_values
from weuclid._input.record_labels import get_labels, has_default_labels
from weuclid._input.records import StructuredInput, get_record_values, read_record_list, stack_rows
from weuclid._input.type_checks import (
    SEQUENCE_TYPES, is_dask_collection, is_mapping_type, is_numpy_record, is_record_type,
    is_series_type, type_has_attribute
)

cnp.import_array()


cdef bint has_labels(values) except -1:
    """Whether `get_labels` returns a list for `values`."""
    if values is None or values is False or values is True or is_numeric_ndarray(values):
        return False
    if cnp.PyArray_Check(values):
        return is_numpy_record(values)
    return type(values) is not list and is_record_type(type(values))


cpdef bint is_table(values) except -1:
    """Whether `values` has rows with column names: a frame, structured array or record list."""
    if cnp.PyArray_Check(values):
        return (
            cnp.PyArray_TYPE(<cnp.ndarray>values) == cnp.NPY_VOID
            and values.dtype.names is not None
            and values.ndim > 0
        )
    if isinstance(values, SEQUENCE_TYPES):
        return len(values) > 0 and is_record_type(type(values[0]))
    return type_has_attribute(type(values), "columns") and not is_dask_collection(values)


cpdef drop_series_labels(values, name):
    """Apply SciPy's rule to a list of Series without string labels: read it by position."""
    if cnp.PyArray_Check(values) or not isinstance(values, SEQUENCE_TYPES) or not is_table(values):
        return values
    for row in values:
        if is_record_type(type(row)):
            if not is_series_type(type(row)):
                return values
            for label in get_labels(row):
                if isinstance(label, str):
                    return values
    return as_array(values, name)


@cache
def import_table_reader():
    from weuclid._input.tables import read_table  # defers the import of Narwhals

    return read_table


cpdef ArrayInput read_rows(values, name, bint allow_record=False):
    """Read a table or 2-D array; with `allow_record`, also one sequence, mapping or Series."""
    if is_table(values):
        if cnp.PyArray_Check(values):
            return StructuredInput(values, name)
        if isinstance(values, SEQUENCE_TYPES):
            return read_record_list(values, name, allow_record)
        return import_table_reader()(values, name)
    array = read_values(values, name)
    cdef int dimension_count = cnp.PyArray_NDIM(<cnp.ndarray?>array)
    if dimension_count == 2:
        return wrap_array(array, name)
    if dimension_count == 1 and allow_record:
        return read_record(values, array, name)
    hint = "; use .reshape(-1, 1) for one column or .reshape(1, -1) for one row"
    raise ValueError(
        f"{name} must be a 2-dimensional array or a table, but has shape {array.shape}"
        + (hint if dimension_count == 1 else "")
    )


cdef ArrayInput read_record(values, array, name):
    """One row with the 1-D `array` as its values, and the labels of `values` as its names."""
    cdef ArrayInput record = wrap_array(array[None], name)
    if has_labels(values):
        record.names = get_labels(values)
        record.has_default_names = has_default_labels(values)
        record.is_mapping = is_mapping_type(type(values))
    return record


cpdef read_values(values, name):
    """The values of an array-like object or record as an array, without their labels."""
    if is_numeric_ndarray(values):
        return values
    if is_mapping_type(type(values)):
        items = list(values.values())
        array = try_read_lists(items)
        if array is None:
            array = as_array(items, name)
        if array.ndim != 1:
            raise ValueError(
                f"{name} must map each name to one number; put columns in a data frame"
            )
        return array
    if isinstance(values, (cnp.ndarray, cnp.generic)) and is_numpy_record(values):
        return stack_rows([get_record_values(values)])[0]
    return as_values(values, name)
