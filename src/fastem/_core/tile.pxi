# A tile of frames, and operations on one value per frame.

cdef struct Tile:
    const real** rows   # where the first vector's frames lie in the data
    index row_step      # and how much further on each next vector's
    index first_column  # of the part of the rows that this emission models
    real* room          # for rows that cannot be read where they lie
    vec* columns        # the same frames, transposed
    vec* memo           # what an emission keeps from scoring for accumulating
    vec* scratch
    vec* sums           # the thread's running statistics, in working precision
    real* filled        # (TILE, D): where to add the missing values' expectations, or NULL
    bint has_missing       # some value is NaN
    index n_frames      # whose scores are wanted


cdef inline const real* row_of(const Tile* tile, size_t frame) noexcept nogil:
    return tile.rows[frame % LANES] + frame // LANES * tile.row_step + tile.first_column


cdef inline uint64_t first_bits(index count) noexcept nogil:
    return ~(<uint64_t> 0) >> (64 - count)


cdef inline bint any_missing(const vec* columns, index n_features) noexcept nogil:
    cdef vec missing = splat(0)
    cdef index i
    for i in range(n_features * WIDTH):
        missing = if_seen(columns[i], missing, splat(1))
    return lanes_less(splat(0), missing) != 0


cdef inline uint64_t frames_above(const vec* values, real threshold) noexcept nogil:
    """One bit for each frame of the tile."""
    cdef uint64_t frames = 0
    cdef int v
    for v in range(WIDTH):
        frames |= lanes_less(splat(threshold), values[v]) << (v * LANES)
    return frames


cdef inline vec tile_sum(const vec* values) noexcept nogil:
    return (values[0] + values[1]) + (values[2] + values[3])


cdef inline vec tile_product(const vec* values) noexcept nogil:
    return (values[0] * values[1]) * (values[2] * values[3])


cdef inline void add_to_lanes(double* totals, vec values) noexcept nogil:
    cdef int lane
    for lane in range(LANES):
        totals[lane] += lanes(&values)[lane]


cdef inline void subtract(const vec* values, real mean, vec* out) noexcept nogil:
    cdef int v
    for v in range(WIDTH):
        out[v] = values[v] - splat(mean)


cdef inline void add_products(vec* total, const vec* a, const vec* b) noexcept nogil:
    total[0] = total[0] + a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


cdef inline void find_top(const vec* scores, index n_rows, vec* out) noexcept nogil:
    cdef vec top[WIDTH]
    cdef index k, v
    fill(top, WIDTH, -INFINITY)
    for k in range(n_rows):
        for v in range(WIDTH):
            top[v] = vmax(scores[k * WIDTH + v], top[v])
    for v in range(WIDTH):
        out[v] = top[v]


cdef inline void add_and_find_top(
    vec* scores, const real* offsets, index n_rows, int n_vectors, vec* out
) noexcept nogil:
    """Vectors past the first `n_vectors` get a top that leaves them no posterior."""
    cdef vec top[WIDTH]
    cdef vec score, offset
    cdef index k, v
    fill(top, WIDTH, -INFINITY)
    for k in range(n_rows):
        offset = splat(offsets[k])
        for v in range(n_vectors):
            score = scores[k * WIDTH + v] + offset
            scores[k * WIDTH + v] = score
            top[v] = vmax(score, top[v])
    for v in range(WIDTH):
        out[v] = top[v] if v < n_vectors else splat(INFINITY)


cdef inline void exp_below(vec* scores, const vec* top, vec cutoff, vec* total) noexcept nogil:
    """Replace a row of scores by exp(score - top), and add that to the total."""
    cdef vec x[WIDTH]
    cdef int v
    for v in range(WIDTH):
        x[v] = exp_above(scores[v] - top[v], cutoff)
        total[v] += x[v]
    copy(scores, x, WIDTH)


cdef inline void exp_rows_below(
    vec* scores, index n_rows, const vec* top, vec* total
) noexcept nogil:
    cdef index k
    fill(total, WIDTH, 0)
    for k in range(n_rows):
        exp_below(scores + k * WIDTH, top, splat(LEAST_EXPONENT), total)
