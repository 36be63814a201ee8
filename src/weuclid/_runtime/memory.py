"""Allocation of result arrays."""

import math
from typing import Any

import numpy as np

from weuclid._typing import Array


def allocate_result(shape: tuple[int, ...], dtype: Any, error_hint: str) -> Array:
    """Return an uninitialized array, or raise MemoryError with its size and `error_hint`."""
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError):  # NumPy raises ValueError past the address space
        size = math.prod(shape) * np.dtype(dtype).itemsize
        raise MemoryError(
            f"a result of shape {shape} needs {size / 2**30:,.1f} GiB ({size:,} bytes); "
            f"{error_hint}"
        ) from None
