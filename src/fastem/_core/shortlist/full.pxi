# The shortlist of full Gaussians. The sum over the first features is the bound, and the others
# come in by stages, until a component can be pruned for every frame of a vector.

cdef struct Leaders:  # of one vector of frames
    int components[LANES]
    index n
    vec scores[LANES]


@cython.internal
cdef class FullShortlist(Shortlist):
    cdef FullGaussian gaussian
    cdef index n_bounded  # features in the first bound; the others make whole stages

    cdef set_up(self, Gaussian gaussian, const real* log_weights):
        cdef index D = gaussian.n_features
        self.gaussian, self.log_weights = gaussian, log_weights
        self.n_bounded, self.n_memory = D - 3 * D // (4 * STAGE) * STAGE, gaussian.n_components

    cdef double score(self, MixtureWork* work) noexcept nogil:
        cdef index i, v, n, first, K = self.gaussian.n_components, D = self.gaussian.n_features
        cdef int* chosen = <int*> work.lists
        cdef Leaders leaders
        cdef vec bar
        cdef index n_products = WIDTH * K * triangle(self.n_bounded)
        self.gaussian.score_up_to(&work.tile, work.scores, 0, K, self.n_bounded)
        add_and_find_top(work.scores, self.log_weights, K, WIDTH, work.top)
        for v in range(WIDTH):
            find_leaders(work.scores + v, K, work.top[v], &leaders)
            n_products += self.refine(work, v, leaders.components, leaders.n, self.n_bounded, D)
            bar = work.cutoff + set_aside(&leaders, work.scores + v)
            for i in range(K):
                chosen[i] = <int> i
            n, first = K, self.n_bounded
            while n and first < D:
                n = keep_above(work.scores + v, work.lifts, bar, chosen, n)
                n_products += self.refine(work, v, chosen, n, first, first + STAGE)
                first += STAGE
            for i in range(leaders.n):
                work.scores[leaders.components[i] * WIDTH + v] = leaders.scores[i]
        find_top(work.scores, K, work.top)
        list_live(work, 0, K)
        return 0.25 + <double> n_products / (WIDTH * K * triangle(D))  # with keeping the lists

    cdef index refine(
        self, MixtureWork* work, index v, const int* chosen, index n, index first, index stop
    ) noexcept nogil:
        """Take more features into one vector's bounds, and return how many products that took."""
        cdef index i, stage
        for i in range(n):
            for stage in range((stop - first) // STAGE):
                subtract_squared_rows(
                    work.tile.columns + v, self.gaussian.n_features,
                    self.gaussian.factor(chosen[i]), work.scores + chosen[i] * WIDTH + v,
                    first + stage * STAGE, STAGE, 1,
                )
        return n * (triangle(stop) - triangle(first))


cdef void find_leaders(const vec* scores, index K, vec top, Leaders* leaders) noexcept nogil:
    """List, once each, the components with the highest bound for some frame."""
    cdef vec best = splat(0)
    cdef index k
    for k in range(K):
        best = if_equal(scores[k * WIDTH], top, splat(k), best)
    leaders.n = 0
    while lanes_less(splat(-1), best):
        k = <index> lanes(&best)[lowest_bit(lanes_less(splat(-1), best))]
        best = if_equal(best, splat(k), splat(-1), best)
        leaders.components[leaders.n] = <int> k
        leaders.n += 1


cdef inline vec set_aside(Leaders* leaders, vec* scores) noexcept nogil:
    """Keep the finished scores off the list, and return their top."""
    cdef vec top = splat(-INFINITY)
    cdef index i, k
    for i in range(leaders.n):
        k = leaders.components[i]
        leaders.scores[i], scores[k * WIDTH] = scores[k * WIDTH], splat(-INFINITY)
        top = vmax(leaders.scores[i], top)
    return top


cdef index keep_above(
    const vec* scores, const real* lifts, vec bar, int* chosen, index n
) noexcept nogil:
    cdef index i, n_kept = 0
    cdef int k
    for i in range(n):
        k = chosen[i]
        chosen[n_kept] = k
        n_kept += lanes_less(bar, scores[k * WIDTH] + splat(lifts[k])) != 0
    return n_kept
