# What mixtures and HMMs ask of an emission.

cdef class Emission:
    """K distributions that score a tile and add up its statistics."""

    cdef readonly index n_components, n_features
    cdef readonly index n_totals          # float64 statistics
    cdef readonly double cost             # vector operations to score a vector of frames
    cdef readonly bint allows_gaps
    cdef readonly bint scores_ranges      # whether `score_range` saves the cost of the others
    cdef index n_memo, n_scratch, n_sums  # vectors needed in the Tile fields of these names
    cdef Memory memory

    def __cinit__(self):
        self.memory = Memory()

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        """Write every component's log-density."""

    cdef void score_range(self, Tile* tile, vec* scores, index first, index stop) noexcept nogil:
        """Write at least these components' log-densities, each in its usual place."""
        self.score(tile, scores)

    cdef void accumulate_one(self, Tile* tile, index k, const vec* weights) noexcept nogil:
        """Add the frames, with these weights, to the sums of component k."""

    cdef void accumulate(
        self, Tile* tile, const int* chosen, index n, const vec* posteriors
    ) noexcept nogil:
        """Accumulate n chosen components, each with its row of the posteriors."""
        cdef index i
        for i in range(n):
            self.accumulate_one(tile, chosen[i], posteriors + chosen[i] * WIDTH)

    cdef void flush(self, vec* sums, double* totals) noexcept nogil:
        """Move the sums into the totals."""
        drain_lanes(sums, totals, self.n_totals)


cdef class Given(Emission):
    """The data are themselves the log-densities. Totals: each component's count."""

    def __init__(self, index n_components):
        self.n_components = self.n_features = self.n_totals = self.n_sums = n_components
        self.cost = 8 * n_components

    cdef void score(self, Tile* tile, vec* scores) noexcept nogil:
        memcpy(scores, tile.columns, self.n_components * WIDTH * sizeof(vec))

    cdef void accumulate_one(self, Tile* tile, index k, const vec* weights) noexcept nogil:
        tile.sums[k] += tile_sum(weights)
