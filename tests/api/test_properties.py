"""Random combinations of shape, dtype, layout, offset, missing values and magnitude."""

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close, assert_same
from tests.helpers.generators import (
    DISTRIBUTIONS,
    DTYPES,
    LAYOUTS,
    insert_nans,
    make_sample_pair,
    make_values,
)

hypothesis = pytest.importorskip("hypothesis")
st = pytest.importorskip("hypothesis.strategies")

pytestmark = pytest.mark.usefixtures("simd")
property_settings = hypothesis.settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)


@st.composite
def draw_case(draw, *, extreme=False, with_nans=False):
    """Draw (A, B, w). Only `extreme` cases may overflow or round in float64 brute force."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, m, d = draw(st.integers(1, 50)), draw(st.integers(1, 50)), draw(st.integers(1, 40))
    if draw(st.booleans()):
        dtypes = st.sampled_from([t for t in DTYPES if extreme or t[-2:] not in ("i8", "u8")])
        A, B = make_values(rng, (n, d), draw(dtypes)), make_values(rng, (m, d), draw(dtypes))
    else:
        A, B = make_sample_pair(rng, draw(st.sampled_from(list(DISTRIBUTIONS))), n, m, d)
        offset = draw(st.sampled_from([0, -1e3, 1e12]))
        magnitude = 10.0 ** draw(st.integers(-200, 200)) if extreme else 1
        A, B = (A + offset) * magnitude, (B + offset) * magnitude
    if with_nans:
        nan_fraction = draw(st.sampled_from([0.02, 0.3, 0.9]))
        A, B = insert_nans(rng, A, nan_fraction), insert_nans(rng, B, nan_fraction)
    w = None
    if draw(st.booleans()):
        w = 10.0 ** rng.uniform(-3, 3, d)
        if extreme:
            w[1:][rng.random(d - 1) < 0.2] = 0
    layouts = st.sampled_from(list(LAYOUTS))
    return LAYOUTS[draw(layouts)](A), LAYOUTS[draw(layouts)](B), w


@property_settings
@hypothesis.given(case=draw_case(extreme=True))
def test_distances(case):
    A, B, w = case
    expected = ref.cdist(A, B, w)
    assert_close(we.cdist(A, B, w=w), expected)
    assert_close(we.pdist(A, w=w), ref.pdist(A, w))
    assert_close(we.euclidean(A[0], B[0], w), expected[0, 0])
    assert_close(we.euclidean(A[:, None], B, w), expected)
    assert_close(we.distance_to(A, B[0], w=w), expected[:, 0])
    assert_close(we.nearest(B, A, w=w).distances[:, 0], expected.min(1))


@property_settings
@hypothesis.given(case=draw_case())
def test_float32_output(case):
    A, B, w = case
    assert_close(we.cdist(A, B, w=w, dtype=np.float32), ref.cdist(A, B, w), dtype=np.float32)


@property_settings
@hypothesis.given(case=draw_case(extreme=True, with_nans=True))
def test_skip(case):
    A, B, w = case
    expected = ref.cdist(A, B, w, skip=True)
    assert_close(we.cdist(A, B, w=w, missing="skip"), expected)
    assert_close(we.distance_to(A, B[0], w=w, missing="skip"), expected[:, 0])


@property_settings
@hypothesis.given(case=draw_case(), k=st.integers(1, 50))
def test_search(case, k):
    A, B, w = case
    matrix, k = ref.compute_search_distances(B, A, w), min(k, len(B))
    for search in [we.nearest, we.farthest]:
        distances, indices = search(B, A, k=k, w=w)
        expected = ref.find_top_k(matrix, k, farthest=search is we.farthest)
        assert_same(distances, expected[0])
        np.testing.assert_array_equal(indices, expected[1])
    matches = we.within(B, A, radius=matrix[0, k - 1], w=w)
    expected = ref.select_within_radius(matrix, matrix[0, k - 1])
    np.testing.assert_array_equal([matches.queries, matches.indices, matches.distances], expected)
