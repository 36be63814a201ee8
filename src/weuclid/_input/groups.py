"""Resolves `by` to columns of labels, and those to one group index per row."""

import sys
from typing import Any

import numpy as np

from weuclid._input.arrays import ArrayInput
from weuclid._input.column_names import as_keys, find_columns
from weuclid._input.factorization import (
    LabelColumn,
    SharedGroups,
    factorize_columns,
    factorize_shared_columns,
)
from weuclid._input.labels import make_unhashable_error, unwrap_labels
from weuclid._typing import IndexArray


def is_array(by: Any) -> bool:
    return hasattr(by, "__array__") and hasattr(by, "__len__") and not isinstance(by, str | bytes)


def get_level_names(data: ArrayInput) -> list[Any]:
    """The names of the pandas index levels. A column of the same name takes precedence."""
    names = () if data.index is None else data.index.names
    return [name for name in names if name is not None and name not in (data.names or ())]


def get_group_keys(by: Any, data: ArrayInput) -> list[Any]:
    """The columns and index levels that `by` names; none if it holds a label for each row."""
    if by is None:
        return []
    level_names = get_level_names(data)
    name_count = data.column_count + len(level_names)
    if is_array(by) and len(by) > min(name_count, data.row_count - 1):
        return []
    if isinstance(by, list | tuple | range) and len(by) == data.row_count > name_count:
        return []
    keys = as_keys(by, data)
    try:
        distinct = set(keys)
    except TypeError as error:
        raise make_unhashable_error(error) from None
    if is_array(by) or (isinstance(by, list | tuple | range) and len(keys) == data.row_count):
        are_names = len(distinct) == len(keys) and distinct <= {*(data.names or ()), *level_names}
        return keys if are_names else []
    return keys


def drop_level_names(keys: list[Any], data: ArrayInput) -> list[Any]:
    """The `keys` that are not the name of an index level."""
    level_names = get_level_names(data) if keys else []
    return [key for key in keys if key not in level_names]


def get_level_labels(index: Any, position: int) -> Any:
    """One level of a pandas index. That of a MultiIndex is a Categorical, which needs no copy."""
    if hasattr(index, "levels"):
        level = index.levels[position]
        if level.dtype.name != "category" and not level.hasnans:
            return sys.modules["pandas"].Categorical.from_codes(index.codes[position], level)
    return index.set_names([None] * index.nlevels).get_level_values(position)


def get_label_columns(keys: list[Any], data: ArrayInput) -> list[tuple[Any, str]]:
    """The labels in each column or index level in `keys`, with a description for errors."""
    level_names = get_level_names(data)
    columns = []
    for key in keys:
        if level_names.count(key) > 1:
            raise ValueError(f"{data.name} has several index levels named {key!r}; rename them")
        if key in level_names:
            level = get_level_labels(data.index, data.index.names.index(key))
            columns.append((level, f"index level {key!r} of {data.name}"))
        else:
            positions = find_columns([key], data, "by")[0]
            columns += [(data.get_column(j), data.describe_column(j)) for j in positions]
    return columns


def align_labels(by: Any, data: ArrayInput, argument_name: str) -> Any:
    """A pandas Series of labels, reordered to match the index of `data`."""
    if by.index.equals(data.index):
        return by
    remedy = f"reindex it, or pass {argument_name}.to_numpy() to use the labels by position"
    if not by.index.is_unique:
        raise ValueError(
            f"the index of {argument_name} has duplicates and differs from that of {data.name}; "
            f"{remedy}"
        )
    indices = np.full(data.row_count, -1)
    if by.index.nlevels == data.index.nlevels:
        indices = by.index.get_indexer(data.index)
    if (indices < 0).any():
        label = data.index[indices < 0].tolist()[0]
        raise ValueError(
            f"the index of {argument_name} lacks the row label {label!r} of {data.name}; {remedy}"
        )
    return by.take(indices)


def read_label_columns(
    by: Any, keys: list[Any], data: ArrayInput, argument_name: str = "by"
) -> list[LabelColumn]:
    """Return the columns that `keys` name or, without keys, the labels in `by`, one per row."""
    if keys:
        return [
            LabelColumn(unwrap_labels(labels), description)
            for labels, description in get_label_columns(keys, data)
        ]
    if len(getattr(by, "shape", (0,))) != 1:
        raise ValueError(
            f"{argument_name} must be column names or one label per row, not {np.shape(by)}"
        )
    if data.index is not None and hasattr(by, "loc"):
        by = align_labels(by, data, argument_name)
    is_multi_index = type(by).__name__ == "MultiIndex"
    parts = [get_level_labels(by, i) for i in range(by.nlevels)] if is_multi_index else [by]
    columns = [LabelColumn(unwrap_labels(part), argument_name) for part in parts]
    if len(columns[0].labels) != data.row_count:
        raise ValueError(
            f"{argument_name} has {len(columns[0].labels)} labels, "
            f"but {data.name} has {data.row_count} rows"
        )
    return columns


def compute_group_indices(by: Any, keys: list[Any], data: ArrayInput) -> tuple[IndexArray, int]:
    """Return each row's group index, and a bound on the indices. `keys` is from `get_group_keys`.

    Groups may be empty. The indices may be the caller's own array, so they must not be modified.
    """
    return factorize_columns(read_label_columns(by, keys, data))


def compute_shared_group_indices(
    first: list[LabelColumn], second: list[LabelColumn]
) -> SharedGroups:
    """Index the groups of two inputs by the labels of the first; see `read_label_columns`.

    Several columns match the same number of columns, or one column of tuples.
    """
    if len(first) != len(second) and min(len(first), len(second)) > 1:
        descriptions = [", ".join(each.description for each in side) for side in (first, second)]
        raise ValueError(
            f"both inputs need the same number of group columns, got {len(first)} "
            f"({descriptions[0]}) and {len(second)} ({descriptions[1]})"
        )
    return factorize_shared_columns(first, second)
