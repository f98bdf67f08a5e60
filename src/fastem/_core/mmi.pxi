# MMI's E-step in one pass. The ordinary passes of all the classes score a few items, and what they
# found stays in memory until the classes' posteriors say how to weight it.
#
# A run covers the items of one class. That class's statistics are then its numerator, and every
# other's a part of its denominator.

cdef enum:
    BATCH_FRAMES = 512  # so many that a last, part-filled tile wastes little


cdef class MMIPass(Pass):
    """Totals: the log-posterior of the labels, and then those of each pass, evenly spaced."""

    cdef list owners
    cdef void** passes
    cdef index n_classes, own, first, stop, piece_items
    cdef index totals_each, sums_each, memory_each
    cdef real scale
    cdef real* log_priors
    cdef Memory memory

    cdef enter(self, list passes, const double[::1] priors, double scale):
        cdef FramePass member, leader = passes[0]
        cdef index c
        self.owners, self.n_classes, self.scale = list(passes), len(passes), <real> scale
        self.memory = Memory()
        self.log_priors = self.memory.logarithms(priors, self.n_classes)
        self.passes = <void**> self.memory.take(self.n_classes * sizeof(void*))
        for c, member in enumerate(passes):
            require(member is not None and member.wants_statistics and member.labels is None
                    and member.X.shape[0] == leader.X.shape[0]
                    and member.X.shape[1] == leader.X.shape[1], "the passes of an MMI pass")
            self.passes[c] = <void*> member
            self.totals_each = max(self.totals_each, member.n_totals)
            self.sums_each = max(self.sums_each, member.n_sums)
            self.memory_each = max(self.memory_each, member.n_memory)
        self.n_totals = 1 + self.n_classes * self.totals_each
        self.n_sums = self.n_classes * self.sums_each

    cdef run_items(self, index own, index first, index stop, index together, index n_frames,
                   int n_threads):
        """Return the objective, and a row of totals for each class."""
        require(0 <= own < self.n_classes, "class")
        cdef double frame_work = 0
        cdef FramePass member
        for member in self.owners:
            frame_work += (2 * member.emission.cost + 16 * member.emission.n_components) / LANES
        cdef double work = n_frames * frame_work
        cdef double share = piece_work(work, frame_work, self.n_totals) / work
        self.own, self.first, self.stop = own, first, stop
        self.piece_items = together * (1 + <index> (share * (stop - first) - 1) // together)
        totals = self.run(ceil_div(stop - first, self.piece_items), work, n_threads)
        return totals[0], totals[1:].reshape(self.n_classes, -1)

    cdef void judge(self, vec* shares, vec weights, double* objective) noexcept nogil:
        """Turn each class's lead over the items' own, WIDTH vectors apart, into its share.

        A rival's is its posterior. That of the items' own class is the sum of those, which is
        its numerator less its denominator, without the cancellation.
        """
        cdef index c
        cdef vec top, doubt = splat(0)
        for c in range(self.n_classes):
            shares[c * WIDTH] = (shares[c * WIDTH] * splat(self.scale)
                                 + splat(self.log_priors[c] - self.log_priors[self.own]))
        cdef vec loss = softmax_step(shares, self.n_classes, shares, &top)
        add_to_lanes(objective, if_less(splat(0), weights, splat(0) - weights * loss, splat(0)))
        shares[self.own * WIDTH] = splat(0)
        for c in range(self.n_classes):
            shares[c * WIDTH] = if_less(splat(EPSILON), shares[c * WIDTH], shares[c * WIDTH],
                                        splat(0))
            doubt += shares[c * WIDTH]
        shares[self.own * WIDTH] = doubt


cdef class MixtureMMIPass(MMIPass):
    """Over rows or, given the `edges` between them, sets of rows. `weights` are the items'."""

    cdef const int64_t[::1] edges
    cdef const double[::1] weights
    cdef index n_items, n_tiles

    def __init__(self, list passes not None, const double[::1] priors not None, double scale,
                 const int64_t[::1] edges, const double[::1] weights):
        cdef MixturePass member
        for member in passes:
            require(member is not None and member.log_weights != NULL, "prepared passes")
            member.size_up()
        self.enter(passes, priors, scale)
        cdef index i, longest = 1, n = (<MixturePass> self.passes[0]).X.shape[0]
        self.edges, self.weights = edges, weights
        self.n_items = n if edges is None else edges.shape[0] - 1
        require(weights is None or weights.shape[0] == self.n_items, "weights")
        for i in range(0 if edges is None else self.n_items):
            require(0 <= edges[i] < edges[i + 1] <= n, "edges")
            longest = max(longest, edges[i + 1] - edges[i])
        self.n_tiles = 1 if edges is None else ceil_div(BATCH_FRAMES + longest, TILE)
        self.memory_each += ceil_div(sizeof(MixtureWork), sizeof(vec))
        self.n_memory = (self.n_classes * (WIDTH + self.n_tiles * (WIDTH + self.memory_each))
                         + ceil_div(self.n_tiles * LANES * sizeof(void*), sizeof(vec)))

    def tally(self, index own, index first, index stop, int n_threads):
        """Run over these items, which are all of class `own`."""
        require(0 <= first < stop <= self.n_items, "items")
        return self.run_items(own, first, stop, TILE if self.edges is None else 1,
                              self.edge(stop) - self.edge(first), n_threads)

    cdef inline index edge(self, index item) noexcept nogil:
        return item if self.edges is None else self.edges[item]

    cdef inline MixtureWork* work_of(self, vec* works, index tile, index c) noexcept nogil:
        return <MixtureWork*> (works + (tile * self.n_classes + c) * self.memory_each)

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        cdef index i, c, tile, stop, first = self.first + piece * self.piece_items
        cdef index last = min(first + self.piece_items, self.stop), C = self.n_classes
        cdef vec* shares = carve(&memory, C * WIDTH)                    # for each item
        cdef vec* by_frame = carve(&memory, C * self.n_tiles * WIDTH)  # scores, and then weights
        cdef vec* works = carve(&memory, C * self.n_tiles * self.memory_each)
        cdef const real** rows = <const real**> memory
        cdef MixtureWork* work
        cdef vec weights[WIDTH]
        cdef double objective[LANES]
        memset(objective, 0, sizeof(objective))
        for tile in range(self.n_tiles):
            for c in range(C):
                work = self.work_of(works, tile, c)
                (<MixturePass> self.passes[c]).lay_out(
                    work, rows + tile * LANES, sums + c * self.sums_each,
                    <vec*> work + ceil_div(sizeof(MixtureWork), sizeof(vec)),
                )
                work.tile.columns = self.work_of(works, tile, 0).tile.columns
                work.tile.scratch = self.work_of(works, 0, c).tile.scratch
        while first < last:
            stop = first + 1
            while stop < min(last, first + TILE) and (
                self.edge(stop) - self.edge(first) < BATCH_FRAMES
            ):
                stop += 1
            self.score_batch(self.edge(first), self.edge(stop), works, by_frame)
            self.gather(first, stop, by_frame, shares)
            fill(weights, WIDTH, 0)
            for i in range(stop - first):
                lanes(weights)[i] = 1 if self.weights is None else <real> self.weights[first + i]
            for i in range(ceil_div(stop - first, LANES)):
                self.judge(shares + i, weights[i], objective)
            for i in range(C * WIDTH):
                shares[i] = if_less(splat(0), weights[i % WIDTH], shares[i] * weights[i % WIDTH],
                                    splat(0))
            if self.edges is not None:
                self.scatter(first, stop, shares, by_frame)
            self.accumulate(ceil_div(self.edge(stop) - self.edge(first), TILE), works,
                            shares if self.edges is None else by_frame)
            first = stop
        for i in range(LANES):
            totals[0] += objective[i]
        for c in range(C):  # each pass's own totals start with its log-likelihood
            (<MixturePass> self.passes[c]).emission.flush(sums + c * self.sums_each,
                                                          totals + 2 + c * self.totals_each)

    cdef void score_batch(self, index first, index stop, vec* works, vec* scores) noexcept nogil:
        cdef index c, tile
        cdef MixtureWork* loaded
        cdef MixtureWork* work
        cdef vec ones[WIDTH]
        fill(ones, WIDTH, 1)
        for tile in range(ceil_div(stop - first, TILE)):
            loaded = self.work_of(works, tile, 0)
            loaded.first = first + tile * TILE
            loaded.tile.n_frames = min(<index> TILE, stop - loaded.first)
            (<MixturePass> self.passes[0]).load(loaded)
            for c in range(self.n_classes):
                work = self.work_of(works, tile, c)
                work.first = loaded.first
                work.tile.has_missing = loaded.tile.has_missing
                work.tile.n_frames = loaded.tile.n_frames
                work.tile.filled = NULL
                (<MixturePass> self.passes[c]).infer_tile(work, ones)
                memcpy(scores + (c * self.n_tiles + tile) * WIDTH, work.log_densities,
                       sizeof(work.log_densities))

    cdef void gather(self, index first, index stop, vec* scores, vec* leads) noexcept nogil:
        """Find by how much each class's score of each item exceeds that of its own."""
        cdef const real* own = lanes(scores + self.own * self.n_tiles * WIDTH)
        cdef const real* rival
        cdef index c, i, frame, end, start = self.edge(first)
        cdef int count
        cdef vec lead
        if self.edges is None:
            for i in range(self.n_classes * WIDTH):
                leads[i] = scores[i] - scores[self.own * WIDTH + i % WIDTH]
            return
        fill(leads, self.n_classes * WIDTH, 0)
        for c in range(self.n_classes):
            rival = lanes(scores + c * self.n_tiles * WIDTH)
            for i in range(first, stop):
                frame, end, lead = self.edges[i] - start, self.edges[i + 1] - start, splat(0)
                while frame < end:
                    count = <int> min(<index> LANES, end - frame)
                    lead += load_first(rival + frame, count) - load_first(own + frame, count)
                    frame += count
                lanes(leads)[c * TILE + i - first] = lane_sum(lead)

    cdef void scatter(self, index first, index stop, vec* shares, vec* weights) noexcept nogil:
        """Give each frame the weight of its item."""
        cdef index c, i, frame, end, start = self.edges[first]
        cdef real* out
        cdef real share
        for c in range(self.n_classes):
            out = lanes(weights + c * self.n_tiles * WIDTH)
            fill(<vec*> out + (self.edges[stop] - start - 1) // TILE * WIDTH, WIDTH, 0)
            for i in range(first, stop):
                share, end = lanes(shares)[c * TILE + i - first], self.edges[i + 1] - start
                for frame in range(self.edges[i] - start, end):
                    out[frame] = share

    cdef void accumulate(self, index n_tiles, vec* works, const vec* weights) noexcept nogil:
        cdef index c, tile
        cdef const vec* own
        for c in range(self.n_classes):
            for tile in range(n_tiles):
                own = weights + (c * self.n_tiles + tile) * WIDTH
                if frames_above(own, 0):
                    scale_live(self.work_of(works, tile, c), own)
                    (<MixturePass> self.passes[c]).accumulate_live(self.work_of(works, tile, c))


cdef struct Entrant:
    Lattice lattice
    Tile tile
    vec* arc_sums
    bint is_scaled


cdef class SequenceMMIPass(MMIPass):
    """Over whole sequences. The passes are prepared with a segment as long as the longest."""

    cdef index longest

    def __init__(self, list passes not None, const double[::1] priors not None, double scale):
        self.enter(passes, priors, scale)
        cdef SequencePass member
        self.longest = (<SequencePass?> passes[0]).X.shape[0]
        for member in passes:
            require(member.task == SMOOTH and member.goes_back and not member.has_cuts, "task")
            self.longest = min(self.longest, member.longest)
        self.memory_each += ceil_div(sizeof(Entrant), sizeof(vec))
        self.n_memory = self.n_classes * (WIDTH + self.memory_each)

    def tally(self, index own, const int64_t[:, ::1] segments not None, int n_threads):
        """Run over these sequences, which are all of class `own`, and come longest first."""
        cdef SequencePass member
        for member in self.owners:
            member.take_segments(segments)
            require(member.segments[0].length <= self.longest, "lengths")
        n_frames = np.asarray(segments)[:, 1].sum()
        return self.run_items(own, 0, segments.shape[0], LANES, n_frames, n_threads)

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        cdef index c, lane, group, first = piece * self.piece_items
        cdef index stop = min(first + self.piece_items, self.stop)
        cdef vec* shares = carve(&memory, self.n_classes * WIDTH)
        cdef const real* rows[LANES]
        cdef double objective[LANES]
        cdef Entrant* member
        cdef const Lattice* own = &(<Entrant*> (memory + self.own * self.memory_each)).lattice
        memset(objective, 0, sizeof(objective))
        for group in range(first // LANES, ceil_div(stop, LANES)):
            for c in range(self.n_classes):
                self.smooth(<SequencePass> self.passes[c], group, rows, sums + c * self.sums_each,
                            memory + c * self.memory_each)
            for c in range(self.n_classes):
                member = <Entrant*> (memory + c * self.memory_each)
                for lane in range(LANES):
                    lanes(shares + c * WIDTH)[lane] = <real> (
                        member.lattice.log_likelihoods[lane] - own.log_likelihoods[lane]
                    )
            self.judge(shares, own.weights, objective)
            for c in range(self.n_classes):
                if lanes_less(splat(0), shares[c * WIDTH]):
                    self.count(<SequencePass> self.passes[c],
                               <Entrant*> (memory + c * self.memory_each), shares[c * WIDTH],
                               totals + 1 + c * self.totals_each + COUNTS)
        for lane in range(LANES):
            totals[0] += objective[lane]
        for c in range(self.n_classes):
            (<SequencePass> self.passes[c]).emission.flush(
                sums + c * self.sums_each,
                totals + 1 + c * self.totals_each + COUNTS + n_chain_totals(self.passes[c]),
            )

    cdef void smooth(
        self, SequencePass run, index group, const real** rows, vec* sums, vec* memory
    ) noexcept nogil:
        cdef Entrant* member = <Entrant*> carve(&memory, ceil_div(sizeof(Entrant), sizeof(vec)))
        member.arc_sums = run.lay_out(&member.lattice, &member.tile, rows, sums, memory)
        run.take_group(&member.lattice, group)
        member.is_scaled = run.scaled and run.infer_scaled(&member.lattice, &member.tile,
                                                           member.arc_sums, NULL)
        if not member.is_scaled:
            run.infer_log(&member.lattice, &member.tile, member.arc_sums, NULL)

    cdef void count(
        self, SequencePass run, Entrant* member, vec share, double* counts
    ) noexcept nogil:
        """Weight each lane's posteriors by its share, and add them up."""
        cdef Lattice* lattice = &member.lattice
        cdef index k, t, arc, K = lattice.n_states
        lattice.weights *= share
        for t in range(lattice.n_steps):
            for k in range(K):
                weight_lanes(gamma_at(lattice, t) + k * WIDTH, share)
                weight_lanes(scores_at(lattice, t) + k * WIDTH, share)
        if member.is_scaled:
            count_scaled(lattice, run.chain, member.arc_sums, counts + 2 * K)
        else:
            for arc in range(run.chain.n_arcs):
                weight_lanes(member.arc_sums + arc, share)
            drain_lanes(member.arc_sums, counts + 2 * K, run.chain.n_arcs)
        run.accumulate(lattice, &member.tile, counts, counts + n_chain_totals(<void*> run))


cdef inline index n_chain_totals(void* run) noexcept nogil:
    return 2 * (<SequencePass> run).chain.n_states + (<SequencePass> run).chain.n_arcs


cdef inline void weight_lanes(vec* values, vec shares) noexcept nogil:
    """Multiply, leaving exactly 0 in a lane without a share, whatever it held."""
    values[0] = if_less(splat(0), shares, values[0] * shares, splat(0))
