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
#define X86_INT(name) _mm512_##name
enum { VECTOR_BYTES = 64, BLOCK = 4 };
#elif defined(__AVX2__)
#define X86(name) TYPED(_mm256_##name)
#define X86_INT(name) _mm256_##name
enum { VECTOR_BYTES = 32, BLOCK = 2 };
#elif defined(__SSE2__)
#define X86(name) TYPED(_mm_##name)
#define X86_INT(name) _mm_##name
enum { VECTOR_BYTES = 16, BLOCK = 2 };
#else
enum { VECTOR_BYTES = 16, BLOCK = 4 };
#endif

enum { LANES = VECTOR_BYTES / sizeof(real), WIDTH = 4, TILE = WIDTH * LANES };
enum { LOG2_LANES = LANES == 16 ? 4 : LANES == 8 ? 3 : LANES / 2 };
enum { DEPTH = LANES < 8 ? LANES : 8 }; /* rows of a block that is one vector wide */
enum { MANTISSA_BITS = REAL(MANT_DIG) - 1 };
#define EPSILON REAL(EPSILON)
#define TINY REAL(MIN)

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits ivec __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));

/* Register blocks take their sizes as constant arguments, so `cdef inline` has to mean it. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))

#define PRIMITIVE static CYTHON_INLINE
#define EACH_LANE _Pragma("GCC unroll 16") for (int i = 0; i < LANES; i++)

PRIMITIVE vec splat(real x) { return x - (vec){0}; }
PRIMITIVE vec load(const real *p) { vec v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE ivec as_bits(vec v) { return (ivec)v; }
PRIMITIVE vec as_real(ivec v) { return (vec)v; }

/* Interleave the first (half 0) or the second (half 1) halves of two vectors. */
PRIMITIVE vec zip(vec a, vec b, int half) {
#ifdef __clang__
    vec out;
    EACH_LANE out[i] = (i % 2 ? b : a)[(half * LANES + i) / 2];
    return out;
#else
    ivec order;
    EACH_LANE order[i] = (half * LANES + i) / 2 + i % 2 * LANES;
    return __builtin_shuffle(a, b, order);
#endif
}

/* 2^x = 2^n 2^r, where n is x rounded to a multiple of 1 / EXP2_STEPS. The series are Chebyshev
   fits of 2^r, highest power first. They are short if a table of 2^n fits in two registers. */
#ifdef __AVX512F__
enum { EXP2_STEPS = 2 * LANES };
static const real EXP2_SERIES[] = {
#if REAL_BITS == 32
    0.240227681, 0.693153956, 1,
#else
    0.00015403723980749256, 0.0013333781576784268, 0.009618129106919537, 0.0555041086566393,
    0.24022650695910075, 0.6931471805599457, 1,
#endif
};
#else
enum { EXP2_STEPS = 1 };
static const real EXP2_SERIES[] = {
#if REAL_BITS == 32
    0.00133813025, 0.00966636852, 0.0555038101, 0.24022349, 0.693147181, 1,
#else
    7.070977866508138e-09, 1.0205905413765595e-07, 1.3215451633221434e-06,
    1.5252672924850737e-05, 0.00015403530424776529, 0.0013333558200794592,
    0.009618129107618665, 0.05550410866465167, 0.24022650695910075, 0.6931471805599462, 1,
#endif
};
#endif
enum { LEAST_EXPONENT = REAL_BITS == 32 ? -86 : -707 }; /* below it, exp underflows */
enum { EXP2_TERMS = sizeof EXP2_SERIES / sizeof(real) };

/* One vector's worth of words as reals, halved so that they convert as signed numbers. */
PRIMITIVE vec halved(const words *values, int which) {
    words halves = values[which * 32 / REAL_BITS] >> 1;
    vec out;
    EACH_LANE out[i] = (int32_t)halves[which * LANES % (VECTOR_BYTES / 4) + i];
    return out;
}

#ifdef X86
#include <immintrin.h>
enum { HAS_SHORTS = 1 };
/* Add up the squares of (x - mean) * scale >> 16, over the two 16-bit halves of each word. */
PRIMITIVE words short_squares(words x, uint32_t means, uint32_t scales) {
    __auto_type z = X86_INT(set1_epi32)(means);
    z = X86_INT(mulhi_epi16)(X86_INT(sub_epi16)((__typeof__(z))x, z), X86_INT(set1_epi32)(scales));
    return (words)X86_INT(madd_epi16)(z, z);
}
/* The compiler would otherwise load a value again for each use, and wait for the loads. */
PRIMITIVE vec in_register(vec v) { __asm__("" : "+v"(v)); return v; }
PRIMITIVE vec vmax(vec a, vec b) { return X86(max)(a, b); }
PRIMITIVE vec vmin(vec a, vec b) { return X86(min)(a, b); }
PRIMITIVE unsigned flush_subnormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
    return mode;
}
PRIMITIVE void restore_subnormals(unsigned mode) { _mm_setcsr(mode); }
#else
enum { HAS_SHORTS = 0 };
PRIMITIVE words short_squares(words x, uint32_t means, uint32_t scales) { return (words){0}; }
PRIMITIVE vec in_register(vec v) { return v; }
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
/* Return v 2^n. The last bits of `steps` hold n * EXP2_STEPS. */
PRIMITIVE vec times_exp2(vec v, vec n, ivec steps) {
    vec low, high;
    EACH_LANE low[i] = exp2((double)i / EXP2_STEPS);
    EACH_LANE high[i] = exp2((double)i / EXP2_STEPS + 0.5);
    return X86(scalef)(v * X86(permutex2var)(low, (__m512i)steps, high), n);
}
#else
PRIMITIVE vec times_exp2(vec v, vec n, ivec steps) {
    return (vec)((ivec)v + (steps << MANTISSA_BITS));
}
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
