"""NumPy reference implementations of weuclid's functions, written for accuracy.

Sums run in extended precision where the platform has it, but nothing depends on that: terms are
rescaled before they are squared, and 64-bit integers are subtracted in two exact parts.
"""

import numpy as np

EXTENDED_DTYPE = np.longdouble


def _split_residual(x):
    """Return two arrays, each exact in float64, whose sum is x. Masked elements become NaN."""
    mask = np.ma.getmaskarray(x)
    x = np.asarray(np.ma.getdata(x))
    residual = np.zeros(x.shape, x.dtype)
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8:
        residual = np.where(np.abs(x.astype(np.float64)) >= 2.0**53, x % 2048, residual)
        x = x - residual
    return np.where(mask, np.nan, x.astype(EXTENDED_DTYPE)), residual.astype(EXTENDED_DTYPE)


def subtract_exactly(x, y):
    """Return x - y in EXTENDED_DTYPE, without first rounding 64-bit integers to float64."""
    (x_high, x_residual), (y_high, y_residual) = _split_residual(x), _split_residual(y)
    with np.errstate(invalid="ignore"):
        delta = x_high - y_high
    return delta + (x_residual - y_residual) if x_residual.any() or y_residual.any() else delta


def _compute_terms(delta, w, skip, scales=None):
    """Return the values whose squares sum to the squared distance."""
    w = (
        np.ones(delta.shape[-1], EXTENDED_DTYPE)
        if w is None
        else np.asarray(w).astype(EXTENDED_DTYPE)
    )
    with np.errstate(all="ignore"):
        if scales is not None:
            delta = delta / scales
            w = np.where(scales > 0, w, 0)
        terms = delta * np.sqrt(w)
        terms[..., w == 0] = 0
        if skip and w.any():
            is_missing = np.isnan(terms)
            present_weight = np.where(is_missing, 0, w).sum(-1, keepdims=True)
            terms = np.where(is_missing, 0, terms) * np.sqrt(w.sum() / present_weight)
    return terms


def _compute_norm(terms, squared=False):
    """Return the float64 norm along the last axis, rescaling so that no square overflows."""
    max_magnitude = np.abs(terms).max(-1, initial=0)
    max_magnitude = np.where(np.isfinite(max_magnitude) & (max_magnitude > 0), max_magnitude, 1)
    with np.errstate(all="ignore"):
        scaled = terms / max_magnitude[..., None]
        norm = max_magnitude * np.sqrt((scaled * scaled).sum(-1))
        return (norm * norm if squared else norm).astype(np.float64)


def compute_paired_distances(u, v, w=None, *, squared=False, skip=False, scales=None):
    """Return distances along the last axis, broadcast over the others."""
    return _compute_norm(_compute_terms(subtract_exactly(u, v), w, skip, scales), squared)


def cdist(XA, XB, w=None, *, squared=False, skip=False, scales=None):
    XA, XB = np.asanyarray(XA), np.asanyarray(XB)
    out = np.empty((len(XA), len(XB)))
    step = max(1, 2**18 // max(1, XB.size))
    for start in range(0, len(XA), step):
        rows = slice(start, start + step)
        out[rows] = compute_paired_distances(
            XA[rows, None], XB[None], w, squared=squared, skip=skip, scales=scales
        )
    return out


def to_condensed(square):
    return square[np.triu_indices(len(square), 1)]


def pdist(X, w=None, **options):
    return to_condensed(cdist(X, X, w, **options))


def compute_deviations(data, to="mean"):
    """Return each element minus its column's mean or median, which is never rounded to float64."""
    data = np.asanyarray(data)
    out = np.full(data.shape, np.nan, EXTENDED_DTYPE)
    for j, column in enumerate(data.T):
        is_present = ~np.isnan(_split_residual(column)[0])
        if is_present.any():
            shifted = subtract_exactly(column[is_present], column[is_present][0])
            out[is_present, j] = shifted - {"mean": np.mean, "median": np.median}[to](shifted)
    return out


def compute_variances(data):
    centered = compute_deviations(data)
    count = (~np.isnan(centered)).sum(0)
    return (np.nansum(centered**2, 0) / np.maximum(count - 1, 1)).astype(np.float64)


def compute_standard_deviations(data):
    """Return sample standard deviations in extended precision, at any magnitude."""
    centered = compute_deviations(data)
    max_magnitude = np.fmax.reduce(np.abs(centered), initial=0)
    count = (~np.isnan(centered)).sum(0)
    squares = (centered / np.where(max_magnitude > 0, max_magnitude, 1)) ** 2
    return max_magnitude * np.sqrt(np.nansum(squares, 0) / np.maximum(count - 1, 1))


def compute_scaled_weights(data, w=None):
    """Return weights divided by the sample variances, and zero for a constant column."""
    V = compute_variances(data)
    return np.divide(1.0 if w is None else w, V, out=np.zeros_like(V), where=V > 0)


def _compute_center_terms(data, to="mean", *, by=None, w=None, scale=False, skip=False):
    """Return the terms of each row's distance to a record, or to its group's mean or median."""
    data = np.asanyarray(data)
    if not isinstance(to, str):
        delta = subtract_exactly(data, to)
    elif by is None:
        delta = compute_deviations(data, to)
    else:
        by = np.asarray(by)
        delta = np.empty(data.shape, EXTENDED_DTYPE)
        for label in np.unique(by):
            delta[by == label] = compute_deviations(data[by == label], to)
    if isinstance(scale, bool):
        scale = compute_standard_deviations(data) if scale else None
    return _compute_terms(delta, w, skip, scale)


def distance_to(data, to="mean", **options):
    return _compute_norm(_compute_center_terms(data, to, **options))


def contributions(data, to="mean", **options):
    return (_compute_center_terms(data, to, **options) ** 2).astype(np.float64)


def compute_search_distances(data, queries=None, w=None):
    """Return the (queries, rows) matrix of brute-force float64 distances that defines search.

    Without queries the diagonal is NaN, which find_top_k and select_within_radius never select.
    """
    data = np.ascontiguousarray(data, np.float64)
    rows = data if queries is None else np.ascontiguousarray(queries, np.float64)
    w = np.ones(data.shape[1]) if w is None else np.asarray(w, np.float64)
    out = np.empty((len(rows), len(data)))
    for i, query in enumerate(rows):
        out[i] = np.sqrt((w * (query - data) ** 2).sum(-1))
    if queries is None:
        np.fill_diagonal(out, np.nan)
    return out


def find_top_k(matrix, k, *, farthest=False):
    """Return the top k values and indices per row, ties by lower index, padded with NaN and -1."""
    distances = np.full((len(matrix), k), np.nan)
    indices = np.full((len(matrix), k), -1)
    for i, row in enumerate(matrix):
        key = -row if farthest else row
        threshold = np.partition(key, k - 1)[k - 1]
        candidates = np.flatnonzero(key <= (np.inf if np.isnan(threshold) else threshold))
        selected = candidates[np.argsort(key[candidates], kind="stable")[:k]]
        distances[i, : len(selected)], indices[i, : len(selected)] = row[selected], selected
    return distances, indices


def select_within_radius(matrix, radius):
    """Return queries, indices and distances within radius, sorted by query, distance, index."""
    queries, indices = np.nonzero(matrix <= radius)
    distances = matrix[queries, indices]
    order = np.lexsort((indices, distances, queries))
    return queries[order], indices[order], distances[order]
