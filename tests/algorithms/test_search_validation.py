"""The search kernels reject arguments that would make them read or write out of bounds."""

import numpy as np
import pytest

from weuclid._algorithms.quantization import fit_quantizer
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader

DATA = MatrixSource(np.arange(12.0).reshape(4, 3))
NARROWER = MatrixSource(np.zeros((4, 2)))
METRIC = Metric(None, 3)


def make_indices(*values):
    return np.array(values, np.intp)


def make_request(kernels, k=2, size=8, **options):
    request = kernels.SearchRequest(METRIC, DATA, k=k, **options)
    request.set_buffers(np.empty(size), np.empty(size, np.intp), 1)
    return request


def encode(kernels, data=DATA, **options):
    return kernels.QuantizedRows(fit_quantizer(METRIC, [DATA]), data, **options)


def project(kernels, basis):
    return kernels.ProjectedRows(fit_quantizer(METRIC, [DATA]), DATA, kernels.Projection(basis))


def finalize_overflowed(kernels):
    request = make_request(kernels, k=0, size=4)
    kernels.search_brute_force(request, DATA, None, 0)
    kernels.finalize_results(request, np.empty(16), np.empty(16, np.intp), 4 * np.arange(5))


CASES = {
    "k must be at least 0": lambda K: make_request(K, k=-1),
    "capacity of a slot must be 2": lambda K: make_request(K, size=7),
    "metric's column count must be 2": lambda K: K.SearchRequest(METRIC, NARROWER),
    r"len\(radii\) must be 4": lambda K: make_request(K, radii=np.ones(3)),
    "no result buffers": lambda K: K.search_brute_force(
        K.SearchRequest(METRIC, DATA), DATA, None, 0
    ),
    "column count must be 2, got 3": lambda K: K.search_brute_force(
        make_request(K), NARROWER, None, 0
    ),
    r"len\(row_ids\) must be 4": lambda K: K.search_brute_force(
        make_request(K), DATA, make_indices(0), 0
    ),
    r"matrix.shape\[1\] must be 4": lambda K: K.search_matrix(
        make_request(K), DATA, None, np.zeros((4, 3))
    ),
    r"distances\.size must be 8": lambda K: K.finalize_results(
        make_request(K), np.empty(7), np.empty(7, np.intp)
    ),
    "a slot's match count must be at most 1": finalize_overflowed,
    "depth must be from 0": lambda K: K.compute_spatial_order(METRIC, DATA, 3),
    "row count must be at least 1": lambda K: K.KDTree(
        METRIC, DATA.take_rows(make_indices()), None
    ),
    "column count must be at most 128": lambda K: K.KDTree(
        Metric(None, 129), MatrixSource(np.zeros((1, 129))), None
    ),
    "panel layout": lambda K: K.search_quantized(
        make_request(K), encode(K, use_tile_layout=True), None, 0, 0
    ),
    "must be 3, got 2": lambda K: encode(K, NARROWER),
    "even row count": lambda K: K.Projection(np.zeros((3, 32), np.int16)),
    "padded column count": lambda K: project(K, np.zeros((2, 64), np.int16)),
    r"right.shape\[0\] must be 3": lambda K: K.multiply_float32(
        np.zeros((2, 3), np.float32), np.zeros((2, 32), np.float32)
    ),
    "rows must have a multiple": lambda K: K.orthonormalize_rows(np.zeros((2, 3), np.float32)),
}


@pytest.mark.parametrize("message", CASES)
def test_invalid_argument_raises(message):
    with pytest.raises(ValueError, match=message):
        CASES[message](loader.kernels)


def test_query_indices_out_of_range_raise():
    with pytest.raises(IndexError, match=r"must be in \[0, 4\)"):
        make_request(loader.kernels).select_queries(make_indices(4))


def test_a_basis_that_stretches_is_not_a_contraction():
    basis = np.zeros((2, 32), np.int16)
    basis[:, 0] = 30_000
    assert not loader.kernels.Projection(basis).is_contraction
    basis[1] = np.roll(basis[1], 1)
    assert loader.kernels.Projection(basis).is_contraction


def test_a_short_mask_allows_no_row_past_its_end():
    request = make_request(loader.kernels, allowed=np.ones(1, bool))
    loader.kernels.search_brute_force(request, DATA, None, 0)
    assert request.counts.tolist() == [1, 1, 1, 1]
