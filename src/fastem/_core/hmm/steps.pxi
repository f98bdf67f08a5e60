# Transitions that differ from step to step.
#
# An emission with a component for each arc scores the inputs of the frame that a step enters: a
# Logit of covariates, or Given log-probabilities. Each tile of the lattice keeps those scores. The
# way back replaces them by the arcs' posteriors, which that emission then accumulates.

cdef class Steps:
    cdef Emission emission
    cdef const real[:, ::1] inputs
    cdef int* every_arc
    cdef Memory memory

    def __init__(self, Emission emission not None, const real[:, ::1] inputs not None):
        require(inputs.shape[1] == emission.n_features, "inputs of the steps")
        self.emission, self.inputs, self.memory = emission, inputs, Memory()
        self.every_arc = <int*> self.memory.take(emission.n_components * sizeof(int))
        cdef int arc
        for arc in range(emission.n_components):
            self.every_arc[arc] = arc

    @property
    def step_bytes(self):
        """What each step adds to the lattice."""
        return self.tile_size() * sizeof(vec) // WIDTH

    cdef inline index tile_size(self) noexcept nogil:
        return ((self.emission.n_components + self.emission.n_features) * WIDTH
                + self.emission.n_memo)

    cdef inline Tile tile_at(self, const Lattice* lattice, index first) noexcept nogil:
        cdef Tile tile
        memset(&tile, 0, sizeof(tile))
        tile.memo = arcs_at(lattice, first) + self.emission.n_components * WIDTH
        tile.columns, tile.n_frames = tile.memo + self.emission.n_memo, TILE
        tile.sums, tile.scratch = lattice.step_sums, lattice.step_scratch
        return tile

    cdef void score(self, const Lattice* lattice, index first) noexcept nogil:
        cdef Tile tile = self.tile_at(lattice, first)
        cdef const real* row
        cdef index j, lane, v
        for lane in range(LANES):
            for v in range(WIDTH):
                row = &self.inputs[min(lattice.firsts[lane] + first + v, lattice.lasts[lane]), 0]
                for j in range(self.emission.n_features):
                    lanes(tile.columns + j * WIDTH + v)[lane] = row[j]
        self.emission.score(&tile, arcs_at(lattice, first))

    cdef void accumulate(self, const Lattice* lattice, index first) noexcept nogil:
        cdef Tile tile = self.tile_at(lattice, first)
        cdef vec* shares = arcs_at(lattice, first)
        cdef index i, n_arcs = self.emission.n_components
        for i in range(n_arcs * WIDTH if first + WIDTH > lattice.shortest else 0):
            shares[i] = if_less(splat(first + i % WIDTH), lattice.lengths, shares[i], splat(0))
        self.emission.accumulate(&tile, self.every_arc, n_arcs, shares)
