# cython: language_level=3
"""What this processor and the OpenMP runtime offer. Always compiled for the baseline."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define SUPPORTS(feature) __builtin_cpu_supports(feature)
    #else
    #define SUPPORTS(feature) 0
    #endif
    #define HAS_AVX2 (SUPPORTS("avx2") && SUPPORTS("fma") && SUPPORTS("bmi"))
    #define HAS_AVX512 (SUPPORTS("avx512f") && SUPPORTS("avx512dq") && SUPPORTS("avx512vl"))

    #ifdef _OPENMP
    #include <omp.h>
    #else
    #define omp_get_max_threads() 1
    #endif

    #if defined(_LIBGOMP_OMP_LOCK_DEFINED) && __GNUC__ >= 9
    #define PAUSE_THREADS() omp_pause_resource_all(omp_pause_soft)
    #else
    #define PAUSE_THREADS()
    #endif
    """
    bint HAS_AVX2, HAS_AVX512
    int omp_get_max_threads()
    void PAUSE_THREADS()


def instruction_sets():
    """Return the kernel variants that can run here, slowest first."""
    return ["baseline"] + ["avx2"] * bool(HAS_AVX2) + ["avx512"] * bool(HAS_AVX2 and HAS_AVX512)


def max_threads():
    """Return OpenMP's current thread limit."""
    return omp_get_max_threads()


def release_threads():
    """End libgomp's workers, which a forked child would wait for in vain."""
    PAUSE_THREADS()
