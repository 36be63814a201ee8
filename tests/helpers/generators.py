"""Test array generators: dtypes, memory layouts and ill-conditioned distributions."""

import tempfile

import numpy as np

NATIVE_DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
SWAPPED_DTYPES = [np.dtype(t).newbyteorder().str for t in NATIVE_DTYPES[3:]]
DTYPES = NATIVE_DTYPES + SWAPPED_DTYPES


def make_values(rng, shape, dtype):
    """Return random values. Integers span their range, so subtraction in `dtype` would wrap."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        return (rng.standard_normal(shape) * 1000).astype(dtype)
    native = dtype.newbyteorder("=")
    info = np.iinfo(native)
    return rng.integers(info.min, info.max, shape, native.type, endpoint=True).astype(dtype)


def _make_read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def _make_unaligned(x):
    view = np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, np.uint8), offset=1)
    view[...] = x
    return view


def _make_strided(x):
    fill_value = np.nan if x.dtype.kind == "f" else 1
    parent = np.full([3 * n + 1 for n in x.shape], fill_value, x.dtype)
    view = parent[(slice(1, None, 3),) * x.ndim]
    view[...] = x
    return view


def _make_subarray(x):
    return np.pad(x, 1, constant_values=np.nan if x.dtype.kind == "f" else 1)[
        (slice(1, -1),) * x.ndim
    ]


def _make_record_field(x):
    """Return a view whose strides are not a multiple of the item size."""
    records = np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


def _make_memmap(x):
    with tempfile.TemporaryFile() as file:
        file.write(x.tobytes())
        file.flush()
        return np.memmap(file, x.dtype, "r", shape=x.shape)


LAYOUTS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "read_only": _make_read_only,
    "unaligned": _make_unaligned,
    "strided": _make_strided,
    "subarray": _make_subarray,
    "record_field": _make_record_field,
    "negative_strides": lambda x: np.flip(np.flip(x).copy()),
    "negative_rows": lambda x: x[::-1].copy()[::-1],
    "memmap": _make_memmap,
    "masked": lambda x: np.ma.array(x, mask=np.zeros(x.shape, bool)),
}


def _make_clusters(rng, n, d):
    centers = rng.uniform(-1e6, 1e6, (5, d))
    return centers[rng.integers(5, size=n)] + 1e-3 * rng.standard_normal((n, d))


def _make_near_duplicates(rng, n, d):
    x = rng.standard_normal((max(1, n // 8), d))[rng.integers(max(1, n // 8), size=n)]
    return x * (1 + 10.0 ** rng.integers(-16, 0, (n, 1)) * rng.standard_normal((n, d)))


def _make_outliers(rng, n, d):
    x = rng.standard_normal((n, d))
    x[::97] *= 1e9
    x[n // 2, -1] = -1e15
    return x


DISTRIBUTIONS = {
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "timestamps": lambda rng, n, d: 1.7e9 + 10 * rng.random((n, d)),
    "clusters": _make_clusters,
    "near_duplicates": _make_near_duplicates,
    "duplicates": lambda rng, n, d: rng.random((7, d))[rng.integers(7, size=n)],
    "outliers": _make_outliers,
    "lattice": lambda rng, n, d: rng.integers(0, 4, (n, d)).astype(np.float64),
    "sorted": lambda rng, n, d: np.sort(rng.standard_normal((n, d)), axis=0),
    "column_scales": lambda rng, n, d: rng.random((n, d)) * 10.0 ** rng.integers(-9, 10, d),
    "row_scales": lambda rng, n, d: rng.random((n, d)) * 10.0 ** rng.integers(-9, 10, (n, 1)),
}


def make_sample_pair(rng, distribution, n, m, d):
    """Split one sample into (n, d) and (m, d) arrays that share clusters and duplicates."""
    x = DISTRIBUTIONS[distribution](rng, n + m, d)
    is_second = np.zeros(n + m, bool)
    is_second[rng.choice(n + m, m, replace=False)] = True
    return x[~is_second], x[is_second]


def make_weights(rng, d):
    return rng.uniform(0.1, 5, d)


def insert_nans(rng, x, fraction=0.2):
    return np.where(rng.random(x.shape) < fraction, np.nan, x)


def make_blobs(rng, n, d, k, cluster_std=1.0):
    """Return (n, d) rows in k Gaussian clusters, and the cluster label of each row."""
    labels = np.arange(n) % k
    return rng.uniform(-3, 3, (k, d))[labels] + cluster_std * rng.standard_normal((n, d)), labels
