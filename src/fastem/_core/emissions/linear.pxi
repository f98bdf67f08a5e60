# Families whose log-density is linear in features of the data:
#
#     log p = base(x) + sum_j (first_j x_j + second_j f(x_j) + third_j [x_j is observed]).
#
# Totals for each component: the count, then the sums of those three features. A coefficient of
# LOG_ZERO stands for log 0, since 0 * -inf would be NaN.

cpdef enum Family:
    POISSON, MULTINOMIAL, BERNOULLI, GAMMA

cdef enum:
    N_FACTORIALS = 256

cdef real LOG_ZERO = -1 / sqrt(TINY)
cdef double LOG_FACTORIALS[N_FACTORIALS]
LOG_FACTORIALS[:] = np.cumsum(np.log(np.arange(N_FACTORIALS).clip(1)))


cdef inline double log_factorial(double n) noexcept nogil:
    if 0 <= n < N_FACTORIALS:
        return LOG_FACTORIALS[<int> n]
    return (n + 0.5) * log(n) - n + 0.5 * log(2 * M_PI) + (1 / 12.0 - 1 / (360 * n * n)) / n


cdef class Linear(Emission):
    cdef Family family
    cdef index n_terms       # features of a frame with missing values
    cdef real* coefficients  # (K, n_terms)
    cdef real* constants     # the sum of `third`

    def __init__(self, Family family, coefficients, index n_features, bint allows_gaps):
        cdef index K = len(coefficients), D = n_features
        self.family = family
        self.n_components, self.n_features, self.allows_gaps = K, D, allows_gaps
        self.n_terms = (3 if family in (BERNOULLI, GAMMA) else 2) * D
        self.n_totals = self.n_sums = K * (1 + self.n_terms)
        self.n_memo = self.n_terms * WIDTH
        self.cost = K * (self.n_terms + 8) + 30 * D
        self.coefficients = self.memory.converted(
            np.maximum(coefficients, LOG_ZERO).ravel(), K * self.n_terms
        )
        self.constants = self.memory.converted(coefficients[:, -D:].sum(axis=1), K)

    cdef inline index n_used(self, Tile* tile) noexcept nogil:
        return self.n_terms if tile.has_missing else self.n_terms - self.n_features

    cdef void find_features(self, Tile* tile, vec* base) noexcept nogil:
        cdef index i, frame, n = self.n_features * WIDTH
        cdef vec* features = tile.memo
        cdef vec x
        cdef double total, log_base
        for i in range(n):
            x = tile.columns[i]
            features[i] = if_seen(x, x, splat(0))
            if self.family == BERNOULLI:
                features[n + i] = if_seen(x, splat(1) - x, splat(0))
            elif self.family == GAMMA:
                features[n + i] = if_seen(x, vlog(x), splat(0))
            features[self.n_terms * WIDTH - n + i] = if_seen(x, splat(1), splat(0))
        fill(base, WIDTH, 0)
        if self.family in (POISSON, MULTINOMIAL):
            for frame in range(TILE):
                total = log_base = 0
                for i in range(self.n_features):
                    total += lanes(features)[i * TILE + frame]
                    log_base -= log_factorial(lanes(features)[i * TILE + frame])
                if self.family == MULTINOMIAL:
                    log_base += log_factorial(total)
                lanes(base)[frame] = <real> log_base

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        cdef vec base[WIDTH]
        cdef vec total[WIDTH]
        cdef index k, j, v
        self.find_features(tile, base)
        for k in range(self.n_components):
            for v in range(WIDTH):
                total[v] = base[v] + splat(0 if tile.has_missing else self.constants[k])
            for j in range(self.n_used(tile)):
                for v in range(WIDTH):
                    total[v] += (splat(self.coefficients[k * self.n_terms + j])
                                 * tile.memo[j * WIDTH + v])
            for v in range(WIDTH):
                scores[k * WIDTH + v] = if_less(total[v], splat(LOG_ZERO * EPSILON),
                                                splat(-INFINITY), total[v])

    cdef void accumulate_one(self, Tile* tile, index k, const vec* weights) noexcept nogil:
        cdef vec* sums = tile.sums + k * (1 + self.n_terms)
        cdef vec weight[WIDTH]
        cdef index j
        copy(weight, weights, WIDTH)
        sums[0] += tile_sum(weight)
        for j in range(self.n_used(tile)):
            add_products(sums + 1 + j, weight, tile.memo + j * WIDTH)
        for j in range(self.n_used(tile), self.n_terms):
            sums[1 + j] += tile_sum(weight)
