# Scoring and summing frames with gaps under full Gaussians, by completing them under each.

cdef inline vec if_usable(FullGaussian gaussian, Tile* tile, index v, vec value) noexcept nogil:
    """Return 0 for frames that lack a regressor."""
    cdef index j
    for j in range(gaussian.n_regressors):
        value = if_seen(tile.columns[j * WIDTH + v], value, splat(0))
    return value


cdef inline void find_own_gaps(FullGaussian gaussian, Tile* tile, Gaps* gaps) noexcept nogil:
    find_gaps(tile, gaussian.n_regressors, gaussian.n_features,
              tile.scratch + 2 * TILE * gaussian.n_row_vectors, gaps)


cdef void score_completed(FullGaussian gaussian, Tile* tile, vec* scores) noexcept nogil:
    cdef index i, k, v, lane, D = gaussian.n_features
    cdef vec own[WIDTH]
    cdef vec* constants
    cdef vec height
    cdef Gaps gaps
    cdef Batch* batch
    find_own_gaps(gaussian, tile, &gaps)
    batch_up(&gaps, gaps.frames, D)
    for k in range(gaussian.n_components):
        constants = tile.memo + k * WIDTH
        fill(constants, WIDTH, gaussian.constants[k])
        for i in range(gaps.n_batches):
            batch = gaps.batches + i
            height = batch.counts * splat(log(2 * M_PI)) - complete(gaussian, k, &gaps, batch)
            for lane in range(batch.n_frames):
                lanes(constants)[batch.frames[lane]] += <real> 0.5 * lanes(&height)[lane]
        fill(own, WIDTH, 0)
        score_full(gaps.whole.columns, gaussian.n_regressors, D, D, gaussian.factor(k), own, WIDTH)
        for v in range(WIDTH):
            scores[k * WIDTH + v] = if_usable(gaussian, tile, v, constants[v] + own[v])


cdef void add_completed(
    FullGaussian gaussian, Tile* tile, Gaps* gaps, index k, const vec* weights,
    const vec* gap_weights,
) noexcept nogil:
    cdef vec* second = tile.sums + k * gaussian.n_component_sums + HEADER + gaussian.n_row_vectors
    cdef vec own[WIDTH]
    cdef vec own_gaps[WIDTH]
    cdef index i
    for i in range(WIDTH):
        own[i] = if_usable(gaussian, tile, i, weights[i])
        own_gaps[i] = if_usable(gaussian, tile, i, gap_weights[i])
    batch_up(gaps, gaps.frames & frames_above(own_gaps, 0), gaussian.n_features)
    for i in range(gaps.n_batches):
        complete(gaussian, k, gaps, gaps.batches + i)
        if tile.filled == NULL:
            add_uncertainty(gaps, gaps.batches + i, lanes(own_gaps), gaussian.n_row_vectors, second)
        else:
            add_filled(gaps, gaps.batches + i, lanes(own_gaps), gaussian.n_features)
    if tile.filled == NULL:
        add_full(gaussian, &gaps.whole, k, own)
