from collections.abc import Iterator
from typing import Any

from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._input.arrays import ArrayInput
from weuclid._input.feature_spec import FeatureSpec
from weuclid._operations.options import TableOptions
from weuclid._typing import IndexArray

class CenterDistancePlan:
    data: ArrayInput
    spec: FeatureSpec
    metric: Metric
    source: MatrixSource
    to: Any
    inputs: tuple[ArrayInput, ...]
    group_indices: IndexArray | None
    group_count: int
    def __init__(self, data: Any, to: Any, by: Any, options: TableOptions) -> None: ...
    def iterate_batches(
        self,
    ) -> Iterator[tuple[IndexArray | None, MatrixSource, MatrixSource, IndexArray | None]]: ...
    def compute_distances(self) -> Any: ...
    def compute_contributions(self) -> Any: ...
