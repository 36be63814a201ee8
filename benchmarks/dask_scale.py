"""Entry point of the Dask benchmark: python -m benchmarks.dask_scale"""

from .dask_backend.scaling import main

if __name__ == "__main__":
    main()
