# What the diagonal and the full Gaussian share.
#
# Totals for each component: the count, then the first and second moments about its mean. A
# missing value contributes its expectation.
#
# A component that takes most of a tile is summed lane by lane. One that takes a few frames is
# summed frame by frame, with the features across the lanes. A component's sums are a header,
# then the sums by frame, then the sums by lane.

cdef enum:
    COUNT_SUM = 0
    USED_BY_FRAME = 1
    USED_BY_LANE = 2
    HEADER = 3
    NARROW = 4  # features


cdef inline bint is_crowded(index n_sums) noexcept:
    """Return whether so many sums by lane would fall out of the cache."""
    return n_sums * sizeof(vec) >= 1 << 19


cdef class Gaussian(Emission):
    cdef index n_row_vectors  # that hold one frame
    cdef index n_moments, n_frame_sums, n_component_sums
    cdef int most_by_frame    # frames of a tile for which summing by frame is the faster
    cdef int* places          # among a component's moments, of each of its sums by lane
    cdef real* means          # rows padded to whole vectors
    cdef real* constants      # log-density at each mean
    cdef ExactPart exact      # or None

    cdef set_means(self, const double[:, ::1] means, bint allows_gaps):
        cdef index k, K = means.shape[0], D = means.shape[1]
        self.n_components, self.n_features, self.allows_gaps = K, D, allows_gaps
        self.n_row_vectors, self.scores_ranges = ceil_div(D, LANES), True
        self.means = self.memory.reals(K * self.n_row_vectors * LANES)
        self.constants = self.memory.reals(K)
        for k in range(K):
            self.set_mean(k, &means[k, 0])
        # With missing values, the memo starts with the constant of each frame's observed part.
        self.n_memo = K * WIDTH if allows_gaps else 0

    cdef inline void set_mean(self, index k, const double* mean) noexcept nogil:
        convert(mean, self.n_features, self.mean(k))

    cdef void set_component(self, index k, const double* mean, const double* spread) noexcept nogil:
        """Work out how to score a component, from its variances or its rows of the whitening."""

    cdef lay_out_sums(self, index n_moments, index n_frame_sums, double most_by_frame):
        self.n_moments, self.n_frame_sums = n_moments, n_frame_sums
        self.most_by_frame = <int> max(0, min(most_by_frame, <double> TILE))
        self.n_totals = self.n_components * (1 + n_moments)
        self.n_component_sums = HEADER + n_frame_sums + n_moments * (self.most_by_frame < TILE)
        self.n_sums = self.n_components * self.n_component_sums
        self.places = <int*> self.memory.take(n_moments * sizeof(int))
        cdef index i
        for i in range(n_moments):
            self.places[i] = <int> i

    def keep_exact(self, components, means, rows, is_exact, const double[::1] constants not None):
        """Have some components' moments, and those of their terms that are marked, in float64."""
        require(self.exact is None and not self.allows_gaps, "exact terms")
        self.exact = ExactPart(self.n_components, components, means, rows, is_exact)
        require(self.exact.n_moments == self.n_moments and len(constants) == len(means), "terms")
        self.n_sums += self.exact.n_sums
        cdef index slot, i
        for slot in range(self.exact.n_components):
            self.constants[self.exact.components[slot]] = <real> constants[slot]
            for i in range(self.n_features):
                if self.exact.is_exact[slot, i]:
                    self.leave_out(self.exact.components[slot], i)

    cdef void leave_out(self, index k, index term) noexcept:
        """Stop computing a term in the working precision."""

    cdef inline bint is_exact(self, index k) noexcept nogil:
        return REAL_BITS == 32 and self.exact is not None and self.exact.slots[k] >= 0

    cdef inline double* exact_sums(self, vec* sums) noexcept nogil:
        return <double*> (sums + self.n_components * self.n_component_sums)

    cdef inline const int* without_exact(
        self, Tile* tile, const int* chosen, index* n, const vec* weights
    ) noexcept nogil:
        """Accumulate the exact components. Return the others, and change n to their number."""
        if REAL_BITS == 64 or self.exact is None:
            return chosen
        return self.exact.accumulate(tile, self.exact_sums(tile.sums), chosen, n, weights)

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        self.score_range(tile, scores, 0, self.n_components)

    cdef inline real* mean(self, index k) noexcept nogil:
        return self.means + k * self.n_row_vectors * LANES

    cdef void accumulate(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        self.accumulate_scaled(tile, chosen, n, posteriors, posteriors)

    cdef void accumulate_scaled(
        self, Tile* tile, const int* chosen, index n, const vec* weights, const vec* missing_weights
    ) noexcept nogil:
        """Accumulate, giving the uncertainty of missing values weights of its own."""

    cdef inline bint add_count(self, vec* sums, const vec* weights, uint64_t frames) noexcept nogil:
        """Add to one component's count, and return whether its moments are to go by frame."""
        cdef bint by_frame = count_bits(frames) <= self.most_by_frame
        sums[COUNT_SUM] += tile_sum(weights)
        sums[USED_BY_FRAME if by_frame else USED_BY_LANE] = splat(1)
        return by_frame

    cdef void flush(self, vec* sums, double* totals) noexcept nogil:
        cdef index _k
        if self.exact is not None:
            self.exact.flush(self.exact_sums(sums), totals)
        for _k in range(self.n_components):
            drain_lanes(sums + COUNT_SUM, totals, 1)
            if lanes(sums + USED_BY_FRAME)[0] or self.allows_gaps:
                self.flush_by_frame(sums + HEADER, totals + 1)
            if lanes(sums + USED_BY_LANE)[0]:
                self.flush_by_lane(sums + HEADER + self.n_frame_sums, totals + 1)
            fill(sums, HEADER, 0)
            sums += self.n_component_sums
            totals += 1 + self.n_moments

    cdef inline void flush_by_lane(self, vec* sums, double* totals) noexcept nogil:
        cdef index i
        sum_each(sums, self.n_moments)
        for i in range(self.n_moments):
            totals[self.places[i]] += lanes(sums)[i]
        fill(sums, self.n_moments, 0)

    cdef void flush_by_frame(self, vec* sums, double* totals) noexcept nogil:
        pass
