"""The public functions on Dask collections. Imported only when one is passed."""
