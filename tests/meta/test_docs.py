"""Every example in the README and the docs produces its documented output."""

import doctest
import inspect
import re
import runpy
import shutil
from pathlib import Path

import pytest

import weuclid as we

for module in ("dask", "pandas", "sklearn"):
    pytest.importorskip(module)
pytest.importorskip("matplotlib").use("agg")

PROJECT_DIRECTORY = Path(__file__).parents[2]
DOCTEST_FLAGS = doctest.NORMALIZE_WHITESPACE
REFERENCE = (PROJECT_DIRECTORY / "docs" / "reference.md").read_text("utf-8")
PAGES = [PROJECT_DIRECTORY / "README.md", *sorted((PROJECT_DIRECTORY / "docs").glob("*.md"))]


def assert_doctest_passes(text, name):
    example = doctest.DocTestParser().get_doctest(text, {}, name, name, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=DOCTEST_FLAGS).run(example)
    assert attempted > 0 and failed == 0


@pytest.mark.parametrize(
    "page", [page for page in PAGES if ">>>" in page.read_text("utf-8")], ids=lambda page: page.name
)
def test_page(page, data_dir, tmp_path, monkeypatch):
    shutil.copytree(data_dir, tmp_path / "tests" / "data")
    monkeypatch.chdir(tmp_path)
    assert_doctest_passes(page.read_text("utf-8"), page.name)


def test_quickstart(capsys):
    runpy.run_path(str(PROJECT_DIRECTORY / "docs" / "quickstart.py"))
    output = capsys.readouterr().out
    for expected in ("Dalton  7.211103", "3    Edgar 11.532563", "90.0", "instruction set: "):
        assert expected in output


def parse_parameters(text):
    """Return the parameters of a signature as the reference writes it, without annotations."""
    for name, parameters in re.findall(r"`([A-Z]+)` stands for `(.*?)`", REFERENCE):
        text = text.replace(name, parameters)
    return inspect.signature(eval(f"lambda {text}: None")).parameters


@pytest.mark.parametrize("name", [name for name in we.__all__ if name.islower()])
def test_reference_has_the_signature(name):
    text = re.search(rf"`{name}\((.*?)\)`", REFERENCE)[1]
    if name == "pdist":
        text = text.replace("...", re.search(r"`cdist\(.*?\*, (.*?)\)`", REFERENCE)[1])
    actual = inspect.signature(getattr(we, name)).parameters
    assert {key: (value.kind, value.default) for key, value in parse_parameters(text).items()} == {
        key: (value.kind, value.default) for key, value in actual.items()
    }


@pytest.mark.parametrize("name", [name for name in dir(we) if hasattr(getattr(we, name), "fit")])
def test_reference_has_the_estimator_parameters(name):
    text = re.search(rf"^\| [^|]*`{name}`[^|]*\| `(.*?)`", REFERENCE, re.MULTILINE)[1]
    documented = parse_parameters(text)
    actual = inspect.signature(getattr(we, name)).parameters
    for key, parameter in actual.items():
        if key in documented:
            assert documented[key] == parameter.replace(annotation=parameter.empty)
        else:
            assert f"`{key}`" in REFERENCE
    assert set(documented) <= set(actual)
