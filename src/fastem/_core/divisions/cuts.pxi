# Dividing a lump by a threshold on some value of its rows. Each way returns a rough gain in nats,
# or -inf if it finds no division, and leaves the division in the lump's `values`.

cdef enum:
    N_BINS = 64           # a quarter of a deviation wide, between which a cut may fall
    BIN_VECTORS = N_BINS >> LOG2_LANES
    POWER_ITERATIONS = 8  # an axis of twice the variance then leads by a factor of 256
    KURTOSIS_STEPS = 4


cdef double by_column(Lump* lump, index least) noexcept nogil:
    """Find clusters that differ in one column, whatever the others hold."""
    return best_cut(lump, lump.columns, lump.D, least, -INFINITY)


cdef double by_length(Lump* lump, double uniform) noexcept nogil:
    """Halve the longest axis, which finds clusters that differ a little in many columns."""
    cdef index _step
    cdef double variance = 0
    if lump.has_shape:
        variance = lump.longest
        copy(lump.values, lump.white, lump.m)
    else:
        project_on_row(lump, lump.columns, row_at(uniform, lump.n), lump.values)
        for _step in range(POWER_ITERATIONS):
            variance = sqrt(refine(lump, lump.columns, lump.values, False))
    cdef double by_noise = 1 + sqrt(lump.D / lump.total)
    cdef double excess = max(variance / (by_noise * by_noise), 1.0)
    return lump.total * (excess - 1 - log(excess)) / 2 + variance


cdef double by_direction(Lump* lump, index least) noexcept nogil:
    """Find clusters that lie side by side in any direction, from the axes and the kurtosis.

    The fourth moments give starts (Cardoso, 1989) for FastICA's steps (Hyvärinen and Oja, 1997).
    """
    cdef index end, v, _step, D = lump.D
    if not lump.has_shape or D == 1:
        return -INFINITY
    cdef double best = best_cut(lump, lump.white, D, least, -INFINITY)
    square_distances(lump.white, D, lump.m, -1, lump.trial)
    for v in range(lump.m):
        lump.trial[v] *= lump.weights[v]
    find_axes(lump, lump.white, lump.trial)
    for end in range(2):
        combine(lump, lump.white, lump.axes + end * (D - 1) * D, lump.trial)
        for _step in range(KURTOSIS_STEPS):
            refine(lump, lump.white, lump.trial, True)
        best = best_cut(lump, lump.trial, 1, least, best)
    return best


cdef double by_surprise(
    Lump* lump, const double* surprise, const int64_t* rows, index least
) noexcept nogil:
    """Part the rows of lowest density: a distant cluster, or a halo around a core.

    Without a model's `surprise`, the density is that of one Gaussian.
    """
    cdef index i, v
    cdef real* values = lanes(lump.trial)
    cdef real lowest = INFINITY, highest = -INFINITY
    if surprise == NULL:
        square_distances(lump.white, lump.D, lump.m, -1, lump.trial)
    for i in range(lump.n):
        values[i] = values[i] if surprise == NULL else <real> surprise[rows[i]]
        lowest, highest = min(lowest, values[i]), max(highest, values[i])
    for i in range(lump.n, lump.m * LANES):
        values[i] = lowest
    for v in range(lump.m):  # the cube root of a chi-square is nearly Gaussian
        lump.trial[v] = (lump.trial[v] - splat(lowest)) / splat(highest - lowest + TINY)
        lump.trial[v] = vexp(vlog(lump.trial[v]) * splat(1.0 / 3))
    standardise(lump, lump.trial)
    return best_cut(lump, lump.trial, 1, least, -INFINITY)


cdef double at_random(Lump* lump, double direction, double place) noexcept nogil:
    """Cut across the direction of one row, at the place of another."""
    if lump.D == 1:
        return -INFINITY
    project_on_row(lump, lump.white, row_at(direction, lump.n), lump.trial)
    cut_at(lump, lump.trial, lanes(lump.trial)[row_at(place, lump.n)])
    return 0


