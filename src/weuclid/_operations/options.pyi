from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from weuclid._typing import Array, MissingPolicy

class Options:
    def __iter__(self) -> Iterator[Any]: ...
    def _replace(self, **changes: Any) -> Self: ...

@dataclass(frozen=True)
class TableOptions(Options):
    w: Any
    exclude: Any
    scale: Any
    missing: MissingPolicy

@dataclass(frozen=True)
class MatrixOptions(Options):
    metric: Any
    out: Array | None
    w: Any
    V: Any
    p: float
    dtype: Any
    exclude: Any
    scale: Any
    missing: MissingPolicy
    progress: bool

@dataclass(frozen=True)
class SearchConstraints(Options):
    by: Any
    query_by: Any
    where: Any
    radius: Any = None
    replace: Any = True
