/* Vector primitives. Each build picks one precision (REAL_BITS) and one instruction set. */
#ifndef FASTEM_VECTOR_H
#define FASTEM_VECTOR_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#if REAL_BITS == 32
typedef float real;
typedef uint32_t real_bits;
#define TYPED(name) name##_ps
#define TYPED_MASK(name) name##_ps_mask
#define REAL(name) FLT_##name
#else
typedef double real;
typedef uint64_t real_bits;
#define TYPED(name) name##_pd
#define TYPED_MASK(name) name##_pd_mask
#define REAL(name) DBL_##name
#endif

/* BLOCK rows by WIDTH vectors of accumulators must fit in the registers. */
#if defined(__AVX512F__)
#define X86(name) TYPED(_mm512_##name)
enum { VECTOR_BYTES = 64, BLOCK = 4 };
#elif defined(__AVX2__)
#define X86(name) TYPED(_mm256_##name)
enum { VECTOR_BYTES = 32, BLOCK = 2 };
#elif defined(__SSE2__)
#define X86(name) TYPED(_mm_##name)
enum { VECTOR_BYTES = 16, BLOCK = 2 };
#else
enum { VECTOR_BYTES = 16, BLOCK = 4 };
#endif

enum { LANES = VECTOR_BYTES / sizeof(real), WIDTH = 4, TILE = WIDTH * LANES };
enum { DEPTH = LANES < 8 ? LANES : 8 }; /* rows of a block that is one vector wide */
enum { MANTISSA_BITS = REAL(MANT_DIG) - 1 };
#define EPSILON REAL(EPSILON)
#define TINY REAL(MIN)

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits ivec __attribute__((vector_size(VECTOR_BYTES)));

#define PRIMITIVE static inline __attribute__((always_inline))
#define EACH_LANE for (int i = 0; i < LANES; i++)

PRIMITIVE vec splat(real x) { return x - (vec){0}; }
PRIMITIVE vec load(const real *p) { vec v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE ivec as_bits(vec v) { return (ivec)v; }
PRIMITIVE vec as_real(ivec v) { return (vec)v; }

#ifdef X86
#include <immintrin.h>
PRIMITIVE vec vmax(vec a, vec b) { return X86(max)(a, b); }
PRIMITIVE vec vmin(vec a, vec b) { return X86(min)(a, b); }
PRIMITIVE unsigned flush_subnormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
    return mode;
}
PRIMITIVE void restore_subnormals(unsigned mode) { _mm_setcsr(mode); }
#else
PRIMITIVE vec vmax(vec a, vec b) { EACH_LANE b[i] = a[i] > b[i] ? a[i] : b[i]; return b; }
PRIMITIVE vec vmin(vec a, vec b) { EACH_LANE b[i] = a[i] < b[i] ? a[i] : b[i]; return b; }
PRIMITIVE unsigned flush_subnormals(void) { return 0; }
PRIMITIVE void restore_subnormals(unsigned mode) { (void)mode; }
#endif

#ifdef __AVX512F__
#define COMPARE(a, b, relation) TYPED_MASK(_mm512_cmp)(a, b, relation)
PRIMITIVE vec if_less(vec a, vec b, vec yes, vec no) {
    return X86(mask_blend)(COMPARE(a, b, _CMP_LT_OQ), no, yes);
}
PRIMITIVE vec if_equal(vec a, vec b, vec yes, vec no) {
    return X86(mask_blend)(COMPARE(a, b, _CMP_EQ_OQ), no, yes);
}
PRIMITIVE uint64_t lanes_less(vec a, vec b) { return COMPARE(a, b, _CMP_LT_OQ); }
PRIMITIVE real lane_sum(vec v) { return X86(reduce_add)(v); }
PRIMITIVE vec load_first(const real *p, int n) { return X86(maskz_loadu)((1u << n) - 1, p); }
#else
PRIMITIVE vec blend(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}
PRIMITIVE vec if_less(vec a, vec b, vec yes, vec no) { return blend((ivec)(a < b), yes, no); }
PRIMITIVE vec if_equal(vec a, vec b, vec yes, vec no) { return blend((ivec)(a == b), yes, no); }
PRIMITIVE uint64_t lanes_less(vec a, vec b) {
#ifdef X86
    return X86(movemask)((vec)(a < b));
#else
    uint64_t lanes = 0;
    EACH_LANE lanes |= (uint64_t)(a[i] < b[i]) << i;
    return lanes;
#endif
}
PRIMITIVE real lane_sum(vec v) { real sum = 0; EACH_LANE sum += v[i]; return sum; }
PRIMITIVE vec load_first(const real *p, int n) {
    vec v = {0};
#ifdef __AVX2__
    EACH_LANE v[i] = i;
    v = X86(maskload)(p, (__m256i)(v < splat(n)));
#else
    EACH_LANE if (i < n) v[i] = p[i];
#endif
    return v;
}
#endif

#endif
