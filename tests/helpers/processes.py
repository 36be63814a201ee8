"""Subprocess execution and memory measurement."""

import inspect
import os
import subprocess
import sys
import textwrap
import tracemalloc

CONFIG_VARIABLES = ["WEUCLID_NUM_THREADS", "OMP_NUM_THREADS", "WEUCLID_SIMD"]
MEMORY_ALLOWANCE_BYTES = 64 * 2**20


def run_python_code(code, **environment):
    """Run `code` in a new interpreter and return its stdout split at whitespace."""
    env = {
        name: value for name, value in os.environ.items() if name not in CONFIG_VARIABLES
    } | environment
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def run_in_subprocess(scenario, *arguments, **environment):
    """Run a function of reliability/scenarios.py in a new interpreter and assert exit status 0."""
    command = [sys.executable, inspect.getfile(scenario), scenario.__name__, *arguments]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def measure_peak_memory(call):
    """Return the peak number of bytes that tracemalloc records during `call()`."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
