"""Dask's undocumented graph API. No other module imports it.

The one exception is the DataFrame expression in `dataframe_expr`, which is separate because
importing it imports pandas.
"""

from dask._task_spec import Alias, convert_legacy_graph
from dask.layers import ArrayBlockwiseDep

__all__ = ["Alias", "ArrayBlockwiseDep", "convert_legacy_graph"]
