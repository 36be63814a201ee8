from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from weuclid._algorithms.scaling import ColumnSpread
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._input.arrays import ArrayInput
from weuclid._typing import Array, Float64Array, IndexArray, MissingPolicy

SCALE_HINT: str
STATE_KEYS: tuple[str, ...]

class FeatureSpec:
    names: list[Hashable] | None
    column_count: int
    missing: MissingPolicy
    included_indices: IndexArray | None
    excluded_names: list[Hashable]
    active_indices: IndexArray | None
    weights: Float64Array | None
    column_scales: Float64Array | None
    skip_weights: Float64Array | None
    divisors: Float64Array | None
    constant_row: dict[str, Array] | None
    def __init__(
        self,
        inputs: Sequence[ArrayInput],
        w: Any,
        missing: MissingPolicy,
        exclude: Any = None,
        *,
        scale: Any = False,
        V: Any = None,
        allow_duplicates: bool = False,
    ) -> None: ...
    def get_state(self) -> dict[str, Any]: ...
    @staticmethod
    def from_state(state: dict[str, Any]) -> FeatureSpec: ...
    @property
    def included_count(self) -> int: ...
    @property
    def active_input_indices(self) -> IndexArray | None: ...
    @property
    def is_empty(self) -> bool: ...
    def get_names(self, column_indices: IndexArray | None) -> list[Hashable]: ...
    def resolve_columns(
        self, data: ArrayInput, allow_positional: bool = False
    ) -> IndexArray | None: ...
    def create_source(self, data: ArrayInput, allow_positional: bool = False) -> MatrixSource: ...
    def create_metric(
        self, squared: bool = False, missing: MissingPolicy | None = None
    ) -> Metric: ...
    def standardize(self, sources: Sequence[MatrixSource]) -> bool: ...
    def apply_variances(self, spread: ColumnSpread) -> bool: ...
    def check_finite(
        self,
        data: ArrayInput,
        allow_positional: bool = False,
        suggest_skip: bool = True,
        first_row: int = 0,
    ) -> None: ...
    def raise_if_non_finite(
        self,
        metric: Metric,
        inputs: Iterable[ArrayInput | None],
        *,
        allow_positional: bool = False,
        suggest_skip: bool = True,
    ) -> None: ...

def check_missing(missing: Any, *allowed: MissingPolicy) -> None: ...
def is_estimated(scale: Any) -> bool: ...
def check_can_estimate_scale(row_count: int, name: str) -> None: ...
def build_table_spec(
    inputs: Sequence[ArrayInput], w: Any, exclude: Any, scale: Any, missing: MissingPolicy
) -> FeatureSpec: ...
