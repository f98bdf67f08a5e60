# Student's t as a Gaussian whose precision is scaled, frame by frame, by a hidden u.
#
# For d observed values at squared distance q, E[u] = (dof + d) / (dof + q). Totals: the
# Gaussian's, weighted by E[u]; then each component's count and its sum of E[log u - u].

cdef class StudentT(Emission):
    cdef Gaussian gaussian
    cdef real* dofs
    cdef real* heights      # (K, D + 1): log-density at the centre less the Gaussian's, by d
    cdef real* log_offsets  # (K, D + 1): E[log u] at the centre, by d

    def __init__(self, Gaussian gaussian, dofs, heights, log_offsets):
        cdef index K = gaussian.n_components, D = gaussian.n_features
        self.gaussian = gaussian
        self.n_components, self.n_features, self.allows_gaps = K, D, gaussian.allows_gaps
        self.n_totals, self.n_sums = gaussian.n_totals + 2 * K, gaussian.n_sums + 2 * K
        self.n_memo, self.n_scratch = gaussian.n_memo + 2 * K * WIDTH, gaussian.n_scratch
        self.cost = gaussian.cost + 30 * K
        self.dofs = self.memory.converted(dofs, K)
        self.heights = self.memory.converted(heights, K * (D + 1))
        self.log_offsets = self.memory.converted(log_offsets, K * (D + 1))

    cdef inline vec* expectations(self, Tile* tile) noexcept nogil:
        """(2, K, WIDTH): E[u], then E[log u]."""
        return tile.memo + self.gaussian.n_memo

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        cdef index k, j, v, lane, entry, K = self.n_components, D = self.n_features
        cdef vec n_seen, dof, constant, height, log_offset, ratio, log_ratio, boost
        self.gaussian.score(tile, scores)
        for v in range(WIDTH):
            n_seen = splat(D)
            if tile.has_missing:
                for j in range(D):
                    n_seen = if_seen(tile.columns[j * WIDTH + v], n_seen, n_seen - splat(1))
            for k in range(K):
                dof, constant = splat(self.dofs[k]), splat(self.gaussian.constants[k])
                height = splat(self.heights[k * (D + 1) + D])
                log_offset = splat(self.log_offsets[k * (D + 1) + D])
                if tile.has_missing:
                    constant = tile.memo[k * WIDTH + v]
                    for lane in range(LANES):
                        entry = k * (D + 1) + <index> lanes(&n_seen)[lane]
                        lanes(&height)[lane] = self.heights[entry]
                        lanes(&log_offset)[lane] = self.log_offsets[entry]
                ratio = splat(1) + splat(2 / self.dofs[k]) * (constant - scores[k * WIDTH + v])
                log_ratio = vlog(ratio)
                boost = splat(1) + n_seen * splat(1 / self.dofs[k])
                scores[k * WIDTH + v] = constant + height - splat(0.5) * (dof + n_seen) * log_ratio
                self.expectations(tile)[k * WIDTH + v] = boost / ratio
                self.expectations(tile)[(K + k) * WIDTH + v] = log_offset - log_ratio

    cdef void accumulate(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        cdef vec* scaled = self.expectations(tile)
        cdef vec* sums
        cdef index i, v
        for i in range(n):
            sums = tile.sums + self.gaussian.n_sums + 2 * chosen[i]
            sums[0] += tile_sum(posteriors + chosen[i] * WIDTH)
            for v in range(chosen[i] * WIDTH, (chosen[i] + 1) * WIDTH):
                scaled[v] *= posteriors[v]
                sums[1] += posteriors[v] * scaled[self.n_components * WIDTH + v] - scaled[v]
        self.gaussian.accumulate_scaled(tile, chosen, n, scaled, posteriors)

    cdef void flush(self, vec* sums, double* totals) noexcept nogil:
        self.gaussian.flush(sums, totals)
        drain_lanes(sums + self.gaussian.n_sums, totals + self.gaussian.n_totals,
                    2 * self.n_components)


cdef class IndependentT(Emission):
    """Scores a t distribution for each column, all with the component's dof. It has no sums."""

    cdef real* means
    cdef real* scales   # (K, D): 1 / sqrt(dof variance)
    cdef real* powers   # (dof + 1) / 2
    cdef real* heights  # log-density at the centre

    def __init__(self, means, scales, powers, heights):
        self.n_components, self.n_features = means.shape
        self.cost = 4 * means.size
        self.means = self.memory.converted(means.ravel(), means.size)
        self.scales = self.memory.converted(scales.ravel(), means.size)
        self.powers = self.memory.converted(powers, self.n_components)
        self.heights = self.memory.converted(heights, self.n_components)

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        cdef vec product[WIDTH]
        cdef vec logs[WIDTH]
        cdef vec z
        cdef index k, j, v, D = self.n_features
        for k in range(self.n_components):
            fill(product, WIDTH, 1)
            fill(logs, WIDTH, 0)
            for j in range(D):
                for v in range(WIDTH):
                    z = ((tile.columns[j * WIDTH + v] - splat(self.means[k * D + j]))
                         * splat(self.scales[k * D + j]))
                    product[v] += product[v] * (z * z)
                # One logarithm serves until the product nears overflow.
                if j + 1 == D or lanes_less(splat(1 / EPSILON), tile_sum(product)):
                    for v in range(WIDTH):
                        z, product[v] = product[v], splat(1)
                        logs[v] += if_less(z, splat(INFINITY), vlog(z), z)
            for v in range(WIDTH):
                scores[k * WIDTH + v] = splat(self.heights[k]) - splat(self.powers[k]) * logs[v]
