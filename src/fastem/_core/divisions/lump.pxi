# One component's rows, held by columns and freed of their units, so that they can be divided.

cdef enum:
    MOST_AXES = 50  # the most columns that are whitened, as the cost is cubic in their number

cdef double GOLDEN = 0.6180339887498949  # its multiples spread evenly over (0, 1), like draws


cdef struct Lump:
    index n, D
    index m           # vectors in a column: whole tiles, padded with rows of no weight
    double total      # of the weights
    bint has_shape
    vec* weights      # (m,)
    vec* columns      # (D, m), standardised
    vec* white        # (D, m): along the principal axes, longest first, if it has a shape
    vec* values       # (m,); the rows that are above 0 are to be parted
    vec* trial        # (m,)
    vec* spare        # (m,)
    vec* sample       # (D + 2, m)
    double* matrix    # (D, D) if it has a shape
    double* axes      # (D, D) likewise
    double* slopes    # (2, D)
    double longest    # the variance along the first principal axis


cpdef bint has_shape(index n, index D) noexcept nogil:
    """Return whether the covariance of n rows is reliable, and cheap enough to decompose."""
    return 4 * D < n and D <= MOST_AXES


cdef inline index column_vectors(index n, index D) noexcept nogil:
    """Many columns get an odd number of tiles, or they might all fall in one set of the cache."""
    return WIDTH * (ceil_div(n, TILE) | (D > 8))


cdef index lump_memory(index n, index D) noexcept nogil:
    """Return the vectors that `lay_out_lump` takes for at most n rows."""
    cdef index side = min(D, <index> MOST_AXES), m = column_vectors(n, D)
    cdef index n_columns = 2 * D + side + 6
    return n_columns * m + ceil_div(2 * (side * side + D) * sizeof(double), sizeof(vec))


cdef void lay_out_lump(Lump* lump, index n, index D, vec* memory) noexcept nogil:
    cdef index side = min(D, <index> MOST_AXES), m = column_vectors(n, D)
    lump.n, lump.D, lump.m, lump.has_shape = n, D, m, has_shape(n, D)
    lump.weights, lump.values = carve(&memory, m), carve(&memory, m)
    lump.trial, lump.spare = carve(&memory, m), carve(&memory, m)
    lump.columns = carve(&memory, D * m)
    lump.white = carve(&memory, D * m) if lump.has_shape else lump.columns
    lump.sample = carve(&memory, (D + 2) * m)
    lump.matrix = <double*> memory
    lump.axes, lump.slopes = lump.matrix + side * side, lump.matrix + 2 * side * side


cdef void gather_lump(
    Lump* lump, const double* points, const double* weights, const int64_t* rows
) noexcept nogil:
    """Take up the rows. They are standardised in float64, as their units may be anything."""
    cdef index i, j, v, D = lump.D, n_whole = lump.n // LANES
    cdef double* means = lump.slopes
    cdef double* scales = lump.slopes + D
    cdef const double* origin = points + rows[0] * D  # so that a constant is exactly 0
    cdef const double* point
    cdef double weight, variance, total = 0
    memset(means, 0, 2 * D * sizeof(double))
    fill(lump.weights + n_whole, lump.m - n_whole, 0)
    for i in range(lump.n):
        point, weight = points + rows[i] * D, 1 if weights == NULL else weights[rows[i]]
        for j in range(ceil_div(D, 8) if i + AHEAD < lump.n else 0):
            prefetch(points + rows[i + AHEAD] * D + 8 * j)
        lanes(lump.weights)[i] = <real> weight
        total += weight
        for j in range(D):
            means[j] += weight * (point[j] - origin[j])
            scales[j] += weight * (point[j] - origin[j]) * (point[j] - origin[j])
    for j in range(D):
        means[j] /= total
        variance = scales[j] / total - means[j] * means[j]
        scales[j] = 1 / sqrt(variance) if variance > 0 else 0
        fill(lump.columns + j * lump.m + n_whole, lump.m - n_whole, 0)
    for v in range(ceil_div(lump.n, LANES)):
        for j in range(D):
            for i in range(min(<index> LANES, lump.n - v * LANES)):
                lanes(lump.columns + j * lump.m + v)[i] = <real> (
                    (points[rows[v * LANES + i] * D + j] - origin[j] - means[j]) * scales[j]
                )
    lump.total = total


