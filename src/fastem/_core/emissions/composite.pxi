# Emissions made of other emissions.

cdef class Product(Emission):
    """Two independent emissions on neighbouring columns. Totals: the left's, then the right's."""

    cdef Emission left, right

    def __init__(self, Emission left not None, Emission right not None):
        require(left.n_components == right.n_components, "components of a product")
        self.left, self.right = left, right
        self.n_components, self.n_features = left.n_components, left.n_features + right.n_features
        self.allows_gaps = left.allows_gaps and right.allows_gaps
        self.scores_ranges = left.scores_ranges and right.scores_ranges
        self.n_totals, self.n_sums = left.n_totals + right.n_totals, left.n_sums + right.n_sums
        self.n_memo, self.cost = left.n_memo + right.n_memo, left.cost + right.cost
        self.n_scratch = max(left.n_scratch, right.n_scratch + self.n_components * WIDTH)

    cdef inline Tile right_tile(self, Tile* whole) noexcept nogil:
        cdef Tile tile = whole[0]
        tile.first_column += self.left.n_features
        tile.columns += self.left.n_features * WIDTH
        tile.memo += self.left.n_memo
        tile.sums += self.left.n_sums
        return tile

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        self.score_range(tile, scores, 0, self.n_components)

    cdef void score_range(self, Tile* tile, vec* scores, index first, index stop) noexcept nogil:
        cdef Tile right = self.right_tile(tile)
        cdef vec* right_scores = tile.scratch + self.right.n_scratch
        cdef index i
        self.left.score_range(tile, scores, first, stop)
        self.right.score_range(&right, right_scores, first, stop)
        for i in range(first * WIDTH, stop * WIDTH):
            scores[i] += right_scores[i]

    cdef void accumulate(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        cdef Tile right = self.right_tile(tile)
        self.left.accumulate(tile, chosen, n, posteriors)
        self.right.accumulate(&right, chosen, n, posteriors)

    cdef void flush(self, vec* sums, double* totals) noexcept nogil:
        self.left.flush(sums, totals)
        self.right.flush(sums + self.left.n_sums, totals + self.left.n_totals)


cdef class Nested(Emission):
    """Each component is a mixture of consecutive components of another emission.

    The weights are (K, M). For mixtures of several sizes they lie end to end, between `edges`.
    """

    cdef Emission inner
    cdef const int64_t[::1] edges
    cdef real* log_weights

    def __init__(self, Emission inner not None, log_weights, edges=None):
        if edges is None:
            edges = np.arange(len(log_weights) + 1) * log_weights.shape[1]
        require(edges[0] == 0 and edges[len(edges) - 1] == inner.n_components
                and np.diff(edges).min() > 0, "sizes of the mixtures")
        self.inner, self.edges, self.n_components = inner, edges, len(edges) - 1
        self.log_weights = self.memory.converted(log_weights.ravel(), inner.n_components)
        self.n_features, self.allows_gaps = inner.n_features, inner.allows_gaps
        self.n_totals, self.n_sums = inner.n_totals, inner.n_sums
        self.n_scratch = inner.n_scratch + inner.n_components
        self.n_memo = inner.n_memo + inner.n_components * WIDTH
        self.cost, self.scores_ranges = inner.cost + 16 * inner.n_components, inner.scores_ranges

    cdef inline vec* shares(self, Tile* tile, index k) noexcept nogil:
        return tile.memo + self.inner.n_memo + self.edges[k] * WIDTH

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        self.inner.score(tile, self.shares(tile, 0))
        self.mix(tile, 0, self.n_components, scores)

    cdef void score_range(self, Tile* tile, vec* scores, index first, index stop) noexcept nogil:
        self.inner.score_range(tile, self.shares(tile, 0), self.edges[first], self.edges[stop])
        self.mix(tile, first, stop, scores)

    cdef void mix(self, Tile* tile, index first, index stop, vec* scores) noexcept nogil:
        """Turn the inner scores into the mixtures' scores, and the shares within each."""
        cdef vec top[WIDTH]
        cdef vec total[WIDTH]
        cdef vec* shares
        cdef index k, m, v, n_mix
        for k in range(first, stop):
            shares, n_mix = self.shares(tile, k), self.edges[k + 1] - self.edges[k]
            add_and_find_top(shares, self.log_weights + self.edges[k], n_mix, WIDTH, top)
            exp_rows_below(shares, n_mix, top, total)
            for v in range(WIDTH):
                scores[k * WIDTH + v] = top[v] + vlog(total[v])
                total[v] = splat(1) / vmax(total[v], splat(1))
            for m in range(n_mix):
                for v in range(WIDTH):
                    shares[m * WIDTH + v] *= total[v]

    cdef void accumulate(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        cdef int* inner_chosen = <int*> (tile.scratch + self.inner.n_scratch)
        cdef vec* shares = self.shares(tile, 0)
        cdef index i, j, v, n_inner = 0
        for i in range(n):
            for j in range(self.edges[chosen[i]], self.edges[chosen[i] + 1]):
                inner_chosen[n_inner] = <int> j
                n_inner += 1
                for v in range(WIDTH):
                    shares[j * WIDTH + v] *= posteriors[chosen[i] * WIDTH + v]
        self.inner.accumulate(tile, inner_chosen, n_inner, shares)

    cdef void flush(self, vec* sums, double* totals) noexcept nogil:
        self.inner.flush(sums, totals)


cdef class Mapped(Emission):
    """Each of K states emits from one component of another emission, which states may share.

    Each component is scored once. Totals: the other emission's, then each state's count.
    """

    cdef Emission inner
    cdef const int64_t[::1] component_of

    def __init__(self, Emission inner not None, const int64_t[::1] component_of not None):
        cdef index k, K = component_of.shape[0]
        for k in range(K):
            require(0 <= component_of[k] < inner.n_components, "component of a state")
        self.inner, self.component_of, self.n_components = inner, component_of, K
        self.n_features, self.allows_gaps = inner.n_features, inner.allows_gaps
        self.n_totals, self.n_sums = inner.n_totals + K, inner.n_sums + K
        self.n_scratch = inner.n_scratch + inner.n_components * (WIDTH + 1)
        self.n_memo, self.cost = inner.n_memo, inner.cost + 2 * K

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        cdef vec* shared = tile.scratch + self.inner.n_scratch
        cdef index k
        self.inner.score(tile, shared)
        for k in range(self.n_components):
            memcpy(scores + k * WIDTH, shared + self.component_of[k] * WIDTH, WIDTH * sizeof(vec))

    cdef void accumulate(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        cdef index i, j, v, n_used = 0, J = self.inner.n_components
        cdef vec* pooled = tile.scratch + self.inner.n_scratch
        cdef int* used = <int*> (pooled + J * WIDTH)  # first a flag for each, then a list
        memset(pooled, 0, J * (WIDTH * sizeof(vec) + sizeof(int)))
        for i in range(n):
            j = self.component_of[chosen[i]]
            used[j] = 1
            tile.sums[self.inner.n_sums + chosen[i]] += tile_sum(posteriors + chosen[i] * WIDTH)
            for v in range(WIDTH):
                pooled[j * WIDTH + v] += posteriors[chosen[i] * WIDTH + v]
        for j in range(J):
            if used[j]:
                used[n_used] = <int> j
                n_used += 1
        self.inner.accumulate(tile, used, n_used, pooled)

    cdef void flush(self, vec* sums, double* totals) noexcept nogil:
        self.inner.flush(sums, totals)
        drain_lanes(sums + self.inner.n_sums, totals + self.inner.n_totals, self.n_components)
