# Dividing a lump around a spike: a small, dense cluster.

cdef enum:
    # It is looked for among about PROBED_ROWS rows, or among one in PROBED_SHARE if that is more.
    PROBED_ROWS = 1000
    PROBED_SHARE = 8
    MOST_CENTRES = 96  # rows tried as its centre; they miss a spike of 3% once in twenty times
    ROWS_PER_CENTRE = 6
    LEAST_SPIKE = 4    # rows
    # The squared distances per column are put in bins, four for each power of two, up to 2.
    N_RADII = 64
    RADIUS_VECTORS = N_RADII >> LOG2_LANES
    LEAST_RADIUS = -15  # the exponent of the first


cdef double by_spike(Lump* lump, index least, double uniform) noexcept nogil:
    """Part the ball that holds the most rows in excess of what a Gaussian would put there."""
    cdef index step = min(<index> PROBED_SHARE, 1 + lump.n // PROBED_ROWS), D = lump.D
    cdef index n = ceil_div(lump.n, step), m = column_vectors(n, D)
    cdef index b, c, i, j, v, row, centre = -1, n_centres = min(n // ROWS_PER_CENTRE, MOST_CENTRES)
    cdef vec* weights = lump.sample + D * m
    cdef vec* norms = weights + m
    cdef vec squares[RADIUS_VECTORS]
    cdef vec inside[RADIUS_VECTORS]
    cdef vec usual, gains
    cdef real total = 0, best = 0, square = 0, share_usual = 0
    fill(lump.sample, (D + 1) * m, 0)
    for i in range(n):
        lanes(weights)[i] = lanes(lump.weights)[i * step]
        total += lanes(weights)[i]
        for j in range(D):
            lanes(lump.sample + j * m)[i] = lanes(lump.white + j * lump.m)[i * step]
    square_distances(lump.sample, D, m, -1, norms)
    for b in range(N_RADII):
        lanes(squares)[b] = <real> (D * ldexp(1 + (b % 4) / 4.0, LEAST_RADIUS + b // 4))
    cdef real fewest = (max(least, <index> LEAST_SPIKE) - 0.5) * total / n
    for c in range(n_centres):
        row = row_at((c + uniform) / n_centres, n)
        square_distances(lump.sample, D, m, row, lump.trial)
        count_inside(lump.trial, weights, n, D, fewest, total / 2, lanes(inside))
        for v in range(RADIUS_VECTORS):
            if not lanes_less(splat(0), inside[v]):
                continue
            usual = splat(total) * gaussian_share(squares[v], splat(lanes(norms)[row]), splat(D))
            usual = vmin(usual / inside[v], splat(1))
            gains = inside[v] * (usual - splat(1) - vlog(vmax(usual, splat(2 * TINY))))
            for i in range(LANES if lanes_less(splat(best), gains) else 0):
                if lanes(&gains)[i] > best:
                    best, centre = lanes(&gains)[i], row * step
                    square, share_usual = lanes(squares + v)[i], lanes(&usual)[i]
    if centre < 0:
        return -INFINITY
    square_distances(lump.white, D, lump.m, centre, lump.trial)
    for i in range(lump.n):  # leave as many rows as a Gaussian would put in the ball
        uniform += GOLDEN - (uniform + GOLDEN >= 1)
        lanes(lump.values)[i] = lanes(lump.trial)[i] < square and uniform >= share_usual
    return best * lump.total / total


cdef inline void count_inside(
    vec* squares, const vec* weights, index n, index D, real fewest, real most, real* inside
) noexcept nogil:
    """Write the weight within each radius, or 0 for a ball that is not to be considered.

    A ball must reach to the next row. Smaller ones would make every rounded value a spike.
    """
    cdef real tallies[4][N_RADII + 1]  # four, so that additions need not wait for each other
    cdef vec lowest = splat(ldexp(1, LEAST_RADIUS)), places
    cdef ivec counter = as_bits(splat(<uint64_t> 1 << MANTISSA_BITS))
    cdef real count, below = 0
    cdef index b, i, v
    for v in range(ceil_div(n, LANES)):  # the exponent, and two bits of the mantissa
        places = vmin(vmax(squares[v] * splat(1.0 / D), lowest), splat(2))
        squares[v] = as_real(counter + ((as_bits(places) - as_bits(lowest)) >> (MANTISSA_BITS - 2)))
        squares[v] -= as_real(counter)
    memset(tallies, 0, sizeof(tallies))
    for i in range(n):
        tallies[i & 3][<index> lanes(squares)[i]] += lanes(weights)[i]
    for b in range(N_RADII):
        count = tallies[0][b] + tallies[1][b] + tallies[2][b] + tallies[3][b]
        inside[b] = below if count > 0 and fewest <= below <= most else 0
        below += count


cdef inline vec gaussian_share(vec square, vec offset, vec D) noexcept nogil:
    """Return a standard Gaussian's share in a ball, given its squared radius and centre's norm.

    This is the saddlepoint approximation (Lugannani and Rice, 1980) to the noncentral chi-square.
    It holds for shares below about 0.45, and 1 is returned for larger ones.
    """
    cdef vec tilt = splat(2) * square / (D + vsqrt(D * D + splat(4) * offset * square))
    cdef vec gap = splat(1) - tilt
    cdef vec deviance = offset * gap * gap - D * (gap + vlog(tilt)), root = vsqrt(deviance)
    cdef vec score = gap * vsqrt(splat(0.5) * D + offset * tilt)
    cdef vec mills = splat(M_PI) / (splat(M_PI - 1) * root + vsqrt(deviance + splat(2 * M_PI)))
    cdef vec density = vexp(splat(-0.5) * deviance) * splat(1 / sqrt(2 * M_PI))
    return if_less(
        splat(0.1), score, density * (mills + splat(1) / score - splat(1) / root), splat(1)
    )
