"""Reads one number per column (weights, variances or scales), given by index or by name.

`included` holds the indices of the columns of `data` that are not excluded, or None for all.
The results are contiguous float64 vectors, whose values `check_column_values` validates.
"""

cimport numpy as cnp

from weuclid._core.metric cimport as_column_vector
from weuclid._core.vectors cimport (
    allocate_float64_vector, allocate_index_vector, get_float64_data, get_index_data
)
from weuclid._input.arrays cimport ArrayInput, is_numeric_ndarray
from weuclid._input.readers cimport has_labels, is_table, read_rows, read_values

import numpy as np

from weuclid._algorithms.conversion import copy_to_array
from weuclid._input.column_names import check_unique_names, find_columns, get_column_keys
from weuclid._input.dtypes import check_dtype, convert_objects
from weuclid._input.type_checks import is_mapping_type

cnp.import_array()


cdef cnp.ndarray read_numbers(values, str argument):
    """Convert `values` to a numeric array in which missing values are NaN."""
    array = read_values(values, argument)
    if is_numeric_ndarray(array):
        return array
    if array.dtype.kind == "O":
        numbers, mask = convert_objects(array.reshape(-1), argument)
        array = np.ma.array(numbers, mask=False if mask is None else mask).reshape(array.shape)
    check_dtype(array.dtype, argument)
    return np.ma.filled(array.astype(float), np.nan)


cdef inline Py_ssize_t count_included(ArrayInput data, included) except -1:
    return data.column_count if included is None else len(included)


cdef get_keys(values, ArrayInput data, included):
    """The keys by which `values` is matched to the columns, or None to match by position."""
    if not has_labels(values):
        return None
    return get_column_keys(values, data, count_included(data, included))


cdef cnp.ndarray select_included(cnp.ndarray numbers, ArrayInput data, included, str argument):
    """The included columns' entries of a vector that may also cover the excluded ones."""
    if included is not None and (<object>numbers).shape == (data.column_count,):
        numbers = numbers.take(included)
    return as_column_vector(numbers, count_included(data, included), argument)


cdef cnp.ndarray match_keys(list keys, ArrayInput data, str argument, bint allow_unknown):
    """For each column of `data`, the index of its entry in `keys`, or -1 if it has none."""
    cdef cnp.ndarray matches = allocate_index_vector(data.column_count)
    cdef Py_ssize_t* key_indices = get_index_data(matches)
    cdef Py_ssize_t column
    cdef Py_ssize_t key_index
    names = data.names
    if names is None:
        names = range(data.column_count)
        keys = [indices[0] for indices in find_columns(keys, data, argument)]
    cdef dict indices_by_key = {key: index for index, key in enumerate(keys)}
    cdef bytearray is_matched = bytearray(len(keys))
    for column in range(data.column_count):
        key_index = indices_by_key.get(names[column], -1)
        key_indices[column] = key_index
        if key_index >= 0:
            is_matched[key_index] = True
    if not allow_unknown and data.names is not None and 0 in is_matched:
        find_columns(keys, data, argument)  # raises for the first unknown key
    return matches


cdef cnp.ndarray read_weights(values, ArrayInput data, included):
    """One weight per included column. Columns that a labeled `values` does not name get 1."""
    cdef cnp.ndarray numbers = read_numbers(values, "w")
    keys = get_keys(values, data, included)
    if keys is None or keys == data.names:
        return select_included(numbers, data, included, "weights")
    if type(values) is not dict:
        check_unique_names(keys, "w")
    numbers = as_column_vector(numbers, len(keys), "weights")
    cdef cnp.ndarray matches = match_keys(keys, data, "w", allow_unknown=False)
    cdef cnp.ndarray weights = allocate_float64_vector(data.column_count)
    cdef Py_ssize_t column
    cdef Py_ssize_t key_index
    for column in range(data.column_count):
        key_index = get_index_data(matches)[column]
        get_float64_data(weights)[column] = (
            1 if key_index < 0 else get_float64_data(numbers)[key_index]
        )
    return select_included(weights, data, included, "weights")


cdef cnp.ndarray read_divisors(values, ArrayInput data, included, active, str argument):
    """The entry of `values` (`scale` or `V`) for each active column; NaN where it has none.

    `active` indexes into `included`. Entries for other columns are ignored and may hold anything.
    """
    cdef ArrayInput table = None
    if is_table(values):
        table = read_rows(values, argument)
        if table.row_count != 1:
            raise ValueError(
                f"{argument} must have exactly 1 row as a table, but has {table.row_count}"
            )
        keys = None if data.names is None else table.names
    else:
        keys = get_keys(values, data, included)
    if keys is None:
        if table is not None:
            values = copy_to_array(table.create_source(None))[0]
        divisors = select_included(read_numbers(values, argument), data, included, argument)
        return divisors if active is None else divisors.take(active)
    check_unique_names(keys, argument)
    matches = match_keys(keys, data, argument, allow_unknown=True)
    for indices in (included, active):
        if indices is not None:
            matches = matches.take(indices)
    return gather_divisors(values, table, matches, argument)


cdef cnp.ndarray gather_divisors(values, ArrayInput table, matches, str argument):
    """The entries `matches` of a one-row `table`, or else of the record `values`; NaN for -1."""
    is_present = matches >= 0
    present = matches[is_present]
    divisors = np.full(len(matches), np.nan)
    if table is None:
        entries = list(values.values() if is_mapping_type(type(values)) else values)
        selected = [entries[index] for index in present.tolist()]
        divisors[is_present] = read_numbers(selected, argument)
    elif len(present):
        divisors[is_present] = copy_to_array(table.create_source(present))[0]
    return divisors
