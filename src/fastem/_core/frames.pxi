# A pass over frames: the data, what is known about them, and the outputs that are wanted.

cdef class FramePass(Pass):
    cdef Emission emission
    cdef Rows X
    cdef bint has_missing
    cdef const double[::1] weights
    cdef const int64_t[::1] labels  # negative where unknown
    cdef real* groups               # the label of each component
    cdef index* places              # in a tile, of each value in WIDTH consecutive frames
    cdef Memory memory

    cdef bint wants_statistics
    cdef real threshold             # posteriors below it are left out of the statistics
    cdef real[:, ::1] posteriors    # zeroed by the caller
    cdef int64_t[::1] choices

    def __init__(self, Emission emission not None, X not None, bint has_missing,
                 const double[::1] weights=None, const int64_t[::1] labels=None, groups=None):
        self.X = Rows(X)
        require(X.shape[0] > 0 and X.shape[1] == emission.n_features, "rows and columns")
        require(emission.allows_gaps or not has_missing, "missing values")
        require(labels is None or labels.shape[0] == X.shape[0], "labels")
        self.emission, self.has_missing = emission, has_missing
        self.weights, self.labels = weights, labels
        self.memory = Memory()
        cdef index j, v, D = X.shape[1]
        self.places = <index*> self.memory.take(WIDTH * D * sizeof(index))
        for v in range(WIDTH):
            for j in range(D):
                self.places[v * D + j] = j * WIDTH + v
        if labels is not None:
            self.groups = self.memory.converted(groups, emission.n_components)

    cdef set_outputs(self, threshold, real[:, ::1] posteriors, int64_t[::1] choices):
        cdef index n = self.X.shape[0]
        require(posteriors is None or (
            posteriors.shape[0] == n and posteriors.shape[1] == self.emission.n_components
        ), "posteriors")
        require(choices is None or choices.shape[0] == n, "choices")
        self.wants_statistics = threshold is not None
        self.threshold = threshold or 0
        self.posteriors, self.choices = posteriors, choices

    cdef inline void look_for_missing(self, Tile* tile) noexcept nogil:
        tile.has_missing = self.has_missing and any_missing(tile.columns, self.emission.n_features)

    cdef inline void restrict(self, const index* firsts, index step, vec* scores) noexcept nogil:
        """Rule out, for each labelled frame of a tile, the components of other labels."""
        self.restrict_range(firsts, step, scores, 0, self.emission.n_components)

    cdef inline void restrict_range(
        self, const index* firsts, index step, vec* scores, index first, index stop
    ) noexcept nogil:
        cdef vec labels[WIDTH]
        cdef vec allowed
        cdef index i, k, v
        for i in range(TILE):
            lanes(labels)[i] = self.labels[min(firsts[i % LANES] + i // LANES * step,
                                               self.X.shape[0] - 1)]
        for k in range(first, stop):
            for v in range(WIDTH):
                allowed = if_equal(labels[v], splat(self.groups[k]), splat(0), splat(-INFINITY))
                scores[k * WIDTH + v] += if_less(labels[v], splat(0), splat(0), allowed)
