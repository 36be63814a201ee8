/* CPUID and XGETBV; both read as zero in a build that has only the baseline kernels. */
#include <stdint.h>

#if defined(WEUCLID_BASELINE_ONLY)
static void read_cpuid(uint32_t leaf, uint32_t *r) { (void)leaf; r[0] = r[1] = r[2] = r[3] = 0; }
static uint32_t read_xcr0(void) { return 0; }
#elif defined(_MSC_VER)
#include <intrin.h>
static void read_cpuid(uint32_t leaf, uint32_t *r) { __cpuidex((int *)r, (int)leaf, 0); }
static uint32_t read_xcr0(void) { return (uint32_t)_xgetbv(0); }
#else
#include <cpuid.h>
static void read_cpuid(uint32_t leaf, uint32_t *r) { __cpuid_count(leaf, 0, r[0], r[1], r[2], r[3]); }
static uint32_t read_xcr0(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif
