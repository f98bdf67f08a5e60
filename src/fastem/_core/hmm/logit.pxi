# Multinomial logits. To a pass they are an emission: the covariates are its columns, and each
# outcome is a component, whose score is its log-probability.

cdef class Logit(Emission):
    """Outcomes that compete within each of several choices, such as the arcs out of each state.

    With x = (1, covariates), p the probabilities, y the posteriors and n their sum in a choice,
    the totals are: for each outcome, y and (y - n p) x; then for each pair of outcomes a < b of a
    choice, the lower triangle of n p_a p_b x x'. The information follows from the pairs alone,
    without the cancellation in p (1 - p).
    """

    cdef const int64_t[::1] members  # the outcomes, choice by choice
    cdef const int64_t[::1] edges    # where each choice begins among them
    cdef real* coefficients          # (outcomes, 1 + P)
    cdef index n_choices, n_products

    def __init__(self, const double[:, ::1] coefficients not None,
                 const int64_t[::1] members not None, const int64_t[::1] edges not None):
        cdef index c, size, n_pairs = 0, A = coefficients.shape[0], Q = coefficients.shape[1]
        self.members, self.edges, self.n_choices = members, edges, edges.shape[0] - 1
        require(members.shape[0] == A and Q > 1 and self.n_choices > 0 and edges[0] == 0
                and edges[self.n_choices] == A, "outcomes")
        require_indices(members, A)
        for c in range(self.n_choices):
            size = edges[c + 1] - edges[c]
            require(size >= 0, "choices")
            n_pairs += size * (size - 1) // 2
        self.coefficients = self.memory.converted(np.ravel(coefficients), A * Q)
        self.n_components, self.n_features, self.allows_gaps = A, Q - 1, True
        self.n_products = Q * (Q + 1) // 2
        self.n_totals = self.n_sums = A * (1 + Q) + n_pairs * self.n_products
        self.n_memo, self.n_scratch = A * WIDTH, (A + self.n_products) * WIDTH
        self.cost = A * (Q + 20) + 25 * self.n_choices + self.n_totals / 2

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        """Also leave the probabilities in the memo."""
        cdef vec logit[WIDTH]
        cdef vec top[WIDTH]
        cdef vec total[WIDTH]
        cdef const real* coefficients
        cdef index a, c, i, j, v, P = self.n_features
        for c in range(self.n_choices):
            fill(top, WIDTH, -INFINITY)
            for i in range(self.edges[c], self.edges[c + 1]):
                a = self.members[i]
                coefficients = self.coefficients + a * (1 + P)
                fill(logit, WIDTH, coefficients[0])
                for j in range(P):
                    for v in range(WIDTH):
                        logit[v] += splat(coefficients[1 + j]) * tile.columns[j * WIDTH + v]
                for v in range(WIDTH):
                    scores[a * WIDTH + v] = tile.memo[a * WIDTH + v] = logit[v]
                    top[v] = vmax(logit[v], top[v])
            fill(total, WIDTH, 0)
            for i in range(self.edges[c], self.edges[c + 1]):
                exp_below(tile.memo + self.members[i] * WIDTH, top, splat(LEAST_EXPONENT), total)
            for v in range(WIDTH):
                logit[v], total[v] = vlog(total[v]), splat(1) / total[v]
            for i in range(self.edges[c], self.edges[c + 1]):
                a = self.members[i] * WIDTH
                for v in range(WIDTH):
                    scores[a + v] = scores[a + v] - top[v] - logit[v]
                    tile.memo[a + v] *= total[v]

    cdef void accumulate(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        cdef index a, b, c, i, j, v, A = self.n_components, P = self.n_features
        cdef vec* shares = tile.scratch
        cdef vec* products = shares + A * WIDTH
        cdef vec* pair_sums = tile.sums + A * (2 + P)
        cdef vec* sums
        cdef vec total[WIDTH]
        cdef vec weight[WIDTH]
        fill(shares, A * WIDTH, 0)
        for i in range(n):
            copy(shares + chosen[i] * WIDTH, posteriors + chosen[i] * WIDTH, WIDTH)
        self.find_products(tile.columns, products)
        for c in range(self.n_choices):
            fill(total, WIDTH, 0)
            for i in range(self.edges[c], self.edges[c + 1]):
                for v in range(WIDTH):
                    total[v] += shares[self.members[i] * WIDTH + v]
            for i in range(self.edges[c], self.edges[c + 1]):
                a = self.members[i] * WIDTH
                sums = tile.sums + self.members[i] * (2 + P)
                for v in range(WIDTH):
                    weight[v] = shares[a + v] - total[v] * tile.memo[a + v]
                sums[0] += tile_sum(shares + a)
                sums[1] += tile_sum(weight)
                for j in range(P):
                    add_products(sums + 2 + j, weight, tile.columns + j * WIDTH)
                for b in range(self.edges[c], i):
                    for v in range(WIDTH):
                        weight[v] = (total[v] * tile.memo[a + v]
                                     * tile.memo[self.members[b] * WIDTH + v])
                    for j in range(self.n_products):
                        add_products(pair_sums + j, weight, products + j * WIDTH)
                    pair_sums += self.n_products

    cdef void find_products(self, const vec* columns, vec* out) noexcept nogil:
        """Write the lower triangle of x x', row by row."""
        cdef index i, j, v
        fill(carve(&out, WIDTH), WIDTH, 1)
        for i in range(self.n_features):
            copy(carve(&out, WIDTH), columns + i * WIDTH, WIDTH)
            for j in range(i + 1):
                for v in range(WIDTH):
                    out[v] = columns[i * WIDTH + v] * columns[j * WIDTH + v]
                out += WIDTH
