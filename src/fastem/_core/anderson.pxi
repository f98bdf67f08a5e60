# Anderson's extrapolation of a fixed-point iteration, from the last few steps.

cdef enum:
    N_REMEMBERED = 4


cdef inline double dot(const double* a, const double* b, index n) noexcept nogil:
    cdef double totals[8]
    cdef index i, j
    memset(totals, 0, sizeof(totals))
    for i in range(n // 8):
        for j in range(8):
            totals[j] += a[8 * i + j] * b[8 * i + j]
    for i in range(n - n % 8, n):
        totals[0] += a[i] * b[i]
    for j in range(1, 8):
        totals[0] += totals[j]
    return totals[0]


cdef class Anderson:
    cdef double[:, ::1] ends, steps  # the changes from one step to the next; then the latest
    cdef index n_seen

    def __init__(self, index size):
        self.ends, self.steps = np.zeros((2, N_REMEMBERED + 1, size))

    def extrapolate(
        self, const double[::1] start not None, const double[::1] end not None, double reach
    ):
        """Note a step. Return a point at most `reach` steps beyond it, and how far it wanted."""
        cdef index i, j, n = self.ends.shape[1], n_changes = min(self.n_seen, <index> N_REMEMBERED)
        cdef index slot = max(self.n_seen - 1, 0) % N_REMEMBERED
        cdef double* step = &self.steps[N_REMEMBERED, 0]
        cdef double mix[N_REMEMBERED]
        require(start.shape[0] == end.shape[0] == n, "vectors")
        for j in range(n):
            self.ends[slot, j] = end[j] - self.ends[N_REMEMBERED, j]
            self.steps[slot, j] = end[j] - start[j] - step[j]
            self.ends[N_REMEMBERED, j], step[j] = end[j], end[j] - start[j]
        self.n_seen += 1

        self.least_squares(step, n_changes, mix)
        result = np.zeros(n)
        cdef double[::1] point = result
        for i in range(n_changes):
            subtract_multiple(&point[0], &self.ends[i, 0], mix[i], n)
        cdef double length = sqrt(dot(&point[0], &point[0], n) / dot(step, step, n))
        cdef double scale = min(1.0, reach / length)
        if dot(&point[0], step, n) < 0:  # that way lies a saddle; the way up is the opposite one
            scale = -scale
        for j in range(n):
            point[j] = end[j] + scale * point[j]
        return result, length

    cdef void least_squares(self, const double* step, index m, double* mix) noexcept:
        """Find the mix of the changes in step that comes nearest to the latest step."""
        cdef double gram[N_REMEMBERED][N_REMEMBERED + 1]
        cdef index i, j, n = self.steps.shape[1]
        for i in range(m):
            for j in range(i + 1):
                gram[i][j] = gram[j][i] = dot(&self.steps[i, 0], &self.steps[j, 0], n)
            gram[i][i] = gram[i][i] * (1 + 1e-8) + 1e-300
            gram[i][m] = dot(&self.steps[i, 0], step, n)
        for i in range(m):
            for j in range(m):
                if j != i:
                    subtract_multiple(gram[j], gram[i], gram[j][i] / gram[i][i], m + 1)
        for i in range(m):
            mix[i] = gram[i][m] / gram[i][i]
