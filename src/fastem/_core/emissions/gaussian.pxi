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
    LANE_SUMS_LIMIT = 1 << 19  # bytes; larger sums would fall out of the cache


cdef class Gaussian(Emission):
    cdef index n_row_vectors  # that hold one frame
    cdef index n_moments, n_frame_sums, n_component_sums
    cdef int most_by_frame    # frames of a tile for which summing by frame is the faster
    cdef index n_bounded      # features that `bound` scores in full
    cdef index stage          # features between looks at a shortlist, or 0 for no shortlist
    cdef real* means          # rows padded to whole vectors
    cdef real* constants      # log-density at each mean

    cdef set_means(self, const double[:, ::1] means, bint allows_gaps):
        cdef index k, j, K = means.shape[0], D = means.shape[1]
        self.n_components, self.n_features, self.allows_gaps = K, D, allows_gaps
        self.n_row_vectors = ceil_div(D, LANES)
        self.means = self.memory.reals(K * self.n_row_vectors * LANES)
        self.constants = self.memory.reals(K)
        for k in range(K):
            for j in range(D):
                self.mean(k)[j] = <real> means[k, j]
        # With gaps, the memo starts with the constant of each frame's observed part.
        self.n_memo = K * WIDTH if allows_gaps else 0

    cdef lay_out_sums(self, index n_moments, index n_frame_sums, double frame_cost):
        self.n_moments, self.n_frame_sums = n_moments, n_frame_sums
        self.n_totals = self.n_components * (1 + n_moments)
        self.n_component_sums = HEADER + n_frame_sums
        self.most_by_frame = TILE
        if (self.n_features < LANES
                or self.n_components * n_moments * sizeof(vec) < LANE_SUMS_LIMIT):
            self.n_component_sums += n_moments
            self.most_by_frame = <int> max(0, (WIDTH * n_moments - 40) / frame_cost)
        self.n_sums = self.n_components * self.n_component_sums

    cdef inline real* mean(self, index k) noexcept nogil:
        return self.means + k * self.n_row_vectors * LANES

    cdef double bound(self, Tile* tile, vec* scores) noexcept nogil:
        """Write upper bounds on the scores, and return their cost as a share of scoring."""

    cdef void refine(
        self, const vec* columns, const int* chosen, index n, index first, index stop, vec* scores
    ) noexcept nogil:
        """Take some more features into one vector's bounds, for n chosen components."""

    cdef double share(self, index first, index stop) noexcept nogil:
        """Return the share of a component's scoring that these features take."""

    cdef void accumulate(self, Tile* tile, index k, const vec* weights) noexcept nogil:
        self.accumulate_scaled(tile, k, weights, weights)

    cdef inline void accumulate_scaled(
        self, Tile* tile, index k, const vec* weights, const vec* gap_weights
    ) noexcept nogil:
        """Accumulate, giving the uncertainty of missing values weights of its own."""
        cdef vec* sums = tile.sums + k * self.n_component_sums
        cdef uint64_t frames = frames_above(weights, 0) if self.most_by_frame else 1
        sums[COUNT_SUM] += tile_sum(weights)
        if tile.has_gaps:
            tile.gap_weights = gap_weights
            self.fill_gaps(tile, k, gap_weights, sums + HEADER)
        if count_bits(frames) <= self.most_by_frame:
            sums[USED_BY_FRAME] = splat(1)
            self.add_by_frame(tile, k, lanes(weights), frames, sums + HEADER)
        else:
            sums[USED_BY_LANE] = splat(1)
            self.add_by_lane(tile, k, weights, sums + HEADER + self.n_frame_sums)

    cdef void flush(self, vec* sums, double* totals) noexcept nogil:
        cdef index _k
        for _k in range(self.n_components):
            drain_lanes(sums + COUNT_SUM, totals, 1)
            if lanes(sums + USED_BY_FRAME)[0] or self.allows_gaps:
                self.flush_by_frame(sums + HEADER, totals + 1)
            if lanes(sums + USED_BY_LANE)[0]:
                drain_lanes(sums + HEADER + self.n_frame_sums, totals + 1, self.n_moments)
            fill(sums, HEADER, 0)
            sums += self.n_component_sums
            totals += 1 + self.n_moments

    cdef void fill_gaps(self, Tile* tile, index k, const vec* weights, vec* sums) noexcept nogil:
        """Add the missing values' conditional covariance, unless the methods below do."""

    cdef void add_by_lane(self, Tile* tile, index k, const vec* weights, vec* sums) noexcept nogil:
        pass

    cdef void add_by_frame(
        self, Tile* tile, index k, const real* weights, uint64_t frames, vec* sums
    ) noexcept nogil:
        pass

    cdef void flush_by_frame(self, vec* sums, double* totals) noexcept nogil:
        pass


cdef inline bint add_if_narrow(
    Gaussian gaussian, Tile* tile, const int* chosen, index n, const vec* posteriors, bint is_full
) noexcept nogil:
    """Accumulate components if the frames have few features, and say if they had."""
    cdef index D = gaussian.n_features
    if tile.has_gaps or gaussian.most_by_frame:
        return False
    if D == 1:
        add_narrow(gaussian, tile, chosen, n, posteriors, is_full, 1)
    elif D == 2:
        add_narrow(gaussian, tile, chosen, n, posteriors, is_full, 2)
    elif D == 3:
        add_narrow(gaussian, tile, chosen, n, posteriors, is_full, 3)
    elif D == 4:
        add_narrow(gaussian, tile, chosen, n, posteriors, is_full, 4)
    return D <= 4


cdef inline void add_narrow(
    Gaussian gaussian, Tile* tile, const int* chosen, index n, const vec* posteriors, bint is_full,
    int D,
) noexcept nogil:
    """Sum by lane, with the whole tile in registers."""
    cdef vec x[4 * WIDTH]
    cdef vec deviation[4][WIDTH]
    cdef vec weighted[WIDTH]
    cdef vec weights[WIDTH]
    cdef vec* all_sums = tile.sums
    cdef vec* sums
    cdef const real* mean
    cdef index c, i, j, v, stride = gaussian.n_component_sums, skip = gaussian.n_frame_sums
    copy(x, tile.columns, D * WIDTH)
    for c in range(n):
        sums, mean = all_sums + chosen[c] * stride, gaussian.mean(chosen[c])
        copy(weights, posteriors + chosen[c] * WIDTH, WIDTH)
        sums[COUNT_SUM] += tile_sum(weights)
        sums[USED_BY_LANE] = splat(1)
        sums += HEADER + skip
        for i in range(D):
            for v in range(WIDTH):
                deviation[i][v] = x[i * WIDTH + v] - splat(mean[i])
                weighted[v] = weights[v] * deviation[i][v]
            sums[i] += tile_sum(weighted)
            for j in range(0 if is_full else i, i + 1):
                add_products(sums + D + (triangle(i) if is_full else 0) + j, weighted, deviation[j])
