"""Minimum versions of the table libraries."""

import tomllib
from pathlib import Path

import pytest

import weuclid as we
from weuclid._input import type_checks
from weuclid._input.versions import MIN_VERSIONS

COLUMNS = {"a": [0.0, 3.0], "b": [0.0, 4.0]}
TABLE_CONSTRUCTORS = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}


@pytest.fixture
def set_version(monkeypatch):
    """Return a function that changes a library's version and clears the cached checks."""
    from weuclid._input.tables import select_table_class

    def set_library_version(library, version):
        module = pytest.importorskip(library)
        monkeypatch.setattr(module, "__version__", version)
        select_table_class.cache_clear()
        type_checks.is_nullable_type.cache_clear()
        type_checks.is_pandas_series_type.cache_clear()
        return module

    return set_library_version


@pytest.mark.parametrize(
    ("library", "version", "minimum"),
    [("pandas", "2.1.4", "2.2"), ("polars", "1.9.0", "1.20"), ("pyarrow", "15.0.2", "16.0")],
)
def test_old_version_raises(set_version, library, version, minimum):
    table = getattr(set_version(library, version), TABLE_CONSTRUCTORS[library])(COLUMNS)
    message = f"requires {library} {minimum} or later, but {version} is installed"
    with pytest.raises(ImportError, match=message):
        we.pdist(table)
    with pytest.raises(ImportError, match=message):
        we.euclidean(table["a"], table["b"])
    assert we.pdist([[0, 0], [3, 4]]).tolist() == [5]


@pytest.mark.parametrize(
    ("library", "version"),
    [("pandas", "2.2.0rc0"), ("polars", "1.100.0"), ("pyarrow", "16.0.0.dev12+g0a1")],
)
def test_supported_version_is_accepted(set_version, library, version):
    table = getattr(set_version(library, version), TABLE_CONSTRUCTORS[library])(COLUMNS)
    assert we.pdist(table).tolist() == [5]


def test_the_test_extra_declares_the_minimum_versions():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for library, (major, minor) in MIN_VERSIONS.items():
        requirement = f"{library}>={major}.{minor}".removesuffix(".0")
        if library == "pandas":
            requirement += ".2"  # earlier patch releases do not install with NumPy 2
        assert requirement in project["optional-dependencies"]["test"]
