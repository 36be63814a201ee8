import zlib
from pathlib import Path

import numpy as np
import pytest

import weuclid as we
from weuclid._kernels import loader

pytest.register_assert_rewrite("tests.helpers")


@pytest.fixture(params=loader.get_supported_variants())
def simd(request):
    """Run the test once on each instruction set that this CPU supports."""
    previous = loader.active_variant
    loader.select_variant(request.param)
    yield request.param
    loader.select_variant(previous)


@pytest.fixture
def set_num_threads():
    """Yield set_num_threads, and restore the thread count after the test."""
    previous = we.get_num_threads()
    yield we.set_num_threads
    we.set_num_threads(previous)


@pytest.fixture
def rng(request):
    """A generator seeded by the name of the test function."""
    return np.random.default_rng(zlib.crc32(request.node.originalname.encode()))


@pytest.fixture(scope="session")
def data_dir():
    return Path(__file__).parent / "data"
