# Gaussians with full covariances: log p = constant - |S x - m|^2, where S is the inverse
# Cholesky factor over sqrt 2 (lower triangular) and m = S mean.
#
# Leaving out the first rows of S gives the density of the other columns conditional on the
# first ones, the regressors. A frame with a missing regressor counts as wholly missing.

cdef enum:
    STAGE = 8  # the most rows of S that are taken at once, as the shortlist does


cdef class FullGaussian(Gaussian):
    cdef index n_regressors
    cdef real* factors     # (K, D, D + 1): a row of S, then its -m
    cdef real* precisions  # (K, D, D), padded like the means; only with gaps

    def __init__(self, const double[:, ::1] means, const double[:, :, ::1] whitening,
                 bint allows_gaps):
        self.set_means(means, allows_gaps)
        cdef index k, i, j, K = self.n_components, D = self.n_features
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
        self.n_scratch = 2 * TILE * R + allows_gaps * (room_for_gaps(D) + room_to_complete(D))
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
                row[D] = <real> -centre
                constant += log(whitening[k, i - P, i])
            self.constants[k] = <real> constant
        if allows_gaps:
            self.set_precisions(whitening)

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

    cdef inline vec if_usable(self, Tile* tile, index v, vec value) noexcept nogil:
        cdef index j
        for j in range(self.n_regressors):
            value = if_seen(tile.columns[j * WIDTH + v], value, splat(0))
        return value

    cdef inline void find_gaps(self, Tile* tile, Gaps* gaps) noexcept nogil:
        find_gaps(tile, self.n_regressors, self.n_features,
                  tile.scratch + 2 * TILE * self.n_row_vectors, gaps)

    cdef void score_observed(self, Tile* tile, vec* scores) noexcept nogil:
        cdef index i, k, v, lane, D = self.n_features
        cdef vec own[WIDTH]
        cdef vec* constants
        cdef vec height
        cdef Gaps gaps
        cdef Batch* batch
        self.find_gaps(tile, &gaps)
        batch_up(&gaps, gaps.frames, D)
        for k in range(self.n_components):
            constants = tile.memo + k * WIDTH
            fill(constants, WIDTH, self.constants[k])
            for i in range(gaps.n_batches):
                batch = gaps.batches + i
                height = batch.counts * splat(log(2 * M_PI)) - complete(self, k, &gaps, batch)
                for lane in range(batch.n_frames):
                    lanes(constants)[batch.frames[lane]] += <real> 0.5 * lanes(&height)[lane]
            fill(own, WIDTH, 0)
            score_full(gaps.whole.columns, self.n_regressors, D, D, self.factor(k), own, WIDTH)
            for v in range(WIDTH):
                scores[k * WIDTH + v] = self.if_usable(tile, v, constants[v] + own[v])

    cdef void accumulate_scaled(
        self, Tile* tile, const int* chosen, index n, const vec* weights, const vec* gap_weights
    ) noexcept nogil:
        cdef Gaps gaps
        cdef index i
        if tile.has_gaps:
            self.find_gaps(tile, &gaps)
            for i in range(n):
                self.add_completed(tile, &gaps, chosen[i], weights + chosen[i] * WIDTH,
                                   gap_weights + chosen[i] * WIDTH)
        elif not add_if_narrow(self, tile, chosen, n, weights, True):
            for i in range(n):
                self.add_moments(tile, chosen[i], weights + chosen[i] * WIDTH)

    cdef void add_completed(
        self, Tile* tile, Gaps* gaps, index k, const vec* weights, const vec* gap_weights
    ) noexcept nogil:
        cdef vec* second = tile.sums + k * self.n_component_sums + HEADER + self.n_row_vectors
        cdef vec own[WIDTH]
        cdef vec own_gaps[WIDTH]
        cdef index i
        for i in range(WIDTH):
            own[i] = self.if_usable(tile, i, weights[i])
            own_gaps[i] = self.if_usable(tile, i, gap_weights[i])
        batch_up(gaps, gaps.frames & frames_above(own_gaps, 0), self.n_features)
        for i in range(gaps.n_batches):
            complete(self, k, gaps, gaps.batches + i)
            if tile.filled == NULL:
                add_uncertainty(gaps, gaps.batches + i, lanes(own_gaps), self.n_row_vectors, second)
            else:
                add_filled(gaps, gaps.batches + i, lanes(own_gaps), self.n_features)
        if tile.filled == NULL:
            self.add_moments(&gaps.whole, k, own)

    cdef void add_moments(self, Tile* tile, index k, const vec* weights) noexcept nogil:
        cdef vec* sums = tile.sums + k * self.n_component_sums
        cdef uint64_t frames = frames_above(weights, 0)
        if self.add_count(sums, weights, frames):
            self.add_by_frame(tile, k, lanes(weights), frames, sums + HEADER)
        else:
            self.add_by_lane(tile, k, weights, sums + HEADER + self.n_frame_sums)

    cdef inline void add_by_lane(
        self, Tile* tile, index k, const vec* weights, vec* sums
    ) noexcept nogil:
        cdef const vec* x = tile.columns
        cdef const real* mean = self.mean(k)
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
        cdef vec* deviations = tile.scratch
        cdef vec* weighted = deviations + TILE * R
        cdef real chosen_weights[TILE]
        cdef vec total, product
        cdef const real* row
        cdef int n_last = <int> (D - (R - 1) * LANES)
        while frames:
            frame, frames = lowest_bit(frames), frames & (frames - 1)
            row = row_of(tile, frame)
            for c in range(R - 1):
                deviations[n * R + c] = load(row + c * LANES) - mean[c]
            deviations[n * R + R - 1] = load_first(row + (R - 1) * LANES, n_last) - mean[R - 1]
            chosen_weights[n], n = weights[frame], n + 1
        for c in range(R):
            total = sums[c]
            for i in range(n):
                product = splat(chosen_weights[i]) * deviations[i * R + c]
                weighted[i * R + c], total = product, total + product
            sums[c] = total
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
