"""Thread count and instruction set configuration."""

import os
import sys
from importlib.metadata import version

import numpy as np
import pytest

import weuclid as we
from tests.helpers.processes import run_python_code
from weuclid._kernels import loader
from weuclid._runtime.threads import count_available_cpus


def test_set_num_threads(set_num_threads):
    for count in [1, 3, np.int64(2)]:
        set_num_threads(count)
        assert we.get_num_threads() == count
    for count, error, message in [
        (0, ValueError, "at least 1"),
        (1.5, TypeError, "integer"),
        ("two", TypeError, "integer"),
    ]:
        with pytest.raises(error, match=message):
            set_num_threads(count)
    assert we.get_num_threads() == 2


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"WEUCLID_NUM_THREADS": "1"}, "1"),
        ({"OMP_NUM_THREADS": "1"}, "1"),
        ({"WEUCLID_NUM_THREADS": "3", "OMP_NUM_THREADS": "1"}, "3"),
    ],
    ids=["weuclid", "openmp", "weuclid_overrides_openmp"],
)
def test_thread_count_from_the_environment(environment, expected):
    assert run_python_code("import weuclid; print(weuclid.get_num_threads())", **environment) == [
        expected
    ]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_thread_count_follows_affinity():
    code = """
        import os
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        import weuclid
        print(weuclid.get_num_threads())
    """
    assert run_python_code(code) == ["1"]


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups exist only on Linux")
@pytest.mark.parametrize("cgroup_version", [1, 2])
@pytest.mark.parametrize(
    ("quotas", "expected"),
    [
        ({"slice/job": 200}, 2),
        ({"": 800, "slice": 250, "slice/job": 400}, 3),
        ({"": 50}, 1),  # a container, in which only its own cgroup is mounted
        ({"": None, "slice/job": None, "slice/sibling": 100}, 64),
        ({"slice": 12_800}, 64),
    ],
)
def test_cpu_count_is_the_minimum_quota_along_the_cgroup_path(
    tmp_path, monkeypatch, cgroup_version, quotas, expected
):
    files = {"proc/self/cgroup": "0::/slice/job\n"}
    if cgroup_version == 1:
        files["proc/self/cgroup"] = "5:cpuset:/slice/sibling\n4:cpu,cpuacct:/slice/job\n0::/\n"
    for path, quota in quotas.items():
        if cgroup_version == 1:
            files[f"sys/fs/cgroup/cpu/{path}/cpu.cfs_quota_us"] = f"{quota or -1}\n"
            files[f"sys/fs/cgroup/cpu/{path}/cpu.cfs_period_us"] = "100\n"
        else:
            files[f"sys/fs/cgroup/{path}/cpu.max"] = f"{quota or 'max'} 100\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert count_available_cpus(str(tmp_path)) == expected


@pytest.mark.parametrize("max_variant", ["baseline", "avx2", "avx512"])
def test_instruction_set_limit_from_the_environment(max_variant):
    code = (
        "from weuclid._kernels import loader; "
        "print(loader.active_variant, *loader.get_supported_variants())"
    )
    default, *supported = run_python_code(code)
    assert run_python_code(code, WEUCLID_SIMD=max_variant)[0] == (
        max_variant if max_variant in supported else default
    )


def test_show_config(simd, set_num_threads, capsys):
    set_num_threads(13)
    we.show_config()
    output = capsys.readouterr().out
    assert loader.active_variant == simd
    assert simd in output.lower()
    assert "13" in output
    assert we.__version__ in output


def test_version():
    assert we.__version__ == version("weuclid")


@pytest.mark.parametrize("imports", ["threadpoolctl, weuclid", "weuclid, threadpoolctl"])
def test_threadpoolctl(imports):
    pytest.importorskip("threadpoolctl")
    code = f"""
        import {imports}
        with threadpoolctl.threadpool_limits(1):
            print(weuclid.get_num_threads())
        print(weuclid.get_num_threads())
    """
    assert run_python_code(code, WEUCLID_NUM_THREADS="3") == ["1", "3"]


def test_joblib_workers():
    pytest.importorskip("joblib")
    code = """
        import joblib, numpy as np, weuclid as we

        def compute_result(X):
            return we.get_num_threads(), we.pdist(X)

        X = np.random.default_rng(0).random((600, 20))
        expected = we.pdist(X)
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            tasks = [joblib.delayed(compute_result)(X) for _ in range(2)]
            for count, result in joblib.Parallel(2)(tasks):
                print(count, np.array_equal(result, expected))
    """
    assert run_python_code(code) == ["1", "True"] * 2
