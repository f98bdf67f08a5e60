# The moments of a full Gaussian, of which only the lower triangle is summed.

cdef void add_full(FullGaussian gaussian, Tile* tile, index k, const vec* weights) noexcept nogil:
    cdef vec* sums = tile.sums + k * gaussian.n_component_sums
    cdef uint64_t frames = frames_above(weights, 0)
    if gaussian.add_count(sums, weights, frames):
        add_full_by_frame(gaussian, tile, k, lanes(weights), frames, sums + HEADER)
    else:
        add_full_by_lane(gaussian, tile, k, weights, sums + HEADER + gaussian.n_frame_sums)


cdef inline void add_full_by_lane(
    FullGaussian gaussian, Tile* tile, index k, const vec* weights, vec* sums
) noexcept nogil:
    cdef const vec* x = tile.columns
    cdef const real* mean = gaussian.mean(k)
    cdef index i, D = gaussian.n_features
    for i in range(n_lone_rows(D)):
        add_full_lanes(x, mean, weights, sums + i, sums + D + triangle(i), i, 1)
    i = n_lone_rows(D)
    while i < D:
        add_full_lanes(x, mean, weights, sums + i, sums + D + triangle(i), i, BLOCK)
        i += BLOCK


cdef void add_full_by_frame(
    FullGaussian gaussian, Tile* tile, index k, const real* weights, uint64_t frames, vec* sums
) noexcept nogil:
    cdef index i, c, frame, n = 0, D = gaussian.n_features, R = gaussian.n_row_vectors
    cdef const vec* mean = <vec*> gaussian.mean(k)
    cdef vec* deviations = tile.scratch
    cdef vec* weighted = deviations + TILE * R
    cdef real chosen_weights[TILE]
    cdef vec total, product
    cdef const real* row
    cdef int n_last = <int> (D - (R - 1) * LANES)
    while frames:
        frame, frames = lowest_bit(frames), frames & (frames - 1)
        row = row_of(tile, frame)
        for c in range(R - 1):
            deviations[n * R + c] = load(row + c * LANES) - mean[c]
        deviations[n * R + R - 1] = load_first(row + (R - 1) * LANES, n_last) - mean[R - 1]
        chosen_weights[n], n = weights[frame], n + 1
    for c in range(R):
        total = sums[c]
        for i in range(n):
            product = splat(chosen_weights[i]) * deviations[i * R + c]
            weighted[i * R + c], total = product, total + product
        sums[c] = total
    for i in range(ceil_div(D, DEPTH)):
        for c in range(i * DEPTH // LANES + 1):
            add_outer_products(lanes(weighted) + i * DEPTH, deviations + c, n, R,
                               sums + (1 + i * DEPTH) * R + c)


cdef inline index n_lone_rows(index D) noexcept nogil:
    """Return how many rows of the moments are summed one by one, before the blocks."""
    return D if D <= NARROW else D % BLOCK


cdef inline void add_full_lanes(
    const vec* columns, const real* mean, const vec* weights, vec* linear, vec* square,
    index first, int n_rows,
) noexcept nogil:
    """Add some rows of the moments, which start at `linear` and `square`."""
    cdef vec weighted[BLOCK][WIDTH]
    cdef vec deviation[WIDTH]
    cdef index i, j, v
    for i in range(n_rows):
        subtract(columns + (first + i) * WIDTH, mean[first + i], deviation)
        for v in range(WIDTH):
            weighted[i][v] = weights[v] * deviation[v]
    for i in range(n_rows):
        linear[i] += tile_sum(weighted[i])
    for j in range(first):
        subtract(columns + j * WIDTH, mean[j], deviation)  # again, which is cheaper than storing
        for i in range(n_rows):
            add_products(square + i, weighted[i], deviation)
        square += n_rows
    for j in range(n_rows):  # the block on the diagonal
        subtract(columns + (first + j) * WIDTH, mean[first + j], deviation)
        for i in range(n_rows):
            if i >= j:
                add_products(square, weighted[i], deviation)
                square += 1


cdef inline void add_outer_products(
    const real* left, const vec* right, index n_frames, index R, vec* sums
) noexcept nogil:
    """Add a block of second moments; both operands and the sums have rows of R vectors."""
    cdef vec total[DEPTH]
    cdef index i, frame
    for i in range(DEPTH):
        total[i] = sums[i * R]
    for frame in range(n_frames):
        for i in range(DEPTH):
            total[i] += splat(left[frame * R * LANES + i]) * right[frame * R]
    for i in range(DEPTH):
        sums[i * R] = total[i]
