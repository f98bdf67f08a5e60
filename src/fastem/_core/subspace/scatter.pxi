# Sums of rows, and of their outer products, in one pass and in float64.

cdef enum:
    SCATTER_ROWS = 128  # centred at a time, so that they stay in cache for BLAS


def group_sums(const real[:, ::1] X not None, const int64_t[::1] groups not None,
               double[:, ::1] sums not None):
    """Add each row to the sum of its group."""
    cdef index i, D = X.shape[1]
    require(groups.shape[0] == X.shape[0] and sums.shape[1] == D, "groups")
    require_indices(groups, sums.shape[0])
    with nogil:
        for i in range(X.shape[0]):
            add_row(&X[i, 0], &sums[groups[i], 0], D)


cdef inline void add_row(const real* row, double* total, index count) noexcept nogil:
    cdef index j
    for j in range(count):
        total[j] += row[j]


cdef class ScatterPass(Pass):
    """Totals: the lower triangle of the weighted sum of z z', where z = (x - centre, 1)."""

    cdef const real[:, ::1] X
    cdef const double[:, ::1] centres
    cdef const int64_t[::1] groups  # the centre of each row; None for the first
    cdef const double[::1] weights
    cdef index piece_rows

    def __init__(self, const real[:, ::1] X not None, const double[:, ::1] centres not None,
                 const int64_t[::1] groups, const double[::1] weights):
        require(X.shape[0] > 0 and centres.shape[0] > 0 and centres.shape[1] == X.shape[1], "rows")
        require(weights is None or weights.shape[0] == X.shape[0], "weights")
        if groups is not None:
            require(groups.shape[0] == X.shape[0], "groups")
            require_indices(groups, centres.shape[0])
        self.X, self.centres, self.groups, self.weights = X, centres, groups, weights

    def sum_up(self, int n_threads):
        link_blas()
        cdef index n = self.X.shape[0], width = self.X.shape[1] + 1
        cdef double row_work = width * (2 + width / 16.0)
        self.n_totals = width * width
        self.n_memory = ceil_div(SCATTER_ROWS * width * sizeof(double), sizeof(vec))
        self.piece_rows = 1 + <index> (piece_work(n * row_work, row_work, self.n_totals) / row_work)
        totals = self.run(ceil_div(n, self.piece_rows), n * row_work, n_threads)
        return totals.reshape(width, width)

    cdef void run_piece(self, index piece, vec* sums, vec* memory, double* totals) noexcept nogil:
        cdef index i, first = piece * self.piece_rows
        cdef index stop = min(first + self.piece_rows, self.X.shape[0])
        cdef int n_rows, width = <int> self.X.shape[1] + 1
        cdef double* centred = <double*> memory
        cdef double one = 1
        while first < stop:
            n_rows = <int> min(<index> SCATTER_ROWS, stop - first)
            for i in range(n_rows):
                self.centre(first + i, centred + i * width)
            dsyrk(b"U", b"N", &width, &n_rows, &one, centred, &width, &one, totals, &width)
            first += n_rows

    cdef inline void centre(self, index row, double* out) noexcept nogil:
        cdef index j, D = self.X.shape[1]
        cdef const real* values = &self.X[row, 0]
        cdef const double* centre = &self.centres[0 if self.groups is None else self.groups[row], 0]
        cdef double scale = 1 if self.weights is None else sqrt(self.weights[row])
        for j in range(D):
            out[j] = scale * (values[j] - centre[j])
        out[D] = scale
