"""euclidean, sqeuclidean and seuclidean: one pair of vectors, or rows paired by index."""

from collections.abc import Callable
from typing import Any

import numkong
import numpy as np
import scipy.spatial.distance
import torch

import weuclid as we

from ..data.inputs import InputSpec
from ..harness import reference
from ..harness.definitions import (
    TOLERANCES,
    WEUCLID,
    BenchmarkCase,
    Implementation,
    Job,
    OperationCounts,
)


def create_pair_job(
    spec: InputSpec, metric: str = "euclidean", *, row_count: int | None = None
) -> Job:
    """Return a job on one pair of vectors, or on `row_count` pairs in one call."""
    is_squared = metric == "sqeuclidean"

    def build_case() -> BenchmarkCase:
        a, b = spec.generate_arrays(row_count or 1, row_count or 1)
        u = spec.apply_layout(a if row_count else a[0])
        v = spec.apply_layout(b if row_count else b[0])
        weights = spec.generate_weights_or_ones()
        weights_or_variances = 1 / weights if metric == "seuclidean" else spec.generate_weights()
        weuclid_function = getattr(we, metric)
        scipy_function = getattr(scipy.spatial.distance, metric)

        def run_scipy() -> float:
            return scipy_function(u, v, weights_or_variances)

        def run_scipy_on_polars() -> float:  # SciPy does not accept Polars' dtypes.
            return scipy_function(u.to_numpy(), v.to_numpy(), weights_or_variances)

        def create_peers() -> list[Implementation]:
            peers = _create_array_peers(spec, u, v, is_squared=is_squared, is_single=not row_count)
            if not row_count:
                call = run_scipy_on_polars if spec.layout == "Polars" else run_scipy
                peers.append(Implementation("SciPy", call))
            return peers

        return BenchmarkCase(
            Implementation(WEUCLID, lambda: weuclid_function(u, v, weights_or_variances)),
            create_peers,
            create_paired_checker(a, b, weights, is_squared=is_squared),
            TOLERANCES[spec.precision],
            OperationCounts(a.size, a.nbytes + b.nbytes, spec.precision),
        )

    shape = f"paired {spec.format_name(row_count)}" if row_count else f"pair d={spec.format_name()}"
    return Job(f"{metric} {shape}", build_case)


def create_paired_checker(
    a: np.ndarray, b: np.ndarray, weights: np.ndarray, *, is_squared: bool = False
) -> Callable[[Any], float]:
    """Return the error function for the distances between equal-numbered rows of `a` and `b`."""
    indices = reference.sample_indices(len(a), reference.MAX_SAMPLE_ELEMENTS // len(weights))
    expected = reference.compute_distances(a[indices], b[indices], weights)
    if is_squared:
        expected **= 2
    return lambda output: reference.compute_max_error(np.ravel(output)[indices], expected)


def _create_array_peers(
    spec: InputSpec, u: Any, v: Any, *, is_squared: bool, is_single: bool
) -> list[Implementation]:
    """Return the peers that take either one pair or paired rows."""
    convert = spec.create_converter(spec.precision)
    scale = spec.create_scaler(spec.precision, order="C")
    weights = spec.generate_weights()
    if weights is not None:
        weights = weights.astype(spec.precision)
    numkong_function = numkong.sqeuclidean if is_squared else numkong.euclidean
    dot = np.dot if is_single else np.vecdot

    def run_numpy() -> Any:
        difference = convert(u) - convert(v)
        square = dot(difference, difference if weights is None else difference * weights)
        return square if is_squared else square**0.5

    def run_torch() -> torch.Tensor:
        distances = torch.pairwise_distance(
            torch.from_numpy(scale(u)), torch.from_numpy(scale(v)), eps=0
        )
        return distances.square_() if is_squared else distances

    return [
        Implementation("NumKong", lambda: numkong_function(scale(u), scale(v))),
        Implementation("NumPy", run_numpy),
        Implementation("torch", run_torch),
    ]
