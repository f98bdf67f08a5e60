# A pass over frames: the data, what is known about them, and the outputs that are wanted.

cdef class FramePass(Pass):
    cdef Emission emission
    cdef const real[:, ::1] X
    cdef bint has_gaps
    cdef const double[::1] weights
    cdef const int64_t[::1] labels  # negative where unknown
    cdef real* groups               # the label of each component
    cdef Memory memory

    cdef bint wants_statistics
    cdef real threshold             # posteriors below it are left out of the statistics
    cdef real[:, ::1] posteriors    # zeroed by the caller
    cdef int64_t[::1] choices

    def __init__(self, Emission emission not None, const real[:, ::1] X not None, bint has_gaps,
                 const double[::1] weights=None, const int64_t[::1] labels=None, groups=None):
        require(X.shape[1] == emission.n_features, "columns")
        require(emission.allows_gaps or not has_gaps, "missing values")
        require(labels is None or labels.shape[0] == X.shape[0], "labels")
        self.emission, self.X, self.has_gaps = emission, X, has_gaps
        self.weights, self.labels = weights, labels
        self.memory = Memory()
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

    cdef inline void load(self, Tile* tile) noexcept nogil:
        """Transpose the frames that `tile.rows` points to."""
        transpose(tile, self.emission.n_features)
        tile.has_gaps = self.has_gaps and any_gaps(tile.columns, self.emission.n_features)

    cdef inline void restrict(self, const index* frames, vec* scores) noexcept nogil:
        """Rule out, for each labelled frame of a tile, the components of other labels."""
        cdef vec labels[WIDTH]
        cdef vec allowed
        cdef index i, k, v
        for i in range(TILE):
            lanes(labels)[i] = self.labels[frames[i]]
        for k in range(self.emission.n_components):
            for v in range(WIDTH):
                allowed = if_equal(labels[v], splat(self.groups[k]), splat(0), splat(-INFINITY))
                scores[k * WIDTH + v] += if_less(labels[v], splat(0), splat(0), allowed)
