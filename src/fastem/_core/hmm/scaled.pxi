# Forward-backward on scaled probabilities, with a dense transition matrix.
#
# Underflow would silently drop paths. So each step gives every state a little more mass than
# it can have lost, which makes the likelihood an upper bound. The result stands if that extra
# mass is sure to be negligible (no prediction came near it), or turns out to be (the backward
# pass finds its share of the likelihood). Otherwise the log-domain recursion takes over.

cdef enum:
    COUNT_STEPS = 16  # of the lattice stay in cache while transitions are counted


cdef inline real extra_mass(index n_states) noexcept nogil:
    return 16 * n_states * TINY


cdef inline bint surely_accurate(const Lattice* lattice) noexcept nogil:
    cdef index K = lattice.n_states
    return not lanes_less(lattice.least_mass, splat(sqrt(K * extra_mass(K) / EPSILON)))


cdef void advance_scaled(Lattice* lattice, Chain chain, index first) noexcept nogil:
    """Take one tile's steps. Leaves scaled emissions in the scores, and predictions in gamma."""
    if lattice.n_states == 2:  # few states stay in registers, if their number is a constant
        advance_states(lattice, chain, first, 2)
    elif lattice.n_states == 3:
        advance_states(lattice, chain, first, 3)
    elif lattice.n_states == 4:
        advance_states(lattice, chain, first, 4)
    else:
        advance_states(lattice, chain, first, lattice.n_states)


cdef inline void advance_states(Lattice* lattice, Chain chain, index first, index K) noexcept nogil:
    cdef vec* emitted = scores_at(lattice, first)
    cdef vec* alpha = emitted + K * WIDTH
    cdef vec* predicted = alpha + K * WIDTH
    cdef vec* norms = predicted + K * WIDTH
    cdef const vec* before = alpha_at(lattice, first - 1)
    cdef const real* matrix = chain.matrix
    cdef vec top[WIDTH]
    cdef vec totals[WIDTH]
    cdef vec mass, least, scale, least_mass = lattice.least_mass, extra = splat(extra_mass(K))
    cdef index k, t
    find_top(emitted, K, top)
    exp_rows_below(emitted, K, top, totals)
    for t in range(WIDTH):
        multiply(matrix, K, before, predicted + t)
        if first + t == 0:
            for k in range(K):
                predicted[k * WIDTH] += lattice.fresh * lattice.start[k]
        totals[t], least = splat(-0.0), splat(1)  # adding to -0 costs nothing
        for k in range(K):
            least = vmin(predicted[k * WIDTH + t], least)
            totals[t] += predicted[k * WIDTH + t] * emitted[k * WIDTH + t] + extra
        scale = norms[WIDTH + t] = splat(1) / totals[t]
        for k in range(K):
            mass = predicted[k * WIDTH + t] * emitted[k * WIDTH + t] + extra
            alpha[k * WIDTH + t] = mass * scale
        if first + t == 0:  # the start probabilities are exact, however small
            least = vmax(least, lattice.fresh)
        before, least_mass = alpha + t, vmin(vmin(least, totals[t]), least_mass)
    lattice.least_mass = least_mass
    mass = lattice.factors * tile_product(totals)
    if first + WIDTH < lattice.shortest and not lanes_less(mass, splat(TINY)):
        copy(norms, top, WIDTH)  # all four steps count, so their logarithm can wait
        lattice.factors = mass
        return
    for t in range(WIDTH):
        norms[t] = top[t] + vlog(totals[t])
        copy_where_last(lattice, K, first + t, alpha + t, lattice.edges + LAST)
    norms[0] += vlog(lattice.factors)
    lattice.factors = splat(1)


cdef void filter_scaled(Lattice* lattice) noexcept nogil:
    """Leave the filtered distributions, without the extra mass, in gamma."""
    cdef index k, t
    for t in range(lattice.n_steps):
        for k in range(lattice.n_states):
            gamma_at(lattice, t)[k * WIDTH] *= (
                scores_at(lattice, t)[k * WIDTH] * norms_at(lattice, t)[WIDTH]
            )


