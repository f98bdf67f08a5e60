# From a tile's scores to its posteriors, for the components that have any.

cdef struct MixtureWork:
    Tile tile
    vec* scores  # then the posteriors
    vec* ranks
    int* live    # the components with any posterior in this tile
    index n_live
    vec* lists   # a shortlist's memory
    double debt  # what the shortlist has cost beyond scoring all, in tiles
    index first  # frame of the tile
    vec top[WIDTH]  # each frame's highest score
    double log_likelihoods[LANES]
    vec factors  # of the likelihoods, whose logarithm is yet to be added
    vec log_densities[WIDTH]
    vec cutoff   # the log of the least posterior that matters, relative to the best
    const real* lifts  # how much lower that is for each component


cdef inline void score_all(
    Emission emission, const real* log_weights, MixtureWork* work
) noexcept nogil:
    """Find the weighted scores, each frame's highest, and the live components."""
    emission.score(&work.tile, work.scores)
    weigh_scores(work, 0, emission.n_components, log_weights)
    # If all were live a moment ago, they are taken to be so still.
    if work.n_live < emission.n_components or work.first % (8 * TILE) == 0:
        list_live(work, 0, emission.n_components)


cdef inline void weigh_scores(
    MixtureWork* work, index first, index stop, const real* log_weights
) noexcept nogil:
    cdef vec* scores = work.scores + first * WIDTH
    if work.tile.n_frames <= LANES:
        add_and_find_top(scores, log_weights + first, stop - first, 1, work.top)
    else:
        add_and_find_top(scores, log_weights + first, stop - first, WIDTH, work.top)


cdef inline void list_live(MixtureWork* work, index first, index stop) noexcept nogil:
    """List those of some components that pass the cutoff for some frame."""
    cdef vec top[WIDTH]
    cdef vec highest, cutoff = work.cutoff
    cdef const vec* scores = work.scores
    cdef int* live = work.live
    cdef index k, v, n_live = 0
    cdef bint is_wide = work.tile.n_frames > LANES
    copy(top, work.top, WIDTH)
    for k in range(first, stop):
        highest = vmax(scores[k * WIDTH] - top[0], splat(-INFINITY))
        for v in range(1, WIDTH if is_wide else 1):
            highest = vmax(scores[k * WIDTH + v] - top[v], highest)
        live[n_live] = <int> k
        n_live += lanes_less(cutoff, highest + splat(work.lifts[k])) != 0
    work.n_live = n_live


cdef inline void exponentiate(MixtureWork* work, vec* totals) noexcept nogil:
    """Replace the live scores by exp(score - top), and add those up."""
    cdef vec top[WIDTH]
    cdef vec total[WIDTH]
    cdef vec cutoff = work.cutoff
    cdef const real* lifts = work.lifts
    cdef vec* scores = work.scores
    cdef const int* live = work.live
    cdef index i, n_live = work.n_live
    copy(top, work.top, WIDTH)
    fill(total, WIDTH, 0)
    for i in range(n_live):
        exp_below(scores + live[i] * WIDTH, top, cutoff - splat(lifts[live[i]]), total)
    copy(totals, total, WIDTH)


cdef inline void scale_live(MixtureWork* work, const vec* factors) noexcept nogil:
    cdef vec factor[WIDTH]
    cdef vec* scores = work.scores
    cdef const int* live = work.live
    cdef index i, k, v, n_live = work.n_live
    copy(factor, factors, WIDTH)
    for i in range(n_live):
        k = live[i]
        for v in range(WIDTH):
            scores[k * WIDTH + v] *= factor[v]


cdef void keep_best(vec* scores, index K, index n, vec* ranks) noexcept nogil:
    """Rule out all but each frame's n highest scores."""
    cdef vec carried, held
    cdef index k, rank, v
    fill(ranks, n * WIDTH, -INFINITY)
    for k in range(K):
        for v in range(WIDTH):
            carried = scores[k * WIDTH + v]
            if lanes_less(ranks[v * n + n - 1], carried):
                for rank in range(v * n, v * n + n):
                    held = ranks[rank]
                    ranks[rank], carried = vmax(held, carried), vmin(held, carried)
    for k in range(K):
        for v in range(WIDTH):
            held = scores[k * WIDTH + v]
            scores[k * WIDTH + v] = if_less(held, ranks[v * n + n - 1], splat(-INFINITY), held)


cdef void write_choices(MixtureWork* work, index K, const vec* top, int64_t* out) noexcept nogil:
    cdef vec best[WIDTH]
    cdef index i, k, v
    fill(best, WIDTH, 0)
    for k in range(K - 1, -1, -1):
        for v in range(WIDTH):
            best[v] = if_equal(work.scores[k * WIDTH + v], top[v], splat(k), best[v])
    for i in range(work.tile.n_frames):
        out[i] = <int64_t> lanes(best)[i]


cdef void write_posteriors(MixtureWork* work, index K, real* out) noexcept nogil:
    cdef index i, frame
    for frame in range(work.tile.n_frames):
        for i in range(work.n_live):
            out[frame * K + work.live[i]] = lanes(work.scores)[work.live[i] * TILE + frame]
