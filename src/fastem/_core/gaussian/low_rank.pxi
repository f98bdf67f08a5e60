# Gaussians whose covariance is diagonal plus rank R, at O(D R) for each frame and component.
#
# In units of the noise, a frame is z = W u + e. The factors u have the prior precision Q, and their
# basis is such that Q + W'W = I. Their posterior is then N(W'z, I), and by Woodbury's identity
#
#     -2 log p = |z|^2 - |W'z|^2 + constant.
#
# Where the signal is so strong that this would cancel, the same number is found as
# |z - W u|^2 + u'Q u at the posterior mean, for twice the work. With missing values, W has only the
# observed rows, and the posterior precision Q + W'W is inverted frame by frame.
#
# Totals for each component: the count, and then rows of D: the sums of z u_r for each factor r,
# of z, and of z^2. A missing value contributes its expectation.

cdef enum:
    STRIP_WIDTH = 64  # columns of a tile that stay in the cache while every component takes them

# The most that cancellation may cost a log-density.
cdef double LOW_RANK_ERROR = 1e-3 if REAL_BITS == 32 else 1e-11


cdef struct Operand:  # a matrix of scalars
    const real* values
    index row_step, column_step


cdef inline void multiply_rows(
    Operand a, const vec* b, index b_step, index depth, vec* out, index out_step, int n_rows
) noexcept nogil:
    cdef vec total[BLOCK][WIDTH]
    cdef index i, j, v
    for i in range(n_rows):
        copy(total[i], out + i * out_step, WIDTH)
    for j in range(depth):
        for i in range(n_rows):
            for v in range(WIDTH):
                total[i][v] += (splat(a.values[i * a.row_step + j * a.column_step])
                                * b[j * b_step + v])
    for i in range(n_rows):
        copy(out + i * out_step, total[i], WIDTH)


