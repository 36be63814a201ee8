"""Type aliases."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Float64Array: TypeAlias = NDArray[np.float64]
IndexArray: TypeAlias = NDArray[np.intp]
MissingPolicy: TypeAlias = Literal["propagate", "raise", "skip"]
ProgressCallback: TypeAlias = Callable[[float], None] | None
