/* Replaces the compiler's header, so that the AVX-512 primitives run on SIMDe's emulation. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512.h>
#define __AVX512BW__ 1

/* SIMDe 0.8 lacks these. */
typedef simde__mmask8 __mmask8;
#define CONVERT(name, to, to_scalar, from, from_scalar, convert) \
    static inline to name(from a) { \
        from_scalar in[8]; \
        to_scalar out[8]; \
        to result; \
        simde_memcpy(in, &a, sizeof in); \
        for (int i = 0; i < 8; i++) out[i] = convert(in[i]); \
        simde_memcpy(&result, out, sizeof out); \
        return result; \
    }
#define ROUND_TO_INT32(x) _mm_cvtsd_si32(_mm_set_sd(x))
CONVERT(_mm512_cvtps_pd, __m512d, double, __m256, float, (double))
CONVERT(_mm512_cvtpd_ps, __m256, float, __m512d, double, (float))
CONVERT(_mm512_cvtepi32_pd, __m512d, double, __m256i, int32_t, (double))
CONVERT(_mm512_cvtpd_epi32, __m256i, int32_t, __m512d, double, ROUND_TO_INT32)

/* SIMDe's version also reads the elements that the mask excludes, which the CPU does not. */
#undef _mm512_maskz_loadu_pd
static inline __m512d _mm512_maskz_loadu_pd(__mmask8 mask, const double *p) {
    double values[8];
    for (int i = 0; i < 8; i++) values[i] = mask >> i & 1 ? p[i] : 0;
    return _mm512_loadu_pd(values);
}
