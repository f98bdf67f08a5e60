# The part of a float32 pass that float32 would get wrong, done in float64.
#
# A squared distance is a sum of terms, one for each row of the whitening matrix. A term loses its
# digits if the component is narrow beside its distance from 0, or nearly singular.

from libc.string cimport memchr

cdef enum:
    TOGETHER = 8  # frames that wait for each other, to have their moments added in one sweep


cdef inline double exact_term(
    const double* row, const real* x, const double* mean, index count
) noexcept nogil:
    """Return a row times x - mean, by partial sums that the compiler can vectorise."""
    cdef double sums[8]
    cdef double total = 0
    cdef index block, j
    memset(sums, 0, sizeof(sums))
    for block in range(count // 8):
        for j in range(8):
            sums[j] += row[8 * block + j] * (x[8 * block + j] - mean[8 * block + j])
    for j in range(count - count % 8, count):
        total += row[j] * (x[j] - mean[j])
    for j in range(4):
        total += sums[j] + sums[4 + j]
    return total


@cython.internal
cdef class ExactPart:
    """Some components' chosen terms, and all their moments. It has sums of its own."""

    cdef index n_components, n_features, n_moments, n_sums, stride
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
        # After a component's sums come the number of its waiting frames, their weights and their
        # deviations. After all the components comes a list of the others.
        self.stride = 2 + self.n_moments + TOGETHER * (1 + D)
        self.n_sums = ceil_div((n * self.stride + K) * 8, sizeof(vec))
        self.memory = Memory()
        self.slots = <index*> memset(self.memory.take(K * sizeof(index)), -1, K * sizeof(index))
        for slot in range(n):
            self.slots[self.components[slot]] = slot

    cdef void subtract_terms(
        self, const Tile* tile, index k, uint64_t frames, index stop, vec* scores
    ) noexcept nogil:
        """Take component k's exact terms, up to `stop`, off the scores of some frames."""
        cdef index i, j, frame, slot = self.slots[k]
        cdef double total[TILE]
        cdef double z[TILE]
        cdef double factor, mean
        if memchr(&self.is_exact[slot, 0], True, stop) == NULL:
            return
        memset(total, 0, sizeof(total))
        for i in range(stop):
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

    cdef void subtract_while_above(
        self, const Tile* tile, index k, uint64_t frames, index first, index stop,
        const real* bars, real lift, real* scores,
    ) noexcept nogil:
        """Take a full component's exact terms off some scores, until those are under their bars."""
        cdef index i, frame, slot = self.slots[k]
        cdef const double* mean = &self.means[slot, 0]
        cdef uint64_t left
        cdef double z
        for i in range(first, stop):
            left = frames if self.is_exact[slot, i] else 0
            while left:
                frame, left = lowest_bit(left), left & (left - 1)
                z = exact_term(&self.rows[slot, i, 0], row_of(tile, frame), mean, i + 1)
                scores[frame] = <real> (scores[frame] - 0.5 * z * z)
                frames ^= <uint64_t> (not bars[frame] < scores[frame] + lift) << frame

    cdef const int* accumulate(
        self, const Tile* tile, double* sums, const int* chosen, index* n, const vec* weights
    ) noexcept nogil:
        """Accumulate those of the chosen that are here. Return the others, and change n."""
        cdef int* others = <int*> (sums + self.n_components * self.stride)
        cdef index i, slot, n_others = 0
        for i in range(n[0]):
            slot = self.slots[chosen[i]]
            if slot < 0:
                others[n_others], n_others = chosen[i], n_others + 1
            else:
                self.take_frames(tile, &self.means[slot, 0], weights + chosen[i] * WIDTH,
                                 sums + slot * self.stride)
        n[0] = n_others
        return others

    cdef void take_frames(
        self, const Tile* tile, const double* mean, const vec* weights, double* sums
    ) noexcept nogil:
        cdef double* waiting = sums + 2 + self.n_moments
        cdef index j, frame, n = <index> sums[1 + self.n_moments], D = self.n_features
        cdef uint64_t frames = frames_above(weights, 0)
        cdef const real* row
        while frames:
            frame, frames = lowest_bit(frames), frames & (frames - 1)
            row, waiting[n] = row_of(tile, frame), lanes(weights)[frame]
            for j in range(D):
                waiting[TOGETHER + n * D + j] = row[j] - mean[j]
            n = (n + 1) % TOGETHER
            if n == 0:
                self.add_waiting(sums)
        sums[1 + self.n_moments] = n

    cdef void add_waiting(self, double* sums) noexcept nogil:
        """Add one component's waiting frames to its sums, and leave zeros in their places."""
        cdef index i, j, f, D = self.n_features
        cdef double* weights = sums + 2 + self.n_moments
        cdef const double* deviations = weights + TOGETHER
        cdef double weighted[TOGETHER]
        cdef double* second
        cdef double total
        for f in range(TOGETHER):
            sums[0] += weights[f]
        for i in range(D):
            total = 0
            for f in range(TOGETHER):
                weighted[f] = weights[f] * deviations[f * D + i]
                total += weighted[f]
            sums[1 + i] += total
            second = sums + 1 + D + (triangle(i) if self.is_full else 0)
            for j in range(0 if self.is_full else i, i + 1):
                total = second[j]
                for f in range(TOGETHER):
                    total += weighted[f] * deviations[f * D + j]
                second[j] = total
        memset(weights - 1, 0, (1 + TOGETHER * (1 + D)) * sizeof(double))

    cdef void flush(self, double* sums, double* totals) noexcept nogil:
        cdef index slot, i, size = 1 + self.n_moments
        cdef double* own
        for slot in range(self.n_components):
            if sums[size]:
                self.add_waiting(sums)
            if sums[0]:
                own = totals + self.components[slot] * size
                for i in range(size):
                    own[i], sums[i] = own[i] + sums[i], 0
            sums += self.stride
