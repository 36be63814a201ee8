"""The index labels of the rows that a search returned, without those of the whole table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from weuclid._typing import IndexArray


class SparseLabels(NamedTuple):
    """``labels[i]`` is the label of row ``row_indices[i]``. `row_indices` is strictly ascending."""

    row_indices: IndexArray
    labels: Any  # a pandas Index

    @classmethod
    def from_index(cls, index: Any, indices: IndexArray) -> "SparseLabels":
        """Keep the labels at `indices`, in which -1 is ignored."""
        is_used = np.zeros(len(index) + 1, bool)  # the last element absorbs -1
        is_used[indices] = True
        row_indices = np.flatnonzero(is_used[:-1])
        return cls(row_indices, index.take(row_indices))

    @classmethod
    def combine(cls, parts: Sequence["SparseLabels"]) -> "SparseLabels":
        """Return the union of `parts`."""
        row_indices, positions = np.unique(
            np.concatenate([part.row_indices for part in parts]), return_index=True
        )
        return cls(row_indices, concatenate_labels([part.labels for part in parts]).take(positions))

    def shift(self, row_offset: int) -> "SparseLabels":
        return SparseLabels(self.row_indices + row_offset, self.labels)

    def select(self, indices: IndexArray) -> "SparseLabels":
        """Keep only the rows that occur in `indices`."""
        is_used = np.isin(self.row_indices, indices)
        return SparseLabels(self.row_indices[is_used], self.labels[is_used])

    def to_series(self) -> Any:
        """Return the labels as a pandas Series that is indexed by row."""
        return self.labels.to_series(index=self.row_indices)


def concatenate_labels(indexes: Sequence[Any]) -> Any:
    """Concatenate pandas indexes. Empty ones are left out, since their dtype may be a default."""
    first, *others = [index for index in indexes if len(index)] or indexes[:1]
    return first.append(others) if others else first
