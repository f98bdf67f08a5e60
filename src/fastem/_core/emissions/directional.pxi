# On the unit sphere, kappa mean'x is a constant less kappa |x - mean|^2 / 2. So a von Mises-Fisher
# distribution is a spherical Gaussian of another height, and has its totals and its pruning.

cdef class VonMisesFisher(DiagonalGaussian):
    """A row is whole or all missing. `spreads` are its expected squared distances from a mean."""

    def __init__(self, const double[:, ::1] means, const double[:, ::1] variances,
                 bint allows_gaps, const double[::1] peaks, const double[::1] spreads):
        DiagonalGaussian.__init__(self, means, variances, allows_gaps)
        cdef index j, k, D = self.n_features, width = self.n_row_vectors * LANES
        require(peaks.shape[0] == spreads.shape[0] == self.n_components, "peaks")
        for k in range(self.n_components):
            self.constants[k] = <real> peaks[k]
            for j in range(D * allows_gaps):
                self.heights[k * width + j] = <real> (peaks[k] / D)
                self.variances[k * width + j] = <real> (spreads[k] / D)
