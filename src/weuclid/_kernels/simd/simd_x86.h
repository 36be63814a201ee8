#include <immintrin.h>

#if defined(__AVX512BW__)
#define SIMD_NAME "avx512"
#define VECTOR_BYTES 64
#define OP(name) _mm512_##name
#define WHOLE(name) _mm512_##name##_si512
typedef __m512d f64x;
typedef __m512 f32x;
typedef __m512i raw;
enum { TILE_ROWS = 8, TILE_VECTORS = 3 };
#elif defined(__AVX2__) && (defined(__FMA__) || defined(_MSC_VER))
#define SIMD_NAME "avx2"
#define VECTOR_BYTES 32
#define OP(name) _mm256_##name
#define WHOLE(name) _mm256_##name##_si256
typedef __m256d f64x;
typedef __m256 f32x;
typedef __m256i raw;
enum { TILE_ROWS = 4, TILE_VECTORS = 3 };
#else
#define SIMD_NAME "sse2"
#define VECTOR_BYTES 16
#define OP(name) _mm_##name
#define WHOLE(name) _mm_##name##_si128
typedef __m128d f64x;
typedef __m128 f32x;
typedef __m128i raw;
enum { TILE_ROWS = 4, TILE_VECTORS = 2 };
#endif

/* GCC copies accumulators on every step of a loop unless their lanes are typed as 32-bit. */
#ifdef _MSC_VER
typedef raw i32x;
#define I32(x) (x)
#define RAW(x) (x)
#else
typedef int32_t i32x __attribute__((vector_size(VECTOR_BYTES), may_alias));
#define I32(x) ((i32x)(x))
#define RAW(x) ((raw)(x))
#endif

#define prefetch(p) _mm_prefetch((const char *)(p), _MM_HINT_T0)

#define f64_splat OP(set1_pd)
#define f64_load OP(loadu_pd)
#define f64_store OP(storeu_pd)
#define f64_add OP(add_pd)
#define f64_sub OP(sub_pd)
#define f64_mul OP(mul_pd)
#define f64_div OP(div_pd)
#define f64_sqrt OP(sqrt_pd)
#define f64_min OP(min_pd)
#define f64_max OP(max_pd)
#define f32_splat OP(set1_ps)
#define f32_load OP(loadu_ps)
#define f32_store OP(storeu_ps)
#define f32_add OP(add_ps)
#define f32_sub OP(sub_ps)
#define f32_mul OP(mul_ps)
#define f32_sqrt OP(sqrt_ps)
#define i32_splat(x) I32(OP(set1_epi32)(x))
#define i32_load(p) I32(WHOLE(loadu)((const raw *)(p)))
#define i32_store(p, a) WHOLE(storeu)((raw *)(p), RAW(a))
#define i32_add(a, b) I32(OP(add_epi32)(RAW(a), RAW(b)))
#define i32_sub(a, b) I32(OP(sub_epi32)(RAW(a), RAW(b)))
#define i32_and(a, b) I32(WHOLE(and)(RAW(a), RAW(b)))
#define i32_or(a, b) I32(WHOLE(or)(RAW(a), RAW(b)))
#define i16_sub(a, b) I32(OP(sub_epi16)(RAW(a), RAW(b)))
#define i16_mul_high(a, b) I32(OP(mulhi_epi16)(RAW(a), RAW(b)))
#define i32_pair_products(a, b) I32(OP(madd_epi16)(RAW(a), RAW(b)))

#if VECTOR_BYTES > 16
#define f64_fma OP(fmadd_pd)
#define f32_fma OP(fmadd_ps)
#define i32_max(a, b) I32(OP(max_epi32)(RAW(a), RAW(b)))
#define i32_min(a, b) I32(OP(min_epi32)(RAW(a), RAW(b)))
#endif

PRIMITIVE __m128d gather_two(const double *p, ptrdiff_t step) {
    return _mm_loadh_pd(_mm_load_sd(p), p + step);
}

