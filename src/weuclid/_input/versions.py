"""Minimum versions of the table libraries."""

import re
import sys

# The test extra in pyproject.toml declares the same lower bounds.
MIN_VERSIONS = {"pandas": (2, 2), "polars": (1, 20), "pyarrow": (16, 0)}


def check_library_version(library: str) -> None:
    """Raise ImportError if `library` is an imported table library below its minimum version.

    Callers run this once per input type, inside a cached function.
    """
    if library not in MIN_VERSIONS or library not in sys.modules:
        return
    version = sys.modules[library].__version__
    major, minor = MIN_VERSIONS[library]
    numbers = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if numbers < (major, minor):
        raise ImportError(
            f"weuclid requires {library} {major}.{minor} or later, but {version} is installed; "
            f"upgrade {library}, or pass NumPy arrays"
        )
