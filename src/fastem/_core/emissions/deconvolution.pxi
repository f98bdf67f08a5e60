# Gaussians that are seen through known errors, which differ from frame to frame.

cdef class Deconvolution(Emission):
    """A frame holds D values and then the lower triangle of their errors' covariance, by rows.

    With T the sum of that and a component's covariance, and u = T^-1 (x - mean), the totals of each
    component are its count and the sums of u, of T^-1 and of u u', the last two as lower triangles.
    If both covariances are diagonal, diagonals take the place of all the triangles.
    """

    cdef index n_values, n_entries  # D, and the size of a triangle or a diagonal
    cdef bint is_diagonal
    cdef real* means
    cdef real* covariances

    def __init__(self, means, covariances):
        """`covariances` is (K, D), or else holds lower triangles."""
        cdef index K = means.shape[0], D = means.shape[1], P = covariances.shape[1]
        require(P == D or 2 * P == D * (D + 1), "covariances")
        self.n_components, self.n_values, self.n_entries, self.n_features = K, D, P, D + P
        self.is_diagonal, self.allows_gaps = P == D, True
        self.means = self.memory.converted(means.ravel(), K * D)
        self.covariances = self.memory.converted(covariances.ravel(), K * P)
        self.n_totals = self.n_sums = K * (1 + D + 2 * P)
        self.n_memo, self.n_scratch = K * (P + D) * WIDTH, 2 * D * WIDTH
        self.cost = K * (40 * D + (0 if self.is_diagonal else 2 * D * P))

    cdef inline vec* solved(self, Tile* tile, index k) noexcept nogil:
        """Where scoring leaves -T^-1, and after it u."""
        return tile.memo + k * (self.n_entries + self.n_values) * WIDTH

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        cdef index i, k, v, D = self.n_values, P = self.n_entries
        cdef vec* matrix
        cdef vec x
        for k in range(self.n_components):
            matrix = self.solved(tile, k)
            for i in range(P):
                subtract(tile.columns + (D + i) * WIDTH, -self.covariances[k * P + i],
                         matrix + i * WIDTH)
            for i in range(D):
                for v in range(WIDTH):
                    x = tile.columns[i * WIDTH + v]
                    matrix[(P + i) * WIDTH + v] = if_seen(x, x - splat(self.means[k * D + i]),
                                                          splat(0))
            fill(scores + k * WIDTH, WIDTH, 0)
            for i in range(D):
                self.eliminate(tile, matrix, i, scores + k * WIDTH)

    cdef inline void eliminate(self, Tile* tile, vec* matrix, index p, vec* scores) noexcept nogil:
        """Sweep on value p (Goodnight, 1979), and add its density given those before it.

        A missing value has a pivot whose inverse is 0, which leaves zeros in its row and column.
        """
        cdef index i, j, v, D = self.n_values
        cdef vec* pivot = matrix + (p if self.is_diagonal else p * (p + 3) // 2) * WIDTH
        cdef vec* residuals = matrix + self.n_entries * WIDTH
        cdef vec* column = tile.scratch
        cdef vec* entry
        cdef vec inverse[WIDTH]
        cdef vec scaled[WIDTH]
        cdef vec pull[WIDTH]
        cdef vec x, variance
        for v in range(WIDTH):
            x, variance = tile.columns[p * WIDTH + v], pivot[v]
            if not self.is_diagonal:  # singular errors must not be rounded to a negative variance
                variance = vmax(variance, tile.columns[(D + p * (p + 3) // 2) * WIDTH + v]
                                * splat(EPSILON))
            inverse[v] = if_seen(x, splat(1) / variance, splat(0))
            pull[v] = residuals[p * WIDTH + v] * inverse[v]
            scores[v] -= splat(0.5) * (residuals[p * WIDTH + v] * pull[v]
                                       + if_seen(x, vlog(splat(2 * M_PI) * variance), splat(0)))
        if not self.is_diagonal:
            for i in range(D):
                copy(column + i * WIDTH, matrix + triangle_place(i, p) * WIDTH, WIDTH)
            for i in range(D):
                entry = matrix + i * (i + 1) // 2 * WIDTH
                for v in range(WIDTH):
                    scaled[v] = column[i * WIDTH + v] * inverse[v]
                    residuals[i * WIDTH + v] -= column[i * WIDTH + v] * pull[v]
                for j in range(i + 1):
                    for v in range(WIDTH):
                        entry[j * WIDTH + v] -= scaled[v] * column[j * WIDTH + v]
            for i in range(D):
                entry = matrix + triangle_place(i, p) * WIDTH
                for v in range(WIDTH):
                    entry[v] = column[i * WIDTH + v] * inverse[v]
        for v in range(WIDTH):
            pivot[v], residuals[p * WIDTH + v] = splat(0) - inverse[v], pull[v]

    cdef void accumulate_one(self, Tile* tile, index k, const vec* weights) noexcept nogil:
        cdef index i, j, v, place = 0, D = self.n_values, P = self.n_entries
        cdef vec* matrix = self.solved(tile, k)
        cdef vec* pulls = matrix + P * WIDTH
        cdef vec* sums = tile.sums + k * (1 + D + 2 * P)
        cdef vec weighted[WIDTH]
        cdef vec negated[WIDTH]
        sums[0] += tile_sum(weights)
        for v in range(WIDTH):
            negated[v] = splat(0) - weights[v]
        for i in range(D):
            for v in range(WIDTH):
                weighted[v] = weights[v] * pulls[i * WIDTH + v]
            sums[1 + i] += tile_sum(weighted)
            for j in range(i if self.is_diagonal else 0, i + 1):
                add_products(sums + 1 + D + place, negated, matrix + place * WIDTH)
                add_products(sums + 1 + D + P + place, weighted, pulls + j * WIDTH)
                place += 1


cdef inline index triangle_place(index i, index j) noexcept nogil:
    return max(i, j) * (max(i, j) + 1) // 2 + min(i, j)
