# Scores of diagonal Gaussians on rows that are too long for the registers. A few frames share each
# load of the parameters, and a distance is summed across the lanes once, not once for each chunk.

cdef enum:
    GROUPED = 4             # frames, enough that their sums need not wait for each other
    MOST_ROW_BYTES = 24576  # of a tile, so that it stays in the first cache


cdef inline bint suits_whole_rows(index n_row_vectors) noexcept nogil:
    return CHUNK < n_row_vectors <= <index> (MOST_ROW_BYTES // (TILE * sizeof(vec)))


cdef void score_rows(DiagonalGaussian gaussian, Tile* tile, FrameWork work) noexcept nogil:
    cdef index c, g, i, k, frame, at, count = 0, R = gaussian.n_row_vectors
    cdef const vec* rows[GROUPED]
    cdef const vec* parameters
    cdef vec total[GROUPED]
    cdef vec distances[2 * TILE + GROUPED]
    cdef index places[2 * TILE + GROUPED]
    cdef vec scale, mean, z
    cdef uint64_t frames
    align_rows(gaussian, tile, 0, R)
    for i in range(work.n_shares):
        k, frames = work.shares[i].k, work.shares[i].frames
        parameters, at, count = gaussian.row(k), count, count + count_bits(frames)
        while frames:
            for g in range(GROUPED):  # the tile's last frame fills up a group, and goes unused
                frame = lowest_bit(frames | <uint64_t> 1 << (TILE - 1))
                frames &= frames - 1
                rows[g], total[g] = tile.scratch + frame * R, splat(0)
                places[at + g] = k * TILE + frame
            for c in range(R):
                scale, mean = in_register(parameters[c]), in_register(parameters[R + c])
                for g in range(GROUPED):
                    z = rows[g][c] * scale - mean
                    total[g] += z * z
            copy(distances + at, total, GROUPED)
            at += GROUPED
        if count >= TILE or i == work.n_shares - 1:
            subtract_distances(work, distances, places, count, True)
            count = 0
