"""pandas, Polars, PyArrow and Narwhals tables, whose columns are read in place."""

import sys
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np

from weuclid._core.sequences import may_be_rounded
from weuclid._core.source import MatrixSource
from weuclid._input.arrays import ArrayInput, create_block_source
from weuclid._input.arrow import read_chunks
from weuclid._input.pandas_internals import get_blocks, get_index_labels
from weuclid._input.polars_internals import get_dtype_names, get_native_columns
from weuclid._input.table_columns import (
    convert_polars_column,
    read_arrow_column,
    read_pandas_column,
)
from weuclid._input.type_checks import TYPE_CACHE_SIZE, get_library_name
from weuclid._input.versions import check_library_version
from weuclid._typing import Array, IndexArray

if TYPE_CHECKING:
    from weuclid._core.source import ColumnChunk

# The Polars dtypes that kernels read. Exporting some others, such as Object, aborts the process.
POLARS_NUMERIC_TYPES = frozenset(
    ["bool", "f16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
)
# Polars copies a short column in less time than exporting it through Arrow takes.
MAX_COPIED_ROWS = 4096
MIN_COPIED_COLUMNS = 10  # with fewer, the fixed cost of the copy exceeds the saving
MAX_COPIED_ELEMENTS = 1 << 21  # 16 MB of float64
MAX_DROPPED_COLUMNS = 64  # of other dtypes; dropping each takes time linear in the column count
# Splitting rows of a result into columns costs 0.2 ms, and then half as much per short column as
# creating a Series does.
MIN_UNNESTED_COLUMNS = 64
MAX_UNNESTED_ROWS = 256


def read_table(native: Any, name: str) -> ArrayInput:
    return select_table_class(type(native), name)(native, name)  # type: ignore[arg-type]


@lru_cache(TYPE_CACHE_SIZE)
def select_table_class(table_type: type, name: str) -> Callable[[Any, str], ArrayInput]:
    """Return the class that reads the argument `name`, after checking its library's version."""
    if not hasattr(table_type, "shape"):
        raise TypeError(f"{name} is a lazy table; collect it first")
    if get_library_name(table_type) == "narwhals":
        return NarwhalsTable
    for attribute, library, table_class in (
        ("iloc", "pandas", PandasTable),
        ("get_columns", "polars", PolarsTable),
        ("to_batches", "pyarrow", ArrowTable),
        ("column_names", "pyarrow", ArrowRecordBatch),
    ):
        if hasattr(table_type, attribute):
            check_library_version(library)
            return table_class
    raise TypeError(
        f"{name} is a table of unsupported type {table_type.__name__}; "
        "convert it to pandas, Polars, PyArrow or NumPy"
    )


class TableInput(ArrayInput):
    """A table, read without Narwhals, which costs more per column than a small call."""

    def __init__(self, native: Any, name: str, names: list[Any]) -> None:
        self.native = native
        self.name = name
        self.names = names
        self.row_count = len(native)
        self.column_count = len(names)

    def read_column(self, column_index: int) -> "list[ColumnChunk]":
        """The chunks of one column. Raises TypeError unless it holds numbers."""
        raise NotImplementedError

    def create_source(self, column_indices: IndexArray | None) -> MatrixSource:
        indices = range(self.column_count) if column_indices is None else column_indices.tolist()
        return MatrixSource.from_columns(self.row_count, [*map(self.read_column, indices)])

    def slice_rows(self, start: int, stop: int) -> Any:
        return self.native[start:stop]

    def get_names(self, column_indices: IndexArray | None) -> Any:
        return np.array(self.names, object)[
            slice(None) if column_indices is None else column_indices
        ]


class ArrowTable(TableInput):
    def __init__(self, native: Any, name: str) -> None:
        super().__init__(native, name, native.column_names)
        self.library = "pyarrow"

    def get_column(self, column_index: int) -> Any:
        return self.native.column(column_index)

    def read_column(self, column_index: int) -> "list[ColumnChunk]":
        column = self.get_column(column_index)
        return read_chunks(column) or read_arrow_column(column, self.describe_column(column_index))

    def wrap_column(self, values: Array, name: str) -> Any:
        return sys.modules["pyarrow"].chunked_array([values])

    def wrap_matrix(self, values: Array, column_indices: IndexArray | None) -> Any:
        columns = dict(zip(self.get_names(column_indices), values.T, strict=True))
        return nw.from_dict(columns, backend="pyarrow").to_native()


class ArrowRecordBatch(ArrowTable):
    def get_column(self, column_index: int) -> Any:
        return sys.modules["pyarrow"].chunked_array([self.native.column(column_index)])

    def wrap_column(self, values: Array, name: str) -> Any:
        return sys.modules["pyarrow"].array(values)

    def wrap_matrix(self, values: Array, column_indices: IndexArray | None) -> Any:
        return sys.modules["pyarrow"].record_batch(
            list(values.T), list(self.get_names(column_indices))
        )


class PolarsTable(TableInput):
    def __init__(self, native: Any, name: str) -> None:
        super().__init__(native, name, native.columns)
        self.library = "polars"
        self.dtype_names = get_dtype_names(native)
        # By the bytes of the column indices. Validation reads the same columns as the kernels.
        self.sources: dict[bytes | None, MatrixSource] = {}

    def get_column(self, column_index: int) -> Any:
        return self.native.to_series(column_index)

    def create_source(self, column_indices: IndexArray | None) -> MatrixSource:
        key = None if column_indices is None else column_indices.tobytes()
        if key not in self.sources:
            copy = self.try_copy_columns(column_indices)
            self.sources[key] = copy or super().create_source(column_indices)
        return self.sources[key]

    @cached_property
    def native_columns(self) -> list[Any]:
        return get_native_columns(self.native)

    def read_column(self, column_index: int) -> "list[ColumnChunk]":
        if self.dtype_names[column_index] in POLARS_NUMERIC_TYPES:
            return read_chunks(self.native_columns[column_index]) or []
        column = self.get_column(column_index)
        return convert_polars_column(column, self.describe_column(column_index))

    def try_copy_columns(self, column_indices: IndexArray | None) -> MatrixSource | None:
        """Copy a short, wide frame in one call, if the given columns have one numeric dtype."""
        indices = range(self.column_count) if column_indices is None else column_indices
        if not (
            0 < self.row_count <= MAX_COPIED_ROWS
            and len(indices) >= MIN_COPIED_COLUMNS
            and self.row_count * self.column_count <= MAX_COPIED_ELEMENTS
        ):
            return None
        dtype_name = self.dtype_names[indices[0]]
        # Polars copies booleans one column at a time.
        if dtype_name not in POLARS_NUMERIC_TYPES or dtype_name == "bool":
            return None
        frame = self.native
        other_count = self.column_count - self.dtype_names.count(dtype_name)
        if other_count:
            if column_indices is None or other_count > MAX_DROPPED_COLUMNS:
                return None
            is_kept = np.array([name == dtype_name for name in self.dtype_names])
            if not is_kept[column_indices].all():
                return None
            frame = frame.clone()  # `drop` runs a query, which takes longer than the copy
            for index in (~is_kept).nonzero()[0].tolist():
                frame.drop_in_place(self.get_column_name(index))
            column_indices = is_kept.cumsum(dtype=np.intp)[column_indices] - 1
        array = frame.to_numpy()
        if not dtype_name.startswith("f") and may_be_rounded(array):  # nulls make integers floats
            return None
        return ArrayInput(array, self.name).create_source(column_indices)

    def wrap_column(self, values: Array, name: str) -> Any:
        return sys.modules["polars"].Series(name, values)

    def wrap_matrix(self, values: Array, column_indices: IndexArray | None) -> Any:
        names = self.get_names(column_indices).tolist()
        if len(names) >= MIN_UNNESTED_COLUMNS and self.row_count <= MAX_UNNESTED_ROWS:
            rows = self.wrap_column(values.ravel(), "").reshape(values.shape)
            return rows.arr.to_struct(names).struct.unnest()
        flat = self.wrap_column(values.ravel("F"), "")  # a slice costs less than a new Series
        length = self.row_count
        columns = [flat.slice(j * length, length).alias(name) for j, name in enumerate(names)]
        return sys.modules["polars"].DataFrame(columns)


class PandasTable(TableInput):
    """A DataFrame, read from the 2-D blocks that store it."""

    def __init__(self, native: Any, name: str) -> None:
        super().__init__(native, name, get_index_labels(native.columns))
        self.library = "pandas"
        self.index = native.index

    def slice_rows(self, start: int, stop: int) -> Any:
        return self.native.iloc[start:stop]

    def get_column(self, column_index: int) -> Any:
        return self.native.iloc[:, column_index]

    def read_column(self, column_index: int) -> "list[ColumnChunk]":
        return read_pandas_column(self.get_column(column_index), self.describe_column(column_index))

    def create_source(self, column_indices: IndexArray | None) -> MatrixSource:
        return create_block_source(self, *get_blocks(self.native), column_indices)

    def wrap_column(self, values: Array, name: str) -> Any:
        return sys.modules["pandas"].Series(values, self.index, name=name, copy=False)

    def wrap_matrix(self, values: Array, column_indices: IndexArray | None) -> Any:
        names = (
            self.native.columns if column_indices is None else self.native.columns[column_indices]
        )
        return sys.modules["pandas"].DataFrame(values, self.index, names, copy=False)


class NarwhalsTable(TableInput):
    """Reads the native table, and wraps results with the caller's version of the Narwhals API."""

    def __init__(self, frame: Any, name: str) -> None:
        self.table = read_table(frame.to_native(), name)
        super().__init__(frame, name, self.table.names or [])
        self.index = self.table.index
        self.library = self.table.library

    def get_column(self, column_index: int) -> Any:
        return self.table.get_column(column_index)

    def slice_rows(self, start: int, stop: int) -> Any:
        return self.table.slice_rows(start, stop)

    def create_source(self, column_indices: IndexArray | None) -> MatrixSource:
        return self.table.create_source(column_indices)

    def wrap_native(self, result: Any) -> Any:
        module_name = type(self.native).__module__
        api = sys.modules[module_name if ".stable." in module_name else "narwhals"]
        return api.from_native(result, allow_series=True)

    def wrap_column(self, values: Array, name: str) -> Any:
        return self.wrap_native(self.table.wrap_column(values, name)).alias(name)

    def wrap_matrix(self, values: Array, column_indices: IndexArray | None) -> Any:
        return self.wrap_native(self.table.wrap_matrix(values, column_indices))
