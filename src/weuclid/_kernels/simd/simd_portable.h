/* The primitives at any width, for other CPUs and to test a width that this CPU lacks. */
#include <math.h>
#include <string.h>

#define SIMD_NAME "portable"
#define VECTOR_BYTES WEUCLID_PORTABLE_BYTES
typedef double f64x __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef float f32x __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef int32_t i32x __attribute__((vector_size(VECTOR_BYTES), may_alias));
enum { TILE_ROWS = VECTOR_BYTES == 64 ? 8 : 4, TILE_VECTORS = 3 };

#define prefetch(p) __builtin_prefetch(p)

#define EACH(a) for (int i = 0; i < (int)(sizeof(a) / sizeof(a[0])); i++)
#define LANEWISE(type, value) { type r = {0}; EACH(r) r[i] = (value); return r; }
#define BITS(a, test) { int r = 0; EACH(a) r |= (test) << i; return r; }
#define HELPER static __attribute__((noinline, unused))

#define COMMON(name, scalar) \
    HELPER name##x name##_splat(scalar x) LANEWISE(name##x, x) \
    PRIMITIVE name##x name##_load(const scalar *p) { name##x r; memcpy(&r, p, sizeof r); return r; } \
    PRIMITIVE void name##_store(scalar *p, name##x a) { memcpy(p, &a, sizeof a); } \
    PRIMITIVE name##x name##_add(name##x a, name##x b) { return a + b; } \
    PRIMITIVE name##x name##_sub(name##x a, name##x b) { return a - b; }
#define FLOATING(name) \
    PRIMITIVE name##x name##_mul(name##x a, name##x b) { return a * b; } \
    PRIMITIVE name##x name##_fma(name##x a, name##x b, name##x c) { return a * b + c; } \
    HELPER name##x name##_sqrt(name##x a) LANEWISE(name##x, sqrt(a[i])) \
    HELPER int name##_less(name##x a, name##x b) BITS(a, a[i] < b[i])

COMMON(f64, double)
COMMON(f32, float)
COMMON(i32, int32_t)
FLOATING(f64)
FLOATING(f32)

#define f64_div(a, b) ((a) / (b))
#define i32_and(a, b) ((a) & (b))
#define i32_or(a, b) ((a) | (b))
#define i32_count_greater(count, a, b) ((count) - ((a) > (b)))
HELPER f64x f64_min(f64x a, f64x b) LANEWISE(f64x, a[i] < b[i] ? a[i] : b[i])
HELPER f64x f64_max(f64x a, f64x b) LANEWISE(f64x, a[i] > b[i] ? a[i] : b[i])
HELPER f64x f64_load_f32(const float *p) LANEWISE(f64x, p[i])
HELPER f64x f64_load_i32(const int32_t *p) LANEWISE(f64x, p[i])
HELPER f64x f64_gather(const double *p, ptrdiff_t step) LANEWISE(f64x, p[i * step])
HELPER f64x f64_load_first(const double *p, ptrdiff_t count) LANEWISE(f64x, i < count ? p[i] : 0)
HELPER void f64_transpose(f64x *v) {
    double elements[VECTOR_BYTES / 8][VECTOR_BYTES / 8];
    memcpy(elements, v, sizeof elements);
    EACH(elements) v[i] = f64_gather(&elements[0][0] + i, VECTOR_BYTES / 8);
}
HELPER f64x f64_where_present(f64x a, f64x x, f64x y) LANEWISE(f64x, isunordered(x[i], y[i]) ? 0 : a[i])
HELPER void f64_store_f32(float *p, f64x a) { EACH(a) p[i] = (float)a[i]; }
HELPER void f64_store_pairs(int32_t *p, f64x a, f64x b) {
    EACH(a) p[i] = (int32_t)(((uint32_t)lrint(a[i]) & 0xFFFF) | (uint32_t)lrint(b[i]) << 16);
}
HELPER int i32_negative(i32x a) BITS(a, a[i] < 0)
HELPER i32x i32_if_greater(i32x a, i32x b, i32x yes, i32x no) LANEWISE(i32x, a[i] > b[i] ? yes[i] : no[i])
PRIMITIVE i32x i32_max(i32x a, i32x b) { return i32_if_greater(a, b, a, b); }
PRIMITIVE i32x i32_min(i32x a, i32x b) { return i32_if_greater(a, b, b, a); }
#define HALVES(low, high) LANEWISE(i32x, (int32_t)(((uint32_t)(low) & 0xFFFF) | (uint32_t)(high) << 16))
HELPER i32x i16_sub(i32x a, i32x b) HALVES((int16_t)a[i] - (int16_t)b[i], (a[i] >> 16) - (b[i] >> 16))
HELPER i32x i16_mul_high(i32x a, i32x b)
    HALVES((int16_t)a[i] * (int16_t)b[i] >> 16, (a[i] >> 16) * (b[i] >> 16) >> 16)
HELPER i32x i32_pair_products(i32x a, i32x b)
    LANEWISE(i32x, (int16_t)a[i] * (int16_t)b[i] + (a[i] >> 16) * (b[i] >> 16))
