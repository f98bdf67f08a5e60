# The E-step of a mixture: score, normalise and accumulate each tile while it is in cache.

cdef double REPAYMENT = 1.0 / 64  # of a shortlist's debt, for each tile that goes without it
# A lighter component's threshold is lower in proportion.
cdef double LIGHT_WEIGHT = 2.0 ** (-14 if REAL_BITS == 32 else -10)


cpdef double lowest_float32_score(index n_features) noexcept:
    """Return the log-density below which float32 may be off by more than 0.001."""
    return -8192 - 32 * n_features  # the columns' units alone may account for the second part


cdef index count_below(const real* values, index n, int64_t bound) noexcept:
    """Return how many of n ascending values are below a bound."""
    cdef index middle, low = 0
    while low < n:
        middle = (low + n) // 2
        low, n = (middle + 1, n) if values[middle] < bound else (low, middle)
    return low


cdef class MixturePass(FramePass):
    """Totals: the log-likelihood, then the emission's statistics if they are wanted."""

    cdef real* log_weights
    cdef real* lifts
    cdef Shortlist shortlist
    cdef index* windows  # for each tile of labelled frames: the first and the stop component
    cdef double share_scored
    cdef real far_score
    cdef unsigned char* is_far
    cdef index top_n, piece_frames
    cdef real[::1] log_densities
    cdef bint wants_total_only  # of the log-densities, and unweighted
    cdef const real[:, ::1] given
    cdef real* filled
    cdef const real[::1] sparse_values
    cdef const int64_t[::1] sparse_components, sparse_edges

    def infer(self, const double[::1] proportions not None, int n_threads, threshold=None,
              index top_n=0, real[::1] log_densities=None, posteriors=None, choices=None,
              unsigned char[::1] is_far=None):
        """Find the posteriors, over each frame's `top_n` best components if that is not 0.

        Given `is_far`, frames whose scores are too low for float32 to tell apart are marked there,
        and left out of the totals.
        """
        require(is_far is None or is_far.shape[0] == self.X.shape[0], "far frames")
        self.prepare(proportions, threshold, top_n, log_densities, posteriors, choices)
        self.is_far, self.far_score = NULL, lowest_float32_score(self.X.shape[1])
        if is_far is not None:
            self.is_far = &is_far[0]
        self.wants_total_only = log_densities is None and self.weights is None
        return self.run_frames(n_threads)

    def prepare(self, const double[::1] proportions not None, threshold, index top_n,
                real[::1] log_densities=None, posteriors=None, choices=None):
        """Get ready to infer."""
        require(log_densities is None or log_densities.shape[0] == self.X.shape[0], "densities")
        self.set_outputs(threshold, posteriors, choices)
        self.log_weights = self.memory.logarithms(proportions, self.emission.n_components)
        self.top_n = top_n if 0 < top_n < self.emission.n_components else 0
        self.log_densities = log_densities
        self.set_lifts()
        if self.labels is not None:
            self.find_windows()
        else:
            self.shortlist = choose_shortlist(self.emission, self.X.shape[0])
        if self.shortlist is not None:
            self.shortlist.set_up(self.emission, self.log_weights)

    cdef set_lifts(self):
        """A light component's count is small, so less may be left out of it."""
        cdef index k, K = self.emission.n_components
        cdef real most = log(max(self.least_posterior(), TINY)) - LEAST_EXPONENT
        self.lifts = self.memory.reals(K)
        for k in range(K if self.wants_statistics and most > 0 else 0):
            self.lifts[k] = max(0, min(log(LIGHT_WEIGHT) - self.log_weights[k], most))

    cdef find_windows(self):
        """Find the components that each tile's labels allow, which are few if both are sorted."""
        cdef index i, k, tile, n = self.X.shape[0], K = self.emission.n_components
        cdef index n_tiles = ceil_div(n, TILE), n_scored = 0
        cdef int64_t low, high
        cdef bint may_skip = self.choices is None and not self.top_n
        for k in range(1, K):
            may_skip &= self.groups[k - 1] <= self.groups[k]
        self.windows = <index*> self.memory.take(2 * n_tiles * sizeof(index))
        for tile in range(n_tiles):
            low = high = self.labels[tile * TILE]
            for i in range(tile * TILE, min((tile + 1) * TILE, n)):
                low, high = min(low, self.labels[i]), max(high, self.labels[i])
            self.windows[2 * tile], self.windows[2 * tile + 1] = 0, K
            if may_skip and low >= 0:
                self.windows[2 * tile] = count_below(self.groups, K, low)
                self.windows[2 * tile + 1] = count_below(self.groups, K, high + 1)
            n_scored += self.windows[2 * tile + 1] - self.windows[2 * tile]
        self.share_scored = <double> n_scored / (n_tiles * K)

    def accumulate(self, const real[:, ::1] posteriors, int n_threads,
                   real[:, ::1] filled=None):
        """Accumulate under these posteriors or, given None, under the labels.

        Given `filled`, a full Gaussian adds each missing value's expectation to it instead.
        """
        require(filled is None or (
            filled.shape[0] == self.X.shape[0] and filled.shape[1] == self.X.shape[1]
        ), "filled")
        self.filled = NULL if filled is None else &filled[0, 0]
        require(self.labels is not None if posteriors is None else (
            posteriors.shape[0] == self.X.shape[0]
            and posteriors.shape[1] == self.emission.n_components
        ), "posteriors")
        self.set_outputs(0, None, None)
        self.log_weights, self.given, self.sparse_edges = NULL, posteriors, None
        return self.run_frames(n_threads)

    def accumulate_sparse(self, const real[::1] values not None,
                          const int64_t[::1] components not None,
                          const int64_t[::1] edges not None, int n_threads):
        """Accumulate under posteriors that are held as compressed sparse rows."""
        require(edges.shape[0] == self.X.shape[0] + 1 and components.shape[0] == values.shape[0],
                "posteriors")
        require_indices(edges, values.shape[0] + 1)
        require_indices(components, self.emission.n_components)
        self.set_outputs(0, None, None)
        self.log_weights, self.given = NULL, None
        self.sparse_values, self.sparse_components, self.sparse_edges = values, components, edges
        return self.run_frames(n_threads)

    def score(self, posteriors not None, int n_threads):
        """Write every component's log-density in place of the posteriors."""
        self.set_outputs(None, posteriors, None)
        self.log_weights = NULL
        self.run_frames(n_threads)

    cdef size_up(self):
        cdef index n = self.X.shape[0], K = self.emission.n_components, D = self.X.shape[1]
        require(self.weights is None or self.weights.shape[0] == n, "weights")
        self.n_totals = 1 + (self.emission.n_totals if self.wants_statistics else 0)
        self.n_sums = self.emission.n_sums if self.wants_statistics else 0
        self.n_memory = ((2 * D + K + self.top_n) * WIDTH + K + self.emission.n_memo
                         + self.emission.n_scratch + self.n_lists())

    cdef inline index n_lists(self) noexcept nogil:
        return 0 if self.shortlist is None else self.shortlist.n_memory

    cdef run_frames(self, int n_threads):
        cdef index n = self.X.shape[0], K = self.emission.n_components, D = self.X.shape[1]
        self.size_up()
        cdef double share = self.share_scored if self.log_weights and self.windows else 1
        cdef double frame_work = share * (self.emission.cost + 16 * K) / LANES + 2 * D
        self.piece_frames = TILE * (
            1 + <index> (piece_work(n * frame_work, frame_work, self.n_totals) / frame_work - 1)
            // TILE
        )
        return self.run(self.count_pieces(), n * frame_work, n_threads)

    cdef index count_pieces(self) except -1:
        return ceil_div(self.X.shape[0], self.piece_frames)

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        cdef index stop = min((piece + 1) * self.piece_frames, self.X.shape[0])
        self.run_stretch(piece * self.piece_frames, stop, sums, memory, totals)

    cdef void run_stretch(
        self, index first, index stop, vec* sums, vec* memory, double* totals
    ) noexcept nogil:
        cdef index i, K = self.emission.n_components
        cdef const real* rows[LANES]
        cdef vec weights[WIDTH]
        cdef MixtureWork work
        self.lay_out(&work, rows, sums, memory)
        while first < stop:
            work.first, work.tile.n_frames = first, min(<index> TILE, stop - first)
            self.load(&work)
            fill(weights, WIDTH, 1)
            for i in range(work.tile.n_frames, TILE):  # what pads a short tile has no weight
                lanes(weights)[i] = 0
            if self.weights is not None:
                for i in range(work.tile.n_frames):
                    lanes(weights)[i] = <real> self.weights[first + i]
            if self.log_weights != NULL:
                self.infer_tile(&work, weights)
            elif self.wants_statistics:
                self.take_given(&work, weights)
            else:
                self.emission.score(&work.tile, work.scores)
                for i in range(K):
                    work.live[i] = <int> i
                work.n_live = K
                write_posteriors(&work, K, &self.posteriors[first, 0])
            if self.wants_statistics:
                self.accumulate_live(&work)
            first += TILE
        add_to_lanes(work.log_likelihoods, vlog(work.factors))
        for i in range(LANES):
            totals[0] += work.log_likelihoods[i]
        if self.wants_statistics:
            self.emission.flush(sums, totals + 1)

    cdef void lay_out(
        self, MixtureWork* work, const real** rows, vec* sums, vec* memory
    ) noexcept nogil:
        cdef index K = self.emission.n_components, D = self.emission.n_features
        work.tile.rows, work.tile.first_column, work.tile.sums = rows, 0, sums
        work.tile.room = lanes(carve(&memory, D * WIDTH))
        work.tile.columns = carve(&memory, D * WIDTH)
        work.tile.memo = carve(&memory, self.emission.n_memo)
        work.tile.scratch = carve(&memory, self.emission.n_scratch)
        work.scores = carve(&memory, K * WIDTH)
        work.ranks = carve(&memory, self.top_n * WIDTH)
        work.lists = carve(&memory, self.n_lists())
        work.live, work.n_live, work.debt = <int*> memory, 0, 0
        work.tile.row_step = LANES * D
        memset(work.log_likelihoods, 0, sizeof(work.log_likelihoods))
        work.factors, work.lifts = splat(1), self.lifts
        work.cutoff = vmax(vlog(splat(self.least_posterior())), splat(LEAST_EXPONENT))

    cdef inline real least_posterior(self) noexcept nogil:
        if self.wants_statistics:
            return self.threshold
        if self.posteriors is not None:
            return 0
        if self.choices is not None and self.log_densities is None:
            return 0.5  # only the best matters, and the total only shows if a row is impossible
        return EPSILON / (2 * self.emission.n_components)

    cdef inline void accumulate_live(self, MixtureWork* work) noexcept nogil:
        self.emission.accumulate(&work.tile, work.live, work.n_live, work.scores)

    cdef inline void load(self, MixtureWork* work) noexcept nogil:
        cdef const real* frames = self.X.read(work.first, TILE, work.tile.room)
        cdef const real* rows[LANES]
        cdef index lane, v, D = self.X.shape[1]
        for lane in range(LANES):
            rows[lane] = frames + lane * D
        memcpy(work.tile.rows, rows, sizeof(rows))
        if not transpose_narrow(frames, D, work.tile.columns):
            for v in range(WIDTH):
                transpose(rows, TILE * D, D, work.tile.columns + v, self.places)
                for lane in range(LANES):
                    rows[lane] += LANES * D
        work.tile.filled = self.filled + work.first * D if self.filled != NULL else NULL
        self.look_for_missing(&work.tile)

    cdef void score_labelled(self, MixtureWork* work) noexcept nogil:
        cdef index firsts[LANES]
        cdef index lane, first = self.windows[2 * (work.first // TILE)]
        cdef index stop = self.windows[2 * (work.first // TILE) + 1]
        for lane in range(LANES):
            firsts[lane] = work.first + lane
        self.emission.score_range(&work.tile, work.scores, first, stop)
        self.restrict_range(firsts, LANES, work.scores, first, stop)
        weigh_scores(work, first, stop, self.log_weights)
        list_live(work, first, stop)

    cdef inline void score_tile(self, MixtureWork* work) noexcept nogil:
        if self.labels is not None:
            self.score_labelled(work)
        elif (self.shortlist is None or work.debt > 0 or work.tile.has_missing
              or work.tile.n_frames <= LANES):
            score_all(self.emission, self.log_weights, work)
            work.debt -= REPAYMENT
        else:
            work.debt = max(-1.0, work.debt + self.shortlist.score(work) - 1)

    cdef bint set_far_aside(self, MixtureWork* work, vec* weights) noexcept nogil:
        """Mark the frames that are far from every component, and return whether there are any."""
        cdef uint64_t frames = ~frames_above(work.top, self.far_score)
        frames &= first_bits(work.tile.n_frames)
        cdef bint has_far = frames != 0
        while frames:
            self.is_far[work.first + lowest_bit(frames)] = True
            lanes(weights)[lowest_bit(frames)] = 0
            frames &= frames - 1
        return has_far

    cdef void infer_tile(self, MixtureWork* work, vec* weights) noexcept nogil:
        """Turn a tile into weighted posteriors, and add up its log-likelihood."""
        cdef index i, v, K = self.emission.n_components
        cdef const vec* top = work.top
        cdef vec total[WIDTH]
        cdef vec scale[WIDTH]
        cdef vec log_density[WIDTH]
        self.score_tile(work)
        cdef bint has_far = REAL_BITS == 32 and self.is_far and self.set_far_aside(work, weights)
        if self.choices is not None:
            write_choices(work, K, top, &self.choices[work.first])
        if self.top_n:
            keep_best(work.scores, K, self.top_n, work.ranks)
        exponentiate(work, total)

        for v in range(WIDTH):
            scale[v] = weights[v] / vmax(total[v], splat(1))
        if self.wants_statistics or self.posteriors is not None:
            scale_live(work, scale)
        if self.posteriors is not None:
            write_posteriors(work, K, &self.posteriors[work.first, 0])
        if self.wants_total_only and work.tile.n_frames == TILE and not has_far:
            add_to_lanes(work.log_likelihoods, tile_sum(top))
            work.factors *= tile_product(total)
            if lanes_less(splat(1e8), work.factors):  # one logarithm serves until then
                add_to_lanes(work.log_likelihoods, vlog(work.factors))
                work.factors = splat(1)
            return
        for v in range(WIDTH):
            log_density[v] = work.log_densities[v] = top[v] + vlog(total[v])
        if self.log_densities is not None:
            for i in range(work.tile.n_frames):
                self.log_densities[work.first + i] = lanes(log_density)[i]
        for v in range(WIDTH):
            log_density[v] = if_less(splat(0), weights[v], weights[v] * log_density[v], splat(0))
        add_to_lanes(work.log_likelihoods, tile_sum(log_density))

    cdef void take_given(self, MixtureWork* work, const vec* weights) noexcept nogil:
        cdef index i, k, K = self.emission.n_components, first = 0, stop = K
        if self.given is None and self.sparse_edges is None:
            first, stop = K, 0
            for i in range(work.first, work.first + work.tile.n_frames):
                first, stop = min(first, self.labels[i]), max(stop, self.labels[i] + 1)
            first = max(first, 0)
            stop = max(first, min(stop, K))
        if self.emission.n_memo:
            self.emission.score_range(&work.tile, work.scores, first, stop)
        fill(work.scores + first * WIDTH, (stop - first) * WIDTH, 0)
        for i in range(work.tile.n_frames):
            if self.given is not None:
                for k in range(K):
                    lanes(work.scores)[k * TILE + i] = self.given[work.first + i, k]
            elif self.sparse_edges is not None:
                for k in range(self.sparse_edges[work.first + i],
                               self.sparse_edges[work.first + i + 1]):
                    lanes(work.scores)[self.sparse_components[k] * TILE + i] += (
                        self.sparse_values[k]
                    )
            elif 0 <= self.labels[work.first + i] < K:
                lanes(work.scores)[self.labels[work.first + i] * TILE + i] = 1
        work.n_live = 0
        for k in range(first, stop):
            work.live[work.n_live] = <int> k
            work.n_live += frames_above(work.scores + k * WIDTH, 0) != 0
        scale_live(work, weights)
