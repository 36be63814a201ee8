"""The input of one task: a block of rows and its position in the collection."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from weuclid._core.metric import Metric
from weuclid._input.arrays import ArrayInput
from weuclid._input.feature_spec import FeatureSpec
from weuclid._input.readers import read_rows
from weuclid._runtime.threads import limit_threads


@contextmanager
def single_threaded() -> Iterator[None]:
    """Run kernels on the calling thread, since Dask already runs one task per core."""
    with limit_threads(1):
        yield


class BlockInfo(NamedTuple):
    """The argument name and column metadata of a collection, and one block's position in it."""

    name: str
    names: list[Hashable] | None = None
    has_default_names: bool = False
    is_mapping: bool = False
    block_index: int = 0
    row_offset: int | None = None  # global index of row 0; None if earlier sizes are unknown


class InputBlock:
    """The values of one block, and `data`, their view as an `ArrayInput`."""

    def __init__(self, values: Any, block_info: BlockInfo) -> None:
        self.values = values
        self.block_info = block_info
        self.data = self.read_input(use_local_row_indices=block_info.row_offset is None)

    def read_input(self, use_local_row_indices: bool) -> ArrayInput:
        """Read the values, under a name that says if errors report block-local row indices."""
        name = self.block_info.name
        data = read_rows(self.values, f"a block of {name}" if use_local_row_indices else name)
        data.names = self.block_info.names
        data.has_default_names = self.block_info.has_default_names
        data.is_mapping = self.block_info.is_mapping
        return data

    def check_finite(self, spec: FeatureSpec, allow_positional: bool = False) -> None:
        spec.check_finite(self.data, allow_positional, first_row=self.block_info.row_offset or 0)


def raise_if_non_finite(spec: FeatureSpec, metric: Metric, *blocks: InputBlock) -> None:
    """As the `FeatureSpec` method, but also for missing="skip", where no kernel detects inf."""
    for block in blocks if metric.found_non_finite or spec.missing == "skip" else ():
        block.check_finite(spec)
    spec.raise_if_non_finite(metric, ())
