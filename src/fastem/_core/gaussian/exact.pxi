# The part of a float32 pass that float32 would get wrong, done in float64.
#
# A squared distance is a sum of terms, one for each row of the whitening matrix. A term loses its
# digits if the component is narrow beside its distance from 0, or nearly singular.

cdef enum:
    TOGETHER = 4  # frames whose moments are added in one sweep


@cython.internal
cdef class ExactPart:
    """Some components' chosen terms, and all their moments. It has sums of its own."""

    cdef index n_components, n_features, n_moments, n_sums
    cdef bint is_full
    cdef const int64_t[::1] components
    cdef index* slots                   # where each of all the components is among these, or -1
    cdef const double[:, ::1] means
    cdef const double[:, :, ::1] rows   # (components, D, D), or (components, D, 1) if diagonal
    cdef const unsigned char[:, ::1] is_exact
    cdef Memory memory

    def __init__(self, index K, components, means, rows, is_exact):
        self.components, self.means, self.rows, self.is_exact = components, means, rows, is_exact
        cdef index slot, n = self.components.shape[0], D = self.means.shape[1]
        require(self.means.shape[0] == self.rows.shape[0] == self.is_exact.shape[0] == n
                and self.rows.shape[1] == self.is_exact.shape[1] == D
                and self.rows.shape[2] in (1, D), "exact terms")
        require_indices(self.components, K)
        self.n_components, self.n_features, self.is_full = n, D, self.rows.shape[2] > 1
        self.n_moments = D + (triangle(D) if self.is_full else D)
        # After the sums come the deviations of a few frames, and a list of components.
        self.n_sums = ceil_div((n * (1 + self.n_moments) + TOGETHER * D + K) * 8, sizeof(vec))
        self.memory = Memory()
        self.slots = <index*> memset(self.memory.take(K * sizeof(index)), -1, K * sizeof(index))
        for slot in range(n):
            self.slots[self.components[slot]] = slot

    cdef void subtract_terms(
        self, const Tile* tile, index k, uint64_t frames, vec* scores
    ) noexcept nogil:
        """Take component k's exact terms off the scores of some frames."""
        cdef index i, j, frame, slot = self.slots[k]
        cdef double total[TILE]
        cdef double z[TILE]
        cdef double factor, mean
        memset(total, 0, sizeof(total))
        for i in range(self.n_features):
            if not self.is_exact[slot, i]:
                continue
            memset(z, 0, sizeof(z))
            for j in range(0 if self.is_full else i, i + 1):
                factor, mean = self.rows[slot, i, j * self.is_full], self.means[slot, j]
                for frame in range(TILE):
                    z[frame] += factor * (lanes(tile.columns)[j * TILE + frame] - mean)
            for frame in range(TILE):
                total[frame] += z[frame] * z[frame]
        for frame in range(TILE):
            if frames >> frame & 1:
                lanes(scores)[frame] = <real> (lanes(scores)[frame] - 0.5 * total[frame])

    cdef const int* accumulate(
        self, const Tile* tile, double* sums, const int* chosen, index* n, const vec* weights
    ) noexcept nogil:
        """Accumulate those of the chosen that are here. Return the others, and change n."""
        cdef double* deviations = sums + self.n_components * (1 + self.n_moments)
        cdef int* others = <int*> (deviations + TOGETHER * self.n_features)
        cdef index i, slot, n_others = 0
        for i in range(n[0]):
            slot = self.slots[chosen[i]]
            if slot < 0:
                others[n_others], n_others = chosen[i], n_others + 1
            else:
                self.add_moments(tile, &self.means[slot, 0], weights + chosen[i] * WIDTH,
                                 deviations, sums + slot * (1 + self.n_moments))
        n[0] = n_others
        return others

    cdef void add_moments(
        self, const Tile* tile, const double* mean, const vec* weights, double* deviations,
        double* sums,
    ) noexcept nogil:
        cdef index i, j, f, D = self.n_features
        cdef uint64_t frames = frames_above(weights, 0)
        cdef double weight[TOGETHER]
        cdef double weighted[TOGETHER]
        cdef const real* row = NULL
        cdef double* second
        cdef double total
        while frames:
            for f in range(TOGETHER):  # the last frame is repeated, with no weight
                weight[f] = 0
                if frames:
                    row = row_of(tile, lowest_bit(frames))
                    weight[f], frames = lanes(weights)[lowest_bit(frames)], frames & (frames - 1)
                sums[0] += weight[f]
                for j in range(D):
                    deviations[f * D + j] = row[j] - mean[j]
            for i in range(D):
                for f in range(TOGETHER):
                    weighted[f] = weight[f] * deviations[f * D + i]
                    sums[1 + i] += weighted[f]
                second = sums + 1 + D + (triangle(i) if self.is_full else 0)
                for j in range(0 if self.is_full else i, i + 1):
                    total = second[j]
                    for f in range(TOGETHER):
                        total += weighted[f] * deviations[f * D + j]
                    second[j] = total

    cdef void flush(self, double* sums, double* totals) noexcept nogil:
        cdef index slot, i, size = 1 + self.n_moments
        for slot in range(self.n_components):
            for i in range(size):
                totals[self.components[slot] * size + i] += sums[slot * size + i]
        memset(sums, 0, self.n_components * size * sizeof(double))
