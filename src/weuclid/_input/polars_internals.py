"""Every use of Polars' private API. The public equivalents take 2 to 8 times as long per column."""

from typing import Any


def get_dtype_names(frame: Any) -> list[str]:
    """Return each column's dtype as a frame prints it, such as "f64"."""
    return frame._df.dtype_strings()  # type: ignore[no-any-return]


def get_native_columns(frame: Any) -> list[Any]:
    """Return the columns without their Series wrappers. They have `__arrow_c_stream__`."""
    return frame._df.get_columns()  # type: ignore[no-any-return]
