from collections.abc import Sequence
from typing import Any

from weuclid._typing import Array, Float64Array, IndexArray

def compute_noise_tolerances(values: Float64Array, significand_bits: Array) -> Float64Array: ...
def merge_significand_bits(parts: Sequence[Array]) -> IndexArray: ...
def estimate_extremes(
    means: Float64Array,
    variances: Float64Array,
    column_scales: Float64Array,
    significand_bits: Array,
) -> tuple[Float64Array, list[int]]: ...
def compute_scales(
    spread: Any, *, allow_missing: bool
) -> tuple[Float64Array, IndexArray, Float64Array] | None: ...
def divide_weights(
    weights: Float64Array, variances: Float64Array, exponents: Array
) -> tuple[Float64Array, Float64Array | None]: ...
