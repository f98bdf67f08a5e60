# Many small symmetric matrices at once, with no BLAS threads to compete with ours.

cdef inline void subtract_multiple(
    double* target, const double* source, double factor, index count
) noexcept nogil:
    cdef index i
    for i in range(count):
        target[i] -= factor * source[i]


cdef bint factorise_one(
    const double* covariance, index D, vec* table, double* whitening
) noexcept nogil:
    """Turn [I | covariance] into [L^-1 | L'] by elimination, LANES rows at a time.

    The table is held in strips, each one vector wide. As the two triangles do not overlap, a
    block b of rows has the left one in strips 0 to b, and the right one from strip b + 1.
    """
    cdef index b, i, j, s, n = ceil_div(D, LANES), height = n * LANES
    cdef real scales[LANES]
    cdef vec* pivots
    fill(table, (n + 1) * height, 0)
    for i in range(D):
        lanes(table + i // LANES * height + i)[i % LANES] = 1
        for s in range(i // LANES, n):
            for j in range(min(<index> LANES, D - s * LANES)):
                lanes(table + (s + 1) * height + i)[j] = covariance[i * D + s * LANES + j]
    for b in range(n):
        pivots = table + (b + 1) * height
        eliminate(pivots, pivots, 0, b * LANES, D, scales, True)
        for i in range(LANES):
            if not 0 < scales[i] < INFINITY:
                return False
        for s in range(n + 1):
            if s != b + 1:
                eliminate(table + s * height, pivots, s * LANES if s <= b else 0, b * LANES, D,
                          scales, False)
    for i in range(D):
        for s in range(i // LANES + 1):
            for j in range(min(<index> LANES, D - s * LANES)):
                whitening[i * D + s * LANES + j] = lanes(table + s * height + i)[j]
    return True


cdef inline void eliminate(
    vec* strip, const vec* pivots, index first, index top, index D, real* scales, bint is_pivot
) noexcept nogil:
    """Finish a strip's block of rows from `top`, given its rows from `first` up to there."""
    cdef vec rows[LANES]
    cdef index j
    cdef int r, q
    copy(rows, strip + top, LANES)
    for j in range(first, top):
        for r in range(LANES):
            rows[r] -= splat(lanes(pivots + j)[r]) * strip[j]
    for r in range(LANES):
        if is_pivot:
            strip[top + r] = rows[r]
            scales[r] = 1 / sqrt(lanes(strip + top + r)[r]) if top + r < D else 1
        strip[top + r] = rows[r] * splat(scales[r])
        for q in range(r + 1, LANES):
            rows[q] -= splat(lanes(pivots + top + r)[q]) * strip[top + r]


def whiten(const double[:, :, ::1] covariances not None, int n_threads):
    """Return the inverse lower Cholesky factors, with NaN for a matrix not positive definite."""
    cdef index k, i, K = covariances.shape[0], D = covariances.shape[1]
    require(covariances.shape[2] == D, "square matrices")
    result = np.zeros((K, D, D))
    cdef double[:, :, ::1] whitening = result
    n_threads = max(1, min(n_threads, K, K * D * D * D // THREAD_WORK))
    cdef index size = (ceil_div(D, LANES) + 1) * ceil_div(D, LANES) * LANES
    size += GUARD_BYTES // sizeof(vec) if n_threads > 1 else 0
    cdef Memory memory = Memory()
    cdef vec* tables = <vec*> memory.take(n_threads * size * sizeof(vec))
    for k in prange(K, nogil=True, num_threads=n_threads, use_threads_if=n_threads > 1):
        if not factorise_one(&covariances[k, 0, 0], D, tables + threadid() * size,
                             &whitening[k, 0, 0]):
            for i in range(D):
                whitening[k, i, i] = NAN
    return result


def unpack_symmetric(const double[:, :] packed not None, index D):
    """Expand (K, D (D + 1) / 2) lower triangles into (K, D, D) matrices."""
    require(packed.shape[1] == triangle(D), "triangles")
    result = np.empty((packed.shape[0], D, D))
    cdef double[:, :, ::1] matrices = result
    cdef index k, i, j
    for k in range(packed.shape[0]):
        for i in range(D):
            for j in range(i + 1):
                matrices[k, i, j] = matrices[k, j, i] = packed[k, triangle(i) + j]
    return result
