"""Translates every Cython module once, and compiles the kernels once per instruction set."""

import os
import re
import shutil
import sys
import sysconfig
from glob import glob
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

MSVC = sys.platform == "win32"
TARGET = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
X86_64 = TARGET.endswith(("x86_64", "amd64")) and "arm64" not in TARGET
# For .ci/full: build the baseline kernels alone, with these flags after all others.
CHECK_FLAGS = os.environ.get("WEUCLID_CHECK_FLAGS", "").split()

# No contraction: a fused multiply-add happens only where a kernel asks for one.
FLAGS = ["/fp:precise"] if MSVC else ["-g0", "-ffp-contract=off", "-fno-math-errno"]
# -O3 without the GCC passes that add a third to the build's time and gave no measurable speed.
VECTORIZED_FLAGS = [
    "-O3",
    "-fno-gcse-after-reload",
    "--param=early-inlining-insns=6",
    "--param=max-inline-insns-auto=10",
    "--param=vect-epilogues-nomask=0",
]
# The kernels pass constants to inline helpers to specialize their loops, so those must be inlined.
# Forcing that on Cython's own helpers too would only enlarge the argument handling.
INLINE = "__forceinline" if MSVC else "inline __attribute__((always_inline))"
KERNEL_HELPER = re.compile(r"^static CYTHON_INLINE (?=.*__pyx_f_7weuclid_8_kernels)", re.MULTILINE)

VARIANTS: dict[str, list[str]] = {"baseline": []}
if X86_64 and not CHECK_FLAGS:
    VARIANTS["avx2"] = ["/arch:AVX2"] if MSVC else ["-mavx2", "-mfma"]
    VARIANTS["avx512"] = ["/arch:AVX512"] if MSVC else ["-mavx512f", "-mavx512bw", "-mfma"]
else:
    FLAGS.append("-DWEUCLID_BASELINE_ONLY")

DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "binding": False,  # built-in functions are faster to compile, import and call
    "boundscheck": False,
    "cdivision": True,
    "freethreading_compatible": True,
    "initializedcheck": False,
    "optimize.use_switch": False,  # two vector constants may be equal
    "wraparound": False,
}
KERNELS = "weuclid._kernels.kernels"
SHARED_UTILITY = "weuclid._runtime.cython_shared"  # Cython generates it: memoryviews, compiled once
# These modules loop over whole arrays. The others mostly call Python, and compile faster at -O1.
VECTORIZED = {KERNELS, "weuclid._core.source", "weuclid._input.hash_table"}


def create_extension(name: str, source: str, flags: list[str]) -> Extension:
    return Extension(
        name,
        [source],
        include_dirs=[numpy.get_include(), "src/weuclid/_kernels/simd", "src/weuclid/_runtime"],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        depends=glob("src/weuclid/**/*.h", recursive=True),
        extra_compile_args=FLAGS + flags + CHECK_FLAGS,
        extra_link_args=CHECK_FLAGS,
    )


def get_optimization_flags(name: str) -> list[str]:
    if MSVC:
        return []
    return VECTORIZED_FLAGS if name in VECTORIZED else ["-O1"]


def create_variant(name: str, translated: Path) -> Extension:
    """Compile a copy of the kernels' C file, so that each variant has its own object file."""
    code, helper_count = KERNEL_HELPER.subn(f"static {INLINE} ", translated.read_text("utf-8"))
    if helper_count == 0:
        raise RuntimeError(f"KERNEL_HELPER matches no inline function in {translated}")
    source = translated.with_stem(name)
    source.write_text(code, "utf-8")
    shutil.copystat(translated, source)
    flags = [*VARIANTS[name], "-DCYTHON_INLINE=", f"-DPyInit_kernels=PyInit_{name}"]
    if not MSVC:
        flags.append("-Wno-unused-function")  # Cython's helpers, which are not declared inline
    return create_extension(
        f"weuclid._kernels.{name}", str(source), get_optimization_flags(KERNELS) + flags
    )


def create_extensions() -> list[Extension]:
    shared_source = SHARED_UTILITY.replace(".", "/") + ".c"
    modules = [
        create_extension(SHARED_UTILITY, shared_source, get_optimization_flags(SHARED_UTILITY))
    ]
    for path in sorted(Path("src").rglob("*.pyx")):
        name = ".".join(path.with_suffix("").parts[1:])
        modules.append(create_extension(name, path.as_posix(), get_optimization_flags(name)))
    translated = cythonize(
        modules,
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED_UTILITY,
        nthreads=os.cpu_count(),
    )
    (kernels,) = (module for module in translated if module.name == KERNELS)
    variants = [create_variant(name, Path(kernels.sources[0])) for name in VARIANTS]
    return variants + [module for module in translated if module is not kernels]


if __name__ == "__main__":
    setup(ext_modules=create_extensions(), options={"build_ext": {"parallel": os.cpu_count()}})