cdef void whiten_lump(Lump* lump) noexcept nogil:
    cdef index i, j, D = lump.D
    cdef double deviation
    find_axes(lump, lump.columns, lump.weights)
    lump.longest = lump.matrix[0]
    for i in range(D):
        deviation = sqrt(fabs(lump.matrix[i * D + i]))
        for j in range(D):
            lump.axes[i * D + j] /= deviation
        combine(lump, lump.columns, lump.axes + i * D, lump.white + i * lump.m)


cdef void find_axes(Lump* lump, const vec* columns, const vec* weights) noexcept nogil:
    """Decompose the weighted second moments of some columns into `matrix` and `axes`."""
    cdef index i, j, v, D = lump.D, m = lump.m
    for i in range(D):
        for v in range(m):
            lump.spare[v] = weights[v] * columns[i * m + v]
        for j in range(i + 1):
            lump.matrix[i * D + j] = mean_product(lump, lump.spare, columns + j * m)
            lump.matrix[j * D + i] = lump.matrix[i * D + j]
        lump.matrix[i * D + i] += 1e-5  # above float32's rounding, so flat axes stay flat
    diagonalise(lump.matrix, lump.axes, D, True, 1e-3)


cdef inline double mean_product(const Lump* lump, const vec* a, const vec* b) noexcept nogil:
    """Return the mean of the products of two columns, one of which includes the weights."""
    cdef vec sums[WIDTH]
    cdef index tile, v
    fill(sums, WIDTH, 0)
    for tile in range(lump.m // WIDTH):
        for v in range(WIDTH):
            sums[v] += a[tile * WIDTH + v] * b[tile * WIDTH + v]
    return lane_sum(tile_sum(sums)) / lump.total


cdef void combine(
    const Lump* lump, const vec* columns, const double* slopes, vec* out
) noexcept nogil:
    """Write the linear combination of the columns."""
    cdef vec sums[WIDTH]
    cdef index j, tile, v, m = lump.m
    for tile in range(m // WIDTH):
        fill(sums, WIDTH, 0)
        for j in range(lump.D):
            for v in range(WIDTH):
                sums[v] += splat(<real> slopes[j]) * columns[j * m + tile * WIDTH + v]
        copy(out + tile * WIDTH, sums, WIDTH)


cdef double standardise(Lump* lump, vec* values) noexcept nogil:
    """Give values the mean 0 and the variance 1, and return the variance that they had."""
    cdef index v
    cdef vec mean = splat(<real> mean_product(lump, lump.weights, values))
    for v in range(lump.m):
        values[v] -= mean
        lump.spare[v] = lump.weights[v] * values[v]
    cdef double variance = mean_product(lump, lump.spare, values)
    cdef vec scale = splat(<real> (1 / sqrt(variance)) if variance > 1e-30 else 0)
    for v in range(lump.m):
        values[v] *= scale
    return variance


cdef void project_on_row(Lump* lump, const vec* columns, index row, vec* out) noexcept nogil:
    """Write the standardised coordinate along the direction of a row."""
    cdef index j
    for j in range(lump.D):
        lump.slopes[j] = lanes(columns + j * lump.m)[row]
    combine(lump, columns, lump.slopes, out)
    standardise(lump, out)


cdef double refine(Lump* lump, const vec* columns, vec* along, bint by_kurtosis) noexcept nogil:
    """Take a step of the power method or of FastICA. Return the variance before standardising."""
    cdef index j, v
    for v in range(lump.m):
        lump.spare[v] = lump.weights[v] * along[v]
        if by_kurtosis:
            lump.spare[v] *= along[v] * along[v] - splat(3)
    for j in range(lump.D):
        lump.slopes[j] = mean_product(lump, lump.spare, columns + j * lump.m)
    combine(lump, columns, lump.slopes, along)
    return standardise(lump, along)


cdef void square_distances(
    const vec* columns, index D, index m, index row, vec* out
) noexcept nogil:
    """Write the squared distances from a row or, for -1, from the origin."""
    cdef vec sums[WIDTH]
    cdef vec centre, gap
    cdef index j, tile, v
    for tile in range(m // WIDTH):
        fill(sums, WIDTH, 0)
        for j in range(D):
            centre = splat(0 if row < 0 else lanes(columns + j * m)[row])
            for v in range(WIDTH):
                gap = columns[j * m + tile * WIDTH + v] - centre
                sums[v] += gap * gap
        copy(out + tile * WIDTH, sums, WIDTH)


cdef inline index row_at(double share, index n) noexcept nogil:
    return max(0, min(<index> (share * n), n - 1))
