"""No kernel accesses memory out of bounds: each array is adjacent to a guard page."""

import ctypes
import mmap
import os

import numpy as np
import pytest

import weuclid as we
from tests.helpers.assertions import assert_same
from tests.helpers.generators import insert_nans, make_values, make_weights

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="needs mprotect"),
    pytest.mark.usefixtures("simd"),
]


def copy_beside_guard_page(x, edge, order="C"):
    """Return a copy of x whose `edge` ("start" or "end") is adjacent to a PROT_NONE page."""
    page_size = mmap.PAGESIZE
    size = -(-x.nbytes // page_size) * page_size
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page_size), np.uint8)
    mprotect = ctypes.CDLL(None).mprotect
    mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    for offset in [0, page_size + size]:
        assert mprotect(memory.ctypes.data + offset, page_size, 0) == 0
    offset = page_size if edge == "start" else page_size + size - x.nbytes
    copy = np.ndarray(x.shape, x.dtype, memory, offset, order=order)
    copy[...] = x
    return copy


def compute_results(A, B, w, copy_array):
    """Yield a result of each kernel. `copy_array` allocates the outputs and the labels."""
    yield we.euclidean(A.ravel("K"), A.ravel("K")[::-1])
    yield we.euclidean(A[-1], B[0], w)
    yield we.euclidean(A, B[-1], w)
    for dtype in [np.float64, np.float32]:
        yield we.cdist(A, B, w=w, out=copy_array(np.zeros((len(A), len(B)), dtype)))
        yield we.cdist(B, A, out=copy_array(np.zeros((len(B), len(A)), dtype)))
        yield we.pdist(B, w=w, out=copy_array(np.zeros(len(B) * (len(B) - 1) // 2, dtype)))
    yield we.cdist(A, B, w=w, missing="skip")
    for to in ["mean", "median"]:
        yield we.distance_to(A, to, w=w, scale=True)
        yield we.distance_to(A, to, by=copy_array(np.arange(len(A)) % 3))
    yield we.contributions(A, w=w)
    for search in [we.nearest, we.farthest]:
        yield from search(A, B, k=2, w=w)
        yield from search(B, A, w=w)
    yield we.within(A, B, radius=500).indices


@pytest.mark.parametrize("edge", ["start", "end"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "i4", "u1", ">f8"])
def test_arrays_beside_a_guard_page(rng, edge, order, dtype):
    shapes = [(2 + d % 11, 2 + d % 7, d) for d in range(1, 19)]
    for n, m, d in [*shapes, (67, 53, 33), (2051, 131, 3), (1031, 101, 21), (131, 59, 259)]:
        A, B = (make_values(rng, (row_count, d), dtype).copy(order) for row_count in (n, m))
        w = make_weights(rng, d)
        guarded = (
            copy_beside_guard_page(A, edge, order),
            copy_beside_guard_page(B, edge, order),
            copy_beside_guard_page(w, edge),
        )
        actual = compute_results(*guarded, lambda x: copy_beside_guard_page(x, edge))
        for result, expected in zip(actual, compute_results(A, B, w, np.copy), strict=True):
            assert_same(result, expected)


@pytest.mark.parametrize("edge", ["start", "end"])
@pytest.mark.parametrize("row_count", [5, 67, 1031])
def test_columns_beside_a_guard_page(rng, edge, row_count):
    pa = pytest.importorskip("pyarrow")
    columns = {t: insert_nans(rng, rng.random(row_count)).astype(t) for t in ["f8", "f4"]}
    columns |= {t: make_values(rng, row_count, t) for t in ["i8", "i2"]}
    unguarded, guarded = (
        pa.table(columns),
        pa.table({t: copy_beside_guard_page(x, edge) for t, x in columns.items()}),
    )
    for call in [we.pdist, we.distance_to, lambda *a, **k: we.nearest(*a, **k).distances]:
        assert_same(call(guarded, missing="skip"), call(unguarded, missing="skip"))


@pytest.mark.parametrize("edge", ["start", "end"])
@pytest.mark.parametrize("d", [1, 3, 21])
def test_kmeans_beside_a_guard_page(rng, edge, d):
    pytest.importorskip("sklearn")
    X, sample_weight = rng.random((1031, d)), make_weights(rng, 1031)
    model = we.KMeans(19, max_iter=3, random_state=0)
    expected = model.fit_predict(X, sample_weight=sample_weight)
    assert_same(
        model.fit_predict(
            copy_beside_guard_page(X, edge),
            sample_weight=copy_beside_guard_page(sample_weight, edge),
        ),
        expected,
    )
