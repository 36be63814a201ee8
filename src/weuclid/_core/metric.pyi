from weuclid._typing import Array, Float64Array, IndexArray, MissingPolicy

class Metric:
    weights: Float64Array | None
    skip_weights: Float64Array | None
    active_indices: IndexArray | None
    def __init__(
        self,
        weights: Array | None,
        column_count: int,
        missing: MissingPolicy = ...,
        squared: bool = False,
        skip_weights: Float64Array | None = None,
    ) -> None: ...
    @property
    def found_non_finite(self) -> bool: ...
    @property
    def skip_missing(self) -> bool: ...
