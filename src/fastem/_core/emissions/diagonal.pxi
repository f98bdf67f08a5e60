# Gaussians with diagonal covariances: log p = constant - sum_j (x_j s_j - m_j)^2, where
# s = 1 / sqrt(2 variance) and m = s mean.

cdef class DiagonalGaussian(Gaussian):
    cdef real* pairs      # (K, D, 2): s and m
    cdef real* scales     # s again, padded like the means
    cdef real* variances  # padded too, only with gaps
    cdef real* heights    # (K, D): each feature's share of the constant, only with gaps
    cdef Screen screen

    def __init__(self, const double[:, ::1] means, const double[:, ::1] variances,
                 const double[:, ::1] log_widths, bint allows_gaps):
        """`log_widths` is log(2 pi variance), which NumPy computes faster than libm."""
        self.set_means(means, allows_gaps)
        cdef index k, j, K = self.n_components, D = self.n_features
        require(variances.shape[0] == K and variances.shape[1] == D
                and log_widths.shape[0] == K and log_widths.shape[1] == D, "variances")
        self.lay_out_sums(2 * D, 2 * self.n_row_vectors, 6 + 3 * self.n_row_vectors)
        self.cost, self.n_scratch = K * (2 * D + 8), D * WIDTH
        self.pairs = self.memory.reals(K * D * 2)
        self.scales = self.memory.reals(K * self.n_row_vectors * LANES)
        self.variances = self.memory.reals(K * self.n_row_vectors * LANES * allows_gaps)
        cdef real scale
        cdef double constant
        cdef double[::1] constants = np.empty(K)
        for k in range(K):
            constant = 0
            for j in range(D):
                scale = <real> sqrt(0.5 / variances[k, j])
                self.pairs[2 * (k * D + j)] = scale
                self.scales[k * self.n_row_vectors * LANES + j] = scale
                self.pairs[2 * (k * D + j) + 1] = <real> (scale * means[k, j])
                if allows_gaps:
                    self.variances[k * self.n_row_vectors * LANES + j] = <real> variances[k, j]
                constant -= 0.5 * log_widths[k, j]
            self.constants[k], constants[k] = <real> constant, constant
        if HAS_SHORTS and D >= 24 and K >= 64:
            self.screen = Screen(np.asarray(means), np.asarray(variances), np.asarray(constants))
            self.stage = D
        if allows_gaps:
            self.heights = self.memory.converted(-0.5 * np.ravel(log_widths), K * D)

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        cdef index k = 0, K = self.n_components, D = self.n_features
        if tile.has_gaps:
            for k in range(K):
                self.score_observed(tile, k, scores + k * WIDTH)
            return
        if tile.n_frames == 1:
            self.score_one(tile, scores)
            return
        while k + BLOCK <= K:
            if tile.n_frames <= LANES:
                score_diagonal(tile.columns, D, self.pairs, self.constants, scores, k, BLOCK, 1)
            else:
                score_diagonal(tile.columns, D, self.pairs, self.constants, scores, k, BLOCK, WIDTH)
            k += BLOCK
        while k < K:
            score_diagonal(tile.columns, D, self.pairs, self.constants, scores, k, 1, WIDTH)
            k += 1

    cdef void score_one(self, Tile* tile, vec* scores) noexcept nogil:
        """Score a lone frame, with its features across the lanes."""
        cdef index c, k, R = self.n_row_vectors
        cdef const vec* means = <vec*> self.means
        cdef const vec* scales = <vec*> self.scales
        cdef vec* x = tile.scratch
        cdef vec z, distance
        x[R - 1] = splat(0)
        memcpy(x, row_of(tile, 0), self.n_features * sizeof(real))
        for k in range(self.n_components):
            distance = splat(0)
            for c in range(R):
                z = (x[c] - means[k * R + c]) * scales[k * R + c]
                distance += z * z
            fill(scores + k * WIDTH, WIDTH, self.constants[k] - lane_sum(distance))

    cdef double bound(self, Tile* tile, vec* scores) noexcept nogil:
        self.screen.bound(tile, scores)
        return 16.0 / REAL_BITS

    cdef void refine(
        self, const vec* columns, const int* chosen, index n, index first, index stop, vec* scores
    ) noexcept nogil:
        cdef vec distance[8]
        cdef const real* pairs[8]
        cdef vec z
        cdef index block, i, j, k
        for block in range(0, n, 8):
            for i in range(8):  # a short block repeats its last component
                k = chosen[min(block + i, n - 1)]
                distance[i], pairs[i] = splat(0), self.pairs + 2 * k * self.n_features
            for j in range(stop):
                for i in range(8):
                    z = columns[j * WIDTH] * splat(pairs[i][2 * j]) - splat(pairs[i][2 * j + 1])
                    distance[i] += z * z
            for i in range(8):
                k = chosen[min(block + i, n - 1)]
                scores[k * WIDTH] = splat(self.constants[k]) - distance[i]

    cdef double share(self, index first, index stop) noexcept nogil:
        return 1.3  # one vector at a time is slower

    cdef void score_observed(self, Tile* tile, index k, vec* scores) noexcept nogil:
        cdef vec constant[WIDTH]
        cdef vec distance[WIDTH]
        cdef vec x, z
        cdef index i, j, v
        fill(constant, WIDTH, 0)
        fill(distance, WIDTH, 0)
        for j in range(self.n_features):
            i = k * self.n_features + j
            for v in range(WIDTH):
                x = tile.columns[j * WIDTH + v]
                z = x * splat(self.pairs[2 * i]) - splat(self.pairs[2 * i + 1])
                z = if_seen(x, z, splat(0))
                distance[v] += z * z
                constant[v] += if_seen(x, splat(self.heights[i]), splat(0))
        for v in range(WIDTH):
            tile.memo[k * WIDTH + v] = constant[v]
            scores[v] = constant[v] - distance[v]

    cdef void accumulate_each(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        if not add_if_narrow(self, tile, chosen, n, posteriors, False):
            Emission.accumulate_each(self, tile, chosen, n, posteriors)

    cdef void add_by_lane(self, Tile* tile, index k, const vec* weights, vec* sums) noexcept nogil:
        if tile.has_gaps:
            add_diagonal_lanes(self, tile, k, weights, sums, True)
        else:
            add_diagonal_lanes(self, tile, k, weights, sums, False)

    cdef void add_by_frame(
        self, Tile* tile, index k, const real* weights, uint64_t frames, vec* sums
    ) noexcept nogil:
        cdef index left, first = 0
        while first < self.n_row_vectors:  # as many vectors at once as the registers hold
            left = self.n_row_vectors - first
            if tile.has_gaps and left >= 3:
                first += add_diagonal_frames(self, tile, k, weights, frames, sums, first, 3, True)
            elif tile.has_gaps or left == 1:
                first += add_diagonal_frames(self, tile, k, weights, frames, sums, first, 1,
                                             tile.has_gaps)
            elif left == 2:
                first += add_diagonal_frames(self, tile, k, weights, frames, sums, first, 2, False)
            elif left == 3 or left == 6:
                first += add_diagonal_frames(self, tile, k, weights, frames, sums, first, 3, False)
            elif left == 5:
                first += add_diagonal_frames(self, tile, k, weights, frames, sums, first, 5, False)
            else:
                first += add_diagonal_frames(self, tile, k, weights, frames, sums, first, 4, False)

    cdef void flush_by_frame(self, vec* sums, double* totals) noexcept nogil:
        drain(lanes(sums), totals, self.n_features)
        drain(lanes(sums + self.n_row_vectors), totals + self.n_features, self.n_features)


cdef inline void score_diagonal(
    const vec* columns, index D, const real* pairs, const real* constants, vec* scores,
    index first, int n_components, int n_vectors,
) noexcept nogil:
    """Score one block of components, in registers."""
    cdef vec distance[BLOCK][WIDTH]
    cdef const real* pair
    cdef vec z
    cdef index k, j, v
    for k in range(n_components):
        for v in range(WIDTH):
            distance[k][v] = splat(0)
    for j in range(D):
        for k in range(n_components):
            pair = pairs + 2 * ((first + k) * D + j)
            for v in range(n_vectors):
                z = columns[j * WIDTH + v] * splat(pair[0]) - splat(pair[1])
                distance[k][v] += z * z
    for k in range(n_components):
        for v in range(WIDTH):
            scores[(first + k) * WIDTH + v] = (
                splat(constants[first + k]) - distance[k][v if v < n_vectors else 0]
            )


cdef inline void add_diagonal_lanes(
    DiagonalGaussian gaussian, Tile* tile, index k, const vec* weights, vec* sums, bint has_gaps
) noexcept nogil:
    cdef const vec* columns = tile.columns
    cdef const real* mean = gaussian.mean(k)
    cdef vec weight[WIDTH]
    cdef vec deviation, first, second, missed
    cdef index j, v, D = gaussian.n_features
    copy(weight, weights, WIDTH)
    for j in range(D):
        first, second, missed = sums[j], sums[D + j], splat(0)
        for v in range(WIDTH):
            deviation = columns[j * WIDTH + v] - splat(mean[j])
            if has_gaps:
                missed += if_seen(deviation, splat(0), tile.gap_weights[v])
                deviation = if_seen(deviation, deviation, splat(0))
            first += weight[v] * deviation
            second += weight[v] * deviation * deviation
        if has_gaps:
            second += missed * splat(gaussian.variances[k * gaussian.n_row_vectors * LANES + j])
        sums[j], sums[D + j] = first, second


cdef inline int add_diagonal_frames(
    DiagonalGaussian gaussian, Tile* tile, index k, const real* weights, uint64_t frames,
    vec* sums, index start, int n_vectors, bint has_gaps,
) noexcept nogil:
    """Add `n_vectors` vectors of features, from vector `start` on, of the chosen frames."""
    cdef index R = gaussian.n_row_vectors
    cdef vec centre[5]
    cdef vec first[5]
    cdef vec second[5]
    cdef int n_last = <int> min(<index> LANES,
                                gaussian.n_features - (start + n_vectors - 1) * LANES)
    cdef const real* row
    cdef vec x, deviation, doubt
    cdef int frame, c
    copy(centre, <vec*> gaussian.mean(k) + start, n_vectors)
    copy(first, sums + start, n_vectors)
    copy(second, sums + R + start, n_vectors)
    while frames:
        frame = lowest_bit(frames)
        frames &= frames - 1
        row = row_of(tile, frame) + start * LANES
        for c in range(n_vectors):
            x = load(row + c * LANES) if c < n_vectors - 1 else load_first(row + c * LANES, n_last)
            deviation = x - centre[c]
            if has_gaps:
                doubt = if_seen(x, splat(0), (<vec*> gaussian.variances)[k * R + start + c])
                second[c] += splat(lanes(tile.gap_weights)[frame]) * doubt
                deviation = if_seen(x, deviation, splat(0))
            first[c] += splat(weights[frame]) * deviation
            second[c] += splat(weights[frame]) * deviation * deviation
    copy(sums + start, first, n_vectors)
    copy(sums + R + start, second, n_vectors)
    return n_vectors
