# Gaussians with full covariances: log p = constant - |S x - m|^2, where S is the inverse
# Cholesky factor over sqrt 2 (lower triangular) and m = S mean.
#
# Leaving out the first rows of S gives the density of the other columns conditional on the
# first ones, the regressors. A frame with a missing regressor counts as wholly missing.

cdef enum:
    STAGE = 8


cdef class FullGaussian(Gaussian):
    cdef index n_regressors
    cdef real* factors     # (K, D, D + 1): a row of S, then its -m
    cdef real* precisions  # (K, D, D), only with gaps
    cdef real* origin      # zeros
    cdef real* panels      # the same, packed for `multiply`

    def __init__(self, const double[:, ::1] means, const double[:, :, ::1] whitening,
                 bint allows_gaps):
        self.set_means(means, allows_gaps)
        cdef index k, i, j, K = self.n_components, D = self.n_features
        cdef index P = D - whitening.shape[1]
        require(whitening.shape[0] == K and whitening.shape[2] == D and 0 <= P < D, "whitening")
        self.n_regressors = P
        cdef index R = self.n_row_vectors
        self.lay_out_sums(D + triangle(D), (1 + R * LANES) * R, 12 + 0.6 * (D + 4) * (R + 1))
        self.order_lane_sums()
        self.cost = K * (triangle(D) + 2 * D + 8) * (6 if allows_gaps else 1)
        self.n_scratch = D * WIDTH + max(2 * TILE * R,
                                         D * WIDTH + triangle(D + 1) + sweep_scratch(D))
        self.factors, self.origin = self.memory.reals(K * D * (D + 1)), self.memory.reals(D)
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
                row[D] = <real> -centre
                constant += log(whitening[k, i - P, i])
            self.constants[k] = <real> constant
        if allows_gaps:
            # After the constants, the memo holds a vector of Gaps and D of columns, WIDTH times.
            self.n_memo += WIDTH * (1 + D)
            self.set_precisions(np.asarray(whitening).mT @ np.asarray(whitening))

    cdef order_lane_sums(self):
        """Lay each block of rows out by columns, in the order in which it is summed."""
        cdef index i, j, D = self.n_features, first = n_lone_rows(D), n = D + triangle(first)
        while first < D:
            for j in range(first + BLOCK):
                for i in range(max(first, j), first + BLOCK):
                    self.places[n], n = <int> (D + triangle(i) + j), n + 1
            first += BLOCK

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
        cdef vec own[WIDTH]
        for k in range(self.n_components):
            fill(own, WIDTH, self.constants[k])
            if tile.n_frames <= LANES:
                score_full(tile.columns, first, stop, D, self.factor(k), own, 1)
            else:
                score_full(tile.columns, first, stop, D, self.factor(k), own, WIDTH)
            copy(scores + k * WIDTH, own, WIDTH)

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

    cdef void accumulate_scaled(
        self, Tile* tile, const int* chosen, index n, const vec* weights, const vec* gap_weights
    ) noexcept nogil:
        cdef vec own[WIDTH]
        cdef vec own_gaps[WIDTH]
        cdef vec* sums
        cdef index i, k, v
        cdef uint64_t frames
        if add_if_narrow(self, tile, chosen, n, weights, True):
            return
        for i in range(n):
            k = chosen[i]
            sums = tile.sums + k * self.n_component_sums
            copy(own, weights + k * WIDTH, WIDTH)
            if tile.has_gaps:
                for v in range(WIDTH):
                    own[v] = self.if_usable(tile, v, own[v])
                    own_gaps[v] = self.if_usable(tile, v, gap_weights[k * WIDTH + v])
                self.fill_gaps(tile, k, own_gaps, sums + HEADER)
            frames = frames_above(own, 0)
            if self.add_count(sums, own, frames):
                self.add_by_frame(tile, k, lanes(own), frames, sums + HEADER)
            else:
                self.add_by_lane(tile, k, own, sums + HEADER + self.n_frame_sums)

    cdef void fill_gaps(self, Tile* tile, index k, const vec* weights, vec* sums) noexcept nogil:
        """Add the gaps' covariance, and leave the completed deviations in the scratch."""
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
        cdef const vec* x = tile.scratch if tile.has_gaps else tile.columns
        cdef const real* mean = self.origin if tile.has_gaps else self.mean(k)
        cdef index i, D = self.n_features
        for i in range(n_lone_rows(D)):
            add_full_lanes(x, mean, weights, sums + i, sums + D + triangle(i), i, 1)
        i = n_lone_rows(D)
        while i < D:
            add_full_lanes(x, mean, weights, sums + i, sums + D + triangle(i), i, BLOCK)
            i += BLOCK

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
            z[i][v] = splat(rows[i * (D + 1) + D])
    for j in range(first):
        for i in range(n_rows):
            for v in range(n_vectors):
                z[i][v] += splat(rows[i * (D + 1) + j]) * columns[j * WIDTH + v]
    rows, columns = rows + first, columns + first * WIDTH
    for j in range(n_rows):  # the block on the diagonal
        for i in range(n_rows):
            for v in range(n_vectors):
                if i >= j:
                    z[i][v] += splat(rows[i * (D + 1) + j]) * columns[j * WIDTH + v]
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


cdef inline index n_lone_rows(index D) noexcept nogil:
    """Return how many rows of the moments are summed one by one, before the blocks."""
    return D if D <= NARROW else D % BLOCK


cdef inline void add_full_lanes(
    const vec* columns, const real* mean, const vec* weights, vec* linear, vec* square,
    index first, int n_rows,
) noexcept nogil:
    """Add some rows of the moments, which start at `linear` and `square`."""
    cdef vec weighted[BLOCK][WIDTH]
    cdef vec deviation[WIDTH]
    cdef index i, j, v
    for i in range(n_rows):
        subtract(columns + (first + i) * WIDTH, mean[first + i], deviation)
        for v in range(WIDTH):
            weighted[i][v] = weights[v] * deviation[v]
    for i in range(n_rows):
        linear[i] += tile_sum(weighted[i])
    for j in range(first):
        subtract(columns + j * WIDTH, mean[j], deviation)  # again, which is cheaper than storing
        for i in range(n_rows):
            add_products(square + i, weighted[i], deviation)
        square += n_rows
    for j in range(n_rows):  # the block on the diagonal
        subtract(columns + (first + j) * WIDTH, mean[first + j], deviation)
        for i in range(n_rows):
            if i >= j:
                add_products(square, weighted[i], deviation)
                square += 1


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
