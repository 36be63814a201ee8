"""Public signatures and docstrings; selects the in-memory or the Dask backend."""
