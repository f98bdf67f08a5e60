# Families whose log-density is linear in features of the data:
#
#     log p = base(x) + sum_j (first_j x_j + second_j f(x_j) + third_j [x_j is observed]).
#
# Totals for each component: the count, then the sums of those three features. A coefficient of
# LOG_ZERO stands for log 0, since 0 * -inf would be NaN.
#
# A feature that is 0 throughout a tile is passed over, so sparse data cost what they hold. A
# Bernoulli's f(x) = 1 - x is folded into the other two features, except in a column where some
# component makes 0 so rare that its count would be lost in the subtraction.

cpdef enum Family:
    POISSON, MULTINOMIAL, BERNOULLI, GAMMA

cdef enum:
    N_FACTORIALS = 256  # from here on, two terms of Stirling's series are exact to rounding
    COMPLETE = 0        # the rows of sums for the frames of tiles without and with missing values
    INCOMPLETE = 1
    FIRST_FEATURE = 2

cdef real LOG_ZERO = -1 / sqrt(TINY)
cdef double LOG_RARE = -10 * M_LN2  # the subtraction may lose ten bits
cdef double LOG_FACTORIALS[N_FACTORIALS]
LOG_FACTORIALS[:] = np.cumsum(np.log(np.arange(N_FACTORIALS).clip(1)))


cdef inline vec log_factorial(vec n) noexcept nogil:
    cdef vec found, inverse, small = vmin(vmax(n, splat(0)), splat(N_FACTORIALS - 1))
    cdef int entries[LANES]
    cdef int lane
    for lane in range(LANES):
        entries[lane] = <int> lanes(&small)[lane]
    for lane in range(LANES):
        lanes(&found)[lane] = <real> LOG_FACTORIALS[entries[lane]]
    if lanes_less(small, n):
        inverse = splat(1) / n
        found = if_less(small, n, (n + splat(0.5)) * vlog(n) - n + splat(0.5 * log(2 * M_PI))
                        + (splat(1 / 12.0) - inverse * inverse * splat(1 / 360.0)) * inverse, found)
    return if_less(n, small, splat(INFINITY), found)


cdef inline bint is_zero(const vec* values) noexcept nogil:
    """Return whether a value is 0 in every frame of a tile."""
    cdef ivec bits = (as_bits(values[0]) | as_bits(values[1])
                      | as_bits(values[2]) | as_bits(values[3]))
    return lanes_less(as_real(bits << 1 >> 1), splat(TINY)) == first_bits(LANES)


