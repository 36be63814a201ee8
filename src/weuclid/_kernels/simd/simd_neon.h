#include <arm_neon.h>

#define SIMD_NAME "neon"
#define VECTOR_BYTES 16
typedef float64x2_t f64x;
typedef float32x4_t f32x;
typedef int32x4_t i32x;
enum { TILE_ROWS = 6, TILE_VECTORS = 3 };

#ifdef _MSC_VER
#include <intrin.h>
#define prefetch(p) __prefetch(p)
#else
#define prefetch(p) __builtin_prefetch(p)
#endif

#define f64_splat vdupq_n_f64
#define f64_load vld1q_f64
#define f64_store vst1q_f64
#define f64_add vaddq_f64
#define f64_sub vsubq_f64
#define f64_mul vmulq_f64
#define f64_div vdivq_f64
#define f64_sqrt vsqrtq_f64
#define f64_min vminq_f64
#define f64_max vmaxq_f64
#define f64_load_f32(p) vcvt_f64_f32(vld1_f32(p))
#define f64_fma(a, b, c) vfmaq_f64(c, a, b)
#define f64_load_i32(p) vcvtq_f64_s64(vmovl_s32(vld1_s32(p)))
#define f64_store_f32(p, a) vst1_f32(p, vcvt_f32_f64(a))
#define f32_splat vdupq_n_f32
#define f32_load vld1q_f32
#define f32_store vst1q_f32
#define f32_add vaddq_f32
#define f32_sub vsubq_f32
#define f32_mul vmulq_f32
#define f32_sqrt vsqrtq_f32
#define f32_fma(a, b, c) vfmaq_f32(c, a, b)
#define i32_splat vdupq_n_s32
#define i32_load vld1q_s32
#define i32_store vst1q_s32
#define i32_add vaddq_s32
#define i32_sub vsubq_s32
#define i32_and vandq_s32
#define i32_or vorrq_s32
#define i32_max vmaxq_s32
#define i32_min vminq_s32
#define i32_count_greater(count, a, b) vsubq_s32(count, vreinterpretq_s32_u32(vcgtq_s32(a, b)))
#define i32_if_greater(a, b, yes, no) vbslq_s32(vcgtq_s32(a, b), yes, no)

PRIMITIVE int lane_bits(uint32x4_t mask) {
    const uint32_t bits[4] = {1, 2, 4, 8};
    return (int)vaddvq_u32(vandq_u32(mask, vld1q_u32(bits)));
}
PRIMITIVE int f64_less(f64x a, f64x b) {
    return lane_bits(vcombine_u32(vmovn_u64(vcltq_f64(a, b)), vdup_n_u32(0)));
}
PRIMITIVE int f32_less(f32x a, f32x b) { return lane_bits(vcltq_f32(a, b)); }
PRIMITIVE int i32_negative(i32x a) { return lane_bits(vcltzq_s32(a)); }
PRIMITIVE f64x f64_where_present(f64x a, f64x x, f64x y) {
    uint64x2_t present = vandq_u64(vceqq_f64(x, x), vceqq_f64(y, y));
    return vreinterpretq_f64_u64(vandq_u64(present, vreinterpretq_u64_f64(a)));
}
PRIMITIVE f64x f64_gather(const double *p, ptrdiff_t step) {
    return vcombine_f64(vld1_f64(p), vld1_f64(p + step));
}
PRIMITIVE f64x f64_load_first(const double *p, ptrdiff_t count) {
    return count == 2 ? vld1q_f64(p) : vcombine_f64(vld1_f64(p), vdup_n_f64(0));
}
PRIMITIVE void f64_transpose(f64x *v) {
    f64x first = vzip1q_f64(v[0], v[1]);
    v[1] = vzip2q_f64(v[0], v[1]);
    v[0] = first;
}
PRIMITIVE void f64_store_pairs(int32_t *p, f64x a, f64x b) {
    vst1_s32(p, vsli_n_s32(vmovn_s64(vcvtnq_s64_f64(a)), vmovn_s64(vcvtnq_s64_f64(b)), 16));
}
PRIMITIVE i32x i16_sub(i32x a, i32x b) {
    return vreinterpretq_s32_s16(vsubq_s16(vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b)));
}
PRIMITIVE i32x i16_mul_high(i32x a, i32x b) {
    int16x8_t doubled = vqdmulhq_s16(vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b));
    return vreinterpretq_s32_s16(vshrq_n_s16(doubled, 1));
}
PRIMITIVE i32x i32_pair_products(i32x a, i32x b) {
    int16x8_t x = vreinterpretq_s16_s32(a), y = vreinterpretq_s16_s32(b);
    return vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}