cdef bint smooth_scaled(Lattice* lattice, Chain chain) noexcept nogil:
    """Find gamma, leave gamma / prediction in the scores, and return whether they are accurate."""
    cdef vec beta[4 * WIDTH]
    if lattice.n_states == 2:
        return smooth_states(lattice, chain, beta, 2)
    if lattice.n_states == 3:
        return smooth_states(lattice, chain, beta, 3)
    if lattice.n_states == 4:
        return smooth_states(lattice, chain, beta, 4)
    return smooth_states(lattice, chain, lattice.edges + HANDED, lattice.n_states)


cdef inline bint smooth_states(Lattice* lattice, Chain chain, vec* beta, index K) noexcept nogil:
    cdef vec* closing = lattice.edges + CLOSING
    cdef vec* ratio
    cdef vec* gamma
    cdef vec scale, scaled_beta, total, exposure = splat(0)
    cdef index k, t
    clear_step(beta, K)
    for k in range(K):
        closing[k * WIDTH] /= lattice.edges[k * WIDTH + LAST]
    for t in range(lattice.n_steps - 1, -1, -1):
        copy_where_last(lattice, K, t, closing, beta)
        ratio = scores_at(lattice, t)
        gamma = ratio + 2 * K * WIDTH
        scale, total = gamma[(K + 1) * WIDTH], splat(0)
        for k in range(K):
            scaled_beta = beta[k * WIDTH] * scale
            total += scaled_beta
            ratio[k * WIDTH] *= scaled_beta
            gamma[k * WIDTH] *= ratio[k * WIDTH]
        exposure += total
        multiply(chain.transposed, K, ratio, beta)
    for k in range(K):
        lattice.edges[k * WIDTH + HANDED] = beta[k * WIDTH] * lattice.edges[k * WIDTH + ENTRY]
    cdef vec allowed = vmax(lattice.weights * splat(4 * EPSILON), splat(TINY))
    return count_bits(lanes_less(exposure * splat(extra_mass(K)), allowed)) == LANES


cdef inline void count_block(
    const Lattice* lattice, index first, index stop, index i, index j, int n_rows, int n_columns,
    vec* sums,
) noexcept nogil:
    cdef vec total[BLOCK][WIDTH]
    cdef const vec* alpha = alpha_at(lattice, first - 1) + i * WIDTH
    cdef const vec* ratio
    cdef index t, a, b, K = lattice.n_states
    for a in range(n_rows):
        for b in range(n_columns):
            total[a][b] = sums[(i + a) * K + j + b]
    for t in range(first, stop):
        ratio = scores_at(lattice, t) + j * WIDTH
        for a in range(n_rows):
            for b in range(n_columns):
                total[a][b] += alpha[a * WIDTH] * ratio[b * WIDTH]
        alpha = ratio + (K + i - j) * WIDTH
    for a in range(n_rows):
        for b in range(n_columns):
            sums[(i + a) * K + j + b] = total[a][b]


cdef inline void count_rows(
    const Lattice* lattice, index first, index stop, index i, int n_rows, vec* sums
) noexcept nogil:
    cdef index j, K = lattice.n_states
    for j in range(K // WIDTH):
        count_block(lattice, first, stop, i, j * WIDTH, n_rows, WIDTH, sums)
    for j in range(K - K % WIDTH, K):
        count_block(lattice, first, stop, i, j, n_rows, 1, sums)


cdef void count_scaled(
    const Lattice* lattice, Chain chain, vec* sums, double* counts
) noexcept nogil:
    """Add the expected transitions: the sum over t of alpha[t - 1, i] A[i, j] ratio[t, j]."""
    cdef index i, j, arc, first, stop = 0, K = lattice.n_states
    fill(sums, K * K, 0)
    while stop < lattice.n_steps:
        first, stop = stop, min(stop + COUNT_STEPS, lattice.n_steps)
        for i in range(K // BLOCK):
            count_rows(lattice, first, stop, i * BLOCK, BLOCK, sums)
        for i in range(K - K % BLOCK, K):
            count_rows(lattice, first, stop, i, 1, sums)
    for j in range(K):
        for arc in range(chain.first_arc[j], chain.first_arc[j + 1]):
            counts[arc] += chain.probabilities[arc] * lane_sum(sums[chain.sources[arc] * K + j])
