# cython: language_level=3, embedsignature=True
"""What this processor and the OpenMP runtime offer. Always compiled for the baseline."""

cdef extern from *:
    """
    #ifdef __x86_64__
    #include <cpuid.h>
    #define HAS_ALL(bits, wanted) (((bits) & (wanted)) == (wanted))

    /* Not __builtin_cpu_supports, whose runtime clang-cl does not link. */
    static int count_instruction_sets(void) {
        enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 };
        unsigned a, b, c = 0, d, saved;  /* saved: the registers that the system preserves */
        __get_cpuid(1, &a, &b, &c, &d);
        if (!HAS_ALL(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_POPCNT)) return 1;
        __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
        if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 1;
        if (!HAS_ALL(saved, YMM_STATE) || !HAS_ALL(b, bit_AVX2 | bit_BMI)) return 1;
        if (!HAS_ALL(saved, ZMM_STATE)) return 2;
        return HAS_ALL(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) ? 3 : 2;
    }
    #else
    #define count_instruction_sets() 1
    #endif

    #ifdef _OPENMP
    #include <omp.h>
    #else
    #define omp_get_max_threads() 1
    #define omp_set_num_threads(n)
    #endif

    #if defined(_LIBGOMP_OMP_LOCK_DEFINED) && __GNUC__ >= 9
    #define PAUSE_THREADS() omp_pause_resource_all(omp_pause_soft)
    #else
    #define PAUSE_THREADS()
    #endif
    """
    int count_instruction_sets()
    int omp_get_max_threads()
    void omp_set_num_threads(int n)
    void PAUSE_THREADS()


def instruction_sets():
    """Return the kernel variants that can run here, slowest first."""
    return ["baseline", "avx2", "avx512"][:count_instruction_sets()]


def max_threads():
    """Return OpenMP's current thread limit."""
    return omp_get_max_threads()


def exchange_max_threads(int limit):
    """Set OpenMP's thread limit for the calling thread, and return what it was."""
    cdef int former = omp_get_max_threads()
    omp_set_num_threads(limit)
    return former


def release_threads():
    """End libgomp's workers, which a forked child would wait for in vain."""
    PAUSE_THREADS()
