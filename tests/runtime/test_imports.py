"""Optional dependencies are imported on demand."""

import pytest

import weuclid as we
from tests.helpers.processes import run_python_code


def test_array_calls_import_no_optional_package():
    code = """
        import sys
        import numpy as np, weuclid as we

        X = np.eye(4)
        we.euclidean(X[0], X[1]), we.cdist(X, X, w={0: 2}), we.pdist(X.tolist())
        we.distance_to(X, by=np.arange(4) % 2), we.nearest(X), we.within(X, radius=1)
        optional = "narwhals pandas polars pyarrow scipy sklearn dask tqdm".split()
        print(*[name for name in optional if name in sys.modules])
    """
    assert run_python_code(code) == []


@pytest.mark.parametrize(
    ("package", "statement", "message"),
    [
        ("sklearn", "we.KMeans()", "weuclid[sklearn]"),
        ("tqdm", "we.pdist([[0], [1]], progress=True)", "install"),
    ],
)
def test_missing_extra_error_names_the_package(package, statement, message):
    code = f"""
        import sys
        sys.modules["{package}"] = None
        import weuclid as we
        try:
            {statement}
        except ImportError as error:
            print(error)
    """
    assert message in " ".join(run_python_code(code))


def test_unknown_attribute_is_absent():
    assert not hasattr(we, "cosine")