#if VECTOR_BYTES > 16
PRIMITIVE __m256d gather_four(const double *p, ptrdiff_t step) {
    __m256d low = _mm256_castpd128_pd256(gather_two(p, step));
    return _mm256_insertf128_pd(low, gather_two(p + 2 * step, step), 1);
}
#endif

#if VECTOR_BYTES == 64

#define f64_less(a, b) ((int)_mm512_cmp_pd_mask(a, b, _CMP_LT_OQ))
#define f32_less(a, b) ((int)_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ))
#define f64_where_present(a, x, y) _mm512_maskz_mov_pd(_mm512_cmp_pd_mask(x, y, _CMP_ORD_Q), a)
#define f64_load_i32(p) _mm512_cvtepi32_pd(_mm256_loadu_si256((const __m256i *)(p)))
#define f64_load_f32(p) _mm512_cvtps_pd(_mm256_loadu_ps(p))
#define i32_count_greater(count, a, b) I32(_mm512_mask_sub_epi32( \
    RAW(count), _mm512_cmpgt_epi32_mask(RAW(a), RAW(b)), RAW(count), _mm512_set1_epi32(-1)))
#define f64_store_f32(p, a) _mm256_storeu_ps(p, _mm512_cvtpd_ps(a))
#define i32_negative(a) ((int)_mm512_cmpgt_epi32_mask(_mm512_setzero_si512(), RAW(a)))
#define i32_if_greater(a, b, yes, no) \
    I32(_mm512_mask_mov_epi32(RAW(no), _mm512_cmpgt_epi32_mask(RAW(a), RAW(b)), RAW(yes)))
PRIMITIVE f64x f64_gather(const double *p, ptrdiff_t step) {
    f64x low = _mm512_castpd256_pd512(gather_four(p, step));
    return _mm512_insertf64x4(low, gather_four(p + 4 * step, step), 1);
}
#define f64_load_first(p, count) _mm512_maskz_loadu_pd((__mmask8)((1 << (count)) - 1), p)
PRIMITIVE void f64_transpose(f64x *v) {
    f64x a[8], b[8];
    for (int i = 0; i < 8; i += 2) {
        a[i] = _mm512_unpacklo_pd(v[i], v[i + 1]);
        a[i + 1] = _mm512_unpackhi_pd(v[i], v[i + 1]);
    }
    for (int i = 0; i < 4; i++) {
        int at = i + (i & 2);
        b[at] = _mm512_shuffle_f64x2(a[at], a[at + 2], 0x88);
        b[at + 2] = _mm512_shuffle_f64x2(a[at], a[at + 2], 0xDD);
    }
    for (int i = 0; i < 4; i++) {
        v[i] = _mm512_shuffle_f64x2(b[i], b[i + 4], 0x88);
        v[i + 4] = _mm512_shuffle_f64x2(b[i], b[i + 4], 0xDD);
    }
}
PRIMITIVE void f64_store_pairs(int32_t *p, f64x a, f64x b) {
    __m256i high = _mm256_slli_epi32(_mm512_cvtpd_epi32(b), 16);
    _mm256_storeu_si256((__m256i *)p, _mm256_blend_epi16(_mm512_cvtpd_epi32(a), high, 0xAA));
}

#elif VECTOR_BYTES == 32

#define f64_less(a, b) _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LT_OQ))
#define f32_less(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ))
#define f64_where_present(a, x, y) _mm256_and_pd(_mm256_cmp_pd(x, y, _CMP_ORD_Q), a)
#define f64_load_i32(p) _mm256_cvtepi32_pd(_mm_loadu_si128((const __m128i *)(p)))
#define f64_load_f32(p) _mm256_cvtps_pd(_mm_loadu_ps(p))
#define i32_count_greater(count, a, b) i32_sub(count, _mm256_cmpgt_epi32(RAW(a), RAW(b)))
#define f64_store_f32(p, a) _mm_storeu_ps(p, _mm256_cvtpd_ps(a))
#define f64_gather gather_four
#define i32_negative(a) _mm256_movemask_ps(_mm256_castsi256_ps(RAW(a)))
#define i32_if_greater(a, b, yes, no) \
    I32(_mm256_blendv_epi8(RAW(no), RAW(yes), _mm256_cmpgt_epi32(RAW(a), RAW(b))))
