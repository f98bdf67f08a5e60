# A tile of frames, and operations on one value per frame.

cdef struct Tile:
    const real** rows   # where each frame lies in the data
    index first_column  # of the part of the rows that this emission models
    vec* columns        # the same frames, transposed
    vec* memo           # what an emission keeps from scoring for accumulating
    vec* scratch
    vec* sums           # the thread's running statistics, in working precision
    bint has_gaps       # some value is NaN
    bint narrow         # only the first vector's scores are wanted


cdef inline void transpose(Tile* tile, index n_features) noexcept nogil:
    cdef real* columns = lanes(tile.columns)
    cdef const real* rows[4]
    cdef index frame, i, j
    for frame in range(0, TILE, 4):
        for i in range(4):
            rows[i] = tile.rows[frame + i]
        for j in range(n_features):
            for i in range(4):
                columns[j * TILE + frame + i] = rows[i][j]


cdef inline bint any_gaps(const vec* columns, index n_features) noexcept nogil:
    cdef vec gaps = splat(0)
    cdef index i
    for i in range(n_features * WIDTH):
        gaps = if_seen(columns[i], gaps, splat(1))
    return lanes_less(splat(0), gaps) != 0


cdef inline uint64_t frames_above(const vec* values, real threshold) noexcept nogil:
    """One bit for each frame of the tile."""
    cdef uint64_t frames = 0
    cdef int v
    for v in range(WIDTH):
        frames |= lanes_less(splat(threshold), values[v]) << (v * LANES)
    return frames


cdef inline vec tile_sum(const vec* values) noexcept nogil:
    return (values[0] + values[1]) + (values[2] + values[3])


cdef inline double precise_sum(const vec* values) noexcept nogil:
    """The sum over a tile, in float64."""
    cdef double total[LANES]
    cdef int lane, v, half = LANES // 2
    for lane in range(LANES):
        total[lane] = 0
        for v in range(WIDTH):
            total[lane] += lanes(values)[v * LANES + lane]
    while half:
        for lane in range(half):
            total[lane] += total[half + lane]
        half //= 2
    return total[0]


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
    vec* scores, const real* offsets, index n_rows, vec* out
) noexcept nogil:
    cdef vec top[WIDTH]
    cdef vec score
    cdef index k, v
    fill(top, WIDTH, -INFINITY)
    for k in range(n_rows):
        for v in range(WIDTH):
            score = scores[k * WIDTH + v] + splat(offsets[k])
            scores[k * WIDTH + v] = score
            top[v] = vmax(score, top[v])
    for v in range(WIDTH):
        out[v] = top[v]
