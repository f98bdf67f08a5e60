# A linear map of centred rows, in one pass over them.

cdef enum:
    ROWS_TOGETHER = 8  # whose sums fill the registers


def project_rows(const real[:, ::1] X not None, const real[::1] centre not None,
                 const real[::1] weights not None, const real[:, :] matrix not None,
                 real[:, ::1] out not None, int n_threads):
    """Set out to (X - centre) @ matrix. Return (X - centre)**2 @ weights."""
    cdef index i, j, r, n = X.shape[0], D = X.shape[1], R = out.shape[1]
    require(centre.shape[0] == D and weights.shape[0] == D and matrix.shape[0] == D
            and matrix.shape[1] == R and out.shape[0] == n and D > 0 and R > 0, "rows")
    result = np.empty(n)
    cdef double[::1] distances = result
    cdef index n_panels = ceil_div(R, LANES), size = (ROWS_TOGETHER + 1) * D + 512
    n_threads = threads_for(n_threads, n, D * (1.0 + n_panels))
    cdef Memory memory = Memory()
    cdef real* scratch = <real*> memory.take(n_threads * size * sizeof(real))
    cdef vec* panels = <vec*> memory.take(n_panels * D * sizeof(vec))
    fill(panels, n_panels * D, 0)
    for j in range(D):
        for r in range(R):
            lanes(panels + r // LANES * D + j)[r % LANES] = matrix[j, r]
    for i in prange(0, n, <index> ROWS_TOGETHER, nogil=True, num_threads=n_threads,
                    schedule="static", use_threads_if=n_threads > 1):
        project_few(&X[i, 0], min(<index> ROWS_TOGETHER, n - i), D, &centre[0], &weights[0],
                    panels, R, scratch + threadid() * size, &out[i, 0], &distances[i])
    return result


cdef void project_few(
    const real* rows, index n_rows, index D, const real* centre, const real* weights,
    const vec* panels, index R, real* centred, real* out, double* distances
) noexcept nogil:
    cdef vec total[ROWS_TOGETHER]
    cdef real* weighted = centred + ROWS_TOGETHER * D
    cdef const real* row
    cdef index i, j, panel
    for i in range(ROWS_TOGETHER):
        row = rows + min(i, n_rows - 1) * D
        for j in range(D):
            centred[i * D + j] = row[j] - centre[j]
            weighted[j] = centred[i * D + j] * weights[j]
        distances[min(i, n_rows - 1)] = inner_product(centred + i * D, weighted, D)
    for panel in range(ceil_div(R, LANES)):
        fill(total, ROWS_TOGETHER, 0)
        for j in range(D):
            for i in range(ROWS_TOGETHER):
                total[i] += splat(centred[i * D + j]) * panels[panel * D + j]
        for i in range(n_rows):
            memcpy(out + i * R + panel * LANES, &total[i],
                   min(<index> LANES, R - panel * LANES) * sizeof(real))
