"""The arguments that constrain a search, and their validation."""

from typing import Any, NamedTuple

import numpy as np

from weuclid._algorithms.constrained_search import RowGroups
from weuclid._algorithms.search_types import WeightRows
from weuclid._input.arrays import ArrayInput
from weuclid._input.conversion import as_array
from weuclid._input.groups import align_labels
from weuclid._typing import Array, Float64Array, IndexArray


class ResolvedConstraints(NamedTuple):
    """Validated constraints. With any of them, the inputs must have passed `check_finite`."""

    allowed: Array | None = None
    query_weights: WeightRows | None = None
    row_groups: RowGroups | None = None
    query_groups: IndexArray | None = None
    radii: Float64Array | None = None
    replace: bool = True


def align_to_rows(values: Any, rows: ArrayInput | None, argument: str) -> Any:
    """Return a pandas argument in the order of the index of `rows`; any other as it is."""
    if hasattr(values, "loc") and rows is not None and rows.index is not None:
        return align_labels(values, rows, argument)
    return values


def read_mask(where: Any, row_count: int) -> Array:
    """Return `where` as a contiguous boolean array of shape (row_count,)."""
    mask = as_array(where, "where")
    if mask.shape != (row_count,):
        raise ValueError(
            f"where must have one value for each of the {row_count} rows of data, "
            f"but has shape {mask.shape}"
        )
    is_boolean = mask.dtype == bool or row_count == 0
    if mask.dtype == object:
        is_boolean = set(map(type, mask.tolist())) <= {bool, np.bool_}
    if not is_boolean or (hasattr(mask, "mask") and mask.mask.any()):
        raise TypeError(
            f"where must be a boolean mask without missing values, but has dtype {mask.dtype}; "
            "use a comparison, and fill its missing values"
        )
    return np.ascontiguousarray(mask, bool)


def check_replace(replace: Any, *, has_queries: bool) -> bool:
    if not isinstance(replace, bool | np.bool_):
        raise TypeError(f"replace must be True or False, not {replace!r}")
    if not (replace or has_queries):
        raise ValueError("replace=False needs queries; pass the two sets of rows separately")
    return bool(replace)
