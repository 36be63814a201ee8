"""The layer contract also holds for compiled modules and stubs, which import-linter ignores."""

import re
import tomllib
from pathlib import Path

import pytest

PROJECT_DIRECTORY = Path(__file__).parents[2]
PACKAGE_DIRECTORY = PROJECT_DIRECTORY / "src" / "weuclid"
SOURCE_SUFFIXES = (".py", ".pyi", ".pyx", ".pxd", ".pxi")
IMPORT_PATTERN = re.compile(r"^\s*(?:from|c?import) +weuclid\.(\w+)", re.MULTILINE)


def read_layer_depths():
    """Map each top-level module to its index in the contract, where 0 is the highest layer."""
    config = tomllib.loads((PROJECT_DIRECTORY / "pyproject.toml").read_text(encoding="utf-8"))
    contracts = config["tool"]["importlinter"]["contracts"]
    (layers,) = [contract["layers"] for contract in contracts if contract["type"] == "layers"]
    return {name: depth for depth, layer in enumerate(layers) for name in layer.split(" | ")}


LAYER_DEPTHS = read_layer_depths()


def find_forbidden_imports(importer, source_code):
    """Return the imported top-level modules that are not in a layer below `importer`."""
    imported = set(IMPORT_PATTERN.findall(source_code)) - {importer}
    return {name for name in imported if LAYER_DEPTHS[name] <= LAYER_DEPTHS[importer]}


@pytest.mark.parametrize("module_name", LAYER_DEPTHS)
def test_module_imports_only_lower_layers(module_name):
    paths = [
        *PACKAGE_DIRECTORY.glob(f"{module_name}.*"),
        *PACKAGE_DIRECTORY.glob(f"{module_name}/**/*"),
    ]
    source_paths = [path for path in paths if path.suffix in SOURCE_SUFFIXES]
    assert source_paths
    for path in source_paths:
        assert not find_forbidden_imports(module_name, path.read_text(encoding="utf-8")), path


@pytest.mark.parametrize(
    ("importer", "statement", "expected"),
    [
        ("_runtime", "from weuclid._core.source cimport MatrixLayout", {"_core"}),
        ("_core", "cimport weuclid._input.arrow", {"_input"}),
        ("_dask", "    import weuclid._estimators", {"_estimators"}),
        ("_kernels", "from weuclid._core cimport source", set()),
    ],
)
def test_forbidden_imports_are_detected(importer, statement, expected):
    assert find_forbidden_imports(importer, statement) == expected


def test_every_compiled_module_has_a_stub():
    modules = {path.with_suffix("") for path in PACKAGE_DIRECTORY.rglob("*.pyx")}
    stubs = {path.with_suffix("") for path in PACKAGE_DIRECTORY.rglob("*.pyi")}
    assert modules
    assert modules <= stubs
