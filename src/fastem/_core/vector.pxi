# Arithmetic on vectors. Cython takes `vec` for a scalar and passes + - * / through to C.

from libc.math cimport INFINITY, M_LN2, M_LOG2E, M_PI, M_SQRT1_2, NAN, exp, log, sqrt
from libc.stdint cimport int64_t, uint64_t

cdef extern from "vector.h" nogil:
    ctypedef float real
    ctypedef float vec
    ctypedef unsigned int ivec
    enum:
        REAL_BITS, MANTISSA_BITS, LANES, WIDTH, TILE, BLOCK, DEPTH
    const real EPSILON, TINY

    vec splat(real x)
    vec load(const real* values)
    vec load_first(const real* values, int count)
    ivec as_bits(vec v)
    vec as_real(ivec v)
    vec vmax(vec a, vec b)  # b where either is NaN
    vec vmin(vec a, vec b)
    vec if_less(vec a, vec b, vec yes, vec no)
    vec if_equal(vec a, vec b, vec yes, vec no)
    uint64_t lanes_less(vec a, vec b)
    real lane_sum(vec v)
    unsigned flush_subnormals()
    void restore_subnormals(unsigned mode)
    int lowest_bit "__builtin_ctzll"(uint64_t bits)
    int count_bits "__builtin_popcountll"(uint64_t bits)

ctypedef Py_ssize_t index

N_LANES = LANES
DTYPE = "float32" if REAL_BITS == 32 else "float64"


cdef inline real* lanes(const vec* vectors) noexcept nogil:
    return <real*> vectors


cdef inline index ceil_div(index a, index b) noexcept nogil:
    return (a + b - 1) // b


cdef inline vec if_seen(vec x, vec yes, vec no) noexcept nogil:
    """Choose by whether x is observed, which is to say not NaN."""
    return if_equal(x, x, yes, no)


cdef inline vec vexp(vec x) noexcept nogil:
    return vexp_above(x, splat(-INFINITY))


cdef inline vec vexp_above(vec x, vec cutoff) noexcept nogil:
    """exp(x) for x <= 0, as 2^n exp(r). Underflow, NaN and x below the cutoff give 0."""
    cdef vec rounder = splat(1.5 * (<uint64_t> 1 << MANTISSA_BITS))
    cdef vec rounded = x * splat(M_LOG2E) + rounder
    cdef vec n = rounded - rounder
    # log 2 comes in two parts, and the first is short enough for an exact product.
    cdef vec r = x - n * splat(0.693359375) + n * splat(2.1219444005469058e-4)
    cdef int term, degree = 6 if REAL_BITS == 32 else 12
    cdef double coefficient = 1.0 / (720 if REAL_BITS == 32 else 479001600)  # 1 / degree!
    cdef vec series = splat(coefficient)
    for term in range(degree, 0, -1):
        coefficient *= term
        series = series * r + splat(coefficient)
    series = as_real(as_bits(series) + (as_bits(rounded) << MANTISSA_BITS))
    return if_less(vmax(cutoff, splat(-86 if REAL_BITS == 32 else -707)), x, series, splat(0))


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


cdef inline void multiply_rows(
    const real* matrix, index n, const vec* x, vec* out, index step, int n_rows
) noexcept nogil:
    cdef vec total[8]
    cdef index i, j
    for i in range(n_rows):
        total[i] = splat(0)
    for j in range(n):
        for i in range(n_rows):
            total[i] += splat(matrix[j * n + i]) * x[j * step]
    for i in range(n_rows):
        out[i * step] = total[i]


cdef inline void multiply(
    const real* matrix, index n, const vec* x, vec* out, index step
) noexcept nogil:
    """out = x @ matrix in every lane, for an n x n matrix. x and out advance by `step`."""
    cdef index i = 0
    while i + 8 <= n:
        multiply_rows(matrix + i, n, x, out + i * step, step, 8)
        i += 8
    while i + 2 <= n:
        multiply_rows(matrix + i, n, x, out + i * step, step, 2)
        i += 2
    if i < n:
        multiply_rows(matrix + i, n, x, out + i * step, step, 1)
