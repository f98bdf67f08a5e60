# The shortlist of full Gaussians. The sum of the first terms is the bound. The others come in by
# stages, and only for the frames on which a component can still matter.
#
# Each frame's leader is finished first, and sets the bar. It is the component under which the first
# features are likeliest; the highest bound would nearly always be that of the narrowest.

cdef enum:
    STAGE_VECTORS = 2 - LANES // 16  # its terms lie across the lanes; two share each broadcast
    STAGE = STAGE_VECTORS * LANES
    ABREAST = 8 // STAGE_VECTORS  # sums of a stage, enough that none waits for itself


@cython.internal
cdef class FullShortlist(Shortlist):
    cdef FullGaussian gaussian
    cdef index n_bounded  # terms in the first bound
    cdef real* margins    # what turns each first bound into the density of the first features
    cdef vec* panels      # for each component and stage: its part of -m, then of each column of S
    cdef index n_panel_vectors  # for each component
    cdef Memory memory

    cdef set_up(self, Gaussian gaussian, const real* log_weights):
        cdef index k, K = gaussian.n_components, D = gaussian.n_features
        self.gaussian, self.log_weights, self.memory = gaussian, log_weights, Memory()
        self.n_bounded, self.n_memory = D - 3 * D // 32 * 8, 2 * K
        self.n_panel_vectors = self.panel_start(D)
        self.margins = self.memory.reals(K)
        self.panels = <vec*> self.memory.reals(K * self.n_panel_vectors * LANES)
        for k in range(K):
            self.set_component(k)

    cdef index panel_start(self, index term) noexcept nogil:
        """Return how many of a component's vectors the stages before this term take."""
        cdef index first = self.n_bounded, total = 0
        while first < term:
            first += STAGE
            total += (1 + min(first, self.gaussian.n_features)) * STAGE_VECTORS
        return total

    cdef void set_component(self, index k) noexcept:
        cdef index i, j, lane, D = self.gaussian.n_features
        cdef const real* row
        cdef real* out
        for i in range(self.n_bounded, D):
            lane, row = (i - self.n_bounded) % STAGE, self.gaussian.factor(k) + i * (D + 1)
            out = lanes(self.panels + k * self.n_panel_vectors + self.panel_start(i - lane)) + lane
            out[0] = row[D]
            for j in range(i + 1):
                out[(1 + j) * STAGE] = row[j]
            self.margins[k] -= self.gaussian.heights[k * D + i]

    cdef double score(self, MixtureWork* work) noexcept nogil:
        cdef index i, k, v, n = 0, K = self.gaussian.n_components
        cdef Share* shares = <Share*> work.lists
        cdef uint64_t* led = <uint64_t*> (work.lists + K)  # each component's frames
        cdef vec leaders[WIDTH]
        cdef vec bars[WIDTH]
        self.gaussian.score_up_to(&work.tile, work.scores, 0, K, self.n_bounded)
        find_leaders(work.scores, self.log_weights, self.margins, K, leaders)
        memset(led, 0, K * sizeof(uint64_t))
        for i in range(TILE):
            led[<index> lanes(leaders)[i]] |= <uint64_t> 1 << i
        for k in range(K):
            shares[n] = Share(k, led[k])
            n += led[k] != 0
        fill(bars, WIDTH, -INFINITY)
        cdef index n_products = self.finish(work, shares, n, bars)

        for i in range(TILE):
            lanes(bars)[i] = lanes(work.scores)[<index> lanes(leaders)[i] * TILE + i]
        for v in range(WIDTH):
            bars[v] += work.cutoff
        for k in range(K):
            shares[k] = Share(k, ~led[k])
        n_products += self.finish(work, shares, K, bars) + WIDTH * K * triangle(self.n_bounded)
        find_top(work.scores, K, work.top)
        list_live(work, 0, K)
        # The constant is for keeping the lists.
        return 0.25 + <double> n_products / (WIDTH * K * triangle(self.gaussian.n_features))

    cdef index finish(
        self, MixtureWork* work, Share* shares, index n, const vec* bars
    ) noexcept nogil:
        """Finish those of some scores that stay above the bars. Return the number of products."""
        cdef index i, k, stop, first = self.n_bounded, n_products = 0
        while n and first < self.gaussian.n_features:
            stop = min(first + STAGE, self.gaussian.n_features)
            n = keep_above(work, bars, shares, n)
            n_products += self.take_stage(work, shares, n, first, stop)
            for i in range(0 if self.gaussian.exact is None else n):
                k = shares[i].k
                if self.gaussian.is_exact(k):
                    self.gaussian.exact.subtract_while_above(
                        &work.tile, k, shares[i].frames, first, stop, lanes(bars), work.lifts[k],
                        lanes(work.scores + k * WIDTH),
                    )
            first = stop
        return n_products

    cdef index take_stage(
        self, MixtureWork* work, const Share* shares, index n, index first, index stop
    ) noexcept nogil:
        cdef FrameWork targets = FrameWork(shares, n, lanes(work.scores), NULL, NULL)
        cdef const vec* panels = self.panels + self.panel_start(first)
        cdef const vec* panel
        cdef const real* rows[TILE + ABREAST]
        cdef vec distances[2 * TILE + ABREAST]
        cdef index places[2 * TILE]
        cdef index i, frame, done, n_own, count = 0, n_taken = 0
        cdef uint64_t frames
        for i in range(n):
            frames, panel = shares[i].frames, panels + shares[i].k * self.n_panel_vectors
            done = n_own = 0
            while frames:
                frame, frames = lowest_bit(frames), frames & (frames - 1)
                rows[n_own] = row_of(&work.tile, frame)
                places[count + n_own] = shares[i].k * TILE + frame
                n_own += 1
            for frame in range(ABREAST):  # these fill up a group, and go unused
                rows[n_own + frame] = rows[0]
            while n_own - done > ABREAST // 2:
                square_stage(panel, stop, rows + done, ABREAST, distances + count + done)
                done += ABREAST
            if n_own > done:
                square_stage(panel, stop, rows + done, ABREAST // 2, distances + count + done)
                done += ABREAST // 2
            count, n_taken = count + n_own, n_taken + done
            if count >= TILE or i == n - 1:
                subtract_distances(targets, distances, places, count, False)
                count = 0
        return n_taken * stop * STAGE_VECTORS


cdef inline void square_stage(
    const vec* panel, index n_columns, const real** rows, int n_frames, vec* squares
) noexcept nogil:
    """Square a stage of S x - m for a few frames. If they are fewer, each has several sums."""
    cdef int n_sums = ABREAST // n_frames
    cdef vec z[ABREAST][STAGE_VECTORS]
    cdef const real* own[ABREAST]
    cdef vec column, total
    cdef index c, f, s, j = n_columns % n_sums
    for f in range(n_frames):
        own[f] = rows[f]
        for c in range(STAGE_VECTORS):
            z[f][c] = panel[c]
            for s in range(1, n_sums):
                z[s * n_frames + f][c] = splat(0)
            if j:
                z[f][c] += splat(own[f][0]) * panel[STAGE_VECTORS + c]
    while j < n_columns:
        for s in range(n_sums):
            for c in range(STAGE_VECTORS):
                column = in_register(panel[(1 + j + s) * STAGE_VECTORS + c])
                for f in range(n_frames):
                    z[s * n_frames + f][c] += splat(own[f][j + s]) * column
        j += n_sums
    for f in range(n_frames):
        total = splat(0)
        for c in range(STAGE_VECTORS):
            for s in range(1, n_sums):
                z[f][c] += z[s * n_frames + f][c]
            total += z[f][c] * z[f][c]
        squares[f] = total


cdef inline void find_leaders(
    vec* scores, const real* log_weights, const real* margins, index K, vec* leaders
) noexcept nogil:
    """Weigh the scores, and find which component is each frame's best once its margin is added."""
    cdef vec top[WIDTH]
    cdef vec best[WIDTH]
    cdef vec density
    cdef index k, v
    fill(top, WIDTH, -INFINITY)
    fill(best, WIDTH, 0)
    for k in range(K):
        for v in range(WIDTH):
            scores[k * WIDTH + v] += splat(log_weights[k])
            density = scores[k * WIDTH + v] + splat(margins[k])
            best[v], top[v] = if_less(top[v], density, splat(k), best[v]), vmax(density, top[v])
    copy(leaders, best, WIDTH)


cdef index keep_above(MixtureWork* work, const vec* bars, Share* shares, index n) noexcept nogil:
    """Keep the frames whose bounds pass their bars, and return how many shares have any."""
    cdef index i, n_kept = 0
    cdef Share share
    for i in range(n):
        share = shares[i]
        share.frames &= frames_passing(work.scores + share.k * WIDTH, work.lifts[share.k], bars)
        shares[n_kept] = share
        n_kept += share.frames != 0
    return n_kept
