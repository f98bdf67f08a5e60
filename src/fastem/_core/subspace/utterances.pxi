# Baum-Welch statistics: a Gaussian mixture's E-step, with the counts and the first moments kept
# apart for each utterance.

cdef class UtterancePass(MixturePass):
    """Totals: as a mixture's, with all but the second moments left at 0."""

    cdef const int64_t[::1] edges  # the first frame of each utterance, and then the end
    cdef const int64_t[::1] piece_edges
    cdef double[:, ::1] counts
    cdef double[:, :, ::1] first_moments

    def __init__(self, Gaussian emission not None, X, const int64_t[::1] edges not None,
                 double[:, ::1] counts not None, double[:, :, ::1] first_moments not None):
        MixturePass.__init__(self, emission, X, False)
        cdef index n = counts.shape[0], K = emission.n_components
        require(edges.shape[0] == n + 1 and edges[0] == 0 and edges[n] == self.X.shape[0]
                and (np.diff(edges) >= 0).all(), "edges")
        require(first_moments.shape[0] == n and counts.shape[1] == first_moments.shape[1] == K
                and first_moments.shape[2] == emission.n_features, "statistics")
        self.edges, self.counts, self.first_moments = edges, counts, first_moments

    cdef index count_pieces(self) except -1:
        """Give each piece the utterances that start in its frames."""
        blocks = np.asarray(self.edges)[:self.counts.shape[0]] // self.piece_frames
        self.piece_edges = np.flatnonzero(np.diff(blocks, prepend=-1, append=-1)).astype(np.int64)
        return self.piece_edges.shape[0] - 1

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        cdef index u, k, first, K = self.emission.n_components, D = self.emission.n_features
        cdef double* own
        for u in range(self.piece_edges[piece], self.piece_edges[piece + 1]):
            first = self.edges[u]
            while first < self.edges[u + 1]:
                self.run_stretch(first, min(first + FRAMES_PER_FLUSH, self.edges[u + 1]),
                                 sums, memory, totals)
                first += FRAMES_PER_FLUSH
            for k in range(K):
                own = totals + 1 + k * (self.emission.n_totals // K)
                self.counts[u, k] = own[0]
                memcpy(&self.first_moments[u, k, 0], own + 1, D * sizeof(double))
                memset(own, 0, (1 + D) * sizeof(double))
