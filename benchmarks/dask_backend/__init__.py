"""Memory, speed and scaling on a local Dask cluster."""
