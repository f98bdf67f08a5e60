# Scoring only the Gaussians that can matter, exactly.
#
# Every component first gets a cheap upper bound on its weighted score. A bound that is negligible
# beside some finished score stays in place of the score, and gets the same posterior: none.

@cython.internal
cdef class Shortlist:
    cdef const real* log_weights
    cdef index n_memory  # vectors that it needs in `MixtureWork.lists`

    cdef set_up(self, Gaussian gaussian, const real* log_weights):
        pass

    cdef double score(self, MixtureWork* work) noexcept nogil:
        """Do what `score_all` does, for a tile without missing values. Return the relative cost."""


cdef inline uint64_t frames_passing(const vec* bounds, real lift, const vec* bars) noexcept nogil:
    """One bit for each frame on which a component may matter."""
    cdef uint64_t frames = 0
    cdef int v
    for v in range(WIDTH):
        frames |= lanes_less(bars[v], bounds[v] + splat(lift)) << (v * LANES)
    return frames


cdef Shortlist choose_shortlist(Emission emission, index n_frames):
    """Return one that might pay, or None."""
    cdef index K = emission.n_components, D = emission.n_features
    if n_frames < 256:
        return None
    if isinstance(emission, DiagonalGaussian) and HAS_SHORTS and D >= 8 and K * REAL_BITS >= 2048:
        return DiagonalShortlist()
    if isinstance(emission, FullGaussian) and D >= 16 and K >= 16 and K * D >= 768:
        return None if (<FullGaussian> emission).n_regressors else FullShortlist()
    return None
