"""The inputs of a neighbor search, and the checks of its results."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..data.inputs import Converter, InputSpec
from ..harness import reference
from ..harness.definitions import OperationCounts

# Queries checked per job. Within this range, as many as the element limits below allow.
MIN_SAMPLE_QUERIES = 2
MAX_SAMPLE_QUERIES = 24
# Elements of the brute-force reference: about 0.1 s in SciPy, or in NumPy with missing values.
MAX_SCAN_ELEMENTS = 30_000_000
MAX_MISSING_SCAN_ELEMENTS = 6_000_000
# Top-k selection costs about as much per pair as this many more columns.
SELECTION_COST_COLUMNS = 8

# The radius is this multiple of a sampled distance, so that no row lies exactly on the boundary.
RADIUS_MARGIN = 1.001
# The radius for data in which that distance is 0.
DUPLICATE_RADIUS = 1e-3

Ranking = tuple[Any, Any]  # distances, indices
Matches = tuple[np.ndarray, np.ndarray, np.ndarray]  # query indices, row indices, distances


class SearchProblem:
    """A search's inputs, and the expected results for a sample of its queries.

    With `query_count=None`, each row is a query and is not its own neighbor. `rows` and `queries`
    are row-major arrays; `data` and `query_data` hold the same values in the spec's layout.
    """

    def __init__(self, spec: InputSpec, query_count: int | None, row_count: int) -> None:
        self.spec = spec
        self.weights = spec.generate_weights_or_ones()
        self.is_self_search = query_count is None
        row_counts = (row_count,) if query_count is None else (row_count, query_count)
        arrays = spec.generate_arrays(*row_counts)
        self.rows = arrays[0]
        self.queries = arrays[-1]
        self.data = spec.apply_layout(self.rows)
        self.query_data = None if self.is_self_search else spec.apply_layout(self.queries)
        self.options = {"w": spec.generate_weight_argument()} | spec.missing_options
        self.pair_count = len(self.queries) * row_count
        max_elements = MAX_MISSING_SCAN_ELEMENTS if spec.skip_missing else MAX_SCAN_ELEMENTS
        sample_count = max_elements // (row_count * (spec.column_count + SELECTION_COST_COLUMNS))
        sample_count = min(max(sample_count, MIN_SAMPLE_QUERIES), MAX_SAMPLE_QUERIES)
        self.sample_indices = reference.sample_indices(len(self.queries), sample_count)

    @property
    def operation_counts(self) -> OperationCounts:
        byte_count = self.rows.nbytes + (0 if self.is_self_search else self.queries.nbytes)
        return OperationCounts(self.pair_count * self.spec.column_count, byte_count, "float32")

    @cached_property
    def sample_distances(self) -> np.ndarray:
        """The distances from each sampled query to every row; NaN for a query's own row."""
        distances = reference.compute_distance_matrix(
            self.queries[self.sample_indices],
            self.rows,
            self.weights,
            skip_missing=self.spec.skip_missing,
        )
        if self.is_self_search:
            distances[np.arange(len(distances)), self.sample_indices] = np.nan
        return distances

    def convert_inputs(self, convert: Converter) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and the queries as arrays for a peer."""
        rows = convert(self.data)
        return rows, rows if self.is_self_search else convert(self.query_data)

    def compute_neighbor_distances(self, indices: np.ndarray) -> np.ndarray:
        """Return each sampled query's distances to its row of `indices`; NaN for index -1."""
        distances = reference.compute_distances(
            self.queries[self.sample_indices, np.newaxis],
            self.rows[indices],
            self.weights,
            skip_missing=self.spec.skip_missing,
        )
        return np.where(indices < 0, np.nan, distances)

    def create_ranking_checker(
        self, k: int, *, is_farthest: bool = False, is_eligible: Any = True
    ) -> Callable[[Ranking], float]:
        """Return the error function for the top `k` rows of each query.

        It is the larger of the errors in the returned distances and in the true distances of the
        returned rows, so either of two tied rows is accepted. `is_eligible` is a mask of the rows
        that may be returned, which broadcasts against `sample_distances`.
        """
        keys = -self.sample_distances if is_farthest else self.sample_distances
        keys = np.where(is_eligible, keys, np.nan)
        expected_indices = np.argpartition(keys, k - 1)[:, :k]
        expected_indices[np.isnan(np.take_along_axis(keys, expected_indices, 1))] = -1
        expected = np.sort(self.compute_neighbor_distances(expected_indices))
        is_eligible = np.broadcast_to(is_eligible, keys.shape)

        def compute_error(ranking: Ranking) -> float:
            distances, indices = (
                np.asarray(array).reshape(len(self.queries), -1)[self.sample_indices]
                for array in ranking
            )
            if self.is_self_search and indices.shape[1] > k:  # A peer returned the query itself.
                distances = distances[:, 1:]
                indices = indices[:, 1:]
            indices = np.sort(indices.astype(np.intp))
            is_invalid = ~np.take_along_axis(is_eligible, indices, 1)
            is_invalid[:, 1:] |= np.diff(indices) == 0
            if (is_invalid & (indices >= 0)).any():
                return math.inf
            true_distances = self.compute_neighbor_distances(indices)
            return max(
                reference.compute_max_error(np.sort(distances), expected),
                reference.compute_max_error(np.sort(true_distances), expected),
            )

        return compute_error

    def choose_radius(self, match_count: int) -> float:
        """Return a radius within which the median query has about `match_count` rows."""
        rank = min(match_count, len(self.rows) - self.is_self_search) - 1
        median_distance = float(np.median(np.partition(self.sample_distances, rank)[:, rank]))
        return RADIUS_MARGIN * median_distance or DUPLICATE_RADIUS

    def compute_radius_error(self, matches: Matches, radius: float) -> float:
        """Return the error of a radius search.

        The error of a false positive or negative is its relative distance from `radius`.
        """
        query_indices, row_indices, distances = matches
        max_error = 0.0
        for query_index, scanned in zip(self.sample_indices, self.sample_distances, strict=True):
            is_selected = query_indices == query_index
            if self.is_self_search:
                is_selected &= row_indices != query_index
            indices = row_indices[is_selected]
            expected = reference.compute_distances(
                self.queries[query_index],
                self.rows[indices],
                self.weights,
                skip_missing=self.spec.skip_missing,
            )
            misclassified = np.setxor1d(indices, np.flatnonzero(scanned <= radius))
            max_error = max(
                max_error,
                reference.compute_max_error(distances[is_selected], expected),
                reference.compute_max_error(scanned[misclassified], radius),
            )
        return max_error
