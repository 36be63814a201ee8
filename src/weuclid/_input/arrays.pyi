from collections.abc import Hashable
from typing import Any

from weuclid._core.source import MatrixSource
from weuclid._input.conversion import as_array as as_array
from weuclid._input.conversion import as_values as as_values
from weuclid._input.type_checks import get_library_name as get_library_name
from weuclid._input.type_checks import is_dask_collection as is_dask_collection
from weuclid._typing import Array, IndexArray

class ArrayInput:
    array: Array
    name: str
    names: list[Hashable] | None
    index: Any
    library: str | None
    column_labels: Any
    row_count: int
    column_count: int
    is_mapping: bool
    has_default_names: bool
    def __init__(self, array: Array, name: str, names: list[Hashable] | None = None) -> None: ...
    def get_column_name(self, column_index: int) -> Hashable: ...
    def describe_column(self, column_index: int) -> str: ...
    def get_column(self, column_index: int) -> Any: ...
    def slice_rows(self, start: int, stop: int) -> Any: ...
    def create_source(self, column_indices: IndexArray | None) -> MatrixSource: ...
    def wrap_column(self, values: Array, name: str) -> Any: ...
    def wrap_matrix(self, values: Array, column_indices: IndexArray | None) -> Any: ...

def create_block_source(
    table: ArrayInput,
    blocks: list[Any],
    block_indices: IndexArray,
    block_offsets: IndexArray,
    column_indices: IndexArray | None,
) -> MatrixSource: ...
