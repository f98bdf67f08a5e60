# Arithmetic on vectors. Cython takes `vec` for a scalar and passes + - * / through to C.

from libc.math cimport INFINITY, M_LN2, M_LOG2E, M_PI, M_SQRT1_2, NAN, exp, log, sqrt
from libc.stdint cimport int64_t, uint32_t, uint64_t

cdef extern from "vector.h" nogil:
    ctypedef float real
    ctypedef float vec
    ctypedef unsigned int ivec
    ctypedef unsigned int words
    enum:
        REAL_BITS, MANTISSA_BITS, LANES, WIDTH, TILE, BLOCK, DEPTH, LOG2_LANES, EXP2_TERMS
        HAS_SHORTS
    const real EPSILON, TINY
    const real* EXP2_SERIES

    vec splat(real x)
    vec load(const real* values)
    vec load_first(const real* values, int count)
    vec zip(vec a, vec b, int half)
    ivec as_bits(vec v)
    vec as_real(ivec v)
    vec vmax(vec a, vec b)  # b where either is NaN
    vec vmin(vec a, vec b)
    vec if_less(vec a, vec b, vec yes, vec no)
    vec if_equal(vec a, vec b, vec yes, vec no)
    uint64_t lanes_less(vec a, vec b)
    real lane_sum(vec v)
    words short_squares(words x, uint32_t means, uint32_t scales)
    vec from_words(const words* values, int which)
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


cdef inline void exp_in_step(vec* x, int count, vec cutoff) noexcept nogil:
    """Replace a few vectors x <= 0 by exp(x) = 2^n 2^r, in step so that latencies overlap.

    Underflow, NaN and x below the cutoff give 0.
    """
    cdef vec rounded[2 * WIDTH]
    cdef vec r[2 * WIDTH]
    cdef vec series[2 * WIDTH]
    cdef vec rounder = splat(1.5 * (<uint64_t> 1 << MANTISSA_BITS))
    cdef int v, term
    cutoff = vmax(cutoff, splat(-86 if REAL_BITS == 32 else -707))
    for v in range(count):
        rounded[v] = x[v] * splat(M_LOG2E) + rounder
        r[v] = x[v] * splat(M_LOG2E) - (rounded[v] - rounder)
        series[v] = splat(EXP2_SERIES[0])
    for term in range(1, EXP2_TERMS):
        for v in range(count):
            series[v] = series[v] * r[v] + splat(EXP2_SERIES[term])
    for v in range(count):
        series[v] = as_real(as_bits(series[v]) + (as_bits(rounded[v]) << MANTISSA_BITS))
        x[v] = if_less(cutoff, x[v], series[v], splat(0))


cdef inline vec vexp(vec x) noexcept nogil:
    exp_in_step(&x, 1, splat(-INFINITY))
    return x


cdef inline void exp_below(
    vec* scores, int n_rows, const vec* top, vec cutoff, vec* total
) noexcept nogil:
    """Replace one or two rows of scores by exp(score - top), and add that to the total."""
    cdef vec x[2 * WIDTH]
    cdef int i
    for i in range(n_rows * WIDTH):
        x[i] = scores[i] - top[i % WIDTH]
    exp_in_step(x, n_rows * WIDTH, cutoff)
    for i in range(n_rows * WIDTH):
        scores[i] = x[i]
        total[i % WIDTH] += x[i]


cdef inline void exp_rows_below(
    vec* scores, index n_rows, const vec* top, vec cutoff, vec* total
) noexcept nogil:
    cdef index k, together = BLOCK // 2
    for k in range(n_rows // together):
        exp_below(scores + k * together * WIDTH, together, top, cutoff, total)
    if n_rows % together:
        exp_below(scores + (n_rows - 1) * WIDTH, 1, top, cutoff, total)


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
