# Diagonal Gaussians on a whole tile, with the frames across the lanes.

cdef inline void score_diagonal(
    const vec* columns, index D, const real* pairs, const real* constants, index K, vec* scores,
    int n_vectors,
) noexcept nogil:
    cdef index k
    for k in range(K // BLOCK):
        score_block(columns, D, pairs, constants, scores, k * BLOCK, BLOCK, n_vectors)
    for k in range(K - K % BLOCK, K):
        score_block(columns, D, pairs, constants, scores, k, 1, n_vectors)


cdef inline void score_block(
    const vec* columns, index D, const real* pairs, const real* constants, vec* scores,
    index first, int n_components, int n_vectors,
) noexcept nogil:
    """Score a few components, in registers."""
    cdef vec distance[BLOCK][WIDTH]
    cdef const real* pair
    cdef vec z
    cdef index k, j, v
    for k in range(n_components):
        fill(distance[k], WIDTH, 0)
    for j in range(D):
        for k in range(n_components):
            pair = pairs + 2 * ((first + k) * D + j)
            for v in range(n_vectors):
                z = columns[j * WIDTH + v] * splat(pair[0]) - splat(pair[1])
                distance[k][v] += z * z
    for k in range(n_components):
        for v in range(WIDTH):
            scores[(first + k) * WIDTH + v] = (
                splat(constants[first + k]) - distance[k][v % n_vectors]
            )


cdef inline void add_diagonal_lanes(
    DiagonalGaussian gaussian, Tile* tile, index k, const vec* weights, const vec* missing_weights,
    vec* sums, bint has_missing,
) noexcept nogil:
    cdef const vec* columns = tile.columns
    cdef const real* mean = gaussian.mean(k)
    cdef const real* variance = gaussian.variances + k * gaussian.n_row_vectors * LANES
    cdef vec weight[WIDTH]
    cdef vec weighted[WIDTH]
    cdef vec deviation[WIDTH]
    cdef vec missed
    cdef index j, v, D = gaussian.n_features
    copy(weight, weights, WIDTH)
    for j in range(D):
        missed = splat(0)
        subtract(columns + j * WIDTH, mean[j], deviation)
        for v in range(WIDTH):
            if has_missing:
                missed = if_seen(deviation[v], missed, missed + missing_weights[v])
                deviation[v] = if_seen(deviation[v], deviation[v], splat(0))
            weighted[v] = weight[v] * deviation[v]
        sums[j] += tile_sum(weighted)
        add_products(sums + D + j, weighted, deviation)
        if has_missing:
            sums[D + j] += missed * splat(variance[j])
