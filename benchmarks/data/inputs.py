"""A job's inputs in the layout that a user holds them, and the conversions that peers need."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from .distributions import DISTRIBUTIONS, Distribution, generate_values

ARRAY_LAYOUTS = ("C", "Fortran", "strided", "byteswapped")
FRAME_LAYOUTS = ("pandas", "Polars")
LAYOUTS = (*ARRAY_LAYOUTS, "list", *FRAME_LAYOUTS)

WEIGHT_RANGE = (0.25, 4)
MAX_INTEGER_WEIGHT = 5
ZERO_WEIGHT_FRACTION = 0.3
# The weight that converts a squared difference of nanoseconds to seconds.
NANOSECOND_WEIGHT = 1e-18
# The factor on the deviations of "spread" queries, and the offset of "shifted" ones in deviations.
QUERY_SPREAD_FACTOR = 4
QUERY_SHIFT_DEVIATIONS = 3

# Converts an input in a spec's layout to a plain array.
Converter = Callable[[Any], np.ndarray]


@dataclass(frozen=True)
class InputSpec:
    """The parameters of a job's inputs. Equal specs generate equal values."""

    column_count: int
    distribution_name: str = "uniform"
    dtype: str = "float64"
    _: KW_ONLY
    layout: str = "C"
    # Or "unweighted", "zero-weights", "integer-weights", or "seconds" for a timestamp column.
    weighting: str = "weighted"
    missing_fraction: float = 0.0
    # How the last array differs from the others: "shifted", "spread" or "inf-column".
    query_variant: str | None = None
    seed: int = 0

    @property
    def distribution(self) -> Distribution:
        return DISTRIBUTIONS[self.distribution_name]

    @property
    def precision(self) -> str:
        """The dtype in which a peer's user would compute."""
        return "float32" if self.dtype in ("float16", "float32") else "float64"

    @property
    def column_names(self) -> list[str]:
        return [f"c{index}" for index in range(self.column_count)]

    @property
    def skip_missing(self) -> bool:
        return self.missing_fraction > 0 or self.distribution_name == "nan-rows"

    @property
    def missing_options(self) -> dict[str, str]:
        """The `missing` keyword argument for weuclid, if it is not the default."""
        return {"missing": "skip"} if self.skip_missing else {}

    def format_name(self, *row_counts: int) -> str:
        """Return the shape, dtype, distribution and non-default parameters, for a job's name."""
        shape = "x".join(map(str, (*row_counts, self.column_count)))
        words = [shape, self.dtype, self.distribution_name]
        if self.layout != "C":
            words.append(self.layout)
        if self.weighting != "weighted":
            words.append(self.weighting)
        if self.missing_fraction:
            words.append(f"{self.missing_fraction:.0%}-missing")
        if self.query_variant:
            words.append(f"{self.query_variant}-queries")
        return " ".join(words)

    def generate_arrays(self, *row_counts: int) -> list[np.ndarray]:
        """Return row-major arrays from one sample, so that queries fall in the data's clusters."""
        rng = np.random.default_rng(self.seed)
        shape = (sum(row_counts), self.column_count)
        values = generate_values(self.distribution_name, shape, self.dtype, rng)
        if self.missing_fraction:
            is_missing = rng.random(shape) < self.missing_fraction
            is_missing[:, 0] = False  # Any two rows then have a column in common.
            values[is_missing] = np.nan
        if self.distribution.is_ordered:
            array_indices = rng.permutation(np.repeat(np.arange(len(row_counts)), row_counts))
            arrays = [values[array_indices == index] for index in range(len(row_counts))]
        else:
            arrays = np.split(values, np.cumsum(row_counts)[:-1])
        match self.query_variant:
            case "shifted":
                arrays[-1] += QUERY_SHIFT_DEVIATIONS * arrays[0].std(axis=0)
            case "spread":
                arrays[-1] += (QUERY_SPREAD_FACTOR - 1) * (arrays[-1] - arrays[0].mean(axis=0))
            case "inf-column":
                arrays[-1][:, self.column_count // 2] = np.inf
        return arrays

    def generate_weights(self) -> np.ndarray | None:
        """Return one weight per column, or None if the job is unweighted."""
        if self.weighting == "unweighted":
            return None
        rng = np.random.default_rng([self.seed, 1])
        if self.weighting == "integer-weights":
            return rng.integers(1, MAX_INTEGER_WEIGHT + 1, self.column_count).astype(np.float64)
        weights = rng.uniform(*WEIGHT_RANGE, self.column_count)
        if self.weighting == "zero-weights":
            weights[1:][rng.random(self.column_count - 1) < ZERO_WEIGHT_FRACTION] = 0
        if self.weighting == "seconds":
            weights[0] = NANOSECOND_WEIGHT
        return weights

    def generate_weights_or_ones(self) -> np.ndarray:
        weights = self.generate_weights()
        return np.ones(self.column_count) if weights is None else weights

    def generate_weight_argument(self) -> np.ndarray | dict[str, float] | None:
        """Return the weights as a user passes them to weuclid: by column name for a frame."""
        weights = self.generate_weights()
        if weights is None or self.layout not in FRAME_LAYOUTS:
            return weights
        return dict(zip(self.column_names, weights.tolist(), strict=True))

    def apply_layout(self, values: np.ndarray) -> Any:
        """Return a row-major array, or a single row, in this spec's layout."""
        match self.layout, values.ndim:
            case "Fortran", _:
                return np.asfortranarray(values)
            case "strided", _:
                return np.repeat(values, 2, axis=-1)[..., ::2]
            case "byteswapped", _:
                return values.astype(values.dtype.newbyteorder())
            case "list", _:
                return values.tolist()
            case "pandas", 1:
                return pd.Series(values, index=self.column_names)
            case "pandas", 2:
                return pd.DataFrame(self._split_columns(values))
            case "Polars", 1:
                return pl.Series(values)
            case "Polars", 2:
                return pl.DataFrame(self._split_columns(values), nan_to_null=True)
        return values

    def create_converter(self, dtype: str, order: str = "K") -> Converter:
        """Return the cheapest conversion from this layout to an array of `dtype`."""
        if self._is_plain_array(dtype):
            return np.asarray
        return partial(np.asarray, dtype=dtype, order=order)

    def create_scaler(self, dtype: str, order: str = "K") -> Converter:
        """Return the cheapest conversion that also multiplies by sqrt(w), for unweighted peers."""
        weights = self.generate_weights()
        if weights is None:
            return self.create_converter(dtype, order)
        root_weights = np.sqrt(weights).astype(dtype)
        if self._is_plain_array(dtype):
            return root_weights.__mul__  # A Python frame would add to the time of a small call.
        return lambda data: np.multiply(np.asarray(data), root_weights, dtype=dtype, order=order)

    def _is_plain_array(self, dtype: str) -> bool:
        return self.layout == "C" and self.dtype == dtype

    def _split_columns(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Return contiguous columns by name. Beside a timestamp column, the others are float64."""
        columns = list(values.T.copy())
        if self.distribution_name == "timestamp-column":
            columns[1:] = [column.astype(np.float64) for column in columns[1:]]
        return dict(zip(self.column_names, columns, strict=True))
