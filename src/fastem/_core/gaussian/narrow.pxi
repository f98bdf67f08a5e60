# The moments of Gaussians with so few features that a whole tile fits in the registers.

cdef inline bint add_if_narrow(
    Gaussian gaussian, Tile* tile, const int* chosen, index n, const vec* posteriors, bint is_full
) noexcept nogil:
    """Accumulate frames without missing values if they have few features, and say if they had."""
    cdef index D = gaussian.n_features
    if D == 1:
        add_narrow(gaussian, tile, chosen, n, posteriors, is_full, 1)
    elif D == 2:
        add_narrow(gaussian, tile, chosen, n, posteriors, is_full, 2)
    elif D == 3:
        add_narrow(gaussian, tile, chosen, n, posteriors, is_full, 3)
    elif D == 4:
        add_narrow(gaussian, tile, chosen, n, posteriors, is_full, 4)
    return D <= NARROW


cdef inline void add_narrow(
    Gaussian gaussian, Tile* tile, const int* chosen, index n, const vec* posteriors, bint is_full,
    int D,
) noexcept nogil:
    """Sum by lane, with the whole tile in registers."""
    cdef vec x[4 * WIDTH]
    cdef vec deviation[4][WIDTH]
    cdef vec weighted[WIDTH]
    cdef vec weights[WIDTH]
    cdef vec* all_sums = tile.sums
    cdef vec* sums
    cdef const real* mean
    cdef index c, i, j, v, stride = gaussian.n_component_sums, skip = gaussian.n_frame_sums
    copy(x, tile.columns, D * WIDTH)
    for c in range(n):
        sums, mean = all_sums + chosen[c] * stride, gaussian.mean(chosen[c])
        copy(weights, posteriors + chosen[c] * WIDTH, WIDTH)
        sums[COUNT_SUM] += tile_sum(weights)
        sums[USED_BY_LANE] = splat(1)
        sums += HEADER + skip
        for i in range(D):
            for v in range(WIDTH):
                deviation[i][v] = x[i * WIDTH + v] - splat(mean[i])
                weighted[v] = weights[v] * deviation[i][v]
            sums[i] += tile_sum(weighted)
            for j in range(0 if is_full else i, i + 1):
                add_products(sums + D + (triangle(i) if is_full else 0) + j, weighted, deviation[j])
