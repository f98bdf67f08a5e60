# From rows of data to vectors of frames.

cdef inline void transpose_square(
    const real** rows, index ahead, index first, int count, vec* out, const index* places, int most
) noexcept nogil:
    """Transpose `count` columns. The constant `most` bounds it, and unused shuffles drop out."""
    cdef vec square[LANES]
    cdef vec zipped[LANES]
    cdef int i, _round
    for i in range(LANES):
        square[i] = load_first(rows[i] + first, count)
        prefetch(rows[i] + first + ahead)
    for _round in range(LOG2_LANES):
        for i in range(LANES // 2):
            zipped[2 * i] = zip(square[i], square[LANES // 2 + i], 0)
            zipped[2 * i + 1] = zip(square[i], square[LANES // 2 + i], 1)
        for i in range(LANES):
            square[i] = zipped[i]
    for i in range(most):
        if i < count:
            out[places[first + i]] = square[i]


cdef void transpose(
    const real** rows, index ahead, index width, vec* out, const index* places
) noexcept nogil:
    """Turn column c of LANES rows into the vector `out[places[c]]`, and prefetch `ahead`."""
    cdef index first = 0
    while width - first >= LANES:
        transpose_square(rows, ahead, first, LANES, out, places, LANES)
        first += LANES
    cdef int left = <int> (width - first)
    if left > LANES // 2:
        transpose_square(rows, ahead, first, left, out, places, LANES)
    elif left > LANES // 4:
        transpose_square(rows, ahead, first, left, out, places, LANES // 2)
    elif left > 0:
        transpose_square(rows, ahead, first, left, out, places, LANES // 4)


cdef inline void deal(const real* frames, int n_features, real* columns) noexcept nogil:
    cdef real dealt[4][TILE]
    cdef int i, j
    for i in range(TILE):
        for j in range(n_features):
            dealt[j][i] = frames[i * n_features + j]
    for i in range(n_features * WIDTH):
        prefetch(frames + 2 * n_features * TILE + i * LANES)
    memcpy(columns, dealt, n_features * TILE * sizeof(real))


cdef inline bint transpose_narrow(const real* frames, index D, vec* columns) noexcept nogil:
    """Transpose a tile of consecutive frames if they have few features, and say if they had."""
    if D == 1:
        deal(frames, 1, lanes(columns))
    elif D == 2:
        deal(frames, 2, lanes(columns))
    elif D == 3:
        deal(frames, 3, lanes(columns))
    elif D == 4:
        deal(frames, 4, lanes(columns))
    return D <= 4
