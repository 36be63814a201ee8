"""SciPy's and scikit-learn's installed tests, run with weuclid's functions and classes swapped in.

Run with -s to print the counts that docs/migration.md states.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PROJECT_DIRECTORY = Path(__file__).parents[2]
MIN_SKLEARN_PASS_RATE = 0.85
# The documented refusals of sparse input and of other metrics.
OUT_OF_SCOPE_ERROR = re.compile(r"X is sparse|\b(metric|p)=.* is not supported")
NON_EUCLIDEAN_TESTS = {"test_neighbors_minkowski_semimetric_algo_warn"}  # p=0.1, inside warns()

# Test function -> the documented difference that makes it fail.
SKLEARN_DIFFERENCES = {
    "test_k_and_radius_neighbors_duplicates": "radius results are always sorted",
    "test_k_and_radius_neighbors_train_is_not_query": "radius results are always sorted",
    "test_radius_neighbors_sort_results": "sort_results is accepted without return_distance",
    "test_neighbors_metrics": "algorithm='kd_tree' is accepted with every Euclidean metric",
    "test_auto_algorithm": "reads the private attribute _fit_method",
    "test_nearest_neighbors_validate_params": "the wording of an error message",
    "test_KNeighborsClassifier_raise_on_all_zero_weights": "the wording of an error message",
}
SCIPY_DIFFERENCES = {
    "test_euclideans": "the pair functions broadcast over leading axes",
    "test_sqeuclidean_dtypes": "the pair functions return float64 for float32 input",
}


def run_swapped_tests(library, module_name, directory, *arguments):
    """Return the error message, or None if it passed, of each test that called weuclid."""
    pytest.importorskip(library)
    report_path = directory / "report.json"
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider"]
    command += ["-p", "tests.compatibility.swap_plugin", f"--swap={library}"]
    command += [f"--swap-report={report_path}", "--pyargs", module_name, *arguments]
    paths = [str(PROJECT_DIRECTORY), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert result.returncode in (0, pytest.ExitCode.TESTS_FAILED), result.stdout + result.stderr
    return json.loads(report_path.read_text(encoding="utf-8"))


def get_function_name(test_name):
    return test_name.partition("[")[0]


def check_outcomes(outcomes, differences):
    """Assert that only the tests in `differences` failed, and return the number that passed."""
    failures = {name: error for name, error in outcomes.items() if error is not None}
    unexpected = [
        item for item in failures.items() if get_function_name(item[0]) not in differences
    ]
    assert unexpected == []
    passed_count = len(outcomes) - len(failures)
    print(f"{passed_count} of {len(outcomes)} passed")
    return passed_count


def test_sklearn_neighbor_tests(tmp_path):
    outcomes = run_swapped_tests("sklearn", "sklearn.neighbors.tests.test_neighbors", tmp_path)
    in_scope = {
        name: error
        for name, error in outcomes.items()
        if not OUT_OF_SCOPE_ERROR.search(error or "")
        and get_function_name(name) not in NON_EUCLIDEAN_TESTS
    }
    passed_count = check_outcomes(in_scope, SKLEARN_DIFFERENCES)
    assert passed_count >= max(100, MIN_SKLEARN_PASS_RATE * len(in_scope))


def test_scipy_distance_tests(tmp_path):
    module_name = "scipy.spatial.tests.test_distance"
    outcomes = run_swapped_tests("scipy", module_name, tmp_path, "-k", "eucl or minkowski")
    assert check_outcomes(outcomes, SCIPY_DIFFERENCES) >= 50
