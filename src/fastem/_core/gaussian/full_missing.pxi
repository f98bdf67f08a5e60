# Scoring and summing incomplete frames under full Gaussians, by completing them under each.

cdef inline vec if_usable(FullGaussian gaussian, Tile* tile, index v, vec value) noexcept nogil:
    """Return 0 for frames that lack a regressor."""
    cdef index j
    for j in range(gaussian.n_regressors):
        value = if_seen(tile.columns[j * WIDTH + v], value, splat(0))
    return value


cdef inline void find_own_missing(
    FullGaussian gaussian, Tile* tile, MissingValues* missing
) noexcept nogil:
    find_missing(tile, gaussian.n_regressors, gaussian.n_features,
                 tile.scratch + 2 * TILE * gaussian.n_row_vectors, missing)


cdef void score_completed(FullGaussian gaussian, Tile* tile, vec* scores) noexcept nogil:
    cdef index i, k, v, lane, D = gaussian.n_features
    cdef vec own[WIDTH]
    cdef vec* constants
    cdef vec height
    cdef MissingValues missing
    cdef Batch* batch
    find_own_missing(gaussian, tile, &missing)
    batch_up(&missing, missing.frames, D)
    for k in range(gaussian.n_components):
        constants = tile.memo + k * WIDTH
        fill(constants, WIDTH, gaussian.constants[k])
        for i in range(missing.n_batches):
            batch = missing.batches + i
            height = batch.counts * splat(log(2 * M_PI)) - complete(gaussian, k, &missing, batch)
            for lane in range(batch.n_frames):
                lanes(constants)[batch.frames[lane]] += <real> 0.5 * lanes(&height)[lane]
        fill(own, WIDTH, 0)
        score_full(missing.whole.columns, gaussian.n_regressors, D, D, gaussian.factor(k), own,
                   WIDTH)
        for v in range(WIDTH):
            scores[k * WIDTH + v] = if_usable(gaussian, tile, v, constants[v] + own[v])


cdef void add_completed(
    FullGaussian gaussian, Tile* tile, MissingValues* missing, index k, const vec* weights,
    const vec* missing_weights,
) noexcept nogil:
    cdef vec* second = tile.sums + k * gaussian.n_component_sums + HEADER + gaussian.n_row_vectors
    cdef vec own[WIDTH]
    cdef vec own_missing[WIDTH]
    cdef index i
    for i in range(WIDTH):
        own[i] = if_usable(gaussian, tile, i, weights[i])
        own_missing[i] = if_usable(gaussian, tile, i, missing_weights[i])
    batch_up(missing, missing.frames & frames_above(own_missing, 0), gaussian.n_features)
    for i in range(missing.n_batches):
        complete(gaussian, k, missing, missing.batches + i)
        if tile.filled == NULL:
            add_uncertainty(missing, missing.batches + i, lanes(own_missing),
                            gaussian.n_row_vectors, second)
        else:
            add_filled(missing, missing.batches + i, lanes(own_missing), gaussian.n_features)
    if tile.filled == NULL:
        add_full(gaussian, &missing.whole, k, own)
