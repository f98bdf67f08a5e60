# A pass of an HMM over segments, LANES at a time.

cpdef enum Task:
    SCORE, FILTER, SMOOTH, BEST_PATH, DRAW_PATH

cdef enum:
    # The totals; then come the start, end and arc counts, the emission's statistics, and
    # those of any steps that vary.
    LOG_LIKELIHOOD, N_DOUBTFUL, COUNTS


cdef class SequencePass(FramePass):
    """`weights` has one entry for each sequence."""

    cdef Chain chain
    cdef Task task
    cdef bint goes_back, scaled, has_cuts
    cdef const Segment* segments  # longest first
    cdef index n_segments, longest
    cdef index run_length         # steps that a lane reads at once
    cdef index* first_group       # of each piece
    cdef double[::1] log_likelihoods
    cdef const double[:, :, ::1] cuts_in  # (2, cuts, K): log filtered, and smoothed
    cdef double[:, :, ::1] cuts_out
    cdef const double* uniforms
    cdef real[:, ::1] arc_posteriors
    cdef double[:, :, ::1] transfers      # if wanted, then nothing else is found
    cdef Steps steps
    cdef const double[:, ::1] log_starts
    cdef double[:, ::1] firsts

    def __cinit__(self):
        self.log_starts = self.firsts = None

    def vary(self, Steps steps, const double[:, ::1] log_starts, double[:, ::1] firsts):
        """Take the transitions, or each sequence's start, from these in place of the chain.

        A pass that wants statistics writes the posteriors of each first frame to `firsts`.
        """
        cdef index K = self.emission.n_components
        require(steps is None or steps.inputs.shape[0] == self.X.shape[0], "steps")
        require(log_starts is None if firsts is None else (
            log_starts is not None and firsts.shape[0] == log_starts.shape[0]
            and firsts.shape[1] == log_starts.shape[1] == K
        ), "starts")
        self.steps, self.log_starts, self.firsts = steps, log_starts, firsts

    def infer(self, chain, segments, task, goes_back, scaled, int n_threads, *inputs, **outputs):
        """Return the totals, and each segment's log-likelihood.

        A group on which the scaled recursion fails is redone with logarithms. Where there are
        cuts, that is for the caller to do, as both sides must agree: the group counts as doubtful.
        """
        self.prepare(chain, segments, task, goes_back, scaled, *inputs, **outputs)
        log_likelihoods = np.empty(self.n_segments)
        self.log_likelihoods = log_likelihoods
        return self.run_groups(n_threads), log_likelihoods

    def prepare(self, Chain chain not None, const int64_t[:, ::1] segments not None, Task task,
                bint goes_back, bint scaled, threshold=None, posteriors=None, choices=None,
                real[:, ::1] arc_posteriors=None, const double[::1] uniforms=None,
                const double[:, :, ::1] cuts_in=None, double[:, :, ::1] cuts_out=None,
                double[:, :, ::1] transfers=None):
        """Get ready to infer."""
        cdef index n = self.X.shape[0], K = chain.n_states
        require(K == self.emission.n_components, "states")
        require(not scaled or (chain.is_dense and task <= SMOOTH), "method")
        require(self.steps is None or (
            not scaled and self.steps.emission.n_components == chain.n_arcs
        ), "steps")
        require((task == DRAW_PATH) == (uniforms is not None and uniforms.shape[0] == n), "draws")
        require(arc_posteriors is None or (
            arc_posteriors.shape[0] == n and arc_posteriors.shape[1] == chain.n_arcs
        ), "arc posteriors")
        self.set_outputs(threshold, posteriors, choices)
        self.chain, self.task, self.goes_back, self.scaled = chain, task, goes_back, scaled
        self.arc_posteriors, self.uniforms = arc_posteriors, NULL
        if task == DRAW_PATH:
            self.uniforms = &uniforms[0]
        self.cuts_in, self.cuts_out, self.has_cuts = cuts_in, cuts_out, cuts_in is not None
        self.take_segments(segments)
        self.run_length = self.X.run_length()
        self.longest, self.transfers = self.segments[0].length, transfers
        require(transfers is None or (
            transfers.shape[0] == self.n_segments and transfers.shape[1] == transfers.shape[2] == K
            and (scaled or self.steps is not None or task == BEST_PATH)
        ), "transfers")

        cdef bint is_square = scaled or transfers is not None
        self.n_totals = COUNTS + (
            2 * K + chain.n_arcs + self.emission.n_totals if self.wants_statistics else 0
        )
        self.n_sums = self.emission.n_sums if self.wants_statistics else 0
        self.n_memory = (ceil_div(self.segments[0].length, WIDTH) * self.tile_size()
                         + (K + self.X.shape[1]) * WIDTH + 2 * K + self.emission.n_scratch
                         + self.run_length * self.X.shape[1]
                         + max(chain.n_arcs, transfer_size(K) if is_square else 0))
        if self.steps is not None:
            self.n_totals += self.steps.emission.n_totals * self.wants_statistics
            self.n_sums += self.steps.emission.n_sums * self.wants_statistics
            self.n_memory += self.steps.emission.n_scratch

    cdef inline index tile_size(self) noexcept nogil:
        return tile_size(self.emission) + (0 if self.steps is None else self.steps.tile_size())

    cdef take_segments(self, const int64_t[:, ::1] segments):
        require(segments.shape[0] > 0 and segments.shape[1] * 8 == sizeof(Segment), "segments")
        self.segments, self.n_segments = <const Segment*> &segments[0, 0], segments.shape[0]
        cdef index i, n_cuts = 0
        cdef const Segment* segment
        if self.has_cuts:
            n_cuts = self.cuts_in.shape[1]
            require(self.cuts_out is not None and self.cuts_out.shape[1] == n_cuts
                    and self.cuts_in.shape[0] == self.cuts_out.shape[0] == 2
                    and self.cuts_in.shape[2] == self.cuts_out.shape[2] == self.chain.n_states,
                    "cuts")
        for i in range(self.n_segments):
            segment = self.segments + i
            require(
                0 <= segment.first < segment.first + segment.length <= self.X.shape[0]
                and (i == 0 or segment.length <= self.segments[i - 1].length)
                and max(segment.before, segment.after) < n_cuts
                and (segment.ending != CUT or segment.after >= 0)
                and (self.weights is None or 0 <= segment.sequence < self.weights.shape[0])
                and (self.firsts is None or 0 <= segment.sequence < self.firsts.shape[0]),
                "segments",
            )

    cdef run_groups(self, int n_threads):
        cdef index group, n_pieces = 0, n_groups = ceil_div(self.n_segments, LANES)
        cdef double step = step_work(self.emission, self.chain.n_arcs)
        cdef double work = 0, pending = INFINITY
        if self.steps is not None:
            step += 2 * self.steps.emission.cost
        for group in range(n_groups):
            work += step * self.segments[group * LANES].length
        cdef double wanted = piece_work(work, step / LANES, self.n_totals)
        self.first_group = <index*> self.memory.take((n_groups + 1) * sizeof(index))
        for group in range(n_groups):
            if pending > 0.99 * wanted:
                self.first_group[n_pieces] = group
                n_pieces, pending = n_pieces + 1, 0
            pending += step * self.segments[group * LANES].length
        self.first_group[n_pieces] = n_groups
        return self.run(n_pieces, work, n_threads)

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        cdef index group, lane, K = self.chain.n_states
        cdef const real* rows[LANES]
        cdef Tile tile
        cdef Lattice lattice
        cdef vec* arc_sums = self.lay_out(&lattice, &tile, rows, sums, memory)
        cdef double* arc_counts = totals + COUNTS + 2 * K if self.wants_statistics else NULL
        for group in range(self.first_group[piece], self.first_group[piece + 1]):
            self.take_group(&lattice, group)
            if self.transfers is not None:
                self.transfer(&lattice, &tile, arc_sums, &self.transfers[group * LANES, 0, 0])
                continue
            if not (self.scaled and self.infer_scaled(&lattice, &tile, arc_sums, arc_counts)):
                if self.scaled and self.has_cuts:
                    totals[N_DOUBTFUL] += 1
                else:
                    self.infer_log(&lattice, &tile, arc_sums, arc_counts)
            for lane in range(lattice.n_lanes):
                self.log_likelihoods[group * LANES + lane] = lattice.log_likelihoods[lane]
                if lanes(&lattice.weights)[lane] > 0:
                    totals[LOG_LIKELIHOOD] += (lanes(&lattice.weights)[lane]
                                               * lattice.log_likelihoods[lane])
                self.write_lane(&lattice, lane)
            if self.wants_statistics:
                self.accumulate(&lattice, &tile, totals + COUNTS, arc_counts + self.chain.n_arcs)
        if self.wants_statistics:
            self.emission.flush(sums, arc_counts + self.chain.n_arcs)
        if self.wants_statistics and self.steps is not None:
            self.steps.emission.flush(lattice.step_sums,
                                      arc_counts + self.chain.n_arcs + self.emission.n_totals)

    cdef vec* lay_out(
        self, Lattice* lattice, Tile* tile, const real** rows, vec* sums, vec* memory
    ) noexcept nogil:
        """Divide up a thread's memory. Return what is left, which is for the sums on the arcs."""
        cdef index K = self.chain.n_states
        tile.rows, tile.first_column, tile.sums, tile.n_frames = rows, 0, sums, TILE
        tile.row_step, tile.filled = self.emission.n_features, NULL
        tile.room = lanes(carve(&memory, self.run_length * self.emission.n_features))
        tile.columns = carve(&memory, self.emission.n_features * WIDTH)
        tile.scratch = carve(&memory, self.emission.n_scratch)
        lattice.n_states, lattice.tile_size = K, self.tile_size()
        lattice.arcs_offset = 0
        if self.steps is not None:
            lattice.arcs_offset = tile_size(self.emission)
            lattice.step_sums = sums + self.emission.n_sums
            lattice.step_scratch = carve(&memory, self.steps.emission.n_scratch)
        lattice.start = carve(&memory, K)
        lattice.edges = carve(&memory, K * WIDTH)
        lattice.live = <int*> carve(&memory, K)
        lattice.tiles = carve(&memory, ceil_div(self.segments[0].length, WIDTH) * lattice.tile_size)
        return memory

    cdef void take_group(self, Lattice* lattice, index group) noexcept nogil:
        cdef index lane
        cdef const Segment* segment
        lattice.n_lanes = min(<index> LANES, self.n_segments - group * LANES)
        for lane in range(LANES):
            segment = self.segments + group * LANES + min(lane, lattice.n_lanes - 1)
            lattice.segments[lane] = segment
            lattice.firsts[lane] = segment.first
            lattice.lasts[lane] = segment.first + segment.length - 1
            lanes(&lattice.lengths)[lane] = segment.length
            lanes(&lattice.fresh)[lane] = segment.before < 0
            lanes(&lattice.weights)[lane] = 0 if lane >= lattice.n_lanes else (
                1 if self.weights is None else <real> self.weights[segment.sequence]
            )
        lattice.n_steps = lattice.segments[0].length
        lattice.shortest = lattice.segments[LANES - 1].length

    cdef bint infer_scaled(
        self, Lattice* lattice, Tile* tile, vec* arc_sums, double* arc_counts
    ) noexcept nogil:
        self.forward(lattice, tile, True)
        cdef bint accurate = surely_accurate(lattice)
        if self.task == FILTER:
            filter_scaled(lattice)
        elif self.goes_back or not (accurate or self.has_cuts):
            accurate = smooth_scaled(lattice, self.chain)
            if accurate and arc_counts != NULL:
                count_scaled(lattice, self.chain, arc_sums, arc_counts)
        return accurate

    cdef void infer_log(
        self, Lattice* lattice, Tile* tile, vec* arc_sums, double* arc_counts
    ) noexcept nogil:
        self.forward(lattice, tile, False)
        if self.task == FILTER:
            filter_log(lattice)
        elif self.goes_back and self.task <= SMOOTH:
            smooth_log(lattice, self.chain, arc_sums,
                       NULL if self.arc_posteriors is None else &self.arc_posteriors[0, 0])
            if arc_counts != NULL:
                drain_lanes(arc_sums, arc_counts, self.chain.n_arcs)
        elif self.goes_back:
            walk_back(lattice, self.chain, self.uniforms,
                      NULL if self.choices is None else &self.choices[0], arc_counts)

    cdef inline void locate(
        self, const Lattice* lattice, index first, Tile* tile, index* frames, bint is_new
    ) noexcept nogil:
        """Point the tile at its steps, taken in order. An ended lane reads on, to no effect."""
        cdef index lane, D = tile.row_step, width = WIDTH * D, run = self.run_length
        tile.memo = norms_at(lattice, first) + 2 * WIDTH
        if keeps_columns(self.emission):
            tile.columns = tile.memo + self.emission.n_memo
        for lane in range(LANES):
            frames[lane] = min(lattice.firsts[lane] + first, lattice.lasts[lane])
            if first & (run - 1):
                tile.rows[lane] += width
            else:
                tile.rows[lane] = self.X.read(frames[lane], run, tile.room + lane * run * D)
        if is_new or not keeps_columns(self.emission):
            transpose(tile.rows, width + LANES, width, tile.columns, self.places)
        self.look_for_missing(tile)

    cdef inline void score_steps(self, Lattice* lattice, index first, Tile* tile) noexcept nogil:
        cdef index frames[LANES]
        self.locate(lattice, first, tile, frames, True)
        self.emission.score(tile, scores_at(lattice, first))
        if self.labels is not None:
            self.restrict(frames, 1, scores_at(lattice, first))
        if self.steps is not None:
            self.steps.score(lattice, first)

    cdef void transfer(self, Lattice* lattice, Tile* tile, vec* matrix, double* out) noexcept nogil:
        cdef index i
        cdef bint best_only = self.task == BEST_PATH
        self.open_starts(lattice, not best_only)
        lattice.tile_size = 0  # one tile serves for every step
        open_transfer(matrix, lattice.n_states, best_only)
        for i in range(ceil_div(lattice.n_steps, WIDTH)):
            self.score_steps(lattice, i * WIDTH, tile)
            advance_transfer(lattice, self.chain, i * WIDTH, matrix, best_only)
        write_transfer(lattice, matrix, best_only, out)

    cdef void forward(self, Lattice* lattice, Tile* tile, bint scaled) noexcept nogil:
        cdef index i, first, v
        cdef vec gained
        self.open_edges(lattice, scaled)
        for i in range(ceil_div(lattice.n_steps, WIDTH)):
            first = i * WIDTH
            self.score_steps(lattice, first, tile)
            if scaled:
                advance_scaled(lattice, self.chain, first)
            elif self.steps is not None:
                advance_log(lattice, self.chain, first, self.task == BEST_PATH, True)
            elif self.task == BEST_PATH:
                advance_log(lattice, self.chain, first, True, False)
            else:
                advance_log(lattice, self.chain, first, False, False)
            gained = splat(0)
            for v in range(WIDTH):
                gained += if_less(splat(first + v), lattice.lengths, norms_at(lattice, first)[v],
                                  splat(0))
            add_to_lanes(lattice.log_likelihoods, gained)
        self.close_edges(lattice, scaled)

    cdef void open_starts(self, Lattice* lattice, bint scaled) noexcept nogil:
        cdef index k, lane
        for k in range(lattice.n_states):
            if self.log_starts is None:
                lattice.start[k] = splat((self.chain.start if scaled else self.chain.log_start)[k])
                continue
            for lane in range(LANES):
                lanes(lattice.start + k)[lane] = (
                    <real> self.log_starts[lattice.segments[lane].sequence, k]
                )
            if scaled:
                lattice.start[k] = vexp(lattice.start[k])

    cdef void open_edges(self, Lattice* lattice, bint scaled) noexcept nogil:
        cdef index k, lane, cut, K = lattice.n_states
        self.open_starts(lattice, scaled)
        fill(lattice.edges, K * WIDTH, -INFINITY)
        lattice.least_mass = lattice.factors = splat(1)
        for lane in range(LANES):
            lattice.log_likelihoods[lane] = 0
            cut = lattice.segments[lane].before
            if cut >= 0:
                for k in range(K):
                    lanes(lattice.edges + ENTRY)[k * TILE + lane] = <real> self.cuts_in[0, cut, k]
        if scaled:
            for k in range(K):
                lattice.edges[k * WIDTH + ENTRY] = vexp(lattice.edges[k * WIDTH + ENTRY])

    cdef void close_edges(self, Lattice* lattice, bint scaled) noexcept nogil:
        """Hand on the filtered distributions, finish the likelihoods, and find the last gamma."""
        cdef index k, lane, K = lattice.n_states
        cdef vec* closing = lattice.edges + CLOSING
        cdef const Segment* segment
        cdef vec last, final, top, log_total
        for k in range(K):
            last = lattice.edges[k * WIDTH + LAST]
            closing[k * WIDTH] = vlog(last) if scaled else last
        for lane in range(LANES):
            segment = lattice.segments[lane]
            lanes(&final)[lane] = segment.ending == FINAL
            if segment.after >= 0:
                for k in range(K):
                    self.cuts_out[0, segment.after, k] = lanes(closing)[k * TILE + lane]
        for k in range(K):
            closing[k * WIDTH] += if_less(splat(0), final, splat(self.chain.log_end[k]), splat(0))
        log_total = softmax_step(closing, K, closing, &top)
        lattice.least_mass = vmin(vexp(log_total), lattice.least_mass)
        for lane in range(LANES):
            segment = lattice.segments[lane]
            if segment.ending == CUT:
                for k in range(K):
                    lanes(closing)[k * TILE + lane] = <real> self.cuts_in[1, segment.after, k]
            else:
                lattice.log_likelihoods[lane] += lanes(
                    &top if self.task == BEST_PATH else &log_total
                )[lane]
        for k in range(K):
            closing[k * WIDTH] *= lattice.weights

    cdef void write_lane(self, const Lattice* lattice, index lane) noexcept nogil:
        cdef const Segment* segment = lattice.segments[lane]
        cdef index k, t, K = lattice.n_states
        cdef const real* gamma = lanes(gamma_at(lattice, -1)) + lane
        cdef real* out
        if self.goes_back and segment.before >= 0:
            for k in range(K):
                self.cuts_out[1, segment.before, k] = gamma[k * TILE]
        if self.posteriors is not None:
            for t in range(segment.length):
                gamma = lanes(gamma_at(lattice, t)) + lane
                out = &self.posteriors[segment.first + t, 0]
                for k in range(K):
                    out[k] = gamma[k * TILE]

    cdef void accumulate(
        self, Lattice* lattice, Tile* tile, double* counts, double* emission_totals
    ) noexcept nogil:
        cdef index frames[LANES]
        cdef index i, first, k, v, lane, n_live, K = lattice.n_states
        cdef vec highest, least = lattice.weights * splat(self.threshold)
        cdef vec* gamma
        cdef const Segment* segment
        for lane in range(lattice.n_lanes):
            segment = lattice.segments[lane]
            if segment.before < 0:
                for k in range(K):
                    counts[k] += lanes(gamma_at(lattice, 0))[k * TILE + lane]
                for k in range(0 if self.firsts is None else K):
                    self.firsts[segment.sequence, k] = lanes(gamma_at(lattice, 0))[k * TILE + lane]
            if segment.ending == FINAL:
                for k in range(K):
                    counts[K + k] += lanes(gamma_at(lattice, segment.length - 1))[k * TILE + lane]
        for first in range(lattice.n_steps, ceil_div(lattice.n_steps, WIDTH) * WIDTH):
            clear_step(gamma_at(lattice, first), K)
        for i in range(ceil_div(lattice.n_steps, WIDTH)):
            first = i * WIDTH
            self.locate(lattice, first, tile, frames, False)
            gamma, n_live = gamma_at(lattice, first), 0
            for k in range(K):
                highest = splat(0)
                for v in range(k * WIDTH, (k + 1) * WIDTH):
                    gamma[v] = if_less(least, gamma[v], gamma[v], splat(0))
                    highest = vmax(gamma[v], highest)
                lattice.live[n_live] = <int> k
                n_live += lanes_less(splat(0), highest) != 0
            self.emission.accumulate(tile, lattice.live, n_live, gamma)
            if self.steps is not None:
                self.steps.accumulate(lattice, first)
            if REAL_BITS == 32 and (first + WIDTH) * LANES % FRAMES_PER_FLUSH == 0:
                self.emission.flush(tile.sums, emission_totals)
