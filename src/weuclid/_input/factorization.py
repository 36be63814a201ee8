"""Combines columns of labels into one group index per row, by hashing blocks of rows.

Memory is the indices, a block, and a hash table of the distinct labels.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from weuclid._input.hash_table import HashTable
from weuclid._input.label_values import read_label_values
from weuclid._input.labels import (
    OBJECT_BLOCK_ROWS,
    encode_labels,
    get_integer_view,
    iterate_slices,
)
from weuclid._typing import Array, IndexArray

# Integer labels are used as indices without hashing if their range is small enough: each unused
# value is an empty group, which costs as much memory as any other group.
MAX_UNCHECKED_RANGE = 1 << 17  # values; their sums take at most 25 MB for 8 columns
MAX_RANGE_PER_LABEL = 2  # values per distinct label, in a larger range
SCAN_BLOCK_ROWS = 1 << 20  # rows per NumPy call in a pass over integers: at most 10 ms


class LabelColumn(NamedTuple):
    labels: Any  # from `unwrap_labels`
    description: str  # for error messages


class SharedGroups(NamedTuple):
    """The group indices of two inputs, equal where their labels are equal."""

    first_indices: IndexArray  # in [0, group_count); no group is empty
    second_indices: IndexArray  # -1 where the first input lacks the label
    group_count: int


def is_range_dense(labels: Array, minimum: Any, range_size: int) -> bool:
    """Whether `labels` hold at least one in MAX_RANGE_PER_LABEL of the values in their range."""
    is_used = np.zeros(range_size, bool)
    for rows in iterate_slices(len(labels), min(range_size, SCAN_BLOCK_ROWS)):
        is_used[np.subtract(labels[rows], minimum, dtype=np.intp, casting="unsafe")] = True
        if np.count_nonzero(is_used) * MAX_RANGE_PER_LABEL >= range_size:
            return True
    return False


def try_offset_integers(labels: Array) -> tuple[IndexArray, int] | None:
    """Return `labels` minus an offset, and a bound on the result; None if they are too sparse."""
    blocks = [labels[rows] for rows in iterate_slices(len(labels), SCAN_BLOCK_ROWS)]
    is_index_array = labels.dtype == np.intp and labels.flags.c_contiguous and labels.flags.aligned
    if is_index_array:  # read as unsigned, a negative label is huge
        bound = max([int(block.view(np.uintp).max()) for block in blocks]) + 1
        if bound <= len(labels) and (
            bound <= MAX_UNCHECKED_RANGE or is_range_dense(labels, 0, bound)
        ):
            return labels, bound
    minimum = min([block.min() for block in blocks])
    range_size = int(max([block.max() for block in blocks])) - int(minimum) + 1
    if range_size > len(labels) or (
        range_size > MAX_UNCHECKED_RANGE and not is_range_dense(labels, minimum, range_size)
    ):
        return None
    indices = np.empty(len(labels), np.intp)
    for rows in iterate_slices(len(labels), SCAN_BLOCK_ROWS):
        np.subtract(labels[rows], minimum, out=indices[rows], dtype=np.intp, casting="unsafe")
    return indices, range_size


def iterate_encoded_blocks(
    table: HashTable, column: LabelColumn
) -> Iterator[tuple[slice, IndexArray]]:
    """Yield the rows of each block and their indices in `table`. A missing label raises."""
    start = 0
    for indices in encode_labels(table, column.labels):
        if indices.min() < 0:
            raise ValueError(
                f"{column.description} has a missing group label in row "
                f"{start + int(indices.argmin())}; fill it or drop the row"
            )
        yield slice(start, start + len(indices)), indices
        start += len(indices)


def factorize_columns(columns: Sequence[LabelColumn]) -> tuple[IndexArray, int]:
    """Return each row's group index, and a bound on the indices of at most the row count.

    The columns have equal lengths. Groups may be empty, and the result may be the input array.
    """
    row_count = len(columns[0].labels)
    if len(columns) == 1 and row_count:
        integers = get_integer_view(columns[0].labels)
        if integers is not None and (result := try_offset_integers(integers)):
            return result
    group_indices = np.empty(row_count, np.intp)
    table = HashTable()
    for rows, indices in iterate_encoded_blocks(table, columns[0]):
        group_indices[rows] = indices
    for column in columns[1:]:
        group_count = table.key_count
        table = HashTable()  # of (label, previous group) pairs
        for rows, indices in iterate_encoded_blocks(HashTable(), column):
            pairs = indices.astype(np.int64, copy=False)
            pairs *= group_count
            pairs += group_indices[rows]
            group_indices[rows] = table.encode_integers(pairs)
    if table.key_count > row_count:  # an Arrow dictionary with unused entries
        return factorize_columns([LabelColumn(group_indices, columns[0].description)])
    return group_indices, table.key_count


def iterate_distinct_labels(
    columns: Sequence[LabelColumn], group_indices: IndexArray, group_count: int
) -> Iterator[tuple[IndexArray, list[Any]]]:
    """Yield the non-empty groups in blocks, with their labels; several columns give tuples."""
    is_visited = np.zeros(group_count, bool)
    representatives = np.empty(group_count, np.intp)
    for rows in iterate_slices(len(group_indices), OBJECT_BLOCK_ROWS):
        block = group_indices[rows]
        candidates = np.flatnonzero(~is_visited[block])
        if len(candidates) == 0:
            continue
        groups = block[candidates]
        is_visited[groups] = True
        representatives[groups] = candidates
        selected = candidates[representatives[groups] == candidates]
        values = [read_label_values(column.labels[rows], selected) for column in columns]
        yield block[selected], values[0] if len(values) == 1 else list(zip(*values, strict=True))


def renumber_groups(table: HashTable, columns: Sequence[LabelColumn], bound: int) -> IndexArray:
    """Return the index in `table` of each row's label, or -1 for an index from `bound` on."""
    group_indices, group_count = factorize_columns(columns)
    mapping = np.empty(group_count, np.intp)
    for groups, labels in iterate_distinct_labels(columns, group_indices, group_count):
        indices = table.encode_objects(labels)
        mapping[groups] = np.where(indices < bound, indices, -1)
    is_input = np.may_share_memory(group_indices, get_integer_view(columns[0].labels))
    result = np.empty(len(group_indices), np.intp) if is_input else group_indices
    for rows in iterate_slices(len(result)):
        result[rows] = mapping[group_indices[rows]]
    return result


def factorize_shared_columns(
    first: Sequence[LabelColumn], second: Sequence[LabelColumn]
) -> SharedGroups:
    """Factorize each input natively, then match their distinct labels as Python values."""
    table = HashTable()
    first_indices = renumber_groups(table, first, len(first[0].labels))
    group_count = table.key_count
    return SharedGroups(first_indices, renumber_groups(table, second, group_count), group_count)
