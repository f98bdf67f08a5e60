# The E-step of many small mixtures at once. Each has its own rows, and its own K consecutive
# components of one emission.

cdef class StackPass(MixturePass):
    """Totals: the emission's statistics, after a place that is not used.

    `spans` holds the first and the stop row of each member. Arrays with an entry for each of every
    member's rows have those of one member after another.
    """

    cdef const int64_t[:, ::1] spans
    cdef index size  # K
    cdef double[::1] log_likelihoods
    cdef const int64_t[::1] partitions

    def __init__(self, Emission emission not None, X not None, const double[::1] weights not None,
                 const int64_t[:, ::1] spans not None):
        MixturePass.__init__(self, emission, X, False, weights)
        cdef index member, n_members = spans.shape[0]
        require(n_members > 0 and emission.n_components % n_members == 0 and spans.shape[1] == 2,
                "members")
        for member in range(n_members):
            require(0 <= spans[member, 0] < spans[member, 1] <= self.X.shape[0], "spans")
        self.spans, self.size = spans, emission.n_components // n_members
        self.wants_statistics, self.lifts = True, self.memory.reals(emission.n_components)

    def expect(self, const double[::1] proportions not None, int64_t[::1] choices=None):
        """Return each member's log-likelihood, and the statistics. Write any `choices`."""
        require(choices is None or choices.shape[0] == self.count_rows(), "choices")
        self.log_weights = self.memory.logarithms(proportions, self.emission.n_components)
        log_likelihoods = np.empty(self.spans.shape[0])
        self.log_likelihoods, self.partitions, self.choices = log_likelihoods, None, choices
        self.size_up()
        return log_likelihoods, self.run(1, 0, 1)[1:]

    def tally(self, const int64_t[::1] partitions not None):
        """Return the statistics of a partition of each member's rows."""
        require(partitions.shape[0] == self.count_rows(), "partitions")
        require_indices(partitions, self.size)
        self.partitions = partitions
        self.size_up()
        return self.run(1, 0, 1)[1:]

    cdef index count_rows(self) noexcept:
        cdef index member, n_rows = 0
        for member in range(self.spans.shape[0]):
            n_rows += self.spans[member, 1] - self.spans[member, 0]
        return n_rows

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        cdef index member, place = 0
        cdef const real* rows[LANES]
        cdef vec weights[WIDTH]
        cdef vec log_likelihood
        cdef MixtureWork work
        self.lay_out(&work, rows, sums, memory)
        for member in range(self.spans.shape[0]):
            work.first, log_likelihood = self.spans[member, 0], splat(0)
            while work.first < self.spans[member, 1]:
                work.tile.n_frames = min(<index> TILE, self.spans[member, 1] - work.first)
                self.load(&work)
                self.load_weights(&work, weights)
                if self.partitions is None:
                    self.infer_member(&work, member * self.size, place, weights, &log_likelihood)
                else:
                    self.take_partition(&work, member * self.size, place, weights)
                self.accumulate_live(&work)
                work.first += TILE
                place += work.tile.n_frames
            if self.partitions is None:
                self.log_likelihoods[member] = lane_sum(log_likelihood)
        self.emission.flush(sums, totals + 1)

    cdef inline void load_weights(self, MixtureWork* work, vec* weights) noexcept nogil:
        """The rows that pad a short tile are another member's, and get no weight."""
        cdef index i
        if REAL_BITS == 64 and work.tile.n_frames == TILE:
            memcpy(weights, &self.weights[work.first], TILE * sizeof(real))
            return
        fill(weights, WIDTH, 0)
        for i in range(work.tile.n_frames):
            lanes(weights)[i] = <real> self.weights[work.first + i]

    cdef inline void infer_member(
        self, MixtureWork* work, index first, index place, const vec* weights, vec* sums
    ) noexcept nogil:
        """Turn a tile into weighted posteriors, and add its log-likelihood, lane by lane."""
        # With bounds checks, Cython cannot compile a function that indexes and returns a vector.
        cdef index i, k, v, stop = first + self.size
        cdef vec total[WIDTH]
        cdef vec log_likelihood = splat(0)
        self.emission.score_range(&work.tile, work.scores, first, stop)
        weigh_scores(work, first, stop, self.log_weights)
        list_live(work, first, stop)
        for i in range(0 if self.choices is None else work.tile.n_frames):
            self.choices[place + i] = 0
            for k in range(first, stop):
                if lanes(work.scores)[k * TILE + i] == lanes(work.top)[i]:
                    self.choices[place + i] = k - first
        exponentiate(work, total)
        for v in range(WIDTH):
            log_likelihood += if_less(
                splat(0), weights[v], weights[v] * (work.top[v] + vlog(total[v])), splat(0)
            )
            total[v] = weights[v] / vmax(total[v], splat(1))
        scale_live(work, total)
        sums[0] += log_likelihood

    cdef inline void take_partition(
        self, MixtureWork* work, index first, index place, const vec* weights
    ) noexcept nogil:
        cdef index i
        if self.emission.n_memo:
            self.emission.score_range(&work.tile, work.scores, first, first + self.size)
        fill(work.scores + first * WIDTH, self.size * WIDTH, 0)
        for i in range(work.tile.n_frames):
            lanes(work.scores)[(first + self.partitions[place + i]) * TILE + i] = lanes(weights)[i]
        for i in range(self.size):
            work.live[i] = <int> (first + i)
        work.n_live = self.size
