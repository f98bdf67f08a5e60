# The triangular product that scores a full Gaussian, a block of rows at a time.

cdef enum:
    SCORED_ROWS = 3 + BLOCK // 4  # three just fit in 16 registers, with one vector of a column


cdef inline void subtract_squared_rows(
    const vec* columns, index D, const real* factor, vec* scores,
    index first, int n_rows, int n_vectors,
) noexcept nogil:
    """Take the squares of a block of rows of S x - m off the scores."""
    cdef vec z[SCORED_ROWS][WIDTH]
    cdef vec x, score
    cdef const real* rows = factor + first * (D + 1)
    cdef index i, j, v
    for i in range(n_rows):
        for v in range(n_vectors):
            z[i][v] = splat(rows[i * (D + 1) + D])
    for j in range(first):
        for v in range(n_vectors):
            x = in_register(columns[j * WIDTH + v])
            for i in range(n_rows):
                z[i][v] += splat(rows[i * (D + 1) + j]) * x
    rows, columns = rows + first, columns + first * WIDTH
    for j in range(n_rows):  # the block on the diagonal
        for i in range(n_rows):
            for v in range(n_vectors):
                if i >= j:
                    z[i][v] += splat(rows[i * (D + 1) + j]) * columns[j * WIDTH + v]
    for v in range(n_vectors):
        score = scores[v]
        for i in range(n_rows):
            score -= z[i][v] * z[i][v]
        scores[v] = score


cdef inline void score_full(
    const vec* columns, index first, index stop, index D, const real* factor, vec* scores,
    int n_vectors,
) noexcept nogil:
    while (stop - first) % SCORED_ROWS:  # odd rows come first, where they are short
        subtract_squared_rows(columns, D, factor, scores, first, 1, n_vectors)
        first += 1
    while first < stop:
        subtract_squared_rows(columns, D, factor, scores, first, SCORED_ROWS, n_vectors)
        first += SCORED_ROWS
