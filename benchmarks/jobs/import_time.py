"""The time that an import adds to NumPy's, in a new interpreter."""

import subprocess
import sys

from ..harness.definitions import WEUCLID, BenchmarkCase, Implementation, Job

SCRIPT = """
import numpy, time
start = time.perf_counter()
import {module}
print(time.perf_counter() - start)
"""


def create_import_job() -> Job:
    def build_case() -> BenchmarkCase:
        return BenchmarkCase(
            _create_importer(WEUCLID, "weuclid"),
            lambda: [_create_importer("SciPy", "scipy.spatial.distance")],
        )

    return Job("import after NumPy", build_case)


def _create_importer(name: str, module: str) -> Implementation:
    command = [sys.executable, "-c", SCRIPT.format(module=module)]
    return Implementation(name, lambda: float(subprocess.check_output(command)), is_self_timed=True)
