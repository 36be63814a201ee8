"""Weight semantics and validation, through every entry point."""

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close
from tests.helpers.entry_points import (
    ENTRY_POINTS,
    UNSQUARED_ENTRY_POINTS,
    parametrize_entry_points,
)
from tests.helpers.generators import LAYOUTS, make_weights

pytestmark = pytest.mark.usefixtures("simd")


@pytest.fixture
def input_pair(rng):
    return rng.standard_normal((7, 21)), rng.standard_normal((18, 21))


@parametrize_entry_points(ENTRY_POINTS)
def test_identities(rng, input_pair, entry_point):
    A, B = input_pair
    w = make_weights(rng, 21)
    expected = ref.cdist(A, B, w)
    assert_close(entry_point(A, B, w=w), expected)
    assert_close(entry_point(A, B, w=np.ones(21)), ref.cdist(A, B))
    assert_close(entry_point(A, B, w=9 * w), 3 * expected)
    assert_close(entry_point(np.tile(A, 2), np.tile(B, 2), w=np.r_[w / 4, 3 * w / 4]), expected)


@parametrize_entry_points(ENTRY_POINTS)
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e308])
def test_a_zero_weight_drops_its_column(rng, input_pair, entry_point, value):
    A, B = input_pair
    w = make_weights(rng, 21)
    w[[0, 8, 20]] = 0, -0.0, 0
    expected = ref.cdist(A[:, w > 0], B[:, w > 0], w[w > 0])
    A[:, w == 0], B[::2, w == 0] = value, -value
    assert_close(entry_point(A, B, w=w), expected)


@parametrize_entry_points(ENTRY_POINTS)
def test_all_zero_weights(input_pair, entry_point):
    assert_close(entry_point(*input_pair, w=np.zeros(21)), np.zeros((7, 18)))


@parametrize_entry_points(UNSQUARED_ENTRY_POINTS)
@pytest.mark.parametrize("weight", [1e-300, 1e300])
@pytest.mark.parametrize("magnitude", [1e-100, 1, 1e100])
def test_extreme_weights(rng, input_pair, entry_point, weight, magnitude):
    A, B = (magnitude * x for x in input_pair)
    w = weight * make_weights(rng, 21)
    assert_close(entry_point(A, B, w=w), ref.cdist(A, B, w))


@pytest.mark.parametrize("weight", [1e-60, 1e60])
def test_weights_outside_the_range_of_float32(rng, input_pair, weight):
    A, B = (x.astype(np.float32) for x in input_pair)
    w = weight * make_weights(rng, 21)
    assert_close(we.cdist(A, B, w=w, dtype=np.float32), ref.cdist(A, B, w), dtype=np.float32)


@parametrize_entry_points(ENTRY_POINTS)
def test_weighted_distances_are_accurate_with_large_offset(rng, input_pair, entry_point):
    A, B = (1.7e9 + x for x in input_pair)
    w = make_weights(rng, 21)
    assert_close(entry_point(A, B, w=w), ref.cdist(A, B, w))


@parametrize_entry_points(ENTRY_POINTS)
def test_weights_may_be_any_array_like(rng, entry_point):
    A, B, w = rng.random((2, 5)), rng.random((3, 5)), np.array([3.0, 0, 1, 2, 200])
    array_likes = [w.tolist(), tuple(w), *(layout(w) for layout in LAYOUTS.values())]
    for array_like in [*array_likes, *(w.astype(t) for t in ["u1", "i8", "f2", "f4", ">f8"])]:
        assert_close(entry_point(A, B, w=array_like), ref.cdist(A, B, w))
    assert_close(entry_point(A, B, w=w > 1), ref.cdist(A, B, w > 1))


@parametrize_entry_points(ENTRY_POINTS)
def test_integer_keys_are_positions(rng, entry_point):
    A, B = rng.random((2, 3, 4))
    assert_close(entry_point(A, B, w={2: 9, np.int64(0): 0}), ref.cdist(A, B, [0, 1, 9, 1]))
    assert_close(entry_point(A, B, w={}), ref.cdist(A, B))


@parametrize_entry_points(ENTRY_POINTS)
def test_invalid_weights_raise(entry_point):
    A, B = np.zeros((2, 3)), np.ones((4, 3))
    cases = [([1, 1, value], "finite and non-negative") for value in [-1, -1e-300, np.nan, np.inf]]
    cases += [(w, "each of the 3 columns") for w in [[], [4], [1, 1], [1, 1, 1, 1]]]
    cases += [(np.array(w, np.float64), message) for w, message in cases]
    cases += [
        ({0: -1}, "finite and non-negative"),
        ({1: np.nan}, "finite and non-negative"),
        ({3: 1}, "unknown column 3"),
        ({"height": 1}, "unknown column 'height'"),
    ]
    for w, message in cases:
        with pytest.raises(ValueError, match=message):
            entry_point(A, B, w=w)
