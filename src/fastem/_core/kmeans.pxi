# k-means for starting points: greedy k-means++ seeding, then Lloyd's iterations.

cdef enum:
    BATCH = 8  # centres that are scored together; also the most candidates for a seed


cdef class KMeans:
    """Holds standardised points, transposed once, for any number of runs."""

    cdef const real[:, ::1] X
    cdef index n_points, n_tiles
    cdef vec* tiles
    cdef vec* weights
    cdef vec* nearest     # minus each point's squared distance from its centre
    cdef vec* assignment
    cdef double* tallies  # (tiles, BATCH)
    cdef int n_threads
    cdef Memory memory

    def __init__(self, const real[:, ::1] X not None, const double[::1] weights, int n_threads):
        cdef index i, j, n = X.shape[0], D = X.shape[1]
        require(n > 0 and (weights is None or weights.shape[0] == n), "points")
        self.X, self.n_points, self.n_tiles = X, n, ceil_div(n, TILE)
        self.n_threads = n_threads if n * D > THREAD_WORK else 1
        self.memory = Memory()
        self.tiles = <vec*> self.memory.reals(self.n_tiles * TILE * D)
        self.weights = <vec*> self.memory.reals(self.n_tiles * TILE)
        self.nearest = <vec*> self.memory.reals(self.n_tiles * TILE)
        self.assignment = <vec*> self.memory.reals(self.n_tiles * TILE)
        self.tallies = <double*> self.memory.take(self.n_tiles * BATCH * sizeof(double))
        for i in range(n):
            lanes(self.weights)[i] = 1 if weights is None else <real> weights[i]
            for j in range(D):
                lanes(self.tiles)[(i // TILE * D + j) * TILE + i % TILE] = X[i, j]

    def run(self, const double[:, ::1] uniforms not None, int n_iter):
        """Cluster, given (K, candidates) uniform draws. Return the labels and the inertia."""
        cdef index i, K = uniforms.shape[0], D = self.X.shape[1]
        require(K > 0 and 0 < uniforms.shape[1] <= BATCH, "candidates")
        cdef Memory memory = Memory()
        cdef real* centres = memory.reals(2 * D * (K + BATCH))  # as pairs for score_diagonal
        cdef double* sums = <double*> memory.take(K * (D + 1) * sizeof(double))
        fill(self.nearest, self.n_tiles * WIDTH, -INFINITY)
        for i in range(K):
            self.seed(centres, i, &uniforms[i, 0], uniforms.shape[1] if i else 1)
            PyErr_CheckSignals()
        cdef double previous = INFINITY, inertia = self.inertia()
        while n_iter > 0 and inertia < previous * (1 - 1e-4):
            self.move_centres(centres, K, sums)
            fill(self.nearest, self.n_tiles * WIDTH, -INFINITY)
            self.assign(centres, 0, K)
            n_iter, previous, inertia = n_iter - 1, inertia, self.inertia()
            PyErr_CheckSignals()
        labels = np.empty(self.n_points, np.int64)
        cdef int64_t[::1] out = labels
        for i in range(self.n_points):
            out[i] = <int64_t> lanes(self.assignment)[i]
        return labels, inertia

    cdef inline double mass(self, index tile, const vec* nearness) noexcept nogil:
        cdef vec total = splat(0)
        add_products(&total, self.weights + tile * WIDTH, nearness)
        return -lane_sum(total)

    cdef double inertia(self) noexcept nogil:
        cdef double total = 0
        cdef index tile
        for tile in range(self.n_tiles):
            total += self.mass(tile, self.nearest + tile * WIDTH)
        return total

    cdef index draw_point(self, double uniform) noexcept nogil:
        """Draw a point in proportion to its weight times its squared distance."""
        cdef index tile = 0, i, chosen = <index> (uniform * self.n_points) % self.n_points
        cdef double mass, left = uniform * self.inertia()
        while tile < self.n_tiles - 1 and left >= self.mass(tile, self.nearest + tile * WIDTH):
            left -= self.mass(tile, self.nearest + tile * WIDTH)
            tile += 1
        for i in range(tile * TILE, min((tile + 1) * TILE, self.n_points)):
            mass = -lanes(self.weights)[i] * lanes(self.nearest)[i]
            if mass > 0 and left >= 0:
                chosen, left = i, left - mass
        return chosen

    cdef void seed(self, real* centres, index k, const double* uniforms, index n) noexcept nogil:
        """Make centre k the one of n candidate points that lowers the inertia most."""
        cdef index i, j, tile, point, best = 0, D = self.X.shape[1]
        cdef real* candidates = centres + 2 * D * k
        cdef double inertias[BATCH]
        if k == 0:
            fill(self.nearest, self.n_tiles * WIDTH, -1)
        for i in range(n):
            point, inertias[i] = self.draw_point(uniforms[i]), 0
            for j in range(D):
                candidates[2 * (i * D + j)], candidates[2 * (i * D + j) + 1] = 1, self.X[point, j]
        if k == 0:
            fill(self.nearest, self.n_tiles * WIDTH, -INFINITY)
        if n > 1:
            for tile in prange(self.n_tiles, num_threads=self.n_threads,
                               use_threads_if=self.n_threads > 1):
                self.try_candidates(tile, candidates, n)
            for tile in range(self.n_tiles):
                for i in range(n):
                    inertias[i] += self.tallies[tile * BATCH + i]
            for i in range(n):
                best = i if inertias[i] < inertias[best] else best
        if best:
            memcpy(candidates, candidates + 2 * D * best, 2 * D * sizeof(real))
        self.assign(centres, k, k + 1)

    cdef void score_batch(self, index tile, const real* centres, index n, vec* out) noexcept nogil:
        cdef index D = self.X.shape[1]
        cdef const vec* columns = self.tiles + tile * D * WIDTH
        cdef real zeros[BATCH]
        memset(zeros, 0, sizeof(zeros))
        score_diagonal(columns, D, centres, zeros, n, out, WIDTH)

    cdef void try_candidates(self, index tile, const real* candidates, index n) noexcept nogil:
        cdef vec scores[BATCH * WIDTH]
        cdef index i, v
        self.score_batch(tile, candidates, n, scores)
        for i in range(n):
            for v in range(WIDTH):
                scores[i * WIDTH + v] = vmax(scores[i * WIDTH + v], self.nearest[tile * WIDTH + v])
            self.tallies[tile * BATCH + i] = self.mass(tile, scores + i * WIDTH)

    cdef void assign(self, const real* centres, index first, index stop) noexcept nogil:
        """Give each point to one of these centres if that is nearer than its own."""
        cdef index tile
        for tile in prange(self.n_tiles, num_threads=self.n_threads,
                           use_threads_if=self.n_threads > 1):
            self.assign_tile(tile, centres, first, stop)

    cdef void assign_tile(
        self, index tile, const real* centres, index first, index stop
    ) noexcept nogil:
        cdef vec scores[BATCH * WIDTH]
        cdef vec* nearest = self.nearest + tile * WIDTH
        cdef vec* assignment = self.assignment + tile * WIDTH
        cdef index k, v, n
        while first < stop:
            n = min(<index> BATCH, stop - first)
            self.score_batch(tile, centres + 2 * self.X.shape[1] * first, n, scores)
            for k in range(n):
                for v in range(WIDTH):
                    assignment[v] = if_less(nearest[v], scores[k * WIDTH + v], splat(first + k),
                                            assignment[v])
                    nearest[v] = vmax(scores[k * WIDTH + v], nearest[v])
            first += n

    cdef void move_centres(self, real* centres, index K, double* sums) noexcept nogil:
        cdef index i, j, k, D = self.X.shape[1]
        cdef double weight
        memset(sums, 0, K * (D + 1) * sizeof(double))
        for i in range(self.n_points):
            k, weight = <index> lanes(self.assignment)[i], lanes(self.weights)[i]
            sums[k * (D + 1) + D] += weight
            for j in range(D):
                sums[k * (D + 1) + j] += weight * self.X[i, j]
        for k in range(K):
            if sums[k * (D + 1) + D] > 0:
                for j in range(D):
                    centres[2 * (k * D + j) + 1] = <real> (sums[k * (D + 1) + j]
                                                           / sums[k * (D + 1) + D])


def standardize_columns(double[:, ::1] X not None):
    """Give each column the mean 0 and the variance 1, in place. Missing values become 0."""
    cdef index i, j, n = X.shape[0], D = X.shape[1]
    cdef double[::1] origins, counts, means, scales
    origins, counts, means, scales = np.zeros((4, D))
    with nogil:
        for j in range(D):  # a value of its own, so that a constant becomes exactly 0
            for i in range(n):
                if X[i, j] == X[i, j]:
                    origins[j] = X[i, j]
                    break
        for i in range(n):
            for j in range(D):
                counts[j] += X[i, j] == X[i, j]
                means[j] += X[i, j] - origins[j] if X[i, j] == X[i, j] else 0
        for j in range(D):
            means[j] /= max(counts[j], 1.0)
        for i in range(n):
            for j in range(D):
                X[i, j] = X[i, j] - origins[j] - means[j] if X[i, j] == X[i, j] else 0
                scales[j] += X[i, j] * X[i, j]
        for j in range(D):
            scales[j] = 1 / sqrt(max(scales[j] / n, 1e-300))
        for i in range(n):
            for j in range(D):
                X[i, j] *= scales[j]
