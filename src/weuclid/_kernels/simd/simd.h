/* Vector primitives over f64x, f32x and i32x; simd.pxi says what each does. */
#include <stddef.h>
#include <stdint.h>

#ifdef _MSC_VER
#define PRIMITIVE static __forceinline
#else
#define PRIMITIVE static inline __attribute__((always_inline))
#endif

#if defined(WEUCLID_PORTABLE_BYTES)
#include "simd_portable.h"
#elif defined(__x86_64__) || defined(_M_X64)
#include "simd_x86.h"
#elif defined(__aarch64__) || defined(_M_ARM64)
#include "simd_neon.h"
#else
#define WEUCLID_PORTABLE_BYTES 16
#include "simd_portable.h"
#endif

enum {
    LANES = VECTOR_BYTES / 8,
    CODE_LANES = VECTOR_BYTES / 4,
    OCTET_VECTORS = 8 / LANES,
    TILE_SIZE = TILE_ROWS * TILE_VECTORS,
    CODE_VECTORS = 2,
    CODE_PANEL = CODE_VECTORS * CODE_LANES,
    CODE_TILE_SIZE = TILE_ROWS * CODE_VECTORS
};
