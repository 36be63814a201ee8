"""The names that the package lists, and the types that a type checker infers for their results."""

import subprocess
import sys
from pathlib import Path

import pytest

import weuclid as we
from tests.helpers.processes import run_python_code


def test_dir_lists_exactly_the_public_names():
    pytest.importorskip("sklearn")
    from weuclid import _estimators

    assert dir(we) == sorted([*we.__all__, *_estimators.__all__, "__version__", "metrics"])
    assert dir(we.metrics) == sorted(we.metrics.__all__)


def test_help_and_star_import_work_without_sklearn():
    code = """
        import pydoc, sys
        sys.modules["sklearn"] = sys.modules["scipy"] = None
        import weuclid
        from weuclid import *
        print("cdist" in pydoc.render_doc(weuclid), "KMeans" in dir(weuclid))
    """
    assert run_python_code(code) == ["True", "False"]


def test_mypy_infers_the_result_types(tmp_path):
    for module_name in ("mypy", "dask.dataframe", "polars"):
        pytest.importorskip(module_name)
    cases_path = Path(__file__).with_name("typing_cases.py")
    command = [sys.executable, "-m", "mypy", f"--cache-dir={tmp_path}", str(cases_path)]
    command += [f"--config-file={cases_path.with_suffix('.ini')}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
