# The vector primitives, and wrappers that let one loop serve both precisions.

cdef extern from "simd.h" nogil:
    const char* SIMD_NAME
    enum:
        LANES  # doubles per vector
        CODE_LANES  # floats or int32 per vector
        OCTET_VECTORS  # vectors per eight doubles
        TILE_ROWS  # a tile of sums stays in registers
        TILE_VECTORS
        TILE_SIZE
        CODE_VECTORS
        CODE_PANEL
        CODE_TILE_SIZE

    ctypedef struct f64x:
        pass
    ctypedef struct f32x:
        pass
    ctypedef struct i32x:
        pass

    void prefetch(const void* p)

    f64x f64_splat(double x)
    f64x f64_load(const double* p)
    f64x f64_load_first(const double* p, Py_ssize_t count)  # 1 to LANES values, then zeros
    f64x f64_gather(const double* p, Py_ssize_t step)
    void f64_store(double* p, f64x a)
    void f64_store_f32(float* p, f64x a)
    void f64_store_pairs(int32_t* p, f64x a, f64x b)  # rounds to int16; a is the low half
    void f64_transpose(f64x* square)  # LANES vectors, in place
    f64x f64_add(f64x a, f64x b)
    f64x f64_sub(f64x a, f64x b)
    f64x f64_mul(f64x a, f64x b)
    f64x f64_div(f64x a, f64x b)
    f64x f64_fma(f64x a, f64x b, f64x c)
    f64x f64_sqrt(f64x a)
    f64x f64_min(f64x a, f64x b)  # unspecified for NaN
    f64x f64_max(f64x a, f64x b)
    f64x f64_load_i32(const int32_t* p)
    f64x f64_load_f32(const float* p)
    f64x f64_where_present(f64x a, f64x x, f64x y)  # a, or 0 where x or y is NaN
    int f64_less(f64x a, f64x b)  # one bit per lane; clear for NaN

    f32x f32_splat(float x)
    f32x f32_load(const float* p)
    void f32_store(float* p, f32x a)
    f32x f32_add(f32x a, f32x b)
    f32x f32_sub(f32x a, f32x b)
    f32x f32_mul(f32x a, f32x b)
    f32x f32_fma(f32x a, f32x b, f32x c)
    f32x f32_sqrt(f32x a)
    int f32_less(f32x a, f32x b)

    i32x i32_splat(int32_t x)
    i32x i32_load(const int32_t* p)
    void i32_store(int32_t* p, i32x a)
    i32x i32_add(i32x a, i32x b)
    i32x i32_sub(i32x a, i32x b)
    i32x i32_and(i32x a, i32x b)
    i32x i32_or(i32x a, i32x b)
    i32x i32_max(i32x a, i32x b)
    i32x i32_min(i32x a, i32x b)
    i32x i32_if_greater(i32x a, i32x b, i32x yes, i32x no)
    i32x i32_count_greater(i32x count, i32x a, i32x b)  # count + 1 where a > b
    i32x i32_pair_products(i32x a, i32x b)  # each lane's two int16 products, summed
    i32x i16_sub(i32x a, i32x b)  # on both int16 halves of each lane
    i32x i16_mul_high(i32x a, i32x b)  # floor(a * b / 2**16), likewise; b is not negative
    int i32_negative(i32x a)  # one bit per lane


ctypedef fused vec:
    f64x
    f32x


cdef inline Py_ssize_t get_lane_count(const vec* _like) noexcept nogil:
    return LANES if vec is f64x else CODE_LANES


cdef inline vec splat(const vec* _like, double x) noexcept nogil:
    if vec is f64x:
        return f64_splat(x)
    else:
        return f32_splat(<float>x)


cdef inline vec splat_at(const vec* scalars, Py_ssize_t at) noexcept nogil:
    if vec is f64x:
        return f64_splat((<const double*>scalars)[at])
    else:
        return f32_splat((<const float*>scalars)[at])


cdef inline void store_at(vec* scalars, Py_ssize_t at, f64x values) noexcept nogil:
    if vec is f64x:
        f64_store(<double*>scalars + at, values)
    else:
        f64_store_f32(<float*>scalars + at, values)


cdef inline vec add(vec a, vec b) noexcept nogil:
    if vec is f64x:
        return f64_add(a, b)
    else:
        return f32_add(a, b)


cdef inline vec sub(vec a, vec b) noexcept nogil:
    if vec is f64x:
        return f64_sub(a, b)
    else:
        return f32_sub(a, b)


cdef inline vec mul(vec a, vec b) noexcept nogil:
    if vec is f64x:
        return f64_mul(a, b)
    else:
        return f32_mul(a, b)


cdef inline vec mul_add(vec a, vec b, vec c) noexcept nogil:
    if vec is f64x:
        return f64_fma(a, b, c)
    else:
        return f32_fma(a, b, c)


cdef inline vec vector_sqrt(vec a) noexcept nogil:
    if vec is f64x:
        return f64_sqrt(a)
    else:
        return f32_sqrt(a)


cdef inline uint64_t compare_less(vec a, vec b) noexcept nogil:
    if vec is f64x:
        return <unsigned>f64_less(a, b)
    else:
        return <unsigned>f32_less(a, b)
