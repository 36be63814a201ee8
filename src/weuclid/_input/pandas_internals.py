"""Every use of pandas' private API. The public equivalents copy data or take ten times as long."""

import weakref
from collections.abc import Hashable
from typing import Any

from weuclid._typing import Array, IndexArray

# Labels. Longer indexes are not cached, as a list takes several times the memory of the index.
MAX_CACHED_LABELS = 1 << 14

# id of an Arrow array -> (weak reference whose callback removes the entry, its labels)
_label_cache: dict[int, tuple[weakref.ref[Any], list[Hashable]]] = {}


def get_index_labels(index: Any) -> list[Hashable]:
    """Return ``index.tolist()``.

    Converting an Arrow-backed index creates a Python string per label, which takes longer than a
    small distance computation. Arrow arrays are immutable, so the list is cached while one lives.
    """
    arrow_array = getattr(getattr(index, "_data", None), "_pa_array", None)
    if arrow_array is None:
        return index.tolist()  # type: ignore[no-any-return]
    key = id(arrow_array)
    entry = _label_cache.get(key)
    if entry is not None:
        return entry[1].copy()
    labels: list[Hashable] = index.tolist()
    if len(labels) <= MAX_CACHED_LABELS:
        remove_entry = _label_cache.pop  # bound now, as globals are cleared at shutdown
        reference = weakref.ref(arrow_array, lambda _: remove_entry(key, None))
        _label_cache[key] = reference, labels.copy()
    return labels


def are_indexes_equal(first: Any, second: Any) -> bool:
    """Return ``first.equals(second)``, using the cached labels where both indexes have them."""
    if first is second:
        return True
    is_cacheable = hasattr(getattr(first, "_data", None), "_pa_array")
    if is_cacheable and len(first) == len(second) <= MAX_CACHED_LABELS:
        try:
            if get_index_labels(first) == get_index_labels(second):
                return True
        except TypeError:  # a comparison with pandas.NA has no truth value
            pass
    return bool(first.equals(second))


def get_series_values(series: Any) -> Any:
    """Return the ndarray or ExtensionArray that stores a Series."""
    return series._values


def get_blocks(frame: Any) -> tuple[list[Any], IndexArray, IndexArray]:
    """Return the arrays that store a DataFrame, and each column's array index and offset in it.

    An ndarray among them has shape (columns, rows).
    """
    manager = frame._mgr
    return [block.values for block in manager.blocks], manager.blknos, manager.blklocs


def get_masked_buffers(array: Any) -> tuple[Array, Array] | None:
    """Return the values and mask of a nullable ExtensionArray; None for other arrays."""
    return (array._data, array._mask) if hasattr(array, "_mask") else None
