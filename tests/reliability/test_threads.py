"""Calls stay correct under concurrency, fork, interrupts and interpreter exit."""

import os
import platform
import sys

import pytest

from tests.helpers.processes import run_in_subprocess
from tests.reliability import scenarios


def test_concurrent_calls_from_16_threads():
    run_in_subprocess(scenarios.call_from_16_threads)


def test_estimators_shared_between_threads():
    pytest.importorskip("sklearn")
    run_in_subprocess(scenarios.query_shared_estimators)


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_a_call_completes_if_threads_cannot_start():
    run_in_subprocess(scenarios.run_with_thread_creation_failure)


@pytest.mark.skipif(scenarios.IS_ASAN_ENABLED, reason="AddressSanitizer enlarges stack frames")
def test_small_thread_stacks():
    run_in_subprocess(scenarios.run_with_small_stacks)


@pytest.mark.skipif(
    (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"), reason="sets MXCSR"
)
def test_float16_subnormals_are_read_while_the_cpu_flushes_denormals():
    run_in_subprocess(scenarios.run_with_denormals_flushed)


@pytest.mark.parametrize("cause", ["keyboard_interrupt", "error"])
def test_workers_stop_when_a_call_is_interrupted(cause):
    run_in_subprocess(scenarios.interrupt_call, cause)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.skipif(
    scenarios.IS_ASAN_ENABLED, reason="AddressSanitizer's allocator is not fork-safe"
)
def test_fork_during_a_call():
    run_in_subprocess(scenarios.fork_during_call)


@pytest.mark.parametrize("start_method", ["spawn", "loky"])
def test_worker_processes(start_method):
    if start_method == "loky":
        pytest.importorskip("joblib")
    run_in_subprocess(scenarios.run_in_worker_processes, start_method)


def test_exit_during_a_call():
    run_in_subprocess(scenarios.exit_during_call)
