# Gaussians with diagonal covariances: log p = constant - sum_j (x_j s_j - m_j)^2, where
# s = 1 / sqrt(2 variance) and m = s mean.

cdef class DiagonalGaussian(Gaussian):
    cdef real* pairs      # (K, D, 2): s and m
    cdef real* rows       # (K, 2, D): the same, padded like the means
    cdef real* variances  # padded too, only with missing values
    cdef real* heights    # padded too: each feature's share of the constant, if any can be missing

    def __init__(self, const double[:, ::1] means, const double[:, ::1] variances,
                 bint allows_gaps):
        self.set_means(means, allows_gaps)
        cdef index k, K = self.n_components, D = self.n_features, R = self.n_row_vectors
        require(variances.shape[0] == K and variances.shape[1] == D, "variances")
        cdef bint suits_frames = D > NARROW and (
            D % LANES == 0 and K >= 16 or 2 * D > LANES and is_crowded(K * 2 * D)
        )
        self.lay_out_sums(2 * D, 2 * R, TILE if suits_frames else (8 * D - 40) / (3 + 1.6 * R))
        self.cost = K * (2 * D + 8)
        # A vector for each component, beside a chunk of the rows, one row or the rounded frames.
        cdef index n_aligned = R if suits_whole_rows(R) else CHUNK
        self.n_scratch = K + max(TILE * n_aligned, ceil_div(D, 2) * TILE_WORDS)
        self.pairs, self.rows = self.memory.reals(K * D * 2), self.memory.reals(2 * K * R * LANES)
        self.variances = self.memory.reals(K * R * LANES * allows_gaps)
        self.heights = self.memory.reals((K if allows_gaps else 1) * R * LANES)
        for k in range(K):
            self.set_component(k, &means[k, 0], &variances[k, 0])

    cdef void set_component(
        self, index k, const double* mean, const double* variance
    ) noexcept nogil:
        cdef index j, D = self.n_features, R = self.n_row_vectors
        cdef real* scales = lanes(self.row(k))
        cdef real* centres = lanes(self.row(k) + R)
        cdef real* pairs = self.pairs + 2 * k * D
        cdef vec* heights = <vec*> self.heights + k * R * self.allows_gaps
        cdef double constant = 0
        for j in range(D):
            scales[j] = <real> sqrt(0.5 / variance[j])
            centres[j] = <real> (scales[j] * mean[j])
        for j in range(R):
            heights[j] = vlog(self.row(k)[j] * splat(1 / sqrt(M_PI)))
        for j in range(D):
            pairs[2 * j], pairs[2 * j + 1] = scales[j], centres[j]
            constant += lanes(heights)[j]
        for j in range(D * self.allows_gaps):
            self.variances[k * R * LANES + j] = <real> variance[j]
        self.constants[k] = <real> constant

    cdef inline vec* row(self, index k) noexcept nogil:
        return <vec*> self.rows + 2 * k * self.n_row_vectors

    cdef void score_range(self, Tile* tile, vec* scores, index first, index stop) noexcept nogil:
        cdef index k, n = stop - first, D = self.n_features
        cdef const real* pairs = self.pairs + 2 * first * D
        cdef vec* own = scores + first * WIDTH
        if tile.has_missing:
            for k in range(first, stop):
                self.score_observed(tile, k, scores + k * WIDTH)
        elif tile.n_frames > LANES:
            score_diagonal(tile.columns, D, pairs, self.constants + first, n, own, WIDTH)
        elif tile.n_frames > 1 or n < self.n_components:
            score_diagonal(tile.columns, D, pairs, self.constants + first, n, own, 1)
        else:
            self.score_one(tile, scores)
        for k in range(first, first if self.exact is None else stop):
            if self.is_exact(k):
                self.score_exactly(tile, k, first_bits(TILE), self.constants, scores)

    cdef void score_exactly(
        self, Tile* tile, index k, uint64_t frames, const real* constants, vec* scores
    ) noexcept nogil:
        """Replace some frames' scores. All the terms of an exact component are exact."""
        cdef index frame
        for frame in range(TILE):
            if frames >> frame & 1:
                lanes(scores)[k * TILE + frame] = constants[k]
        self.exact.subtract_terms(tile, k, frames, self.n_features, scores + k * WIDTH)

    cdef void score_one(self, Tile* tile, vec* scores) noexcept nogil:
        """Score a lone frame, with its features across the lanes."""
        cdef index c, k, R = self.n_row_vectors
        cdef const vec* rows = <vec*> self.rows
        cdef vec* x = tile.scratch
        cdef vec* distances = x + R
        cdef vec z, distance
        x[R - 1] = splat(0)
        memcpy(x, row_of(tile, 0), self.n_features * sizeof(real))
        for k in range(self.n_components):
            distance = splat(0)
            for c in range(R):
                z = x[c] * rows[2 * k * R + c] - rows[(2 * k + 1) * R + c]
                distance += z * z
            distances[k] = distance
        sum_each(distances, self.n_components)
        for k in range(self.n_components):
            fill(scores + k * WIDTH, WIDTH, self.constants[k] - lanes(distances)[k])

    cdef void score_observed(self, Tile* tile, index k, vec* scores) noexcept nogil:
        cdef vec constant[WIDTH]
        cdef vec distance[WIDTH]
        cdef const real* heights = self.heights + k * self.n_row_vectors * LANES
        cdef vec x, z
        cdef index i, j, v
        fill(constant, WIDTH, 0)
        fill(distance, WIDTH, 0)
        for j in range(self.n_features):
            i = k * self.n_features + j
            for v in range(WIDTH):
                x = tile.columns[j * WIDTH + v]
                z = x * splat(self.pairs[2 * i]) - splat(self.pairs[2 * i + 1])
                distance[v] = if_seen(x, distance[v] + z * z, distance[v])
                constant[v] = if_seen(x, constant[v] + splat(heights[j]), constant[v])
        for v in range(WIDTH):
            tile.memo[k * WIDTH + v] = constant[v]
            scores[v] = constant[v] - distance[v]

    cdef void score_shares(
        self, Tile* tile, const Share* shares, index n, const real* constants, vec* scores
    ) noexcept nogil:
        cdef FrameWork work = FrameWork(shares, n, lanes(scores), NULL, constants)
        if suits_whole_rows(self.n_row_vectors):
            score_rows(self, tile, work)
        else:
            go_by_frame(self, tile, work, SCORES)
        cdef index i
        for i in range(0 if self.exact is None else n):
            if self.is_exact(shares[i].k):
                self.score_exactly(tile, shares[i].k, shares[i].frames, constants, scores)

    cdef void accumulate_scaled(
        self, Tile* tile, const int* chosen, index n, const vec* weights, const vec* missing_weights
    ) noexcept nogil:
        chosen = self.without_exact(tile, chosen, &n, weights)
        if tile.has_missing:
            add_diagonal(self, tile, chosen, n, weights, missing_weights, True)
        elif not add_if_narrow(self, tile, chosen, n, weights, False):
            add_diagonal(self, tile, chosen, n, weights, missing_weights, False)

    cdef void flush_by_frame(self, vec* sums, double* totals) noexcept nogil:
        drain(lanes(sums), totals, self.n_features)
        drain(lanes(sums + self.n_row_vectors), totals + self.n_features, self.n_features)


cdef inline void add_diagonal(
    DiagonalGaussian gaussian, Tile* tile, const int* chosen, index n, const vec* weights,
    const vec* missing_weights, bint has_missing,
) noexcept nogil:
    cdef Share* shares = <Share*> (tile.scratch + TILE * CHUNK)
    cdef index i, k, n_shares = 0
    cdef uint64_t frames
    cdef vec* sums
    for i in range(n):
        k = chosen[i]
        sums = tile.sums + k * gaussian.n_component_sums
        frames = frames_above(weights + k * WIDTH, 0)
        if gaussian.add_count(sums, weights + k * WIDTH, frames):
            shares[n_shares] = Share(k, frames)
            n_shares += frames != 0
        else:
            add_diagonal_lanes(gaussian, tile, k, weights + k * WIDTH, missing_weights + k * WIDTH,
                               sums + HEADER + gaussian.n_frame_sums, has_missing)
    cdef FrameWork work = FrameWork(shares, n_shares, lanes(weights), lanes(missing_weights), NULL)
    go_by_frame(gaussian, tile, work, MOMENTS_WITH_MISSING if has_missing else MOMENTS)