cdef inline void cut_at(Lump* lump, const vec* values, real threshold) noexcept nogil:
    cdef index v
    for v in range(lump.m):
        lump.values[v] = if_less(values[v], splat(threshold), splat(0), splat(1))


cdef double best_cut(
    Lump* lump, const vec* columns, index n_columns, index least, double best
) noexcept nogil:
    """Cut a standardised column where two Gaussians gain most, if that beats the best so far."""
    cdef vec gains[BIN_VECTORS]
    cdef double sums[N_BINS][4]
    cdef index b, j, column = -1, place = 0
    for j in range(n_columns):
        sum_below(lump, columns + j * lump.m, &sums[0][0])
        find_cut_gains(&sums[0][0], gains)
        for b in range(N_BINS - 1):
            if least <= sums[b][0] <= lump.n - least and lanes(gains)[b] > best:
                best, column, place = lanes(gains)[b], j, b + 1
    if column >= 0:
        cut_at(lump, columns + column * lump.m, <real> ((place - N_BINS / 2.0) / 4))
    return best


cdef inline void sum_below(Lump* lump, const vec* values, double* sums) noexcept nogil:
    """Add up the rows, weights, values and squares up to each bin, (N_BINS, 4)."""
    cdef const real* bins = lanes(lump.spare)
    cdef const real* weights = lanes(lump.weights)
    cdef double* own
    cdef double weight, value
    cdef index i, v
    for v in range(lump.m):
        lump.spare[v] = vmax(splat(4) * values[v] + splat(N_BINS / 2.0), splat(0))
        lump.spare[v] = vmin(lump.spare[v], splat(N_BINS - 1))
    memset(sums, 0, 4 * N_BINS * sizeof(double))
    for i in range(lump.n):
        own, weight, value = sums + 4 * <index> bins[i], weights[i], lanes(values)[i]
        own[0] += 1
        own[1] += weight
        own[2] += weight * value
        own[3] += weight * value * value
    for i in range(4, 4 * N_BINS):
        sums[i] += sums[i - 4]


cdef inline void find_cut_gains(const double* sums, vec* gains) noexcept nogil:
    """Write what two Gaussians gain over one at each cut, beyond what they would on a Gaussian."""
    cdef vec shares[2][BIN_VECTORS]
    cdef vec ratios[2][BIN_VECTORS]
    cdef vec entropy, by_chance
    cdef const double* whole = sums + 4 * (N_BINS - 1)
    cdef const double* below
    cdef double variance = side_variance(whole[1], whole[2], whole[3])
    cdef index b, v
    for b in range(N_BINS):
        below = sums + 4 * b
        lanes(shares[0])[b] = <real> (below[1] / whole[1])
        lanes(shares[1])[b] = <real> (1 - below[1] / whole[1])
        lanes(ratios[0])[b] = <real> (side_variance(below[1], below[2], below[3]) / variance)
        lanes(ratios[1])[b] = <real> (
            side_variance(whole[1] - below[1], whole[2] - below[2], whole[3] - below[3]) / variance
        )
    for v in range(BIN_VECTORS):
        entropy = -shares[0][v] * vlog(shares[0][v]) - shares[1][v] * vlog(shares[1][v])
        # A least-squares fit to the exact gain per row, which it matches to 0.001.
        by_chance = ((splat(0.952) + splat(0.194) * entropy) * entropy
                     - splat(0.984) * shares[0][v] * shares[1][v])
        gains[v] = shares[0][v] * vlog(ratios[0][v]) + shares[1][v] * vlog(ratios[1][v])
        gains[v] = splat(<real> whole[1]) * (splat(-0.5) * gains[v] - by_chance)


cdef inline double side_variance(double count, double first, double second) noexcept nogil:
    """One imaginary row of the whole spread keeps ties and pairs from winning."""
    return (fabs(second - first * first / count) + 1) / (count + 1)
