"""Detects the vector instruction sets that both the CPU and the operating system support."""

from libc.stdint cimport uint32_t


cdef extern from "cpu.h":
    void read_cpuid(uint32_t leaf, uint32_t* registers)
    uint32_t read_xcr0()


cdef bint has_bits(uint32_t register, tuple bits):
    return all([register >> bit & 1 for bit in bits])


def get_supported_variants():
    """Return the names of the kernel variants that this CPU can run, slowest first."""
    cdef uint32_t max_leaves[4]
    cdef uint32_t basic[4]
    cdef uint32_t extended[4]
    read_cpuid(0, max_leaves)
    read_cpuid(1, basic)
    read_cpuid(7, extended)
    if max_leaves[0] < 7 or not has_bits(basic[2], (12, 27, 28)):  # FMA, OSXSAVE, AVX
        return ["baseline"]
    if not has_bits(read_xcr0(), (1, 2)) or not has_bits(extended[1], (5,)):  # YMM state, AVX2
        return ["baseline"]
    # ZMM state; AVX-512 F, DQ, CD, BW and VL, all of which MSVC may emit
    if not has_bits(read_xcr0(), (5, 6, 7)) or not has_bits(extended[1], (16, 17, 28, 30, 31)):
        return ["baseline", "avx2"]
    return ["baseline", "avx2", "avx512"]
