from typing import Any

from weuclid._algorithms.search_index import Index
from weuclid._algorithms.search_types import TopK
from weuclid._input.arrays import ArrayInput
from weuclid._input.feature_spec import FeatureSpec
from weuclid._operations.options import SearchConstraints, TableOptions
from weuclid._operations.search_options import ResolvedConstraints
from weuclid._results import Matches, Neighbors
from weuclid._typing import Float64Array, IndexArray

def check_k(k: Any, available: int, argument: str = "k") -> int: ...
def read_radii(radius: Any, query_count: int) -> Float64Array: ...

class NeighborQuery:
    def __init__(
        self, spec: FeatureSpec, index: Index, data: ArrayInput | None, queries: ArrayInput | None
    ) -> None: ...
    def constrain(self, constraints: ResolvedConstraints) -> None: ...
    def find_top_k(
        self, k: int, *, farthest: bool = False, progress: bool = False, argument: str = "k"
    ) -> TopK: ...
    def find_neighbors(self, k: int, *, farthest: bool, progress: bool) -> Neighbors: ...
    def compute_labels(self) -> IndexArray: ...
    def find_within_radius(self, radius: Any, *, progress: bool = False) -> Matches: ...

def create_query(
    data: Any,
    queries: Any,
    options: TableOptions,
    constraints: SearchConstraints,
    *,
    allow_empty: bool = False,
) -> NeighborQuery: ...