cdef void multiply_add(
    Operand a, const vec* b, index b_step, index depth, vec* out, index out_step, index n_rows
) noexcept nogil:
    """out += a @ b, where the rows of b and out are WIDTH vectors long and these steps apart."""
    cdef index i
    for i in range(n_rows // BLOCK):
        multiply_rows(a, b, b_step, depth, out + i * BLOCK * out_step, out_step, BLOCK)
        a.values += BLOCK * a.row_step
    for i in range(n_rows - n_rows % BLOCK, n_rows):
        multiply_rows(a, b, b_step, depth, out + i * out_step, out_step, 1)
        a.values += a.row_step


cdef class LowRankGaussian(Emission):
    """The memo holds each component's posterior means of the factors.

    The scratch holds a table for `sweep`, each frame's list of gaps, and a strip or rows of z.
    """

    cdef index rank, padded_rank  # whole vectors
    cdef index n_row_vectors      # that hold one frame, in whole tiles
    cdef index n_table, n_lists   # vectors of the scratch
    cdef real* scales             # (K, D), padded: z = x scale - offset
    cdef real* offsets
    cdef real* heights            # each column's share of the constant
    cdef real* loadings           # (K, D, padded_rank)
    cdef real* priors             # (K, R, R)
    cdef real* constants          # (K, 2): the prior's share, and the columns'
    cdef const double[::1] signals

    def __init__(self, means, noise_variances, loadings, priors, log_dets,
                 const double[::1] signals not None, bint allows_gaps):
        """The arrays are W and Q, log |Q|, and the variance that the factors add to z."""
        cdef index K, D, R
        K, D, R = loadings.shape
        self.n_components, self.n_features, self.rank, self.allows_gaps = K, D, R, allows_gaps
        self.padded_rank, self.n_row_vectors = ceil_div(R, LANES) * LANES, ceil_div(D, TILE) * WIDTH
        require(signals.shape[0] == K, "signals")
        scales = 1 / np.sqrt(noise_variances)
        heights = np.log(scales / sqrt(2 * M_PI))
        self.scales = self.padded(scales, K, self.n_row_vectors * LANES)
        rounded = scales.astype("f4" if REAL_BITS == 32 else "f8")
        self.offsets = self.padded(rounded * means, K, self.n_row_vectors * LANES)
        self.heights = self.padded(heights, K, D)
        self.loadings = self.padded(loadings.reshape(K * D, R), K * D, self.padded_rank)
        self.priors = self.memory.converted(priors.ravel(), K * R * R)
        self.constants = self.padded(np.column_stack([log_dets / 2, heights.sum(axis=1)]), K, 2)
        self.signals, self.scores_ranges = signals, True
        self.n_totals, self.n_sums = K * (1 + (R + 2) * D), K * (1 + (R + 2) * self.n_row_vectors)
        self.n_memo, self.cost = K * R * WIDTH, K * ((R + 2) * D + 8)
        self.n_table = (triangle(R + 1) + sweep_scratch(R)) * allows_gaps
        self.n_lists = ceil_div(TILE * (1 + D) * sizeof(int), sizeof(vec)) * allows_gaps
        self.n_scratch = self.n_table + self.n_lists + (R + 1) * WIDTH + max(
            <index> STRIP_WIDTH * WIDTH, TILE * self.n_row_vectors
        )

    cdef real* padded(self, const double[:, :] values, index n_rows, index width) except NULL:
        require(values.shape[0] == n_rows and values.shape[1] <= width, "parameter size")
        cdef real* out = self.memory.reals(n_rows * width)
        cdef index i, j
        for i in range(n_rows):
            for j in range(values.shape[1]):
                out[i * width + j] = <real> values[i, j]
        return out

    cdef inline const real* loading(self, index k, index j) noexcept nogil:
        return self.loadings + (k * self.n_features + j) * self.padded_rank

    cdef inline vec* factors(self, const Tile* tile, index k) noexcept nogil:
        return tile.memo + k * self.rank * WIDTH

    cdef inline vec* room(self, const Tile* tile) noexcept nogil:
        """Return R + 1 values for each frame, which the strip or the rows follow."""
        return tile.scratch + self.n_table + self.n_lists

    cdef inline bint cancels(self, index k) noexcept nogil:
        return self.signals[k] * EPSILON > LOW_RANK_ERROR

    # Scores.

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        self.score_range(tile, scores, 0, self.n_components)

    cdef void score_range(self, Tile* tile, vec* scores, index first, index stop) noexcept nogil:
        cdef index k, strip, column, n, R = self.rank, D = self.n_features
        cdef vec* z = self.room(tile) + (R + 1) * WIDTH
        fill(scores + first * WIDTH, (stop - first) * WIDTH, 0)
        fill(self.factors(tile, first), (stop - first) * R * WIDTH, 0)
        for strip in range(ceil_div(D, STRIP_WIDTH)):
            column = strip * STRIP_WIDTH
            n = min(<index> STRIP_WIDTH, D - column)
            for k in range(first, stop):
                if tile.has_missing:
                    self.standardise(tile, k, column, n, z, scores + k * WIDTH, True)
                else:
                    self.standardise(tile, k, column, n, z, scores + k * WIDTH, False)
                multiply_add(Operand(self.loading(k, column), 1, self.padded_rank),
                             z, WIDTH, n, self.factors(tile, k), WIDTH, R)
        if tile.has_missing:
            self.list_gaps(tile)
        for k in range(first, stop):
            self.finish(tile, k, scores + k * WIDTH)

    cdef inline void standardise(
        self, const Tile* tile, index k, index first, index n, vec* z, vec* squares,
        bint has_missing,
    ) noexcept nogil:
        """Write z for a strip, with 0 where it is missing, and add up its squares."""
        cdef const real* scales = self.scales + k * self.n_row_vectors * LANES + first
        cdef const real* offsets = self.offsets + k * self.n_row_vectors * LANES + first
        cdef const vec* x = tile.columns + first * WIDTH
        cdef vec total[WIDTH]
        cdef vec value, scale, offset
        cdef index j, v
        fill(total, WIDTH, 0)
        for j in range(n):
            scale, offset = splat(scales[j]), splat(offsets[j])
            for v in range(WIDTH):
                value = x[j * WIDTH + v] * scale - offset
                if has_missing:
                    value = if_seen(value, value, splat(0))
                z[j * WIDTH + v] = value
                total[v] += value * value
        for v in range(WIDTH):
            squares[v] += total[v]

    cdef void finish(self, const Tile* tile, index k, vec* scores) noexcept nogil:
        """Turn |z|^2 in the scores into log-densities, and W'z into the factors' means."""
        cdef index r, v, R = self.rank
        cdef vec* factors = self.factors(tile, k)
        cdef const vec* solved = tile.scratch + triangle(R)
        cdef vec constants[WIDTH]
        fill(constants, WIDTH, self.constants[2 * k] + self.constants[2 * k + 1])
        for v in range(WIDTH):
            if tile.has_missing:
                constants[v] = self.condition(tile, k, v)
                for r in range(R):
                    factors[r * WIDTH + v] = solved[r]
                scores[v] += solved[R]
            else:
                for r in range(R):
                    scores[v] -= factors[r * WIDTH + v] * factors[r * WIDTH + v]
        if self.cancels(k):
            self.sum_residuals(tile, k, scores)
        for v in range(WIDTH):  # a distance that overflowed is NaN
            scores[v] = constants[v] - splat(0.5) * vmin(scores[v], splat(INFINITY))

    cdef void sum_residuals(self, const Tile* tile, index k, vec* distances) noexcept nogil:
        """Write |z - W u|^2 + u'Q u."""
        cdef index i, v, strip, column, n, R = self.rank, D = self.n_features
        cdef const vec* factors = self.factors(tile, k)
        cdef const vec* x = tile.columns
        cdef vec* negated = self.room(tile)
        cdef vec* z = negated + (R + 1) * WIDTH
        cdef vec total[WIDTH]
        fill(negated, R * WIDTH, 0)
        multiply_add(Operand(self.priors + k * R * R, R, 1), factors, WIDTH, R, negated, WIDTH, R)
        fill(total, WIDTH, 0)
        for i in range(R * WIDTH):
            total[i % WIDTH] += negated[i] * factors[i]
            negated[i] = -factors[i]
        for strip in range(ceil_div(D, STRIP_WIDTH)):
            column = strip * STRIP_WIDTH
            n = min(<index> STRIP_WIDTH, D - column)
            self.standardise(tile, k, column, n, z, distances, False)
            multiply_add(Operand(self.loading(k, column), self.padded_rank, 1),
                         negated, WIDTH, R, z, WIDTH, n)
            for i in range(n):
                for v in range(WIDTH):
                    total[v] += if_seen(x[v], z[i * WIDTH + v] * z[i * WIDTH + v], splat(0))
                x += WIDTH
        copy(distances, total, WIDTH)

    # Missing values.

    cdef inline int* gaps(self, const Tile* tile, index frame) noexcept nogil:
        """Return the number of missing columns; then come those columns, and then the others."""
        return <int*> (tile.scratch + self.n_table) + frame * (1 + self.n_features)

    cdef void list_gaps(self, const Tile* tile) noexcept nogil:
        cdef index frame, j, n, D = self.n_features
        cdef int* gaps
        cdef real x
        for frame in range(TILE):
            gaps, n = self.gaps(tile, frame), 0
            for j in range(D):
                x = lanes(tile.columns)[j * TILE + frame]
                gaps[1 + n] = gaps[D - (j - n)] = <int> j
                n += x != x
            gaps[0] = <int> n

    cdef vec condition(self, const Tile* tile, index k, index v) noexcept nogil:
        """Sweep one vector of frames' posterior precisions, beside W'z. Return their constants."""
        cdef index lane, a, b, i, n, R = self.rank, D = self.n_features
        cdef vec* table = tile.scratch
        cdef const real* prior = self.priors + k * R * R
        cdef const int* columns
        cdef vec constant, from_prior
        cdef real height
        cdef bint by_observed
        fill(table, triangle(R + 1), 0)
        for lane in range(LANES):  # go by the missing columns or the observed, whichever are fewer
            columns, n = self.gaps(tile, v * LANES + lane) + 1, self.gaps(tile, v * LANES + lane)[0]
            by_observed = 2 * n > D or (n > 0 and self.cancels(k))
            if by_observed:
                columns, n = columns + n, D - n
            height = 0
            for i in range(n):
                height += self.heights[k * D + columns[i]]
            lanes(&constant)[lane] = height if by_observed else self.constants[2 * k + 1] - height
            lanes(&from_prior)[lane] = by_observed
            if n:
                self.write_gram(k, columns, n, lanes(table) + lane)
        for a in range(R):
            for b in range(a + 1):
                i = triangle(a) + b
                table[i] = if_less(splat(0), from_prior, splat(prior[a * R + b]) + table[i],
                                   splat(a == b) - table[i])
            table[triangle(R) + a] = self.factors(tile, k)[a * WIDTH + v]
        return constant + splat(self.constants[2 * k]) - splat(0.5) * sweep(table, R)

    cdef inline void write_gram(
        self, index k, const int* columns, index n, real* out
    ) noexcept nogil:
        """Write W'W over these rows of W, as a packed triangle whose entries lie LANES apart."""
        cdef vec total[DEPTH]
        cdef const real* w
        cdef index block, c, i, a, row
        for block in range(ceil_div(self.rank, DEPTH)):
            for c in range(block * DEPTH // LANES + 1):
                fill(total, DEPTH, 0)
                for i in range(n):
                    w = self.loading(k, columns[i])
                    for a in range(DEPTH):
                        total[a] += splat(w[block * DEPTH + a]) * (<const vec*> w)[c]
                for a in range(DEPTH):
                    row = block * DEPTH + a
                    if row < self.rank:
                        self.scatter(total[a], min(<index> LANES, row + 1 - c * LANES),
                                     out + (triangle(row) + c * LANES) * LANES)

    cdef inline void scatter(self, vec values, index n, real* out) noexcept nogil:
        cdef index i
        for i in range(n):
            out[i * LANES] = lanes(&values)[i]

    cdef void complete(
        self, const Tile* tile, index k, index frame, real weight, real* z, real* sums
    ) noexcept nogil:
        """Fill in a frame's gaps, and add what their uncertainty adds. The table must be swept."""
        cdef index i, j, a, b, R = self.rank, width = self.n_row_vectors * LANES
        cdef const int* gaps = self.gaps(tile, frame)
        cdef const real* table = lanes(tile.scratch) + frame % LANES
        cdef const real* factors = lanes(self.factors(tile, k)) + frame
        cdef const real* w
        cdef real covariance, variance
        for i in range(gaps[0]):
            j = gaps[1 + i]
            w, z[j], variance = self.loading(k, j), 0, 1
            for a in range(R):
                covariance = 0
                for b in range(a):
                    covariance -= table[(triangle(a) + b) * LANES] * w[b]
                for b in range(a, R):
                    covariance -= table[(triangle(b) + a) * LANES] * w[b]
                sums[a * width + j] += weight * covariance
                variance += w[a] * covariance
                z[j] += w[a] * factors[a * TILE]
            sums[(R + 1) * width + j] += weight * variance
            if tile.filled != NULL:
                tile.filled[frame * self.n_features + j] += (
                    weight * (z[j] + self.offsets[k * width + j]) / self.scales[k * width + j]
                )

    # Sums.

    cdef void accumulate(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        if tile.has_missing:
            self.list_gaps(tile)
        Emission.accumulate(self, tile, chosen, n, posteriors)

    cdef void accumulate_one(self, Tile* tile, index k, const vec* weights) noexcept nogil:
        """Take the frames that have any weight, with the features across the lanes."""
        cdef index c, r, frame, n = 0, swept = -1, R = self.rank, C = self.n_row_vectors
        cdef vec* sums = tile.sums + k * (1 + (R + 2) * C) + 1
        cdef real* weighted = lanes(self.room(tile))  # for each frame, its factors and then 1
        cdef vec* rows = self.room(tile) + (R + 1) * WIDTH
        cdef uint64_t frames = frames_above(weights, 0)
        cdef real weight
        (sums - 1)[0] += tile_sum(weights)
        while frames:
            frame, frames = lowest_bit(frames), frames & (frames - 1)
            weight = weighted[n * (R + 1) + R] = lanes(weights)[frame]
            for r in range(R):
                weighted[n * (R + 1) + r] = weight * lanes(self.factors(tile, k))[r * TILE + frame]
            self.standardise_row(row_of(tile, frame), k, rows + n * C)
            if tile.has_missing and self.gaps(tile, frame)[0]:
                if swept != frame // LANES:
                    swept = frame // LANES
                    self.condition(tile, k, swept)
                self.complete(tile, k, frame, weight, lanes(rows + n * C), lanes(sums))
            for c in range(C):
                sums[(R + 1) * C + c] += splat(weight) * rows[n * C + c] * rows[n * C + c]
            n += 1
        for c in range(C // WIDTH if n else 0):
            multiply_add(Operand(weighted, 1, R + 1), rows + c * WIDTH, C, n,
                         sums + c * WIDTH, C, R + 1)

    cdef inline void standardise_row(self, const real* x, index k, vec* z) noexcept nogil:
        cdef const vec* scales = <vec*> self.scales + k * self.n_row_vectors
        cdef const vec* offsets = <vec*> self.offsets + k * self.n_row_vectors
        cdef index c, n_whole = self.n_features // LANES
        for c in range(n_whole):
            z[c] = load(x + c * LANES) * scales[c] - offsets[c]
        fill(z + n_whole, self.n_row_vectors - n_whole, 0)
        if self.n_features % LANES:
            z[n_whole] = (load_first(x + n_whole * LANES, <int> (self.n_features % LANES))
                          * scales[n_whole] - offsets[n_whole])

    cdef void flush(self, vec* sums, double* totals) noexcept nogil:
        cdef index _k, _row
        for _k in range(self.n_components):
            drain_lanes(sums, totals, 1)
            sums, totals = sums + 1, totals + 1
            for _row in range(self.rank + 2):
                drain(lanes(sums), totals, self.n_features)
                sums, totals = sums + self.n_row_vectors, totals + self.n_features
