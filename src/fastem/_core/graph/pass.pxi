# A pass over sequences, each with its own part of a graph.

cdef enum:
    SEARCH_WORK = 400         # vector operations that a frame's search is taken to cost
    FEWEST_TO_DROP = 1 << 16  # tokens; fewer stay in the cache, dead ends and all

cdef struct GraphWork:
    Search search
    Tile tile
    index n_summed   # frames, since the last flush
    vec* scores      # (K, WIDTH)
    vec* weights     # likewise; zero between uses
    char* is_scored  # for each component, on this tile
    int* chosen
    real* emitted    # for each state that was reached


cdef class GraphPass(FramePass):
    """Forward-backward or Viterbi. A component is scored only on tiles where a path needs it.

    Totals: each parameter's count, and then the emission's.
    """

    cdef Graph graph
    cdef const int64_t[:, ::1] sequences  # the first row, the rows, the start state and the end
    cdef const int64_t[::1] piece_edges, frames_needed
    cdef const double[::1] parameters
    cdef double scale, beam, most_lag
    cdef bint sums_paths, is_out_of_memory
    cdef double[:, ::1] results
    cdef real[::1] emitted

    def infer(self, Graph graph not None, const int64_t[:, ::1] sequences not None, parameters,
              bint sums_paths, double scale, double beam, double most_lag, int n_threads,
              threshold=None, posteriors=None, arcs=None, real[::1] emitted=None,
              const int64_t[::1] frames_needed=None):
        """Return the totals, and each sequence's log-likelihood and the lag of its likely paths.

        Paths start and end in silent states. Emissions are multiplied by `scale`. A state is
        dropped if it lags by more than `beam`, or has fewer frames left than `frames_needed`.
        A sequence whose lag exceeds `most_lag` adds to no total and no output. `arcs` takes the
        arc into each frame of the best path, and `emitted` the frame's log-density.
        """
        cdef index n = sequences.shape[0], K = self.emission.n_components, S = graph.n_states
        self.check(graph, sequences)
        require(len(parameters) >= graph.n_parameters, "parameters")
        require(emitted is None or emitted.shape[0] == self.X.shape[0], "log-densities")
        require(frames_needed is None or frames_needed.shape[0] == S, "frames needed")
        self.set_outputs(threshold, posteriors, arcs)
        self.graph, self.sequences, self.parameters = graph, sequences, np.append(0.0, parameters)
        self.sums_paths, self.scale, self.beam, self.most_lag = sums_paths, scale, beam, most_lag
        self.emitted, self.frames_needed, self.is_out_of_memory = emitted, frames_needed, False
        self.results = results = np.empty((n, 2))

        self.n_totals = 1 + len(parameters) + self.emission.n_totals * self.wants_statistics
        self.n_sums = (self.emission.n_sums * self.wants_statistics + K * WIDTH
                       + vectors_for(S, sizeof(Cell)) + vectors_for(S // 64 + 1, 8))
        self.n_memory = (
            (2 * self.X.shape[1] + K) * WIDTH + self.emission.n_memo + self.emission.n_scratch
            + 2 * vectors_for(K, sizeof(int)) + 3 * vectors_for(S, 8)
            + 2 * vectors_for(max(S, graph.n_arcs), 8) * sums_paths
        )
        cdef double frame_work = self.emission.cost / LANES + SEARCH_WORK
        ends = np.cumsum(np.asarray(sequences)[:, 1] * frame_work)
        pieces = ends // piece_work(ends[n - 1], frame_work, self.n_totals)
        self.piece_edges = np.append(np.flatnonzero(np.diff(pieces, prepend=-1)), n)
        totals = self.run(self.piece_edges.shape[0] - 1, ends[n - 1], n_threads)
        if self.is_out_of_memory:
            raise MemoryError(
                "There is not enough memory for the paths through this graph. Narrow the beam, or "
                "divide the longest sequences."
            )
        return totals[1:], results[:, 0], results[:, 1]

    cdef check(self, Graph graph, const int64_t[:, ::1] sequences):
        cdef index i, j, row = 0
        require(graph.n_components <= self.emission.n_components, "components of a graph")
        require(sequences.shape[0] > 0 and sequences.shape[1] == 4, "sequences")
        require(self.X.shape[0] + sequences.shape[0] < 1 << 30, "rows of a pass")
        for i in range(sequences.shape[0]):
            require(row <= sequences[i, 0] and 0 <= sequences[i, 1], "order of the sequences")
            row = sequences[i, 0] + sequences[i, 1]
            for j in range(2, 4):
                require(0 <= sequences[i, j] < graph.n_states
                        and graph.components[sequences[i, j]] < 0, "start and end")
        require(row <= self.X.shape[0], "rows of the sequences")

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        cdef const real* rows[LANES]
        cdef GraphWork work
        cdef index i
        self.lay_out(&work, rows, sums, memory)
        for i in range(self.piece_edges[piece], self.piece_edges[piece + 1]):
            self.run_sequence(&work, i, totals)
        if work.n_summed:
            self.emission.flush(work.tile.sums, totals + self.parameters.shape[0])
        free(work.search.trellis.tokens)
        free(work.search.trellis.links)

    cdef void lay_out(
        self, GraphWork* work, const real** rows, vec* sums, vec* memory
    ) noexcept nogil:
        cdef index K = self.emission.n_components, D = self.X.shape[1], S = self.graph.n_states
        cdef index n_links = max(S, self.graph.n_arcs) * self.sums_paths
        cdef Search* search = &work.search
        memset(work, 0, sizeof(GraphWork))
        work.tile.rows, work.tile.row_step, work.tile.n_frames = rows, LANES * D, TILE
        work.tile.sums = carve(&sums, self.emission.n_sums * self.wants_statistics)
        work.weights = carve(&sums, K * WIDTH)
        search.cells = <Cell*> carve(&sums, vectors_for(S, sizeof(Cell)))
        search.waiting = <uint64_t*> sums
        work.tile.room = lanes(carve(&memory, D * WIDTH))
        work.tile.columns = carve(&memory, D * WIDTH)
        work.tile.memo = carve(&memory, self.emission.n_memo)
        work.tile.scratch = carve(&memory, self.emission.n_scratch)
        work.scores = carve(&memory, K * WIDTH)
        work.is_scored = <char*> carve(&memory, vectors_for(K, sizeof(int)))
        work.chosen = <int*> carve(&memory, vectors_for(K, sizeof(int)))
        work.emitted = <real*> carve(&memory, vectors_for(S, 8))
        search.reached = <int*> carve(&memory, vectors_for(S, 8))
        search.scores = <double*> carve(&memory, vectors_for(S, 8))
        search.offers = <double*> carve(&memory, vectors_for(n_links, 8))
        search.ratios = <real*> memory
        search.arcs, search.firsts = self.graph.arcs, self.graph.firsts
        search.parameters = &self.parameters[0]

    cdef void run_sequence(self, GraphWork* work, index sequence, double* totals) noexcept nogil:
        cdef Search* search = &work.search
        cdef Trellis* trellis = &search.trellis
        cdef const Cell* end = search.cells + self.sequences[sequence, 3]
        cdef bint is_whole = (
            self.search(work, sequence, True) if self.sums_paths
            else self.search(work, sequence, False)
        )
        self.results[sequence, 0], self.results[sequence, 1] = -INFINITY, INFINITY
        if not is_whole or end.step != search.step:
            return
        if self.sums_paths:
            trace_all(trellis, end.token)
        else:
            trace_best(trellis, end.token)
        cdef real lag = 0
        cdef index i
        for i in range(trellis.n_tokens):
            if trellis.tokens[i].mass > 0.1:
                lag = max(lag, trellis.tokens[i].lag)
        self.results[sequence, 0] = search.scores[end.token - search.first_token]
        self.results[sequence, 1] = lag
        if lag <= self.most_lag:
            self.count_arcs(trellis, totals)
            self.take_frames(work, sequence, totals + self.parameters.shape[0])

    # The search.

    cdef inline bint search(self, GraphWork* work, index sequence, bint sums_paths) noexcept nogil:
        """Build a sequence's trellis, and return whether some path outlasts its frames."""
        cdef Search* search = &work.search
        cdef Trellis* trellis = &search.trellis
        cdef index first = self.sequences[sequence, 0], n = self.sequences[sequence, 1]
        cdef index most_tokens = FEWEST_TO_DROP, n_alive
        cdef int frame, start = <int> self.sequences[sequence, 2]
        cdef double cutoff = -INFINITY
        trellis.n_tokens = trellis.n_links = search.first_token = search.first_link = 0
        search.step = <int> (first + sequence + 1)  # no two steps of a pass share a number
        if not self.make_room(trellis):
            return False
        search.cells[start] = Cell(0, 0, 0, search.step, 0)
        keep(search, start, -1, 0, 0, 0, True)
        trellis.tokens[0].mass = 1
        for frame in range(-1, n):
            if frame >= 0:
                if not self.make_room(trellis):
                    return False
                if frame % TILE == 0:
                    self.load(work, first + frame)
                search.step, search.n_reached = search.step + 1, 0
                search.first_link = trellis.n_links
                offer(search, search.first_token, trellis.n_tokens, cutoff, False, sums_paths)
                cutoff = self.emit(work, frame, n - 1 - frame)
                if trellis.n_tokens == search.first_token:
                    return False
            follow_silent(search, frame, cutoff, sums_paths)
            if sums_paths:
                add_other_paths(search)
            elif trellis.n_tokens > most_tokens and frame < n - 1:
                n_alive = trellis.n_tokens - search.first_token
                drop_dead_ends(trellis, search.first_token)
                search.first_token = trellis.n_tokens - n_alive
                most_tokens = 2 * trellis.n_tokens + FEWEST_TO_DROP
        return True

    cdef inline bint make_room(self, Trellis* trellis) noexcept nogil:
        """Make room for a frame in which every state and arc is alive."""
        cdef index n_tokens = trellis.n_tokens + self.graph.n_states
        cdef index n_links = (trellis.n_links + self.graph.n_arcs) * self.sums_paths
        if not (make_room(<void**> &trellis.tokens, &trellis.token_room, n_tokens, sizeof(Token))
                and make_room(<void**> &trellis.links, &trellis.link_room, n_links, sizeof(Link))):
            self.is_out_of_memory = True
        return not self.is_out_of_memory

    cdef inline double emit(self, GraphWork* work, int frame, index n_left) noexcept nogil:
        """Score the states that were reached, keep those within the beam, and return its edge."""
        cdef Search search = work.search  # a copy, as in `offer`
        cdef const int* components = self.graph.components
        cdef const int64_t* needed = NULL
        cdef real* emitted = work.emitted
        cdef double score, best = -INFINITY, scale = self.scale
        cdef index i, state
        if self.frames_needed is not None:
            needed = &self.frames_needed[0]
        for i in range(search.n_reached):
            state = search.reached[i]
            if needed != NULL and needed[state] > n_left:
                emitted[i] = -INFINITY
            else:
                emitted[i] = self.scored(work, components[state])[<size_t> frame % TILE]
            search.scores[i] = score = search.cells[state].top + scale * emitted[i]
            best = max(best, score)
        cdef double cutoff = best - self.beam if n_left else -INFINITY
        work.search.first_token = search.first_token = search.trellis.n_tokens
        for i in range(search.n_reached):
            score = search.scores[i]
            keep(&search, search.reached[i], frame, score, best - score, emitted[i], score > cutoff)
        work.search.trellis.n_tokens = search.trellis.n_tokens
        return cutoff

    # The emissions.

    cdef void load(self, GraphWork* work, index first_row) noexcept nogil:
        cdef const real* frames = self.X.read(first_row, TILE, work.tile.room)
        cdef const real* rows[LANES]
        cdef index lane, v, D = self.X.shape[1]
        for lane in range(LANES):
            work.tile.rows[lane] = frames + lane * D
        for v in range(WIDTH):
            for lane in range(LANES):
                rows[lane] = frames + (v * LANES + lane) * D
            transpose(rows, TILE * D, D, work.tile.columns + v, self.places)
        self.look_for_missing(&work.tile)
        memset(work.is_scored, not self.emission.scores_ranges, self.emission.n_components)
        if not self.emission.scores_ranges:
            self.emission.score(&work.tile, work.scores)

    cdef inline const real* scored(self, GraphWork* work, index k) noexcept nogil:
        """Return a component's log-densities on the tile."""
        if not work.is_scored[k]:
            self.emission.score_range(&work.tile, work.scores, k, k + 1)
            work.is_scored[k] = True
        return lanes(work.scores + k * WIDTH)

    # What the posteriors add to the totals and the outputs.

    cdef void count_arcs(self, const Trellis* trellis, double* counts) noexcept nogil:
        cdef const GraphArc* arcs = self.graph.arcs
        cdef index i
        for i in range(trellis.n_links):
            if trellis.links[i].share:
                counts[arcs[trellis.links[i].arc].parameter] += trellis.links[i].share
        for i in range(1, 0 if self.sums_paths else trellis.n_tokens):
            if trellis.tokens[i].mass:
                counts[arcs[trellis.tokens[i].arc].parameter] += 1

    cdef void take_frames(self, GraphWork* work, index sequence, double* totals) noexcept nogil:
        cdef index first = self.sequences[sequence, 0], n = self.sequences[sequence, 1]
        cdef index i, k, tile_start = 0
        cdef const Token* token
        for i in range(work.search.trellis.n_tokens):
            token = work.search.trellis.tokens + i
            if not token.mass > self.threshold:
                continue
            k = self.graph.components[token.state]
            if k < 0:
                continue
            if self.posteriors is not None:
                self.posteriors[first + token.frame, k] += token.mass
            if self.choices is not None:
                self.choices[first + token.frame] = self.graph.numbers[token.arc]
            if self.emitted is not None:
                self.emitted[first + token.frame] = token.emitted
            if self.wants_statistics:
                if token.frame >= tile_start + TILE:
                    self.accumulate(work, first + tile_start, totals)
                    tile_start = token.frame - token.frame % TILE
                lanes(work.weights + k * WIDTH)[token.frame - tile_start] += token.mass
        if self.wants_statistics and n:
            self.accumulate(work, first + tile_start, totals)

    cdef void accumulate(self, GraphWork* work, index first_row, double* totals) noexcept nogil:
        """Add up a tile. Its components are scored again, for the memo that they sum by."""
        cdef index i, k, n = 0
        self.load(work, first_row)
        for k in range(self.emission.n_components):
            if frames_above(work.weights + k * WIDTH, 0):
                self.scored(work, k)
                work.chosen[n] = <int> k
                n += 1
        self.emission.accumulate(&work.tile, work.chosen, n, work.weights)
        for i in range(n):
            fill(work.weights + work.chosen[i] * WIDTH, WIDTH, 0)
        work.n_summed += TILE
        if work.n_summed >= 2 * FRAMES_PER_FLUSH:
            self.emission.flush(work.tile.sums, totals)
            work.n_summed = 0


cdef inline index vectors_for(index count, index item_bytes) noexcept nogil:
    return ceil_div(count * item_bytes, sizeof(vec))
