"""Forces one search method, whatever the cost model would choose."""

import math

import numpy as np

from weuclid._algorithms import (
    cost_model,
    kd_tree,
    projection,
    quantized_search,
    reweighted_search,
    search,
    search_index,
)
from weuclid._algorithms.direct_search import DirectSearch
from weuclid._algorithms.search_index import DeduplicatedSearch
from weuclid._kernels import loader

QUANTIZED_METHODS = ["quantized", "projected", "symmetric", "symmetric_projected"]
METHODS = ["brute_force", "matrix", "tree", *QUANTIZED_METHODS, "deduplicated"]


def plan_fixed_projection(quantizer, data, query_count, k):
    rows = projection.quantize_sample(quantizer, data, 256)
    padded = np.zeros((max(len(rows), 32), rows.shape[1]), np.float32)
    padded[: len(rows)] = rows
    basis = projection.fit_subspace(padded, 32)[: min(18, 2 * math.ceil(data.column_count / 2))]
    fitted = projection.build_projection(basis)
    return projection.ProjectionPlan(fitted, 1.0) if fitted.is_contraction else None


def force_search_method(monkeypatch, method):
    """Requests that the method does not support are searched directly."""

    def select_method(index, request):
        if index.data.row_count == 0:
            return DirectSearch(index.rows)
        if method in QUANTIZED_METHODS and request.query_weights is not None:
            if reweighted_search.is_supported(index.data, request):
                return reweighted_search.ReweightedSearch(index.rows, request.metric)
            return DirectSearch(index.rows)
        if method == "tree" and loader.kernels.supports_tree(request.metric):
            return kd_tree.try_build_tree(request.metric, index.rows) or DirectSearch(index.rows)
        if method in QUANTIZED_METHODS:
            return quantized_search.QuantizedSearch(index.rows, request, 1)
        if method == "deduplicated" and request.k and request.allowed is None:
            return DeduplicatedSearch(index.rows, request, 1)
        return DirectSearch(index.rows)

    monkeypatch.setattr(search_index, "select_method", select_method)
    monkeypatch.setattr(search, "MAX_ASSIGNMENT_ROWS", 0)
    monkeypatch.setattr(
        quantized_search,
        "plan_projection",
        plan_fixed_projection if method.endswith("projected") else lambda *_: None,
    )
    min_cycles = 0 if method.startswith("symmetric") else math.inf
    monkeypatch.setattr(quantized_search, "MIN_SYMMETRIC_CYCLES_PER_ROW", min_cycles)
    matrix_cycles = 0 if method == "matrix" else math.inf
    monkeypatch.setattr(cost_model, "estimate_matrix_search", lambda *_, **__: matrix_cycles)
