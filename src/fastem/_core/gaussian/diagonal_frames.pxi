# Diagonal Gaussians frame by frame, with the features across the lanes: for components that have
# only a few of a tile's frames, and for frames too wide to be summed by lane.

cdef enum:
    CHUNK = 5  # vectors of features that stay in registers, and their rows in the cache

cdef enum Job:
    SCORES, MOMENTS, MOMENTS_WITH_MISSING

cdef struct Share:  # a component, and one bit for each of its frames
    index k
    uint64_t frames

cdef struct FrameWork:
    const Share* shares
    index n_shares
    real* values            # (K, TILE): the scores to write, or the weights to sum with
    const real* missing_weights
    const real* constants   # that the scores start from


cdef inline void go_by_frame(
    DiagonalGaussian gaussian, Tile* tile, FrameWork work, Job job
) noexcept nogil:
    cdef index chunk, first, n, R = gaussian.n_row_vectors, n_chunks = ceil_div(R, CHUNK)
    for chunk in range(n_chunks if work.n_shares else 0):
        first = chunk * R // n_chunks
        n = (chunk + 1) * R // n_chunks - first
        if n == 1:
            do_chunk(gaussian, tile, work, job, first, 1)
        elif n == 2:
            do_chunk(gaussian, tile, work, job, first, 2)
        elif n == 3:
            do_chunk(gaussian, tile, work, job, first, 3)
        elif n == 4:
            do_chunk(gaussian, tile, work, job, first, 4)
        else:
            do_chunk(gaussian, tile, work, job, first, 5)


cdef inline void align_rows(
    DiagonalGaussian gaussian, const Tile* tile, index first, index n
) noexcept nogil:
    """Copy n vectors of each row, from vector `first` on, to the scratch."""
    cdef int n_last = <int> min(<index> LANES, gaussian.n_features - (first + n - 1) * LANES)
    cdef Tile own = tile[0]
    cdef const real* row
    cdef index frame, c
    for frame in range(own.n_frames):
        row = row_of(&own, frame) + first * LANES
        for c in range(n - 1):
            own.scratch[frame * n + c] = load(row + c * LANES)
        own.scratch[frame * n + n - 1] = load_first(row + (n - 1) * LANES, n_last)


cdef inline void do_chunk(
    DiagonalGaussian gaussian, Tile* tile, FrameWork work, Job job, index first, int n
) noexcept nogil:
    """Take n vectors of each row, from vector `first` on."""
    cdef Tile own = tile[0]
    cdef index i
    align_rows(gaussian, &own, first, n)
    if job == SCORES:
        score_chunk(gaussian, own.scratch, work, first, n)
        return
    cdef int together = max(1, 4 // n)  # components, so that sums need not wait for each other
    for i in range(work.n_shares // together):
        add_chunk(gaussian, &own, work, work.shares + i * together, together, first, n, job)
    for i in range(work.n_shares - work.n_shares % together, work.n_shares):
        add_chunk(gaussian, &own, work, work.shares + i, 1, first, n, job)


cdef inline void score_chunk(
    DiagonalGaussian gaussian, const vec* rows, FrameWork work, index first, int n
) noexcept nogil:
    cdef index c, i, k, frame, count = 0, R = gaussian.n_row_vectors
    cdef const vec* parameters = <vec*> gaussian.rows + first
    cdef vec scale[CHUNK]
    cdef vec mean[CHUNK]
    cdef vec distances[2 * TILE]  # wait here, as summing many across the lanes is faster
    cdef index places[2 * TILE]
    cdef vec z, distance
    cdef uint64_t frames
    for i in range(work.n_shares):
        k, frames = work.shares[i].k, work.shares[i].frames
        copy(scale, parameters + 2 * k * R, n)
        copy(mean, parameters + (2 * k + 1) * R, n)
        while frames:
            frame, distance = lowest_bit(frames), splat(0)
            frames &= frames - 1
            for c in range(n):
                z = rows[frame * n + c] * scale[c] - mean[c]
                distance += z * z
            distances[count], places[count] = distance, k * TILE + frame
            count += 1
        if count >= TILE or i == work.n_shares - 1:
            subtract_distances(work, distances, places, count, first == 0)
            count = 0


cdef inline void subtract_distances(
    FrameWork work, vec* distances, const index* places, index count, bint is_first
) noexcept nogil:
    cdef index i
    sum_each(distances, ceil_div(count, LANES) * LANES)  # the surplus goes unused
    for i in range(count):
        work.values[places[i]] = (
            work.constants[<size_t> places[i] // TILE] if is_first else work.values[places[i]]
        ) - lanes(distances)[i]


cdef inline void add_chunk(
    DiagonalGaussian gaussian, const Tile* tile, FrameWork work, const Share* shares, int together,
    index first, int n, Job job,
) noexcept nogil:
    """Add the moments of a few components, over the frames that any of them has."""
    cdef index c, i, k, frame, R = gaussian.n_row_vectors
    cdef const vec* variances = <vec*> gaussian.variances + first
    cdef vec mean[4][CHUNK]
    cdef vec linear[4][CHUNK]
    cdef vec square[4][CHUNK]
    cdef vec* sums[4]
    cdef vec deviation, weight
    cdef uint64_t frames = 0
    for i in range(together):
        k, frames = shares[i].k, frames | shares[i].frames
        sums[i] = tile.sums + k * gaussian.n_component_sums + HEADER + first
        copy(mean[i], <vec*> gaussian.mean(k) + first, n)
        copy(linear[i], sums[i], n)
        copy(square[i], sums[i] + R, n)
    while frames:
        frame, frames = lowest_bit(frames), frames & (frames - 1)
        for i in range(together):
            k = shares[i].k
            weight = splat(work.values[k * TILE + frame])
            for c in range(n):
                deviation = tile.scratch[frame * n + c] - mean[i][c]
                if job == MOMENTS_WITH_MISSING:
                    square[i][c] += (splat(work.missing_weights[k * TILE + frame])
                                     * if_seen(deviation, splat(0), variances[k * R + c]))
                    deviation = if_seen(deviation, deviation, splat(0))
                linear[i][c] += weight * deviation
                square[i][c] += weight * deviation * deviation
    for i in range(together):
        copy(sums[i], linear[i], n)
        copy(sums[i] + R, square[i], n)
