from typing import TypeAlias

from weuclid._typing import Float64Array, IndexArray

_Runs: TypeAlias = tuple[Float64Array, IndexArray, IndexArray]

def merge_sorted_runs(
    first: _Runs, second: _Runs, *, row_offset: int, k: int, farthest: bool
) -> _Runs: ...
