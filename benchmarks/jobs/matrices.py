"""cdist and pdist."""

from collections.abc import Callable
from typing import Any

import faiss
import numkong
import numpy as np
import scipy.spatial.distance
import torch
from sklearn.metrics.pairwise import euclidean_distances, nan_euclidean_distances

import weuclid as we

from ..data.inputs import InputSpec
from ..harness import reference, threads
from ..harness.definitions import (
    TOLERANCES,
    WEUCLID,
    BenchmarkCase,
    Implementation,
    Job,
    OperationCounts,
)

# The check covers a grid of pairs, with at least this many rows of the first input.
MIN_SAMPLE_ROWS = 32
MAX_SAMPLE_PAIRS = 50_000

# Below this many multiply-adds, NumKong's threads cost more than they save.
MIN_NUMKONG_THREADED_MULTIPLY_ADDS = 100_000


def create_matrix_job(
    spec: InputSpec, *row_counts: int, metric: str = "euclidean", output_dtype: str = "float64"
) -> Job:
    """Return a cdist job for two row counts, or a pdist job for one."""
    function_name = "cdist" if len(row_counts) == 2 else "pdist"

    def build_case() -> BenchmarkCase:
        arrays = spec.generate_arrays(*row_counts)
        inputs = [spec.apply_layout(array) for array in arrays]
        options = _create_weight_options(spec, metric, spec.generate_weight_argument())
        options |= spec.missing_options
        if output_dtype != "float64":
            options["dtype"] = np.dtype(output_dtype)
        weuclid_function = getattr(we, function_name)

        pair_count = _count_pairs(arrays)
        output_bytes = pair_count * np.dtype(output_dtype).itemsize
        byte_count = sum(array.nbytes for array in arrays) + output_bytes
        return BenchmarkCase(
            Implementation(WEUCLID, lambda: weuclid_function(*inputs, metric, **options)),
            lambda: _create_peers(spec, inputs, metric, output_dtype),
            create_matrix_checker(spec, arrays, is_squared=metric == "sqeuclidean"),
            TOLERANCES[output_dtype],
            OperationCounts(pair_count * spec.column_count, byte_count, output_dtype),
        )

    words = [function_name, spec.format_name(*row_counts)]
    if metric != "euclidean":
        words.append(metric)
    if output_dtype != "float64":
        words.append(f"{output_dtype}-out")
    return Job(" ".join(words), build_case)


def create_matrix_checker(
    spec: InputSpec, arrays: list[np.ndarray], *, is_squared: bool = False
) -> Callable[[Any], float]:
    """Return the error function for the 2-D or condensed distances of one or two `arrays`."""
    a = arrays[0]
    b = arrays[-1]
    max_pairs = min(reference.MAX_SAMPLE_ELEMENTS // spec.column_count, MAX_SAMPLE_PAIRS)
    a_indices = reference.sample_indices(len(a), max(MIN_SAMPLE_ROWS, max_pairs // len(b)))
    b_indices = reference.sample_indices(len(b), max_pairs // len(a_indices))
    pairs = np.stack(np.meshgrid(a_indices, b_indices)).reshape(2, -1)
    i, j = pairs[:, pairs[0] < pairs[1]] if len(arrays) == 1 else pairs
    expected = reference.compute_distances(
        a[i], b[j], spec.generate_weights_or_ones(), skip_missing=spec.skip_missing
    )
    if is_squared:
        expected **= 2
    condensed_indices = i * len(a) - i * (i + 1) // 2 + j - i - 1

    def compute_error(output: Any) -> float:
        distances = np.asarray(output)
        actual = distances[i, j] if distances.ndim == 2 else distances[condensed_indices]
        return reference.compute_max_error(actual, expected)

    return compute_error


def _count_pairs(inputs: list[Any]) -> int:
    row_count = len(inputs[0])
    return row_count * len(inputs[1]) if len(inputs) == 2 else row_count * (row_count - 1) // 2


def _create_weight_options(spec: InputSpec, metric: str, weights: Any) -> dict[str, Any]:
    if metric == "seuclidean":
        return {"V": 1 / spec.generate_weights_or_ones()}
    return {} if weights is None else {"w": weights}


def _create_peers(
    spec: InputSpec, inputs: list[Any], metric: str, output_dtype: str
) -> list[Implementation]:
    """Return the peers. For pdist, those without a condensed form may return a square matrix."""
    is_squared = metric == "sqeuclidean"
    is_condensed = len(inputs) == 1
    scale = spec.create_scaler(output_dtype)
    scale_contiguous = spec.create_scaler(output_dtype, order="C")
    if spec.skip_missing:
        # It rescales by the count of present columns, so with weights its result differs.
        return [
            Implementation(
                "scikit-learn",
                lambda: nan_euclidean_distances(*map(scale, inputs), squared=is_squared),
            )
        ]

    scipy_function = scipy.spatial.distance.pdist if is_condensed else scipy.spatial.distance.cdist
    scipy_options = _create_weight_options(spec, metric, spec.generate_weights())
    numkong_metric = "sqeuclidean" if is_squared else "euclidean"
    is_large = _count_pairs(inputs) * spec.column_count > MIN_NUMKONG_THREADED_MULTIPLY_ADDS
    numkong_thread_count = threads.get_thread_count() if is_large else 1

    def scale_operands() -> tuple[np.ndarray, np.ndarray]:
        arrays = [*map(scale_contiguous, inputs)]
        return arrays[0], arrays[-1]

    def run_torch_cdist() -> torch.Tensor:
        distances = torch.cdist(*map(torch.from_numpy, scale_operands()))
        return distances.square_() if is_squared else distances

    def run_torch_pdist() -> torch.Tensor:
        distances = torch.pdist(torch.from_numpy(scale_contiguous(inputs[0])))
        return distances.square_() if is_squared else distances

    def run_faiss() -> np.ndarray:
        squares = faiss.pairwise_distances(*scale_operands())
        return squares if is_squared else np.sqrt(np.maximum(squares, 0, out=squares), out=squares)

    def run_numkong() -> Any:
        a, b = scale_operands()
        if is_condensed and not is_squared:
            return numkong.euclideans_symmetric(a, threads=numkong_thread_count)
        if min(len(a), len(b)) == 1:
            distances = getattr(numkong, numkong_metric)(a, b)
            return np.asarray(distances).reshape(len(a), len(b))
        return numkong.cdist(
            a, b, numkong_metric, threads=numkong_thread_count, out_dtype=output_dtype
        )

    peers = [Implementation("torch", run_torch_cdist), Implementation("NumKong", run_numkong)]
    if is_condensed:
        peers.append(Implementation("torch.pdist", run_torch_pdist))
    if output_dtype == "float32":
        peers.append(Implementation("FAISS", run_faiss))
    return [
        *peers,
        Implementation(
            "scikit-learn", lambda: euclidean_distances(*map(scale, inputs), squared=is_squared)
        ),
        Implementation("SciPy", lambda: scipy_function(*inputs, metric, **scipy_options)),
    ]
