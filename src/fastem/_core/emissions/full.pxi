# Gaussians with full covariances: log p = constant - |S x - m|^2, where S is the inverse
# Cholesky factor over sqrt 2 (lower triangular) and m = S mean.
#
# Leaving out the first rows of S gives the density of the other columns conditional on the
# first ones, the regressors. A frame with a missing regressor counts as wholly missing.

cdef enum:
    STAGE = 8


cdef class FullGaussian(Gaussian):
    cdef index n_regressors
    cdef real* factors     # (K, D, D + 1): a row of S, then its m
    cdef real* precisions  # (K, D, D), only with gaps
    cdef real* panels      # the same, packed for `multiply`

    def __init__(self, const double[:, ::1] means, const double[:, :, ::1] whitening,
                 bint allows_gaps):
        self.set_means(means, allows_gaps)
        cdef index k, i, j, K = self.n_components, D = self.n_features
        cdef index P = D - whitening.shape[1]
        require(whitening.shape[0] == K and whitening.shape[2] == D and 0 <= P < D, "whitening")
        self.n_regressors = P
        if D >= 2 * STAGE and not P:
            self.n_bounded, self.stage = D - 3 * D // (4 * STAGE) * STAGE, STAGE
        cdef index R = self.n_row_vectors
        self.lay_out_sums(D + triangle(D), (1 + R * LANES) * R, 12 + 0.6 * (D + 4) * (R + 1))
        self.cost = K * (triangle(D) + 2 * D + 8) * (6 if allows_gaps else 1)
        self.n_scratch = D * WIDTH + max(2 * TILE * R,
                                         D * WIDTH + triangle(D + 1) + sweep_scratch(D))
        self.factors = self.memory.reals(K * D * (D + 1))
        cdef real* row
        cdef double constant, centre
        for k in range(K):
            constant = -0.5 * (D - P) * log(2 * M_PI)
            for i in range(P, D):
                row = self.factors + (k * D + i) * (D + 1)
                centre = 0
                for j in range(i + 1):
                    row[j] = <real> (M_SQRT1_2 * whitening[k, i - P, j])
                    centre += row[j] * means[k, j]
                row[D] = <real> centre
                constant += log(whitening[k, i - P, i])
            self.constants[k] = <real> constant
        if allows_gaps:
            # After the constants, the memo holds a vector of Gaps and D of columns, WIDTH times.
            self.n_memo += WIDTH * (1 + D)
            self.set_precisions(np.asarray(whitening).mT @ np.asarray(whitening))

    cdef set_precisions(self, const double[:, :, ::1] precisions):
        cdef index k, size = self.n_features * self.n_features
        self.precisions = self.memory.converted(np.ravel(precisions), self.n_components * size)
        self.panels = self.memory.reals(self.n_components * size)
        for k in range(self.n_components):
            pack_panels(&precisions[k, 0, 0], self.n_features, self.n_features, 1,
                        self.panels + k * size)

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        if tile.has_gaps:
            self.score_observed(tile, scores)
        else:
            self.score_up_to(tile, scores, self.n_features)

    cdef inline real* factor(self, index k) noexcept nogil:
        return self.factors + k * self.n_features * (self.n_features + 1)

    cdef void score_up_to(self, Tile* tile, vec* scores, index stop) noexcept nogil:
        cdef index k, first = self.n_regressors, D = self.n_features
        for k in range(self.n_components):
            fill(scores + k * WIDTH, WIDTH, self.constants[k])
            if tile.n_frames <= LANES:
                score_full(tile.columns, first, stop, D, self.factor(k), scores + k * WIDTH, 1)
            else:
                score_full(tile.columns, first, stop, D, self.factor(k), scores + k * WIDTH, WIDTH)

    cdef double bound(self, Tile* tile, vec* scores) noexcept nogil:
        self.score_up_to(tile, scores, self.n_bounded)
        return self.share(0, self.n_bounded)

    cdef void refine(
        self, const vec* columns, const int* chosen, index n, index first, index stop, vec* scores
    ) noexcept nogil:
        cdef index i, stage
        for i in range(n):
            for stage in range((stop - first) // STAGE):
                subtract_squared_rows(columns, self.n_features, self.factor(chosen[i]),
                                      scores + chosen[i] * WIDTH, first + stage * STAGE, STAGE, 1)

    cdef double share(self, index first, index stop) noexcept nogil:
        return <double> (triangle(stop) - triangle(first)) / triangle(self.n_features)

    cdef inline Gaps* gaps(self, Tile* tile, index v) noexcept nogil:
        return <Gaps*> (tile.memo + self.n_components * WIDTH + v * (1 + self.n_features))

    cdef inline vec* table(self, Tile* tile) noexcept nogil:
        return tile.scratch + 2 * self.n_features * WIDTH

    cdef inline vec if_usable(self, Tile* tile, index v, vec value) noexcept nogil:
        cdef index j
        for j in range(self.n_regressors):
            value = if_seen(tile.columns[j * WIDTH + v], value, splat(0))
        return value

    cdef vec condition(self, Tile* tile, index k, index v) noexcept nogil:
        """Leave one vector's deviations at the front of the scratch, and sweep its gaps."""
        cdef index j, D = self.n_features
        cdef vec x
        for j in range(D):
            x = tile.columns[j * WIDTH + v]
            tile.scratch[j * WIDTH + v] = if_seen(x, x - splat(self.mean(k)[j]), splat(0))
        multiply(self.panels + k * D * D, D, tile.scratch + v, tile.scratch + D * WIDTH)
        return sweep_gaps(self.gaps(tile, v)[0], self.precisions + k * D * D, D,
                          tile.scratch + v, tile.scratch + D * WIDTH, self.table(tile))

    cdef void score_observed(self, Tile* tile, vec* scores) noexcept nogil:
        cdef index k, j, v
        cdef vec n_missing, constant, distance
        cdef Gaps* gaps
        for v in range(WIDTH):
            gaps = self.gaps(tile, v)
            gaps[0] = find_gaps(tile.columns + v, self.n_regressors, self.n_features,
                                <int*> (<vec*> gaps + 1))
            n_missing = splat(0)
            for j in range(self.n_regressors, self.n_features):
                n_missing += if_seen(tile.columns[j * WIDTH + v], splat(0), splat(1))
            for k in range(self.n_components):
                constant = splat(self.constants[k]) + splat(0.5) * (
                    n_missing * splat(log(2 * M_PI)) - self.condition(tile, k, v)
                )
                distance = self.table(tile)[triangle(gaps.most) + gaps.most]
                tile.memo[k * WIDTH + v] = constant
                scores[k * WIDTH + v] = self.if_usable(tile, v, constant - splat(0.5) * distance)

    cdef void accumulate(self, Tile* tile, index k, const vec* weights) noexcept nogil:
        cdef vec usable[WIDTH]
        cdef index v
        if tile.has_gaps:
            for v in range(WIDTH):
                usable[v] = self.if_usable(tile, v, weights[v])
            weights = usable
        self.accumulate_scaled(tile, k, weights, weights)

    cdef void accumulate_each(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        if not add_if_narrow(self, tile, chosen, n, posteriors, True):
            Emission.accumulate_each(self, tile, chosen, n, posteriors)

    cdef void fill_gaps(self, Tile* tile, index k, const vec* weights, vec* sums) noexcept nogil:
        """Also leave the completed deviations at the front of the scratch."""
        cdef index a, b, v, lane, row, stride = self.n_row_vectors * LANES
        cdef real* second = lanes(sums) + stride
        cdef vec* table = self.table(tile)
        cdef Gaps gaps
        cdef real deviation, weight
        for v in range(WIDTH):
            if not lanes_less(splat(0), weights[v]):
                for a in range(self.n_features):
                    tile.scratch[a * WIDTH + v] = splat(0)
                continue
            self.condition(tile, k, v)
            gaps = self.gaps(tile, v)[0]
            for a in range(gaps.most):
                for lane in range(LANES):
                    row = gaps.columns[a * LANES + lane]
                    if row < 0:
                        continue
                    deviation = -lanes(table + triangle(gaps.most) + a)[lane]
                    lanes(tile.scratch + row * WIDTH + v)[lane] = deviation
                    weight = lanes(weights + v)[lane]
                    if tile.filled != NULL and weight > 0:
                        tile.filled[(v * LANES + lane) * self.n_features + row] += (
                            weight * (self.mean(k)[row] + deviation)
                        )
                    for b in range(a + 1):
                        second[row * stride + gaps.columns[b * LANES + lane]] -= (
                            weight * lanes(table + triangle(a) + b)[lane]
                        )

    cdef void add_by_lane(self, Tile* tile, index k, const vec* weights, vec* sums) noexcept nogil:
        cdef const real* mean = self.mean(k)
        cdef vec* deviations = tile.scratch
        cdef const vec* columns = tile.columns
        cdef index i, v, D = self.n_features
        if not tile.has_gaps:
            for i in range(D):
                for v in range(WIDTH):
                    deviations[i * WIDTH + v] = columns[i * WIDTH + v] - splat(mean[i])
        if D % 2:
            add_full_lanes(deviations, D, weights, sums, 0, 1)
        for i in range(D % 2, D, 2):
            add_full_lanes(deviations, D, weights, sums, i, 2)

    cdef void add_by_frame(
        self, Tile* tile, index k, const real* weights, uint64_t frames, vec* sums
    ) noexcept nogil:
        cdef index i, c, frame, n = 0, D = self.n_features, R = self.n_row_vectors
        cdef const vec* mean = <vec*> self.mean(k)
        cdef vec* deviations = tile.scratch + D * WIDTH
        cdef vec* weighted = deviations + TILE * R
        cdef const real* row
        while frames:
            frame = lowest_bit(frames)
            frames &= frames - 1
            row = row_of(tile, frame)
            if tile.has_gaps:
                deviations[n * R + R - 1] = splat(0)
                for i in range(D):
                    lanes(deviations + n * R)[i] = lanes(tile.scratch)[i * TILE + frame]
            else:
                for c in range(R):
                    deviations[n * R + c] = load_first(
                        row + c * LANES, <int> min(<index> LANES, D - c * LANES)
                    ) - mean[c]
            for c in range(R):
                weighted[n * R + c] = splat(weights[frame]) * deviations[n * R + c]
                sums[c] += weighted[n * R + c]
            n += 1
        for i in range(ceil_div(D, DEPTH)):
            for c in range(i * DEPTH // LANES + 1):
                add_outer_products(lanes(weighted) + i * DEPTH, deviations + c, n, R,
                                   sums + (1 + i * DEPTH) * R + c)

    cdef void flush_by_frame(self, vec* sums, double* totals) noexcept nogil:
        cdef index i, D = self.n_features
        drain(lanes(sums), totals, D)
        for i in range(D):
            drain(lanes(sums + (1 + i) * self.n_row_vectors), totals + D + triangle(i), i + 1)


cdef inline void subtract_squared_rows(
    const vec* columns, index D, const real* factor, vec* scores,
    index first, int n_rows, int n_vectors,
) noexcept nogil:
    """Take the squares of a block of rows of S x - m off the scores."""
    cdef vec z[STAGE][WIDTH]
    cdef vec score
    cdef const real* rows = factor + first * (D + 1)
    cdef index i, j, v
    for i in range(n_rows):
        for v in range(n_vectors):
            z[i][v] = splat(-rows[i * (D + 1) + D])
    for j in range(first):
        for i in range(n_rows):
            for v in range(n_vectors):
                z[i][v] += splat(rows[i * (D + 1) + j]) * columns[j * WIDTH + v]
    for j in range(n_rows):  # the block on the diagonal
        for i in range(n_rows):
            for v in range(n_vectors if i >= j else 0):
                z[i][v] += splat(rows[i * (D + 1) + first + j]) * columns[(first + j) * WIDTH + v]
    for v in range(n_vectors):
        score = scores[v]
        for i in range(n_rows):
            score -= z[i][v] * z[i][v]
        scores[v] = score


cdef inline void score_full(
    const vec* columns, index first, index stop, index D, const real* factor, vec* scores,
    int n_vectors,
) noexcept nogil:
    while (stop - first) % BLOCK:  # odd rows come first, where they are short
        subtract_squared_rows(columns, D, factor, scores, first, 1, n_vectors)
        first += 1
    while first < stop:
        subtract_squared_rows(columns, D, factor, scores, first, BLOCK, n_vectors)
        first += BLOCK


cdef inline void add_full_lanes(
    const vec* deviations, index D, const vec* weights, vec* sums, index first, int n_rows
) noexcept nogil:
    """Add one or two rows of the moments."""
    cdef vec weighted[2][WIDTH]
    cdef vec deviation[WIDTH]
    cdef vec* second = sums + D
    cdef index i, j, v
    for i in range(n_rows):
        for v in range(WIDTH):
            weighted[i][v] = weights[v] * deviations[(first + i) * WIDTH + v]
        sums[first + i] += tile_sum(weighted[i])
    for j in range(first + 1):
        for v in range(WIDTH):
            deviation[v] = deviations[j * WIDTH + v]
        for i in range(n_rows):
            add_products(second + triangle(first + i) + j, weighted[i], deviation)
    if n_rows == 2:
        add_products(second + triangle(first + 2) - 1, weighted[1],
                     deviations + (first + 1) * WIDTH)


cdef inline void add_outer_products(
    const real* left, const vec* right, index n_frames, index R, vec* sums
) noexcept nogil:
    """Add a block of second moments; both operands and the sums have rows of R vectors."""
    cdef vec total[DEPTH]
    cdef index i, frame
    for i in range(DEPTH):
        total[i] = sums[i * R]
    for frame in range(n_frames):
        for i in range(DEPTH):
            total[i] += splat(left[frame * R * LANES + i]) * right[frame * R]
    for i in range(DEPTH):
        sums[i * R] = total[i]
