"""Types for the public signatures. Import this module only under `TYPE_CHECKING`.

Table and Dask arguments are protocols, because a class from a package that is absent or untyped
would be `Any` and match every overload. List the overloads in the order of this file: a Dask
DataFrame also has the members of the later protocols, and most tables are `ArrayLike`.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray


class DaskFrame(Protocol):
    def __dask_graph__(self) -> Any: ...
    def map_partitions(self, *args: Any, **kwargs: Any) -> Any: ...


class DaskCollection(Protocol):
    def __dask_graph__(self) -> Any: ...


class PolarsFrame(Protocol):
    def get_columns(self) -> Sequence[Any]: ...


class ArrowTable(Protocol):
    @property
    def column_names(self) -> list[str]: ...


class PandasFrame(Protocol):
    def itertuples(self, *args: Any, **kwargs: Any) -> Any: ...


class Table(Protocol):
    """A data frame of any library."""

    @property
    def columns(self) -> Any: ...


Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
# In-memory rows without a table library: an array, nested sequences or a list of records.
ArrayRows: TypeAlias = ArrayLike | Sequence[Sequence[float | None]] | Sequence[Mapping[Any, Any]]
Rows: TypeAlias = ArrayRows | Table
RowsOrRecord: TypeAlias = Rows | Mapping[Any, Any]
# One number per column, by index or by name.
ColumnValues: TypeAlias = ArrayLike | Mapping[Any, float]
Scale: TypeAlias = bool | ColumnValues | Table
ColumnSelection: TypeAlias = Hashable | Collection[Any]
CompletePolicy: TypeAlias = Literal["raise", "skip"]  # the policies that never propagate NaN
