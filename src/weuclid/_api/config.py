"""The thread count, and a report of the configuration."""

import numpy as np

from weuclid._kernels import loader
from weuclid._runtime.threads import get_num_threads, set_num_threads
from weuclid._version import __version__

__all__ = ["get_num_threads", "set_num_threads", "show_config"]


def show_config() -> None:
    """Print the version, the instruction set in use and the number of threads.

    Examples
    --------
    >>> import weuclid as we
    >>> we.show_config()  # doctest: +ELLIPSIS
    weuclid ... (NumPy ...)
    instruction set: ...
    threads: ...
    """
    print(f"weuclid {__version__} (NumPy {np.__version__})")
    print(f"instruction set: {loader.active_variant}", end="")
    print(f" ({loader.kernels.NAME})" if loader.active_variant != loader.kernels.NAME else "")
    print(f"threads: {get_num_threads()}")
