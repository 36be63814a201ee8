"""Resolves `by` and `query_by` to group indices that the rows and the queries share."""

from typing import Any

import numpy as np

from weuclid._algorithms.constrained_search import RowGroups
from weuclid._input.arrays import ArrayInput
from weuclid._input.column_names import find_columns, read_exclusions
from weuclid._input.groups import (
    compute_group_indices,
    compute_shared_group_indices,
    drop_level_names,
    get_group_keys,
    read_label_columns,
)
from weuclid._typing import IndexArray


def exclude_group_columns(
    exclude: Any, by: Any, data: ArrayInput, queries: ArrayInput | None
) -> list[Any]:
    """Return the keys of `exclude`, and those of the columns that `by` names."""
    keys = get_group_keys(by, data)
    column_keys = drop_level_names(keys, data)
    find_columns(column_keys, data, "by")
    if queries is not None and queries.names:  # an index level of data may be a column there
        column_keys = [key for key in keys if key in column_keys or key in queries.names]
    return [*read_exclusions(exclude, data), *column_keys]


def read_groups(
    by: Any, query_by: Any, data: ArrayInput, queries: ArrayInput | None
) -> tuple[RowGroups, IndexArray]:
    """Return the groups of the rows, and each query's group; -1 if no row has its label."""
    keys = get_group_keys(by, data)
    if queries is None:
        if query_by is not None:
            raise ValueError("query_by needs queries; without them, by also labels the queries")
        groups = RowGroups(*compute_group_indices(by, keys, data))
        return groups, groups.indices
    row_columns = read_label_columns(by, keys, data, "by")
    if query_by is not None:
        is_one_label = np.isscalar(query_by) or not hasattr(query_by, "__len__")
        labels = [query_by] if is_one_label else query_by
        query_columns = read_label_columns(labels, [], queries, "query_by")
    elif keys:
        check_has_group_columns(keys, data, queries)
        query_columns = read_label_columns(None, keys, queries, "by")
    else:
        raise ValueError("by has one label per row of data, so query_by must give one per query")
    row_groups, query_groups, count = compute_shared_group_indices(row_columns, query_columns)
    return RowGroups(row_groups, count), query_groups


def check_has_group_columns(keys: list[Any], data: ArrayInput, queries: ArrayInput) -> None:
    """Raise unless `queries` has each column or index level in `keys`."""
    names = queries.names
    is_positional = names is None and data.names is None
    if is_positional and queries.column_count == data.column_count:
        return
    for key in drop_level_names(keys, queries):
        if key not in (names or ()):
            raise ValueError(
                f"by names column {key!r}, which queries lacks; add it, or pass the queries' "
                "labels as query_by"
            )
