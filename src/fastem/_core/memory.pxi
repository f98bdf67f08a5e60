# Aligned memory, and the checks that keep kernels inside their arrays.

from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memset

import numpy as np


cdef class Memory:
    """Owns aligned blocks and frees them when it goes."""

    cdef void* newest  # each block starts with a pointer to the one before

    cdef void* take(self, index n_bytes) except NULL:
        """Return a block that is not zeroed, and has a spare vector's room after it."""
        cdef char* block = <char*> malloc(n_bytes + 192)
        if block == NULL:
            raise MemoryError(f"Cannot allocate {n_bytes / 1e9:.3g} GB of working memory.")
        (<void**> block)[0] = self.newest
        self.newest = block
        return block + 128 - <size_t> block % 64

    cdef real* reals(self, index count) except NULL:
        return <real*> memset(self.take(count * sizeof(real)), 0, count * sizeof(real))

    cdef real* converted(self, const double[::1] values, index count) except NULL:
        require(values.shape[0] == count, "parameter size")
        cdef real* out = <real*> self.take(count * sizeof(real))
        cdef index i
        for i in range(count):
            out[i] = <real> values[i]
        return out

    cdef real* logarithms(self, const double[::1] values, index count) except NULL:
        cdef real* out = self.converted(values, count)
        cdef index i
        for i in range(ceil_div(count, LANES)):  # a block has room for a last, partial vector
            (<vec*> out)[i] = vlog((<vec*> out)[i])
        for i in range(count):
            if values[i] < 2 * TINY:
                out[i] = <real> log(values[i])
        return out

    def __dealloc__(self):
        cdef void* block
        while self.newest != NULL:
            block = self.newest
            self.newest = (<void**> block)[0]
            free(block)


cdef int require(bint condition, str what) except -1:
    if not condition:
        raise ValueError(f"A kernel was given inconsistent arrays: {what}.")
    return 0


cdef int require_indices(const int64_t[::1] indices, index size) except -1:
    cdef index i
    cdef bint is_outside = False
    for i in range(indices.shape[0]):
        is_outside |= <uint64_t> indices[i] >= <uint64_t> size
    return require(not is_outside, "indices")


cdef inline vec* carve(vec** memory, index count) noexcept nogil:
    """Take `count` vectors off the front of `memory`."""
    memory[0] += count
    return memory[0] - count


cdef inline void fill(vec* vectors, index count, real value) noexcept nogil:
    cdef index i
    for i in range(count):
        vectors[i] = splat(value)


cdef inline void copy(vec* target, const vec* source, index count) noexcept nogil:
    """Unlike memcpy, this lets a small array stay in registers."""
    cdef index i
    for i in range(count):
        target[i] = source[i]


cdef inline void drain_lanes(vec* sums, double* totals, index count) noexcept nogil:
    """Move sums that are kept lane by lane into their float64 totals."""
    cdef index i
    sum_each(sums, count)
    for i in range(count):
        totals[i] += lanes(sums)[i]
    fill(sums, count, 0)


cdef inline void drain(real* sums, double* totals, index count) noexcept nogil:
    cdef index i
    for i in range(count):
        totals[i] += sums[i]
        sums[i] = 0
