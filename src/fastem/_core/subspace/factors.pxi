# The small symmetric problems of a subspace model: one for each item, or for each block of the
# loadings. Symmetric matrices are packed lower triangles.

cdef inline int threads_for(int n_threads, index n_tasks, double task_work) noexcept:
    return <int> max(1, min(<double> min(n_threads, n_tasks), n_tasks * task_work / LEAST_PIECE))


def infer_factors(real[:, ::1] tables not None, index R, bint central, int n_threads):
    """Turn what the data say about each item's R factors into their posterior, in place.

    A table holds the precision that the data add to the prior's, then a row for the linear term.
    It becomes E[(h, 1)(h, 1)'] or, if `central`, that with the covariance in place of E[h h'].
    Return the log of the factor by which h raises each item's likelihood.
    """
    require(R >= 0 and tables.shape[1] == triangle(R + 1), "tables")
    cdef index i, n = tables.shape[0], size = triangle(R + 1) + sweep_scratch(R)
    result = np.empty(n)
    cdef double[::1] evidence = result
    n_threads = threads_for(n_threads, ceil_div(n, LANES), size * (R + 2.0 * LANES))
    cdef Memory memory = Memory()
    cdef vec* scratch = <vec*> memory.take(n_threads * size * sizeof(vec))
    for i in prange(ceil_div(n, LANES), nogil=True, num_threads=n_threads, schedule="guided",
                    use_threads_if=n_threads > 1):
        infer_in_lanes(&tables[i * LANES, 0], min(<index> LANES, n - i * LANES), R, central,
                       scratch + threadid() * size, &evidence[i * LANES])
    return result


cdef void infer_in_lanes(
    real* tables, index n_items, index R, bint central, vec* table, double* evidence
) noexcept nogil:
    cdef index a, b, lane, size = triangle(R + 1)
    cdef vec* means = table + triangle(R)
    cdef vec mean
    for a in range(size - 1):
        for lane in range(LANES):
            lanes(table + a)[lane] = tables[min(lane, n_items - 1) * size + a]
    for a in range(R):
        table[triangle(a) + a] += splat(1)
    means[R] = splat(0)
    cdef vec gain = sweep(table, R)
    gain = splat(-0.5) * (gain + means[R])
    for lane in range(n_items):
        evidence[lane] = lanes(&gain)[lane]
    means[R] = splat(1)
    for a in range(R):
        mean = splat(0) if central else means[a]
        for b in range(a + 1):
            table[triangle(a) + b] = mean * means[b] - table[triangle(a) + b]
    for a in range(size):
        for lane in range(n_items):
            tables[lane * size + a] = lanes(table + a)[lane]


def block_grams(const double[:, :, ::1] a not None, const double[:, :, ::1] b not None,
                int n_threads):
    """Return the symmetric a[k]' b[k] for each k, packed."""
    cdef index k, i, K = a.shape[0], D = a.shape[1], R = a.shape[2]
    require(b.shape[0] == K and b.shape[1] == D and b.shape[2] == R and D > 0 and R > 0, "blocks")
    link_blas()
    result = np.empty((K, triangle(R)))
    cdef double[:, ::1] grams = result
    n_threads = threads_for(n_threads, K, R * R * (1 + D / 8.0))
    cdef Memory memory = Memory()
    cdef double* squares = <double*> memory.take(n_threads * R * R * sizeof(double))
    cdef double* square
    for k in prange(K, nogil=True, num_threads=n_threads, use_threads_if=n_threads > 1):
        square = squares + threadid() * R * R
        multiply_block(Matrix(<double*> &a[k, 0, 0], 1, R),
                       Matrix(<double*> &b[k, 0, 0], R, 1), Matrix(square, R, 1),
                       <int> R, <int> R, <int> D, False)
        for i in range(R):
            memcpy(&grams[k, triangle(i)], square + i * R, (i + 1) * sizeof(double))
    return result


def solve_blocks(const double[:, ::1] matrices not None, double[:, :, ::1] rows not None,
                 int n_threads):
    """Multiply rows[k] by the inverse of matrices[k], in place. Return which have an inverse."""
    cdef index k, K = rows.shape[0], D = rows.shape[1], R = rows.shape[2]
    require(matrices.shape[0] == K and matrices.shape[1] == triangle(R) and D > 0 and R > 0,
            "blocks")
    link_blas()
    result = np.empty(K, np.intc)
    cdef int[::1] faults = result
    n_threads = threads_for(n_threads, K, R * R * (R + D) / 8.0)
    cdef Memory memory = Memory()
    cdef double* squares = <double*> memory.take(n_threads * R * R * sizeof(double))
    for k in prange(K, nogil=True, num_threads=n_threads, use_threads_if=n_threads > 1):
        faults[k] = solve_one(&matrices[k, 0], <int> R, &rows[k, 0, 0], <int> D,
                              squares + threadid() * R * R)
    return result == 0


cdef int solve_one(
    const double* packed, int R, double* rows, int n_rows, double* square
) noexcept nogil:
    cdef index i, j
    cdef int fault
    for i in range(R):
        for j in range(i + 1):
            square[j * R + i] = packed[triangle(i) + j]
    dposv(b"L", &R, &n_rows, square, &R, rows, &R, &fault)
    return fault
