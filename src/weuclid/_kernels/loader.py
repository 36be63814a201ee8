"""Imports the kernel module for the best instruction set that the CPU supports, and no other."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from weuclid._runtime.cpu import get_supported_variants as get_supported_variants

if TYPE_CHECKING:
    from weuclid._kernels import kernels as kernels

VARIANTS = ("baseline", "avx2", "avx512")
active_variant: str


def select_variant(name: str) -> None:
    """Switch to the best supported variant up to `name`."""
    global active_variant
    if name not in VARIANTS:
        raise ValueError(f"WEUCLID_SIMD must be one of {', '.join(VARIANTS)}, not {name!r}")
    active_variant = get_supported_variants()[: VARIANTS.index(name) + 1][-1]
    globals()["kernels"] = import_module(f"weuclid._kernels.{active_variant}")


select_variant(os.environ.get("WEUCLID_SIMD", "").strip().lower() or VARIANTS[-1])
