"""Array comparisons at the documented tolerances."""

import numpy as np

RTOL = {np.dtype(np.float64): 1e-12, np.dtype(np.float32): 1e-5}


def assert_close(actual, expected, *, dtype=np.float64, atol=0.0):
    """Assert shape, dtype and the documented relative error. An expected zero must be exact."""
    actual, expected = np.asarray(actual), np.asarray(expected, np.float64)
    assert actual.dtype == dtype, f"dtype is {actual.dtype}, not {np.dtype(dtype)}"
    assert actual.shape == expected.shape, f"shape is {actual.shape}, not {expected.shape}"
    np.testing.assert_allclose(actual, expected, rtol=RTOL[actual.dtype], atol=atol)


def assert_same(actual, expected):
    """Assert equal shape, dtype and values, with NaN equal to NaN."""
    np.testing.assert_array_equal(np.asarray(actual), np.asarray(expected), strict=True)
