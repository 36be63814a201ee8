"""euclidean, sqeuclidean and seuclidean."""

import numpy as np
import pytest

import weuclid as we
from tests.helpers import reference as ref
from tests.helpers.assertions import assert_close
from tests.helpers.generators import DISTRIBUTIONS, make_sample_pair, make_weights

pytestmark = pytest.mark.usefixtures("simd")


def assert_matches_reference(u, v, w):
    assert_close(we.euclidean(u, v), ref.compute_paired_distances(u, v))
    assert_close(we.euclidean(u, v, w), ref.compute_paired_distances(u, v, w))
    assert_close(we.sqeuclidean(u, v), ref.compute_paired_distances(u, v, squared=True))
    assert_close(we.sqeuclidean(u, v, w), ref.compute_paired_distances(u, v, w, squared=True))
    assert_close(we.seuclidean(u, v, w), ref.compute_paired_distances(u, v, 1 / w))


def test_every_length(rng):
    for d in [*range(1, 70), *range(127, 131), *range(255, 259), 700, 1000, 4097]:
        assert_matches_reference(*rng.standard_normal((2, d)), make_weights(rng, d))


def test_long_sum_rounding_error_is_bounded():
    u = np.full(1_000_000, 0.1)
    assert_close(we.euclidean(u, np.zeros_like(u)), 100)
    assert_close(we.sqeuclidean(u, np.zeros_like(u)), 10_000)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_ill_conditioned_data(rng, distribution):
    for d in [1, 3, 8, 21, 130]:
        U, V = make_sample_pair(rng, distribution, 37, 37, d)
        assert_matches_reference(U, V, make_weights(rng, d))
        assert_matches_reference(U[0], V[0], make_weights(rng, d))


@pytest.mark.parametrize("magnitude", [1e-300, 1e-200, 1e-160, 1e154, 1e200, 1e300])
def test_magnitudes(rng, magnitude):
    for shape in [(2,), (37,), (19, 3), (19, 37)]:
        u, v = magnitude * rng.standard_normal((2, *shape))
        w = make_weights(rng, shape[-1])
        assert_close(we.euclidean(u, v), ref.compute_paired_distances(u, v))
        assert_close(we.euclidean(u, v, w), ref.compute_paired_distances(u, v, w))
        assert_close(we.seuclidean(u, v, w), ref.compute_paired_distances(u, v, 1 / w))


def test_weighted_square_in_range_when_unweighted_is_not():
    assert_close(we.sqeuclidean([3e200, 4e200], [0, 0], [1e-300, 1e-300]), 25e100)
    assert_close(we.sqeuclidean([3e-200, 4e-200], [0, 0], [1e300, 1e300]), 25e-100)
    assert_close(we.euclidean([1.5e308], [-1.5e308], [1 / 16]), 7.5e307)


def test_identical_rows_give_exactly_zero(rng):
    u = 1.7e9 + rng.random(33)
    assert we.euclidean(u, u.copy(), make_weights(rng, 33)) == 0
    assert we.sqeuclidean(u, u) == 0


def test_integer_sums_are_exact(rng):
    u, v = rng.integers(0, 2**23, (2, 40, 31))
    w = rng.integers(1, 5, 31)
    expected = (w * (u - v) ** 2).sum(-1)
    assert we.sqeuclidean(u, v, w).tolist() == expected.tolist()
    assert we.sqeuclidean(u[0], v[0], w) == expected[0]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32, np.float64])
def test_result_is_a_float64_scalar(dtype):
    u, v = np.array([[1, 0], [0, 0]], dtype)
    for result in [we.euclidean(u, v), we.sqeuclidean(u, v), we.seuclidean(u, v, [1, 1])]:
        assert type(result) is np.float64
        assert result == 1


def test_arguments_by_keyword():
    assert we.euclidean(v=[1, 2], w=[9, 4], u=[0, 0]) == 5
    assert we.sqeuclidean(u=(0, 0), v=(1, 2), w=None) == 5
    assert we.seuclidean(u=[0, 0], v=[6, 4], V=[4, 1]) == 5


@pytest.mark.parametrize(
    ("u_shape", "v_shape"),
    [
        ((7,), (7,)),
        ((7,), ()),
        ((), (7,)),
        ((1,), (1,)),
        ((1,), (7,)),
        ((4, 1), (6,)),
        ((2, 3, 4), (3, 1)),
        ((0,), ()),
        ((20_000,), (20_000,)),
        ((20_000,), ()),
    ],
    ids=str,
)
def test_broadcasting(rng, u_shape, v_shape):
    assert_matches_reference(
        rng.random((*u_shape, 5)), rng.random((*v_shape, 5)), make_weights(rng, 5)
    )


@pytest.mark.parametrize(
    ("u_shape", "v_shape", "message"),
    [
        ((3,), (2,), "same number of columns"),
        ((4, 3), (5, 3), "broadcast"),
        ((4, 3), (2,), "same number of columns"),
    ],
)
@pytest.mark.parametrize("function", [we.euclidean, we.sqeuclidean])
def test_incompatible_shapes_raise(function, u_shape, v_shape, message):
    with pytest.raises(ValueError, match=message):
        function(np.ones(u_shape), np.ones(v_shape))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("d", [1, 4, 19])
def test_non_finite_values(value, d):
    for index in range(d):
        u, v = np.ones(d), np.zeros(d)
        u[index] = value
        for a, b in [(u, v), (v, u), (np.array([v, v, u]), v)]:
            with pytest.raises(ValueError, match="must not contain infs or NaNs"):
                we.euclidean(a, b)
            with pytest.raises(ValueError, match="must not contain infs or NaNs"):
                we.seuclidean(a, b, np.ones(d))
        assert_close(we.sqeuclidean(u, v), abs(value))
        assert_close(we.sqeuclidean([v, u, v], v), [0, abs(value), 0])


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
def test_variances_must_be_positive_and_finite(value):
    with pytest.raises(ValueError, match="V must be positive and finite"):
        we.seuclidean([0, 0], [1, 2], [1, value])
