# Uniform noise beside each component of another emission.

cdef class Noisy(Emission):
    """Totals: the other emission's; then each component's count, and how much of that is noise.

    The noise has the density of a box of these `widths`, over the columns that are observed.
    """

    cdef Emission inner
    cdef real* log_noise   # (K,), of the noise's weight
    cdef real* log_signal  # (K,), of the rest
    cdef real* log_widths  # (D,)

    def __init__(self, Emission inner not None, noise_weights, widths):
        cdef index K = inner.n_components, D = inner.n_features
        self.inner, self.n_components, self.n_features = inner, K, D
        self.allows_gaps, self.cost = inner.allows_gaps, inner.cost + 30 * K
        self.n_totals, self.n_sums = inner.n_totals + 2 * K, inner.n_sums + 2 * K
        self.n_memo, self.n_scratch = inner.n_memo + 2 * K * WIDTH, inner.n_scratch
        self.log_noise = self.memory.logarithms(noise_weights, K)
        self.log_signal = self.memory.logarithms(1 - noise_weights, K)
        self.log_widths = self.memory.converted(np.log(widths), D)

    cdef inline vec* shares(self, Tile* tile) noexcept nogil:
        """(2, K, WIDTH): each frame's posterior of not being noise, then of being noise."""
        return tile.memo + self.inner.n_memo

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        cdef index j, k, v, K = self.n_components
        cdef vec density, signal, noise, top, total
        self.inner.score(tile, scores)
        for v in range(WIDTH):
            density = splat(0)
            for j in range(self.n_features):
                density -= if_seen(tile.columns[j * WIDTH + v], splat(self.log_widths[j]), splat(0))
            for k in range(K):
                signal = scores[k * WIDTH + v] + splat(self.log_signal[k])
                noise = density + splat(self.log_noise[k])
                top = vmax(signal, noise)
                signal, noise = vexp(signal - top), vexp(noise - top)
                total = vmax(signal + noise, splat(1))
                scores[k * WIDTH + v] = top + vlog(total)
                self.shares(tile)[k * WIDTH + v] = signal / total
                self.shares(tile)[(K + k) * WIDTH + v] = noise / total

    cdef void accumulate(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        cdef vec* shares = self.shares(tile)
        cdef vec* sums
        cdef index i, v
        for i in range(n):
            sums = tile.sums + self.inner.n_sums + 2 * chosen[i]
            sums[0] += tile_sum(posteriors + chosen[i] * WIDTH)
            for v in range(chosen[i] * WIDTH, (chosen[i] + 1) * WIDTH):
                shares[v] *= posteriors[v]
                sums[1] += posteriors[v] * shares[self.n_components * WIDTH + v]
        self.inner.accumulate(tile, chosen, n, shares)

    cdef void flush(self, vec* sums, double* totals) noexcept nogil:
        self.inner.flush(sums, totals)
        drain_lanes(sums + self.inner.n_sums, totals + self.inner.n_totals, 2 * self.n_components)
