# Scoring only the Gaussians that can matter, exactly.
#
# Every component first gets a cheap upper bound on its score. Once that is negligible beside
# some finished score, for every frame of a vector, the component is given up. Its bound stays in
# place of its score, and gets the same posterior: none.

cdef struct Leaders:  # of one vector of frames
    int components[LANES]
    index n
    vec scores[LANES]


cdef double score_shortlist(
    Gaussian gaussian, Tile* tile, const real* log_weights, vec cutoff, vec* scores, int* lists
) noexcept nogil:
    """Score a tile without gaps, and return what share of the whole work that took."""
    cdef index i, v, n, first, stop, K = gaussian.n_components, D = gaussian.n_features
    cdef Leaders leaders[WIDTH]
    cdef vec bars[WIDTH]
    cdef index lengths[WIDTH]
    cdef double work = WIDTH * K * gaussian.bound(tile, scores)
    find_leaders(scores, log_weights, K, leaders)
    for v in range(WIDTH):
        gaussian.refine(tile.columns + v, leaders[v].components, leaders[v].n, gaussian.n_bounded,
                        D, scores + v)
        bars[v] = cutoff + set_aside(leaders + v, log_weights, scores + v)
        work += leaders[v].n * gaussian.share(gaussian.n_bounded, D)
    list_above(scores, log_weights, K, bars, lists, lengths)
    for v in range(WIDTH):
        n, first = lengths[v], gaussian.n_bounded
        while n:
            stop = first + gaussian.stage
            gaussian.refine(tile.columns + v, lists + v * K, n, first, stop, scores + v)
            work += n * gaussian.share(first, stop)
            n = keep_above(scores + v, log_weights, bars[v], lists + v * K, n) if stop < D else 0
            first = stop
        for i in range(leaders[v].n):
            scores[leaders[v].components[i] * WIDTH + v] = leaders[v].scores[i]
    return work / (WIDTH * K)


cdef void find_leaders(
    const vec* scores, const real* log_weights, index K, Leaders* leaders
) noexcept nogil:
    """List, once each, the components with the highest weighted bound for some frame."""
    cdef vec top[WIDTH]
    cdef vec best[WIDTH]
    cdef vec score, unlisted
    cdef index k, v
    fill(top, WIDTH, -INFINITY)
    fill(best, WIDTH, 0)
    for k in range(K):
        for v in range(WIDTH):
            score = scores[k * WIDTH + v] + splat(log_weights[k])
            best[v], top[v] = if_less(top[v], score, splat(k), best[v]), vmax(score, top[v])
    for v in range(WIDTH):
        unlisted, leaders[v].n = best[v], 0
        while lanes_less(splat(-1), unlisted):
            k = <index> lanes(&unlisted)[lowest_bit(lanes_less(splat(-1), unlisted))]
            unlisted = if_equal(unlisted, splat(k), splat(-1), unlisted)
            leaders[v].components[leaders[v].n] = <int> k
            leaders[v].n += 1


cdef inline vec set_aside(Leaders* leaders, const real* log_weights, vec* scores) noexcept nogil:
    """Keep the finished scores off the lists, and return their weighted top."""
    cdef vec top = splat(-INFINITY)
    cdef index i, k
    for i in range(leaders.n):
        k = leaders.components[i]
        leaders.scores[i], scores[k * WIDTH] = scores[k * WIDTH], splat(-INFINITY)
        top = vmax(leaders.scores[i] + splat(log_weights[k]), top)
    return top


cdef inline bint passes(vec score, real log_weight, vec bar) noexcept nogil:
    return lanes_less(bar, score + splat(log_weight)) != 0


cdef void list_above(
    const vec* scores, const real* log_weights, index K, const vec* bars, int* lists,
    index* lengths,
) noexcept nogil:
    """List, for each vector of frames, the components that pass its bar."""
    cdef uint64_t passed[WIDTH]
    cdef uint64_t bits
    cdef index first, k, v
    memset(lengths, 0, WIDTH * sizeof(index))
    for first in range(0, K, 64):
        memset(passed, 0, sizeof(passed))
        for k in range(min(K, first + 64) - 1, first - 1, -1):
            for v in range(WIDTH):
                passed[v] = 2 * passed[v] + passes(scores[k * WIDTH + v], log_weights[k], bars[v])
        for v in range(WIDTH):
            bits = passed[v]
            while bits:
                lists[v * K + lengths[v]] = <int> first + lowest_bit(bits)
                lengths[v] += 1
                bits &= bits - 1


cdef index keep_above(
    const vec* scores, const real* log_weights, vec bar, int* chosen, index n
) noexcept nogil:
    cdef index i, n_kept = 0
    cdef int k
    for i in range(n):
        k = chosen[i]
        chosen[n_kept] = k
        n_kept += passes(scores[k * WIDTH], log_weights[k], bar)
    return n_kept
