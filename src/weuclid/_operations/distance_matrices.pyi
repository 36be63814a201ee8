from collections.abc import Sequence
from typing import Any

import numpy as np

from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._input.arrays import ArrayInput
from weuclid._input.feature_spec import FeatureSpec
from weuclid._operations.options import MatrixOptions
from weuclid._typing import Array

ALIASES: dict[str, list[str]]
METRICS: dict[str, str]
RESULT_DTYPES: tuple[np.dtype[Any], ...]
ALLOCATION_ERROR_HINT: str

def resolve_metric_name(options: MatrixOptions) -> str: ...
def resolve_result_dtype(dtype: Any) -> np.dtype[Any]: ...
def read_inputs(arrays: tuple[Any, ...]) -> list[ArrayInput]: ...
def build_matrix_spec(inputs: Sequence[ArrayInput], options: MatrixOptions) -> FeatureSpec: ...
def needs_variances(name: str, options: MatrixOptions) -> bool: ...
def prepare_sources(
    arrays: tuple[Any, ...], name: str, options: MatrixOptions
) -> tuple[list[MatrixSource], Metric | None]: ...
def compute_matrix(arrays: tuple[Any, ...], options: MatrixOptions) -> Array: ...