PRIMITIVE f64x f64_load_first(const double *p, ptrdiff_t count) {
    raw mask = _mm256_cmpgt_epi64(_mm256_set1_epi64x(count), _mm256_setr_epi64x(0, 1, 2, 3));
    return count == 4 ? f64_load(p) : _mm256_maskload_pd(p, mask);
}
PRIMITIVE void f64_transpose(f64x *v) {
    f64x a[4];
    for (int i = 0; i < 4; i += 2) {
        a[i] = _mm256_unpacklo_pd(v[i], v[i + 1]);
        a[i + 1] = _mm256_unpackhi_pd(v[i], v[i + 1]);
    }
    for (int i = 0; i < 2; i++) { /* on AMD, permute2f128 is slower than these together */
        f64x upper_half = _mm256_castpd128_pd256(_mm256_extractf128_pd(a[i], 1));
        v[i] = _mm256_insertf128_pd(a[i], _mm256_castpd256_pd128(a[i + 2]), 1);
        v[i + 2] = _mm256_blend_pd(upper_half, a[i + 2], 0xC);
    }
}
PRIMITIVE void f64_store_pairs(int32_t *p, f64x a, f64x b) {
    __m128i high = _mm_slli_epi32(_mm256_cvtpd_epi32(b), 16);
    _mm_storeu_si128((__m128i *)p, _mm_blend_epi16(_mm256_cvtpd_epi32(a), high, 0xAA));
}

#else

#define f64_fma(a, b, c) _mm_add_pd(_mm_mul_pd(a, b), c)
#define f32_fma(a, b, c) _mm_add_ps(_mm_mul_ps(a, b), c)
#define f64_less(a, b) _mm_movemask_pd(_mm_cmplt_pd(a, b))
#define f32_less(a, b) _mm_movemask_ps(_mm_cmplt_ps(a, b))
#define f64_where_present(a, x, y) _mm_and_pd(_mm_cmpord_pd(x, y), a)
#define f64_load_i32(p) _mm_cvtepi32_pd(_mm_loadl_epi64((const raw *)(p)))
#define f64_load_f32(p) _mm_cvtps_pd(_mm_castsi128_ps(_mm_loadl_epi64((const raw *)(p))))
#define i32_count_greater(count, a, b) i32_sub(count, _mm_cmpgt_epi32(RAW(a), RAW(b)))
#define f64_store_f32(p, a) _mm_storel_pi((__m64 *)(p), _mm_cvtpd_ps(a))
#define f64_gather gather_two
#define f64_load_first(p, count) ((count) == 2 ? f64_load(p) : _mm_load_sd(p))
#define i32_negative(a) _mm_movemask_ps(_mm_castsi128_ps(RAW(a)))
PRIMITIVE void f64_transpose(f64x *v) {
    f64x first = _mm_unpacklo_pd(v[0], v[1]);
    v[1] = _mm_unpackhi_pd(v[0], v[1]);
    v[0] = first;
}
PRIMITIVE i32x i32_if_greater(i32x a, i32x b, i32x yes, i32x no) {
    raw mask = _mm_cmpgt_epi32(RAW(a), RAW(b));
    return I32(_mm_or_si128(_mm_and_si128(mask, RAW(yes)), _mm_andnot_si128(mask, RAW(no))));
}
PRIMITIVE i32x i32_max(i32x a, i32x b) { return i32_if_greater(a, b, a, b); }
PRIMITIVE i32x i32_min(i32x a, i32x b) { return i32_if_greater(a, b, b, a); }
PRIMITIVE void f64_store_pairs(int32_t *p, f64x a, f64x b) {
    raw both = _mm_unpacklo_epi32(_mm_cvtpd_epi32(a), _mm_cvtpd_epi32(b));
    _mm_storel_epi64((raw *)p, _mm_packs_epi32(both, both));
}

#endif