cdef class Linear(Emission):
    """The features are the D values, f(x) of some columns and, with gaps, which are observed.

    The memo holds the features that are not simply the columns, and then a list of those that are
    not 0, after its length. Coefficients and sums have a row of K for each feature.
    """

    cdef Family family
    cdef index n_terms       # totals of a component, after its count
    cdef index n_direct      # features that are read from the columns
    cdef index n_seconds
    cdef index n_held        # features
    cdef const int64_t[::1] second_columns
    cdef real* coefficients
    cdef real* constants     # what a frame scores for being observed throughout

    def __init__(self, Family family, coefficients, index n_features, bint allows_gaps):
        cdef index K = len(coefficients), D = n_features
        self.family, self.scores_ranges = family, True
        self.n_components, self.n_features, self.allows_gaps = K, D, allows_gaps
        self.n_terms = (3 if family in (BERNOULLI, GAMMA) else 2) * D
        require(coefficients.shape[1] == self.n_terms, "coefficients")
        table = np.maximum(coefficients.T, LOG_ZERO, order="C")
        first, second, third = table[:D], table[D:self.n_terms - D], table[self.n_terms - D:]
        columns = np.arange(len(second), dtype=np.int64)
        if family == BERNOULLI:
            is_kept = second.min(axis=1) < LOG_RARE
            folded, columns = second * ~is_kept[:, None], columns[is_kept]
            first, second, third = first - folded, second[is_kept], third + folded
        self.second_columns, self.n_seconds = columns, len(columns)
        self.n_direct = 0 if allows_gaps else D
        self.n_held = 2 * D - self.n_direct + self.n_seconds
        self.coefficients = self.memory.converted(
            np.concatenate([first, second, third])[:self.n_held].ravel(), K * self.n_held
        )
        self.constants = self.memory.converted(third.sum(axis=0), K)
        self.n_totals, self.n_sums = K * (1 + self.n_terms), K * (FIRST_FEATURE + self.n_held)
        self.n_memo = ((self.n_held - self.n_direct) * WIDTH
                       + ceil_div((self.n_held + 1) * sizeof(int), sizeof(vec)))
        self.cost = K * ((2 * D if family == GAMMA or allows_gaps else D) + 8) + (
            2 * D if family == BERNOULLI else 15 * D
        )

    cdef inline vec* feature(self, const Tile* tile, index j) noexcept nogil:
        if j < self.n_direct:
            return tile.columns + j * WIDTH
        return tile.memo + (j - self.n_direct) * WIDTH

    cdef inline int* listed(self, const Tile* tile) noexcept nogil:
        return <int*> (tile.memo + (self.n_held - self.n_direct) * WIDTH)

    cdef inline void find_features(self, const Tile* tile) noexcept nogil:
        cdef index i, v, n = 0, D = self.n_features
        cdef vec* seconds = self.feature(tile, D)
        cdef int* listed = self.listed(tile)
        cdef vec x
        for i in range(D * WIDTH if self.allows_gaps else 0):
            x = tile.columns[i]
            tile.memo[i] = if_seen(x, x, splat(0))
            seconds[self.n_seconds * WIDTH + i] = if_seen(x, splat(1), splat(0))
        for i in range(self.n_seconds):
            for v in range(WIDTH):
                x = tile.columns[self.second_columns[i] * WIDTH + v]
                seconds[i * WIDTH + v] = if_seen(
                    x, vlog(x) if self.family == GAMMA else splat(1) - x, splat(0)
                )
        for i in range(self.n_held if tile.has_missing else D + self.n_seconds):
            listed[1 + n] = <int> i
            n += not is_zero(self.feature(tile, i))
        listed[0] = <int> n

    cdef inline void find_base(self, const Tile* tile, vec* base) noexcept nogil:
        """Subtract the counts' log-factorials and, for a multinomial, add that of their sum."""
        cdef const int* listed = self.listed(tile)
        cdef const vec* counts
        cdef vec total[WIDTH]
        cdef index i, v
        fill(total, WIDTH, 0)
        for i in range(1, 1 + listed[0]):
            if listed[i] >= self.n_features:
                break
            counts = self.feature(tile, listed[i])
            for v in range(WIDTH):
                total[v] += counts[v]
                base[v] -= log_factorial(counts[v])
        for v in range(WIDTH if self.family == MULTINOMIAL else 0):
            base[v] += log_factorial(vmax(total[v], splat(0)))

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        self.score_range(tile, scores, 0, self.n_components)

    cdef void score_range(self, Tile* tile, vec* scores, index first, index stop) noexcept nogil:
        cdef vec base[WIDTH]
        cdef index k
        self.find_features(tile)
        fill(base, WIDTH, 0)
        if self.family in (POISSON, MULTINOMIAL):
            self.find_base(tile, base)
        for k in range((stop - first) // BLOCK):
            self.score_block(tile, base, first + k * BLOCK, BLOCK, scores)
        for k in range(stop - (stop - first) % BLOCK, stop):
            self.score_block(tile, base, k, 1, scores)

    cdef inline void score_block(
        self, const Tile* tile, const vec* base, index first, int count, vec* scores
    ) noexcept nogil:
        cdef const int* listed = self.listed(tile)
        cdef const real* coefficients
        cdef const vec* x
        cdef vec total[BLOCK][WIDTH]
        cdef index i, k, v
        for k in range(count):
            for v in range(WIDTH):
                total[k][v] = base[v] + splat(0 if tile.has_missing else self.constants[first + k])
        for i in range(1, 1 + listed[0]):
            x = self.feature(tile, listed[i])
            coefficients = self.coefficients + listed[i] * self.n_components + first
            for k in range(count):
                for v in range(WIDTH):
                    total[k][v] += splat(coefficients[k]) * x[v]
        for k in range(count):
            for v in range(WIDTH):
                scores[(first + k) * WIDTH + v] = if_less(
                    total[k][v], splat(LOG_ZERO * EPSILON), splat(-INFINITY), total[k][v]
                )

    cdef void accumulate_one(self, Tile* tile, index k, const vec* weights) noexcept nogil:
        cdef int chosen = <int> k
        self.accumulate_block(tile, &chosen, 1, weights - k * WIDTH)

    cdef void accumulate(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        cdef index i
        for i in range(n // BLOCK):
            self.accumulate_block(tile, chosen + i * BLOCK, BLOCK, posteriors)
        for i in range(n - n % BLOCK, n):
            self.accumulate_block(tile, chosen + i, 1, posteriors)

    cdef inline void accumulate_block(
        self, const Tile* tile, const int* chosen, int count, const vec* posteriors
    ) noexcept nogil:
        cdef const int* listed = self.listed(tile)
        cdef vec weights[BLOCK][WIDTH]
        cdef vec x[WIDTH]
        cdef vec* sums[BLOCK]
        cdef index i, k, row, K = self.n_components
        for k in range(count):
            copy(weights[k], posteriors + chosen[k] * WIDTH, WIDTH)
            sums[k] = tile.sums + chosen[k]
            sums[k][(INCOMPLETE if tile.has_missing else COMPLETE) * K] += tile_sum(weights[k])
        for i in range(1, 1 + listed[0]):
            copy(x, self.feature(tile, listed[i]), WIDTH)
            row = (FIRST_FEATURE + listed[i]) * K
            for k in range(count):
                add_products(sums[k] + row, weights[k], x)

    cdef void flush(self, vec* sums, double* totals) noexcept nogil:
        cdef index j, k, i, K = self.n_components, D = self.n_features
        cdef const real* own
        cdef const real* values
        cdef double seen
        sum_each(sums, self.n_sums)
        for k in range(K):
            own, i = lanes(sums) + k, 0
            values = own + FIRST_FEATURE * K
            totals[0] += <double> own[COMPLETE * K] + own[INCOMPLETE * K]
            for j in range(D):
                seen = own[COMPLETE * K]
                if self.allows_gaps:
                    seen += values[(D + self.n_seconds + j) * K]
                totals[1 + j] += values[j * K]
                totals[1 + self.n_terms - D + j] += seen
                if i < self.n_seconds and self.second_columns[i] == j:
                    totals[1 + D + j] += values[(D + i) * K]
                    i += 1
                elif self.family == BERNOULLI:
                    totals[1 + D + j] += max(seen - values[j * K], 0.0)
            totals += 1 + self.n_terms
        fill(sums, self.n_sums, 0)
