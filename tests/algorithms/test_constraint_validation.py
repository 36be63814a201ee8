"""The kernels for constrained searches reject arguments that would make them read out of bounds."""

import numpy as np
import pytest

from weuclid._algorithms.quantization import fit_quantizer
from weuclid._core.metric import Metric
from weuclid._core.source import MatrixSource
from weuclid._kernels import loader

DATA = MatrixSource(np.eye(3))


def create_request(weights=None):
    kernels = loader.kernels
    metric = Metric(None, 3)
    query_weights = None if weights is None else kernels.QueryWeights(metric, weights, weights)
    request = kernels.SearchRequest(metric, DATA, k=1, query_weights=query_weights)
    request.set_buffers(np.empty(3), np.empty(3, np.intp), 1)
    return request


def create_matcher(query_members=(0, 1), row_offsets=(0, 1, 2)):
    queries = np.array(query_members), np.arange(3)
    rows = np.arange(2), np.array(row_offsets)
    return loader.kernels.GreedyMatcher(queries, rows, np.empty((2, 1)), np.empty((2, 1), np.intp))


def test_methods_that_depend_on_their_metric_reject_query_weights():
    kernels = loader.kernels
    request = create_request(np.ones((1, 3)))
    rows = kernels.QuantizedRows(fit_quantizer(request.metric, [DATA]), DATA)
    with pytest.raises(ValueError, match="cannot use query_weights"):
        kernels.search_quantized(request, rows, None, 1, 1)
    with pytest.raises(ValueError, match="cannot use query_weights"):
        kernels.search_matrix(request, DATA, None, np.ones((3, 3)))


@pytest.mark.parametrize(
    ("shape", "message"),
    [((2, 3), r"len\(query_weights\) must be 3"), ((3, 2), r"weights.shape\[1\] must be 3")],
)
def test_query_weights_of_wrong_shape_raise(shape, message):
    with pytest.raises(ValueError, match=message):
        create_request(np.ones(shape))


def test_range_beyond_the_rows_raises():
    starts = np.zeros(3, np.intp)
    with pytest.raises(IndexError, match="stops"):
        loader.kernels.search_ranges(create_request(), DATA, None, starts, starts + 4, 1)


def test_invalid_matching_classes_raise():
    with pytest.raises(IndexError, match="queries"):
        create_matcher(query_members=(0, 2))
    with pytest.raises(ValueError, match="a class's size must be at least 1"):
        create_matcher(row_offsets=(0, 2, 2))
    with pytest.raises(IndexError, match="row_classes"):
        create_matcher().set_lists(np.arange(1), np.zeros((1, 1)), np.full((1, 1), 2))
