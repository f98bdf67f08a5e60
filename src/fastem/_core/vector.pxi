# Arithmetic on vectors. Cython takes `vec` for a scalar and passes + - * / through to C.

from libc.math cimport INFINITY, M_LN2, M_LOG2E, M_PI, M_SQRT1_2, NAN, exp, fabs, ldexp, log, sqrt
from libc.stdint cimport int64_t, uint32_t, uint64_t

cdef extern from "vector.h" nogil:
    ctypedef float real
    ctypedef float vec
    ctypedef unsigned int ivec
    ctypedef unsigned int words
    enum:
        REAL_BITS, MANTISSA_BITS, LANES, WIDTH, TILE, BLOCK, DEPTH, LOG2_LANES, HAS_SHORTS
        EXP2_TERMS, EXP2_STEPS, LEAST_EXPONENT
    const real EPSILON, TINY
    const real* EXP2_SERIES

    vec splat(real x)
    vec load(const real* values)
    vec load_first(const real* values, int count)
    vec in_register(vec v)
    vec zip(vec a, vec b, int half)
    ivec as_bits(vec v)
    vec as_real(ivec v)
    vec vmax(vec a, vec b)  # b where either is NaN
    vec vmin(vec a, vec b)
    vec if_less(vec a, vec b, vec yes, vec no)
    vec if_equal(vec a, vec b, vec yes, vec no)
    uint64_t lanes_less(vec a, vec b)
    real lane_sum(vec v)
    vec times_exp2(vec v, vec n, ivec steps)
    words short_squares(words x, uint32_t means, uint32_t scales)
    vec halved(const words* values, int which)
    unsigned flush_subnormals()
    void restore_subnormals(unsigned mode)
    void prefetch "__builtin_prefetch"(const void* address)
    int lowest_bit "__builtin_ctzll"(uint64_t bits)
    int count_bits "__builtin_popcountll"(uint64_t bits)

ctypedef Py_ssize_t index


cdef inline real* lanes(const vec* vectors) noexcept nogil:
    return <real*> vectors


cdef inline index ceil_div(index a, index b) noexcept nogil:
    return (a + b - 1) // b


cdef inline vec if_seen(vec x, vec yes, vec no) noexcept nogil:
    """Choose by whether x is observed, which is to say not NaN."""
    return if_equal(x, x, yes, no)


cdef inline vec lane_sums(const vec* vectors) noexcept nogil:
    """Return the sum of each of LANES vectors, in a lane of its own."""
    cdef vec sums[LANES]
    cdef int i, level, half
    for i in range(LANES):
        sums[i] = vectors[i]
    for level in range(LOG2_LANES):
        half = LANES >> (level + 1)
        for i in range(LANES // 2):
            if i < half:
                sums[i] = zip(sums[i], sums[half + i], 0) + zip(sums[i], sums[half + i], 1)
    return sums[0]


cdef void sum_each(vec* vectors, index count) noexcept nogil:
    """Leave the sum of each vector in the first `count` lanes of the array."""
    cdef index i
    for i in range(count // LANES):
        vectors[i] = lane_sums(vectors + i * LANES)
    for i in range(count - count % LANES, count):
        lanes(vectors)[i] = lane_sum(vectors[i])


cdef inline vec vsqrt(vec x) noexcept nogil:
    cdef int i
    for i in range(LANES):
        lanes(&x)[i] = <real> sqrt(lanes(&x)[i])
    return x


cdef inline vec exp_above(vec x, vec cutoff) noexcept nogil:
    """Return exp(x) for x <= 0, or 0 for NaN and up to a cutoff of at least LEAST_EXPONENT."""
    cdef vec rounder = splat(1.5 * (<uint64_t> 1 << MANTISSA_BITS) / EXP2_STEPS)
    cdef vec rounded = x * splat(M_LOG2E) + rounder
    cdef vec n = rounded - rounder
    cdef vec r = x * splat(M_LOG2E) - n
    cdef vec series = splat(EXP2_SERIES[0])
    cdef int term
    for term in range(1, EXP2_TERMS):
        series = series * r + splat(EXP2_SERIES[term])
    return if_less(cutoff, x, times_exp2(series, n, as_bits(rounded)), splat(0))


cdef inline vec vexp(vec x) noexcept nogil:
    return exp_above(x, splat(LEAST_EXPONENT))


cdef inline vec vlog(vec x) noexcept nogil:
    """log(x), as n log 2 + 2 artanh((m - 1) / (m + 1)) for x = 2^n m. Underflow gives -inf."""
    cdef ivec one = as_bits(splat(1))
    cdef ivec exponent = (as_bits(x) + (one - as_bits(splat(M_SQRT1_2)))) >> MANTISSA_BITS
    cdef vec m = as_real(as_bits(x) + one - (exponent << MANTISSA_BITS))
    cdef ivec counter = as_bits(splat(<uint64_t> 1 << MANTISSA_BITS))
    cdef vec n = as_real(counter + exponent) - as_real(counter + (one >> MANTISSA_BITS))
    cdef vec s = (m - splat(1)) / (m + splat(1))
    cdef vec series = splat(0)
    cdef int term
    for term in range(4 if REAL_BITS == 32 else 9, -1, -1):
        series = series * (s * s) + splat(2.0 / (2 * term + 1))
    return if_less(x, splat(TINY), splat(-INFINITY), n * splat(M_LN2) + s * series)
