# The shortlist of diagonal Gaussians. Their bounds are tight, so each frame has a list of its own.
#
# A frame's best score is first guessed from its best bound. If it turns out lower, the lists are
# drawn up again.

@cython.internal
cdef class DiagonalShortlist(Shortlist):
    cdef DiagonalGaussian gaussian
    cdef Screen screen

    cdef set_up(self, Gaussian gaussian, const real* log_weights):
        self.gaussian, self.log_weights, self.screen = gaussian, log_weights, Screen()
        self.screen.set_up(gaussian, log_weights)
        self.n_memory = gaussian.n_components

    cdef double score(self, MixtureWork* work) noexcept nogil:
        cdef index v, K = self.gaussian.n_components, D = self.gaussian.n_features
        cdef Share* shares = <Share*> work.lists
        cdef vec bars[WIDTH]
        cdef vec slack = splat(0.25 + D / 32.0)  # more than the best bound's usual excess
        cdef double cost = 0, frame_cost = (self.gaussian.n_row_vectors + 5.0) / (K * WIDTH * D)
        cdef uint64_t unsure = 1  # the frames whose bar may have been too high
        self.screen.bound(&work.tile, work.scores, work.top)
        while unsure:
            for v in range(WIDTH):
                bars[v] = work.top[v] + work.cutoff - slack
            cost += frame_cost * list_shares(work, K, bars, shares)
            if cost > 1:
                score_all(self.gaussian, self.log_weights, work)
                break
            self.gaussian.score_shares(&work.tile, shares, work.n_live, self.screen.constants,
                                       work.scores)
            find_live_top(work)
            unsure = 0
            for v in range(WIDTH):
                unsure |= lanes_less(work.top[v] + work.cutoff, bars[v]) << (v * LANES)
            unsure &= first_bits(work.tile.n_frames)
        return 16.0 / REAL_BITS + min(cost, 1.0)


cdef index list_shares(MixtureWork* work, index K, const vec* bars, Share* shares) noexcept nogil:
    """List the components that pass some frame's bar. Return how many scores do."""
    cdef vec bar[WIDTH]
    cdef const vec* scores = work.scores
    cdef const real* lifts = work.lifts
    cdef int* live = work.live
    cdef index k, n_live = 0, n_passed = 0
    cdef uint64_t passed, wanted = first_bits(work.tile.n_frames)
    copy(bar, bars, WIDTH)
    for k in range(K):
        passed = frames_passing(scores + k * WIDTH, lifts[k], bar) & wanted
        live[n_live], shares[n_live] = <int> k, Share(k, passed)
        n_live += passed != 0
        n_passed += count_bits(passed)
    work.n_live = n_live
    return n_passed


cdef inline void find_live_top(MixtureWork* work) noexcept nogil:
    cdef vec top[WIDTH]
    cdef index i, v
    fill(top, WIDTH, -INFINITY)
    for i in range(work.n_live):
        for v in range(WIDTH):
            top[v] = vmax(work.scores[work.live[i] * WIDTH + v], top[v])
    copy(work.top, top, WIDTH)
