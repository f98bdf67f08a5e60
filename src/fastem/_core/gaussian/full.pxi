# Gaussians with full covariances: log p = constant - |S x - m|^2, where S is the inverse
# Cholesky factor over sqrt 2 (lower triangular) and m = S mean.
#
# Leaving out the first rows of S gives the density of the other columns conditional on the
# first ones, the regressors. A frame with a missing regressor counts as wholly missing.

cdef class FullGaussian(Gaussian):
    cdef index n_regressors
    cdef real* factors     # (K, D, D + 1): a row of S, then its -m
    cdef real* heights     # (K, D): each term's share of the constant
    cdef real* precisions  # (K, D, D), padded like the means; only with missing values

    def __init__(self, const double[:, ::1] means, const double[:, :, ::1] whitening,
                 bint allows_gaps):
        self.set_means(means, allows_gaps)
        cdef index k, K = self.n_components, D = self.n_features
        cdef index P = D - whitening.shape[1]
        require(whitening.shape[0] == K and whitening.shape[2] == D and 0 <= P < D, "whitening")
        self.n_regressors = P
        cdef index R = self.n_row_vectors
        cdef index n_moments = D + triangle(D)
        cdef double break_even = (WIDTH * n_moments - 40) / (12 + 0.6 * (D + 4) * (R + 1))
        cdef bint suits_frames = D > NARROW and D >= LANES and is_crowded(K * n_moments)
        self.lay_out_sums(n_moments, (1 + R * LANES) * R, TILE if suits_frames else break_even)
        self.order_lane_sums()
        self.cost = K * (triangle(D) + 2 * D + 8) * (3 if allows_gaps else 1)
        self.n_scratch = 2 * TILE * R + allows_gaps * (room_for_missing(D) + room_to_complete(D))
        self.factors = self.memory.reals(K * D * (D + 1))
        self.heights = self.memory.reals(K * D)
        for k in range(K):
            self.set_component(k, &means[k, 0], &whitening[k, 0, 0])
        if allows_gaps:
            self.set_precisions(whitening)

    cdef void set_component(
        self, index k, const double* mean, const double* whitening
    ) noexcept nogil:
        cdef index i, j, D = self.n_features, P = self.n_regressors
        cdef real* row
        cdef double centre, height, constant = -0.5 * (D - P) * log(2 * M_PI)
        for i in range(P, D):
            row, centre = self.factor(k) + i * (D + 1), 0
            for j in range(i + 1):
                row[j] = <real> (M_SQRT1_2 * whitening[(i - P) * D + j])
                centre += row[j] * mean[j]
            row[D] = <real> -centre
            height = log(whitening[(i - P) * D + i])
            self.heights[k * D + i], constant = <real> height, constant + height
        self.constants[k] = <real> constant

    cdef set_precisions(self, const double[:, :, ::1] whitening):
        """Multiply out by hand, as BLAS's threads would go on spinning through the pass."""
        cdef index k, i, j, r, D = self.n_features, P = self.n_regressors
        cdef index stride = self.n_row_vectors * LANES
        cdef double* row = <double*> self.memory.take(D * sizeof(double))
        cdef real* precision = self.memory.reals(self.n_components * D * stride)
        self.precisions = precision
        for k in range(self.n_components):
            for i in range(D):
                memset(row, 0, D * sizeof(double))
                for r in range(max(0, i - P), D - P):
                    subtract_multiple(row, &whitening[k, r, 0], -whitening[k, r, i], i + 1)
                for j in range(i + 1):
                    precision[i * stride + j] = precision[j * stride + i] = <real> row[j]
            precision += D * stride

    cdef order_lane_sums(self):
        """Lay each block of rows out by columns, in the order in which it is summed."""
        cdef index i, j, D = self.n_features, first = n_lone_rows(D), n = D + triangle(first)
        while first < D:
            for j in range(first + BLOCK):
                for i in range(max(first, j), first + BLOCK):
                    self.places[n], n = <int> (D + triangle(i) + j), n + 1
            first += BLOCK

    cdef void leave_out(self, index k, index term) noexcept:
        cdef index size = self.n_features + 1
        memset(self.factor(k) + term * size, 0, size * sizeof(real))

    cdef void score_range(self, Tile* tile, vec* scores, index first, index stop) noexcept nogil:
        if tile.has_missing:
            score_completed(self, tile, scores)
        else:
            self.score_up_to(tile, scores, first, stop, self.n_features)

    cdef inline real* factor(self, index k) noexcept nogil:
        return self.factors + k * self.n_features * (self.n_features + 1)

    cdef void score_up_to(
        self, Tile* tile, vec* scores, index first, index stop, index n_terms
    ) noexcept nogil:
        """Score some components by their first terms."""
        cdef index k, P = self.n_regressors, D = self.n_features
        cdef vec own[WIDTH]
        for k in range(first, stop):
            fill(own, WIDTH, self.constants[k])
            if tile.n_frames <= LANES:
                score_full(tile.columns, P, n_terms, D, self.factor(k), own, 1)
            else:
                score_full(tile.columns, P, n_terms, D, self.factor(k), own, WIDTH)
            copy(scores + k * WIDTH, own, WIDTH)
            if self.is_exact(k):
                self.exact.subtract_terms(tile, k, first_bits(TILE), n_terms, scores + k * WIDTH)

    cdef void accumulate_scaled(
        self, Tile* tile, const int* chosen, index n, const vec* weights, const vec* missing_weights
    ) noexcept nogil:
        cdef MissingValues missing
        cdef index i
        chosen = self.without_exact(tile, chosen, &n, weights)
        if tile.has_missing:
            find_own_missing(self, tile, &missing)
            for i in range(n):
                add_completed(self, tile, &missing, chosen[i], weights + chosen[i] * WIDTH,
                              missing_weights + chosen[i] * WIDTH)
        elif not add_if_narrow(self, tile, chosen, n, weights, True):
            for i in range(n):
                add_full(self, tile, chosen[i], weights + chosen[i] * WIDTH)

    cdef void flush_by_frame(self, vec* sums, double* totals) noexcept nogil:
        cdef index i, D = self.n_features
        drain(lanes(sums), totals, D)
        for i in range(D):
            drain(lanes(sums + (1 + i) * self.n_row_vectors), totals + D + triangle(i), i + 1)
